"""The body that takes decisions out of an experiment's figures."""

from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from polyarm import limits
from polyarm.fields import Description, Features, Input, Key, Time


class NewExclusion(Input):
    """A reason, and one or more conditions. A decision is excluded if it meets all of them."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"keys": ["qa-1", "qa-2"], "reason": "our own test orders"}]}
    )

    reason: Annotated[Description, Field(min_length=1)]
    keys: (
        Annotated[list[Key], Field(min_length=1, max_length=limits.EXCLUDED_KEYS, fail_fast=True)] | None
    ) = Field(default=None, description="Visitors, with their aliases")
    context: Annotated[Features, Field(min_length=1)] | None = Field(
        default=None, description="Fields that the decision's context must have, with these values"
    )
    since: Time | None = Field(default=None, description="Decisions that were made at this time or later")
    until: Time | None = Field(default=None, description="Decisions that were made before this time")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.keys or self.context or self.since or self.until):
            raise ValueError("give at least one of keys, context, since and until")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("since must be before until")
        return self
