"""Traffic that would teach a plain average the wrong arm must not mislead a context model either."""

from random import Random
from statistics import mean

import pytest

from tests.api.driver import REVENUE, UNCOUNTED, greedy
from tests.support.clocked import ClockedService

pytestmark = pytest.mark.thorough

DEVICES = ("ios", "android")
DAY = 86_400
either_policy = pytest.mark.parametrize("policy", [greedy(0.1), {"name": "med"}], ids=["epsilon", "med"])


@pytest.fixture(scope="module")
def clocked(new_database):
    """On SQLite alone, since the fit is the same on both."""
    with ClockedService(new_database("sqlite")) as service:
        yield service


@pytest.fixture
def site(clocked, create):
    return lambda means, **fields: Site(clocked, create(list(means), **fields), means)


class Site:
    """An experiment and its visitors. `means` has each arm's mean reward on ios and on android."""

    def __init__(self, clocked, experiment, means):
        self.clocked, self.experiment, self.means, self.random = clocked, experiment, dict(means), Random(1)

    def show(self, visits):
        """Decisions for these selects, each with its visitor's device and its mean reward."""
        visits = [{"context": self.context()} | visit for visit in visits]
        shown = []
        for visit, decision in zip(visits, self.experiment.batch("select", visits), strict=True):
            device = visit["context"]["device"]
            rate = self.means[decision["arm"]][DEVICES.index(device)]
            shown.append(visit | decision | {"device": device, "mean": rate})
        return shown

    def context(self):
        return {"device": self.random.choice(DEVICES), "hour": self.random.randrange(24)}

    def converted(self, shown, level=1):
        return [each for each in shown if self.random.random() < level * each["mean"]]

    def pay(self, shown, reward=1, **body):
        self.experiment.reward_many(shown, [reward] * len(shown), **body)

    def live(self, hours, size=500, level=1, reward=1):
        """Only successes are reported. Returns all the decisions."""
        shown = []
        for _ in range(hours):
            shown += self.show([{}] * size)
            self.pay(self.converted(shown[-size:], level), reward)
            self.clocked.wait(3600)
        return shown

    def add_arm(self, name, means):
        self.means[name] = means
        self.experiment.add_arm(name)

    def preview(self, device, field):
        return {arm["name"]: arm[field] for arm in self.experiment.preview(context={"device": device})}

    def favourites(self):
        """The arm that most visitors on each device would get now, if there is one."""
        chances = [self.preview(device, "probability") for device in DEVICES]
        return [next((arm for arm in each if each[arm] > 0.6), None) for each in chances]


def share(shown, **arms):
    """How many of the decisions had the arm that is given for their device."""
    return mean(each["arm"] == arms[each["device"]] for each in shown)


@either_policy
def test_a_pin_through_a_poor_season_costs_no_arm_its_visitors(site, policy):
    site = site({"a": (0.2, 0.5), "b": (0.5, 0.2)}, policy=greedy(1))
    site.live(3)
    site.experiment.change(policy=policy, pinned_arm="b")
    site.live(3, size=2000, level=0.1)
    site.experiment.change(pinned_arm=None)
    assert site.experiment.arm("b", "q") < site.experiment.arm("a", "q")
    assert share(site.live(3), ios="b", android="a") > 0.85


@either_policy
def test_an_arm_that_joins_in_a_sale_does_not_take_over(site, policy):
    site = site({"a": (0.3, 0.1), "b": (0.1, 0.3)}, policy=greedy(1))
    site.live(4)
    site.experiment.change(policy=policy)
    site.add_arm("c", (0.18, 0.18))
    site.live(6, level=2.5)
    assert site.experiment.arm("c", "q") > (0.3,)
    assert share(site.live(2, level=2.5), ios="a", android="b") > 0.8
    assert share(site.live(4), ios="a", android="b") > 0.8


@either_policy
def test_a_mailing_whose_opens_are_loaded_a_night_late(clocked, site, policy):
    site = site({"a": (0.2, 0.2), "b": (0.4, 0.15), "c": (0.15, 0.4)}, policy=policy)
    shares, unloaded = [], []
    for _ in range(6):
        sent = site.show([{}] * 2000)
        shares.append(share(sent, ios="b", android="c"))
        site.pay(unloaded)
        unloaded = site.converted(sent)
        clocked.wait(DAY)
    assert min(shares[2:]) > 0.8, shares


def test_a_better_arm_leads_although_older_customers_have_had_longer_to_buy(clocked, site):
    site, customers = site({"a": (0.2, 0.08), "b": (0.08, 0.2)}, reward=REVENUE), []
    for day in range(18):
        if day == 11:
            site.add_arm("c", (0.35, 0.1))
        customers += site.show([{}] * 400)
        site.pay(site.converted(customers), 10, event=f"day-{day}")
        clocked.wait(DAY)
    assert site.experiment.arm("c", "q") < site.experiment.arm("a", "q")
    assert site.favourites() == ["c", "b"]


@either_policy
def test_an_arm_for_members_only_is_not_credited_with_their_appetite(clocked, site, policy):
    """The context does not say who is a member."""
    site = site({"a": (0.16, 0.05), "b": (0.05, 0.16), "members": (0.07, 0.07)}, policy=greedy(1))
    for hour in range(10):
        if hour == 3:
            site.experiment.change(policy=policy)
        others, members = site.show([{"eligible": ["a", "b"]}] * 600), site.show([{}] * 200)
        site.pay(site.converted(others) + site.converted(members, 5))
        clocked.wait(3600)
    assert site.experiment.arm("members", "q") > site.experiment.arm("a", "q")
    assert share(members, ios="a", android="b") > 0.8
    assert share(others, ios="a", android="b") > 0.8


def with_stock_lists(clocked, site, poor_arms):
    """Visitors who may get the arm 0 click more, whatever they are shown."""
    means = {"a": (0.65, 0.35), "b": (0.1, 0.55)} | {str(arm): (0.1, 0.1) for arm in range(poor_arms)}
    site = site(means, policy=greedy(1))
    for _ in range(4):
        lists = [site.random.sample(list(means), 3 * len(means) // 4) for _ in range(2000)]
        shown = site.show({"eligible": eligible} for eligible in lists)
        site.pay(
            site.converted(each | {"mean": each["mean"] + 0.3 * ("0" in each["eligible"])} for each in shown)
        )
        clocked.wait(3600)
    site.experiment.change(policy=greedy(0.1))
    return site


def test_stock_lists_give_fair_estimates_and_a_verdict_that_advises_no_pin(clocked, site):
    site = with_stock_lists(clocked, site, 2)
    assert site.favourites() == ["a", "b"]
    estimates = site.preview("ios", "estimate")
    assert estimates["0"] == pytest.approx(estimates["1"], abs=0.08)
    report = site.experiment.read("/report")
    assert report["winner"] == "a"
    assert "depends on the visitor" in report["summary"]
    assert "pin it" not in report["summary"]


def test_lists_that_are_hardly_ever_the_same_give_each_visitor_their_best(clocked, site):
    assert with_stock_lists(clocked, site, 10).favourites() == ["a", "b"]


@pytest.mark.parametrize("by", ["key", "decision_id"])
def test_visitors_who_return_under_a_pin_leave_equal_arms_equal(clocked, site, fresh_id, by):
    site = site({"a": (0.4, 0.4), "b": (0.4, 0.4), "c": (0.7, 0.1)}, policy=greedy(1))
    first = site.show({"key": f"{fresh_id}-{number}"} for number in range(6000))
    clocked.wait(60)
    site.experiment.change(pinned_arm="a")
    again = site.show({"key": each["key"], "context": each["context"]} for each in first[:3000])
    latest = [last | {"mean": each["mean"]} for each, last in zip(first, again + first[3000:], strict=True)]
    site.experiment.batch("reward", [{by: each[by], "reward": 1} for each in site.converted(latest)])
    site.experiment.change(pinned_arm=None)
    clocked.wait(7200)
    for device, of_c in zip(DEVICES, site.means["c"], strict=True):
        assert site.preview(device, "estimate") == pytest.approx({"a": 0.4, "b": 0.4, "c": of_c}, abs=0.07)
    assert site.experiment.read("/report")["winner"] is None


def test_a_typo_that_is_replaced_is_as_if_never_sent(clocked, site):
    site = site({"a": (0.5, 0.2), "b": (0.2, 0.5)}, policy=greedy(0.5), reward=REVENUE)
    mistyped = site.live(3, reward=7)[:1]
    site.pay(mistyped, 1.8e12, replace=True)
    site.live(2, reward=7)
    site.pay(mistyped, 7, replace=True)
    clocked.wait(60)
    assert site.favourites() == ["a", "b"]
    assert site.preview("ios", "estimate") == pytest.approx({"a": 3.5, "b": 1.4}, abs=0.7)


def test_a_few_ratings_at_a_time_add_up(clocked, site):
    ratings = {"min": 1, "max": 5, "default": None}
    site = site({"a": (4.4, 2.8), "b": (2.8, 4.4)}, policy=greedy(0.5), reward=ratings)
    for _ in range(25):
        rated = site.show([{}] * 60)[:9]
        stars = [min(max(round(site.random.gauss(each["mean"], 0.7)), 1), 5) for each in rated]
        site.experiment.reward_many(rated, stars)
        clocked.wait(7200)
    assert site.preview("ios", "estimate") == pytest.approx({"a": 4.4, "b": 2.8}, abs=0.5)
    assert site.favourites() == ["a", "b"]
    site.add_arm("untried", (3, 3))
    assert 2 < site.preview("ios", "estimate")["untried"] < 5


def test_an_arm_at_its_floor_is_found_to_suit_some_visitors(clocked, site):
    """Overall, `a` is clearly worse by the first fit."""
    policy = {"name": "med", "min_probability": 0.05}
    site = site({"a": (0.85, 0.3), "b": (0.68, 0.7)}, policy=policy, reward=UNCOUNTED)
    for _ in range(6):
        scored = site.show([{}] * 100)
        site.experiment.reward_many(
            scored, [each["mean"] + site.random.uniform(-0.1, 0.1) for each in scored]
        )
    assert site.experiment.arm("a", "probability") < (0.1,)
    clocked.wait(60)
    assert site.favourites() == ["a", "b"]


@either_policy
def test_a_half_life_lets_tastes_swap(site, policy):
    site = site({"a": (0.5, 0.2), "b": (0.2, 0.5)}, policy=policy | {"half_life_seconds": 7200})
    site.live(10)
    assert share(site.live(4), ios="a", android="b") > 0.7
    site.means = {"a": (0.2, 0.5), "b": (0.5, 0.2)}
    site.live(8)
    assert share(site.live(4), ios="b", android="a") > 0.7


@pytest.mark.parametrize("cap", [20, None], ids=["from the start", "set afterwards"])
def test_a_cap_keeps_one_huge_order_from_deciding(clocked, site, cap):
    site = site({"a": (0.5, 0.2), "b": (0.2, 0.5)}, policy=greedy(0.5), reward=REVENUE | {"cap": cap})
    whale = next(each for each in site.live(3, reward=10) if (each["device"], each["arm"]) == ("ios", "b"))
    site.pay([whale], 1e6, event="yacht")
    site.live(1, reward=10)
    site.experiment.change(reward={"cap": 20})
    clocked.wait(60)
    assert site.favourites() == ["a", "b"]
    clocked.wait(60)
    assert site.preview("ios", "estimate") == pytest.approx({"a": 5, "b": 2}, abs=1)


@either_policy
def test_labels_that_swap_meanings_cost_less_than_having_no_context(site, policy):
    """Without a context, half of the visitors would get their best arm."""
    site = site({"a": (0.12, 0.06), "b": (0.06, 0.12)}, policy=policy)
    site.live(30)
    site.means = {"a": (0.06, 0.12), "b": (0.12, 0.06)}
    assert share(site.live(30), ios="b", android="a") > 0.65
    assert site.favourites() == ["b", "a"]


def test_an_experiment_ends_where_only_some_visitors_can_convert(site):
    means = {"a": (0.3, 0), "b": (0.21, 0), "c": (0.21, 0)}
    site = site(means, policy={"name": "med", "prove": True}, end={"on_winner": True})
    site.live(40)
    assert site.experiment.read("/report")["context"]["segments"] == []
    assert site.experiment.read()["pinned_arm"] == "a"
