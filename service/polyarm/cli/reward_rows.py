"""Reading the rows of a file of rewards, as shops, payment services and mail providers export them."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic_core import to_json

from polyarm import limits
from polyarm.cli.reward_columns import check_orders_are_named, holds_money
from polyarm.files.cells import (
    POINT_BEFORE_THREE_DIGITS,
    TOTAL,
    currency_of,
    is_dash,
    is_missing,
    parse_amount,
    parse_flag,
    rounding_problem,
)
from polyarm.files.table import TableFile, normalised_name, total_label

NAME_FIELDS = "decision_id", "key", "arm", "event", "metric", "experiment"
# Shops write these only on an order's first line.
ORDER_FIELDS = "decision_id", "key", "status"
UNPAID = re.compile(
    r"(wc |payment )?(fail(ed|ure)?|error|declined|denied|rejected|refused|expired|abandoned|unpaid"
    r"|incomplete|blocked|(checkout )?draft|pending payment|requires payment method)"
)
# These are kept apart from UNPAID, since an earlier file may have had the same order as paid.
CANCELLED = re.compile(r"(wc |payment )?(cancell?ed|void(ed)?|trash)")
REFUNDED = re.compile(r"(wc |fully )?refunded")
A_REFUND = re.compile(r"(payment |partial )?refund|return|chargeback")
DECIMAL_COMMA = re.compile(r"\d,\d\d?(?!\d)")
CONTINUATION = "with no amount, as under an order's first line"


class RewardRow(NamedTuple):
    """A row of the file. Those with the same `target` are for the same reward."""

    line: int
    target: str = ""  # the fields that name the decision and the event, as JSON
    amount: float | None = None
    refund: float = 0.0  # the part of the amount that was paid back
    is_refunded: bool = False  # all of it was, and the amount is 0
    is_cancelled: bool = False  # it has no amount, and takes back what an earlier load has counted
    is_of_an_order: bool = False  # its event is an order, whose lines add up
    replaces: bool = False
    fingerprint: int = 0  # equal for rows that are the same in every column
    problem: str | None = None  # why it cannot be read


class RewardReader:
    """Turns a table's rows into `RewardRow`s, and counts those that hold no reward."""

    def __init__(self, table: TableFile, experiment: str, shared: Mapping[str, Any]) -> None:
        check_orders_are_named(table)
        self.left_out: Counter[str] = Counter()  # by the reason
        self.holds_money = holds_money(table)
        self._table = table
        self._experiment = experiment
        self._shared = shared
        self._has_order_ids = normalised_name(table.column("event")) != "event"
        self._sum = 0.0
        self._amounts = 0
        self._first_seen: dict[str, tuple[int, str]] = {}  # for `_check_one_meaning`

    def rows(self) -> Iterator[RewardRow]:
        """Yield the rows. Raise ValueError if there are none, or if their amounts cannot be compared."""
        above: dict[str, Any] = {}
        line = 0
        for line, row in self._table.rows:
            if isinstance(row, ValueError):
                yield RewardRow(line, problem=str(row))
                continue
            continues = _continues(row, above)
            if continues:
                row |= {field: above.get(field) for field in ORDER_FIELDS if _is_blank(row, field)}
            if not (continues and _is_blank(row, "event")):
                above = row
            if reason := self._reason_to_leave_out(row, continues):
                self.left_out[reason] += 1
                continue
            try:
                parsed = self._parse(line, row)
            except ValueError as error:
                yield RewardRow(line, problem=str(error))
            else:
                self._check_one_meaning(line, row)
                yield parsed
        if not line:
            raise ValueError("it has no rows below the header")

    def _reason_to_leave_out(self, row: dict[str, Any], continues: bool) -> str | None:
        if self._is_a_total(row):
            return "of totals"
        status = _word(row, "status")
        if UNPAID.fullmatch(status) or (CANCELLED.fullmatch(status) and not self._takes_back(row)):
            return f"whose status is {status!r}"
        if "reward" in row and _is_blank(row, "reward") and _is_blank(row, "refund"):
            if continues:
                return CONTINUATION
            if not _names_a_decision(row):
                return "with neither a visitor nor an amount"
        return None

    def _takes_back(self, row: dict[str, Any]) -> bool:
        """Whether the row is a cancelled order that is to replace its value from an earlier load."""
        return (
            bool(self._shared.get("replace") and CANCELLED.fullmatch(_word(row, "status")))
            and self._is_of_an_order(row)
            and _names_a_decision(row)
            and not A_REFUND.fullmatch(_word(row, "kind"))
        )

    def _is_of_an_order(self, row: dict[str, Any]) -> bool:
        return (self.holds_money or self._has_order_ids) and not _is_blank(row, "event")

    def _is_a_total(self, row: dict[str, Any]) -> bool:
        """Whether a row is labelled a total in place of its order, or names nobody and is the sum so far."""
        if self._has_order_ids and TOTAL.fullmatch(str(row.get("event"))):
            return True
        names = [str(row[field]) for field in ("decision_id", "key", "event") if not _is_blank(row, field)]
        if not all(map(TOTAL.fullmatch, names)):
            return False
        if names or total_label(row):
            return True
        try:
            return self._amounts > 1 and math.isclose(self._amount(row, "reward"), self._sum)
        except ValueError:
            return False

    def _parse(self, line: int, row: dict[str, Any]) -> RewardRow:
        target = self._target(row)
        if self._takes_back(row):
            return RewardRow(line, target, is_cancelled=True, is_of_an_order=True)
        amount, refund, is_refunded = self._shared.get("reward"), 0.0, False
        if amount is None and not _is_blank(row, "reward"):
            amount = self._amount(row, "reward")
            self._sum += amount
            self._amounts += 1
            if A_REFUND.fullmatch(_word(row, "kind")):  # some exports write a refund without its sign
                amount = -abs(amount)
            elif amount > 0 and REFUNDED.fullmatch(_word(row, "status")):
                amount, is_refunded = 0.0, True
        has_refund = not (is_missing(row.get("refund")) or is_dash(row["refund"]))
        if has_refund and not (is_refunded or (amount or 0) < 0):
            refund = abs(self._amount(row, "refund"))
            if refund and amount is None:  # a refund on a line of its own
                amount, refund = -refund, 0.0
        return RewardRow(
            line,
            target,
            amount,
            refund,
            is_refunded,
            is_of_an_order=self._is_of_an_order(row),
            replaces=parse_flag(row.get("replace"), "replace"),
            fingerprint=hash(repr(row["whole"])),
        )

    def _amount(self, row: dict[str, Any], field: str) -> float:
        amount = parse_amount(row.get(field), field, self._table.delimiter)
        if not abs(amount) <= limits.REWARD_SIZE:
            raise ValueError(f"the size of a {field} may be at most {limits.REWARD_SIZE:g}")
        return amount

    def _target(self, row: dict[str, Any]) -> str:
        names = {field: row[field] for field in NAME_FIELDS if not _is_blank(row, field)}
        # The service reads an integer as its digits, so 7 and "7" must be one name here too.
        names = {field: str(name) if type(name) is int else name for field, name in names.items()}
        if any(len(str(name)) > limits.NAME_LENGTH for name in names.values()):
            raise ValueError(f"a key, an id or a name has at most {limits.NAME_LENGTH} characters")
        if (experiment := names.pop("experiment", self._experiment)) != self._experiment:
            raise ValueError(f"it is for the experiment {experiment!r}")
        if not _names_a_decision(row):  # by arm alone, a second run would reward another decision
            raise ValueError("it has no key or decision_id")
        if "decision_id" in names:
            names = {field: name for field, name in names.items() if field not in ("key", "arm")}
        for field in "key", "event":
            if problem := rounding_problem(names.get(field), field):
                raise ValueError(problem)
        return to_json(names).decode()

    def _check_one_meaning(self, line: int, row: dict[str, Any]) -> None:
        """Raise ValueError if the file mixes currencies, or has 1.234 as well as decimal commas."""
        if _is_blank(row, "reward"):
            return
        seen, text = self._first_seen, str(row["reward"])
        currencies = {"sign": currency_of(text), "column": _word(row, "currency").upper()}
        for source, currency in currencies.items():
            if currency and seen.setdefault(source, (line, currency))[1] != currency:
                first_line, first = seen[source]
                raise ValueError(
                    f"it mixes currencies, which cannot be added up: line {first_line} has {first!r}, and "
                    f"line {line} has {currency!r}. Convert the amounts to one currency"
                )
        if DECIMAL_COMMA.search(text):
            seen.setdefault("comma", (line, text))
        elif POINT_BEFORE_THREE_DIGITS.fullmatch(text.removeprefix("-")):
            seen.setdefault("point", (line, text))
        if "comma" in seen and "point" in seen:
            (comma_line, comma), (point_line, point) = seen["comma"], seen["point"]
            raise ValueError(
                f"line {point_line}: {point!r} may mean {point.replace('.', '')}, since line {comma_line} "
                f"has a decimal comma, in {comma!r}. Save the amounts without thousands separators"
            )


def _continues(row: dict[str, Any], above: dict[str, Any]) -> bool:
    """Whether a row is a further line of the order in the row above."""
    if _is_blank(above, "event"):
        return False
    if any(not _is_blank(row, name) and row[name] != above.get(name) for name in ("decision_id", "key")):
        return False
    if _is_blank(row, "event"):
        return "reward" in row and _is_blank(row, "reward")
    # Rows that share only a kind, such as "purchase", may be different visitors'. An order's id has a digit.
    return row["event"] == above["event"] and any(map(str.isdigit, str(row["event"])))


def _names_a_decision(row: dict[str, Any]) -> bool:
    return not (_is_blank(row, "key") and _is_blank(row, "decision_id"))


def _is_blank(row: dict[str, Any], field: str) -> bool:
    return row.get(field) in ("", None)


def _word(row: dict[str, Any], field: str) -> str:
    """Return a cell that holds a keyword, in lower case and with spaces for punctuation."""
    return "" if _is_blank(row, field) else normalised_name(str(row[field]))
