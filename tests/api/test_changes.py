"""Arms that break, get worse and recover, and seasons that only look like it."""

from collections import Counter
from datetime import datetime
from random import Random

import pytest

from tests.api.driver import REVENUE, UNCOUNTED, greedy, name_of, repeats, with_history
from tests.support.recount import assert_recount

MED, PROVE = {"name": "med"}, {"name": "med", "prove": True}
OTHER_POLICIES = {"name": "thompson"}, {"name": "race"}, {"name": "ucb1", "c": 0.3}
HEALTHY, BROKEN = {"a": 0.3, "b": 0.15}, {"a": 0, "b": 0.15}


@pytest.fixture
def live(clocked):
    """Sends hours of visitors, of whom only those who click are reported. Returns each arm's servings."""
    random = Random(1)

    def send(experiment, hours, rates, each_hour=300, seconds=3600):
        servings = Counter()
        for _ in range(hours):
            decisions = experiment.visit(random, [{}] * each_hour, lambda _, arm: rates[arm])
            servings.update(decision["arm"] for decision in decisions)
            clocked.wait(seconds)
        return servings

    return send


def changes_in(experiment):
    return [(each["name"], each["after"] > each["before"]) for each in experiment.read("/report")["changes"]]


@pytest.mark.parametrize("policy", [greedy(0.1), MED, *repeats(PROVE, *OTHER_POLICIES)], ids=name_of)
def test_traffic_leaves_an_arm_that_breaks(create, live, policy):
    experiment = create(policy=policy)
    live(experiment, 12, HEALTHY)
    assert live(experiment, 12, BROKEN)["a"] < 1200
    assert experiment.arm("a", "probability") < (0.2,)
    assert changes_in(experiment) == [("a", False)]


def test_the_verdict_follows_and_says_why(api, clocked, create, live):
    experiment = create(with_history(50, **HEALTHY), policy=PROVE)
    live(experiment, 12, HEALTHY)
    assert experiment.read("/report")["winner"] == "a"
    broke_at = clocked.now
    live(experiment, 2, BROKEN)
    assert experiment.read("/report")["winner"] != "a"
    live(experiment, 20, BROKEN)

    report = experiment.read("/report")
    assert (report["winner"], report["risk"]) == ("b", 0)
    assert report["summary"].startswith('"a" fell from about')
    assert report["arms"][1]["low"] < 0.15 < report["arms"][1]["high"]
    [change] = report["changes"]
    assert (change["before"], change["after"]) == pytest.approx((0.3, 0), abs=0.03)
    assert broke_at <= datetime.fromisoformat(change["since"]) < datetime.fromisoformat(change["found_at"])
    assert experiment.arm("a", "q") > (0.15,)  # n and q still cover every reward
    assert_recount(api, experiment.id)


def test_what_a_broken_arm_once_earned_stays_forgotten_after_a_recount(clocked, create, live):
    experiment = create(policy=MED, reward=REVENUE, keep_seconds=15 * 3600)
    live(experiment, 12, HEALTHY)
    live(experiment, 10, BROKEN)
    before = experiment.column("estimate")
    experiment.change(reward={"cap": 50})
    clocked.wait()
    assert experiment.column("estimate") == pytest.approx(before, abs=0.01)


def test_on_a_busy_site_it_takes_decisions_and_not_hours(create, live):
    experiment = create(policy=MED)
    live(experiment, 100, HEALTHY, seconds=1)
    assert live(experiment, 15, BROKEN, seconds=1)["a"] < 2000


@pytest.mark.parametrize("policy", [MED, *repeats(greedy(0.1))], ids=name_of)
def test_a_model_that_was_down_gets_its_traffic_back(clocked, create, policy):
    scores = {"0": 0.55, "1": 0.6, "2": 0.65, "3": 0.7, "4": 0.8}
    experiment = create(scores, policy=policy, reward=UNCOUNTED)
    for rounds, rates in (12, scores), (8, scores | {"4": 0}), (30, scores):
        for _ in range(rounds):
            experiment.run(250, rates)
            clocked.wait(60)
    assert experiment.arm("4", "probability") > (0.8,)
    assert changes_in(experiment) == [("4", True), ("4", False)]


def test_an_arm_that_breaks_loses_its_own_segment_too(clocked, create):
    experiment, random = create(policy=MED), Random(1)
    visitors = [{"context": {"phone": number % 2 == 0}} for number in range(400)]

    def rate(visitor, arm):
        return 0 if arm in broken else 0.4 if visitor["context"]["phone"] == (arm == "a") else 0.15

    for broken, share in ("", (0.9, 1)), ("a", (0, 0.15)):  # noqa: B007
        for _ in range(10):
            experiment.visit(random, visitors, rate)
            clocked.wait(3600)
        assert share[0] <= experiment.preview(context={"phone": True})[0]["probability"] <= share[1]
    assert changes_in(experiment) == [("a", False)]


@pytest.mark.parametrize("policy", [MED, *repeats(greedy(0.1))], ids=name_of)
@pytest.mark.parametrize("factor", [0, 0.4, 2], ids=["no tracking", "a night", "a sale"])
def test_a_season_is_no_change(create, live, policy, factor):
    experiment = create(policy=policy)
    live(experiment, 10, HEALTHY)
    live(experiment, 8, {arm: factor * rate for arm, rate in HEALTHY.items()})
    assert live(experiment, 8, HEALTHY)["a"] > 0.85 * 2400
    assert changes_in(experiment) == []


def test_it_can_be_turned_off(create, live):
    experiment = create(policy=MED | {"follow_changes": False})
    live(experiment, 12, HEALTHY)
    assert live(experiment, 6, BROKEN)["a"] > 1600
    assert changes_in(experiment) == []
