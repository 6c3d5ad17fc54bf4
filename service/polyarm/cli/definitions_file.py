"""Reading and writing experiments' definitions as YAML.

YAML would read the arm `no` as false, and `1.10` as 1.1. So what a value is follows from where it stands: a
name is always text, and a payload is read by the rules of JSON.
"""

import io
import json
import re
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from polyarm.cli.decoding import as_text
from polyarm.errors import PolyarmError
from polyarm.schemas.replies import Arm, Experiment
from polyarm.schemas.settings_types import NewSettings

type Fields = dict[str, Any]
type Place = tuple[str, ...]  # the keys that lead to a value within a definition

_TEXTS = {("id",), ("description",), ("arms",), ("arms", "name")}
_JSON_WITHIN = {("arms", "payload"), ("arms", "features")}
_NULL = re.compile(r"null|Null|NULL|~|")
_JSON_VALUE = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # ten times as fast, where PyYAML was built with it


def read_definitions(path: Path) -> list[Fields]:
    """Each document of the file holds one definition or a list of them, perhaps under `experiments`."""
    try:
        with as_text(io.BytesIO(path.read_bytes())) as file:
            nodes = [node for document in yaml.compose_all(file, _Loader) for node in _listed(document)]
        definitions = [_definition(node) for node in nodes]
    except OSError as error:
        raise PolyarmError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise PolyarmError(f"{path}, line {line}: {error.problem}") from None
    except yaml.YAMLError, ValueError, RecursionError:
        raise PolyarmError(f"{path} cannot be read as YAML") from None
    if not definitions:
        raise PolyarmError(f"{path} has no experiments")
    [(id, times)] = Counter(definition["id"] for definition in definitions).most_common(1)
    if times > 1:
        raise PolyarmError(f"{path} defines {id!r} {times} times")
    return definitions


def as_yaml(experiment: Experiment) -> str:
    """A list of one definition, so that those of several experiments can be put in one file."""
    shown = asdict(experiment)
    settings = {name: shown[name] for name in NewSettings.__annotations__}
    if experiment.ended_at:  # the pin is the ending's, and no part of the definition
        settings["pinned_arm"] = None
    for measure in settings["reward"], *settings["metrics"].values():
        _drop_nulls(measure, but=("min", "max", "default"))
        _drop_nulls(measure.get("guardrail", {}))
    for group in settings["policy"], settings["end"] or {}:
        _drop_nulls(group)
    _drop_nulls(settings, but=("keep_seconds",))
    definition = {"id": experiment.id, "arms": list(map(_arm, experiment.arms)), **settings}
    return yaml.dump([definition], Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _listed(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode) and "experiments" in (fields := _fields(node)):
        if "id" in fields:
            raise _fault(node, "an experiment cannot hold `experiments`")
        node = fields["experiments"]
    if isinstance(node, yaml.ScalarNode) and not node.value:
        return []
    return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]


def _definition(node: yaml.Node) -> Fields:
    definition = _value(node, ())
    if not (isinstance(definition, dict) and isinstance(definition.get("id"), str)):
        raise _fault(node, "each experiment needs an id and arms, as in: - {id: cta, arms: [red, blue]}")
    return definition


def _value(node: yaml.Node, place: Place) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, place) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        return {key: _value(value, (*place, key)) for key, value in _fields(node).items()}
    assert isinstance(node, yaml.ScalarNode)
    text = node.value
    if node.style or place in _TEXTS:  # it has a style if it is in quotes
        return text
    if _NULL.fullmatch(text):
        return None
    if place == ("pinned_arm",):
        return text
    if _JSON_VALUE.fullmatch(text):
        return json.loads(text)
    if place[:2] in _JSON_WITHIN:
        return json.loads(text.lower()) if text in ("True", "False") else text
    is_yes_or_number = node.tag.rpartition(":")[2] in ("bool", "int", "float")  # such as `yes` or 86_400
    return yaml.safe_load(text) if is_yes_or_number else text


def _fields(node: yaml.MappingNode) -> dict[str, yaml.Node]:
    """A mapping's values by key, with those that `<<` brings in."""
    merged: dict[str, yaml.Node] = {}
    own: dict[str, yaml.Node] = {}
    for key, value in node.value:
        if key.tag == "tag:yaml.org,2002:merge":
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(source, yaml.MappingNode):
                    raise _fault(source, "<< takes a mapping")
                merged = _fields(source) | merged
        elif not isinstance(key, yaml.ScalarNode):
            raise _fault(key, "a key must be text")
        elif own.setdefault(key.value, value) is not value:
            raise _fault(key, f"{key.value!r} is given twice")
    return merged | own


def _fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _arm(arm: Arm) -> Fields | str:
    fields = {
        name: value
        for name, value in asdict(arm).items()
        if name in ("name", "payload", "features", "history", "max_share")
    }
    if not (arm.active or arm.stopped_by):
        fields["active"] = False
    _drop_nulls(fields)
    return fields if len(fields) > 1 else arm.name


def _drop_nulls(fields: Fields, but: tuple[str, ...] = ()) -> None:
    for name in [name for name, value in fields.items() if value is None and name not in but]:
        del fields[name]


class _Dumper(yaml.SafeDumper):
    """Also puts quotes around text such as 1e3, which is a number in JSON and not in YAML."""

    def choose_scalar_style(self) -> str:
        """Only double quotes keep the character U+0085, which YAML otherwise reads as a line break."""
        has_next_line = isinstance(self.event, yaml.ScalarEvent) and "\x85" in self.event.value
        return '"' if has_next_line else super().choose_scalar_style()


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(f"({_JSON_VALUE.pattern})$"), list("-0123456789")
)
