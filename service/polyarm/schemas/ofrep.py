"""The bodies and replies of OpenFeature's Remote Evaluation Protocol, version 0.3."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from polyarm import limits
from polyarm.fields import KeyOrPlaceholder, Name, is_packed
from polyarm.schemas.decisions import SelectRequest

BULK_EXPERIMENTS = 100
BYTES_PER_NUMBER = 6  # of a stored vector, rounded up

ErrorCode = Literal["FLAG_NOT_FOUND", "PARSE_ERROR", "TARGETING_KEY_MISSING", "INVALID_CONTEXT", "GENERAL"]


class FlagSelect(SelectRequest):
    is_flag: ClassVar[bool] = True


class EvaluationContext(BaseModel):
    """A visitor's key, with any other attributes as the context."""

    model_config = ConfigDict(extra="allow")

    targetingKey: KeyOrPlaceholder | None = None  # noqa: N815
    experiments: Annotated[Any, Field(description="Only the bulk call reads it")] = None

    def as_select(self, model: type[FlagSelect], room: int = limits.CONTEXT_BYTES) -> SelectRequest:
        """Turn this into a select, dropping any attributes that do not fit in `room` bytes.

        An application shares its attributes among all its flags, so none of them may make a select fail.
        """
        context = _within_limits(dict(_flattened(self.model_extra)), room) if self.model_extra else None
        return model(key=self.targetingKey, context=context or None)


class BulkContext(EvaluationContext):
    """A visitor's key and attributes, with the experiments to select in."""

    experiments: Annotated[
        list[Name], Field(max_length=BULK_EXPERIMENTS, description="The experiments to show")
    ] = []


class EvaluationRequest(BaseModel):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"context": {"targetingKey": "user-42", "device": "ios"}}]}
    )

    context: EvaluationContext = Field(default_factory=EvaluationContext)


class BulkEvaluationRequest(BaseModel):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"context": {"targetingKey": "user-42", "experiments": ["cta"]}}]}
    )

    context: BulkContext = Field(default_factory=BulkContext)


@dataclass(slots=True)
class FlagMetadata:
    decision_id: str


@dataclass(slots=True)
class Evaluated:
    """A flag's result: `variant` is the arm, and `value` is its payload, or else its name."""

    key: str
    value: Any
    variant: str
    reason: Literal["SPLIT", "STATIC"]
    metadata: FlagMetadata


@dataclass(slots=True)
class EvaluationFailure:
    errorCode: ErrorCode  # noqa: N815
    errorDetails: str  # noqa: N815


@dataclass(slots=True)
class FlagFailure(EvaluationFailure):
    key: str


@dataclass(slots=True)
class Flags:
    flags: list[Evaluated | FlagFailure]


def _flattened(attributes: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield attributes as context fields, with dotted names for nested ones: `user.plan`."""
    for name, value in attributes.items():
        if type(value) is dict:
            if len(prefix) + len(name) < limits.NAME_LENGTH:  # bounds the prefix that each field repeats
                yield from _flattened(value, f"{prefix}{name}.")
        elif is_packed(value) and all(type(item) in (int, float) for item in value):
            yield prefix + name, value
        elif type(value) is list:
            yield prefix + name, [_as_text(item) for item in value if isinstance(item, str | int | float)]
        elif type(value) is not float or math.isfinite(value):
            yield prefix + name, value


def _as_text(item: str | float) -> str:
    return item if isinstance(item, str) else to_json(item).decode()


def _stored_size(name: str, value: object) -> int:
    if is_packed(value):
        return len(to_json({name: None})) + len(value) * BYTES_PER_NUMBER
    return len(to_json({name: value}))


def _within_limits(context: dict[str, Any], room: int) -> dict[str, Any]:
    """Drop the largest fields until the context fits, since a plan or a country says more than a token."""
    has_vectors = any(map(is_packed, context.values()))  # whose JSON does not tell their stored size
    if not has_vectors and len(context) <= limits.CONTEXT_FIELDS and len(to_json(context)) <= room:
        return context
    smallest_first = sorted((_stored_size(name, value), name) for name, value in context.items())
    kept: set[str] = set()
    for size, name in smallest_first:
        if size > room or len(kept) == limits.CONTEXT_FIELDS:
            break
        kept.add(name)
        room -= size
    return {name: value for name, value in context.items() if name in kept}
