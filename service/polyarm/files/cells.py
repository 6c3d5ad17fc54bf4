"""Parsing the numbers, times and text in a spreadsheet's cells."""

import re
import unicodedata
from datetime import UTC, datetime

# Spreadsheets write TRUE and FALSE in their own language.
FLAGS = {
    **dict.fromkeys(["true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], 1),
    **dict.fromkeys(["false", "no", "falsch", "faux", "falso", "onwaar"], 0),
}
# What R, pandas, databases and spreadsheets write for a value that is missing.
MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"])
DASHES = "-\u2013\u2014"
# The label of a row of totals, such as "Grand total", "Sum: all campaigns" or "Total - Search".
TOTAL = re.compile(
    r"""
    ( ((grand|sub)\W?)?totals? | sum | overall | average
    | gesamt(summe|ergebnis)? | summe | total\ g[eé]n[eé]ral | totale(\ complessivo)? | (eind)?totaal )
    ( \s*[:(].* | \s+[-\u2013\u2014]\s.* )?
    """,
    re.IGNORECASE | re.VERBOSE,
)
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
POINT_BEFORE_THREE_DIGITS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d\d")  # what a spreadsheet makes of a long id: 5.12346E+12
SCIENTIFIC = re.compile(r"\d([.,]\d+)?[eE]\+?(0?\d|1[0-4])")
# A currency's code or sign, in lower case. Signs such as € are found by their Unicode category.
CURRENCY_IN_LETTERS = re.compile(
    r"""
    (?<![a-z])
    ( [a-z]{1,2}\$ | (kr|zł|kč|ft|lei|fr|rs)\.?
    | aed|ars|aud|brl|cad|chf|clp|cny|cop|czk|dkk|eur|gbp|hkd|huf|idr|ils|inr|jpy|krw
    | mxn|myr|ngn|nok|nzd|php|pln|ron|rub|sar|sek|sgd|thb|try|twd|uah|usd|vnd|zar )
    (?![a-z])
    """,
    re.VERBOSE,
)
PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
# A pattern for each decimal mark. Thousands may be set apart by the other mark, a space or an apostrophe.
AMOUNTS = {
    point: re.compile(
        rf"""
        [-+]? (?=.?\d)
        (?! .*[{other}].*[eE] )                           # 1.234E+05 has no thousands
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


def is_missing(cell: object) -> bool:
    """Whether a cell that should hold a number is blank, or says that it has none, as NA and NULL do."""
    return cell is None or (isinstance(cell, str) and cell.lower() in MISSING)


def is_dash(cell: object) -> bool:
    """Whether an amount is the dash that accountants write for nothing, with or without a currency."""
    return not _split_currency(str(cell).lower())[0].strip(f"{DASHES} \xa0")


def rounding_problem(cell: object, field: str) -> str | None:
    """Say so if an id has lost digits, and so may stand for several."""
    if ROUNDED_NUMBER.fullmatch(str(cell)):
        return f"a spreadsheet has rounded its {field} to {cell}; export it again, with that column as text"
    return None


def parse_flag(cell: object, field: str) -> bool:
    """Parse true or false, naming `field` in any error. A blank is false."""
    text = str(cell).lower()
    if is_missing(cell) or text in ("0", "0.0", "f", "n"):
        return False
    if text in ("1", "1.0", "t", "y"):
        return True
    if text in FLAGS:
        return bool(FLAGS[text])
    raise ValueError(f"{field} must be true or false, not {str(cell)[:40]!r}")


def parse_count(cell: object, field: str, delimiter: str | None) -> int:
    """Parse a whole number, naming `field` in any error. A blank or a dash, as reports write it, is 0."""
    if (text := str(cell)).isdecimal() and len(text) <= 15:
        return int(text)
    if match := COUNT.fullmatch(text):
        return int(re.sub(r"\D", "", match[1]))
    if delimiter == ";" and POINT_BEFORE_THREE_DIGITS.fullmatch(text):  # as Excel writes it in much of Europe
        return int(text.replace(".", ""))
    if SCIENTIFIC.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return int(number)
    if not text.strip(DASHES):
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
    text = _split_currency(text)[0].strip()
    if negative := re.fullmatch(r"[-\u2212](.*)|\((.*)\)|(.*)-", text):  # accountants write (5) or 5-
        text = "-" + "".join(negative.groups("")).strip()
    readings = {_as_float(text, point) for point, pattern in AMOUNTS.items() if pattern.fullmatch(text)}
    if len(readings) == 1:
        return readings.pop()
    if readings:
        small, large = sorted(readings, key=abs)
        raise ValueError(f"{field} {cell!r} is read differently by country; write {large:.0f} or {small:.4f}")
    raise ValueError(f"{field} must be a number, not {str(cell)[:40]!r}" if text else f"it has no {field}")


def currency_of(cell: object) -> str:
    """Return the sign or the code that an amount is written with, such as "$" or "EUR", or "" if none."""
    text = str(cell).lower()
    return "" if PLAIN_NUMBER.fullmatch(text) else _split_currency(text)[1].upper()


def _split_currency(text: str) -> tuple[str, str]:
    """Split an amount in lower case into its number and its currency."""
    in_letters = "".join(match[0] for match in CURRENCY_IN_LETTERS.finditer(text))
    text = CURRENCY_IN_LETTERS.sub("", text)
    signs = "".join(letter for letter in text if unicodedata.category(letter) == "Sc")
    return "".join(letter for letter in text if letter not in signs), in_letters + signs


def _as_float(text: str, decimal_mark: str) -> float:
    without_separators = re.sub(rf"[^-+\de{decimal_mark}]", "", text)
    return float(without_separators.replace(",", "."))
