"""What is remembered about an arm, and how decisions and rewards change it.

All of it is plain arithmetic, so the same lines update one arm in the service, where each value is a
float, and thousands of simulated runs at once, where each is an array.
"""

import math
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

Values: TypeAlias = Any  # a float, or an array of floats

SHORTEST_DELAY = 1e-6


@dataclass(frozen=True, slots=True)
class Rules:
    """The settings that say how rewards are counted. An unbounded end of the range is infinite."""

    low: float = 0.0
    high: float = 1.0
    default: float | None = 0.0
    window: float = 3600.0
    step_size: float | None = None
    initial_value: float | None = None
    half_life: float | None = None

    def retention(self, age: Values) -> Values:
        """The weight that a decision has left after `age` seconds."""
        return 0.5 ** (age / self.half_life) if self.half_life else 1.0

    def mean_delay(self, total_delay: Values, rewards: Values) -> Values:
        """How long a reward takes to arrive: a twelfth of the window, until the first one does."""
        unknown = rewards == 0
        return (total_delay + unknown * self.window / 12) / (rewards + unknown) + SHORTEST_DELAY


def ratio(part: Values, whole: Values) -> Values:
    """part / whole, where 0 / 0 is 0."""
    return part / (whole + (whole == 0))


@dataclass(slots=True)
class ArmStats:
    """An arm's counts, and its sums weighted by the age of each decision at `as_of`.

    Only decisions move `as_of` and `delay`. Rewards therefore commute: without a step size, any order of
    arrival leaves the same sums.
    """

    n: Values = 0
    q: Values = 0.0
    selections: Values = 0
    pending: Values = 0
    weight: Values = 0.0  # of the counted rewards; equal to n without a half-life
    mean: Values = 0.0
    spread: Values = 0.0  # the sum of squared deviations from `mean`
    waiting: Values = 0.0  # the weight of the pending decisions
    fresh: Values = 0.0  # the part of `waiting` whose rewards could not be expected yet
    as_of: Values = 0.0
    delay: Values = 1.0  # the mean delay that `fresh` was last aged with

    @classmethod
    def start(cls, rules: Rules, now: float, n: int = 0, q: float = 0.0, std: float = 0.0) -> Self:
        """A new arm, with `n` earlier rewards of mean `q` as its history."""
        if n == 0:
            return cls(q=rules.initial_value or 0.0, as_of=now)
        return cls(n=n, q=q, weight=float(n), mean=q, spread=n * std**2, as_of=now)

    def add_pending(self, rules: Rules, now: Values, mean_delay: Values, count: Values = 1) -> None:
        """Record `count` decisions made at `now`."""
        age = now - self.as_of
        kept = rules.retention(age)
        self.weight *= kept
        self.spread *= kept
        self.waiting = self.waiting * kept + count
        self.fresh = self.fresh * kept * math.e ** (-age / mean_delay) + count
        self.as_of, self.delay = now, mean_delay
        self.selections += count
        self.pending += count

    def remove_pending(self, rules: Rules, decided_at: Values, count: Values = 1) -> None:
        """Stop waiting for `count` decisions made at `decided_at`."""
        age = self.as_of - decided_at
        weight = count * rules.retention(age)
        self.pending -= count
        any_left = self.pending > 0  # so that rounding errors end with the last pending decision
        self.waiting = (self.waiting - weight) * any_left
        self.fresh = (self.fresh - weight * math.e ** (-age / self.delay)) * any_left

    def add_reward(
        self, rules: Rules, decided_at: Values, reward: Values, count: Values = 1, spread: Values = 0.0
    ) -> None:
        """Count a reward, or `count` of them with mean `reward` and squared deviations `spread`."""
        self.n += count
        if rules.step_size:
            self.q += count * rules.step_size * (reward - self.q)
        else:
            self.q += ratio(count * (reward - self.q), self.n)
        kept = rules.retention(self.as_of - decided_at)
        weight, surprise = count * kept, reward - self.mean
        self.weight += weight
        self.mean += ratio(weight * surprise, self.weight)
        self.spread += weight * surprise * (reward - self.mean) + kept * spread

    def replace_reward(self, rules: Rules, decided_at: Values, old: Values, new: Values) -> None:
        """Put `new` in the place of the counted reward `old`."""
        self.q += (new - old) / self.n
        change, old_mean = rules.retention(self.as_of - decided_at) * (new - old), self.mean
        self.mean = old_mean + ratio(change, self.weight)
        self.spread += change * (new - self.mean + old - old_mean)

    def overdue(self, rules: Rules, now: Values, mean_delay: Values) -> Values:
        """How many pending decisions count as the default for now.

        Each is weighted by the chance that its reward would have arrived already, taking delays as
        exponential (after Vernade, Cappé and Perchet, 2017).
        """
        if rules.default is None:
            return 0.0
        fresh = self.fresh * math.e ** ((self.as_of - now) / mean_delay)
        overdue = self.waiting - fresh * (fresh > 0)  # `fresh` drifts while the mean delay is learned
        return overdue * (overdue > 0)

    def estimate(self, rules: Rules, overdue: Values) -> Values:
        """The value of a tried arm: its counted rewards, with the overdue decisions as the default."""
        value = self.mean if rules.half_life else self.q
        if rules.default is None:
            return value
        return value + ratio(overdue, self.weight + overdue) * (rules.default - value)
