import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polyarm.files.cells import parse_amount, with_formula_guard, without_formula_guard

AMOUNTS = {
    "20": 20,
    "-5.5": -5.5,
    ".5": 0.5,
    "2e-07": 2e-7,
    "1,2E+03": 1200,
    "2.050E+01": 20.5,
    "2,050E+01": 20.5,
    "20 USD": 20,
    "CHF 1'234.50": 1234.5,
    "R$ 19,99": 19.99,
    "-19,99 zł": -19.99,
    "WAHR": 1,
    "19,99": 19.99,
    "0,333": 0.333,
    "0.333": 0.333,
    "1234.567": 1234.567,
    "$1,234.50": 1234.5,
    "1.234,50 €": 1234.5,
    "1\u202f234,5": 1234.5,
    "1'234.50": 1234.5,
    "1,234,567": 1234567,
    "₹12,34,567.50": 1234567.5,
    "-$5": -5,
    "\u22125": -5,
    "($5.00)": -5,
    "5-": -5,
    "TRUE": 1,
    "no": 0,
}


@pytest.mark.parametrize("delimiter", [",", ";"])
@pytest.mark.parametrize(("cell", "value"), AMOUNTS.items())
def test_an_amount_as_people_write_it(cell, value, delimiter):
    assert parse_amount(cell, "reward", delimiter) == value


@pytest.mark.parametrize(("cell", "delimiter"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_an_amount_that_countries_read_differently_is_refused(cell, delimiter):
    with pytest.raises(ValueError, match=r"write 1234 or 1\.2340"):
        parse_amount(cell, "reward", delimiter)
    assert parse_amount("1.234", "reward", ",") == 1.234


@pytest.mark.parametrize(
    "cell", ["nan", "inf", "5%", "1,2,3", "-", ".", "$", "1_0", "²", "--5", "5 mugs", [1], "", None]
)
def test_what_is_no_amount_is_refused(cell):
    with pytest.raises(ValueError, match=r"must be a number|has no reward"):
        parse_amount(cell, "reward", ",")


@settings(derandomize=True)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_float_comes_back(number):
    assert parse_amount(repr(number), "reward", ",") == number


@settings(derandomize=True)
@given(st.text("'-=@ a"))
def test_the_guard_against_formulas_comes_off_exactly(text):
    assert without_formula_guard(with_formula_guard(text)) == text
    assert not with_formula_guard(text).lstrip().startswith(("-", "=", "@"))
