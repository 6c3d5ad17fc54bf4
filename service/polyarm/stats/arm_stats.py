"""What is remembered about an arm, and how decisions and rewards change it.

All of it is plain arithmetic, so the same lines update one arm in the service, where each value is a
float, and thousands of simulated runs at once, where each is an array.
"""

import math
from dataclasses import dataclass
from typing import Generic

from polyarm.stats.arrays import V, only_if, ratio
from polyarm.stats.rules import CountingRules


@dataclass(slots=True)
class ArmStats(Generic[V]):
    """An arm's counts as the log has them, and the sums of the rewards that it is credited with.

    Those sums weigh each decision by its age at `as_of`. Only decisions move `as_of` and `delay`, so rewards
    commute: without a step size, any order of arrival leaves the same sums.
    """

    n: V
    q: V
    selections: V
    pending: V
    weight: V  # of the credited rewards; their number, without a half-life
    mean: V
    spread: V  # the sum of squared deviations from `mean`
    waiting: V  # the weight of the decisions that have no credit yet
    not_due: V  # the part of `waiting` whose rewards could not be expected yet
    as_of: V
    delay: V  # the mean delay that `not_due` was last aged with
    offered: V  # about how many decisions there had been when the arm was last on offer beside another

    def add_waiting(self, rules: CountingRules, now: V, mean_delay: V, count: V | float = 1) -> None:
        """Age the sums to `now`, and wait for `count` decisions made then."""
        age = now - self.as_of
        kept = rules.decay(age)
        self.weight *= kept
        self.spread *= kept
        self.waiting = self.waiting * kept + count
        self.not_due = self.not_due * kept * math.e ** (-age / mean_delay) + count
        self.as_of, self.delay = now, mean_delay

    def remove_waiting(self, rules: CountingRules, decided_at: V, count: V | float = 1) -> None:
        """Stop waiting for `count` decisions made at `decided_at`."""
        age = self.as_of - decided_at
        weight = count * rules.decay(age)
        any_left = self.pending > 0  # so that rounding errors end with the last pending decision
        self.waiting = only_if(any_left, self.waiting - weight)
        self.not_due = only_if(any_left, self.not_due - weight * math.e ** (-age / self.delay))

    def add_reward(self, rules: CountingRules, reward: V | float, count: V | float = 1) -> None:
        """The textbook's update of n and q, for `count` rewards with this mean."""
        self.n += count
        step = count * (reward - self.q)
        self.q += step * rules.step_size if rules.step_size else ratio(step, self.n)

    def replace_reward(self, old: V | float, new: V | float) -> None:
        self.q += (new - old) / self.n

    def add_credit(
        self,
        rules: CountingRules,
        decided_at: V,
        credit: V | float,
        count: V | float = 1,
        spread: V | float = 0.0,
    ) -> None:
        """Learn from `count` rewards with the mean `credit` and the squared deviations `spread`."""
        kept = rules.decay(self.as_of - decided_at)
        weight, surprise = count * kept, credit - self.mean
        self.weight += weight
        if rules.step_size and not rules.half_life:
            self.mean += weight * surprise * rules.step_size
        else:
            self.mean += ratio(weight * surprise, self.weight)
        self.spread += weight * surprise * (credit - self.mean) + kept * spread

    def replace_credit(self, rules: CountingRules, decided_at: V, old: V | float, new: V | float) -> None:
        change, old_mean = rules.decay(self.as_of - decided_at) * (new - old), self.mean
        self.mean = old_mean + ratio(change, self.weight)
        self.spread += change * (new - self.mean + old - old_mean)

    def overdue(self, rules: CountingRules, now: V | float, mean_delay: V | float) -> V:
        """How many waiting decisions count as the default for now.

        Each is weighted by the chance that its reward would have arrived already, taking delays as
        exponential (after Vernade, Cappé and Perchet, 2017).
        """
        if rules.default is None:
            return self.waiting * 0
        not_due: V = self.not_due * math.e ** ((self.as_of - now) / mean_delay)
        overdue: V = self.waiting - only_if(not_due > 0, not_due)  # it drifts while the mean delay is learned
        return only_if(overdue > 0, overdue)

    def average(self, rules: CountingRules, overdue: V) -> V:
        """The mean of the arm's credited rewards, with the overdue decisions as the default."""
        if rules.default is None:
            return self.mean
        return self.mean + ratio(overdue, self.weight + overdue) * (rules.default - self.mean)


def new_stats(
    rules: CountingRules, now: float, n: int = 0, q: float = 0.0, std: float = 0.0
) -> ArmStats[float]:
    """A new arm's, with `n` earlier rewards of mean `q` as its history."""
    start = q if n else rules.initial_value or 0.0
    return ArmStats(
        n=n,
        q=start,
        selections=0,
        pending=0,
        weight=float(n),
        mean=min(q, rules.cap) if n else start,
        spread=n * std**2,
        waiting=0.0,
        not_due=0.0,
        as_of=now,
        delay=1.0,
        offered=0,
    )
