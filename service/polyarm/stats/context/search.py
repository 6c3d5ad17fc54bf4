"""Searches the residuals for terms that the regression lacks: thresholds, and products of two terms.

A candidate is admitted if its log Bayes factor is high enough, once the logarithm of how many were tried
has been taken off it.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from polyarm.stats.arrays import Array, ratio
from polyarm.stats.context.columns import FIRST, Column, Ranges
from polyarm.stats.context.learner import Round
from polyarm.stats.context.logistic import allowing_for_skew
from polyarm.stats.context.priors import NICHE, SCALES, Likelihood
from polyarm.stats.context.terms import INTERCEPT, Basis, Encoder, Term, shares_of

MAX_FACTORS = 40
MAX_FOUND = 4  # of each kind, in one search
DISTINCT_THRESHOLDS = 8  # neighbouring thresholds are much alike, so a column's count as this many tries
LOG_ODDS_TO_ADMIT = 1.5


def find_thresholds(fitted: Round, columns: Sequence[Column]) -> list[Term]:
    """The best threshold of each number, if it is good enough."""
    numbers = [(index, column) for index, column in enumerate(columns) if isinstance(column, Ranges)]
    residuals, found = fitted.residuals, []
    for index, column in numbers:
        precision, score, squares = residuals.by_bin(index, column.size)
        precision = allowing_for_skew(precision, squares)
        # Sums over the bins from each one up, less what the arm's intercept could explain.
        above = np.array([precision, score])[..., ::-1].cumsum(axis=-1)[..., ::-1]
        share = ratio(above[0], above[0, :, :1])
        likelihood = Likelihood(np.abs(above[0] * (1 - share)), above[1] - share * above[1, :, :1])
        evidence = _evidence(likelihood)[FIRST + 1 :] - math.log(DISTINCT_THRESHOLDS * len(numbers))
        is_above = np.arange(column.size) > FIRST + evidence.argmax()
        basis = Basis.centred(index, is_above * 1.0, shares_of(column, residuals.design.typical[index]))
        found.append((float(evidence.max()), [basis]))
    return list(_admitted(found))


def find_products(fitted: Round, columns: Sequence[Column]) -> list[Term]:
    """The best products of two fields' basis functions, among the most relevant ones."""
    residuals, terms = fitted.residuals, [fitted.terms[index] for index in np.argsort(-fitted.relevance)]
    simple = [term for term in terms if len(term.factors) == 1][:MAX_FACTORS]
    bases, design = [term.factors[0] for term in simple], residuals.design
    precision, score = np.zeros((2, design.n_arms, len(bases), len(bases)))
    # An outlier raises the variance that its score is judged by, so it cannot admit a term alone.
    root_precision = np.sqrt(np.maximum(residuals.precision, residuals.score**2))
    for arm, rows, features in design.blocks(Encoder([INTERCEPT, *simple])):
        factors = features[1 : 1 + len(bases)]
        squares = factors**2 * root_precision[rows]
        precision[arm] += squares @ squares.T
        score[arm] += (factors * residuals.score[rows]) @ factors.T

    field = np.unique([columns[basis.column].field for basis in bases], return_inverse=True)[1]
    first, second = np.nonzero(field[:, None] < field)
    evidence = _evidence(Likelihood(precision[:, first, second], score[:, first, second]))
    evidence -= math.log(max(len(evidence), 1))
    pairs = zip(evidence.tolist(), first.tolist(), second.tolist(), strict=True)
    return list(_admitted([(each, [bases[one], bases[other]]) for each, one, other in pairs]))


def _evidence(likelihood: Likelihood) -> Array:
    """The log Bayes factor for an effect on every arm, or else on just one. The axes are (arm, candidate)."""
    by_arm = likelihood.log_bayes_factor(SCALES[NICHE])
    evidence: Array = np.maximum(by_arm.sum(axis=0), by_arm.max(axis=0) - math.log(len(by_arm)))
    return evidence


def _admitted(candidates: list[tuple[float, list[Basis]]]) -> Iterator[Term]:
    for evidence, factors in sorted(candidates, key=lambda candidate: -candidate[0])[:MAX_FOUND]:
        if evidence > LOG_ODDS_TO_ADMIT:
            yield Term(factors=factors, group=f"found in {[basis.column for basis in factors]}")
