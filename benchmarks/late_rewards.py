"""The clicks lost when clicks come late, by how a decision is counted while its click may still come.

Run as `python -m benchmarks.late_rewards`.
"""

from dataclasses import replace

import numpy as np

from benchmarks.simulated import POLICIES, mean_and_margin, print_heading, print_row, run_command, simulate
from polyarm.simulator.offline import Experiments, WaitingExperiments
from polyarm.simulator.scenarios import CLICKS
from polyarm.stats.arrays import Array, Index
from polyarm.stats.evidence import Evidence, evidence_from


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


COUNTING = {
    "Polyarm: silence counts more as it lasts": WaitingExperiments,
    "clicks count at once, silence when the window closes": ClicksFirst,
    "nothing counts until the window closes": AllAtClose,
    "for comparison, no delay at all": Experiments,
}


def late_rewards(runs: int = 400) -> None:
    """The mean loss under each way of counting."""
    names, scenario = ["default", "med"], replace(CLICKS, runs=runs)
    print_heading("way of counting", *names)
    for counting, experiments in COUNTING.items():
        results = [simulate(scenario, POLICIES[name], experiments) for name in names]
        print_row(counting, *(mean_and_margin(result.regret) for result in results))


if __name__ == "__main__":
    run_command(late_rewards)
