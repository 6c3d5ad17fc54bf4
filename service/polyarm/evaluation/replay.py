"""One pass over a log, which gives each decision its importance weight under the evaluated policy."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from polyarm.errors import PolyarmError
from polyarm.evaluation.outcomes import CannotTellError, CoverageError, Default, Evaluation, Outcomes
from polyarm.evaluation.rules import Rules, TypoChecker, describe_unknown
from polyarm.files.log import LogRow
from polyarm.schemas.replies import LoggedDecision

# If an arm would have been drawn this many times before its first draw, it must have been added later.
SURELY_ABSENT_DRAWS = 10
NO_PROBABILITY = "whose probability is blank, as it is for a reward by arm that was never drawn"

type Choice = str | Iterable[str] | Mapping[str, float] | None
type Policy = Callable[[dict[str, Any]], Choice]
type Logged = LoggedDecision | LogRow


def evaluate(decisions: Iterable[Logged], policy: Policy, *, default: Default = ...) -> Evaluation:
    """Estimate what `policy` would have earned per decision, or raise CannotTellError to say why not.

    The policy gets a visitor's context. It returns an arm; or arms in order, of which the first eligible one
    is taken; or each arm's probability; or None, to leave that visitor out. `default` is the experiment's
    `reward.default`, which a log shows by itself once a window has closed.
    """
    replay = Replay(policy, default)
    for decision in decisions:
        replay.add(decision)
    return replay.evaluate()


class Replay:
    """An evaluation that takes one decision at a time, and can be asked at any point."""

    def __init__(self, policy: Policy, default: Default) -> None:
        self._policy = policy
        self._default = default
        self._typo_checker = TypoChecker(policy) if isinstance(policy, Rules) else None
        self._arms: set[str] = set()
        self._last_drawn: dict[str, datetime | None] = {}
        self._left_out: Counter[str] = Counter()
        self._notes: list[str] = []
        self._start()

    def _start(self) -> None:
        """Begin the sums afresh, dropping the decisions so far."""
        self._outcomes = Outcomes(self._default)
        self._weighed = 0
        # By arm: how often the policy takes it, minus the total weight of its draws. This stays near 0 as
        # long as the arm can be drawn.
        self._shortfall: defaultdict[str, float] = defaultdict(float)

    def add(self, decision: Logged) -> None:
        if isinstance(decision, LoggedDecision) and decision.excluded:
            return  # a file's excluded rows are left out by `read_log`
        probability, context = decision.probability, decision.context or {}
        self._arms.add(decision.arm)
        if self._typo_checker:
            self._typo_checker.read(context)
        if not probability:
            self._left_out[NO_PROBABILITY] += 1
        elif (decision.position or 1) > 1:
            self._left_out["below the top of a ranked list"] += 1
        elif decision.eligible is not None and len(decision.eligible) < 2:
            self._left_out["that had one arm to choose from, as under a pin"] += 1
        elif wanted := self._policy_probabilities(self._policy(context), decision.eligible):
            self._add_weighted(decision, probability, wanted)
        else:
            self._left_out["for which the policy names no eligible arm"] += 1

    def _add_weighted(self, decision: Logged, logged_probability: float, wanted: dict[str, float]) -> None:
        """Add a usable decision. `wanted` holds the evaluated policy's probabilities for its visitor."""
        arm = decision.arm
        if arm not in self._last_drawn and self._shortfall[arm] * logged_probability > SURELY_ABSENT_DRAWS:
            self._notes = [f"It starts{_at(decision.decided_at)}, when {arm!r} was first drawn."]
            self._left_out["from before that"] += self._weighed
            self._start()
        weight = wanted.get(arm, 0.0) / logged_probability
        for wanted_arm, probability in wanted.items():
            self._shortfall[wanted_arm] += probability
        self._shortfall[arm] -= weight
        self._last_drawn[arm] = decision.decided_at
        self._weighed += 1
        self._outcomes.add(weight, decision.outcome, decision.reward)

    def _policy_probabilities(self, choice: Choice, eligible: Collection[str] | None) -> dict[str, float]:
        """Turn what the policy returned into probabilities over the eligible arms. It is empty if none is."""
        if isinstance(choice, Mapping):
            if not all(0 <= probability <= 1 for probability in choice.values()):
                raise PolyarmError(f"a policy's chances must lie between 0 and 1, unlike {choice!r}")
            offered = {
                str(arm): float(probability)
                for arm, probability in choice.items()
                if probability and (eligible is None or str(arm) in eligible)
            }
            total = sum(offered.values())
            return {arm: probability / total for arm, probability in offered.items()}
        if choice is None:
            return {}
        is_one_arm = isinstance(choice, str) or not isinstance(choice, Iterable)
        for arm in map(str, [choice] if is_one_arm else choice):
            if eligible is None or arm in eligible:
                return {arm: 1.0}
        return {}

    def evaluate(self) -> Evaluation:
        """Evaluate the decisions so far, with notes on those that were left out."""
        if not self._arms:
            raise CannotTellError("the log has no decisions")
        unmet_conditions = self._typo_checker.check(self._arms) if self._typo_checker else []
        left_out = [f"Left out {count:,} {why}." for why, count in self._left_out.items()]
        if not self._weighed:
            raise CannotTellError(" ".join(["no decision can be used.", *left_out]))
        try:
            evaluation = self._evaluate_outcomes()
        except CannotTellError as error:
            if blank := self._left_out[NO_PROBABILITY]:  # this may be the real cause
                raise CannotTellError(f"{error}. Left out {blank:,} {NO_PROBABILITY}") from None
            raise
        evaluation.notes = [*unmet_conditions, *self._notes, *left_out, *evaluation.notes]
        return evaluation

    def _evaluate_outcomes(self) -> Evaluation:
        if never_shown := sorted(self._shortfall.keys() - self._arms):
            raise CannotTellError(
                f"the log never shows {describe_unknown('arm', never_shown[0], self._arms)}"
            )
        try:
            return self._outcomes.evaluate()
        except CoverageError as error:
            arm = max(self._shortfall, key=lambda arm: abs(self._shortfall[arm]))
            raise CannotTellError(
                f"{error}. That is most so for {arm!r}, last drawn{_at(self._last_drawn.get(arm))}. "
                "Leave out a time when it was inactive with --since or --until, or set a min_probability"
            ) from None


def _at(time: datetime | None) -> str:
    return f" at {time.isoformat(timespec='seconds')}" if time else " partway"
