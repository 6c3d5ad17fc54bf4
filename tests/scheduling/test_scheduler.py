"""The scheduler, with jobs that are made up for the test."""

import asyncio
from contextlib import asynccontextmanager, closing
from random import Random

import pytest

from polyarm import engine as engine_module
from polyarm.clock import SECOND
from polyarm.migrations.runner import migrate
from polyarm.scheduling.job import Job
from polyarm.scheduling.scheduler import LEASE, RETRY
from polyarm.scheduling.steps import LeaseLostError
from polyarm.schemas.decisions import SelectRequest
from polyarm.schemas.experiments import ExperimentChange, NewExperiment
from polyarm.storage.database import Database
from polyarm.storage.jobs import AT_ONCE, Schedule


class World:
    """Replicas that share a database and a clock, and have one job, which calls `work`."""

    def __init__(self, url, monkeypatch):
        self.url, self.now, self.runs = url, 2_000_000_000 * SECOND, []
        job = Job("test", self._run, when=lambda state: AT_ONCE)
        monkeypatch.setattr(engine_module, "all_jobs", lambda *_, **__: [job])
        with closing(Database(url)) as database:
            migrate(database)

    async def _run(self, run):
        self.runs.append(run.id)
        return await self.work(run)

    @asynccontextmanager
    async def replica(self, *new_ids):
        async with engine_module.run_engine(self.url, lambda: self.now, Random(0)) as engine:
            for id in new_ids:
                await engine.create_experiment(NewExperiment(id=id, arms=["a"]))
            yield engine

    async def runs_after(self, engine, microseconds=0, selects=0):
        self.now, self.runs = self.now + microseconds, []
        if selects:
            await engine.writer.serve([("shop", SelectRequest())] * selects)
        await engine.scheduler.catch_up()
        return self.runs


@pytest.fixture
def world(database_url, monkeypatch):
    return World(database_url, monkeypatch)


@pytest.mark.parametrize("trigger", ["at", "at_decision_count", "at_update_count", "at_if_updated"])
def test_a_job_is_due_when_its_schedule_says(world, trigger):
    too_little, enough = {
        "at": ({"microseconds": 4, "selects": 9}, {"microseconds": 1}),
        "at_decision_count": ({"microseconds": 9, "selects": 4}, {"selects": 1}),
        "at_update_count": ({"microseconds": 9, "selects": 4}, {"selects": 1}),
        "at_if_updated": ({"microseconds": 9}, {"selects": 1}),
    }[trigger]
    schedules = iter(
        [Schedule(**{trigger: world.now + 5 if trigger in ("at", "at_if_updated") else 5}), None]
    )

    async def work(run):
        return next(schedules)

    async def scenario():
        async with world.replica("shop") as engine:
            steps = {}, too_little, enough, {"microseconds": 99, "selects": 99}
            return [len(await world.runs_after(engine, **step)) for step in steps]

    world.work = work
    assert asyncio.run(scenario()) == [1, 0, 1, 0]


def test_a_schedule_does_not_outlast_the_wrong_clock_that_made_it(world):
    year = 365 * 86_400 * SECOND

    async def work(run):
        return Schedule(at=world.now + 60 * SECOND)

    async def scenario():
        async with world.replica("shop") as engine:
            return [len(await world.runs_after(engine, step)) for step in (year, -year, SECOND, 60 * SECOND)]

    world.work = work
    assert asyncio.run(scenario()) == [1, 1, 0, 1]


def test_an_edit_during_a_run_makes_it_run_again_with_its_note(world):
    notes = []

    async def scenario():
        async with world.replica("shop") as engine:

            async def work(run):
                notes.append(run.note)
                if run.note is None:
                    await engine.change_experiment("shop", ExperimentChange(description="new"))
                run.note = "seen"

            world.work = work
            await engine.scheduler.catch_up()

    asyncio.run(scenario())
    assert notes == [None, "seen"]


def test_a_step_that_fails_is_undone_and_retried_and_stops_no_other(world, caplog, fresh_id):
    cursed = fresh_id  # since the log tells the same failure only once in a while

    def step(unit, chunk):
        unit.state.row.rewarded += 1
        if unit.state.row.id == cursed:
            raise ZeroDivisionError

    async def work(run):
        await run.write(step)

    async def scenario():
        async with world.replica(cursed, "shop") as engine:
            assert await world.runs_after(engine) == [cursed, "shop"]
            assert await world.runs_after(engine, RETRY - 1) == []
            assert await world.runs_after(engine, 1) == [cursed]
            return {each.id: each.rewarded for each in await engine.read_traffic()}

    world.work = work
    assert asyncio.run(scenario()) == {cursed: 0, "shop": 1}
    assert f"The job test of {cursed!r} failed" in caplog.text


def test_a_stalled_replica_loses_its_lease_and_can_write_no_more(world):
    async def scenario():
        async with world.replica("shop") as stalled, world.replica() as other:
            began, resumed, refusals = asyncio.Event(), asyncio.Event(), []

            async def work(run):
                if not began.is_set():
                    began.set()
                    await resumed.wait()
                    refusals.extend(await asyncio.gather(run.write(lambda *_: None), return_exceptions=True))

            world.work, stalling = work, asyncio.create_task(stalled.scheduler.catch_up())
            await began.wait()
            assert await world.runs_after(other, LEASE - 1) == []
            assert await world.runs_after(other, 1) == ["shop"]
            resumed.set()
            await stalling
            return refusals

    assert list(map(type, asyncio.run(scenario()))) == [LeaseLostError]
