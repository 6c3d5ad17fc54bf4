"""A guardrail's test, on seeded values. `benchmarks/guardrails.py` has many more runs."""

import numpy as np
import pytest

from benchmarks.guardrails import AT_THE_LIMIT, is_beyond
from polyarm.stats.rules import CountingRules


@pytest.mark.parametrize("kind", AT_THE_LIMIT)
def test_an_arm_at_the_limit_is_left_alone_and_one_far_beyond_it_is_not(kind):
    rules, limit, is_max, draw = AT_THE_LIMIT[kind]
    random = np.random.default_rng(0)
    values = draw(random, 20_000) * 1.0
    assert not any(is_beyond(values[:end], rules, limit, is_max) for end in range(50, 20_000, 170))
    worse = np.where(random.random(3000) < 0.2, 5 if rules.high > 1 else 1, 0) if is_max else np.zeros(3000)
    assert is_beyond(
        np.append(values, worse + is_max * values[:3000] * (rules.high > 1)), rules, limit, is_max
    )


@pytest.mark.parametrize(("default", "is_cleared"), [(None, True), (0, False)])
def test_good_values_clear_an_arm_unless_they_may_be_defaults(default, is_cleared):
    values, rules = np.repeat([0.0, 1, 0], [500, 500, 2000]), CountingRules(default=default)
    found = [is_beyond(values[:end], rules, 0.02, is_max=True) for end in (500, 1000, 3000)]
    assert found == [False, True, not is_cleared]
