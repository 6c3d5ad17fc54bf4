"""The terms of the regression, which turn a context's bins into features.

A basis function gives each bin of one column a value. A term is a basis function, or the product of two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel

from polyarm.stats.arrays import Array, Index
from polyarm.stats.context.columns import BLANK, FIRST, MISSING, Bins, Column, Component, Ranges
from polyarm.stats.context.stored import StoredArray

COSINES, COMPONENT_COSINES = 4, 2  # for a number, and for each component of a vector


class Basis(BaseModel):
    """A basis function. Its mean over the visitors is 0, and so is its value where there is no context."""

    column: int
    values: StoredArray

    @classmethod
    def centred(cls, column: int, values: Array, shares: Array) -> Self:
        """`shares` says how many of the visitors each bin has."""
        values = values - values @ shares
        values[BLANK] = 0
        return cls(column=column, values=values)


class Term(BaseModel):
    factors: list[Basis]  # the intercept has none
    group: str  # the terms of a group are thought to have effects of a like size

    def renumbered(self, columns: list[int]) -> Term:
        """The same term, for a table that has only these columns."""
        factors = [Basis(column=columns.index(basis.column), values=basis.values) for basis in self.factors]
        return Term(factors=factors, group=self.group)


INTERCEPT = Term(factors=[], group="intercept")


@dataclass(frozen=True)
class Encoder:
    """Works out the features of many contexts at once. The first of its terms is the intercept."""

    terms: Sequence[Term]

    def encode(self, bins: Bins) -> Array:
        """The features, with the axes (term, context)."""
        columns, starts, values, products = self._lookup
        factors = values.take(starts + bins[columns])
        features = np.ones((len(self.terms), bins.shape[1]))
        features[1:] = factors[: len(self.terms) - 1]
        if products:
            features[products] *= factors[len(self.terms) - 1 :]
        return features

    @cached_property
    def _lookup(self) -> tuple[Index, Index, Array, list[int]]:
        """One flat table of all first factors and then all second ones, and where each starts in it."""
        products = [index for index, term in enumerate(self.terms) if len(term.factors) > 1]
        factors = [term.factors[0] for term in self.terms[1:]]
        factors += [self.terms[index].factors[1] for index in products]
        sizes = np.array([len(basis.values) for basis in factors], int)
        values = np.concatenate([[], *(basis.values for basis in factors)])
        columns = np.array([basis.column for basis in factors], int)
        return columns, (sizes.cumsum() - sizes)[:, None], values, products


def shares_of(column: Column, bins: Bins) -> Array:
    """The share of the contexts that each bin of a column has."""
    return np.bincount(bins, minlength=column.size) / max(len(bins), 1)


def main_effects(columns: Sequence[Column], visitors: Bins, limit: int) -> list[Term]:
    """The intercept, and then terms for each column. If they are too many, those that vary least go."""
    terms, variances = [], []
    for index, column in enumerate(columns):
        shares = shares_of(column, visitors[index])
        for reading, values in _basis_functions(column, shares):
            basis = Basis.centred(index, values, shares)
            terms.append(Term(factors=[basis], group=f"{reading} {column.field}"))
            variances.append(basis.values**2 @ shares)
    kept = np.sort(np.argsort(np.negative(variances), kind="stable")[: limit - 1])
    return [INTERCEPT, *(terms[index] for index in kept)]


def _basis_functions(column: Column, shares: Array) -> Iterator[tuple[str, Array]]:
    """An indicator for each category or tag. For a number, cosines of its rank.

    With the rank, a number's scale and outliers cannot matter. Dividing each cosine by its frequency makes
    the prior that of a random walk, so smooth effects are the likeliest.
    """
    bins, used = np.arange(column.size), np.flatnonzero(shares)
    if not isinstance(column, Ranges | Component):
        # Of two bins, either tells the other.
        for bin in used if len(used) > 2 else used[1:]:
            yield column.kind, (bins == bin) * 1.0
        return
    is_number = bins >= FIRST
    if 0 < shares[MISSING] < 1 and isinstance(column, Ranges):
        yield "missing", ~is_number * 1.0
    among_numbers = shares * is_number / (float(shares @ is_number) or 1)
    rank = among_numbers.cumsum() - among_numbers / 2
    cosines = COSINES if isinstance(column, Ranges) else COMPONENT_COSINES
    distinct = int(np.count_nonzero(among_numbers))  # n values need only n - 1 cosines
    for frequency in range(1, min(cosines + 1, distinct)):
        yield column.kind, np.cos(np.pi * frequency * rank) / frequency * is_number
