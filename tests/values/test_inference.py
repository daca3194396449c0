"""How a column's cells decide its type."""

import pyarrow as pa
import pytest

from woe_spark.errors import DataError, SettingsError
from woe_spark.settings import InputSettings
from woe_spark.values.reading import Reading
from woe_spark.values.text_types import ColumnUses, TextTypes, is_used

LEARN = ColumnUses(learns_from=lambda column: True)
TYPE_NAMES = {
    "int64": "bigint",
    "bool": "boolean",
    "date32[day]": "date",
    "timestamp[us]": "timestamp_ntz",
    "timestamp[us, tz=UTC]": "timestamp",
}
MANY = [str(number) for number in range(100)]


def parsers(table, uses=LEARN, semicolons=False, **settings):
    types = TextTypes(list(table), InputSettings.parse(settings), uses, semicolons)
    return types.parsers([types.surveys[name].of(pa.array(table[name], pa.string())) for name in table])


def type_of(cells, uses=LEARN, **settings):
    parser = parsers({"x": cells}, uses, **settings).get("x")
    return parser and TYPE_NAMES.get(str(parser.arrow_type), str(parser.arrow_type))


def applying(kind, **reading):
    return ColumnUses(typed={"x": kind}, readings={"x": Reading(**reading)})


@pytest.mark.parametrize(
    ("cells", "learned", "passed_through"),
    [
        (["1", " -2 ", "", None, "NA"], "bigint", "bigint"),
        (["1", "2.5", "3.0", "1.234"], "double", "double"),
        (["19.95", "5.20", "7.00"], "double", "double"),
        (["1.1", "1.10"], "double", None),
        (["123456789012345678", "1"], "bigint", "bigint"),
        (["123456789012345678", "1.5"], "double", None),
        (["12345678901234567890", "1"], "string", None),
        (["0.12345678901234567891"], "double", None),
        (["007", "120"], "string", None),
        (["1e3", "2"], "double", None),
        (["+5", "6"], "bigint", None),
        (["5%", "6.5%"], "double", None),
        (["1,5", "2"], "double", None),
        (["2024-02-29", "2000-02-29"], "date", "date"),
        (["2023-02-29"], "date", None),
        (["0001-01-01"], "date", None),
        (["2021/6/10"], "date", None),
        (["2024-01-31", "2024-01-31 10:00"], "timestamp_ntz", None),
        (["2024-01-31T10:00:00+01:00"], "timestamp", None),
        (["True", "FALSE"], "boolean", None),
        (["none", "None", "bank"], "string", None),
        (["NA", ""], "string", None),
        (["a", "b", "c"] * 20 + ["0"], "string", None),
        ([*MANY, *(f"PC {number}" for number in range(30))], "string", None),
    ],
)
def test_types(cells, learned, passed_through):
    assert type_of(cells) == learned
    assert type_of(cells, ColumnUses()) == passed_through


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (
            [*MANY, "unknown"],
            {},
            r"null_values = \[\"unknown\"\].*special = \[\"unknown\"\].*\"x\" = \"text\"",
        ),
        ([*MANY, *["?"] * 300], {}, r"'\?' stand among its numbers \(300 rows\)"),
        ([*MANY, "Total"], {}, "row of totals, delete it"),
        (["2024-01-31"] * 3 + ["never"], {}, "'never' stand among its dates"),
        (["1,234", "12"], {}, "'1,234'.*input.decimal"),
        (["1.234,5"], {}, "input.decimal"),
        (["1.234", "0,5"], {}, "'1.234'.*input.decimal"),
        (["1.234"], {"semicolons": True}, "input.decimal"),
        (["1.5", "1,5"], {}, "mix decimal points and decimal commas"),
        (["1.5"], {"decimal": ","}, "do not have the decimal mark ','"),
        (["$5", "€6"], {}, "different units"),
        (["01/02/2024", "03/04/2024"], {}, "input.date_order"),
        (["31/01/24"], {}, "two-digit years.*input.date_order"),
        (["31/01/2024", "01/31/2024"], {}, "mix day-first and month-first"),
        (["31/01/2024"], {"date_order": "mdy"}, "not in the order 'mdy'"),
        (["2024-01-31 10:00:00Z", "2024-01-31 10:00:00"], {}, "with and without a zone"),
    ],
)
def test_ambiguity_is_an_error_only_where_the_job_learns(cells, settings, message):
    with pytest.raises(DataError, match=message):
        type_of(cells, **settings)
    assert type_of(cells, ColumnUses(), **settings) is None
    assert type_of(cells, ColumnUses(labels=["x"]), **settings) == "string"


def test_one_message_tells_of_every_column():
    with pytest.raises(DataError, match=r"(?s)column 'a'.*'\?'.*column 'c'.*'1,234'"):
        parsers({"a": [*MANY, "?"], "b": MANY, "c": ["1,234"]})


@pytest.mark.parametrize(("other", "decimal"), [("0,5", ","), ("0.5", ".")])
def test_other_columns_show_the_decimal_mark(other, decimal):
    assert parsers({"x": ["13,341"], "other": [other]})["x"].reading.decimal == decimal


def test_declared_words_settle_strays():
    cells = [*MANY, "?"]
    assert type_of(cells, null_values="?") == "bigint"
    assert type_of(cells, types={"x": "string"}) == "string"
    special = ColumnUses(learns_from=lambda _: True, special_words=lambda _: ["?"])
    assert parsers({"x": cells}, special)["x"].has_special_words


def test_the_models_type_beats_the_look_of_the_file_and_input_types():
    assert type_of(["1"], ColumnUses(typed={"x": "text"}), types={"x": "number"}) == "string"
    assert type_of(["007"], ColumnUses(typed={"x": "number"})) == "double"
    assert type_of([""], ColumnUses(typed={"x": "date"})) == "date"
    with pytest.raises(DataError, match=r"column 'x'.*'abc'.*has to be a number"):
        type_of(["abc"], ColumnUses(typed={"x": "number"}))
    with pytest.raises(DataError, match=r"'1\.5' are not written as whole numbers"):
        type_of(["1.5"], types={"x": "int"})
    with pytest.raises(SettingsError, match=r"types\.x = 'numbre'"):
        type_of(["1"], types={"x": "numbre"})


def test_numbers_with_a_unit_are_text_with_a_warning(caplog):
    assert type_of(["36 months", "60 months"]) == "string"
    assert "Column 'x' is read as text" in caplog.text


def test_a_filter_uses_the_columns_that_it_names():
    settings = InputSettings(filter="Issued >= '2024' AND `loan size` > 5 AND kind = 'id'")
    names = ["issued", "loan size", "loan", "kind", "id"]
    assert [name for name in names if is_used(name, settings, ColumnUses())] == [
        "issued",
        "loan size",
        "kind",
    ]


@pytest.mark.parametrize(
    ("cells", "settings", "reading"),
    [
        (["1.5", "NA", "2"], {}, Reading()),
        (["2024-01-31"], {}, Reading()),
        (["$5"], {}, Reading(from_text=True)),
        (["1,234.5"], {}, Reading(from_text=True, decimal=".")),
        (["83,70%"], {}, Reading(from_text=True, decimal=",")),
        (["1.234"], {"thousands": "."}, Reading(from_text=True, decimal=",")),
        (["01/02/2024", "31/01/2024"], {}, Reading(from_text=True, date_order="dmy")),
        (["01.02.2024"], {}, Reading(from_text=True, date_order="dmy")),
        (["01.02.2024", "01.13.2024"], {}, Reading(from_text=True, date_order="mdy")),
        (["01.02.2024"], {"date_order": "mdy"}, Reading(from_text=True, date_order="mdy")),
    ],
)
def test_what_training_settles_is_kept(cells, settings, reading):
    assert parsers({"x": cells}, **settings)["x"].reading == reading


@pytest.mark.parametrize("other", ["0,5", "0.5"])
def test_other_columns_have_no_say_when_a_model_is_applied(other):
    table = {"x": ["1,234"], "other": [other]}
    for mark in ".,":
        assert parsers(table, applying("number", decimal=mark))["x"].reading.decimal == mark
    with pytest.raises(DataError, match=r"column 'x'.*input\.decimal"):
        parsers(table, applying("number"))
    assert parsers(table, applying("number", decimal="."), decimal=",")["x"].reading.decimal == ","


@pytest.mark.parametrize(
    ("cells", "uses", "message"),
    [
        (["1.5", "1.234"], applying("number", decimal=","), "'1.5' are not written as in training"),
        (["1,5"], applying("number", decimal="."), "'1,5' are not written as in training"),
        (["01/02/2024", "31/01/2024"], applying("date"), "'01/02/2024' could have the day or the month"),
        (["01/31/2024"], applying("date", date_order="dmy"), "not in the order 'dmy'"),
    ],
)
def test_a_file_at_odds_with_the_model_is_refused(cells, uses, message):
    with pytest.raises(DataError, match=message):
        type_of(cells, uses)
