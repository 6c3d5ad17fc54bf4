import tracemalloc
from dataclasses import astuple, replace

import numpy as np
import pytest

from polyarm.simulator import SlotArm
from polyarm.simulator.agenda import Agenda
from polyarm.simulator.offline import WaitingExperiments, run_offline
from polyarm.simulator.results import margin
from polyarm.simulator.scenarios import CLICKS, DRIFT, SLOTS, TESTBED, TrafficPattern, with_rates
from polyarm.simulator.world import World
from polyarm.stats.arm_stats import ArmStats

pytestmark = pytest.mark.filterwarnings("error")


def simulate(scenario, name="epsilon_greedy", experiments=None, **settings):
    return run_offline(scenario, scenario.define({"name": name, **settings}), 0, experiments=experiments)


@pytest.mark.parametrize(
    ("scenario", "policy", "expected"),
    [
        (SLOTS, {}, (0.835, 0.867, 0.93)),
        (SLOTS, {"name": "ucb1"}, (0.816, 0.859, 0.91)),
        (TESTBED, {"epsilon": 0}, (1.04, 1.05, 0.37)),
        (TESTBED, {"epsilon": 0.1}, (1.31, 1.37, 0.80)),
        (TESTBED, {"epsilon": 0, "initial_value": 5, "step_size": 0.1}, (1.30, 1.51, 0.86)),
    ],
)
def test_the_textbook_figures(scenario, policy, expected):
    result = simulate(replace(scenario, runs=2000), **policy)
    measured = result.mean_reward, result.final_reward, result.final_optimal_share
    for by_run, figure in zip(measured, expected, strict=True):
        assert by_run.mean() == pytest.approx(figure, abs=1.5 * margin(by_run) + 0.005)


def test_a_step_size_follows_drift():
    scenario = replace(DRIFT, runs=100, steps=5000, refresh_every=5)
    assert simulate(scenario, step_size=0.1).clearly_beats(simulate(scenario))


@pytest.mark.parametrize(("steps", "refresh_every"), [(1, 1), (100, 1), (100, 7), (100, 500), (2500, 1)])
def test_the_score_of_a_known_game(steps, refresh_every):
    """One arm always pays and one never does, so every unpaid step is one of regret."""
    scenario = with_rates("sure", [0, 1], runs=400, steps=steps, refresh_every=refresh_every)
    result = simulate(scenario, epsilon=1)
    assert result.regret == pytest.approx(steps * (1 - result.mean_reward))
    assert result.final_optimal_share == pytest.approx(result.final_reward)
    assert result.final_reward.mean() == pytest.approx(0.5, abs=0.06)
    assert (result.steps[-1], result.regret_curve[-1]) == pytest.approx((steps, result.regret.mean()))
    assert result.reward_curve.mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("policy", [{}, {"name": "med"}, {"name": "med", "half_life_seconds": 50}])
@pytest.mark.parametrize("refresh_every", [1, 20])
def test_instant_outcomes_need_no_waiting(policy, refresh_every):
    class Instant(WaitingExperiments):
        def delays(self, cells, rewards):
            return np.zeros(rewards.shape)

    scenario = replace(TESTBED, runs=20, steps=200, refresh_every=refresh_every)
    waited = simulate(scenario, experiments=Instant, **policy)
    assert waited.regret == pytest.approx(simulate(scenario, **policy).regret)


@pytest.mark.parametrize("only_successes", [True, False])
def test_late_rewards_and_closed_windows_count_as_they_would_one_by_one(only_successes):
    traffic = TrafficPattern(delay=20, window=25, only_successes=only_successes)
    scenario = replace(SLOTS, runs=3, steps=400, refresh_every=4, traffic=traffic)
    log = []

    class Logged(WaitingExperiments):
        def report(self, now, cells, rewards, chances):
            self.drawn = super().delays(cells, rewards)
            log.extend(zip(cells.flat, [now] * cells.size, rewards.flat, self.drawn.flat, strict=True))
            super().report(now, cells, rewards, chances)

        def delays(self, cells, rewards):
            return self.drawn

    group = Logged(scenario.define({"name": "med", "half_life_seconds": 100}), World(scenario, 3, [0]))
    for _ in range(80):
        group.step(4)

    cell, decided_at, reward, delay = np.array(log).T
    arrived, closed = decided_at + delay <= 320, decided_at + 25 <= 320
    counted = arrived | (closed & only_successes)
    assert (arrived & (delay > 25)).any()
    for each in np.unique(cell):
        arm = ArmStats(*(values.T.flat[int(each)] for values in astuple(group.aggregates.stats)))
        mine = cell == each
        values, weights = (reward * arrived)[mine & counted], 0.5 ** (-decided_at[mine & counted] / 100)
        assert (arm.n, arm.pending) == (len(values), (mine & ~arrived & ~closed).sum())
        assert (arm.q, arm.mean) == pytest.approx((values.mean(), np.average(values, weights=weights)))
    first_run = arrived & (cell % 3 == 0)
    assert group.aggregates.stats.log_delays[0].sum() == pytest.approx(np.log1p(delay[first_run]).sum())


def test_reporting_only_clicks_costs_little():
    scenario = replace(CLICKS, runs=200, steps=18_000, refresh_every=100)
    at_once = simulate(replace(scenario, traffic=TrafficPattern()), "med")
    assert simulate(scenario, "med").regret.mean() < 1.2 * at_once.regret.mean()


def test_a_new_best_arm_is_found_by_following_changes_or_by_a_half_life():
    def jump(values, done, steps, random):
        values[0] = 0.9 if done >= 2000 else 0.3

    scenario = with_rates("jump", [0.3, 0.7], runs=100, steps=4000, refresh_every=10, change=jump)
    assert simulate(scenario).final_optimal_share.mean() > 0.9
    assert simulate(scenario, follow_changes=False).final_optimal_share.mean() < 0.2
    assert simulate(scenario, follow_changes=False, half_life_seconds=200).final_optimal_share.mean() > 0.9


def test_thompson_seldom_gives_up_on_the_best_arm_of_a_shop():
    class Shop(SlotArm):
        def draw(self):
            return super().draw() * 50

    shop = with_rates(
        "shop", [0.02, 0.04], runs=300, steps=5000, refresh_every=10, arm=Shop, reward_range=(0, None)
    )
    assert (simulate(shop, "thompson").final_optimal_share < 0.1).mean() < 0.02


def test_memory_does_not_grow_with_the_steps():
    def peak(steps):
        tracemalloc.start()
        simulate(replace(TESTBED, steps=steps))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(1000) < 1.2 * peak(100)


def test_an_agenda_gives_each_event_once_when_it_is_due():
    random, agenda, added, taken = np.random.default_rng(0), Agenda(rows=1), [], []
    for now in range(200):
        added += (events := now + random.uniform(0, 50, (1, random.integers(9))))[0].tolist()
        agenda.add(events)
        taken += agenda.take_due(now)[0].tolist()
        assert taken == sorted(due for due in added if due <= now)
