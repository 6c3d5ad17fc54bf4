"""What becomes of a decision that gets no reward."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.api.driver import Experiment
from tests.support.clocked import ClockedService
from tests.support.programs import wait_until
from tests.support.recount import assert_recount


def test_each_window_closes_at_its_own_time(clocked, api, create):
    experiment = create(["a"], reward={"min": -1, "default": -0.5, "window_seconds": 60})
    experiment.select()
    clocked.wait(30)
    experiment.select()
    clocked.wait(29.99)
    assert experiment.log("outcome") == ["pending", "pending"]
    clocked.wait(0.02)
    assert experiment.log("outcome") == ["defaulted", "pending"]
    clocked.wait(30)
    assert experiment.arm("a", "n", "q", "estimate", "pending") == (2, -0.5, -0.5, 0)
    assert [(e["reward"], e["rewarded_at"]) for e in assert_recount(api, experiment.id)] == [(-0.5, None)] * 2


def test_without_a_default_it_expires_uncounted(clocked, create):
    experiment = create(["a"], reward={"default": None, "window_seconds": 1})
    experiment.select()
    clocked.wait(2)
    assert experiment.arm("a", "n", "selections", "pending") == (0, 1, 0)
    assert [(entry["outcome"], entry["reward"]) for entry in experiment.log()] == [("expired", None)]


def test_closing_passes_over_rewarded_decisions_and_starts_again_after_a_lull(clocked, create):
    experiment = create(["a"], reward={"window_seconds": 10})
    for _ in range(2):
        experiment.reward(1, experiment.select_many(3)[1])
        clocked.wait(100)
    assert experiment.log("outcome") == ["defaulted", "rewarded", "defaulted"] * 2


@pytest.mark.parametrize(("default", "n", "q"), [(0, 2, 0.5), (None, 1, 1)])
def test_a_late_reward_counts_once(clocked, api, create, default, n, q):
    experiment = create(["a"], reward={"default": default, "window_seconds": 1})
    experiment.batch("select", [{"key": "k"}, {}])
    clocked.wait(2)
    for duplicate in (False, True):
        receipt = experiment.reward(1, key="k")
        assert (receipt["n"], receipt["q"], receipt["duplicate"]) == (n, q, duplicate)
    assert_recount(api, experiment.id, rewards={receipt["decision_id"]: 1})


def test_a_late_reward_equal_to_the_default_is_no_duplicate(clocked, create):
    experiment = create(reward={"window_seconds": 1})
    decision = experiment.select()
    clocked.wait(2)
    assert experiment.reward(0, decision).items() >= {"n": 1, "duplicate": False}.items()
    assert experiment.log("outcome") == ["rewarded"]


def test_a_shorter_window_applies_to_pending_decisions(clocked, create):
    experiment = create()
    for _ in range(2):
        experiment.select()
        clocked.wait(20)
    experiment.change(reward={"window_seconds": 30})
    clocked.wait()
    assert experiment.log("outcome") == ["defaulted", "pending"]
    clocked.wait(11)
    assert experiment.log("outcome") == ["defaulted", "defaulted"]


def test_a_longer_window_applies_to_pending_decisions_and_reopens_none(clocked, create):
    experiment = create(reward={"window_seconds": 30})
    for _ in range(2):
        experiment.select()
        clocked.wait(20)
    experiment.change(reward={"window_seconds": 100})
    clocked.wait(79)
    assert experiment.log("outcome") == ["defaulted", "pending"]
    clocked.wait(2)
    assert experiment.log("outcome") == ["defaulted", "defaulted"]


def test_a_clock_that_steps_back_disorders_nothing(clocked, api, create):
    experiment = create(["a"], policy={"name": "thompson", "half_life_seconds": 1})
    first = experiment.select()
    clocked.wait(-3000)
    try:
        experiment.reward_many([first, experiment.select()], [1, 0])
        assert experiment.column("estimate") == pytest.approx([0.5], abs=1e-3)
    finally:
        clocked.wait(3000)
    older, newer = assert_recount(api, experiment.id)
    assert older["decided_at"] < newer["decided_at"] < newer["rewarded_at"]


def test_windows_close_by_themselves_after_downtime(database_url, start_service):
    past = ClockedService(database_url)
    past.now = datetime.now(UTC) - timedelta(days=7)
    with past:
        ids = [Experiment.create(past.http, ["a"]).id for _ in range(3)]
        for id in ids:
            Experiment(past.http, id).select_many(450)
    http = start_service(database_url).http
    experiments = [Experiment(http, id) for id in ids]
    wait_until(lambda: all(e.column("pending") == [0] for e in experiments), "the windows to close")
    assert [experiment.column("n") for experiment in experiments] == [[450]] * 3
