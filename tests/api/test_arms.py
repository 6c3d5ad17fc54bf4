"""Adding, editing and pinning arms while an experiment runs."""

import pytest

from tests.api.driver import greedy, refused, with_history


def arms_of(decisions):
    return {decision["arm"] for decision in decisions}


def test_an_added_arm_is_served_at_once(create):
    experiment = create(policy=greedy())
    experiment.select()
    changed = experiment.add_arm("c", payload={"x": 1}, history={"n": 10, "q": 0.9})
    assert changed == experiment.read()
    assert experiment.column("name") == ["a", "b", "c"]
    assert experiment.select().items() >= {"arm": "c", "payload": {"x": 1}, "probability": 1}.items()


def test_an_arm_can_be_added_inactive(create):
    experiment = create()
    experiment.add_arm("c", active=False)
    assert experiment.column("probability") == [0.5, 0.5, 0]


def test_a_refused_arm_is_not_added(create):
    experiment = create(["a", {"name": "off", "active": False}])
    before = experiment.read()
    refused(experiment.try_add_arm("a"), "arm_exists")
    refused(experiment.try_add_arm("off"), "arm_exists")
    refused(experiment.try_add_arm(".."), "invalid_request")
    refused(experiment.try_add_arm("c", history={"n": 1, "q": 2}), "invalid_request", "history.q")
    assert experiment.read() == before


def test_a_payload_can_be_changed_and_cleared(create):
    experiment = create(["a"])
    assert experiment.select(key="k")["payload"] is None
    for payload in ("first", {"second": 2}, None):
        experiment.change_arm("a", payload=payload)
        experiment.change_arm("a", active=True)
        assert experiment.select(key="k")["payload"] == payload


def test_only_active_and_payload_can_change(create):
    experiment = create()
    refused(experiment.try_change_arm("a", history={"n": 1, "q": 1}), "invalid_request", "history")
    refused(experiment.try_change_arm("a", active=None), "invalid_request", "active")
    for name in ("A", "a/", "\0", ""):
        refused(experiment.try_change_arm(name, active=False), "arm_not_found")


def test_an_inactive_arm_is_never_chosen_and_keeps_its_statistics(create):
    experiment = create(with_history(a=0.9, b=0.2, c=0.1), policy=greedy(0.2, min_probability=0.1))
    experiment.change_arm("a", active=False)
    assert experiment.column("probability") == pytest.approx([0, 0.82, 0.18])
    assert arms_of(experiment.select_many(100)) == {"b", "c"}
    assert experiment.arm("a", "n", "q") == (100, 0.9)
    experiment.change_arm("a", active=True)
    assert experiment.arm("a", "probability") > (0.5,)


def test_the_last_active_arm_stays_active(create):
    experiment = create()
    experiment.change_arm("a", active=False)
    experiment.change_arm("a", active=False)
    refused(experiment.try_change_arm("b", active=False, payload="new"), "arm_in_use")
    assert experiment.arm("b", "active", "payload") == (True, None)


def test_the_pinned_arm_stays_active(create):
    experiment = create(pinned_arm="a")
    refused(experiment.try_change_arm("a", active=False), "arm_in_use", "unpin")
    experiment.change_arm("b", active=False)
    assert experiment.column("active") == [True, False]


def test_a_pin_takes_all_traffic_until_it_is_lifted(create):
    experiment = create(with_history(a=0.9, b=0.1), policy=greedy(0.5, min_probability=0.2))
    experiment.change(pinned_arm="b")
    assert experiment.column("probability") == [0, 1]
    experiment.select_many(20)
    experiment.select(eligible=["a", "b"])
    refused(experiment.try_select(eligible=["a"]), "no_eligible_arm", "pinned")
    logged = [(entry["arm"], entry["probability"], entry["eligible"]) for entry in experiment.log()]
    assert logged == [("b", 1, ["b"])] * 21

    assert experiment.change(pinned_arm=None)["pinned_arm"] is None
    assert arms_of(experiment.select_many(50)) == {"a", "b"}
