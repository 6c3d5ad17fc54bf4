"""Which decisions an experiment's exclusions cover.

A decision keeps the ids of the exclusions that cover it, and counts only while it has none. So it stays
excluded when its key and its context are forgotten, and an exclusion can still be undone exactly.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, TypeAdapter


@dataclass(frozen=True, slots=True)
class Rule:
    """An exclusion, apart from its keys, which have a table of their own."""

    id: int
    reason: str
    has_keys: bool
    context: dict[str, Any] | None
    since: int | None
    until: int | None

    def covers(self, named_by: Collection[int], context: dict[str, Any], decided_at: int) -> bool:
        """`named_by` has the ids of the exclusions that name the decision's visitor."""
        if self.has_keys and self.id not in named_by:
            return False
        if self.since is not None and decided_at < self.since:
            return False
        if self.until is not None and decided_at >= self.until:
            return False
        return all(_is_same(context.get(field), value) for field, value in (self.context or {}).items())


STORED_RULES = TypeAdapter(list[Rule])


class Sweep(BaseModel):
    """The progress of bringing the log in line with the exclusions, after one was added or undone."""

    revision: int  # of that edit
    through: int  # the last decision that is in line
    last: int  # later decisions were made under the present exclusions


class Excluded(BaseModel):
    """How many decisions the exclusions cover."""

    total: int = 0
    by_exclusion: Counter[int] = Counter()
    last_id: int = 0  # an id is never used again
    of_whole_visitors: set[int] = set()  # the ids of those with no condition but keys, undone ones too
    sweep: Sweep | None = None
    # The time of the earliest decision that has been taken out or put back, until `excluding.settle` runs.
    unsettled_from: int | None = None

    def withholds(self, stored: str | None) -> bool:
        """Whether a decision with this `excluded_by` must keep its events from its visitor's other decisions.

        Where the whole visitor is excluded it need not, and so undoing that has no credit to work out again.
        """
        return not self.of_whole_visitors.issuperset(ids_in(stored))

    def count(self, old: str | None, new: str | None) -> None:
        """Note that a decision's `excluded_by` has changed."""
        self.total += (new is not None) - (old is not None)
        self.by_exclusion.subtract(ids_in(old))
        self.by_exclusion.update(ids_in(new))
        self.by_exclusion = +self.by_exclusion


def excluded_by(
    rules: Iterable[Rule],
    named_by: Collection[int],
    context: dict[str, Any],
    decided_at: int,
    earlier: str | None = None,
) -> str | None:
    """What a decision's `excluded_by` should be. An exclusion that covered it `earlier` still does."""
    kept = ids_in(earlier)
    ids = [str(rule.id) for rule in rules if rule.id in kept or rule.covers(named_by, context, decided_at)]
    return " ".join(ids) or None


def ids_in(stored: str | None) -> list[int]:
    return list(map(int, stored.split())) if stored else []


def _is_same(sent: object, wanted: object) -> bool:
    """Equality as in JSON, where true is not 1."""
    return sent == wanted and isinstance(sent, bool) == isinstance(wanted, bool)
