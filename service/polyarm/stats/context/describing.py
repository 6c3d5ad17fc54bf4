"""A model in plain words: which fields matter, and which arm is best for whom."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polyarm.stats.arrays import Array, Flags
from polyarm.stats.context.features import Column, fields_of
from polyarm.stats.context.model import Model
from polyarm.stats.context.table import LARGEST, Context, Table

SPLITTING_FIELDS, DEPTH, MOST_ARMS, MOST_SEGMENTS = 6, 3, 30, 6
LOOKAHEAD = 48  # questions
LEAST_SHARE = 0.01  # of the visitors, in a segment
LEAST_GAIN = 0.05  # of all that the context gains, for a field or a split to be worth telling
THRESHOLDS = np.arange(1, 16) / 16


@dataclass(frozen=True)
class Question:
    """Something that is so for some visitors, in words that follow the field's name."""

    field: str
    yes: str
    no: str
    holds: Flags

    @property
    def sides(self) -> tuple[tuple[str, Flags], tuple[str, Flags]]:
        return (self.yes, self.holds), (self.no, ~self.holds)


@dataclass(frozen=True)
class Segment:
    answers: tuple[tuple[Question, bool], ...]
    members: Flags

    def when(self, questions: list[Question]) -> str:
        fields = dict.fromkeys(question.field for question, _ in self.answers)
        return " and ".join(f"{field} {words}" for field in fields for words in self._about(field, questions))

    def _about(self, field: str, questions: list[Question]) -> list[str]:
        """The answers on one field, as a single one if there is one that says the same."""
        given = [question.sides[not yes] for question, yes in self.answers if question.field == field]
        together = np.all([holds for _, holds in given], axis=0)
        asked = [question for question in questions if question.field == field]
        for words, holds in [*(q.sides[0] for q in asked), *given]:
            if np.array_equal(holds, together):
                return [words]
        return [words for words, _ in given]


def describe(
    model: Model, arms: dict[int, Context | None], visitors: Table, telling: set[str]
) -> tuple[list[tuple[str, float]], list[tuple[str, float, int]]]:
    """The model's `fields` and `segments`, for a choice among `arms`. Only `telling` fields are named."""
    lines, coefficients = model.visitors.encode_table(visitors).T, model.for_arms(arms).coefficients
    scores = lines @ coefficients
    wins = np.bincount(scores.argmax(axis=1))
    rivals = np.argsort(-wins, kind="stable")[: min(np.count_nonzero(wins), MOST_ARMS)]
    best = scores.max(axis=1).mean()
    least = LEAST_GAIN * (best - scores.mean(axis=0).max())
    if len(rivals) < 2:
        return [], []

    losses = {}
    for field in sorted(telling):
        own = np.array([False, *(field in fields_of(term) for term in model.visitors.terms)])
        chosen = (scores - lines[:, own] @ coefficients[own]).argmax(axis=1)
        losses[field] = float(best - scores[np.arange(len(scores)), chosen].mean())
    ranked = sorted(losses, key=lambda field: -losses[field])
    named = [field for field in ranked if losses[field] > min(least, losses[ranked[0]] / 2)]

    questions = [each for field in named[:SPLITTING_FIELDS] for each in _questions(model, visitors, field)]
    scores, numbers = scores[:, rivals], np.array(list(arms))[rivals]
    everyone = Segment((), np.full(len(scores), True))
    while len(segments := _split(everyone, questions, scores, least * len(scores))) > MOST_SEGMENTS:
        least = 2 * least + 1e-12
    found = [
        (s.when(questions), float(s.members.mean()), int(numbers[(s.members @ scores).argmax()]))
        for s in segments
    ]
    fields = [(field, losses[field] * model.deviation) for field in named]
    return fields, sorted(found, key=lambda segment: -segment[1]) if len(found) > 1 else []


def _split(segment: Segment, questions: list[Question], scores: Array, least: float) -> list[Segment]:
    """The tree is grown in full, and then cut back to the splits that gain at least `least` each."""
    members, levels = segment.members, DEPTH - len(segment.answers)
    if not (levels and questions):
        return [segment]
    holds, within = np.array([question.holds[members] for question in questions], float), scores[members]
    count, total = holds.sum(axis=1), within.sum(axis=0)
    possible = np.flatnonzero(np.minimum(count, len(within) - count) >= LEAST_SHARE * len(scores))
    if not len(possible):
        return [segment]
    question = questions[possible[_best_question(holds[possible], within, least if levels > 1 else np.inf)]]
    sides = [
        Segment((*segment.answers, (question, a)), members & (question.holds == a)) for a in (True, False)
    ]
    parts = [part for side in sides for part in _split(side, questions, scores, least)]
    gained = sum((part.members @ scores).max() for part in parts) - total.max()
    return parts if gained > least * (len(parts) - 1) else [segment]


def _best_question(holds: Array, scores: Array, least: float) -> int:
    """A question may pay only together with the next, so each is judged with its best successors."""
    yes, total = holds @ scores, scores.sum(axis=0)
    alone = yes.max(axis=1) + (total - yes).max(axis=1)
    tried = np.argsort(-alone, kind="stable")[:LOOKAHEAD]
    holds, yes = holds[tried], yes[tried]
    both = np.stack([(holds * arm) @ holds.T for arm in scores.T], axis=-1)  # (first, second, arm)
    earned = np.zeros(len(tried))
    for side, with_second in (yes, both), (total - yes, yes - both):
        split = with_second.max(axis=-1) + (side[:, None] - with_second).max(axis=-1)
        earned += np.maximum(side.max(axis=-1), split.max(axis=-1) - least)
    return int(tried[earned.argmax()])


def _questions(model: Model, visitors: Table, field: str) -> Iterator[Question]:
    inputs = [key for key in visitors.inputs if key[0] == field]
    line, *texts = visitors.grid(inputs)  # the field's own input comes first
    has_text = ~np.isnan(texts).reshape(-1, len(line))
    is_list = has_text.sum(axis=0).max() > 1
    is_flag = {text for _, text in inputs[1:]} == {"true", "false"} and has_text.any(axis=0).all()
    for (_, text), holds in zip(inputs[1:], has_text, strict=True):
        words = text if text and text == text.strip() else f'"{text}"'
        if is_list:
            yield Question(field, f"has {words}", f"does not have {words}", holds)
        elif is_flag:
            yield Question(field, f"is {text}", "is false" if text == "true" else "is true", holds)
        else:
            yield Question(field, f"is {words}", f"is not {words}", holds)
    yield Question(field, "is missing", "is given", np.isnan(line))

    is_number = line <= LARGEST
    if is_number.any():
        columns = [column for term in model.visitors.terms for column in term if column.field == field]
        yield from _questions_on_numbers(field, line, is_number, columns)


def _questions_on_numbers(
    field: str, line: Array, is_number: Flags, columns: list[Column]
) -> Iterator[Question]:
    numbers, or_missing = line[is_number], "" if is_number.all() else " or missing"
    if len(distinct := np.unique(numbers)) <= 32:
        for value in distinct:
            yield Question(field, f"is {_written(value)}", f"is not {_written(value)}", line == value)
        cuts = distinct.tolist()
    else:
        edges = [edge for c in columns if c.is_band for edge in (c.low, c.high) if abs(edge) <= LARGEST]
        spread = np.quantile(numbers, THRESHOLDS, method="lower")
        cuts = [_rounded(cut, numbers) for cut in (*edges, *spread)]
    for cut in dict.fromkeys(cuts):
        above = is_number & (line > cut)
        yield Question(field, f"is above {_written(cut)}", f"is at most {_written(cut)}{or_missing}", above)


def _rounded(cut: float, numbers: Array) -> float:
    """With as few digits as leave nearly all visitors on the same side."""
    roundings = (float(f"{cut:.{digits}e}") for digits in range(17))
    return next(r for r in roundings if ((numbers > r) != (numbers > cut)).mean() <= 2 * LEAST_SHARE)


def _written(number: float) -> str:
    return f"{number:.15g}"
