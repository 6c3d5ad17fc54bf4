"""The released versions, taken from git history."""

import io
import subprocess
import tarfile

import pytest

from tests.support.manual import ROOT
from tests.support.programs import require

pytest.register_assert_rewrite("tests.upgrade.stories")

RELEASED_COMMITS = {"0001": "45164b9", "0002": "b2888de"}  # by storage format


@pytest.fixture(scope="session", params=RELEASED_COMMITS)
def released_format(request):
    return request.param


@pytest.fixture(scope="session")
def released(released_format, tmp_path_factory):
    """The variables that make a Python process import the released code in place of this checkout's."""
    folder = tmp_path_factory.mktemp("released")
    command = [require("git"), "archive", RELEASED_COMMITS[released_format], "service", "migrations"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, f"these tests need the whole git history: {archive.stderr.decode()}"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    # A process that serves this file runs the code beside it.
    (folder / "service/polyarm/dashboard/commit.txt").write_text("released")
    return {"PYTHONPATH": str(folder / "service")}


def runs_released_code(service):
    return service.http.get("/static/commit.txt").text == "released"


@pytest.fixture
def start_released(start_service, released):
    def start(url, **settings):
        service = start_service(url, environment=released, **settings)
        assert runs_released_code(service)
        return service

    return start


@pytest.fixture
def upgrade():
    """Stops a released service, and starts this checkout's on the same port and database."""

    def restart(service):
        assert service.stop() == 0
        service.environment = {}
        service.start()
        assert not runs_released_code(service)

    return restart
