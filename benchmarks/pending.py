"""Clicks lost in the `clicks` scenario, by how a pending decision is treated.

Run as `python -m benchmarks.pending`.
"""

from dataclasses import replace

import numpy as np

from benchmarks.simulated import at_most, finish, print_heading, print_row, regret_of, simulate
from polyarm.simulator.offline import Experiments, WaitingExperiments
from polyarm.simulator.scenarios import CLICKS
from polyarm.stats.arrays import Array, Index
from polyarm.stats.evidence import Evidence, evidence_from

POLICIES = ["epsilon_greedy", "thompson", "med"]


class ClicksFirst(WaitingExperiments):
    """A click counts at once, but silence only when the window closes."""

    def evidence(self, now: float) -> Evidence:
        return evidence_from(
            self.aggregates.stats, replace(self.rules, default=None), now, self.aggregates.delay
        )


class AllAtClose(ClicksFirst):
    """Nothing counts until the window closes."""

    def delays(self, slots: Index, rewards: Array) -> Array:
        return np.maximum(super().delays(slots, rewards), self.rules.window)


TREATMENTS = {
    "clicks count at once, silence when the window closes": ClicksFirst,
    "nothing counts until the window closes": AllAtClose,
    "Polyarm: silence counts more as it lasts": WaitingExperiments,
    "for comparison, no delay at all": Experiments,
}


def main() -> None:
    print_heading("treatment", *POLICIES)
    lost = []
    for name, treatment in TREATMENTS.items():
        results = {policy: simulate(CLICKS, policy, treatment) for policy in POLICIES}
        print_row(name, *map(regret_of, results.values()))
        lost.append({policy: result.regret.mean() for policy, result in results.items()})
    clicks_first, all_at_close, ours, _ = lost
    best, default = min(ours.values()), "epsilon_greedy"
    finish(
        [
            at_most("our best ÷ thompson with clicks first", best / clicks_first["thompson"], 0.6),
            at_most("our best ÷ thompson with all at the close", best / all_at_close["thompson"], 0.6),
            at_most("our default ÷ itself with clicks first", ours[default] / clicks_first[default], 0.4),
        ]
    )


if __name__ == "__main__":
    main()
