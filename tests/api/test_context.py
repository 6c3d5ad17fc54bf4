"""Selects with a context, through the real fit in its own process."""

import json
import logging
import os
import signal

import numpy as np
import pytest

from polyarm import Client, limits
from polyarm.counting.state import find_state
from polyarm.learning import sample
from polyarm.stats.context.describing import Findings
from polyarm.storage import reading_process
from polyarm.storage.database import Database
from tests.api.driver import POLICIES, UNCOUNTED, assert_problem, greedy, ok, refused, with_history
from tests.support.recount import assert_recount

BEST = {"ios": "a", "android": "b"}


def by_device(context, arm):
    return 0.6 if BEST[context["device"]] == arm else 0.2


def visit(clocked, experiment, rate=by_device, rounds=4, more=lambda n: {}, size=250, **body):
    """Returns the last round's contexts and decisions."""
    random = np.random.default_rng(len(experiment.log()))
    for _ in range(rounds):
        contexts = [
            {"device": list(BEST)[random.integers(2)], "hour": int(random.integers(24)), **more(n)}
            for n in random.integers(10**9, size=size).tolist()
        ]
        decisions = experiment.batch("select", [{"context": context, **body} for context in contexts])
        chances = [
            rate(context, decision["arm"]) for context, decision in zip(contexts, decisions, strict=True)
        ]
        experiment.reward_many(decisions, (random.random(size) < chances).tolist())
        clocked.wait(60)
    return contexts, decisions


def share_of_best(contexts, decisions):
    return np.mean([BEST[c["device"]] == d["arm"] for c, d in zip(contexts, decisions, strict=True)])


def chances(experiment, **body):
    return {arm["name"]: arm["probability"] for arm in experiment.preview(**body)}


@pytest.fixture
def learned(clocked, create):
    experiment = create(policy=greedy(0.2))
    visit(clocked, experiment)
    return experiment


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_learns_which_arm_is_best_for_whom(clocked, create, policy):
    experiment = create(policy={"name": policy})
    assert share_of_best(*visit(clocked, experiment, rounds=12, size=100)) > 0.8
    assert_recount(experiment.http, experiment.id)


def test_the_logged_probability_is_the_one_for_the_context(learned):
    for device, best in BEST.items():
        expected = chances(learned, context={"device": device})
        assert expected[best] == pytest.approx(0.9)
        for decision in learned.select_many(40, context={"device": device}):
            assert decision["probability"] == expected[decision["arm"]]
    assert learned.log("context")[-1] == {"device": "android"}


def test_a_preview_stores_nothing_and_no_context_is_an_average_visitor(learned):
    before = learned.snapshot()
    estimates = [arm["estimate"] for arm in learned.preview(context={"device": "ios"})]
    assert estimates == pytest.approx([0.6, 0.2], abs=0.1)
    average = [arm["estimate"] for arm in learned.preview()]
    assert average == learned.column("estimate") == pytest.approx([0.4, 0.4], abs=0.1)
    assert chances(learned, context={"device": "ios"}, eligible=["b"]) == {"a": 0, "b": 1}
    assert learned.snapshot() == before


def test_a_key_keeps_its_decision_and_a_pin_rules(learned):
    first = learned.select(key="k", context={"device": "ios"})
    assert learned.select(key="k", context={"device": "android"}) == first | {"repeated": True}
    learned.change(pinned_arm="b")
    assert {decision["arm"] for decision in learned.select_many(20, context={"device": "ios"})} == {"b"}


def test_lists_follow_the_context(learned):
    learned.change(policy=greedy())
    for device, best in BEST.items():
        assert learned.rank(2, context={"device": device})[0]["arm"] == best


def test_the_report_says_who_likes_what_and_advises_no_pin(clocked, create):
    experiment = create(policy=greedy(1), end={"on_winner": True}, reward={"window_seconds": 30})
    rates = {("ios", "a"): 0.9, ("ios", "b"): 0.1, ("android", "a"): 0.2, ("android", "b"): 0.5}
    visit(clocked, experiment, lambda context, arm: rates[context["device"], arm], rounds=2, size=1000)
    clocked.wait(600)
    report = experiment.read("/report")
    assert [field["name"] for field in report["context"]["fields"]] == ["device"]
    segments = report["context"]["segments"]
    assert sorted(segment["best"] for segment in segments) == ["a", "b"]
    assert all("device" in each["when"] and abs(each["share"] - 0.5) < 0.1 for each in segments)
    assert report["winner"] == "a"
    assert "depends on the visitor" in report["summary"]
    assert "pin it" not in report["summary"]
    assert report["risk"] is None
    assert experiment.read()["ended_at"] is None


def test_a_list_that_is_sorted_by_a_field_is_learned_from(clocked, create):
    experiment = create(policy=greedy(1))
    for device, best in BEST.items():
        for _ in range(10):
            experiment.run(50, {"a": 0.1, "b": 0.1, best: 0.5}, context={"device": device})
    for _ in range(2):
        clocked.wait(60)
    report = experiment.read("/report")
    assert report["changes"], "to the sums, which know no context, an arm has changed"
    segments = {segment["when"]: segment["best"] for segment in report["context"]["segments"]}
    assert segments == {"device is ios": "a", "device is android": "b"}


def test_the_findings_outlast_the_log(clocked, learned):
    before = learned.read("/report")["context"]
    learned.change(keep_seconds=10_000)
    for _ in range(6):
        clocked.wait(3601)
    assert learned.log() == []
    after = learned.read("/report")["context"]
    assert [field["name"] for field in after["fields"]] == [field["name"] for field in before["fields"]] != []


def test_a_useless_context_gives_much_the_plain_estimates(clocked, create):
    experiment = create(policy=greedy(0.5))
    visit(clocked, experiment, lambda _, arm: {"a": 0.2, "b": 0.4}[arm], more=lambda n: {"session": f"s{n}"})
    unused = [{"name": "session", "reason": "its values hardly ever repeat"}]
    found = experiment.read("/report")["context"]
    assert (found["fields"], found["segments"], found["unused"]) == ([], [], unused)
    assert experiment.column("estimate") == pytest.approx(experiment.column("q"), abs=0.03)


def test_the_report_lists_the_values_that_five_visitors_share(clocked, create):
    experiment = create()
    for n in range(60):
        context = {"plan": "rare" if n < 4 else "pro" if n < 9 else "free", "cart": n + 0.5}
        context |= {"likes": ["tea", f"own-{n}"] if n % 2 else ["jam"], "email": f"{n}@x" if n % 2 else None}
        experiment.reward_many([experiment.select(key=f"visitor-{n}", context=context)], [n % 2])
    clocked.wait(60)
    known = experiment.read("/report")["context"]["known"]
    assert {field["name"]: (field["kind"], field["values"]) for field in known} == {
        "plan": ("category", ["free", "pro"]),
        "cart": ("number", []),
        "likes": ("list", ["jam", "tea"]),
        "email": ("presence", []),
    }


def test_findings_that_were_stored_without_known_fields_still_load():
    assert Findings.model_validate_json('{"fields": [["device", 0.1]], "segments": []}').known == []


def test_a_reward_moves_the_models_estimate_before_the_next_fit(learned):
    before = learned.preview(context={"device": "ios"})[0]["estimate"]
    decisions = learned.select_many(300, context={"device": "ios"})
    learned.reward_many(decisions, [0] * 300)
    assert learned.preview(context={"device": "ios"})[0]["estimate"] < before - 0.1
    receipt = learned.reward(1, learned.select())
    assert receipt["estimate"] == pytest.approx(learned.arm(receipt["arm"], "estimate")[0], abs=0.01)


def test_arms_whose_histories_are_bad_are_not_served(clocked, create):
    experiment = create(
        with_history(20, a=0.4, b=0.4) + with_history(5000, c=0.05, d=0.05), policy={"name": "med"}
    )
    visit(clocked, experiment, rounds=6, size=100)
    assert experiment.read("/report")["context"]["segments"]
    assert {"c", "d"}.isdisjoint(experiment.log("arm"))


def test_an_embedding_is_learned_from_stored_compactly_and_logged(clocked, create):
    def embedded(device):
        vector = random.normal(0, 0.03, 1536) + 0.01 * (device == "ios")
        return {"prompt": vector.astype(np.float32).tolist()}

    experiment, random = create(policy=greedy(0.5)), np.random.default_rng(0)
    for _ in range(10):
        devices = random.choice(list(BEST), 25)
        contexts = list(map(embedded, devices))
        decisions = experiment.batch("select", [{"context": context} for context in contexts])
        experiment.reward_many(
            decisions, [BEST[a] == b["arm"] for a, b in zip(devices, decisions, strict=True)]
        )
    clocked.wait(60)
    for device, best in BEST.items():
        assert chances(experiment, context=embedded(device))[best] == pytest.approx(0.75)
    assert np.float32(experiment.log("context")[-1]["prompt"]).tolist() == contexts[-1]["prompt"]
    assert (
        json.loads(stored(clocked, "contexts", "max(length(context))"))[0][0]
        < len(json.dumps(contexts[0])) / 3
    )


def test_lists_of_ids_and_short_vectors_are_logged_exactly(create):
    experiment, context = (
        create(),
        {"seen": list(range(10**12, 10**12 + 50)), "place": [52.520008, 13.404954]},
    )
    experiment.select(context=context)
    assert experiment.log("context") == [context]


def test_text_that_was_cut_through_an_emoji_is_served(api, create):
    experiment = create()
    context = {"query": "gift \ud83c", "whole": "\\ud83c 🎁", "tags": ["\udf81"], "\ud83c": 1}
    bodies = {
        f"{experiment.path}/select": {"context": context},
        f"{experiment.path}/rank": {"count": 1, "context": context},
        "/batch/select": {"items": [{"experiment": experiment.id, "context": context}]},
        f"/ofrep/v1/evaluate/flags/{experiment.id}": {"context": context},
    }
    for path, body in bodies.items():
        ok(api.post(path, content=json.dumps(body)))
    with Client(str(api.base_url), select_timeout=60) as client:
        client.select(experiment.id, context=context)
    mended = {"query": "gift \ufffd", "whole": "\\ud83c 🎁", "tags": ["\ufffd"], "\ufffd": 1}
    assert experiment.log("context") == [mended] * 5


def test_a_messy_context_does_no_harm(clocked, create):
    def mess(n):
        changing = [n, str(n), 1e300, -(10**40), None, ["x", str(n)], True, "\0\n'\"😀"][n % 8]
        return {"changing": changing, "user": f"u{n}", "time": 1.7e12 + n, f"field-{n}": 1, "": ""}

    experiment = create(policy={"name": "med"})
    assert share_of_best(*visit(clocked, experiment, more=mess)) > 0.9
    assert share_of_best(*visit(clocked, experiment, rounds=1)) > 0.9


def test_numbers_that_json_lacks_are_logged_as_null(create):
    experiment = create()
    ok(experiment.http.post(f"{experiment.path}/select", content='{"context": {"a": NaN, "b": 1e999}}'))
    assert ok(experiment.http.get(f"{experiment.path}/decisions.jsonl"))["context"] == {"a": None, "b": None}


@pytest.mark.parametrize(
    "context",
    [
        {"nested": {"a": 1}},
        {"mixed": [1, "2"]},
        {"vector": [0.5] * (limits.VECTOR_NUMBERS + 1)},
        ["a"],
        {"long": "x" * limits.CONTEXT_BYTES},
        dict.fromkeys(range(limits.CONTEXT_FIELDS + 1), 1),
    ],
    ids=["nested", "mixed", "vector", "list", "bytes", "fields"],
)
def test_a_context_past_its_limits_is_refused(create, context):
    experiment = create()
    refused(experiment.try_select(context=context), "invalid_request", "context")
    good, bad = experiment.batch("select", [{}, {"context": context}])
    assert_problem(bad["error"], "invalid_request", "context")
    assert experiment.log("decision_id") == [good["decision_id"]]


def test_late_rewards_reach_the_model_with_no_more_selects(clocked, create):
    experiment = create(policy=greedy(1), reward=UNCOUNTED)
    contexts = [{"device": device} for device in BEST] * 300
    decisions = experiment.batch("select", [{"context": context} for context in contexts])
    clocked.wait(7200)
    experiment.reward_many(
        decisions, map(by_device, contexts, (decision["arm"] for decision in decisions), strict=True)
    )
    clocked.wait(60)
    assert [arm["estimate"] for arm in experiment.preview(context={"device": "ios"})] == pytest.approx(
        [0.6, 0.2], abs=0.02
    )


def test_a_new_arm_starts_from_what_like_arms_have_earned(clocked, create):
    arms = [{"name": f"{kind}{n}", "features": {"kind": kind}} for kind in ("shoe", "hat") for n in range(5)]
    experiment = create(arms, policy=greedy(1))
    experiment.run(2000, {arm["name"]: 0.6 if "shoe" in arm["name"] else 0.1 for arm in arms})
    clocked.wait(3600)
    for kind in "shoe", "hat":
        assert experiment.add_arm(kind, features={"kind": kind})["arms"][-1]["features"] == {"kind": kind}
    assert experiment.column("estimate")[-2:] == pytest.approx([0.6, 0.1], abs=0.1)
    assert experiment.read("/report")["context"] is None


def test_an_arm_can_come_and_go(clocked, learned):
    learned.add_arm("c")
    learned.change_arm("a", active=False)
    learned.remove_arm("a")
    for _ in range(2):
        assert chances(learned, context={"device": "android"}) == pytest.approx({"b": 0.9, "c": 0.1})
        assert "a" not in [segment["best"] for segment in learned.read("/report")["context"]["segments"]]
        clocked.wait(60)


def stored(clocked, table, column):
    def read(session):
        return json.dumps(session.cursor.execute(f"SELECT {column} FROM {table}").fetchall())

    return clocked.on_loop(lambda: clocked.engine.reader.run(read))


def group_with_a_secret(clocked, experiment, secret):
    """Five visitors, each of whom has a dozen keys. That they share the secret lets it into the model."""
    for n in range(60):
        decision = experiment.select(key=f"{secret}-{n}", context={"device": "ios", secret: True})
        experiment.reward(1, decision)
        ok(clocked.http.post("/alias", json={"key": f"{secret}-{n}", "as": f"{secret}-{n % 5}"}))
    clocked.wait(60)
    assert secret in stored(clocked, "models", "model")


def test_forgetting_erases_a_context_from_the_log_and_the_model(api, clocked, learned, fresh_id):
    group_with_a_secret(clocked, learned, fresh_id)
    assert ok(api.post("/forget", json={"key": f"{fresh_id}-0"})) == {"decisions": 12}
    assert learned.log("context")[-60::5] == [None] * 12
    assert stored(clocked, "contexts", "context").count(fresh_id) == 48
    clocked.wait()
    assert fresh_id not in stored(clocked, "models", "model, findings")
    assert chances(learned, context={"device": "ios"})["a"] == pytest.approx(0.9)


def test_forgetting_reaches_a_model_whose_log_retention_has_erased(api, clocked, learned, fresh_id):
    group_with_a_secret(clocked, learned, fresh_id)
    learned.change(keep_seconds=10_000)
    for _ in range(6):
        clocked.wait(3601)
    assert fresh_id in stored(clocked, "models", "model")
    assert ok(api.post("/forget", json={"key": f"{fresh_id}-0"})) == {"decisions": 0}
    clocked.wait()
    assert fresh_id not in stored(clocked, "models", "model, findings")


@pytest.mark.parametrize("keyed", [True, False])
def test_a_ranked_list_is_one_visitor(clocked, create, fresh_id, keyed):
    experiment = create(map(str, range(10)))
    for n in range(60):
        context = {"email": f"{n}@{fresh_id}", "member": n % 2 == 0}
        decisions = experiment.rank(10, context=context, key=f"{fresh_id}-{n}" if keyed else None)
        experiment.reward_many(decisions, [n % 3 == 0] * 10)
    clocked.wait(60)
    assert experiment.read("/report")["context"]["unused"][0]["name"] == "email"
    assert fresh_id not in stored(clocked, "models", "model, findings")


def test_a_hung_fit_is_replaced_while_the_last_model_serves(api, clocked, learned, caplog, monkeypatch):
    with monkeypatch.context() as patch, caplog.at_level(logging.ERROR):
        patch.setattr(reading_process, "LONGEST_CALL_SECONDS", 0.5)
        os.kill(clocked.engine.fitters._all[0]._process.pid, signal.SIGSTOP)
        contexts, decisions = visit(clocked, learned, rounds=1)
    assert share_of_best(contexts, decisions) > 0.8
    assert "failed, so the last good one stays in use: it took more than" in caplog.text
    assert 'polyarm_fits_total{outcome="failed"}' in api.get("/metrics").text
    visit(clocked, learned, lambda context, arm: 1 - by_device(context, arm), rounds=3, size=1000)
    assert chances(learned, context={"device": "ios"})["b"] == pytest.approx(0.9)


def test_a_model_that_cannot_be_read_is_done_without_and_then_replaced(clocked, learned, caplog):
    def spoil(transaction):
        row = transaction.lock_one(learned.id).state.row
        row.model_stamp += 7
        transaction.session.cursor.execute(
            f"UPDATE models SET model = 'private' WHERE experiment = {row.serial}"
        )

    clocked.on_loop(lambda: clocked.engine.writer.run(spoil))
    assert chances(learned, context={"device": "ios"}) == chances(learned, context={"device": "android"})
    assert share_of_best(*visit(clocked, learned, rounds=3)) > 0.8
    assert "cannot be read" in caplog.text
    assert "private" not in caplog.text


def test_a_sample_that_is_kept_up_is_one_that_could_be_drawn_at_once(clocked, create, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_SIZE", 300)
    experiment, database = create(policy=greedy(1)), Database(clocked.database_url)

    def catch_up(bookmark):
        with database.reading() as session:
            kept = sample.Sample(database, state := find_state(session, experiment.id), 0)
        return kept.catch_up(bookmark or sample.Bookmark(0, state.row.feed)), kept.rows()

    bookmark, decisions = None, []
    for _ in range(4):
        decisions += experiment.select_many(500, context={"device": "ios"})
        bookmark, _ = catch_up(bookmark)
    experiment.reward_many(decisions[::40], [1] * 50)
    bookmark, rows = catch_up(bookmark)
    _, at_once = catch_up(sample.Bookmark(0, bookmark.feed_position, bookmark.cutoffs))
    database.close()
    assert rows.number.tolist() == at_once.number.tolist()
    assert 250 < len(rows.number) <= 300
    assert rows.reward.sum() > 0
    assert set(rows.contexts) == {'{"device":"ios"}'}
