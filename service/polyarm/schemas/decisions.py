"""The bodies of select and reward."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from polyarm import limits
from polyarm.fields import Flag, Input, Name


def _flag_as_number(value: object) -> object:
    return float(value) if type(value) is bool else value


class SelectRequest(Input):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"key": "user-42", "eligible": ["red", "blue"]}, {}]}
    )

    key: Name | None = None
    eligible: Annotated[list[Name], Field(max_length=limits.ARMS, fail_fast=True)] | None = None


class RewardRequest(Input):
    """Name exactly one of `decision_id`, `key` and `arm`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"key": "user-42", "reward": 1}]})

    reward: Annotated[
        float,
        Field(strict=True),
        BeforeValidator(_flag_as_number),
        WithJsonSchema({"type": ["number", "boolean"]}),
    ]
    decision_id: str | None = None
    key: Name | None = None
    arm: Name | None = None
    replace: Flag = False

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.decision_id, self.key, self.arm).count(None) != 2:
            raise ValueError("give exactly one of decision_id, key and arm")
        if self.replace and self.arm is not None:
            raise ValueError("replace needs a decision_id or a key, to know which reward to replace")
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


class ForgetRequest(Input):
    model_config = ConfigDict(json_schema_extra={"examples": [{"key": "user-42"}]})

    key: Name
