"""The client without the service's dependencies, as pip really installs it."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

from polyarm import __version__
from tests.support.manual import ROOT, example
from tests.support.programs import require
from tests.support.service import clean_environment

pytestmark = pytest.mark.thorough

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def run(*command, **options):
    environment = {name: value for name, value in clean_environment().items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the git URL of a copy of the working tree."""
    clone, folder = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("wheel")
    for part in "service", "clients/python":
        shutil.copytree(ROOT / part, clone / part, ignore=shutil.ignore_patterns("__pycache__"))
    git = [require("git"), "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.test"]
    for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Copy"]:
        run(*git, *arguments)
    url = f"git+{clone.as_uri()}#subdirectory=clients/python"
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, url)
    [built] = folder.iterdir()
    return built


def test_the_wheel_suits_any_platform(wheel):
    assert wheel.name == f"polyarm_client-{__version__}-py3-none-any.whl"


def test_it_installs_with_httpx_and_pydantic_and_works(wheel, start_service, tmp_path):
    venv.create(tmp_path / "python", symlinks=True)
    python = os.fspath(tmp_path / "python/bin/python")
    report = json.loads(run(*PIP, "--python", python, "install", "--no-compile", "--report", "-", wheel))
    installed = {each["metadata"]["name"]: each["metadata"] for each in report["install"]}
    needs = installed["polyarm-client"]["requires_dist"]
    assert [need.split("<")[0] for need in needs] == ["httpx", "pydantic"]
    assert installed.keys().isdisjoint({"polyarm", "numpy", "fastapi", "typer"})

    as_on_windows = "import sys; sys.modules.update(fcntl=None, resource=None); from polyarm import *\n"
    code = as_on_windows + example("docs/clients.md", "python", "get_experiment")
    code += example("docs/clients.md", "python", "asyncio")
    code = code.replace("http://127.0.0.1:8000", start_service().url)
    assert "Show " in run(python, "-c", code, cwd=tmp_path)


@pytest.mark.parametrize("command", ["serve --port 0", "experiments list --url {url}"])
def test_without_posix_only_serving_is_refused(service, command, tmp_path):
    code = "import sys; sys.modules.update(fcntl=None, resource=None); from polyarm.cli import main; main()"
    arguments = [sys.executable, "-c", code, *command.format(url=service.url).split()]
    done = subprocess.run(arguments, env=clean_environment(), cwd=tmp_path, capture_output=True, text=True)
    assert ("use WSL or Docker" in done.stderr) == bool(done.returncode) == command.startswith("serve")
