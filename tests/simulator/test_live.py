import asyncio
from dataclasses import replace

import httpx
import numpy as np
import pytest

from polyarm import ApiError, AsyncClient, PolyarmError
from polyarm.simulator.live import LiveSimulation, experiment_seeds
from polyarm.simulator.offline import Experiments, WaitingExperiments, run_offline
from polyarm.simulator.scenarios import DRIFT, SLOTS, TESTBED, TrafficPattern
from polyarm.simulator.world import World
from polyarm.stats.draw import draw, seeded_uniform
from tests.api.driver import Experiment, repeats
from tests.support.clocked import ClockedService


def run_live(url, scenario, policies, transport=None):
    async def run():
        async with AsyncClient(url, transport=transport) as client:
            return await LiveSimulation(client).run(scenario, [scenario.define(each) for each in policies], 7)

    return asyncio.run(run())


def simulations_on(service):
    return service.http.get("/experiments", params={"q": "simulation-"}).json()["experiments"]


class DrawnAsInTheService(Experiments):
    def __init__(self, definition, world):
        super().__init__(definition, world)
        self.seeds = experiment_seeds(world)

    def choose(self, probabilities, decisions):
        numbers = range(self.world.done + 1, self.world.done + 1 + decisions)
        return draw(
            probabilities, np.array([[seeded_uniform(seed, n) for seed in self.seeds] for n in numbers])
        )


@pytest.mark.parametrize(
    "scenario", [SLOTS, replace(TESTBED, refresh_every=3), DRIFT], ids=lambda each: each.name
)
def test_the_service_and_the_offline_runner_make_the_same_choices(service, scenario):
    scenario = replace(scenario, runs=4, steps=40)
    policies = [{"name": name} for name in ("epsilon_greedy", "ucb1", "thompson", "med")]
    policies.append({"name": "epsilon_greedy", "step_size": 0.3, "initial_value": 1, "min_probability": 0.05})
    for policy, live in zip(policies, run_live(service.url, scenario, policies), strict=True):
        offline = run_offline(scenario, scenario.define(policy), 7, experiments=DrawnAsInTheService)
        assert live.regret.tolist() == offline.regret.tolist()
        assert live.reward_curve.tolist() == offline.reward_curve.tolist()
    assert simulations_on(service) == []


def test_they_agree_through_their_analyses(service):
    scenario = replace(SLOTS, runs=3, steps=200)
    policies = [{"name": "race"}, {"name": "med", "prove": True}]
    for policy, live in zip(policies, run_live(service.url, scenario, policies), strict=True):
        offline = run_offline(scenario, scenario.define(policy), 7, experiments=DrawnAsInTheService)
        assert live.regret.tolist() == offline.regret.tolist()
        assert live.final_optimal_share.max() >= 0.95


@pytest.mark.parametrize("only_successes", [True, *repeats(False)])
@pytest.mark.parametrize("half_life", [60, *repeats(None)])
def test_they_agree_on_delayed_and_late_rewards(new_database, only_successes, half_life):
    """The service is told each outcome when the offline runner hears of it, and must draw the same arms."""
    traffic = TrafficPattern(delay=15, window=20.5, only_successes=only_successes)
    scenario = replace(SLOTS, runs=1, steps=120, traffic=traffic)
    definition = scenario.define({"name": "thompson", "half_life_seconds": half_life})
    unsent = []

    class Mirrored(DrawnAsInTheService, WaitingExperiments):
        def delays(self, cells, rewards):
            [[delay]] = delays = np.ceil(super().delays(cells, rewards))
            decision = experiment.select()
            assert decision["arm"] == str(cells.item())
            unsent.append((self.now - 1 + delay, decision, rewards.item()))
            return delays

    with ClockedService(new_database("sqlite")) as clocked:
        offline = Mirrored(definition, World(scenario, 1, [3]))
        settings = definition.model_dump(include={"policy", "reward"})
        experiment = Experiment.create(clocked.http, "012", seed=offline.seeds[0], **settings)
        for _ in range(scenario.steps):
            offline.step(1)
            clocked.wait(1)
            for due, decision, reward in unsent:
                if due == offline.now:
                    experiment.reward(reward, decision)
            expected = offline.evidence(offline.now).estimate[0]
            assert experiment.column("estimate") == pytest.approx(expected, abs=1e-5)
        assert experiment.column("n") == offline.aggregates.stats.n[0].tolist()
    assert any(20.5 < due - made <= scenario.steps - made for made, (due, _, _) in enumerate(unsent))


def test_more_decisions_together_than_a_batch_holds(service):
    scenario = replace(SLOTS, runs=1, steps=2400, refresh_every=1200)
    [result] = run_live(service.url, scenario, [{"name": "epsilon_greedy", "epsilon": 0}])
    assert result.optimal_curve.tolist() == [pytest.approx(1 / 3, abs=0.05), 1]


class Failing(httpx.AsyncHTTPTransport):
    """Some requests reach the service, but their answers are replaced."""

    def __init__(self, fails, answer):
        super().__init__()
        self.fails, self.answer = fails, answer

    async def handle_async_request(self, request):
        response = await super().handle_async_request(request)
        await response.aread()
        return self.answer if self.fails(request) else response


def test_an_experiment_whose_creation_was_not_confirmed_is_removed(service):
    transport = Failing(lambda request: request.url.path == "/experiments", httpx.Response(504))
    with pytest.raises(PolyarmError, match="may have been applied"):
        run_live(service.url, replace(SLOTS, runs=6), [{"name": "med"}], transport)
    assert simulations_on(service) == []


def test_a_refused_item_ends_the_simulation_cleanly(service):
    problem = {"status": 404, "title": "", "detail": "Gone.", "code": "experiment_not_found"}
    answer = httpx.Response(200, json={"results": [{"error": problem}]})
    transport = Failing(lambda request: request.url.path == "/batch/reward", answer)
    with pytest.raises(ApiError, match="Gone"):
        run_live(service.url, replace(SLOTS, runs=6), [{"name": "med"}], transport)
    assert simulations_on(service) == []
