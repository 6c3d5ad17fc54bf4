"""What a released version is made to store, and how each experiment must go on after the upgrade.

To cover something new, add a generator to `stories_of`. Up to its `yield` it talks to the released version,
and from there on to this one. In between, the test checks that the upgrade kept all that can be read.
"""

from functools import partial
from itertools import pairwise

import pytest

from tests.support.programs import wait_until
from tests.support.recount import Mirror, assert_recount, read_log

DAY = 86_400
RELEASED_POLICIES = ["epsilon_greedy", "ucb1", "thompson", "med"]


class Experiment:
    """It sends only what the released version takes."""

    def __init__(self, http, id, format):
        self.http, self.id, self.path, self.format = http, id, f"/experiments/{id}", format

    def create(self, arms=("a", "b", "c"), reward=None, **fields):
        reward = {"window_seconds": DAY} | (reward or {})
        body = {"id": self.id, "arms": arms, "reward": reward, "seed": 1, **fields}
        self.http.post("/experiments", json=body).raise_for_status()

    def send(self, method, path="", **body):
        return self.http.request(method, self.path + path, json=body).raise_for_status().json()

    def select(self, **body):
        return self.send("POST", "/select", **body)

    def reward(self, value, decision=None, **body):
        target = {"decision_id": decision["decision_id"]} if decision else {}
        return self.send("POST", "/reward", reward=value, **target, **body)

    def batch(self, action, items):
        body = {"items": [item | {"experiment": self.id} for item in items]}
        return self.http.post(f"/batch/{action}", json=body).raise_for_status().json()["results"]

    def close_windows(self):
        self.send("PATCH", reward={"window_seconds": 1})
        wait_until(lambda: not any(arm["pending"] for arm in self.send("GET")["arms"]), "windows to close")
        self.send("PATCH", reward={"window_seconds": DAY})

    def recount(self):
        return assert_recount(self.http, self.id)


def every_outcome(policy, experiment):
    experiment.create(policy=policy, description="Größe \U0001f6d2")
    old = [experiment.select() for _ in range(35)]  # more than one period
    for turn, decision in enumerate(old[:20]):
        experiment.reward(turn % 4 / 3, decision)
    experiment.close_windows()
    late, defaulted, replaced = old[20], old[21], old[0]
    experiment.reward(1, late)
    experiment.reward(0.25, replaced, replace=True)
    pending = [experiment.select() for _ in range(5)]
    yield
    assert experiment.reward(1, late)["duplicate"]
    assert experiment.reward(0.25, replaced)["duplicate"]
    conflict = {"decision_id": late["decision_id"], "reward": 0}
    assert experiment.http.post(f"{experiment.path}/reward", json=conflict).status_code == 409
    experiment.reward(0.5, replaced, replace=True)
    for decision in (defaulted, pending[0], experiment.select()):
        assert not experiment.reward(1, decision)["duplicate"]
    experiment.close_windows()
    assert [entry["outcome"] for entry in experiment.recount()[-6:]] == [
        "rewarded",
        *["defaulted"] * 4,
        "rewarded",
    ]


def keys(experiment):
    experiment.create()
    given = {key: experiment.select(key=key) for key in ("ann", "bob", "日本", "erased")}
    experiment.reward(1, key="ann")
    experiment.select(key="restricted", eligible=["b"])
    experiment.http.post("/forget", json={"key": "erased"}).raise_for_status()
    yield
    assert not experiment.select(key=given.popitem()[0])["repeated"]
    for key, decision in given.items():
        again = experiment.select(key=key)
        assert (again["decision_id"], again["arm"]) == (decision["decision_id"], decision["arm"])
    assert experiment.reward(1, key="ann")["duplicate"]
    assert experiment.reward(1, key="bob")["decision_id"] == given["bob"]["decision_id"]
    assert experiment.reward(1, key="restricted")["arm"] == "b"
    experiment.recount()


def a_pin(experiment):
    experiment.create()
    experiment.reward(1, experiment.select())
    experiment.send("PATCH", pinned_arm="c")
    pinned = experiment.select()
    yield
    assert {experiment.select()["arm"] for _ in range(10)} == {experiment.reward(1, pinned)["arm"]} == {"c"}
    experiment.send("PATCH", pinned_arm=None)
    assert experiment.select(eligible=["a"])["arm"] == "a"
    experiment.recount()


def history_and_changed_arms(experiment):
    payload = {"z": [1 / 3, None], "a": "é"}
    experiment.create([{"name": "a", "history": {"n": 100, "q": 0.3}, "payload": payload}, "b"])
    experiment.send("POST", "/arms", name="added", history={"n": 7, "q": 0.5, "std": 0.1})
    retired = experiment.select(eligible=["b"])
    experiment.send("PATCH", "/arms/b", active=False)
    experiment.reward(1, experiment.select(eligible=["a"]))
    yield
    assert experiment.select(eligible=["a"])["payload"] == payload
    assert experiment.reward(0, arm="a")["n"] == 102
    assert experiment.reward(1, retired)["arm"] == "b"
    experiment.send("POST", "/arms", name="newest")
    experiment.recount()


def revenue(experiment):
    experiment.create(policy={"name": "thompson"}, reward={"max": None, "default": 0})
    decisions = [experiment.select() for _ in range(6)]
    for decision, value in zip(decisions, (59.9, 0, 1200, 7.25), strict=False):
        experiment.reward(value, decision)
    yield
    experiment.reward(130, decisions[0], replace=True)
    experiment.reward(20, decisions[-1])
    experiment.recount()


def ratings_without_a_default(experiment):
    experiment.create(reward={"min": 1, "max": 5, "default": None})
    expired = experiment.select()
    experiment.close_windows()
    experiment.reward(4, arm="b")  # which makes a decision that was never drawn
    yield
    experiment.reward(2, expired)
    assert [entry["reward"] for entry in experiment.recount()] == [2, 4]


def a_step_size(experiment):
    policy = {"name": "epsilon_greedy", "step_size": 0.5, "initial_value": 1}
    experiment.create(["a"], policy=policy, reward={"default": None})
    experiment.reward(0, experiment.select())
    yield
    assert experiment.reward(0, experiment.select())["q"] == pytest.approx(0.25)


def a_reused_id(experiment):
    experiment.create()
    experiment.select()
    experiment.http.delete(experiment.path).raise_for_status()
    experiment.create(["z"])
    yield
    assert read_log(experiment.http, experiment.id) == []
    assert experiment.select()["arm"] == "z"


def visitors_who_came_back(experiment):
    """The arms are equal, but format 0001 lost `b`'s later buyers to the pinned arm."""
    experiment.create(["a", "b"], policy={"name": "epsilon_greedy", "epsilon": 1})
    first = experiment.batch("select", [{"key": user} for user in range(1000)])
    buyers = [user for arm in "ab" for user in [u for u, d in enumerate(first) if d["arm"] == arm][::4]]
    experiment.send("PATCH", pinned_arm="a")
    experiment.batch("select", [{"key": user} for user in (*buyers, "new")])
    experiment.batch("reward", [{"key": user, "reward": 1} for user in buyers])
    experiment.close_windows()
    assert experiment.send("GET", "/report")["winner"] == ("a" if experiment.format == "0001" else None)
    yield
    report = experiment.send("GET", "/report")
    assert (report["winner"], [arm["value"] for arm in report["arms"]]) == (
        None,
        pytest.approx([0.25] * 2, abs=0.003),
    )
    arms = experiment.send("PATCH", pinned_arm=None)["arms"]
    assert [arm["estimate"] for arm in arms] == pytest.approx([0.25] * 2, abs=0.003)
    assert not experiment.select(key="new")["repeated"]
    assert experiment.http.post("/alias", json={"key": "phone", "as": "new"}).json() == {"decisions": 2}
    assert experiment.reward(1, key="phone", event="order")["total"] == 1
    experiment.recount()


def stock_lists_and_a_poor_season(experiment):
    experiment.create(policy={"name": "epsilon_greedy", "epsilon": 1})
    for eligible, rates in (["a", "b"], {"a": 2, "b": 5}), (["a"], {"a": 50}), (["a"], {"a": 50}):
        made = experiment.batch("select", [{"eligible": eligible}] * 1000)
        items = [
            {"decision_id": d["decision_id"], "reward": n % rates[d["arm"]] == 0} for n, d in enumerate(made)
        ]
        experiment.batch("reward", items)
    assert experiment.send("GET", "/report")["winner"] == (None if experiment.format == "0001" else "a")
    yield
    assert experiment.send("GET", "/report")["winner"] == "a"
    a, b, _ = experiment.send("GET")["arms"]
    assert a["q"] < b["q"]
    assert a["estimate"] > b["estimate"]


def a_life_of_its_own(experiment):
    experiment.create(
        arms=["a", "b"], description="Été à Paris", policy={"name": "epsilon_greedy", "epsilon": 0.4}
    )
    for _ in range(10):
        made = experiment.batch("select", [{}] * 200)
        rewards = [n % (2 if decision["arm"] == "b" else 10) == 0 for n, decision in enumerate(made)]
        experiment.batch(
            "reward",
            [{"decision_id": d["decision_id"], "reward": r} for d, r in zip(made, rewards, strict=True)],
        )
    yield
    http, log = experiment.http, read_log(experiment.http, experiment.id)
    found = http.get("/experiments", params={"q": "éTÉ a paris", "state": "running"}).json()["experiments"]
    assert [each["id"] for each in found] == [experiment.id]
    gain = experiment.send("GET", "/report")["gain"]
    assert 0 < gain["low"] < sum(entry["reward"] for entry in log) - 2000 * 0.3 < gain["high"]
    (mirror := Mirror(http, experiment.id)).poll()
    experiment.reward(0.5, log[0], replace=True)
    experiment.send("POST", "/rank", count=2, context={"device": "ios"})
    assert mirror.poll() == 3
    assert mirror.log == read_log(http, experiment.id)
    experiment.send("PATCH", end={"after_decisions": 2000}, keep_seconds=1, reward={"window_seconds": 1})
    wait_until(lambda: experiment.send("GET")["pinned_arm"] == "b", "the end")
    wait_until(lambda: not read_log(http, experiment.id), "retention")
    assert_recount(http, experiment.id)


def play(experiment, rates, visits):
    """Select for each visit, and reward one in so many of each arm's decisions, as `rates` says."""
    made = experiment.batch("select", visits)
    hits = [number % rates[decision["arm"]] == 0 for number, decision in enumerate(made)]
    experiment.batch(
        "reward",
        [{"decision_id": d["decision_id"], "reward": hit} for d, hit in zip(made, hits, strict=True)],
    )
    return made


def events_aliases_and_lists(experiment):
    experiment.create(reward={"max": None, "default": 0, "cap": 30}, policy={"name": "med", "prove": True})
    guest = experiment.select(key="guest")
    experiment.reward(50, key="guest", event="order")
    experiment.reward(-5, key="guest", event="refund")
    experiment.http.post("/alias", json={"key": "guest", "as": "member"}).raise_for_status()
    listed = experiment.send("POST", "/rank", key="reader", count=3)["decisions"]
    revisions = experiment.send("GET", "/revisions")
    (mirror := Mirror(experiment.http, experiment.id)).poll()
    yield
    assert experiment.send("GET", "/revisions") == revisions
    assert experiment.select(key="member")["decision_id"] == guest["decision_id"]
    assert experiment.reward(10, key="member", event="second")["total"] == 55
    again = experiment.send("POST", "/rank", key="reader", count=3)["decisions"]
    assert again == [decision | {"repeated": True} for decision in listed]
    assert mirror.poll() == 1
    experiment.recount()


def a_report_with_retention_and_a_removed_arm(experiment):
    experiment.create(policy={"name": "epsilon_greedy", "epsilon": 0.5}, reward={"window_seconds": 1})
    rates = {"a": 2, "b": 5, "c": 10}
    for _ in range(3):
        play(experiment, rates, [{}] * 300)
    experiment.send("PATCH", keep_seconds=1)
    wait_until(lambda: experiment.send("GET", "/checkpoint")["decisions"] == 900, "retention")
    experiment.send("PATCH", keep_seconds=None)
    play(experiment, rates, [{}] * 600)
    experiment.send("PATCH", "/arms/c", active=False)
    experiment.send("DELETE", "/arms/c")
    report, checkpoint = experiment.send("GET", "/report"), experiment.send("GET", "/checkpoint")
    yield
    experiment.recount()  # which waits for the rebuild
    assert experiment.send("GET", "/checkpoint").items() >= checkpoint.items()
    after = experiment.send("GET", "/report")
    assert (after["winner"], after["gain"]) == ("a", pytest.approx(after["gain"] | report["gain"]))
    assert after["arms"] == [pytest.approx(arm) for arm in report["arms"]]
    periods = experiment.send("GET", "/timeline")["periods"]
    assert sum(arm["selections"] for period in periods for arm in period["arms"]) == 1500
    assert all(
        period["start"] < period["end"] < following["start"] for period, following in pairwise(periods)
    )


def a_context_model(experiment):
    def chances():
        previews = (
            experiment.send("POST", "/preview", context={"device": name}) for name in ("ios", "android")
        )
        return [round(preview["arms"][0]["probability"], 2) for preview in previews]

    experiment.create(["a", "b"], policy={"name": "epsilon_greedy", "epsilon": 0.5})
    for _ in range(3):
        play(experiment, {"a": 2, "b": 20}, [{"context": {"device": "ios"}}] * 200)
        play(experiment, {"a": 20, "b": 2}, [{"context": {"device": "android"}}] * 200)
    wait_until(lambda: chances() == [0.75, 0.25], "the model")
    yield
    assert chances() == [0.75, 0.25]
    for _ in range(10):
        play(experiment, {"a": 20, "b": 1}, [{"context": {"device": "ios"}}] * 500)
    wait_until(lambda: chances()[0] == 0.25, "the next model")


def an_end_to_come(experiment):
    experiment.create(end={"after_decisions": 5})
    experiment.select()
    yield
    experiment.batch("select", [{}] * 4)
    wait_until(lambda: experiment.send("GET")["ended_at"], "the end")


def harm_to_undo(experiment):
    experiment.create(policy={"name": "epsilon_greedy", "epsilon": 1})
    for key in "staff", "customer":
        experiment.reward(1, experiment.select(key=key))
    yield
    experiment.send("PATCH", metrics={"errors": {"guardrail": {"max": 0.02}}})
    assert experiment.send("POST", "/exclusions", keys=["staff"], reason="a test")["decisions"] == 1
    made = experiment.batch("select", [{}] * 300)
    errors = [
        {"decision_id": each["decision_id"], "reward": 1, "metric": "errors"}
        for each in made
        if each["arm"] == "c"
    ]
    experiment.batch("reward", errors)
    wait_until(lambda: experiment.send("GET")["arms"][2]["stopped_by"], "the guardrail")
    assert sum(arm["n"] for arm in experiment.send("GET")["arms"]) == 1
    experiment.recount()


def stories_of(format):
    """By name, those that the version with this storage format can begin."""
    stories = [
        keys,
        a_pin,
        history_and_changed_arms,
        revenue,
        ratings_without_a_default,
        a_step_size,
        a_reused_id,
        visitors_who_came_back,
        stock_lists_and_a_poor_season,
        a_life_of_its_own,
        harm_to_undo,
    ]
    if format >= "0002":
        stories += [
            events_aliases_and_lists,
            a_report_with_retention_and_a_removed_arm,
            a_context_model,
            an_end_to_come,
        ]
    half_life = {"name": "med", "half_life_seconds": DAY, "min_probability": 0.05}
    return {
        **{name: partial(every_outcome, {"name": name}) for name in RELEASED_POLICIES},
        "half_life": partial(every_outcome, half_life),
        **{story.__name__: story for story in stories},
    }
