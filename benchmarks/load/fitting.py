"""Context models in the running service: `python -m benchmarks.load.fitting regret`, or `size`.

`regret` plays the world `flip` over HTTP, with the fit in the background, beside the same visitors offline.
`size` measures one fit on logs of several lengths. Each exits with 1 if a target is missed.
"""

import argparse
import re
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.load.rig import DATABASES, Rig
from benchmarks.personalised import regrets_of, run_personalised
from benchmarks.simulated import at_most, finish, print_heading, print_row
from polyarm.counting.state import find_state
from polyarm.simulator.context_worlds import WORLDS
from polyarm.simulator.results import margin
from polyarm.stats.context.fitting import SAMPLE_SIZE
from polyarm.stats.policies import Med
from polyarm.storage.database import Database
from polyarm.storage.jobs import NEVER
from polyarm.storage.rows import TOKEN_BITS
from tests.support.programs import wait_until

BATCH = 20


def serve(service, id, audience, start, end):
    items = [{"experiment": id, "context": context} for context in audience.contexts(start, end)]
    decisions = service.http.post("/batch/select", json={"items": items}).raise_for_status().json()["results"]
    arms = [int(decision["arm"]) for decision in decisions]
    items = [
        {"experiment": id, "decision_id": decision["decision_id"], "reward": reward}
        for decision, reward in zip(
            decisions, audience.rewards[np.arange(start, end), arms].tolist(), strict=True
        )
    ]
    service.http.post("/batch/reward", json={"items": items}).raise_for_status()
    return arms


def create(service, id, audience):
    body = {"id": id, "arms": list(range(audience.means.shape[1])), "policy": {"name": "med"}}
    service.http.post("/experiments", json=body).raise_for_status()


def regret(rig, options):
    service, regrets = rig.service(options.database), []
    del service.http.headers["Connection"]
    for seed in range(options.runs):
        audience, arms, began = WORLDS["flip"].audience(seed), [], time.monotonic()
        create(service, id := f"flip-{seed}", audience)
        for start in range(0, len(audience.means), BATCH):
            time.sleep(max(began + start / options.rate - time.monotonic(), 0))
            arms += serve(service, id, audience, start, start + BATCH)
        service.http.delete(f"/experiments/{id}")
        regrets.append(
            (regrets_of(audience, np.array(arms)).sum(), run_personalised(audience, Med(), seed).regret)
        )
    live, offline = np.transpose(regrets)
    print_heading("over HTTP", "offline")
    print_row(*(f"{each.mean():.0f} ±{margin(each):.0f}" for each in (live, offline)))
    finish([at_most("over HTTP ÷ offline", live.mean() / offline.mean(), 1.3)])


def multiply_log(service, length):
    """Repeat the log's first decisions with new tokens as far as `length`, which is far quicker than HTTP."""
    with closing(Database(service.database_url)) as database, database.writing() as session:
        session.allow_slow_statements()
        row, sql = find_state(session, "large").row, session.cursor.execute
        is_sqlite = service.database_url.startswith("sqlite")
        token = f"abs(random() % {2**TOKEN_BITS})" if is_sqlite else f"floor(random() * {2**TOKEN_BITS})"
        copied = "decided_at, period, arm, probability, outcome, reward, offer"
        first = f"WHERE experiment = {row.serial} AND number <= {SAMPLE_SIZE}"
        for start in range(row.decisions, length, SAMPLE_SIZE):
            sql(
                f"INSERT INTO decisions (experiment, number, token, {copied}) "
                f"SELECT experiment, number + {start}, {token}, {copied} FROM decisions {first}"
            )
            sql(f"INSERT INTO contexts SELECT experiment, number + {start}, context FROM contexts {first}")
        sql(f"UPDATE experiments SET decisions = {length}, closed_through = {length}, version = version + 1")


def fits(service):
    lines = service.http.get("/metrics").text.splitlines()
    return sum(
        float(line.split()[1]) for line in lines if line.startswith('polyarm_fits_total{outcome="succ')
    )


def is_fitted(service, id="large"):
    with closing(Database(service.database_url)) as database, database.reading() as session:
        row = find_state(session, id).row
        finished = f"experiment = {row.serial} AND job = 'fit' AND lease IS NULL AND at = {NEVER}"
        seen = session.cursor.execute(f"SELECT updates_seen FROM jobs WHERE {finished}").fetchone()
        return seen == (row.updates,)


def size(rig, options):
    service, audience = rig.service(options.database), WORLDS["flip"].audience(1, SAMPLE_SIZE)
    create(service, "large", audience)
    for start in range(0, SAMPLE_SIZE, 1000):
        serve(service, "large", audience, start, start + 1000)
    wait_until(lambda: is_fitted(service), "a fit", 300)
    length, figures = SAMPLE_SIZE, []
    print_heading("decisions", "seconds of CPU for the fit after the last 100,000", "its process's peak MB")
    for goal in options.lengths:
        while length < goal:
            length = goal if length == goal - SAMPLE_SIZE else min(length + 1_000_000, goal - SAMPLE_SIZE)
            service.stop()  # so that each fit has a new process
            multiply_log(service, length)
            service.start()
            wait_until(lambda: is_fitted(service), "a fit", 300)
        [fitter] = psutil.Process(service.process.pid).children()
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{fitter.pid}/status").read_text())[1]) / 1000
        figures.append((sum(fitter.cpu_times()[:2]) / fits(service), peak))
        print_row(f"{length:,}", f"{figures[-1][0]:.1f}", f"{peak:.0f}")
    time_growth, memory_growth = np.divide(figures[-1], figures[0])
    finish(
        [
            at_most("growth in time", time_growth, 1.5),
            at_most("in memory", memory_growth, 1.5),
            at_most("MB", peak, 500),
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["regret", "size"])
    parser.add_argument("--database", choices=DATABASES, default="SQLite")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--rate", type=float, default=1000, help="visitors a second")
    parser.add_argument("--lengths", type=int, nargs="+", default=[1_000_000, 10_000_000])
    options = parser.parse_args()
    with Rig() as rig:
        {"regret": regret, "size": size}[options.what](rig, options)


if __name__ == "__main__":
    main()
