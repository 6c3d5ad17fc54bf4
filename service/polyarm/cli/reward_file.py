"""Sending a file of rewards in batches. Each row names its decision, so a second run counts nothing twice."""

import csv
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from polyarm import limits
from polyarm.client import Client
from polyarm.errors import ApiError, PolyarmError
from polyarm.files.cells import FLAGS, parse_amount
from polyarm.files.table import Layout, Row, TableFile, patterns_for
from polyarm.schemas.replies import Failure

ADVICE = "Name them as in --columns key=Email,reward=Total,event=Order, or give every row's with --reward 1"
USUAL_NAMES = {
    "decision_id": ["decision ?id"],
    "key": ["key", "(user|visitor|customer)( ?id)?"],
    "arm": ["arm"],
    "reward": ["reward", "value|amount|revenue"],
    "event": ["event", "(event|order|transaction) ?id"],
    "replace": ["replace"],
    "experiment": ["experiment"],
}
NAME_FIELDS = "decision_id", "key", "arm", "event", "experiment"
# These are not the row's fault, so they stop the whole load.
FATAL_ERROR_CODES = "experiment_not_found", "unavailable", "internal_error"

type Item = dict[str, Any]
type Batch = list[tuple[int, Item | ValueError]]  # each with the number of its line


@dataclass(frozen=True, slots=True)
class Refusal:
    """A row that was not counted, and why."""

    line: int
    code: str
    detail: str


def reward_layout(columns: str | None, shared: Mapping[str, object]) -> Layout:
    """Say which columns to look for: those that --columns names, and the usual names for the rest.

    `shared` holds the fields that are the same in every row, and so need no column.
    """
    patterns = {field: names for field, names in USUAL_NAMES.items() if field not in shared}
    required = ["key or decision_id"] if "reward" in shared else ["key or decision_id", "reward"]
    for assignment in next(csv.reader((columns or "").splitlines(), skipinitialspace=True), []):
        field, equals, name = (part.strip() for part in assignment.partition("="))
        if not equals or field not in patterns:
            fields = ", ".join(patterns)
            raise PolyarmError(f"--columns takes FIELD=COLUMN, for the fields {fields}; not {assignment!r}")
        patterns[field] = patterns_for(name) if name else []
        if name and field not in required:
            required.append(field)
    return Layout(patterns, required, ADVICE)


@dataclass
class RewardLoader:
    """Sends a file's rows as rewards, and counts what became of them."""

    client: Client
    experiment: str
    shared: Mapping[str, object]
    on_refusal: Callable[[Refusal], None]
    counted: int = 0
    duplicates: int = 0
    refused: int = 0

    def load(self, table: TableFile) -> None:
        for batch in self._batches(table):
            self._send(batch)

    def summary(self) -> str:
        return f"{self.counted:,} counted, {self.duplicates:,} already counted, {self.refused:,} refused."

    def _batches(self, table: TableFile) -> Iterator[Batch]:
        """Group the rows into batches. An invalid row keeps its place, so that refusals come in order."""
        batch: Batch = []
        size = 0
        for line, row in table.rows:
            try:
                item = self._item(row, table.delimiter)
                size += len(to_json(item))
                batch.append((line, item))
            except ValueError as error:
                batch.append((line, error))
            if len(batch) == limits.BATCH_ITEMS or size > limits.BODY_BYTES / 2:
                yield batch
                batch, size = [], 0
        yield batch

    def _item(self, row: Row, delimiter: str | None) -> Item:
        """Turn a row into an item for `reward_batch`, or raise ValueError."""
        if isinstance(row, ValueError):
            raise row
        item = {field: row[field] for field in NAME_FIELDS if row.get(field) not in ("", None)}
        if any(len(str(name)) > limits.NAME_LENGTH for name in item.values()):
            raise ValueError(f"a key, an id or a name has at most {limits.NAME_LENGTH} characters")
        if str(item.setdefault("experiment", self.experiment)) != self.experiment:
            raise ValueError(f"it is for the experiment {item['experiment']!r}")
        if "decision_id" in item:
            item = {field: name for field, name in item.items() if field not in ("key", "arm")}
        elif "key" not in item:  # by arm alone, a second run would reward another decision
            raise ValueError("it has no key or decision_id")
        if "reward" not in self.shared:
            item["reward"] = parse_amount(row["reward"], "reward", delimiter)
        if FLAGS.get(str(row.get("replace")).lower()) or row.get("replace") in (1, "1"):
            item["replace"] = True
        return {**item, **self.shared}

    def _send(self, batch: Batch) -> None:
        items = [item for _, item in batch if isinstance(item, dict)]
        results = iter(self.client.reward_batch(items) if items else [])
        for line, item in batch:
            if isinstance(item, ValueError):
                self._refuse(Refusal(line, "invalid_row", str(item)))
            elif isinstance(result := next(results), Failure):
                if result.error.code in FATAL_ERROR_CODES:
                    raise ApiError(result.error.code, result.error.detail)
                self._refuse(Refusal(line, result.error.code, result.error.detail))
            elif result.duplicate:
                self.duplicates += 1
            else:
                self.counted += 1

    def _refuse(self, refusal: Refusal) -> None:
        self.refused += 1
        self.on_refusal(refusal)
