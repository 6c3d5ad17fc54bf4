"""The fifteen sets of the context benchmarks: ten simulated worlds, and five classification sets."""

import csv
import gzip
from functools import cache
from pathlib import Path

import numpy as np

from polyarm.simulator.context_worlds import WORLDS, Audience

CLASSIFICATION = ("satellite", "shuttle", "mushroom", "digits", "vehicle")
SETS = (*WORLDS, *CLASSIFICATION)


def audience_of(name: str, seed: int, folder: Path) -> Audience:
    """A classification set is one shuffled pass, with its labels as the arms and 1 for the right one."""
    if name in WORLDS:
        return WORLDS[name].audience(seed)
    contexts, labels = _read(folder / f"{name}.csv.gz")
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
