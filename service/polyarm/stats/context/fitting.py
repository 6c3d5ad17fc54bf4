"""Fits a context model to a sample of the decision log. `fit_table` shows the steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from polyarm.stats.arrays import Array
from polyarm.stats.context.describing import describe
from polyarm.stats.context.design import Design, Rows
from polyarm.stats.context.empirical_bayes import FeatureGroups, ScaleLearner
from polyarm.stats.context.features import Candidates, Encoder, Term
from polyarm.stats.context.model import Model, WarmStart
from polyarm.stats.context.regression import RegressionPosterior
from polyarm.stats.context.search import carry_over, revise_interactions, screen
from polyarm.stats.context.table import Context, ContextTable, common_inputs
from polyarm.stats.rules import CountingRules

__all__ = ["SAMPLE_SIZE", "Rows", "fit", "fit_table", "next_fit"]

SAMPLE_SIZE = 100_000  # the most decisions that a model is fitted on

# Which basis functions are candidates: how many visitors or arms must have an input, and how many cosines
# a number gets.
MIN_VISITORS_PER_INPUT = 5
MIN_ARMS_PER_INPUT = 2
CONTEXT_COSINES = 4
ARM_COSINES = 2

# Limits on the size of the regression, which bound the time and memory of a fit.
MIN_TERMS = 24  # allowed however many arms there are
MAX_TERMS = 256
MAX_ARM_TERMS = 24
MAX_INTERACTIONS = 16
MAX_CROSS_PRODUCTS = 2**20  # arms times terms squared
MAX_SHARED_COEFFICIENTS = 1000  # arm features times terms

# Growth in the number of decisions since the last search for interactions. The first calls for a new search.
# After the second, the warm start is too old to be close, and the fit is cold.
SEARCH_GROWTH = 1.25
COLD_GROWTH = 2.0
# Rounds of learning the scales.
WARM_ROUNDS = 2
COLD_ROUNDS = 5

# The log-odds that the context matters which are needed to serve with the model, and to name fields in the
# report. Serving by context is the best way to find out whether it matters, so that starts on a mere hint.
LOG_ODDS_TO_SERVE = -0.8
LOG_ODDS_TO_REPORT = 2.0
# A hint that is still faint after this many decisions is probably chance. From here on, the bar for serving
# rises towards that for the report, and niches are looked for instead.
MATURE_DECISIONS = 50_000

# The more traffic there is, the more a niche is worth. So the prior expects one for each so many decisions.
DECISIONS_PER_NICHE = 500_000
MAX_EXPECTED_NICHES = 2
NOTABLE_NICHE = 0.3  # the model is served if a niche's variance exceeds this share of its arm's intercept's

NEGLIGIBLE_EFFECT = 0.005  # in standard deviations of one reward; a field with less is left out of the model


def next_fit(decisions: int) -> int:
    """The number of decisions at which the next fit is due: 5% more, and at least 20 more."""
    return decisions + max(20, decisions // 20)


def fit(
    rows: Rows,
    arms: dict[int, Context | None],
    rules: CountingRules,
    active: Sequence[int],
    previous: Model | None,
) -> Model | None:
    """Fit a model to sampled decisions, or return None if there is too little to learn from.

    `arms` maps the number of every arm that exists to its `features` object. The report's fields and segments
    are for a choice among the `active` arms. The `previous` model gives a warm start.

    Raises FloatingPointError rather than return a model that is not finite.
    """
    return fit_table(rows, ContextTable.parse(rows.contexts), arms, rules, active, previous)


def fit_table(
    rows: Rows,
    table: ContextTable,
    arms: dict[int, Context | None],
    rules: CountingRules,
    active: Sequence[int],
    previous: Model | None,
) -> Model | None:
    """Do the work of `fit`, for rows whose contexts have already been read into a table."""
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        arms = dict(sorted(arms.items()))
        arm_encoder = _arm_encoder(list(arms.values()))
        max_terms = _max_terms(len(arms), 1 + len(arm_encoder.terms))
        design = Design.of(rows, table, list(arms), rules, max_baselines=max_terms * 2 // 3)
        if design is None:
            return None

        warm_start = previous.warm_start if previous else WarmStart()
        arm_features = arm_encoder.encode(list(arms.values())).T
        result = _learn(design, arm_encoder, arm_features, max_terms, warm_start, int(rows.number.max()))
        model = _pruned_model(design, result, arm_encoder, list(arms))
        if not all(np.isfinite(values).all() for values in (model.shared, model.own, model.variances)):
            raise FloatingPointError("the fit is not finite")

        active_arms = {arm: arms[arm] for arm in active if arm in arms}
        if result.credible_fields and active_arms:
            model.fields, model.segments = describe(
                model, active_arms, design.typical, result.credible_fields
            )
        return model


def _max_terms(n_arms: int, n_arm_features: int) -> int:
    """The number of context terms that the regression has room for."""
    by_arms = max(math.sqrt(MAX_CROSS_PRODUCTS / max(n_arms, 1)), MIN_TERMS)
    return int(min(by_arms, MAX_TERMS, MAX_SHARED_COEFFICIENTS / n_arm_features))


def _arm_encoder(features_objects: list[Context | None]) -> Encoder:
    """An encoder for the arms' `features` objects, with terms for their commonest inputs."""
    table = ContextTable.of(filter(None, features_objects), common_inputs(features_objects))
    candidates = Candidates.of(table, MIN_ARMS_PER_INPUT, ARM_COSINES)
    terms: list[Term] = [(basis,) for basis in candidates.bases[:MAX_ARM_TERMS]]
    return Encoder.centred_on(table, terms, candidates.knots)


@dataclass(frozen=True)
class _FitResult:
    """All that a fit has found, before it is pruned to a `Model`."""

    encoder: Encoder
    posterior: RegressionPosterior
    variances: Array  # as in `Model`, and at least the `niche_variances`
    niche_variances: Array
    warm_start: WarmStart
    matters: bool
    credible_fields: set[str]  # those with enough evidence to be named in the report


def _learn(
    design: Design,
    arm_encoder: Encoder,
    arm_features: Array,
    max_terms: int,
    warm_start: WarmStart,
    decisions: int,
) -> _FitResult:
    """Choose the terms, learn their scales and coefficients, and judge whether the result is of use."""
    candidates = Candidates.of(design.typical, MIN_VISITORS_PER_INPUT, CONTEXT_COSINES)
    max_interactions = min(MAX_INTERACTIONS, max_terms // 4)
    screened = screen(design, candidates, max_terms - max_interactions)
    selection_penalty = math.log(len(candidates.bases) / len(screened)) if screened else 0.0
    interactions = carry_over(warm_start.interactions, candidates, design.typical)[:max_interactions]

    # A warm fit makes one pass, and any interactions that it finds wait for the next fit. A cold fit makes a
    # second pass, to use them at once.
    searched_at = warm_start.searched_at
    if searched_at <= decisions <= COLD_GROWTH * searched_at:
        rounds, search_after_pass = WARM_ROUNDS, [decisions >= SEARCH_GROWTH * searched_at]
    else:
        rounds, search_after_pass = COLD_ROUNDS, [True, False]
    for should_search in search_after_pass:
        encoder = Encoder.centred_on(design.typical, screened + interactions, candidates.knots)
        learner = ScaleLearner(design, encoder, arm_encoder, arm_features, warm_start, selection_penalty)
        posterior, variances = learner.learn(rounds)
        if should_search:
            interactions = revise_interactions(design, encoder, posterior, interactions, max_interactions)
            searched_at = decisions
        warm_start = WarmStart(searched_at, interactions, learner.noise_variance, learner.scales_by_key())

    matters = _is_worth_serving(learner, decisions)
    if not matters:
        posterior, variances = learner.without_context()

    expected_niches = min((decisions - MATURE_DECISIONS) / DECISIONS_PER_NICHE, MAX_EXPECTED_NICHES)
    if expected_niches > 0:
        niche_variances = learner.niche_variances(posterior, expected_niches)
    else:
        niche_variances = np.zeros_like(variances)
    has_notable_niche = bool((niche_variances > NOTABLE_NICHE * variances[:, :1]).any())

    return _FitResult(
        encoder=encoder,
        posterior=posterior,
        variances=np.maximum(variances, niche_variances),
        niche_variances=niche_variances,
        warm_start=warm_start,
        matters=matters or has_notable_niche,
        credible_fields=_credible_fields(learner, encoder.terms),
    )


def _is_worth_serving(learner: ScaleLearner, decisions: int) -> bool:
    """Whether there is enough of a hint that the context or the arm features bear on which arm is best."""
    rise = math.log(max(decisions / MATURE_DECISIONS, 1))
    bar_for_context = min(LOG_ODDS_TO_SERVE + rise, LOG_ODDS_TO_REPORT)
    return learner.context_log_odds > bar_for_context or learner.arm_feature_log_odds > LOG_ODDS_TO_SERVE


def _credible_fields(learner: ScaleLearner, terms: list[Term]) -> set[str]:
    """The fields that the report may name. The evidence must be good for the field and for the context."""
    is_context_credible = learner.context_log_odds > LOG_ODDS_TO_REPORT
    is_credible = is_context_credible & (learner.term_log_bayes_factors > LOG_ODDS_TO_REPORT)
    return {basis.field for term in compress(terms, is_credible) for basis in term}


def _pruned_model(design: Design, result: _FitResult, arm_encoder: Encoder, arms: list[int]) -> Model:
    """Build the model to serve, without the baselines and the groups of features that hardly move any arm.

    Serving then need not read the useless fields.
    """
    encoder, posterior = result.encoder, result.posterior
    n_features = 1 + len(encoder.terms)
    features = encoder.encode_table(design.typical.take(slice(0, None, 4)))  # a quarter is precise enough
    mean_squares = (features**2).sum(axis=1) / max(features.shape[1], 1)

    # A group's squared effect on each arm, including what a niche in it might add.
    group_of_feature = FeatureGroups.of(encoder.terms, []).of_feature
    membership = np.eye(group_of_feature.max() + 1)[group_of_feature]
    squared_coefficients = posterior.coefficients[:, :n_features] ** 2 + result.niche_variances[:-1]
    squared_effects = (squared_coefficients * mean_squares) @ membership
    kept = squared_effects.max(axis=0)[group_of_feature] > NEGLIGIBLE_EFFECT**2
    kept[0] = True  # the intercept

    # The dropped features' variance moves to the intercept, so an average visitor is explored as much.
    variances = result.variances.copy()
    variances[:, 0] += variances[:, ~kept] @ mean_squares[~kept]
    kept_terms = list(compress(encoder.terms, kept[1:]))
    return Model(
        matters=result.matters,
        reward_mean=design.reward_mean,
        reward_deviation=design.reward_deviation,
        context_encoder=Encoder.centred_on(design.typical, kept_terms, encoder.knots),
        arm_encoder=arm_encoder,
        arms=arms,
        shared=posterior.shared.mean[:, :n_features][:, kept],
        own=np.vstack([posterior.own.mean, np.zeros(n_features)])[:, kept],
        variances=variances[:, kept],
        warm_start=result.warm_start,
    )
