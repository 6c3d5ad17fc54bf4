"""Write `polyarm/schemas/settings_types.py`, from the settings that `Definition` declares.

The types are generated as source because mypy and editors cannot see a type that is built at run time, and
because the client cannot import `Definition`, whose policies need NumPy. `make settings-types` runs this.
"""

from collections.abc import Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from polyarm.schemas.experiments import Definition, changeable_fields

TARGET = Path(__file__).parents[2] / "service/polyarm/schemas/settings_types.py"
TEMPLATE = '''\
"""An experiment's settings as they appear in replies and in the Python client's keyword arguments.

Generated from `Definition` in `schemas/experiments.py`. Edit that, then run `make settings-types`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict


{nested_classes}@dataclass(slots=True)
class ExperimentDefinition:
    """An experiment's id and settings."""

    id: str
{reply_fields}


class NewSettings(TypedDict, total=False):
    """The settings that `create_experiment` takes."""

{new_fields}


class ChangedSettings(TypedDict, total=False):
    """The settings that `update_experiment` takes."""

{changed_fields}
'''
NESTED_TEMPLATE = '''\
@dataclass(slots=True)
class {name}:
    """{summary}"""

{fields}


'''


def generate() -> str:
    arguments = {name: argument_type(field.annotation) for name, field in Definition.model_fields.items()}
    nested_models = dict.fromkeys(models_within(Definition))
    return TEMPLATE.format(
        nested_classes="".join(map(nested_class, nested_models)),
        reply_fields=reply_fields(Definition),
        new_fields=field_lines({name: or_none(text) for name, text in arguments.items()}),
        changed_fields=field_lines({name: arguments[name] for name in changeable_fields(Definition)}),
    )


def nested_class(model: type[BaseModel]) -> str:
    summary = (model.__doc__ or "A group of settings.").splitlines()[0]
    return NESTED_TEMPLATE.format(name=reply_name(model), summary=summary, fields=reply_fields(model))


def reply_name(model: type[BaseModel]) -> str:
    """Name a group's dataclass: `RewardSettings` gives `RewardDefinition`, and `End` `EndDefinition`."""
    return model.__name__.removesuffix("Settings") + "Definition"


def reply_fields(model: type[BaseModel]) -> str:
    return field_lines({name: reply_type(field.annotation) for name, field in model.model_fields.items()})


def field_lines(types: dict[str, str]) -> str:
    return "\n".join(f"    {name}: {text}" for name, text in types.items())


def reply_type(annotation: Any) -> str:
    """Write a setting's type for a reply. It has no limits, since a later service may have wider ones."""
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return reply_type(members[0])
    if is_model(annotation):
        return reply_name(annotation)
    if is_choice_of_models(annotation):
        return "dict[str, Any]"
    if origin in (Union, UnionType):
        return " | ".join(map(reply_type, members))
    if origin in (dict, list):
        return f"{origin.__name__}[{', '.join(map(reply_type, members))}]"
    return simple_type(annotation)


def argument_type(annotation: Any) -> str:
    """Write a setting's type for a keyword argument, which takes a group of settings as a dict."""
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return argument_type(members[0])
    if is_model(annotation) or is_choice_of_models(annotation) or origin is dict:
        return "Mapping[str, Any]"
    if origin in (Union, UnionType):
        return " | ".join(map(argument_type, members))
    if origin is list:
        return f"list[{argument_type(members[0])}]"
    return simple_type(annotation)


def simple_type(annotation: Any) -> str:
    if annotation is NoneType:
        return "None"
    if get_origin(annotation) is Literal:
        return type(get_args(annotation)[0]).__name__  # a later service may have more values
    if annotation in (bool, float, int, str):
        return str(annotation.__name__)
    raise NotImplementedError(f"add a case for {annotation} to reply_type and argument_type")


def or_none(text: str) -> str:
    return text if text.endswith(" | None") else f"{text} | None"


def models_within(annotation: Any) -> Iterator[type[BaseModel]]:
    """Yield the groups of settings nested in a type, each before any group that holds it."""
    if is_choice_of_models(annotation):
        return
    if is_model(annotation):
        members = [field.annotation for field in annotation.model_fields.values()]
    else:
        members = list(get_args(annotation))
    for member in members:
        yield from models_within(member)
        if is_model(member):
            yield member


def is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def is_choice_of_models(annotation: Any) -> bool:
    """Whether a type is one of several models, as a policy is. The client sees it as a plain dict."""
    return get_origin(annotation) in (Union, UnionType) and all(map(is_model, get_args(annotation)))


if __name__ == "__main__":
    TARGET.write_text(generate(), encoding="utf-8")
