import os
import tracemalloc
import zipfile

import pytest

from polyarm import PolyarmError
from polyarm.cli.past_results import PastResult, read_past_results

HEADER = "arm,impressions,clicks\n"
CLEAN = HEADER + "red,12000,340\ncafé,1500,61\n"
ARMS = [PastResult("red", 12_000, 340), PastResult("café", 1_500, 61)]


@pytest.fixture
def read(tmp_path):
    def read(text, columns=None, encoding="utf-8"):
        path = tmp_path / "results.csv"
        path.write_bytes(text.encode(encoding))
        return read_past_results(path, columns)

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
    "totals with dashes": CLEAN + "Total - Search,13500,401\nTotal - Account,20000,500\n",
    "totals in another column": "Status,Ad name,Impr.,Clicks\nOn,red,12000,340\nOn,café,1500,61\n"
    "Total: Ads, --,13500,401\nTotal: Account,,20000,500\nTotal: Display,,0,0\n",
    "subtotals by name": HEADER
    + "red,2000,40\nred,10000,300\nred Total,12000,340\ncafé,1500,61\ncafé Total,1500,61\n",
    "subtotals in a column": "Arm,Day,Views,Clicks\nred,1,2000,40\nred,2,10000,300\nred,Total,12000,340\n"
    "café,Total,1500,61\n",
    "an ad of average quality": "Ad,Quality,Views,Clicks\nred,Average,2000,40\n"
    "red,Good,10000,300\ncafé,,1500,61\n",
    "a row for each day": "Day,Ad,Views,Clicks\n1,red,2000,40\n1,café,1500,61\n2,red,10000,300\n2,café,--,\n",
    "each day's total": "Day,Ad,Views,Clicks\n1,red,2000,40\n1,café,1500,61\n1,Total,3500,101\n"
    "2,red,10000,300\n2,Total,10000,300\n,Total,13500,401\n",
    "each arm's total": "Day,Ad,Views,Clicks\n1,red,12000,340\nTotal,red,12000,340\n"
    "1,café,1500,61\nTotal,café,1500,61\n",
    "a late click": HEADER + "red,12000,339\ncafé,1500,61\nred,0,1\n",
    "two spellings of an accent": HEADER + "red,12000,340\ncafé,1000,60\ncafe\u0301,500,1\n",
    "campaigns": "Report\nCampaign status,Campaign,Impr.,Clicks\nOn,red,12000,340\nOn,café,1500,61\n",
    "ads in campaigns": "Campaign name,Ad name,Impressions,Clicks\nx,red,12000,340\nx,café,1500,61\n",
    "a rate beside its count": "Ad,Impr.,Conv.,Conv. %\nred,12000,340,2.8\ncafé,1500,61,4\n",
    "two files joined": HEADER + "red,12000,340\n" + HEADER + "café,1500,61\n",
    "a footer": CLEAN + "\nMade on 1 May\nAll times are UTC,,\n",
    "json lines": '{"arm": "red", "sent": 12000, "clicks": 340}\n{"clicks": 61, "arm": "café", "sent": 1500}',
    "scientific notation": HEADER + "red,1.2000E+04,3.4e2\ncafé,1.5e+03,61\n",
    "excel in germany": "Arm;Impressions;Clicks\nred;12.000;340\ncafé;1,50E+03;61\nGesamtergebnis;13.500;401",
    "google analytics": "# ------\n# Start date: 20300101\n\nVariant,Active users,Key events\n"
    ",13500,401,Grand total\nred,12000,340\ncafé,1500,61\n",
    "a mail provider": "Subject,Successful Deliveries,Unique Clicks\nred,12000,340\ncafé,1500,61\n",
    "two marked files joined": f"\ufeff{HEADER}red,12000,340\n\ufeff{HEADER}café,1500,61\n",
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


def test_an_arm_may_be_named_like_a_subtotal(read):
    assert [each.arm for each in read(HEADER + "Order,100,3\nOrder total,100,4\n")] == [
        "Order",
        "Order total",
    ]


def test_a_subtotal_that_does_not_add_up_is_refused(read):
    with pytest.raises(PolyarmError, match="line 3: 'red Total' is not the sum"):
        read("Arm,Day,Views,Clicks\nred,1,100,3\nred,Total,200,8\n")


def test_two_equal_arms_are_not_each_others_total(read):
    assert len(read(HEADER + "Shop all,100,5\nShop now,100,5\n")) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "blue,10,11\n", "line 4: 'blue' has 11 clicks, which exceed its 10 impressions"),
        ("Title\n\n" + CLEAN + "\nred,x,0\n", "line 7: impressions must be a whole number"),
        ('arm,impressions,clicks,notes\nred,5,1,"open\nblue,5,1,\n', "line 2: its quotes do not pair up"),
        (CLEAN + "Total - 50% off,10,1\n", "line 4: 'Total - 50% off' looks like a total"),
        ("arm,impressions,Unique Clicks,Total Clicks\nred,9,1,2\n", "'Unique Clicks' or 'Total Clicks'"),
        ("Ad,Impressions,Link clicks,Clicks (all)\nred,9,1,2\n", "clicks is ambiguous"),
        (
            "Title\ngroup;seen;won\nred;9;1\n",
            "impressions, nor for clicks.*'group', 'seen', 'won'.*--columns",
        ),
        ('[\n  {"arm": "red"}\n]', "give JSON lines"),
        (CLEAN + "blue,1.234,5\n", "line 4: impressions must be a whole number.*'1.234'"),
        (CLEAN + 'blue,"12,34",5\n', "line 4: impressions must be a whole number"),
        (CLEAN + "blue,1.25E+01,5\n", "line 4: impressions must be a whole number"),
        (
            "Ad,Ad group,Views,Clicks\n,a,90,4\n,a,70,2\n,b,80,1\nHats,b,30,9\n",
            "'Ad' is mostly blank: 3 of 4 rows",
        ),
        (CLEAN + "blue,5,1\n,10,1\n,20,2\n", "'arm' is often blank: 2 of 5 rows name no arm, from line 5"),
        (
            "".join(f"Detail {n}," for n in range(60)) + "Title,Total Recipients,Unique Opens\n",
            "The columns are (?!.*'Detail 0'.*'Title').*'Total Recipients'.* and 23 more",
        ),
        (CLEAN + "blue,100,-5\n", "line 4: clicks must be a whole number"),
        (CLEAN + "blue,100,5%\n", "line 4: clicks must be a whole number"),
        (CLEAN + "red,,5\n", "line 4: it has clicks, but its impressions are blank"),
        (CLEAN + "blue,100\n", "line 4: clicks must be a whole number"),
        (CLEAN + "blue,500,123,4\n", "line 4: it has more cells than the header"),
        ("arm,impressions,clicks,notes\nblue,500,123,4,\n", "line 2: it has more cells than the header"),
        (CLEAN + "Total,13000,401\n", "line 4: 'Total' looks like a total"),
        (CLEAN + ",10,1\n", "line 4: a row with no arm name"),
        (CLEAN + "Yhteensä,13500,401\n", "line 4: 'Yhteensä' is the sum of the other rows"),
        (CLEAN + '"two\nlines",10,1\n', "line 4: .* is no arm's name"),
        ("arm,visitors,sessions,clicks\nred,5,6,1\n", "ambiguous: it could be 'visitors' or 'sessions'"),
        ("arm,impressions,clicks,Clicks\nred,5,2,1\n", "could be 'clicks' or 'Clicks'"),
        ("red,12000,340\n", "found no column for arm, nor for impressions"),
        ("", "it is empty"),
        (HEADER, "1 to 1,000 arms below the header, not 0"),
        pytest.param(HEADER + "".join(f"{n},9,1\n" for n in range(1001)), "not 1,001", id="1,001 arms"),
        pytest.param(HEADER + "".join(f"{n},9,1\n" for n in range(9000)), "line 2002: .*over", id="ids"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, message):
    with pytest.raises(PolyarmError, match=rf"results\.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["café", "™", "ÅÄÖ", "Größe \u2013 5 €"])
def test_each_encoding_gives_the_same_names(read, encoding, name):
    assert read(f"# Ads\r\n{HEADER}{name},9,1\r\n", encoding=encoding) == [PastResult(name, 9, 1)]


@pytest.mark.parametrize(("encoding", "name"), [("utf-8", "日本😀"), ("utf-16", "😀😀"), ("cp1252", "café")])
def test_the_first_accent_may_come_anywhere(read, monkeypatch, encoding, name):
    for size in range(4, 100, 2):
        monkeypatch.setattr("polyarm.cli.decoding.BLOCK_BYTES", size)
        assert read(f"{HEADER}a,5,1\n{name},9,1\n", encoding=encoding)[1] == PastResult(name, 9, 1)


def test_a_workbook_is_refused_with_the_remedy(tmp_path):
    with zipfile.ZipFile(tmp_path / "results.xlsx", "w") as workbook:
        workbook.writestr("sheet.xml", "\n" + CLEAN)
    with pytest.raises(PolyarmError, match='save it as "CSV UTF-8"'):
        read_past_results(tmp_path / "results.xlsx")


def test_a_pipe_is_read():
    source, sink = os.pipe()
    with os.fdopen(source), os.fdopen(sink, "wb") as writer:
        writer.write(CLEAN.encode("cp1252"))
        writer.close()
        assert read_past_results(f"/dev/fd/{source}") == ARMS


def test_a_blank_is_no_clicks(read):
    assert read(HEADER + "red,40,\n") == [PastResult("red", 40, 0)]


def test_named_columns_are_read_and_printed(read, capsys):
    text = 'Title,"Sent, in all",Unique Clicks,Total Clicks\n'
    text += "red,12000,340,900\ncafé,1500,61,70\nSum,13500,401,970"
    assert read(text, 'title, "Sent, in all", unique_clicks') == ARMS
    assert capsys.readouterr().err == (
        "Read arm from 'Title', impressions from 'Sent, in all', clicks from 'Unique Clicks'. "
        "Not read: 'Total Clicks'. Left out: 'Sum'.\n"
    )


def test_without_impressions_each_row_is_one(read):
    text = "user,group,bought\n1,a,0\n2,a,TRUE\n3,b,\n4,a,1\n5,b,no\n"
    assert read(text, "group,,bought") == [PastResult("a", 3, 2), PastResult("b", 2, 0)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("arm,clicks", "takes ARM,"),
        (",impressions,clicks", "takes ARM,"),
        ("arm,seen,clicks", "for impressions"),
    ],
)
def test_wrong_columns_are_refused(read, columns, message):
    with pytest.raises(PolyarmError, match=message):
        read(CLEAN, columns)


def test_a_long_file_is_streamed(read, tmp_path):
    read(CLEAN)  # loads what is imported on first use
    path = tmp_path / "long.csv"
    path.write_text("arm,impressions,clicks,notes\n" + f"red,2,1,{'x' * 200}\n" * 10_000)
    tracemalloc.start()
    try:
        assert read_past_results(path) == [PastResult("red", 20_000, 10_000)]
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(PolyarmError, match=r"absent\.csv: No such file"):
        read_past_results(tmp_path / "absent.csv")
