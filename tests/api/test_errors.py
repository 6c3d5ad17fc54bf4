"""How bodies are read, and how failures are told."""

import json

import pytest

from polyarm import limits
from tests.api.driver import ok, refused

# One route on the fast path, and one that goes through FastAPI.
BOTH_WAYS_IN = pytest.mark.parametrize(("method", "part"), [("POST", "/select"), ("PATCH", "")])


@pytest.mark.parametrize(
    "content_type", [None, "application/x-www-form-urlencoded", "text/plain", "multipart/form-data"]
)
def test_a_body_is_json_whatever_its_content_type(api, fresh_id, content_type):
    def post(path, **body):
        headers = {"Content-Type": content_type} if content_type else {}
        return api.post(path, content=json.dumps(body, ensure_ascii=False), headers=headers)

    ok(post("/experiments", id=fresh_id, arms=["é"]), 201)
    assert ok(post(f"/experiments/{fresh_id}/select", eligible=["é"]))["arm"] == "é"


@BOTH_WAYS_IN
def test_a_body_may_arrive_in_pieces(api, create, method, part):
    ok(api.request(method, create().path + part, content=iter([b"{", *[b" " * 100_000] * 5, b"}"])))


@BOTH_WAYS_IN
def test_a_body_that_is_no_json_object_is_refused(api, create, method, part):
    experiment = create()
    field = b"key" if part else b"description"
    bad_text = [b'{"%s": "%s"}' % (field, text) for text in (b"\\ud800", b"\xff")]
    for body in (b"{", b"{} {}", b"key=1", b"[]", b"null", b'"text"', b'{"\\udc00": 1}', *bad_text):
        refused(api.request(method, experiment.path + part, content=body), "invalid_request", "body")
    assert experiment.log() == []


@BOTH_WAYS_IN
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_in_another_encoding_is_told_so(api, create, method, part, encoding):
    reply = api.request(method, create().path + part, content="{}".encode(encoding))
    refused(reply, "invalid_request", "UTF-8", "byte order mark")


def test_a_missing_body_is_refused(api, create):
    for path in ("/experiments", "/forget", "/batch/select", f"{create().path}/reward"):
        refused(api.post(path), "invalid_request")


def test_a_refusal_never_quotes_a_key(create):
    experiment = create()
    for reply in (experiment.try_select(key="secret\n"), experiment.try_reward(1, key="secret")):
        assert reply.is_client_error
        assert "secret" not in reply.text


@pytest.mark.parametrize("id", ["absent", "%00", "%FF", "x" * 5000], ids=lambda id: id[:9])
def test_an_unknown_experiment_on_every_path(api, id):
    bodies = {"POST /reward": {"arm": "a", "reward": 1}, "POST /arms": {"name": "a"}}
    calls = "GET ,PATCH ,DELETE ,POST /select,POST /reward,POST /arms,PATCH /arms/a,GET /report,GET /timeline"
    for call in [*calls.split(","), "GET /decisions.jsonl", "GET /decisions.csv"]:
        method, part = call.split(" ")
        reply = api.request(method, f"/experiments/{id}{part}", json=bodies.get(call, {}))
        refused(reply, "experiment_not_found")


@pytest.mark.parametrize(
    "path",
    [
        "/nothing",
        "/experiments/",
        "/batch/other",
        "/static/none.js",
        "/static/%00",
        "/static//icon.svg",
        "/redoc",
    ],
)
def test_an_unknown_path(api, path):
    refused(api.get(path), "not_found")


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("/experiments", {"GET", "HEAD", "POST"}),
        ("/experiments/x", {"GET", "HEAD", "PUT", "PATCH", "DELETE"}),
        ("/experiments/x/reward", {"POST"}),
        ("/batch/select", {"POST"}),
        ("/static/icon.svg", {"GET", "HEAD"}),
    ],
)
def test_a_wrong_method_is_told_the_right_ones(api, path, allowed):
    refused(reply := api.request("PATCH" if "PUT" not in allowed else "POST", path), "method_not_allowed")
    assert set(reply.headers["allow"].split(", ")) == allowed


def test_no_reply_may_be_stored(api, create):
    path = create().path
    replies = [api.get(path + part) for part in ("", "/report", "/timeline", "/decisions.csv")]
    replies += [api.post("/batch/reward", json={"items": []}), api.get("/access"), api.delete(path)]
    assert {reply.headers["cache-control"] for reply in replies} == {"no-store"}


def test_more_than_may_wait_is_told_to_try_again(api, create, monkeypatch):
    experiment = create()
    monkeypatch.setattr(limits, "WAITING_ITEMS", 5)
    reply = api.post("/batch/select", json={"items": [{"experiment": experiment.id}] * 6})
    refused(reply, "unavailable")
    assert int(reply.headers["retry-after"]) > 0
    assert experiment.log() == []


@BOTH_WAYS_IN
def test_a_fault_in_the_service_is_a_problem_too(clocked, create, monkeypatch, method, part):
    experiment = create()
    with monkeypatch.context() as patch:
        patch.setattr(clocked, "now", "a broken clock")
        reply = clocked.http.request(method, experiment.path + part, json={}, headers={"Connection": "close"})
    refused(reply, "internal_error")
    assert experiment.select()
    assert len(experiment.log()) == 1
