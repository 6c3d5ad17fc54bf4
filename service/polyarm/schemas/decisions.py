"""The bodies of select, rank and reward, and of the calls about visitors."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from polyarm import limits
from polyarm.fields import Context, Flag, Input, Key, KeyOrPlaceholder, MetricName, Name


def _flag_as_number(value: object) -> object:
    return float(value) if type(value) is bool else value


class ServingRequest(Input):
    """The base of select, rank and reward requests."""

    # Whether it was made with a public key. Such a request reaches only public experiments.
    is_public: ClassVar[bool] = False
    is_flag: ClassVar[bool] = False  # whether it came through OpenFeature


class Visit(ServingRequest):
    """What a select and a rank share: who the visitor is, and which arms may be shown."""

    # Code tells requests apart by this, since isinstance is slow on pydantic models.
    action: ClassVar[Literal["select", "rank"]]

    key: KeyOrPlaceholder | None = None
    eligible: Annotated[list[Name], Field(max_length=limits.ARMS, fail_fast=True)] | None = None
    context: Annotated[Context | None, Field(description="What is known about the visitor")] = None


class SelectRequest(Visit):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"key": "user-42", "eligible": ["red", "blue"]}, {}]}
    )

    action: ClassVar[Literal["select"]] = "select"


class RankRequest(Visit):
    model_config = ConfigDict(json_schema_extra={"examples": [{"key": "user-42", "count": 2}]})

    action: ClassVar[Literal["rank"]] = "rank"

    count: Annotated[int, Field(strict=True, ge=1, le=limits.RANKED)]


class RewardRequest(ServingRequest):
    """A reward for one decision.

    Name one of `decision_id`, `key` and `arm`; or, for an item of a ranked list, `key` and `arm`.
    """

    model_config = ConfigDict(json_schema_extra={"examples": [{"key": "user-42", "reward": 1}]})

    action: ClassVar[Literal["reward"]] = "reward"

    reward: Annotated[
        float,
        Field(strict=True),
        BeforeValidator(_flag_as_number),
        WithJsonSchema({"type": ["number", "boolean"]}),
    ]
    decision_id: str | None = None
    key: Key | None = None
    arm: Name | None = None
    event: Annotated[Name | None, Field(description="A decision's reward is the sum of its events")] = None
    metric: Annotated[MetricName | None, Field(description="Record this metric, and not the reward")] = None
    replace: Flag = False
    once: Annotated[
        Flag, Field(description="Count a guarded metric's value once for the visitor, not for each decision")
    ] = False

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.decision_id is None) == (self.key is None and self.arm is None):
            raise ValueError("give exactly one of decision_id, key and arm, or key and arm together")
        if self.arm is None or self.key is not None:
            return self
        if self.replace:
            raise ValueError("replace needs a decision_id or a key, to know which reward to replace")
        if self.event is not None:
            raise ValueError("event needs a decision_id or a key, or a repeat could not be told as one")
        if self.metric is not None:
            raise ValueError("metric needs a decision_id or a key, or a repeat could not be told as one")
        return self


class SelectItem(SelectRequest):
    """A select in a batch."""

    model_config = ConfigDict(json_schema_extra=None)

    experiment: Name


class RankItem(RankRequest):
    """A rank in a batch."""

    model_config = ConfigDict(json_schema_extra=None)

    experiment: Name


class RewardItem(RewardRequest):
    """A reward in a batch."""

    model_config = ConfigDict(json_schema_extra=None)

    experiment: Name


# An invalid item is kept as it came, so that it fails alone and the rest of the batch goes on.
_OR_MALFORMED = Field(union_mode="left_to_right")


class SelectBatch(Input):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"items": [{"experiment": "cta", "key": "user-42"}]}]}
    )

    items: Annotated[list[Annotated[SelectItem | Any, _OR_MALFORMED]], Field(max_length=limits.BATCH_ITEMS)]


class RankBatch(Input):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"items": [{"experiment": "cta", "count": 2}]}]}
    )

    items: Annotated[list[Annotated[RankItem | Any, _OR_MALFORMED]], Field(max_length=limits.BATCH_ITEMS)]


class RewardBatch(Input):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"items": [{"experiment": "cta", "key": "user-42", "reward": 1}]}]}
    )

    items: Annotated[list[Annotated[RewardItem | Any, _OR_MALFORMED]], Field(max_length=limits.BATCH_ITEMS)]


class AliasRequest(Input):
    """Two keys that belong to one visitor."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"key": "anon-1", "as": "user-42"}]})

    key: Key
    alias: Annotated[Key, Field(alias="as")]


class AliasBatch(Input):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"items": [{"key": "anon-1", "as": "user-42"}]}]}
    )

    items: Annotated[list[Annotated[AliasRequest | Any, _OR_MALFORMED]], Field(max_length=limits.BATCH_ITEMS)]


class ForgetRequest(Input):
    """A key of the visitor to erase from every log."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"key": "user-42"}]})

    key: Name
