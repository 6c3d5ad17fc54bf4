"""Draws an arm from its probabilities and a uniform random number, by inverse transform sampling."""

from hashlib import blake2b
from itertools import pairwise

from polyarm.stats.arrays import Array, Index


def thresholds(probabilities: Array) -> Array:
    """The cumulative probabilities of the arms, which mark where each arm's share of 0..1 ends.

    They are scaled to end at exactly 1, so that rounding can never select an arm whose probability is 0.
    """
    ends = probabilities.copy(order="K")
    by_arm = ends.T
    # With more than 20 rows for each arm, a loop over the arms is faster than cumsum. The sums are the same.
    if ends.size > 20 * len(by_arm) ** 2:
        for before, arm in pairwise(by_arm):
            arm += before
    else:
        ends.cumsum(axis=-1, out=ends)
    ends /= ends[..., -1:].copy()
    return ends


def draw(probabilities: Array, uniform: Array) -> Index:
    """For each uniform number, the index of the arm whose share of 0..1 contains it."""
    arms: Index = (thresholds(probabilities) <= uniform[..., None]).sum(axis=-1)
    return arms


def seeded_uniform(seed: int, number: int) -> float:
    """The uniform number of a seeded experiment's `number`th decision, the same in every process."""
    digest = blake2b(b"%d:%d" % (seed, number), digest_size=8).digest()
    return (int.from_bytes(digest) >> 11) / (1 << 53)  # the top 53 bits, which is all that a float holds
