"""What a decision was chosen from. Decisions with the same offer met the same kind of visitor.

An offer is stored as one integer, its code, and only this module knows how that is made up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np

from polyarm.stats.arrays import Index
from polyarm.stats.cells import UNKNOWN_OFFER


class Reason(Enum):
    """Why a decision got its arm."""

    DRAWN = auto()  # it was drawn among a set of arms
    PAIRED = auto()  # likewise, but it counts as a draw between two of them; see open_period.py
    UNKNOWN = auto()  # the set is not recorded, or the decision is a reward that had no select
    ONLY_ARM = auto()  # no other arm was eligible
    PINNED = auto()


# A code is one of these, plus _POSITION_STEP for each position below the first:
#   UNKNOWN    0
#   ONLY_ARM   _ONLY_ARM + the arm, and + _SUBSTITUTE if it is one
#   PINNED     _PINNED + the arm, and + _SUBSTITUTE if it is one
#   DRAWN      _DRAWN + the set's members * _SIZES + its size
#   PAIRED     _PAIRED + (the anchor << _ANCHOR_SHIFT) + the other arm
# All codes are below 2 ** 53, and so exact as floats.
_ONLY_ARM, _PINNED, _SUBSTITUTE, _DRAWN = 1 << 32, 1 << 33, 1 << 34, 1 << 35
_PAIRED, _POSITION_STEP = 1 << 44, 1 << 45
_SIZES = 1 << 10  # a set's arms are times this, and its size is added
_LISTED_ARMS = 32  # a set has a bit for each arm if all are numbered below this; otherwise it has a hash
_ANCHOR_SHIFT = 21


@dataclass(frozen=True, slots=True)
class Offer:
    """The arms, the position and the reason. A lower position of a list has the arms of the first."""

    code: int
    reason: Reason
    position: int  # in a ranked list, from 1; a select's is 1
    size: int | None  # how many arms it was drawn among, if the code tells
    anchor: int | None  # the arm of a pair that was named before the draw
    had_rivals: bool  # true also where the offer is unknown, and for the one arm of a new experiment
    # A substitute is shown, with no rival, to a visitor who came back and cannot have their own arm. Its
    # rewards are credited to that arm, and teach nothing about the substitute.
    is_substitute: bool

    @staticmethod
    def drawn_among(arms: tuple[int, ...]) -> Offer:
        if max(arms, default=0) < _LISTED_ARMS:
            members = sum(1 << arm for arm in arms)
        else:
            digest = blake2b(repr(arms).encode(), digest_size=4).digest()
            members = 1 << _LISTED_ARMS | int.from_bytes(digest)
        return decode(_DRAWN + members * _SIZES + len(arms))

    @staticmethod
    def pair(anchor: int, other: int) -> Offer:
        return decode(_PAIRED + (anchor << _ANCHOR_SHIFT) + other)

    @staticmethod
    def only(arm: int) -> Offer:
        return decode(_ONLY_ARM + arm)

    @staticmethod
    def pinned(arm: int) -> Offer:
        return decode(_PINNED + arm)

    @property
    def is_pinned(self) -> bool:
        return self.reason is Reason.PINNED and not self.had_rivals

    def at(self, position: int) -> Offer:
        """The same arms, at another position of the list."""
        return decode(self.code % _POSITION_STEP + (position - 1) * _POSITION_STEP)

    def without_arms(self) -> Offer:
        return UNKNOWN.at(self.position)

    def as_substitute(self) -> Offer:
        return decode(self.code | _SUBSTITUTE)

    def includes(self, arm: int) -> bool | None:
        """Whether the arm was one of those drawn among, or None if the code does not tell."""
        members = (self.code % _POSITION_STEP - _DRAWN) // _SIZES
        if self.reason is not Reason.DRAWN or members >> _LISTED_ARMS:
            return None
        return bool(members >> arm & 1)


@lru_cache(maxsize=16_384)
def decode(code: int) -> Offer:
    above, first = divmod(code, _POSITION_STEP)
    size = anchor = None
    if first >= _PAIRED:
        reason, anchor = Reason.PAIRED, (first - _PAIRED) >> _ANCHOR_SHIFT
    elif first >= _DRAWN:
        reason, size = Reason.DRAWN, first % _SIZES
    elif first == UNKNOWN_OFFER:
        reason = Reason.UNKNOWN
    else:
        reason = Reason.PINNED if first & _PINNED else Reason.ONLY_ARM
    had_rivals = above > 0 or reason not in (Reason.PINNED, Reason.ONLY_ARM)  # lower positions are all drawn
    is_substitute = not had_rivals and bool(first & _SUBSTITUTE)
    return Offer(code, reason, above + 1, size, anchor, had_rivals, is_substitute)


UNKNOWN = decode(UNKNOWN_OFFER)


def for_each(codes: Index, ask: Callable[[Offer], Any], dtype: type = int) -> np.ndarray:
    """Ask something of the offer of each code in an array."""
    distinct, which = np.unique(codes, return_inverse=True)
    return np.array([ask(decode(code)) for code in distinct.tolist()], dtype)[which]
