"""A guardrail stops an arm whose recent values are proved to be past a limit."""

import pytest

from tests.api.driver import REVENUE, greedy
from tests.support.recount import assert_recount


@pytest.fixture
def guarded(clocked, create):
    def make(arms="ab", **guardrail):
        metrics = {"errors": {"better": "lower", "guardrail": {"max": 0.02} | guardrail}}
        return create(arms, policy=greedy(1), metrics=metrics)

    return make


@pytest.fixture
def traffic(clocked):
    """Sends selects, and then the errors alone."""

    def send(experiment, count, **rates):
        experiment.report_rates(experiment.select_many(count), rates, metric="errors", zeros=False)
        clocked.wait(1)

    return send


def test_a_long_good_past_does_not_delay_the_stop(api, guarded, traffic):
    experiment = guarded()
    traffic(experiment, 8000, a=0.01, b=0.01)
    assert experiment.column("active") == [True, True]
    traffic(experiment, 500, a=0.01, b=0.2)
    assert experiment.arm("b", "active", "stopped_by") == (False, "errors")
    newest = experiment.read("/revisions")["revisions"][0]
    assert (newest["by"], newest["change"]) == (
        "polyarm",
        {"arm": "b", "active": False, "stopped_by": "errors"},
    )
    [(kind, arm, text)] = experiment.notices("kind", "arm", "text")
    assert (kind, arm) == ("arm_stopped", "b")
    assert text.startswith(f'{experiment.id}: "b" was stopped') and text.endswith("above the limit of 2%.")  # noqa: PT018
    assert '"b" has been stopped by the guardrail on "errors".' in experiment.read("/report")["summary"]
    assert_recount(api, experiment.id)


def test_a_file_of_old_errors_is_not_a_burst(clocked, guarded):
    experiment = guarded()
    made = experiment.select_many(5000)
    clocked.wait(10)
    experiment.report_rates(made, {"a": 0.018}, metric="errors", zeros=False)
    clocked.wait(1)
    assert experiment.notices("kind") == []


def test_values_that_come_long_after_their_windows_stop_an_arm(clocked, guarded, traffic):
    experiment = guarded()
    made = experiment.select_many(1000)
    traffic(experiment, 4000)
    clocked.wait(2 * 3600)
    experiment.report_rates(made, {"b": 0.3}, metric="errors", zeros=False)
    clocked.wait(1)
    assert experiment.column("active") == [True, False]


class TestLateValues:
    """Each day's values come two days later, when newer decisions have closed without any."""

    @pytest.fixture
    def days(self, clocked):
        waiting = []

        def play(experiment, count, **rates):
            for _ in range(count):
                waiting.append((experiment.select_many(600), rates))
                clocked.wait(24 * 3600)
                if len(waiting) > 2:
                    experiment.report_rates(*waiting.pop(0), metric="errors", zeros=False)
                    clocked.wait(1)
            return [arm for kind, arm in experiment.notices("kind", "arm") if kind == "arm_stopped"]

        return play

    def test_a_pinned_arm_stays_over_its_limit_and_is_stopped_when_unpinned(self, clocked, guarded, days):
        experiment = guarded()
        experiment.change(pinned_arm="b")
        assert days(experiment, 8, b=0.3) == ["b"]
        assert experiment.read()["status"] == "over_limit"
        experiment.change(pinned_arm=None)
        clocked.wait(1)
        assert experiment.column("active") == [True, False]

    @pytest.mark.thorough
    def test_a_shared_fault_is_told_once_and_excuses_no_arm_once_another_is_well(self, guarded, days):
        experiment = guarded(max=0.12)
        assert days(experiment, 8, a=0.7, b=0.7) == [None]
        assert experiment.read()["status"] == "over_limit"
        assert days(experiment, 45, b=0.7) == ["b"]  # the first notice has expired


def test_an_orders_refund_counts_against_the_arm_that_it_was_placed_on(guarded, fresh_id):
    experiment = guarded()
    first = experiment.select(key=fresh_id, eligible=["b"])
    experiment.reward(1, key=fresh_id, event="order-7")
    experiment.select(key=fresh_id, eligible=["a"])
    receipt = experiment.reward(1, key=fresh_id, event="order-7", metric="errors")
    assert receipt["decision_id"] == first["decision_id"]


def test_a_pinned_arm_is_no_longer_over_a_limit_that_is_raised(clocked, guarded, traffic):
    experiment = guarded()
    experiment.change(pinned_arm="b")
    traffic(experiment, 600, b=0.2)
    assert experiment.read()["status"] == "over_limit"
    experiment.change(metrics={"errors": {"guardrail": {"max": 0.21}}})
    clocked.wait(1)
    assert experiment.read()["status"] == "pinned"


def test_a_shared_fault_that_is_reported_late_stops_no_arm_that_has_since_lost_traffic(
    clocked, guarded, traffic
):
    experiment = guarded()
    made = experiment.select_many(400)
    experiment.change_arm("b", max_share=0.05)
    traffic(experiment, 6000)
    clocked.wait(2 * 3600)
    experiment.report_rates(made, {"a": 0.3, "b": 0.3}, metric="errors", zeros=False)
    clocked.wait(1)
    assert experiment.notices("kind", "arm")[-1] == ("arm_stopped", None)
    assert experiment.column("active") == [True, True]


@pytest.mark.parametrize("by_person", [False, True])
def test_an_arm_that_comes_back_is_judged_afresh(clocked, guarded, traffic, by_person):
    experiment = guarded(retry_after_seconds=None if by_person else 600)
    traffic(experiment, 400, b=0.5)
    clocked.wait(590)
    assert experiment.column("active") == [True, False]
    if by_person:
        experiment.change_arm("b", active=True)
    clocked.wait(20)
    traffic(experiment, 100)
    assert experiment.arm("b", "active", "stopped_by") == (True, None)
    traffic(experiment, 400, b=0.5)
    resumed = [] if by_person else [("arm_resumed",)]
    assert experiment.notices("kind") == [("arm_stopped",), *resumed, ("arm_stopped",)]


@pytest.mark.parametrize("added_later", [False, True])
def test_regulars_keep_their_arm_and_are_judged_too(api, clocked, create, guarded, fresh_id, added_later):
    def visit():
        return [experiment.select(key=f"{fresh_id}-{visitor}") for visitor in range(150)]

    experiment = create("ab", policy=greedy(1)) if added_later else guarded()
    first = visit()
    if added_later:
        experiment.change(metrics={"errors": {"guardrail": {"max": 0.02}}})
    else:
        experiment.report_rates(first, {"b": 0.8}, metric="errors", zeros=False)
        clocked.wait(1)
        assert experiment.column("active") == [True, False]
        experiment.change_arm("b", active=True)

    second, third = visit(), visit()
    assert [each["arm"] for each in second] == [each["arm"] for each in first]
    assert all(each["repeated"] for each in second)  # or a client would take their probability for a pin
    assert third == second
    experiment.report_rates(third, {"b": 0.8}, metric="errors", zeros=False)
    clocked.wait(1)
    assert experiment.column("active") == [True, False]
    assert_recount(api, experiment.id)


def test_a_list_from_before_a_guardrail_is_judged_too(create, fresh_id):
    experiment = create("abcd", policy=greedy(1))
    first = experiment.rank(3, key=fresh_id)
    experiment.change(metrics={"errors": {"guardrail": {"max": 0.02}}})
    second = experiment.rank(3, key=fresh_id)
    assert second[0]["arm"] == first[0]["arm"]
    assert [each["repeated"] for each in second] == [True, False, False]
    assert {each["decision_id"] for each in second}.isdisjoint(each["decision_id"] for each in first)
    assert experiment.rank(3, key=fresh_id) == [each | {"repeated": True} for each in second]


def test_a_person_who_switches_a_stopped_arm_off_ends_the_retries(clocked, guarded, traffic):
    experiment = guarded(retry_after_seconds=60)
    traffic(experiment, 400, b=0.5)
    experiment.change_arm("b", active=False)
    clocked.wait(100)
    assert experiment.arm("b", "active", "stopped_by") == (False, None)


def test_a_fault_that_all_arms_share_stops_none_for_long_and_is_told_once(clocked, guarded, traffic):
    experiment = guarded("abc")
    experiment.change_arm("c", active=False)
    traffic(experiment, 400, b=0.5)
    for _ in range(4):
        traffic(experiment, 400, a=0.5, b=0.5)
        assert experiment.column("active") == [True, True, False]
    assert experiment.notices("kind", "arm") == [("arm_stopped", "b"), ("arm_resumed", "b")]

    # Once one arm is proved sound again, the guardrail is back.
    traffic(experiment, 3000, b=0.5)
    clocked.wait(3600)
    assert experiment.column("active") == [True, True, False]
    traffic(experiment, 400, b=0.5)
    assert experiment.column("active") == [True, False, False]


def test_a_pin_is_told_of_once_and_not_overruled(clocked, guarded, traffic):
    experiment = guarded()
    experiment.change(pinned_arm="b")
    for _ in range(3):
        traffic(experiment, 200, b=0.5)
    [(arm, text)] = experiment.notices("arm", "text")
    assert (arm, "is pinned, so it was not stopped" in text) == ("b", True)
    assert experiment.column("active") == [True, True]
    experiment.change(pinned_arm=None)
    clocked.wait()
    assert experiment.column("active") == [True, False]


@pytest.mark.parametrize(("broken", "active"), [("abcd", "abcd"), ("ab", "acd")])
def test_a_pin_in_a_list_does_not_hide_that_a_fault_is_shared(clocked, guarded, broken, active):
    experiment = guarded("abcd")
    experiment.change(pinned_arm="a")
    made = [each for listed in experiment.batch("rank", [{"count": 3}] * 400) for each in listed["decisions"]]
    experiment.report_rates(made, dict.fromkeys(broken, 0.5), metric="errors", zeros=False)
    clocked.wait(1)
    assert experiment.column("active") == [arm in active for arm in "abcd"]


def test_errors_count_against_the_arm_that_was_shown(clocked, guarded, fresh_id):
    experiment = guarded()
    visits = [{"key": f"{fresh_id}-{number}"} for number in range(400)]
    experiment.batch("select", visits)
    experiment.change(pinned_arm="b")
    experiment.batch("select", visits)
    experiment.batch("reward", [visit | {"reward": 1, "metric": "errors"} for visit in visits])
    clocked.wait(1)
    assert experiment.notices("arm") == [("b",)]
    assert experiment.column("active") == [True, True]


def test_excluded_decisions_trip_nothing(clocked, guarded):
    experiment = guarded()
    experiment.exclude(context={"bot": True})
    made = experiment.select_many(400, context={"bot": True})
    experiment.report_rates(made, {"b": 1}, metric="errors")
    clocked.wait(1)
    assert experiment.notices("kind") == []


def test_a_short_outage_of_all_arms_stops_none_and_the_guardrail_is_soon_back(clocked, guarded, traffic):
    experiment = guarded(["a", {"name": "b", "max_share": 0.1}])
    traffic(experiment, 1000)
    traffic(experiment, 200, a=0.4, b=0.4)
    for _ in range(4):
        clocked.wait(40)
        traffic(experiment, 200)
    assert experiment.notices("kind", "arm") == [("arm_stopped", None)]
    traffic(experiment, 300, a=0.5)
    assert experiment.column("active") == [False, True]


def test_an_arm_that_is_never_on_offer_is_no_refuge(clocked, guarded):
    experiment = guarded("abc")
    for _ in range(3):
        made = experiment.select_many(300, eligible=["a", "b"])
        experiment.report_rates(made, {"a": 0.5, "b": 0.5}, metric="errors")
        clocked.wait(1)
    assert experiment.column("active") == [True] * 3


def test_a_stopped_arm_does_not_win_under_a_pin(clocked, guarded):
    experiment = guarded()
    experiment.report_rates(experiment.run(400, {"a": 0.1, "b": 0.6}), {"b": 0.5}, metric="errors")
    clocked.wait(1)
    experiment.change(pinned_arm="a")
    assert experiment.read("/report")["winner"] is None


class TestAMin:
    def test_a_visitor_who_is_shown_another_arm_reports_on_that_too(self, clocked, create, fresh_id):
        experiment = create(policy=greedy(1), metrics={"ok": {"guardrail": {"min": 0.7}}})
        visits = [{"key": f"{fresh_id}-{number}"} for number in range(400)]
        for pinned in None, "a":
            experiment.change(pinned_arm=pinned)
            experiment.batch("select", visits)
            experiment.batch("reward", [visit | {"reward": 1, "metric": "ok"} for visit in visits])
        clocked.wait(3601)
        assert experiment.notices("kind").count(("arm_stopped",)) == 0

    @pytest.mark.parametrize("metric", [{}, REVENUE, {"default": None}])
    def test_values_that_may_still_arrive_do_not_trip_it(self, clocked, create, metric):
        experiment = create(policy=greedy(1), metrics={"paid": metric | {"guardrail": {"min": 0.3}}})
        made = experiment.select_many(1000)
        experiment.reward_many(made, [0] * 1000, metric="paid", event="seen")
        clocked.wait(1800)
        assert experiment.notices("kind") == []
        experiment.report_rates(made, {"a": 0.5}, metric="paid", event="paid", zeros=False)
        clocked.wait(1801)
        assert experiment.column("stopped_by") == [None, "paid"]

    @pytest.mark.parametrize("metric", [{}, REVENUE])
    def test_values_that_are_all_in_trip_it_at_once(self, clocked, create, metric):
        experiment = create(policy=greedy(1), metrics={"paid": metric | {"guardrail": {"min": 0.3}}})
        experiment.report_rates(experiment.select_many(1000), {"a": 0.5, "b": 0.02}, metric="paid")
        clocked.wait(1)
        assert experiment.column("stopped_by") == [None, "paid"]
