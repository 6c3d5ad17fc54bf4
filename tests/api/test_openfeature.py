"""OFREP on the wire, and through Python's provider. tests/javascript has the other two providers."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from openfeature import api as openfeature
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from polyarm import limits
from tests.api.driver import Experiment, ok
from tests.support.manual import example
from tests.test_docs import run_against

FLAGS = "/ofrep/v1/evaluate/flags"


def evaluate(experiment, **context):
    return ok(experiment.http.post(f"{FLAGS}/{experiment.id}", json={"context": context}))


@pytest.fixture
def flags(clocked, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    openfeature.set_provider(OFREPProvider(clocked.url, timeout=60))
    yield openfeature.get_client()
    openfeature.clear_providers()


class TestPythonsProvider:
    @pytest.mark.parametrize(
        ("kind", "payload", "default"),
        [
            ("string", None, "default"),
            ("string", "", "default"),
            ("boolean", False, True),
            ("integer", 0, -1),
            ("float", 1.0, -1.0),
            ("object", {"sizes": [1, 2]}, {}),
            ("object", [], {}),
        ],
    )
    def test_each_type_of_value(self, flags, create, kind, payload, default):
        experiment = create([{"name": "a", "payload": payload}])
        found = getattr(flags, f"get_{kind}_details")(experiment.id, default, EvaluationContext("ann"))
        assert (found.error_code, found.variant, found.reason) == (None, "a", "SPLIT")
        assert found.value == ("a" if payload is None else payload)
        assert experiment.log("decision_id") == [found.flag_metadata["decision_id"]]

    def test_a_whole_number_is_a_float_while_another_arm_has_one(self, flags, create):
        experiment = create([{"name": "a", "payload": 10}], pinned_arm="a")
        assert flags.get_integer_value(experiment.id, -1) == 10
        experiment.add_arm("b", payload=9.5, active=False)
        assert flags.get_float_value(experiment.id, -1.0) == 10
        assert type(experiment.select()["payload"]) is int
        experiment.remove_arm("b")
        assert flags.get_integer_value(experiment.id, -1) == 10

    def test_it_needs_no_context(self, flags, create):
        assert flags.get_string_value(create(["a"]).id, "default") == "a"

    def test_errors_give_the_default(self, flags, create):
        id = create().id
        failures = {
            "FLAG_NOT_FOUND": flags.get_integer_details("no/such", 7),
            "INVALID_CONTEXT": flags.get_integer_details(id, 7, EvaluationContext("a" * 201)),
            "TYPE_MISMATCH": flags.get_integer_details(id, 7),
        }
        for code, found in failures.items():
            assert (found.value, found.error_code) == (7, code)
        assert "targetingKey" in failures["INVALID_CONTEXT"].error_message

    def test_the_manuals_example(self, start_service):
        service = start_service(admin_keys="admin", app_keys="my-key")
        experiment = Experiment.create(service.http, ["blue"], id="cta")
        code = example("docs/clients.md", "python", "OFREPProvider")
        assert run_against(service, [sys.executable, "-c"], code) == "Show blue\n"
        assert [(row["context"], row["reward"]) for row in experiment.log()] == [({"device": "ios"}, 1)]


def test_an_evaluation_is_a_select(create):
    experiment = create()
    flag = evaluate(experiment, targetingKey="ann", device="ios", experiments="ignored")
    decision = experiment.select(key="ann")
    assert decision["repeated"]
    arm, metadata = decision["arm"], {"decision_id": decision["decision_id"]}
    assert flag == {
        "key": experiment.id,
        "value": arm,
        "variant": arm,
        "reason": "SPLIT",
        "metadata": metadata,
    }
    assert experiment.log("context") == [{"device": "ios"}]


def test_the_reason_is_static_just_while_an_arm_is_pinned(create):
    experiment = create(policy={"name": "ucb1"})
    arm = evaluate(experiment, targetingKey="ann")["variant"]
    for pinned, reason in [(None, "SPLIT"), (arm, "STATIC"), (None, "SPLIT")]:
        experiment.change(pinned_arm=pinned)
        assert [evaluate(experiment, targetingKey=key)["reason"] for key in ("ann", None)] == [reason] * 2
        bulk = experiment.http.post(
            FLAGS, json={"context": {"targetingKey": "bob", "experiments": [experiment.id]}}
        )
        assert ok(bulk)["flags"][0]["reason"] == reason


def test_a_pinned_arm_keeps_its_payload_in_every_call(create):
    experiment = create([{"name": "a", "payload": 7}, "b"], pinned_arm="a")
    assert evaluate(experiment)["value"] == experiment.select()["payload"] == 7
    assert experiment.select_many(1)[0]["payload"] == 7


@pytest.mark.parametrize(
    ("attributes", "context"),
    [
        ({"user": {"plan": "pro", "team": {"size": 3}}}, {"user.plan": "pro", "user.team.size": 3}),
        ({"seen": [1, 2.5, True, "a", None, {"b": 1}, ["c"]]}, {"seen": ["1", "2.5", "true", "a"]}),
        ({"key": 1, "eligible": ["x"], "": None}, {"key": 1, "eligible": ["x"], "": None}),
        ({"model_config": "a", "as_select": "b"}, {"model_config": "a", "as_select": "b"}),
        ({"empty": {}, "ratio": float("nan"), "n" * 200: {"a": 1}}, None),
        ({"token": "x" * limits.CONTEXT_BYTES, "plan": "pro"}, {"plan": "pro"}),
        ({str(n): 1 for n in range(100, 900)}, {str(n): 1 for n in range(100, 100 + limits.CONTEXT_FIELDS)}),
    ],
    ids=["nested", "lists", "our names", "pydantic's names", "nothing usable", "too long", "too many"],
)
def test_no_attribute_fails_an_evaluation(create, attributes, context):
    experiment = create()
    ok(experiment.http.post(f"{FLAGS}/{experiment.id}", content=json.dumps({"context": attributes})))
    assert experiment.log("context") == [context]


def test_numbers_have_one_type_within_each_experiment(api, create):
    cases = [  # the payload that is served, another arm's, and the flag's value
        (10, 9.5, 10.0),
        (-3, 2.0, -3.0),
        (0, -1e-30, 0.0),
        (10**20, 1e30, 1e20),
        (9.5, 10, 9.5),
        (10, 20, 10),
        (10, "9.5", 10),
        (10, [9.5], 10),
        (True, 9.5, True),
        (None, 9.5, "1"),
    ]
    experiments = [
        create([{"name": "1", "payload": served}, {"name": "2", "payload": other}], pinned_arm="1")
        for served, other, _ in cases
    ]
    context = {"targetingKey": "ann", "experiments": [experiment.id for experiment in experiments]}
    in_bulk = ok(api.post(FLAGS, json={"context": context}))["flags"]
    with ThreadPoolExecutor(len(cases)) as pool:  # so that they share commits
        singly = list(pool.map(evaluate, experiments))
    for flags in (in_bulk, singly):
        assert [repr(flag["value"]) for flag in flags] == [repr(value) for _, _, value in cases]


def test_a_vector_is_measured_as_it_is_stored(create):
    experiment = create()
    evaluate(experiment, plan="pro", embedding=[0.5] + [0] * limits.VECTOR_NUMBERS)
    assert experiment.log("context") == [{"plan": "pro"}]


@pytest.mark.parametrize(
    "key", [{}, {"targetingKey": None}, {"targetingKey": ""}, {"targetingKey": "undefined"}]
)
def test_the_bulk_call_needs_a_targeting_key(api, create, key):
    experiment = create()
    failure = ok(api.post(FLAGS, json={"context": {"experiments": [experiment.id]} | key}), 400)
    assert failure["errorCode"] == "TARGETING_KEY_MISSING"
    assert experiment.log() == []


def test_the_bulk_call_shows_only_what_is_named(api, create):
    named, unnamed = create(["a"]), create()
    for body in ({}, {"context": {"targetingKey": "ann"}}):
        assert ok(api.post(FLAGS, json=body)) == {"flags": []}
    context = {"targetingKey": "ann", "experiments": [named.id, "missing", named.id], "device": "ios"}
    found, missing = ok(api.post(f"{FLAGS}?flagConfigEtag=1", json={"context": context}))["flags"]
    assert (found["key"], found["value"]) == (named.id, "a")
    assert (missing["key"], missing["errorCode"]) == ("missing", "FLAG_NOT_FOUND")
    assert (named.log("context"), unnamed.log()) == ([{"device": "ios"}], [])


@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        ("/x", "{}", 404, "FLAG_NOT_FOUND"),
        ("/%00", "{}", 404, "FLAG_NOT_FOUND"),
        ("/x", "{", 400, "PARSE_ERROR"),
        ("/x", '{"context": []}', 400, "INVALID_CONTEXT"),
        ("/x", '{"context": {"targetingKey": {}}}', 400, "INVALID_CONTEXT"),
        ("/x?typo=1", "{}", 400, "GENERAL"),
        pytest.param("/x", " " * (limits.BODY_BYTES + 1), 413, "GENERAL", id="too large"),
        ("", "{", 400, "PARSE_ERROR"),
        ("", '{"context": {"experiments": "x"}}', 400, "INVALID_CONTEXT"),
        pytest.param(
            "", json.dumps({"context": {"experiments": ["x"] * 101}}), 400, "INVALID_CONTEXT", id="101"
        ),
    ],
)
def test_failures_have_the_protocols_form(api, path, body, status, code):
    failure = ok(reply := api.post(FLAGS + path, content=body), status)
    assert reply.headers["content-type"] == "application/json"
    assert failure.keys() == {"errorCode", "errorDetails"} | ({"key"} if path else set())
    assert failure["errorCode"] == code


def test_an_overloaded_service_fails_the_whole_bulk_call(api, create, monkeypatch):
    body = {"context": {"targetingKey": "ann", "experiments": [create().id]}}
    monkeypatch.setattr(limits, "WAITING_ITEMS", 0)
    assert ok(reply := api.post(FLAGS, json=body), 503)["errorCode"] == "GENERAL"
    assert reply.headers["retry-after"] == "1"
