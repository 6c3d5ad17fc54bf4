"""Creating, listing, changing and deleting experiments."""

import json
from datetime import datetime

import pytest
import sqlalchemy

from tests.api.driver import UNBOUNDED, UNCOUNTED, Experiment, fresh_name, greedy, ok, refused, with_history
from tests.support.clocked import ClockedService


def test_an_id_and_arms_are_enough(clocked, api, fresh_id):
    created = ok(api.post("/experiments", json={"id": fresh_id, "arms": ["red", "blue"]}), 201)

    assert ok(api.get(f"/experiments/{fresh_id}")) == created
    assert datetime.fromisoformat(created.pop("created_at")) == clocked.now
    assert created.pop("policy").items() >= {"name": "epsilon_greedy", "epsilon": 0.1}.items()
    arm = {"payload": None, "features": None, "active": True, "history": None, "probability": 0.5}
    arm |= {"max_share": None, "stopped_by": None}
    arm |= dict.fromkeys(["n", "q", "selections", "pending", "estimate", "rewards"], 0)
    assert created == {
        "id": fresh_id,
        "description": "",
        "arms": [{"name": "red", "id": 0, **arm}, {"name": "blue", "id": 1, **arm}],
        "reward": {"min": 0, "max": 1, "default": 0, "window_seconds": 3600, "cap": None},
        "pinned_arm": None,
        "seed": None,
        "public": False,
        "metrics": {},
        "revision": 1,
        "status": "no_traffic",
        "ranked": False,
        **dict.fromkeys(["end", "keep_seconds", "ended_at", "expected_reward"]),
    }


def test_every_field_is_kept(create):
    fields = {
        "description": "Two lines\nof text: 日本語",
        "reward": {"min": -5, "max": None, "default": -1, "window_seconds": 1.5, "cap": 9},
        "pinned_arm": "b",
        "seed": 2**63,
    }
    arm = {"name": "a", "payload": [1], "active": False, "history": {"n": 3, "q": 2.5, "std": 1}}
    policy = {"name": "ucb1", "c": 2, "initial_value": 3, "half_life_seconds": 60, "min_probability": 0.1}

    stored = create([arm, "b"], policy=policy, **fields).read()

    assert stored.items() >= fields.items()
    assert stored["arms"][0].items() >= arm.items()
    assert stored["policy"].items() >= policy.items()


def test_an_id_is_taken_once(api, create):
    experiment = create()
    before = experiment.snapshot()
    refused(api.post("/experiments", json={"id": experiment.id, "arms": ["x"]}), "experiment_exists")
    assert experiment.snapshot() == before


def test_integers_are_read_as_their_digits(create):
    experiment = create([1, {"name": 2}], id=20300101, pinned_arm=2)
    assert (experiment.id, experiment.column("name")) == ("20300101", ["1", "2"])
    assert experiment.select(key=42, eligible=[2])["arm"] == "2"
    assert experiment.select(key="42")["repeated"]
    assert experiment.reward(1, arm=2)["n"] == 1


@pytest.mark.parametrize(
    ("fields", "mention"),
    [
        *[({"id": id}, "id") for id in ["", "-a", ".", "a b", "a/b", "é", "a\n", None, 1.5, True]],
        *[({"arms": [name]}, "arms.0") for name in ["", ".", "..", "a\0", "a\n", "\x85", None, 1.5, True]],
        ({"arms": []}, "arms"),
        ({"arms": "ab"}, "arms"),
        ({"arms": [1, "1"]}, "'1'"),
        ({"arms": [{"name": "a", "active": False}]}, "active"),
        ({"arms": [{"name": "a", "active": "no"}, "b"]}, "active"),
        ({"arms": [{"name": "a", "weight": 2}]}, "weight"),
        ({"arms": with_history(n=-1, a=0.5)}, "history.n"),
        ({"arms": with_history(a=-0.1)}, "history.q"),
        ({"arms": [{"name": "a", "history": {"n": 5, "q": 0.5, "std": -1}}]}, "history.std"),
        ({"arms": [{"name": "a", "history": {"n": 5, "q": 0.5, "std": 17}}]}, "history.std"),
        ({"description": "a\0"}, "description"),
        ({"seed": 1.5}, "seed"),
        ({"polcy": {}}, "polcy"),
        ({"policy": {"name": "softmax"}}, "thompson"),
        ({"policy": {"epsilon": 0.2}}, "name"),
        ({"policy": greedy(1.01)}, "epsilon"),
        ({"policy": greedy(-0.01)}, "epsilon"),
        ({"policy": greedy("0.1")}, "epsilon"),
        ({"policy": greedy(halve_after=0)}, "halve_after"),
        ({"policy": greedy(half_life_seconds=0)}, "half_life_seconds"),
        ({"policy": greedy(min_probability=-0.1)}, "min_probability"),
        ({"policy": greedy(step_size=0), "reward": UNCOUNTED}, "step_size"),
        ({"policy": greedy(step_size=1.1), "reward": UNCOUNTED}, "step_size"),
        ({"policy": greedy(step_size=0.1)}, "reward.default"),
        ({"policy": greedy(step_size=0.1)}, "half_life_seconds"),
        ({"policy": {"name": "ucb1", "epsilon": 0.1}}, "epsilon"),
        ({"policy": {"name": "thompson", "prior": [0, 1]}}, "prior"),
        ({"policy": {"name": "med", "initial_value": 1}}, "initial_value"),
        ({"reward": {"max": 5}}, "reward.default"),
        ({"reward": {"max": None}}, "reward.default"),
        ({"reward": {"min": 1, "max": 1, "default": 1}}, "min"),
        ({"reward": {"min": 1, "max": 5, "default": 0}}, "default"),
    ],
    ids=repr,
)
def test_a_bad_definition_is_refused_by_name(api, fresh_id, fields, mention):
    reply = api.post("/experiments", json={"id": fresh_id, "arms": ["a"]} | fields)
    refused(reply, "invalid_request", mention)
    refused(api.get(f"/experiments/{fresh_id}"), "experiment_not_found")


@pytest.mark.parametrize("pinned", ["off", "unknown"])
def test_only_an_active_arm_can_be_pinned(api, create, fresh_id, pinned):
    arms = ["a", {"name": "off", "active": False}]
    refused(
        api.post("/experiments", json={"id": fresh_id, "arms": arms, "pinned_arm": pinned}), "unknown_arm"
    )
    experiment = create(arms, id=fresh_id)
    refused(experiment.try_change(pinned_arm=pinned, description="new"), "unknown_arm", pinned)
    assert experiment.read()["description"] == ""
    assert experiment.select()["arm"] == "a"


@pytest.mark.parametrize(
    "payload",
    [{"z": 1, "a": [1.0, None]}, 0, False, "", [], "nul \0 and 🎉", 10**30, 1e-300, "<script>'; --"],
    ids=repr,
)
def test_a_payload_comes_back_as_it_went_in(create, payload):
    experiment = create([{"name": "a", "payload": payload}])
    returned = [experiment.select(key="k"), experiment.select(key="k"), *experiment.select_many(1)]
    for holder in [*returned, *experiment.read()["arms"]]:
        assert json.dumps(holder["payload"]) == json.dumps(payload)


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999"])
def test_a_payload_that_json_cannot_hold_is_refused(api, create, number):
    reply = api.patch(f"{create().path}/arms/a", content=f'{{"payload": {{"x": [{number}]}}}}')
    refused(reply, "invalid_request", "payload")


def test_history_starts_an_arm(create):
    experiment = create([*with_history(n=9, a=0.2), "b"])
    assert experiment.arm("a", "n", "q", "estimate", "selections") == (9, 0.2, 0.2, 0)
    assert experiment.column("history")[0]["std"] == pytest.approx(0.4)  # the most that 0..1 allows
    assert experiment.log() == []
    experiment.play("a", 1)
    assert experiment.arm("a", "n", "q") == (10, pytest.approx(0.28))


@pytest.mark.parametrize("policy", ["thompson", "med"])
def test_history_on_an_unbounded_range_needs_a_std(api, create, fresh_id, policy):
    fields = {"policy": {"name": policy}, "reward": {"max": None, "default": 0}}
    reply = api.post("/experiments", json={"id": fresh_id, "arms": with_history(a=3), **fields})
    refused(reply, "invalid_request", "std")

    experiment = create([{"name": "a", "history": {"n": 9, "q": 3, "std": 2}}], **fields)
    refused(experiment.try_add_arm("b", history={"n": 9, "q": 3}), "invalid_request", "std")
    assert experiment.column("name") == ["a"]

    indifferent = create(with_history(a=3), reward=UNBOUNDED)
    refused(indifferent.try_change(policy={"name": policy}), "invalid_request", "std")


class TestListing:
    @staticmethod
    def page(api, **query):
        page = ok(api.get("/experiments", params=query))
        return [experiment["id"] for experiment in page["experiments"]], page["next"]

    def test_pages_run_from_newest_to_oldest(self, api, create, fresh_id):
        ids = [create(id=f"{fresh_id}.{letter}").id for letter in "cadb"][::-1]
        first, cursor = self.page(api, q=fresh_id, limit=2)
        assert first == ids[:2]
        assert self.page(api, q=fresh_id, limit=2, after=cursor) == (ids[2:], None)
        assert self.page(api, limit=4)[0] == ids

    def test_a_cursor_outlives_changes_to_the_list(self, api, create, fresh_id):
        older, newer = create(id=f"{fresh_id}.1"), create(id=f"{fresh_id}.2")
        _, cursor = self.page(api, q=fresh_id, limit=1)
        api.delete(newer.path)
        create(id=newer.id)
        assert self.page(api, q=fresh_id, after=cursor) == ([older.id], None)

    def test_a_page_of_large_experiments_ends_early(self, api, create, fresh_id):
        oldest = create(id=f"{fresh_id}.small").id
        large = [create(range(1000), id=f"{fresh_id}.{number}") for number in range(10)]
        first, cursor = self.page(api, q=fresh_id)
        assert first == [experiment.id for experiment in reversed(large)]
        assert self.page(api, q=fresh_id, after=cursor) == ([oldest], None)

    def test_q_is_plain_text_in_any_case(self, api, create, fresh_id):
        ids = [create(id=f"x{fresh_id}{end}").id for end in ("_A", "-a")]
        assert self.page(api, q=f"{fresh_id}_a")[0] == ids[:1]
        for text in ("%", "\\", "' OR 1=1 --", "中文"):
            assert self.page(api, q=text) == ([], None)

    def test_listed_experiments_are_as_when_read_alone(self, api, create, fresh_id):
        experiments = [
            create(with_history(a=q, b=0.5), id=f"{fresh_id}.{q}", policy={"name": "thompson"})
            for q in (0.4, 0.6)
        ]
        listed = ok(api.get("/experiments", params={"q": fresh_id}))["experiments"]
        for experiment, entry in zip(experiments, reversed(listed), strict=True):
            alone = experiment.read()
            assert entry.pop("arms") == [arm | {"probability": near(arm)} for arm in alone.pop("arms")]
            assert entry == alone | {"expected_reward": pytest.approx(alone["expected_reward"])}

    @pytest.mark.parametrize("query", ["limit=0", "limit=x", "after=x", f"after={10**30}", "q=%00"])
    def test_a_bad_query_is_refused_by_name(self, api, query):
        refused(api.get(f"/experiments?{query}"), "invalid_request", query.partition("=")[0])


def near(arm):
    return pytest.approx(arm["probability"], abs=1e-3)


class TestChanging:
    def test_what_is_left_out_stays(self, create):
        experiment = create(policy=greedy(0.3), pinned_arm="b", reward={"window_seconds": 5})
        before = experiment.read()
        assert experiment.change() == before
        after = before | {"description": "new", "revision": 2}
        assert experiment.change(description="new") == after == experiment.read()

    def test_a_policy_is_replaced_whole_and_statistics_stay(self, create):
        experiment = create(policy=greedy(0.5, halve_after=10, min_probability=0.3))
        experiment.play("a", 1)
        policy = experiment.change(policy={"name": "epsilon_greedy"})["policy"]
        assert (policy["epsilon"], policy["halve_after"], policy["min_probability"]) == (0.1, None, 0)
        assert experiment.column("probability") == pytest.approx([0.95, 0.05])
        experiment.change(policy={"name": "ucb1"})
        assert experiment.select()["arm"] == "b"

    @pytest.mark.parametrize("field", ["step_size", "initial_value"])
    def test_fixed_fields_are_kept_and_cannot_change(self, create, field):
        experiment = create(policy=greedy(**{field: 0.5}), reward=UNCOUNTED)
        assert experiment.change(policy={"name": "ucb1"})["policy"][field] == 0.5
        assert experiment.change(policy=greedy(**{field: 0.5}))["policy"][field] == 0.5
        for other in (0.25, None):
            refused(experiment.try_change(policy=greedy(**{field: other})), "invalid_request", field)
        refused(create(reward=UNCOUNTED).try_change(policy=greedy(**{field: 0.5})), "invalid_request", field)

    def test_a_policy_that_cannot_keep_a_fixed_field_is_refused(self, create):
        reply = create(policy=greedy(initial_value=0)).try_change(policy={"name": "thompson"})
        refused(reply, "invalid_request", "initial_value")

    def test_what_was_read_can_be_sent_back(self, create):
        experiment = create(policy={"name": "thompson", "half_life_seconds": 9})
        before = experiment.read()
        fields = {name: before[name] for name in ("description", "policy", "reward", "pinned_arm")}
        assert experiment.change(**fields) == before

    def test_the_range_can_widen(self, create):
        experiment = create()
        decision = experiment.select()
        refused(experiment.try_reward(7, decision), "reward_out_of_range")
        reward = experiment.change(reward={"min": -1, "max": None})["reward"]
        assert reward == {"min": -1, "max": None, "default": 0, "window_seconds": 3600, "cap": None}
        assert experiment.reward(7, decision)["q"] == 7
        refused(experiment.try_change(reward={"max": 100}), "invalid_request", "narrow")

    @pytest.mark.parametrize(
        "change",
        [
            *[{"reward": part} for part in [{"min": 0.1}, {"max": 0.9}, {"default": 1}, UNCOUNTED, None]],
            {"reward": {"window_seconds": None}},
            {"policy": None},
            {"id": "other"},
            {"seed": 2},
            {"arms": ["c"]},
        ],
        ids=repr,
    )
    def test_a_refused_change_changes_nothing(self, create, change):
        experiment = create()
        before = experiment.read()
        refused(experiment.try_change(pinned_arm="a", **change), "invalid_request", *change)
        assert experiment.read() == before
        assert experiment.select()["probability"] == 0.5


class TestDeleting:
    def test_the_id_is_free_at_once_and_nothing_carries_over(self, api, create):
        old = create()
        decision = old.select(key="k")
        reply = api.delete(old.path)
        assert (reply.status_code, reply.content) == (204, b"")
        assert ok(api.get("/experiments", params={"q": old.id}))["experiments"] == []

        new = create(id=old.id)
        assert (new.log(), new.periods("selections"), new.column("selections")) == ([], [], [0, 0])
        assert not new.select(key="k")["repeated"]
        refused(new.try_reward(1, decision), "decision_not_found")

    def test_every_row_is_purged_and_no_other(self, database_url):
        with ClockedService(database_url) as service:
            kept = Experiment.create(service.http)
            kept.run(30, {"a": 0.5})
            rows, before = count_rows(database_url), kept.snapshot()
            doomed = Experiment.create(service.http)
            doomed.run(1001, {"a": 0.5})
            assert count_rows(database_url) > rows + 1001

            service.http.delete(doomed.path)
            service.wait()

            assert (count_rows(database_url), kept.snapshot()) == (rows, before)


def count_rows(url):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        tables = sqlalchemy.inspect(connection).get_table_names()
        return sum(connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar() for table in tables)


class TestForgetting:
    def test_a_key_leaves_every_log_and_statistics_stay(self, api, create):
        key, first, second = fresh_name(), create(), create()
        first.select(key=key, eligible=["a"])
        first.reward(1, key=key)
        first.select(key=key, eligible=["b"])
        first.select(key=f"{key}2")
        pending = second.select(key=key)
        before, log = first.read(), first.log()

        assert ok(api.post("/forget", json={"key": key})) == {"decisions": 3}

        assert first.read() == before
        assert first.log() == [log[0] | {"key": None}, log[1] | {"key": None}, log[2]]
        refused(second.try_reward(1, key=key), "decision_not_found")
        assert second.reward(1, pending)["n"] == 1
        assert second.log("key") == [None]
        assert ok(api.post("/forget", json={"key": key})) == {"decisions": 0}
        assert not second.select(key=key)["repeated"]

    def test_a_key_in_many_experiments(self, api, create):
        key = fresh_name()
        items = [{"experiment": create().id, "key": key} for _ in range(25)]
        ok(api.post("/batch/select", json={"items": items}))
        assert ok(api.post("/forget", json={"key": key})) == {"decisions": 25}
