import os
import re
import signal
import subprocess
from functools import partial

import httpx
import psutil
import pytest

from tests.support.programs import wait_until
from tests.support.service import POLYARM


@pytest.fixture
def demo(tmp_path):
    """The running command, and an httpx client for its service."""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*POLYARM, "demo"], cwd=tmp_path, env=environment, **pipes) as process:
        try:
            url = re.search(r"(http://\S+)/#/experiments/signup-button", process.stdout.readline())[1]
            with httpx.Client(base_url=url, trust_env=False) as http:
                yield process, http
        finally:
            process.terminate()


def test_it_finds_the_best_arm_whatever_its_user_does_to_the_other_experiments(demo):
    _, http = demo
    assert "<title>Polyarm" in http.get("/").text
    http.delete("/experiments/hero-image").raise_for_status()
    http.post("/experiments/welcome-email/arms", json={"name": "Mine"}).raise_for_status()

    def has_learned():
        best = http.get("/experiments/signup-button").json()["arms"][0]
        added = http.get("/experiments/welcome-email").json()["arms"][-1]
        return best["n"] > 100 and best["probability"] > 0.7 and added["q"] > 0

    wait_until(has_learned, "the best arm to lead, and the added one to be clicked")


@pytest.mark.thorough
def test_it_finds_which_arm_is_best_for_whom(demo):
    process, http = demo
    path = process.stdout.readline().strip().partition("#")[2]

    def has_learned():
        found = http.get(f"{path}/report").json()["context"] or {"fields": [], "segments": []}
        fields = {field["name"] for field in found["fields"]}
        return {"device", "returning"} <= fields and len({each["best"] for each in found["segments"]}) == 3

    wait_until(has_learned, "each arm to have its visitors", seconds=180)


@pytest.mark.thorough
def test_an_arm_breaks_and_recovers_and_a_guardrail_acts_beside_a_carousel(demo):
    _, http = demo

    def told(experiment, kind, words):
        notices = http.get("/notices", params={"experiment": experiment}).json()["notices"]
        return any(notice["kind"] == kind and words in notice["text"] for notice in notices)

    wait_until(lambda: told("checkout", "arm_stopped", '"One page"'), "the guardrail to act", seconds=300)
    for words in '"Video" fell', '"Video" rose':
        wait_until(partial(told, "hero-image", "arm_changed", words), words, seconds=300)
    experiments = http.get("/experiments").json()["experiments"]
    assert [each["id"] for each in experiments if each["ranked"]] == ["product-shelf"]
    assert {(each["policy"]["name"], each["policy"]["prove"]) for each in experiments} == {("med", True)}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.thorough
def test_it_leaves_nothing_behind(demo, tmp_path, stop):
    process, _ = demo
    children = psutil.Process(process.pid).children(recursive=True)
    assert children
    assert list(tmp_path.iterdir())
    process.send_signal(stop)
    assert (process.wait(60), process.stderr.read()) == (0, "")
    assert not psutil.wait_procs(children, timeout=60)[1]
    assert not list(tmp_path.iterdir())
