"""Select and reward against an empty FastAPI route, in alternating rounds: `make bench`."""

import argparse
from collections import defaultdict
from dataclasses import replace
from statistics import median

from benchmarks.load.rig import (
    DATABASES,
    FAR,
    Rig,
    Workload,
    fill,
    load,
    load_and_verify,
    megabytes,
    print_table,
)

DEFAULT = Workload("default")
STORED_DECISIONS = 5_000_000


class Rankings(Workload):
    def stored(self, service):
        """Each request of traffic.lua makes three decisions."""
        selections, rewards = super().stored(service)
        return selections // 3, rewards


class WithMetrics(Workload):
    def stored(self, service):
        """traffic.lua counts the value of a metric as one more reward."""
        selections, rewards = super().stored(service)
        log = service.http.get(f"/experiments/{self.name}-1/decisions.jsonl").content
        return selections, rewards + log.count(b'"metrics":{')


METRICS = {"signups": {}, "refunds": {"max": None, "default": 0}, "errors": {"guardrail": {"max": 0.02}}}

# Each row: its title, its workload, and what it is divided by. traffic.lua reads some words of a name.
ROWS = [
    ("default policy", DEFAULT, "floor"),
    ("a new random `key` in every select", Workload("keys", keys=True), "floor"),
    ("`thompson`", Workload("thompson", definition={"policy": {"name": "thompson"}}), "floor"),
    ("`med`", Workload("med", definition={"policy": {"name": "med"}}), "floor"),
    ("`med` with `prove`", Workload("prove", definition={"policy": {"name": "med", "prove": True}}), "floor"),
    ("rewards as events", Workload("events"), "floor"),
    ("ten fields of context, while fitting", Workload("context"), "floor"),
    ("`rank`, 3 of 20, each followed by one reward", Rankings("rank", arms=20), "floor"),
    ("requests spread over 1,000 experiments", Workload("spread", experiments=1000), "floor"),
    ("1,000 arms", Workload("wide", arms=1000), "floor"),
    ("batches of 500, in items", Workload("batches", batch=500), "floor"),
    ("64 connections, against the baseline", Workload("many"), "baseline"),
    ("one connection, against the baseline", Workload("single", connections=1), "baseline"),
    ("5 million decisions stored, against the first row", Workload("stored"), "first row"),
    (
        "three metrics, one sent beside each reward, against the first row",
        WithMetrics("metrics", definition={"metrics": METRICS}),
        "first row",
    ),
    ("OpenFeature evaluations, against selects", Workload("ofrep-unrewarded", keys=True), "selects"),
    ("the same with ten attributes", Workload("ofrep-context-unrewarded", keys=True), "selects"),
]


def measure_row(rig, floor, first, workload, against, options):
    """For each database, the (measurement, yardstick's measurement) of each round, and the memory in use."""
    services = first if workload is DEFAULT else {kind: rig.service(kind) for kind in options.databases}
    baselines = {kind: rig.baseline(kind) for kind in services if against == "baseline"}
    selects = replace(workload, name=workload.name.replace("ofrep", "select"))
    for service in services.values():
        if workload is not DEFAULT:
            workload.create(service)
        if against == "selects":
            selects.create(service)
            load_and_verify(service, selects, 2)
        if workload.name == "stored":
            fill(service, f"{workload.name}-1", STORED_DECISIONS, reward=False)
        load_and_verify(service, workload, 2)  # to warm up
    rounds = defaultdict(list)
    for _ in range(options.rounds):
        if against == "floor":
            yardstick = load(floor, DEFAULT, options.seconds)
        for kind, service in services.items():
            if against == "baseline":
                yardstick = load(
                    baselines[kind], replace(DEFAULT, connections=workload.connections), options.seconds
                )
            elif against == "first row":
                yardstick = load_and_verify(first[kind], DEFAULT, options.seconds)
            elif against == "selects":
                yardstick = load_and_verify(service, selects, options.seconds)
            rounds[kind].append((load_and_verify(service, workload, options.seconds), yardstick))
    memory = {kind: megabytes(service) for kind, service in services.items()}
    if workload is not DEFAULT:
        for service in services.values():
            service.kill()
    return rounds, memory


def main():
    names = [workload.name for _, workload, _ in ROWS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=names, default=names)
    parser.add_argument("--databases", nargs="+", choices=(*DATABASES, FAR), default=DATABASES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=3)
    options = parser.parse_args()

    with Rig() as rig:
        floor, first = rig.floor(), {kind: rig.service(kind) for kind in options.databases}
        for service in first.values():
            DEFAULT.create(service)

        def results():
            for title, workload, against in ROWS:
                if workload.name in options.rows:
                    rounds, memory = measure_row(rig, floor, first, workload, against, options)
                    for kind, pairs in rounds.items():
                        yield (
                            title,
                            kind,
                            f"**{median(ours.rate / theirs.rate for ours, theirs in pairs):.2f}**",
                            f"{median(ours.rate for ours, _ in pairs):,.0f}",
                            f"{median(theirs.rate for _, theirs in pairs):,.0f}",
                            f"{median(ours.p50_ms for ours, _ in pairs):.1f}",
                            f"{median(ours.p99_ms for ours, _ in pairs):.1f}",
                            f"{memory[kind]:.0f}",
                        )

        header = ["workload", "database", "ratio", "per second", "yardstick", "p50 ms", "p99 ms", "MB"]
        print_table(header, results())


if __name__ == "__main__":
    main()
