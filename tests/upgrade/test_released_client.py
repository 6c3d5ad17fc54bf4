"""Programs that use the released client need no change when the service is upgraded."""

import subprocess
import sys
from pathlib import Path

from tests.support.service import clean_environment

PROGRAM = Path(__file__).with_name("released_client_program.py")


def test_the_released_client_makes_every_call(start_service, released):
    service = start_service(admin_keys="secret")
    environment = clean_environment(url=service.url, api_key="secret") | released
    done = subprocess.run(
        [sys.executable, PROGRAM], env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(released["PYTHONPATH"])
