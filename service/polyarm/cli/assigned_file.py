"""Writing a file's rows again, with each one's arm and decision."""

import codecs
import csv
import json
import re
from typing import IO, Any

from polyarm.files.cells import with_formula_guard, without_formula_guard
from polyarm.files.table import TableFile, normalised_name

ADDED_COLUMNS = "arm", "decision_id"
# An amount or a phone number can run nothing, and an apostrophe would spoil it for a mail merge.
NUMBER = re.compile(r"[-+]?[\d\s.,()/-]*")


class AssignedFile:
    """The output, in the format of the table that was read: JSON lines, or CSV with the same delimiter."""

    def __init__(self, destination: IO[bytes], table: TableFile, raw: bool) -> None:
        self.guarded = 0  # cells that were given an apostrophe
        self._raw = raw
        # Without a byte order mark, Excel reads a CSV file in the computer's own code page.
        encoding = "utf-8-sig" if table.delimiter else "utf-8"
        self._text = codecs.getwriter(encoding)(destination, "backslashreplace")
        if table.delimiter is None:
            return
        self._width = len(table.names)
        self._header = table.names + [name for name in ADDED_COLUMNS if name not in table.indexes]
        self._added_at = [
            table.indexes[name] if name in table.indexes else self._header.index(name)
            for name in ADDED_COLUMNS
        ]
        self._csv = csv.writer(self._text, delimiter=table.delimiter if self._width > 1 else ",")
        self._csv.writerow(map(self._users_cell, self._header))

    def write(self, row: list[str] | dict[str, Any], arm: str | None, decision_id: str | None) -> None:
        if isinstance(row, dict):
            replaced = set(map(normalised_name, ADDED_COLUMNS))
            kept = {name: value for name, value in row.items() if normalised_name(name) not in replaced}
            self._text.write(json.dumps(kept | {"arm": arm, "decision_id": decision_id}, ensure_ascii=False))
            self._text.write("\n")
            return
        cells = list(map(self._users_cell, row[: self._width]))
        cells += [""] * (len(self._header) - len(cells))
        arm_at, decision_at = self._added_at
        cells[arm_at], cells[decision_at] = self._guard(arm or ""), decision_id or ""
        self._csv.writerow(cells)

    def _users_cell(self, cell: str) -> str:
        is_guarded = without_formula_guard(cell) != cell
        return cell if is_guarded or NUMBER.fullmatch(cell) else self._guard(cell)

    def _guard(self, text: str) -> str:
        written = text if self._raw else with_formula_guard(text)
        self.guarded += written != text
        return written
