"""The checks of an edit that depend on how the experiment stands. The others are in its request's schema."""

import math

from pydantic import ValidationError

from polyarm.counting.state import ExperimentState, history_of
from polyarm.errors import ApiError
from polyarm.fields import Input
from polyarm.schemas.experiments import Definition, ExperimentChange, History, MetricChange, changeable_fields
from polyarm.schemas.measures import Measure, MetricSettings, RewardSettings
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
        settings["reward"] = _changed_measure("reward", RewardSettings, old.reward, change.reward)
    if "metrics" in settings:
        settings["metrics"] = _changed_metrics(old.metrics, change.metrics)
    if old.pinned_arm is not None and settings.get("pinned_arm", old.pinned_arm) is None:
        settings.setdefault("end", None)  # or an experiment that is unpinned would end again at once
    definition = old.model_copy(update=settings)
    check_can_become(old, definition)
    return definition


def check_can_become(old: Definition, new: Definition) -> None:
    """Refuse, by its name, a setting that cannot change as it would."""
    for name in Definition.model_fields.keys() - changeable_fields(Definition):
        if getattr(new, name) != getattr(old, name):
            raise _is_fixed(name)
    for name in old.policy.counting | new.policy.counting:
        if new.policy.counting.get(name) != old.policy.counting.get(name):
            raise _is_fixed(f"policy.{name}")
    _check_widens("reward", old.reward, new.reward)
    for name in old.metrics.keys() & new.metrics.keys():
        _check_widens(f"metrics.{name}", old.metrics[name], new.metrics[name])
    try:
        new.check_together()
    except ValueError as error:
        raise ApiError("invalid_request", f"{error}.") from None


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
    """A PATCH need not repeat how rewards are counted."""
    given = new.model_fields_set
    kept = {name: value for name, value in old.counting.items() if name in new.counting and name not in given}
    if "half_life_seconds" not in given:
        kept["half_life_seconds"] = old.half_life_seconds
    return new.model_copy(update=kept)


def _changed_metrics(
    old: dict[str, MetricSettings], changes: dict[str, MetricChange | None]
) -> dict[str, MetricSettings]:
    metrics = old.copy()
    for name, change in changes.items():
        if change is None:
            metrics.pop(name, None)
        else:
            metrics[name] = _changed_measure(f"metrics.{name}", MetricSettings, old.get(name), change)
    return metrics


def _changed_measure[M: Measure](path: str, kind: type[M], old: M | None, change: Input) -> M:
    fields = (dict(old) if old else {}) | change.model_dump(exclude_unset=True)
    if old:  # that comes first, since it says more than a conflict between the fields would
        _check_widens(path, old, kind.model_construct(**fields))
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ApiError("invalid_request", f"{path}.{reason}." if old else f"{path}: {reason}.") from None


def _check_widens(path: str, old: Measure, new: Measure) -> None:
    if new.default != old.default:
        raise _is_fixed(f"{path}.default")
    if new.range[0] > old.range[0] or new.range[1] < old.range[1]:
        raise ApiError(
            "invalid_request", f"{path}.min and {path}.max may widen the range, but not narrow it."
        )


def _is_fixed(setting: str) -> ApiError:
    remedy = "give the metric a new name" if setting.startswith("metrics.") else "create a new experiment"
    return ApiError("invalid_request", f"{setting} is fixed at creation, and cannot change; {remedy}.")
