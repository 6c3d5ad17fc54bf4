"""The result of simulating one policy, with the sampling error of its figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from polyarm.simulator.world import Score
from polyarm.stats.arrays import Array


@dataclass(frozen=True)
class SimulationResult:
    """How one policy did over all runs of a scenario."""

    # These have a value for each run. "Final" means over the last tenth of the steps.
    mean_reward: Array
    final_reward: Array
    final_optimal_share: Array
    regret: Array
    # The curves have a mean over the runs at each of `steps`.
    steps: Array
    reward_curve: Array
    optimal_curve: Array
    regret_curve: Array  # the regret so far

    @classmethod
    def of(cls, scores: Sequence[Score]) -> Self:
        """Combine the scores of several groups of runs."""
        first = scores[0]
        reward, _, regret = np.hstack([score.whole for score in scores])
        final_reward, final_optimal, _ = np.hstack([score.final for score in scores]) / first.final_steps
        used = first.curve_steps > 0
        widths = first.curve_steps[used]
        curve_sums = np.sum([score.curve[:, used] for score in scores], axis=0)
        reward_by_point, optimal_by_point, regret_by_point = curve_sums / len(regret)
        return cls(
            mean_reward=reward / first.steps,
            final_reward=final_reward,
            final_optimal_share=final_optimal,
            regret=regret,
            steps=widths.cumsum(),
            reward_curve=reward_by_point / widths,
            optimal_curve=optimal_by_point / widths,
            regret_curve=regret_by_point.cumsum(),
        )

    @property
    def regret_p99(self) -> float:
        return float(np.percentile(self.regret, 99))

    def figures(self) -> dict[str, float]:
        return {
            "mean_reward": float(self.mean_reward.mean()),
            "final_reward": float(self.final_reward.mean()),
            "final_optimal_share": float(self.final_optimal_share.mean()),
            "regret": float(self.regret.mean()),
            "regret_p99": self.regret_p99,
        }

    def clearly_beats(self, other: Self) -> bool:
        """Whether this regret is significantly below the other's. Runs are paired: they met the same arms."""
        gain = other.regret - self.regret
        return bool(gain.mean() > margin(gain))


def margin(by_run: Array) -> float:
    """Half the width of a 95% confidence interval for the mean over runs. It is infinite for one run."""
    return float(1.96 * by_run.std(ddof=1) / len(by_run) ** 0.5) if len(by_run) > 1 else np.inf
