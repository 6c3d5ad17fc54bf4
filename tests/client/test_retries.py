"""A real service behind a transport that loses requests or replies."""

import httpx
import pytest

from polyarm import ApiError, UnreachableError
from tests.support.recount import assert_recount, read_log


@pytest.fixture
def flaky(connect, service):
    """A client whose first request meets the fault, and a list of the requests that reached the service."""

    def make(fault):
        faults, delivered = [fault], []

        def handle(request):
            fault = faults.pop() if faults else None
            if fault is httpx.ConnectError:
                raise fault("refused")
            delivered.append(request)
            reply = service.http.request(request.method, request.url, content=request.content)
            if isinstance(fault, int):
                return httpx.Response(fault, html="<h1>Gateway</h1>")
            if fault:
                raise fault("lost")
            return httpx.Response(reply.status_code, content=reply.content)

        return connect(service.url, transport=httpx.MockTransport(handle)), delivered

    return make


@pytest.fixture
def pending(service, id):
    """The id of a pending decision for the key "user" and the arm red."""
    reply = service.http.post(f"/experiments/{id}/select", json={"key": "user", "eligible": ["red"]})
    return reply.json()["decision_id"]


def by_id(id, decision):
    return {"experiment": id, "decision_id": decision, "reward": 1}


SAFE = {
    "select": lambda c, id, _: c.select(id),
    "rank": lambda c, id, _: c.rank(id, 1),
    "preview": lambda c, id, _: c.preview(id),
    "reward by id": lambda c, id, decision: c.reward(id, 1, decision_id=decision),
    "replace by id": lambda c, id, decision: c.reward(id, 1, decision_id=decision, replace=True),
    "an event by key": lambda c, id, _: c.reward(id, 1, key="user", event="click"),
    "alias": lambda c, id, _: c.alias(id, f"{id}-2"),
    "selects with keys": lambda c, id, _: c.select_batch([{"experiment": id, "key": 0}]),
    "rewards by id": lambda c, id, decision: c.reward_batch([by_id(id, decision)]),
    "create if absent": lambda c, id, _: c.create_experiment(id + "-2", ["red"], exist_ok=True),
    "pin": lambda c, id, _: c.update_experiment(id, pinned_arm="red"),
    "deactivate": lambda c, id, _: c.update_arm(id, "red", active=False),
    "forget": lambda c, id, _: c.forget(id),
    "export": lambda c, id, _: list(c.export(id)),
}
UNSAFE = {
    "reward by key": lambda c, id, _: c.reward(id, 1, key="user"),
    "a key that is none": lambda c, id, _: c.select(id, key="undefined"),
    "reward by arm": lambda c, id, _: c.reward(id, 1, arm="red"),
    "a select with no key": lambda c, id, _: c.select_batch(
        [{"experiment": id, "key": 1}, {"experiment": id}]
    ),
    "a reward by arm": lambda c, id, decision: c.reward_batch(
        [by_id(id, decision), {"experiment": id, "arm": "red", "reward": 1}]
    ),
    "a ranking with no key": lambda c, id, _: c.rank_batch([{"experiment": id, "count": 1}]),
    "pin unless pinned": lambda c, id, _: c.update_experiment(id, pinned_arm="red", if_pinned=None),
    "create": lambda c, id, _: c.create_experiment(id + "-2", ["red"]),
    "add an arm": lambda c, id, _: c.add_arm(id, "green"),
    "delete": lambda c, id, _: c.delete_experiment(id),
}


@pytest.mark.parametrize("call", (SAFE | UNSAFE).values(), ids=SAFE | UNSAFE)
def test_a_request_that_was_never_sent_is_tried_again(flaky, id, pending, call):
    client, delivered = flaky(httpx.ConnectError)
    call(client, id, pending)
    assert len(delivered) == 1


@pytest.mark.parametrize("call", SAFE.values(), ids=SAFE)
def test_a_safe_call_survives_a_lost_reply(flaky, service, id, pending, call):
    client, delivered = flaky(httpx.ReadError)
    call(client, id, pending)
    assert delivered[0].content == delivered[1].content
    assert len(assert_recount(service.http, id)) <= 2


@pytest.mark.parametrize("fault", [httpx.ReadError, 503])
@pytest.mark.parametrize("call", UNSAFE.values(), ids=UNSAFE)
def test_an_unsafe_call_is_sent_only_once(flaky, id, pending, call, fault):
    client, delivered = flaky(fault)
    with pytest.raises(UnreachableError, match="may have been applied"):
        call(client, id, pending)
    assert len(delivered) == 1


@pytest.mark.parametrize("fault", [httpx.RemoteProtocolError, httpx.ReadTimeout, 502, 503, 504])
def test_a_plain_select_that_is_retried_is_one_new_decision(flaky, service, id, fault):
    client, delivered = flaky(fault)
    decision = client.select(id)
    assert (len(delivered), decision.repeated) == (2, False)
    assert [entry["decision_id"] for entry in read_log(service.http, id)] == [decision.decision_id]


def test_a_plain_ranking_that_is_retried_is_one_new_list(flaky, service, id):
    client, delivered = flaky(httpx.ReadError)
    ranked = client.rank(id, 2)
    assert (len(delivered), [each.repeated for each in ranked]) == (2, [False, False])
    assert [entry["decision_id"] for entry in read_log(service.http, id)] == [
        each.decision_id for each in ranked
    ]


@pytest.mark.parametrize("status", [301, 404, 429, 500])
def test_any_other_failure_raises_at_once_despite_a_fallback(flaky, id, status):
    client, delivered = flaky(status)
    with pytest.raises(ApiError) as caught:
        client.select(id, fallback="red")
    assert (caught.value.status, caught.value.code, len(delivered)) == (status, "unexpected_reply", 1)
