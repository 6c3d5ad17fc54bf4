"""`polyarm rewards load`."""

import json

import pytest

from polyarm import ApiError, PolyarmError
from tests.support.recount import read_log

KEYS = ["007", "zoë", "+4915"]
CLEAN = "key,reward,event\n007,1234.5,a\nzoë,20,b\nzoë,20,c\n+4915,0,d\nzoë,-5,e\n"
TOTALS = [1234.5, 35, 0]


@pytest.fixture
def shop(polyarm, service, fresh_id):
    polyarm("experiments", "create", fresh_id, "red", "--reward", "max=null,default=0")
    service.http.post("/batch/select", json={"items": [{"experiment": fresh_id, "key": key} for key in KEYS]})
    return fresh_id


@pytest.fixture
def load(polyarm, shop, tmp_path):
    def load(text, *options, encoding="utf-8", status=0):
        (tmp_path / "rewards").write_bytes(text.encode(encoding))
        return polyarm("rewards", "load", shop, tmp_path / "rewards", *options, status=status)

    return load


@pytest.fixture
def logged(service, shop):
    return lambda field: [entry[field] for entry in read_log(service.http, shop)]


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "excel in germany": "\ufeffOrders\r\n\r\nUser ID;Amount;Order ID\r\n007;1.234,50 €;a\r\nzoë;20,00 €;b\r\n"
    "zoë;20,00 €;c\r\n;;\r\n'+4915;0;d\r\nzoë;-5,00 €;e\r\n",
    "json lines": "\n".join(
        json.dumps({"event": event, "key": key, "reward": float(reward), "note": None})
        for key, reward, event in (line.split(",") for line in CLEAN.splitlines()[1:])
    ),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_a_file_counts_once_however_it_is_saved(load, logged, text, encoding):
    assert load(text, encoding=encoding) == "5 counted, 0 already counted, 0 refused.\n"
    assert load(text, encoding=encoding) == "0 counted, 5 already counted, 0 refused.\n"
    assert logged("reward") == TOTALS


def test_refused_rows_are_listed_in_order_and_the_rest_count(load, logged):
    rows = ["nobody,1", "007,5", "007,6", "zoë,", ",1", "zoë,1,5", 'zoë,"1,234"', "x" * 2000 + ",1", "zoë,2"]
    *refusals, summary = load("\n".join(["key,reward", *rows]), status=1).splitlines()
    causes = "no decision", "already holds", "no reward", "no key", "more cells", "by country", "at most 200"
    for refusal, line, cause in zip(refusals, [2, 4, 5, 6, 7, 8, 9], causes, strict=True):
        assert refusal.startswith(f"line {line}: ")
        assert cause in refusal
    assert summary == "2 counted, 0 already counted, 7 refused."
    assert logged("reward") == [5, 2, None]


def test_json_lines_may_differ_and_fail_alone(load, logged):
    rows = [
        {"decision_id": logged("decision_id")[0], "key": "stale", "reward": True},
        {"key": "zoë", "reward": 2},
        {"key": "zoë", "reward": 3, "replace": True},
        {"arm": "red", "reward": 1},
        {"key": "+4915", "reward": 1, "experiment": "another"},
        [1],
        {"key": "\ud800", "reward": 1},
    ]
    result = json.loads(load("\n".join(map(json.dumps, rows)) + '\n{"key": ', "--json", status=1))
    assert (result["counted"], [row["line"] for row in result["refused"]]) == (3, [4, 5, 6, 7, 8])
    assert logged("reward") == [1, 3, None]


def test_a_bad_first_line_fails_alone_too(load):
    printed = load('# orders\n{"reward": 1}\n{"key": "007", "reward": 1}', status=1)
    assert printed.endswith("1 counted, 0 already counted, 2 refused.\n")


def test_a_list_of_opens_needs_no_reward_column(load, logged):
    options = "--columns", "key=Email Address", "--reward", "1", "--event", "open"
    assert load("Email Address\nzoë\n007\nzoë\n", *options) == "2 counted, 1 already counted, 0 refused.\n"
    assert logged("events") == [{"open": 1}, {"open": 1}, None]


def test_replace_corrects(load, logged):
    load("key,reward\n007,5\n")
    load("key,reward\n007,6\n", "--replace")
    assert logged("reward")[0] == 6


def test_many_long_rows_go_in_batches_that_fit(load, logged):
    rows = [f"{KEYS[number % 3]},1,{number:{'😀'}<200}" for number in range(1500)]
    load("\n".join(["key,reward,event", *rows]))
    assert logged("reward") == [500] * 3


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("arm,reward\nred,1\n", [], "no column for key or decision_id.*'arm', 'reward'.*--columns"),
        ("key,amount,revenue\n007,1,2\n", [], "'amount' or 'revenue'"),
        (CLEAN, ["--columns", "event=Order"], "no column for event"),
        ("key,amount\n" + "007,$20\n" * 1500 + "zoë,¥3000\n", [], "line 2 has '\\$', and line 1502 has '¥'"),
        ("key,reward\n\n", [], "no rows below the header"),
        (CLEAN, ["--columns", "key,reward"], "takes FIELD=COLUMN"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_told_sends_nothing(load, logged, text, options, message):
    with pytest.raises(PolyarmError, match=message):
        load(text, *options)
    assert logged("reward") == [None] * 3


def test_an_orders_lines_are_sent_as_one_sum(load, logged):
    text = "Order ID,Customer ID,Item,Amount\n1,007,mug,20\n2,zoë,hat,15\n1,007,cup,20\n1,007,gift,\n"
    assert load(text, encoding="cp1252") == "3 counted, 0 already counted, 0 refused.\n"
    assert load(text, "--replace") == "0 counted, 3 already counted, 0 refused.\n"
    assert logged("events") == [{"1": 40}, {"2": 15}, None]


def test_a_refund_counts_though_it_stands_above_its_order(load, logged):
    load("key,amount,event\n007,-5,refund-1\n007,20,order-1\n")
    assert logged("reward")[0] == 15


def test_a_part_of_an_order_is_not_advised_to_replace_the_whole(load, logged):
    load("key,amount,order id\n007,20,1\n")
    printed = load("key,amount,order id\n007,5,1\n", status=1)
    assert "as 20, from before this load, and the file gives 5" in printed
    assert "Only if the file has the whole new value" in printed
    assert logged("reward")[0] == 20


def test_a_wrong_id_is_one_error(polyarm, tmp_path):
    (tmp_path / "rewards.csv").write_text(CLEAN)
    with pytest.raises(ApiError, match="experiment_not_found"):
        polyarm("rewards", "load", "absent", tmp_path / "rewards.csv")
