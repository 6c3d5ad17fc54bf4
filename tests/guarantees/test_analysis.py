"""The work beside the writer: it is bounded, one replica does it, and its failures stay its own."""

import tracemalloc
from contextlib import closing
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import fmean

import pytest

from polyarm.counting.state import find_state
from polyarm.jobs import merge
from polyarm.learning import analysis
from polyarm.storage.database import Database
from tests.api.driver import REVENUE, Experiment, greedy
from tests.support.clocked import ClockedService
from tests.support.history import fill_hours
from tests.support.load import Load
from tests.support.programs import wait_until
from tests.support.recount import assert_recount


@pytest.fixture
def clocked(database_url):
    with ClockedService(database_url) as service:
        yield service


def in_need_of_analysis(http):
    """`a` is the better arm, but has the lower average."""
    experiment = Experiment.create(http, policy=greedy(1), seed=None)
    experiment.run(190, {"a": 0.9, "b": 0.5})
    experiment.change(pinned_arm="a")
    experiment.run(1000, {"a": 0.1})
    experiment.change(pinned_arm=None)
    return experiment


def is_corrected(experiment):
    a, b = experiment.column("estimate")
    return a > b


def test_every_replica_uses_the_result(start_service, database_url):
    first, second = (start_service(database_url) for _ in range(2))
    experiment = in_need_of_analysis(first.http)
    wait_until(lambda: is_corrected(experiment), "the analysis")
    first.kill()
    assert is_corrected(Experiment(second.http, experiment.id))


def test_a_failed_analysis_stops_nothing_and_is_tried_again_later(clocked, monkeypatch, caplog):
    analyse, attempts = analysis.analyse, []

    def failing(session, state):
        attempts.append(state.row.id)
        if state.row.id == attempts[0]:
            raise FloatingPointError
        return analyse(session, state)

    monkeypatch.setattr(analysis, "analyse", failing)
    unlucky = in_need_of_analysis(clocked.http)
    clocked.wait()
    other = in_need_of_analysis(clocked.http)
    with ClockedService(clocked.database_url) as replica:
        replica.wait()
    clocked.wait()
    assert attempts.count(unlucky.id) == 1
    assert f"The job analyse of {unlucky.id!r} failed" in caplog.text
    assert (is_corrected(unlucky), is_corrected(other)) == (False, True)
    assert unlucky.select()["arm"]

    monkeypatch.undo()
    clocked.wait(11)
    assert is_corrected(unlucky)


def test_a_recount_beside_traffic_survives_kill_9(shop, database_url):
    service = shop(database_url)
    experiment = Experiment(service.http, "shop")
    # The load earns far more than the old decisions, and an arm that is found to have changed forgets those.
    experiment.change(policy=experiment.read()["policy"] | {"follow_changes": False})
    old = experiment.select_many(20_000)
    with Load([service.url], "shop") as load:
        experiment.change(reward={"cap": 0.5})
        wait_until(lambda: "Recounting 'shop'" in service.log, "the recount")
        experiment.reward_many(old[::20], [1] * 1000)  # on both sides of where it has come to
        assert "being recounted" in experiment.read("/report")["summary"]
        service.kill()
        service.start()
        wait_until(lambda: "being recounted" not in experiment.read("/report")["summary"], "its end")
    log = assert_recount(service.http, "shop", load.decisions.values(), load.rewards)
    experiment.change(reward={"window_seconds": 1})
    wait_until(lambda: not any(experiment.column("pending")), "the windows to close")
    with closing(Database(database_url)) as database, database.reading() as session:
        means = [stats.mean for stats in find_state(session, "shop").live.stats.values()]
    capped = [[min(entry["reward"] or 0, 0.5) for entry in log if entry["arm"] == arm] for arm in "abc"]
    assert means == pytest.approx([fmean(rewards) for rewards in capped])


def test_old_periods_are_merged_and_still_take_late_rewards(clocked, monkeypatch):
    monkeypatch.setattr(merge, "MOST_PERIODS", 30)
    experiment = Experiment.create(clocked.http, "abc", policy=greedy(1), reward=REVENUE, seed=None)
    began, made = clocked.now, []
    for hour in range(70):
        made += experiment.select_many(20, eligible=["a", "b"] if hour % 2 else None)
        clocked.wait(3700)
    periods = experiment.read("/timeline")["periods"]
    assert 15 < len(periods) <= 30
    for period, following in pairwise(periods):  # each ends with its last decision
        gap = datetime.fromisoformat(following["start"]) - datetime.fromisoformat(period["end"])
        assert timedelta(seconds=3699) <= gap <= timedelta(seconds=3700)
    assert datetime.fromisoformat(periods[0]["start"]) - began < timedelta(seconds=1)

    experiment.reward_many(made, [{"a": 1, "b": 3, "c": 2}[decision["arm"]] for decision in made])
    for _ in range(2):
        report = experiment.read("/report")
        assert (report["winner"], [arm["value"] for arm in report["arms"]]) == ("b", pytest.approx([1, 3, 2]))
        assert len(experiment.periods("value")) == len(periods)
        assert_recount(clocked.http, experiment.id)
        clocked.wait(61)


@pytest.mark.parametrize(("hours", "each_hour"), [(8760, 1), (120, 1000)], ids=["quiet", "busy"])
def test_a_report_on_a_thousand_arms_stays_small_however_long_they_have_run(clocked, hours, each_hour):
    experiment = Experiment.create(clocked.http, range(1000), seed=None)
    fill_hours(clocked.database_url, experiment.id, hours, each_hour)
    clocked.wait(3600 * hours)
    selections = [sum(arms) for arms in experiment.periods("selections")]
    assert sum(selections) == hours * each_hour
    tracemalloc.start()
    report = experiment.read("/report")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(report["arms"]) == 1000
    assert peak < 50e6
