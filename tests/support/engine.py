"""The engine alone, in the test's own process."""

import asyncio
from contextlib import closing
from random import Random

from polyarm.engine import run_engine
from polyarm.migrations.runner import migrate
from polyarm.schemas.experiments import NewExperiment
from polyarm.storage.database import Database


def with_engine(url, scenario):
    """The result of `await scenario(engine)`, on an engine that has the experiment `shop`."""

    async def run():
        async with run_engine(url, None, Random(0)) as engine:
            await engine.create_experiment(NewExperiment(id="shop", arms=["a"]))
            return await scenario(engine)

    with closing(Database(url)) as database:
        migrate(database)
    return asyncio.run(run())
