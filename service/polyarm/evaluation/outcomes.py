"""Turning weighted decisions, some still waiting for a reward, into an evaluation or a refusal."""

import math
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from types import EllipsisType

from polyarm.errors import PolyarmError
from polyarm.evaluation.weighing import WeightedSums

LEAST_EFFECTIVE_SIZE = 100
LEAST_EFFECTIVE_REWARDS = 10
LEAST_SIZE_TO_DOUBT = 10  # below this effective size, a few lucky draws can explain a high mean weight
FEW_PENDING = 0.01  # as a share of all decisions

# What a decision with no reward is worth. None leaves it uncounted, and `...` means that nobody has said.
type Default = float | EllipsisType | None


class CannotTellError(PolyarmError):
    """The log holds too little to say what the policy would have earned. The message says what is missing."""


class CoverageError(CannotTellError):
    """The policy's arms had next to no probability in a part of the log."""


@dataclass(slots=True)
class Evaluation:
    """A policy's mean reward per decision, with a 95% interval."""

    value: float
    low: float
    high: float
    effective_size: float  # how many decisions by the policy itself would tell as much
    decisions: int  # how many the estimate rests on
    logged_value: float  # what those earned as they were served
    notes: list[str] = field(default_factory=list)  # what was left out, or assumed


class Outcomes:
    """The sums of a log's decisions, kept apart by whether they are settled, pending or expired."""

    def __init__(self, default: Default) -> None:
        self._default = default
        self._settled, self._pending, self._expired = WeightedSums(), WeightedSums(), WeightedSums()
        # The settled and the expired sums, as they stood at the first pending decision.
        self._before_pending: tuple[WeightedSums, WeightedSums] | None = None
        self._lowest, self._highest = 0.0, 1.0
        self._only_clicks = True

    def add(self, weight: float, outcome: str, reward: float | None) -> None:
        """Add a decision. The first one whose window closed without a reward reveals an unknown default."""
        if outcome in ("defaulted", "expired") and self._default is ...:
            self._default = reward
        if outcome == "expired":
            self._expired.add(weight)
        elif outcome == "pending" or reward is None:
            if self._before_pending is None:
                self._before_pending = copy(self._settled), copy(self._expired)
            self._pending.add(weight)
        else:
            self._settled.add(weight, reward)
            if reward not in (0, 1):
                self._only_clicks = False
                self._lowest, self._highest = min(self._lowest, reward), max(self._highest, reward)

    def evaluate(self) -> Evaluation:
        """Estimate the policy's value, or raise CannotTellError.

        After the first pending decision only the quick rewards are known, which would bias the value. So the
        log is cut there, unless few are pending or too little comes before. Then they count as the default.
        """
        settled, pending, expired = self._settled, self._pending, self._expired
        if not self._before_pending:
            return self._checked_estimate(settled, expired)

        total = settled.decisions + pending.decisions + expired.decisions
        are_few = pending.decisions <= FEW_PENDING * total
        before_cut = sum(sums.decisions for sums in self._before_pending)
        cut_keeps_half = 2 * before_cut >= total - pending.decisions
        if not are_few and cut_keeps_half:
            with suppress(CannotTellError):
                note = f"Left out the newest {total - before_cut:,}, whose rewards may still come."
                return self._checked_estimate(*self._before_pending, note)

        default = 0.0 if self._default is ... and self._only_clicks else self._default
        if default is ... and not are_few:
            raise CannotTellError(
                f"{pending.decisions:,} decisions are pending, and the log does not show what one without a "
                "reward is worth; give the experiment's reward.default, as in --default 0 or --default null"
            )
        if default is None or default is ...:
            return self._checked_estimate(
                settled, expired + pending, f"Left out {pending.decisions:,} still pending."
            )
        note = f"This is the value so far: {pending.decisions:,} are still pending, and count as {default:g}."
        return self._checked_estimate(settled + pending.with_reward(default), expired, note)

    def _checked_estimate(self, counted: WeightedSums, uncounted: WeightedSums, *notes: str) -> Evaluation:
        """Estimate the value from `counted`, or raise CannotTellError if the evidence is too weak.

        `uncounted` holds the decisions with no reward to count. They serve only to check the weights.
        """
        drawn = counted + uncounted
        # Importance weights average 1 if the probabilities are right, and the policy's arms could be drawn.
        mean_weight = drawn.weights / drawn.decisions if drawn.decisions else 1.0
        is_off = abs(mean_weight - 1) * math.sqrt(drawn.effective_size) > 3
        tried = f"the log tried this policy's choices {mean_weight:.0%} as often as its probabilities imply"
        if is_off and mean_weight > 1 and drawn.effective_size >= LEAST_SIZE_TO_DOUBT:
            raise CannotTellError(
                f"{tried}, so the probabilities are wrong, or the log holds only some of the decisions. "
                "Each must be the chance that the row's arm had when it was drawn"
            )
        if not counted.effective_size >= LEAST_EFFECTIVE_SIZE:
            raise CannotTellError(
                f"the log seldom did what this policy does: its {counted.decisions:,} counted decisions are "
                f"worth {counted.effective_size:,.1f} of the policy's own, and "
                f"{LEAST_EFFECTIVE_SIZE} are needed. More traffic helps, and so does a min_probability"
            )
        if is_off:
            raise CoverageError(
                f"{tried}. Either the probabilities are wrong, or at some times, or for some visitors, "
                "those choices had next to no chance"
            )
        is_rate = (self._lowest, self._highest) == (0, 1)
        if not (counted.rewards or counted.weighted_magnitudes):
            raise CannotTellError("no decision has earned anything yet")
        if not is_rate and counted.effective_rewards < LEAST_EFFECTIVE_REWARDS:
            raise CannotTellError(
                f"the value rests on about {counted.effective_rewards:.1f} large rewards, and "
                f"{LEAST_EFFECTIVE_REWARDS} are needed. More traffic helps"
            )
        low, high = counted.interval(self._lowest, self._highest)
        if self._expired.decisions:
            notes = (*notes, f"Left out {self._expired.decisions:,} that expired with no reward.")
        return Evaluation(
            value=counted.value,
            low=max(low, 0.0) if self._lowest == 0 else low,
            high=min(high, 1.0) if is_rate else high,
            effective_size=counted.effective_size,
            decisions=counted.decisions,
            logged_value=counted.rewards / counted.decisions,
            notes=list(notes),
        )
