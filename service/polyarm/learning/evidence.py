"""From experiments' states to the evidence on their arms, and from that to the arms' probabilities."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from polyarm.clock import SECOND
from polyarm.counting.state import ExperimentState, history_of
from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.arrays import Array, Flags
from polyarm.stats.delays import Delay
from polyarm.stats.drift import DriftAdjustment
from polyarm.stats.evidence import Analysis, Evidence, estimate_of, evidence_from
from polyarm.stats.max_shares import within_limits
from polyarm.stats.periods import period_length
from polyarm.stats.policies import Policy

ARMS_STACKED_AT_ONCE = 4096
ABSENT_DECISIONS = 100  # see `contending`


def by_shape(states: Iterable[ExperimentState]) -> Iterator[list[ExperimentState]]:
    """Group experiments whose statistics can be stacked, and so be handled by one call of NumPy."""
    shapes = defaultdict(list)
    for state in states:
        shapes[state.shape].append(state)
    for alike in shapes.values():
        size = ARMS_STACKED_AT_ONCE // len(alike[0].arms)
        for start in range(0, len(alike), size):
            yield alike[start : start + size]


def evidence_on(alike: list[ExperimentState], now: int, *, plain: bool = False) -> Evidence:
    """The evidence on experiments of one shape, with a row for each. `plain` leaves their analyses out."""
    times = np.array([(max(now, state.row.last_event_at) / SECOND, *state.live.delay) for state in alike])
    seconds, *delay = times.T[..., None]
    analysis = None
    if alike[0].analysis and not plain:
        as_of, *adjustment, beaten, floor = np.stack([state.packed_analysis for state in alike], axis=1)
        analysis = Analysis(as_of, DriftAdjustment(*adjustment), beaten > 0, floor)
    return evidence_from(_stacked_stats(alike), alike[0].rules, seconds, Delay(*delay), analysis)


def evidence_so_far(state: ExperimentState) -> Evidence:
    """One experiment's plain evidence, with every pending decision as the default, however young it is."""
    stats = _stacked_stats([state])
    return evidence_from(stats, state.rules, stats.as_of.max(), Delay(mean=np.ones(1), longest=np.zeros(1)))


def probabilities_of(
    state: ExperimentState, evidence: Evidence, arms: Sequence[int], policy: Policy | None = None
) -> Array:
    """The probabilities of a draw among these arms, for each row of evidence on experiments of this shape."""
    policy = policy or state.definition.policy
    if state.max_shares is not None:
        return within_limits(policy, evidence, state.columns_of(arms), state.max_shares)
    if len(arms) < len(state.arms):
        evidence = evidence.among(state.columns_of(arms))
    return policy.probabilities(evidence)


def highest(state: ExperimentState, evidence: Evidence, arms: Sequence[int]) -> int:
    """The one of these arms that has the highest estimate in the evidence's first row."""
    return max(arms, key=lambda arm: evidence.estimate[0, state.columns[arm]])


def estimate_of_arm(state: ExperimentState, arm: int, now: int) -> float:
    """One arm's estimate, usually without the cost of working out those of all arms."""
    stats, rules, seconds = state.live.stats[arm], state.rules, max(now, state.row.last_event_at) / SECOND
    overdue = stats.overdue(rules, seconds, state.live.delay)
    if stats.weight + overdue <= 0:  # it has only been a substitute, so its estimate follows from the others'
        return as_shown(state, float(evidence_on([state], now).estimate[0, state.columns[arm]]))
    if (analysis := state.analysis) is None:
        return stats.average(rules, overdue)
    adjustment = analysis.adjustments.get(arm)
    return as_shown(state, estimate_of(stats, rules, seconds, overdue, adjustment, analysis.as_of))


def as_shown(state: ExperimentState, estimate: float) -> float:
    """The estimate within the range. The policy needs the drift adjustment in full, but people do not."""
    rules = state.rules
    if state.analysis is None or rules.low <= estimate <= rules.max_credit or estimate == rules.initial_value:
        return estimate
    return min(max(estimate, rules.low), rules.max_credit)


def contending(state: ExperimentState) -> Flags:
    """The arms that could win: the active ones that may get traffic, and that a select has offered lately.

    That is within two periods, and at least ABSENT_DECISIONS.
    """
    last_offered = np.array([state.live.stats[arm].last_offered for arm in state.arms])
    active = np.array([arm.active for arm in state.arms.values()])
    if state.max_shares is not None and state.max_shares[active].any():
        active &= state.max_shares > 0
    latest = int(last_offered[active].max())
    longest_absence = max(ABSENT_DECISIONS, 2 * period_length(len(state.active), latest))
    on_offer: Flags = active & (latest - last_offered <= longest_absence)
    return on_offer


def history_left(state: ExperimentState, number: int, now: int) -> tuple[float, float]:
    """The weight and the mean of an arm's history. It fades as rewards do, and ends when the arm changes."""
    arm, rules = state.arms[number], state.rules
    history, age = history_of(arm), max(now - arm.added_at, 0) / SECOND
    return 0.0 if arm.change else history.n * rules.decay(age), min(history.q, rules.cap)


def _stacked_stats(alike: list[ExperimentState]) -> ArmStats[Array]:
    packed = np.frombuffer(b"".join([state.packed_stats for state in alike]))
    by_field = packed.reshape(len(alike), len(alike[0].arms), -1).transpose(2, 0, 1)
    return ArmStats(*by_field.copy())
