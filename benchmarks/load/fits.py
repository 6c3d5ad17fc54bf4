"""What a fit of a context model costs on the largest inputs: `python -m benchmarks.load.fits`."""

import re
from contextlib import closing
from itertools import batched
from pathlib import Path

import numpy as np
import psutil

from benchmarks.load.rig import ADMIN_KEY, Rig, print_table
from polyarm import Client
from polyarm.counting.state import find_state
from polyarm.storage.database import Database
from polyarm.storage.jobs import NEVER
from tests.support.programs import wait_until

random = np.random.default_rng(0)


def numbers(count):
    return {f"f{n}": value for n, value in enumerate(random.integers(100, size=count).tolist())}


# For each input: the arms, the selects, and a function that makes up a context.
INPUTS = {
    "50 fields, 40 arms": (40, 100_000, lambda: numbers(50)),
    "500 fields": (10, 20_000, lambda: numbers(500)),
    "an embedding of 4,096 numbers": (10, 4_000, lambda: {"v": random.normal(size=4096).round(4).tolist()}),
}


def is_fitted(service):
    with closing(Database(service.database_url)) as database, database.reading() as session:
        row = find_state(session, "large").row
        finished = f"experiment = {row.serial} AND job = 'fit' AND lease IS NULL AND at = {NEVER}"
        seen = session.cursor.execute(f"SELECT updates_seen FROM jobs WHERE {finished}").fetchone()
        return seen == (row.updates,)


def cost_of_a_fit(service, arms, selects, context):
    """Its seconds of CPU, and its peak in megabytes."""
    with Client(service.url, ADMIN_KEY, timeout=120) as client:
        names = [str(arm) for arm in range(arms)]
        client.create_experiment("large", names, policy={"name": "epsilon_greedy", "epsilon": 1})
        for some in batched(range(selects), 500, strict=False):
            shown = client.select_batch({"experiment": "large", "context": context()} for _ in some)
            clicked = [each for each in shown if random.random() < 0.1]
            client.reward_batch(
                {"experiment": "large", "decision_id": each.decision_id, "reward": 1} for each in clicked
            )
        wait_until(lambda: is_fitted(service), "a fit", 300)
        service.stop()  # so that the last fit has a process of its own
        service.start()
        client.update_experiment("large", description="fit again")
        wait_until(lambda: is_fitted(service), "a fit", 300)
    assert 'outcome="failed"' not in service.http.get("/metrics").text
    [fitter] = psutil.Process(service.process.pid).children()
    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{fitter.pid}/status").read_text())[1])
    return sum(fitter.cpu_times()[:2]), kilobytes / 1000


def rows(rig):
    for title, (arms, selects, context) in INPUTS.items():
        service = rig.service("SQLite")
        seconds, megabytes = cost_of_a_fit(service, arms, selects, context)
        service.kill()
        yield title, f"{selects:,}", f"{seconds:.1f}", f"{megabytes:.0f}"


def main():
    with Rig() as rig:
        print_table(["context", "decisions", "seconds of CPU", "peak MB"], rows(rig))


if __name__ == "__main__":
    main()
