"""Visitors who come back, log in, or have no id."""

from random import Random

import pytest

from polyarm import limits
from tests.api.driver import REVENUE, fresh_name, greedy, ok, refused
from tests.support.recount import assert_recount

PLACEHOLDERS = ["", " ", "\t", "undefined", "null", "None", "nil", "NaN", "[object Object]"]
RESTRICTIONS = {
    "pinned": lambda experiment: experiment.change(pinned_arm="a") and {},
    "inactive": lambda experiment: experiment.change_arm("b", active=False) and {},
    "sold out": lambda experiment: {"eligible": ["a"]},
}


def alias(api, key, other):
    return ok(api.post("/alias", json={"key": key, "as": other}))["decisions"]


@pytest.mark.parametrize("by", ["key", "decision_id"])
@pytest.mark.parametrize("restriction", RESTRICTIONS)
def test_those_who_come_back_to_another_arm_still_count_for_their_first(
    clocked, api, create, restriction, by
):
    experiment = create(policy=greedy(1))
    first = experiment.batch("select", [{"key": user} for user in range(2_000)])
    users = {arm: [user for user, decision in enumerate(first) if decision["arm"] == arm] for arm in "ab"}
    # One in ten of each arm's visitors buys. Half of all come back, and do their buying then.
    buyers = [user for arm in "ab" for turn, user in enumerate(users[arm]) if turn % 20 < 2]
    back = [user for arm in "ab" for user in users[arm][::2]]
    body = RESTRICTIONS[restriction](experiment)
    shown = dict(enumerate(first)) | dict(
        zip(back, experiment.batch("select", [{"key": u, **body} for u in back]), strict=True)
    )
    assert {shown[user]["arm"] for user in back} == {"a"}
    experiment.batch(
        "reward", [{"reward": 1, by: user if by == "key" else shown[user][by]} for user in buyers]
    )
    clocked.wait(3601)
    experiment.change(pinned_arm=None)
    experiment.change_arm("b", active=True)

    report = experiment.read("/report")
    assert report["winner"] is None
    assert [arm["value"] for arm in report["arms"]] == pytest.approx([0.1, 0.1], abs=0.003)
    assert experiment.column("estimate") == pytest.approx([0.1, 0.1], abs=0.003)
    assert experiment.arm("b", "q") == pytest.approx((0.05,), abs=0.003)
    assert_recount(api, experiment.id)


def test_visitors_who_come_back_under_a_pin_are_no_sign_of_eligible_lists(create):
    experiment = create(policy=greedy(1))
    made = experiment.batch("select", [{"key": user} for user in range(200)])
    experiment.reward_many(made, [decision["arm"] == "a" for decision in made])
    experiment.change(pinned_arm="a")
    experiment.reward_many(experiment.batch("select", [{"key": user} for user in range(190, 205)]), [1] * 15)
    experiment.change(pinned_arm=None)
    assert experiment.read("/report")["summary"].endswith("You can stop, and pin it.")


def test_a_running_total_follows_its_visitor(create):
    experiment = create(reward=REVENUE)
    first = experiment.select(key="u")["arm"]
    experiment.reward(100, key="u")
    experiment.select(key="u", eligible=["b" if first == "a" else "a"])
    assert experiment.reward(130, key="u", replace=True)["total"] == 130
    assert experiment.log("reward") == [130, None]


def test_an_event_counts_once_and_a_refund_finds_its_order(create):
    experiment = create(reward=REVENUE)
    first = experiment.select(key="u")["arm"]
    experiment.reward(100, key="u", event="order-1")
    other = experiment.select(key="u", eligible=["b" if first == "a" else "a"])["arm"]
    assert experiment.reward(100, key="u", event="order-1")["duplicate"]
    assert experiment.reward(5, key="u", event="order-2")["arm"] == other
    assert experiment.reward(-40, key="u", event="refund")["arm"] == first
    assert experiment.log("reward") == [60, 5]
    assert experiment.arm(first, "q", "estimate") == (60, 65)


def test_a_visitor_whose_arm_was_removed_can_be_rewarded_again_but_not_for_the_same_order(create):
    experiment = create(reward=REVENUE)
    first = experiment.select(key="u")["arm"]
    for event in None, "order":
        experiment.reward(5, key="u", event=event)
    experiment.change_arm(first, active=False)
    experiment.remove_arm(first)
    second = experiment.select(key="u")["arm"]
    refused(experiment.try_reward(5, key="u", event="order"), "arm_removed")
    assert experiment.reward(7, key="u").items() >= {"arm": second, "total": 7}.items()


def test_a_second_click_counts_no_more_for_a_visitor_who_had_to_change_arms(create):
    experiment = create()
    first = experiment.select(key="u")
    experiment.reward(1, first)
    experiment.reward(1, experiment.select(key="u", eligible=["b" if first["arm"] == "a" else "a"]))
    assert experiment.arm(first["arm"], "estimate") == (1,)


def test_one_key_on_several_pages_finds_the_best_of_each(clocked, create):
    rates, random = {"a": 0.1, "b": 0.3, "c": 0.8, "d": 0.6}, Random(1)
    experiment = create("abcd", policy={"name": "med", "prove": True})
    for turn in range(15):
        for page in "ab", "cd":
            made = experiment.batch(
                "select", [{"key": f"{turn}-{n}", "eligible": list(page)} for n in range(100)]
            )
            experiment.reward_many(made, [random.random() < rates[decision["arm"]] for decision in made])
        clocked.wait()
    assert experiment.column("estimate") == pytest.approx(list(rates.values()), abs=0.08)
    previews = (experiment.preview(eligible=list(page)) for page in ("ab", "cd"))
    assert [max(arms, key=lambda arm: arm["probability"])["name"] for arms in previews] == ["b", "c"]
    assert '"c" and "b" are each ahead' in experiment.read("/report")["summary"]


def test_those_first_seen_under_a_pin_are_drawn_afresh_once(create):
    experiment = create(policy=greedy(1), pinned_arm="a")
    visits = [{"key": user} for user in range(200)]
    experiment.batch("select", visits)
    assert {decision["repeated"] for decision in experiment.batch("select", visits)} == {True}
    experiment.change(pinned_arm=None)
    drawn = experiment.batch("select", visits)
    assert {(decision["repeated"], decision["probability"]) for decision in drawn} == {(False, 0.5)}
    for pinned_arm in "a", None:
        experiment.change(pinned_arm=pinned_arm)
        again = experiment.batch("select", visits)
    assert again == [decision | {"repeated": True} for decision in drawn]
    assert sum(experiment.column("selections")) == 400


class TestAlias:
    @pytest.fixture
    def keys(self):
        return [fresh_name() for _ in range(4)]

    def test_a_login_keeps_the_arm_in_every_experiment_now_and_later(self, api, create, keys):
        anonymous, user, *_ = keys
        experiments = [create() for _ in range(3)]
        decisions = [experiment.select(key=anonymous) for experiment in experiments]
        assert [alias(api, anonymous, user), alias(api, anonymous, user), alias(api, user, anonymous)] == [
            3
        ] * 3
        for experiment, decision in zip(experiments, decisions, strict=True):
            assert experiment.reward(1, key=user)["decision_id"] == decision["decision_id"]
            assert experiment.select(key=user) == decision | {"repeated": True}
        first, second = create().batch("select", [{"key": user}, {"key": anonymous}])
        assert second == first | {"repeated": True}

    @pytest.mark.parametrize("earlier", [0, 1])
    def test_the_earlier_decision_holds(self, api, create, keys, earlier):
        experiment = create(reward=REVENUE)
        holds, _ = (experiment.select(key=keys[turn]) for turn in (earlier, 1 - earlier))
        assert alias(api, *keys[:2]) == 2
        for key in keys[:2]:
            assert experiment.reward(20, key=key, event="order")["decision_id"] == holds["decision_id"]
        assert {experiment.select(key=key)["decision_id"] for key in keys[:2]} == {holds["decision_id"]}
        assert experiment.log("reward") == [20, None]

    def test_visitors_join_whole_and_are_forgotten_whole(self, api, create, keys):
        experiment = create()
        decisions = [experiment.select(key=key) for key in keys]
        items = [{"key": keys[one], "as": keys[other]} for one, other in ((0, 1), (2, 3), (3, 1))]
        results = ok(api.post("/batch/alias", json={"items": [*items, {"key": "null", "as": "x"}]}))[
            "results"
        ]
        assert (results[2], results[3]["error"]["status"]) == ({"decisions": 4}, 422)
        assert experiment.select(key=keys[2])["decision_id"] == decisions[0]["decision_id"]

        assert ok(api.post("/forget", json={"key": keys[3]})) == {"decisions": 4}
        assert experiment.log("key") == [None] * 4
        assert [experiment.select(key=key)["repeated"] for key in keys] == [False] * 4

    def test_a_visitor_has_a_limit_of_keys(self, api, keys):
        items = [{"key": f"{keys[0]}-{number}", "as": keys[0]} for number in range(limits.VISITOR_KEYS - 1)]
        assert "error" not in api.post("/batch/alias", json={"items": items}).text
        refused(api.post("/alias", json={"key": keys[1], "as": keys[0]}), "invalid_request", "200 keys")
        assert ok(api.post("/alias", json=items[0])) == {"decisions": 0}


class TestKeysThatAreNotKeys:
    @pytest.mark.parametrize("key", PLACEHOLDERS)
    def test_a_select_has_none_and_a_reward_or_alias_is_refused(self, api, create, key):
        experiment = create()
        decisions = [experiment.select(key=key), *experiment.select_many(2, key=key)]
        assert {decision["repeated"] for decision in decisions} == {False}
        assert experiment.log("key") == [None] * 3
        refused(experiment.try_reward(1, key=key), "invalid_request", "missing")
        for body in {"key": key, "as": "u"}, {"key": "u", "as": key}:
            refused(api.post("/alias", json=body), "invalid_request", "missing")

    def test_the_log_warns_once(self, start_service):
        service = start_service()
        service.http.post("/experiments", json={"id": "cta", "arms": ["a"]})
        for _ in range(3):
            service.http.post("/experiments/cta/select", json={"key": "undefined"}).raise_for_status()
        assert service.log.count("WARNING A select on 'cta' had a key that is blank") == 1
