"""Old decisions leave the log, and the change feed keeps a copy of it."""

import json

import pytest

from polyarm.results import paging
from tests.api.driver import REVENUE, Experiment, greedy, ok, refused
from tests.support.clocked import ClockedService
from tests.support.recount import Mirror, assert_recount

KEPT = {"keep_seconds": 600, "reward": {"window_seconds": 60}}


def on_disk(clocked, experiment, table):
    query = (
        f"SELECT count(*) FROM {table} JOIN experiments ON serial = experiment WHERE id = '{experiment.id}'"
    )
    return clocked.on_loop(lambda: clocked.engine.reader.run(lambda s: s.cursor.execute(query).fetchone()[0]))


def results_of(experiment):
    return experiment.read()["arms"], experiment.read("/report"), experiment.read("/timeline")["periods"][:-1]


class TestRetention:
    def test_old_decisions_leave_and_the_results_stay(self, api, clocked, create):
        experiment = create(policy=greedy(1), **KEPT)
        experiment.run(2500, {"a": 0.1, "b": 0.3})
        clocked.wait(300)
        recent = experiment.run(50, {"a": 0.1})
        clocked.wait(299)
        before = results_of(experiment)
        assert len(experiment.log()) == 2550
        clocked.wait(2)
        assert experiment.log("decision_id") == [decision["decision_id"] for decision in recent]
        assert on_disk(clocked, experiment, "decisions") == 50
        assert results_of(experiment) == before
        checkpoint = experiment.read("/checkpoint")
        assert (checkpoint["decisions"], checkpoint["in_log"], checkpoint["excluded"]) == (2500, 50, 0)
        assert_recount(api, experiment.id)

    def test_a_key_whose_decision_has_gone_is_a_new_visitor(self, clocked, create):
        experiment = create(**KEPT)
        first = experiment.select(key="k", context={"device": "ios"})
        clocked.wait(601)
        refused(experiment.try_reward(1, first), "decision_not_found", "keep_seconds")
        refused(experiment.try_reward(1, key="k"), "decision_not_found")
        assert not experiment.select(key="k")["repeated"]
        clocked.wait(600)
        assert on_disk(clocked, experiment, "contexts") == 0

    def test_a_pending_decision_stays(self, clocked, create):
        experiment = create(**KEPT)
        experiment.select()
        experiment.change(keep_seconds=7200, reward={"window_seconds": 7200})
        clocked.wait(7199)
        assert experiment.log("outcome") == ["pending"]

    def test_it_is_at_least_the_window(self, api, create):
        refused(
            api.post("/experiments", json={"id": "x", "arms": ["a"], "keep_seconds": 60}),
            "invalid_request",
            "window",
        )
        experiment = create(**KEPT)
        refused(experiment.try_change(keep_seconds=59), "invalid_request", "window")
        refused(experiment.try_change(reward={"window_seconds": 601}), "invalid_request", "keep_seconds")

    def test_it_can_be_switched_on_and_off(self, clocked, create):
        experiment = create(reward={"window_seconds": 60})
        experiment.select()
        clocked.wait(10_000)
        experiment.change(keep_seconds=600)
        clocked.wait()
        assert experiment.log() == []
        experiment.select()
        experiment.change(keep_seconds=None)
        clocked.wait(10_000)
        assert len(experiment.log()) == 1

    def test_the_setting_is_the_default_for_new_experiments(self, database_url):
        with ClockedService(database_url, keep_seconds=7200) as service:
            bodies = {}, {"keep_seconds": None}, {"reward": {"window_seconds": 9000}}
            assert [Experiment.create(service.http, **body).read()["keep_seconds"] for body in bodies] == [
                7200,
                None,
                9000,
            ]

    @pytest.mark.parametrize("recent", [100, 5500], ids=["at once", "by a job"])
    def test_a_recount_starts_from_the_checkpoint(self, api, clocked, create, recent):
        reward = REVENUE | {"window_seconds": 60}
        twins = [
            create("abc", policy=greedy(0.5), reward=reward, keep_seconds=keep, seed=1)
            for keep in (600, None)
        ]
        for count, pause in (600, 500), (recent, 200):
            for twin in twins:
                twin.run(count, {"a": 0.1, "b": 0.3})
            clocked.wait(pause)
        for twin in twins:
            twin.change_arm("c", active=False)
            twin.remove_arm("c")
        gain = twins[0].read("/report")["gain"]
        for twin in twins:
            twin.change(reward={"cap": 50})
        clocked.wait()
        assert [len(twin.log()) for twin in twins] == [recent, 600 + recent]
        for field in "n", "q", "selections", "estimate":
            assert twins[0].column(field) == pytest.approx(twins[1].column(field))
        assert twins[0].read("/report")["gain"] == pytest.approx(gain)
        assert_recount(api, twins[0].id)

    def test_an_export_that_runs_meanwhile_stays_whole(self, clocked, create, monkeypatch):
        monkeypatch.setattr(paging, "chunk_size", lambda writer: 100)
        experiment = create(**KEPT)
        experiment.select_many(500)
        pages = clocked.on_loop(lambda: clocked.engine.open_log(experiment.id, None))
        rows = clocked.on_loop(pages.__anext__)
        clocked.wait(601)
        assert experiment.log() == []

        async def finish():
            return [row async for page in pages for row in page]

        assert len(rows + clocked.on_loop(finish)) == 500
        clocked.wait(60)
        assert on_disk(clocked, experiment, "decisions") == 0

    def test_after_a_decision_that_has_gone_is_refused(self, api, clocked, create):
        experiment = create(**KEPT)
        first, last = experiment.select_many(2)
        clocked.wait(601)
        path = f"{experiment.path}/decisions.jsonl?after="
        refused(api.get(path + first["decision_id"]), "cursor_expired")
        assert api.get(path + last["decision_id"]).raise_for_status().content == b""

    def test_a_trimmed_experiment_can_be_deleted(self, api, clocked, create):
        experiment = create(**KEPT)
        experiment.select_many(50, context={"a": 1})
        clocked.wait(601)
        clocked.wait(601)
        api.delete(experiment.path).raise_for_status()
        clocked.wait()
        orphans = (
            "SELECT count(*) FROM period_sums LEFT JOIN experiments ON serial = experiment WHERE id IS NULL"
        )
        assert clocked.on_loop(
            lambda: clocked.engine.reader.run(lambda s: s.cursor.execute(orphans).fetchone())
        ) == (0,)


class TestFeed:
    def test_a_mirror_ends_with_the_log_exactly(self, api, clocked, create, fresh_id):
        experiment = create(reward={"window_seconds": 60})
        late, replaced, _ = experiment.select_many(3)
        experiment.reward(1, replaced)
        experiment.select(key=fresh_id, context={"name": "private"})
        mirror = Mirror(api, experiment.id)
        for step, rows in [
            (lambda: None, 4),
            (lambda: None, 0),
            (lambda: clocked.wait(61), 3),
            (lambda: experiment.reward(1, late), 1),
            (lambda: experiment.reward(1, late), 0),
            (lambda: experiment.reward(0.5, replaced, replace=True), 1),
            (lambda: api.post("/forget", json={"key": fresh_id}), 1),
            (lambda: experiment.reward(1, experiment.select()), 1),
            (lambda: None, 0),
        ]:
            step()
            assert mirror.poll() == rows
            assert mirror.log == experiment.log()

    def test_any_rows_cursor_takes_up_from_there(self, api, create):
        experiment = create()
        decisions, mirror = experiment.select_many(6), Mirror(api, experiment.id)
        mirror.poll()
        for decision in reversed(decisions):
            experiment.reward(1, decision)
            experiment.reward(1, experiment.select())
            mirror.poll(most=1)
        while mirror.poll(most=1):
            pass
        assert mirror.log == experiment.log()

    def test_one_who_polls_sees_how_a_decision_ended_before_it_left(self, api, clocked, create):
        experiment = create(keep_seconds=60, reward={"window_seconds": 60})
        experiment.select_many(2)
        prompt, slow = Mirror(api, experiment.id), Mirror(api, experiment.id)
        assert prompt.poll() == slow.poll() == 2
        clocked.wait(61)
        assert experiment.log() == []
        prompt.poll()
        assert [row["outcome"] for row in prompt.log] == ["defaulted"] * 2
        clocked.wait(60)
        assert prompt.poll() == Mirror(api, experiment.id).poll() == 0
        refused(api.get(f"{experiment.path}/changes.jsonl?cursor={slow.cursor}"), "cursor_expired", "too old")

    def test_a_change_to_a_row_that_is_long_overdue_is_still_seen(self, api, clocked, create, fresh_id):
        experiment = create(reward={"window_seconds": 60})
        late, _ = experiment.select(), experiment.select(key=fresh_id)
        clocked.wait(10_000)
        (mirror := Mirror(api, experiment.id)).poll()
        experiment.reward(1, late)
        experiment.change(keep_seconds=600)
        clocked.wait(1)
        assert mirror.poll() == 1
        clocked.wait(590)
        api.post("/forget", json={"key": fresh_id})
        clocked.wait(300)
        mirror.poll()
        assert [(row["reward"], row["key"]) for row in mirror.log] == [(1, None), (0, None)]
        for _ in range(2):
            clocked.wait(600)
        assert on_disk(clocked, experiment, "decisions") == 0

    def test_a_cursor_from_elsewhere_is_refused(self, api, create):
        experiment = create()
        experiment.select()
        (mirror := Mirror(api, experiment.id)).poll()
        api.delete(experiment.path)
        create(id=experiment.id).select()
        path = f"{experiment.path}/changes.jsonl?cursor="
        refused(api.get(path + mirror.cursor), "cursor_expired", "not from this experiment")
        refused(api.get(path + "1-abc"), "invalid_request", "cursor")


def test_the_log_can_be_had_for_one_visitor(api, create, fresh_id):
    experiment = create()
    for key in fresh_id, "other", f"{fresh_id} é&":
        experiment.select(key=key)
    ok(api.post("/alias", json={"key": fresh_id, "as": f"{fresh_id} é&"}))

    def keys(key):
        reply = api.get(f"{experiment.path}/decisions.jsonl", params={"key": key}).raise_for_status()
        return [json.loads(line)["key"] for line in reply.content.splitlines()]

    assert keys(fresh_id) == [fresh_id, f"{fresh_id} é&"]
    assert keys("nobody") == []
    refused(api.get(f"{experiment.path}/decisions.jsonl?key="), "invalid_request", "key")
