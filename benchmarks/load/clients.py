"""How many calls a second an application gets through each client: `make bench-clients`.

Each rate is taken in turn with the empty route's, so that whatever else the machine does falls on both alike.
"""

import argparse
import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from statistics import median

from benchmarks.load.rig import ADMIN_KEY, Rig, Workload, load, print_table, run_in_node
from polyarm import AsyncClient, Client

TASKS, THREADS = 200, 32
PATIENT = {"timeout": 60, "select_timeout": 60}
IN_NODE = """
const until = performance.now() + 1000 * {seconds};
let visits = 0;
async function work() {{
  while (performance.now() < until) {{
    const {{ decision_id }} = await client.select("{id}");
    await client.reward("{id}", 1, {{ decision_id }});
    visits += 1;
  }}
}}
await Promise.all(Array.from({{ length: {tasks} }}, work));
console.log(visits);
"""
_numbers = count()


def with_tasks(service, id, seconds):
    """Like the functions below, it selects and rewards for so many seconds, and returns the visits."""

    async def work(client, until):
        visits = 0
        while time.perf_counter() < until:
            await client.reward(id, 1, decision_id=(await client.select(id)).decision_id)
            visits += 1
        return visits

    async def run():
        async with AsyncClient(service.url, ADMIN_KEY, **PATIENT) as client:
            until = time.perf_counter() + seconds
            return sum(await asyncio.gather(*(work(client, until) for _ in range(TASKS))))

    return asyncio.run(run())


def with_threads(service, id, seconds):
    def work(until):
        visits = 0
        while time.perf_counter() < until:
            client.reward(id, 1, decision_id=client.select(id).decision_id)
            visits += 1
        return visits

    with Client(service.url, ADMIN_KEY, **PATIENT) as client, ThreadPoolExecutor(THREADS) as pool:
        return sum(pool.map(work, [time.perf_counter() + seconds] * THREADS))


def with_node(service, id, seconds):
    return int(run_in_node(service, IN_NODE.format(id=id, seconds=seconds, tasks=TASKS)))


CALLERS = {
    f"`AsyncClient`, {TASKS} tasks": with_tasks,
    f"`Client`, {THREADS} threads": with_threads,
    f"Node, {TASKS} calls at a time": with_node,
}


def rate_of(caller, service, seconds):
    """Its calls a second, including the time that it takes to start."""
    workload = Workload(f"client-{next(_numbers)}")
    workload.create(service)
    began = time.perf_counter()
    visits = caller(service, f"{workload.name}-1", seconds)
    rate = 2 * visits / (time.perf_counter() - began)
    assert workload.stored(service) == (visits, visits), "the service counted other calls than were made"
    return rate


def rows(rig, options):
    service, floor = rig.service("SQLite"), rig.floor()
    for title, caller in CALLERS.items():
        rounds = [
            (rate_of(caller, service, options.seconds), load(floor, Workload("floor"), options.seconds).rate)
            for _ in range(options.rounds)
        ]
        ratio = median(ours / empty for ours, empty in rounds)
        yield title, f"{median(ours for ours, _ in rounds):,.0f}", f"{ratio:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3, help="for each side of a round")
    options = parser.parse_args()
    with Rig() as rig:
        print_table(["caller", "calls a second", "÷ the empty route"], rows(rig, options))


if __name__ == "__main__":
    main()
