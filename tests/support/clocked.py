"""The service in a thread of the test's own process, on a clock that moves only when told to.

Its background jobs run at each `wait`, so a test always has them at the same points.
"""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from random import Random

import httpx
import uvicorn
import uvloop

from polyarm.api.app import create_app
from polyarm.api.server import configure
from polyarm.migrations.runner import migrate
from polyarm.settings import ServiceSettings
from polyarm.storage.database import Database
from tests.support.programs import wait_until

EPOCH = datetime.fromtimestamp(0, UTC)


class ClockedService:
    """Each `with` starts it. `http` holds no key. Setting `peer` fakes the address of every caller."""

    def __init__(self, database_url, **keys):
        self.database_url = database_url
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.peer = None
        self.random = Random(0)
        keys = dict.fromkeys(("admin_keys", "app_keys", "read_keys"), "") | keys
        self.app = create_app(ServiceSettings(database_url=database_url, **keys), self._clock, self.random)
        with closing(Database(database_url)) as database:
            migrate(database)

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._server = uvicorn.Server(configure(lambda: self.app, log_config=None))
        self._thread = ThreadPoolExecutor(1)
        self._serving = self._thread.submit(uvloop.run, self._serve(listener))
        wait_until(lambda: self._server.started or self._serving.done(), "the service to start")
        self._dispatcher = self._server.lifespan.state["handler"]
        self.engine = self._dispatcher.engine
        self.capacity = self._server.lifespan.state["capacity"]
        self._admit, self._dispatcher.admit = self._dispatcher.admit, self._admit_from_peer
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False, verify=False)
        self.http.database_url = self.database_url  # for `assert_recount`
        return self

    def __exit__(self, *_):
        self.http.close()
        self._server.should_exit = True
        self._thread.shutdown()
        self._serving.result()

    def wait(self, seconds=0):
        """Move the clock on, and return once all jobs that are due have been done."""
        self.now += timedelta(seconds=seconds)
        self.on_loop(self.engine.scheduler.catch_up)

    def on_loop(self, call):
        """Await a call on the service's event loop."""

        async def awaited():
            return await call()

        return asyncio.run_coroutine_threadsafe(awaited(), self._loop).result()

    def _clock(self):
        return (self.now - EPOCH) // timedelta(microseconds=1)

    async def _serve(self, listener):
        self._loop = asyncio.get_running_loop()
        await self._server.serve([listener])

    def _admit_from_peer(self, request):
        if self.peer:
            request.peer = (self.peer, 50_000)
        return self._admit(request)
