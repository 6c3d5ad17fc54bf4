"""The Dockerfile's own steps, without Docker: a new virtual environment stands in for the base image."""

import json
import os
import shutil
import subprocess
import sys
import venv

import httpx
import yaml

from tests.support.manual import ROOT
from tests.support.programs import accepts_connections, free_port, wait_until
from tests.support.service import clean_environment


def instructions(name):
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [line.removeprefix(f"{name} ") for line in lines if line.startswith(f"{name} ")]


def copy_as_the_dockerfile_does(folder):
    for *sources, target in map(str.split, instructions("COPY")):
        for source in sources:
            if (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, folder / target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / source, folder / target)


def test_the_builder_is_sent_exactly_what_the_dockerfile_copies():
    patterns = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in patterns
    sent = {pattern[1:] for pattern in patterns if pattern.startswith("!")}
    assert sent == {source for line in instructions("COPY") for source in line.split()[:-1]}


def test_the_image_does_not_run_as_root():
    assert int(instructions("USER")[-1]) > 0


def test_what_the_dockerfile_copies_installs_and_serves(tmp_path):
    source, data, port = tmp_path / "src", tmp_path / "data", free_port()
    source.mkdir()
    data.mkdir()
    copy_as_the_dockerfile_does(source)
    # The pinned versions have wheels for the image's Python, and need not have them for a later one.
    is_pinned = instructions("FROM")[0].startswith("python:{}.{}.".format(*sys.version_info))
    if not is_pinned:
        (source / "constraints.txt").write_text("")
    venv.create(tmp_path / "python", with_pip=True)
    # The image listens on every address, which a test should not.
    environment = clean_environment(host="127.0.0.1", port=port, admin_keys="secret")
    environment["PATH"] = f"{tmp_path}/python/bin:{os.environ['PATH']}"
    environment["PIP_NO_COMPILE"] = "false"  # pip reads this backwards: it skips compiling, which is slow
    environment.pop("PYTHONPATH", None)

    def run(command, **options):
        return subprocess.run(command, cwd=data, env=environment, check=True, **options)

    [install] = [command for command in instructions("RUN") if command.startswith("pip ")]
    subprocess.run(install, shell=True, cwd=source, env=environment, check=True)
    installed = run(["pip", "freeze", "--exclude", "polyarm"], capture_output=True, text=True).stdout
    if is_pinned:
        assert set(installed.split()) <= set((source / "constraints.txt").read_text().split())
    shutil.rmtree(source)

    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
    _, *health_check = compose["services"]["replica-1"]["healthcheck"]["test"]
    with subprocess.Popen(json.loads(*instructions("CMD")), cwd=data, env=environment) as service:
        try:
            wait_until(lambda: accepts_connections(port) or service.poll() is not None, "the service")
            run([part.replace(":8000", f":{port}") for part in health_check])
            url, key = f"http://127.0.0.1:{port}", {"Authorization": "Bearer secret"}
            with httpx.Client(base_url=url, headers=key, trust_env=False) as http:
                http.post("/experiments", json={"id": "cta", "arms": ["red"]}).raise_for_status()
                assert http.post("/experiments/cta/select").json()["arm"] == "red"
                assert "<html" in http.get("/").text
                assert "export{" in http.get("/polyarm.js").text
        finally:
            service.terminate()
    assert service.returncode == 0
