"""The regression and its scales, each improved in the light of the other."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, ratio
from polyarm.stats.context.design import Design
from polyarm.stats.context.features import Encoder, Term
from polyarm.stats.context.model import Memory
from polyarm.stats.context.regression import Belief, Posterior, Sums, regress
from polyarm.stats.context.scales import (
    GRID,
    chance_of,
    chances_of_scales,
    doubt_of_niches,
    likelihoods,
    odds_of_any,
    odds_of_effect,
)

FIRST_SCALE, MEAN_SCALE, LEAST_STEP_SCALE, LEAST_OFFSET_SCALE = 0.05, 1.0, 0.02, 0.3
LEAST_NOISE = 0.25  # or a model that has been right so far would stop exploring
LUCK_OF_FINER = 6.0  # a finer term was picked from hundreds, so this much of its log-odds is luck
ONES, OFFSETS = "ones", "offsets"
OWN, BY_FEATURES = slice(-1, None), slice(1, -1)


@dataclass(frozen=True)
class Groups:
    """The lines that share a scale: those of one field, or of one pair of fields."""

    names: list[str]
    of_line: Index
    is_finer: Flags

    @classmethod
    def of(cls, terms: list[Term], levels: list[str]) -> Self:
        lines = [ONES, *(json.dumps([(c.field, c.is_band) for c in term]) for term in terms), *levels]
        number = {name: at for at, name in enumerate(dict.fromkeys(lines))}
        of_line = np.array([number[name] for name in lines])
        is_finer = np.zeros(len(number), bool)
        is_finer[of_line[1 : 1 + len(terms)]] = [len(term) > 1 or term[0].is_band for term in terms]
        return cls(list(number), of_line, is_finer)


class Learner:
    """Scales and odds have the axes (kind of effect, group of lines).

    The first kind is what all arms share. Then comes one for each of their features, and last their own.
    """

    def __init__(
        self, design: Design, visitors: Encoder, features: Encoder, arms: Array, memory: Memory, luck: float
    ) -> None:
        """`arms` has each arm's lines of features. `luck` is the log-odds a field owes to being picked."""
        self._sums, self._arms, self._busiest = design.sums(visitors), arms, design.busiest
        # Each step has a scale of its own, as one large jump is likelier than many middling ones.
        levels = [f"step {n}" for n in range(len(design.steps))] + [OFFSETS] * len(design.offsets)
        self._groups, self._kinds = Groups.of(visitors.terms, levels), Groups.of(features.terms, [])
        self._owned = self._groups.of_line[: 1 + len(visitors.terms)]
        self._fields = slice(1, self._owned.max() + 1)  # the groups that come from the context
        self._dispersion, self._noise = _dispersion(self._sums)[:, : len(self._owned)], memory.noise
        kinds = [*self._kinds.names, "own"]
        self._keys = [f"{kind} {name}" for kind in kinds for name in self._groups.names]
        scales = [memory.scales.get(key, FIRST_SCALE) for key in self._keys]
        self._scales = self._bounded(np.reshape(scales, (len(kinds), -1)))
        self._alike, self._odds = self._regress_without_context()
        self._odds[:, self._fields] -= luck

    @property
    def context_odds(self) -> float:
        """The log-odds that arms differ in what the context does to them."""
        return max(odds_of_any(self._odds[kinds, self._fields]) for kinds in (OWN, BY_FEATURES))

    @property
    def feature_odds(self) -> float:
        """The log-odds that an arm's features say how good it is."""
        return odds_of_any(self._odds[BY_FEATURES, 0])

    @property
    def term_odds(self) -> Array:
        """For each term, the log-odds that its group has a bearing on which arm is best."""
        odds: Array = self._odds[1:].max(axis=0)[self._owned[1:]]
        return odds

    def learn(self, rounds: int) -> tuple[Posterior, Array]:
        """The last round's posterior, and the doubts that go with it."""
        for _ in range(rounds):
            posterior = self._regress(self._scales)
            likelihood = self._likelihoods(posterior, self._scales)
            own = chances_of_scales(likelihood[-1, : self._fields.stop], alike=self._fields)
            scales = chances_of_scales(likelihood) @ GRID
            scales[-1, : self._fields.stop] = own @ GRID
            # Most contexts have no bearing on which arm is best, so the fields are also doubted together.
            for kinds in OWN, BY_FEATURES:
                chance = chance_of(odds_of_any(self._odds[kinds, self._fields]))
                scales[kinds, self._fields] *= np.sqrt(chance)
            self._scales = self._bounded(np.sqrt(self._scales * scales))
            self._noise = min(max(posterior.residual, LEAST_NOISE), 1)
        return posterior, self._doubts(posterior, np.sqrt(own @ GRID**2)[self._owned])

    def alike_for_all(self) -> tuple[Posterior, Array]:
        """The posterior in which all visitors have the same best arm, and its doubts."""
        return self._alike, self._doubts(self._alike, self._alike.own_scale)

    def niches(self, posterior: Posterior, expected: float) -> Array:
        """Doubts for the chance that one arm does far better on one line. So many such are `expected`."""
        odds = np.log(expected / self._dispersion.size) - LUCK_OF_FINER * self._groups.is_finer[self._owned]
        doubts = doubt_of_niches(posterior.own, posterior.own_scale, self._dispersion, odds)
        doubts[:, 0] = 0
        return np.vstack([doubts, np.zeros(len(odds))])

    def remembered(self) -> tuple[float, dict[str, float]]:
        """The noise and the scales, for the next fit."""
        pairs = zip(self._keys, self._scales.ravel().tolist(), strict=True)
        return self._noise, {key: float(f"{scale:.3g}") for key, scale in pairs if scale}

    def _doubts(self, posterior: Posterior, wide_scale: Array) -> Array:
        """What each line adds to the variance of an arm's score. The last row is for an arm without rows.

        Fields are doubted more than their likeliest scale says, or one that matters for a neglected arm
        would never be found. That is only half counted, since exploring pays off for other visitors too.
        """
        wide_scale = np.maximum(wide_scale, posterior.own_scale)
        known = np.maximum(1 / posterior.alone - posterior.own_scale**-2, 0)
        doubts: Array = 1 / (np.vstack([known, np.zeros(len(wide_scale))]) + wide_scale**-2) / 2
        count = np.append(self._sums.xx[:, 0, 0], 0) / posterior.noise
        doubts[:, 0] += 1 / (count + wide_scale[0] ** -2) / 2
        doubts[:, 0] += np.append(posterior.confounded, posterior.confounded.max())
        return doubts

    def _regress_without_context(self) -> tuple[Posterior, Array]:
        """And each group's odds against that. In the full regression, like fields would hide each other."""
        scales = self._scales.copy()
        scales[1:, self._fields] = GRID[0]
        # One arm's lead is the others' lag, so among n arms there are only n - 1 facts.
        arms = max(int(np.count_nonzero(self._sums.xx[:, 0, 0])), 2)
        posterior = self._regress(scales)
        odds = odds_of_effect(self._likelihoods(posterior, scales, echo=arms / (arms - 1)))
        odds -= self._groups.is_finer * odds.clip(0, LUCK_OF_FINER)
        return posterior, odds

    def _regress(self, scales: Array) -> Posterior:
        shared = scales[np.ix_(self._kinds.of_line, self._groups.of_line)]
        return regress(self._sums, self._arms, scales[-1, self._owned], shared, self._noise, self._busiest)

    def _likelihoods(self, posterior: Posterior, scales: Array, echo: float = 1.0) -> Array:
        found, shared = np.zeros((*scales.shape, len(GRID))), posterior.shared
        own = likelihoods(posterior.own, posterior.own_scale, self._owned, self._dispersion, echo)
        found[-1, : len(own)] = own
        for kind in range(len(self._kinds.names)):
            groups = self._owned if kind else self._groups.of_line
            at = self._kinds.of_line == kind, slice(len(groups))
            each = likelihoods(Belief(shared.mean[at], shared.variance[at]), scales[kind, groups], groups)
            found[kind, : len(each)] = each
        return found

    def _bounded(self, scales: Array) -> Array:
        np.maximum(scales, GRID[0], out=scales)
        scales[0, 0] = MEAN_SCALE
        levels = scales[:, self._fields.stop :]
        levels[0], levels[1:] = np.maximum(levels[0], LEAST_STEP_SCALE), 0  # they are the same for all arms
        if OFFSETS in self._groups.names:
            scales[0, -1] = max(scales[0, -1], LEAST_OFFSET_SCALE)
        return scales


def _dispersion(sums: Sums) -> Array:
    """Rare or large rewards are more easily bunched by luck than normal ones. This is by how much.

    The likelihood ratio of a skewed reward has the usual variance plus a third of the excess seen.
    """
    return 1 + np.maximum(ratio(sums.xxyy, np.diagonal(sums.xx, axis1=1, axis2=2)) - 1, 0) / 3
