"""From a sample of the log to a model."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyarm.bandits.context.columns import Candidates, Encoder, Term
from polyarm.bandits.context.describing import describe
from polyarm.bandits.context.design import Design, Rows
from polyarm.bandits.context.learning import Learner
from polyarm.bandits.context.model import Memory, Model
from polyarm.bandits.context.regression import Posterior
from polyarm.bandits.context.search import carried_over, finer_terms, strongest
from polyarm.bandits.context.table import Context, Table, common_inputs
from polyarm.bandits.stats import Rules
from polyarm.bandits.values import Array

__all__ = ["SAMPLE_SIZE", "Rows", "fit", "fit_table", "next_fit"]

SAMPLE_SIZE = 100_000
SEARCH_GROWTH, COLD_GROWTH = 1.25, 2.0
WAVES, FEWEST_VISITORS = 4, 5
FEATURE_WAVES, FEWEST_ARMS, MOST_FEATURES = 2, 2, 24
MOST_FINER = 16
MATTERS = 0.0  # log-odds
NEGLIGIBLE = 1e-3  # the share of all doubt that a term may be dropped with
EXPLORE = 0.5
BASE = 1.0
ROUNDS = 1


def next_fit(decisions: int) -> int:
    """The number of decisions at which the next fit is due."""
    return decisions + max(20, decisions // 20)


def fit(
    rows: Rows,
    features: dict[int, Context | None],
    rules: Rules,
    active: Sequence[int],
    previous: Model | None,
) -> Model | None:
    """`features` has every arm that exists. There is no model while there is too little to learn from."""
    return fit_table(rows, Table.parse(rows.contexts), features, rules, active, previous)


def fit_table(
    rows: Rows,
    table: Table,
    features: dict[int, Context | None],
    rules: Rules,
    active: Sequence[int],
    previous: Model | None,
) -> Model | None:
    """`fit`, for contexts that have been read already."""
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        features = dict(sorted(features.items()))
        arm_encoder = _feature_encoder(list(features.values()))
        width = _width(len(features), 1 + len(arm_encoder.terms))
        design = Design.of(rows, table, list(features), rules, levels=width * 2 // 3)
        if design is None:
            return None
        memory = previous.memory if previous else Memory()
        model, telling = _learn(design, features, arm_encoder, width, memory, int(rows.number.max()))
        if not all(np.isfinite(values).all() for values in (model.shared, model.own, model.doubts)):
            raise FloatingPointError("the fit is not finite")
        if telling and (serving := {arm: features[arm] for arm in active if arm in features}):
            model.fields, model.segments = describe(model, serving, design.typical, telling)
        return model


def _width(arms: int, kinds: int) -> int:
    """How many terms there is room for."""
    return int(min(max(math.sqrt(2**20 / max(arms, 1)), 24), 256, 1000 / kinds))


def _feature_encoder(features: list[Context | None]) -> Encoder:
    table = Table.of(filter(None, features), common_inputs(features))
    candidates = Candidates.of(table, FEWEST_ARMS, FEATURE_WAVES)
    terms: list[Term] = [(column,) for column in candidates.columns[:MOST_FEATURES]]
    return Encoder.centred_on(table, terms, candidates.knots)


def _learn(
    design: Design,
    features: dict[int, Context | None],
    arm_encoder: Encoder,
    width: int,
    memory: Memory,
    decisions: int,
) -> tuple[Model, set[str]]:
    """The model, and the fields that there is reason to believe in."""
    arms = arm_encoder.encode(list(features.values())).T
    candidates = Candidates.of(design.typical, FEWEST_VISITORS, WAVES)
    room = min(MOST_FINER, width // 4)
    finer = carried_over(memory.finer, candidates, design.typical)[:room]
    columns = strongest(design, candidates, width - room)
    # A fit usually starts close to its answer, and what it finds for finer terms can wait for the next.
    cold = not memory.decisions <= decisions <= COLD_GROWTH * memory.decisions
    for last in (False, True) if cold else (True,):
        encoder = Encoder.centred_on(design.typical, columns + finer, candidates.knots)
        learner = Learner(design, encoder, arm_encoder, arms, memory)
        for _ in range(4 if cold else ROUNDS):
            learner.improve(learner.regress())
        posterior = learner.regress()
        learner.improve(posterior)
        memory = Memory(decisions, memory.searched_at, learner.noise, learner.scales, finer)
        if not last or (not cold and decisions >= SEARCH_GROWTH * memory.searched_at):
            worth = learner.worth(posterior)[len(columns) :]
            proven = [finer[at] for at in np.argsort(-worth) if worth[at] > 0]
            found = finer_terms(design, encoder, posterior)[: max(room - len(proven), room // 4)]
            finer = list(dict.fromkeys(proven[: room - len(found)] + found))
            memory = replace(memory, searched_at=decisions, finer=finer)

    doubts = _doubts(learner, posterior)
    own = np.vstack([posterior.own.mean, np.zeros(len(learner.own_scale))])
    shared = posterior.shared.mean[:, : own.shape[1]]
    matters = max(learner.context_odds, learner.feature_odds) > MATTERS
    model = Model(
        matters,
        design.mean,
        design.deviation,
        encoder,
        arm_encoder,
        list(features),
        shared,
        own,
        doubts,
        memory,
    )
    telling = set()
    if learner.context_odds > MATTERS:
        odds = learner.odds[1:].max(axis=0)[learner.groups.of_line[1:]]
        telling = {c.field for term, each in zip(encoder.terms, odds, strict=False) if each > 1 for c in term}
    return model, telling


def _doubts(learner: Learner, posterior: Posterior) -> Array:
    scale = learner.own_scale
    doubts = EXPLORE * np.vstack([posterior.alone, scale**2])
    count = np.append(learner.sums.xx[:, 0, 0], 0) / learner.noise
    doubts[:, 0] += (1 - EXPLORE) / (count + scale[0] ** -2)
    doubts[:, 0] += np.append(posterior.confounded, posterior.confounded.max())
    return doubts * BASE
