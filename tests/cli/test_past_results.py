import pytest

from polyarm import PolyarmError
from polyarm.cli.past_results import PastResult, read_past_results

HEADER = "arm,impressions,clicks\n"
CLEAN = HEADER + "red,12000,340\ncafé,1500,61\n"
ARMS = [PastResult("red", 12_000, 340), PastResult("café", 1_500, 61)]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        path = tmp_path / "results.csv"
        path.write_bytes(text.encode(encoding))
        return read_past_results(path)

    return read


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "semicolons and commas": "Arm;Impressions;Clicks;Cost, €\nred;12,000;340;1,5\ncafé;1 500;61;2,5",
    "spaces": 'ARM , Impressions, Clicks \n red , "12,000", 340\ncafé, 1500, 61 \n',
    "quoted": '"arm","impressions","clicks"\n"red","12,000","340"\n"café","1,500","61"\n',
    "title and empty rows": 'Clicks, by arm\n"May 1, 2026"\n\n'
    + HEADER
    + ",,\nred,12000,340\n\ncafé,1500,61\n,,",
    "other names and order": "Conversions,Rate,Variant_Name,Visitors\n340,2.8%,red,12000\n61,4%,café,1500\n",
    "the plain name wins": "arm,name,impressions,clicks,conversions\nred,a,12000,340,1\ncafé,b,1500,61,2\n",
    "pandas": ",arm,impressions,clicks\n0,red,12000.0,340.0\n1,café,1500.0,61.0\n",
    "trailing delimiters": HEADER + "red,12000,340,\ncafé,1500,61,\n",
    "total last": CLEAN + "Total,13500,401\n",
    "total first": HEADER + "GRAND TOTAL,13500,401\nred,12000,340\ncafé,1500,61\n",
    "two totals": CLEAN + "Total: Search,13500,401\nTotal: Account,13500,401\n",
    "total with no name": CLEAN + ",13500,401\n",
    "total in other words": CLEAN + "All variants,13500,401\n",
}


@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_a_file_as_tools_save_it_gives_the_same_arms(read, text):
    assert read(text) == ARMS


@pytest.mark.parametrize("name", ["Shop all", "Total savings", "007", "NA", "a/b"])
def test_a_name_stays_as_written(read, name):
    assert read(CLEAN + f"{name},10,1\n") == [*ARMS, PastResult(name, 10, 1)]


def test_an_arm_that_happens_to_be_the_sum_of_the_others_is_kept_beside_a_total(read):
    assert read(CLEAN + "blue,13500,401\nTotal,27000,802\n") == [*ARMS, PastResult("blue", 13_500, 401)]


def test_two_equal_arms_are_not_each_others_total(read):
    assert len(read(HEADER + "Shop all,100,5\nShop now,100,5\n")) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "blue,10,11\n", "line 4: 11 clicks exceed 10 impressions"),
        ("Title\n\n" + CLEAN + "\nred,1,0\n", "line 7: arm 'red' is also on line 4"),
        (CLEAN + "blue,1.234,5\n", "line 4: impressions must be a whole number.*'1.234'"),
        (CLEAN + 'blue,"12,34",5\n', "line 4: impressions must be a whole number"),
        (CLEAN + "blue,1.2E+04,5\n", "line 4: impressions must be a whole number"),
        (CLEAN + "blue,100,-5\n", "line 4: clicks must be a whole number"),
        (CLEAN + "blue,100,5%\n", "line 4: clicks must be a whole number"),
        (CLEAN + "blue,100\n", "line 4: clicks must be a whole number"),
        (CLEAN + "blue,500,123,4\n", "line 4: it has more cells than the header"),
        ("arm,impressions,clicks,notes\nblue,500,123,4,\n", "line 2: it has more cells than the header"),
        (CLEAN + "Total,13000,401\n", "line 4: 'Total' looks like a total"),
        (CLEAN + ",10,1\n", "line 4: a row with no arm name"),
        (CLEAN + "Gesamt,13500,401\n", "line 4: 'Gesamt' is the sum of the other rows"),
        (CLEAN + '"two\nlines",10,1\n', "line 4: an arm's name must be"),
        ("arm,visitors,sessions,clicks\nred,5,6,1\n", "line 1: 'visitors' or 'sessions' could be meant"),
        ("arm,impressions,clicks,Clicks\nred,5,2,1\n", "line 1: 'clicks' or 'clicks' could be meant"),
        ("red,12000,340\n", "no line names the columns arm, impressions and clicks"),
        ("", "no line names the columns"),
        (HEADER, "1 to 1,000 arms below the header, not 0"),
        pytest.param(HEADER + "".join(f"{n},9,1\n" for n in range(1001)), "not 1,001", id="1,001 arms"),
        pytest.param(CLEAN + "\n" * 1_000_000, "over 1,000,000 characters", id="huge"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, message):
    with pytest.raises(PolyarmError, match=rf"results\.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_with_the_remedy(read, encoding):
    with pytest.raises(PolyarmError, match='save it as "CSV UTF-8"'):
        read(CLEAN, encoding)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(PolyarmError, match=r"absent\.csv: No such file"):
        read_past_results(tmp_path / "absent.csv")
