"""What a large job on one experiment does to another's latency: `make bench-background`."""

import argparse
import time
from contextlib import closing
from functools import partial
from statistics import median

from benchmarks.load.rig import DATABASES, Rig, Workload, fill, load_and_verify, print_table
from polyarm.storage import catalog
from polyarm.storage.database import Database

LONGEST_SECONDS, STEADY_SECONDS = 900, 10
VISITS = [{"context": {"source": f"s{number % 10}", "cart": number / 100}} for number in range(20_000)]


def export(service, suffix):
    with service.http.stream("GET", f"/experiments/large/decisions.{suffix}") as reply:
        for _ in reply.raise_for_status().iter_raw():
            pass


def close_windows(service):
    """Shortening the window makes every decision overdue at once, as an outage does."""
    service.http.patch("/experiments/large", json={"reward": {"window_seconds": 1}}).raise_for_status()
    while any(arm["pending"] for arm in service.http.get("/experiments/large").json()["arms"]):
        time.sleep(0.5)


def recount(service):
    service.http.patch("/experiments/large", json={"reward": {"cap": 0.5}}).raise_for_status()
    wait_for_recount(service)


def wait_for_recount(service):
    while "being recounted" in service.http.get("/experiments/large/report").json()["summary"]:
        time.sleep(0.5)


def exclude(service):
    body = {"reason": "a tenth of the log", "context": {"source": "s0"}}
    service.http.post("/experiments/large/exclusions", json=body).raise_for_status()
    wait_for_recount(service)


def break_down(service):
    reply = service.http.get("/experiments/large/breakdown", params={"by": "cart"})
    assert reply.raise_for_status().json()["note"] is None, "only a part was read"


def trim(service):
    service.http.patch(
        "/experiments/large", json={"keep_seconds": 1, "reward": {"window_seconds": 1}}
    ).raise_for_status()
    decisions = sum(arm["selections"] for arm in service.http.get("/experiments/large").json()["arms"])
    while service.http.get("/experiments/large/checkpoint").json()["decisions"] < decisions // 2:
        time.sleep(0.5)
    service.http.patch("/experiments/large", json={"keep_seconds": None}).raise_for_status()


def keep_up(call, pause, service):
    end = time.monotonic() + STEADY_SECONDS
    while time.monotonic() < end:
        call(service.http)
        time.sleep(pause)


def poll_as_a_dashboard(http):
    for path in (
        "/experiments",
        "/gain",
        *(f"/experiments/large{part}" for part in ("", "/report", "/timeline", "/revisions")),
    ):
        http.get(path).raise_for_status()


def call_for_an_analysis(http):
    for pinned in "0", None:
        http.patch("/experiments/large", json={"pinned_arm": pinned}).raise_for_status()


def call_for_a_fit(http):
    http.patch("/experiments/large/arms/0", json={"features": {"at": time.time()}}).raise_for_status()


def delete(service):
    service.http.delete("/experiments/large").raise_for_status()
    with closing(Database(service.database_url)) as database:
        purging = True
        while purging:
            time.sleep(0.5)
            with database.reading() as session:
                purging = catalog.deleted(session)


JOBS = {
    "export as JSON lines": partial(export, suffix="jsonl"),
    "export as CSV": partial(export, suffix="csv"),
    "close the windows": close_windows,
    "recount": recount,
    "breakdown": break_down,
    "exclusion of a tenth": exclude,
    "analyses, one after another": partial(keep_up, call_for_an_analysis, 0.2),
    "fits, one after another": partial(keep_up, call_for_a_fit, 0.5),
    "a dashboard that polls": partial(keep_up, poll_as_a_dashboard, 1),
    "retention of half the log": trim,
    "delete": delete,
}


def measure(rig, options):
    traffic = Workload("other", connections=options.connections)
    for kind in options.databases:
        service = rig.service(kind)
        traffic.create(service)
        service.http.post("/experiments", json={"id": "large", "arms": list(range(10))}).raise_for_status()
        fill(service, "large", options.decisions, reward=False, visits=VISITS)
        for title in options.jobs:
            usual = median(load_and_verify(service, traffic, 2).p99_ms for _ in range(3))
            busy = load_and_verify(service, traffic, LONGEST_SECONDS, during=partial(JOBS[title], service))
            figures = (f"{value:.1f}" for value in (usual, busy.p99_ms, busy.seconds))
            yield title, kind, f"**{busy.p99_ms / usual:.2f}**", *figures
        service.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    parser.add_argument("--connections", type=int, default=64)
    options = parser.parse_args()
    with Rig() as rig:
        header = ["job", "database", "p99 ratio", "usual p99 ms", "p99 ms meanwhile", "seconds"]
        print_table(header, measure(rig, options))


if __name__ == "__main__":
    main()
