"""Batches that are too long for one request."""

import httpx
import pytest

from polyarm import PolyarmError, UnreachableError, limits
from polyarm.client import PartialBatchError
from polyarm.client.wire import encode


def visits(id, count):
    return [{"experiment": id, "key": str(number)} for number in range(count)]


def test_any_number_of_items_is_answered_in_order(client, id):
    items = visits(id, 1001)
    decisions = client.select_batch(iter(items))
    receipts = client.reward_batch({**item, "reward": 1} for item in items)
    logged = {row.key: row.decision_id for row in client.decisions(id)}
    for results in decisions, receipts:
        assert [result.decision_id for result in results] == [logged[item["key"]] for item in items]
    assert len(client.rank_batch([{}] * 1001)) == len(client.alias_batch([{}] * 1001)) == 1001
    assert client.select_batch([]) == []


@pytest.mark.parametrize("excess", [0, 1])
def test_a_body_is_split_at_its_limit(connect, service, excess):
    sizes = []

    def relay(request):
        sizes.append(len(request.content))
        return httpx.Response(200, content=service.http.post(request.url, content=request.content).content)

    items = [{"key": "é" * 1000}, {"key": ""}]
    items[1]["key"] = "x" * (limits.BODY_BYTES + excess - len(encode({"items": items})))
    assert len(connect(service.url, transport=httpx.MockTransport(relay)).alias_batch(items)) == 2
    assert len(sizes) == 1 + excess
    assert max(sizes) <= limits.BODY_BYTES


def test_a_failure_midway_says_what_was_applied(connect, service, client, id):
    requests = []

    def answer_once(request):
        requests.append(request)
        if len(requests) > 1:
            raise httpx.ReadError("lost")
        return httpx.Response(200, content=service.http.post(request.url, content=request.content).content)

    failing = connect(service.url, transport=httpx.MockTransport(answer_once))
    with pytest.raises(PartialBatchError, match=r"items\[1000:2000\].*may have been applied") as caught:
        failing.select_batch([{"experiment": id}] * 2500)
    error = caught.value
    assert [each.decision_id for each in error.results] == [row.decision_id for row in client.decisions(id)]
    assert (error.sent, len(requests), type(error.__cause__)) == (2000, 2, UnreachableError)
    with pytest.raises(UnreachableError):
        failing.select_batch([{"experiment": id}] * 2500)


def test_nothing_is_sent_if_an_item_cannot_be(client, id):
    with pytest.raises(PolyarmError, match="cannot be sent"):
        client.select_batch([*visits(id, 1000), {"experiment": object()}])
    assert list(client.decisions(id)) == []
