"""How large each field's effects are, learned from the rewards, so that useless fields vanish."""

import numpy as np

from polyarm.stats.arrays import Array, Index, as_shares
from polyarm.stats.context.regression import Belief

GRID = 2.0 ** np.arange(-12, 4)  # the scales to choose from, in deviations of one reward
PRIOR = as_shares(np.minimum(1, (8 * GRID) ** -2))
PRIOR_FIELDS = 2  # how many fields that prior is worth, beside those that there are
ODDS_AGAINST = 4.0  # that any of them matters, before there are rewards
NICHE_SCALE = 0.15  # of an effect that one arm has on one line alone
USUAL_FIELDS = 30  # among more, one is likelier to stand out by luck


def support(precision: Array, pull: Array, scale: Array | float) -> Array:
    """The log-likelihood ratio for a coefficient of this scale, against none (Tipping and Faul, 2003).

    Without a prior, its estimate would be `pull / precision`, with a variance of `1 / precision`.
    """
    spread = 1 + precision * scale**2
    gain: Array = ((pull * scale) ** 2 / spread - np.log(spread)) / 2
    return gain


def evidence_for(belief: Belief, scale: Array, dispersion: Array | float = 1.0) -> tuple[Array, Array]:
    """The precision and pull behind a belief that was found with these scales."""
    precision = np.maximum(1 / belief.variance - scale**-2, 0)
    return precision / dispersion, belief.mean / belief.variance / dispersion


def likelihoods(
    belief: Belief, scale: Array, group: Index, dispersion: Array | float = 1.0, echo: float = 1.0
) -> Array:
    """Log-likelihoods with the axes (group of lines, grid), from a belief that was found with these scales.

    `echo` is how many times over each fact shows in the belief.
    """
    precision, pull = evidence_for(belief, scale, dispersion)
    by_line = support(precision[..., None], pull[..., None], GRID * np.sqrt(echo)).sum(axis=0) / echo
    by_group: Array = np.zeros((group.max() + 1, len(GRID)))
    np.add.at(by_group, group, by_line)
    return by_group


def doubt_of_niches(belief: Belief, scale: Array, dispersion: Array, prior_odds: Array) -> Array:
    """The variance that each coefficient gains from the chance that it is large, though its group is not."""
    (precision, pull), large = evidence_for(belief, scale, dispersion), np.maximum(scale, NICHE_SCALE)
    variance = 1 / (precision + large**-2)
    odds = support(precision, pull, large) + prior_odds
    doubt: Array = chance_of(odds) * ((pull * variance - belief.mean) ** 2 + variance / 2)
    return doubt


def chance_of(log_odds: Array | float) -> Array:
    chance: Array = (1 + np.tanh(log_odds / 2)) / 2
    return chance


def odds_of_effect(likelihood: Array) -> Array:
    """For each group, the logarithm of how much likelier the rewards are if it has an effect."""
    odds: Array = np.logaddexp.reduce(likelihood + np.log(PRIOR), axis=-1)
    return odds


def odds_of_any(odds: Array) -> float:
    """The log-odds that some fields matter: either all of them have an effect, or one has."""
    if not odds.size:
        return -np.inf
    best_of_many = odds.max() - np.log(max(odds.size / USUAL_FIELDS, 1))
    return float(max(odds.sum(), best_of_many) - np.log(ODDS_AGAINST))


def chances_of_scales(likelihood: Array, alike: slice = slice(0)) -> Array:
    """Each group's posterior over the grid. Those that are `alike` learn their prior from each other."""
    relative = np.exp(likelihood - likelihood.max(axis=-1, keepdims=True))
    chances = as_shares(relative * PRIOR)
    for _ in range(10 if len(relative[alike]) else 0):
        chances[alike] = as_shares(relative[alike] * (PRIOR_FIELDS * PRIOR + chances[alike].sum(axis=0)))
    return chances
