"""Parsing the numbers, times and text in a spreadsheet's cells."""

import re
import unicodedata
from datetime import UTC, datetime

FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
# Text that a spreadsheet would run as a formula. Leading apostrophes match too, so a guard can be undone.
FORMULA = re.compile(r"'*\s*[-+=@\uff0d\uff0b\uff1d\uff20]")

# A lone 1.234 does not match, since it is a whole number in some countries and a fraction in others.
COUNT = re.compile(
    r"""
    (
        \d{1,15}                          # 1234567
      | [1-9]\d{0,2} (
            ([,\s'\u2019]\d{3}){1,4}      # 1,234,567 or 1 234 567 or 1'234'567
          | (,\d\d){1,5},\d{3}            # 12,34,567, as in India
          | (\.\d{3}){2,4}                # 1.234.567
        )
    )
    ([.,]00?)?                            # decimals that are zero
    """,
    re.VERBOSE,
)
PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
# A pattern for each decimal mark. Thousands may be set apart by the other mark, a space or an apostrophe.
AMOUNTS = {
    point: re.compile(
        rf"""
        [-+]? (?=.?\d)
        (
            \d*                                           # 1234567
          | [1-9]\d{{0,2}} ([{other}\s'\u2019]\d{{3}})+   # 1,234,567
          | [1-9]\d? (,\d\d)+ ,\d{{3}}                    # 12,34,567, as in India
        )
        ([{point}]\d*)?
        ([eE][-+]?\d+)?
        """,
        re.VERBOSE,
    )
    for point, other in [(".", ","), (",", ".")]
}


def with_formula_guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula (CSV injection)."""
    return f"'{text}" if FORMULA.match(text) else text


def without_formula_guard(cell: str) -> str:
    """Undo `with_formula_guard`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def parse_time(text: str) -> datetime:
    """Parse an ISO 8601 time, in UTC unless it says otherwise."""
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def parse_count(cell: object, field: str) -> int:
    """Parse a whole number, naming `field` in any error. A blank or a dash, as reports write it, is 0."""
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
    """Parse a number such as -5, $1,234.50 or 19,99 €, naming `field` in any error.

    Raise ValueError if it has two readings, as 1,234 has. `delimiter` is the CSV file's, and hints at the
    country that the file comes from.
    """
    text = "" if cell is None else str(cell).lower()
    # A semicolon delimiter suggests a country where 1.234 can mean 1234, so that case is checked below.
    if PLAIN_NUMBER.fullmatch(text) and delimiter != ";":
        return float(text)
    if text in FLAGS:
        return FLAGS[text]
    text = _without_currency_signs(text).strip()
    if negative := re.fullmatch(r"[-\u2212](.*)|\((.*)\)|(.*)-", text):  # accountants write (5) or 5-
        text = "-" + "".join(negative.groups("")).strip()
    readings = {_as_float(text, point) for point, pattern in AMOUNTS.items() if pattern.fullmatch(text)}
    if len(readings) == 1:
        return readings.pop()
    if readings:
        small, large = sorted(readings, key=abs)
        raise ValueError(f"{field} {cell!r} is read differently by country; write {large:.0f} or {small:.4f}")
    raise ValueError(f"{field} must be a number, not {str(cell)[:40]!r}" if text else f"it has no {field}")


def _without_currency_signs(text: str) -> str:
    return "".join(letter for letter in text if unicodedata.category(letter) != "Sc")


def _as_float(text: str, decimal_mark: str) -> float:
    without_separators = re.sub(rf"[^-+\de{decimal_mark}]", "", text)
    return float(without_separators.replace(",", "."))
