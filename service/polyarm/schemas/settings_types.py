"""An experiment's settings as they appear in replies and in the Python client's keyword arguments.

Generated from `Definition` in `schemas/experiments.py`. Edit that, then run `make settings-types`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict


@dataclass(slots=True)
class RewardDefinition:
    """The range of a reward (null is unbounded), and what a decision without one is worth."""

    min: float | None
    max: float | None
    default: float | None
    cap: float | None
    window_seconds: float


@dataclass(slots=True)
class GuardrailDefinition:
    """A limit on each arm's mean of a metric. An arm that is proved to have crossed it is stopped."""

    max: float | None
    min: float | None
    retry_after_seconds: float | None


@dataclass(slots=True)
class MetricDefinition:
    """A number that is compared between the arms, but that the policy does not learn from."""

    min: float | None
    max: float | None
    default: float | None
    cap: float | None
    better: str
    public: bool
    guardrail: GuardrailDefinition | None


@dataclass(slots=True)
class EndDefinition:
    """The conditions for ending. When any is met, the service pins the winner, or else the leader."""

    on_winner: bool
    after_seconds: float | None
    after_decisions: int | None


@dataclass(slots=True)
class ExperimentDefinition:
    """An experiment's id and settings."""

    id: str
    description: str
    policy: dict[str, Any]
    reward: RewardDefinition
    metrics: dict[str, MetricDefinition]
    pinned_arm: str | None
    seed: int | None
    end: EndDefinition | None
    keep_seconds: float | None
    public: bool


class NewSettings(TypedDict, total=False):
    """The settings that `create_experiment` takes."""

    description: str | None
    policy: Mapping[str, Any] | None
    reward: Mapping[str, Any] | None
    metrics: Mapping[str, Any] | None
    pinned_arm: str | None
    seed: int | None
    end: Mapping[str, Any] | None
    keep_seconds: float | None
    public: bool | None


class ChangedSettings(TypedDict, total=False):
    """The settings that `update_experiment` takes."""

    description: str
    policy: Mapping[str, Any]
    reward: Mapping[str, Any]
    metrics: Mapping[str, Any]
    pinned_arm: str | None
    end: Mapping[str, Any] | None
    keep_seconds: float | None
    public: bool
