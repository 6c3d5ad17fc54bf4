"""From probabilities and a uniform number to an arm."""

from hashlib import blake2b
from itertools import pairwise

from polyarm.stats.arrays import Array, Index


def thresholds(probabilities: Array) -> Array:
    """Where each arm's share of 0..1 ends. The last is exactly 1, so an arm with no chance is never hit."""
    ends = probabilities.copy(order="K")
    by_arm = ends.T
    if ends.size > 20 * len(by_arm) ** 2:  # cumsum is slow on many short rows; the sums are the same
        for before, arm in pairwise(by_arm):
            arm += before
    else:
        ends.cumsum(axis=-1, out=ends)
    ends /= ends[..., -1:].copy()
    return ends


def draw(probabilities: Array, uniform: Array) -> Index:
    """The arm whose share holds each uniform number."""
    arms: Index = (thresholds(probabilities) <= uniform[..., None]).sum(axis=-1)
    return arms


def seeded_uniform(seed: int, number: int) -> float:
    """The uniform number of a seeded experiment's `number`th decision, the same in every process."""
    digest = blake2b(b"%d:%d" % (seed, number), digest_size=8).digest()
    return (int.from_bytes(digest) >> 11) / (1 << 53)
