"""Real servers on real databases."""

import os
import sqlite3
import uuid
from contextlib import ExitStack, closing

import psycopg
import pytest

from tests.support.postgres import Postgres
from tests.support.service import Service

pytest.register_assert_rewrite("tests.api.driver", "tests.support.rebuild", "tests.support.recount")

DATABASES = ["sqlite", "postgres"]
# `make test` leaves these out, with every case that runs on PostgreSQL and any test marked as thorough.
THOROUGH_FOLDERS = {"dashboard", "deployment", "guarantees", "upgrade"}
THOROUGH_FIXTURES = {"browser", "postgres", "postgres_service"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        is_on_postgres = any(isinstance(value, str) and value == "postgres" for value in parameters)
        if (
            is_on_postgres
            or item.path.parent.name in THOROUGH_FOLDERS
            or THOROUGH_FIXTURES & {*item.fixturenames}
        ):
            item.add_marker(pytest.mark.thorough)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"no test may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres():
    """A server that tests share. One that stops or restarts PostgreSQL makes its own."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def new_database(request, tmp_path_factory):
    """Makes an empty database of the given kind, and returns its URL."""

    def make(kind):
        if kind == "postgres":
            return request.getfixturevalue("postgres").new_database()
        return f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/polyarm.db"

    return make


@pytest.fixture(params=DATABASES)
def database_url(request, new_database):
    """An empty database of each kind."""
    return new_database(request.param)


@pytest.fixture
def connect():
    """Opens a plain connection to a database, behind the service's back."""

    def open_connection(url):
        if url.startswith("sqlite"):
            return closing(sqlite3.connect(url.removeprefix("sqlite:///"), timeout=30, isolation_level=None))
        return psycopg.connect(url, autocommit=True)

    return open_connection


@pytest.fixture
def start_service(new_database):
    """Starts a service for this test alone, as in `start_service(url, admin_keys="secret", workers=2)`."""
    with ExitStack() as running:
        yield lambda url=None, **settings: running.enter_context(
            Service(url or new_database("sqlite"), **settings)
        )


@pytest.fixture(scope="session")
def service(new_database):
    """A service on SQLite, without keys, that tests share. Give experiments fresh ids."""
    with Service(new_database("sqlite")) as running:
        yield running


@pytest.fixture(scope="session")
def postgres_service(new_database):
    with Service(new_database("postgres")) as running:
        yield running


@pytest.fixture(params=DATABASES)
def http(request):
    """An httpx client for a shared service on each database."""
    return request.getfixturevalue("service" if request.param == "sqlite" else "postgres_service").http


@pytest.fixture
def fresh_id():
    return f"test-{uuid.uuid4().hex[:12]}"
