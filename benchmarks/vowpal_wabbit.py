"""Vowpal Wabbit on an audience, with feedback at the same moments as Polyarm's model gets it.

It is given standardised numbers and is spared the ids and timestamps, as someone who knew it well would do.
"""

import json
from collections import defaultdict
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import numpy as np

from benchmarks.personalised import batches, regrets_of
from polyarm.stats.draw import draw
from tests.support.context_worlds import MEAN_PURCHASE, Audience

EXPLORERS = ("--bag 4", "--squarecb")
SPARED = ("user_id", "timestamp")
PROGRAM = Path(__file__).with_name("vowpal_wabbit_process.py")


def loss_of_vowpal_wabbit(audience: Audience, explorer: str, seed: int, python: str) -> float:
    """Play one run. `python` is an interpreter that has Vowpal Wabbit installed."""
    decisions = len(audience.means)
    shared = [f"shared |s {line}" for line in _lines(audience.contexts(0, decisions))]
    actions = [f"|a arm{arm} {line}" for arm, line in enumerate(_lines(audience.features))]
    unit = 1 if audience.high == 1 else MEAN_PURCHASE
    uniform, arms = np.random.default_rng([seed, 2]).random(decisions), np.zeros(decisions, int)

    def with_outcome(row: int, chance: float) -> list[str]:
        arm, lines = arms[row], actions.copy()
        lines[arm] = f"0:{-audience.rewards[row, arm] / unit}:{chance} {lines[arm]}"
        return [shared[row], *lines]

    options, to_learn = f"--cb_explore_adf -q sa {explorer} --random_seed {seed} --quiet", []
    with Popen([python, "-P", PROGRAM, options], stdin=PIPE, stdout=PIPE, text=True) as learner:
        for start, end in batches(decisions):
            to_predict = [[visitor, *actions] for visitor in shared[start:end]]
            print(json.dumps([to_learn, to_predict]), file=learner.stdin, flush=True)
            if not (reply := learner.stdout.readline()):
                raise RuntimeError(f"Vowpal Wabbit did not answer. Is it installed for {python}?")
            chances = np.array(json.loads(reply))
            arms[start:end] = draw(chances, uniform[start:end])
            to_learn = [with_outcome(row, chances[row - start, arms[row]]) for row in range(start, end)]
    return float(regrets_of(audience, arms).sum())


def _lines(contexts: list[dict[str, Any] | None]) -> list[str]:
    """Each context in Vowpal Wabbit's text format."""
    numbers = defaultdict(list)
    for context in filter(None, contexts):
        for field, value in context.items():
            if type(value) in (int, float):
                numbers[field].append(value)
    scales = {
        field: (float(np.mean(values)), float(np.std(values)) or 1) for field, values in numbers.items()
    }

    def written(field: str, value: object) -> str:
        if type(value) in (int, float):
            return f"{field}:{(value - scales[field][0]) / scales[field][1]:.4f}"
        return " ".join(f"{field}={each}" for each in (value if isinstance(value, list) else [value]))

    return [
        " ".join(written(field, value) for field, value in (context or {}).items() if field not in SPARED)
        for context in contexts
    ]
