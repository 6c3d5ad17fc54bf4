"""`read_log`, on logs as they are exported and as other programs save them again."""

import subprocess
import sys

import pytest

from polyarm import read_log
from polyarm.files.log import LogRow

ROWS = [LogRow("NA", 0.25, 1.5), LogRow("b", 0.75, None, "pending")]
HEADER = "arm,probability,reward,outcome"
LOGS = {
    "no column for excluded": f"\ufeff{HEADER}\nNA,0.25,1.5,rewarded\nb,0.75,,pending\n",
    "csv": f'{HEADER},excluded,metrics\nNA,0.25,1.5,rewarded,false,"{{""errors"": 1}}"\n'
    "c,0.5,9,rewarded,true,{}\nb,0.75,,pending,False,\nc,0.5,9,rewarded,True,\n",
    "json lines": '{"arm": "NA", "probability": 0.25, "reward": 1.5, "excluded": false, "metrics": {}}\n'
    '{"arm": "c", "probability": 0.5, "reward": 9, "excluded": true, "metrics": {"errors": 1}}\n'
    '{"arm": "b", "probability": 0.75, "reward": null, "outcome": "pending"}\n',
    "excel in germany": "Arm;Probability;Reward;Outcome;Excluded\nNA;25%;1,5;Rewarded;FALSCH\n"
    "c;50%;9;Rewarded;WAHR\nb;0,75;;Pending;FALSCH\n",
    "r": f"{HEADER},context,excluded\nNA,0.25,1.5,rewarded,NA,FALSE\nb,0.75,NA,pending,NA,NA\n",
    "a total": f"id,{HEADER}\n1,NA,0.25,1.5,rewarded\n2,b,0.75,,pending\nTotal,,1,1.5,\n",
}


@pytest.mark.parametrize("text", LOGS.values(), ids=LOGS)
def test_a_log_gives_the_decisions_that_are_not_excluded(tmp_path, text):
    (tmp_path / "log").write_text(text)
    assert list(read_log(tmp_path / "log")) == ROWS


def test_decisions_come_oldest_first_however_the_file_is_sorted(tmp_path):
    times = {"c": "09:30:00Z", "a": "10:00:00+01:00", "d": "09:30:00Z", "b": "09:15:00Z"}
    lines = [f"{arm},0.5,1,2030-01-01T{time}" for arm, time in times.items()]
    (tmp_path / "log").write_text("\n".join(["arm,probability,reward,decided_at", *lines]))
    assert [row.arm for row in read_log(tmp_path / "log")] == ["a", "b", "c", "d"]


def test_an_opener_reads_another_encoding(tmp_path):
    (tmp_path / "log").write_text(LOGS["csv"], encoding="utf-16")
    assert list(read_log(tmp_path / "log", lambda path: path.open(encoding="utf-16"))) == ROWS


def test_it_needs_no_library_that_the_client_alone_lacks(tmp_path):
    (tmp_path / "log").write_text(LOGS["csv"])
    code = (
        "import sys; sys.modules.update(charset_normalizer=None, numpy=None, typer=None, rich=None)\n"
        "from polyarm import evaluate, read_log; print(evaluate.__name__, len(list(read_log('log'))))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "evaluate 2\n"
