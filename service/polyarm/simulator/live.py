"""The live runner, which plays each run as a real experiment on a service.

The runs of a group advance together, through the batch endpoints.
"""

import asyncio
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyarm import limits
from polyarm.client import AsyncClient
from polyarm.errors import ApiError, PolyarmError
from polyarm.schemas.experiments import Definition
from polyarm.schemas.replies import Failure
from polyarm.simulator.offline import is_analysed
from polyarm.simulator.results import SimulationResult
from polyarm.simulator.scenarios import Scenario
from polyarm.simulator.world import Score, World, worlds

GROUPS_AT_ONCE = 3  # so that the simulator works on one while the service works on another
RUNS_IN_A_GROUP = 500
ANALYSED_RUNS_IN_A_GROUP = 100  # fewer, as a batch may have to wait for an analysis of each experiment
ARMS_IN_A_GROUP = 5_000
EDITS_AT_ONCE = 16  # how many experiments are created or deleted at a time


@dataclass
class Load:
    """The throughput and latency of a simulation's batch requests. An item is one select or one reward."""

    items: int = 0
    began: float = math.inf
    ended: float = 0.0
    latencies: list[float] = field(default_factory=list)

    def add(self, items: int, began: float, ended: float) -> None:
        self.items += items
        self.began, self.ended = min(self.began, began), ended
        self.latencies.append(ended - began)

    def figures(self) -> dict[str, float]:
        seconds = self.ended - self.began
        p50, p99 = np.percentile(self.latencies, [50, 99]).tolist()
        return {
            "items_per_second": self.items / seconds,
            "requests_per_second": len(self.latencies) / seconds,
            "latency_p50_ms": 1000 * p50,
            "latency_p99_ms": 1000 * p99,
        }


class LiveSimulation:
    """A simulation that is played against a running service.

    Whether it ends, fails or is cancelled, it deletes the experiments that it made, and no others.
    `tidy=False` skips that, to save time on a service that is about to be thrown away.
    """

    def __init__(
        self,
        client: AsyncClient,
        on_progress: Callable[[int], None] = lambda decisions: None,
        tidy: bool = True,
    ) -> None:
        self.load = Load()
        self._client, self._on_progress, self._tidy = client, on_progress, tidy
        self._prefix = f"simulation-{secrets.token_hex(6)}"
        self._stopping = False

    async def run(
        self, scenario: Scenario, definitions: Sequence[Definition], seed: int
    ) -> list[SimulationResult]:
        """Play the scenario with each definition's policy, and return a result for each."""
        await self._client.check_ready()
        any_analysed = any(is_analysed(scenario, definition) for definition in definitions)
        most_runs = min(
            ANALYSED_RUNS_IN_A_GROUP if any_analysed else RUNS_IN_A_GROUP,
            ARMS_IN_A_GROUP // scenario.arms,
            max(limits.BATCH_ITEMS // scenario.refresh_every, 1),  # so that a step fits one request
            math.ceil(scenario.runs * len(definitions) / 2),  # so that at least two groups can overlap
        )
        scores: list[list[Score]] = [[] for _ in definitions]

        async def run_group(group: tuple[int, World]) -> None:
            policy, world = group
            scores[policy].append(world.score)
            await self._run_group(
                f"{self._prefix}-{policy}-{len(scores[policy])}", definitions[policy], world
            )

        groups = (
            (policy, world) for policy in range(len(scores)) for world in worlds(scenario, most_runs, seed)
        )
        work = asyncio.create_task(self._each(run_group, groups, GROUPS_AT_ONCE))
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            # Requests under way must finish: an abandoned create could land after its delete.
            self._stopping = True
            await work
            raise
        return [SimulationResult.of(policy_scores) for policy_scores in scores]

    async def _run_group(self, name: str, definition: Definition, world: World) -> None:
        ids = [f"{name}-{run}" for run in range(world.runs)]
        seeds = dict(zip(ids, experiment_seeds(world), strict=True))
        arms = [str(arm) for arm in range(world.scenario.arms)]
        settings = definition.model_dump(mode="json", include={"policy", "reward"})
        made = []

        async def create(id: str) -> None:
            made.append(id)  # noted first, since a create that times out may still be applied
            try:
                await self._client.create_experiment(id, arms, seed=seeds[id], **settings)
            except ApiError:
                made.remove(id)
                raise

        try:
            await self._each(create, ids, EDITS_AT_ONCE)
            for decisions in world.scenario.batches():
                if self._stopping:
                    break
                await self._step(world, [id for id in ids for _ in range(decisions)])
        finally:
            if self._tidy:
                await self._delete(made)

    async def _step(self, world: World, ids: list[str]) -> None:
        """Make a select for each entry of `ids`, and report the rewards that the world pays."""
        decisions = await self._send(self._client.select_batch, [{"experiment": id} for id in ids])
        # The decisions come run by run, while the world's arrays have the axes (step, run).
        arms = np.array([int(decision.arm) for decision in decisions]).reshape(world.runs, -1).T
        rewards = world.play(world.slots(arms)).T.ravel().tolist()
        items = [
            {"experiment": id, "decision_id": decision.decision_id, "reward": reward}
            for id, decision, reward in zip(ids, decisions, rewards, strict=True)
        ]
        await self._send(self._client.reward_batch, items)
        self._on_progress(len(ids))

    async def _send[T](
        self,
        call: Callable[[list[dict[str, Any]]], Awaitable[list[T | Failure]]],
        items: list[dict[str, Any]],
    ) -> list[T]:
        """Send items in as many batch requests as they need, timing each. Any failed item raises."""
        results = []
        for start in range(0, len(items), limits.BATCH_ITEMS):
            began = time.perf_counter()
            answers = await call(items[start : start + limits.BATCH_ITEMS])
            self.load.add(len(answers), began, time.perf_counter())
            for answer in answers:
                if isinstance(answer, Failure):
                    raise ApiError(answer.error.code, answer.error.detail, answer.error.status)
                results.append(answer)
        return results

    async def _delete(self, ids: list[str]) -> None:
        async def delete(id: str) -> None:
            try:
                await self._client.delete_experiment(id)
            except ApiError as error:
                if error.code != "experiment_not_found":
                    raise

        try:
            await self._each(delete, ids, EDITS_AT_ONCE, even_if_stopping=True)
        except PolyarmError as error:
            raise PolyarmError(
                f"{error}; experiments named {self._prefix}-* may be left to delete"
            ) from error

    async def _each[T](
        self,
        act: Callable[[T], Awaitable[None]],
        items: Iterable[T],
        at_once: int,
        even_if_stopping: bool = False,
    ) -> None:
        """Call `act` on each item, several at a time. After a failure, calls under way still finish."""
        waiting = iter(items)

        async def work() -> None:
            for item in waiting:
                if self._stopping and not even_if_stopping:
                    return
                try:
                    await act(item)
                except PolyarmError:
                    self._stopping = True
                    raise

        for outcome in await asyncio.gather(*(work() for _ in range(at_once)), return_exceptions=True):
            if outcome is not None:
                raise outcome


def experiment_seeds(world: World) -> list[int]:
    """A seed for each run's experiment, so that the service's draws repeat with the simulation's seed."""
    seeds: list[int] = world.random.integers(2**53, size=world.runs).tolist()
    return seeds
