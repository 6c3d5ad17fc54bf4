import subprocess
from importlib.metadata import version

from tests.support.service import POLYARM


def test_the_version_is_the_installed_one():
    assert subprocess.check_output([*POLYARM, "--version"], text=True) == f"polyarm {version('polyarm')}\n"
