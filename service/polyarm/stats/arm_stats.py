"""The running statistics of one arm, which every select is drawn by.

Unlike the sums, these depend on time: evidence fades under a half-life, and a pending decision counts for
more the longer it has been silent. All of it is plain arithmetic, so the same lines update one arm in the
service, where each value is a float, and thousands of simulated runs at once, where each is an array.
"""

import math
from dataclasses import dataclass
from typing import Any

from polyarm.stats.arrays import Array, Flags, only_if, ratio
from polyarm.stats.contribution import Contribution
from polyarm.stats.delays import Delay
from polyarm.stats.rules import CountingRules

ROUNDING = 1e-9  # of a decision's weight; less than this is nothing but rounding error


@dataclass(slots=True)
class ArmStats[V: (float, Array)]:
    """Weights are as of `as_of`, the time of the arm's latest decision.

    Only a decision moves `as_of`, so without a step size, rewards give the same result in any order.
    """

    # As the log has them. `n` and `q` are the textbook's count and mean, and include the arm's history.
    n: V
    q: V
    selections: V
    pending: V
    # The rewards that the arm is credited with.
    weight: V  # their number, less what has faded under a half-life
    mean: V
    spread: V  # the sum of their squared deviations from `mean`
    # The decisions that the arm has yet to learn from.
    awaited: V  # their weight
    not_due: V  # the part of that weight whose rewards could not be expected yet
    as_of: V
    assumed_delay: V  # the mean delay that `not_due` was last aged with
    learns_since: V  # earlier decisions count only in n, q, selections, pending and the delays
    # How long first rewards took to come: their number, and the sums of the logarithms and of their squares.
    delays: V
    log_delays: V
    squared_log_delays: V
    # Not a statistic, but stored with them: the number of a recent decision that offered the arm.
    last_offered: V

    def update(
        self, old: Contribution[V] | None, new: Contribution[V] | None, rules: CountingRules, mean_delay: V
    ) -> None:
        """Replace what one decision used to add by what it adds now. Call it through `apply`."""
        decision = new or old
        assert decision is not None
        count = decision.count
        if old is None:
            self._age_to(decision.decided_at, rules, mean_delay)
            self.selections += count
            old = _NOTHING
        if new is None:
            self.selections -= count
            new = _NOTHING
        age = self.as_of - decision.decided_at
        decay = (rules.decay(age) if rules.half_life else 1.0) * (decision.decided_at >= self.learns_since)

        self.pending += count * (new.pending - old.pending)
        if new.awaited != old.awaited:
            self._add_awaited(count * decay * (new.awaited - old.awaited), age)
        if new.reward is not None or old.reward is not None:
            self._replace_reward(old.reward, new.reward, count, rules)
        if new.credit is not None or old.credit is not None:
            self._replace_credit(old.credit, new.credit, count * decay, rules)
            self.spread += decay * (new.spread - old.spread)
        if new.log_delay is not None:
            self._add_delay(new.log_delay, count)
        if old.log_delay is not None:
            self._add_delay(old.log_delay, -count)

    def restart(self, now: V, weight: V, mean: V, variance: V) -> None:
        """Forget what the arm has learned, and go on from these rewards. `n` and `q` stay as they are."""
        self.weight, self.mean, self.spread = weight, mean, weight * variance
        self.awaited, self.not_due = weight * 0, weight * 0
        self.learns_since, self.as_of = now, now

    def overdue(self, rules: CountingRules, now: V | float, delay: Delay[V]) -> V:
        """How many of the awaited decisions count as the default reward for now.

        Each is weighted by the chance that its reward would have arrived already, taking delays as
        exponential (after Vernade, Cappé and Perchet, 2017).
        """
        if rules.default is None:
            return self.awaited * 0
        silence = now - self.as_of
        not_due: V = self.not_due * math.e ** (-silence / delay.mean) * (silence < delay.longest)
        # While the mean delay is being learned, `not_due` can stray out of its bounds.
        overdue: V = self.awaited - not_due * (not_due > 0)
        return overdue * (overdue > 0)

    def average(self, rules: CountingRules, overdue: V) -> V:
        """The mean of the arm's credited rewards, with the overdue decisions as the default."""
        if rules.default is None:
            return self.mean
        return self.mean + ratio(overdue, self.weight + overdue) * (rules.default - self.mean)

    def variance(self, rules: CountingRules, overdue: V) -> V:
        """The variance of one credited reward, with the overdue decisions as the default."""
        weight, distance = self.weight + overdue, (rules.default or 0) - self.mean
        spread = self.spread + ratio(overdue, weight) * self.weight * distance**2
        return ratio(only_if(spread > 0, spread), weight)

    def _add_delay(self, log_delay: V | float, count: V | float) -> None:
        self.delays += count
        self.log_delays += count * log_delay
        self.squared_log_delays += count * log_delay * log_delay

    def _age_to(self, now: V, rules: CountingRules, mean_delay: V) -> None:
        age = (now - self.as_of) * (now > self.as_of)
        if rules.half_life:
            decay = rules.decay(age)
            self.weight *= decay
            self.spread *= decay
            self.awaited *= decay
            self.not_due *= decay
        self.not_due *= math.e ** (-age / mean_delay)
        self.as_of += age
        self.assumed_delay = mean_delay

    def _add_awaited(self, weight: V | float, age: V) -> None:
        any_left = self.pending > 0  # so that rounding errors end with the last pending decision
        self.awaited = (self.awaited + weight) * any_left
        self.not_due = (self.not_due + weight * math.e ** (-age / self.assumed_delay)) * any_left

    def _replace_reward(
        self, old: V | float | None, new: V | float | None, count: V | float, rules: CountingRules
    ) -> None:
        """For a first reward this is the textbook's update: n += 1, and q += (reward - q) / n."""
        is_taken_out = new is None
        if old is None:
            old = self.q
            self.n += count
        if new is None:
            new = self.q
            self.n -= count
        step = count * (new - old)
        self.q += step * rules.step_size if rules.step_size else ratio(step, self.n)
        if is_taken_out:
            self.q = _or_starting_value(self.n > 0, self.q, rules)

    def _replace_credit(
        self, old: V | float | None, new: V | float | None, weight: V | float, rules: CountingRules
    ) -> None:
        """Welford's update of a weighted mean and spread. A missing value acts as one that is at the mean."""
        before, is_taken_out = self.mean, new is None
        if old is None:
            old = before
            self.weight += weight
        if new is None:
            new = before
            self.weight -= weight
        step = weight * (new - old)
        step_size = None if rules.half_life else rules.step_size
        self.mean = before + (step * step_size if step_size else ratio(step, self.weight))
        self.spread += step * ((new - self.mean) + (old - before))
        if is_taken_out:
            any_left = self.weight > ROUNDING * weight
            self.weight, self.spread = only_if(any_left, self.weight), only_if(any_left, self.spread)
            self.mean = _or_starting_value(any_left, self.mean, rules)


_NOTHING: Contribution[Any] = Contribution(0.0)


def _or_starting_value[V: (float, Array)](any_left: bool | Flags, mean: V, rules: CountingRules) -> V:
    """A mean whose last value has been taken out goes back to where it started."""
    start = rules.initial_value or 0.0
    return only_if(any_left, mean) + start * (1 - any_left)  # type: ignore[return-value]


def new_stats(
    rules: CountingRules, now: float, n: int = 0, q: float = 0.0, std: float = 0.0
) -> ArmStats[float]:
    """The statistics of a new arm, whose history is `n` rewards with the mean `q` and the deviation `std`."""
    start = q if n else rules.initial_value or 0.0
    return ArmStats(
        n=n,
        q=start,
        selections=0,
        pending=0,
        weight=float(n),
        mean=min(q, rules.cap) if n else start,
        spread=n * std**2,
        awaited=0.0,
        not_due=0.0,
        as_of=now,
        assumed_delay=1.0,
        learns_since=0.0,
        delays=0,
        log_delays=0.0,
        squared_log_delays=0.0,
        last_offered=0,
    )
