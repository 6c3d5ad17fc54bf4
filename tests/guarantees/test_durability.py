"""Guarantees 1 and 4: what was answered is on disk, and the statistics can be recounted from the log."""

import asyncio
import fcntl
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from polyarm.schemas.decisions import SelectRequest
from polyarm.storage.postgres import PostgresSession
from polyarm.storage.sqlite import SqliteSession
from tests.support.engine import with_engine
from tests.support.load import Load
from tests.support.programs import wait_until
from tests.support.recount import assert_recount


def ask_the_writer(url, questions):
    def ask(transaction):
        transaction.lock(["shop"])
        return [transaction.session.cursor.execute(question).fetchone()[0] for question in questions]

    return with_engine(url, lambda engine: engine.writer.run(ask))


def test_kill_9_under_load_loses_nothing(shop, database_url):
    service = shop(database_url)
    with Load([service.url], "shop") as load:
        for _ in range(2):
            service.kill()
            service.start()
            load.wait_for_more()
    load.assert_counted_once(service.http)


def test_sigterm_finishes_what_was_accepted(shop, database_url, writes_blocked):
    service = shop(database_url)
    with ThreadPoolExecutor(5) as pool:
        with writes_blocked(database_url):
            replies = [pool.submit(service.http.post, "/experiments/shop/select") for _ in range(5)]
            wait(replies, timeout=0.7)
            service.process.terminate()
            assert not wait(replies, timeout=0.5).done
        decisions = [reply.result().raise_for_status().json()["decision_id"] for reply in replies]
    assert service.process.wait(30) == 0
    service.start()
    assert len(assert_recount(service.http, "shop", decisions)) == 5


def test_the_writer_syncs_sqlite(new_database):
    pragmas = ["PRAGMA journal_mode", "PRAGMA synchronous", "PRAGMA fullfsync"]
    assert ask_the_writer(new_database("sqlite"), pragmas) == ["wal", 2, 1]  # 2 is FULL


@pytest.mark.parametrize(("configured", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_the_writer_syncs_postgres_whatever_its_default(new_database, connect, configured, used):
    url = new_database("postgres")
    with connect(url) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET synchronous_commit = {configured}")
    assert ask_the_writer(url, ["SHOW synchronous_commit", "SHOW fsync"]) == [used, "on"]


def test_the_writer_answers_only_after_its_commit(database_url, monkeypatch):
    kind = SqliteSession if database_url.startswith("sqlite") else PostgresSession
    reached, released, end = threading.Event(), threading.Event(), kind.end

    def held_up(session, statement):
        if threading.current_thread().name.startswith("polyarm-writer"):
            reached.set()
            released.wait(30)
        end(session, statement)

    async def scenario(engine):
        monkeypatch.setattr(kind, "end", held_up)
        answer = engine.writer.serve([("shop", SelectRequest())])
        assert await asyncio.to_thread(reached.wait, 30)
        done, _ = await asyncio.wait([answer], timeout=0.2)
        released.set()
        assert not done
        assert (await answer)[0].arm == "a"

    with_engine(database_url, scenario)


@pytest.fixture
def commits_held(shop, new_database, connect):
    """A service whose commits wait inside PostgreSQL for a lock that the yielded connection holds."""
    url = new_database("postgres")
    service = shop(url)
    with connect(url) as connection:
        connection.execute("""
            CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
            CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON decisions
                INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold();
            SELECT pg_advisory_lock(1)""")
        yield service, connection


def committing_backend(connection):
    held = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'advisory'"
    return wait_until(lambda: connection.execute(held).fetchone(), "a commit to be held up")[0]


def test_nothing_is_answered_while_a_commit_is_held_up(commits_held):
    service, connection = commits_held
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(service.http.post, "/experiments/shop/select")
        committing_backend(connection)
        assert not wait([reply], timeout=0.3).done
        connection.execute("SELECT pg_advisory_unlock(1)")
        assert reply.result().status_code == 200


def test_a_commit_that_fails_is_not_replayed_and_leaves_nothing_in_memory(commits_held):
    service, connection = commits_held
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(service.http.post, "/experiments/shop/select")
        connection.execute("SELECT pg_terminate_backend(%s, 10000)", [committing_backend(connection)])
        connection.execute("SELECT pg_advisory_unlock(1)")
        assert reply.result().status_code == 503
    service.http.post("/experiments/shop/select").raise_for_status()
    assert len(assert_recount(service.http, "shop")) == 1


def test_a_caller_who_gives_up_does_not_harm_the_batch(new_database):
    async def scenario(engine):
        impatient, patient = (engine.writer.serve([("shop", SelectRequest())]) for _ in range(2))
        impatient.cancel()
        assert (await patient)[0].arm == "a"

    with_engine(new_database("sqlite"), scenario)


def test_sigterm_ends_a_process_whose_writer_hangs(shop, new_database):
    service = shop(new_database("sqlite"))
    with Path(service.database_url.removeprefix("sqlite:///") + "-lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # as a frozen neighbour would
        assert service.http.post("/experiments/shop/select").status_code == 503
        assert service.stop() == 0
