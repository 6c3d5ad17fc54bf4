"""Fits a context model to a sample of the decision log. `fit` shows the steps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polyarm.stats.arrays import Array, logit, sigmoid
from polyarm.stats.context.columns import Column, Context, read_bins
from polyarm.stats.context.describing import Findings, describe
from polyarm.stats.context.design import Design, Rows
from polyarm.stats.context.forgetting import forget_changed_arms
from polyarm.stats.context.known import known_fields
from polyarm.stats.context.learner import Learner, Round
from polyarm.stats.context.model import Model
from polyarm.stats.context.search import find_products, find_thresholds
from polyarm.stats.context.shifts import find_shift
from polyarm.stats.context.survey import survey
from polyarm.stats.context.table import ContextTable
from polyarm.stats.context.terms import Encoder, Term, main_effects
from polyarm.stats.histories import Histories
from polyarm.stats.rules import CountingRules

SAMPLE_SIZE = 100_000  # the most decisions that a model is fitted on

# Limits that bound the time and memory of a fit.
MAX_TERMS = 3_000
MAX_COEFFICIENTS = 150_000  # arms times terms
MAX_ACTIVE_TERMS = 160
MAX_CROSS_PRODUCTS = 2**20  # arms times active terms squared
MAX_SHARED_COEFFICIENTS = 1_000  # arm terms times active terms
MAX_ARM_TERMS = 25

NEGLIGIBLE_EFFECT = 0.01  # in log-odds; a term that moves no arm by more is left out of the model
# No prediction is below this share of the mean reward. Where the usual arm earns nothing, all arms then tie
# and are tried, which costs nothing.
LEAST_SHARE_OF_MEAN = 0.02
EXPLORING_SHARE = 0.1  # roughly how much of the traffic does not get its best arm


class Arm(NamedTuple):
    features: Context | None = None
    active: bool = True
    history_weight: float = 0.0
    history_mean: float = 0.0


@dataclass(frozen=True)
class Fit:
    # None if there is too little to learn from, or nothing that tells visitors or arms apart.
    model: Model | None
    findings: Findings
    since: int  # the number of the first decision that still tells of the arms; see `shifts`


def next_fit(decisions: int) -> int:
    """The number of decisions at which the next fit is due: 5% more, and at least 20 more."""
    return decisions + max(20, decisions // 20)


@np.errstate(over="raise", invalid="raise", divide="raise")
def fit(rows: Rows, arms: Mapping[int, Arm], rules: CountingRules, since: int = 0) -> Fit:
    """Fit a model to the sampled decisions from the number `since` on. `arms` has every arm, by number.

    Raises FloatingPointError rather than return a model that is not finite.
    """
    table, numbers = ContextTable.parse(rows.contexts, rows.visitor), sorted(arms)
    fitted_arms = [*(arms[number] for number in numbers), Arm()]  # the last stands for any arm that is new
    arm_columns, arm_terms, arm_features = _read_arm_features([arm.features for arm in fitted_arms])
    histories = Histories(*np.transpose([(arm.history_weight, arm.history_mean) for arm in fitted_arms]))
    by_arms = math.sqrt(MAX_CROSS_PRODUCTS / len(fitted_arms))
    max_active = int(min(MAX_ACTIVE_TERMS, by_arms, MAX_SHARED_COEFFICIENTS / len(arm_terms)))

    current = forget_changed_arms(rows, table)
    design = Design.of(current, table, numbers, histories, rules, since, max_offsets=max_active // 2)
    no_model = Fit(None, Findings(unused=table.unused, known=known_fields(table.columns)), since)
    if design is None:
        return no_model
    terms = main_effects(table.columns, design.typical, min(MAX_TERMS, MAX_COEFFICIENTS // len(fitted_arms)))
    if len(terms) == len(arm_terms) == 1:
        return no_model

    def fit_to(design: Design) -> Round:
        return _run_rounds(Learner(design, terms, arm_terms, arm_features, max_active), table.columns)

    fitted = fit_to(design)
    shift = find_shift(fitted, fit_to)
    if shift.since and shift.since > design.number.min():
        return fit(rows, arms, rules, shift.since)

    fitted = _pruned(fitted, max_active)
    used_columns = sorted({basis.column for term in fitted.terms for basis in term.factors})
    model = Model(
        low=design.low,
        high=design.high,
        least_log_odds=float(logit(LEAST_SHARE_OF_MEAN * np.average(design.reward, weights=design.weight))),
        doubt=shift.doubt,
        dispersion=fitted.dispersion,
        columns=[table.columns[index] for index in used_columns],
        terms=[term.renumbered(used_columns) for term in fitted.terms],
        arm_columns=arm_columns,
        arm_terms=arm_terms,
        arms=numbers,
        shared=fitted.shared,
        coefficients=fitted.coefficients,
        variances=fitted.variances,
        to_average=fitted.to_average,
        expected=_expected_rewards(fitted),
    )
    findings = describe(
        model, [number for number in numbers if arms[number].active], design.typical[used_columns]
    )
    named = dict(findings.fields)
    findings.unused = {field: reason for field, reason in table.unused.items() if field not in named}
    findings.known = known_fields(table.columns, first=named)
    return Fit(model, findings, since)


def _read_arm_features(objects: list[Context | None]) -> tuple[list[Column], list[Term], Array]:
    """An arm's `features` object is read as a context is. The array has the axes (arm, arm term)."""
    columns, _ = survey(filter(None, objects), crowd=2)
    bins = read_bins(columns, objects)
    terms = main_effects(columns, bins[:, list(map(bool, objects))], MAX_ARM_TERMS)
    return columns, terms, Encoder(terms).encode(bins).T


def _run_rounds(learner: Learner, columns: list[Column]) -> Round:
    """Five rounds of the regression, with searches for more terms between them."""
    # Effects that all arms share come first, so that they are not taken for those of the busiest arm.
    learner.next_round(alike_for_all_arms=True)
    # A threshold shows best before each arm's smooth curve has taken up most of it.
    learner.add(find_thresholds(learner.next_round(), columns))
    fitted = learner.next_round()
    learner.add(find_thresholds(fitted, columns) + find_products(fitted, columns))
    learner.next_round()
    return learner.next_round()


def _pruned(fitted: Round, limit: int) -> Round:
    """Keep only the terms that move some arm, or may do. Serving then need not read the useless fields."""
    visitors = fitted.residuals.design.typical[:, ::4]  # a quarter is precise enough
    mean_squares = np.sum(Encoder(fitted.terms).encode(visitors) ** 2, axis=1) / max(visitors.shape[1], 1)
    squared_effect = (fitted.coefficients**2 + fitted.variances).max(axis=0) * mean_squares
    squared_effect[0] = np.inf  # the intercept
    largest = np.argsort(-squared_effect, kind="stable")[:limit]
    kept = np.sort(largest[squared_effect[largest] > NEGLIGIBLE_EFFECT**2])

    # The dropped terms' variance moves to the intercept, so that an average visitor is explored as much.
    variances = fitted.variances[:, kept]
    variances[:, 0] += np.delete(fitted.variances * mean_squares, kept, axis=1).sum(axis=1)
    return replace(
        fitted,
        terms=[fitted.terms[index] for index in kept],
        shared=fitted.shared[:, kept],
        coefficients=fitted.coefficients[:, kept],
        variances=variances,
        relevance=fitted.relevance[kept],
    )


def _expected_rewards(fitted: Round) -> Array:
    """Each arm's mean probability, mostly over the visitors for whom it is best, and where lists place it."""
    design = fitted.residuals.design
    log_odds = fitted.coefficients[:, :1]
    if design.typical.size:
        log_odds = fitted.coefficients @ Encoder(fitted.terms).encode(design.typical)
    weight = (log_odds == log_odds.max(axis=0)) + EXPLORING_SHARE / design.n_arms
    log_odds = log_odds + (design.mean_baselines @ fitted.baselines)[:, None]
    expected: Array = np.average(sigmoid(log_odds), weights=weight, axis=1)
    return expected
