"""Arrow's rendering of the table of spellings. tests/io holds Spark to the same cases."""

import datetime as dt

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.spellings import SETTLED, SPELLINGS, type_of
from woe_spark.errors import DataError
from woe_spark.scans.batch import numbers
from woe_spark.values.parsing import parse
from woe_spark.values.reading import Reading
from woe_spark.values.spellings import by_kind

PARSED = {name: case for name, case in SPELLINGS.items() if type_of(case[1]) != "text"}


def assert_same(found, values):
    assert repr(numbers(found).tolist()) == repr(numbers(pa.array(values)).tolist())


@pytest.mark.parametrize("name", PARSED)
def test_spellings(name):
    cells, values = PARSED[name]
    reading = Reading(date_order={"day_first": "dmy", "month_first": "mdy"}.get(name.removeprefix("dotted_")))
    assert_same(parse(pa.array(cells), type_of(values), reading, "x"), values)


@pytest.mark.parametrize(("cell", "kind", "reading", "value"), SETTLED)
def test_the_reading_settles_a_cell_or_refuses_it(cell, kind, reading, value):
    cells = pa.array(["NA", cell])
    if value is None:
        with pytest.raises(DataError, match=f"Column 'x' holds '{cell}'"):
            parse(cells, kind, Reading(**reading), "x")
    else:
        assert_same(parse(cells, kind, Reading(**reading), "x"), [None, value])


def test_decimal_points_are_not_read_as_thousands():
    with pytest.raises(DataError, match=r"'1\.234'.*input\.decimal"):
        parse(pa.array(["1.5", "1.234"]), "number", Reading(decimal=","), "x")


@given(st.floats(-1e12, 1e12), st.integers(0, 4), st.sampled_from(".,"))
def test_grouped_numbers_read_back(number, places, mark):
    text = f"{number:,.{places}f}".translate(str.maketrans(".,", ",.") if mark == "," else {})
    assert parse(pa.array([text]), "number", Reading(decimal=mark), "x")[0].as_py() == round(number, places)


@given(
    st.datetimes(dt.datetime(1969, 1, 1), dt.datetime(2068, 12, 31)),
    st.sampled_from(["%d/%m/%y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S", "%B %d, %Y %H:%M:%S", "%d%b%yT%H:%M:%S"]),
)
def test_times_read_back(moment, layout):
    found = parse(pa.array([moment.strftime(layout)]), "timestamp", Reading(date_order="dmy"), "x")
    assert found[0].as_py() == moment.replace(microsecond=0, fold=0)


@given(st.sampled_from([1900, 2000, 2023, 2024]), st.integers(0, 13), st.integers(27, 32))
def test_an_iso_date_is_on_the_calendar(year, month, day):
    try:
        exists = bool(dt.date(year, month, day))
    except ValueError:
        exists = False
    [(kind, _)] = by_kind(pa.array([f"{year}-{month:02}-{day}"]), ())
    assert (kind == "iso_date") == exists
