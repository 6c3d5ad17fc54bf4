"""From a context's inputs to the columns of the regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from polyarm.stats.arrays import Array, Flags
from polyarm.stats.context.table import LARGEST, NO_NUMBER, Context, Input, Reader, Table

# Closer at the ends, where a few visitors can be quite unlike the rest.
QUANTILES = np.r_[0, 1 / 512, 1 / 128, np.arange(1, 32) / 32, 127 / 128, 511 / 512, 1]
LEAST_GAP = 1e-300  # between knots, or the slope from one to the next would overflow


class Column(NamedTuple):
    """Whether an input lies between two bounds, which by default is whether it is there at all.

    With a `wave` it is a cosine of the number's rank instead, so no scale or outlier can matter.
    """

    field: str
    text: str | None = None
    low: float = -NO_NUMBER
    high: float = 1.5 * NO_NUMBER  # not included
    wave: int = 0

    @property
    def input(self) -> Input:
        return self.field, self.text

    @property
    def is_band(self) -> bool:
        return self.high <= NO_NUMBER


Term: TypeAlias = tuple[Column, ...]  # one column, or the product of two
Knots: TypeAlias = dict[str, tuple[Array, Array]]  # some of each field's numbers, and their ranks in 0..1


def fields_of(term: Term) -> set[str]:
    return {column.field for column in term}


def inputs_of(terms: Sequence[Term]) -> list[Input]:
    return list(dict.fromkeys(column.input for term in terms for column in term))


class Encoder:
    """Gives a line of ones, then a line for each term. Terms are centred: an average visitor has zeros."""

    def __init__(self, terms: Sequence[Term], knots: Knots, centres: Array | None = None) -> None:
        self.terms, self.reader = list(terms), Reader(inputs_of(terms))
        columns = dict.fromkeys(column for term in terms for column in term)
        bands, waves = [c for c in columns if not c.wave], [c for c in columns if c.wave]
        self.knots = {column.field: knots[column.field] for column in waves}
        slot = {key: slot for slot, key in enumerate(self.reader.inputs)}
        self._band_slots = np.array([slot[column.input] for column in bands], int)
        self._low, self._high = np.array([(c.low, c.high) for c in bands]).reshape(-1, 2).T[..., None]
        self._number_slots = np.array([slot[field, None] for field in self.knots], int)
        number = {field: line for line, field in enumerate(self.knots)}
        self._wave_numbers = np.array([number[column.field] for column in waves], int)
        self._waves = np.array([column.wave for column in waves], np.float32)[:, None]
        self._turns = np.pi * self._waves
        line = {column: line for line, column in enumerate(bands + waves, start=1)}
        self._first = np.array([0, *(line[term[0]] for term in terms)])
        self._products = np.array([at for at, term in enumerate(terms, start=1) if len(term) > 1], int)
        self._second = np.array([line[term[1]] for term in terms if len(term) > 1], int)
        # Those of the ones and the columns, then those of the products.
        self.centres = np.zeros((1 + len(line) + len(self._second), 1)) if centres is None else centres

    @classmethod
    def centred_on(cls, table: Table, terms: Sequence[Term], knots: Knots) -> Self:
        encoder = cls(terms, knots)
        if len(table):
            grid = table.grid(encoder.reader.inputs)
            columns = encoder._columns(grid)
            encoder.centres[1 : len(columns), 0] = columns[1:].mean(axis=1)
            if len(encoder._products):
                products = encoder._terms(grid, table.blank)[encoder._products]
                encoder.centres[len(columns) :, 0] = products.mean(axis=1)
        return encoder

    def encode(self, contexts: Sequence[Context | None]) -> Array:
        """The axes (line, context)."""
        blank = None if all(contexts) else np.array([not context for context in contexts])
        return self._terms(self.reader.grid(contexts), blank)

    def encode_table(self, table: Table) -> Array:
        return self._terms(table.grid(self.reader.inputs), table.blank)

    def _terms(self, grid: Array, blank: Flags | None) -> Array:
        columns = self._columns(grid)
        columns -= self.centres[: len(columns)]
        lines = columns.take(self._first, axis=0)
        if len(self._products):
            products = lines[self._products] * columns[self._second]
            lines[self._products] = products - self.centres[len(columns) :]
        if blank is not None:
            lines[1:, blank] = 0
        return lines

    def _columns(self, grid: Array) -> Array:
        bands = 1 + len(self._band_slots)
        columns = np.empty((bands + len(self._waves), grid.shape[1]))
        columns[0] = 1
        values = grid.take(self._band_slots, axis=0)
        columns[1:bands] = (values >= self._low) & (values < self._high)
        if self.knots:
            numbers = grid.take(self._number_slots, axis=0)
            ranks = [
                np.interp(line, *knots) for line, knots in zip(numbers, self.knots.values(), strict=True)
            ]
            angles = np.array(ranks, np.float32).take(self._wave_numbers, axis=0) * self._turns
            present = (numbers <= LARGEST).take(self._wave_numbers, axis=0)
            columns[bands:] = np.where(present, np.cos(angles) / self._waves, 0)
        return columns

    def to_plain(self) -> dict[str, Any]:
        knots = {field: [values.tolist(), ranks.tolist()] for field, (values, ranks) in self.knots.items()}
        return {"terms": self.terms, "knots": knots, "centres": self.centres.ravel().tolist()}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        knots = {field: (np.array(at), np.array(ranks)) for field, (at, ranks) in plain["knots"].items()}
        return cls(terms_from_plain(plain["terms"]), knots, np.array(plain["centres"])[:, None])


def terms_from_plain(plain: list[Any]) -> list[Term]:
    return [tuple(Column(*column) for column in term) for term in plain]


@dataclass(frozen=True)
class Candidates:
    """The columns that a table gives rise to, commonest first."""

    columns: list[Column]
    knots: Knots

    @classmethod
    def of(cls, table: Table, least: float, waves: int) -> Self:
        """A column has to tell at least `least` rows from the rest."""
        counts = dict(zip(table.inputs, table.counts().tolist(), strict=True))
        common = [key for key, count in counts.items() if count >= least]
        texts: dict[str, list[str]] = {field: [] for field, text in common if text is None}
        for field, text in common:
            if text is not None and counts[field, text] <= len(table) - least:
                texts[field].append(text)

        columns, knots = [], {}
        for field, line in zip(texts, table.grid([(field, None) for field in texts]), strict=True):
            sent, own = counts[field, None], sorted(texts[field], key=lambda text: -counts[field, text])
            if sum(counts[field, text] for text in own) == sent and len(own) <= 2:
                own = own[1:]  # it follows from the other, and from whether the field was sent
            columns += [Column(field, text) for text in own]
            if sent <= len(table) - least:
                columns.append(Column(field))
            numbers = line[line <= LARGEST]
            if len(numbers) >= least and len((found := _knots(numbers))[0]) > 1:
                knots[field] = found
                columns += [Column(field, wave=k) for k in range(1, min(waves + 1, len(found[0])))]
        return cls(sorted(columns, key=lambda column: -counts[column.input] / max(column.wave, 1)), knots)


def _knots(numbers: Array) -> tuple[Array, Array]:
    numbers = np.sort(numbers)
    values = numbers[(QUANTILES * (len(numbers) - 1)).round().astype(int)]
    values = values[np.append(True, values[1:] - values[:-1] > LEAST_GAP)]
    ranks = (numbers.searchsorted(values, "left") + numbers.searchsorted(values, "right")) / (
        2 * len(numbers)
    )
    return values, ranks.round(5)
