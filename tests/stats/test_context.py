import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.personalised import run_personalised
from polyarm.simulator.context_worlds import WORLDS, ContextWorld
from polyarm.stats.arm_stats import new_stats
from polyarm.stats.context.features import BasisFunction
from polyarm.stats.context.fitting import Rows, fit
from polyarm.stats.context.model import Model
from polyarm.stats.context.regression import CrossProducts, regress
from polyarm.stats.delays import Delay
from polyarm.stats.evidence import Prediction, evidence_from
from polyarm.stats.policies import EpsilonGreedy, Med, Race, Thompson, Ucb1
from polyarm.stats.rules import CountingRules

CLICKS = CountingRules()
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
    stats = replace(
        new_stats(CountingRules(), 0), n=count, weight=count, mean=zero, spread=count, awaited=zero
    )
    return evidence_from(stats, rules, 0.0, Delay(1.0, 1.0))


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


def test_estimates_are_in_the_rewards_units_and_no_context_is_an_average_visitor(model):
    web, ios, none, empty = predicted(model, [{"device": "web"}, {"device": "ios"}, None, {}]).estimate
    assert web == pytest.approx([0.5, 0.2, 0.2], abs=0.05)
    assert ios == pytest.approx([0.2, 0.5, 0.2], abs=0.05)
    assert none == pytest.approx(0.7 * web + 0.3 * ios, abs=0.01)
    assert empty.tolist() == none.tolist()


def test_it_says_which_field_matters_and_who_gets_which_arm(model):
    assert model.matters
    assert model.fields == [("device", pytest.approx(0.3 * 0.3, abs=0.02))]
    share = pytest.approx(0.3, abs=0.02)
    assert model.segments == [("device is web", pytest.approx(0.7, abs=0.02), 0), ("device is ios", share, 1)]


def test_an_inactive_arm_is_nobodys_best():
    model = fit(rows_of(*devices()), dict.fromkeys(range(3)), CLICKS, [0, 2], None)
    assert 1 not in [arm for _, _, arm in model.segments]


def shoppers(rate, size=8000, seed=0):
    """Two arms, drawn evenly. `rate` takes the cart, the code, the two flags and the arm."""
    random = np.random.default_rng(seed)
    cart, code = random.lognormal(3.5, 1.2, size).round(2), random.integers(20, size=size)
    member, mobile, arm = random.integers(2, size=(3, size))
    contexts = [
        {"cart": a, "code": b, "member": c == 1, "tags": ["mobile", "x"] if d else ["x", "y"][: b % 3]}
        for a, b, c, d in zip(cart.tolist(), code.tolist(), member.tolist(), mobile.tolist(), strict=True)
    ]
    return rows_of(contexts, arm, random.random(size) < rate(cart, code, member, mobile, arm))


def best_by_segment(rate):
    return {when: arm for when, _, arm in fitted(shoppers(rate)).segments}


def test_a_threshold_is_found():
    segments = best_by_segment(lambda cart, code, member, mobile, arm: 0.2 + 0.3 * ((cart > 50) == arm))
    assert segments == {"cart is at most 50": 0, "cart is above 50": 1}


def test_a_number_that_is_a_code_is_found():
    segments = best_by_segment(lambda cart, code, member, mobile, arm: 0.2 + 0.4 * ((code == 7) == arm))
    assert segments == {"code is not 7": 0, "code is 7": 1}


def test_fields_that_matter_only_together_are_found():
    segments = best_by_segment(lambda cart, code, member, mobile, arm: 0.2 + 0.3 * ((member ^ mobile) == arm))
    assert {frozenset(when.split(" and ")): arm for when, arm in segments.items()} == {
        frozenset({"member is false", "tags does not have mobile"}): 0,
        frozenset({"member is false", "tags has mobile"}): 1,
        frozenset({"member is true", "tags does not have mobile"}): 1,
        frozenset({"member is true", "tags has mobile"}): 0,
    }


def test_a_useless_context_is_not_reported_and_seldom_served():
    def rate(cart, code, member, mobile, arm):
        return 0.05 + 0.1 * member + 0.01 * arm

    models = [fitted(shoppers(rate, 3000, seed)) for seed in range(10)]
    assert not any(model.fields or model.segments for model in models)
    assert sum(model.matters for model in models) <= 4


def test_there_is_no_model_without_something_to_learn():
    arms = dict.fromkeys(range(2))
    for size, reward in (0, []), (4, [0, 1, 0, 1]), (100, [0] * 100):
        assert (
            fit(rows_of([{"a": 1}] * size, np.arange(size) % 2, reward), arms, CLICKS, [0, 1], None) is None
        )


def test_a_reward_that_is_not_finite_is_an_error():
    contexts, arm, reward = devices(100)
    with pytest.raises(FloatingPointError):
        fitted(rows_of(contexts, arm, np.append(reward[1:], np.nan)))


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (-5, 1e-6), (0, 1e12)])
def test_the_shift_and_scale_of_rewards_change_nothing(model, shift, scale):
    contexts, arm, reward = devices()
    rules = CountingRules(-np.inf, np.inf, default=None)
    moved = predicted(fitted(rows_of(contexts, arm, shift + scale * reward), rules), contexts[:9], rules)
    usual = predicted(model, contexts[:9])
    assert (moved.estimate - shift) / scale == pytest.approx(usual.estimate, abs=1e-4)
    assert Med().probabilities(moved) == pytest.approx(Med().probabilities(usual), abs=1e-4)


def test_estimates_stay_in_the_range_and_keep_their_leader():
    score = np.array([[-3.0, -2.0, -4.0], [5.0, 3.0, 6.0]])
    estimate = Prediction(plain(3), score, score**2, np.ones(3), 0.1, 0.3).estimate
    assert ((estimate >= 0) & (estimate <= 1)).all()
    assert (estimate == estimate.max(axis=1, keepdims=True)).tolist() == [[0, 1, 0], [0, 0, 1]]


def test_a_new_arm_is_an_uncertain_average_one_and_a_deleted_arm_is_gone(model):
    evidence = predicted(model, [{"device": "ios"}], features={2: None, 7: None, 1: None})
    poor, new, best = evidence.estimate[0]
    assert poor < new < best
    assert Med().probabilities(evidence)[0, 1] > 0.01 > Med().probabilities(evidence)[0, 0]


@pytest.mark.parametrize("with_context", [False, True])
def test_a_new_arm_starts_from_its_features(with_context):
    random = np.random.default_rng(0)
    arm, child = random.integers(12, size=4000), (random.random(4000) < 0.4) & with_context
    features = {n: {"kind": ["toy", "tool"][n % 2], "sku": f"s{n}", "price": n} for n in range(12)}
    contexts = [{"child": bool(each)} if with_context else None for each in child]
    model = fitted(
        rows_of(contexts, arm, random.random(4000) < 0.1 + 0.3 * (arm % 2 != child)), CLICKS, features
    )
    new = {20: {"kind": "toy", "price": 5}, 21: {"kind": "tool", "price": 5}}
    adult, young = predicted(model, [{"child": False}, {"child": True}], features=new).estimate
    assert model.matters
    assert adult == pytest.approx([0.1, 0.4], abs=0.06)
    assert young == pytest.approx([0.4, 0.1] if with_context else adult, abs=0.06)


def coins(size, seed=0):
    return [{"coin": side} for side in np.random.default_rng([seed, 1]).choice(["a", "b"], size).tolist()]


@pytest.mark.parametrize("sale", [20_000, 1_500])
@pytest.mark.parametrize("new_offer", [False, True])
def test_an_arm_that_joins_during_a_sale_does_not_take_over(sale, new_offer):
    random = np.random.default_rng(0)
    arm = np.append(random.integers(2, size=30_000), random.choice(3, sale, p=[0.15, 0.05, 0.8]))
    on_sale = np.arange(len(arm)) >= 30_000
    reward = random.random(len(arm)) < np.array([0.25, 0.15, 0.15])[arm] * (1 + on_sale)
    model = fitted(rows_of(coins(len(arm)), arm, reward, offer=on_sale * int(new_offer)))
    assert Med().probabilities(predicted(model, [{"coin": "a"}]))[0, 0] > 0.8


def test_an_arm_that_only_keen_members_are_offered_does_not_look_best():
    random = np.random.default_rng(0)
    member = random.random(10_000) < 0.2
    arm = np.where(member, random.choice(3, 10_000, p=[0.1, 0.1, 0.8]), random.integers(2, size=10_000))
    reward = random.random(10_000) < np.array([0.1, 0.08, 0.06])[arm] * (1 + 4 * member)
    model = fitted(rows_of(coins(10_000), arm, reward, offer=member * 1))
    assert predicted(model, [None]).standard_mean.argsort().tolist() == [[2, 1, 0]]


@pytest.mark.parametrize("default", [0.0, None])
def test_an_arm_is_not_blamed_for_being_ranked_low(default):
    random, rules = np.random.default_rng(0), CountingRules(default=default)
    arm = random.integers(2, size=10_000)
    position = 1 + ((random.random(10_000) < 0.9) == arm)
    reward = random.random(10_000) < np.array([0.3, 0.45])[arm] * np.where(position == 1, 1, 0.3)
    estimate = predicted(
        fitted(rows_of(coins(10_000), arm, reward, position=position), rules), [None]
    ).estimate
    assert estimate[0, 1] > estimate[0, 0] + 0.04
    if default is not None:
        assert estimate[0] == pytest.approx([0.3, 0.45], abs=0.05)


def test_pending_and_faded_rows_count_by_their_weight(model):
    contexts, arm, reward = devices()
    weight = np.repeat([1, 0.001], len(arm))
    longer = fitted(rows_of(contexts * 2, np.append(arm, arm), np.append(reward, 0 * reward), weight=weight))
    assert predicted(longer, contexts[:9]).estimate == pytest.approx(
        predicted(model, contexts[:9]).estimate, abs=0.02
    )


def test_shares_are_those_of_the_visitors_and_not_of_the_sample():
    contexts, arm, reward = devices()
    probability = np.array([0.1 if context["device"] == "ios" else 0.9 for context in contexts])
    model = fitted(rows_of(contexts, arm, reward, probability=probability, bound=0.3))
    assert model.segments[1][:2] == ("device is ios", pytest.approx(0.3 / (0.3 + 3 * 0.7), abs=0.02))


ODD_VALUES = [
    1e300,
    -1.7e308,
    5e-324,
    0.0,
    10**400,
    np.nan,
    np.inf,
    "text",
    "",
    "\ud800",
    True,
    None,
    [],
    ["a", "a"],
]


def messy(contexts):
    return [
        context
        | {
            "odd": ODD_VALUES[n * 7919 % 1009 % len(ODD_VALUES)],
            f"new{n}": n,
            "id": f"u{n}",
            "at": 1.8e12 + n,
        }
        | {"turns": n % 7 if n < 1500 else str(n % 7)}
        | ({"gone": n % 5} if n < 1000 else {})
        for n, context in enumerate(contexts)
    ]


def test_a_messy_context_does_no_harm():
    contexts, arm, reward = devices()
    contexts = messy(contexts)
    model = fitted(rows_of(contexts, arm, reward))
    later = contexts + [{"device": "ios", "at": value, "hour": value, "turns": value} for value in ODD_VALUES]
    chances = Med().probabilities(predicted(model, later))
    assert chances[np.arange(len(later)), [int(each["device"] == "ios") for each in later]].mean() > 0.98
    assert [name for name, _ in model.fields] == ["device"]
    assert len(model.to_json()) < 10_000


VALUES = st.sampled_from(ODD_VALUES) | st.floats() | st.integers() | st.lists(st.sampled_from("abc"))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.none() | st.dictionaries(st.sampled_from(["a", "b", ""]), VALUES), min_size=2, max_size=12)
)
def test_any_contexts_and_features_give_a_distribution(kinds):
    kind, arm = np.random.default_rng(0).integers([[len(kinds)], [2]], size=(2, 300))
    rows, features = rows_of([kinds[each] for each in kind], arm, kind % 2 == arm), dict(enumerate(kinds))
    model = fitted(rows, CLICKS, features, fitted(rows, CLICKS, features))
    for contexts in kinds, kinds[:1]:
        assert Med().probabilities(predicted(model, contexts, features=features)).sum(
            axis=1
        ) == pytest.approx(1)


def test_a_model_holds_nothing_of_rows_that_are_gone():
    contexts, arm, reward = devices()
    marked = np.arange(len(arm)) % 5 == 0
    private = {"illness": "gout", "device": "pager", "hour": 11.54321}
    everyone = [private if mark else context for mark, context in zip(marked, contexts, strict=True)]
    before = fitted(rows_of(everyone, arm, np.where(marked, arm == 2, reward)))
    before.warm_start.interactions.append(
        (BasisFunction("hour", low=11.54321, high=12), BasisFunction("device", "ios"))
    )
    before.warm_start.interactions.append((BasisFunction("illness"), BasisFunction("hour", frequency=1)))
    rest = rows_of([contexts[n] for n in np.flatnonzero(~marked)], arm[~marked], reward[~marked])
    rest.number = np.flatnonzero(~marked)
    after = fitted(rest, previous=before)
    for secret in "illness", "pager", "11.54321":
        assert secret in before.to_json()
        assert secret not in after.to_json()


def test_the_one_field_that_matters_is_found_among_hundreds():
    contexts, arm, reward = devices(1500)
    noise = np.random.default_rng(1).integers(100, size=(1500, 150)).tolist()
    wide = [
        context | {f"f{n}": v for n, v in enumerate(row)}
        for context, row in zip(contexts, noise, strict=True)
    ]
    assert [name for name, _ in fitted(rows_of(wide, arm, reward)).fields] == ["device"]


def test_hundreds_of_useless_fields_do_not_seem_to_matter():
    random = np.random.default_rng(0)
    contexts = [
        {f"f{n}": v for n, v in enumerate(row)} for row in random.integers(100, size=(1500, 400)).tolist()
    ]
    assert not fitted(rows_of(contexts, random.integers(5, size=1500), random.random(1500) < 0.2)).matters


def test_the_regression_is_the_exact_posterior():
    random, arms, owned = np.random.default_rng(0), 3, 2
    x, y, arm = random.normal(size=(60, 3)), random.normal(size=60), np.arange(60) % arms
    features = np.column_stack([np.ones(arms), random.normal(size=arms)])
    own_scale, shared_scale = np.array([0.3, 0.5]), np.array([[1, 0.2, 0.4], [0.6, 0.1, 0]])
    parts = [(x[arm == a], y[arm == a]) for a in range(arms)]
    sums = CrossProducts(
        *map(np.array, zip(*[(x.T @ x, x.T @ y, y @ y, y[:3]) for x, y in parts], strict=True))
    )
    posterior = regress(sums, features, own_scale, shared_scale, 0.7, 0)

    shared = (features[arm, :, None] * x[:, None]).reshape(60, -1)[:, :-1]
    design = np.hstack([shared, (np.eye(arms)[arm, :, None] * x[:, None, :owned]).reshape(60, -1)])
    prior = np.append(shared_scale.ravel()[:-1], np.tile(own_scale, arms))
    covariance = np.linalg.inv(design.T @ design / 0.7 + np.diag(prior**-2))
    for name, exact in ("mean", covariance @ design.T @ y / 0.7), ("variance", covariance.diagonal()):
        found = np.append(getattr(posterior.shared, name).ravel()[:-1], getattr(posterior.own, name))
        assert found == pytest.approx(exact)


def test_a_run_with_context_beats_one_without():
    def flip(visitors, arms, random):
        return 2.0 * (visitors.device[:, None] == arms)

    audience = ContextWorld("", 3, 3000, flip).audience(seed=1)
    personal, blind = (run_personalised(audience, Med(), 1, with_context=each) for each in (True, False))
    assert personal.regret < blind.regret / 3


@pytest.mark.parametrize("name", WORLDS)
def test_every_worlds_rewards_follow_its_means(name):
    audience = WORLDS[name].audience(seed=1, decisions=30_000)
    assert audience.rewards.mean() == pytest.approx(audience.means.mean(), rel=0.15)
    assert len(json.loads(json.dumps(audience.contexts(5, 7), allow_nan=False))[1]) == 10


def neglected(decisions, clicks_on_ios):
    """Arm 0 earns 10% of 20,000 visitors. Arm 1 has had 100 visitors on ios and 400 elsewhere."""
    ios = np.r_[np.arange(20_000) % 5 == 0, np.arange(500) < 100]
    clicked = np.r_[np.arange(20_000) % 50 < 5, np.arange(100) < clicks_on_ios, np.arange(400) < 20]
    random = np.random.default_rng(0)
    others = random.integers(8, size=(len(ios), 6)).astype(str).tolist()
    contexts = [
        {"ios": bool(a), **dict(zip("abcdef", b, strict=True))} for a, b in zip(ios, others, strict=True)
    ]
    rows = rows_of(contexts, np.r_[np.zeros(20_000, int), np.ones(500, int)], clicked)
    rows.number = random.permutation(len(ios)) * (decisions // len(ios))
    return fitted(rows)


def test_a_sign_of_a_niche_is_followed_up_once_there_is_much_traffic():
    def chances_of_the_neglected_arm(model):
        contexts = [dict.fromkeys("abcdef", "0") | {"ios": ios} for ios in (True, False)]
        return Med().probabilities(predicted(model, contexts))[:, 1]

    model = neglected(1_000_000, clicks_on_ios=14)
    assert model.matters
    assert model.fields == []
    on_ios, elsewhere = chances_of_the_neglected_arm(model)
    assert on_ios > 2 * elsewhere
    assert on_ios > 10 * chances_of_the_neglected_arm(neglected(1_000_000, clicks_on_ios=5))[0]
    assert on_ios > 2 * chances_of_the_neglected_arm(neglected(25_000, clicks_on_ios=14))[0]


def test_rows_that_represent_several_decisions_make_the_model_no_surer():
    contexts, arm, reward = devices()
    once, tenfold = (fitted(rows_of(contexts, arm, reward, weight=np.full(len(arm), w))) for w in (1.0, 10.0))
    assert tenfold.variances == pytest.approx(once.variances, rel=1e-3)
