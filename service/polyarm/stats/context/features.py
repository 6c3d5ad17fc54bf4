"""Turns a context's inputs into the features of the regression.

A basis function maps one input to a number. A term is one basis function, or the product of two. A
context's features are a 1 for the intercept, followed by the centred value of each term.

An arm's `features` object has the shape of a context, and is encoded in the same way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from polyarm.stats.arrays import Array, Flags
from polyarm.stats.context.table import (
    LARGEST_NUMBER,
    NON_NUMERIC,
    Context,
    ContextTable,
    InputKey,
    InputReader,
)

# Where a numeric field's knots are. They are closer at the ends, where a few visitors can be quite unlike
# the rest.
KNOT_QUANTILES = np.r_[0, 1 / 512, 1 / 128, np.arange(1, 32) / 32, 127 / 128, 511 / 512, 1]
MIN_KNOT_GAP = 1e-300  # with knots any closer, the slope from one to the next would overflow


class BasisFunction(NamedTuple):
    """A function of one input: either an indicator or a cosine.

    An indicator is 1 where `low <= value < high`. The default bounds take in every value, so it then says
    whether the input is present. An indicator with narrower bounds is called a band.

    With a `frequency` k, the function is `cos(k * pi * rank) / k`, where `rank` is the number's quantile in
    0..1. Using the rank makes the number's scale and outliers irrelevant.
    """

    field: str
    text: str | None = None
    low: float = -NON_NUMERIC
    high: float = 1.5 * NON_NUMERIC
    frequency: int = 0

    @property
    def input(self) -> InputKey:
        return self.field, self.text

    @property
    def is_band(self) -> bool:
        return self.high <= NON_NUMERIC


type Term = tuple[BasisFunction, ...]  # one basis function, or two that are multiplied
# For each numeric field, some of its values and their ranks. Other values' ranks are interpolated.
type Knots = dict[str, tuple[Array, Array]]


def fields_of(term: Term) -> set[str]:
    return {basis.field for basis in term}


class Encoder:
    """Computes the features of contexts for a fixed list of terms.

    Terms are centred, so an average visitor's features are all 0 apart from the intercept. A blank context
    gets those same features.

    Every select with a context is encoded, so the constructor prepares index arrays that let all terms be
    computed together.
    """

    def __init__(self, terms: Sequence[Term], knots: Knots, centres: Array | None = None) -> None:
        self.terms = list(terms)
        bases = dict.fromkeys(basis for term in terms for basis in term)
        self._reader = InputReader(list(dict.fromkeys(basis.input for basis in bases)))
        input_index = {key: index for index, key in enumerate(self._reader.inputs)}

        indicators = [basis for basis in bases if not basis.frequency]
        self._indicator_inputs = np.array([input_index[basis.input] for basis in indicators], int)
        self._lows = np.array([basis.low for basis in indicators])[:, None]
        self._highs = np.array([basis.high for basis in indicators])[:, None]

        cosines = [basis for basis in bases if basis.frequency]
        self.knots = {basis.field: knots[basis.field] for basis in cosines}
        self._numeric_inputs = np.array([input_index[field, None] for field in self.knots], int)
        field_index = {field: index for index, field in enumerate(self.knots)}
        self._cosine_fields = np.array([field_index[basis.field] for basis in cosines], int)
        self._frequencies = np.array([basis.frequency for basis in cosines], np.float32)[:, None]
        self._angular_frequencies = np.pi * self._frequencies

        # Index 0 is the intercept, both among the basis values and among the features.
        basis_index = {basis: index for index, basis in enumerate(indicators + cosines, start=1)}
        products = {feature: term for feature, term in enumerate(terms, start=1) if len(term) > 1}
        self._first_factors = np.array([0, *(basis_index[term[0]] for term in terms)])
        self._product_features = np.array(list(products), int)
        self._second_factors = np.array([basis_index[term[1]] for term in products.values()], int)

        # What is subtracted from the intercept (nothing), from each basis function, and from each product.
        self._centres = np.zeros((1 + len(bases) + len(products), 1)) if centres is None else centres

    @classmethod
    def centred_on(cls, table: ContextTable, terms: Sequence[Term], knots: Knots) -> Self:
        """An encoder whose terms are centred on their means over the table's rows."""
        encoder = cls(terms, knots)
        if len(table):
            inputs = table.to_dense(encoder._reader.inputs)
            bases = encoder._basis_values(inputs)
            encoder._centres[1 : len(bases), 0] = bases[1:].mean(axis=1)
            if len(encoder._product_features):
                products = encoder._features(inputs, table.blank)[encoder._product_features]
                encoder._centres[len(bases) :, 0] = products.mean(axis=1)
        return encoder

    def encode(self, contexts: Sequence[Context | None]) -> Array:
        """The features of some contexts, with the axes (feature, context)."""
        blank = None if all(contexts) else np.array([not context for context in contexts])
        return self._features(self._reader.read_dense(contexts), blank)

    def encode_table(self, table: ContextTable) -> Array:
        """The features of a table's contexts, with the axes (feature, row)."""
        return self._features(table.to_dense(self._reader.inputs), table.blank)

    def _features(self, inputs: Array, blank: Flags | None) -> Array:
        bases = self._basis_values(inputs)
        bases -= self._centres[: len(bases)]
        features = bases.take(self._first_factors, axis=0)
        if len(self._product_features):
            products = features[self._product_features] * bases[self._second_factors]
            features[self._product_features] = products - self._centres[len(bases) :]
        if blank is not None:
            features[1:, blank] = 0
        return features

    def _basis_values(self, inputs: Array) -> Array:
        """The uncentred values of the intercept, the indicators and the cosines, for each context."""
        first_cosine = 1 + len(self._indicator_inputs)
        bases = np.empty((first_cosine + len(self._frequencies), inputs.shape[1]))
        bases[0] = 1
        values = inputs.take(self._indicator_inputs, axis=0)
        bases[1:first_cosine] = (values >= self._lows) & (values < self._highs)
        if self.knots:
            numbers = inputs.take(self._numeric_inputs, axis=0)
            ranks = [np.interp(row, *knots) for row, knots in zip(numbers, self.knots.values(), strict=True)]
            angles = np.array(ranks, np.float32).take(self._cosine_fields, axis=0) * self._angular_frequencies
            is_number = (numbers <= LARGEST_NUMBER).take(self._cosine_fields, axis=0)
            bases[first_cosine:] = np.where(is_number, np.cos(angles) / self._frequencies, 0)
        return bases

    def to_stored(self) -> dict[str, Any]:
        """The encoder as values that JSON can hold."""
        knots = {field: [values.tolist(), ranks.tolist()] for field, (values, ranks) in self.knots.items()}
        return {"terms": self.terms, "knots": knots, "centres": self._centres.ravel().tolist()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        knots = {
            field: (np.array(values), np.array(ranks)) for field, (values, ranks) in stored["knots"].items()
        }
        return cls(terms_from_stored(stored["terms"]), knots, np.array(stored["centres"])[:, None])


def terms_from_stored(stored: list[Any]) -> list[Term]:
    """Rebuild terms from JSON, where each basis function is a list of its attributes."""
    return [tuple(BasisFunction(*basis) for basis in term) for term in stored]


@dataclass(frozen=True)
class Candidates:
    """The basis functions that a table has enough data for, with those of the commonest inputs first."""

    bases: list[BasisFunction]
    knots: Knots

    @classmethod
    def of(cls, table: ContextTable, min_rows: int, max_frequency: int) -> Self:
        """Find a table's candidates.

        An indicator needs `min_rows` rows that have its input, and as many that do not. A field's cosines
        need `min_rows` rows with a number.
        """
        counts = dict(zip(table.inputs, table.counts().tolist(), strict=True))
        max_rows = len(table) - min_rows
        common = [key for key, count in counts.items() if count >= min_rows]
        texts_by_field: dict[str, list[str]] = {field: [] for field, text in common if text is None}
        for field, text in common:
            if text is not None and counts[field, text] <= max_rows:
                texts_by_field[field].append(text)

        bases, knots = [], {}
        values_by_field = table.to_dense([(field, None) for field in texts_by_field])
        for field, values in zip(texts_by_field, values_by_field, strict=True):
            times_sent = counts[field, None]
            texts = sorted(texts_by_field[field], key=lambda text: -counts[field, text])
            if len(texts) <= 2 and sum(counts[field, text] for text in texts) == times_sent:
                texts = texts[1:]  # the commonest follows from the other, and from whether the field was sent
            bases += [BasisFunction(field, text) for text in texts]
            if times_sent <= max_rows:
                bases.append(BasisFunction(field))

            numbers = values[values <= LARGEST_NUMBER]
            if len(numbers) < min_rows:
                continue
            knot_values, knot_ranks = _knots(numbers)
            if len(knot_values) > 1:
                knots[field] = knot_values, knot_ranks
                highest = min(max_frequency, len(knot_values) - 1)  # n values need only n - 1 cosines
                bases += [BasisFunction(field, frequency=k) for k in range(1, highest + 1)]

        # Higher frequencies come later, as they add only detail.
        return cls(sorted(bases, key=lambda basis: -counts[basis.input] / max(basis.frequency, 1)), knots)


def _knots(numbers: Array) -> tuple[Array, Array]:
    """The distinct values at `KNOT_QUANTILES`, and their ranks in 0..1. Tied values get their middle rank."""
    numbers = np.sort(numbers)
    values = numbers[(KNOT_QUANTILES * (len(numbers) - 1)).round().astype(int)]
    values = values[np.append(True, np.diff(values) > MIN_KNOT_GAP)]
    below, up_to = numbers.searchsorted(values, "left"), numbers.searchsorted(values, "right")
    ranks = (below + up_to) / (2 * len(numbers))
    return values, ranks.round(5)
