"""The format of the keys file, which POLYARM_KEYS_FILE names.

Any text in the file may be a key that is in the wrong place. So an error gives a line and a rule, and quotes
neither the file nor the YAML parser's message, which would.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import cast, get_args

import yaml

from polyarm import limits
from polyarm.errors import PolyarmError
from polyarm.experiments.revising import SERVICE
from polyarm.fields import is_placeholder
from polyarm.schemas.replies import Role
from polyarm.scope import Scope
from polyarm.settings import PUBLIC_KEY_PATTERN, PUBLIC_KEY_RULE

_REQUIRED_FIELDS = ("name", "role", "key")
_FIELDS = (*_REQUIRED_FIELDS, "experiments")
_EXAMPLE = "- {name: cms, role: admin, key: KEY}"


@dataclass(frozen=True)
class ListedKey:
    """An entry of the keys file."""

    name: str
    role: Role
    key: str = field(repr=False)
    scope: Scope | None  # None if it reaches every experiment


class KeysFileError(PolyarmError):
    """The keys file cannot be used."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f"POLYARM_KEYS_FILE{f', line {line}' if line else ''}: {problem}")


def parse(content: bytes, keys_in_variables: Collection[str]) -> list[ListedKey]:
    """Read the file's entries, or raise KeysFileError. An empty file has none."""
    document = _compose(content)
    if document is None or document.value == "":  # nothing but comments, or a bare "---"
        return []
    if not isinstance(document, yaml.SequenceNode):
        raise _fault(document, f"the file must be a list, with entries like {_EXAMPLE}")
    entries: dict[str, ListedKey] = {}
    for node in document.value:
        entry = _entry(node)
        if entry.key in entries:
            raise _fault(node, "an earlier entry has the same key")
        if entry.key in keys_in_variables:
            raise _fault(node, "this key is also in one of the key variables; keep it in one place")
        entries[entry.key] = entry
    return list(entries.values())


def _compose(content: bytes) -> yaml.Node | None:
    """Parse YAML into nodes, which keep their lines, any repeated fields, and `no` or `0123` as written."""
    try:
        return yaml.compose(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed further on, and the context is where it was opened.
        mark = error.context_mark or error.problem_mark
        problem = "the YAML is not valid from here on; check the quotes, brackets and indentation"
        raise KeysFileError(problem, mark.line + 1 if mark else None) from None
    except yaml.YAMLError, ValueError, OverflowError, RecursionError:
        raise KeysFileError("this is not a YAML file in UTF-8") from None


def _entry(node: yaml.Node) -> ListedKey:
    fields = _fields(node)
    role = _role(fields["role"])
    scope = _scope(fields["experiments"]) if "experiments" in fields else None
    return ListedKey(_name(fields["name"]), role, _key(fields["key"], role), scope)


def _fields(node: yaml.Node) -> dict[str, yaml.Node]:
    """An entry's fields. None is ever ignored, since a misspelt `experiments` would lift a key's limit."""
    if not isinstance(node, yaml.MappingNode):
        raise _fault(node, f"an entry must be like {_EXAMPLE}")
    fields = {}
    for label, value in node.value:
        if label.value not in _FIELDS:
            raise _fault(label, f"there is no such field; an entry has {', '.join(_FIELDS)}")
        if label.value in fields:
            raise _fault(label, f"this entry has {label.value} twice; start each entry with '-'")
        fields[label.value] = value
    for name in _REQUIRED_FIELDS:
        if name not in fields:
            raise _fault(node, f"this entry has no {name}")
    return fields


def _name(node: yaml.Node) -> str:
    name = _text(node, "name")
    if len(name) > limits.NAME_LENGTH or not name.isprintable():
        raise _fault(node, f"name must be one line of at most {limits.NAME_LENGTH} characters")
    if name == SERVICE.name:
        raise _fault(node, "revisions show this name for the service's own changes; choose another")
    return name


def _role(node: yaml.Node) -> Role:
    if (role := _text(node, "role")) not in get_args(Role):
        raise _fault(node, f"role must be one of {', '.join(get_args(Role))}")
    return cast(Role, role)


def _key(node: yaml.Node, role: Role) -> str:
    key = _text(node, "key")
    if is_placeholder(key) or key == "~":  # what a template leaves for a secret that it did not find
        raise _fault(node, "key is a word that stands for a missing value, and anyone could guess it")
    if not (key.isascii() and key.isprintable()):
        raise _fault(node, "key must be one line of ASCII, to fit in a header")
    if role == "public" and not re.fullmatch(PUBLIC_KEY_PATTERN, key):
        raise _fault(node, PUBLIC_KEY_RULE)
    return key


def _scope(node: yaml.Node) -> Scope:
    patterns = []
    for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        if not re.fullmatch(r"[A-Za-z0-9._*-]+", pattern := _text(item, "experiments")):
            raise _fault(item, 'experiments must be an id, a pattern like "news-*", or a list of those')
        patterns.append(pattern)
    return Scope(patterns)


def _text(node: yaml.Node, field_name: str) -> str:
    if not (isinstance(node, yaml.ScalarNode) and node.value.strip()):
        raise _fault(node, f"{field_name} must be text that is not blank; try it in quotes")
    return cast(str, node.value.strip())


def _fault(node: yaml.Node, problem: str) -> KeysFileError:
    return KeysFileError(problem, node.start_mark.line + 1)
