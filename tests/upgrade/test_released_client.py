"""Programs that use the released client need no change when the service is upgraded."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import require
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


@pytest.mark.parametrize("released_format", ["0002"], indirect=True)
def test_the_released_javascript_client_rewards_a_whole_decision(start_service, released):
    """It sends back any field of a decision that it does not know, so a new one would get rewards refused."""
    service = start_service()
    service.http.post("/experiments", json={"id": "cta", "arms": ["red"], "pinned_arm": "red"})
    program = f"""
        import {{ Client }} from "{released["PYTHONPATH"]}/polyarm/polyarm.js";
        const polyarm = new Client("{service.url}", {{ selectTimeout: 60000, timeout: 60000 }});
        await polyarm.reward("cta", 1, await polyarm.select("cta"));
        await polyarm.reward("cta", 1, (await polyarm.rank("cta", 1))[0]);"""
    subprocess.run([require("node"), "--input-type=module", "--eval", program], check=True)
