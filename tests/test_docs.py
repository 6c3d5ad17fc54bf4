"""The manual is true: its examples run, its links lead somewhere, and it leaves nothing out."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from polyarm import monitoring
from polyarm.settings import ServiceSettings
from tests.support.manual import ROOT, example
from tests.support.programs import require
from tests.support.service import clean_environment

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_against(service, command, code):
    code = code.replace("http://127.0.0.1:8000", service.url)
    environment = clean_environment() | {"no_proxy": "*"}
    return subprocess.run(
        [*command, code], env=environment, capture_output=True, text=True, check=True
    ).stdout


def rewards_counted(service):
    return sum(arm["n"] for arm in service.http.get("/experiments/cta").json()["arms"])


def test_the_readmes_examples_run_one_after_the_other(start_service):
    require("curl")
    service = start_service()
    assert '"estimate":1.0' in run_against(service, ["sh", "-ec"], example("README.md", "sh", "curl"))
    assert rewards_counted(service) == 1
    printed = run_against(service, [sys.executable, "-c"], example("README.md", "python", "Client"))
    assert rewards_counted(service) == 2
    assert "No winner yet" in printed


@pytest.mark.thorough
def test_the_first_experiment_ends_as_the_manual_says(start_service):
    code = example("docs/concepts.md", "python", "guardrail")
    printed = run_against(start_service(), [sys.executable, "-c"], code)
    assert '"green" has been stopped by the guardrail on "errors".' in printed
    assert '"blue" wins' in printed


@pytest.mark.parametrize("page", ["context.md", "experiments.md"])
def test_a_pages_examples_run_one_after_the_other(start_service, page):
    commands = re.findall(r"```sh\n(curl .*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    strict_curl = f'curl() {{ "{require("curl")}" -sS --fail-with-body "$@"; }}\n'
    assert '"decision_id"' in run_against(start_service(), ["sh", "-ec"], strict_curl + "".join(commands))


def test_every_setting_and_metric_is_documented():
    page = "".join(page.read_text() for page in PAGES)
    for name in ServiceSettings.model_fields:
        assert f"`POLYARM_{name.upper()}`" in page
    for name in re.findall(r"# TYPE (polyarm_\w+)", monitoring.exposition("")[0].decode()):
        assert f"`{name}" in page or name.endswith("_created")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = Path(os.path.normpath(page.parent / path)) if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
    tests = "".join(file.read_text() for file in (ROOT / "tests").rglob("test_*.py"))
    for name in re.findall(r"`(test_\w+)`", text):
        assert f"def {name}(" in tests
