from contextlib import contextmanager

import pytest

from tests.support.postgres import Postgres


@pytest.fixture
def shop(start_service):
    """Starts a service that has the experiment `shop`."""

    def start(url, **settings):
        service = start_service(url, **settings)
        reply = service.http.post("/experiments", json={"id": "shop", "arms": ["a", "b", "c"]})
        assert reply.status_code in (201, 409)
        return service

    return start


@pytest.fixture
def own_postgres():
    """A server that the test may stop or reconfigure."""
    with Postgres() as server:
        yield server


@pytest.fixture
def writes_blocked(connect):
    """Holds the lock that the writer needs."""

    @contextmanager
    def blocked(url):
        with connect(url) as connection:
            connection.execute("BEGIN")
            connection.execute("UPDATE experiments SET version = version")
            yield
            connection.execute("ROLLBACK")

    return blocked
