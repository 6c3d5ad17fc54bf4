"""Merging old periods, so that an experiment's sums stay few however long it runs."""

from collections import Counter, defaultdict
from itertools import pairwise
from operator import add

import numpy as np

from polyarm import limits
from polyarm.counting.state import State
from polyarm.stats.cells import MIXED, stretches, without_offer
from polyarm.storage import sums
from polyarm.storage.session import Row, Session
from polyarm.storage.statements import SUMS

MOST_PERIODS, FEWEST_PERIODS = 400, 12
MOST_CELLS = 24_000
SLACK = 0.75  # merging goes this far below the limits, so that it is seldom needed
# Where many different `eligible` lists would fill even the fewest periods, the rarest lists are given up.
CELLS_PER_PERIOD = int(SLACK * MOST_CELLS / FEWEST_PERIODS)
REMOVED = -1  # stands for all the arms that have been


def plan(sizes: list[Row]) -> list[tuple[int, int]]:
    """The first and last period of each run to merge.

    `sizes` has each period's name, selections and cells. The newest period is still open, and is left alone.
    """
    names, selections, cells = np.array(sizes, dtype=np.int64).reshape(-1, 3).T
    real = (selections > 0).nonzero()[0]
    if len(real) < 2 or (len(real) <= MOST_PERIODS and cells.sum() <= MOST_CELLS):
        return []
    most = max(int(SLACK * min(MOST_PERIODS, len(real) * MOST_CELLS / cells.sum())), FEWEST_PERIODS)
    _, first_of_run = np.unique(stretches(selections[real[:-1]] * 1.0, most), return_index=True)
    edges = np.append(real[first_of_run], real[-1])
    return [
        (int(names[start]), int(names[end - 1]))
        for start, end in pairwise(edges)
        if (selections[start:end] > 0).sum() > 1
        or end - start > 2
        or cells[start] > CELLS_PER_PERIOD + limits.ARMS
    ]


def merge(session: Session, state: State, edition: int, run: tuple[int, int], chunk: int) -> bool:
    """Move some of a run's cells to its first period, and say whether that finished it."""
    serial, (first, last) = state.row.serial, run
    moved = sums.take(session, serial, edition, first + 1, last, chunk)
    if finished := len(moved) < chunk:
        moved += sums.take(session, serial, edition, first, first, None)
    moved = [
        (period, choices, arm if arm in state.arms else REMOVED, *rest)
        for period, choices, arm, *rest in moved
    ]
    if finished:
        moved = _with_fewer_choices(moved)
    merged: dict[Row, Row] = {}
    for _, choices, arm, *values in moved:
        earlier = merged.get((first, choices, arm))
        merged[first, choices, arm] = tuple(map(add, earlier, values) if earlier else values)
    if finished and merged and last > first:  # an empty cell marks how far the period reaches
        merged[last, MIXED, min(state.arms)] = (0,) * len(SUMS)
    sums.add(session, serial, edition, [(*key, *values) for key, values in merged.items()])
    return finished


def _with_fewer_choices(cells: list[Row]) -> list[Row]:
    """The sets of choices with the most traffic keep their cells. The others' go together."""
    selections, arms = Counter[int](), defaultdict(set)
    for _, choices, arm, selected, *_ in cells:
        selections[choices] += selected
        arms[choices].add(arm)
    kept, allowed = set(), CELLS_PER_PERIOD
    for choices, selected in selections.most_common():
        if selected and (allowed := allowed - len(arms[choices])) >= 0:
            kept.add(choices)
    return [
        (period, choices if choices in kept else without_offer(choices), *rest)
        for period, choices, *rest in cells
    ]
