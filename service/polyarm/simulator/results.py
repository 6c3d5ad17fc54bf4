"""A policy's scores, as means with their sampling errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from polyarm.simulator.world import Score
from polyarm.stats.arrays import Array


@dataclass(frozen=True)
class SimulationResult:
    """The first four have a value for each run. The curves have a mean over runs at each of `steps`."""

    mean_reward: Array
    final_reward: Array
    final_optimal_share: Array
    regret: Array
    steps: Array
    reward_curve: Array
    optimal_curve: Array
    regret_curve: Array  # the regret so far

    @classmethod
    def of(cls, scores: Sequence[Score]) -> Self:
        first = scores[0]
        reward, _, regret = np.hstack([score.whole for score in scores])
        final_reward, final_optimal, _ = np.hstack([score.final for score in scores]) / first.final_steps
        used = first.curve_steps > 0
        widths = first.curve_steps[used]
        curves = np.sum([score.curve[:, used] for score in scores], axis=0) / len(regret)
        return cls(
            mean_reward=reward / first.steps,
            final_reward=final_reward,
            final_optimal_share=final_optimal,
            regret=regret,
            steps=widths.cumsum(),
            reward_curve=curves[0] / widths,
            optimal_curve=curves[1] / widths,
            regret_curve=curves[2].cumsum(),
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
        """Whether its regret is lower by more than chance. The runs are paired: they met the same arms."""
        gain = other.regret - self.regret
        return bool(gain.mean() > margin(gain))


def margin(by_run: Array) -> float:
    """Half the width of a 95% interval for the mean. One run gives none."""
    return float(1.96 * by_run.std(ddof=1) / len(by_run) ** 0.5) if len(by_run) > 1 else np.inf
