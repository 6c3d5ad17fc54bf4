"""Guarantee 6: `/readyz` is 200 only if a select would be stored, and a refusal names its cause."""

import asyncio
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from polyarm.storage.database import READERS, Database
from polyarm.storage.tables import REVISION, VERSION_TABLE, metadata
from tests.support.engine import with_engine
from tests.support.programs import wait_until
from tests.support.recount import assert_recount


def statuses(service):
    """Of a select, and of the probe."""
    return service.http.post("/experiments/shop/select").status_code, service.http.get("/readyz").status_code


def test_a_read_only_primary_is_not_ready(shop, own_postgres):
    service = shop(own_postgres.new_database())
    assert statuses(service) == (200, 200)
    own_postgres.configure("default_transaction_read_only", "on")
    assert statuses(service) == (503, 503)
    assert "read-only" in service.log
    assert len(assert_recount(service.http, "shop")) == 1  # reads go on
    own_postgres.configure("default_transaction_read_only", "off")
    assert statuses(service) == (200, 200)


def replace(path):
    Path(shutil.copy(path, f"{path}.copy")).replace(path)


@pytest.mark.parametrize(
    "mishap",
    [
        Path.unlink,
        replace,
        lambda path: Path(f"{path}-wal").unlink(),
        lambda path: shutil.rmtree(path.parent),
    ],
    ids=["deleted", "replaced", "its log deleted", "its folder deleted"],
)
def test_a_sqlite_file_goes_while_in_use(shop, new_database, mishap):
    service = shop(new_database("sqlite"))
    path = Path(service.database_url.removeprefix("sqlite:///"))
    assert statuses(service) == (200, 200)
    mishap(path)
    left = set(path.parent.glob("*"))
    assert statuses(service) == statuses(service) == (503, 503)
    assert service.http.get("/experiments/shop").status_code == 503
    assert "was deleted, moved or replaced" in service.log
    assert set(path.parent.glob("*")) == left


def test_a_sqlite_file_that_is_moved_back_has_lost_nothing(shop, new_database):
    service = shop(new_database("sqlite"))
    path = Path(service.database_url.removeprefix("sqlite:///"))
    decisions = [service.http.post("/experiments/shop/select").json()["decision_id"]]
    moved = path.rename(path.with_name("elsewhere"))
    assert statuses(service) == (503, 503)
    moved.rename(path)
    decisions.append(service.http.post("/experiments/shop/select").json()["decision_id"])
    service.kill()
    service.start()
    assert_recount(service.http, "shop", decisions)


def test_a_missing_column_is_a_500_with_its_cause_logged_once(shop, database_url, connect):
    service = shop(database_url)
    with connect(database_url) as connection:
        connection.execute("ALTER TABLE decisions RENAME COLUMN token TO mislaid")
        batch = service.http.post("/batch/select", json={"items": [{"experiment": "shop"}] * 100}).json()
        assert {result["error"]["code"] for result in batch["results"]} == {"internal_error"}
        assert statuses(service) == (500, 503)
        assert sum("ERROR" in line and "token" in line for line in service.log.splitlines()) == 1
        connection.execute("ALTER TABLE decisions RENAME COLUMN mislaid TO token")
    assert statuses(service) == (200, 200)


@pytest.mark.parametrize(("revision", "word"), [("9999", "newer schema"), ("0000", "older schema")])
def test_a_running_replica_meets_another_schema(shop, database_url, connect, revision, word):
    service = shop(database_url)
    http = service.http
    with connect(database_url) as connection:
        connection.execute(f"UPDATE {VERSION_TABLE} SET version_num = '{revision}'")
        for reply in (
            http.get("/readyz"),
            http.post("/experiments/shop/select"),
            http.patch("/experiments/shop", json={"pinned_arm": "a"}),
            http.get("/experiments/shop"),
        ):
            assert reply.status_code == 503
            assert word in reply.json()["detail"]
        connection.execute(f"UPDATE {VERSION_TABLE} SET version_num = '{REVISION}'")
    assert assert_recount(http, "shop") == []
    assert http.get("/experiments/shop").json()["pinned_arm"] is None


def test_requests_that_wait_for_a_migration_see_its_revision(shop, new_database, connect):
    service = shop(url := new_database("postgres"))
    waiting = f"SELECT count(*) FROM pg_locks WHERE relation = '{VERSION_TABLE}'::regclass AND NOT granted"
    database = Database(url)
    with ThreadPoolExecutor(2) as pool, connect(url) as connection:
        with database.migrating() as session:
            session.exclude_replicas()
            replies = [
                pool.submit(service.http.post, "/experiments/shop/select"),
                pool.submit(service.http.get, "/experiments/shop"),
            ]
            wait_until(lambda: connection.execute(waiting).fetchone()[0] >= 3, "them and upkeep to wait")
            session.cursor.execute("ALTER TABLE experiments RENAME COLUMN version TO renamed")
            session.cursor.execute(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
        assert [reply.result().status_code for reply in replies] == [503, 503]
    database.close()
    assert "Answering 500" not in service.log


def test_the_probe_leaves_nothing_behind(shop, database_url, connect):
    service = shop(database_url)

    def contents():
        return {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in metadata.tables}

    with connect(database_url) as connection:
        before = contents()
        assert service.http.get("/readyz").status_code == 200
        assert contents() == before


def test_slow_reads_do_not_starve_the_probe(database_url):
    all_busy, released = threading.Barrier(READERS + 1), threading.Event()

    def slow_read(_):
        all_busy.wait(30)
        released.wait(30)

    async def scenario(engine):
        reads = asyncio.gather(*(engine.reader.run(slow_read) for _ in range(READERS)))
        await asyncio.to_thread(all_busy.wait, 30)
        try:
            await engine.check_database()
            assert not reads.done()
        finally:
            released.set()
        await reads

    with_engine(database_url, scenario)


def test_a_flood_of_probes_shares_one_trial(new_database):
    async def scenario(engine):
        await asyncio.gather(*(engine.check_database() for _ in range(100)))
        return await engine.reader.run(
            lambda session: session.cursor.execute("SELECT seq FROM sqlite_sequence").fetchone()
        )

    assert with_engine(new_database("sqlite"), scenario) == (2,)  # the shop, and one trial's experiment


def test_a_replica_whose_writer_is_held_up_is_not_ready(shop, new_database, writes_blocked):
    service = shop(new_database("postgres"))
    with writes_blocked(service.database_url):  # which does not stop the probe's own trial
        assert statuses(service) == (503, 503)
    wait_until(lambda: statuses(service) == (200, 200), "the writer to go on")
