import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from benchmarks.personalised import run_personalised
from polyarm.stats.arm_stats import new_stats
from polyarm.stats.context.columns import number_of
from polyarm.stats.context.design import Change, Rows
from polyarm.stats.context.fitting import Arm, fit
from polyarm.stats.context.model import Model, Tally
from polyarm.stats.context.regression import CrossProducts, regress
from polyarm.stats.context.vectors import stored_context
from polyarm.stats.delays import Delay
from polyarm.stats.evidence import evidence_from
from polyarm.stats.policies import EpsilonGreedy, Med, Race, Thompson, Ucb1
from polyarm.stats.rules import CountingRules
from tests.api.driver import repeats
from tests.support.context_worlds import WORLDS, ContextWorld

CLICKS = CountingRules()
POLICIES = [EpsilonGreedy(), Ucb1(), Thompson(), Med(), Race(), Med(prove=True, min_probability=0.01)]


def rows_of(contexts, arm, reward, **others):
    ones, number = np.ones(len(arm)), np.arange(len(arm))
    texts = [None if context is None else stored_context(context) for context in contexts]
    usual = {"weight": ones, "probability": ones / 2, "offer": ones.astype(int), "position": ones.astype(int)}
    return Rows(
        number,
        np.asarray(arm),
        np.asarray(reward, float),
        contexts=texts,
        **usual | {"visitor": number} | others,
    )


def fit_of(rows, rules=CLICKS, features=None):
    features = features or dict.fromkeys(np.unique(rows.arm).tolist())
    return fit(rows, {arm: Arm(each) for arm, each in features.items()}, rules)


def fitted(*arguments):
    """The model as the service would load it."""
    return Model.model_validate_json(fit_of(*arguments).model.model_dump_json())


def findings(rows):
    return fit_of(rows).findings


def share_given_their_best(model, contexts, best):
    return np.mean(predicted(model, contexts).log_odds.argmax(axis=1) == best)


def plain(arms, rules=CLICKS, n=1000.0):
    count, zero = np.full((1, arms), n), np.zeros((1, arms))
    stats = replace(
        new_stats(CountingRules(), 0), n=count, weight=count, mean=zero, spread=count, awaited=zero
    )
    return evidence_from(stats, rules, 0.0, Delay(1.0, 1.0))


def predicted(model, contexts, rules=CLICKS, features=None):
    features = features or dict.fromkeys(model.arms)
    return model.for_arms(list(features), features).evidence(contexts, plain(len(features), rules))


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
    assert policy.probabilities(evidence.rows([1])) == pytest.approx(chances[1:2], abs=1e-5)
    for narrowed in evidence.rows([1]).among([2, 1]), evidence.among([2, 1]).rows([1]):
        assert narrowed.estimate.tolist() == [evidence.estimate[1, [2, 1]].tolist()]
        assert policy.probabilities(narrowed)[0, 1] >= 0.5


def test_estimates_are_in_the_rewards_units_and_no_context_is_an_average_visitor(model):
    web, ios, none, empty = predicted(model, [{"device": "web"}, {"device": "ios"}, None, {}]).estimate
    assert web == pytest.approx([0.5, 0.2, 0.2], abs=0.05)
    assert ios == pytest.approx([0.2, 0.5, 0.2], abs=0.05)
    assert none == pytest.approx(0.7 * web + 0.3 * ios, abs=0.01)
    assert empty.tolist() == none.tolist()


def test_it_says_which_field_matters_and_who_gets_which_arm():
    found = findings(rows_of(*devices()))
    assert found.fields == [("device", pytest.approx(0.3 * 0.3, abs=0.02))]
    share = pytest.approx(0.3, abs=0.02)
    assert found.segments == [("device is web", pytest.approx(0.7, abs=0.02), 0), ("device is ios", share, 1)]


def test_an_inactive_arm_is_nobodys_best():
    found = fit(rows_of(*devices()), {0: Arm(), 1: Arm(active=False), 2: Arm()}, CLICKS).findings
    assert 1 not in [arm for _, _, arm in found.segments]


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
    return {when: arm for when, _, arm in findings(shoppers(rate)).segments}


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


@pytest.mark.parametrize(
    "rate",
    [
        lambda cart, code, member, mobile, arm: 0.05 + 0.1 * member + 0.01 * arm,
        lambda cart, code, member, mobile, arm: 0.3 * member * 0.7**arm,
    ],
    ids=["members are keener", "only members convert"],
)
def test_nothing_is_claimed_where_one_arm_is_best_for_everyone(rate):
    for seed in range(10):
        found = findings(shoppers(rate, 3000, seed))
        assert (found.fields, found.segments) == ([], [])


def topics(labels, arms, size):
    """Each label has a best arm. The arms are drawn evenly."""
    random = np.random.default_rng(0)
    topic, arm = random.integers([[len(labels)], [arms]], size=(2, size))
    contexts = [{"topic": labels[each]} for each in topic]
    return rows_of(contexts, arm, random.random(size) < np.where(topic % arms == arm, 0.7, 0.4))


def test_the_segments_are_what_is_served():
    found = findings(topics([f"t{n}" for n in range(8)], 5, 8000))
    told = {arm: set(when.removeprefix("topic is ").split(" or ")) for when, _, arm in found.segments}
    assert told == {0: {"t0", "t5"}, 1: {"t1", "t6"}, 2: {"t2", "t7"}, 3: {"t3"}, 4: {"t4"}}


@pytest.mark.parametrize(
    "form", ["c{}".format, "{:05}".format, str, int], ids=["text", "zeros", "digits", "numbers"]
)
def test_a_hundred_equally_common_codes_are_all_learned(form):
    labels = [form(n * 37) for n in range(100)]
    model = fitted(topics(labels, 3, 20_000))
    assert share_given_their_best(model, [{"topic": each} for each in labels], np.arange(100) % 3) > 0.94


def test_a_number_that_is_sent_as_text_is_a_number():
    random = np.random.default_rng(0)
    cart, arm = random.uniform(0, 200, 4000), random.integers(2, size=4000)
    contexts = [{"cart": f"{each:.2f}"} for each in cart]
    rows = rows_of(contexts, arm, random.random(4000) < 0.2 + 0.3 * ((cart > 100) == arm))
    assert share_given_their_best(fitted(rows), contexts, cart > 100) > 0.97


def test_which_texts_are_numbers():
    assert [number_of(text) for text in ("83.50", "-2", " 0.5 ", "1e3", "0", ".5")] == [
        83.5,
        -2,
        0.5,
        1000,
        0,
        0.5,
    ]
    for text in "01234", "007.5", "nan", "1_000", "1e999", "1.2.3", "", "\u0663", "1" * 100_000 + "x":
        assert number_of(text) is None


@pytest.mark.parametrize("length", [3, 1536])
def test_a_vector_is_learned_from(length):
    random = np.random.default_rng(0)
    topic, arm = random.integers(3, size=(2, 1500))
    centres = np.eye(3)[:, np.arange(length) % 3] / np.sqrt(length)
    contexts = [{"v": each} for each in (centres[topic] + random.normal(0, 0.05, (1500, length))).tolist()]
    result = fit_of(rows_of(contexts, arm, random.random(1500) < np.where(topic == arm, 0.7, 0.3)))
    assert share_given_their_best(result.model, contexts, topic) > 0.95
    assert sorted((when, arm) for when, _, arm in result.findings.segments) == [
        ("v points to it", n) for n in range(3)
    ]
    odd = [{"v": each} for each in ([], [1.0], ["a"], [np.nan] * length, [10**400] * length, "text", None)]
    assert np.isfinite(predicted(result.model, odd).log_odds).all()


def test_it_lists_the_fields_that_it_cannot_use():
    contexts, arm, reward = devices()
    more = [
        {
            "session": f"s{n}",
            "prompt": "hi" if n % 50 == 0 else f"What is {n} squared?",
            "site": "shop",
            f"once{n}": 1,
        }
        for n in range(len(arm))
    ]
    assert findings(rows_of([a | b for a, b in zip(contexts, more, strict=True)], arm, reward)).unused == {
        "prompt": "its values hardly ever repeat",
        "session": "its values hardly ever repeat",
        "site": "it has the same value for everyone",
    }


def test_a_field_that_differs_between_one_visitors_decisions_is_learned():
    random, is_back = np.random.default_rng(0), np.arange(2000) >= 400
    arm = random.integers(2, size=2000)
    rows = rows_of(
        [{"returning": each} for each in is_back.tolist()],
        arm,
        random.random(2000) < 0.1 + 0.5 * (arm == is_back),
        visitor=np.arange(2000) % 400,
    )
    assert [when for when, _, _ in findings(rows).segments] == ["returning is true", "returning is false"]


@pytest.mark.parametrize("value", ["u{}".format, lambda n: 0.5, lambda n: []], ids=["id", "number", "list"])
def test_whether_a_field_is_sent_can_matter(value):
    contexts, arm, reward = devices()
    contexts = [{"user": value(n) if each["device"] == "ios" else None} for n, each in enumerate(contexts)]
    found = findings(rows_of(contexts, arm, reward))
    assert [(when, arm) for when, _, arm in found.segments] == [("user is missing", 0), ("user is given", 1)]
    assert found.unused == {}


def test_a_history_far_beyond_the_rewards_does_not_fail_the_fit():
    arms = {0: Arm(), 1: Arm(), 2: Arm(), 3: Arm(history_weight=10, history_mean=-1e15)}
    rules = CountingRules(-np.inf, np.inf)
    evidence = predicted(fit(rows_of(*devices()), arms, rules).model, [{"device": "ios"}], rules)
    assert evidence.estimate[0].argsort()[[0, -1]].tolist() == [3, 1]


def test_a_history_counts_as_rewards_from_average_visitors():
    contexts, arm, reward = devices(300)
    arms = {
        0: Arm(),
        1: Arm(),
        2: Arm(),
        3: Arm(history_weight=5000, history_mean=0.02),
        4: Arm(history_weight=1e15, history_mean=0.8),
    }
    evidence = predicted(fit(rows_of(contexts, arm, reward), arms, CLICKS).model, [None, {"device": "ios"}])
    assert evidence.estimate[0, 3:] == pytest.approx([0.02, 0.8], abs=0.01)
    assert Med().probabilities(evidence)[:, 3].max() < 1e-4


def test_rewards_since_the_fit_move_an_arm_at_once(model):
    def with_tally(weight, mean):
        stats = replace(plain(3).snapshot.stats, weight=np.array([weight]), mean=np.array([mean]))
        return evidence_from(stats, CLICKS, 0.0, Delay(1.0, 1.0))

    at_fit = with_tally([1000.0] * 3, [0.4, 0.3, 0.2])
    tallies = dict(enumerate(np.transpose(Tally.of(at_fit)).tolist()))
    predictor = model.model_copy(update={"tallies": tallies}).for_arms([0, 1, 2], {})
    before = predictor.evidence([{"device": "web"}], at_fit).estimate[0]
    after = predictor.evidence(
        [{"device": "web"}], with_tally([2000.0, 1000, 1000], [0.2, 0.3, 0.2])
    ).estimate[0]
    assert before == pytest.approx(predicted(model, [{"device": "web"}]).estimate[0])
    assert after[0] == pytest.approx(before[0] / 2, abs=0.05)
    assert after[1:] == pytest.approx(before[1:])


def test_labels_that_swap_meanings_are_learned_afresh():
    contexts, arm, reward = devices(6600)
    assert fit_of(rows_of(contexts, arm, reward)).since == 0
    other = {"ios": "web", "web": "ios"}
    contexts[6000:] = [context | {"device": other[context["device"]]} for context in contexts[6000:]]
    result = fit_of(rows_of(contexts, arm, reward))
    assert result.since == pytest.approx(6000, abs=60)
    assert share_given_their_best(result.model, [{"device": "ios"}, {"device": "web"}], [0, 1]) == 1


@pytest.mark.parametrize("hours", [24 * 3 + 2, 24 * 10 + 14])
def test_an_arm_that_breaks_is_forgotten_although_its_contexts_tell_the_time(hours):
    random, hour = np.random.default_rng(0), np.arange(hours * 100) // 100
    arm, is_before = random.integers(2, size=len(hour)), hour < hours - 2
    reward = random.random(len(hour)) < np.where(arm == 0, 0.5 * is_before, 0.3)
    contexts = [{"hour": each % 24, "timestamp": row + 0.5} for row, each in enumerate(hour.tolist())]
    model = fitted(rows_of(contexts, arm, reward, changes={0: Change(is_before, -0.5)}))
    assert predicted(model, contexts[:2400:100]).estimate[:, 0].max() < 0.1


def test_other_arms_are_tried_where_the_only_one_in_use_earns_nothing():
    random = np.random.default_rng(0)
    child, arm = random.random(3000) < 0.2, np.r_[1, 1, 1, np.zeros(2997, int)]
    model = fitted(rows_of([{"child": bool(each)} for each in child], arm, ~child & (arm == 0)))
    for_child, for_adult = Med().probabilities(predicted(model, [{"child": True}, {"child": False}]))[:, 1]
    assert for_child > 0.1
    assert for_adult < 0.01


def test_there_is_no_model_without_something_to_learn():
    for size, reward in (0, []), (4, [0, 1, 0, 1]), (100, [0] * 100):
        assert (
            fit_of(rows_of(coins(size), np.arange(size) % 2, reward), CLICKS, {0: None, 1: None}).model
            is None
        )
    ids = [{"session": f"s{n}"} for n in range(100)]
    assert fit_of(rows_of(ids, np.arange(100) % 2, np.arange(100) % 3 == 0)).model is None


def test_a_reward_that_is_not_finite_is_an_error():
    contexts, arm, reward = devices(100)
    with pytest.raises(FloatingPointError):
        fitted(rows_of(contexts, arm, np.append(reward[1:], np.nan)))


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (-5, 1e-6), (0, 1e12)])
def test_the_shift_and_scale_of_rewards_change_nothing(shift, scale):
    contexts, arm, reward = devices()
    rules = CountingRules(-np.inf, np.inf, default=None)
    moved = predicted(fitted(rows_of(contexts, arm, shift + scale * reward), rules), contexts[:9], rules)
    usual = predicted(fitted(rows_of(contexts, arm, reward), rules), contexts[:9], rules)
    assert (moved.estimate - shift) / scale == pytest.approx(usual.estimate, abs=1e-4)
    assert Med().probabilities(moved) == pytest.approx(Med().probabilities(usual), abs=1e-4)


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
    assert predicted(model, [None]).log_odds.argsort().tolist() == [[2, 1, 0]]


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
    found = findings(rows_of(contexts, arm, reward, probability=probability, bound=0.3))
    assert found.segments[1][:2] == ("device is ios", pytest.approx(0.3 / (0.3 + 3 * 0.7), abs=0.02))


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
    [0.5] * 40,
    [1, 2],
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
    assert [name for name, _ in findings(rows_of(contexts, arm, reward)).fields] == ["device"]
    assert len(model.model_dump_json()) < 30_000


VALUES = st.sampled_from(ODD_VALUES) | st.floats() | st.integers() | st.lists(st.sampled_from("abc"))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.none() | st.dictionaries(st.sampled_from(["a", "b", ""]), VALUES), min_size=2, max_size=12)
)
def test_any_contexts_and_features_give_a_distribution(kinds):
    kind, arm = np.random.default_rng(0).integers([[len(kinds)], [2]], size=(2, 300))
    rows, features = rows_of([kinds[each] for each in kind], arm, kind % 2 == arm), dict(enumerate(kinds))
    if (model := fit_of(rows, CLICKS, features).model) is None:
        reject()
    for contexts in kinds, kinds[:1]:
        assert Med().probabilities(predicted(model, contexts, features=features)).sum(
            axis=1
        ) == pytest.approx(1)


@pytest.mark.parametrize("seed", [0, *repeats(*range(1, 10))])
def test_extreme_rewards_weights_and_histories_give_a_finite_model(seed):
    random = np.random.default_rng(seed)
    for _ in range(30):
        size, arms = random.choice([25, 100, 600]), random.choice([1, 2, 7])
        group, arm, time = random.integers(3, size=size), random.integers(arms, size=size), np.arange(size)
        patterns = (
            group == arm,
            time < random.integers(1, size),
            time == 3,
            time != 3,
            random.random(size) ** 50,
        )
        reward = patterns[random.integers(len(patterns))] * random.choice([1, 1e-9, 1e15]) + random.choice(
            [0, -7]
        )
        weight = 10 ** (random.choice([0, 4]) * random.uniform(-1.4, 0.5, size))
        rules = CountingRules(*random.choice([(-np.inf, np.inf), (reward.min(), reward.max())]), default=None)
        history = Arm(history_weight=random.choice([0, 10, 1e15]), history_mean=random.choice(reward))
        contexts = [{"group": each, "time": n} for n, each in enumerate(group.tolist())]
        rows = rows_of(contexts, arm, reward, weight=weight, position=1 + time % random.choice([1, 100]))
        if model := fit(rows, dict.fromkeys(range(arms), Arm()) | {0: history}, rules).model:
            evidence = predicted(model, [*contexts[:9], None], rules)
            assert Med().probabilities(evidence).sum(axis=1) == pytest.approx(1)
            assert np.isfinite(evidence.estimate).all()


def test_a_model_holds_nothing_that_belongs_to_one_visitor():
    """Each of 60 visitors has made 50 decisions, and likes an arm of their own."""
    random = np.random.default_rng(0)
    visitor, arm = np.arange(3000) % 60, random.integers(3, size=3000)
    salaries, vectors = random.uniform(2e4, 9e4, 60).round(2).tolist(), random.normal(size=(60, 40))
    vectors[0] *= 1000
    people = [
        {
            "email": f"{n}@example.com",
            "salary": salaries[n],
            "tags": [f"{n}@tag"],
            f"{n}@field": 1,
            "v": vectors[n].tolist(),
            "third": n % 3,
        }
        for n in range(60)
    ]
    result = fit_of(rows_of([people[n] for n in visitor], arm, visitor % 3 == arm, visitor=visitor))
    stored = result.model.model_dump_json() + result.findings.model_dump_json()
    assert "third" in stored
    assert "@" not in stored
    assert not [salary for salary in salaries if str(salary) in stored]
    axes = np.array([column.axis for column in result.model.columns if column.kind == "component"])
    assert np.abs(axes @ vectors[0]).max() < 0.1 * np.linalg.norm(vectors[0])


def test_the_one_field_that_matters_is_found_among_hundreds():
    contexts, arm, reward = devices(1500, seed=2)
    noise = np.random.default_rng(1).integers(100, size=(1500, 150)).tolist()
    wide = [
        context | {f"f{n}": v for n, v in enumerate(row)}
        for context, row in zip(contexts, noise, strict=True)
    ]
    assert [name for name, _ in findings(rows_of(wide, arm, reward)).fields] == ["device"]


def test_hundreds_of_useless_fields_do_not_seem_to_matter():
    random = np.random.default_rng(0)
    contexts = [
        {f"f{n}": v for n, v in enumerate(row)} for row in random.integers(100, size=(1500, 400)).tolist()
    ]
    assert not findings(rows_of(contexts, random.integers(5, size=1500), random.random(1500) < 0.2)).fields


def test_the_regression_is_the_exact_posterior():
    random, arms, owned = np.random.default_rng(0), 3, 2
    x, y, arm = random.normal(size=(60, 3)), random.normal(size=60), np.arange(60) % arms
    features = np.column_stack([np.ones(arms), random.normal(size=arms)])
    own_prior, shared_prior = random.random((arms, owned)), np.array([[1, 0.2, 0.4], [0.6, 0.1, 0]])
    parts = [(x[arm == a], y[arm == a]) for a in range(arms)]
    sums = CrossProducts(np.array([x.T @ x for x, _ in parts]), np.array([x.T @ y for x, y in parts]))
    posterior = regress(sums, features, own_prior, shared_prior)

    shared = (features[arm, :, None] * x[:, None]).reshape(60, -1)[:, :-1]
    design = np.hstack([shared, (np.eye(arms)[arm, :, None] * x[:, None, :owned]).reshape(60, -1)])
    prior = np.append(shared_prior.ravel()[:-1], own_prior)
    covariance = np.linalg.inv(design.T @ design + np.diag(1 / prior))
    for name, exact in ("mean", covariance @ design.T @ y), ("variance", covariance.diagonal()):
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


def neglected(clicks_on_ios):
    """Arm 0 earns 10% of 20,000 visitors. Arm 1 has had 100 visitors on ios and 400 elsewhere."""
    ios = np.r_[np.arange(20_000) % 5 == 0, np.arange(500) < 100]
    clicked = np.r_[np.arange(20_000) % 50 < 5, np.arange(100) < clicks_on_ios, np.arange(400) < 20]
    random = np.random.default_rng(0)
    others = random.integers(8, size=(len(ios), 6)).astype(str).tolist()
    contexts = [
        {"ios": bool(a), **dict(zip("abcdef", b, strict=True))} for a, b in zip(ios, others, strict=True)
    ]
    rows = rows_of(contexts, np.r_[np.zeros(20_000, int), np.ones(500, int)], clicked)
    rows.number = random.permutation(len(ios))
    return fitted(rows)


def test_a_sign_of_a_niche_is_followed_up():
    def chances_of_the_neglected_arm(model):
        contexts = [dict.fromkeys("abcdef", "0") | {"ios": ios} for ios in (True, False)]
        return Med().probabilities(predicted(model, contexts))[:, 1]

    model = neglected(clicks_on_ios=14)
    on_ios, elsewhere = chances_of_the_neglected_arm(model)
    assert on_ios > 2 * elsewhere
    assert on_ios > 10 * chances_of_the_neglected_arm(neglected(clicks_on_ios=5))[0]


def test_rows_that_represent_several_decisions_make_the_model_no_surer():
    contexts, arm, reward = devices()
    once, tenfold = (fitted(rows_of(contexts, arm, reward, weight=np.full(len(arm), w))) for w in (1.0, 10.0))
    assert tenfold.variances == pytest.approx(once.variances, rel=1e-3)
