"""Noticing that an arm has broken, got worse or recovered. docs/methods.md explains the method.

An arm's own mean also moves with the season, so a move is only a suspicion. It is a change of the arm if the
gap to another arm, over the same visitors, has moved with it. A good policy has all but stopped trying the
other arms, so while a suspicion is open, those that would then be better get a share of the traffic.
The moves come from moves.py, and the gaps from gaps.py.
"""

from dataclasses import dataclass

import numpy as np

from polyarm.stats.arrays import (
    Array,
    Flags,
    Index,
    group_numbers,
    have_met,
    max_by,
    only_if,
    pick,
    ratio,
    sigmoid,
)
from polyarm.stats.cells import GRID_ENTRIES, Cells
from polyarm.stats.gaps import Gap, evidence_for, gaps_of
from polyarm.stats.moves import Move, Rewards, from_each_on, own_moves, stretches_back
from polyarm.stats.rules import CountingRules

# Evidence is a log-likelihood ratio. An arm that has changed once is likelier to change again.
TO_SUSPECT, TO_SUSPECT_AGAIN, TO_CONFIRM = 9.0, 4.5, 6.0
PRIOR_LOG_ODDS = -2.0  # that a move is the arm's own and not the season's
MOST_FROM_OTHER_RIVALS = 4.5  # that is how far the other rivals can clear an arm, as two may break together

MOST_FROM_STAKES = 50  # a factor on those odds; see `_share_to_try`
MOST_FOR_RECHECKS = 0.9  # of the traffic, so that the suspected arm is still tried too
SERIOUS_RECHECK = 0.25  # a suspicion that calls for this much of the traffic holds back the verdict
# An arm that has fallen keeps a floor, to find out whether it recovers. It fades as 1 over the root of time.
RECOVERY_FLOOR, RECOVERY_DECISIONS = 0.1, 500
MOST_FOR_RECOVERIES = 0.2


@dataclass(slots=True)
class Changes:
    """What has been found about each arm. The axes are (..., arm)."""

    recheck: Array  # the least probability that it should get, to settle a suspicion
    confirmed: Flags
    # For an arm whose change is confirmed:
    first_period: Index  # the first period that lies wholly after the change
    before: Array  # its mean reward before
    after: Rewards  # its rewards from `first_period` on


def recovery_floors(decisions_since_fall: Array) -> Array:
    floors: Array = RECOVERY_FLOOR / np.sqrt(1 + decisions_since_fall / RECOVERY_DECISIONS)
    return floors / np.maximum(floors.sum(axis=-1, keepdims=True) / MOST_FOR_RECOVERIES, 1)


def find_changes(
    cells: Cells,
    rewards: Rewards,
    evened: Rewards,
    preference: Array,
    has_changed: Flags,
    rules: CountingRules,
) -> Changes:
    """Look for changes. `preference` ranks the arms as the policy does.

    `rewards` has each cell's rewards, and `evened` has them as they can be compared with another arm's.
    """
    stretch_of_period = stretches_back(cells.total_by(cells.period, cells.sums.selections))
    stretch = stretch_of_period[cells.period]
    after = Rewards(*from_each_on(cells.grid(stretch, np.array(rewards))))
    own = own_moves(after, np.where(has_changed, TO_SUSPECT_AGAIN, TO_SUSPECT)[..., None, :], rules)
    recheck, confirmed = np.zeros(preference.shape), np.zeros(preference.shape, bool)
    if own.size.any():
        recheck, confirmed = _weigh_suspicions(cells, evened, stretch, own, preference, rules)

    # The stretch in which an arm changed is partly from before, so it is left out if there is a later one.
    moment = only_if(own.size != 0, own.evidence).argmax(axis=-2)[..., None, :]
    following = np.minimum(moment + 1, stretch.max())
    start = np.where(_at(after.weight, following) > 0, following[..., 0, :], moment[..., 0, :])
    since = Rewards(*(_at(field, start[..., None, :]) for field in after))
    return Changes(recheck, confirmed, stretch_of_period.searchsorted(start), _at(own.before, moment), since)


def _weigh_suspicions(
    cells: Cells, rewards: Rewards, stretch: Index, own: Move, preference: Array, rules: CountingRules
) -> tuple[Array, Flags]:
    """Each arm's share for rechecks, and whether its change is confirmed.

    Each arm is compared with its favourite: the one that the policy prefers among those it has been offered
    with. Their gap can have moved because either of them did.
    """
    kept = _in_main_strata(cells, stretch)
    cells, stretches = cells.where(kept), own.size.shape[-2]
    stratum = group_numbers(cells.period, cells.offer)
    by_stratum = Rewards(*cells.grid(stratum, np.array(rewards)[..., kept]))
    met = have_met(by_stratum.weight)
    favourite: Index = np.where(met, preference[..., None, :], -np.inf).argmax(axis=-1)
    is_rival = (met.any(axis=-1) & (favourite != np.arange(cells.arms)))[..., None, :]
    gap = gaps_of(by_stratum, max_by(stratum, stretch[kept]), stretches, favourite, rules)

    by_itself = only_if(is_rival, own.size)
    by_favourite = only_if(is_rival, -pick(own.size, favourite[..., None, :]))
    for_itself, for_favourite = evidence_for(by_itself, gap), evidence_for(by_favourite, gap)
    # If one rival has moved along with the favourite, the others probably have too.
    from_others = for_favourite.sum(axis=-1, keepdims=True) - for_favourite
    for_favourite = for_favourite + from_others.clip(-MOST_FROM_OTHER_RIVALS, 0)

    to_confirm = TO_CONFIRM + np.log(np.maximum(is_rival.sum(axis=-1, keepdims=True), 1))  # each may be lucky
    is_own_move = abs(by_itself) > abs(by_favourite)
    itself_changed = (is_own_move & (for_itself > to_confirm)).any(axis=-2)
    favourite_changed = (~is_own_move & (for_favourite > to_confirm)).any(axis=-2)

    at_stake = pick(own.before + own.size, favourite[..., None, :]) - rules.low
    after_its_fall = _share_to_try(by_favourite, for_favourite, gap, at_stake)
    recheck = np.maximum(_share_to_try(by_itself, for_itself, gap, np.inf), after_its_fall)
    recheck *= MOST_FOR_RECHECKS / np.maximum(recheck.sum(axis=-1, keepdims=True), 1)

    is_favourite_of = favourite[..., None, :] == np.arange(cells.arms)[:, None]
    doubt = only_if(is_favourite_of, after_its_fall[..., None, :]).max(axis=-1)
    confirmed = itself_changed | (is_favourite_of & favourite_changed[..., None, :]).any(axis=-1)
    return np.maximum(recheck, (1 - MOST_FOR_RECHECKS) * doubt), confirmed


def _in_main_strata(cells: Cells, stretch: Index) -> Flags:
    """The cells of as many strata as fit in a grid, by their shares of their stretches."""
    stratum, decisions = group_numbers(cells.period, cells.offer), cells.sums.selections
    share = ratio(
        cells.total_by(stratum, decisions), cells.total_by(stretch, decisions)[max_by(stratum, stretch)]
    )
    rank = (-share).argsort(kind="stable").argsort()
    return rank[stratum] < 4 * GRID_ENTRIES // cells.arms


def _share_to_try(move: Array, evidence: Array, gap: Gap, at_stake: Array | float) -> Array:
    """The chance that the gap has moved in an arm's favour, and that the arm now leads its favourite.

    The odds are raised where trying the arm would gain more if so than it would lose if not. It cannot lose
    more than is `at_stake`, so it is tried freely while the favourite earns nothing.
    """
    gain, loss = gap.predicted + move, np.minimum(-gap.predicted, at_stake)
    stakes = ratio(gain, np.maximum(loss, abs(gain) / MOST_FROM_STAKES)).clip(min=1)
    chance_of_move = only_if(move > 0, sigmoid(PRIOR_LOG_ODDS + evidence + np.log(stakes)))
    before, after = gap.precision_before, gap.precision_after
    lead = ratio(before * (gap.predicted + move) + after * gap.observed, np.sqrt(before + after))
    chance: Array = (chance_of_move * sigmoid(1.7 * lead)).max(axis=-2)  # close to the normal distribution
    return chance


def _at(values: Array, stretch: Index) -> Array:
    return np.take_along_axis(values, stretch, axis=-2)[..., 0, :]
