"""Other languages' clients, with their default settings."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import requests

from tests.api.driver import Experiment
from tests.support.programs import require

CLIENTS = Path(__file__).with_name("clients")
BODY = json.dumps({"key": "u1", "eligible": ["a"]})


def run(program, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = [require(program), *arguments]
    return subprocess.run(command, env=environment, capture_output=True, timeout=120, check=True).stdout


def with_curl(*options):
    return lambda url: run("curl", "-q", "-sS", "-w", r"\n", "-d", BODY, *options, url, url, url).splitlines()


def with_requests(url):
    with requests.Session() as session:
        session.trust_env = False
        return [session.post(url, data=body).text for body in (BODY, iter([BODY.encode()]), BODY)]


THREE_SELECTS = {
    "java": lambda url: run("java", CLIENTS / "Select.java", url, BODY).splitlines(),
    "node": lambda url: run("node", CLIENTS / "select.mjs", url, BODY).splitlines(),
    "curl --http2": with_curl("--http2"),
    "curl --http2, chunked": with_curl("--http2", "-H", "Transfer-Encoding: chunked"),
    "curl, expecting 100": with_curl("-H", "Expect: 100-continue", "--expect100-timeout", "600"),
    "curl --http1.0": with_curl("--http1.0"),
    "requests": with_requests,
}


@pytest.mark.parametrize("select", THREE_SELECTS.values(), ids=THREE_SELECTS)
def test_a_select_is_read_with_its_body(service, select):
    experiment = Experiment.create(service.http, list("abcdefgh"))
    replies = [json.loads(line) for line in select(f"{service.url}{experiment.path}/select")]
    assert [(reply["arm"], reply["repeated"]) for reply in replies] == [
        ("a", False),
        ("a", True),
        ("a", True),
    ]
    assert [decision["key"] for decision in experiment.log()] == ["u1"]


def test_an_offer_to_upgrade_does_not_cost_an_ordinary_route_its_body(service, experiment):
    run("curl", "-q", "--http2", "-X", "PATCH", "-d", '{"pinned_arm": "b"}', service.url + experiment.path)
    assert experiment.read()["pinned_arm"] == "b"


@pytest.mark.parametrize("version", ["--http1.0", "--http1.1", "--http2"])
@pytest.mark.parametrize("file", ["decisions.csv", "decisions.jsonl"])
def test_an_export_is_the_plain_file(service, experiment, version, file):
    experiment.select_many(1000)
    path = f"{experiment.path}/{file}"
    as_sent = ["--raw"] if version == "--http1.0" else []  # curl would forgive chunks even there
    assert run("curl", "-q", version, *as_sent, service.url + path) == service.http.get(path).content
