"""The default policy, and the values that it acts on."""

import pytest

from tests.api.driver import UNBOUNDED, UNCOUNTED, greedy, with_history

ARMS = with_history(n=25, a=0.1, b=0.7, c=0.3, d=0.2)


@pytest.mark.parametrize(
    ("policy", "each_other_arm"),
    [
        (greedy(0), 0),
        (greedy(0.1), 0.025),
        (greedy(1), 0.25),
        (greedy(0.4, halve_after=100), 0.05),
        (greedy(0.4, halve_after=300), 0.075),
        (greedy(0, min_probability=0.1), 0.1),
        (greedy(0.2, min_probability=0.1), 0.1 + 0.6 * 0.05),
        (greedy(0, min_probability=0.9), 0.25),
    ],
    ids=repr,
)
def test_probabilities(create, policy, each_other_arm):
    expected = [each_other_arm, 1 - 3 * each_other_arm, each_other_arm, each_other_arm]
    assert create(ARMS, policy=policy).column("probability") == pytest.approx(expected)


def test_the_floor_is_shared_among_eligible_arms(create):
    decisions = create(ARMS, policy=greedy(min_probability=0.3)).select_many(50, eligible=["a", "c"])
    assert {d["arm"]: d["probability"] for d in decisions} == pytest.approx({"a": 0.3, "c": 0.7})


def test_epsilon_decays_with_counted_rewards_not_with_selects(create):
    experiment = create(policy=greedy(1, halve_after=10), reward=UNCOUNTED)
    decisions = experiment.select_many(30, eligible=["a"])
    experiment.reward_many(decisions, [1] * 10)
    assert experiment.column("probability") == pytest.approx([0.75, 0.25])
    experiment.reward_many(decisions, [1] * 30)
    assert experiment.column("probability") == pytest.approx([0.875, 0.125])


def test_equal_means_tie_whatever_order_they_came_in(create):
    experiment = create(policy=greedy())
    experiment.play("a", 1, 0, 0, 1, 0, 0, 1)
    experiment.play("b", 0, 0, 0, 0, 1, 1, 1)
    assert experiment.column("probability") == [0.5, 0.5]


def test_it_learns_the_best_arm(create):
    experiment = create("abc")
    for _ in range(10):
        experiment.run(50, {"a": 0.3, "b": 0.5, "c": 0.9})
    assert experiment.arm("c", "probability", "q") == (
        pytest.approx(0.9 + 0.1 / 3),
        pytest.approx(0.9, abs=0.02),
    )


def test_a_step_size_weighs_recent_rewards_more(create):
    experiment = create(policy=greedy(step_size=0.25), reward=UNBOUNDED)
    receipts = experiment.play("a", 8, 8, -4)
    assert [(r["n"], r["q"], r["estimate"]) for r in receipts] == [
        (1, 2, 2),
        (2, 3.5, 3.5),
        (3, 1.625, 1.625),
    ]


@pytest.mark.parametrize(("step_size", "after_one_reward"), [(None, 1), (0.25, 4)])
def test_an_initial_value_is_where_q_starts(create, step_size, after_one_reward):
    experiment = create(policy=greedy(initial_value=5, step_size=step_size), reward=UNBOUNDED)
    experiment.play("a", 1)
    experiment.add_arm("c")
    assert experiment.column("q") == experiment.column("estimate") == [after_one_reward, 5, 5]
    assert experiment.column("probability") == [0, 0.5, 0.5]


def test_history_takes_the_place_of_the_initial_value(create):
    arms = [*with_history(a=0.2), *with_history(n=0, b=0.2)]
    assert create(arms, policy=greedy(initial_value=1)).column("estimate") == [0.2, 1]


@pytest.mark.parametrize(("a", "b", "untried"), [(3, 5, 0), (-3, -5, -5), (3, -5, -5)])
def test_an_untried_arm_never_leads_by_default(create, a, b, untried):
    experiment = create([*with_history(a=a, b=b), "new"], policy=greedy(), reward=UNBOUNDED)
    assert experiment.arm("new", "q", "estimate", "probability") == (0, untried, 0)


def test_reporting_only_clicks_finds_the_better_arm_before_any_window_closes(clocked, create):
    experiment = create(policy=greedy())
    often, seldom = (experiment.select_many(count, eligible=[arm]) for arm, count in [("a", 200), ("b", 20)])
    clocked.wait(10)
    experiment.reward_many(often, [1] * 10)
    experiment.reward_many(seldom, [1] * 5)
    clocked.wait(300)
    assert experiment.column("q") == [1, 1]
    assert experiment.column("estimate") == pytest.approx([0.05, 0.25])
    assert experiment.select()["arm"] == "b"
