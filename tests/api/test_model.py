"""Any sequence of calls leaves the service where a plain model of its rules ends up."""

from dataclasses import dataclass
from statistics import fmean

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.api.driver import Experiment, fresh_name, greedy, ok, refused
from tests.support.recount import assert_recount

EPSILON = 0.5
ARMS = st.sampled_from("abc")
KEYS = st.sampled_from(["ann", "bob"])
WINDOWS = st.sampled_from([10.5, 30.5])  # the clock moves by whole seconds, so it never lands on an edge
ELIGIBLE = st.sampled_from([["a"], ["b"], ["b", "a"], ["a", "c"]])
SELECTS = st.fixed_dictionaries({}, optional={"key": KEYS, "eligible": ELIGIBLE})
VALUES = st.sampled_from([1, 0, 0.25, 0.5, 0.75, 2])
REWARDS = st.one_of(
    st.fixed_dictionaries({"reward": VALUES, "decision_id": st.integers(0, 9), "replace": st.booleans()}),
    st.fixed_dictionaries({"reward": VALUES, "key": KEYS, "replace": st.booleans()}),
    st.fixed_dictionaries({"reward": VALUES, "arm": ARMS}),
)


class RefusalError(Exception):
    pass


def require(condition, code):
    if not condition:
        raise RefusalError(code)


@dataclass
class Decision:
    decision_id: str
    arm: str
    key: str | None
    eligible: list[str] | None
    pinned: bool = False
    age: int = 0
    outcome: str = "pending"
    reward: float | None = None


class Model:
    """One experiment as a list of decisions. It is told what was drawn, and checks all the rest."""

    def __init__(self, default, window):
        self.default, self.window = default, window
        self.arms = {"a": True, "b": True}
        self.pinned = None
        self.decisions = []
        self.last_given = {}
        self.anyone_moved = False  # to another arm, whose rewards then count in the first one's estimate

    def served(self):
        return [self.pinned] if self.pinned else [arm for arm, active in self.arms.items() if active]

    def counted(self, arm):
        rewards = [d.reward for d in self.decisions if d.arm == arm and d.reward is not None]
        return {"n": len(rewards), "q": pytest.approx(fmean(rewards or [0]), abs=1e-9)}

    def select(self, answer, estimates, key=None, eligible=None):
        require(set(eligible or []) <= self.arms.keys(), "unknown_arm")
        choices = [arm for arm in self.served() if eligible is None or arm in eligible]
        require(choices, "no_eligible_arm")
        earlier = [d for d in self.decisions if key and d.key == key and d.arm in choices]
        earlier = [d for d in earlier if not d.pinned] or (earlier if self.pinned else [])
        assert answer.get("repeated") == bool(earlier), answer
        if earlier:
            assert (answer["decision_id"], answer["arm"]) == (earlier[0].decision_id, earlier[0].arm)
        else:
            assert answer["arm"] in choices
            if estimates:
                best = max(estimates[arm] for arm in choices)
                leaders = [arm for arm in choices if estimates[arm] >= best * (1 - 1e-14)]
                share = (answer["arm"] in leaders) / len(leaders)
                assert answer["probability"] == pytest.approx(EPSILON / len(choices) + (1 - EPSILON) * share)
            self.anyone_moved |= key in self.last_given
            logged = choices if self.pinned or choices != self.served() else None
            self.decisions.append(
                Decision(answer["decision_id"], answer["arm"], key, logged, bool(self.pinned))
            )
        if key:
            self.last_given[key] = earlier[0] if earlier else self.decisions[-1]

    def reward(self, answer, reward, decision_id=None, key=None, arm=None, replace=False):
        require(reward <= 1, "reward_out_of_range")
        if arm:
            require(arm in self.arms, "unknown_arm")
            found = [d for d in self.decisions if d.arm == arm and d.outcome == "pending"]
            if not found and self.default is None:
                self.decisions += (found := [Decision(answer["decision_id"], arm, None, None)])
        else:
            found = [
                d for d in self.decisions if d.decision_id == decision_id or d is self.last_given.get(key)
            ]
            # A visitor's reward counts once, whichever decision has it.
            rewarded = [d for d in self.decisions if key and d.key == key and d.outcome == "rewarded"]
            if rewarded and found[0] not in rewarded:
                found = rewarded
        require(found, "decision_not_found")
        decision = found[-1]
        duplicate = decision.outcome == "rewarded" and decision.reward == reward
        require(decision.outcome != "rewarded" or duplicate or replace, "reward_conflict")
        decision.outcome, decision.reward = "rewarded", reward
        expected = {"decision_id": decision.decision_id, "arm": decision.arm, "duplicate": duplicate}
        assert answer == answer | expected | self.counted(decision.arm)

    def wait(self, seconds):
        for decision in self.decisions:
            decision.age += seconds
            if decision.outcome == "pending" and decision.age > self.window:
                decision.outcome = "expired" if self.default is None else "defaulted"
                decision.reward = self.default


class Machine(RuleBasedStateMachine):
    def __init__(self, service):
        super().__init__()
        self.service = service
        self.experiment = None

    @initialize(default=st.sampled_from([0, None, 0.5]), window=WINDOWS)
    def create(self, default, window):
        id = self.experiment.id if self.experiment else fresh_name()
        reward = {"default": default, "window_seconds": window}
        self.experiment = Experiment.create(
            self.service.http, id=id, policy=greedy(EPSILON), reward=reward, seed=1
        )
        self.model = Model(default, window)
        self.select([{"key": "ann"}, {"key": "bob"}, {}])  # so that there is something to reward

    @precondition(lambda self: len(self.model.decisions) > 12)
    @rule()
    def delete_and_create_again(self):
        self.teardown()
        self.create(self.model.default, self.model.window)

    def teardown(self):
        if self.experiment:
            assert_recount(self.service.http, self.experiment.id)
            self.service.http.delete(self.experiment.path).raise_for_status()

    def send(self, action, items, check):
        """One item goes alone, and more go as a batch."""
        if len(items) == 1:
            reply = self.service.http.post(f"{self.experiment.path}/{action}", json=items[0])
            answers = [reply.json() if reply.is_success else {"error": reply.json()}]
        else:
            answers = self.experiment.batch(action, items)
        for item, answer in zip(items, answers, strict=True):
            code = None
            try:
                check(answer, item)
            except RefusalError as refusal:
                [code] = refusal.args
            assert answer.get("error", {}).get("code") == code

    @rule(items=st.lists(SELECTS, min_size=1, max_size=5))
    def select(self, items):
        estimates = self.estimates if len(items) == 1 else None  # in a batch, they move unseen
        self.send("select", items, lambda answer, item: self.model.select(answer, estimates, **item))

    @rule(items=st.lists(REWARDS, min_size=1, max_size=8))
    def reward(self, items):
        ids = [decision.decision_id for decision in self.model.decisions] + ["unknown"]
        items = [
            item | {"decision_id": ids[item["decision_id"] % len(ids)]} if "decision_id" in item else item
            for item in items
        ]
        self.send("reward", items, lambda answer, item: self.model.reward(answer, **item))

    @rule(seconds=st.sampled_from([0, 6, 25]), window=st.none() | WINDOWS)
    def wait(self, seconds, window):
        if window:
            self.model.window = window
            self.experiment.change(reward={"window_seconds": window})
        self.service.wait(seconds)
        self.model.wait(seconds)

    @rule(arm=ARMS, active=st.booleans())
    def add_or_change_arm(self, arm, active):
        if arm not in self.model.arms:
            self.experiment.add_arm(arm, active=active)
        elif not active and self.model.served() == [arm]:
            refused(self.experiment.try_change_arm(arm, active=False), "arm_in_use")
            return
        else:
            self.experiment.change_arm(arm, active=active)
        self.model.arms[arm] = active

    @rule(arm=st.none() | ARMS)
    def pin(self, arm):
        if arm is None or self.model.arms.get(arm):
            self.model.pinned = self.experiment.change(pinned_arm=arm)["pinned_arm"]
            assert self.model.pinned == arm
        else:
            refused(self.experiment.try_change(pinned_arm=arm), "unknown_arm")

    @rule(key=KEYS)
    def forget(self, key):
        decisions = [decision for decision in self.model.decisions if decision.key == key]
        assert ok(self.service.http.post("/forget", json={"key": key})) == {"decisions": len(decisions)}
        self.model.last_given.pop(key, None)
        for decision in decisions:
            decision.key = None

    @invariant()
    def the_log_and_the_statistics_match(self):
        model, arms = self.model, self.experiment.read()["arms"]
        for entry, decision in zip(self.experiment.log(), model.decisions, strict=True):
            assert (
                Decision(**{field: entry.get(field, unseen) for field, unseen in vars(decision).items()})
                == decision
            )
        assert {arm["name"]: arm["active"] for arm in arms} == model.arms
        for arm in arms:
            outcomes = [decision.outcome for decision in model.decisions if decision.arm == arm["name"]]
            counts = {"selections": len(outcomes), "pending": outcomes.count("pending")}
            assert arm == arm | counts | model.counted(arm["name"])
            assert (arm["probability"] > 0) == (arm["name"] in model.served())
            if arm["n"] and not model.anyone_moved and (model.default is None or not arm["pending"]):
                assert arm["estimate"] == arm["q"]
        self.estimates = {arm["name"]: arm["estimate"] for arm in arms}


def test_the_service_agrees_with_the_model(clocked):
    budget = settings(
        max_examples=15,
        stateful_step_count=25,
        derandomize=True,
        phases=[Phase.generate],  # shrinking over HTTP takes minutes, and 25 steps can be read as they are
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(clocked), settings=budget)
