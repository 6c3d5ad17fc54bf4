"""Random contextual bandit problems, so that the context model is judged on worlds that it was not made for.

A seed decides the arms, the fields and their types, the rate of success, and which fields bear on which arm.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from polyarm.stats.arrays import Array, Flags, sigmoid
from tests.support.context_worlds import MEAN_PURCHASE, Audience

VISITORS = 20_000
# Seeds take these in turn. Sparse effects each lift one arm for one group of visitors. With dense effects,
# many fields move every arm a little.
EFFECTS = ("sparse", "dense", "sparse", "dense", "absent")


@dataclass(frozen=True)
class Field:
    """One field of every visitor's context."""

    values: list[Any]
    group: Callable[[], Flags]  # draws a group of visitors that the field tells from the rest
    effect: Callable[[], Array]  # draws an effect on each visitor, with a spread of about 1


def _category(random: Generator, count: int) -> Field:
    size = random.choice([3, 4, 6, 10, 20, 40])
    shares = np.arange(1, size + 1) ** -random.choice([0.0, 1.0])
    codes = random.choice(size, count, p=shares / shares.sum())
    label = int if random.random() < 0.2 else "v{}".format

    def group() -> Flags:
        return np.isin(codes, random.choice(size, math.ceil(size / 8), replace=False))

    return Field(list(map(label, codes.tolist())), group, lambda: random.standard_normal(size)[codes])


def _flag(random: Generator, count: int) -> Field:
    is_set = random.random(count) < random.uniform(0.1, 0.5)
    return Field(is_set.tolist(), lambda: is_set, lambda: 2 * random.standard_normal() * is_set)


def _number(random: Generator, count: int) -> Field:
    hidden = random.standard_normal(count)
    forms = hidden.round(3), np.exp(3 + hidden).round(2), (40 + 12 * hidden).astype(int)
    values = forms[random.integers(len(forms))].tolist()

    def group() -> Flags:
        return random.choice([-1, 1]) * hidden > random.uniform(0, 1.2)

    def effect() -> Array:
        shape = hidden if random.random() < 0.7 else np.sqrt(2) * np.cos(2 * hidden + random.uniform(0, 6))
        return random.standard_normal() * shape

    return Field(values, group, effect)


def _tags(random: Generator, count: int) -> Field:
    size = random.integers(3, 13)
    has = random.random((count, size)) < random.uniform(0.1, 0.3, size)
    values = [[f"t{tag}" for tag in np.flatnonzero(row)] for row in has]
    return Field(values, lambda: has[:, random.integers(size)], lambda: has @ random.standard_normal(size))


def _fields(random: Generator, count: int) -> list[Field]:
    kinds = random.choice([_category, _flag, _number, _tags], random.integers(3, 13), p=[0.4, 0.2, 0.3, 0.1])
    return [kind(random, count) for kind in kinds]


def _sparse(random: Generator, fields: list[Field], arms: int) -> Array:
    """A quarter of the groups are defined by two fields together."""
    effects = np.zeros((len(fields[0].values), arms))
    for _ in range(random.integers(1, 4)):
        first, second = random.choice(fields, 2, replace=False)
        group = first.group() & ~second.group() if random.random() < 0.25 else first.group()
        effects[group, random.integers(arms)] += random.uniform(0.5, 1.3)
    return effects


def _dense(random: Generator, fields: list[Field], arms: int) -> Array:
    chosen = random.choice(fields, random.integers(2, len(fields) + 1), replace=False)
    by_arm = [sum(field.effect() for field in chosen) for _ in range(arms)]
    effects = np.transpose(by_arm) * random.uniform(0.2, 0.7) / math.sqrt(len(chosen))
    return effects - effects.mean(axis=0)


def effects_of(seed: int) -> str:
    return EFFECTS[seed % len(EFFECTS)]


def random_audience(seed: int, count: int = VISITORS) -> Audience:
    random = np.random.default_rng([seed, 3])
    arms, fields = random.choice([2, 3, 3, 4, 5, 6, 8, 12]), _fields(random, count)
    rate = math.exp(random.uniform(math.log(0.02), math.log(0.4)))

    # Some visitors are keener than others, whatever the arm.
    keenness = sum(random.uniform(0, 0.4) * field.effect() for field in fields[:3])
    log_odds = math.log(rate / (1 - rate)) + (keenness - keenness.mean())[:, None]
    log_odds = log_odds + random.uniform(0.05, 0.3) * random.standard_normal(arms)
    if draw_effects := {"sparse": _sparse, "dense": _dense}.get(effects_of(seed)):
        log_odds += draw_effects(random, fields, arms)

    columns = {"user_id": [f"u{number}" for number in range(count)]}
    for number, field in enumerate(fields):
        is_sent = random.random(count) >= random.choice([0, 0, 0, 0.1])
        columns[f"f{number}"] = [
            value if sent else None for value, sent in zip(field.values, is_sent, strict=True)
        ]
    contexts = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    means, high = sigmoid(log_odds), 1.0
    rewards = (random.random((count, 1)) < means) * 1.0
    if random.random() < 0.15:  # a success is a purchase of any size
        rewards *= MEAN_PURCHASE * random.lognormal(-0.5, 1, (count, 1))
        means, high = MEAN_PURCHASE * means, math.inf
    return Audience(lambda start, end: contexts[start:end], [None] * arms, means, rewards, high)
