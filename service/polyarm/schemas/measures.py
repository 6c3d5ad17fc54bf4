"""The settings of what an experiment measures: its reward, and its metrics with their guardrails."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from polyarm import limits
from polyarm.fields import Flag, Input, MetricName, RewardValue, Seconds, WindowSeconds
from polyarm.stats.rules import CountingRules


class Measure(Input):
    """What the reward and a metric have in common."""

    name_of_default: ClassVar[str] = "a default"

    min: RewardValue | None = Field(default=0.0, description="The lowest value")
    max: RewardValue | None = Field(default=1.0, description="The highest value")
    default: RewardValue | None = Field(
        default=0.0, description="What a decision with no value is worth; null leaves it uncounted"
    )
    cap: RewardValue | None = Field(default=None, description="A larger value counts as this")

    @property
    def range(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    def rules(self, window_seconds: float) -> CountingRules:
        cap = math.inf if self.cap is None else self.cap
        return CountingRules(*self.range, default=self.default, window=window_seconds, cap=cap)

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = self.range
        if low >= high:
            raise ValueError("min must be below max")
        if (low, high) != (0, 1) and "default" not in self.model_fields_set:
            raise ValueError(
                f"a range other than 0..1 needs {self.name_of_default}, the value of a decision that gets "
                "none: 0 for revenue, or null to leave it uncounted, as for ratings"
            )
        if self.default is not None and not low <= self.default <= high:
            raise ValueError("default must lie between min and max, or be null")
        if self.cap is not None and (
            self.cap <= low or (self.default is not None and self.cap < self.default)
        ):
            raise ValueError("cap must be above min and at least the default, or be null")
        return self


class RewardSettings(Measure):
    """The range of a reward (null is unbounded), and what a decision without one is worth."""

    name_of_default: ClassVar[str] = "reward.default"

    window_seconds: WindowSeconds = Field(
        default=3600.0, description="How long a decision waits for its reward"
    )


class Guardrail(Input):
    """A limit on each arm's mean of a metric. An arm that is proved to have crossed it is stopped."""

    max: RewardValue | None = None
    min: RewardValue | None = None
    retry_after_seconds: Seconds | None = Field(
        default=None, description="A stopped arm is activated again after this long"
    )

    @property
    def side(self) -> Literal["max", "min"]:
        return "min" if self.max is None else "max"

    @property
    def limit(self) -> float:
        return float(getattr(self, self.side))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.max is None) == (self.min is None):
            raise ValueError("give either a max or a min")
        return self


class MetricSettings(Measure):
    """A number that is compared between the arms, but that the policy does not learn from."""

    better: Literal["higher", "lower"] = "higher"
    public: Flag = Field(default=False, description="Whether public keys may send it")
    guardrail: Guardrail | None = None

    @model_validator(mode="after")
    def _check_metric(self) -> Self:
        if self.public and None in (self.min, self.max):
            raise ValueError("public needs a min and a max, since anyone can send a value")
        if guardrail := self.guardrail:
            rules = self.rules(window_seconds=0)
            cannot_be_crossed = guardrail.max == rules.max_credit or guardrail.min == rules.low
            if cannot_be_crossed or not rules.low <= guardrail.limit <= rules.max_credit:
                raise ValueError(
                    f"guardrail.{guardrail.side} limits a mean, so it must lie between {rules.low:g} and "
                    f"{rules.max_credit:g}. For a rate of 2%, write 0.02"
                )
        return self


Metrics = Annotated[dict[MetricName, MetricSettings], Field(max_length=limits.METRICS)]
