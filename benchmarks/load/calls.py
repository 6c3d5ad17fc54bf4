"""Context, ranking and results through each interface, at a usual size and ten times that.

Run as `python -m benchmarks.load.calls`.
"""

import argparse
import asyncio
import json
import random
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.load.rig import DATABASES, Rig, Workload, fill, print_table
from benchmarks.load.scaling import open_dashboard, run
from polyarm import AsyncClient, Client
from tests.support.programs import require, wait_until
from tests.support.service import POLYARM

SCALES = 1, 10
SHOP = "/experiments/shop-1"
SECONDS_EACH = 0.3


@dataclass(frozen=True)
class Call:
    """One job, as each interface that has it would do it."""

    title: str
    request: tuple | None = None  # the method, path and body
    method: Callable | None = None  # of either client
    command: tuple = ()
    page: tuple[str, str] | None = None  # its address, and what shows that it has loaded


def context_of(fields):
    """A third are numbers. The device says which arm is best."""
    values = {f"f{n}": random.choice("abcdef") if n % 3 else random.random() for n in range(1, fields)}
    return values | {"device": random.choice(["ios", "web"])}


def prepare(service, client, scale, folder):
    Workload("shop", arms=10 * scale, definition={"policy": {"name": "med"}}).create(service)
    for _ in range(10):
        visits = [{"experiment": "shop-1", "context": context_of(10 * scale)} for _ in range(1000)]
        client.reward_batch(
            {
                "experiment": "shop-1",
                "decision_id": decision.decision_id,
                "reward": decision.arm.endswith("0") == (visit["context"]["device"] == "ios"),
            }
            for visit, decision in zip(visits, client.select_batch(visits), strict=True)
        )
    wait_until(lambda: client.report("shop-1").context.fields, "a model", seconds=60)
    for edit in range(100 * scale):
        client.update_experiment("shop-1", description=f"Edit {edit}")

    Workload("news", experiments=200 * scale, arms=3).create(service)
    visits = [{"experiment": f"news-{n}", "key": k} for n in range(1, 200 * scale + 1) for k in range(20)]
    client.select_batch(visits)
    client.reward_batch(visit | {"reward": random.random() < 0.3} for visit in visits)

    Workload("log", definition={"policy": {"name": "epsilon_greedy", "epsilon": 1}}).create(service)
    fill(service, "log-1", 20_000 * scale)

    Workload("orders", definition={"reward": {"max": None, "default": 0}}).create(service)
    buyers = range(10_000 * scale)
    client.select_batch({"experiment": "orders-1", "key": key} for key in buyers)
    for order in range(50 * scale):
        client.reward("orders-1", 10, key="0", event=f"order-{order}")
    rows = "".join(f"{key},9.5,first\n" for key in buyers)
    (folder / f"orders-{scale}.csv").write_text(f"key,reward,event\n{rows}")


def calls(scale, folder):
    context, count = context_of(10 * scale), 3 * scale
    visit, option = {"context": context}, ("--context", json.dumps(context))
    order = {"key": "0", "event": "order-0", "replace": True}
    flags = {"targetingKey": "user", "experiments": [f"news-{n + 1}" for n in range(10 * scale)]}
    return [
        Call(
            "select; 10 arms and 10 fields",
            ("POST", f"{SHOP}/select", visit),
            lambda client: client.select("shop-1", **visit),
            ("select", "shop-1", *option),
        ),
        Call(
            "rank 3 of them",
            ("POST", f"{SHOP}/rank", visit | {"count": count}),
            lambda client: client.rank("shop-1", count, **visit),
            ("rank", "shop-1", str(count), *option),
        ),
        Call(
            "preview them",
            ("POST", f"{SHOP}/preview", visit),
            lambda client: client.preview("shop-1", **visit),
            ("preview", "shop-1", *option),
        ),
        Call(
            "their report",
            ("GET", f"{SHOP}/report", None),
            lambda client: client.report("shop-1"),
            ("experiments", "report", "shop-1"),
            ("/experiments/shop-1", "text=device is ios"),
        ),
        Call(
            "100 revisions",
            ("GET", f"{SHOP}/revisions?limit={100 * scale}", None),
            lambda client: client.revisions("shop-1", limit=100 * scale),
            ("experiments", "revisions", "shop-1"),
        ),
        Call(
            "replace one of 50 events",
            ("POST", "/experiments/orders-1/reward", order | {"reward": 5}),
            lambda client: client.reward("orders-1", random.randrange(100), **order),
            ("reward", "orders-1", "7", "--key", "0", "--event", "order-0", "--replace"),
        ),
        Call(
            "alias, among 200 experiments",
            ("POST", "/alias", {"key": "1", "as": "user-1"}),
            lambda client: client.alias("2", "user-2"),
            ("alias", "3", "user-3"),
        ),
        Call(
            "their gain",
            ("GET", "/gain?q=news-", None),
            lambda client: client.gain(search="news-"),
            ("gain", "--search", "news-"),
            ("/?q=news-", "text=news-"),
        ),
        Call("10 OpenFeature flags", ("POST", "/ofrep/v1/evaluate/flags", {"context": flags})),
        Call(
            "the feed of 20,000 decisions",
            ("GET", "/experiments/log-1/changes.jsonl", None),
            lambda client: client.changes("log-1"),
            ("experiments", "changes", "log-1"),
        ),
        Call("evaluate them", command=("evaluate", "log-1", "--always", "log-1/0")),
        Call("load 10,000 rewards", command=("rewards", "load", "orders-1", folder / f"orders-{scale}.csv")),
    ]


def blocking(method, client):
    if isinstance(result := method(client), Iterator):
        sum(1 for _ in result)


async def awaited(method, client):
    if isinstance(result := method(client), AsyncIterator):
        async for _ in result:
            pass
    else:
        await result


def milliseconds(function):
    """The median of as many calls as there is time for."""
    times = []
    while sum(times) < SECONDS_EACH:
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return 1000 * median(times)


def measure(rig, kind, scale):
    """For each call, its title and its time through each interface."""
    service = rig.service(kind)
    del service.http.headers["Connection"]
    url, key = service.url, service.settings["admin_keys"]

    def over_http(method, path, body):
        service.http.request(method, path, json=body).raise_for_status()

    with Client(url, api_key=key) as client, asyncio.Runner() as runner:
        prepare(service, client, scale, rig.folder)
        later, timed = AsyncClient(url, api_key=key), calls(scale, rig.folder)
        rows = [
            [
                call.request and milliseconds(partial(over_http, *call.request)),
                call.method and milliseconds(partial(blocking, call.method, client)),
                call.method and milliseconds(lambda call=call: runner.run(awaited(call.method, later))),
                call.command and milliseconds(run(*POLYARM, *call.command, url=url, api_key=key)),
            ]
            for call in timed
        ]
        runner.run(later.aclose())
    with sync_playwright() as playwright:  # it has an event loop of its own
        browser = playwright.chromium.launch(executable_path=require("chromium"))
        for call, row in zip(timed, rows, strict=True):
            row.append(call.page and milliseconds(partial(open_dashboard, browser, service, *call.page)))
    service.kill()
    return {call.title: row for call, row in zip(timed, rows, strict=True)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES)
    random.seed(0)
    with Rig() as rig:
        for kind in parser.parse_args().databases:
            usual, larger = (measure(rig, kind, scale) for scale in SCALES)
            rows = (
                [
                    title,
                    *(f"{a:,.1f} / {b:,.1f}" if a else "" for a, b in zip(times, larger[title], strict=True)),
                ]
                for title, times in usual.items()
            )
            print_table([f"{kind}, ms", "HTTP", "`Client`", "`AsyncClient`", "command", "dashboard"], rows)


if __name__ == "__main__":
    main()
