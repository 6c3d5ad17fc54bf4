"""A policy as it is typed on the command line: NAME[:field=value,...]."""

import re
from typing import Any

from polyarm.errors import PolyarmError

EXAMPLE = "epsilon_greedy:epsilon=0.05,halve_after=1000"
COMMA_OUTSIDE_BRACKETS = r",(?![^\[]*\])"


def parse_policy(text: str) -> dict[str, Any]:
    """The policy as the API takes it. Only the form is checked here, not the names or the ranges."""
    name, _, settings = text.partition(":")
    if not name.strip().isidentifier():
        raise PolyarmError(f"a policy is written like {EXAMPLE}, not {text!r}")
    policy = {"name": name.strip()}
    for setting in filter(str.strip, re.split(COMMA_OUTSIDE_BRACKETS, settings)):
        field, _, value = (part.strip() for part in setting.partition("="))
        if field in policy:
            raise PolyarmError(f"the policy {text!r} gives {field} twice")
        try:
            policy[field] = _parse_value(value)
        except ValueError:
            raise PolyarmError(
                f"cannot read {setting!r} in the policy: write field=value, as in {EXAMPLE}, "
                "where a value is a number, null or a list such as [1,30]"
            ) from None
    return policy


def _parse_value(text: str) -> Any:
    if text.startswith("[") and text.endswith("]"):
        return [float(item) for item in text[1:-1].split(",")]
    return None if text == "null" else float(text)
