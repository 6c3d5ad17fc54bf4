"""The loss of `med` with a context: beside Vowpal Wabbit's, and beside its own without the context.

Run as `python -m benchmarks.context worlds`, `data FOLDER` or `useless`. docs/benchmarks.md lists the data
sets that the folder holds, and says how to install Vowpal Wabbit.
"""

import csv
import gzip
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Annotated

import numpy as np
import typer

from benchmarks.personalised import run_personalised
from benchmarks.random_worlds import EFFECTS, effects_of, random_audience
from benchmarks.simulated import for_each_seed, mean_and_margin, print_heading, print_row, run_command
from benchmarks.vowpal_wabbit import EXPLORERS, loss_of_vowpal_wabbit
from polyarm.simulator.visitors import Visitors
from polyarm.stats.arrays import Array
from polyarm.stats.policies import Med
from tests.support.context_worlds import WORLDS, Audience

FIRST_FRESH_WORLD = 1001  # the model was tuned on worlds with lower seeds
EFFECT_NAMES = {"sparse": "a few strong effects", "dense": "many weak effects", "absent": "no effect"}
DATA_SETS = ("satellite", "shuttle", "mushroom", "digits", "vehicle")
USELESS = {"noise": "nothing", "prognostic": "who is keen", "members": "who can convert at all"}

type Draw = Callable[[int], Audience]  # draws an audience from a seed
Python = Annotated[str, typer.Option(help="A Python that has Vowpal Wabbit installed.")]


def classification(path: Path, seed: int) -> Audience:
    """One shuffled pass over a data set. The arms are its classes, and the right one earns 1."""
    with gzip.open(path, "rt", newline="") as file:
        rows = list(csv.DictReader(file))
    _, labels = np.unique([row.pop("label") for row in rows], return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(rows))
    contexts = [{field: _value(text) for field, text in rows[at].items()} for at in order]
    right = np.eye(labels.max() + 1)[labels[order]]
    return Audience(lambda start, end: contexts[start:end], [None] * right.shape[1], right, right)


def _value(text: str) -> float | str | None:
    try:
        return float(text)
    except ValueError:
        return text or None


def with_one_best_arm(name: str, seed: int) -> Audience:
    """An audience for which the context is useless, since the same arm is best for everyone."""
    if name in WORLDS:
        return WORLDS[name].audience(seed)
    random, count = np.random.default_rng([seed, 6]), 30_000
    visitors = Visitors(count, random)
    contexts, means = visitors.contexts(0, count), np.outer(visitors.returning, [0.2, 0.14, 0.14])
    clicks = (random.random((count, 1)) < means) * 1.0
    return Audience(lambda start, end: contexts[start:end], [None] * 3, means, clicks)


def loss_of_med(draw: Draw, seed: int, *, with_context: bool = True) -> float:
    return run_personalised(draw(seed), Med(), seed, with_context=with_context).regret


def _each_loss(draw: Draw, python: str, seed: int) -> list[float]:
    audience = draw(seed)
    theirs = [loss_of_vowpal_wabbit(audience, explorer, seed, python) for explorer in EXPLORERS]
    return [run_personalised(audience, Med(), seed).regret, *theirs]


def losses_side_by_side(draw: Draw, seeds: Sequence[int], python: str) -> Array:
    """The losses, with the axes (learner, seed). `med` comes first, and then Vowpal Wabbit's explorers."""
    return np.transpose(for_each_seed(partial(_each_loss, draw, python), seeds))


def worlds(runs: int = 60, python: Python = sys.executable) -> None:
    """The loss of med divided by Vowpal Wabbit's, over one run in each random world."""
    seeds = range(FIRST_FRESH_WORLD, FIRST_FRESH_WORLD + runs)
    ours, *theirs = losses_side_by_side(random_audience, seeds, python)
    effects = np.array([effects_of(seed) for seed in seeds])
    rows = {EFFECT_NAMES[kind]: effects == kind for kind in EFFECTS if kind in effects}
    print_heading("the context has", "worlds", *(f"med ÷ `{explorer}`" for explorer in EXPLORERS))
    for name, chosen in (rows | {"all worlds": np.full(runs, True)}).items():
        print_row(name, chosen.sum(), *(f"{geometric_mean((ours / each)[chosen]):.2f}" for each in theirs))


def data(folder: Path, runs: int = 3, python: Python = sys.executable) -> None:
    """The mistakes of med and of Vowpal Wabbit on public data sets."""
    print_heading("data set", "med", *(f"`{explorer}`" for explorer in EXPLORERS))
    for name in DATA_SETS:
        draw = partial(classification, folder / f"{name}.csv.gz")
        print_row(name, *map(mean_and_margin, losses_side_by_side(draw, range(1, runs + 1), python)))


def useless(runs: int = 12) -> None:
    """The loss of med with a useless context, and without it."""
    print_heading("the context tells", "with it", "without it")
    for name, tells in USELESS.items():
        one_run, seeds = partial(loss_of_med, partial(with_one_best_arm, name)), range(1, runs + 1)
        losses = [for_each_seed(partial(one_run, with_context=sent), seeds) for sent in (True, False)]
        print_row(tells, *map(mean_and_margin, losses))


if __name__ == "__main__":
    run_command(worlds, data, useless)
