"""For a key with `experiments`, no other experiment exists."""

import re
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from polyarm import limits
from tests.api.driver import REVENUE, Experiment, assert_problem, ok, refused
from tests.api.test_openapi import body_examples, operations
from tests.conftest import DATABASES
from tests.support.clocked import ClockedService
from tests.support.keys import entry, holder, write_keys

# The OpenAPI document's examples are all about the experiment "cta".
ENTRIES = [
    entry("owner"),
    entry("insider", experiments="ct*"),
    entry("news", experiments="news-*"),
    entry("news-reader", "read", experiments="news-*"),
    entry("news-page", "public", experiments="news-*"),
    entry("several", experiments=["1.10", "a_*-z", "*-shared"]),
    entry("nothing", experiments=[]),
]
REACH_EVERY_EXPERIMENT = {"/alias", "/batch/alias", "/forget"}
FLAGS = "/ofrep/v1/evaluate/flags"


@pytest.fixture(scope="module", params=DATABASES)
def service(request, new_database, tmp_path_factory):
    keys = write_keys(tmp_path_factory.mktemp("keys") / "keys.yaml", *ENTRIES)
    with ClockedService(new_database(request.param), keys_file=keys, experiment_metrics=True) as running:
        yield running


@pytest.fixture
def key(service):
    """Gives a client with the key of this name."""
    with ExitStack() as clients:
        yield lambda name: clients.enter_context(holder(service, name))


@pytest.fixture
def owner(key):
    yield (http := key("owner"))
    for id in listed(http):
        http.delete(f"/experiments/{id}")


def listed(http, **query):
    return [each["id"] for each in ok(http.get("/experiments", params=query))["experiments"]]


def busy(owner, id, **fields):
    experiment = Experiment.create(owner, ["red", "blue"], id=id, **fields)
    experiment.reward(0, experiment.select(key="user-42"))
    experiment.run(200, {"red": 0.9, "blue": 0.1})
    return experiment


def every_example(http):
    """Each route of the OpenAPI document, with each of its examples: the method, path, URL and body."""
    document = ok(http.get("/openapi.json"))
    for method, path, operation in operations(document):
        in_path = [parameter for parameter in operation.get("parameters", []) if parameter["in"] == "path"]
        url = path.format(**{parameter["name"]: parameter["schema"]["examples"][0] for parameter in in_path})
        for body in body_examples(document, operation):
            yield method, path, url, body


def answer(http, method, url, body):
    reply = http.request(method, url, json=body)
    if url == "/tickets":  # a ticket holds the time, so what counts is what it opens
        reply = http.get(body["path"], params=ok(reply), headers={"Authorization": ""})
    return reply.status_code, reply.text


class TestEveryRoute:
    def test_a_hidden_experiment_changes_no_answer_and_is_not_changed(self, service, key, owner):
        news, examples = key("news"), list(every_example(owner))
        busy(owner, "news-1")

        def answers():
            service.wait(60)
            return [(method, url, answer(news, method, url, body)) for method, _, url, body in examples]

        while_absent = answers()
        assert listed(owner) == ["news-1"]
        hidden = busy(owner, "cta")
        service.wait(60)
        assert {notice["experiment"] for notice in ok(owner.get("/notices"))["notices"]} == {"news-1", "cta"}
        before = hidden.snapshot(), hidden.read("/revisions")
        assert answers() == while_absent
        assert (hidden.snapshot(), hidden.read("/revisions")) == before

    def test_a_hidden_experiment_gets_the_answer_of_one_that_does_not_exist(self, key, owner):
        examples = [
            (method, url, body)
            for method, path, url, body in every_example(owner)
            if "cta" in f"{url} {body}" and (method, path) != ("POST", "/experiments") and method != "PUT"
        ]
        assert len(examples) > 20
        while_absent = [answer(owner, *example) for example in examples]
        busy(owner, "cta")
        news = key("news")
        assert [answer(news, *example) for example in examples] == while_absent

    def test_all_but_the_calls_about_visitors_work_within_the_scope(self, key, owner):
        insider = key("insider")
        for method, path, url, body in every_example(owner):
            owner.post("/experiments", json={"id": "cta", "arms": ["red", "blue"]})
            status, text = answer(insider, method, url, body)
            if path in REACH_EVERY_EXPERIMENT:
                assert (status, "reaches every experiment" in text) == (403, True), url
            else:
                assert status not in (401, 403, 500), f"api/scoping.py must provide for {method} {path}"
                assert not re.search("experiment_not_found|FLAG_NOT_FOUND", text), url

    def test_a_new_route_is_checked_by_its_path_or_else_closed(self, new_database, tmp_path):
        service = ClockedService(new_database("sqlite"), keys_file=write_keys(tmp_path / "keys", *ENTRIES))
        for path in ("/everything", "/experiments/{id}/new"):
            service.app.api_route(path, methods=["GET", "PUT"])(lambda: "reached")
        with service, holder(service, "news") as news:
            refused(news.get("/everything"), "forbidden")
            refused(news.get("/experiments/cta/new"), "experiment_not_found")
            refused(news.put("/experiments/cta/new"), "forbidden", "create", "news-*")
            assert ok(news.get("/experiments/news-1/new")) == "reached"


def test_patterns_match_whole_ids_alike_in_lists_and_in_paths(key, owner):
    visible = ["1.10", "a_-z", "a_b.c-z", "x-shared"]
    hidden = ["1x10", "1.1", "1.100", "01.10", "ab-z", "A_b-z", "a_b-z2", "shared", "x-SHARED"]
    for id in visible + hidden:
        Experiment.create(owner, id=id)
    several = key("several")
    assert sorted(listed(several)) == visible
    assert [id for id in visible + hidden if several.get(f"/experiments/{id}").is_success] == visible
    assert listed(key("nothing")) == []
    refused(key("nothing").get("/experiments/1.10"), "experiment_not_found")


def test_pages_are_full_and_end_with_the_scope(key, owner):
    for id in ("shop-1", "news-1", "shop-2", "news-2", "shop-3", "news-3", "shop-4"):
        Experiment.create(owner, id=id, description="news-")
    reader = key("news-reader")
    first = ok(reader.get("/experiments", params={"limit": 2}))
    last = ok(reader.get("/experiments", params={"limit": 1, "after": first["next"]}))
    ids = [each["id"] for each in first["experiments"] + last["experiments"]]
    assert (ids, last["next"]) == (["news-3", "news-2", "news-1"], None)
    assert listed(reader, q="shop") == []


def test_the_gain_adds_up_only_the_scope(key, owner):
    busy(owner, "news-1"), busy(owner, "shop"), busy(owner, "revenue", reward=REVENUE)
    refused(owner.get("/gain"), "mixed_ranges")
    gain = ok(key("news-reader").get("/gain"))
    assert gain == ok(owner.get("/gain", params={"q": "news-"}))
    assert gain["total"] is not None
    assert ok(key("news-reader").get("/gains")) == {"kinds": [{"min": 0, "max": 1, "gain": gain}]}


def test_metrics_are_only_the_series_of_the_scope(key, owner):
    busy(owner, "news-1"), busy(owner, "shop")
    families = text_string_to_metric_families(key("news-reader").get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    assert [sample.labels for sample in samples] == [{"experiment": "news-1"}] * 3
    assert samples[0].value == 201


def test_creation_outside_the_scope_is_refused_whether_or_not_the_id_is_taken(key, owner):
    news = key("news")
    Experiment.create(owner, id="taken")
    for id in ("taken", "free", "News-1"):
        refused(news.post("/experiments", json={"id": id, "arms": ["a"]}), "forbidden", "news-*")
    Experiment.create(news, id="news-1")
    assert listed(owner) == ["news-1", "taken"]


def test_each_item_of_a_batch_is_judged_alone(key, owner):
    own, hidden = (Experiment.create(owner, [id], id=id) for id in ("news-1", "shop"))
    items = [{"experiment": "shop"}, {"key": 1}, {"experiment": None}, {"experiment": "shop"}, {"key": 2}]
    results = Experiment(key("news"), own.id).batch("select", items)
    for place, code in {0: "experiment_not_found", 2: "invalid_request", 3: "experiment_not_found"}.items():
        assert_problem(results[place]["error"], code)
    assert own.log("decision_id") == [results[1]["decision_id"], results[4]["decision_id"]]
    assert hidden.log() == []


def test_a_hidden_experiments_payloads_do_not_make_a_batch_too_large(key, owner):
    Experiment.create(owner, [{"name": "a", "payload": "x" * (limits.PAYLOAD_BYTES - 2)}], id="shop")
    batch = {"items": [{"experiment": "shop", "count": 100}] * 11}
    refused(owner.post("/batch/rank", json=batch), "too_large")
    assert_problem(
        ok(key("news").post("/batch/rank", json=batch))["results"][0]["error"], "experiment_not_found"
    )


def test_a_public_key_reaches_what_is_both_public_and_in_its_scope(key, owner):
    public = {"news-public": True, "news-private": False, "shop": True}
    for id, is_public in public.items():
        Experiment.create(owner, id=id, public=is_public)
    page = key("news-page")
    assert [page.post(f"/experiments/{id}/select").status_code for id in public] == [200, 404, 404]
    flags = ok(page.post(FLAGS, json={"context": {"targetingKey": "ann", "experiments": list(public)}}))
    assert [flag.get("errorCode") for flag in flags["flags"]] == [None, "FLAG_NOT_FOUND", "FLAG_NOT_FOUND"]


def test_a_scope_adds_nothing_to_a_role(key, owner):
    experiment = Experiment.create(owner, id="news-1")
    refused(key("news-reader").delete(experiment.path), "forbidden", "role read")


def test_revisions_show_the_keys_name(key, owner):
    Experiment.create(key("news"), id="news-1")
    experiment = Experiment(owner, "news-1")
    experiment.change(pinned_arm="a")
    assert [revision["by"] for revision in experiment.read("/revisions")["revisions"]] == ["owner", "news"]
