"""From the options of `polyarm simulate` to a checked plan."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import typer
from pydantic import ValidationError

from polyarm import limits
from polyarm.cli.parsing import parse_policy
from polyarm.cli.past_results import read_past_results
from polyarm.errors import PolyarmError
from polyarm.files.table import quoted_list
from polyarm.schemas.experiments import Definition
from polyarm.simulator import SlotArm
from polyarm.simulator.scenarios import SCENARIOS, Scenario, TrafficPattern, with_rates


class Entrant(NamedTuple):
    """A policy in the comparison, with or without its visitors' context. Each gets a row in the results."""

    policy: str  # as it was typed
    withholds_context: bool = False

    def __str__(self) -> str:
        return f"{self.policy} without context" if self.withholds_context else self.policy


@dataclass(frozen=True)
class Plan:
    """Everything that a simulation needs: what to run, with which policies, and where."""

    scenario: Scenario
    definitions: dict[str, Definition]  # by the policy's text
    seed: int
    offline: bool
    url: str | None

    @property
    def entrants(self) -> list[Entrant]:
        """The policies to compare. If visitors have a context, each policy also runs without it."""
        ways = [False, True] if self.scenario.sends_context else [False]
        return [Entrant(policy, withholds) for policy in self.definitions for withholds in ways]


def choose_scenario(name: str | None, arms: str | None, source: Path | None, columns: str | None) -> Scenario:
    """Return the named scenario, or one with the rates of --arms or --from."""
    if columns is not None and source is None:
        raise PolyarmError("--columns goes with --from FILE")
    if sum(choice is not None for choice in (name, arms, source)) > 1:
        raise PolyarmError("give only one of a scenario, --arms and --from")
    if arms is not None:
        rates = _read_rates(arms)
        return with_rates("your arms", rates)
    if source is not None:
        return with_rates(source.name, _past_rates(source, columns))
    return SCENARIOS[name or "slots"]


def _past_rates(source: Path, columns: str | None) -> list[float]:
    """Return the click rates in a file. An arm that was never shown has none, and is left out."""
    past = read_past_results(source, columns)
    rates = [result.clicks / result.impressions for result in past if result.impressions]
    if not rates:
        raise PolyarmError(f"{source}: no arm has any impressions, so there is no rate to simulate")
    if unserved := [result.arm for result in past if not result.impressions]:
        typer.echo(f"Left out, with no impressions to give a rate: {quoted_list(unserved)}.", err=True)
    return rates


def _read_rates(text: str) -> list[float]:
    try:
        rates = [float(SlotArm(float(rate)).p) for rate in text.split(",")]
    except ValueError:
        raise PolyarmError(f"--arms takes chances from 0 to 1, as in 0.3,0.5,0.9, not {text!r}") from None
    if len(rates) > limits.ARMS:
        raise PolyarmError(f"--arms takes at most {limits.ARMS:,} chances")
    return rates


def make_plan(
    scenario: Scenario,
    size: Mapping[str, int | None],
    traffic: Mapping[str, float | None],
    policies: Sequence[str] | None,
    seed: int | None,
    url: str | None,
    offline: bool,
) -> Plan:
    """Apply the options to a scenario, and check them together. An option that is None changes nothing."""
    try:
        scenario = replace(
            scenario, traffic=TrafficPattern(**dict(scenario.traffic) | _given(traffic)), **_given(size)
        )
    except ValidationError as error:
        raise PolyarmError(f"--{_first_error(error)}") from None
    if scenario.traffic.only_successes and scenario.arm is not SlotArm:
        raise PolyarmError(
            f"--only-successes needs arms that pay 1 or 0, and those of {scenario.name} do not"
        )

    definitions = {text: _define(scenario, text) for text in policies or scenario.policies}
    has_half_life = any(definition.policy.half_life_seconds for definition in definitions.values())
    needs_simulated_clock = has_half_life or dict(scenario.traffic) != dict(TrafficPattern())
    offline = offline or needs_simulated_clock
    if offline and url is not None:
        raise PolyarmError(
            "--url cannot go with --offline, nor with what implies it: clicks and the realistic scenarios, "
            "a half-life, --rate, --delay, --window or --only-successes"
        )
    return Plan(scenario, definitions, secrets.randbelow(10**9) if seed is None else seed, offline, url)


def _given(options: Mapping[str, object]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _define(scenario: Scenario, text: str) -> Definition:
    try:
        return scenario.define(parse_policy(text))
    except ValidationError as error:
        raise PolyarmError(f"the policy {text!r}: {_first_error(error)}") from None


def _first_error(error: ValidationError) -> str:
    """Word pydantic's first error for the user, as "field: message"."""
    first = error.errors()[0]
    if first["type"] == "union_tag_invalid":
        return f"its name must be one of {first['ctx']['expected_tags']}"
    message = "there is no such field" if first["type"] == "extra_forbidden" else first["msg"]
    fields = [part for part in first["loc"] if isinstance(part, str)]
    return ": ".join([*fields[-1:], message.removeprefix("Value error, ")])
