"""Look-ups are sent to PostgreSQL before they are asked for, and are never stale for it."""

import asyncio
import threading

from polyarm.schemas.decisions import RewardRequest, SelectRequest
from polyarm.storage.postgres import PostgresSession
from tests.support.engine import with_engine
from tests.support.programs import wait_until

WAITING = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


def test_a_commit_of_keys_and_rewards_takes_two_round_trips(new_database, monkeypatch):
    send, sent = PostgresSession._send, []

    def counted(session, *queries):
        sent.append(threading.current_thread().name)
        return send(session, *queries)

    async def scenario(engine):
        first, _ = await engine.writer.serve([("shop", SelectRequest(key=key)) for key in ("ann", "bob")])
        monkeypatch.setattr(PostgresSession, "_send", counted)
        requests = (
            RewardRequest(decision_id=first.decision_id, reward=1),
            RewardRequest(key="bob", reward=0),
            SelectRequest(key="ann"),
        )
        return await engine.writer.serve([("shop", request) for request in requests])

    _, receipt, decision = with_engine(new_database("postgres"), scenario)
    assert (receipt.n, receipt.q, decision.repeated) == (2, 0.5, True)
    assert sum(name.startswith("polyarm-writer") for name in sent) == 2


def test_what_was_read_before_a_wait_for_the_lock_is_read_again(new_database, connect):
    url = new_database("postgres")

    async def scenario(engine):
        await engine.writer.serve([("shop", SelectRequest(key="ann"))])
        with connect(url) as rival, connect(url) as observer, rival.transaction():
            rival.execute("UPDATE experiments SET version = 0")
            rival.execute("UPDATE decisions SET key = 'bob'")
            answer = engine.writer.serve([("shop", SelectRequest(key="bob"))])

            await asyncio.to_thread(wait_until, lambda: observer.execute(WAITING).fetchall(), "it to wait")
        return await answer

    [decision] = with_engine(url, scenario)
    assert decision.repeated
