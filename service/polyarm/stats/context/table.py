"""Reads a sample's contexts, which are JSON, into a table of bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Self

import numpy as np
from pydantic_core import from_json

from polyarm.stats.arrays import Flags, Index
from polyarm.stats.context.columns import Bins, Column, read_bins
from polyarm.stats.context.survey import survey

CROWD = 5  # a model keeps nothing that fewer visitors share

# The columns are chosen from a random subset of the visitors, up to this size.
SURVEYED_VISITORS = 5_000
SURVEYED_BYTES = 8_000_000

CONTEXTS_AT_ONCE = 200  # parsed contexts are large, so only this many are in memory at a time


@dataclass(frozen=True)
class ContextTable:
    columns: list[Column]
    unused: dict[str, str]  # the fields that it cannot use, and why
    bins: Bins
    is_blank: Flags  # for each row, whether it has no context

    @classmethod
    def parse(cls, contexts: Sequence[str | None], visitors: Index) -> Self:
        """A context that several rows share, as those of a ranked list do, is read only once."""
        is_blank = np.array([context in (None, "{}") for context in contexts], bool)
        columns, unused = survey(map(from_json, _surveyed(contexts, visitors, is_blank)), CROWD)

        places = {context: place for place, context in enumerate(dict.fromkeys([None, *contexts]))}
        parts = [
            read_bins(columns, [from_json(context) if context else None for context in some])
            for some in batched(places, CONTEXTS_AT_ONCE, strict=False)
        ]
        bins = np.hstack(parts).take([places[context] for context in contexts], axis=1)
        return cls(columns, unused, bins, is_blank)


def _surveyed(contexts: Sequence[str | None], visitors: Index, is_blank: Flags) -> list[str]:
    """One context of each of some visitors, all chosen at random."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(~is_blank))
    first_of_each = np.sort(np.unique(visitors[shuffled], return_index=True)[1])
    rows = shuffled[first_of_each[:SURVEYED_VISITORS]].tolist()
    chosen = [str(contexts[row]) for row in rows]
    size_so_far = np.cumsum([len(context) for context in chosen])
    return chosen[: size_so_far.searchsorted(SURVEYED_BYTES) + 1]
