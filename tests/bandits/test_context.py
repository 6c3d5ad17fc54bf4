import json

import numpy as np
import pytest

from polyarm.bandits.context.fitting import Rows, fit
from polyarm.bandits.context.model import Model
from polyarm.bandits.evidence import weigh
from polyarm.bandits.policies import EpsilonGreedy, Med, Race, Thompson, Ucb1
from polyarm.bandits.stats import ArmStats, Rules

CLICKS = Rules()
POLICIES = [EpsilonGreedy(), Ucb1(), Thompson(), Med(), Race(), Med(prove=True, min_probability=0.01)]


def rows_of(contexts, arm, reward, **others):
    ones = np.ones(len(arm))
    texts = [None if context is None else json.dumps(context) for context in contexts]
    usual = {"weight": ones, "probability": ones / 2, "offer": ones.astype(int), "position": ones.astype(int)}
    return Rows(
        np.arange(len(arm)), np.asarray(arm), np.asarray(reward, float), contexts=texts, **usual | others
    )


def fitted(rows, rules=CLICKS, features=None, previous=None):
    """The model as the service would load it."""
    features = features or dict.fromkeys(np.unique(rows.arm).tolist())
    return Model.from_json(fit(rows, features, rules, list(features), previous).to_json())


def plain(arms, rules=CLICKS, n=1000.0):
    count, zero = np.full((1, arms), n), np.zeros((1, arms))
    stats = ArmStats(count, zero, count, zero, count, zero, count, zero, zero, zero, zero + 1, zero)
    return weigh(stats, rules, 0.0, 1.0)


def predicted(model, contexts, rules=CLICKS, features=None):
    features = features or dict.fromkeys(model.arms)
    return model.for_arms(features).evidence(contexts, plain(len(features), rules))


def devices(size=3000, seed=0):
    """Arm 1 is best on ios and arm 0 elsewhere; arm 2 never is."""
    random = np.random.default_rng(seed)
    ios, arm = random.random(size) < 0.3, random.integers(3, size=size)
    contexts = [{"device": "ios" if each else "web", "hour": int(random.integers(24))} for each in ios]
    return contexts, arm, random.random(size) < np.where(arm == ios, 0.5, 0.2)


@pytest.fixture(scope="module")
def model():
    return fitted(rows_of(*devices()))


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: policy.name)
def test_every_policy_favours_each_visitors_best_arm(model, policy):
    evidence = predicted(model, [{"device": "web", "hour": 3}, {"device": "ios"}, None])
    chances = policy.probabilities(evidence)
    assert chances.argmax(axis=1).tolist() == [0, 1, 0]
    assert chances.sum(axis=1) == pytest.approx(1)
    assert policy.probabilities(evidence.row(1)) == pytest.approx(chances[1:2], abs=1e-5)
    for narrowed in evidence.row(1).among([2, 1]), evidence.among([2, 1]).row(1):
        assert narrowed.estimate.tolist() == [evidence.estimate[1, [2, 1]].tolist()]
        assert policy.probabilities(narrowed)[0, 1] >= 0.5
