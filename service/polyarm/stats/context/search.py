"""Chooses the regression's terms: screens the basis functions, and searches the residuals for interactions.

An interaction is a product of two basis functions, which catches fields that matter only together. A band of
a number, which is the product of two thresholds, is found by the same search and counts as one too.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from polyarm.stats.arrays import Array, ratio
from polyarm.stats.context.design import Design, sum_by_index
from polyarm.stats.context.features import BasisFunction, Candidates, Encoder, Knots, Term
from polyarm.stats.context.regression import RegressionPosterior
from polyarm.stats.context.scales import log_bayes_factor, precision_and_score
from polyarm.stats.context.table import LARGEST_NUMBER, NON_NUMERIC, ContextTable

# Limits on the work of screening: how many candidates in all, how many for each one that can be kept, and
# how many values (candidates times rows). Rows are skipped to stay within the last.
MAX_SCREENED = 2_500
MAX_SCREENED_PER_KEPT = 30
MAX_SCREENED_VALUES = 60_000_000
MAX_BAND_HISTOGRAMS = 5_000  # limits the search for bands, which needs a histogram for each arm and field

# The prior scales under which a candidate's log Bayes factor is computed: the size of effect looked for.
SCREENING_SCALE = 0.1
PRODUCT_SCALE = 0.2
BAND_SCALE = 0.2

# The most that one search adds.
MAX_NEW_PRODUCTS = 4
MAX_NEW_BANDS = 4

# Bands overlap, so the selection penalty counts this many tries for each edge, not one for each pair.
BAND_TRIES_PER_EDGE = 4


def screen(design: Design, candidates: Candidates, limit: int) -> list[Term]:
    """Choose up to `limit` candidates by marginal screening: what each alone says about the rewards."""
    n_screened = min(MAX_SCREENED, MAX_SCREENED_PER_KEPT * limit)
    terms: list[Term] = [(basis,) for basis in candidates.bases[:n_screened]]
    if len(terms) <= limit:
        return terms
    every_nth = slice(None, None, math.ceil(len(terms) * len(design.arm) / MAX_SCREENED_VALUES))
    arm, reward, weight = design.arm[every_nth], design.reward[every_nth], design.weight[every_nth]
    thinned = replace(design, table=design.table.take(every_nth), arm=arm)  # all that `blocks` reads
    count = sum_by_index(arm, weight, design.n_arms)
    arm_mean = ratio(sum_by_index(arm, weight * reward, design.n_arms), count)
    weighted_residual = weight * (reward - arm_mean[arm])

    encoder = Encoder(terms, candidates.knots)
    sum_x, sum_xx, score = np.zeros((3, design.n_arms, len(terms)))
    for rows, table, arm_slices in thinned.blocks(len(terms)):
        features = encoder.encode_table(table)[1:]
        for one_arm, part in arm_slices:
            x = features[:, part]
            sum_x[one_arm] += x @ weight[rows][part]
            sum_xx[one_arm] += (x * x) @ weight[rows][part]
            score[one_arm] += x @ weighted_residual[rows][part]
    precision = np.maximum(sum_xx - ratio(sum_x**2, count[:, None]), 0)

    # A term is useful whether it affects each arm in its own way or all arms alike.
    as_own_effects = log_bayes_factor(precision, score, SCREENING_SCALE).sum(axis=0)
    as_shared_effect = log_bayes_factor(precision.sum(axis=0), score.sum(axis=0), SCREENING_SCALE)
    best_first = np.argsort(-np.maximum(as_own_effects, as_shared_effect), kind="stable")
    return [terms[index] for index in np.sort(best_first[:limit])]


def revise_interactions(
    design: Design, encoder: Encoder, posterior: RegressionPosterior, interactions: list[Term], limit: int
) -> list[Term]:
    """Keep the interactions that have proved useful and add new ones, up to `limit` in all.

    The current `interactions` must be the encoder's last terms. New ones may always take a quarter of the
    places, and then push out the weakest of the old.
    """
    scale = posterior.own_scale
    precision, score = precision_and_score(posterior.own, scale)
    by_feature = log_bayes_factor(precision, score, scale).sum(axis=0)
    log_factors = by_feature[len(by_feature) - len(interactions) :]
    useful = [interactions[index] for index in np.argsort(-log_factors) if log_factors[index] > 0]
    room_for_new = max(limit - len(useful), limit // 4)
    new = _search_residuals(design, encoder, posterior)[:room_for_new]
    return list(dict.fromkeys(useful[: limit - len(new)] + new))


def _search_residuals(design: Design, encoder: Encoder, posterior: RegressionPosterior) -> list[Term]:
    """Find products and bands whose log Bayes factor exceeds their selection penalty, best first."""
    # The factors of a product are the encoder's terms that are not products themselves.
    factors = {feature: term[0] for feature, term in enumerate(encoder.terms, start=1) if len(term) == 1}
    factor_features = np.array(list(factors), int)
    pair_precision, pair_score = np.zeros((2, design.n_arms, len(factors), len(factors)), np.float32)
    row_scores, row_precisions = np.empty((2, len(design.arm)))
    for rows, features, arm_slices in design.feature_blocks(encoder):
        factor_values = features[factor_features].astype(np.float32)
        weight = design.weight[rows] / posterior.noise_variance
        for arm, part in arm_slices:
            residual = design.reward[rows][part] - posterior.coefficients[arm] @ features[:, part]
            row_scores[rows][part] = score = weight[part] * residual
            # An outlier raises the variance that its score is judged by, so it cannot admit a term alone.
            row_precisions[rows][part] = precision = np.maximum(weight[part], score**2)
            x = factor_values[:, part]
            squares = x * x * np.sqrt(precision, dtype=np.float32)
            pair_precision[arm] += squares @ squares.T
            pair_score[arm] += (x * score.astype(np.float32)) @ x.T

    products = _best_products(list(factors.values()), pair_precision, pair_score)
    bands = _best_first(list(_best_bands(design, encoder.knots, row_precisions, row_scores)))
    found = _best_first([*bands[:MAX_NEW_BANDS], *products])
    return [term for penalised_log_factor, term in found if penalised_log_factor > 0]


def _best_first(found: list[tuple[float, Term]]) -> list[tuple[float, Term]]:
    return sorted(found, key=lambda each: -each[0])


def _best_products(
    bases: list[BasisFunction], precision: NDArray[np.float32], score: NDArray[np.float32]
) -> list[tuple[float, Term]]:
    """The best products of two different fields' basis functions, with their penalised log Bayes factors.

    `precision` and `score` have the axes (arm, basis function, basis function).
    """
    _, field_index = np.unique([basis.field for basis in bases], return_inverse=True)
    first, second = np.nonzero(field_index[:, None] < field_index)
    by_arm = log_bayes_factor(precision[:, first, second], score[:, first, second], PRODUCT_SCALE)
    log_factors = by_arm.sum(axis=0)
    if not len(log_factors):
        return []
    selection_penalty = math.log(len(log_factors))
    return [
        (log_factors[pair] - selection_penalty, (bases[first[pair]], bases[second[pair]]))
        for pair in np.argsort(-log_factors)[:MAX_NEW_PRODUCTS]
    ]


def _best_bands(
    design: Design, knots: Knots, row_precisions: Array, row_scores: Array
) -> Iterator[tuple[float, Term]]:
    """Each numeric field's best band from one knot to another, with its penalised log Bayes factor.

    A band that is open at one end is a threshold. A narrow one can pick out one code among many.
    """
    fields = [field for field, (values, _) in knots.items() if len(values) > 2]
    fields = fields[: MAX_BAND_HISTOGRAMS // design.n_arms]
    if not fields:
        return
    edges_by_field = {field: np.r_[-NON_NUMERIC, knots[field][0][1:], NON_NUMERIC] for field in fields}
    histograms = _histograms(design, edges_by_field, row_precisions, row_scores)
    for field, edges in edges_by_field.items():
        histogram = histograms[field]
        below_edge = histogram.cumsum(axis=-1) - histogram
        low, high = np.triu_indices(len(edges), 1)
        precision, score = below_edge[..., high] - below_edge[..., low]

        # Centre each band within each arm, so that it gets no credit for what the intercept can explain.
        total_precision, total_score = histogram.sum(axis=-1, keepdims=True)
        share = ratio(precision, total_precision)
        precision, score = np.abs(precision * (1 - share)), score - share * total_score

        log_factors = log_bayes_factor(precision, score, BAND_SCALE).sum(axis=0)
        best = log_factors.argmax()
        band = BasisFunction(field, low=float(edges[low[best]]), high=float(edges[high[best]]))
        selection_penalty = math.log(len(edges) * len(fields) * BAND_TRIES_PER_EDGE)
        yield log_factors[best] - selection_penalty, (band,)


def _histograms(
    design: Design, edges_by_field: dict[str, Array], row_precisions: Array, row_scores: Array
) -> dict[str, Array]:
    """For each field, sum the rows' precisions and scores, with the axes (precision or score, arm, bin).

    A bin starts at each edge. The last one holds the rows that have no number in that field.
    """
    histograms: dict[str, Array] = {
        field: np.zeros((2, design.n_arms, len(edges))) for field, edges in edges_by_field.items()
    }
    inputs = [(field, None) for field in edges_by_field]
    for rows, table, _ in design.blocks(len(inputs) + 10):  # the 10 leaves room for working arrays
        for (field, edges), values in zip(edges_by_field.items(), table.to_dense(inputs), strict=True):
            arm_and_bin = design.arm[rows] * len(edges) + edges[1:].searchsorted(values, "right")
            for amounts, totals in zip((row_precisions, row_scores), histograms[field], strict=True):
                totals += np.bincount(arm_and_bin, amounts[rows], totals.size).reshape(totals.shape)
    return histograms


def carry_over(interactions: list[Term], candidates: Candidates, table: ContextTable) -> list[Term]:
    """Rebuild an earlier fit's interactions from the values that this table holds.

    A model must keep nothing of a context that has been erased. So a band's bounds move to the nearest
    numbers in the table, and a term is dropped if it needs a basis function that is no longer a candidate.
    """
    known = set(candidates.bases)
    band_fields = {basis.field for term in interactions for basis in term if basis.is_band}
    fields = sorted(band_fields & candidates.knots.keys())
    values_by_field = dict(zip(fields, table.to_dense([(field, None) for field in fields]), strict=True))

    def nearest(bound: float, values: Array) -> float:
        if abs(bound) > LARGEST_NUMBER:  # an open end
            return bound
        numbers = values[values <= LARGEST_NUMBER]
        return float(numbers[np.abs(numbers - bound).argmin()])

    def rebuild(basis: BasisFunction) -> BasisFunction | None:
        if basis.is_band and basis.field in values_by_field:
            values = values_by_field[basis.field]
            return basis._replace(low=nearest(basis.low, values), high=nearest(basis.high, values))
        return basis if basis in known else None

    kept = []
    for term in interactions:
        rebuilt = tuple(filter(None, map(rebuild, term)))
        if len(rebuilt) == len(term):
            kept.append(rebuilt)
    return list(dict.fromkeys(kept))
