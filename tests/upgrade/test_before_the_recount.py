"""The service takes traffic while the decisions of an earlier version still wait for their recount."""

import asyncio
from contextlib import closing
from random import Random

from polyarm import engine as engine_module
from polyarm.engine import run_engine
from polyarm.migrations.runner import migrate
from polyarm.schemas.decisions import RewardRequest
from polyarm.storage.database import Database
from tests.api.driver import Experiment
from tests.support.recount import assert_recount


def test_an_old_decision_takes_its_reward(database_url, start_released, start_service, monkeypatch):
    old = start_released(database_url)
    experiment = Experiment.create(old.http)
    newest = experiment.select_many(6_000)[-1]  # too many to be recounted at once
    old.stop()
    with closing(Database(database_url)) as database:
        migrate(database)

    async def reward():
        async with run_engine(database_url, None, Random(0), upkeep_by_itself=False) as engine:
            request = RewardRequest(decision_id=newest["decision_id"], reward=1)
            return await engine.writer.serve([(experiment.id, request)])

    monkeypatch.setattr(engine_module, "HEAD_START_SECONDS", 0)
    [receipt] = asyncio.run(reward())
    assert (receipt.arm, receipt.n, receipt.q) == (newest["arm"], 1, 1)
    assert_recount(start_service(database_url).http, experiment.id, rewards={newest["decision_id"]: 1})
