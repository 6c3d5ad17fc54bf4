"""From experiments' states to the evidence on their arms, and the chances of those."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from polyarm.clock import SECOND
from polyarm.counting.state import State
from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.arrays import Array
from polyarm.stats.drift import Correction
from polyarm.stats.evidence import Analysis, Evidence, weigh

ARMS_WEIGHED_AT_ONCE = 4096


def by_kind(states: Iterable[State]) -> Iterator[list[State]]:
    kinds = defaultdict(list)
    for state in states:
        kinds[state.kind].append(state)
    for alike in kinds.values():
        size = ARMS_WEIGHED_AT_ONCE // len(alike[0].arms)
        for start in range(0, len(alike), size):
            yield alike[start : start + size]


def evidence_on(alike: list[State], now: int, *, plain: bool = False) -> Evidence:
    """The evidence on experiments of one kind, with a row for each. `plain` leaves the analysis out."""
    tables = np.frombuffer(b"".join([state.table for state in alike]))
    stats = ArmStats(*tables.reshape(len(alike), len(alike[0].arms), -1).transpose(2, 0, 1).copy())
    times = np.array([(max(now, state.row.last_event_at) / SECOND, state.mean_delay) for state in alike])
    analysis = None
    if alike[0].analysed and not plain:
        as_of, *correction, beaten = np.stack([state.findings for state in alike], axis=1)
        analysis = Analysis(as_of, Correction(*correction), beaten > 0)
    return weigh(stats, alike[0].rules, times[:, :1], times[:, 1:], analysis)


def chances(state: State, evidence: Evidence, eligible: Sequence[int]) -> Array:
    """The probability of each eligible arm, for each row of evidence on experiments of this one's kind."""
    if len(eligible) < len(state.arms):
        evidence = evidence.among([state.columns[arm] for arm in eligible])
    return state.definition.policy.probabilities(evidence)


def highest(state: State, evidence: Evidence, arms: Sequence[int]) -> int:
    """The one with the highest estimate, in the evidence's first row."""
    return max(arms, key=lambda arm: evidence.estimate[0, state.columns[arm]])
