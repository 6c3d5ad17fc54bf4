"""Whatever operators and visitors do, arms that are truly equal stay equal.

Each visitor's behaviour is played once for every arm that it could have been drawn, which takes luck out of
it: any difference that is left is a bias.
"""

from collections import defaultdict

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from polyarm.counting.contribution import contribution_of
from polyarm.storage import statements
from tests.api.driver import REVENUE, Experiment, fresh_name, greedy, ok
from tests.support.recount import assert_recount

ARMS = st.sampled_from("abc")
OPERATOR = st.one_of(
    st.tuples(st.just("pin"), st.none() | ARMS),
    st.tuples(st.just("switch"), ARMS),
    st.tuples(st.just("cap"), st.sampled_from([None, 15, 40])),
    st.tuples(st.just("wait"), st.sampled_from([10, 4000])),
)
VISITORS = st.one_of(
    st.tuples(st.just("return_to"), st.none() | st.lists(ARMS, min_size=1, unique=True)),
    st.tuples(st.just("log_in"), st.booleans()),
    st.tuples(
        st.just("spend"),
        st.fixed_dictionaries(
            {
                "by": st.sampled_from(["key", "decision_id"]),
                "reward": st.sampled_from([5, 20]),
                "event": st.sampled_from([None, "order-1", "order-2"]),
                "replace": st.booleans(),
            }
        ),
    ),
)


class Shop:
    """All of its visitors do the same, whichever arm they were drawn."""

    def __init__(self, service):
        self.service, self.inactive, self.pinned = service, set(), None
        self.experiment = Experiment.create(service.http, "abc", policy=greedy(1), reward=REVENUE, seed=1)
        self.sent = {}  # the values that each event has been sent with
        self.keys = [f"{self.experiment.id}-{number}" for number in range(12)]
        self.first = self.shown = self.experiment.batch("select", [{"key": key} for key in self.keys])

    def pin(self, arm):
        if arm not in self.inactive:
            self.pinned = self.experiment.change(pinned_arm=arm)["pinned_arm"]

    def switch(self, arm):
        if self.experiment.try_change_arm(arm, active=arm in self.inactive).is_success:
            self.inactive ^= {arm}

    def cap(self, cap):
        self.experiment.change(reward={"cap": cap})

    def wait(self, seconds):
        self.service.wait(seconds)

    def return_to(self, eligible):
        shown = self.experiment.batch("select", [{"key": key, "eligible": eligible} for key in self.keys])
        if "error" not in shown[0]:
            self.shown = shown

    def log_in(self, browsed_first):
        users = [fresh_name() for _ in self.keys]
        if browsed_first:
            self.experiment.batch("select", [{"key": user} for user in users])
        items = [{"key": key, "as": user} for key, user in zip(self.keys, users, strict=True)]
        ok(self.service.http.post("/batch/alias", json={"items": items}))
        self.keys = users

    def spend(self, habit):
        body = dict(habit)
        targets = {"key": self.keys, "decision_id": [decision["decision_id"] for decision in self.shown]}
        by = body.pop("by")
        results = self.experiment.batch("reward", [body | {by: target} for target in targets[by]])
        # The only fair refusal is of another value for an event that has been sent, without `replace`.
        sent = self.sent.setdefault(body["event"], set())
        may_conflict = sent - {body["reward"]} and not body["replace"]
        refusals = {result["error"]["code"] for result in results if "error" in result}
        assert refusals <= ({"reward_conflict"} if may_conflict else set())
        sent.add(body["reward"])


def credits(service, shop):
    """What each visitor's first decision is credited with, by its arm."""
    engine = service.engine

    def read(transaction):
        state = transaction.lock_one(shop.experiment.id).state
        found = defaultdict(set)
        for decision in statements.decisions_between(
            transaction.session, state.row.serial, 0, len(shop.keys)
        ):
            contribution = contribution_of(decision, state.rules)
            found[decision.arm].add((contribution.awaited, contribution.credit))
        return found

    return service.on_loop(lambda: engine.writer.run(read))


@settings(
    max_examples=60,
    derandomize=True,
    phases=[Phase.generate],
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(steps=st.lists(VISITORS | VISITORS | OPERATOR, min_size=4, max_size=12))
@pytest.mark.thorough
def test_no_arm_is_favoured(clocked, steps):
    shop = Shop(clocked)
    for action, argument in steps:
        getattr(shop, action)(argument)
    by_arm = credits(clocked, shop)
    assert len(by_arm) == 3
    [(_, credit)] = set().union(*by_arm.values())
    assert bool(credit) == bool(shop.sent)

    clocked.wait(4000)
    assert shop.experiment.read("/report")["winner"] is None
    assert_recount(clocked.http, shop.experiment.id)
    # The running sums agree with a recount of the log, which a changed cap sets off.
    before, cap = shop.experiment.column("estimate"), shop.experiment.read()["reward"]["cap"]
    shop.cap(1000)
    shop.cap(cap)
    assert shop.experiment.column("estimate") == pytest.approx(before)
