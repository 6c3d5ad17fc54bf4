"""What the service would store about many runs, held as arrays, with its analysis of each."""

from collections.abc import Iterable
from dataclasses import astuple
from operator import attrgetter

import numpy as np

from polyarm.stats import analysis
from polyarm.stats.apply import apply
from polyarm.stats.arm_stats import ArmStats, new_stats
from polyarm.stats.arrays import Array, Index, only_if
from polyarm.stats.cells import Cells
from polyarm.stats.changes import Changes
from polyarm.stats.contribution import Contribution
from polyarm.stats.delays import Delay, delay_of
from polyarm.stats.drift import DriftAdjustment
from polyarm.stats.evidence import Analysis, Evidence, evidence_from
from polyarm.stats.histories import Histories
from polyarm.stats.periods import period_length
from polyarm.stats.policies import Policy
from polyarm.stats.rules import CountingRules
from polyarm.stats.sums import Sums

ALL_ARMS = 1  # the one offer that there is

_stats_values, _sums_values = attrgetter(*ArmStats.__slots__), attrgetter(*Sums.__slots__)


def period_starts(arms: int, batches: Iterable[int]) -> list[int]:
    """How many decisions come before each period. Here a period never splits a batch."""
    starts, done, end = [], 0, 0
    for decisions in batches:
        if done >= end:
            starts.append(done)
            end = done + period_length(arms, done)
        done += decisions
    return starts


class SimulatedAggregates:
    """The statistics and sums of many runs. A slot is one arm of one run, numbered by arm and then by run.

    With runs as the last axis in memory, sums and maxima over the arms are many times quicker. A simulation
    that is too short to be analysed has no periods, and so no sums.
    """

    def __init__(self, policy: Policy, rules: CountingRules, runs: int, arms: int, periods: int) -> None:
        self._policy, self.rules, self._runs, self._arms = policy, rules, runs, arms
        self._stats = np.multiply.outer(astuple(new_stats(rules, now=0.0)), np.ones(arms * runs))
        self.stats = ArmStats(*self._by_run(self._stats))  # a view, with the axes (run, arm)
        self._learn_delay()
        self._sums = np.zeros((len(Sums.__slots__), periods, arms * runs))

        self._updates = np.zeros(runs)
        self._analyse_after = np.full(
            runs, analysis.first_due(arms, seeks_verdict=policy.seeks_verdict), float
        )
        self._adjustments = np.zeros((len(DriftAdjustment.__slots__), runs, arms))
        self._beaten = np.zeros((runs, arms), bool)
        self._floors = np.zeros((runs, arms))
        self._analysed_at = np.zeros((runs, 1))
        self._analysis: Analysis | None = None

        # Of each arm's latest change: the first period after it, and the run's decisions by then if it was a
        # fall.
        self._first_period = np.zeros((runs, arms), np.int64)
        self._fell_after = np.full((runs, arms), -np.inf)

    def apply(
        self, slots: Index, period: Index | int, old: Contribution[Array] | None, new: Contribution[Array]
    ) -> None:
        """Count a change to decisions in some distinct slots."""
        runs, has_sums = slots % self._runs, self._sums.size > 0
        stats = ArmStats(*self._stats.take(slots, axis=1))
        sums = Sums(*self._sums[:, period, slots]) if has_sums else None
        apply(old, new, stats, sums, self.rules, self.delay.mean[runs, 0])
        self._stats[:, slots] = _stats_values(stats)
        if new.log_delay is not None:
            self._learn_delay()
        if sums is not None:
            self._sums[:, period, slots] = _sums_values(sums)
            is_made_and_settled = old is None and not new.pending  # to the service, that is two updates
            np.add.at(self._updates, runs, new.count * (2.0 if is_made_and_settled else 1.0))

    def evidence(self, now: float) -> Evidence:
        return evidence_from(self.stats, self.rules, now, self.delay, self._analysis)

    def cells(self, ends: Array, runs: Index | slice = slice(None)) -> Cells:
        """The sums of some runs, over as many periods as have `ends`."""
        table = self._sums[:, : len(ends)].reshape(len(self._sums), -1, self._runs)[..., runs]
        period, arm = np.divmod(np.arange(table.shape[1]), self._arms)
        offer, position, starts = np.full_like(arm, ALL_ARMS), np.ones_like(arm), np.append(0, ends[:-1])
        is_current = period >= self._first_period[runs][:, arm]
        return Cells(period, offer, position, arm, only_if(is_current, table.mT), self._arms, starts, ends)

    def analyse_due(self, ends: Array) -> None:
        """Analyse the runs that are due. The last of the periods' `ends` is now."""
        if not len(due := (self._updates >= self._analyse_after).nonzero()[0]):
            return
        now, stats = ends[-1], ArmStats(*self._by_run(self._stats)[:, due])
        plain = evidence_from(stats, self.rules, now, Delay(self.delay.mean[due], self.delay.longest[due]))
        background = analysis.Background(
            histories=Histories(*np.zeros((2, self._arms))),
            contending=np.full(self._arms, True),
            has_changed=self._first_period[due] > 0,
            decisions_since_fall=stats.selections.sum(axis=-1, keepdims=True) - self._fell_after[due],
        )
        found, changes = analysis.analyse(self.cells(ends, due), plain, background, self._policy)

        self._adjustments[:, due], self._beaten[due] = astuple(found.adjustment), found.beaten
        self._analysed_at[due], self._floors[due] = now, found.floor
        self._analysis = Analysis(
            self._analysed_at, DriftAdjustment(*self._adjustments), self._beaten, self._floors
        )
        for run, in_use in zip(due, analysis.is_of_use(found) | self._policy.seeks_verdict, strict=True):
            updates = int(self._updates[run])
            self._analyse_after[run] = updates + analysis.next_gap(updates, self._arms, in_use=in_use)
        if changes and changes.confirmed.any():
            self._record(changes, due, now)

    def _record(self, changes: Changes, analysed: Index, now: float) -> None:
        """Have the arms that have changed forget their past, and their runs analysed again."""
        rows, arms = found = changes.confirmed.nonzero()
        runs, after = analysed[rows], changes.after.means()
        decisions = self.stats.selections.sum(axis=-1)[runs]
        self._first_period[runs, arms] = changes.first_period[found]
        self._fell_after[runs, arms] = np.where(
            after.total[found] < changes.before[found], decisions, -np.inf
        )
        self._analyse_after[runs] = 0
        if not self.rules.step_size:
            slots = arms * self._runs + runs
            stats = ArmStats(*self._stats.take(slots, axis=1))
            stats.restart(
                np.full(len(slots), now), after.weight[found], after.total[found], after.variance[found]
            )
            self._stats[:, slots] = _stats_values(stats)

    def _learn_delay(self) -> None:
        sums = self.stats.delays, self.stats.log_delays, self.stats.squared_log_delays
        count, total, squares = (each.sum(axis=-1, keepdims=True) for each in sums)
        self.delay = delay_of(count, total, squares, self.rules.window)

    def _by_run(self, table: Array) -> Array:
        return table.reshape(-1, self._arms, self._runs).mT
