import pytest

from polyarm import PolyarmError
from polyarm.cli.parsing import parse_policy


@pytest.mark.parametrize(
    ("text", "policy"),
    [
        ("med", {"name": "med"}),
        ("ucb1: c = .5, step_size=null,", {"name": "ucb1", "c": 0.5, "step_size": None}),
        (
            "thompson:prior=[1, 30],min_probability=1e-2",
            {"name": "thompson", "prior": [1, 30], "min_probability": 0.01},
        ),
        ('{"name": "ucb1", "c": 2}', {"name": "ucb1", "c": 2}),
    ],
)
def test_a_policy_is_read(text, policy):
    assert parse_policy(text) == policy


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a policy is written like"),
        ("epsilon=0.1", "a policy is written like"),
        ("epsilon_greedy:0.1", "cannot read '0.1'"),
        ("epsilon_greedy:epsilon=0,1", "cannot read '1'"),
        ("epsilon_greedy:epsilon=10%", "cannot read 'epsilon=10%'"),
        ("ucb1:c=1,c=2", "'c' is given twice"),
        ("{name: med}", "is not JSON"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(PolyarmError, match=message):
        parse_policy(text)
