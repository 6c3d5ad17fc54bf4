"""Each feature through each interface, at a usual size and ten times that: `make bench-calls`."""

import argparse
import asyncio
import random
import subprocess
import time
from collections.abc import AsyncIterator, Iterator
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.load.features import features, prepare
from benchmarks.load.rig import ADMIN_KEY, DATABASES, Rig, print_table, run_in_node
from polyarm import AsyncClient, Client
from tests.support.programs import require
from tests.support.service import POLYARM, clean_environment

SCALES = 1, 10
SECONDS_EACH = 0.3
IN_NODE = """
const times = [];
while (performance.now() < 1000) {{
  const began = performance.now();
  await {call};
  times.push(performance.now() - began);
}}
console.log(times.sort((a, b) => a - b)[times.length >> 1]);
"""


def milliseconds(function, *arguments):
    """The median of as many calls as there is time for."""
    times = []
    while sum(times) < SECONDS_EACH:
        began = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - began)
    return 1000 * median(times)


def over_http(service, method, path, body):
    service.http.request(method, path, json=body).raise_for_status()


def blocking(call, client):
    if isinstance(result := call(client), Iterator):
        sum(1 for _ in result)


def awaiting(call, client, runner):
    async def finish(result):
        if isinstance(result, AsyncIterator):
            async for _ in result:
                pass
        else:
            await result

    runner.run(finish(call(client)))


def milliseconds_in_node(service, call):
    return float(run_in_node(service, IN_NODE.format(call=call)))


def run_command(service, arguments):
    environment = clean_environment(url=service.url, api_key=ADMIN_KEY)
    subprocess.run([*POLYARM, *arguments], env=environment, check=True, capture_output=True)


def open_page(browser, service, address, shown):
    page = browser.new_page(extra_http_headers={"Authorization": f"Bearer {ADMIN_KEY}"})
    page.goto(f"{service.url}/#{address}")
    page.wait_for_selector(shown)
    page.close()


def measure(service, timed):
    """Each feature's time through each interface, by its title."""
    rows = {}
    with Client(service.url, ADMIN_KEY, timeout=120) as client, asyncio.Runner() as runner:
        async_client = AsyncClient(service.url, ADMIN_KEY, timeout=120)
        for feature in timed:
            rows[feature.title] = [
                feature.request and milliseconds(over_http, service, *feature.request),
                feature.python and milliseconds(blocking, feature.python, client),
                feature.python and milliseconds(awaiting, feature.python, async_client, runner),
                feature.javascript and milliseconds_in_node(service, feature.javascript),
                feature.command and milliseconds(run_command, service, feature.command),
            ]
        runner.run(async_client.aclose())
    with sync_playwright() as playwright:  # it has an event loop of its own
        browser = playwright.chromium.launch(executable_path=require("chromium"))
        for feature in timed:
            rows[feature.title].append(
                feature.page and milliseconds(open_page, browser, service, *feature.page)
            )
    return rows


def measure_at(rig, kind, scale):
    service = rig.service(kind)
    del service.http.headers["Connection"]
    with Client(service.url, ADMIN_KEY) as client:
        prepare(service, client, scale)
    rows = measure(service, features(scale, rig.folder))
    service.kill()
    return rows


def cell(*times):
    return " / ".join(f"{each:.1f}" if each < 10 else f"{each:,.0f}" for each in times if each)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES)
    options = parser.parse_args()
    random.seed(0)
    with Rig() as rig:
        for kind in options.databases:
            usual, larger = (measure_at(rig, kind, scale) for scale in SCALES)
            header = [f"{kind}, ms", "HTTP", "`Client`", "`AsyncClient`", "Node", "command", "dashboard"]
            print_table(
                header, ([title, *map(cell, usual[title], larger[title], strict=True)] for title in usual)
            )


if __name__ == "__main__":
    main()
