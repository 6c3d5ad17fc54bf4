"""The bodies of select and reward, and of the calls about visitors."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from polyarm import limits
from polyarm.fields import Flag, Input, Key, KeyOrPlaceholder, Name


def _flag_as_number(value: object) -> object:
    return float(value) if type(value) is bool else value


class SelectRequest(Input):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"key": "user-42", "eligible": ["red", "blue"]}, {}]}
    )

    # A tag, since isinstance is slow on models.
    action: ClassVar[Literal["select"]] = "select"

    key: KeyOrPlaceholder | None = None
    eligible: Annotated[list[Name], Field(max_length=limits.ARMS, fail_fast=True)] | None = None


class RewardRequest(Input):
    """Name exactly one of `decision_id`, `key` and `arm`."""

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
    replace: Flag = False

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.decision_id, self.key, self.arm).count(None) != 2:
            raise ValueError("give exactly one of decision_id, key and arm")
        if self.replace and self.arm is not None:
            raise ValueError("replace needs a decision_id or a key, to know which reward to replace")
        if self.event is not None and self.arm is not None:
            raise ValueError("event needs a decision_id or a key, or a repeat could not be told as one")
        return self


class SelectItem(SelectRequest):
    model_config = ConfigDict(json_schema_extra=None)

    experiment: Name


class RewardItem(RewardRequest):
    model_config = ConfigDict(json_schema_extra=None)

    experiment: Name


# An item that does not fit its model is kept as it came, so that it can fail alone.
_OR_MALFORMED = Field(union_mode="left_to_right")


class SelectBatch(Input):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"items": [{"experiment": "cta", "key": "user-42"}]}]}
    )

    items: Annotated[list[Annotated[SelectItem | Any, _OR_MALFORMED]], Field(max_length=limits.BATCH_ITEMS)]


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
    model_config = ConfigDict(json_schema_extra={"examples": [{"key": "user-42"}]})

    key: Name
