"""Adding up the rows that are for the same reward, such as the lines of an order.

The service takes a second value for an event as a repeat or a conflict, so an order must be sent as one sum.
Its lines can be anywhere in a file, so the rows wait in a temporary database, which keeps memory flat.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import groupby
from operator import attrgetter
from typing import Literal

from polyarm.cli.reward_rows import RewardReader, RewardRow
from polyarm.files.table import normalised_name
from polyarm.files.temporary import temporary_database

type Repeats = Literal["add", "once", "last"]

AN_ORDERS_TOTAL = re.compile(r"total|order|gesamt")
# This many orders whose lines all have the same amount are no longer taken for chance.
SUSPICIOUS_ORDERS = 3

# Refunds come last, so that what they refund has been counted, even if the file has the newest row first.
IN_ORDER = """
    SELECT * FROM rows WINDOW same AS (PARTITION BY target, iif(problem IS NULL, 0, line))
    ORDER BY total(amount) OVER same < 0, min(line) OVER same, line
"""
ORDERS_WITH_EQUAL_AND_UNEQUAL_LINES = """
    SELECT total(amounts = 1), total(amounts > 1) FROM (
        SELECT count(DISTINCT amount) AS amounts FROM rows WHERE is_of_an_order AND amount > 0
        GROUP BY target HAVING count(DISTINCT fingerprint) > 1 AND NOT max(replaces)
    )
"""
ARE_ALL_FLAGS = "SELECT NOT EXISTS (SELECT * FROM rows WHERE amount NOT IN (0, 1))"


@dataclass(slots=True)
class Reward:
    """What to send for the rows that share a target."""

    target: str
    value: float = 0.0
    replaces: bool = False
    lines: list[int] = field(default_factory=list)  # those that make up the value; with none, nothing is sent
    repeated_lines: list[int] = field(default_factory=list)  # those that say the same again
    blank_lines: int = 0
    problems: list[tuple[int, str]] = field(default_factory=list)  # each refused line, and why


@contextmanager
def summed(
    reader: RewardReader, column: str, repeats: Repeats | None
) -> Iterator[tuple[Iterator[Reward], int]]:
    """Read the whole file, then yield its rewards and how many rows they have.

    `column` is the name of the rewards' column, or "" if every row has the same reward.
    """
    with temporary_database() as database:
        database.execute(f"CREATE TABLE rows ({', '.join(RewardRow._fields)})")
        values = ", ".join("?" * len(RewardRow._fields))
        rows = database.executemany(f"INSERT INTO rows VALUES ({values})", reader.rows()).rowcount
        if repeats is None:
            [(are_flags,)] = database.execute(ARE_ALL_FLAGS)
            if not column or (are_flags and not reader.holds_money):
                repeats = "once"  # a second open or click is not worth more
            else:
                _check_lines_add_up(database, column)
        ordered = map(RewardRow._make, database.execute(IN_ORDER))
        groups = groupby(ordered, attrgetter("target"))
        yield _rewards(groups, repeats), rows


def _rewards(groups: Iterator[tuple[str, Iterator[RewardRow]]], repeats: Repeats | None) -> Iterator[Reward]:
    for target, rows in groups:
        if target:
            yield _combine(list(rows), repeats)
        else:
            yield from (Reward(target, problems=[(row.line, str(row.problem))]) for row in rows)


def _check_lines_add_up(database: sqlite3.Connection, column: str) -> None:
    """Raise ValueError if the file seems to repeat each order's total on all its lines, as some shops do."""
    [(equal, unequal)] = database.execute(ORDERS_WITH_EQUAL_AND_UNEQUAL_LINES)
    enough = 1 if AN_ORDERS_TOTAL.search(normalised_name(column)) else SUSPICIOUS_ORDERS
    if equal >= enough and equal > unequal:
        raise ValueError(
            f"the lines of an order have the same {column!r}, so it is ambiguous. If that is the whole "
            "order's, give --repeats once; if it is each line's own, give --repeats add"
        )


def _combine(rows: list[RewardRow], repeats: Repeats | None) -> Reward:
    """Decide what each of a target's rows does: add to the reward, replace it, repeat it, or be refused."""
    if all(row.is_cancelled for row in rows):
        return Reward(rows[0].target, value=0.0, lines=[row.line for row in rows])
    reward = Reward(rows[0].target, replaces=any(row.replaces for row in rows))
    is_an_order = rows[0].is_of_an_order and any(row.amount is not None for row in rows)
    added: list[RewardRow] = []
    first_lines: dict[float, int] = {}  # of the added rows, by what makes another row a repeat of them
    for row in rows:
        if row.amount is None:
            if is_an_order:
                reward.blank_lines += 1
            else:
                reward.problems.append((row.line, "it has no reward"))
            continue
        if row.replaces or repeats == "last":
            added, first_lines = [], {}
        likeness = row.amount if repeats == "once" else row.fingerprint
        if repeats == "once" and likeness in first_lines:
            reward.repeated_lines.append(row.line)
        elif added and (problem := _problem(row, added, first_lines.get(likeness), repeats)):
            reward.problems.append((row.line, problem))
        else:
            added.append(row)
            first_lines[likeness] = row.line
            reward.lines.append(row.line)
    reward.value = _net_sum(added)
    return reward


def _problem(
    row: RewardRow, added: list[RewardRow], same_line: int | None, repeats: Repeats | None
) -> str | None:
    """Say why a row cannot be added to the others. `same_line` is that of a row just like it."""
    if repeats == "add":
        return None
    first = added[0]
    if repeats == "once":
        if row.is_of_an_order and (_is_a_refund(row) or all(map(_is_a_refund, added))):
            return None
        return (
            f"The decision already holds another value, from line {first.line}. "
            "Give --repeats add to add them up, or --repeats last to count the last."
        )
    if not row.is_of_an_order:
        return (
            f"The decision already holds the reward of line {first.line}. If this is another order, name the "
            "column of order ids as in --columns event=Order, or give --repeats add; if not, --repeats once."
        )
    if same_line is not None:
        return (
            f"It is the same as line {same_line} in every column. If it is another item, "
            "give --repeats add; if it is an accidental repeat, delete it."
        )
    return None


def _is_a_refund(row: RewardRow) -> bool:
    return (row.amount or 0) < 0


def _net_sum(rows: list[RewardRow]) -> float:
    """Add up amounts less refunds. Decimals give 0.1 + 0.2 as 0.3, as the shop itself would send it."""
    refunds = [row.refund for row in rows]
    # A refund that stands on every line is the whole order's, unless it is each line's own amount.
    if len(set(refunds)) == 1 and any(row.refund != row.amount for row in rows):
        refunds = refunds[:1]
    net = float(sum(_exact(row.amount or 0) for row in rows) - sum(map(_exact, refunds)))
    # An order that is marked as refunded may have a line for that refund as well.
    return max(net, 0.0) if any(row.is_refunded for row in rows) else net


def _exact(number: float) -> Decimal:
    return Decimal(repr(number))
