"""Noticing that an arm has broken, got worse or recovered. docs/policies.md explains the method.

An arm's own mean also moves with the season, so a move is only a suspicion. It is a change of the arm if the
gap to another arm, over the same visitors, has moved with it. A good policy has all but stopped trying the
other arms, so while a suspicion is open, those that would then be better get a share of the traffic.

Every start of a stretch of time is tried as the moment of the change. Arrays have the axes (..., stretch,
arm), and speak of the time before and after the start of each stretch.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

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
    sum_by,
)
from polyarm.stats.cells import Cells
from polyarm.stats.rules import CountingRules

# Going back from now, each stretch reaches this much further than the last, from about this many decisions.
STRETCH_GROWTH, NEWEST_STRETCH = 1.3, 100
STRETCHES_BEFORE = 5  # an arm's own mean is set against that of so many stretches before, a few times as long

ROUNDING = 1e-9  # of a mean square; a variance below this may be nothing but rounding error
SMALLEST_MOVE = 0.2  # as a share of `scale_of_moves`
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


class Rewards(NamedTuple):
    """Sums over some decisions, in which a pending one counts as far as it is overdue."""

    weight: Array
    total: Array
    squares: Array
    predicted: Array  # the total that a context model expected of them, or 0 if none is in use

    def means(self) -> Self:
        """The same weight, with the mean of each other field."""
        return type(self)(self.weight, *(ratio(field, self.weight) for field in self[1:]))

    @property
    def variance(self) -> Array:
        """The variance of one reward, once `means` have been taken."""
        return np.maximum(self.squares - self.total**2, 0)


@dataclass(slots=True)
class Changes:
    """What has been found about each arm. The axes are (..., arm)."""

    recheck: Array  # the least probability that it should get, to settle a suspicion
    confirmed: Flags
    # For an arm whose change is confirmed:
    first_period: Index  # the first period that lies wholly after the change
    before: Array  # its mean reward before
    after: Rewards  # its rewards from `first_period` on


@dataclass(slots=True)
class _Move:
    """How far each arm's own mean has moved."""

    size: Array  # 0 unless it is large, and beyond chance
    evidence: Array
    before: Array


@dataclass(slots=True)
class _Gap:
    """Each arm's mean less its favourite's, over the visitors that the two shared."""

    predicted: Array  # for the time after, if nothing at all has moved
    observed: Array
    level: Array  # the factor by which the two arms' rewards have moved together
    precision_before: Array
    precision_after: Array


def scale_of_moves[V: (float, Array)](mean: V, variance: V, rules: CountingRules) -> V:
    """What a move is measured against: the rewards' deviation, or their mean if most are nothing."""
    scale: V = np.minimum(variance**0.5, mean - rules.low)
    return scale


def recovery_floors(decisions_since_fall: Array) -> Array:
    floors: Array = RECOVERY_FLOOR / np.sqrt(1 + decisions_since_fall / RECOVERY_DECISIONS)
    return floors / np.maximum(floors.sum(axis=-1, keepdims=True) / MOST_FOR_RECOVERIES, 1)


def find_changes(
    cells: Cells, rewards: Rewards, preference: Array, has_changed: Flags, rules: CountingRules
) -> Changes:
    """Look for changes. `rewards` has each cell's, and `preference` ranks the arms as the policy does."""
    stretch_of_period = _stretches(cells.total_by(cells.period, cells.sums.selections))
    stretch = stretch_of_period[cells.period]
    after = Rewards(*_from_each_on(cells.grid(stretch, np.array(rewards))))
    own = _own_moves(after, np.where(has_changed, TO_SUSPECT_AGAIN, TO_SUSPECT)[..., None, :], rules)
    recheck, confirmed = np.zeros(preference.shape), np.zeros(preference.shape, bool)
    if own.size.any():
        recheck, confirmed = _weigh_suspicions(cells, rewards, stretch, own, preference, rules)

    # The stretch in which an arm changed is partly from before, so it is left out if there is a later one.
    moment = only_if(own.size != 0, own.evidence).argmax(axis=-2)[..., None, :]
    following = np.minimum(moment + 1, stretch.max())
    start = np.where(_at(after.weight, following) > 0, following[..., 0, :], moment[..., 0, :])
    since = Rewards(*(_at(field, start[..., None, :]) for field in after))
    return Changes(recheck, confirmed, stretch_of_period.searchsorted(start), _at(own.before, moment), since)


def _own_moves(after: Rewards, enough_evidence: Array, rules: CountingRules) -> _Move:
    earlier = np.maximum(np.arange(after.weight.shape[-2]) - STRETCHES_BEFORE, 0)
    old, new = Rewards(*(field[..., earlier, :] - field for field in after)).means(), after.means()
    move = new.total - old.total
    # Under a context model, an arm's mean also moves when it is given other visitors. That was predicted.
    unexplained = move - (new.predicted - old.predicted)
    is_unexplained = (unexplained * move > 0) & (abs(unexplained) >= abs(move) / 2)
    move = only_if(is_unexplained, np.sign(move) * np.minimum(abs(move), abs(unexplained)))

    variance = _variance_of_both(old, new)
    evidence = ratio(move**2 * _shared(old.weight, new.weight), 2 * variance)
    scale = scale_of_moves(np.maximum(old.total, new.total), variance, rules)
    is_suspect = (evidence >= enough_evidence) & (abs(move) >= SMALLEST_MOVE * scale) & _is_peak(evidence)
    return _Move(only_if(is_suspect, move), evidence, old.total)


def _weigh_suspicions(
    cells: Cells, rewards: Rewards, stretch: Index, own: _Move, preference: Array, rules: CountingRules
) -> tuple[Array, Flags]:
    """Each arm's share for rechecks, and whether its change is confirmed.

    Each arm is compared with its favourite: the one that the policy prefers among those it has been offered
    with. Their gap can have moved because either of them did.
    """
    stratum = group_numbers(cells.period, cells.offer)
    by_stratum = Rewards(*cells.grid(stratum, np.array(rewards)))
    met = have_met(by_stratum.weight)
    favourite: Index = np.where(met, preference[..., None, :], -np.inf).argmax(axis=-1)
    is_rival = (met.any(axis=-1) & (favourite != np.arange(cells.arms)))[..., None, :]
    gap = _gaps(by_stratum, max_by(stratum, stretch), favourite, rules)

    by_itself = only_if(is_rival, own.size)
    by_favourite = only_if(is_rival, -pick(own.size, favourite[..., None, :]))
    for_itself, for_favourite = _evidence_for(by_itself, gap), _evidence_for(by_favourite, gap)
    is_own_move = abs(by_itself) > abs(by_favourite)
    itself_changed = (is_own_move & (for_itself > TO_CONFIRM)).any(axis=-2)
    favourite_changed = (~is_own_move & (for_favourite > TO_CONFIRM)).any(axis=-2)

    # If one rival has fallen along with the favourite, the others probably have too.
    from_others = for_favourite.sum(axis=-1, keepdims=True) - for_favourite
    for_favourite = for_favourite + from_others.clip(-MOST_FROM_OTHER_RIVALS, 0)
    at_stake = pick(own.before + own.size, favourite[..., None, :]) - rules.low
    after_its_fall = _share_to_try(by_favourite, for_favourite, gap, at_stake)
    recheck = np.maximum(_share_to_try(by_itself, for_itself, gap, np.inf), after_its_fall)
    recheck *= MOST_FOR_RECHECKS / np.maximum(recheck.sum(axis=-1, keepdims=True), 1)

    is_favourite_of = favourite[..., None, :] == np.arange(cells.arms)[:, None]
    doubt = only_if(is_favourite_of, after_its_fall[..., None, :]).max(axis=-1)
    confirmed = itself_changed | (is_favourite_of & favourite_changed[..., None, :]).any(axis=-1)
    return np.maximum(recheck, (1 - MOST_FOR_RECHECKS) * doubt), confirmed


def _gaps(by_stratum: Rewards, stretch: Index, favourite: Index, rules: CountingRules) -> _Gap:
    """Within a stratum two arms met the same visitors, so each stratum counts equally for both of them."""
    own = by_stratum.means()
    other = Rewards(*(pick(field, favourite[..., None, :]) for field in own))
    shared = _shared(own.weight, other.weight)

    def before_and_after(means: Rewards) -> tuple[Rewards, Rewards]:
        weighted = np.array([shared, *(shared * field for field in means[1:])])
        after = _from_each_on(sum_by(stretch, weighted.mT, int(stretch.max()) + 1).mT)
        return Rewards(*(after[..., :1, :] - after)).means(), Rewards(*after).means()

    (own_old, own_new), (other_old, other_new) = before_and_after(own), before_and_after(other)
    has_met_since = own_new.weight > 0
    own_predicted = own_old.total + only_if(has_met_since, own_new.predicted - own_old.predicted)
    other_predicted = other_old.total + only_if(has_met_since, other_new.predicted - other_old.predicted)

    level = np.ones(own_predicted.shape)
    if rules.low > -np.inf:
        earned, predicted = own_new.total + other_new.total, own_predicted + other_predicted
        level = np.where(has_met_since, ratio(earned - 2 * rules.low, predicted - 2 * rules.low).clip(0), 1)
    old_variance = _variance_of_both(own_old, other_old)
    variance = (old_variance + _variance_of_both(own_new, other_new)) / 2
    return _Gap(
        predicted=own_predicted - other_predicted,
        observed=own_new.total - other_new.total,
        level=level,
        precision_before=only_if(
            variance > 0, ratio(own_old.weight, np.maximum(old_variance, variance / 10))
        ),
        precision_after=only_if(variance > 0, ratio(own_new.weight, variance)),
    )


def _evidence_for(move: Array, gap: _Gap) -> Array:
    """The evidence that the gap has moved by `move`, against its having moved only with the season.

    A season may add to all rewards or multiply them, so whichever of the two is nearer to the move is taken.
    """
    direction = np.sign(move)
    factor = np.where(direction * gap.predicted * (gap.level - 1) > 0, gap.level, 1)
    seasonal = factor * gap.predicted
    suspected = np.maximum(direction * (gap.predicted + move - seasonal), 0)
    observed = direction * (gap.observed - seasonal)
    before, after = gap.precision_before, gap.precision_after
    precision = ratio(before * after, before + factor**2 * after)
    evidence: Array = precision * (observed**2 - np.maximum(suspected - observed, 0) ** 2) / 2
    return only_if(suspected > 0, evidence)


def _share_to_try(move: Array, evidence: Array, gap: _Gap, at_stake: Array | float) -> Array:
    """The chance that the gap has moved in an arm's favour, and that the arm now leads its favourite.

    The odds are raised where trying the arm would gain more if so than it would lose if not. It cannot lose
    more than is `at_stake`, so it is tried freely while the favourite earns nothing.
    """
    gain, loss = gap.predicted + move, np.minimum(-gap.predicted, at_stake)
    stakes = ratio(gain, np.maximum(loss, abs(gain) / MOST_FROM_STAKES)).clip(min=1)
    chance_of_move = only_if(move > 0, _logistic(PRIOR_LOG_ODDS + evidence + np.log(stakes)))
    before, after = gap.precision_before, gap.precision_after
    lead = ratio(before * (gap.predicted + move) + after * gap.observed, np.sqrt(before + after))
    chance: Array = (chance_of_move * _logistic(1.7 * lead)).max(axis=-2)  # close to the normal distribution
    return chance


def _stretches(decisions: Array) -> Index:
    """Each period's stretch, given how many decisions each period has."""
    reach = np.log1p(decisions[::-1].cumsum()[::-1] / NEWEST_STRETCH) / np.log(STRETCH_GROWTH)
    return group_numbers(-reach.astype(np.int64))


def _is_peak(evidence: Array) -> Flags:
    """One move shows at the neighbouring moments too, but less clearly."""
    is_peak = np.full(evidence.shape, True)
    is_peak[..., 1:, :] &= evidence[..., 1:, :] >= evidence[..., :-1, :]
    is_peak[..., :-1, :] &= evidence[..., :-1, :] >= evidence[..., 1:, :]
    return is_peak


def _from_each_on(values: Array) -> Array:
    return values[..., ::-1, :].cumsum(axis=-2)[..., ::-1, :]


def _at(values: Array, stretch: Index) -> Array:
    return np.take_along_axis(values, stretch, axis=-2)[..., 0, :]


def _shared(first: Array, second: Array) -> Array:
    """How many rewards the difference between two means of these weights is worth."""
    return ratio(np.maximum(first, 0) * np.maximum(second, 0), abs(first + second))


def _variance_of_both(first: Rewards, second: Rewards) -> Array:
    """The variance of a reward drawn from either of two means, which allows for a lucky run of zeros."""
    mean_square = (first.squares + second.squares) / 2
    variance: Array = np.maximum(
        mean_square - ((first.total + second.total) / 2) ** 2, ROUNDING * mean_square
    )
    return variance


def _logistic(log_odds: Array) -> Array:
    chance: Array = (1 + np.tanh(log_odds / 2)) / 2
    return chance
