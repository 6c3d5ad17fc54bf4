import asyncio
import inspect
from contextlib import ExitStack, contextmanager

import pytest

from polyarm import AsyncClient, Client
from tests.client.crowd import gateway_to
from tests.support.service import Service


class Awaited:
    """An AsyncClient that can be called like a Client, so that each test covers both."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def close(self):
        self.aclose()

    def __getattr__(self, name):
        async def call(*args, **kwargs):
            result = getattr(self._client, name)(*args, **kwargs)
            if inspect.isasyncgen(result):
                return [item async for item in result]
            return await result if inspect.isawaitable(result) else result

        if not callable(value := getattr(self._client, name)):
            return value
        return lambda *args, **kwargs: self._runner.run(call(*args, **kwargs))


@contextmanager
def awaited_client(*args, **options):
    with asyncio.Runner() as runner:
        client = Awaited(AsyncClient(*args, **options), runner)
        yield client
        client.close()


@pytest.fixture(params=[Client, awaited_client], ids=["blocking", "async"])
def connect(request, monkeypatch):
    """Makes a client of each kind. Its timeouts are long unless a test sets them, as machines can be busy."""
    monkeypatch.delenv("POLYARM_API_KEY", raising=False)
    with ExitStack() as clients:
        yield lambda *args, **options: clients.enter_context(
            request.param(*args, **{"timeout": 60, "select_timeout": 60, **options})
        )


@pytest.fixture
def client(connect, service):
    return connect(service.url)


@pytest.fixture
def gateway(service):
    with gateway_to(service) as gateway:
        yield gateway


@pytest.fixture(scope="session")
def public_service(new_database):
    with Service(new_database("sqlite"), admin_keys="secret", public_keys="seen") as service:
        yield service


@pytest.fixture
def id(service, fresh_id):
    """A new experiment with the arms red and blue."""
    service.http.post("/experiments", json={"id": fresh_id, "arms": ["red", "blue"]}).raise_for_status()
    return fresh_id
