"""Comparing the arms on the reward or on a metric, as the report and a breakdown both do."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from polyarm.counting.state import ExperimentState
from polyarm.learning.evidence import contending
from polyarm.schemas.replies import ReportArm
from polyarm.stats.arrays import Flags, only_if
from polyarm.stats.cells import Cells
from polyarm.stats.moves import Rewards, evidence_of, shared_weight, variance_of_both
from polyarm.stats.rules import CountingRules
from polyarm.stats.samples import Samples
from polyarm.stats.verdict import ENOUGH_DECISIONS, Verdict, judge, judge_downwards

EVIDENCE_TO_WAIT = 2.0  # a log-likelihood ratio, as from a gap of two standard errors


@dataclass(frozen=True, slots=True)
class Standings:
    """The arms' values, and the verdict on which is better."""

    samples: Samples
    verdict: Verdict
    arms: list[ReportArm]

    @classmethod
    def on_reward(
        cls,
        cells: Cells,
        names: list[str],
        contenders: Flags,
        rules: CountingRules,
        rechecked: Flags | bool = False,
        groups: int = 1,
    ) -> Self:
        samples = Samples.of(cells, rules)
        verdict = judge(samples, contenders, rules, rechecked, groups)
        return cls(samples, verdict, _arms(verdict, names, also_shown=False))

    @classmethod
    def on_metric(
        cls, cells: Cells, state: ExperimentState, contenders: Flags, metric: str, groups: int = 1
    ) -> Self:
        rules = state.metric_rules[metric]
        samples = Samples.of(cells, rules)
        judging = judge_downwards if state.definition.metrics[metric].better == "lower" else judge
        verdict = judging(samples, contenders, rules, groups=groups)
        # Errors may be too rare for an interval, and that is worth knowing.
        has_many = samples.size.sum(axis=-2) >= ENOUGH_DECISIONS
        return cls(samples, verdict, _arms(verdict, state.names, also_shown=has_many))

    @property
    def leader(self) -> str | None:
        arm = self.arms[self.verdict.leader]
        return None if arm.value is None else arm.name

    @property
    def winner(self) -> str | None:
        return self.leader if self.verdict.decided else None

    def better_than(self, arm: int) -> str | None:
        """The name of an arm that is proved better than the one in this column."""
        return self.arms[self.verdict.rival[arm]].name if self.verdict.beaten[arm] else None


def contenders_of(state: ExperimentState, cells: Cells) -> Flags:
    """Switching off the losers after a pin does not undo what was found, so they are then judged still."""
    if state.definition.pinned_arm is not None and len(state.active) == 1:
        was_compared = np.bincount(cells.arm, cells.sums.weights, cells.arms) > 0
        return contending(state) | (was_compared & [not arm.stopped_by for arm in state.arms.values()])
    return contending(state)


def looks_worse_so_far(
    cells: Cells, state: ExperimentState, metric: str, arm: int, contenders: Flags
) -> bool:
    """Whether the values whose windows are open, and which cannot be compared yet, speak against an arm."""
    default = state.metric_rules[metric].default
    unsettled = cells.where(np.isin(cells.period, cells.period[cells.sums.pending > 0]))
    sums, value = unsettled.sums, default or 0.0
    pending = only_if(default is not None, sums.pending)
    by_cell = (
        sums.credits + pending,
        sums.credit_total + pending * value,
        sums.credit_squares + pending * value**2,
    )
    count, total, squares = (np.bincount(unsettled.arm, each, cells.arms) * 1.0 for each in by_cell)
    means = Rewards(count, total, squares, 0 * count).means()
    own = Rewards(*(field[arm] for field in means))
    behind = (means.total - own.total) * (-1 if state.definition.metrics[metric].better == "lower" else 1)
    evidence = evidence_of(behind, shared_weight(count, own.weight), variance_of_both(means, own))
    return bool((contenders & (behind > 0) & (evidence > EVIDENCE_TO_WAIT)).any())


def finite_or_none(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _arms(verdict: Verdict, names: list[str], also_shown: Flags | bool) -> list[ReportArm]:
    # A value with no interval may be far off, unless it is part of a comparison that has been decided.
    is_decisive = verdict.beaten | np.isin(np.arange(len(names)), verdict.rival[verdict.beaten])
    value = np.where(np.isfinite(verdict.low) | is_decisive | also_shown, verdict.value, np.nan)
    columns = (value.tolist(), verdict.low.tolist(), verdict.high.tolist())
    return [
        ReportArm(name, *map(finite_or_none, numbers)) for name, *numbers in zip(names, *columns, strict=True)
    ]
