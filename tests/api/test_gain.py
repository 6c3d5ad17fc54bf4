"""What an experiment has earned, and what is at stake."""

from unittest.mock import Mock

import pytest

from polyarm.storage import sums
from tests.api.driver import REVENUE, UNCOUNTED, greedy, ok, refused, with_history

RATES = {"a": 0.2, "b": 0.6}


@pytest.fixture
def earning(create):
    """Makes an experiment that shows `b` nine times in ten."""

    def make(count=2000, **fields):
        experiment = create(with_history(10**6, **RATES), **{"policy": greedy(0.2)} | fields)
        experiment.run(count, RATES)
        return experiment

    return make


def earned(experiment):
    return sum(filter(None, experiment.log("reward")))


@pytest.mark.parametrize("reward", [{}, UNCOUNTED, REVENUE], ids=["clicks", "uncounted", "revenue"])
@pytest.mark.parametrize(("versus", "rate"), [(None, 0.4), ("a", 0.2), ("b", 0.6)])
def test_the_gain_is_what_was_earned_beyond_the_alternative(earning, reward, versus, rate):
    experiment = earning(reward=reward)
    report = experiment.read(f"/report?versus={versus or ''}")
    gain, truth = report["gain"], earned(experiment) - 2000 * rate
    assert gain["versus"] == versus
    assert gain["low"] < truth < gain["high"] < gain["low"] + 700
    assert gain["total"] == pytest.approx(truth, abs=100)
    assert gain["relative"] == pytest.approx(gain["total"] / (earned(experiment) - gain["total"]))
    assert "has earned about" in report["summary"]


@pytest.mark.parametrize("query", ["", "?versus=a"])
def test_clicks_that_come_before_the_silences_do_not_move_it(clocked, create, query):
    experiment = create(with_history(10**6, **RATES), policy=greedy(0.2))
    decisions = experiment.select_many(2000)
    experiment.reward_many(decisions[::3], [1] * 2000)
    early = experiment.read(f"/report{query}")["gain"]
    clocked.wait(3601)
    assert early["low"] < 0 < early["high"]
    assert experiment.read(f"/report{query}")["gain"] == pytest.approx(early, abs=0.1)


def test_an_arm_that_is_removed_still_counts(earning):
    experiment = earning()
    before = experiment.read("/report")["gain"]["total"]
    experiment.change_arm("a", active=False)
    experiment.remove_arm("a")
    assert experiment.read("/report")["gain"]["total"] == pytest.approx(before)


def test_pinned_traffic_and_traffic_without_the_arm_add_nothing(earning):
    experiment = earning()
    before = [experiment.read(f"/report?versus={arm}")["gain"]["total"] for arm in ("", "a")]
    experiment.run(500, RATES, eligible=["b"])
    experiment.change(pinned_arm="b")
    experiment.run(500, RATES)
    after = [experiment.read(f"/report?versus={arm}")["gain"]["total"] for arm in ("", "a")]
    assert after == pytest.approx(before)


def test_the_summary_says_what_would_make_it_known(earning):
    for experiment, advice in (
        (earning(20), "needs more rewards"),
        (earning(policy=greedy()), "min_probability"),
    ):
        report = experiment.read("/report")
        assert report["gain"] is None
        assert advice in report["summary"]
    refused(experiment.http.get(f"{experiment.path}/report?versus=z"), "unknown_arm")


def test_gains_add_up_where_each_alone_is_unknown(api, earning, fresh_id):
    experiments = [earning(50, id=f"{fresh_id}-{n}", seed=n) for n in range(20)]
    earning(policy=greedy(), id=f"{fresh_id}-starved")
    assert experiments[0].read("/report")["gain"] is None
    total = ok(api.get(f"/gain?q={fresh_id}"))
    assert (total["versus"], total["experiments"], total["left_out"]) == (None, 21, 1)
    assert 0 < total["low"] < sum(map(earned, experiments)) - 1000 * 0.4 < total["high"]
    experiments[0].run(1000, RATES)
    assert ok(api.get(f"/gain?q={fresh_id}"))["total"] > total["total"] + 100
    assert ok(api.get(f"/gain?q={fresh_id}&versus=a"))["total"] > 500


def test_a_sum_against_a_rare_arm_keeps_the_experiments_that_drew_it(api, earning, fresh_id):
    experiments = [earning(100, id=f"{fresh_id}-{n}", seed=n, policy=greedy(0.05)) for n in range(20)]
    total = ok(api.get(f"/gain?q={fresh_id}&versus=a"))
    assert total["left_out"] == 0
    assert total["low"] < sum(map(earned, experiments)) - 2000 * RATES["a"] < total["high"]


def test_a_total_reads_small_experiments_together_and_unused_ones_not_at_all(
    api, create, earning, fresh_id, monkeypatch
):
    used = [earning(count, id=f"{fresh_id}-{count}") for count in (300, 400, 500, 600)]
    create(id=f"{fresh_id}-unused")
    expected = sum(experiment.read("/report")["gain"]["total"] for experiment in used)
    monkeypatch.setattr("polyarm.results.gain.FEW_DECISIONS", 500)
    monkeypatch.setattr(sums, "load", load := Mock(wraps=sums.load))

    total = ok(api.get(f"/gain?q={fresh_id}"))

    assert (total["total"], total["experiments"], total["left_out"]) == (pytest.approx(expected), 5, 0)
    assert [len(call.args[1]) for call in load.call_args_list] == [3, 1]


def test_different_ranges_do_not_add_up(api, create, fresh_id):
    assert ok(api.get(f"/gain?q={fresh_id}")).items() >= {"total": None, "experiments": 0}.items()
    create(id=f"{fresh_id}-clicks")
    create(id=f"{fresh_id}-revenue", reward=REVENUE)
    refused(api.get(f"/gain?q={fresh_id}"), "mixed_ranges", "0 to 1")


def test_between_close_arms_little_is_at_stake(create):
    experiment = create(policy=greedy(1))
    experiment.run(8000, {"a": 0.5, "b": 0.505})
    report = experiment.read("/report")
    assert (report["winner"], report["leader"]) == (None, "b")
    assert 0.01 < report["risk"] < 0.05
    assert 'Little is at stake: shipping "b" now would cost at most' in report["summary"]


def test_a_winner_risks_nothing_and_an_untried_rival_leaves_the_risk_unknown(create):
    experiment = create(policy=greedy(1))
    experiment.run(400, RATES)
    assert experiment.read("/report").items() >= {"winner": "b", "leader": "b", "risk": 0}.items()
    experiment.add_arm("c")
    assert experiment.read("/report").items() >= {"winner": None, "leader": "b", "risk": None}.items()


@pytest.mark.parametrize("others", [1, 40])
def test_an_arm_that_was_on_offer_but_starved_gives_no_gain(create, others):
    experiment = create([*with_history(a=0.5), *range(others), *with_history(b=0.1)], policy=greedy())
    experiment.run(1000, {"a": 0.5}, eligible=["a", "b"])
    assert experiment.read("/report?versus=b")["gain"] is None


def test_pinned_traffic_does_not_dilute_the_relative_gain(earning):
    experiment = earning()
    before = experiment.read("/report")["gain"]["relative"]
    experiment.change(pinned_arm="b")
    experiment.run(2000, RATES)
    assert experiment.read("/report")["gain"]["relative"] == pytest.approx(before)
