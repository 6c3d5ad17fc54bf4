"""An experiment's settings on the command line: how each is typed, parsed and shown."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any

import typer

from polyarm.cli.parsing import format_fields, parse_fields, parse_json, parse_number_or_null, parse_policy
lazy from polyarm import EndDefinition, Experiment, MetricDefinition, RewardDefinition

type Command = Callable[..., None]


@dataclass(frozen=True)
class Setting:
    """A setting's option in `experiments create` and `update`, and its line in `experiments show`."""

    label: str
    option: Any  # a `typer.Option`
    option_type: type = str
    parse: Callable[[Any], object] = lambda value: value  # from the option's value to the API's
    show: Callable[[Any], str] = str  # from the reply's value to text; empty text hides the line
    changeable: bool = True


def _show_policy(policy: dict[str, Any]) -> str:
    fields = {name: value for name, value in policy.items() if name != "name" and value is not None}
    return f"{policy['name']}:{format_fields(fields)}"


def _show_reward(reward: RewardDefinition) -> str:
    fields = asdict(reward)
    if reward.cap is None:
        del fields["cap"]
    return format_fields(fields)


def _show_metrics(metrics: dict[str, MetricDefinition]) -> str:
    def details(metric: MetricDefinition) -> str:
        limits = asdict(metric.guardrail) if metric.guardrail else {}
        guardrail = format_fields({name: value for name, value in limits.items() if value is not None})
        return f"{metric.better} is better" + (f"; guardrail {guardrail}" if guardrail else "")

    return ", ".join(f"{name} ({details(metric)})" for name, metric in metrics.items())


def _show_end(end: EndDefinition) -> str:
    return format_fields({name: value for name, value in asdict(end).items() if value})


# By the setting's name in the API, which also names its option. `pinned_arm` has `pin` and `unpin` instead.
SETTINGS = {
    "description": Setting(
        label="Description",
        option=typer.Option(metavar="TEXT", help="A note for people"),
    ),
    "policy": Setting(
        label="Policy",
        option=typer.Option(metavar="NAME[:FIELDS]", help="Such as med, or epsilon_greedy:epsilon=0.05"),
        parse=parse_policy,
        show=_show_policy,
    ),
    "reward": Setting(
        label="Reward",
        option=typer.Option(
            metavar="FIELDS", help="Any of min=0,max=1,default=0,window_seconds=3600,cap=null"
        ),
        parse=parse_fields,
        show=_show_reward,
    ),
    "metrics": Setting(
        label="Metrics",
        option=typer.Option(
            metavar="JSON", help='Such as {"errors": {"better": "lower", "guardrail": {"max": 0.02}}}'
        ),
        parse=parse_json,
        show=_show_metrics,
    ),
    "end": Setting(
        label="End",
        option=typer.Option(
            metavar="FIELDS", help="Any of on_winner=true,after_seconds=14400,after_decisions=500; or null"
        ),
        parse=lambda text: None if text == "null" else parse_fields(text),
        show=_show_end,
    ),
    "keep_seconds": Setting(
        label="Keep",
        option=typer.Option(metavar="SECONDS", help="Older decisions leave the log; null keeps them all"),
        parse=partial(parse_number_or_null, "--keep-seconds"),
        show=lambda seconds: f"{seconds:,.15g} seconds",
    ),
    "public": Setting(
        label="Public",
        option=typer.Option("--public/--private", help="Whether public keys may reach it"),
        option_type=bool,
        show=lambda is_public: "yes" if is_public else "",
    ),
    "seed": Setting(
        label="Seed",
        option=typer.Option(help="For tests: makes the draws repeatable"),
        option_type=int,
        changeable=False,
    ),
}
CHANGEABLE_SETTINGS = {name: setting for name, setting in SETTINGS.items() if setting.changeable}


def with_options_for(settings: Mapping[str, Setting]) -> Callable[[Command], Command]:
    """Give a command an option for each setting. Their values arrive in its `**options`.

    Typer reads a command's options from its signature, so they are added there. In --help they come before
    the command's keyword-only options.
    """
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[setting.option_type | None, setting.option],
        )
        for name, setting in settings.items()
    ]

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters.values()
        before = [parameter for parameter in own if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
        after = [parameter for parameter in own if parameter.kind is parameter.KEYWORD_ONLY]
        command.__signature__ = inspect.Signature([*before, *added, *after])  # type: ignore[attr-defined]
        return command

    return decorate


def parse_settings(options: Mapping[str, object]) -> dict[str, Any]:
    """Return the settings whose options were given, as the API takes them."""
    return {name: SETTINGS[name].parse(value) for name, value in options.items() if value is not None}


def show_settings(experiment: Experiment) -> dict[str, str]:
    """Return the text of each setting that is not null, by its label."""
    return {
        setting.label: setting.show(value)
        for name, setting in SETTINGS.items()
        if (value := getattr(experiment, name)) is not None
    }
