"""The checks of an edit that depend on how the experiment stands. The others are in its request's schema."""

import math

from polyarm.counting.state import ExperimentState, history_of
from polyarm.errors import ApiError
from polyarm.schemas.experiments import Definition, ExperimentChange, History, RewardChange, RewardSettings
from polyarm.stats.policies import Policy
from polyarm.stats.rules import CountingRules


def changed_definition(old: Definition, change: ExperimentChange) -> Definition:
    """The definition that a change leads to, or a refusal that says why it cannot be made."""
    if "if_pinned" in change.model_fields_set and change.if_pinned != old.pinned_arm:
        pinned = "no arm" if old.pinned_arm is None else repr(old.pinned_arm)
        raise ApiError("experiment_changed", f"The experiment has changed meanwhile: {pinned} is pinned now.")
    settings = change.settings()
    if "policy" in settings:
        settings["policy"] = _keep_fixed_fields(old.policy, change.policy)
    if "reward" in settings:
        settings["reward"] = _widen(old.reward, change.reward)
    if old.pinned_arm is not None and settings.get("pinned_arm", old.pinned_arm) is None:
        settings.setdefault("end", None)  # or an experiment that is unpinned would end again at once
    definition = old.model_copy(update=settings)
    try:
        definition.check_together()
    except ValueError as error:
        raise ApiError("invalid_request", f"{error}.") from None
    return definition


def check_servable(state: ExperimentState) -> None:
    """Check that an experiment's settings and its arms fit each other."""
    definition = state.definition
    if not state.arms[state.candidates[0]].active:
        raise ApiError(
            "unknown_arm", f"The arm {definition.pinned_arm!r} is inactive; activate it to pin it."
        )
    if definition.policy.needs_variance:
        for arm in state.arms.values():
            if (history := history_of(arm)).n and history.std is None:
                raise ApiError(
                    "invalid_request",
                    f"On an unbounded range, this policy needs a std in the history of {arm.name!r}.",
                )


def completed_history(name: str, history: History, rules: CountingRules) -> History:
    """Check an arm's history. Where it has no `std`, give it the largest that the range allows."""
    if not rules.low <= history.q <= rules.high:
        raise ApiError(
            "invalid_request",
            f"history.q of {name!r} is a mean reward, so it must lie from {rules.low:g} to {rules.high:g}.",
        )
    if (history.std or 0) > rules.high - rules.low:
        raise ApiError(
            "invalid_request",
            f"history.std of {name!r} is wider than the reward's range; give it in the units of one reward.",
        )
    if history.std is None and math.isfinite(rules.high - rules.low):
        widest = math.sqrt((history.q - rules.low) * (rules.high - history.q))
        return history.model_copy(update={"std": widest})
    return history


def _keep_fixed_fields(old: Policy, new: Policy) -> Policy:
    kept = {name: value for name, value in old.counting.items() if value is not None}
    for name in old.counting | new.counting:
        if name in kept and name not in new.counting:
            reason = f"{new.name} cannot keep it"
        elif name in new.model_fields_set and new.counting[name] != kept.get(name):
            reason = "cannot be changed"
        else:
            continue
        raise ApiError(
            "invalid_request", f"policy.{name} is fixed at creation and {reason}; create a new experiment."
        )
    return new.model_copy(update=kept)


def _widen(old: RewardSettings, change: RewardChange) -> RewardSettings:
    new = old.model_copy(update=change.model_dump(exclude_unset=True))
    if new.default != old.default:
        raise ApiError("invalid_request", "reward.default is fixed at creation; create a new experiment.")
    if new.range[0] > old.range[0] or new.range[1] < old.range[1]:
        raise ApiError("invalid_request", "reward.min and reward.max may widen the range, but not narrow it.")
    try:
        new.check_cap()
    except ValueError as error:
        raise ApiError("invalid_request", f"reward.{error}.") from None
    return new
