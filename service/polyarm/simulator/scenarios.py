"""Scenarios, which describe a bandit problem, and the built-in ones that docs/cli.md lists."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator
from pydantic import Field

from polyarm.fields import Input, Number, WindowSeconds
from polyarm.schemas.experiments import Definition
from polyarm.simulator.arms import GaussianArm, SimulatedArm, SlotArm
from polyarm.simulator.stories import ArmHours, Story, season
from polyarm.stats.arrays import Array
from polyarm.stats.policies import Policy
from polyarm.stats.policies.base import ValuePolicy

# Moves the true values in place after each batch, given the steps done so far and those in the batch.
type Change = Callable[[Array, int, int, Generator], None]


class TrafficPattern(Input):
    """When decisions are made and how their outcomes are reported. Times are in seconds."""

    rate: Annotated[Number, Field(ge=1e-6, le=1e9)] = 1.0  # decisions per second
    delay: Annotated[Number, Field(ge=0, le=1e9)] = 0.0  # the mean of an exponential distribution
    window: WindowSeconds = 3600.0
    only_successes: bool = False  # a reward of 0 is never reported

    @property
    def waits(self) -> bool:
        """Whether a decision can still be pending when the next is made."""
        return self.delay > 0 or self.only_successes


@dataclass(frozen=True)
class Scenario:
    """A bandit problem to simulate: its arms, its traffic, and how long and how often it is played."""

    name: str
    arms: int
    values: Callable[[Generator, tuple[int, int]], Array]  # the true mean rewards, by arm and run
    runs: int = 200
    steps: int = 1000  # decisions in each run
    refresh_every: int = 1  # decisions that are made together, from one set of probabilities
    arm: Callable[..., SimulatedArm] = SlotArm  # makes an arm from its true mean
    reward_range: tuple[float | None, float | None] = (0, 1)
    reward_default: float | None = None
    change: Change | None = None
    traffic: TrafficPattern = field(default_factory=TrafficPattern)
    follow_changes: bool = True  # for a policy that does not say
    story: Story | None = None  # a scenario with a story is played by the realistic runner
    policies: tuple[str, ...] = ("epsilon_greedy:epsilon=0.1",)  # compared if the user names none

    def batches(self) -> Iterator[int]:
        """The size of each batch of decisions in a run: `refresh_every`, and then any remainder."""
        whole, rest = divmod(self.steps, self.refresh_every)
        return chain(repeat(self.refresh_every, whole), repeat(rest, rest > 0))

    @property
    def sends_context(self) -> bool:
        return bool(self.story and self.story.sends_context)

    def without_context(self) -> Scenario:
        """The same scenario with the same visitors, but their contexts are not sent to the service."""
        return replace(self, story=self.story and replace(self.story, sends_context=False))

    def define(self, policy: Policy | dict[str, Any]) -> Definition:
        """An experiment's settings for this scenario and a policy, checked as the service would check them.

        As in Sutton and Barto's textbook, `initial_value` is 0 unless the policy gives one.
        """
        reward = {
            "min": self.reward_range[0],
            "max": self.reward_range[1],
            "default": 0 if self.traffic.only_successes else self.reward_default,
            "window_seconds": self.traffic.window,
        }
        definition = Definition.model_validate({"policy": policy, "reward": reward})
        chosen = definition.policy
        defaults: dict[str, object] = {} if self.follow_changes else {"follow_changes": False}
        if isinstance(chosen, ValuePolicy):
            defaults["initial_value"] = 0.0
        unsaid = {name: value for name, value in defaults.items() if name not in chosen.model_fields_set}
        return definition.model_copy(update={"policy": chosen.model_copy(update=unsaid)})


def with_rates(name: str, rates: Sequence[float], **settings: Any) -> Scenario:
    """A scenario of slot machines that pay with the same probabilities in every run."""
    return Scenario(name, len(rates), lambda _, shape: np.outer(rates, np.ones(shape[1])), **settings)


def _random_walk(values: Array, done: int, steps: int, random: Generator) -> None:
    values += random.normal(0, 0.01 * steps**0.5, values.shape)


def failure(arm: int, steps: range, factor: float = 0.0) -> Change:
    """During these steps, the arm pays only `factor` times as much. Afterwards it is as good as before."""
    healthy = np.zeros(0)

    def change(values: Array, done: int, batch: int, _: Generator) -> None:
        nonlocal healthy
        if done - batch < steps.start <= done:
            healthy = values[arm].copy()
            values[arm] *= factor
        if done - batch < steps.stop <= done:
            values[arm] = healthy

    return change


SLOTS = with_rates("slots", [0.3, 0.5, 0.9], runs=1000, steps=250)

TESTBED = Scenario(
    "testbed",
    arms=10,
    values=lambda random, shape: random.standard_normal(shape),
    runs=500,
    arm=GaussianArm,
    reward_range=(None, None),
    policies=("epsilon_greedy:epsilon=0", "epsilon_greedy:epsilon=0.01", "epsilon_greedy:epsilon=0.1"),
)

DRIFT = Scenario(
    "drift",
    arms=10,
    values=lambda _, shape: np.zeros(shape),
    runs=20,
    steps=10_000,
    arm=GaussianArm,
    reward_range=(None, None),
    change=_random_walk,
    follow_changes=False,  # the textbook's point is that plain averages fall behind
    policies=("epsilon_greedy:epsilon=0.1", "epsilon_greedy:epsilon=0.1,step_size=0.1"),
)

CLICKS = Scenario(
    "clicks",
    arms=5,
    values=lambda random, shape: 0.03 * random.lognormal(0, 0.3, shape),
    runs=400,
    steps=36_000,
    refresh_every=50,
    reward_default=0,
    traffic=TrafficPattern(rate=2.5, delay=300, only_successes=True),
)


def with_story(
    name: str, rates: Sequence[float], story: Story, hours: int = 168, each_hour: int = 300, delay: float = 0
) -> Scenario:
    """A realistic scenario, in which only successes are reported and each batch is an hour's visitors."""
    return with_rates(
        name,
        rates,
        story=story,
        runs=5,
        steps=hours * each_hour,
        refresh_every=each_hour,
        reward_range=(0, None if story.orders else 1),
        traffic=TrafficPattern(rate=each_hour / 3600, delay=delay, only_successes=True),
        policies=("epsilon_greedy:epsilon=0.1", "med"),
    )


SALE = with_story("sale", [0.05, 0.04, 0.04], Story(baseline=season(2), joins={2: 48}))
PIN = with_story("pin", [0.05, 0.04, 0.03], Story(baseline=season(0.3), pins=(ArmHours(0, range(48, 96)),)))
SHOP = with_story(
    "shop",
    [0.06, 0.04, 0.04, 0.03],
    Story(sold_out=(ArmHours(0, range(24, 48)),), in_stock=0.9, returning=0.4, logins=0.02, orders=True),
    each_hour=100,
    delay=7200,
)
MAILING = replace(
    with_story("mailing", [0.18, 0.20, 0.22, 0.26], Story(late_files=True)),
    steps=80_000,
    refresh_every=10_000,
    traffic=TrafficPattern(rate=10_000 / 86_400, only_successes=True),
)
CONTEXT = replace(
    with_story(
        "context", [0.1, 0.1, 0.1], Story(device_factor=3, sends_context=True), hours=20, each_hour=250
    ),
    runs=3,
    policies=("med",),
)
BREAK = replace(
    with_story("break", [0.08, 0.04], Story(), hours=144),
    change=failure(arm=0, steps=range(48 * 300, 96 * 300)),
    policies=("epsilon_greedy:epsilon=0.1", "med", "med:follow_changes=false"),
)

SCENARIOS = {
    each.name: each for each in (SLOTS, TESTBED, DRIFT, CLICKS, SALE, PIN, SHOP, MAILING, CONTEXT, BREAK)
}
