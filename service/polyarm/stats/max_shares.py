"""Keeping each arm's probability within its `max_share`.

What an arm has too much is offered to the policy again, among the arms that have room. So it goes to the arm
that would be the best without the limited ones, and not evenly to all.
"""

import numpy as np

from polyarm.stats.arrays import Array, Index, as_shares
from polyarm.stats.evidence import Evidence
from polyarm.stats.policies import Policy

# Each round fills at least one arm, and costs a run of the policy. Few limits need more rounds than this.
MOST_ROUNDS = 8


def within_limits(policy: Policy, evidence: Evidence, columns: Index, max_shares: Array) -> Array:
    """The probabilities of a draw among the arms in these columns, with the axes (row of evidence, arm)."""
    limits, among = max_shares[columns], evidence.among(columns)
    if limits.sum() <= 1:
        return np.broadcast_to(as_shares(limits + (not limits.any())), among.estimate.shape).copy()

    wanted = policy.probabilities(among)
    for _ in range(MOST_ROUNDS):
        given, excess = _cut(wanted, limits)
        if not excess.any():
            return given
        wanted, has_room = given.copy(), given < limits
        for open_arms in np.unique(has_room[excess > 0], axis=0):
            if open_arms.any():  # otherwise the excess is a rounding error
                rows = np.flatnonzero((has_room == open_arms).all(axis=-1))
                shares = policy.probabilities(evidence.rows(rows).among(columns[open_arms]))
                wanted[np.ix_(rows, open_arms)] += excess[rows, None] * shares
    return _fill_best_first(*_cut(wanted, limits), limits, among.estimate)


def _cut(wanted: Array, limits: Array) -> tuple[Array, Array]:
    """The probabilities within their limits, and each row's excess."""
    given = np.minimum(wanted, limits)
    return given, (wanted - given).sum(axis=-1)


def _fill_best_first(given: Array, excess: Array, limits: Array, estimate: Array) -> Array:
    best_first = (-estimate).argsort(axis=-1, kind="stable")
    room = np.take_along_axis(limits - given, best_first, axis=-1)
    added = (excess[:, None] - (room.cumsum(axis=-1) - room)).clip(0, room)
    filled: Array = given + np.take_along_axis(added, best_first.argsort(axis=-1), axis=-1)
    return filled.clip(max=limits)
