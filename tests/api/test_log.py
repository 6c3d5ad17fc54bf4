"""The decision log, as JSON lines and as CSV."""

import csv
import io
import json
from datetime import datetime, timedelta

import pandas as pd
import pytest

from tests.api.driver import UNBOUNDED, refused

FIELDS = (
    "decision_id key arm probability eligible decided_at outcome reward rewarded_at events context position "
    "arm_id excluded metrics"
)
FORMATS = pytest.mark.parametrize("format", ["jsonl", "csv"])


def download(experiment, format, **query):
    return experiment.http.get(f"{experiment.path}/decisions.{format}", params=query)


def rows_of(experiment, format, **query):
    text = download(experiment, format, **query).raise_for_status().content.decode("utf-8-sig")
    if format == "csv":
        return list(csv.DictReader(io.StringIO(text)))
    return [json.loads(line) for line in io.StringIO(text)]


def frame_of(experiment, format):
    file = io.BytesIO(download(experiment, format).content)
    if format == "csv":
        return pd.read_csv(file, parse_dates=["decided_at", "rewarded_at"])
    return pd.read_json(file, lines=True)


def test_an_entry_tells_the_whole_decision(clocked, create):
    experiment = create("abc")
    clocked.wait(1)
    began, decision = clocked.now, experiment.select(key="k", eligible=["a", "b"])
    clocked.wait(2.5)
    experiment.reward(0.5, decision)

    [entry] = experiment.log()
    times = [entry.pop(field) for field in ("decided_at", "rewarded_at")]
    assert all(time.endswith("Z") for time in times)
    assert list(map(datetime.fromisoformat, times)) == [began, began + timedelta(seconds=2.5)]
    assert entry == {
        "decision_id": decision["decision_id"],
        "key": "k",
        "arm": decision["arm"],
        "arm_id": "abc".index(decision["arm"]),
        "excluded": False,
        "metrics": None,
        "probability": 0.5,
        "eligible": ["a", "b"],
        "outcome": "rewarded",
        "reward": 0.5,
        **dict.fromkeys(["events", "context", "position"]),
    }


def test_an_empty_log(create):
    experiment = create()
    assert download(experiment, "jsonl").content == b""
    assert list(frame_of(experiment, "csv").columns) == FIELDS.split()


@FORMATS
def test_it_runs_oldest_first_from_any_decision(create, format):
    experiment = create()
    ids = [decision["decision_id"] for decision in experiment.select_many(600)]
    for after, start in [("", 0), (ids[0], 1), (ids[349], 350), (ids[-1], 600)]:
        assert [row["decision_id"] for row in rows_of(experiment, format, after=after)] == ids[start:]


@FORMATS
def test_after_must_be_one_of_its_decisions(create, format):
    experiment = create()
    experiment.select()
    for after in (create().select()["decision_id"], "1", "9" * 100, "\0"):
        refused(download(experiment, format, after=after), "decision_not_found", "after")


@FORMATS
def test_pandas_loads_it_as_it_is(clocked, create, format):
    names = ['say "hi", twice', "日本語;\u2028"]
    experiment = create(names, reward=UNBOUNDED)
    clocked.wait(1 - clocked.now.microsecond / 1e6)  # a time on the second must read like any other
    experiment.batch("select", [{"key": name, "eligible": [name]} for name in names])
    clocked.wait(1)
    experiment.reward(-1.5, key=names[0])
    experiment.reward(2e-7, arm=names[0])

    frame = frame_of(experiment, format)

    assert list(frame.columns) == FIELDS.split()
    assert list(frame["arm"]) == [*names, names[0]]
    assert list(frame["key"].dropna()) == names
    assert list(frame["reward"].dropna()) == pytest.approx([-1.5, 2e-7])
    assert list(frame["probability"].isna()) == [False, False, True]
    eligible = frame["eligible"].dropna()
    assert list(eligible.map(json.loads) if format == "csv" else eligible) == [[name] for name in names]
    for field in ("decided_at", "rewarded_at"):
        assert str(frame[field].dt.tz) == "UTC"
    assert frame["rewarded_at"][0] == clocked.now


def test_text_never_becomes_a_formula_and_numbers_stay_numbers(create):
    formulas = ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1+2", "\uff1d1+1", '=HYPERLINK("x","y")']
    names = [*formulas, "a=b", "a,=b"]
    experiment = create(names, reward=UNBOUNDED)
    decisions = experiment.batch("select", [{"key": name, "eligible": [name]} for name in names])
    experiment.reward_many(decisions, [-2.5] * len(names))

    rows = rows_of(experiment, "csv")

    expected = [f"'{name}" if name in formulas else name for name in names]
    assert [row["key"] for row in rows] == [row["arm"] for row in rows] == expected
    assert {row["eligible"][0] for row in rows} == {"["}
    assert download(experiment, "csv").text.count(",-2.5,") == len(names)
    assert experiment.log("key") == names
