"""The bodies that define and change experiments, with the checks that need no stored state."""

import math
from collections import Counter
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from polyarm import limits
from polyarm.fields import (
    ArmName,
    Context,
    Description,
    ExperimentId,
    Flag,
    Input,
    Name,
    Payload,
    RewardValue,
    Seconds,
    WindowSeconds,
    looks,
)
from polyarm.stats.policies import AnyPolicy, EpsilonGreedy, Policy
from polyarm.stats.rules import CountingRules


class History(Input):
    """Earlier results to start an arm from: `n` rewards with mean `q` and standard deviation `std`."""

    n: Annotated[int, Field(strict=True, ge=0, le=limits.HISTORY_COUNT)]
    q: RewardValue
    std: Annotated[RewardValue, Field(ge=0)] | None = None


class NewArm(Input):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "green", "payload": {"hex": "#0a0"}}]})

    name: ArmName
    payload: Payload = None
    active: Flag = True
    history: History | None = None
    features: Annotated[
        Context | None, Field(description="An arm starts from what like arms have earned")
    ] = None


def _name_as_arm(value: object) -> object:
    if isinstance(value, float):
        raise ValueError('a name is text, so put a price or another fraction in quotes, as in "9.99"')
    return {"name": value} if isinstance(value, str | int) else value


ArmOrName = Annotated[NewArm, BeforeValidator(_name_as_arm, json_schema_input_type=NewArm | Name)]


class RewardSettings(Input):
    """The range of a reward (null is unbounded), and what silence counts as when the window closes."""

    min: RewardValue | None = 0.0
    max: RewardValue | None = 1.0
    default: RewardValue | None = 0.0
    window_seconds: WindowSeconds = 3600.0
    cap: Annotated[RewardValue | None, Field(description="A larger reward is learned from as this")] = None

    @property
    def range(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = self.range
        if low >= high:
            raise ValueError("min must be below max")
        if (low, high) != (0, 1) and "default" not in self.model_fields_set:
            raise ValueError(
                "a range other than 0..1 needs reward.default, the value of a decision that gets no reward: "
                "0 for revenue, or null to leave it uncounted, as for ratings"
            )
        if self.default is not None and not low <= self.default <= high:
            raise ValueError("default must lie between min and max, or be null")
        self.check_cap()
        return self

    def check_cap(self) -> None:
        least = self.range[0] if self.default is None else self.default
        if self.cap is not None and (self.cap <= self.range[0] or self.cap < least):
            raise ValueError("cap must be above min and at least the default, or be null")


def rules_of(policy: Policy, reward: RewardSettings) -> CountingRules:
    counting = policy.counting
    return CountingRules(
        *reward.range,
        default=reward.default,
        window=reward.window_seconds,
        step_size=counting.get("step_size"),
        initial_value=counting.get("initial_value"),
        half_life=policy.half_life_seconds,
        cap=math.inf if reward.cap is None else reward.cap,
    )


class End(Input):
    """When the service pins the winner, or else the leader: at the first of these that is met."""

    on_winner: Flag = False
    after_seconds: Annotated[Seconds | None, Field(description="Since the experiment was created")] = None
    after_decisions: Annotated[int, Field(strict=True, ge=1, le=limits.HISTORY_COUNT)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.on_winner or self.after_seconds or self.after_decisions):
            raise ValueError("give on_winner, after_seconds or after_decisions; or null, for no end")
        return self


class Definition(Input):
    """Everything about an experiment but its id and its arms."""

    description: Description = ""
    policy: AnyPolicy = EpsilonGreedy()
    reward: RewardSettings = RewardSettings()
    pinned_arm: Name | None = None
    seed: Annotated[int, Field(strict=True, ge=-(2**63), lt=2**64)] | None = None
    end: End | None = None
    keep_seconds: Annotated[Seconds | None, Field(description="Older decisions leave the log")] = None
    public: Annotated[Flag, Field(description="Whether public keys may reach it")] = False

    def check_together(self) -> None:
        """What a change to one field can break in another."""
        if self.keep_seconds is not None and self.keep_seconds < self.reward.window_seconds:
            raise ValueError("keep_seconds must be at least reward.window_seconds, or null")
        if self.public and None in (self.reward.min, self.reward.max):
            raise ValueError("public needs a reward.min and a reward.max, since anyone can send a reward")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.policy.counting.get("step_size") and self.reward.default is not None:
            raise ValueError(
                "step_size weighs rewards in the order they arrive, so it needs reward.default set to null "
                "and every outcome reported; to forget old results otherwise, use half_life_seconds"
            )
        self.check_together()
        return self


class NewExperiment(Definition):
    model_config = ConfigDict(json_schema_extra={"examples": [{"id": "cta", "arms": ["red", "blue"]}]})

    id: ExperimentId
    arms: Annotated[list[ArmOrName], Field(min_length=1, max_length=limits.ARMS, fail_fast=True)]

    @model_validator(mode="after")
    def _check_arms(self) -> Self:
        [(name, times)] = Counter(looks(arm.name) for arm in self.arms).most_common(1)
        if times > 1:
            raise ValueError(f"arms must have names that look different, but {name!r} is given {times} times")
        if not any(arm.active for arm in self.arms):
            raise ValueError("at least one of the arms must be active")
        return self


def _optional() -> Any:
    """Marks a field of a change that may be left out. Only `model_fields_set` tells whether it was."""
    return Field(default_factory=lambda: None)


class RewardChange(Input):
    """The window and the cap may change freely, and the range may widen. The default is fixed."""

    min: RewardValue | None = _optional()
    max: RewardValue | None = _optional()
    default: RewardValue | None = _optional()
    window_seconds: WindowSeconds = _optional()
    cap: RewardValue | None = _optional()


class ExperimentChange(Input):
    """Fields that are left out stay as they are."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"pinned_arm": "red"}]})

    description: Description = _optional()
    policy: AnyPolicy = _optional()
    reward: RewardChange = _optional()
    pinned_arm: Name | None = _optional()
    end: End | None = _optional()
    keep_seconds: Seconds | None = _optional()
    public: Flag = _optional()
    if_pinned: Annotated[Name | None, Field(description="Refuse unless this is what is pinned now")] = (
        _optional()
    )


class ArmChange(Input):
    """Fields that are left out stay as they are."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"active": False}]})

    active: Flag = _optional()
    payload: Payload = _optional()
    features: Context | None = _optional()
