"""The Python client against its targets: python -m benchmarks.client

The two sides of a ratio take turns in short rounds, so that whatever else the machine does falls on both
alike. It needs wrk, PostgreSQL and the git history, and exits with 1 if a target is missed.
"""

import argparse
import asyncio
import importlib
import io
import logging
import os
import re
import signal
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from statistics import mean, median

from benchmarks.load.rig import Rig, Workload, load, print_table
from polyarm import AsyncClient, Client
from tests.support.manual import ROOT

EARLIER = "b2888de"  # a commit whose client sends a request for each call
TASKS, THREADS = 200, 32
PATIENT = {"api_key": "benchmark-admin-key", "timeout": 60, "select_timeout": 60}
_numbers = count()


@dataclass
class Result:
    what: str
    figure: float
    behind_it: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_met(self):
        return self.figure <= self.at_most if self.at_least is None else self.figure >= self.at_least

    def row(self):
        target = f"at most {self.at_most:g}" if self.at_least is None else f"at least {self.at_least:g}"
        return self.what, f"{self.figure:.3g}", target + ("" if self.is_met else " (missed)"), self.behind_it


def earlier_package(folder):
    """The package as it was at `EARLIER`, imported under another name."""
    name = f"polyarm_{EARLIER}"
    archive = subprocess.check_output(["git", "archive", f"{EARLIER}:service/polyarm"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / name)
    for file in (folder / name).rglob("*.py"):
        file.write_text(re.sub(r"\bpolyarm(?=\.| import)", name, file.read_text()))
    sys.path.append(str(folder))
    return importlib.import_module(name)


def new_experiment(service):
    workload = Workload(f"client-{next(_numbers)}")
    workload.create(service)
    return f"{workload.name}-1", workload


def visit(client, id):
    client.reward(id, 1, decision_id=client.select(id).decision_id)


async def visit_async(client, id):
    await client.reward(id, 1, decision_id=(await client.select(id)).decision_id)


def verified_rate(service, workload, visits, began):
    rate = 2 * visits / (time.perf_counter() - began)
    assert workload.stored(service) == (visits, visits), "the service counted other calls than were made"
    return rate


async def rate_of_tasks(service, seconds):
    id, workload = new_experiment(service)

    async def work():
        visits = 0
        while time.perf_counter() < began + seconds:
            await visit_async(client, id)
            visits += 1
        return visits

    async with AsyncClient(service.url, **PATIENT) as client:
        began = time.perf_counter()
        visits = await asyncio.gather(*(work() for _ in range(TASKS)))
        return verified_rate(service, workload, sum(visits), began)


def rate_of_threads(client_type, service, seconds):
    id, workload = new_experiment(service)

    def work(_):
        visits = 0
        while time.perf_counter() < began + seconds:
            visit(client, id)
            visits += 1
        return visits

    with client_type(service.url, **PATIENT) as client, ThreadPoolExecutor(THREADS) as pool:
        began = time.perf_counter()
        return verified_rate(service, workload, sum(pool.map(work, range(THREADS))), began)


def compared(what, rounds, unit, **target):
    """The median ratio of pairs of figures."""
    ours, theirs = map(median, zip(*rounds, strict=True))
    ratio = median(one / other for one, other in rounds)
    return Result(what, ratio, f"{ours:,.0f} and {theirs:,.0f} {unit}", **target)


def tasks(rig, service, earlier, options):
    floor = rig.floor()
    rounds = [
        (
            asyncio.run(rate_of_tasks(service, options.seconds)),
            load(floor, Workload("floor"), options.seconds).rate,
        )
        for _ in range(options.rounds)
    ]
    yield compared(f"`AsyncClient`, {TASKS} tasks, ÷ the floor", rounds, "calls a second", at_least=2.5)


def threads(rig, service, earlier, options):
    rounds = [
        [rate_of_threads(client_type, service, options.seconds) for client_type in (Client, earlier.Client)]
        for _ in range(options.rounds)
    ]
    yield compared(f"`Client`, {THREADS} threads, ÷ {EARLIER}'s", rounds, "calls a second", at_least=3)


def lone(rig, service, earlier, options):
    """The clients take turns visit by visit."""
    id, _ = new_experiment(service)
    turns = range(400 * options.rounds)

    def microseconds(client):
        began = time.perf_counter()
        visit(client, id)
        return (time.perf_counter() - began) * 1e6 / 2

    async def microseconds_async(client):
        began = time.perf_counter()
        await visit_async(client, id)
        return (time.perf_counter() - began) * 1e6 / 2

    async def take_turns_async():
        async with (
            AsyncClient(service.url, **PATIENT) as ours,
            earlier.AsyncClient(service.url, **PATIENT) as theirs,
        ):
            return [(await microseconds_async(ours), await microseconds_async(theirs)) for _ in turns]

    with Client(service.url, **PATIENT) as ours, earlier.Client(service.url, **PATIENT) as theirs:
        blocking = [(microseconds(ours), microseconds(theirs)) for _ in turns]
    for name, rounds in ("Client", blocking), ("AsyncClient", asyncio.run(take_turns_async())):
        yield compared(f"a lone call of `{name}`, ÷ {EARLIER}'s", rounds, "µs", at_most=1.05)


def later(rig, service, earlier, options):
    """Rewards come 2,000 a second. The service is killed among them, and stays away for a while."""
    id, workload = new_experiment(service)
    per_tick, tick = 20, 0.01
    ticks_up, ticks_down = round(options.seconds / tick), round(options.outage / tick)
    seconds_each = []

    def reward_for(ticks):
        for _ in range(ticks):
            decision_ids = [decisions.pop().decision_id for _ in range(per_tick)]
            began = time.perf_counter()
            for decision_id in decision_ids:
                client.reward_later(id, 1, decision_id=decision_id)
            seconds_each.append((time.perf_counter() - began) / per_tick)
            time.sleep(tick)

    with Client(service.url, **PATIENT) as client:
        sent = per_tick * (2 * ticks_up + ticks_down)
        decisions = client.select_batch([{"experiment": id}] * sent)
        reward_for(ticks_up)
        service.kill()
        reward_for(ticks_down)
        service.start()
        reward_for(ticks_up)
    _, counted = workload.stored(service)
    wrong = sum(row.reward != 1 for row in read_log(service, id)) + max(counted - sent, 0)
    yield Result("µs for a `reward_later`", mean(seconds_each) * 1e6, f"the mean of {sent:,}", at_most=20)
    behind_it = f"`kill -9`, and {options.outage:g} s away; {client.dropped_rewards} dropped"
    yield Result("rewards lost or doubled", wrong, behind_it, at_most=0)


def read_log(service, id):
    with Client(service.url, **PATIENT) as client:
        yield from client.decisions(id)


def away(rig, service, earlier, options):
    """The service is frozen, so a call that was sent would wait out its timeout."""
    id, _ = new_experiment(service)
    # The warning's cost is part of the figure.
    logging.basicConfig(filename=os.devnull)

    def milliseconds(key):
        began = time.perf_counter()
        assert client.select(id, key=key, fallback="fallback").decision_id is None
        return (time.perf_counter() - began) * 1e3

    with Client(service.url, PATIENT["api_key"]) as client:
        for key in range(500):
            client.select(id, key=key, timeout=60)
        service.process.send_signal(signal.SIGSTOP)
        try:
            finding_out = [milliseconds(key) for key in range(3)]
            known = sorted(milliseconds(key) for key in range(1000))
        finally:
            service.process.send_signal(signal.SIGCONT)
    behind_it = f"99th percentile; the median is {median(known):.2f}, and {median(finding_out):,.0f} at first"
    yield Result("ms for a select while the service is away", known[989], behind_it, at_most=1)


MEASURES = {measure.__name__: measure for measure in (tasks, threads, lone, later, away)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", choices=MEASURES, help="all, unless some are named")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2, help="for each side of a round")
    parser.add_argument("--outage", type=float, default=30, help="seconds without a service, in `later`")
    options = parser.parse_args()

    with Rig() as rig:
        service, earlier = rig.service("SQLite"), earlier_package(rig.folder)
        results = [
            result
            for name in options.measures or MEASURES
            for result in MEASURES[name](rig, service, earlier, options)
        ]
    print_table(("measure", "figure", "target", "behind it"), [result.row() for result in results])
    sys.exit(not all(result.is_met for result in results))


if __name__ == "__main__":
    main()
