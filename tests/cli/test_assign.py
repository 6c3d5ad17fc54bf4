"""`polyarm assign`."""

import csv
import io
import json

import pytest

from polyarm import ApiError, Client, PolyarmError, UnreachableError
from tests.support.recount import read_log

PEOPLE = "Name,Email\nZoë,zoe@example.com\nAnn,007\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def assign(polyarm, id, folder):
    def assign(text, *options, encoding="utf-8", status=0):
        (folder / "people.csv").write_bytes(text.encode(encoding))
        return polyarm("assign", id, "people.csv", "--key", "email", *options, status=status)

    return assign


@pytest.fixture
def logged(service, id):
    return lambda: {row["key"]: [row["arm"], row["decision_id"]] for row in read_log(service.http, id)}


def table(text, delimiter=","):
    assert text.startswith("\ufeff")
    return list(csv.reader(io.StringIO(text[1:], newline=""), delimiter=delimiter))


def test_each_row_gets_its_keys_decision_however_often_it_runs(assign, logged):
    keys = [f"{number % 1100:04}" for number in range(1200)]
    text = "\n".join(["Email", *keys])
    printed = assign(text)
    decisions = logged()
    assert table(printed) == [["Email", "arm", "decision_id"], *([key, *decisions[key]] for key in keys)]
    assert assign(text) == printed
    assert logged() == decisions
    assert len({decision_id for _, decision_id in decisions.values()}) == 1100


def test_a_spreadsheets_file_keeps_its_cells_and_its_delimiter(assign, logged, folder):
    text = 'List\r\n\r\nName;EMAIL;Note\r\n"Zoë; ""Z""";a ;"two\r\nlines"\r\n;;\r\nAnn;b\r\nTotal;;2\r\n'
    assign(text, "-o", "out.csv", encoding="cp1252")
    assert table((folder / "out.csv").read_bytes().decode(), ";") == [
        ["Name", "EMAIL", "Note", "arm", "decision_id"],
        ['Zoë; "Z"', "a ", "two\r\nlines", *logged()["a"]],
        ["Ann", "b", "", *logged()["b"]],
    ]


def test_json_lines_stay_json_lines(assign, logged):
    printed = assign('{"email": 7, "tags": ["=a"], "name": "Zoë"}\n')
    arm, decision_id = logged()["7"]
    row = {"email": 7, "tags": ["=a"], "name": "Zoë", "arm": arm, "decision_id": decision_id}
    assert json.loads(printed) == row


@pytest.mark.parametrize(
    "key", ["", "null", "#N/A", "4.91512E+12", "x" * 201, "a\tb"], ids=lambda key: key[:9]
)
def test_a_row_without_a_usable_key_is_kept_with_no_arm(assign, logged, key):
    rows = table(assign(f"Name,Email\nAl,{key}\nAnn,007\n", status=1))
    assert rows[1:] == [["Al", key, "", ""], ["Ann", "007", *logged()["007"]]]
    assert list(logged()) == ["007"]


def test_no_text_becomes_a_formula_unless_asked(assign, polyarm, id):
    polyarm("arms", "add", id, "--", "-10%")
    polyarm("experiments", "pin", id, "--", "-10%")
    text = "Email,Name,Phone,Note\n@ann,=1+1,+49 151 23,'=kept\n"
    assert table(assign(text))[1][:5] == ["'@ann", "'=1+1", "+49 151 23", "'=kept", "'-10%"]
    assert table(assign(text, "--raw"))[1][:5] == ["@ann", "=1+1", "+49 151 23", "'=kept", "-10%"]


def test_columns_of_the_same_names_are_overwritten_only_on_request(assign, logged, folder):
    text = "Arm,Email\nleft,007\n"
    with pytest.raises(PolyarmError, match=r"already has a column for arm.*--replace"):
        assign(text)
    assert not logged()
    assign(text, "--replace", "-o", "people.csv")
    arm, decision_id = logged()["007"]
    rows = table((folder / "people.csv").read_text())
    assert rows == [["Arm", "Email", "decision_id"], [arm, "007", decision_id]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Name,Phone\nAnn,1\n", [], "no column for key. The columns are 'Name', 'Phone'"),
        ("Name,Email\n", [], "no rows below the header"),
        (PEOPLE + "Smith, Al,al@example.com\n", [], "line 4: it has more cells"),
        (PEOPLE, ["-o", "absent/out.csv"], "cannot write"),
    ],
)
def test_a_mistake_is_found_before_any_decision(assign, logged, monkeypatch, text, options, message):
    monkeypatch.setattr("polyarm.limits.BATCH_ITEMS", 1)
    with pytest.raises(PolyarmError, match=message):
        assign(text, *options)
    assert not logged()


def test_a_failure_midway_writes_nothing_and_a_second_run_completes_it(assign, logged, folder, monkeypatch):
    select_batch = Client.select_batch

    def fail_after_the_first(client, items):
        if logged():
            raise UnreachableError("no answer")
        return select_batch(client, items)

    (folder / "out.csv").write_text("earlier")
    with monkeypatch.context() as patch:
        patch.setattr("polyarm.limits.BATCH_ITEMS", 1)
        patch.setattr(Client, "select_batch", fail_after_the_first)
        with pytest.raises(UnreachableError):
            assign(PEOPLE, "-o", "out.csv")
    assert (folder / "out.csv").read_text() == "earlier"
    [first] = logged().values()
    assert [row[2:] for row in table(assign(PEOPLE))[1:]] == [first, logged()["007"]]


def test_a_wrong_id_is_one_error(polyarm, folder):
    (folder / "people.csv").write_text(PEOPLE)
    with pytest.raises(ApiError, match="experiment_not_found"):
        polyarm("assign", "absent", "people.csv", "--key", "Email")
