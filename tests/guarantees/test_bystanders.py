"""Guarantee 5 again: one experiment's lock, damage or size stays its own trouble."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from polyarm import limits
from polyarm.schemas.decisions import RewardRequest, SelectRequest
from polyarm.schemas.experiments import NewExperiment
from polyarm.serving.batch import ARMS_LOADED_PER_COMMIT
from polyarm.storage.tables import metadata
from tests.support.clocked import ClockedService
from tests.support.engine import with_engine
from tests.support.programs import wait_until
from tests.support.recount import assert_recount, read_log


def open_windows(service, *ids):
    """Give each id an experiment with a pending decision."""
    for id in ids:
        service.http.post("/experiments", json={"id": id, "arms": ["a"]}).raise_for_status()
        service.http.post(f"/experiments/{id}/select", json={"key": "user"}).raise_for_status()


def outcomes(service, *ids):
    return [read_log(service.http, id)[0]["outcome"] for id in ids]


def test_jobs_skip_locked_experiments(new_database, connect):
    with ClockedService(url := new_database("postgres")) as service, connect(url) as connection:
        open_windows(service, "locked", "other")
        with connection.transaction():
            connection.execute("SELECT FROM experiments WHERE id = 'locked' FOR UPDATE")
            service.wait(3601)  # which would fail with a 503 if it waited for a lock
            assert outcomes(service, "locked", "other") == ["pending", "defaulted"]
        service.wait()
        assert outcomes(service, "locked") == ["defaulted"]


def test_the_purge_skips_a_locked_experiment(new_database, connect):
    with (service := ClockedService(url := new_database("postgres"))):
        open_windows(service, "locked", "other")
    with connect(url) as connection:
        connection.execute("UPDATE experiments SET id = NULL")
        connection.execute("BEGIN; SELECT FROM experiments WHERE serial = 1 FOR UPDATE")
        with service:
            service.wait()
        assert connection.execute("SELECT serial FROM experiments").fetchall() == [(1,)]


def test_jobs_wait_only_for_locks_that_their_own_traffic_will(new_database):
    transaction = SimpleNamespace(lock=lambda ids, if_free: (ids, if_free))

    async def scenario(engine):
        answer = engine.writer.serve([("shop", SelectRequest())])
        before = engine.writer.gentle_lock(["shop", "other"])(transaction)
        await answer
        return before, engine.writer.gentle_lock(["shop"])(transaction)

    assert with_engine(new_database("sqlite"), scenario) == (({"shop"}, {"other"}), (set(), {"shop"}))


def test_a_definition_from_a_newer_version(database_url, connect, caplog, fresh_id):
    with ClockedService(database_url) as service, connect(database_url) as connection:
        http, odd = service.http, fresh_id
        open_windows(service, "older", odd, "newer")
        novel = json.dumps({"novel": 1})
        connection.execute(f"UPDATE definitions SET definition = '{novel}' WHERE experiment = 2")
        connection.execute("UPDATE experiments SET version = 0 WHERE serial = 2")

        for reply in (http.post(f"/experiments/{odd}/select"), http.get(f"/experiments/{odd}")):
            assert reply.status_code == 503
            assert f"cannot read the experiment {odd!r}" in reply.json()["detail"]
        assert "novel" in caplog.text
        items = [{"experiment": id} for id in ("older", odd, "newer")]
        results = http.post("/batch/select", json={"items": items}).json()["results"]
        assert [result.get("arm") for result in results] == ["a", None, "a"]
        assert [ids for ids, _ in pages(http, limit=1)] == [["newer"], [], ["older"]]
        service.wait(3601)
        assert outcomes(service, "older", "newer") == ["defaulted", "defaulted"]
        assert http.get("/readyz").status_code == 200
        assert http.post("/forget", json={"key": "user"}).json() == {"decisions": 3}
        assert http.delete(f"/experiments/{odd}").status_code == 204


def test_windows_that_cannot_be_closed_stop_no_others(new_database, connect):
    with ClockedService(url := new_database("postgres")) as service, connect(url) as connection:
        open_windows(service, "cursed", "other")
        connection.execute("ALTER TABLE decisions ADD CHECK (experiment <> 1 OR outcome = 'pending')")
        service.wait(3601)
        assert outcomes(service, "cursed", "other") == ["pending", "defaulted"]


def pages(http, **query):
    """The ids and the body of each page of experiments."""
    after = ""
    while after is not None:
        body = http.get("/experiments", params={"after": after, **query}).raise_for_status().content
        page = json.loads(body, object_hook=lambda fields: fields or None)  # to keep no empty objects
        yield [experiment["id"] for experiment in page["experiments"]], body
        after = page["next"]


def copy_experiment(connection, id, copies):
    """Much quicker than creating each. The copies are named 1, 2 and so on, and must be the next made."""
    numbers = " UNION ALL ".join(f"SELECT {number} AS copy" for number in range(1, copies + 1))
    for name in ("experiments", "definitions", "arms", "arm_stats"):
        owner, *rest = metadata.tables[name].c.keys()
        values = ", ".join("CAST(copy AS text)" if column == "id" else column for column in rest)
        connection.execute(
            f"INSERT INTO {name} ({owner}, {', '.join(rest)}) "
            f"SELECT {owner} + copy, {values} FROM {name}, ({numbers}) copies "
            f"WHERE {owner} = (SELECT serial FROM experiments WHERE id = '{id}')"
        )


def peak_megabytes(service):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells another process's peak memory")
def test_a_page_ends_by_bytes_and_its_payloads_are_not_parsed(start_service, database_url, connect):
    service = start_service(database_url)
    arms = [{"name": number, "payload": 0} for number in range(limits.ARMS)]
    service.http.post("/experiments", json={"id": "heavy", "arms": arms}).raise_for_status()
    # Parsed, this takes over twenty times the room, and loses its space.
    payload = "[ " + ",".join(["{}"] * 5400) + "]"
    with connect(database_url) as connection:
        connection.execute(f"UPDATE arms SET payload = '{payload}'")
        copy_experiment(connection, "heavy", 1)

    listed = [(ids, body.count(payload.encode())) for ids, body in pages(service.http)]
    assert listed == [(["1"], limits.ARMS), (["heavy"], limits.ARMS)]
    assert service.http.patch("/experiments/heavy", json={}).content.count(payload.encode()) == limits.ARMS
    assert peak_megabytes(service) < 350


def test_text_that_looks_like_a_payload_is_left_alone(http, fresh_id):
    text = ',"payload":null'
    arms = [{"name": text, "payload": {"x": 1, "payload": None}}, {"name": "b"}]
    body = {"id": fresh_id, "description": text, "arms": arms}
    created = http.post("/experiments", json=body).json()
    assert created["description"] == text
    assert [(arm["name"], arm["payload"]) for arm in created["arms"]] == [
        (text, arms[0]["payload"]),
        ("b", None),
    ]


WIDE = {"id": "wide", "arms": list(range(limits.ARMS))}


def test_a_batch_over_many_large_experiments_is_committed_in_parts(shop, database_url, connect):
    service, copies = shop(database_url), 100
    service.http.post("/experiments", json=WIDE).raise_for_status()
    with connect(database_url) as connection:
        copy_experiment(connection, "wide", copies)
        items = [{"experiment": turn % copies + 1, "key": "user"} for turn in range(2 * copies)]
        with ThreadPoolExecutor(1) as pool:
            batch = pool.submit(service.http.post, "/batch/select", json={"items": items})
            wait_until(lambda: connection.execute("SELECT 1 FROM decisions").fetchall(), "the first part")
            service.http.post("/experiments/shop/select").raise_for_status()
    results = batch.result().raise_for_status().json()["results"]
    assert [result | {"repeated": True} for result in results[:copies]] == results[copies:]
    assert not any(result["repeated"] for result in results[:copies])
    assert len(assert_recount(service.http, str(copies), [results[-1]["decision_id"]])) == 1
    metrics = dict(line.rsplit(" ", 1) for line in service.http.get("/metrics").text.splitlines())
    assert float(metrics["polyarm_batch_size_count"]) >= copies * limits.ARMS / ARMS_LOADED_PER_COMMIT


def test_a_small_request_overtakes_a_large_one(new_database, connect):
    url = new_database("sqlite")

    async def scenario(engine):
        await engine.create_experiment(NewExperiment(**WIDE))
        with connect(url) as connection:
            copy_experiment(connection, "wide", 50)
        large = engine.writer.serve([(str(copy), SelectRequest()) for copy in range(1, 50)])
        decision, receipt = await engine.writer.serve(
            [("50", SelectRequest(key="user")), ("50", RewardRequest(key="user", reward=1))]
        )
        assert receipt.decision_id == decision.decision_id
        assert not large.done()
        assert len(await large) == 49

    with_engine(url, scenario)
