"""The running engine: a writer, readers and upkeep on one database."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from random import Random

from polyarm.engine import edits
from polyarm.engine.clock import Clock
from polyarm.engine.reader import Reader
from polyarm.engine.transaction import Store
from polyarm.engine.upkeep import EXPERIMENTS_PER_JOB, Upkeep
from polyarm.engine.writer import Writer
from polyarm.storage import catalog
from polyarm.storage.database import Database


@dataclass(frozen=True, slots=True)
class Engine:
    writer: Writer
    reader: Reader
    upkeep: Upkeep
    clock: Clock

    async def forget(self, key: str) -> int:
        ids = await self.reader.run(partial(catalog.with_key, key=key))
        erased = 0
        for start in range(0, len(ids), EXPERIMENTS_PER_JOB):
            chunk = ids[start : start + EXPERIMENTS_PER_JOB]
            erased += await self.writer.run(partial(edits.erase_key, ids=chunk, key=key))
        return erased

    async def check_database(self) -> None:
        await self.reader.run(catalog.any_deleted)


@asynccontextmanager
async def run_engine(database_url: str, clock: Clock, random: Random) -> AsyncIterator[Engine]:
    database = Database(database_url)
    writer, reader = Writer(Store(database, clock, random)), Reader(database)
    upkeep = Upkeep(reader, writer, clock)
    task = asyncio.create_task(upkeep.run_forever())
    try:
        yield Engine(writer, reader, upkeep, clock)
    finally:
        task.cancel()
        reader.close()
        if await writer.close():  # otherwise its connection is still in use
            database.close()
