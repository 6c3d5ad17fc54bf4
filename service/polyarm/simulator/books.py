"""What the service would store about many runs, as arrays, with its analysis of each."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, fields

import numpy as np

from polyarm.stats import analysis
from polyarm.stats.arm_stats import ArmStats, new_stats
from polyarm.stats.arrays import Array, Index
from polyarm.stats.cells import Cells
from polyarm.stats.drift import Correction
from polyarm.stats.evidence import Analysis, Evidence, weigh
from polyarm.stats.rules import CountingRules
from polyarm.stats.sums import PeriodSums, period_length

ALL_ARMS = 1  # the one set of choices that there is


def period_starts(arms: int, batches: Iterator[int]) -> list[int]:
    """How many decisions come before each period. Here a period never splits a batch."""
    starts, done, end = [], 0, 0
    for decisions in batches:
        if done >= end:
            starts.append(done)
            end = done + period_length(arms, done)
        done += decisions
    return starts


class Books:
    """A cell is an arm of a run, numbered by arm and then by run.

    With runs as the last axis in memory, sums and maxima over the arms are many times quicker.
    """

    def __init__(self, rules: CountingRules, runs: int, arms: int, periods: int, seeks_verdict: bool) -> None:
        self.rules, self._runs, self._arms, self._seeks_verdict = rules, runs, arms, seeks_verdict
        self.table = np.multiply.outer(astuple(new_stats(rules, now=0.0)), np.ones(arms * runs))
        self.stats = ArmStats(*self._by_run(self.table))
        self._sums = np.zeros((len(fields(PeriodSums)), periods, arms * runs))
        self.changes = np.zeros(runs)
        self._due = np.full(runs, analysis.first_due(arms, seeks_verdict=seeks_verdict), float)
        self._found = np.zeros((len(fields(Correction)) + 1, runs, arms))  # then whether each is beaten
        self._analysed_at = np.zeros((runs, 1))
        self._analysis: Analysis | None = None

    @contextmanager
    def changing(
        self, cells: Index, period: Index | int
    ) -> Iterator[tuple[ArmStats[Array], PeriodSums[Array]]]:
        """The statistics and sums of some distinct cells, which are stored again afterwards."""
        stats, sums = ArmStats(*self.table.take(cells, axis=1)), PeriodSums(*self._sums[:, period, cells])
        yield stats, sums
        self.table[:, cells] = [getattr(stats, field.name) for field in fields(stats)]
        self._sums[:, period, cells] = [getattr(sums, field.name) for field in fields(sums)]

    def evidence(self, now: float, mean_delay: Array | float) -> Evidence:
        return weigh(self.stats, self.rules, now, mean_delay, self._analysis)

    def cells(self, ends: Array, runs: Index | slice = slice(None)) -> Cells:
        """The sums of some runs, over as many periods as have `ends`."""
        table = self._sums[:, : len(ends)].reshape(len(self._sums), -1, self._runs)[..., runs]
        period, arm = np.divmod(np.arange(table.shape[1]), self._arms)
        return Cells(period, np.full_like(arm, ALL_ARMS), arm, table.mT, self._arms, ends)

    def analyse_due(self, ends: Array, mean_delay: Array) -> None:
        """The last of the periods' `ends` is now."""
        if not len(due := (self.changes >= self._due).nonzero()[0]):
            return
        now, everyone = ends[-1], np.full(self._arms, True)
        plain = weigh(ArmStats(*self._by_run(self.table)[:, due]), self.rules, now, mean_delay[due])
        no_history = np.zeros((2, self._arms))
        found = analysis.analyse(
            self.cells(ends, due), plain, no_history, now, everyone if self._seeks_verdict else None
        )
        self._found[:, due], self._analysed_at[due] = [*astuple(found.correction), found.beaten], now
        eventful = analysis.is_eventful(found) | self._seeks_verdict
        self._due[due] = self.changes[due] + analysis.next_gap(
            self.changes[due], self._arms, eventful=eventful
        )
        self._analysis = Analysis(self._analysed_at, Correction(*self._found[:-1]), self._found[-1] > 0)

    def _by_run(self, table: Array) -> Array:
        return table.reshape(-1, self._arms, self._runs).mT
