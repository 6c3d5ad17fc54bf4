import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from polyarm import ApiError, ContextField, ContextFindings, PolyarmError, Report, ReportArm, Segment, limits
from polyarm.cli import app, display
from tests.support.manual import example, examples
from tests.support.programs import free_port
from tests.support.recount import read_log
from tests.support.service import POLYARM, clean_environment


def row(table, name):
    [line] = [line for line in table.splitlines() if line.startswith(f"{name} ")]
    return line.split()[1:]


def test_create_takes_every_setting_and_json_is_the_apis_reply(polyarm, service, fresh_id):
    options = "--policy ucb1:c=2 --reward max=null,default=0 --description Hello --seed 7 --json"
    made = json.loads(polyarm("experiments", "create", fresh_id, "red", "日本語", *options.split()))
    assert made == service.http.get(f"/experiments/{fresh_id}").json()
    assert (made["policy"]["c"], made["reward"]["max"], made["description"], made["seed"]) == (
        2,
        None,
        "Hello",
        7,
    )

    polyarm("experiments", "create", fresh_id, "red", "--exist-ok")
    with pytest.raises(ApiError, match="experiment_exists"):
        polyarm("experiments", "create", fresh_id, "red")


def test_create_from_a_file_starts_with_its_history(polyarm, fresh_id, tmp_path):
    results = tmp_path / "results.csv"
    results.write_text('Variant;Views;Clicks\nred;"1,000";30\nblue;0;0\nTotal;1000;30\n')
    arms = json.loads(polyarm("experiments", "create", fresh_id, "new", "--from", results, "--json"))["arms"]
    assert [(arm["name"], arm["n"], arm["q"]) for arm in arms] == [
        ("red", 1000, 0.03),
        ("blue", 0, 0),
        ("new", 0, 0),
    ]


def test_show_and_report_print_the_numbers(polyarm, service, id):
    for key in range(4):
        service.http.post(f"/experiments/{id}/select", json={"key": f"{id}-{key}", "eligible": ["red"]})
        service.http.post(f"/experiments/{id}/reward", json={"key": f"{id}-{key}", "reward": key == 0})
    assert row(polyarm("experiments", "show", id), "red") == ["0.25", "95.0%", "4", "0", "4"]

    report = service.http.get(f"/experiments/{id}/report").json()
    assert json.loads(polyarm("experiments", "report", id, "--json")) == report
    assert report["summary"] in polyarm("experiments", "report", id)

    assert polyarm("forget", f"{id}-0") == "Erased the key from 1 decision.\n"
    assert json.loads(polyarm("forget", f"{id}-0", "--json")) == {"decisions": 0}


def test_events_aliases_a_cap_and_removing_an_arm(polyarm, service, fresh_id):
    id, user = fresh_id, f"{fresh_id}-user"
    options = "--policy med:prove=true --reward max=null,default=0,cap=25"
    assert "prove=true" in polyarm("experiments", "create", id, "red", "old", *options.split())
    polyarm("arms", "deactivate", id, "old")
    assert "old " not in polyarm("arms", "remove", id, "old")
    service.http.post(f"/experiments/{id}/select", json={"key": id})
    assert polyarm("alias", id, user) == "They are one visitor, who has 1 decision.\n"
    assert polyarm("reward", id, "40", "--key", user, "--event", "order").endswith("a total of 40.\n")
    refund = json.loads(polyarm("reward", id, "--key", id, "--event", "refund", "--json", "--", "-5"))
    assert (refund["total"], refund["estimate"]) == (35, 25)


def test_list_reads_every_page(polyarm, fresh_id, monkeypatch):
    assert "No experiments" in polyarm("experiments", "list", "--search", fresh_id)
    for suffix in "abc":
        polyarm("experiments", "create", fresh_id + suffix, "red", "blue")
    monkeypatch.setattr(limits, "PAGE_ITEMS", 2)
    listed = json.loads(polyarm("experiments", "list", "--search", fresh_id, "--json"))["experiments"]
    assert [each["id"][-1] for each in listed] == ["c", "b", "a"]
    table = polyarm("experiments", "list", "--search", fresh_id)
    assert row(table, fresh_id + "a")[:3] == ["epsilon_greedy", "2", "0"]


def test_live_changes(polyarm, id):
    assert row(polyarm("experiments", "pin", id, "blue"), "blue")[:3] == ["pinned", "0", "100.0%"]
    assert "pinned" not in polyarm("experiments", "unpin", id)
    changed = polyarm("experiments", "update", id, "--policy", "med", "--reward", "window_seconds=60")
    assert row(changed, "Policy")[0].startswith("med")
    assert row(changed, "Reward") == ["min=0,max=1,default=0,window_seconds=60"]

    def last_arm(*arguments):
        arm = json.loads(polyarm("arms", *arguments, "--json"))["arms"][-1]
        return arm["active"], arm["payload"], arm["n"]

    assert last_arm("add", id, "a/b", "--inactive", "--payload", "[1]", "--history", "n=8,q=0.5") == (
        False,
        [1],
        8,
    )
    assert last_arm("activate", id, "a/b") == (True, [1], 8)
    assert last_arm("edit", id, "a/b", "--payload", "null") == (True, None, 8)
    assert last_arm("deactivate", id, "a/b") == (False, None, 8)


def test_select_rank_and_preview_take_a_context(polyarm, service, id):
    context = "--context", '{"device": "ios"}'
    assert row(polyarm("preview", id, *context), "red") == ["0", "50.0%"]
    assert row(polyarm("select", id, "--eligible", "blue", *context), "blue")[0] == "100.0%"
    first, second = json.loads(polyarm("rank", id, 5, "--key", "ann", "--json", *context))["decisions"]
    assert first["arm"] in polyarm("rank", id, 2, "--key", "ann").splitlines()[2]
    assert second["decision_id"] in polyarm("reward", id, 1, "--key", "ann", "--arm", second["arm"])
    assert [entry["context"] for entry in read_log(service.http, id)] == [{"device": "ios"}] * 3


def test_features(polyarm, id):
    assert '{"hue": 120}' in polyarm(
        "arms", "add", id, "green", "--payload", "1", "--features", '{"hue": 120}'
    )
    arm = json.loads(polyarm("arms", "edit", id, "green", "--features", "null", "--json"))["arms"][-1]
    assert (arm["payload"], arm["features"]) == (1, None)


def test_an_experiments_life(polyarm, fresh_id):
    id, options = fresh_id, "--end on_winner=true,after_decisions=500 --keep-seconds 86400 --public"
    shown = polyarm("experiments", "create", id, "red", "blue", *options.split())
    assert [row(shown, fact)[0] for fact in ("End", "Keep", "Public")] == [
        options.split()[1],
        "86,400",
        "yes",
    ]
    changed = polyarm("experiments", "update", id, "--end", "null", "--keep-seconds", "null", "--private")
    assert not {"End", "Keep", "Public"} & set(changed.split())

    polyarm("experiments", "pin", id, "red")
    assert id in polyarm("experiments", "list", "--search", id, "--state", "pinned")
    assert id not in polyarm("experiments", "list", "--search", id, "--state", "running")
    with pytest.raises(ApiError, match="experiment_changed"):
        polyarm("experiments", "unpin", id, "blue")
    assert '"pinned_arm": "red"' in polyarm("experiments", "revisions", id).splitlines()[2]
    assert "pinned" not in polyarm("experiments", "unpin", id, "red")


def test_the_gain_of_one_experiment_and_of_many(polyarm, service, id):
    assert "not known yet" in polyarm("gain", "--search", id)
    for _ in range(3):
        drawn = service.http.post("/batch/select", json={"items": [{"experiment": id}] * 200}).json()[
            "results"
        ]
        rewards = [
            {"experiment": id, "decision_id": each["decision_id"], "reward": each["arm"] == "red"}
            for each in drawn
        ]
        service.http.post("/batch/reward", json={"items": rewards})
    gain = service.http.get(f"/experiments/{id}/report?versus=blue").json()["gain"]
    for command in ["experiments", "report", id], ["gain", "--search", id]:
        assert row(polyarm(*command), "Gain")[-2:] == ["even", "split"]
        total, *_, versus = row(polyarm(*command, "--versus", "blue"), "Gain")
        assert (float(total), versus) == (pytest.approx(gain["total"], rel=1e-3), "'blue'")


def test_a_report_shows_the_leader_and_what_context_matters(capsys):
    findings = ContextFindings([ContextField("device", 0.012)], [Segment("device is [ios]", 0.4, "red")])
    display.report(Report(None, "Close.", [ReportArm("red", 1, 0, 2)], "red", 0.003, None, findings))
    printed = capsys.readouterr().out
    assert (row(printed, "red")[-1], row(printed, "Risk")[2]) == ("leader", "0.003")
    assert ["device", "0.012"] in map(str.split, printed.splitlines())
    assert row(printed, "device is [ios]")[-2:] == ["40%", "red"]


def test_a_winner_has_no_risk(capsys):
    display.report(Report("red", "It wins.", [ReportArm("red", 1, 0, 2)], "red", 0.0))
    assert " ".join(row(capsys.readouterr().out, "Risk")) == "none found in shipping the leader"


def test_the_list_can_keep_to_what_needs_attention(polyarm, id):
    assert "No experiments" in polyarm("experiments", "list", "--search", id, "--state", "needs_attention")


def test_delete_asks_first(polyarm, service, id):
    for answer in ["", "n\n"]:
        polyarm("experiments", "delete", id, answer=answer, status=1)
    assert service.http.get(f"/experiments/{id}").status_code == 200
    polyarm("experiments", "delete", id, answer="y\n")
    assert service.http.get(f"/experiments/{id}").status_code == 404


def test_delete_counts_the_decisions_of_a_removed_arm_too(service, id):
    service.http.post("/batch/select", json={"items": [{"experiment": id, "eligible": ["red"]}] * 3})
    service.http.patch(f"/experiments/{id}/arms/red", json={"active": False})
    service.http.delete(f"/experiments/{id}/arms/red").raise_for_status()
    asked = CliRunner().invoke(app, ["experiments", "delete", id, "--url", service.url], input="n\n")
    assert "and its 3 decisions?" in asked.stderr


def test_users_text_stays_text(polyarm, fresh_id):
    name = "[/bold] :smile:"
    printed = polyarm("experiments", "create", fresh_id, name, "--description", "\x1b[2J\x9bgone")
    assert name in printed
    assert r"\x1b[2J\x9bgone" in printed
    polyarm("experiments", "pin", fresh_id, name)
    assert name in polyarm("experiments", "list", "--search", fresh_id)
    assert name in polyarm("experiments", "report", fresh_id)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("experiments create cta", "name the arms"),
        ("experiments update cta", "say what to change"),
        ("experiments create cta red --columns a,b,c", "goes with --from"),
        ("experiments update cta --keep-seconds 3d", "takes a number or null"),
        ("arms edit cta red", "say what to change"),
        ("arms add cta green --payload hello", "is not JSON"),
    ],
)
def test_a_mistake_is_named(polyarm, arguments, message):
    with pytest.raises(PolyarmError, match=message):
        polyarm(*arguments.split())


def test_an_absent_service_is_one_line():
    command = [*POLYARM, "experiments", "list", "--url", f"http://127.0.0.1:{free_port()}"]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert "start it with `polyarm serve`" in line


@pytest.mark.thorough
def test_the_manuals_examples_run_with_a_key(start_service, tmp_path):
    service = start_service(admin_keys="secret")
    (tmp_path / "results.csv").write_text(example("docs/cli.md", "csv", "Variant"))
    (tmp_path / "orders.csv").write_text(example("docs/cli.md", "csv", "Order,Customer"))
    (tmp_path / "people.csv").write_text(example("docs/cli.md", "csv", "Subscriber"))
    (tmp_path / "experiments.yaml").write_text(example("docs/cli.md", "yaml", "pricing"))
    environment = clean_environment(url=service.url, api_key="secret")
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    commands = "".join(each for each in examples("docs/cli.md", "sh") if "polyarm simulate" not in each)
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "cta.csv").read_text("utf-8-sig").startswith("decision_id,")
    assert (tmp_path / "mailing.csv").read_text("utf-8-sig").startswith("Subscriber,Name,Email,arm,")
    churn, banner, _, shop, pricing = service.http.get("/experiments").json()["experiments"]
    assert [arm["name"] for arm in pricing["arms"]] == ["9.90", "12.90"]
    assert [arm["q"] for arm in churn["arms"]] == pytest.approx([12 / 12_000, 2 / 1_500])
    assert sum(arm["n"] * arm["q"] for arm in shop["arms"]) == pytest.approx(1254.49)
    assert [arm["n"] for arm in banner["arms"]] == [12_000, 1_500, 0]
