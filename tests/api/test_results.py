"""The report and the timeline."""

from datetime import datetime
from statistics import fmean

import pytest

from tests.api.driver import UNBOUNDED, UNCOUNTED, greedy, with_history

CLEAR = {"a": 0.2, "b": 0.8}


@pytest.fixture
def split(create):
    """An experiment that splits its traffic evenly."""
    return create(policy=greedy(1), reward={"window_seconds": 60})


def winner(experiment):
    return experiment.read("/report")["winner"]


def values(experiment):
    return [arm["value"] for arm in experiment.read("/report")["arms"]]


def clicks_on(arm, decisions):
    return [decision["arm"] == arm for decision in decisions]


class TestReport:
    def test_nothing_is_known_at_first_whatever_the_history(self, create):
        report = create(with_history(10_000, a=0.1, b=0.9)).read("/report")
        assert "No decisions yet" in report.pop("summary")
        unknown = {"value": None, "low": None, "high": None}
        assert report == {
            **dict.fromkeys(["winner", "leader", "risk", "gain", "context"]),
            "arms": [{"name": name, **unknown} for name in "ab"],
            "changes": [],
            "metrics": {},
            **dict.fromkeys(["decisions_needed", "seconds_needed", "lists"]),
            "findings": "No decisions yet. Send traffic to select, and report its rewards.",
            "outlook": "",
        }

    def test_a_clear_winner_is_named(self, split):
        split.run(400, CLEAR)
        report = split.read("/report")
        assert report["winner"] == "b"
        assert '"b"' in report["summary"]
        for arm in report["arms"]:
            assert arm["low"] < CLEAR[arm["name"]] < arm["high"]
            assert arm["value"] == pytest.approx(CLEAR[arm["name"]], abs=0.03)
        assert split.read("/report") == report

    def test_equal_arms_have_no_winner(self, split):
        split.run(400, {"a": 0.5, "b": 0.5})
        assert winner(split) is None

    def test_clicks_that_come_sooner_do_not_win(self, clocked, split):
        decisions = split.select_many(400)
        quick, slow = ([d for d in decisions if d["arm"] == arm][::2] for arm in "ab")
        split.reward_many(quick, [1] * 400)
        clocked.wait(50)
        assert winner(split) is None
        assert "pending" in split.read("/report")["summary"]
        split.reward_many(slow, [1] * 400)
        clocked.wait(11)
        assert (winner(split), values(split)) == (None, pytest.approx([0.5, 0.5], abs=0.03))

    def test_late_and_replaced_rewards_correct_it(self, clocked, split):
        decisions = split.select_many(300)
        clocked.wait(61)
        assert (winner(split), values(split)) == (None, [None, None])
        split.reward_many(decisions, clicks_on("a", decisions))
        assert (winner(split), values(split)) == ("a", pytest.approx([1, 0]))
        split.reward_many(decisions, clicks_on("b", decisions), replace=True)
        assert (winner(split), values(split)) == ("b", pytest.approx([0, 1]))
        split.reward_many(decisions, [0.3] * 300, replace=True)
        assert (winner(split), values(split)) == (None, pytest.approx([0.3, 0.3]))

    def test_a_reward_weighs_more_the_less_likely_its_draw_was(self, create):
        bystanders = range(40)  # they make the period long enough
        experiment = create([*with_history(10**6, a=1, b=0), *bystanders], policy=greedy(0.2))
        experiment.run(160, {"a": 1, "b": 1}, eligible=["a", "b"])
        experiment.change(policy=greedy(1, follow_changes=False))
        experiment.run(240, {"a": 0, "b": 0}, eligible=["a", "b"])
        assert len(experiment.periods("selections")) == 1
        shown = [entry for entry in experiment.log() if entry["arm"] == "a"]
        expected = fmean([entry["reward"] for entry in shown], [1 / entry["probability"] for entry in shown])
        assert values(experiment)[0] == pytest.approx(expected)

    def test_only_draws_with_a_choice_are_compared(self, create):
        experiment = create("abc", policy=greedy(1), reward=UNCOUNTED)
        experiment.run(450, {**CLEAR, "c": 0.2})
        before = experiment.read("/report")
        assert before["winner"] == "b"

        experiment.run(300, {"a": 1}, eligible=["a"])
        experiment.batch("reward", [{"arm": "a", "reward": 1}] * 100)
        experiment.change(pinned_arm="a")
        experiment.run(300, {"a": 1})
        experiment.change(pinned_arm=None)

        assert experiment.arm("a", "q") > experiment.arm("b", "q")
        after = experiment.read("/report")
        assert (after["winner"], after["arms"]) == ("b", [pytest.approx(arm) for arm in before["arms"]])

    def test_an_added_arm_is_compared_only_over_its_own_time(self, split):
        split.run(400, {"a": 0.1, "b": 0.1})
        split.add_arm("c")
        split.run(450, dict.fromkeys("abc", 0.9))
        a, _, c = values(split)
        assert (winner(split), c) == (None, pytest.approx(a, abs=0.05))

    def test_a_winner_beats_every_active_arm(self, split):
        split.run(400, CLEAR)
        split.add_arm("c")
        assert winner(split) is None
        split.change_arm("c", active=False)
        assert winner(split) == "b"


def spans(experiment, since):
    """Each period's start and end, in seconds."""
    return [
        [round((datetime.fromisoformat(period[edge]) - since).total_seconds()) for edge in ("start", "end")]
        for period in experiment.read("/timeline")["periods"]
    ]


class TestTimeline:
    def test_it_starts_empty(self, create):
        assert create().read("/timeline") == {"periods": []}

    def test_periods_hold_ten_decisions_an_arm_then_a_tenth_of_all_before(self, split):
        split.select_many(267)
        assert list(map(sum, split.periods("selections"))) == [*[20] * 11, 22, 24, 1]

    def test_a_period_ends_when_the_served_arms_change(self, split):
        changes = [
            lambda: split.add_arm("c"),
            lambda: split.change_arm("c", active=False),
            lambda: split.change(pinned_arm="a"),
            lambda: split.change(pinned_arm=None),
            lambda: split.change(description="These three change nothing that is served", pinned_arm=None),
            lambda: split.change_arm("a", active=True, payload=1),
            lambda: split.add_arm("d", active=False),
        ]
        split.select()
        for change in changes:
            change()
            split.select()
        assert list(map(sum, split.periods("selections"))) == [1, 1, 1, 1, 4]

    def test_a_period_ends_after_an_hour(self, clocked, split):
        split.select_many(4000)  # so that a period has room for 400
        split.change(pinned_arm="a")
        began = clocked.now
        for _ in range(130):
            split.select()
            clocked.wait(29)
        assert spans(split, since=began)[-2:] == [[0, 3596], [3625, 3741]]
        assert list(map(sum, split.periods("selections")))[-2:] == [125, 5]

    @pytest.mark.parametrize("minutes", [1, 3, 50])
    def test_a_period_ends_with_its_last_decision_so_a_pause_shows(self, clocked, split, minutes):
        began = clocked.now
        for seconds in (1, 1, 60 * minutes, 1, 7200):
            split.select()
            clocked.wait(seconds)
        assert spans(split, since=began) == [[0, 2], [2 + 60 * minutes, 3 + 60 * minutes]]

    def test_slow_traffic_is_not_taken_for_pauses(self, clocked, split):
        for _ in range(12):
            split.select()
            clocked.wait(240)
        assert list(map(sum, split.periods("selections"))) == [1, 1, 10]

    def test_a_reward_belongs_to_the_period_of_its_decision(self, clocked, split):
        early = split.select_many(4, eligible=["a"])
        split.reward(1, early[0])
        assert (split.periods("pending"), split.periods("value")) == ([[3, 0]], [[0.25, None]])
        clocked.wait(4000)
        split.play("b", 1)
        split.reward(1, early[1])
        assert split.periods("value") == [[0.5, None], [None, 1]]
        split.reward(0.5, early[0], replace=True)
        assert split.periods("value") == [[0.375, None], [None, 1]]
        assert (split.periods("selections"), split.periods("pending")) == ([[4, 0], [0, 1]], [[0, 0]] * 2)

    def test_silence_has_no_value_without_a_default(self, create):
        experiment = create(reward=UNBOUNDED)
        experiment.batch("select", [{"eligible": [arm]} for arm in "aab"])
        experiment.reward(-3, arm="a")
        assert experiment.periods("value") == [[-3, None]]


def test_a_long_timeline_shows_neighbouring_periods_as_one(create):
    experiment = create(list(range(1000)))
    for turn in range(60):  # each change of the active arms starts a period
        experiment.select()
        experiment.change_arm("0", active=turn % 2 == 1)
    periods = experiment.read("/timeline")["periods"]
    assert [sum(arm["selections"] for arm in period["arms"]) for period in periods] == [2] * 30
    times = experiment.log("decided_at")
    assert [(period["start"], period["end"]) for period in periods] == list(
        zip(times[::2], times[1::2], strict=True)
    )
