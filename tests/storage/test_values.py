"""What is stored comes back as it was."""

from dataclasses import fields, make_dataclass

import pytest

from polyarm.storage import tables
from polyarm.storage.rows import DecisionRow
from polyarm.storage.statements import columns_of
from tests.support.recount import read_log

UNUSUAL_SETTINGS = {
    "extra_float_digits": "0",
    "standard_conforming_strings": "off",
    "backslash_quote": "off",
    "client_encoding": "LATIN1",
    "DateStyle": "German",
    "TimeZone": "Asia/Kathmandu",
    "default_transaction_isolation": "serializable",
}


@pytest.mark.thorough
def test_no_server_setting_changes_a_value(start_service, new_database, connect):
    with connect(url := new_database("postgres")) as connection:
        for name, value in UNUSUAL_SETTINGS.items():
            connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {name} = '{value}'")
    http, text = start_service(url).http, 'it\'s \\n, 100% "日本"'
    arms = [{"name": text, "payload": [text, 1 / 3]}, "b", "c"]
    http.post("/experiments", json={"id": "shop", "arms": arms}).raise_for_status()
    decision = http.post("/experiments/shop/select", json={"key": text}).json()
    receipts = [http.post("/experiments/shop/reward", json={"key": text, "reward": 1 / 3}) for _ in range(2)]

    assert [receipt.raise_for_status().json()["duplicate"] for receipt in receipts] == [False, True]
    [entry] = read_log(http, "shop")
    assert (entry["key"], entry["reward"], entry["probability"]) == (text, 1 / 3, decision["probability"])
    arms_read = http.get("/experiments/shop").json()["arms"]
    assert (arms_read[0]["name"], arms_read[0]["payload"]) == (text, [text, 1 / 3])
    assert max(arm["q"] for arm in arms_read) == 1 / 3


def test_a_row_type_must_follow_its_tables_columns():
    first, second, *rest = (field.name for field in fields(DecisionRow))
    for names in ([second, first, *rest], [first, *rest], [first, second, *rest, "extra"]):
        with pytest.raises(TypeError, match="do not match the columns of decisions"):
            columns_of(tables.decisions, make_dataclass("Row", names))
