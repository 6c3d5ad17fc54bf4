"""What a list of experiments needs: their statuses, the search, and a total gain for each kind of reward."""

import pytest

from tests.api.driver import REVENUE, fresh_name, greedy, ok

GUARDED = {"errors": {"better": "lower", "guardrail": {"max": 0.1}}}


def listed(api, **query):
    return [each["id"] for each in ok(api.get("/experiments", params=query))["experiments"]]


def standing(api, experiment):
    """The experiment's status, and whether it is listed as needing attention."""
    return experiment.read()["status"], bool(listed(api, q=experiment.id, state="needs_attention"))


def run(clocked, experiment, **rates):
    for _ in range(4):
        experiment.run(100, rates)
    clocked.wait(60)


def test_the_status_has_a_winner_only_while_the_report_does(api, clocked, create):
    experiment = create(policy=greedy(1))
    assert standing(api, experiment) == ("no_traffic", False)
    experiment.select()
    assert standing(api, experiment) == ("learning", False)
    experiment.reward(0, arm=experiment.log("arm")[0])
    run(clocked, experiment, a=0.8, b=0.2)
    assert standing(api, experiment) == ("winner", True)

    experiment.change(description="An edit that overturns nothing")
    clocked.wait()
    assert standing(api, experiment) == ("winner", True)
    experiment.change(pinned_arm="a")
    assert standing(api, experiment) == ("pinned", False)
    experiment.change(pinned_arm=None)

    assert experiment.add_arm("c")["status"] == "learning"
    run(clocked, experiment, a=0.8, b=0.2, c=0.8)
    assert experiment.read("/report")["winner"] is None
    assert standing(api, experiment) == ("learning", False)
    experiment.change_arm("c", active=False)
    clocked.wait()  # with no more traffic
    assert standing(api, experiment) == ("winner", True)


def test_missing_rewards_need_attention_until_they_come(api, clocked, create):
    experiment = create(policy=greedy(1), reward={"window_seconds": 10})
    experiment.select_many(400)
    clocked.wait(60)
    clocked.wait(60)
    assert standing(api, experiment) == ("no_rewards", True)
    run(clocked, experiment, a=0.5, b=0.5)
    assert standing(api, experiment) == ("learning", False)


@pytest.mark.parametrize(("pinned", "status"), [(None, "arm_stopped"), ("b", "over_limit")])
def test_a_crossed_guardrail_needs_attention(api, clocked, create, pinned, status):
    experiment = create(policy=greedy(1), metrics=GUARDED, pinned_arm=pinned)
    decisions = experiment.select_many(200)
    experiment.reward_many(decisions, [int(each["arm"] == "b") for each in decisions], metric="errors")
    clocked.wait(1)
    assert standing(api, experiment) == (status, True)
    experiment.change(pinned_arm="a")
    assert standing(api, experiment) == ("pinned", False)


@pytest.mark.parametrize(
    ("description", "search", "is_found"),
    [
        ("shop-100", "shop 100", True),
        ("shop_100", "SHOP 100", True),
        ("Café", "cafe", True),
        ("cafe", "CAFE\u0301", True),
        ("Łódź Straße", "lodz strasse", True),
        ("a+b (50%) [x]\\", "a+b (50%) [x]\\", True),
        ("newsletter, or news digest", "news-", False),
        ("shop-100", "shop.100", False),
        ("ガス", "カス", False),
    ],
)
def test_a_search_forgives_accents_and_takes_a_space_for_a_dash(api, create, description, search, is_found):
    experiment = create(description=description)
    assert (experiment.id in listed(api, q=search)) is is_found
    api.delete(experiment.path)  # other tests search the same service for such characters


def test_each_kind_of_reward_has_a_total_that_follows_the_filter(api, clocked, create):
    prefix = fresh_name()
    kinds = {"clicks-1": {}, "clicks-2": {}, "revenue": REVENUE}
    made = {name: create(id=f"{prefix}-{name}", policy=greedy(0.5), reward=kinds[name]) for name in kinds}
    for experiment in made.values():
        run(clocked, experiment, a=0.8, b=0.2)
    made["clicks-2"].change(pinned_arm="a")

    def total(name):
        gain = ok(api.get("/gain", params={"q": f"{prefix}-{name}"}))
        assert gain["total"] > 0
        return gain

    assert ok(api.get("/gains", params={"q": prefix}))["kinds"] == [
        {"min": 0, "max": 1, "gain": total("clicks")},
        {"min": 0, "max": None, "gain": total("revenue")},
    ]
    assert ok(api.get("/gains", params={"q": prefix, "state": "pinned"}))["kinds"] == [
        {"min": 0, "max": 1, "gain": total("clicks-2")}
    ]


def test_an_arms_rewards_are_those_that_were_sent(clocked, create):
    experiment = create([{"name": "a", "history": {"n": 50, "q": 0.5}}])
    first, second, _ = experiment.select_many(3)
    experiment.reward(1, first)
    experiment.reward(0, first, replace=True)
    experiment.reward(1, second)
    clocked.wait(7200)
    assert experiment.arm("a", "rewards", "n") == (2, 53)


def test_ranked_lists_are_noted_and_counted(create):
    experiment = create(["a", "b", "c"])
    experiment.select()
    assert (experiment.read()["ranked"], experiment.read("/report")["lists"]) == (False, None)
    for _ in range(4):
        experiment.rank(2)
    assert (experiment.read()["ranked"], experiment.read("/report")["lists"]) == (True, 5)
