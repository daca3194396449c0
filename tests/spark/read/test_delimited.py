import csv
import datetime as dt
import gzip
import io
import os

import pytest

from tests.spellings import SETTLED, SPELLINGS
from woe_spark.engines.spark.failures import explained
from woe_spark.engines.spark.sql_text import text_literal
from woe_spark.engines.spark.text_parsing import TextParser
from woe_spark.errors import DataError, SettingsError
from woe_spark.values.description import MAX_CELL_LENGTH, Reading
from woe_spark.values.needs import Needs

CLEAN = 'name,n,x\n"Müller, ""A""",1,2.5\n#b\\,2,\nZoë,,4.5\nlast,4,5.5\n'
ROWS = [('Müller, "A"', 1, 2.5), ("#b\\", 2, None), ("Zoë", None, 4.5), ("last", 4, 5.5)]
MESSY = (
    '\ufeff"name" ; n ;x ;\r\n "Müller, ""A""" ; 1 ;"2,5";\r\n\r\n#b\\;" 2 ";"";\n   \r\n'
    ";;;\r\nZoë;NA;4,5;\r\nlast;4;5,5;"
)
FILLER = "".join(f"{number},{number}\n" for number in range(20))


def rows(table):
    return [tuple(row) for row in table.frame.collect()]


def as_csv(columns):
    text = io.StringIO()
    csv.writer(text).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


@pytest.mark.portable
def test_spellings(read, write, conf):
    conf("spark.sql.session.timeZone", "America/New_York")
    table = read(write(as_csv({name: cells for name, (cells, _) in SPELLINGS.items()})))
    found = dict(zip(table.fields, map(list, zip(*rows(table), strict=True)), strict=True))
    assert repr(found) == repr({name: values for name, (_, values) in SPELLINGS.items()})


@pytest.mark.portable
def test_without_a_survey_spark_settles_and_refuses_what_arrow_does(spark, conf):
    conf("spark.sql.session.timeZone", "America/New_York")
    values = []
    for cell, kind, reading, _ in SETTLED:
        parser = TextParser(kind, Reading(**reading))
        value = f"try_cast({parser.plain(text_literal(cell))} AS {parser.spark_type})"
        values.append(value)
        if kind == "timestamp":
            values[-1] = f"convert_timezone('America/New_York', 'UTC', CAST({value} AS timestamp_ntz))"
    assert list(spark.range(1).selectExpr(*values).first()) == [value for *_, value in SETTLED]


@pytest.mark.parametrize("above", [0, 30])
@pytest.mark.parametrize(
    "cell", ["x" * (MAX_CELL_LENGTH + 5), '"' + "x," * MAX_CELL_LENGTH + '"'], ids=["bare", "quoted"]
)
def test_a_cell_beyond_the_limit_is_refused(read, write, large, above, cell):
    with pytest.raises(DataError, match="more than 1,000,000 characters"):
        read(write("a,b\n" + "1,2\n" * above + f"3,{cell}\n"))


@pytest.mark.portable
@pytest.mark.parametrize("size", ["small", "large"])
def test_a_messy_file_reads_as_the_clean_one(read, write, request, size):
    if size == "large":
        request.getfixturevalue("large")
    table = read(write(MESSY))
    assert table.frame.dtypes == [("name", "string"), ("n", "bigint"), ("x", "double")]
    assert rows(table) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a [1] é/t.CSV", CLEAN.replace("\n", "\r"), {}),
        ("t.tsv.gz", gzip.compress(MESSY.replace(";", "\t").encode()), {}),
        ("t.txt", MESSY.replace(";", "||"), {"delimiter": "||"}),
        ("t.csv", "Title\n \n\n,,\n" + CLEAN, {"skip_rows": 4}),
        ("t.csv", "Title\n \n\n,,\n" + CLEAN, {"skip_rows": 4, "options": {"multiLine": True}}),
        ("t", "\ufeff" + CLEAN.partition("\n")[2], {"format": "csv", "columns": ["name", "n", "x"]}),
        ("t.csv", CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
    ids=["path", "gzip", "delimiter", "title", "title multiline", "no header", "utf-16"],
)
def test_other_forms(read, write, name, content, settings):
    assert rows(read(write(content, name), **settings)) == ROWS


def test_settings_settle_what_is_ambiguous(read, write):
    path = write("a;b;c;d\n1.234;01/02/24;3-Feb-75;2024-01-31 23:00:00+01:00\n-999;;;\n")
    table = read(path, decimal=",", date_order="dmy", null_values=[-999])
    assert table.frame.selectExpr("a", "b", "c", "unix_seconds(d)").collect() == [
        (1234, dt.date(2024, 2, 1), dt.date(1975, 2, 3), 1706738400),
        (None, None, None, None),
    ]


def test_a_date_that_does_not_exist_is_an_error(read, write):
    with pytest.raises(DataError, match="'d' holds '31/02/2024'"), explained():
        rows(read(write("d\n31/02/2024\n")))


def test_scoring_parses_by_the_model_and_keeps_the_rest(read, write):
    needs = Needs(
        typed={"grade": "text", "n": "number", "hour": "number", "absent": "date"},
        special_words=lambda column: ["不明", "NA"] if column == "hour" else [],
    )
    path = write('grade,n,hour,id,zip,note,day\n1,007,"1,5",9,01234,NA,2021/6/1\n2,,NA,8,1,"a ",2021/6/2\n')
    table = read(path, needs)
    assert rows(table) == [
        ("1", 7, "1.5", 9, "01234", "NA", "2021/6/1"),
        ("2", None, "NA", 8, "1", "a ", "2021/6/2"),
    ]
    assert table.numbers_with_words == {"hour"}


def test_a_filter_compares_parsed_values(read, write):
    path = write("day,n\n2021/6/1,1\n2021/10/2,2\n")
    assert rows(read(path, Needs(), filter="day >= '2021-07-01'")) == [(dt.date(2021, 10, 2), 2)]
    with pytest.raises(SettingsError, match=r"input\.filter = 'dya > 1'.*dya"):
        read(path, filter="dya > 1")


@pytest.mark.portable
@pytest.mark.parametrize("field", ["x\ny", "x\ny,z\n", 'x\ny,"z"'])
def test_a_quoted_line_break_far_down(read, write, large, field):
    path = write(as_csv({"a": range(21), "b": [*range(20), field]}))
    assert rows(read(path, Needs()))[19:] == [(19, "19"), (20, field)]


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (b"20,oops\n", r"column 'b'.*'oops'"),
        pytest.param(b"20,1,2\n", "1 row without the 2 fields.*'20,1,2'", marks=pytest.mark.portable),
        (b"20\n21,1\n", "1 row without the 2 fields.*'20'"),
        pytest.param(b"20,\xe9\n", r"is not utf-8.*input\.encoding", marks=pytest.mark.portable),
    ],
)
def test_a_fault_in_the_last_rows_is_found(read, write, large, end, message):
    with pytest.raises(DataError, match=message):
        read(write(f"a,b\n{FILLER}".encode() + end))


@pytest.mark.parametrize(("end", "message"), [("2,y", "never closes"), ('2,"y"', "not closed where it ends")])
def test_an_open_quote_does_not_swallow_rows(read, write, end, message):
    with pytest.raises(DataError, match=message):
        read(write(f'a,b\n1,"x\n{end}\n'))


def test_a_replacement_character_in_a_sound_file_is_text(read, write):
    assert rows(read(write("a\n\ufffd\n"))) == [("\ufffd",)]


def test_utf16_is_not_guessed(read, write):
    with pytest.raises(DataError, match=r"is not utf-8.*input\.encoding"):
        read(write(CLEAN.encode("utf-16")))


@pytest.mark.portable
def test_microsofts_cp932(spark, read, write, conf):
    path = write("名\n①髙～\n".encode("cp932"))
    if not spark.version.startswith("3."):
        is_serverless = os.environ.get("TEST_SPARK_CONNECT")
        if not is_serverless:
            conf("spark.sql.legacy.javaCharsets", "false")
        with pytest.raises(SettingsError, match=r"spark\.sql\.legacy\.javaCharsets=true"), explained():
            rows(read(path, encoding="cp932"))
        if is_serverless:
            return
        conf("spark.sql.legacy.javaCharsets", "true")
    assert rows(read(path, encoding="cp932")) == [("①髙～",)]


@pytest.mark.portable
def test_a_folder_with_titles_partitions_and_split_files(read, write, conf, tmp_path):
    conf("spark.sql.files.maxPartitionBytes", "50")
    write(f"March\na,b\n{FILLER}", "in/shop=01/1.csv")
    write("April\n\na,b\n20,20\n", "in/shop=02/1.csv")
    write("", "in/shop=02/2.csv")
    write("not data", "in/_SUCCESS")
    expected = [(number, number, "01") for number in range(20)] + [(20, 20, "02")]
    assert sorted(rows(read(tmp_path / "in", skip_rows=1, filter="a > 0"))) == expected[1:]


def test_files_whose_columns_differ_in_order_are_refused(read, write, tmp_path):
    write("a,b\n1,2\n", "1.csv")
    write("a,b\n3,4\n", "2.csv")
    write("b,a\n6,5\n", "3.csv")
    assert sorted(rows(read(tmp_path / "[12].csv"))) == [(1, 2), (3, 4)]
    with pytest.raises(DataError, match=r"1\.csv and .*3\.csv do not have the same columns"):
        read(tmp_path)


def test_files_without_data(read, write, tmp_path):
    assert rows(read(write("a,b\n"))) == []
    with pytest.raises(DataError, match="is empty"):
        read(write(""))
    with pytest.raises(DataError, match="Spark ignores names"):
        read(write("a\n1\n", "_hidden.csv"))
    with pytest.raises(DataError, match="does not exist"):
        read(tmp_path / "absent.csv")
    with pytest.raises(SettingsError, match=r"input\.types names 'amont'.*'amount'"):
        read(write("amount\n1\n"), types={"amont": "text"})
