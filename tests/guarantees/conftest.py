import sqlite3
from contextlib import closing, contextmanager

import psycopg
import pytest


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
def connect():
    """Opens a plain connection to a database, behind the service's back."""

    def open_connection(url):
        if url.startswith("sqlite"):
            return closing(sqlite3.connect(url.removeprefix("sqlite:///"), timeout=30, isolation_level=None))
        return psycopg.connect(url, autocommit=True)

    return open_connection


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
