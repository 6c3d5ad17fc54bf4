"""Vowpal Wabbit on an audience, with feedback at the same moments as Polyarm's model gets it.

It is given standardised numbers and is spared the ids and timestamps, as someone who knew it well would do.
"""

from collections import defaultdict

import numpy as np
lazy from vowpalwabbit import Workspace  # it is not needed if its results are in a cache

from benchmarks.personalised import batches, regrets_of
from polyarm.simulator.context_worlds import MEAN_PURCHASE, Audience
from polyarm.stats.draw import draw

PEERS = {"bag": "--bag 4", "squarecb": "--squarecb"}
SPARED = ("user_id", "timestamp")


def regret_of_peer(audience: Audience, peer: str, seed: int) -> float:
    decisions = len(audience.means)
    shared = [f"shared |s {line}" for line in _lines(audience.contexts(0, decisions))]
    actions = [f"|a arm{arm} {line}" for arm, line in enumerate(_lines(audience.features))]
    unit = 1 if audience.high == 1 else MEAN_PURCHASE
    uniform, arms = np.random.default_rng([seed, 2]).random(decisions), np.zeros(decisions, int)
    learner = Workspace(f"--cb_explore_adf -q sa {PEERS[peer]} --random_seed {seed} --quiet")
    for start, end in batches(decisions):
        chances = np.array([learner.predict([visitor, *actions]) for visitor in shared[start:end]])
        arms[start:end] = draw(chances, uniform[start:end])
        for row in range(start, end if end < decisions else start):
            arm, lines = arms[row], actions.copy()
            lines[arm] = f"0:{-audience.rewards[row, arm] / unit}:{chances[row - start, arm]} {lines[arm]}"
            learner.learn([shared[row], *lines])
    learner.finish()
    return float(regrets_of(audience, arms).sum())


def _lines(contexts: list[dict | None]) -> list[str]:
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
