"""A policy written as rules, and a check for typos in them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, NamedTuple

from pydantic import Field, GetPydanticSchema, TypeAdapter, ValidationError
from pydantic_core import core_schema

from polyarm.errors import PolyarmError
from polyarm.fields import Flag, Input, Name, Number
from polyarm.files.table import quoted_list

MOST_RULES = 10_000
MOST_VALUES_KEPT = 1_000
CONDITION_FORMS = 'must be a value, a list of values, or a range such as {"at_least": 50, "below": 100}'

Value = Flag | Annotated[int, Field(strict=True)] | Number | str | None


class Range(Input):
    at_least: Number = -float("inf")
    below: Number = float("inf")


Condition = Annotated[
    Value | list[Value] | Range,
    GetPydanticSchema(
        lambda source, handler: core_schema.custom_error_schema(
            handler(source), "condition", custom_error_message=CONDITION_FORMS
        )
    ),
]


class Rule(Input):
    when: dict[str, Condition] = Field(default_factory=dict)
    arm: Name


_rule_list = TypeAdapter[list[Rule]](Annotated[list[Rule], Field(min_length=1, max_length=MOST_RULES)])


class Rules:
    """A policy such as `[{"when": {"device": "ios"}, "arm": "b"}, {"arm": "a"}]`. The first match wins."""

    def __init__(self, rules: Sequence[Mapping[str, Any]]) -> None:
        try:
            self.rules = _rule_list.validate_python(rules)
        except ValidationError as error:
            first = error.errors()[0]
            match first["loc"]:
                case int(index), *fields:
                    place = ", ".join([f"rule {index + 1}", *map(repr, fields)])
                case _:
                    place = "the rules"
            example = '[{"when": {"device": "ios"}, "arm": "b"}, {"arm": "a"}]'
            raise PolyarmError(f"{place}: {first['msg']}. Rules look like {example}") from None

    def __call__(self, context: Mapping[str, Any]) -> Iterator[str]:
        """Yield the arm of every matching rule, so that an ineligible arm gives way to the next."""
        for rule in self.rules:
            if all(_matches(context.get(field), condition) for field, condition in rule.when.items()):
                yield rule.arm


def _matches(value: object, condition: Any) -> bool:
    """Whether a context's value meets a condition. If the value is a list, any of its items may meet it."""
    if isinstance(value, list):
        return any(_matches(item, condition) for item in value)
    if type(condition) is Range:
        return isinstance(value, int | float) and condition.at_least <= value < condition.below
    return value in condition if isinstance(condition, list) else value == condition


class _UnmetCondition(NamedTuple):
    rule_number: int
    field: str
    condition: object  # one value or range; a list of values gives an entry for each


class TypoChecker:
    """Compares the rules with the log, to find misspelt arms, fields and values.

    A misspelt rule would never match, and the rules after it would silently be evaluated in its place.
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules.rules
        self._unmet = [
            _UnmetCondition(number, field, single)
            for number, rule in enumerate(self._rules, start=1)
            for field, condition in rule.when.items()
            for single in (condition if isinstance(condition, list) else [condition])
        ]
        self._values: dict[str, set[object]] = {unmet.field: set() for unmet in self._unmet}
        self._fields: set[str] = set()

    def read(self, context: Mapping[str, Any]) -> None:
        """Note a context's fields and values, and the conditions that they meet."""
        if len(self._fields) < MOST_VALUES_KEPT:
            self._fields.update(context)
        for field, seen in self._values.items():
            value = context.get(field)
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, dict | list) or item in seen:
                    continue
                self._unmet = [
                    unmet
                    for unmet in self._unmet
                    if not (unmet.field == field and _matches(item, unmet.condition))
                ]
                if len(seen) < MOST_VALUES_KEPT:
                    seen.add(item)

    def check(self, arms: Collection[str]) -> list[str]:
        """Return a note for each condition that no decision met. Raise if anything looks like a typo."""
        for number, rule in enumerate(self._rules, start=1):
            place = f"rule {number}: " if rule.when or len(self._rules) > 1 else ""
            if rule.arm not in arms:
                raise PolyarmError(f"{place}the log never shows {describe_unknown('arm', rule.arm, arms)}")
            for field in rule.when:
                if self._values[field] <= {None}:
                    raise PolyarmError(
                        f"{place}no context has {describe_unknown('field', field, self._fields - {field})}"
                    )
        notes = []
        for number, field, condition in self._unmet:
            seen = self._values[field] - {None}
            if type(condition) is Range:
                if not any(isinstance(value, int | float) for value in seen):
                    raise PolyarmError(f"rule {number}: {field!r} is never a number, so it has no range")
            elif (meant := _closest_match(condition, seen)) is not None:
                raise PolyarmError(
                    f"rule {number}: {field!r} is never {condition!r}; did you mean {meant!r}?"
                )
            notes.append(f"Rule {number}: no decision has {field!r} as {condition!r}.")
        return notes


def describe_unknown(kind: str, name: str, known: Collection[str]) -> str:
    """Name an unknown arm or field for a message, with the closest known one or else all of them."""
    if (meant := _closest_match(name, known)) is not None:
        return f"the {kind} {name!r}; did you mean {meant!r}?"
    others = f"there are only {quoted_list(sorted(known))}" if known else "there are none"
    return f"the {kind} {name!r}; {others}"


def _closest_match(value: object, known: Collection[object]) -> object:
    """Return the known value that `value` may be a typo for, or None.

    Values with digits match only if they differ in nothing but case or type, since 100 is no typo for 1000.
    """
    by_spelling = {str(each).casefold(): each for each in known}
    spelling = str(value).casefold()
    likeness = 1 if any(map(str.isdigit, spelling)) else 0.8
    matches = get_close_matches(spelling, by_spelling, n=1, cutoff=likeness)
    return by_spelling[matches[0]] if matches else None
