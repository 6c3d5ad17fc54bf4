import pytest
from typer.testing import CliRunner

from polyarm.cli import app


@pytest.fixture
def polyarm(service):
    """Runs a command in this process, against the shared service, and returns what it printed."""

    def run(*arguments, answer=None, status=0):
        environment = {"POLYARM_URL": service.url, "POLYARM_API_KEY": None}
        arguments = list(map(str, arguments))
        result = CliRunner().invoke(app, arguments, input=answer, env=environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout

    return run


@pytest.fixture
def id(polyarm, fresh_id):
    polyarm("experiments", "create", fresh_id, "red", "blue")
    return fresh_id
