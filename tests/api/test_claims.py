"""The estimates, the report and the ending say no more than the traffic supports."""

import heapq
from itertools import count
from random import Random

import pytest

from tests.api.driver import UNCOUNTED, greedy, name_of, ok, refused, repeats

MED, PROVE = {"name": "med"}, {"name": "med", "prove": True}
CLEAR = {"a": 0.2, "b": 0.6}


def summary_of(experiment):
    return experiment.read("/report")["summary"]


class LateClicks:
    """Sends visitors, and their clicks once those are due. `arms` has each one's rate and mean delay."""

    def __init__(self, clocked, experiment, arms):
        self.clocked, self.experiment, self.arms = clocked, experiment, arms
        self.random, self.seconds, self.unsent, self.order = Random(1), 0, [], count()

    def step(self, visitors, seconds):
        decisions = self.experiment.select_many(visitors)
        for decision in decisions:
            rate, delay = self.arms[decision["arm"]]
            if self.random.random() < rate:
                due = self.seconds + delay * self.random.expovariate()
                heapq.heappush(self.unsent, (due, next(self.order), decision))
        self.send_due()
        self.seconds += seconds
        self.clocked.wait(seconds)
        self.send_due()
        return decisions

    def send_due(self):
        due = []
        while self.unsent and self.unsent[0][0] <= self.seconds:
            due.append(heapq.heappop(self.unsent)[-1])
        self.experiment.reward_many(due, [1] * len(due))


class TestAContextThatSplitsTheVisitors:
    """Members prefer "b" and the others "a", which is the better arm for all: 10.4% against 8.4%."""

    @staticmethod
    def send(clocked, experiment, hours):
        random, rates = Random(1), {True: {"a": 0.2, "b": 0.3}, False: {"a": 0.08, "b": 0.03}}
        visitors = [{"context": {"member": number % 5 == 0}} for number in range(1000)]
        for _ in range(hours):
            experiment.visit(random, visitors, lambda visitor, arm: rates[visitor["context"]["member"]][arm])
            clocked.wait(3601)
            yield experiment.read("/report")

    @pytest.mark.parametrize("policy", [MED, *repeats({"name": "thompson"}, PROVE)], ids=name_of)
    def test_it_makes_no_false_winner(self, clocked, create, policy):
        experiment = create(policy=policy)
        for report in self.send(clocked, experiment, 15):
            assert report["winner"] != "b"
            assert (report["arms"][1]["low"] or 0) < 0.084
        experiment.change(end={"after_decisions": 1})
        clocked.wait()
        assert experiment.read()["pinned_arm"] == "a"

    @pytest.mark.parametrize(
        ("policy", "advice"), [({"name": "race"}, "switch to"), (MED, "Keep it running")]
    )
    def test_the_advice_is_true_of_the_policy(self, clocked, create, policy, advice):
        experiment = create(policy=greedy(1))
        *_, report = self.send(clocked, experiment, 8)
        assert "switch to" in report["summary"]
        experiment.change(policy=policy)
        assert advice in summary_of(experiment)


class TestLateRewards:
    def test_a_slow_arm_holds_back_the_verdict(self, clocked, create):
        experiment = create(end={"on_winner": True})
        traffic = LateClicks(clocked, experiment, {"a": (0.1, 0), "b": (0.12, 86_400)})
        for _ in range(48):
            traffic.step(500, 1800)
        report = experiment.read("/report")
        assert (report["winner"], report["changes"], experiment.read()["ended_at"]) == (None, [], None)
        assert report["summary"].startswith('The rewards of "b" come late')

    def test_where_all_are_late_the_summary_says_that_first(self, clocked, create):
        experiment = create(policy=greedy(1))
        decisions = experiment.select_many(1000)
        clocked.wait(6 * 3600)
        clicked = [each for each in decisions if each["arm"] == "b"][::2]
        experiment.reward_many(clicked, [1] * len(clicked))
        assert summary_of(experiment).startswith("Rewards come late, after about 6 hours")
        assert experiment.read("/report")["winner"] == "b"

    @pytest.mark.parametrize("window", [3600, *repeats(86_400)])
    def test_a_burst_of_mail_does_not_wipe_out_what_was_learned(self, clocked, create, window):
        experiment = create("abcd", reward={"window_seconds": window})
        arms = {arm: (0.06 if arm == "a" else 0.04, 4 * 3600) for arm in "abcd"}
        traffic = LateClicks(clocked, experiment, arms)
        for visitors, seconds in [(1000, 10)] * 10 + [(0, 3600)] * 12 + [(0, 10 * 3600)] * 6:
            traffic.step(visitors, seconds)
        second = [decision["arm"] for _ in range(20) for decision in traffic.step(1000, 10)]
        assert experiment.arm("a", "estimate")[0] == pytest.approx(0.06, abs=0.015)
        assert second.count("a") / len(second) == pytest.approx(0.925, abs=0.01)

    def test_one_click_on_a_burst_counts(self, clocked, create):
        experiment = create()
        clicked = experiment.select_many(6000)[0]
        experiment.reward(1, clicked)
        for seconds in 1, 60, 3600:
            clocked.wait(seconds)
            assert experiment.arm(clicked["arm"], "estimate") > (0,)

    def test_a_file_of_opens_gives_its_own_rate_at_once(self, clocked, create):
        experiment = create(policy=greedy(1), reward={"window_seconds": 86_400})
        sent = experiment.select_many(4000)
        clocked.wait(6 * 3600)
        opened = [mail for number, mail in enumerate(sent) if number * 37 % 100 < 26]
        experiment.reward_many(opened, [1] * len(opened))
        for seconds in 0, 1, 3600, 86_400:
            clocked.wait(seconds)
            assert experiment.column("estimate") == pytest.approx([0.26, 0.26], abs=0.02)


class TestMissingRewards:
    @pytest.mark.parametrize("reward", [{}, UNCOUNTED], ids=["clicks", "uncounted"])
    def test_with_none_at_all_nothing_is_claimed(self, clocked, create, reward):
        experiment = create(reward=reward)
        experiment.select_many(6000)
        clocked.wait(3601)
        report = experiment.read("/report")
        assert [report[field] for field in ("winner", "leader", "risk", "gain")] == [None] * 4
        assert [arm["value"] for arm in report["arms"]] == [None, None]
        assert report["summary"].endswith("has closed without a reward. Check that rewards are reported.")

    @pytest.mark.parametrize("reward", [{}, UNCOUNTED], ids=["clicks", "uncounted"])
    def test_the_summary_says_when_they_stop_and_not_once_they_are_back(self, clocked, create, reward):
        experiment = create(policy=greedy(1), reward=reward)
        experiment.run(1000, CLEAR)
        experiment.select_many(500)
        assert "stopped" not in summary_of(experiment)
        clocked.wait(3601)
        assert summary_of(experiment).startswith("Rewards have stopped")
        experiment.run(100, CLEAR)
        assert "stopped" not in summary_of(experiment)

    def test_a_pin_that_only_returning_visitors_see_kills_no_conversions(self, clocked, create):
        experiment, random = create(policy=greedy(1)), Random(1)
        visitors = [{"key": f"user-{number}"} for number in range(3000)]
        experiment.visit(random, visitors, lambda *_: 0.3)
        clocked.wait(3601)
        experiment.add_arm("c")
        experiment.change(pinned_arm="c")
        experiment.visit(random, visitors, lambda *_: 0.42)
        clocked.wait(3601)
        *others, pinned = experiment.column("estimate")
        assert min(others) - 0.01 <= pinned <= max(others) + 0.01
        assert experiment.read("/report")["arms"][2]["value"] is None


class TestTheGain:
    @staticmethod
    def gains(clocked, experiment, rounds):
        for _ in range(rounds):
            experiment.run(300, CLEAR)
            clocked.wait(60)
            yield experiment.read("/report")["gain"]

    def test_under_prove_it_goes_on_growing_past_the_verdict(self, clocked, create):
        experiment = create(policy=PROVE)
        *_, gain = gains = list(self.gains(clocked, experiment, 25))
        assert None not in gains
        assert experiment.read("/report")["winner"] == "b"
        assert 0 < gain["low"] < sum(experiment.log("reward")) - 7500 * 0.4 < gain["high"]
        assert gain["until"] is None

    @pytest.mark.parametrize("versus", ["", "a"])
    def test_without_a_floor_what_was_known_stays_in_the_total(self, api, clocked, create, versus):
        experiment = create(policy=greedy(0.2))
        list(self.gains(clocked, experiment, 4))
        known = experiment.read(f"/report?versus={versus}")["gain"]
        experiment.change(policy=greedy(0))
        clocked.wait(3600)
        list(self.gains(clocked, experiment, 10))
        report = experiment.read(f"/report?versus={versus}")
        assert report["gain"]["total"] == pytest.approx(known["total"])
        assert report["gain"]["until"] is not None
        assert "leaves out 3,000 decisions" in report["summary"]
        total = ok(api.get(f"/gain?q={experiment.id}&versus={versus}"))
        assert (total["total"], total["left_out"]) == (pytest.approx(known["total"]), 0)

    def test_of_ranked_lists_it_says_that_it_covers_the_first_position(self, clocked, create):
        experiment = create("abc", policy=greedy(0.5))
        for _ in range(3):
            lists = experiment.batch("rank", [{"count": 2}] * 300)
            shown = [decision for each in lists for decision in each["decisions"]]
            experiment.reward_many(shown, [decision["arm"] == "b" for decision in shown])
        report = experiment.read("/report")
        assert report["gain"]["first_position_only"]
        assert "In the first position, the experiment has earned" in report["summary"]


class TestEnding:
    def test_among_many_arms_it_pins_the_favourite_and_not_a_fluke(self, clocked, create):
        experiment, random = create(range(36), policy=MED, end={"after_decisions": 12_000}), Random(1)
        for _ in range(12):
            assert experiment.read()["ended_at"] is None
            experiment.visit(random, [{}] * 1000, lambda _, arm: 0.03 + int(arm) / 1000)
            clocked.wait(3601)
        pinned = experiment.read()["pinned_arm"]
        favourite = max(experiment.change(pinned_arm=None)["arms"], key=lambda arm: arm["probability"])
        assert pinned == favourite["name"]
        assert int(pinned) >= 24

    def test_a_pinned_winner_stays_one_when_the_loser_is_switched_off(self, create):
        experiment = create(policy=greedy(1))
        experiment.run(600, CLEAR)
        experiment.change(pinned_arm="b")
        experiment.change_arm("a", active=False)
        report = experiment.read("/report")
        assert report["winner"] == "b"
        assert report["summary"].startswith('"b" wins')
        assert "It is pinned" in report["summary"]

    @pytest.mark.parametrize(
        ("rates", "words"),
        [(CLEAR, "The experiment has ended"), ({"a": 0.5, "b": 0.5}, "ended without a winner")],
    )
    def test_afterwards_the_summary_says_that_it_is_over(self, clocked, create, rates, words):
        experiment = create(policy=greedy(1), end={"after_seconds": 60})
        experiment.run(600, rates)
        clocked.wait(61)
        assert words in summary_of(experiment)
        assert "unpin" not in summary_of(experiment)

    def test_a_new_end_is_refused_unless_it_unpins(self, clocked, create):
        experiment = create(end={"after_seconds": 60})
        clocked.wait(61)
        refused(
            experiment.try_change(end={"after_seconds": 600}), "invalid_request", "has ended", "pinned_arm"
        )
        assert experiment.change(end={"after_seconds": 600}, pinned_arm=None)["ended_at"] is None
        clocked.wait(600)
        assert experiment.read()["ended_at"] is not None
