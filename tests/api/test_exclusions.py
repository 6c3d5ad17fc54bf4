"""An exclusion leaves the figures as if its decisions had never been made, and can be undone."""

from datetime import timedelta
from random import Random

import pytest

import polyarm
from polyarm.experiments import exclusions
from polyarm.jobs import sweep
from tests.api.driver import REVENUE, fresh_name, greedy, ok, refused, repeats
from tests.api.test_counting import assert_same, figures
from tests.support.recount import Mirror, assert_recount


@pytest.fixture(params=["at once", "by a job"])
def sweeping(request, monkeypatch):
    if request.param == "by a job":
        monkeypatch.setattr(exclusions, "DECISIONS_REBUILT_AT_ONCE", 0)
        monkeypatch.setattr(sweep, "DECISIONS_PER_STEP", 70)


def comparable_figures(service, experiment):
    """Twins' decisions are microseconds apart, and their last analyses may have come at different points."""

    def call_for_analysis(transaction):
        transaction.lock_one(experiment.id).analyse_soon()

    service.on_loop(lambda: service.engine.writer.run(call_for_analysis))
    service.wait()
    found = figures(experiment)
    for period in found["timeline"]["periods"]:
        period["start"], period["end"] = period["start"][:19], period["end"][:19]
    for arm, estimate in zip(found["arms"], experiment.column("estimate"), strict=True):
        arm["estimate"] = estimate
    return found


@pytest.mark.parametrize("seed", [0, *repeats(1, 2, 3, 4, 5)])
def test_every_figure_equals_that_of_an_experiment_that_never_had_those_visitors(
    clocked, create, sweeping, seed
):
    """Three experiments get the same draws: all visitors with an exclusion, only the others, and all."""
    random, settings = Random(seed), {"policy": greedy(1), "reward": REVENUE, "metrics": {"m": REVENUE}}
    excluding, without, whole = (create("abc", **settings) for _ in range(3))
    keys = [fresh_name() for _ in range(200)]
    staff, dark_hour = random.sample(keys, 50), random.randrange(10)
    conditions, made = [{"keys": staff}], []

    def in_each(is_excluded, action, items):
        """Those that are not excluded come first, so that all three draw the same arms for them."""
        for kept in True, False:
            state = random.random()
            for experiment in (excluding, whole, without) if kept else (excluding, whole):
                clocked.random.seed(state)
                experiment.batch(action, [item for item in items if is_excluded(item) != kept])

    for hour in range(10):
        if hour == dark_hour:
            times = (clocked.now + timedelta(seconds=seconds) for seconds in (0, 60))
            conditions.append(dict(zip(["since", "until"], map(str, times), strict=True)))
            in_each(lambda _: True, "select", [{}] * 20)
            in_each(lambda _: True, "reward", [{"arm": arm, "reward": 900} for arm in "abc"])
        else:
            visits = [
                {"key": key, "eligible": random.choice([None, None, ["a", "b"], ["c"]])}
                for key in random.sample(keys, 28)
            ]
            in_each(lambda item: item["key"] in staff, "select", visits)
            orders = [
                {
                    "key": key,
                    "reward": random.choice([3, 20.1, 55]),
                    "event": f"order-{hour}",
                    "metric": random.choice([None, None, "m"]),
                }
                for key in random.sample(keys, 120)
            ]
            in_each(lambda item: item["key"] in staff, "reward", orders)
        if hour == 4:
            made.append(excluding.exclude(**conditions[0]))
        clocked.wait(3601)
    made.append(excluding.exclude(**conditions[1]))
    clocked.wait()

    assert excluding.column("n") != whole.column("n")
    assert_same(comparable_figures(clocked, without), comparable_figures(clocked, excluding))
    for exclusion in made:
        excluding.undo_exclusion(exclusion)
    clocked.wait()
    assert_same(comparable_figures(clocked, whole), comparable_figures(clocked, excluding))


def test_test_orders_no_longer_choose_the_winner(api, clocked, create, sweeping, fresh_id):
    experiment = create(policy=greedy(1))
    experiment.run(200, {"a": 0.2, "b": 0.2})
    testers = [f"{fresh_id}-{number}" for number in range(120)]
    made = experiment.batch("select", [{"key": key} for key in testers])
    experiment.report_rates(made, {"a": 0, "b": 1})
    experiment.run(20, {"a": 0.2, "b": 0.2})
    mirror = Mirror(api, experiment.id)
    mirror.poll()
    assert experiment.read("/report")["winner"] == "b"

    trial = ok(experiment.try_exclude({"dry_run": True}, keys=testers))
    assert (trial["id"], trial["decisions"], experiment.read()["revision"]) == (None, 120, 1)
    exclusion = experiment.exclude(keys=testers, reason="our own orders")
    assert ("being recounted" in experiment.read("/report")["summary"]) == exclusion["recounting"]
    clocked.wait()
    assert experiment.read("/report")["winner"] is None
    assert experiment.column("q") == pytest.approx([0.2, 0.2], abs=0.01)
    [listed] = experiment.read("/exclusions")["exclusions"]
    assert listed == exclusion | {"decisions": 120, "recounting": False, "keys": sorted(testers)}
    assert mirror.poll() == 120
    assert mirror.log == assert_recount(api, experiment.id)
    with polyarm.Client(clocked.url) as client:
        assert polyarm.evaluate(client.decisions(experiment.id), lambda _: "b").decisions == 220

    assert experiment.undo_exclusion(exclusion)["decisions"] == 120
    clocked.wait()
    assert experiment.read("/report")["winner"] == "b"
    changes = [revision["change"] for revision in experiment.read("/revisions")["revisions"][:2]]
    assert changes == [
        {"exclusion": 1, "reason": "our own orders", verb: True} for verb in ("removed", "added")
    ]
    refused(api.delete(f"{experiment.path}/exclusions/1"), "exclusion_not_found")


def test_all_conditions_must_hold_for_past_and_future_decisions(clocked, create, sweeping):
    experiment = create()
    contexts = [
        {"staff": True, "shop": 1},
        {"staff": 1, "shop": 1},
        {"staff": True},
        {"staff": True, "shop": 1.0},
        None,
    ]

    def visit():
        for context in contexts:
            experiment.rank(2, context=context)
        clocked.wait(10)

    visit()
    since = clocked.now.isoformat()
    visit()
    experiment.exclude(context={"staff": True, "shop": 1}, since=since)
    visit()
    covered = [is_covered for is_covered in (True, False, False, True, False) for _ in range(2)]
    assert experiment.log("excluded") == [False] * 10 + covered * 2


def test_aliases_are_covered_whenever_they_are_made(api, clocked, create, sweeping, fresh_id):
    experiment, staff = create(), f"{fresh_id}-staff"
    before, after, never = keys = [f"{fresh_id}-{number}" for number in range(3)]
    experiment.reward_many(experiment.batch("select", [{"key": key} for key in keys]), [1, 1, 1])
    ok(api.post("/alias", json={"key": before, "as": staff}))
    experiment.exclude(keys=[staff])
    clocked.wait()
    assert experiment.log("excluded") == [True, False, False]
    ok(api.post("/alias", json={"key": after, "as": before}))
    experiment.add_arm("c")
    experiment.select(key=after, eligible=["c"])
    assert experiment.log("excluded") == [True, True, False, True]
    assert sum(experiment.column("n")) == 1
    assert experiment.log("key")[2] == never


def test_forgetting_reaches_the_keys_and_changes_no_figure(api, clocked, create, fresh_id):
    experiment = create()
    experiment.reward(1, experiment.select(key=fresh_id))
    exclusion = experiment.exclude(keys=[fresh_id])
    ok(api.post("/forget", json={"key": fresh_id}))
    assert fresh_id not in str([experiment.read(part) for part in ("/exclusions", "/revisions")])
    experiment.select(key="someone")
    experiment.exclude(until="2000-01-01")
    assert experiment.log("excluded") == [True, False]
    experiment.undo_exclusion(exclusion)
    assert sum(experiment.column("n")) == 1


def test_overlapping_exclusions_are_undone_one_by_one(create, fresh_id):
    experiment = create()
    experiment.reward(1, experiment.select(key=fresh_id))
    first, second = experiment.exclude(keys=[fresh_id]), experiment.exclude(since="2000-01-01")
    assert (first["decisions"], second["decisions"]) == (1, 1)
    experiment.undo_exclusion(first)
    assert sum(experiment.column("n")) == 0
    experiment.undo_exclusion(second)
    assert sum(experiment.column("n")) == 1


def test_what_an_excluded_decision_earned_for_an_earlier_one_is_withdrawn(clocked, create, fresh_id):
    experiment = create(reward=REVENUE, policy=greedy(1))
    first = experiment.select(key=fresh_id)["arm"]
    clocked.wait(3601)
    experiment.change(pinned_arm="b" if first == "a" else "a")
    experiment.select(key=fresh_id)
    experiment.reward(50, key=fresh_id)
    assert experiment.arm(first, "estimate") == (50,)
    exclusion = experiment.exclude(since=clocked.now.isoformat())
    assert experiment.arm(first, "estimate") == (0,)
    experiment.undo_exclusion(exclusion)
    assert experiment.arm(first, "estimate") == (50,)


def test_a_step_size_is_worked_out_again(create, fresh_id):
    experiment = create(["a"], policy=greedy(step_size=0.5), reward={"default": None})
    for key, reward in (None, 1), (fresh_id, 0), (None, 1):
        experiment.reward(reward, experiment.select(key=key))
    exclusion = experiment.exclude(keys=[fresh_id])
    assert experiment.arm("a", "q", "estimate") == (0.75, 0.75)
    experiment.undo_exclusion(exclusion)
    assert experiment.arm("a", "q", "estimate") == (0.625, 0.625)


def test_a_change_that_excluded_traffic_made_is_withdrawn(clocked, create):
    experiment = create(policy=greedy(1))
    for rates in [{"a": 0.6, "b": 0.3}] * 5 + [None] + [{"a": 0, "b": 0.3}] * 4:
        if rates is None:
            since = clocked.now.isoformat()
            continue
        experiment.run(300, rates)
        clocked.wait(100)
    assert [change["name"] for change in experiment.read("/report")["changes"]] == ["a"]
    exclusion = experiment.exclude(since=since)
    clocked.wait()
    assert (experiment.read("/report")["changes"], experiment.arm("a", "estimate")) == (
        [],
        pytest.approx((0.6,), abs=0.01),
    )
    experiment.undo_exclusion(exclusion)
    clocked.wait(60)
    assert [change["name"] for change in experiment.read("/report")["changes"]] == ["a"]
    assert experiment.notices("kind").count(("arm_changed",)) == 1


def test_the_context_model_forgets_them_too(clocked, create):
    experiment = create(policy=greedy(1))
    rates = {True: {"a": 0.9, "b": 0.1}, False: {"a": 0.3, "b": 0.6}}
    visits = [
        {"context": {"bot": number % 3 == 0, "device": ["phone", "desktop"][number % 2]}}
        for number in range(1500)
    ]
    experiment.visit(Random(0), visits, lambda visit, arm: rates[visit["context"]["bot"]][arm])
    clocked.wait(60)
    exclusion = experiment.exclude(context={"bot": True})

    def estimates():
        clocked.wait()
        return [arm["estimate"] for arm in experiment.preview(context={"device": "phone", "bot": True})]

    assert estimates() == pytest.approx([0.3, 0.6], abs=0.08)
    experiment.undo_exclusion(exclusion)
    assert estimates() == pytest.approx([0.9, 0.1], abs=0.08)


def test_excluded_decisions_do_not_bring_the_end_nearer(clocked, create):
    experiment = create(end={"after_decisions": 10})
    experiment.exclude(context={"bot": True})
    experiment.select_many(20, context={"bot": True})
    clocked.wait()
    assert experiment.read()["ended_at"] is None
    experiment.select_many(10)
    clocked.wait()
    assert experiment.notices("kind") == [("ended",)]


def test_what_retention_has_removed_is_out_of_reach(clocked, create):
    experiment = create(["a"], keep_seconds=3600)
    experiment.play("a", 1, 1)
    clocked.wait(4000)
    experiment.play("a", 0)
    exclusion = experiment.exclude(since="2000-01-01")
    assert (exclusion["decisions"], experiment.arm("a", "n")) == (1, (2,))
    assert "first 2 decisions" in exclusion["note"]
    clocked.wait(4000)
    assert "first 3 decisions" in experiment.undo_exclusion(exclusion)["note"]
    assert experiment.arm("a", "n") == (2,)


@pytest.mark.parametrize(
    ("body", "mention"),
    [
        ({}, "at least one of"),
        ({"keys": []}, "keys"),
        ({"keys": ["undefined"]}, "missing"),
        ({"keys": list(range(1001))}, "at most 1000"),
        ({"context": {}}, "context"),
        ({"since": "yesterday"}, "since"),
        ({"since": "20300102"}, "write a time like"),
        ({"since": "2030-01-02", "until": "2030-01-01"}, "before until"),
        ({"keys": ["k"], "reason": ""}, "reason"),
    ],
)
def test_a_bad_exclusion_changes_nothing(create, body, mention):
    experiment = create()
    refused(experiment.try_exclude(**body), "invalid_request", mention)
    assert experiment.read("/exclusions") == {"exclusions": []}
