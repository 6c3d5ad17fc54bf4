"""The decisions of one experiment that a batch's requests can refer to."""

from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from operator import attrgetter

from polyarm.counting.unit_of_work import Ledger
from polyarm.learning.context_model import Personal
from polyarm.storage.rows import DecisionRow

_number = attrgetter("number")


class Recalled:
    """Each is held once, so every request sees what the ones before it did. Lists are oldest first."""

    def __init__(self, ledger: Ledger, personal: Personal | None = None) -> None:
        self.ledger, self.serial, self.trimmed = ledger, ledger.state.row.serial, ledger.state.life.trimmed
        self.personal = personal
        self.by_number: dict[int, DecisionRow] = {}
        self._pending: dict[int, list[DecisionRow]] = defaultdict(list)
        self._sorted = 0
        self.visitors: dict[str, str] = {}  # the key that a visitor goes by, for each key that has an alias
        self._by_visitor: dict[str, list[DecisionRow]] = {}
        self._ranked: dict[str, list[DecisionRow]] = {}

    def learn(self, decision: DecisionRow) -> None:
        if decision.number not in self.by_number:
            self.by_number[decision.number] = decision
            if (key := decision.key) is not None:
                shelf = self._ranked if decision.position and decision.position > 1 else self._by_visitor
                insort(shelf.setdefault(self.visitors.get(key, key), []), decision, key=_number)

    def newest_pending(self, arm: int) -> DecisionRow | None:
        """Rewards by arm are rare, so only they pay for sorting the decisions by arm."""
        for decision in islice(self.by_number.values(), self._sorted, None):
            insort(self._pending[decision.arm], decision, key=_number)
        self._sorted, pending = len(self.by_number), self._pending[arm]
        while pending and pending[-1].outcome != "pending":
            pending.pop()
        return pending[-1] if pending else None

    def held_by(self, key: str | None) -> Sequence[DecisionRow]:
        """The decisions of the key's visitor, apart from the lower positions of lists."""
        return () if key is None else self._by_visitor.get(self.visitors.get(key, key), ())

    def ranked_for(self, key: str | None) -> Sequence[DecisionRow]:
        """Those in the lower positions."""
        return self._ranked.get(self.visitors.get(key, key), ()) if key else ()

    def of_arm(self, key: str | None, arm: int) -> Sequence[DecisionRow]:
        """Those of either kind that showed this arm."""
        shown = (decision for decision in (*self.held_by(key), *self.ranked_for(key)) if decision.arm == arm)
        return sorted(shown, key=_number)
