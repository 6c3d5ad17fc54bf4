"""Select and reward against an empty FastAPI route, in alternating rounds: `make bench`."""

import argparse
from statistics import median

from benchmarks.load.rig import (
    DATABASES,
    FAR,
    Rig,
    Workload,
    load,
    load_and_verify,
    megabytes,
    print_table,
)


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

# traffic.lua reads some words of a workload's name.
ROWS = {
    "default settings": Workload("default"),
    "selects without a key": Workload("keyless", keys=False),
    "the policy `med`": Workload("med", definition={"policy": {"name": "med"}}),
    "selects through OpenFeature": Workload("ofrep"),
    "three metrics, and a value beside each reward": WithMetrics("metrics", definition={"metrics": METRICS}),
    "ten fields of context": Workload("context"),
    "ranks of 3 among 20 arms": Rankings("rank", arms=20),
    "1,000 arms": Workload("wide", arms=1000),
    "spread over 1,000 experiments": Workload("spread", experiments=1000),
    "batches of 500, counted in items": Workload("batches", batch=500),
    "one connection": Workload("single", connections=1),
}


def measure(rig, floor, workload, options):
    """For each database, the cells of the workload's row."""
    services = {kind: rig.service(kind) for kind in options.databases}
    for service in services.values():
        workload.create(service)
        load_and_verify(service, workload, 2)  # to warm up
    empty, rounds = [], {kind: [] for kind in services}
    for _ in range(options.rounds):
        empty.append(load(floor, Workload("floor", connections=workload.connections), options.seconds).rate)
        for kind, service in services.items():
            rounds[kind].append(load_and_verify(service, workload, options.seconds))
    for kind, measured in rounds.items():
        yield (
            kind,
            f"{median(each.rate / rate for each, rate in zip(measured, empty, strict=True)):.2f}",
            f"{median(each.rate for each in measured):,.0f}",
            f"{median(empty):,.0f}",
            f"{median(each.p50_ms for each in measured):.1f}",
            f"{median(each.p99_ms for each in measured):.1f}",
            f"{megabytes(services[kind]):.0f}",
        )
        services[kind].kill()


def main():
    names = [workload.name for workload in ROWS.values()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=names, default=names)
    parser.add_argument("--databases", nargs="+", choices=(*DATABASES, FAR), default=DATABASES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    options = parser.parse_args()
    with Rig() as rig:
        floor = rig.floor()
        rows = (
            (title, *cells)
            for title, workload in ROWS.items()
            if workload.name in options.rows
            for cells in measure(rig, floor, workload, options)
        )
        header = ["workload", "database", "ratio", "per second", "the empty route", "p50 ms", "p99 ms", "MB"]
        print_table(header, rows)


if __name__ == "__main__":
    main()
