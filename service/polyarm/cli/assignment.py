"""Selecting an arm for each row of a file. Every select has a key, so a second run gives the same arms."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import typer

from polyarm import limits
from polyarm.cli.assigned_file import ADDED_COLUMNS, AssignedFile
from polyarm.client import Client
from polyarm.errors import ApiError
from polyarm.fields import is_placeholder, well_formed
from polyarm.files.cells import TOTAL, rounding_problem
from polyarm.files.table import Layout, TableFile, patterns_for, total_label
from polyarm.schemas.replies import Failure

HINTS = r"e ?mail|customer|user|visitor|subscriber|contact|member|phone|key|\bid\b"


class Person(NamedTuple):
    """A row of the file."""

    line: int
    key: Any
    whole: Any  # the row as it was written


def assignment_layout(key_column: str) -> Layout:
    """Look for the keys, and for columns that already have the names of those to be added."""
    patterns = {"key": patterns_for(key_column)} | {name: patterns_for(name) for name in ADDED_COLUMNS}
    return Layout(patterns, ["key"], "Name the one that identifies a person with --key", HINTS)


@contextmanager
def checked_batches(table: TableFile, replace: bool) -> Iterator[tuple[Iterator[Sequence[Person]], int]]:
    """Read the whole file, then yield its rows in batches, and their number.

    A decision whose mail is never sent counts against its arm, so a broken file must fail before the first.
    """
    with TemporaryFile("w+", encoding="ascii") as spool:
        rows = 0
        for line, row in table.rows:
            if isinstance(row, ValueError):
                raise ValueError(f"line {line}: {row}")
            if not replace and (taken := [name for name in ADDED_COLUMNS if name in row]):
                raise ValueError(
                    f"it already has a column for {' and '.join(taken)}; "
                    "rename it to keep it, or give --replace to overwrite it"
                )
            if TOTAL.fullmatch(str(row["key"] or total_label(row))):
                typer.echo(f"Left out line {line}, which is a row of totals.", err=True)
                continue
            spool.write(json.dumps(Person(line, row["key"], row["whole"])) + "\n")
            rows += 1
        if not rows:
            raise ValueError("it has no rows below the header")
        spool.seek(0)
        people = (Person(*json.loads(text)) for text in spool)
        yield batched(people, limits.BATCH_ITEMS, strict=False), rows


@dataclass
class Assigner:
    """Selects for rows, writes them with their decisions, and counts what became of them."""

    client: Client
    experiment: str
    file: AssignedFile
    new: int = 0
    repeated: int = 0
    refused: int = 0

    def summary(self) -> str:
        return f"{self.new:,} assigned, {self.repeated:,} already assigned, {self.refused:,} without an arm."

    def assign(self, batch: Sequence[Person]) -> None:
        problems = [_problem(person.key) for person in batch]
        items = [
            {"experiment": self.experiment, "key": person.key}
            for person, problem in zip(batch, problems, strict=True)
            if not problem
        ]
        results = iter(self.client.select_batch(items) if items else [])
        for person, problem in zip(batch, problems, strict=True):
            if problem:
                self._refuse(person, problem)
            elif isinstance(result := next(results), Failure):
                if result.error.code != "invalid_request":  # only a bad key is the row's own fault
                    raise ApiError(result.error.code, result.error.detail)
                self._refuse(person, result.error.detail)
            else:
                self.file.write(person.whole, result.arm, result.decision_id)
                self.new += not result.repeated
                self.repeated += result.repeated

    def _refuse(self, person: Person, problem: str) -> None:
        self.refused += 1
        self.file.write(person.whole, None, None)
        typer.echo(f"line {person.line}: {problem}", err=True)


def _problem(key: object) -> str | None:
    """Say why a key does not identify one person. The service would serve these, but not repeatably."""
    if key is None or is_placeholder(key) or str(key).upper() in ("#N/A", "N/A", "NULL", "NAN"):
        return "it has no key"
    if len(str(key)) > limits.NAME_LENGTH or well_formed(key) != key:
        return f"a key is valid text of at most {limits.NAME_LENGTH} characters"
    return rounding_problem(key, "key")
