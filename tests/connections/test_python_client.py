"""The Python clients' own connections."""

import asyncio
from importlib.metadata import version

import httpx
import psutil

from polyarm import AsyncClient, Client
from tests.support.service import run_python


def connections_to(service):
    return [one for one in psutil.Process().net_connections() if one.raddr and one.raddr.port == service.port]


def test_a_call_cancelled_at_any_moment_leaves_no_socket(service, experiment):
    async def cancel_after(turns, call):
        task = asyncio.create_task(call)
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    async def main():
        before = len(connections_to(service))
        for turns in range(40):
            async with AsyncClient(service.url, select_timeout=60) as client:
                await cancel_after(turns, client.select(experiment.id))
                await client.select(experiment.id)
                assert len(connections_to(service)) == before + 1, turns

    asyncio.run(main())


def test_a_call_that_times_out_does_not_break_an_export(service, experiment):
    for _ in range(3):
        experiment.select_many(1000)

    async def main():
        async with AsyncClient(service.url, timeout=60) as client:
            count = 0
            async for _ in client.decisions(experiment.id):
                if (count := count + 1) < 20:
                    await client.select(experiment.id, fallback="a", timeout=0.0005)
            return count

    assert asyncio.run(main()) >= 3000


def test_the_first_call_may_come_while_the_program_exits(service, experiment):
    code = """
import atexit, sys
from polyarm import Client

def last_words():
    print(Client(sys.argv[1]).select(sys.argv[2], eligible=["b"], fallback="a", timeout=60).arm)

atexit.register(last_words)
"""
    assert run_python(code, service.url, experiment.id) == "b\n"


def test_a_call_works_when_no_thread_can_start(service, experiment):
    code = """
import sys, threading
from polyarm import Client

def refuse(thread):
    raise RuntimeError("can't start new thread")

threading.Thread.start = refuse
print(Client(sys.argv[1]).select(sys.argv[2], eligible=["b"], fallback="a", timeout=60).arm)
"""
    assert run_python(code, service.url, experiment.id) == "b\n"


def test_the_client_names_itself():
    def answer(request):
        assert request.headers["User-Agent"] == f"polyarm/{version('polyarm')}"
        return httpx.Response(200, json={"role": "app"})

    assert Client(transport=httpx.MockTransport(answer)).role() == "app"
