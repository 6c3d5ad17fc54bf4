import json
import os
import pty
import subprocess

import pytest

from polyarm import PolyarmError
from tests.support.manual import example
from tests.support.service import POLYARM, clean_environment
from tests.support.stub import break_off, stub_server


@pytest.fixture
def decisions(service, id):
    reply = service.http.post("/batch/select", json={"items": [{"experiment": id}] * 600})
    return [decision["decision_id"] for decision in reply.json()["results"]]


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_the_file_is_the_services_log(polyarm, service, id, decisions, tmp_path, format):
    file = tmp_path / f"log.{format}"
    file.touch(0o600)
    polyarm("experiments", "export", id, "-o", file)
    assert file.read_bytes() == service.http.get(f"/experiments/{id}/decisions.{format}").content
    assert (list(tmp_path.iterdir()), file.stat().st_mode & 0o777) == ([file], 0o600)


def test_later_decisions_go_to_standard_output(polyarm, id, decisions):
    header, last = polyarm(
        "experiments", "export", id, "--format", "csv", "--after", decisions[-2]
    ).splitlines()
    assert header.startswith("\ufeffdecision_id,")
    assert decisions[-1] in last


def test_the_manuals_pandas_calls_give_names_back_as_they_are(
    polyarm, service, fresh_id, tmp_path, monkeypatch
):
    names = ["None", "-10%", "NA", "007", "café", "'Tis", "'=1", " +1", "\uff1d1", "TRUE"]
    keys = [None, *(f"{name}1" for name in names[1:])]
    service.http.post("/experiments", json={"id": fresh_id, "arms": names}).raise_for_status()
    visits = [
        {"experiment": fresh_id, "key": key, "eligible": [name], "context": {"city": "Zürich"}, "count": 1}
        for key, name in zip(keys, names, strict=True)
    ]
    service.http.post("/batch/rank", json={"items": visits}).raise_for_status()
    monkeypatch.chdir(tmp_path)
    for format in "csv", "jsonl":
        polyarm("experiments", "export", fresh_id, "-o", f"cta.{format}")
    assert (tmp_path / "cta.csv").read_bytes().startswith(b"\xef\xbb\xbf")  # by which Excel knows UTF-8

    exec(example("docs/cli.md", "python", "read_csv"), frames := {})

    for frame in frames["log"], frames["same"]:
        assert frame.columns[0] == "decision_id"
        assert (list(frame["arm"]), list(frame["key"].dropna())) == (names, keys[1:])
        assert (frame["reward"].isna().all(), set(frame["position"])) == (True, {1})
        assert str(frame["decided_at"].dt.tz) == "UTC"
    assert json.loads(frames["log"]["context"][0]) == frames["same"]["context"][0] == {"city": "Zürich"}


def test_one_visitors_decisions(polyarm, id, decisions):
    polyarm("select", id, "--key", "ann")
    assert json.loads(polyarm("experiments", "export", id, "--key", "ann"))["key"] == "ann"


def test_changes_follow_a_cursor(polyarm, id, decisions):
    rows = list(map(json.loads, polyarm("experiments", "changes", id).splitlines()))
    assert [row["decision_id"] for row in rows] == decisions
    polyarm("reward", id, 1, "--decision-id", decisions[5])
    changed = json.loads(polyarm("experiments", "changes", id, "--cursor", rows[-1]["cursor"]))
    assert (changed["decision_id"], changed["reward"]) == (decisions[5], 1)


def test_a_terminal_gets_a_progress_bar(service, id, decisions, tmp_path):
    screen, terminal = pty.openpty()
    environment = clean_environment(url=service.url) | {"TERM": "xterm", "COLUMNS": "100"}
    command = [*POLYARM, "experiments", "export", id, "-o", tmp_path / "log.csv"]
    with (
        subprocess.Popen(command, env=environment, stderr=terminal),
        os.fdopen(screen, "rb", buffering=0) as shown,
    ):
        os.close(terminal)
        text = b""
        while b"Wrote 600 decisions" not in text:
            text += shown.read(65536)
    assert b"600/600" in text


@pytest.mark.parametrize(
    "options", [[], ["-o", "new.jsonl"], ["-o", "old.jsonl"]], ids=["stdout", "new", "old"]
)
def test_a_download_that_breaks_off_leaves_nothing(service, id, tmp_path, options):
    def answer(request):
        if "decisions" in request.path:
            break_off(request, b"{}\n" * 10)
        else:
            request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + service.http.get(request.path).content)

    (tmp_path / "old.jsonl").write_text("earlier")
    with stub_server(answer) as port:
        environment = clean_environment(url=f"http://127.0.0.1:{port}")
        command = [*POLYARM, "experiments", "export", id, *options]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "broke off" in done.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"old.jsonl": "earlier"}


@pytest.mark.parametrize(
    ("output", "message"), [("absent/log.csv", "cannot write"), ("", "not a regular file")]
)
def test_an_unusable_output_is_named(polyarm, id, tmp_path, output, message):
    with pytest.raises(PolyarmError, match=message):
        polyarm("experiments", "export", id, "-o", tmp_path / output)
