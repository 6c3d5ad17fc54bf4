"""Plots a simulation's curves of average reward, optimal action and regret."""

import math
from collections.abc import Mapping
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from polyarm.simulator.results import SimulationResult, margin
from polyarm.stats.arrays import Array

# Okabe and Ito's colours stay apart for colour-blind readers. Dashes tell further policies apart.
STYLES = list(
    product(["-", "--", ":"], ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"])
)
POINTS_DRAWN = 250


def plot(results: Mapping[str, SimulationResult], title: str, path: Path) -> None:
    """Save a figure of three panels, each with a curve for every labelled result."""
    legend_rows = math.ceil(len(results) / 2)
    figure = Figure(figsize=(12, 3.7 + 0.22 * legend_rows), dpi=110, layout="constrained")
    figure.suptitle(title, parse_math=False)
    reward, optimal, regret = panels = figure.subplots(1, 3)

    for (label, result), (dashes, colour) in zip(results.items(), cycle(STYLES)):
        style: dict[str, Any] = {"linestyle": dashes, "color": colour}
        steps = _smooth(result.steps)
        reward.plot(steps, _smooth(result.reward_curve), label=label, linewidth=1.2, **style)
        optimal.plot(steps, _smooth(result.optimal_curve), linewidth=1.2, **style)
        regret.plot(np.r_[0, result.steps], np.r_[0, result.regret_curve], **style)
        if math.isfinite(error := margin(result.regret)):
            regret.errorbar(result.steps[-1], result.regret.mean(), error, color=colour, capsize=4)

    titles = ["Average reward", "Optimal action", "Regret so far, with its 95% interval"]
    for panel, panel_title in zip(panels, titles, strict=True):
        panel.set_title(panel_title, fontsize="medium")
        panel.set_xlabel("Step")
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    optimal.set_ylim(0, 1.02)
    optimal.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path)


def _smooth(curve: Array) -> Array:
    """Average neighbouring points of a curve, since a panel is too narrow to show them all."""
    parts = np.array_split(curve, min(len(curve), POINTS_DRAWN))
    return np.array([part.mean() for part in parts])
