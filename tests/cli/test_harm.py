"""Metrics, limits, exclusions, breakdowns and notices on the command line."""

import json

import pytest

from polyarm import ApiError
from tests.api.driver import Experiment
from tests.cli.test_experiments import row
from tests.support.programs import wait_until


def test_a_guardrail_from_its_declaration_to_its_notice(polyarm, service, id, tmp_path):
    polyarm(
        "experiments",
        "update",
        id,
        "--metrics",
        '{"errors": {"better": "lower", "guardrail": {"max": 0.02}}}',
    )
    polyarm("arms", "edit", id, "red", "--max-share", "0.4")
    made = Experiment(service.http, id).select_many(300)
    first, *others = (decision["decision_id"] for decision in made if decision["arm"] == "red")
    assert "total of 1" in polyarm("reward", id, 1, "--decision-id", first, "--metric", "errors")
    (file := tmp_path / "errors.csv").write_text("\n".join(["decision_id", *others]))
    polyarm("rewards", "load", id, file, "--reward", 1, "--metric", "errors")

    wait_until(lambda: '"red" was stopped' in polyarm("notices", "--experiment", id), "the notice")
    shown = polyarm("experiments", "show", id)
    assert "errors (lower is better; guardrail max=0.02)" in shown
    assert row(shown, "red")[:6] == ["stopped", "by", "errors", "0", "0.0%", "40.0%"]
    assert "\nerrors red" in " ".join(filter(None, polyarm("experiments", "report", id).split(" ")))
    with pytest.raises(ApiError, match="experiment_changed"):
        polyarm("arms", "activate", id, "red", "--if-revision", 3)


def test_a_guarded_metrics_file_counts_once_though_its_visitors_have_changed_arms(
    polyarm, service, id, tmp_path
):
    experiment = Experiment(service.http, id)
    experiment.change(metrics={"errors": {"guardrail": {"max": 0.02}}})
    (file := tmp_path / "errors.csv").write_text("key\nann\n")
    for arm, summary in ("red", "1 counted, 0 already"), ("blue", "0 counted, 1 already"):
        experiment.select(key="ann", eligible=[arm])
        assert summary in polyarm("rewards", "load", id, file, "--reward", 1, "--metric", "errors")


def test_an_exclusion_and_a_breakdown(polyarm, service, id):
    experiment = Experiment(service.http, id)
    experiment.select_many(3, context={"device": "ios"})
    experiment.select(context={"device": "ios", "staff": True})
    experiment.select()
    conditions = id, "--reason", "staff", "--context", '{"staff": true}', "--since", "2020-01-01"
    assert polyarm("exclusions", "add", *conditions, "--dry-run") == "It would cover 1 decision.\n"
    assert polyarm("exclusions", "add", *conditions) == "Exclusion 1 covers 1 decision.\n"
    assert "2020-01-01 00:00 UTC" in polyarm("exclusions", "list", id)
    table = polyarm("experiments", "breakdown", id, "--by", "device", "--since", "2020-01-01T00:00+01:00")
    assert [line.split()[:3] for line in table.splitlines()[2::2]] == [
        ["ios", "3", "red"],
        ["(not", "sent)", "1"],
    ]
    assert polyarm("exclusions", "remove", id, 1) == "Exclusion 1 is undone.\n"
    assert json.loads(polyarm("exclusions", "list", id, "--json")) == {"exclusions": []}
