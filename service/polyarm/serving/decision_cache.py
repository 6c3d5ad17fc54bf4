"""The decisions of one experiment that a batch's requests refer to, or have just made."""

from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Any

from polyarm.counting.exclusions import excluded_by
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.learning.evidence import evidence_on
from polyarm.stats.context.model import Predictor
from polyarm.storage.rows import DecisionRow

_number = attrgetter("number")


class DecisionCache:
    """Each decision is held once, so every request sees what those before it did. Lists are oldest first."""

    def __init__(self, unit: UnitOfWork, model: Predictor | None = None) -> None:
        self.unit, self.state, self.model = unit, unit.state, model
        self.by_number: dict[int, DecisionRow] = {}
        self.by_id: dict[str, DecisionRow] = {}  # those that were loaded because a reward names their id
        self.visitors: dict[str, str] = {}  # for each key that has an alias, the key that its visitor goes by
        self.named_by: dict[str, set[int]] = {}  # for each key, the exclusions that name its visitor
        self._first_positions: dict[str, list[DecisionRow]] = {}  # by visitor; a select's is a first position
        self._lower_positions: dict[str, list[DecisionRow]] = {}
        self._by_arm: dict[int, list[DecisionRow]] = defaultdict(list)
        self._sorted_by_arm = 0  # how many of `by_number` have been put in `_by_arm`

    @cached_property
    def average_estimates(self) -> list[float]:
        """The model's estimate of each arm for an average visitor, worked out once for the batch."""
        assert self.model
        estimates: list[float] = (
            self.model.evidence([None], evidence_on([self.state], self.unit.now)).estimate[0].tolist()
        )
        return estimates

    def add(self, decision: DecisionRow) -> None:
        if decision.number not in self.by_number:
            self.by_number[decision.number] = decision
            if (key := decision.key) is not None:
                is_lower = decision.position is not None and decision.position > 1
                by_visitor = self._lower_positions if is_lower else self._first_positions
                insort(by_visitor.setdefault(self.visitors.get(key, key), []), decision, key=_number)

    def exclusions_of_next(self, key: str | None, context: dict[str, Any] | None) -> str | None:
        """The `excluded_by` of a decision that is about to be made."""
        named_by = self.named_by.get(key or "", ())
        return excluded_by(self.state.exclusions, named_by, context or {}, self.unit.next_tick)

    def newest_pending(self, arm: int) -> DecisionRow | None:
        # Rewards by arm are rare, so only they pay for sorting the decisions by arm.
        for decision in islice(self.by_number.values(), self._sorted_by_arm, None):
            insort(self._by_arm[decision.arm], decision, key=_number)
        self._sorted_by_arm, own = len(self.by_number), self._by_arm[arm]
        while own and own[-1].outcome != "pending":
            own.pop()
        return own[-1] if own else None

    def held_by(self, key: str | None) -> Sequence[DecisionRow]:
        """The decisions of the key's visitor, apart from the lower positions of ranked lists."""
        return () if key is None else self._first_positions.get(self.visitors.get(key, key), ())

    def ranked_for(self, key: str | None) -> Sequence[DecisionRow]:
        """The decisions of the key's visitor in the lower positions of ranked lists."""
        return self._lower_positions.get(self.visitors.get(key, key), ()) if key else ()

    def of_arm(self, key: str | None, arm: int) -> Sequence[DecisionRow]:
        """The decisions that showed this arm to the key's visitor, in any position."""
        shown = (decision for decision in (*self.held_by(key), *self.ranked_for(key)) if decision.arm == arm)
        return sorted(shown, key=_number)
