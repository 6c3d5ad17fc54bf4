"""Numbers, times and text as they stand in a spreadsheet's cell."""

import re
import unicodedata
from datetime import UTC, datetime

FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
# What a spreadsheet would run, and what would look like a guarded formula if it got no guard itself.
FORMULA = re.compile(r"'*\s*[-+=@\uff0d\uff0b\uff1d\uff20]")

# This leaves out 1.234, which is a whole number in some countries and a fraction in others.
COUNT = re.compile(
    r"(\d{1,15}|[1-9]\d{0,2}(([,\s'\u2019]\d{3}){1,4}|(,\d\d){1,5},\d{3}|(\.\d{3}){2,4}))([.,]00?)?"
)
PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
# By decimal mark. Thousands may be set apart by the other mark, a space or an apostrophe.
AMOUNTS = {
    point: re.compile(
        rf"[-+]?(?=.?\d)(\d*|[1-9]\d{{0,2}}([{other}\s'\u2019]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"
        rf"([{point}]\d*)?([eE][-+]?\d+)?"
    )
    for point, other in [(".", ","), (",", ".")]
}


def with_formula_guard(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def without_formula_guard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def parse_time(text: str) -> datetime:
    """An ISO 8601 time, in UTC unless it says otherwise."""
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def parse_count(cell: object, field: str) -> int:
    """A whole number. Reports leave a blank or a dash where there was nothing to count."""
    if (text := str(cell)).isdecimal() and len(text) <= 15:
        return int(text)
    if match := COUNT.fullmatch(text):
        return int(re.sub(r"\D", "", match[1]))
    if not text.strip("-\u2013\u2014"):
        return 0
    if text.lower() in FLAGS:
        return FLAGS[text.lower()]
    found = "but the row ends before it" if cell is None else f"not {text[:40]!r}"
    raise ValueError(f"{field} must be a whole number, written like 1234 or 1,234, {found}")


def parse_amount(cell: object, field: str, delimiter: str | None) -> float:
    """Any number, such as -5, $1,234.50 or 19,99 €. Where countries would read it differently, it raises."""
    text = "" if cell is None else str(cell).lower()
    # Where the point sets thousands apart, spreadsheets part their cells with semicolons.
    if PLAIN_NUMBER.fullmatch(text) and delimiter != ";":
        return float(text)
    if text in FLAGS:
        return FLAGS[text]
    text = "".join(letter for letter in text if unicodedata.category(letter) != "Sc").strip()
    if negative := re.fullmatch(r"[-\u2212](.*)|\((.*)\)|(.*)-", text):  # accountants write (5) or 5-
        text = "-" + "".join(negative.groups("")).strip()
    readings = {
        float(re.sub(rf"[^-+\de{point}]", "", text).replace(",", "."))
        for point, pattern in AMOUNTS.items()
        if pattern.fullmatch(text)
    }
    if len(readings) == 1:
        return readings.pop()
    if readings:
        small, large = sorted(readings, key=abs)
        raise ValueError(f"{field} {cell!r} is read differently by country; write {large:.0f} or {small:.4f}")
    raise ValueError(f"{field} must be a number, not {str(cell)[:40]!r}" if text else f"it has no {field}")
