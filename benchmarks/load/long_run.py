"""The report and the analysis of 1,000 arms after a year: `python -m benchmarks.load.long_run`."""

import time
import tracemalloc
from functools import partial
from statistics import median

from benchmarks.load.rig import DATABASES, Rig
from benchmarks.simulated import at_most, finish, print_heading, print_row
from polyarm.counting.state import find_state
from polyarm.learning import analysis
from tests.api.driver import Experiment
from tests.support.clocked import ClockedService
from tests.support.history import fill_hours

HOURS = 365 * 24


def analyse(service, id):
    service.on_loop(
        lambda: service.engine.reader.run(lambda session: analysis.analyse(session, find_state(session, id)))
    )


def cost(call):
    """The median milliseconds, and the peak megabytes."""
    times = []
    for _ in range(7):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return 1000 * median(times), peak / 1e6


def main():
    costs = []
    print_heading("selects an hour", "database", "report", "analysis")
    with Rig() as rig:
        for kind in DATABASES:
            with ClockedService(rig.database(kind)) as service:
                for each_hour in 1, 50:
                    policy = {"name": "med", "prove": True}
                    experiment = Experiment.create(service.http, range(1000), policy=policy, seed=None)
                    fill_hours(service.database_url, experiment.id, HOURS, each_hour)
                    service.wait(3600 * HOURS)
                    row = [
                        cost(partial(experiment.read, "/report")),
                        cost(partial(analyse, service, experiment.id)),
                    ]
                    print_row(each_hour, kind, *(f"{ms:.0f} ms, {mb:.0f} MB" for ms, mb in row))
                    costs += row
    times, sizes = zip(*costs, strict=True)
    finish([at_most("milliseconds", max(times), 200), at_most("megabytes", max(sizes), 50)])


if __name__ == "__main__":
    main()
