"""Every call, from both clients, against a real service."""

import json
import re
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import httpx
import numpy as np
import pytest

from polyarm import ApiError, AsyncClient, Client, Decision, Failure, PolyarmError, Receipt, UnreachableError
from polyarm.schemas.settings_types import NewSettings
from tests.support.programs import free_port


def refused(code, call, *args, **kwargs):
    with pytest.raises(ApiError) as caught:
        call(*args, **kwargs)
    assert caught.value.code == code
    return caught.value


def test_both_clients_have_the_same_calls():
    assert {name for name in set(dir(Client)) ^ set(dir(AsyncClient)) if name[0] != "_"} == {
        "close",
        "aclose",
    }


def test_an_experiment_from_creation_to_deletion(client, fresh_id):
    arms = ["red", {"name": "blue", "payload": {"hex": "#00f"}, "history": {"n": 10, "q": 0.5}}]
    made = client.create_experiment(
        fresh_id, arms, description="d", policy={"name": "ucb1"}, reward={"default": None}, seed=0
    )
    assert (made.description, made.policy["name"], made.reward.default, made.seed) == ("d", "ucb1", None, 0)
    assert (made.arms[1].payload, made.arms[1].n) == ({"hex": "#00f"}, 10)
    assert made.created_at <= datetime.now(UTC)
    assert client.get_experiment(fresh_id) == made

    assert client.update_experiment(fresh_id, pinned_arm="blue").pinned_arm == "blue"
    assert client.update_experiment(fresh_id, description="").pinned_arm == "blue"
    assert client.update_experiment(fresh_id, pinned_arm=None).pinned_arm is None
    assert client.update_arm(fresh_id, "blue", active=False).arms[1].payload == {"hex": "#00f"}
    assert client.update_arm(fresh_id, "blue", payload=None).arms[1].payload is None

    assert client.delete_experiment(fresh_id) is None
    assert refused("experiment_not_found", client.get_experiment, fresh_id).status == 404


def test_a_setting_of_none_takes_its_default(client, id):
    default = client.get_experiment(id)
    nones = dict.fromkeys(NewSettings.__annotations__)
    made = client.create_experiment(f"{id}-nones", ["red"], **nones)
    assert all(getattr(made, name) == getattr(default, name) for name in nones)


def test_keep_seconds_of_none_overrides_the_services_default(connect, start_service):
    client = connect(start_service(keep_seconds=7200).url)
    assert client.create_experiment("usual", ["red"]).keep_seconds == 7200
    assert client.create_experiment("for-ever", ["red"], keep_seconds=None).keep_seconds is None


def test_an_unknown_setting_is_a_type_error(client, id):
    with pytest.raises(TypeError, match="keep_secs"):
        client.create_experiment(id, ["red"], keep_secs=None)
    with pytest.raises(TypeError, match="seed"):
        client.update_experiment(id, seed=1)


def test_exist_ok_accepts_only_an_experiment_with_those_arms(client, id):
    refused("experiment_exists", client.create_experiment, id, ["red", "blue"])
    assert len(client.create_experiment(id, [{"name": "blue"}], exist_ok=True).arms) == 2
    error = refused("experiment_exists", client.create_experiment, id, ["red", "green"], exist_ok=True)
    assert "green" in error.detail
    refused("invalid_request", client.create_experiment, id, [], exist_ok=True)


def test_listing_pages_through_a_search(client, fresh_id):
    for suffix in "abc":
        client.create_experiment(fresh_id + suffix, ["red"])
    first = client.list_experiments(search=fresh_id, limit=2)
    second = client.list_experiments(search=fresh_id, after=first.next)
    assert [each.id[-1] for each in first.experiments + second.experiments] == ["c", "b", "a"]
    assert second.next is None


def test_select_and_reward_in_each_form(client, id):
    first = client.select(id, key=0, eligible={"blue"})
    assert (first.arm, first.probability, first.repeated) == ("blue", 1, False)
    assert client.select(id, key="0").repeated
    assert client.reward(id, True, key=0) == Receipt(
        first.decision_id, "blue", 1, 1, 1, duplicate=False, total=1
    )
    assert client.reward(id, Decimal("0.5"), decision_id=first.decision_id, replace=True).q == 0.5

    second = client.select(id, eligible=["red"])
    assert client.reward(id, np.float32(0.25), arm="red").decision_id == second.decision_id
    refused("reward_conflict", client.reward, id, 1, decision_id=second.decision_id)
    refused("reward_out_of_range", client.reward, id, float("nan"), decision_id=second.decision_id)


def test_selects_without_a_key_are_separate_decisions(client, id):
    assert len({client.select(id).decision_id for _ in range(5)}) == 5


def test_a_made_up_key_is_the_time_and_then_random(client, id):
    began = time.time_ns() // 10**6
    for _ in range(5):
        client.select(id)
    parts = [re.fullmatch(r"request-(.{12})(.{16})", row.key).groups() for row in client.decisions(id)]
    times = [began, *(int(milliseconds, 16) for milliseconds, _ in parts), time.time_ns() // 10**6]
    assert times == sorted(times)
    assert len({random[:8] for _, random in parts}) == 5


def test_a_metric_is_sent_only_when_given(connect):
    bodies = []

    def answer(request):
        bodies.append(json.loads(request.content))
        return httpx.Response(200, json={"decision_id": "1-0", "duplicate": False, "results": []})

    client = connect(transport=httpx.MockTransport(answer))
    for metric in "errors", None:
        client.reward("cta", 1, key="ann", metric=metric)
        client.reward_later("cta", 1, key="ann", metric=metric)
        assert client.flush()
    plain = {"reward": 1, "key": "ann"}
    assert bodies == [plain | {"metric": "errors"}] * 2 + [plain] * 2
    client.reward_batch([item := plain | {"experiment": "cta", "metric": "errors"}])
    assert bodies[-1] == {"items": [item]}


@pytest.mark.parametrize("target", [{}, {"key": None}, {"arm": None}])
def test_a_reward_must_name_a_target(client, id, target):
    with pytest.raises(PolyarmError, match="needs one of decision_id, key and arm"):
        client.reward(id, 1, **target)


def test_a_batch_has_a_result_for_each_item(client, id):
    good, bad = client.select_batch([{"experiment": id}, {"experiment": id, "eligible": ["green"]}])
    assert (type(good), type(bad), bad.error.code) == (Decision, Failure, "unknown_arm")
    item = {"experiment": id, "decision_id": good.decision_id, "reward": np.int64(1)}
    bad, good = client.reward_batch(iter([{}, item]))
    assert (bad.error.code, good.n) == ("invalid_request", 1)


def test_events_aliases_and_removing_an_arm(client, id):
    decision = client.select(id, key=f"{id}-anon", eligible=["red"])
    assert client.alias(f"{id}-anon", id) == 1
    joined, failure = client.alias_batch([{"key": f"{id}-phone", "as": id}, {"key": "", "as": id}])
    assert (joined.decisions, failure.error.status) == (1, 422)
    assert [client.reward(id, 0.25, key=id, event=event).total for event in (1, 2, 2)] == [0.25, 0.5, 0.5]
    assert [logged.events for logged in client.decisions(id)] == [{"1": 0.25, "2": 0.25}]
    client.update_arm(id, "red", active=False)
    assert [arm.name for arm in client.remove_arm(id, "red").arms] == ["blue"]
    refused("arm_removed", lambda: client.reward(id, 0, decision_id=decision.decision_id))


def test_results_and_the_log(client, id):
    keys = [f"{id} line\u2028break {number}" for number in range(600)]
    decisions = client.select_batch([{"experiment": id, "key": key} for key in keys])
    assert client.forget(keys[0]) == 1
    assert [logged.key for logged in client.decisions(id)] == [None, *keys[1:]]
    [last] = client.decisions(id, after=decisions[-2].decision_id)
    assert (last.decision_id, last.outcome) == (decisions[-1].decision_id, "pending")
    assert b"".join(client.export(id, "csv")).count(b"\n") == 601
    refused("experiment_not_found", lambda: list(client.decisions(id + "-absent")))

    assert [arm.name for arm in client.report(id).arms] == ["red", "blue"]
    assert sum(arm.selections for period in client.timeline(id).periods for arm in period.arms) == 600


def test_context_and_features(client, id):
    context = {"device": "ios", "cart": Decimal("83.5"), "visits": np.int64(3), "tags": ("a", "b")}
    assert [arm.probability for arm in client.preview(id, context=context).arms] == [0.5, 0.5]
    client.select(id, context=context)
    client.select_batch([{"experiment": id, "context": context}])
    logged = {"device": "ios", "cart": 83.5, "visits": 3, "tags": ["a", "b"]}
    assert [decision.context for decision in client.decisions(id)] == [logged] * 2
    assert client.add_arm(id, "green", features={"hue": 120}).arms[-1].features == {"hue": 120}
    assert client.update_arm(id, "green", features=None).arms[-1].features is None


def test_a_ranking_and_its_rewards(client, id):
    first, second = client.rank(id, 3, key="ann")
    assert ({first.arm, second.arm}, first.position, second.position) == ({"red", "blue"}, 1, 2)
    assert client.reward(id, 1, key="ann", arm=second.arm).decision_id == second.decision_id
    again, failure = client.rank_batch([{"experiment": id, "key": "ann", "count": 1}, {"experiment": id}])
    assert (again.decisions[0].decision_id, failure.error.status) == (first.decision_id, 422)


def test_a_ranking_falls_back_on_a_list(connect):
    client = connect(f"http://127.0.0.1:{free_port()}", select_timeout=0.05)
    ranked = client.rank("cta", 2, fallback=["c", "a", "b"])
    assert [(each.position, each.arm, each.decision_id) for each in ranked] == [
        (1, "c", None),
        (2, "a", None),
    ]
    with pytest.raises(UnreachableError):
        client.rank("cta", 2)
    with pytest.raises(PolyarmError, match="a list of arms"):
        client.rank("cta", 2, fallback="red")


def test_missing_ok_passes_over_only_a_missing_decision(client, id):
    refused("decision_not_found", client.reward, id, 1, key="ann")
    assert client.reward(id, 1, key="ann", missing_ok=True) is None
    refused("experiment_not_found", client.reward, id + "-typo", 1, key="ann", missing_ok=True)
    client.select(id, key="ann")
    assert client.reward(id, 1, key="ann", missing_ok=True).n == 1


@pytest.mark.parametrize("eligible", [[], ["blue"]], ids=["nothing in stock", "the pinned arm sold out"])
def test_no_arm_ok_falls_back_when_no_arm_is_eligible(client, id, eligible, caplog):
    client.update_experiment(id, pinned_arm="red")
    refused("no_eligible_arm", client.select, id, eligible=eligible, fallback="blue")
    refused("no_eligible_arm", client.select, id, eligible=eligible, no_arm_ok=True)
    refused("unknown_arm", client.select, id, eligible=["typo"], fallback="blue", no_arm_ok=True)
    decision = client.select(id, eligible=eligible, fallback="blue", no_arm_ok=True)
    [ranked] = client.rank(id, 1, eligible=[], fallback=["blue", "red"], no_arm_ok=True)
    assert {(each.arm, each.decision_id) for each in (decision, ranked)} == {("blue", None)}
    assert caplog.text.count("no_eligible_arm") == 2


def test_an_experiments_life(client, fresh_id):
    id = fresh_id
    made = client.create_experiment(
        id, ["red", "blue"], end={"on_winner": True}, keep_seconds=7200, public=True
    )
    assert (made.end.on_winner, made.keep_seconds, made.public, made.ended_at) == (True, 7200, True, None)
    changed = client.update_experiment(id, end=None, keep_seconds=None, public=False)
    assert (changed.end, changed.keep_seconds, changed.public) == (None, None, False)

    client.update_experiment(id, pinned_arm="red", if_pinned=None)
    refused("experiment_changed", client.update_experiment, id, pinned_arm=None, if_pinned="blue")
    listed = [client.list_experiments(search=id, state=state).experiments for state in ("running", "pinned")]
    assert list(map(len, listed)) == [0, 1]
    newest = client.revisions(id, limit=1)
    assert newest.revisions[0].change["pinned_arm"] == "red"
    assert client.revisions(id, after=newest.next).revisions[0].change["public"] is False

    assert client.gain(search=id, versus="red").experiments == 1
    refused("unknown_arm", client.report, id, versus="green")


def test_gains_have_a_total_for_each_range_of_rewards(client, id):
    client.create_experiment(
        f"{id}-shop", ["red", "blue"], reward={"max": None, "default": 0}, pinned_arm="red"
    )
    assert {(kind.max, kind.gain.experiments) for kind in client.gains(search=id).kinds} == {
        (1, 1),
        (None, 1),
    }
    [pinned] = client.gains(search=id, state="pinned", versus="blue").kinds
    assert (pinned.max, pinned.gain.versus) == (None, "blue")


def test_the_log_by_key_and_the_change_feed(client, id):
    first, _ = (client.select(id, key=key) for key in ("a&b", 0))
    assert [[logged.key for logged in client.decisions(id, key=key)] for key in ("a&b", 0)] == [
        ["a&b"],
        ["0"],
    ]
    *_, last = client.changes(id)
    assert list(client.changes(id, cursor=last.cursor)) == []
    client.reward(id, 1, key="a&b")
    [changed] = client.changes(id, cursor=last.cursor)
    assert (changed.decision_id, changed.reward) == (first.decision_id, 1)


def test_a_public_key_rewards_without_a_receipt(connect, public_service, fresh_id):
    admin, public = connect(public_service.url, "secret"), connect(public_service.url, "seen")
    admin.create_experiment(fresh_id, ["red"], public=True)
    assert public.reward(fresh_id, 1, decision_id=public.select(fresh_id).decision_id) is None
    assert admin.get_experiment(fresh_id).arms[0].n == 1


def test_operations(client):
    client.check_health()
    client.check_ready()
    assert client.role() == "admin"
    assert "polyarm_requests_total" in client.metrics()


def test_arm_names_stay_text_in_a_path(client, id):
    for name in ["a/b", "../red", "red?x=1", "red#", "%72ed", "a b+c", "🎉", "/"]:
        client.add_arm(id, name)
        assert client.update_arm(id, name, payload=name).arms[-1].payload == name
    for name in ["", ".", ".."]:
        refused("arm_not_found", client.update_arm, id, name, payload=1)
    assert client.get_experiment(id).arms[0].payload is None


@pytest.mark.parametrize("template", ["{}/", "{}?", "{}#", "x/../{}", "{}/arms/red", "{}\n", "", ".."])
def test_an_id_cannot_reach_another_path(client, id, template):
    refused("experiment_not_found", client.delete_experiment, template.format(id))
    assert client.get_experiment(id).id == id


@pytest.mark.parametrize("payload", [object(), "\ud800"], ids=["object", "surrogate"])
def test_what_json_cannot_hold_is_a_clear_error(client, id, payload):
    with pytest.raises(PolyarmError, match="cannot be sent"):
        client.add_arm(id, "green", payload=payload)


@pytest.mark.parametrize("search", ["\udcff", "x" * 100_000], ids=["surrogate", "huge"])
def test_what_a_url_cannot_hold_is_a_clear_error(client, search):
    with pytest.raises(PolyarmError, match="cannot be sent"):
        client.list_experiments(search=search)


def test_definitions_exclusions_breakdowns_and_notices(client, fresh_id):
    definition = {"id": fresh_id, "arms": ["red"], "metrics": {"errors": {"guardrail": {"max": 0.5}}}}
    assert client.compare_definition(definition).revision == 0
    assert client.apply_definition(definition, if_revision=0).metrics["errors"].guardrail.max == 0.5
    assert client.add_arm(fresh_id, "blue", max_share=0.1, if_revision=1).arms[1].max_share == 0.1
    refused("experiment_changed", client.update_arm, fresh_id, "blue", max_share=None, if_revision=1)

    client.select(fresh_id, key=7, context={"device": "ios"})
    assert client.reward(fresh_id, 1, key=7, metric="errors").total == 1
    assert client.reward(fresh_id, 1, key=7, metric="errors", once=True).duplicate
    conditions = {"reason": "staff", "keys": {7}, "since": date(2020, 1, 1)}
    assert client.add_exclusion(fresh_id, **conditions, dry_run=True).decisions == 1
    exclusion = client.add_exclusion(fresh_id, **conditions)
    assert client.exclusions(fresh_id).exclusions == [exclusion]
    assert [(row.excluded, row.metrics) for row in client.decisions(fresh_id)] == [(True, {"errors": 1})]
    client.remove_exclusion(fresh_id, exclusion.id)
    [group] = client.breakdown(fresh_id, by="device", metric="errors", since=exclusion.since).groups
    assert (group.value, group.decisions, client.notices(experiment=fresh_id).notices) == ("ios", 1, [])
