"""What one caller costs the others: `python -m benchmarks.load.neighbours ranks`, `fits` or `models`.

`ranks` times plain selects while 16 pages loop over the largest rank of another experiment. `fits` measures
the fitter on the largest inputs. `models` times selects over more and more large experiments with models.
"""

import argparse
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, cycle, islice
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.load.fitting import is_fitted
from benchmarks.load.rig import DATABASES, Rig
from benchmarks.simulated import at_most, finish, print_heading, print_row
from polyarm import Client, limits
from tests.support.programs import wait_until

ARMS = [str(arm) for arm in range(limits.ARMS)]
PAGES = 16
random = np.random.default_rng(0)


def connect(service):
    return Client(service.url, "benchmark-admin-key", timeout=120)


def timed_selects(service, ids, **body):
    """Each select's status, and its milliseconds."""
    for id in ids:
        began = time.perf_counter()
        status = service.http.post(f"/experiments/{id}/select", json=body).status_code
        yield status, (time.perf_counter() - began) * 1000


def ranks(rig, options):
    service = rig.service(options.database)
    del service.http.headers["Connection"]
    body, done = {"count": limits.RANKED, "eligible": ARMS[:950]}, threading.Event()

    def page(id):
        statuses = Counter()
        with httpx.Client(base_url=service.url, headers=service.http.headers, timeout=60) as http:
            while not done.is_set():
                statuses[status := http.post(f"/experiments/{id}/rank", json=body).status_code] += 1
                time.sleep(0.02 * (status != 200))  # the pages share the machine with the service
        return statuses

    print_heading("the ranks' policy", "ranks served", "refused", "selects refused", "median ms", "p99 ms")
    with connect(service) as client:
        client.create_experiment("plain", ["a", "b"])
        for policy in "epsilon_greedy", "med", "thompson":
            client.create_experiment(policy, ARMS, policy={"name": policy})
            done.clear()
            with ThreadPoolExecutor(PAGES) as pool:
                pages = pool.map(page, [policy] * PAGES)
                statuses, times = zip(*timed_selects(service, ["plain"] * 200), strict=True)
                done.set()
                of_ranks = sum(pages, Counter())
            refused, (median, p99) = len(statuses) - statuses.count(200), np.percentile(times, [50, 99])
            print_row(policy, of_ranks[200], of_ranks[503], refused, f"{median:.0f}", f"{p99:.0f}")
            yield at_most(f"selects refused beside {policy}", refused, 0)
            yield at_most(f"their p99 beside {policy}, in ms", p99, 250)


def _numbers(count, prefix="f"):
    return {f"{prefix}{n}": value for n, value in enumerate(random.integers(100, size=count).tolist())}


# For each input: the arms, the requests, the length of their lists, and a function that makes up a context.
LARGEST_INPUTS = {
    "ranks of 100, with 500 fields": (1000, 1_000, 100, lambda: _numbers(500)),
    "500 fields": (10, 20_000, 1, lambda: _numbers(500)),
    "500 fields that never repeat": (10, 8_000, 1, lambda: _numbers(500, f"{random.integers(10**9)}")),
    "50 fields": (40, 100_000, 1, lambda: _numbers(50)),
    "3,000 tags": (10, 5_000, 1, lambda: {"tags": random.integers(10, 99, 3000).astype(str).tolist()}),
    "4,096 numbers": (10, 4_000, 1, lambda: {"v": random.normal(size=4096).round(4).tolist()}),
    "8,000 whole numbers": (10, 5_000, 1, lambda: {"v": random.integers(10, size=8000).tolist()}),
}


def fits(rig, options):
    print_heading("input", "decisions", "seconds of CPU", "peak MB")
    for name, (arms, requests, count, context) in LARGEST_INPUTS.items():
        service = rig.service(options.database)
        with connect(service) as client:
            client.create_experiment("large", ARMS[:arms], policy={"name": "epsilon_greedy", "epsilon": 1})
            for some in batched(range(requests * options.times), 500, strict=False):
                items = [{"experiment": "large", "count": count, "context": context()} for _ in some]
                shown = [each for ranking in client.rank_batch(items) for each in ranking.decisions]
                clicked = [each for each in shown if random.random() < 0.1]
                client.reward_batch(
                    {"experiment": "large", "decision_id": each.decision_id, "reward": 1} for each in clicked
                )
            wait_until(lambda service=service: is_fitted(service), "a fit", 300)
            service.stop()  # so that the last fit has a process of its own
            service.start()
            client.update_experiment("large", description="fit again")
            wait_until(lambda service=service: is_fitted(service), "a fit", 300)
        assert 'outcome="failed"' not in service.http.get("/metrics").text
        [fitter] = psutil.Process(service.process.pid).children()
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{fitter.pid}/status").read_text())[1]) / 1000
        print_row(
            name, f"{requests * options.times * count:,}", f"{sum(fitter.cpu_times()[:2]):.1f}", f"{peak:.0f}"
        )
        service.stop()
        yield at_most(f"MB for {name}", peak, 500)


def models(rig, options):
    service, ids, means = rig.service(options.database), [], []
    del service.http.headers["Connection"]
    print_heading("experiments of 1,000 arms", "mean ms for a select")
    with connect(service) as client:
        for count in 20, 45, 90, 135:
            while len(ids) < count:
                ids.append(id := f"large-{len(ids)}")
                client.create_experiment(id, ARMS, policy={"name": "med"})
                shown = client.select_batch({"experiment": id, "context": _numbers(10)} for _ in range(200))
                client.reward_batch(
                    {"experiment": id, "decision_id": each.decision_id, "reward": 1} for each in shown[:20]
                )
            client.update_experiment(id, description="fit again")
            wait_until(lambda id=id: is_fitted(service, id), "the fits", 600)
            times = [
                ms for _, ms in timed_selects(service, islice(cycle(ids), 5 * count), context=_numbers(10))
            ]
            means.append(np.mean(times[2 * count :]))
            print_row(count, f"{means[-1]:.1f}")
    yield at_most("45 experiments ÷ 20", means[1] / means[0], 1.5)


def main():
    parts = {"ranks": ranks, "fits": fits, "models": models}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=parts)
    parser.add_argument("--database", choices=DATABASES, default="SQLite")
    parser.add_argument("--times", type=int, default=1, help="multiplies the requests of `fits`")
    options = parser.parse_args()
    with Rig() as rig:
        finish(list(parts[options.what](rig, options)))


if __name__ == "__main__":
    main()
