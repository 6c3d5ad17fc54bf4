"""Upgrading a long log takes bounded memory, says what it is doing, and can be killed at any point.

Set UPGRADE_DECISIONS to try another length.
"""

import os
import re
import subprocess

import psutil
import pytest

from polyarm.storage.tables import REVISION
from tests.api.driver import Experiment, greedy
from tests.support.programs import python_starting_with, wait_until
from tests.support.service import POLYARM, clean_environment

DECISIONS = int(os.environ.get("UPGRADE_DECISIONS", 120_000))
# Dies with most of the migration done, and none of it committed.
DIE_MIDWAY = """
import os, signal
from alembic import op
op.drop_table = lambda name: os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_long_log_is_upgraded_through_two_kills(database_url, released_format, start_released, tmp_path):
    service = start_released(database_url)
    experiment = Experiment.create(service.http, policy=greedy(1))
    for start in range(0, DECISIONS, 1000):
        made = experiment.batch("select", [{"key": start + number} for number in range(1000)])
        experiment.reward_many(
            made, [n % (10 if each["arm"] == "a" else 5) == 0 for n, each in enumerate(made)]
        )
    before = experiment.read()["arms"], experiment.read("/report")
    service.stop()

    environment = clean_environment(database_url=database_url) | python_starting_with(DIE_MIDWAY, tmp_path)
    killed = subprocess.run([*POLYARM, "migrate"], env=environment, capture_output=True, text=True)
    assert killed.returncode == -9
    assert f"from format {released_format} to {REVISION}" in killed.stdout
    service.start()  # it is still the released version's
    assert experiment.read()["arms"] == before[0]
    service.stop()

    service.environment = {}
    with subprocess.Popen(
        [*POLYARM, "serve"],
        env=clean_environment(database_url=database_url, port=0),
        stderr=subprocess.PIPE,
        text=True,
    ) as first:
        progress = next(line for line in first.stderr if "Recounting" in line)
        first.kill()
    assert re.search(rf": \d+ of {DECISIONS} decisions", progress)

    service.start()
    process, memory = psutil.Process(service.process.pid), []

    def finished():
        memory.append(process.memory_info().rss)
        return "Recounted" in service.log

    wait_until(finished, "the recount", seconds=DECISIONS / 1000)
    assert max(memory) < 200e6
    for old, new in zip(before[0], experiment.read()["arms"], strict=True):
        assert new.items() >= old.items()
    report = experiment.read("/report")
    assert report["winner"] == before[1]["winner"] == "b"
    assert [arm["value"] for arm in report["arms"]] == pytest.approx(
        [arm["value"] for arm in before[1]["arms"]], abs=0.002
    )
