"""Everything else that users call, at a usual size and at a larger one: `make bench-scaling`."""

import argparse
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.load.rig import DATABASES, Rig, Workload, fill, print_table
from tests.support.programs import require
from tests.support.service import POLYARM, clean_environment


def compare(title, usual, larger, rounds):
    """Time two functions in turn, and give their medians."""
    times = defaultdict(list)
    for _ in range(rounds):
        for function in (usual, larger):
            began = time.perf_counter()
            function()
            times[function].append(1000 * (time.perf_counter() - began))
    first, second = median(times[usual]), median(times[larger])
    return title, f"{first:,.1f}", f"{second:,.1f}", f"**{second / first:.2f}**"


def get(service, path):
    return lambda: service.http.get(path).raise_for_status()


def run(*command, **settings):
    return partial(
        subprocess.run, command, env=clean_environment(**settings), check=True, capture_output=True
    )


def restart(service):
    service.stop()
    service.start()


def open_dashboard(browser, service, fragment, shown):
    page = browser.new_page(extra_http_headers={"Authorization": service.http.headers["Authorization"]})
    page.goto(f"{service.url}/#{fragment}")
    page.wait_for_selector(shown)
    page.close()


def service_rows(rig, kind, browser):
    small, large = rig.service(kind), rig.service(kind)
    for service, scale in ((small, 1), (large, 10)):
        del service.http.headers["Connection"]
        Workload("many", experiments=1000 * scale).create(service)
        Workload("wide", arms=100 * scale).create(service)
        for name, decisions in (("brief", 10_000), ("long", 100_000 * scale)):
            Workload(name).create(service)
            fill(service, f"{name}-1", decisions)

    def both(title, make, rounds):
        return compare(f"{kind}: {title}", make(small), make(large), rounds)

    def gets(title, path, rounds=100):
        return both(title, partial(get, path=path), rounds)

    def command(service, *arguments):
        return run(
            *POLYARM, "experiments", *arguments, url=service.url, api_key=service.settings["admin_keys"]
        )

    yield gets("list a page, of 1,000 and 10,000 experiments", "/experiments")
    yield gets("search them", "/experiments?q=many-777")
    yield both(
        "forget a key in them",
        lambda service: lambda: service.http.post("/forget", json={"key": "user"}).raise_for_status(),
        20,
    )
    yield both("`polyarm experiments list`", lambda service: command(service, "list"), 3)
    yield both(
        "the dashboard's list",
        lambda service: partial(open_dashboard, browser, service, "/", "text=long-1"),
        5,
    )
    yield gets("read an experiment of 100 and 1,000 arms", "/experiments/wide-1")
    yield both(
        "its dashboard page",
        lambda service: partial(
            open_dashboard, browser, service, "/experiments/wide-1", "table >> text=wide-1/0"
        ),
        5,
    )
    yield compare(
        f"{kind}: report on 10,000 and 1,000,000 decisions",
        get(large, "/experiments/brief-1/report"),
        get(large, "/experiments/long-1/report"),
        100,
    )
    yield gets("timeline of 100,000 and 1,000,000 decisions", "/experiments/long-1/timeline")
    yield gets("export them as JSON lines", "/experiments/long-1/decisions.jsonl", rounds=1)
    yield gets("export them as CSV", "/experiments/long-1/decisions.csv", rounds=1)
    yield both("stop and start with all of that stored", lambda service: partial(restart, service), 3)
    small.kill()
    large.kill()


def command_rows():
    simulate = [*POLYARM, "simulate", "--json"]
    yield compare(
        "importing Typer, and `polyarm --help`",
        run(sys.executable, "-c", "import typer"),
        run(*POLYARM, "--help"),
        30,
    )
    yield compare(
        "`polyarm simulate`, 100 and 1,000 runs", run(*simulate, "--runs", "100"), run(*simulate), 3
    )
    offline = [*simulate, "--offline", "--runs"]
    yield compare(
        "the same offline, 10,000 and 100,000 runs", run(*offline, "10000"), run(*offline, "100000"), 1
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="*", choices=DATABASES, default=DATABASES)
    options = parser.parse_args()
    header = ["what", "first, ms", "second, ms", "ratio"]
    with Rig() as rig, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"))
        print_table(header, (row for kind in options.databases for row in service_rows(rig, kind, browser)))
    print_table(header, command_rows())


if __name__ == "__main__":
    main()
