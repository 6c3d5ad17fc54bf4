"""Evaluations of made-up logs, whose true values are known."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from polyarm import CannotTellError, PolyarmError, Rules, evaluate
from polyarm.files.log import LogRow

RATES = {"ios": {"a": 0.1, "b": 0.5, "c": 0.2}, "android": {"a": 0.4, "b": 0.1, "c": 0.2}}
CHANCES = {"a": 0.6, "b": 0.25, "c": 0.15}
BEST = [{"when": {"device": "ios"}, "arm": "b"}, {"arm": "a"}]
START = datetime(2030, 1, 1, tzinfo=UTC)


def log(size=4000, chances=CHANCES, seed=1, pays=1.0, **fields):
    random, rows = Random(seed), []
    for number in range(size):
        device = random.choice(["ios", "android"])
        [arm] = random.choices(list(chances), list(chances.values()))
        reward = pays * (random.random() < RATES[device][arm])
        context, time = {"device": device}, START + timedelta(seconds=number)
        rows.append(LogRow(arm, chances[arm], reward, context=context, decided_at=time, **fields))
    return rows


def always(arm):
    return lambda _: arm


def without_zeros(rows, outcome):
    reward = 0 if outcome == "defaulted" else None
    return [row if row.reward else replace(row, outcome=outcome, reward=reward) for row in rows]


def with_probability(probability):
    return [replace(row, probability=probability) for row in log()]


def figures(evaluation):
    return evaluation.value, evaluation.low, evaluation.high, evaluation.effective_size


def test_the_figures_of_a_log_that_can_be_worked_by_hand():
    # Weights of 2 on 100 rows that earn 1, and of 4 on 100 that earn 0: the value is 200/600.
    # The size is 600²/2,000, the variance (2/9)/180, and z² is 9.22.
    rows = [LogRow("b", 0.5, 1), LogRow("a", 0.5, 1), LogRow("b", 0.25, 0), *[LogRow("a", 0.75, 0)] * 3] * 100
    found = evaluate(rows, always("b"))
    assert figures(found) == pytest.approx((1 / 3, 0.2178, 0.4585, 180), abs=1e-4)
    assert (found.decisions, found.logged_value, found.notes) == (600, pytest.approx(1 / 3), [])


@pytest.mark.parametrize(
    ("policy", "truth"),
    [
        (always("c"), 0.2),
        (Rules(BEST), 0.45),
        (lambda context: "a" if context["device"] == "ios" else "b", 0.1),
        (lambda _: {"b": 0.5, "c": 0.5}, 0.25),
        (lambda context: "b" if context["device"] == "ios" else None, 0.5),
    ],
)
def test_any_function_is_a_policy(policy, truth):
    found = evaluate(iter(log()), policy)
    assert found.low < truth < found.high < found.low + 0.17


@pytest.mark.parametrize("pays", [1, 80, -80])
def test_intervals_seldom_miss(pays):
    found = [evaluate(log(800, seed=seed, pays=pays), Rules(BEST)) for seed in range(40)]
    assert sum(not each.low < 0.45 * pays < each.high for each in found) <= 2


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ([LogRow("b", 1, 1, eligible=["b"]), LogRow("a", 1, 0, eligible=["a"])], "one arm to choose from"),
        ([LogRow("a", 0.5, 1, eligible=["a", "c"])], "no eligible arm"),
        ([LogRow("b", None, 1)], "never drawn"),
        ([LogRow("b", 0.5, 0, position=2)], "below the top"),
    ],
)
def test_rows_that_say_nothing_change_nothing(rows, note):
    found = evaluate(rows * 1000 + log(position=1) + rows * 1000, always("b"))
    assert figures(found) == figures(evaluate(log(), always("b")))
    assert f"{2000 * len(rows):,}" in found.notes[0]
    assert note in found.notes[0]
    with pytest.raises(CannotTellError, match=note):
        evaluate(rows, always("b"))


def test_a_rule_whose_arm_is_not_eligible_gives_way():
    rows = log() + log(chances={"a": 0.5, "c": 0.5}, eligible=["a", "c"])
    found = evaluate(rows, Rules(BEST))
    assert found.low < (0.45 + 0.25) / 2 < found.high
    assert found.decisions == 8000


def test_open_windows_are_left_out_when_enough_have_closed():
    closed = without_zeros(log(), "defaulted")
    found = evaluate(closed + without_zeros(log(pays=0), "pending"), always("b"))
    assert figures(found) == figures(evaluate(closed, always("b")))
    assert "newest 4,000" in found.notes[0]


@pytest.mark.parametrize(("pays", "options"), [(1, {}), (30, {"default": 0})])
def test_in_a_young_log_silence_counts_as_the_default(pays, options):
    found = evaluate(without_zeros(log(pays=pays), "pending"), always("b"), **options)
    assert figures(found) == pytest.approx(figures(evaluate(log(pays=pays), always("b"))))
    assert "so far" in found.notes[0]


def test_one_lost_reward_does_not_cost_the_rest_of_the_log():
    rows = log(pays=30)
    rows[2500] = replace(rows[2500], outcome="pending", reward=None)
    assert evaluate(rows, always("b")).decisions == 3999


@pytest.mark.parametrize(("outcome", "options"), [("expired", {}), ("pending", {"default": None})])
def test_with_a_null_default_only_ratings_count(outcome, options):
    # Those who see b rate more often, which is no gap in the log.
    assert evaluate(without_zeros(log(pays=4), outcome), always("b"), **options).value == pytest.approx(4)


def test_an_arm_that_was_added_later_is_judged_from_then_on():
    found = evaluate(log(chances={"a": 0.5, "c": 0.5}) + log(), Rules(BEST))
    assert found.low < 0.45 < found.high
    assert "when 'b' was first drawn" in found.notes[0]


@pytest.mark.parametrize(
    ("rows", "why"),
    [
        (list, "no decisions"),
        (lambda: log(300), "100 are needed"),
        (lambda: with_probability(None), "probability is blank"),
        (lambda: log(300) + with_probability(None), "100 are needed.*4,000 whose probability is blank"),
        (lambda: with_probability(0.0025), "so the probabilities are wrong"),
        (lambda: with_probability(0.01)[:200], "so the probabilities are wrong"),
        (lambda: with_probability(1), "Either the probabilities are wrong"),
        (lambda: log(pays=0), "earned anything"),
        (lambda: log() + log(chances={"a": 1}), r"next to no chance.*'b', last drawn at 2030-01-01T01:06"),
        (lambda: [*log(), LogRow("b", 0.25, 5000)], r"about 1\.\d large rewards"),
        (lambda: [*log(), LogRow("b", 1e-300, 1)], "100 are needed"),
        (lambda: log(chances={"a": 0.5, "c": 0.5}), "never shows the arm 'b'; there are only 'a', 'c'"),
        (lambda: without_zeros(log(pays=4), "pending"), "--default"),
    ],
)
def test_a_refusal_says_why(rows, why):
    with pytest.raises(CannotTellError, match=why):
        evaluate(rows(), always("b"))


def test_conditions():
    rules = Rules(
        [
            {"when": {"tags": "vip", "new": False}, "arm": "tag"},
            {"when": {"country": ["de", "at"]}, "arm": "any"},
            {"when": {"cart": {"at_least": 50, "below": 100}}, "arm": "range"},
            {"when": {"cart": None}, "arm": "absent"},
            {"arm": 7},
        ]
    )
    contexts = [{"tags": ["x", "vip"], "new": False}, {"country": "at"}, {"cart": 50}, {}, {"cart": 100}]
    assert [next(rules(context)) for context in contexts] == ["tag", "any", "range", "absent", "7"]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"when": {"devcie": "ios"}, "arm": "b"}, "rule 1: no context has the field 'devcie'.*mean 'device'"),
        ({"when": {"device": "iOS"}, "arm": "b"}, "never 'iOS'; did you mean 'ios'"),
        ({"when": {"device": ["ios", "andriod"]}, "arm": "b"}, "did you mean 'android'"),
        ({"when": {"device": {"below": 3}}, "arm": "b"}, "never a number"),
        ({"when": {"device": "ios"}, "arm": "B"}, "never shows the arm 'B'; did you mean 'b'"),
        ({"if": {"device": "ios"}, "arm": "b"}, "rule 1, 'if': Extra"),
        ({"when": {"device": {"not": "ios"}}, "arm": "b"}, "'device': must be a value"),
        ({"when": {}}, "'arm': Field required"),
    ],
)
def test_a_slip_in_the_rules_is_named(rule, message):
    with pytest.raises(PolyarmError, match=message):
        evaluate(log(1000), Rules([rule, {"arm": "a"}]))


def test_a_field_that_comes_only_later_is_no_slip():
    rows = [replace(row, context=None) for row in log()] + log()
    assert evaluate(rows, Rules([{"when": {"device": None}, "arm": "c"}, {"arm": "a"}])).notes == []


def test_a_value_that_simply_never_came_is_noted():
    found = evaluate(log(), Rules([{"when": {"device": "tv"}, "arm": "c"}, *BEST]))
    assert found.notes == ["Rule 1: no decision has 'device' as 'tv'."]
