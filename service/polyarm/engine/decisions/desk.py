"""The rules of select and reward, for one experiment in one batch.

A request is checked in full before it changes anything, so one that is refused leaves no trace.
"""

import math
from bisect import bisect, insort
from collections import defaultdict
from operator import attrgetter
from random import Random
from typing import NamedTuple

from pydantic_core import to_json

from polyarm import limits
from polyarm.bandits.draw import seeded_uniform, thresholds
from polyarm.bandits.evidence import Array, Evidence
from polyarm.engine.clock import SECOND
from polyarm.engine.ledger import Ledger
from polyarm.engine.state import chances, evidence_on
from polyarm.errors import ApiError
from polyarm.schemas.decisions import RewardRequest, SelectRequest
from polyarm.schemas.replies import Decision, Receipt
from polyarm.storage.rows import TOKEN_BITS, DecisionRow, number_in

_number = attrgetter("number")
_given_at = attrgetter("given_at")


class Lottery(NamedTuple):
    probabilities: list[float]
    thresholds: list[float]


def lotteries(probabilities: Array) -> list[Lottery]:
    """One for each row, as lists: they are much quicker than arrays for one draw at a time."""
    return list(map(Lottery, probabilities.tolist(), thresholds(probabilities).tolist()))


class Desk:
    __slots__ = ("by_key", "evidence", "known", "ledger", "lotteries", "pending", "random", "state")

    def __init__(self, ledger: Ledger, random: Random) -> None:
        self.ledger = ledger
        self.state = ledger.state
        self.random = random
        self.evidence: Evidence | None = None  # as it stood before the batch
        self.lotteries: dict[tuple[int, ...], Lottery] = {}
        # The decisions that this batch's requests can refer to. The lists are oldest first.
        self.known: dict[int, DecisionRow] = {}
        self.by_key: dict[str, list[DecisionRow]] = {}
        self.pending: dict[int, list[DecisionRow]] = defaultdict(list)

    def learn(self, decision: DecisionRow) -> None:
        if decision.number not in self.known:
            self.known[decision.number] = decision
            if decision.key is not None:
                insort(self.by_key.setdefault(decision.key, []), decision, key=_number)
            if decision.outcome == "pending":
                insort(self.pending[decision.arm], decision, key=_number)

    def select(self, request: SelectRequest) -> Decision:
        eligible = self.state.candidates if request.eligible is None else self._narrow(request.eligible)
        earlier = self._repeat(request.key, eligible) if request.key in self.by_key else None
        decision = earlier or self._draw(request.key, eligible)
        arm = self.state.arms[decision.arm]
        return Decision(decision.id, arm.name, None, decision.probability, earlier is not None)

    def _narrow(self, names: list[str]) -> tuple[int, ...]:
        state = self.state
        if eligible := {state.position_of(name) for name in names}.intersection(state.candidates):
            return tuple(sorted(eligible))
        pinned = state.definition.pinned_arm
        needed = "at least one active arm" if pinned is None else f"the pinned arm, {pinned!r}"
        raise ApiError("no_eligible_arm", f"No arm is left to choose from: eligible must include {needed}.")

    def _repeat(self, key: str, eligible: tuple[int, ...]) -> DecisionRow | None:
        given = self.by_key[key]
        for decision in given:
            if decision.arm in eligible:
                if decision is not max(given, key=_given_at):
                    self.ledger.give_again(decision)
                return decision
        return None

    def _draw(self, key: str | None, eligible: tuple[int, ...]) -> DecisionRow:
        state, definition = self.state, self.state.definition
        if not (lottery := self.lotteries.get(eligible)):
            self.evidence = self.evidence or evidence_on([state], self.ledger.now)
            [lottery] = lotteries(chances(state, self.evidence, eligible))
            self.lotteries[eligible] = lottery
        seed = definition.seed
        uniform = self.random.random() if seed is None else seeded_uniform(seed, state.row.decisions + 1)
        drawn = bisect(lottery.thresholds, uniform)
        restricted = definition.pinned_arm is not None or len(eligible) < len(state.active)
        logged = to_json(eligible).decode() if restricted else None
        return self._decide(eligible[drawn], lottery.probabilities[drawn], logged, key)

    def _decide(
        self, arm: int, probability: float | None, eligible: str | None, key: str | None
    ) -> DecisionRow:
        decision = self.ledger.decide(arm, probability, eligible, key, self.random.getrandbits(TOKEN_BITS))
        self.learn(decision)
        return decision

    def reward(self, request: RewardRequest) -> Receipt:
        state, rules, value = self.state, self.state.rules, request.reward
        self._check(value, request.replace)
        decision = self._target(request)
        duplicate = decision.outcome == "rewarded" and decision.reward == value
        if not duplicate:
            if decision.outcome == "rewarded" and not request.replace:
                raise ApiError(
                    "reward_conflict",
                    f"This decision already holds the reward {decision.reward:.15g}; "
                    'send "replace": true to change it.',
                )
            self.ledger.reward(decision, value)
        stats, now = state.stats[decision.arm], max(self.ledger.now, state.row.last_event_at)
        estimate = stats.estimate(rules, stats.overdue(rules, now / SECOND, state.mean_delay))
        arm = state.arms[decision.arm].name
        return Receipt(request.decision_id or decision.id, arm, stats.n, stats.q, estimate, duplicate)

    def _check(self, value: float, replace: bool) -> None:
        rules = self.state.rules
        if not (rules.low <= value <= rules.high and math.isfinite(value)):
            raise ApiError(
                "reward_out_of_range",
                f"A reward must be a finite number from {rules.low:.15g} to {rules.high:.15g}, not {value}. "
                "The experiment's reward.min and reward.max set that range.",
            )
        if abs(value) > limits.REWARD_SIZE:
            raise ApiError("invalid_request", f"reward: its size may be at most {limits.REWARD_SIZE:g}.")
        if replace and rules.step_size:
            raise ApiError(
                "invalid_request", "replace: with a step_size, a counted reward cannot be taken back."
            )

    def _target(self, request: RewardRequest) -> DecisionRow:
        if request.decision_id is not None:
            decision = self.known.get(number_in(request.decision_id))
            if decision and decision.id == request.decision_id:
                return decision
            raise ApiError(
                "decision_not_found", "This experiment has no such decision_id; use one from its select."
            )
        if request.arm is not None:
            return self._newest_pending(request.arm)
        if request.key in self.by_key:
            return max(self.by_key[request.key], key=_given_at)
        raise ApiError(
            "decision_not_found", "This experiment has no decision for that key; select with it first."
        )

    def _newest_pending(self, name: str) -> DecisionRow:
        arm = self.state.position_of(name)
        while self.pending[arm]:
            if (decision := self.pending[arm].pop()).outcome == "pending":
                return decision
        if self.state.rules.default is None:
            return self._decide(arm, None, None, None)
        raise ApiError(
            "decision_not_found",
            f"The arm {name!r} has no pending decision, and a reward without one would inflate it. "
            "Call select for each showing and reward its decision_id, or, if every outcome is reported, "
            "create the experiment with reward.default set to null.",
        )
