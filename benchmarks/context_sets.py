"""The problems of the context benchmarks, by name.

`SETS` are ten simulated worlds and five classification sets. There are also random worlds, a sparse world,
one in which only members convert, and one whose context is an embedding.
"""

import csv
import gzip
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.random_worlds import random_audience
from polyarm.simulator.context_worlds import WORLDS, Audience, Visitors

CLASSIFICATION = ("satellite", "shuttle", "mushroom", "digits", "vehicle")
SETS = (*WORLDS, *CLASSIFICATION)


def audience_of(name: str, seed: int, folder: Path) -> Audience:
    if name in WORLDS:
        return WORLDS[name].audience(seed)
    if name == "random":
        return random_audience(seed)
    if name == "sparse":
        return _sparse(seed)
    if name == "members":
        return _members(seed)
    if name == "embeddings":
        return _embeddings(seed, folder / "packages.npz")
    return _classification(seed, folder / f"{name}.csv.gz")


def _sparse(seed: int, count: int = 30_000) -> Audience:
    """Of six fields, two matter. In each, one value makes a poor arm the best for a fifth of the visitors."""
    random = np.random.default_rng([seed, 4])
    codes = random.integers(5, size=(count, 6))
    contexts = [{f"f{field}": f"v{code}" for field, code in enumerate(row)} for row in codes.tolist()]
    means = np.column_stack([np.full(count, 0.1), np.where(codes[:, :2] == 0, 0.15, 0.07)])
    return _with_clicks(contexts, means, random)


def _members(seed: int, count: int = 30_000) -> Audience:
    """Only returning visitors can convert, and the same arm is best for all of them."""
    random = np.random.default_rng([seed, 6])
    visitors = Visitors(count, random)
    return _with_clicks(visitors.contexts(0, count), np.outer(visitors.returning, [0.2, 0.14, 0.14]), random)


def _embeddings(seed: int, path: Path, count: int = 6_000, arms: int = 5) -> Audience:
    """Each topic has a best arm, but the context is only the embedding of a sentence on that topic."""
    random, sentences = np.random.default_rng([seed, 5]), np.load(path)
    topics = np.arange(sentences["topic"].max() + 1)
    rates = random.uniform(0.4, 0.7, (len(topics), arms))
    rates[topics, topics % arms] = 0.85
    drawn = random.integers(len(sentences["topic"]), size=count)
    contexts = [{"embedding": vector} for vector in sentences["embedding"][drawn].tolist()]
    return _with_clicks(contexts, rates[sentences["topic"][drawn]], random)


def _with_clicks(contexts: list[dict], means: np.ndarray, random: np.random.Generator) -> Audience:
    clicks = (random.random((len(means), 1)) < means) * 1.0
    return Audience(lambda start, end: contexts[start:end], [None] * means.shape[1], means, clicks)


def _classification(seed: int, path: Path) -> Audience:
    """One shuffled pass, with the labels as the arms and 1 for the right one."""
    contexts, labels = _read(path)
    order = np.random.default_rng(seed).permutation(len(labels))
    shuffled, right = [contexts[row] for row in order], np.eye(labels.max() + 1)[labels[order]]
    return Audience(lambda start, end: shuffled[start:end], [None] * right.shape[1], right, right)


@cache
def _read(path: Path) -> tuple[list[dict], np.ndarray]:
    with gzip.open(path, "rt", newline="") as file:
        rows = list(csv.DictReader(file))
    labels = np.unique([row.pop("label") for row in rows], return_inverse=True)[1]
    return [{field: _value(text) for field, text in row.items()} for row in rows], labels


def _value(text: str) -> float | str | None:
    try:
        return float(text)
    except ValueError:
        return text or None
