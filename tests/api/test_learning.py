"""Traffic that would teach a plain average the wrong arm."""

from random import Random

import pytest

from tests.api.driver import REVENUE, Experiment, greedy, refused, with_history
from tests.support.recount import assert_recount

MED = {"name": "med"}
either_policy = pytest.mark.parametrize("policy", [greedy(0.1), MED], ids=["epsilon", "med"])


@pytest.fixture(params=[pytest.param(1, marks=pytest.mark.thorough), None], ids=["seeded", "by a job"])
def seed(request):
    """A seeded experiment is analysed by the writer, and any other in the background."""
    return request.param


def live(clocked, experiment, rounds, rates, size=300, **body):
    for _ in range(rounds):
        experiment.run(size, rates, **body)
        clocked.wait(60)


def report_of(experiment):
    report = experiment.read("/report")
    return report["winner"], report["summary"]


def test_a_pin_through_a_poor_season_does_not_cost_the_better_arm_its_traffic(clocked, create, seed):
    experiment = create(policy=greedy(1), seed=seed)
    live(clocked, experiment, 4, {"a": 0.15, "b": 0.3})
    experiment.change(policy=greedy(0.1), pinned_arm="b")
    live(clocked, experiment, 3, {"b": 0.05}, size=1000)
    experiment.change(pinned_arm=None)
    clocked.wait()
    assert experiment.arm("b", "probability") > (0.5,)
    live(clocked, experiment, 4, {"a": 0.025, "b": 0.05})  # this shows that "b" has not broken
    assert experiment.arm("b", "q") < experiment.arm("a", "q")
    assert experiment.column("probability") == pytest.approx([0.05, 0.95], abs=0.01)
    assert report_of(experiment)[0] == "b"
    receipt = experiment.reward(0, experiment.select(eligible=["b"]))
    assert receipt["estimate"] == pytest.approx(experiment.arm("b", "estimate")[0])


@pytest.mark.parametrize("name", ["epsilon_greedy", "med", "thompson"])
def test_a_very_poor_season_does_not_level_the_other_arms(create, name):
    experiment = create("abc", policy=greedy(1))
    experiment.run(1500, {"a": 0.3, "b": 0.5, "c": 0.1})
    experiment.change(policy={"name": name}, pinned_arm="b")
    experiment.run(9000, {"b": 0.02})
    experiment.change(pinned_arm=None)
    experiment.change_arm("b", active=False)
    assert experiment.arm("a", "probability") > (0.9,)
    assert min(experiment.column("estimate")) >= 0


@either_policy
def test_an_arm_that_joins_in_a_sale_does_not_take_over(clocked, create, policy):
    experiment = create(policy=policy)
    live(clocked, experiment, 10, {"a": 0.2, "b": 0.14})
    experiment.add_arm("c")
    live(clocked, experiment, 20, {"a": 0.4, "b": 0.28, "c": 0.28})
    assert experiment.arm("a", "probability") > (0.9,)


def test_a_mailing_whose_opens_are_loaded_a_night_late(clocked, create, seed):
    rates, experiment = dict(zip("abcd", (0.18, 0.2, 0.22, 0.3), strict=True)), create("abcd", seed=seed)
    shares, unloaded = [], []
    for _ in range(6):
        sent = experiment.select_many(3000)
        shares.append(sum(mail["arm"] == "d" for mail in sent) / len(sent))
        experiment.reward_many(unloaded, [1] * len(unloaded))
        unloaded = [mail for number, mail in enumerate(sent) if number * 37 % 100 < 100 * rates[mail["arm"]]]
        clocked.wait(86_400)
    assert min(shares[2:]) > 0.9


def test_a_better_arm_leads_although_older_customers_have_had_longer_to_buy(clocked, create):
    experiment, random, customers = create(reward=REVENUE), Random(1), []
    for day in range(18):
        if day == 11:
            experiment.add_arm("c")
        customers += experiment.select_many(600)
        buyers = [each for each in customers if random.random() < (0.3 if each["arm"] == "c" else 0.2)]
        experiment.reward_many(buyers, [10] * len(buyers), event=f"day-{day}")
        clocked.wait(86_400)
    assert experiment.arm("c", "q") < max(experiment.arm(arm, "q") for arm in "ab")
    assert experiment.arm("c", "probability") > (0.9,)


@either_policy
def test_an_arm_for_members_only_is_not_credited_with_their_appetite(clocked, create, policy):
    experiment = create(["a", "b", "members"], policy=policy)
    for _ in range(12):
        experiment.run(300, {"a": 0.1, "b": 0.06}, eligible=["a", "b"])
        experiment.run(100, {"a": 0.5, "b": 0.3, "members": 0.25})
        clocked.wait(60)
    assert experiment.arm("members", "q") > experiment.arm("a", "q")
    assert experiment.arm("a", "probability") > (0.9,)


def test_one_enormous_order_does_not_pass_for_a_good_hour(clocked, create):
    experiment = create(policy=greedy(1), reward=REVENUE)
    live(clocked, experiment, 10, {"a": 0.2, "b": 0.3})
    clocked.wait(3600)
    whale, *others = experiment.select_many(11)
    experiment.reward_many([whale, *others], [1e6] + [0] * 10)
    clocked.wait(60)
    assert experiment.column("estimate") == experiment.column("q")


def test_stock_lists_give_a_verdict(create):
    experiment, random = create("abcd", policy=greedy(1)), Random(1)
    made = experiment.batch("select", [{"eligible": random.sample("abcd", 3)} for _ in range(3000)])
    experiment.reward_many(made, [random.random() < (0.4 if each["arm"] == "c" else 0.2) for each in made])
    winner, summary = report_of(experiment)
    assert winner == "c"
    assert "if every select's eligible will include it" in summary


@pytest.mark.parametrize(("best", "winner"), [(0.5, "7"), (0.1, None)])
def test_so_do_lists_that_are_hardly_ever_the_same(create, best, winner):
    """Visitors who may get the arm 0 click more, whatever they are shown."""
    experiment, random = create(range(12), policy=greedy(0.5)), Random(1)
    for _ in range(8):
        lists = [[arm for arm in range(12) if random.random() < 0.7] for _ in range(1000)]
        made = experiment.batch("select", [{"eligible": eligible} for eligible in lists])
        rates = [
            (best if each["arm"] == "7" else 0.1) + 0.3 * (0 in offer)
            for each, offer in zip(made, lists, strict=True)
        ]
        experiment.reward_many(made, [random.random() < rate for rate in rates])
    report = experiment.read("/report")
    assert report["winner"] == winner
    first, second, *_ = report["arms"]
    assert experiment.arm("0", "q")[0] > experiment.arm("1", "q")[0] + 0.05
    assert first["value"] == pytest.approx(second["value"], abs=0.1)


def test_an_arm_that_is_offered_but_never_drawn_still_contends(create):
    experiment = create([*with_history(best=1), *range(30)], policy=greedy())
    experiment.run(280, {"best": 1})
    assert "too few results" in report_of(experiment)[1]


def test_a_verdict_says_when_its_rival_has_long_gone_untried(clocked, create):
    experiment = create(policy={"name": "race"})
    for size in 100, 100, 3000:
        assert "early traffic" not in report_of(experiment)[1]
        experiment.run(size, {"a": 0.9, "b": 0.1})
        clocked.wait()
    assert 'That rests on early traffic: "b"' in report_of(experiment)[1]


def test_an_arm_that_is_sold_out_for_good_is_left_out_until_it_is_back(create):
    experiment = create("abc", policy=greedy(1))
    experiment.run(1000, {"a": 0.2, "b": 0.5}, eligible=["a", "b"])
    winner, summary = report_of(experiment)
    assert winner == "b"
    assert 'leaves out "c"' in summary
    experiment.run(3, dict.fromkeys("abc", 0))
    assert report_of(experiment)[0] is None


def test_no_verdict_while_a_rare_large_purchase_may_be_yet_to_come(create):
    experiment = create(policy=greedy(1), reward=REVENUE)
    made = experiment.select_many(400)
    experiment.reward_many(made, [10 * (each["arm"] == "a" and n % 5 == 0) for n, each in enumerate(made)])
    winner, summary = report_of(experiment)
    assert winner is None
    assert '"b" has too few results' in summary


def test_a_verdict_is_withdrawn_soon_after_the_arms_swap(create):
    experiment = create(policy=greedy(1))
    experiment.run(10_000, {"a": 0.3, "b": 0.1})
    assert report_of(experiment)[0] == "a"
    experiment.run(1_500, {"a": 0.1, "b": 0.3})
    winner, summary = report_of(experiment)
    assert winner is None
    assert '"b" has been better lately' in summary


def test_thin_periods_are_compared_together(clocked, create):
    experiment = create("abc", policy=greedy(1), reward={"min": 1, "max": 5, "default": None})
    means, random = {"a": 3.3, "b": 4.2, "c": 3.2}, Random(1)
    for _ in range(100):
        rated = experiment.select_many(12)[:2]
        experiment.reward_many(
            rated, [min(max(random.gauss(means[each["arm"]], 0.8), 1), 5) for each in rated]
        )
        clocked.wait(7200)
    report = experiment.read("/report")
    assert report["winner"] == "b"
    for arm in report["arms"]:
        assert arm["value"] == pytest.approx(means[arm["name"]], abs=0.3)
        assert arm["high"] - arm["low"] < 1.5


@pytest.mark.parametrize(("low", "high"), [(1, 5), (-5, -1)])
def test_an_untried_arms_estimate_is_in_the_range(create, low, high):
    experiment = create(reward={"min": low, "max": high, "default": None})
    assert all(low <= estimate <= high for estimate in experiment.column("estimate"))
    experiment.play("a", low + 1)
    assert low <= experiment.arm("b", "estimate")[0] <= low + 1


@pytest.mark.parametrize("policy", [MED | {"prove": True}, {"name": "race"}], ids=["prove", "race"])
def test_a_policy_that_seeks_a_verdict_gets_one_and_then_pays_little(clocked, create, policy, seed):
    experiment = create("abc", policy=policy, seed=seed)
    assert min(experiment.column("probability")) >= 0.1
    live(clocked, experiment, 25, {"a": 0.3, "b": 0.5, "c": 0.9}, size=30)
    assert report_of(experiment)[0] == "c"
    assert experiment.arm("c", "probability") == pytest.approx((0.96 if "prove" in policy else 1,), abs=0.01)

    assert experiment.select(eligible=["a", "b"])["probability"] >= 0.1
    experiment.change_arm("c", active=False)
    clocked.wait()
    assert min(experiment.column("probability")[:2]) >= 0.1


def test_steady_traffic_keeps_the_textbooks_estimates(clocked, create, seed):
    experiment = create("abc", seed=seed)
    live(clocked, experiment, 20, {"a": 0.3, "b": 0.5, "c": 0.4})
    assert experiment.column("estimate") == experiment.column("q")


def test_a_seed_gives_the_same_arms_although_analyses_steer_them(service, create):
    def arms_shown(experiment):
        for level in 0.1, 0.6:
            for _ in range(8):
                experiment.run(100, {"a": level, "b": level + 0.05, "c": level})
            experiment.try_add_arm("c")
        assert experiment.column("estimate") != experiment.column("q")
        return experiment.log("arm")

    fields = {"policy": MED | {"prove": True}, "reward": {"default": None}, "seed": 1}
    assert arms_shown(create(**fields)) == arms_shown(Experiment.create(service.http, **fields))


class TestRemovingAnArm:
    def test_it_goes_but_its_log_stays(self, clocked, api, create):
        experiment = create("abc", reward={"window_seconds": 10})
        experiment.play("c", 1, 0)
        old = experiment.select(key="u", eligible=["a"])
        refused(experiment.try_remove_arm("a"), "arm_in_use", "deactivate")
        experiment.change_arm("a", active=False, payload=1)
        assert [arm["name"] for arm in experiment.remove_arm("a")["arms"]] == ["b", "c"]
        refused(experiment.try_remove_arm("a"), "arm_not_found")
        for target in {"key": "u"}, {"decision_id": old["decision_id"]}:
            refused(experiment.try_reward(1, **target), "arm_removed", "removed")
        clocked.wait(11)
        assert [(entry["arm"], entry["outcome"]) for entry in assert_recount(api, experiment.id)][2:] == [
            ("a", "defaulted")
        ]
        assert [arm["name"] for arm in experiment.read("/report")["arms"]] == ["b", "c"]
        assert experiment.reward(1, experiment.select(key="u", eligible=["c"]))["n"] == 3

    def test_its_name_and_its_place_are_free_again(self, create):
        experiment = create(range(1000))
        old = experiment.select(eligible=["0"])
        experiment.change_arm("0", active=False)
        refused(experiment.try_add_arm("new"), "invalid_request", "1,000")
        experiment.remove_arm("0")
        experiment.add_arm("0", payload="the second")
        refused(experiment.try_reward(1, old), "arm_removed")
        assert experiment.select(eligible=["0"])["payload"] == "the second"
        assert experiment.arm("0", "selections") == (1,)


@pytest.mark.parametrize("twin", ["café ", "cafe\u0301", "\u00a0café", "ca\u200bfé"])
def test_a_name_that_looks_like_another_is_refused(api, create, fresh_id, twin):
    refused(
        api.post("/experiments", json={"id": fresh_id, "arms": ["café", twin]}), "invalid_request", "look"
    )
    refused(create(["café", "cafe", "Café"]).try_add_arm(twin), "arm_exists", "café")


@pytest.mark.parametrize("name", ["\u200b", " ", "\u2060 \ufeff", "\u3164", "\ufe0f"])
def test_a_name_that_cannot_be_seen_is_refused(api, create, fresh_id, name):
    refused(api.post("/experiments", json={"id": fresh_id, "arms": ["a", name]}), "invalid_request", "seen")
    refused(create().try_add_arm(name), "invalid_request", "seen")


def test_prices_must_be_quoted(api, fresh_id):
    refused(
        api.post("/experiments", json={"id": fresh_id, "arms": [9.99, 14.99]}), "invalid_request", "quotes"
    )
