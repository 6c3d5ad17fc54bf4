"""The service's own sampling, fit and predictions, run in process, with feedback at each fit."""

from bisect import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from polyarm.simulator.aggregates import SimulatedAggregates, period_starts
from polyarm.stats.arrays import Array, Index
from polyarm.stats.context.describing import Findings
from polyarm.stats.context.design import Rows
from polyarm.stats.context.fitting import SAMPLE_SIZE, Arm, Fit, fit, next_fit
from polyarm.stats.context.sampling import Cutoffs, thin
from polyarm.stats.context.vectors import stored_context
from polyarm.stats.contribution import Contribution
from polyarm.stats.draw import draw
from polyarm.stats.evidence import Evidence
from polyarm.stats.policies import Policy
from polyarm.stats.rules import CountingRules
from tests.support.context_worlds import Audience

SERVED_AT_ONCE = 2_000


@dataclass(frozen=True)
class Outcome:
    arms: Index  # the one that each visitor got
    regrets: Array  # the mean reward that each visitor's arm fell short of their best by
    findings: Findings  # those of the last fit

    @property
    def regret(self) -> float:
        return float(self.regrets.sum())


def batches(decisions: int) -> Iterator[tuple[int, int]]:
    """Where the stretches between fits start and end."""
    edges = [0]
    while edges[-1] < decisions:
        edges.append(min(next_fit(edges[-1]), decisions))
    return pairwise(edges)


def regrets_of(audience: Audience, arms: Index) -> Array:
    regrets: Array = audience.means.max(axis=1) - audience.means[np.arange(len(arms)), arms]
    return regrets


def run_personalised(
    audience: Audience,
    policy: Policy,
    seed: int,
    *,
    with_context: bool = True,
    on_progress: Callable[[int], None] = lambda decisions: None,
) -> Outcome:
    """One decision a second. Runs of one seed draw the same uniform numbers, with context or without."""
    decisions = len(audience.means)
    rules = CountingRules(high=audience.high, half_life=policy.half_life_seconds)
    log = _Log(audience, rules, policy, np.random.default_rng([seed, 2]).random(size=len(audience.means)))
    arms = dict(enumerate(map(Arm, audience.features)))
    fitted = Fit(None, Findings(), since=0)
    for start, end in batches(decisions):
        plain = log.evidence(start)
        if fitted.model:
            predictor = fitted.model.for_arms(list(arms), {})
            for first in range(start, end, SERVED_AT_ONCE):
                contexts = audience.contexts(first, last := min(first + SERVED_AT_ONCE, end))
                prediction = predictor.evidence(contexts, plain)
                log.decide(first, last, policy.probabilities(prediction), prediction.estimate)
        else:
            log.decide(start, end, policy.probabilities(plain))
        log.settle(start, end)
        if with_context:
            fitted = fit(log.sample(start, end), arms, rules, fitted.since)
        on_progress(end - start)
    return Outcome(log.arm, regrets_of(audience, log.arm), fitted.findings)


class _Log:
    """The decisions, the ordinary statistics that are kept of them, and their sample."""

    def __init__(self, audience: Audience, rules: CountingRules, policy: Policy, uniform: Array) -> None:
        decisions, arms = audience.means.shape
        self._audience, self._rules, self._uniform = audience, rules, uniform
        self.arm, self._probability = np.zeros(decisions, np.int64), np.zeros(decisions)
        self._reward, self._token = np.zeros(decisions), np.random.default_rng(0).random(uniform.shape)
        self._predicted = np.full(decisions, np.nan)
        self._starts = period_starts(arms, (end - start for start, end in batches(decisions)))
        self._aggregates = SimulatedAggregates(policy, rules, 1, arms, len(self._starts))
        self._kept, self._cutoffs = np.zeros(0, np.int64), Cutoffs()
        self._contexts: list[str] = []

    def evidence(self, now: float) -> Evidence:
        return self._aggregates.evidence(now)

    def decide(self, start: int, end: int, probabilities: Array, predicted: Array | None = None) -> None:
        probabilities = np.broadcast_to(probabilities, (end - start, probabilities.shape[-1]))
        self.arm[start:end] = arms = draw(probabilities, self._uniform[start:end])
        self._probability[start:end] = probabilities[np.arange(end - start), arms]
        self._reward[start:end] = self._audience.rewards[np.arange(start, end), arms]
        if predicted is not None:
            self._predicted[start:end] = predicted[np.arange(end - start), arms]

    def settle(self, start: int, end: int) -> None:
        """An arm's decisions are counted together, at their mean weight."""
        arms, which, times = np.unique(self.arm[start:end], return_inverse=True, return_counts=True)
        reward, count = self._reward[start:end], times * 1.0
        by_decision = reward, 1 / self._probability[start:end], self._predicted[start:end]
        mean, weight, predicted = (np.bincount(which, each) / count for each in by_decision)
        spread, now = np.bincount(which, (reward - mean[which]) ** 2) * 1.0, np.full(len(arms), float(start))
        period = bisect(self._starts, start) - 1
        settled = Contribution(now, reward=mean, credit=mean, draw_weight=weight, count=count, spread=spread)
        if np.isfinite(predicted).all():
            settled.predicted = predicted
        self._aggregates.apply(arms, period, None, settled)
        self._aggregates.analyse_due(np.array([*self._starts[1 : period + 1], end], float))

    def sample(self, start: int, end: int) -> Rows:
        """The sample, brought up to date with these decisions."""
        rows, rules = np.append(self._kept, np.arange(start, end)), self._rules
        candidates = (
            self._token[rows],
            self._probability[rows],
            self._reward[rows] == rules.default,
            rows.astype(float),
        )
        kept, multiplier, self._cutoffs = thin(*candidates, self._cutoffs, SAMPLE_SIZE, rules)
        self._kept = rows = rows[kept]
        age: Array = end - rows.astype(float)
        weight, ones = multiplier[kept] * rules.decay(age), np.ones_like(rows)
        _, bound = self._cutoffs.bound(end, rules)
        self._contexts += map(stored_context, self._audience.contexts(start, end))
        return Rows(
            number=rows,
            arm=self.arm[rows],
            reward=self._reward[rows],
            weight=weight,
            probability=self._probability[rows],
            offer=ones,
            position=ones,
            visitor=rows,
            contexts=[self._contexts[row] for row in rows.tolist()],
            bound=bound,
        )
