"""Simulated traffic for a real service, or for the service's policies run in process."""

from polyarm.simulator.arms import GaussianArm, SlotArm

__all__ = ["GaussianArm", "SlotArm"]
