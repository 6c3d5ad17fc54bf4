"""A fitted model, and what it predicts for a visitor."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from polyarm.stats.arrays import Array
from polyarm.stats.context.features import Encoder, Term, terms_from_plain
from polyarm.stats.context.table import Context
from polyarm.stats.evidence import Evidence, Prediction


@dataclass
class Memory:
    """What the next fit starts from."""

    searched_at: int = 0  # the number of decisions when finer terms were last looked for
    finer: list[Term] = field(default_factory=list)
    noise: float = 1.0
    scales: dict[str, float] = field(default_factory=dict)


@dataclass
class Model:
    """An arm's score is its coefficients times a visitor's lines; its doubt, its doubts times their squares.

    Its coefficients are its features' lines times `shared`, plus its own.
    """

    matters: bool  # whether the context or the arms' features help at all, or may in a niche
    mean: float  # of the rewards
    deviation: float
    visitors: Encoder
    features: Encoder
    arms: list[int]
    shared: Array
    own: Array  # a row for each of `arms`, and a last one for any other
    doubts: Array  # likewise
    memory: Memory
    fields: list[tuple[str, float]] = field(default_factory=list)  # name, and reward lost without it
    segments: list[tuple[str, float, int]] = field(default_factory=list)  # who, their share, their best arm

    def for_arms(self, features: dict[int, Context | None]) -> "Predictor":
        """For the arms as they are now, in the order of their columns."""
        known = {arm: row for row, arm in enumerate(self.arms)}
        rows = [known.get(arm, -1) for arm in features]
        coefficients = self.features.encode(list(features.values())).T @ self.shared + self.own[rows]
        return Predictor(self, coefficients.T.copy(), self.doubts[rows].T.copy())

    def to_json(self) -> str:
        plain = vars(self) | {name: getattr(self, name).to_plain() for name in ("visitors", "features")}
        plain |= {name: _rounded(getattr(self, name)) for name in ("shared", "own", "doubts")}
        return json.dumps(plain | {"memory": vars(self.memory)}, separators=(",", ":"), allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        plain: dict[str, Any] = json.loads(text)
        plain |= {name: Encoder.from_plain(plain[name]) for name in ("visitors", "features")}
        plain |= {name: np.array(plain[name]) for name in ("shared", "own", "doubts")}
        plain |= {name: [tuple(each) for each in plain[name]] for name in ("fields", "segments")}
        memory = plain["memory"] | {"finer": terms_from_plain(plain["memory"]["finer"])}
        plain["memory"] = Memory(**memory)
        return cls(**plain)


@dataclass(frozen=True)
class Predictor:
    """A model for one list of arms. Its arrays have the axes (line, arm)."""

    model: Model
    coefficients: Array
    doubts: Array

    def evidence(self, contexts: Sequence[Context | None], plain: Evidence) -> Prediction:
        """A row for each context. `plain` is the experiment's ordinary evidence, with one row."""
        lines = self.model.visitors.encode(contexts).T
        score, doubt = lines.dot(self.coefficients), np.square(lines).dot(self.doubts)
        return Prediction(plain, score, doubt, self.doubts[0], self.model.mean, self.model.deviation)


def _rounded(rows: Array) -> list[list[float]]:
    return [[float(f"{value:.6g}") for value in row] for row in rows.tolist()]
