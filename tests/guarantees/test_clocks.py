"""A wrong clock does no lasting harm."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.clocked import ClockedService
from tests.support.programs import python_starting_with
from tests.support.recount import assert_recount, read_log

DAY = 86_400
A_DAY_AHEAD = f"""
import time
true_ns = time.time_ns
time.time_ns = lambda: true_ns() + {DAY} * 10**9
time.time = lambda: time.time_ns() / 10**9
"""


def select(http, **body):
    return http.post("/experiments/shop/select", json=body).raise_for_status().json()


def reward(http, **body):
    return http.post("/experiments/shop/reward", json=body).raise_for_status().json()


def test_on_postgres_the_databases_clock_rules(shop, new_database, tmp_path):
    right = shop(url := new_database("postgres"))
    select(right.http)
    fast = shop(url, environment=python_starting_with(A_DAY_AHEAD, tmp_path))
    select(fast.http)
    end = fast.http.get("/experiments/shop/timeline").json()["periods"][-1]["end"]
    log = read_log(right.http, "shop")
    assert [entry["outcome"] for entry in log] == ["pending", "pending"]
    for moment in (end, *(entry["decided_at"] for entry in log)):
        assert abs(datetime.fromisoformat(moment) - datetime.now(UTC)) < timedelta(hours=1)


@pytest.fixture
def clocked(database_url):
    with ClockedService(database_url) as service:
        policy = {"name": "ucb1", "half_life_seconds": 600}
        body = {"id": "shop", "arms": ["a", "b"], "policy": policy, "reward": {"window_seconds": 600}}
        service.http.post("/experiments", json=body).raise_for_status()
        yield service


def test_an_experiment_recovers_once_the_clock_does(clocked):
    http = clocked.http
    early = select(http, key="user", eligible=["a"])
    clocked.wait(DAY)
    select(http, key="user", eligible=["b"])
    clocked.wait(-DAY)
    for _ in range(30):  # stamped in the future too, and enough for another period
        select(http, eligible=["b"])
    reward(http, decision_id=early["decision_id"], reward=1)
    clocked.wait()  # upkeep sees the lead, and acts once it has lasted a minute
    clocked.wait(60)

    log = assert_recount(http, "shop")
    decided = [datetime.fromisoformat(entry["decided_at"]) for entry in log]
    assert decided == sorted(set(decided))
    assert decided[-1] < datetime.fromisoformat(log[0]["rewarded_at"]) < clocked.now + timedelta(seconds=1)
    starts = [period["start"] for period in http.get("/experiments/shop/timeline").json()["periods"]]
    assert starts == [log[number]["decided_at"] for number in (0, 1, 21)]
    assert reward(http, key="user", reward=0, event="first")["arm"] == "b"
    select(http, key="user", eligible=["a"])
    assert reward(http, key="user", reward=0, event="second")["arm"] == "a"

    clocked.wait(601)
    assert "pending" not in {entry["outcome"] for entry in assert_recount(http, "shop")}
    fresh = select(http, eligible=["b"])["decision_id"]
    # A half-life has passed over b's 31 zeros.
    assert reward(http, decision_id=fresh, reward=1)["estimate"] == pytest.approx(1 / (1 + 31 / 2), rel=0.01)


def test_retention_goes_on_erasing_once_the_clock_is_right(clocked, connect):
    http = clocked.http
    http.patch("/experiments/shop", json={"keep_seconds": 600}).raise_for_status()
    http.get("/experiments/shop/changes.jsonl").raise_for_status()
    select(http)
    for seconds in 365 * DAY, 60, -365 * DAY, 60, 60:
        clocked.wait(seconds)
    select(http)
    for _ in range(6):
        clocked.wait(601)
    with connect(clocked.database_url) as database:
        assert database.execute("SELECT count(*) FROM decisions").fetchone() == (0,)


@pytest.mark.parametrize(("back", "lasting"), [(DAY, 30), (1000 * DAY, 3600)], ids=["briefly", "reset"])
def test_a_clock_that_falls_behind_leaves_the_log_alone(clocked, back, lasting):
    clocked.wait(2 * DAY)
    select(clocked.http)
    log = read_log(clocked.http, "shop")
    for seconds in (-back, lasting, back - lasting):
        clocked.wait(seconds)
    assert read_log(clocked.http, "shop") == log
