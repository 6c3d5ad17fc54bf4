"""The realistic runner, which plays a story to the service's engine and database on a simulated clock."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing
from itertools import count
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from polyarm.clock import SECOND
from polyarm.engine import Engine, run_engine
from polyarm.errors import ApiError
from polyarm.migrations.runner import migrate
from polyarm.schemas.decisions import AliasRequest, RankRequest, RewardRequest, SelectRequest
from polyarm.schemas.experiments import ArmChange, Definition, ExperimentChange, NewArm, NewExperiment
from polyarm.simulator.results import SimulationResult
from polyarm.simulator.scenarios import Scenario
from polyarm.simulator.stories import Story, arms_in
from polyarm.simulator.visitors import Visitors
from polyarm.simulator.world import World, worlds
from polyarm.storage.database import Database
from polyarm.storage.session import Clock

ID = "story"  # the experiment's id
START = 2_000_000_000 * SECOND  # where the simulated clock starts

# Called before each batch of each run, once the engine's background jobs have caught up.
type Watcher = Callable[[Engine, World], Awaitable[None]]


class SimulatedVisit(NamedTuple):
    """One visit, which makes one select. It has no keys unless the story needs them."""

    user: str | None  # the visitor's lasting key
    key: str | None  # the key that the select sends: the same, or an anonymous one if a login follows
    is_member: bool
    eligible: list[int]


class StoryRun:
    """One run of a story: a single experiment, from its creation to the last step."""

    def __init__(self, world: World, story: Story) -> None:
        self._world, self._story, self._traffic = world, story, world.scenario.traffic
        self._arms = world.scenario.arms - len(story.joins)  # how many have been added so far
        self._pinned: list[int] = []
        self._inactive: list[int] = []
        self._members: list[bool] = []  # for each visitor so far, whether they are a member
        self._unsent: list[tuple[float, int, RewardRequest]] = []  # a heap of rewards, by when each is due
        self._numbers = count()

    @property
    def seconds(self) -> float:
        return self._world.done / self._traffic.rate

    def clock(self) -> int:
        return START + round(self.seconds * SECOND)

    async def play(self, engine: Engine, definition: Definition, watcher: Watcher) -> None:
        arms = [NewArm(name=str(arm)) for arm in range(self._arms)]
        await engine.create_experiment(NewExperiment(id=ID, arms=arms, **dict(definition)))
        for size in self._world.scenario.batches():
            hour = self.seconds / 3600
            await self._apply_edits(engine, hour)
            await engine.scheduler.catch_up()
            await watcher(engine, self._world)
            await self._serve(engine, [self._visit(hour) for _ in range(size)], hour)

    async def _apply_edits(self, engine: Engine, hour: float) -> None:
        """Make the edits that the story has due by this hour: add, switch off and pin arms."""
        story = self._story
        while story.joins.get(self._arms, np.inf) <= hour:
            await engine.add_arm(ID, NewArm(name=str(self._arms)))
            self._arms += 1
        pinned, inactive = arms_in(story.pins, hour), arms_in(story.inactive, hour)
        for arm in set(inactive) ^ set(self._inactive):
            await engine.change_arm(ID, str(arm), ArmChange(active=arm not in inactive))
        if pinned != self._pinned:
            await engine.change_experiment(
                ID, ExperimentChange(pinned_arm=str(pinned[0]) if pinned else None)
            )
        self._pinned, self._inactive = pinned, inactive

    def _visit(self, hour: float) -> SimulatedVisit:
        """Draw the next visit: who makes it, and which arms are eligible for it."""
        story, random = self._story, self._world.random
        user = key = None
        is_member = bool(story.members) and random.random() < story.members
        if story.has_keys:
            if self._members and random.random() < story.returning:
                number = int(random.integers(len(self._members)))
            else:
                number = len(self._members)
                self._members.append(is_member)
            user, is_member = f"user-{number}", self._members[number]
            key = f"anon-{next(self._numbers)}" if random.random() < story.logins else user
        served = self._pinned or [arm for arm in range(self._arms) if arm not in self._inactive]
        closed = arms_in(story.sold_out, hour)
        if story.members and not is_member:
            closed.append(self._world.scenario.arms - 1)
        if story.in_stock < 1:
            closed += [arm for arm in served if random.random() > story.in_stock]
        return SimulatedVisit(user, key, is_member, [arm for arm in served if arm not in closed] or served)

    def _contexts_and_rates(self, count: int) -> tuple[Sequence[dict[str, Any] | None], list[list[float]]]:
        """Draw `count` visitors. Returns the context that each one sends, and each arm's rate for each."""
        story, values = self._story, np.tile(self._world.values[:, 0], (count, 1))
        contexts: Sequence[dict[str, Any] | None] = [None] * count
        if story.device_factor != 1 or story.sends_context:
            visitors = Visitors(count, self._world.random)
            values[np.arange(count), visitors.device] *= story.device_factor
            if story.sends_context:
                contexts = visitors.contexts(0, count)
        return contexts, values.tolist()

    async def _serve(self, engine: Engine, visits: list[SimulatedVisit], hour: float) -> None:
        """Select for a batch of visits, draw their outcomes, and send the rewards that have come due."""
        story, world, now = self._story, self._world, self.seconds
        sends_eligible = bool(story.sold_out or story.members or story.in_stock < 1)
        contexts, values = self._contexts_and_rates(len(visits))
        selects = [
            SelectRequest(key=visit.key, eligible=visit.eligible if sends_eligible else None, context=context)
            for visit, context in zip(visits, contexts, strict=True)
        ]
        decisions = await send(engine, selects)
        logins = [{"key": visit.key, "as": visit.user} for visit in visits if visit.key != visit.user]
        await engine.alias([AliasRequest.model_validate(login) for login in logins])

        is_member = [visit.is_member for visit in visits]
        baseline = story.baseline(hour) * np.where(is_member, story.member_factor, 1)
        rates = baseline * [values[at][int(decision.arm)] for at, decision in enumerate(decisions)]
        best = baseline * [max(values[at][arm] for arm in visit.eligible) for at, visit in enumerate(visits)]
        successes = world.random.random(len(visits)) < rates
        for at in successes.nonzero()[0]:
            number = next(self._numbers)
            if story.orders:
                request = RewardRequest(reward=1, key=visits[at].user, event=f"order-{number}")
            else:
                request = RewardRequest(reward=1, decision_id=decisions[at].decision_id)
            due_at = now + world.random.exponential(self._traffic.delay)
            heapq.heappush(self._unsent, (due_at, number, request))

        next_batch_at = (world.done + len(visits)) / self._traffic.rate
        send_until = now if story.late_files else next_batch_at
        due = []
        while self._unsent and self._unsent[0][0] < send_until:
            due.append(heapq.heappop(self._unsent)[-1])
        await send(engine, due)
        world.record(successes[:, None] * 1.0, (best - rates)[:, None])


async def send(engine: Engine, requests: Sequence[SelectRequest | RankRequest | RewardRequest]) -> list[Any]:
    """Serve requests on the story's experiment as one batch. Any that fails raises."""
    results = await engine.writer.serve_many([(ID, request) for request in requests]) if requests else []
    for result in results:
        if isinstance(result, ApiError):
            raise result
    return results


@asynccontextmanager
async def private_engine(clock: Clock, seed: int) -> AsyncIterator[Engine]:
    """Run an engine on a temporary SQLite file. Its background jobs run only when they are called for."""
    with TemporaryDirectory(prefix="polyarm-") as folder:
        with closing(Database(url := f"sqlite:///{folder}/story.db")) as database:
            migrate(database)
        async with run_engine(url, clock, Random(seed)) as engine:
            yield engine


async def play(world: World, definition: Definition, watcher: Watcher) -> None:
    """Play one run of a world's story on a private engine. The outcome is in `world.score`."""
    assert world.scenario.story
    run = StoryRun(world, world.scenario.story)
    async with private_engine(run.clock, int(world.random.integers(2**53))) as engine:
        await run.play(engine, definition, watcher)


def run_story(
    scenario: Scenario, definition: Definition, seed: int, on_progress: Callable[[int], None] = lambda _: None
) -> SimulationResult:
    """Simulate one policy on a scenario that has a story, one run after another."""

    async def report_progress(_: Engine, world: World) -> None:
        on_progress(min(scenario.refresh_every, scenario.steps - world.done))

    scores = []
    for world in worlds(scenario, 1, seed):
        asyncio.run(play(world, definition, report_progress))
        scores.append(world.score)
    return SimulationResult.of(scores)
