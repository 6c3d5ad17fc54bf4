"""A heavy caller delays only itself, and no request causes much more than it is allowed to."""

import asyncio
import json
import threading

import pytest

from polyarm import Client, limits
from polyarm.errors import ApiError
from polyarm.jobs import fit
from polyarm.schemas.decisions import RankRequest, RewardRequest, SelectRequest
from polyarm.serving.batch import size_of
from polyarm.storage.reading_process import ReadingProcess
from tests.api.driver import ok, refused
from tests.support.programs import wait_until
from tests.support.recount import assert_recount

ARMS = [f"item-{number}" for number in range(1000)]


def query(clocked, sql):
    return clocked.on_loop(
        lambda: clocked.engine.reader.run(lambda session: session.cursor.execute(sql).fetchall())
    )


def test_a_queue_that_ranks_have_filled_has_room_and_a_turn_for_others(clocked, create):
    heavy, light = create(ARMS), create()
    rank = heavy.id, RankRequest(count=100, eligible=ARMS[:950])
    reward = heavy.id, RewardRequest(decision_id=heavy.select()["decision_id"], reward=1)
    others = [(light.id, SelectRequest())] * 20 + [reward]

    async def crowd():
        writer, answered, released = clocked.engine.writer, [], threading.Event()

        def send(item):
            answer = writer.serve([item])
            answer.add_done_callback(lambda _: answered.append(item))
            return answer

        held = writer.run(lambda _: released.wait(60))
        try:
            answers = [send(rank) for _ in range(limits.WAITING_ITEMS // size_of(rank))]
            with pytest.raises(ApiError, match="Too many requests"):
                send(rank)
            answers += map(send, others)
        finally:
            released.set()
        return answered, await asyncio.gather(*answers), await held

    answered, results, _ = clocked.on_loop(crowd)
    assert not [result for [result] in results if isinstance(result, ApiError)]
    assert answered[1 : 1 + len(others)] == others


def test_a_rank_is_not_starved_by_another_experiments_shorter_ones(clocked, create):
    busy, patient = create(ARMS[:200]), create(ARMS[:200])

    async def commits_until_served():
        writer, commits = clocked.engine.writer, 0

        def flood():  # more probabilities than one commit works out
            return [writer.serve([(busy.id, RankRequest(count=1))]) for _ in range(150)]

        answers = flood()
        answer = writer.serve([(patient.id, RankRequest(count=60))])
        while not answer.done() and commits < 10:
            commits += 1
            await answers[-1]
            answers += flood()
        await asyncio.gather(answer, *answers)
        return commits

    assert clocked.on_loop(commits_until_served) <= 2


def test_a_batch_whose_reply_would_be_huge_is_refused_whole_and_the_client_splits_it(api, create):
    large = create([{"name": "large", "payload": "x" * 16_000}, *ARMS[:99]])
    plain = create(ARMS[:100])
    items = [{"experiment": large.id, "count": 100}] * 11
    refused(api.post("/batch/rank", json={"items": items}), "too_large", "add up to 1,000")
    assert large.log() == []
    assert len(plain.batch("rank", [{"count": 100}] * 11)) == 11
    with Client(str(api.base_url), timeout=60) as client:
        assert [len(ranking.decisions) for ranking in client.rank_batch(items)] == [100] * 11


def test_a_list_stores_its_context_and_its_eligible_arms_once(clocked, create, fresh_id):
    experiment, context = create(ARMS), {"note": fresh_id * 100}
    first = experiment.rank(100, key=fresh_id, eligible=ARMS[50:], context=context)
    of_it = f"experiment = (SELECT serial FROM experiments WHERE id = '{experiment.id}')"
    [(eligible,)] = query(clocked, f"SELECT sum(length(eligible)) FROM decisions WHERE {of_it}")
    [(contexts,)] = query(clocked, f"SELECT sum(length(context)) FROM contexts WHERE {of_it}")
    assert eligible < 1.1 * len(json.dumps(list(range(950))))
    assert contexts < 1.1 * len(json.dumps(context))

    experiment.reward(1, first[0])
    assert experiment.rank(100, key=fresh_id, eligible=ARMS[50:]) == [
        each | {"repeated": True} for each in first
    ]
    assert [(row["eligible"], row["context"]) for row in experiment.log()] == [(ARMS[50:], context)] * 100
    assert_recount(experiment.http, experiment.id)


def test_a_quick_fit_does_not_wait_for_slow_ones(clocked, create, monkeypatch):
    """Two experiments are known to be slow, and their next fits do not end until the test has."""
    slow, quick = [create(), create()], create()
    monkeypatch.setattr(fit, "SLOW_FIT", 0)
    for experiment in slow:
        experiment.select(context={"device": "ios"})
    clocked.wait(60)
    real_fit, fitted, released = ReadingProcess.call, [], asyncio.Event()
    [(serial,)] = query(clocked, f"SELECT serial FROM experiments WHERE id = '{quick.id}'")

    async def stalling_fit(process, work):
        if work.keywords["serial"] != serial:
            await released.wait()
        fitted.append(work.keywords["serial"])
        return await real_fit(process, work)

    def has_been_fitted():
        clocked.on_loop(clocked.engine.scheduler._start_due)
        return fitted

    monkeypatch.setattr(ReadingProcess, "call", stalling_fit)
    for experiment in *slow, quick:
        experiment.select_many(30, context={"device": "ios"})
    try:
        assert wait_until(has_been_fitted, "the quick fit") == [serial]
    finally:
        clocked.on_loop(lambda: asyncio.sleep(0, released.set()))
    clocked.wait(60)
    assert ok(quick.try_select(context={"device": "ios"}))
