"""The backup and restore commands, as docs/operations.md prints them."""

import os
import re
import subprocess
from pathlib import Path

import psycopg

from tests.support.load import Load
from tests.support.manual import example
from tests.support.postgres import PASSWORD, postgres_program
from tests.support.programs import require
from tests.support.recount import assert_recount


def run_documented(containing, folder, **environment):
    commands = example("docs/operations.md", "sh", containing).replace("docker compose exec -T postgres ", "")
    commands = re.sub(r"docker compose (stop|start) .*", "", commands)
    return subprocess.run(["sh", "-ec", commands], cwd=folder, env=os.environ | environment).returncode


def back_up_under_load(service, back_up):
    """Returns what was acknowledged before the backup began."""
    service.http.post("/experiments", json={"id": "cta", "arms": ["red", "日本語"]}).raise_for_status()
    with Load([service.url], "cta", threads=4) as load:
        acknowledged = load.rewards.copy()
        assert back_up() == 0
        load.wait_for_more(20)
    service.http.post("/experiments", json={"id": "later", "arms": ["red"]}).raise_for_status()
    return acknowledged


def assert_restored(service, acknowledged):
    assert service.http.get("/experiments/later").status_code == 404
    service.http.post("/experiments", json={"id": "new", "arms": ["red"]}).raise_for_status()
    decision_id = service.http.post("/experiments/cta/select").json()["decision_id"]
    assert_recount(service.http, "cta", [decision_id], acknowledged)


def test_sqlite_is_backed_up_under_load_and_restored(start_service, tmp_path):
    require("sqlite3")
    service = start_service(f"sqlite:///{tmp_path}/polyarm.db")
    acknowledged = back_up_under_load(service, lambda: run_documented("INTO 'backup.db'", tmp_path))
    assert run_documented("INTO 'backup.db'", tmp_path) != 0
    service.kill()

    assert run_documented("INTO 'restored.db'", tmp_path) == 0
    assert_restored(start_service(f"sqlite:///{tmp_path}/restored.db"), acknowledged)


def test_postgres_is_backed_up_under_load_and_restored(start_service, postgres, tmp_path):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute("CREATE DATABASE polyarm")
    server = {
        "PATH": f"{Path(postgres_program('pg_dump')).parent}:{os.environ['PATH']}",
        "PGHOST": "127.0.0.1",
        "PGPORT": str(postgres.port),
        "PGPASSWORD": PASSWORD,
    }
    service = start_service(postgres.url("polyarm"))
    acknowledged = back_up_under_load(service, lambda: run_documented("pg_dump", tmp_path, **server))
    dump = tmp_path / "polyarm.dump"
    whole = dump.read_bytes()

    assert run_documented("pg_dump", tmp_path, **server | {"PGPASSWORD": "wrong"}) != 0
    assert dump.read_bytes() == whole
    dump.write_bytes(whole[:-500])
    assert run_documented("pg_restore", tmp_path, **server) != 0
    assert service.http.get("/experiments/later").status_code == 200

    service.stop()
    dump.write_bytes(whole)
    assert run_documented("pg_restore", tmp_path, **server) == 0
    service.start()
    assert_restored(service, acknowledged)
