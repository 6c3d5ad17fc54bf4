"""Select, with and without a key and a list of eligible arms."""

import pytest

from tests.api.driver import Experiment, greedy, ok, refused, with_history
from tests.support.clocked import ClockedService


def test_no_body_is_needed(api, create):
    experiment = create(["a"])
    decision = ok(api.post(f"{experiment.path}/select"))
    assert isinstance(decision.pop("decision_id"), str)
    assert decision == {"arm": "a", "payload": None, "probability": 1, "repeated": False}
    assert experiment.arm("a", "selections", "pending", "n") == (1, 1, 0)


def test_null_fields_are_as_if_left_out(create):
    experiment = create()
    assert [experiment.select(key=None, eligible=None)["repeated"] for _ in range(2)] == [False, False]


def test_eligible_limits_one_choice(create):
    experiment = create(with_history(a=0.9, b=0.5, c=0.1), policy=greedy(0.2))
    decisions = experiment.select_many(100, eligible=["c", "b", "c"])
    assert {decision["arm"]: decision["probability"] for decision in decisions} == pytest.approx(
        {"b": 0.9, "c": 0.1}
    )
    assert experiment.arm("a", "probability") == pytest.approx((0.8 + 0.2 / 3,))


def test_eligible_is_logged_only_when_it_left_out_an_active_arm(create):
    experiment = create(["a", "b", "c", {"name": "off", "active": False}])
    for eligible in (None, ["c", "b", "a"], ["a", "b", "c", "off"], ["a", "off"], ["b", "c"]):
        experiment.select(eligible=eligible)
    assert experiment.log("eligible") == [None, None, None, ["a"], ["b", "c"]]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"eligible": ["a", "nobody"]}, "unknown_arm"),
        ({"eligible": ["a", "nobody"], "key": "known"}, "unknown_arm"),
        ({"eligible": []}, "no_eligible_arm"),
        ({"eligible": ["off"], "key": "known"}, "no_eligible_arm"),
        ({"eligible": "a"}, "invalid_request"),
        *[({"key": key}, "invalid_request") for key in ["a\0", "a\tb", 1.5, True, ["k"]]],
        ({"user": "k"}, "invalid_request"),
    ],
    ids=repr,
)
def test_a_refused_select_leaves_no_trace(create, body, code):
    experiment = create(["a", {"name": "off", "active": False}])
    experiment.select(key="known")
    refused(experiment.try_select(**body), code)
    assert experiment.column("selections") == [1, 0]


class TestKeys:
    def test_a_key_keeps_its_decision_whatever_is_learned(self, clocked, create):
        experiment = create(policy=greedy(), reward={"window_seconds": 10})
        first = experiment.select(key="k")
        experiment.play("b" if first["arm"] == "a" else "a", 1, 1)
        assert experiment.select(key="k") == first | {"repeated": True}
        clocked.wait(11)
        assert experiment.select(key="k") == first | {"repeated": True}
        assert experiment.arm(first["arm"], "selections", "n") == (1, 1)

    def test_keys_are_exact_text_and_belong_to_one_experiment(self, create):
        keys = ["k", "K", "k ", "é", "e\u0301", "7", "07", "NULL", "%", "'\"\\{,}", "🎉", ".."]
        for experiment in (create(), create()):
            for repeated in (False, True):
                decisions = experiment.batch("select", [{"key": key} for key in keys])
                assert {decision["repeated"] for decision in decisions} == {repeated}
            assert experiment.log("key") == keys

    def test_unpinning_returns_a_key_to_its_first_arm(self, create):
        experiment = create()
        first = experiment.select(key="k", eligible=["a"])
        experiment.change(pinned_arm="b")
        second = experiment.select(key="k")
        assert (second["arm"], second["repeated"]) == ("b", False)
        assert experiment.select(key="k") == second | {"repeated": True}
        experiment.change(pinned_arm=None)
        assert experiment.select(key="k") == first | {"repeated": True}

    def test_an_arm_that_comes_back_gets_its_keys_back(self, create):
        experiment = create()
        first = experiment.select(key="k", eligible=["a"])
        experiment.change_arm("a", active=False)
        assert experiment.select(key="k")["arm"] == "b"
        experiment.change_arm("a", active=True)
        assert experiment.select(key="k") == first | {"repeated": True}

    def test_a_reward_goes_to_the_decision_last_given(self, create):
        experiment = create()
        for arm in "abab":
            given = experiment.select(key="k", eligible=[arm])
            assert experiment.reward(1, key="k", event=arm)["decision_id"] == given["decision_id"]
        assert experiment.column("n") == [1, 1]


class TestSeeds:
    @staticmethod
    def arms_shown(experiment, steps):
        shown = []
        for _ in range(steps):
            shown.append((decision := experiment.select())["arm"])
            experiment.reward(decision["arm"] == "b", decision)
        return shown

    def test_a_seed_gives_the_same_arms_across_a_restart(self, create, new_database):
        fields = {"arms": "abcd", "policy": greedy(0.7), "seed": 0}
        expected = self.arms_shown(create(**fields), 16)
        service = ClockedService(new_database("sqlite"))
        with service:
            id = (experiment := Experiment.create(service.http, **fields)).id
            shown = self.arms_shown(experiment, 8)
        with service:
            shown += self.arms_shown(Experiment(service.http, id), 8)
        assert shown == expected

    @pytest.mark.parametrize("seeds", [(1, 2), (None, None)])
    def test_other_seeds_and_no_seed_give_other_arms(self, create, seeds):
        first, second = ([d["arm"] for d in create(seed=seed).select_many(64)] for seed in seeds)
        assert first != second

    def test_processes_share_no_draws_without_a_seed(self, start_service):
        with_one_id = [Experiment.create(start_service().http, id="same", seed=None) for _ in range(2)]
        first, second = ([d["arm"] for d in experiment.select_many(64)] for experiment in with_one_id)
        assert first != second
