"""Short ways to say what the API tests do. Nothing here goes around HTTP."""

import json
import uuid
from itertools import compress
from urllib.parse import quote

import pytest

from tests.support.recount import read_log

# Written out, not imported, since these pairs are a promise to users.
STATUS = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "experiment_not_found": 404,
    "arm_not_found": 404,
    "decision_not_found": 404,
    "exclusion_not_found": 404,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "experiment_exists": 409,
    "arm_exists": 409,
    "arm_in_use": 409,
    "arm_removed": 409,
    "no_eligible_arm": 409,
    "reward_conflict": 409,
    "experiment_changed": 409,
    "mixed_ranges": 409,
    "cursor_expired": 410,
    "too_large": 413,
    "invalid_request": 422,
    "unknown_arm": 422,
    "reward_out_of_range": 422,
    "internal_error": 500,
    "unavailable": 503,
}
POLICIES = ["epsilon_greedy", "ucb1", "thompson", "med"]
UNCOUNTED = {"default": None}
REVENUE = {"max": None, "default": 0}
UNBOUNDED = {"min": None, "max": None, "default": None}


def repeats(*values):
    """Further values of a parameter, which only `make test-all` tries."""
    return [pytest.param(value, marks=pytest.mark.thorough) for value in values]


def name_of(policy):
    return "prove" if policy.get("prove") else policy["name"]


def fresh_name():
    return f"test-{uuid.uuid4().hex[:12]}"


def greedy(epsilon=0, **fields):
    return {"name": "epsilon_greedy", "epsilon": epsilon, **fields}


def with_history(n=100, **values):
    """Arms that start from `n` rewards each, as in `with_history(a=0.3, b=0.5)`."""
    return [{"name": name, "history": {"n": n, "q": q}} for name, q in values.items()]


def ok(reply, status=200):
    assert reply.status_code == status, reply.text
    return json.loads(reply.content, parse_constant=_not_json)


def _not_json(word):
    raise AssertionError(f"the reply holds {word}, which is not JSON")


def refused(reply, code, *mentions):
    """Check that the reply is this problem, and that its detail mentions each of the words."""
    problem = ok(reply, STATUS[code])
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.headers["cache-control"] == "no-store"
    assert_problem(problem, code, *mentions)


def assert_problem(problem, code, *mentions):
    assert (problem["code"], problem["status"]) == (code, STATUS[code]), problem
    assert problem["title"]
    assert 0 < len(problem["detail"]) < 2000
    for word in mentions:
        assert word in problem["detail"]


class Experiment:
    """One experiment. Methods that start with `try_` return the reply; the others insist on success."""

    def __init__(self, http, id):
        self.http = http
        self.id = id
        self.path = f"/experiments/{id}"

    @classmethod
    def create(cls, http, arms=("a", "b"), **fields):
        body = {"id": fresh_name(), "arms": list(arms)} | fields
        return cls(http, ok(http.post("/experiments", json=body), 201)["id"])

    def read(self, part=""):
        return ok(self.http.get(self.path + part))

    def column(self, field):
        """One field of every arm."""
        return [arm[field] for arm in self.read()["arms"]]

    def arm(self, name, *fields):
        [arm] = [arm for arm in self.read()["arms"] if arm["name"] == name]
        return tuple(arm[field] for field in fields)

    def log(self, field=None):
        entries = read_log(self.http, self.id)
        return [entry[field] for entry in entries] if field else entries

    def periods(self, field):
        """One field of every arm, period by period."""
        return [[arm[field] for arm in period["arms"]] for period in self.read("/timeline")["periods"]]

    def snapshot(self):
        return self.read(), self.log(), self.read("/timeline")

    def try_change(self, **body):
        return self.http.patch(self.path, json=body)

    def change(self, **body):
        return ok(self.try_change(**body))

    def try_add_arm(self, name, **body):
        return self.http.post(f"{self.path}/arms", json={"name": name, **body})

    def add_arm(self, name, **body):
        return ok(self.try_add_arm(name, **body), 201)

    def try_change_arm(self, name, **body):
        return self.http.patch(f"{self.path}/arms/{quote(name, safe='')}", json=body)

    def change_arm(self, name, **body):
        return ok(self.try_change_arm(name, **body))

    def try_remove_arm(self, name):
        return self.http.delete(f"{self.path}/arms/{quote(name, safe='')}")

    def remove_arm(self, name):
        return ok(self.try_remove_arm(name))

    def try_exclude(self, params=None, **body):
        return self.http.post(f"{self.path}/exclusions", json={"reason": "a test"} | body, params=params)

    def exclude(self, **body):
        return ok(self.try_exclude(**body), 201)

    def undo_exclusion(self, exclusion):
        return ok(self.http.delete(f"{self.path}/exclusions/{exclusion['id']}"))

    def notices(self, *fields):
        """Some fields of each notice, oldest first."""
        page = ok(self.http.get("/notices", params={"experiment": self.id}))
        return [tuple(notice[field] for field in fields) for notice in reversed(page["notices"])]

    def breakdown(self, **query):
        return ok(self.http.get(f"{self.path}/breakdown", params=query))

    def try_select(self, **body):
        return self.http.post(f"{self.path}/select", json=body)

    def select(self, **body):
        return ok(self.try_select(**body))

    def try_rank(self, count, **body):
        return self.http.post(f"{self.path}/rank", json={"count": count, **body})

    def rank(self, count, **body):
        return ok(self.try_rank(count, **body))["decisions"]

    def preview(self, **body):
        return ok(self.http.post(f"{self.path}/preview", json=body))["arms"]

    def try_reward(self, reward, decision=None, **body):
        if decision:
            body["decision_id"] = decision["decision_id"]
        return self.http.post(f"{self.path}/reward", json={"reward": reward, **body})

    def reward(self, reward, decision=None, **body):
        return ok(self.try_reward(reward, decision, **body))

    def batch(self, action, items):
        """The results of any number of items, each either an answer or an error."""
        items, results = [{"experiment": self.id} | item for item in items], []
        for start in range(0, len(items), 1000):
            reply = self.http.post(f"/batch/{action}", json={"items": items[start : start + 1000]})
            results += ok(reply)["results"]
        return results

    def select_many(self, count, **body):
        return _all_served(self.batch("select", [body] * count))

    def reward_many(self, decisions, rewards, **body):
        items = [
            {"decision_id": decision["decision_id"], "reward": reward, **body}
            for decision, reward in zip(decisions, rewards, strict=False)
        ]
        return _all_served(self.batch("reward", items))

    def play(self, arm, *rewards):
        """Show one arm once for each reward, and report them in order."""
        return self.reward_many(self.select_many(len(rewards), eligible=[arm]), rewards)

    def run(self, count, rates, **body):
        """Select, then give each arm rewards of 0 and 1 whose mean is as near its rate as can be."""
        decisions = self.select_many(count, **body)
        self.report_rates(decisions, rates)
        return decisions

    def report_rates(self, decisions, rates, *, zeros=True, **body):
        for arm, rate in rates.items():
            shown = [decision for decision in decisions if decision["arm"] == arm]
            values = [round((i + 1) * rate) - round(i * rate) for i in range(len(shown))]
            if not zeros:
                shown, values = list(compress(shown, values)), [1] * sum(values)
            self.reward_many(shown, values, **body)

    def visit(self, random, visitors, rate_of):
        """Select for these visitors, and report the clicks alone. `rate_of` takes a visitor and an arm."""
        decisions = _all_served(self.batch("select", visitors))
        pairs = zip(visitors, decisions, strict=True)
        clicked = [each for visitor, each in pairs if random.random() < rate_of(visitor, each["arm"])]
        self.reward_many(clicked, [1] * len(clicked))
        return decisions


def _all_served(results):
    assert [result for result in results if "error" in result] == []
    return results
