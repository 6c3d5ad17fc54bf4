"""The value types that request bodies are made of."""

import math
import re
import unicodedata
from datetime import UTC, datetime
from typing import Annotated, Any, TypeIs

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    StrictFloat,
    StrictInt,
    WithJsonSchema,
)
from pydantic_core import CoreSchema, core_schema, to_json

from polyarm import limits

NO_CONTROL_CHARACTERS = r"^[^\x00-\x1f\x7f-\x9f]*$"
NO_NUL = r"^[^\x00]*$"
ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"

# What programs write when they turn a missing id into text. Each is read as NO_KEY, since visitors
# would otherwise share one decision.
PLACEHOLDERS = frozenset(["", "undefined", "null", "None", "nil", "NaN", "[object Object]"])
NO_KEY = ""

_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0\u2800"  # the Hangul fillers, and Braille without dots


class Input(BaseModel):
    """The base of request bodies. Unknown fields are refused, so that a misspelling is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def _integer_as_digits(value: object) -> object:
    return str(value) if type(value) is int else value


def is_placeholder(key: object) -> bool:
    """Whether a key is blank, or text such as "undefined" that means the visitor's id was missing."""
    return type(key) is str and key.strip() in PLACEHOLDERS


def _as_key(value: object) -> object:
    return NO_KEY if is_placeholder(value) else _integer_as_digits(value)


def _refuse_placeholder(key: str) -> str:
    if key == NO_KEY:
        raise ValueError("this is blank, or like 'undefined' or 'null': the visitor's id was missing")
    return key


def looks(name: str) -> str:
    """Normalise a name, so that two names that look the same to a person compare equal.

    This collapses spacing, drops invisible characters, and encodes accents in one way.
    """
    visible = "".join(letter for letter in name if unicodedata.category(letter) != "Cf")
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def is_invisible(name: str) -> bool:
    """Whether a name would show as nothing at all."""
    return all(
        letter in _BLANK_LETTERS or unicodedata.category(letter) in ("Mn", "Zs") for letter in looks(name)
    )


def _usable_in_a_path(name: str) -> str:
    if name in (".", ".."):
        raise ValueError("an arm cannot be named '.' or '..', which URLs drop from a path")
    return name


def _check_nesting(value: object, levels_left: int) -> None:
    if isinstance(value, list | dict):
        if levels_left == 0:
            raise ValueError(f"a payload may be nested at most {limits.PAYLOAD_DEPTH} levels deep")
        for child in value.values() if isinstance(value, dict) else value:
            _check_nesting(child, levels_left - 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a payload cannot hold NaN or an infinite number")


def _within_payload_limits(payload: object) -> object:
    if len(to_json(payload)) > limits.PAYLOAD_BYTES:
        raise ValueError(f"a payload may take at most {limits.PAYLOAD_BYTES:,} bytes as JSON")
    _check_nesting(payload, limits.PAYLOAD_DEPTH)
    return payload


def is_packed(value: object) -> TypeIs[list[float]]:
    """Whether a context's value is stored as 32-bit floats. Short lists and whole numbers stay exact."""
    return type(value) is list and len(value) > limits.SHORT_LIST and float in map(type, value)


def _within_size_limit(fields: dict[str, Any]) -> dict[str, Any]:
    if len(to_json(fields)) > limits.CONTEXT_BYTES:
        raise ValueError(f"this may take at most {limits.CONTEXT_BYTES:,} bytes as JSON")
    return fields


def _within_context_limits(context: dict[str, Any]) -> dict[str, Any]:
    """Vectors have a limit of their own, and do not count towards that on the size."""
    if list not in map(type, context.values()):
        return _within_size_limit(context)
    if sum(len(value) for value in context.values() if is_packed(value)) > limits.VECTOR_NUMBERS:
        raise ValueError(f"its vectors may have at most {limits.VECTOR_NUMBERS:,} numbers in all")
    _within_size_limit({field: None if is_packed(value) else value for field, value in context.items()})
    return context


def well_formed(value: Any) -> Any:
    """Replace each lone surrogate by U+FFFD. JavaScript leaves one where it cuts through an emoji."""
    if isinstance(value, str):
        return (
            value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )
    if isinstance(value, dict):
        return {well_formed(name): well_formed(item) for name, item in value.items()}
    return list(map(well_formed, value)) if isinstance(value, list) else value


def _refuse_bare_number(time: object) -> object:
    """Pydantic would read 20300131 as seconds since 1970."""
    if type(time) in (int, float) or (type(time) is str and re.fullmatch(r"\s*[-+]?[0-9.]+\s*", time)):
        raise ValueError("write a time like 2030-01-31, or 2030-01-31T09:00:00Z")
    return time


def _in_utc(time: datetime) -> datetime:
    """A time without an offset, or a date alone, is taken to be in UTC."""
    if not 1970 <= time.year < 9999:
        raise ValueError("a time must lie between the years 1970 and 9998")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _with_one_error(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    """Give one error for a bad context value, where a union would give one for each of its members."""
    message = "a value must be text, a flag, a number, null, a list of text or a list of numbers"
    return core_schema.custom_error_schema(handler(source), "context_value", custom_error_message=message)


Flag = Annotated[bool, Field(strict=True)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Probability = Annotated[Number, Field(ge=0, le=1)]
RewardValue = Annotated[Number, Field(ge=-limits.REWARD_SIZE, le=limits.REWARD_SIZE)]
WindowSeconds = Annotated[Number, Field(ge=limits.SHORTEST_WINDOW_SECONDS, le=limits.LONGEST_WINDOW_SECONDS)]
Seconds = Annotated[Number, Field(ge=1, le=limits.LONGEST_LIFE_SECONDS)]
DecisionCount = Annotated[int, Field(strict=True, ge=1, le=limits.HISTORY_COUNT)]
Time = Annotated[datetime, BeforeValidator(_refuse_bare_number), AfterValidator(_in_utc)]
Seed = Annotated[int, Field(strict=True, ge=-(2**63), lt=2**64)]

ExperimentId = Annotated[
    str, Field(max_length=limits.ID_LENGTH, pattern=ID_PATTERN), BeforeValidator(_integer_as_digits)
]
Name = Annotated[
    str,
    Field(min_length=1, max_length=limits.NAME_LENGTH, pattern=NO_CONTROL_CHARACTERS),
    BeforeValidator(_integer_as_digits),
    WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": limits.NAME_LENGTH}),
]
KeyOrPlaceholder = Annotated[
    str,
    Field(max_length=limits.NAME_LENGTH, pattern=NO_CONTROL_CHARACTERS),
    BeforeValidator(_as_key),
    WithJsonSchema({"type": ["string", "integer"], "maxLength": limits.NAME_LENGTH}),
]
Key = Annotated[KeyOrPlaceholder, AfterValidator(_refuse_placeholder)]
ArmName = Annotated[Name, AfterValidator(_usable_in_a_path)]
MetricName = Annotated[str, Field(min_length=1, max_length=limits.ID_LENGTH, pattern=NO_CONTROL_CHARACTERS)]
Description = Annotated[str, Field(max_length=limits.DESCRIPTION_LENGTH, pattern=NO_NUL)]
Payload = Annotated[Any, AfterValidator(_within_payload_limits)]
_Texts = Annotated[list[str], Field(fail_fast=True)]
_Numbers = Annotated[list[StrictInt | StrictFloat], Field(fail_fast=True)]
ContextValue = Annotated[
    str | bool | int | float | _Texts | _Numbers | None, GetPydanticSchema(_with_one_error)
]
_Fields = Annotated[dict[str, ContextValue], Field(max_length=limits.CONTEXT_FIELDS)]
Context = Annotated[_Fields, AfterValidator(_within_context_limits)]
Features = Annotated[_Fields, AfterValidator(_within_size_limit)]
