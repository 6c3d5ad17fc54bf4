"""The service takes selects and rewards all through the rebuild that follows an upgrade."""

import asyncio
import time
from contextlib import closing
from random import Random

import pytest

from polyarm import engine as engine_module
from polyarm.engine import run_engine
from polyarm.migrations.runner import migrate
from polyarm.scheduling import job
from polyarm.schemas.decisions import RewardRequest, SelectRequest
from polyarm.schemas.replies import Decision, Receipt
from polyarm.storage.database import Database
from tests.api.driver import Experiment, greedy
from tests.support.programs import wait_until
from tests.support.recount import assert_recount

VISITORS = 6_000  # too many to be rebuilt at once


def test_old_decisions_take_rewards_on_both_sides_of_the_rebuild(
    database_url, start_released, start_service, monkeypatch
):
    old = start_released(database_url)
    experiment = Experiment.create(old.http, policy=greedy(0.5))
    made = experiment.batch("select", [{"key": visitor} for visitor in range(VISITORS)])
    old.stop()
    with closing(Database(database_url)) as database:
        migrate(database)
    monkeypatch.setattr(engine_module, "HEAD_START_SECONDS", 0)
    monkeypatch.setattr(job, "TURN_SECONDS", 0)  # so that traffic comes between all of its chunks
    buyers = list(range(0, VISITORS, 10))
    Random(0).shuffle(buyers)

    async def serve(engine, visitors):
        """They come back to a page that has only `b`, and buy."""
        requests = [
            request
            for visitor in visitors
            for request in (SelectRequest(key=visitor, eligible=["b"]), RewardRequest(key=visitor, reward=1))
        ]
        results = await engine.writer.serve([(experiment.id, request) for request in requests])
        assert [type(result) for result in results] == [Decision, Receipt] * len(visitors)

    async def upgrade():
        async with run_engine(database_url, lambda: time.time_ns() // 1000, Random(0)) as engine:
            newest = RewardRequest(decision_id=made[-1]["decision_id"], reward=1)
            [receipt] = await engine.writer.serve([(experiment.id, newest)])
            assert (receipt.arm, receipt.n, receipt.q) == (made[-1]["arm"], 1, 1)
            rebuilding = asyncio.create_task(engine.scheduler.catch_up(["rebuild"]))
            for start in range(0, len(buyers), 20):
                await serve(engine, buyers[start : start + 20])
            await rebuilding

    asyncio.run(upgrade())
    new = Experiment(start_service(database_url).http, experiment.id)
    log = assert_recount(new.http, experiment.id, rewards={made[-1]["decision_id"]: 1})
    assert sum(row["reward"] == 1 for row in log) == len(buyers) + 1
    new.change(reward={"window_seconds": 1})
    wait_until(lambda: not any(new.column("pending")), "the windows to close")
    assert [arm["value"] for arm in new.read("/report")["arms"]] == pytest.approx([0.1, 0.1], abs=0.015)
