"""What operators see: probes, metrics and the service's own log."""

import pytest

from tests.api.driver import Experiment, ok
from tests.conftest import DATABASES
from tests.support.programs import wait_until
from tests.support.service import Service
from tests.support.workers import paused, total, workers_of

KEYS = {"admin_keys": "admin-private", "app_keys": "app-private", "read_keys": "read-private"}


@pytest.fixture(scope="module", params=DATABASES)
def two_workers(request, new_database):
    """It logs all that it can, and each request comes on a new connection, for either worker to take."""
    url = new_database(request.param)
    with Service(url, workers=2, log_level="debug", access_log=True, **KEYS) as service:
        service.http.headers["Connection"] = "close"
        yield service


def requests(http, **labels):
    return total(http, "polyarm_requests_total", **labels)


def test_probes(api):
    assert ok(api.get("/healthz")) == ok(api.get("/readyz")) == {"status": "ok"}


def test_only_late_rewards_are_counted_as_late(clocked, api, create):
    experiment = create(reward={"window_seconds": 10})
    on_time, late = experiment.select_many(2)
    before = total(api, "polyarm_late_rewards_total")
    experiment.reward(1, on_time)
    clocked.wait(11)
    experiment.reward_many([late, late, on_time], [1, 1, 0], replace=True)
    assert total(api, "polyarm_late_rewards_total") == before + 1


def test_a_failure_of_the_service_is_counted(clocked, api, create, monkeypatch):
    path, before = create().path, requests(api, status="500")
    with monkeypatch.context() as patch:
        patch.setattr(clocked, "now", "a broken clock")
        assert api.get(path, headers={"Connection": "close"}).status_code == 500
    assert requests(api, status="500") == before + 1


@pytest.mark.thorough
def test_metrics_add_up_over_workers(two_workers):
    http = two_workers.http
    experiment = Experiment.create(http)
    expected = requests(http, route="select", status="200") + 2 * 5
    for worker in workers_of(two_workers):
        with paused(worker):  # so that the other one answers
            for _ in range(5):
                experiment.select()
    wait_until(lambda: requests(http, route="select", status="200") == expected, "the last count")
    selects = requests(http, route="select")
    wait_until(lambda: total(http, "polyarm_request_seconds_count", route="select") == selects, "its time")
    assert total(http, "polyarm_batch_size_sum") >= 10
    wait_until(lambda: "polyarm_queue_depth 0.0" in http.get("/metrics").text, "the queue's next sample")


def test_no_key_is_logged_and_no_label_holds_users_data(two_workers):
    http = two_workers.http
    experiment = Experiment.create(http, ["arm-mine"], id="experiment-mine")
    experiment.select(key="user-private")
    experiment.try_select(key="user-private\n")
    experiment.try_reward(7, key="user-private")
    experiment.change_arm("arm-mine", payload="payload-private")
    http.post("/forget", json={"key": "user-private"})
    http.get("/path-mine")
    http.get("/static/file-mine")
    for key in (*KEYS.values(), "wrong-private"):
        http.get(f"{experiment.path}/report", headers={"Authorization": f"Bearer {key}"})

    wait_until(lambda: 'report HTTP/1.1" 401' in two_workers.log, "the last line, which follows its reply")
    assert "private" not in two_workers.log
    metrics = http.get("/metrics").text
    assert 'status="401"' in metrics
    assert "mine" not in metrics
    assert "private" not in metrics
