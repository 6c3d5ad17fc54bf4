"""The bodies that define and change experiments, with the checks that need no stored state.

Each setting is declared once, as a field of `Definition`: its type, limits, default and description, and
`frozen=True` if it cannot change after creation. The PATCH body is derived from those fields below.
`make settings-types` derives the reply and the Python client's keyword arguments, in `settings_types.py`.
"""

from collections import Counter
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, create_model, model_validator
from pydantic.fields import FieldInfo

from polyarm import limits
from polyarm.fields import (
    ArmName,
    DecisionCount,
    Description,
    ExperimentId,
    Features,
    Flag,
    Input,
    MetricName,
    Name,
    Payload,
    Probability,
    RewardValue,
    Seconds,
    Seed,
    looks,
)
from polyarm.schemas.measures import Metrics, MetricSettings, RewardSettings
from polyarm.stats.policies import AnyPolicy, EpsilonGreedy, Policy
from polyarm.stats.rules import CountingRules


class History(Input):
    """Earlier results to start an arm from: `n` rewards with mean `q` and standard deviation `std`."""

    n: Annotated[int, Field(strict=True, ge=0, le=limits.HISTORY_COUNT)]
    q: RewardValue
    std: Annotated[RewardValue, Field(ge=0)] | None = None


class NewArm(Input):
    """An arm to create."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "green", "payload": {"hex": "#0a0"}}]})

    name: ArmName
    payload: Payload = None
    active: Flag = True
    history: History | None = None
    features: Annotated[
        Features | None, Field(description="The arm starts from what similar arms have earned")
    ] = None
    max_share: Annotated[
        Probability | None, Field(description="The most probability that a select may give the arm")
    ] = None


def _name_as_arm(value: object) -> object:
    if isinstance(value, float):
        raise ValueError('a name is text, so put a price or another fraction in quotes, as in "9.99"')
    return {"name": value} if isinstance(value, str | int) else value


ArmOrName = Annotated[NewArm, BeforeValidator(_name_as_arm, json_schema_input_type=NewArm | Name)]


def rules_of(policy: Policy, reward: RewardSettings) -> CountingRules:
    """Collect the settings that say how rewards are counted."""
    counting = policy.counting
    return replace(
        reward.rules(reward.window_seconds),
        step_size=counting.get("step_size"),
        initial_value=counting.get("initial_value"),
        half_life=policy.half_life_seconds,
    )


class End(Input):
    """The conditions for ending. When any is met, the service pins the winner, or else the leader."""

    on_winner: Flag = Field(default=False, description="As soon as the report names a winner")
    after_seconds: Seconds | None = Field(default=None, description="Since the experiment was created")
    after_decisions: DecisionCount | None = Field(default=None, description="Counted over all the arms")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.on_winner or self.after_seconds or self.after_decisions):
            raise ValueError("give on_winner, after_seconds or after_decisions; or null, for no end")
        return self


class Definition(Input):
    """An experiment's settings: everything but its id and its arms."""

    description: Description = Field(default="", description="A note for people")
    policy: AnyPolicy = Field(default=EpsilonGreedy(), description="How arms are chosen")
    reward: RewardSettings = RewardSettings()
    metrics: Metrics = Field(default={}, description="Other numbers to compare the arms by")
    pinned_arm: Name | None = Field(default=None, description="The only arm served while it is set")
    seed: Seed | None = Field(default=None, frozen=True, description="For tests: makes the draws repeatable")
    end: End | None = Field(default=None, description="When the experiment ends by itself")
    keep_seconds: Seconds | None = Field(default=None, description="Older decisions leave the log")
    public: Flag = Field(default=False, description="Whether public keys may reach it")

    def check_together(self) -> None:
        """Raise ValueError if two settings conflict. An edit must call this, as it skips validation."""
        if self.keep_seconds is not None and self.keep_seconds < self.reward.window_seconds:
            raise ValueError("keep_seconds must be at least reward.window_seconds, or null")
        if len(self.metrics) > limits.METRICS:
            raise ValueError(f"metrics: an experiment may have at most {limits.METRICS}")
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
    """An experiment to create: its id, its arms, and any settings."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"id": "cta", "arms": ["red", "blue"]}]})

    id: ExperimentId
    arms: Annotated[list[ArmOrName], Field(min_length=1, max_length=limits.ARMS, fail_fast=True)]

    @model_validator(mode="after")
    def _check_arms(self) -> Self:
        times_given = Counter(looks(arm.name) for arm in self.arms)
        [(name, times)] = times_given.most_common(1)
        if times > 1:
            raise ValueError(f"arms must have names that look different, but {name!r} is given {times} times")
        if not any(arm.active for arm in self.arms):
            raise ValueError("at least one of the arms must be active")
        return self

    def definition(self) -> Definition:
        """The settings alone, without the id and the arms."""
        return Definition(**{name: getattr(self, name) for name in Definition.model_fields})


class WholeExperiment(NewExperiment):
    """All that an experiment should be. Its id is in the path, so the body may leave it out."""

    id: ExperimentId = ""


def changeable_fields(model: type[Input]) -> dict[str, FieldInfo]:
    """The fields of `model` that can change after creation."""
    return {name: field for name, field in model.model_fields.items() if not field.frozen}


def _optional(**options: Any) -> Any:
    """Declare a PATCH field that may be left out. Only `model_fields_set` tells whether it was given."""
    return Field(default_factory=lambda: None, **options)


def _patch_model(model: type[Input]) -> type[Input]:
    """Build a model of the changeable fields of `model`. Each keeps its limits, and may be left out."""
    fields: dict[str, Any] = {}
    for name, field in changeable_fields(model).items():
        optional = _optional(description=field.description, discriminator=field.discriminator)
        fields[name] = (field.rebuild_annotation(), optional)
    return create_model(f"{model.__name__}Patch", __base__=Input, **fields)


class RewardChange(_patch_model(RewardSettings)):  # type: ignore[misc]  # a base built at run time
    """The reward settings to change. The range may only widen, and the default is fixed."""


class MetricChange(_patch_model(MetricSettings)):  # type: ignore[misc]  # a base built at run time
    """A metric to add, or the fields of one to change. Its range may only widen, and its default is fixed."""


class ExperimentChange(_patch_model(Definition)):  # type: ignore[misc]  # a base built at run time
    """The settings to change. Those that are left out stay as they are."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"pinned_arm": "red"}]})

    # Other settings are replaced whole, but the fields of the reward and of each metric change one by one.
    reward: RewardChange = _optional()
    metrics: dict[MetricName, MetricChange | None] = _optional(
        description="null removes a metric", max_length=2 * limits.METRICS
    )
    if_pinned: Name | None = _optional(description="Refuse unless this is what is pinned now")

    def settings(self) -> dict[str, Any]:
        """The settings that were given, without conditions such as `if_pinned`."""
        given = self.model_fields_set & Definition.model_fields.keys()
        return {name: getattr(self, name) for name in given}


class ArmChange(Input):
    """The fields of an arm to change. Those that are left out stay as they are."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"active": False}]})

    active: Flag = _optional()
    payload: Payload = _optional()
    features: Features | None = _optional()
    max_share: Probability | None = _optional()
