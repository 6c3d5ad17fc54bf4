"""What a select with a fallback gives while the service is away, and how the client finds it again."""

import signal
import threading

import pytest

from polyarm import Decision, UnreachableError
from polyarm.client import outage, remembered
from tests.support.programs import wait_until


@pytest.fixture
def client(connect, gateway):
    return connect(gateway.url)


def go_away(gateway):
    """Returns the function that ends the outage."""
    working, gateway.fault = gateway.fault, lambda path, items, forward: (503, b"")
    return lambda: setattr(gateway, "fault", working)


def arm_for(client, id, **visit):
    decision = client.select(id, fallback="fallback", timeout=0.02, **visit)
    assert (decision.decision_id, decision.probability) == (None, None)
    return decision.arm


def selects_sent(gateway):
    return sum(path.endswith("/select") for path, _ in gateway.requests)


def test_a_visitor_keeps_their_arm_and_its_payload(client, gateway, id):
    client.update_arm(id, "blue", payload={"hex": "#00f"})
    client.select(id, key=7, eligible=["blue"]).payload.clear()
    client.select(id, key="ann", eligible=["red"])
    client.select(id, key="undefined", eligible=["red"])
    client.select(id, key=f"{id}-gone", eligible=["red"])
    client.forget(f"{id}-gone")
    assert client.select(id, key=7, eligible=[], fallback="none", no_arm_ok=True).arm == "none"
    go_away(gateway)
    decision = client.select(id, key="7", fallback="fallback", timeout=0.02)
    assert decision == Decision(None, "blue", {"hex": "#00f"}, None, repeated=False)
    assert arm_for(client, id, key="ann") == "red"
    for key in "bob", None, "undefined", f"{id}-gone":
        assert arm_for(client, id, key=key) == "fallback"
    assert arm_for(client, id, key="ann", eligible=["blue"]) == "fallback"
    assert arm_for(client, f"{id}-other", key="ann") == "fallback"
    with pytest.raises(UnreachableError):
        client.select(id, key="ann", timeout=0.02)


@pytest.mark.parametrize("learn", [lambda c, id: c.select(id), lambda c, id: c.get_experiment(id)])
def test_a_new_visitor_gets_the_pinned_arm_until_the_pin_is_lifted(client, gateway, service, id, learn):
    for pinned in "blue", "red", None:
        service.http.patch(f"/experiments/{id}", json={"pinned_arm": pinned}).raise_for_status()
        learn(client, id)
        come_back = go_away(gateway)
        assert arm_for(client, id, key="new") == (pinned or "fallback")
        come_back()
        client.rank(id, 1)  # an answer, which tells nothing of the pin


def test_an_arm_that_is_known_to_be_inactive_is_not_recalled(client, gateway, id):
    client.select(id, key="ann", eligible=["red"])
    client.update_arm(id, "red", active=False)
    go_away(gateway)
    assert arm_for(client, id, key="ann") == "fallback"


def test_only_the_latest_visitors_are_remembered(connect, gateway, id, monkeypatch):
    monkeypatch.setattr(remembered, "VISITORS", 2)
    client = connect(gateway.url)
    for key in "ann", "bob", "ann", "cat":
        client.select(id, key=key, eligible=["red"])
    go_away(gateway)
    assert [arm_for(client, id, key=key) for key in ("ann", "bob", "cat")] == ["red", "fallback", "red"]


def test_after_a_few_failures_nothing_is_sent_until_a_probe_is_answered(client, gateway, id):
    come_back = go_away(gateway)
    for _ in range(outage.FAILURES_IN_A_ROW):
        arm_for(client, id)
    wait_until(lambda: arm_for(client, id) and gateway.requests.count(("/readyz", [{}])) > 1, "two probes")
    sent = selects_sent(gateway)
    assert client.select(id, fallback="red").decision_id is None
    assert client.rank(id, 1, fallback=["red"])[0].decision_id is None
    assert selects_sent(gateway) == sent
    come_back()
    wait_until(lambda: client.select(id, fallback="red").decision_id, "the service to be used again")


@pytest.mark.parametrize(
    "get_an_answer",
    [lambda c, id: c.select(id), lambda c, id: c.reward(id, 1, key="nobody", missing_ok=True)],
)
def test_failures_that_are_not_in_a_row_start_nothing(client, gateway, id, get_an_answer):
    for _ in range(2):
        come_back = go_away(gateway)
        for _ in range(outage.FAILURES_IN_A_ROW - 1):
            arm_for(client, id)
        come_back()
        get_an_answer(client, id)
    assert ("/readyz", [{}]) not in gateway.requests


def test_hasty_calls_do_not_make_a_patient_one_fall_back(client, gateway, id):
    released = threading.Event()
    gateway.fault = lambda path, items, forward: (
        forward() if items[0].get("key") == "patient" or released.wait(60) else None
    )
    try:
        for _ in range(2 * outage.FAILURES_IN_A_ROW):
            arm_for(client, id)
        assert client.select(id, key="patient", fallback="red").decision_id
    finally:
        released.set()


def test_probing_stops_when_nobody_asks_and_the_next_call_is_sent(client, gateway, id, monkeypatch):
    come_back = go_away(gateway)
    for _ in range(outage.FAILURES_IN_A_ROW):
        arm_for(client, id)
    monkeypatch.setattr(outage, "IDLE_SECONDS", 0)
    sent = selects_sent(gateway)
    wait_until(lambda: arm_for(client, id) and selects_sent(gateway) > sent, "a select to be sent")
    come_back()
    assert client.select(id, fallback="red").decision_id


@pytest.mark.thorough
def test_a_frozen_service_is_ridden_out(connect, start_service):
    service = start_service()
    client = connect(service.url, select_timeout=0.2)
    client.create_experiment("cta", ["red", "blue"])
    arms = [client.select("cta", key=key, timeout=60).arm for key in range(200)]
    service.process.send_signal(signal.SIGSTOP)
    assert [client.select("cta", key=key, fallback="none").arm for key in range(200)] == arms
    service.process.send_signal(signal.SIGCONT)
    wait_until(lambda: client.select("cta", key=0, fallback="none").decision_id, "the service to be used")
