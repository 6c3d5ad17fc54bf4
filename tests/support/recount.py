"""Checks statistics against the log: `n` and `q` as a user would, and the rest in the database."""

import json
from collections import defaultdict

import pytest

from tests.support.rebuild import assert_rebuild_changes_nothing


def read_log(http, id):
    reply = http.get(f"/experiments/{id}/decisions.jsonl").raise_for_status()
    return [json.loads(line) for line in reply.content.splitlines()]


class Mirror:
    """A copy of the log that follows the change feed."""

    def __init__(self, http, id):
        self.http, self.path, self.cursor, self._rows = http, f"/experiments/{id}/changes.jsonl", "", {}

    def poll(self, most=None):
        """How many rows it has stored."""
        lines = (
            self.http.get(self.path, params={"cursor": self.cursor}).raise_for_status().content.splitlines()
        )
        for row in map(json.loads, lines[:most]):
            self.cursor = row.pop("cursor")
            self._rows[row["decision_id"]] = row
        return len(lines[:most])

    @property
    def log(self):
        return list(self._rows.values())


def assert_recount(http, id, decisions=(), rewards=None):
    """Also check what was acknowledged: `decisions` as ids, `rewards` as {id: value}. Returns the log."""
    log = read_log(http, id)
    logged = {entry["decision_id"]: entry for entry in log}
    assert len(logged) == len(log)
    assert set(decisions) <= logged.keys()
    for decision_id, value in (rewards or {}).items():
        assert (logged[decision_id]["outcome"], logged[decision_id]["reward"]) == ("rewarded", value)

    by_arm = defaultdict(list)
    for entry in log:
        if not entry["excluded"]:
            by_arm[entry["arm_id"]].append(entry)
    checkpoint = http.get(f"/experiments/{id}/checkpoint").raise_for_status().json()
    periods = http.get(f"/experiments/{id}/timeline").raise_for_status().json()["periods"]
    for position, arm in enumerate(http.get(f"/experiments/{id}").raise_for_status().json()["arms"]):
        entries, history = by_arm[arm["id"]], checkpoint["arms"][position]
        if not checkpoint["decisions"]:
            assert history["n"] == (arm["history"] or {"n": 0})["n"]
        counted = [entry["reward"] for entry in entries if entry["outcome"] in ("rewarded", "defaulted")]
        assert arm["selections"] == history["selections"] + len(entries)
        assert arm["pending"] == sum(entry["outcome"] == "pending" for entry in entries)
        assert arm["n"] == history["n"] + len(counted)
        if arm["n"]:
            assert arm["q"] == pytest.approx(
                (history["n"] * history["q"] + sum(counted)) / arm["n"], abs=1e-9
            )
        for field in ("selections", "pending"):
            assert arm[field] == sum(period["arms"][position][field] for period in periods)
    assert_rebuild_changes_nothing(http.database_url, id)
    return log
