"""The simulator, which plays bandit problems many times over and measures how well a policy does.

A `scenarios.Scenario` describes a problem. A `world.World` knows its true values, pays the rewards and keeps
the score. A run is one play of a scenario, and a step is one decision. There are three runners:

    live       real experiments on a service, over HTTP
    offline    the service's statistics and policies on arrays, with many runs at once
    realistic  the service's engine and database in this process, for a scenario with a `stories.Story`
"""

from polyarm.simulator.arms import GaussianArm, SlotArm

__all__ = ["GaussianArm", "SlotArm"]
