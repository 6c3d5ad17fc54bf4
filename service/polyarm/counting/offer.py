"""What a decision was chosen from, as one number. Decisions with the same number met like visitors.

A set of arms is a bit for each, or a hash if they are too many, and their count.
An arm that had no rival is its own number, with flags that say why.
A lower position of a ranked list has the choices of the first, and a step more for each arm above it.
All are below 2 ** 53, and so exact as floats.
"""

from hashlib import blake2b

from polyarm.stats.arrays import Flags, Index
from polyarm.stats.cells import MIXED, POSITION_STEP
from polyarm.stats.draw import seeded_uniform
from polyarm.storage.rows import DecisionRow

# Past so many sets in a period, decisions are compared in pairs of arms, if there are few enough arms.
SETS_PER_PERIOD, MOST_ARMS_IN_PAIRS = 32, 60

# Flags for an arm that had no rival. A stand-in is for a returning visitor, and teaches nothing of its arm.
ALONE, PINNED, STAND_IN, FIRST_SET = 1 << 32, 1 << 33, 1 << 34, 1 << 35
FIRST_PAIR, _ARM_BITS = 1 << 44, 21
SIZES = 1 << 10  # a set modulo this is how many arms it has
_SET_BITS = 32
_NO_SEED = 1 << 64  # that an experiment can have, so pairs are independent of its draws


def of_set(arms: tuple[int, ...]) -> int:
    if max(arms, default=0) < _SET_BITS:
        members = sum(1 << arm for arm in arms)
    else:
        members = 1 << _SET_BITS | int.from_bytes(blake2b(repr(arms).encode(), digest_size=4).digest())
    return FIRST_SET + members * SIZES + len(arms)


def membership(choices: Index, arm: int) -> tuple[Flags, Flags]:
    """Whether each is a set that tells its arms, and whether it tells of this one."""
    members = (choices - FIRST_SET) // SIZES
    tells = (members >= 0) & (members < 1 << _SET_BITS)
    return tells, tells & (members >> min(arm, _SET_BITS) & 1 > 0)


def were_drawn(choices: Index) -> Flags:
    """Whether each had rivals, in whichever position."""
    return (choices < ALONE) | (choices >= FIRST_SET)


def below(first: int | None, position: int) -> int:
    """Of a lower position in a list whose first has these choices."""
    return (first if first and first < FIRST_PAIR else MIXED) + (position - 1) * POSITION_STEP


def of_pair(arms: tuple[int, ...], drawn: int, anchor: int, number: int) -> int:
    """Count a decision as one between its arm and the anchor, an arm of the set that was named beforehand.

    If the anchor itself was drawn, it is paired with another at random, and `weight` makes up for that. So
    both arms of a pair stand for the same visitors: those who were offered both, with that anchor.
    """
    others = [arm for arm in arms if arm != anchor]
    other = others[int(seeded_uniform(_NO_SEED, number) * len(others))] if drawn == anchor else drawn
    return FIRST_PAIR + (anchor << _ARM_BITS) + other


def weight(decision: DecisionRow) -> float:
    """For how many visitors the decision stands in the report, which is none if it compares nothing."""
    choices = decision.choices or MIXED
    if not FIRST_SET <= choices < POSITION_STEP or not decision.probability:
        return 0.0
    if choices >= FIRST_PAIR and (choices - FIRST_PAIR) >> _ARM_BITS == decision.arm:
        return (decision.eligible or "").count(",") / decision.probability
    return 1 / decision.probability


def tilt(decision: DecisionRow) -> float:
    """Against an even split, or 0 if it has no part in the gain. A lower position depends on those above."""
    choices = decision.choices or MIXED
    if ALONE <= choices < FIRST_SET or choices >= POSITION_STEP or not decision.probability:
        return 0.0
    arms = decision.eligible.count(",") + 1 if decision.eligible else choices % SIZES
    # A row of format 0001 does not tell how many arms it was drawn among until a recount has seen it.
    return 1 - 1 / (arms * decision.probability) if arms else 0.0


def had_no_rival(choices: int | None) -> bool:
    return ALONE <= (choices or MIXED) < FIRST_SET


def is_pinned(choices: int | None) -> bool:
    return had_no_rival(choices) and bool((choices or MIXED) & PINNED)


def is_stand_in(choices: int | None) -> bool:
    return STAND_IN <= (choices or MIXED) < FIRST_SET


def admit(choices: int, seen: str, *, restricted: bool) -> tuple[int, str]:
    """What a decision counts under in a period that has `seen` some sets, and the sets that it then has."""
    if not FIRST_SET <= choices < POSITION_STEP or (entry := f"<{choices:x}>") in seen:
        return choices, seen
    return (choices, seen + entry) if seen.count("<") < SETS_PER_PERIOD or not restricted else (MIXED, seen)
