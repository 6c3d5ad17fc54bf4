"""Faults that bandit services are known for, each with a small case and its right result."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from scipy.stats import chisquare

from tests.api.driver import POLICIES, UNBOUNDED, Experiment, greedy, ok, refused, with_history
from tests.support.programs import wait_until


def times_shown(decisions):
    return Counter(decision["arm"] for decision in decisions)


def twenty_at_once(call):
    with ThreadPoolExecutor(20) as pool:
        return list(pool.map(lambda _: call(), range(20)))


def test_ties_do_not_go_to_the_first_arm(create):
    decisions = create("abcd", policy=greedy()).select_many(2000)
    assert {decision["probability"] for decision in decisions} == {0.25}
    assert all(400 <= times_shown(decisions)[arm] <= 600 for arm in "abcd")


@pytest.mark.parametrize(
    ("b", "expected"), [(0.2, [0.85, 0.05, 0.05, 0.05]), (0.5, [0.45, 0.45, 0.05, 0.05])]
)
def test_probabilities_include_exploring_and_ties(create, b, expected):
    experiment = create(with_history(a=0.5, b=b, c=0.1, d=0.1), policy=greedy(0.2))
    assert experiment.column("probability") == pytest.approx(expected)


@pytest.mark.parametrize("name", POLICIES)
def test_arms_are_drawn_with_the_probabilities_given(create, name):
    policy = {"name": name, "min_probability": 0.02}
    experiment = create(with_history(a=0.5, b=0.5, c=0.45, d=0.3), policy=policy)
    promised = dict(zip("abcd", experiment.column("probability"), strict=True))
    decisions = experiment.select_many(1000)
    assert {decision["arm"]: decision["probability"] for decision in decisions} == pytest.approx(promised)
    shown = times_shown(decisions)
    assert chisquare([shown[arm] for arm in promised], [1000 * p for p in promised.values()]).pvalue > 0.001


def test_a_second_click_does_not_count(http):
    experiment = Experiment.create(http, ["a"])
    decision = experiment.select()
    receipts = twenty_at_once(lambda: experiment.reward(1, decision))
    assert Counter(receipt["duplicate"] for receipt in receipts) == {False: 1, True: 19}
    assert experiment.arm("a", "n", "q") == (1, 1)


def test_conversions_cannot_outnumber_visitors(api, create, fresh_id):
    experiment = create()
    before = experiment.snapshot()
    refused(experiment.try_reward(1, decision_id="unknown"), "decision_not_found")
    refused(experiment.try_add_arm("c", history={"n": 8, "q": 1.25}), "invalid_request")
    assert experiment.snapshot() == before
    refused(
        api.post("/experiments", json={"id": fresh_id, "arms": with_history(8, a=1.25)}), "invalid_request"
    )
    refused(api.get(f"/experiments/{fresh_id}"), "experiment_not_found")


def test_silence_is_counted(http):
    experiment = Experiment.create(http, ["a"], reward={"window_seconds": 2})
    decisions = experiment.select_many(100)
    experiment.reward_many(decisions, [1] * 10)
    wait_until(lambda: experiment.column("pending") == [0], "the windows to close")
    assert experiment.arm("a", "n", "q") == (100, pytest.approx(0.10))
    experiment.reward(1, decisions[-1])
    assert experiment.arm("a", "n", "q") == (100, pytest.approx(0.11))


@pytest.mark.parametrize("reward", [{}, UNBOUNDED], ids=["clicks", "unbounded"])
def test_a_reward_that_is_no_number_is_refused(api, create, reward):
    experiment = create(reward=reward)
    experiment.select(key="k")
    for text in ("NaN", "Infinity", "-Infinity", "1e999", "null"):
        reply = api.post(f"{experiment.path}/reward", content=f'{{"key": "k", "reward": {text}}}')
        refused(reply, "invalid_request" if text == "null" else "reward_out_of_range")
    assert experiment.log("outcome") == ["pending"]


def test_a_misspelt_field_is_named(api, create):
    experiment = create()
    experiment.select(key="k")
    refused(
        api.post(f"{experiment.path}/reward", json={"key": "k", "rewrad": 1}), "invalid_request", "rewrad"
    )


def test_ucb_does_not_repeat_one_untried_arm(create):
    one_by_one, together = (create("abcde", policy={"name": "ucb1"}) for _ in range(2))
    assert times_shown(one_by_one.select() for _ in range(20)) == dict.fromkeys("abcde", 4)
    shown = times_shown(together.select_many(500))
    assert all(shown[arm] >= 60 for arm in "abcde")


@pytest.mark.parametrize(("name", "chance"), [("ucb1", 1), ("thompson", 0.7)])
def test_an_added_arm_is_tried(create, name, chance):
    experiment = create(with_history(1000, a=0.3, b=0.2), policy={"name": name})
    experiment.add_arm("c")
    assert experiment.arm("c", "probability") == (pytest.approx(chance, abs=0.005),)
    assert times_shown(experiment.select_many(400))["c"] / 400 == pytest.approx(chance, abs=0.07)


def test_changing_arms_does_not_mix_up_results(create):
    experiment = create("ABC")
    decision = experiment.select(eligible=["B"])
    experiment.change_arm("B", active=False)
    experiment.add_arm("D")
    assert experiment.reward(1, decision)["arm"] == "B"
    assert experiment.column("n") == experiment.column("q") == [0, 1, 0, 0]
    assert times_shown(experiment.select_many(200)).keys() == set("ACD")


def test_one_user_sees_one_variant(http):
    experiment = Experiment.create(http, "abcd")
    decisions = twenty_at_once(lambda: experiment.select(key="user"))
    assert [decision["decision_id"] for decision in decisions] == experiment.log("decision_id") * 20
    assert Counter(decision["repeated"] for decision in decisions) == {False: 1, True: 19}


@pytest.mark.parametrize(
    "name", ["a/b", "café", "🎉", "/", "x/../a", "a%2Fb", "a?b#c", " a+b ", "...", "select", "a\u2028b"]
)
def test_arm_names_do_not_break_routes(create, name):
    experiment = create(["a", name])
    experiment.change_arm(name, payload="found")
    assert experiment.column("payload") == [None, "found"]
    assert experiment.select(eligible=[name])["arm"] == experiment.reward(1, arm=name)["arm"] == name
    assert [(entry["arm"], entry["eligible"]) for entry in experiment.log()] == [(name, [name])]


def test_similar_ids_are_separate_experiments(clocked, api, create):
    menu, *others = (create(id=id) for id in ("menu", "menu_underline", "Menu", "menu.csv", "select"))
    for experiment in (menu, *others):
        experiment.select()
    api.delete(menu.path)
    clocked.wait()
    refused(api.get(menu.path), "experiment_not_found")
    assert [len(experiment.log()) for experiment in others] == [1] * 4


def test_no_cache_can_serve_one_arm_to_everyone(api, create):
    path = f"{create().path}/select"
    refused(api.get(path), "method_not_allowed")
    assert ok(reply := api.post(path))
    assert reply.headers["cache-control"] == "no-store"


def test_shifting_traffic_does_not_name_the_wrong_winner(clocked, create):
    """History and a floor hold A at 90% of the traffic on day one, and B at 90% on day two."""
    experiment = create([*with_history(10**12, A=1), *with_history(10**6, B=0)])
    favour_the_least_tried = {"name": "ucb1", "c": 1e6, "min_probability": 0.1}
    days = [(greedy(0.2), {"A": 0.20, "B": 0.21}), (favour_the_least_tried, {"A": 0.05, "B": 0.06})]
    for (policy, rates), share_of_a in zip(days, (0.9, 0.1), strict=True):
        assert experiment.change(policy=policy)["arms"][0]["probability"] == pytest.approx(share_of_a)
        for _ in range(4):
            experiment.run(500, rates)
            assert experiment.read("/report")["winner"] != "A"
        clocked.wait(86_400)

    log = experiment.log()
    a, b = ([entry["reward"] for entry in log if entry["arm"] == arm] for arm in "AB")
    assert sum(a) / len(a) > sum(b) / len(b) + 0.08  # the pooled means mislead
    a, b = experiment.read("/report")["arms"]
    assert a["value"] == pytest.approx(b["value"] - 0.01, abs=0.02)
