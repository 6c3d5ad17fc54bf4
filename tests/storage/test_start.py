"""Starting: migrations, and the mistakes that must end in one clear line."""

import re
import socket
import subprocess
import sys
from contextlib import closing
from urllib.parse import quote

import pytest

from polyarm.migrations.runner import migrate
from polyarm.storage.database import Database
from polyarm.storage.tables import VERSION_TABLE
from tests.support.manual import ROOT
from tests.support.postgres import PASSWORD, Postgres
from tests.support.programs import free_port, python_starting_with
from tests.support.service import POLYARM, clean_environment

pytestmark = pytest.mark.thorough


@pytest.fixture
def refusal(tmp_path):
    """The one line that `polyarm serve` ends with."""

    def serve(*arguments, **settings):
        environment = clean_environment(**{"port": 0} | settings)
        done = subprocess.run(
            [*POLYARM, "serve", *arguments],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == 1
        [line] = (done.stdout + done.stderr).splitlines()
        assert "secret" not in line
        return line

    return serve


def test_several_processes_migrate_at_once_to_the_declared_schema(database_url):
    environment = clean_environment(database_url=database_url)
    processes = [subprocess.Popen([*POLYARM, "migrate"], env=environment) for _ in range(4)]
    assert [process.wait(60) for process in processes] == [0] * 4
    subprocess.run([sys.executable, "-m", "alembic", "check"], env=environment, cwd=ROOT, check=True)


def test_a_newer_schema_is_refused(database_url, refusal):
    with closing(Database(database_url)) as database:
        migrate(database)
        with database.migrating() as session:
            session.cursor.execute(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    assert "upgrade Polyarm" in refusal("--database", database_url)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("secret", "cannot be read"),
        ("postgresql://me:secret", "cannot be read"),
        ("postgresql://me:top@secret@127.0.0.1/shop", "%40"),
        ("mysql://me:secret@127.0.0.1/shop", "not supported"),
        ("sqlite://", "must name a file"),
        ("sqlite:///no/such/folder/polyarm.db", "unable to open"),
    ],
)
def test_a_bad_url(refusal, url, cause):
    assert cause in refusal("--database", url)


def test_an_unreachable_database(refusal):
    assert "refused" in refusal(
        database_url=f"postgres://me:secret@127.0.0.1:{free_port()}/x?password=secret"
    )


def test_a_wrong_password(refusal, postgres):
    assert "password authentication failed" in refusal(
        database_url=postgres.url().replace(PASSWORD, "secret")
    )


def test_a_database_that_cannot_hold_all_text(refusal, postgres):
    assert "UTF8" in refusal(database_url=postgres.new_database("TEMPLATE template0 ENCODING 'LATIN1'"))


def test_a_file_that_is_not_a_database_is_left_alone(refusal, tmp_path):
    (tmp_path / "polyarm.db").write_text("notes\n" * 100)
    assert "not a database" in refusal()
    assert (tmp_path / "polyarm.db").read_text() == "notes\n" * 100


def test_an_old_sqlite(refusal, tmp_path, monkeypatch):
    code = "import sqlite3; sqlite3.sqlite_version, sqlite3.sqlite_version_info = '3.34.1', (3, 34, 1)"
    monkeypatch.setenv(*python_starting_with(code, tmp_path).popitem())
    assert "SQLite 3.34.1, and Polyarm needs 3.35" in refusal()


def test_an_applications_table_is_left_alone(database_url, refusal, connect, start_service):
    with connect(database_url) as connection:
        connection.execute("CREATE TABLE experiments AS SELECT 'theirs' AS name")
        advice = refusal(database_url=database_url)
        assert "(experiments)" in advice
        assert "of its own" in advice
        if database_url.startswith("postgres"):
            statement, option = re.search(r"run (.*), and add (\S+) to the URL", advice).groups()
            connection.execute(statement)
            http = start_service(database_url + option).http
            http.post("/experiments", json={"id": "shop", "arms": ["a"]}).raise_for_status()
            http.post("/experiments/shop/select").raise_for_status()
        assert connection.execute("SELECT * FROM experiments").fetchall() == [("theirs",)]


def test_a_port_in_use(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal("--port", str(taken.getsockname()[1]))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"host": "0.0.0.0"}, "without keys"),
        ({"port": "eighty"}, "POLYARM_PORT"),
        ({"admin_keys": "secret", "read_keys": "secret"}, "only one"),
    ],
)
def test_a_bad_setting(refusal, settings, cause):
    assert cause in refusal(**settings)


def test_a_keys_file_that_is_missing_or_broken(refusal, tmp_path):
    assert "POLYARM_KEYS_FILE: the file cannot be read: No such file" in refusal(keys_file="keys.yaml")
    (tmp_path / "keys.yaml").write_text('- {name: cms, role: admin, key: "secret}')
    assert "POLYARM_KEYS_FILE, line 1" in refusal(keys_file="keys.yaml", workers=2)


def test_a_socket_as_the_host(start_service):
    with Postgres(has_socket=True) as postgres:
        url = postgres.new_database().replace("127.0.0.1", quote(str(postgres.folder), safe=""))
        assert start_service(url).http.get("/readyz").status_code == 200


def test_a_postgres_url_works_as_pasted(start_service, postgres):
    url = postgres.new_database().replace("postgresql://", "postgres://").replace("-secret", "%2Dsecret")
    assert start_service(f"{url}?sslmode=prefer").http.get("/readyz").status_code == 200
