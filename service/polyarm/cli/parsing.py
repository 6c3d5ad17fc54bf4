"""Parsing the text of options: policies, lists of fields, numbers and JSON."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import typer

from polyarm.errors import PolyarmError

COMMA_OUTSIDE_BRACKETS = r",(?![^\[]*\])"

Columns = Annotated[
    str | None,
    typer.Option(
        metavar="ARM,IMPRESSIONS,CLICKS", help="The columns of --from; without IMPRESSIONS, each row is one"
    ),
]


def parse_policy(text: str) -> dict[str, Any]:
    """Parse NAME[:field=value,...] or JSON as a policy. Only its form is checked, not names or ranges."""
    if text.lstrip().startswith("{"):
        return dict(parse_json(text))
    name, _, fields = text.partition(":")
    if not name.strip().isidentifier():
        raise PolyarmError(f"a policy is written like epsilon_greedy:epsilon=0.05, not {text!r}")
    return {"name": name.strip(), **parse_fields(fields)}


def parse_fields(text: str) -> dict[str, Any]:
    """Parse text such as "max=null,prior=[1,30]" as a dict."""
    fields = {}
    for assignment in filter(str.strip, re.split(COMMA_OUTSIDE_BRACKETS, text)):
        field, _, value = (part.strip() for part in assignment.partition("="))
        if field in fields:
            raise PolyarmError(f"{field!r} is given twice in {text!r}")
        try:
            fields[field] = _parse_value(value)
        except ValueError:
            raise PolyarmError(
                f"cannot read {assignment!r}: write field=value, where the value is a number such as 0.05, "
                "true, false, null, or a list such as [1,30]"
            ) from None
    return fields


def format_fields(fields: Mapping[str, object]) -> str:
    """Write fields in the form that `parse_fields` reads."""
    written = {name: json.dumps(value, separators=(",", ":")) for name, value in fields.items()}
    return ",".join(f"{name}={value.removesuffix('.0')}" for name, value in written.items())


def parse_number_or_null(option: str, text: str) -> float | None:
    """Parse a finite number or "null", naming `option` in any error."""
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    if text != "null":
        raise PolyarmError(f"{option} takes a number or null, not {text!r}")
    return None


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        what = repr(text[:60]) if isinstance(text, str) else "it"
        raise PolyarmError(f"{what} is not JSON, in which text needs double quotes: {error}") from None


def _parse_value(text: str) -> Any:
    if text.startswith("[") and text.endswith("]"):
        return [_parse_number(item) for item in text[1:-1].split(",")]
    return json.loads(text) if text in ("null", "true", "false") else _parse_number(text)


def _parse_number(text: str) -> float:
    return int(text) if text.strip().isdecimal() else float(text)
