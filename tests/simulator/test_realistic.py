from dataclasses import replace

from polyarm.simulator.realistic import run_story
from polyarm.simulator.scenarios import with_story
from polyarm.simulator.stories import ArmHours, Story, season

EVERYTHING = Story(
    baseline=season(1.5, 4, 10),
    joins={2: 4},
    pins=(ArmHours(1, range(6, 8)),),
    inactive=(ArmHours(0, range(9, 11)),),
    sold_out=(ArmHours(1, range(12, 14)),),
    in_stock=0.9,
    members=0.3,
    member_factor=1.5,
    returning=0.2,
    logins=0.02,
    orders=True,
)


def test_a_story_is_learned_from_and_repeats_with_its_seed():
    scenario = replace(with_story("", [0.1, 0.4, 0.1], EVERYTHING, hours=20, each_hour=80, delay=600), runs=1)
    first, second = (run_story(scenario, scenario.define({"name": "med"}), 1) for _ in range(2))
    assert first.reward_curve.tolist() == second.reward_curve.tolist()
    assert first.final_optimal_share[0] > 0.75
