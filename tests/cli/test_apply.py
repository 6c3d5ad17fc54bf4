"""`polyarm apply`, and the definitions that `experiments show` prints for it."""

import json

import pytest

from polyarm import PolyarmError
from polyarm.cli.definitions_file import read_definitions


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "experiments.yaml").write_text(text, encoding=encoding)
        return path

    return write


def test_names_stay_as_written_and_payloads_are_read_as_json(file):
    text = """
        - id: 2030.10
          description: 12:30
          pinned_arm: no
          public: yes
          keep_seconds: 86_400
          policy: {name: epsilon_greedy, epsilon: 1e-2}
          metrics: {on: {guardrail: {max: .02}}}
          arms:
            - on
            - no
            - 1.10
            - null
            - name: 007
              active: off
              payload: {country: NO, zip: 01234, at: 2030-01-01, price: 9.90, new: true, old: ~}
    """
    payload = {"country": "NO", "zip": "01234", "at": "2030-01-01", "price": 9.9, "new": True, "old": None}
    assert read_definitions(file(text)) == [
        {
            "id": "2030.10",
            "description": "12:30",
            "pinned_arm": "no",
            "public": True,
            "keep_seconds": 86_400,
            "policy": {"name": "epsilon_greedy", "epsilon": 0.01},
            "metrics": {"on": {"guardrail": {"max": 0.02}}},
            "arms": ["on", "no", "1.10", "null", {"name": "007", "active": False, "payload": payload}],
        }
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "- {id: a, arms: [é]}\r\n\r\n- {id: b, arms: [é]}\r\n",
        "---\nid: a\narms: [é]\n---\n# The second\nid: b\narms: [é]\n---\n",
        "shared: &shared {arms: [é]}\nexperiments:\n  - {id: a, <<: *shared}\n  - {id: b, <<: *shared}",
        '[{"id": "a", "arms": ["é"]}, {"id": "b", "arms": ["é"]}]',
    ],
)
def test_each_way_to_save_a_file_gives_the_same(file, text, encoding):
    assert read_definitions(file(text, encoding)) == [{"id": id, "arms": ["é"]} for id in "ab"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no experiments"),
        ("- id: a\n\tarms: [x]", "line 2"),
        ("- {id: a, arms: [x]}\n- {arms: [x]}", "line 2: each experiment needs an id"),
        ("- {id: a, arms: [x]}\n- {id: a, arms: [y]}", "defines 'a' 2 times"),
        ("id: a\narms: [x]\narms: [y]", "line 3: 'arms' is given twice"),
        ("&loop {id: a, arms: [*loop]}", "cannot be read"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(file, text, message):
    with pytest.raises(PolyarmError, match=message):
        read_definitions(file(text))


def test_it_prints_the_differences_and_a_second_run_has_none(polyarm, service, file, id):
    path = file(f"- {{id: {id}, arms: [red, on], reward: {{cap: 0.5}}}}\n- {{id: {id}-2, arms: [a]}}")
    lines = [id, "  ~ reward.cap: null -> 0.5", '  + arm "on"', '  ~ arm "blue" active: true -> false']
    lines += [f"{id}-2", "  + a new experiment", '  + arm "a"']
    assert polyarm("apply", path, "--dry-run").splitlines() == [*lines, "2 would change, 0 unchanged."]
    assert polyarm("apply", path).splitlines() == [*lines, "2 changed, 0 unchanged."]
    assert json.loads(polyarm("apply", path, "--json")) == {"changed": {}, "unchanged": 2}
    assert service.http.get(f"/experiments/{id}").json()["revision"] == 2


def test_a_mistake_in_one_experiment_changes_none(polyarm, service, file, id):
    path = file(f"- {{id: {id}-2, arms: [a]}}\n- {{id: {id}, arms: [red], seed: 1}}")
    with pytest.raises(PolyarmError, match=f"'{id}': seed is fixed"):
        polyarm("apply", path)
    assert service.http.get(f"/experiments/{id}-2").status_code == 404


def test_a_printed_definition_is_applied_without_a_change_and_makes_a_copy(polyarm, service, file, fresh_id):
    payloads = ["1e3", "no", "null", "", "True", 1e-7, 1e22, 10, {"on": [None, "007", "日本\n語"], "<<": 1}]
    payloads += ["next\x85line", "a\u2028b\u2029c"]
    arms = [{"name": f"1.{number}0", "payload": payload} for number, payload in enumerate(payloads)]
    arms += [
        {
            "name": "off",
            "active": False,
            "max_share": 0.1,
            "history": {"n": 9, "q": 2},
            "features": {"a": "b"},
        },
        "no",
    ]
    body = {
        "id": fresh_id,
        "arms": arms,
        "reward": {"max": None, "default": None},
        "metrics": {"on": {"guardrail": {"min": 0.5}}},
        "end": {"after_decisions": 5},
        "pinned_arm": "no",
        "seed": 1,
    }
    original = service.http.post("/experiments", json=body).raise_for_status().json()
    printed = polyarm("experiments", "show", fresh_id, "--definition")
    assert polyarm("apply", file(printed)) == "0 changed, 1 unchanged.\n"
    polyarm("apply", file(printed.replace(fresh_id, f"{fresh_id}-2")))
    copy = service.http.get(f"/experiments/{fresh_id}-2").json()
    assert copy | {"id": fresh_id, "created_at": original["created_at"]} == original
