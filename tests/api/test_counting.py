"""However a decision reaches the statistics, they equal a rebuild's."""

from datetime import timedelta
from random import Random

import pytest

from polyarm.experiments import exclusions
from polyarm.jobs import merge
from polyarm.serving import transaction
from tests.api.driver import REVENUE, Experiment, fresh_name, greedy, ok
from tests.support.recount import assert_recount

DEFINITIONS = [
    {"policy": greedy(0.5), "reward": REVENUE},
    {"policy": {"name": "med", "prove": True}, "reward": REVENUE | {"cap": 15}},
    {"policy": greedy(1, half_life_seconds=5000), "reward": {"max": None, "default": 1}},
    {"policy": {"name": "thompson", "min_probability": 0.1}, "reward": {"max": None, "default": None}},
]
METRICS = {
    "spend": {"max": None, "default": 0, "cap": 15, "guardrail": {"max": 14}},
    "stars": {"min": -5, "max": 50, "default": None, "better": "lower", "guardrail": {"min": -4}},
}


def figures(experiment):
    """All that a user can read about what has been counted."""
    arms = [
        {name: arm[name] for name in ("n", "q", "selections", "pending")} for arm in experiment.read()["arms"]
    ]
    first = experiment.column("name")[0]
    reports = [experiment.read(path) for path in ("/report", f"/report?versus={first}")]
    return {"arms": arms, "reports": reports, "timeline": experiment.read("/timeline")}


def assert_same(live, rebuilt, place=""):
    if isinstance(live, dict):
        assert live.keys() == rebuilt.keys()
        for name in live:
            assert_same(live[name], rebuilt[name], f"{place}.{name}")
    elif isinstance(live, list):
        for position, pair in enumerate(zip(live, rebuilt, strict=True)):
            assert_same(*pair, f"{place}[{position}]")
    else:
        assert live == (pytest.approx(rebuilt, rel=1e-6, abs=1e-6) if isinstance(live, float) else rebuilt), (
            place
        )


def rebuild(service, experiment):
    def start(transaction):
        transaction.lock_one(experiment.id).start_rebuild()

    service.on_loop(lambda: service.engine.writer.run(start))
    service.wait()


def test_a_rebuild_keeps_the_order_of_rewards_under_a_step_size_and_a_cap(clocked, create):
    reward = {"default": None, "max": 10, "cap": 5}
    experiment = create(["a"], policy={"name": "epsilon_greedy", "step_size": 0.5}, reward=reward)
    experiment.reward_many(experiment.select_many(2)[::-1], [1, 0])
    rebuild(clocked, experiment)
    assert experiment.arm("a", "q", "estimate") == (0.25, 0.25)


def assert_a_rebuild_agrees(service, experiment):
    service.wait()
    assert_recount(service.http, experiment.id)
    live = figures(experiment)
    rebuild(service, experiment)
    assert_same(live, figures(experiment))
    return live


class Site:
    """An experiment to which random things happen. A refusal is one of those things."""

    def __init__(self, service, random, definition):
        self.service, self.random, self.watches_for_harm = service, random, "metrics" in definition
        self.experiment = Experiment.create(service.http, "abcd", seed=random.choice([1, None]), **definition)
        self.keys = [fresh_name() for _ in range(150)]
        self.decisions, self.counted = [], 0

    def some(self, items):
        return self.random.sample(items, min(len(items), self.random.choice([1, 10, 80])))

    def names(self):
        return self.experiment.column("name")

    def visits(self, **body):
        names = self.names()
        for key in self.some(self.keys + [None] * 150):
            eligible = self.random.sample(names, self.random.randint(1, len(names)))
            yield {"key": key, "eligible": eligible if self.random.random() < 0.3 else None, **body}

    def select(self):
        self.decisions += [
            each for each in self.experiment.batch("select", self.visits()) if "error" not in each
        ]

    def rank(self):
        for ranking in self.experiment.batch("rank", self.visits(count=3)):
            self.decisions += ranking.get("decisions", [])

    def reward(self, **body):
        targets = [
            *({"decision_id": decision["decision_id"]} for decision in self.some(self.decisions[-300:])),
            *({"key": key} for key in self.some(self.keys)),
        ]
        items = [
            target
            | body
            | {
                "reward": self.random.choice([0, 2, 5, 20, -2]),
                "event": self.random.choice([None, None, "order", "refund"]),
                "replace": self.random.random() < 0.3,
            }
            for target in targets
        ]
        results = self.experiment.batch(
            "reward", [*items, {"arm": self.random.choice(self.names()), "reward": 3}]
        )
        assert all(result["error"]["status"] < 500 for result in results if "error" in result)
        self.counted += sum("error" not in result for result in results)

    def measure(self):
        self.reward(metric=self.random.choice(list(METRICS)))

    def declare_metric(self):
        name = self.random.choice(list(METRICS))
        self.experiment.change(metrics={name: self.random.choice([METRICS[name]] * 3 + [None])})

    def conditions(self):
        time = (self.service.now - timedelta(seconds=self.random.choice([0, 3000, 9000]))).isoformat()
        choices = {"keys": self.some(self.keys), self.random.choice(["since", "until"]): time}
        return dict(self.random.sample(list(choices.items()), self.random.choice([1, 2])))

    def exclude(self):
        listed = self.experiment.read("/exclusions")["exclusions"]
        if len(listed) > 1:
            self.experiment.undo_exclusion(self.random.choice(listed))
        else:
            self.experiment.exclude(**self.conditions())

    def alias(self):
        items = [
            {"key": key, "as": self.random.choice(self.keys)} for key in self.random.sample(self.keys, 5)
        ]
        ok(self.service.http.post("/batch/alias", json={"items": items}))

    def pin(self):
        self.experiment.try_change(pinned_arm=self.random.choice([None, None, *self.names()[:2]]))

    def switch_arm(self):
        self.experiment.try_change_arm(self.random.choice(self.names()), active=self.random.random() < 0.5)

    def replace_arm(self):
        name = self.random.choice(self.names())
        self.experiment.try_change_arm(name, active=False)
        self.experiment.try_remove_arm(name)
        self.experiment.try_add_arm(self.random.choice("abcde"), history={"n": 5, "q": 2, "std": 1})

    def keep(self):
        self.experiment.change(keep_seconds=self.random.choice([None, 3600, 9000]))

    def change_window(self):
        self.experiment.change(reward={"window_seconds": self.random.choice([600, 3600])})

    def wait(self):
        self.service.wait(self.random.choice([5, 100, 2000, 4000]))

    def go_on(self):
        traffic = [self.select, self.select, self.rank, self.reward, self.reward, self.wait] * 2
        edits = [self.alias, self.pin, self.switch_arm, self.replace_arm, self.keep, self.change_window]
        if self.watches_for_harm:
            edits += [self.measure] * 4 + [self.declare_metric, self.exclude, self.exclude]
        self.random.choice(traffic + edits)()


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(4, 10))]
)
def test_any_history_leaves_what_a_rebuild_gives(clocked, monkeypatch, seed):
    if seed % 3 == 0:  # limits so low that periods are merged and offers dropped, and rebuilds take a job
        for name, limit in {
            "MOST_PERIODS": 8,
            "FEWEST_PERIODS": 3,
            "MOST_CELLS": 150,
            "CELLS_PER_PERIOD": 25,
        }.items():
            monkeypatch.setattr(merge, name, limit)
        monkeypatch.setattr(transaction, "DECISIONS_REBUILT_AT_ONCE", 0)
        monkeypatch.setattr(exclusions, "DECISIONS_REBUILT_AT_ONCE", 0)
    metrics = {"metrics": METRICS} if seed % 5 != 1 else {}
    site = Site(clocked, Random(seed), DEFINITIONS[seed % len(DEFINITIONS)] | metrics)
    for _ in range(3):
        for _ in range(30):
            site.go_on()
        before = assert_a_rebuild_agrees(clocked, site.experiment)
    if metrics:
        exclusion = site.experiment.exclude(**site.conditions())
        assert_a_rebuild_agrees(clocked, site.experiment)
        site.experiment.undo_exclusion(exclusion)
        assert_same(before, assert_a_rebuild_agrees(clocked, site.experiment))
    assert site.counted > 100


def test_visitors_of_a_removed_arm_come_back_and_convert(clocked, create):
    experiment = create("abc", policy=greedy(0.5))
    visits = [{"key": fresh_name()} for _ in range(2000)]
    experiment.run(600, {"a": 0.4, "b": 0.3, "c": 0.1})
    experiment.batch("select", visits)
    experiment.change_arm("c", active=False)
    experiment.remove_arm("c")
    experiment.batch("select", visits)
    experiment.batch("reward", [visit | {"reward": 1} for visit in visits[::3]])
    live = assert_a_rebuild_agrees(clocked, experiment)
    assert live["reports"][0]["gain"]


def test_the_log_tells_a_removed_arm_from_a_new_one_with_its_name(api, create):
    experiment = create()
    experiment.play("a", 1, 1, 1)
    experiment.change_arm("a", active=False)
    experiment.remove_arm("a")
    experiment.add_arm("a")
    experiment.play("a", 0, 1)
    assert experiment.arm("a", "id", "n", "q") == (2, 2, 0.5)
    assert [(row["arm"], row["arm_id"]) for row in assert_recount(api, experiment.id)] == [("a", 0)] * 3 + [
        ("a", 2)
    ] * 2


def test_a_removed_arms_traffic_stays_in_the_timeline(create):
    experiment = create()
    experiment.play("a", 1, 0)
    experiment.change_arm("a", active=False)
    experiment.remove_arm("a")
    experiment.add_arm("a")
    experiment.play("a", 1)
    periods = experiment.read("/timeline")["periods"]
    shown = [
        [(arm["name"], arm["removed"], arm["selections"], arm["value"]) for arm in each["arms"]]
        for each in periods
    ]
    assert shown == [
        [("b", False, 0, None), ("a", False, 0, None), ("a", True, 2, 0.5)],
        [("b", False, 0, None), ("a", False, 1, 1.0)],
    ]


def test_removing_an_arm_leaves_the_segments_shares_of_visitors(clocked, create):
    experiment, best = create("abc", policy=greedy(0.3)), {"phone": "a", "tablet": "b", "desktop": "c"}
    contexts = [{"device": device} for device in ["phone", "tablet", "desktop", "desktop"] * 100]
    for _ in range(8):
        made = experiment.batch("select", [{"context": context} for context in contexts])
        fits = [best[context["device"]] == each["arm"] for context, each in zip(contexts, made, strict=True)]
        experiment.reward_many(made, [fit and number % 3 > 0 for number, fit in enumerate(fits)])
        clocked.wait(60)
    experiment.change_arm("c", active=False)
    experiment.remove_arm("c")
    clocked.wait(60)
    shares = {each["when"]: each["share"] for each in experiment.read("/report")["context"]["segments"]}
    assert sorted(shares.values()) in (
        pytest.approx([0.25, 0.75], abs=0.03),
        pytest.approx([0.25, 0.25, 0.5], abs=0.03),
    )
