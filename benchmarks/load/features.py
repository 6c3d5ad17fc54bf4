"""What `calls.py` times: a service with some data, and each feature as every interface would call it."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.load.rig import Workload, fill
from tests.support.programs import wait_until

SHOP, LOG = "/experiments/shop-1", "/experiments/log-1"


@dataclass(frozen=True)
class Feature:
    title: str
    request: tuple | None = None  # the method, path and body
    python: Callable | None = None  # a function of either Python client
    javascript: str | None = None  # an expression, in which the client is `client`
    command: tuple = ()
    page: tuple[str, str] | None = None  # its address, and what shows that it has loaded


def prepare(service, client, scale):
    """Store the experiments that the features act on."""
    _prepare_shop(service, client, scale)

    Workload("news", experiments=200 * scale, arms=3).create(service)
    visits = [{"experiment": f"news-{n}", "key": k} for n in range(1, 200 * scale + 1) for k in range(20)]
    client.select_batch(visits)
    client.reward_batch(visit | {"reward": random.random() < 0.3} for visit in visits)

    even_split = {"policy": {"name": "epsilon_greedy", "epsilon": 1}}
    Workload("log", definition=even_split).create(service)
    fill(service, "log-1", 20_000 * scale, visits=[{"context": {"source": f"s{n}"}} for n in range(10)])

    Workload("orders", definition={"reward": {"max": None, "default": 0}}).create(service)
    client.select_batch({"experiment": "orders-1", "key": key} for key in range(10_000 * scale))
    Workload("mailing").create(service)


def _prepare_shop(service, client, scale):
    Workload("shop", arms=10 * scale, definition={"policy": {"name": "med"}}).create(service)
    for _ in range(10):
        visits = [{"experiment": "shop-1", "context": _context_of(10 * scale)} for _ in range(1000)]
        client.reward_batch(
            {
                "experiment": "shop-1",
                "decision_id": decision.decision_id,
                "reward": decision.arm.endswith("0") == (visit["context"]["device"] == "ios"),
            }
            for visit, decision in zip(visits, client.select_batch(visits), strict=True)
        )
    wait_until(lambda: client.report("shop-1").context.fields, "a model", seconds=60)


def _context_of(fields):
    """A third are numbers. The device says which arm is best."""
    values = {f"f{n}": random.choice("abcdef") if n % 3 else random.random() for n in range(1, fields)}
    return values | {"device": random.choice(["ios", "web"])}


def features(scale, folder):
    """The titles give the usual sizes, which `scale` multiplies."""
    return [*_serving(scale), *_results(), *_many_experiments(scale, folder), *_files(scale, folder)]


def _serving(scale):
    context, count = _context_of(10 * scale), 3 * scale
    visit, option = {"context": context}, ("--context", json.dumps(context))
    order = {"key": "0", "event": "order", "replace": True}
    return [
        Feature(
            "select among 10 arms, with 10 fields",
            ("POST", f"{SHOP}/select", visit),
            lambda client: client.select("shop-1", **visit),
            f'client.select("shop-1", {json.dumps(visit)})',
            ("select", "shop-1", *option),
        ),
        Feature(
            "rank 3 of them",
            ("POST", f"{SHOP}/rank", visit | {"count": count}),
            lambda client: client.rank("shop-1", count, **visit),
            f'client.rank("shop-1", {count}, {json.dumps(visit)})',
            ("rank", "shop-1", str(count), *option),
        ),
        Feature(
            "preview them",
            ("POST", f"{SHOP}/preview", visit),
            lambda client: client.preview("shop-1", **visit),
            command=("preview", "shop-1", *option),
        ),
        Feature(
            "reward one of 10,000 visitors",
            ("POST", "/experiments/orders-1/reward", order | {"reward": 5}),
            lambda client: client.reward("orders-1", random.randrange(100), **order),
            f'client.reward("orders-1", 100 * Math.random(), {json.dumps(order)})',
            ("reward", "orders-1", "7", "--key", "0", "--event", "order", "--replace"),
        ),
    ]


def _results():
    exclusion = {"reason": "bots", "context": {"source": "s0"}}
    exclusion_options = "--reason", "bots", "--context", json.dumps(exclusion["context"]), "--dry-run"
    return [
        Feature(
            "report on 10 arms",
            ("GET", f"{SHOP}/report", None),
            lambda client: client.report("shop-1"),
            command=("experiments", "report", "shop-1"),
            page=("/experiments/shop-1", "text=Fields that matter"),
        ),
        Feature(
            "timeline of 20,000 decisions",
            ("GET", f"{LOG}/timeline", None),
            lambda client: client.timeline("log-1"),
            page=("/experiments/log-1", "canvas"),
        ),
        Feature(
            "break them down by a field",
            ("GET", f"{LOG}/breakdown?by=source", None),
            lambda client: client.breakdown("log-1", by="source"),
            command=("experiments", "breakdown", "log-1", "--by", "source"),
        ),
        Feature(
            "preview an exclusion of a tenth",
            ("POST", f"{LOG}/exclusions?dry_run=true", exclusion),
            lambda client: client.add_exclusion("log-1", **exclusion, dry_run=True),
            command=("exclusions", "add", "log-1", *exclusion_options),
        ),
        Feature(
            "export them as CSV",
            ("GET", f"{LOG}/decisions.csv", None),
            lambda client: client.export("log-1", "csv"),
            command=("experiments", "export", "log-1", "--format", "csv"),
        ),
        Feature(
            "read them from the change feed",
            ("GET", f"{LOG}/changes.jsonl", None),
            lambda client: client.changes("log-1"),
            command=("experiments", "changes", "log-1"),
        ),
        Feature("evaluate another policy on them", command=("evaluate", "log-1", "--always", "log-1/0")),
    ]


def _many_experiments(scale, folder):
    ids = [f"news-{number}" for number in range(1, 200 * scale + 1)]
    definitions = folder / "definitions.json"
    definitions.write_text(json.dumps([{"id": id, "arms": [f"{id}/{n}" for n in range(3)]} for id in ids]))
    flags = {"targetingKey": "user", "experiments": ids[: 10 * scale]}
    return [
        Feature(
            "search 200 experiments",
            ("GET", "/experiments?q=news-17", None),
            lambda client: client.list_experiments(search="news-17"),
            command=("experiments", "list", "--search", "news-17"),
            page=("/?q=news-17", "a >> text=news-17"),
        ),
        Feature(
            "add up their gains",
            ("GET", "/gain?q=news-", None),
            lambda client: client.gain(search="news-"),
            command=("gain", "--search", "news-"),
        ),
        Feature(
            "alias a visitor who is in all of them",
            ("POST", "/alias", {"key": "1", "as": "user-1"}),
            lambda client: client.alias("2", "user-2"),
            'client.alias("3", "user-3")',
            ("alias", "4", "user-4"),
        ),
        Feature("apply their unchanged definitions", command=("apply", definitions)),
        Feature("evaluate 10 OpenFeature flags", ("POST", "/ofrep/v1/evaluate/flags", {"context": flags})),
    ]


def _files(scale, folder):
    orders = folder / "orders.csv"
    orders.write_text("key,reward,event\n" + "".join(f"{key},9.5,first\n" for key in range(10_000 * scale)))
    return [
        Feature("load 10,000 rewards", command=("rewards", "load", "orders-1", orders)),
        Feature("assign arms to 10,000 rows", command=("assign", "mailing-1", orders, "--key", "key")),
        Feature("simulate 20 runs over HTTP", command=("simulate", "--json", "--runs", str(20 * scale))),
        Feature(
            "simulate 10,000 runs offline",
            command=("simulate", "--json", "--offline", "--runs", str(10_000 * scale)),
        ),
    ]
