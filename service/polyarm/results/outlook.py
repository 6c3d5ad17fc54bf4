"""How much longer a verdict will take, in decisions and in time."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from polyarm.clock import SECOND
from polyarm.counting.state import ExperimentState
from polyarm.learning.evidence import probabilities_of
from polyarm.results.sentences import rough_time
from polyarm.stats.arrays import Array, Flags
from polyarm.stats.cells import Cells
from polyarm.stats.evidence import Evidence
from polyarm.stats.forecast import decisions_needed
from polyarm.stats.policies import Policy, Race
from polyarm.stats.verdict import Verdict

RECENT_SECONDS = 7 * 24 * 3600  # a week evens out nights and weekends
MUCH_FASTER = 3


class Outlook(NamedTuple):
    decisions: int | None = None
    seconds: float | None = None
    sentences: str = ""


def outlook(
    state: ExperimentState, cells: Cells, verdict: Verdict, contending: Flags, plain: Evidence, now: int
) -> Outlook:
    if state.definition.pinned_arm is not None:
        return Outlook()
    arms = [arm for arm, contends in zip(state.arms, contending, strict=True) if contends]

    def needed_under(policy: Policy) -> float | None:
        return decisions_needed(verdict, contending, plain, partial(_probabilities, state, policy, arms))

    if (needed := needed_under(state.definition.policy)) is None:
        return Outlook()
    rate = _recent_rate(cells, now / SECOND)
    if needed == 0:
        return Outlook(0, None, "If the gap is real, the pending decisions will settle it.")
    if math.isinf(needed):
        sentence = "Even if the gap is real, a verdict is out of reach under this policy."
    else:
        sentence = f"If the gap is real, a verdict takes {_wait(needed, rate)}."
    if (racing := needed_under(Race())) and MUCH_FASTER * racing < needed:
        sentence += f" The policy race, or an even split, would take {_wait(racing, rate)}."
    if math.isinf(needed):
        return Outlook(sentences=sentence)
    return Outlook(_roughly(needed), needed / rate if rate else None, sentence)


def _probabilities(state: ExperimentState, policy: Policy, arms: list[int], evidence: Evidence) -> Array:
    """The probabilities of a draw among these arms, with a column for every arm."""
    probabilities = np.zeros(evidence.estimate.shape)
    probabilities[:, state.columns_of(arms)] = probabilities_of(state, evidence, arms, policy)
    return probabilities


def _recent_rate(cells: Cells, now: float) -> float:
    """Decisions per second."""
    recent = cells.where(cells.ends[cells.period] > now - RECENT_SECONDS)
    seconds = now - cells.starts[recent.period].min(initial=now)
    return float(recent.sums.selections.sum() / seconds) if seconds > 0 else 0.0


def _wait(decisions: float, rate: float) -> str:
    count = f"about {_roughly(decisions):,} more decisions"
    return f"{count}, or {rough_time(decisions / rate)} at the recent rate" if rate else count


def _roughly(number: float) -> int:
    return math.ceil(float(f"{number:.2g}"))
