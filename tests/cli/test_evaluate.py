"""`polyarm evaluate`, on the log that the manual's example makes."""

import json
import os
import pty
import subprocess

import pytest

from polyarm import CannotTellError, PolyarmError
from tests.support.manual import example
from tests.support.service import POLYARM, Service, clean_environment, run_python

PAGE = "docs/results.md"


def run_example(service, containing):
    return run_python(example(PAGE, "python", containing).replace("http://127.0.0.1:8000", service.url))


@pytest.fixture(scope="module")
def service(new_database):
    with Service(new_database("sqlite")) as running:
        run_example(running, "create_experiment")
        yield running


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.json").write_text(example(PAGE, "json", "when"), encoding="utf-16")
    return tmp_path


@pytest.mark.thorough
def test_the_manuals_examples_print_what_it_says(polyarm, service):
    commands = example(PAGE, "sh", "evaluate").splitlines()
    assert "".join(polyarm(*command.split()[1:]) for command in commands) == example(PAGE, "text", "earned")
    _, low, high = map(float, run_example(service, "by_device").split())
    assert low < 0.29 < high


@pytest.mark.parametrize("file", ["log.csv", "log.jsonl"])
def test_an_export_tells_the_same_as_the_service(polyarm, file):
    polyarm("experiments", "export", "offer", "-o", file)
    told = json.loads(polyarm("evaluate", file, "--rules", "rules.json", "--json"))
    assert told == json.loads(polyarm("evaluate", "offer", "--rules", "rules.json", "--json"))
    assert told["low"] < 0.3 < told["high"]
    assert told["effective_size"] == pytest.approx(2000, rel=0.05)


def test_pins_rankings_and_awkward_names_in_a_real_log(polyarm, service, fresh_id):
    def play(path, times, **fields):
        service.http.post(path, json={"items": [{"experiment": fresh_id, **fields}] * times})

    polyarm("experiments", "create", fresh_id, "--seed", 1, "--", "-10%", "None", "c")
    play("/batch/rank", 600, count=2)
    polyarm("experiments", "pin", fresh_id, "None")
    play("/batch/select", 100)
    play("/batch/rank", 100, count=1)
    rows = map(json.loads, polyarm("experiments", "export", fresh_id).splitlines())
    clicks = [row["decision_id"] for row in rows if (row["arm"], row["position"]) == ("-10%", 1)]
    rewards = [{"experiment": fresh_id, "decision_id": id, "reward": 1} for id in clicks]
    service.http.post("/batch/reward", json={"items": rewards})
    polyarm("experiments", "export", fresh_id, "-o", "log.csv")

    for source in fresh_id, "log.csv":
        for arm, value in ("-10%", 1), ("None", 0):
            told = json.loads(polyarm("evaluate", source, "--always", arm, "--json"))
            assert (told["value"], told["decisions"]) == (value, 600)


def test_since_and_until_split_the_log(polyarm):
    middle = json.loads(polyarm("experiments", "export", "offer").splitlines()[2500])["decided_at"]
    parts = [
        json.loads(polyarm("evaluate", "offer", "--always", "a", option, middle, "--json"))["decisions"]
        for option in ("--since", "--until")
    ]
    assert sum(parts) == 4000
    with pytest.raises(CannotTellError, match="no decisions"):
        polyarm("evaluate", "offer", "--always", "a", "--until", "2000-01-01")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arm,reward\na,1\n", "no column for probability"),
        ("arm,probability,reward\na,0.5,1\na,50,1\n", "line 3: probability must be the chance.*not 50"),
        ("arm,probability,reward\na,0,1\n", "line 2: probability must be the chance.*not 0"),
        ("arm,probability,reward,excluded\na,0.5,1,maybe\n", "line 2: excluded must be true or false"),
        ("arm,probability,reward\na,0.5,1\na,0.", "line 3: the row ends"),
        ('{"arm": "a", "probability": 0.5, "reward": NaN}', "line 1: reward"),
        ('{"arm": "a", "probability": 0.5, "reward": 1}\n{"arm": "a", "pro', "line 2: each line"),
        ('{"arm": "a", "probability": 0.5, "reward": 1, "cursor": "1"}', "change feed"),
    ],
)
def test_a_broken_file_is_named(polyarm, folder, text, message):
    (folder / "log").write_text(text)
    with pytest.raises(PolyarmError, match=f"log: .*{message}"):
        polyarm("evaluate", "log", "--always", "a")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("offer", "either --always"),
        ("offer --always a --rules rules.json", "either --always"),
        ("offer --always B", "never shows the arm 'B'; did you mean 'b'"),
        ("offer --rules absent.json", "absent.json: No such file"),
        ("absent.csv --always a", "absent.csv: No such file"),
        ("absent --always a", "experiment_not_found"),
    ],
)
def test_a_mistake_is_named(polyarm, arguments, message):
    with pytest.raises(PolyarmError, match=message):
        polyarm("evaluate", *arguments.split())


@pytest.mark.parametrize("source", ["offer", "log.jsonl"])
def test_a_terminal_gets_a_progress_bar(polyarm, service, source):
    polyarm("experiments", "export", "offer", "-o", "log.jsonl")
    screen, terminal = pty.openpty()
    environment = clean_environment(url=service.url) | {"TERM": "xterm", "COLUMNS": "100"}
    command = [*POLYARM, "evaluate", source, "--always", "a"]
    with (
        subprocess.Popen(command, env=environment, stdout=terminal, stderr=terminal),
        os.fdopen(screen, "rb", buffering=0) as shown,
    ):
        os.close(terminal)
        text = b""
        while b"policy's own" not in text:
            text += shown.read(65536)
    assert b"Evaluating" in text
    assert b"100%" in text
