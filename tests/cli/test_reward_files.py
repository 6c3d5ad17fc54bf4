"""What files of orders add up to, as shops and payment services export them."""

import json
import tracemalloc

import pytest

from polyarm import PolyarmError
from polyarm.cli.reward_columns import reward_layout
from polyarm.cli.reward_rows import RewardReader
from polyarm.cli.reward_sums import summed
from polyarm.files.table import open_table, open_utf8

HEADER = "Order ID,Customer,Item,Amount\n"
LINES = HEADER + "1,ann,mug,20.10\n1,ann,cup,24.80\n2,bob,hat,15\n"
SUMS = {("ann", "1"): 44.9, ("bob", "2"): 15}


def rewards_in(path, columns=None, repeats=None, **shared):
    with open_table(path, reward_layout(columns, shared), open_utf8) as table:
        reader = RewardReader(table, "shop", shared)
        with summed(reader, table.column("reward"), repeats) as (rewards, _):
            yield from rewards


@pytest.fixture
def read(tmp_path):
    """Returns the values by the fields that name them, and why each refused line was."""

    def read(text, *options, **shared):
        (tmp_path / "orders.csv").write_text(text)
        rewards = list(rewards_in(tmp_path / "orders.csv", *options, **shared))
        values = {tuple(json.loads(each.target).values()): each.value for each in rewards if each.lines}
        return values, dict(problem for each in rewards for problem in each.problems)

    return read


SAME_SUMS = {
    "line items": [LINES],
    "lines apart": [HEADER + "1,ann,mug,20.10\n2,bob,hat,15\n1,ann,cup,24.80\n"],
    "equal lines": [HEADER + "1,ann,mug,22.45\n1,ann,cup,22.45\n2,bob,hat,15\n"],
    "customer on the first line": [HEADER + "1,ann,mug,20.10\n1,,cup,24.80\n2,bob,hat,15\n"],
    "amount on the first line": [HEADER + "1,ann,mug,44.90\n1,ann,cup,\n1,,bag,\n,,pen,\n2,bob,hat,15\n"],
    "the same, sorted by item": [HEADER + "1,,bag,\n1,ann,cup,\n2,bob,hat,15\n1,ann,mug,44.90\n"],
    "a refund's line": [HEADER + "1,ann,mug,50\n2,bob,hat,15\n1,ann,refund,(5.10)\n"],
    "a total": [LINES + "Total,,,59.90\n"],
    "a total at the top": [LINES.replace(HEADER, HEADER + ",Grand total,,59.90\n")],
    "a total with no label": [LINES + ",,,59.90\n"],
    "a customer's subtotal": [LINES + "Total,bob,,15\n"],
    "dashes for no refund": [
        'Order ID,Customer,Total,Refunds\n1,ann,$44.90," $-   "\n2,bob,$15,\N{EN DASH}\n'
    ],
    "failed transactions": [
        "Order ID,Customer,Type,Amount,Status\n1,ann,sale,44.90,success\n1,ann,refund,44.90,failure\n"
        "2,bob,sale,15,error\n2,bob,sale,15,success\n3,cy,sale,9,Payment failed\n"
    ],
    "a footer": [LINES + "\nExported on 1 May\n"],
    "excel in germany": [
        "Bestellungen\n\nBestellnummer;Kunde;Artikel;Betrag\n1;ann;Tasse;20,10 €\n1;ann;Glas;24,80 €\n;;;\n"
        "2;bob;Hut;15,00 €\nSumme;;;59,90 €\n",
        "event=Bestellnummer,key=Kunde,reward=Betrag",
    ],
    "shopify": [
        "Name,Email,Financial Status,Currency,Subtotal,Total,Lineitem name,Refunded Amount,Id\n"
        "#1,ann,partially_refunded,EUR,50.00,54.90,mug,10.00,1\n#1,ann,,,,,cup,,\n"
        "#2,bob,paid,EUR,15.00,15.00,hat,0.00,2\n#3,cy,voided,EUR,9.00,9.00,pen,0.00,3\n#3,cy,,,,,ink,,\n",
        "event=Id",
    ],
    "woocommerce": [
        "Order Number,Order Status,Email (Billing),Order Refund Amount,Order Total Amount,Item Name\n"
        "1,Completed,ann,10,54.90,mug\n1,Completed,ann,10,54.90,cup\n2,Processing,bob,0,15,hat\n"
        "3,Cancelled,cy,0,9,pen\n",
        "event=Order Number,key=Email (Billing)",
        "once",
    ],
    "stripe": [
        "id,Amount,Amount Refunded,Currency,Converted Amount,Converted Amount Refunded,Converted Currency,"
        "Status,Customer ID\n1,100,10,usd,49.90,5,eur,Paid,ann\n2,15,0,eur,15,0,eur,Paid,bob\n"
        "3,15,0,eur,15,0,eur,Failed,bob\n,15,,eur,,,,requires_payment_method,\n",
        "event=id,reward=Converted Amount",
    ],
    "google analytics": [
        "# Events\n\nEvent name,User ID,Transaction ID,Value,Currency\n,,,70,,Grand total\n"
        "purchase,ann,1,50,EUR\npurchase,bob,2,15,EUR\nrefund,ann,1,5.10,EUR\n"
    ],
    "net of refunds": ["Order ID,Customer,Refunds,Net\n1,ann,5,44.90\n2,bob,0,15\n", "reward=Net"],
    "json lines": [
        '{"key": "ann", "event": 1, "amount": 20.1}\n{"amount": 24.8, "event": "1", "key": "ann"}\n'
        '{"key": "bob", "event": 2, "amount": 15}\n'
    ],
}


@pytest.mark.parametrize("arguments", SAME_SUMS.values(), ids=SAME_SUMS)
def test_an_export_gives_each_orders_sum(read, arguments):
    assert read(*arguments) == (SUMS, {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("event,user_id,order_id,revenue\npurchase,a,1,9\n", "event is ambiguous.*'event' or 'order_id'"),
        ("key,amount\na,20 USD\nb,20 EUR\n", "mixes currencies.*line 2 has 'USD', and line 3 has 'EUR'"),
        ("key,amount\na,$20\nb,CA$20\n", "mixes currencies"),
        ("key,amount,Currency\na,20,usd\nb,3,USD\nc,30,jpy\n", "line 2 has 'USD', and line 4 has 'JPY'"),
        ("key\tamount\na\t1.234\nb\t19,99\n", "line 2: '1.234' may mean 1234"),
        ("Order ID,Customer,Item,Total\n1,a,mug,40\n1,a,cup,40\n", "same 'Total'.*--repeats once"),
        (HEADER + "".join(f"{n},a,mug,4{n}\n{n},a,cup,4{n}\n" for n in range(3)), "same 'Amount'"),
        ("id,Customer,Amount\nch_1,a,29\n", "'id' may tell one order from another.*event='id'"),
        (
            "".join(f"Tax {n} Name," for n in range(60)) + "Billing Email,Lineitem price\n",
            "The columns are (?!'Tax).*'Billing Email'.* and 22 more",
        ),
    ],
)
def test_a_file_that_is_ambiguous_is_refused_whole(read, text, message):
    with pytest.raises(PolyarmError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "1,ann,mug,20\n1,ann,mug,20\n", "same as line 2 in every column"),
        ("key,amount,day\nann,20,1\nann,20,2\n", "already holds the reward of line 2"),
        ("key,reward,event\nann,20,rating\nann,20,rating\n", "already holds the reward of line 2"),
    ],
)
def test_what_may_be_a_repeat_is_refused_until_the_user_says(read, text, cause):
    values, problems = read(text)
    assert [*values.values()] == [20]
    assert cause in problems[3]
    for repeats, value in ("add", 40), ("once", 20), ("last", 20):
        assert read(text, None, repeats) == (dict.fromkeys(values, value), {})


def test_once_never_picks_among_different_amounts(read):
    text = "key,amount\nann,20\nann,35\n"
    assert "another value, from line 2" in read(text, None, "once")[1][3]
    assert read(text, None, "last") == ({("ann",): 35}, {})


def test_a_second_click_is_a_repeat(read):
    assert read("key,reward,event,at\nann,1,click,1\nann,1,click,2\n") == ({("ann", "click"): 1}, {})


def test_a_refunded_order_is_worth_nothing(read):
    text = "Order ID,Customer,Status,Amount\n1,ann,refunded,20\n2,bob,refunded,9\n2,bob,refunded,-9\n"
    assert read(text) == ({("ann", "1"): 0, ("bob", "2"): 0}, {})


def test_a_cancelled_order_replaces_an_earlier_load_with_nothing(read):
    text = (
        "Order ID,Customer,Type,Status,Amount\n1,ann,sale,cancelled,20\n1,,,,\n"
        "2,bob,sale,voided,9\n2,bob,sale,paid,15\n3,cy,refund,voided,5\n4,di,sale,failed,5\n"
    )
    assert read(text) == ({("bob", "2"): 15}, {})
    assert read(text, replace=True) == ({("ann", "1"): 0, ("bob", "2"): 15}, {})


def test_an_event_may_be_named_total(read):
    assert read("key,amount,event\nann,20,total\n") == ({("ann", "total"): 20}, {})


def test_a_status_matters_only_for_payments(read):
    assert read("key,status,reward\nann,failed,0\n") == ({("ann",): 0}, {})
    assert read("key,status\nann,cancelled\n", reward=1) == ({("ann",): 1}, {})
    assert read("key,status,amount\nann,failed,5\n", "status=") == ({("ann",): 5}, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LINES + "3,,pen,9\n", "no key"),
        (LINES + "3,cy,pen,\n", "no reward"),
        (LINES + "5.12346E+12,cy,pen,9\n", "rounded its event"),
        (LINES + "3,5.12346E+12,pen,9\n", "rounded its key"),
        (LINES + "2,bob,pen,NaN\n", "must be a number"),
        ("event,user,revenue\npurchase,ann,5\npurchase,,7\n", "no key"),
    ],
)
def test_a_row_that_lacks_something_is_refused(read, text, cause):
    [problem] = read(text)[1].values()
    assert cause in problem


def test_each_metric_is_a_reward_of_its_own(read):
    text = "key,metric,reward\nann,,5\nann,errors,2\n"
    assert read(text) == ({("ann",): 5, ("ann", "errors"): 2}, {})


@pytest.mark.thorough
def test_a_long_file_is_not_held_in_memory(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text(HEADER + "".join(f"{n % 5000},{n % 5000:x<150},mug,{n}\n" for n in range(10_000)))
    tracemalloc.start()
    try:
        assert sum(reward.value for reward in rewards_in(path)) == sum(range(10_000))
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()
