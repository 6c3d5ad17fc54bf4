"""The regression and its scales, each improved in the light of the other."""

import json
from dataclasses import dataclass

import numpy as np

from polyarm.bandits.context.columns import Encoder, Term
from polyarm.bandits.context.design import Design
from polyarm.bandits.context.model import Memory
from polyarm.bandits.context.regression import Belief, Posterior, Sums, regress
from polyarm.bandits.context.scales import GRID, rescale, support
from polyarm.bandits.values import Array, Flags, Index, ratio

FIRST_SCALE, MEAN_SCALE, OFFSET_SCALE = 0.05, 1.0, 0.3
LEAST_NOISE = 0.25
ODDS_AGAINST = 4.0  # that context matters, before any rewards
FINER_DOUBT = 6.0  # a finer term was picked from hundreds, so this much of its log-odds is luck
DISPERSION = 1.0
DAMPING = 0.5
ONES, STEPS, OFFSETS = "ones", "steps", "offsets"


@dataclass(frozen=True)
class Groups:
    """The lines that share a scale: those of one field, or of one pair of fields."""

    names: list[str]
    of_line: Index
    is_finer: Flags

    @classmethod
    def of(cls, terms: list[Term], levels: list[str]) -> "Groups":
        lines = [ONES, *(json.dumps([(c.field, c.is_band) for c in term]) for term in terms), *levels]
        number = {name: at for at, name in enumerate(dict.fromkeys(lines))}
        of_line = np.array([number[name] for name in lines])
        is_finer = np.zeros(len(number), bool)
        is_finer[of_line[1 : 1 + len(terms)]] = [len(term) > 1 or term[0].is_band for term in terms]
        return cls(list(number), of_line, is_finer)


class Learner:
    """Scales have the axes (kind, group of lines). Kinds are the groups of features, then the arms' own."""

    def __init__(
        self, design: Design, visitors: Encoder, features: Encoder, arms: Array, memory: Memory
    ) -> None:
        self.sums, self._arms, self._busiest = design.sums(visitors), arms, design.busiest
        levels = [STEPS] * len(design.steps) + [OFFSETS] * len(design.offsets)
        self.groups, self.kinds = Groups.of(visitors.terms, levels), Groups.of(features.terms, [])
        self._owned = self.groups.of_line[: 1 + len(visitors.terms)]
        self._keys = [[f"{kind} {name}" for name in self.groups.names] for kind in (*self.kinds.names, "own")]
        self._scales = np.array([[memory.scales.get(key, FIRST_SCALE) for key in row] for row in self._keys])
        self.odds = np.zeros(self._scales.shape)  # the logarithms, for each scale's being more than 0
        self._fields = slice(1, self._owned.max() + 1)
        self._dispersion = _dispersion(self.sums)
        self.noise = memory.noise
        self._fix_scales()

    @property
    def scales(self) -> dict[str, float]:
        pairs = zip(np.ravel(self._keys).tolist(), self._scales.ravel().tolist(), strict=True)
        return {key: float(f"{scale:.3g}") for key, scale in pairs if scale}

    @property
    def own_scale(self) -> Array:
        scale: Array = self._scales[-1, self._owned]
        return scale

    @property
    def shared_scale(self) -> Array:
        return self._scales[np.ix_(self.kinds.of_line, self.groups.of_line)]

    @property
    def context_odds(self) -> float:
        """The log-odds that arms differ in what the context does to them."""
        return max(self._gate(self.odds[-1, self._fields]), self._gate(self.odds[1:-1, self._fields]))

    @property
    def feature_odds(self) -> float:
        return self._gate(self.odds[1:-1, 0])

    def regress(self) -> Posterior:
        return regress(self.sums, self._arms, self.own_scale, self.shared_scale, self.noise, self._busiest)

    def improve(self, posterior: Posterior) -> None:
        """Move the scales towards what the posterior calls for."""
        scales, fields, owned = self._scales.copy(), self._fields, len(self._owned)
        found = rescale(posterior.own, self.own_scale, self._owned, self._dispersion[:, :owned])
        scales[-1, : fields.stop], self.odds[-1, : fields.stop] = found
        for kind in range(len(self.kinds.names)):
            at = self.kinds.of_line == kind, slice(owned if kind else None)
            belief = Belief(posterior.shared.mean[at], posterior.shared.variance[at])
            scale, odds = rescale(belief, self.shared_scale[at], self.groups.of_line[at[1]], 1.0)
            scales[kind, : len(scale)], self.odds[kind, : len(scale)] = scale, odds
        self.odds -= (
            FINER_DOUBT * self.groups.is_finer * (self.odds > 0) * np.minimum(self.odds / FINER_DOUBT, 1)
        )

        # Most contexts have no bearing on which arm is best, so the fields are also doubted all together.
        for kinds in slice(1, -1), slice(-1, None):
            chance = (1 + np.tanh(self._gate(self.odds[kinds, fields]) / 2)) / 2
            scales[kinds, fields] *= np.sqrt(chance)
        self._scales = self._scales**DAMPING * np.maximum(scales, GRID[0]) ** (1 - DAMPING)
        self.noise = posterior.noise = min(max(posterior.noise, LEAST_NOISE), 1)
        self._fix_scales()

    def worth(self, posterior: Posterior) -> Array:
        """For each term, the log-likelihood that it adds."""
        own = posterior.own
        precision = np.maximum(1 / own.variance - self.own_scale**-2, 0)
        worth: Array = support(precision, own.mean / own.variance, self.own_scale).sum(axis=0)[1:]
        return worth

    def _fix_scales(self) -> None:
        self._scales[0, 0] = MEAN_SCALE
        self._scales[1:, self._fields.stop :] = 0
        if OFFSETS in self.groups.names:
            self._scales[0, -1] = max(self._scales[0, -1], OFFSET_SCALE)

    @staticmethod
    def _gate(odds: Array) -> float:
        """Either all of the fields have some effect, or one has."""
        return float(max(odds.sum(), odds.max()) - np.log(ODDS_AGAINST)) if odds.size else -np.inf


def _dispersion(sums: Sums) -> Array:
    """How much noisier than usual each arm's rewards are where each line is large."""
    return np.maximum(ratio(sums.xxyy, np.diagonal(sums.xx, axis1=1, axis2=2)), 1) ** DISPERSION
