import math

import numpy as np
import pytest

from polyarm.simulator import GaussianArm, SlotArm


@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_a_slot_pays_one_with_its_chance(p):
    arm = SlotArm(p, seed=0)
    draws = [arm.draw() for _ in range(10_000)]
    assert {type(each) for each in draws} == {float}
    assert set(draws) <= {0.0, 1.0}
    assert np.mean(draws) == pytest.approx(p, rel=0.05)


@pytest.mark.parametrize("p", [-0.1, 30, math.nan])
def test_a_slot_refuses_what_is_not_a_chance(p):
    with pytest.raises(ValueError, match="between 0 and 1"):
        SlotArm(p)


def test_a_gaussian_arm_has_its_mean_and_deviation():
    arm = GaussianArm(-3, std=2, seed=0)
    draws = [arm.draw() for _ in range(10_000)]
    assert (np.mean(draws), np.std(draws)) == pytest.approx((-3, 2), abs=0.06)
