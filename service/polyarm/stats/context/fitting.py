"""From a sample of the log to a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from polyarm.stats.arm_stats import Rules
from polyarm.stats.arrays import Array
from polyarm.stats.context.describing import describe
from polyarm.stats.context.design import Design, Rows
from polyarm.stats.context.empirical_bayes import Groups, Learner
from polyarm.stats.context.features import Candidates, Encoder, Term
from polyarm.stats.context.model import Memory, Model
from polyarm.stats.context.regression import Posterior
from polyarm.stats.context.search import carried_over, revised, strongest
from polyarm.stats.context.table import Context, Table, common_inputs

__all__ = ["SAMPLE_SIZE", "Rows", "fit", "fit_table", "next_fit"]

SAMPLE_SIZE = 100_000
SEARCH_GROWTH, COLD_GROWTH = 1.25, 2.0
WAVES, FEWEST_VISITORS = 4, 5
FEATURE_WAVES, FEWEST_ARMS, MOST_FEATURES = 2, 2, 24
MOST_FINER = 16
WARM_ROUNDS, COLD_ROUNDS = 2, 5
# Log-odds. Serving by context is the best way to find out whether it matters, so that starts on a hint.
# A hint that is still faint after many decisions is more likely luck.
ODDS_TO_SERVE, ODDS_TO_TELL, YOUNG_DECISIONS = -0.8, 2.0, 50_000
# The more traffic there is, the more a niche is worth, and the sooner a sign of one is followed up.
DECISIONS_PER_NICHE, MOST_NICHES = 500_000, 2
NOTABLE_NICHE = 0.3  # of the doubt about its arm as a whole
NEGLIGIBLE_EFFECT = 0.005  # in deviations of one reward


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
        arms = arm_encoder.encode(list(features.values())).T
        lesson = _learn(design, arm_encoder, arms, width, memory, int(rows.number.max()))
        model = _model(design, lesson, arm_encoder, list(features))
        if not all(np.isfinite(values).all() for values in (model.shared, model.own, model.doubts)):
            raise FloatingPointError("the fit is not finite")
        if lesson.telling and (serving := {arm: features[arm] for arm in active if arm in features}):
            model.fields, model.segments = describe(model, serving, design.typical, lesson.telling)
        return model


def _width(arms: int, kinds: int) -> int:
    """How many terms there is room for."""
    return int(min(max(math.sqrt(2**20 / max(arms, 1)), 24), 256, 1000 / kinds))


def _feature_encoder(features: list[Context | None]) -> Encoder:
    table = Table.of(filter(None, features), common_inputs(features))
    candidates = Candidates.of(table, FEWEST_ARMS, FEATURE_WAVES)
    terms: list[Term] = [(column,) for column in candidates.columns[:MOST_FEATURES]]
    return Encoder.centred_on(table, terms, candidates.knots)


@dataclass(frozen=True)
class _Lesson:
    encoder: Encoder
    posterior: Posterior
    doubts: Array
    niches: Array
    memory: Memory
    matters: bool
    telling: set[str]  # the fields that there is good reason to believe in


def _learn(
    design: Design, features: Encoder, arms: Array, width: int, memory: Memory, decisions: int
) -> _Lesson:
    """A fit usually starts close to its answer, and the finer terms that it finds can wait for the next."""
    candidates = Candidates.of(design.typical, FEWEST_VISITORS, WAVES)
    room = min(MOST_FINER, width // 4)
    columns = strongest(design, candidates, width - room)
    luck = math.log(len(candidates.columns) / len(columns)) if columns else 0.0
    finer = carried_over(memory.finer, candidates, design.typical)[:room]
    cold = not memory.searched_at <= decisions <= COLD_GROWTH * memory.searched_at
    for searches in (True, False) if cold else (decisions >= SEARCH_GROWTH * memory.searched_at,):
        encoder = Encoder.centred_on(design.typical, columns + finer, candidates.knots)
        learner = Learner(design, encoder, features, arms, memory, luck)
        posterior, doubts = learner.learn(COLD_ROUNDS if cold else WARM_ROUNDS)
        if searches:
            finer = revised(design, encoder, posterior, finer, room)
        memory = Memory(decisions if searches else memory.searched_at, finer, *learner.remembered())

    enough = min(ODDS_TO_SERVE + math.log(max(decisions / YOUNG_DECISIONS, 1)), ODDS_TO_TELL)
    matters = learner.context_odds > enough or learner.feature_odds > ODDS_TO_SERVE
    if not matters:
        posterior, doubts = learner.alike_for_all()
    expected = min((decisions - YOUNG_DECISIONS) / DECISIONS_PER_NICHE, MOST_NICHES)
    niches = learner.niches(posterior, expected) if expected > 0 else np.zeros_like(doubts)
    matters |= bool((niches > NOTABLE_NICHE * doubts[:, :1]).any())
    doubts = np.maximum(doubts, niches)
    believed = (learner.term_odds > ODDS_TO_TELL) & (learner.context_odds > ODDS_TO_TELL)
    telling = {column.field for term in compress(encoder.terms, believed) for column in term}
    return _Lesson(encoder, posterior, doubts, niches, memory, matters, telling)


def _model(design: Design, lesson: _Lesson, features: Encoder, arms: list[int]) -> Model:
    """Fields that hardly move any arm's score are left out, so that serving need not read them."""
    encoder, posterior, doubts = lesson.encoder, lesson.posterior, lesson.doubts.copy()
    lines = 1 + len(encoder.terms)
    squares = (encoder.encode_table(design.typical.take(slice(0, None, 4))) ** 2).sum(axis=1)
    squares /= max(squares[0], 1)
    group = Groups.of(encoder.terms, []).of_line
    possible = posterior.coefficients[:, :lines] ** 2 + lesson.niches[:-1]
    effect = (possible * squares) @ np.eye(group.max() + 1)[group]
    kept = (effect.max(axis=0)[group] > NEGLIGIBLE_EFFECT**2) | (group == 0)
    doubts[:, 0] += doubts[:, ~kept] @ squares[~kept]
    return Model(
        matters=lesson.matters,
        mean=design.mean,
        deviation=design.deviation,
        visitors=Encoder.centred_on(design.typical, list(compress(encoder.terms, kept[1:])), encoder.knots),
        features=features,
        arms=arms,
        shared=posterior.shared.mean[:, :lines][:, kept],
        own=np.vstack([posterior.own.mean, np.zeros(lines)])[:, kept],
        doubts=doubts[:, kept],
        memory=lesson.memory,
    )
