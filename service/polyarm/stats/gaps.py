"""The gap between each arm and its favourite, and whether it has moved. The axes are those of moves.py."""

from dataclasses import dataclass

import numpy as np

from polyarm.stats.arrays import Array, Index, only_if, pick, ratio, sum_by
from polyarm.stats.moves import Rewards, from_each_on, shared_weight, variance_of_both
from polyarm.stats.rules import CountingRules


@dataclass(slots=True)
class Gap:
    """Each arm's mean less its favourite's, over the visitors that the two shared."""

    predicted: Array  # for the time after, if nothing at all has moved
    observed: Array
    level: Array  # the factor by which the two arms' rewards have moved together
    precision_before: Array
    precision_after: Array


def gaps_of(
    by_stratum: Rewards, stretch: Index, stretches: int, favourite: Index, rules: CountingRules
) -> Gap:
    """Within a stratum two arms met the same visitors, so each stratum counts equally for both of them."""
    own = by_stratum.means()
    other = Rewards(*(pick(field, favourite[..., None, :]) for field in own))
    shared = shared_weight(own.weight, other.weight)

    def before_and_after(means: Rewards) -> tuple[Rewards, Rewards]:
        weighted = np.array([shared, *(shared * field for field in means[1:])])
        after = from_each_on(sum_by(stretch, weighted.mT, stretches).mT)
        return Rewards(*(after[..., :1, :] - after)).means(), Rewards(*after).means()

    (own_old, own_new), (other_old, other_new) = before_and_after(own), before_and_after(other)
    has_met_since = own_new.weight > 0
    own_predicted = own_old.total + only_if(has_met_since, own_new.predicted - own_old.predicted)
    other_predicted = other_old.total + only_if(has_met_since, other_new.predicted - other_old.predicted)

    level = np.ones(own_predicted.shape)
    if rules.low > -np.inf:
        earned, predicted = own_new.total + other_new.total, own_predicted + other_predicted
        level = np.where(has_met_since, ratio(earned - 2 * rules.low, predicted - 2 * rules.low).clip(0), 1)
    old_variance = variance_of_both(own_old, other_old)
    variance = (old_variance + variance_of_both(own_new, other_new)) / 2
    old_variance = np.maximum(old_variance, variance / 10)  # a run of zeros does not make the past certain
    return Gap(
        predicted=own_predicted - other_predicted,
        observed=own_new.total - other_new.total,
        level=level,
        precision_before=only_if(variance > 0, ratio(own_old.weight, old_variance)),
        precision_after=only_if(variance > 0, ratio(own_new.weight, variance)),
    )


def evidence_for(move: Array, gap: Gap) -> Array:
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
