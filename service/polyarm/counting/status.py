"""How an experiment stands, in one word. It needs no report, since the review job has noted the verdict."""

from polyarm.counting.state import ExperimentState
from polyarm.schemas.replies import Status

PROBLEMS: set[Status] = {"over_limit", "no_rewards", "arm_stopped", "late_rewards"}


def status_of(state: ExperimentState) -> Status:
    """The first status that applies. A pin settles everything but a guardrail that is being crossed."""
    incidents = state.incidents
    # Any edit may have overturned the verdict, so it counts only once it has been reviewed again.
    verdict = incidents.verdict if incidents.reviewed_revision == state.revision else None
    applies: dict[Status, bool] = {
        "over_limit": _is_over_limit(state),
        "ended": state.ended_at is not None,
        "pinned": state.definition.pinned_arm is not None,
        "no_rewards": incidents.rewards_stopped,
        "arm_stopped": any(arm.stopped_by for arm in state.arms.values()),
        "winner": verdict == "winner",
        "late_rewards": incidents.rewards_late,
        "personalised": verdict == "personalised",
        "no_traffic": state.row.decisions == 0,
    }
    return next((status for status, is_so in applies.items() if is_so), "learning")


def needs_attention(state: ExperimentState) -> bool:
    """Whether there is a problem, or a winner to pin. Ranked lists go on needing all their arms."""
    status = status_of(state)
    return status in PROBLEMS or (status == "winner" and not state.row.ranked)


def _is_over_limit(state: ExperimentState) -> bool:
    """Whether a guardrail is crossed by arms that it cannot stop: the pinned one, or all of them."""
    incidents, definition = state.incidents, state.definition
    pinned = state.numbers.get(definition.pinned_arm or "")
    crossed = {metric for metric, arm in incidents.crossed_by_pin.items() if arm == pinned}
    crossed |= incidents.crossed_by_all
    return any(settings.guardrail and name in crossed for name, settings in definition.metrics.items())
