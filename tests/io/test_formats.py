import datetime as dt
import sys

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from tests.io.tables import rows
from woe_spark.errors import DataError, NeedsSpark, SettingsError
from woe_spark.io import typed_files
from woe_spark.io.read import input_bytes, why_spark
from woe_spark.settings import InputSettings
from woe_spark.values.text_types import ColumnUses


@pytest.mark.parametrize(("extension", "save"), [("parquet", pq.write_table), ("orc", pa.orc.write_table)])
def test_a_column_of_only_some_files_is_kept(read, tmp_path, extension, save):
    save(pa.table({"a": [1]}), tmp_path / f"1.{extension}")
    save(pa.table({"b": ["x"], "a": [2]}), tmp_path / f"2.{extension}")
    table = read(tmp_path)
    assert rows(table) == [(1, None), (2, "x")]
    save(pa.table({"a": ["x"]}), tmp_path / f"3.{extension}")
    with pytest.raises(DataError, match="different types"):
        read(tmp_path)


def test_declared_types_convert_what_is_stored(read, tmp_path):
    path = tmp_path / "t [1].parquet"
    pq.write_table(pa.table({"code": [7], "rate": [7.0], "amount": ["1,5"], "note": ["NA"]}), path)
    table = read(path, types={"code": "text", "rate": "text", "amount": "number"})
    assert rows(table) == [("7", "7.0", 1.5, "NA")]


def test_nanoseconds_are_not_dropped(read, tmp_path):
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"at": pa.array([1000], pa.timestamp("ns"))}), path)
    assert rows(read(path)) == [(dt.datetime(1970, 1, 1, microsecond=1),)]
    pq.write_table(pa.table({"at": pa.array([1001], pa.timestamp("ns"))}), path)
    with pytest.raises(DataError, match="Write microseconds"):
        rows(read(path))


@pytest.mark.parametrize("note", ["legacyDateTime", "legacyINT96"])
def test_early_dates_in_the_calendar_of_spark_2_are_left_to_spark(read, tmp_path, note):
    table = pa.table({"at": [dt.datetime(1, 1, 1)]}, metadata={f"org.apache.spark.{note}": ""})
    pq.write_table(table, tmp_path / "t.parquet")
    with pytest.raises(NeedsSpark, match="calendar of Spark 2"):
        rows(read(tmp_path))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"table": "risk.loans"}, "catalog table"),
        ({"query": "SELECT 1"}, "a query"),
        ({"format": "jdbc", "table": "loans"}, "a database"),
        ({"path": "hdfs:///loans"}, "on hdfs"),
        ({"format": "avro"}, "format is 'avro'"),
        ({"format": "parquet", "options": {"mergeSchema": "false"}}, "input.options"),
    ],
)
def test_what_only_spark_reads_is_named(read, write, settings, reason):
    if settings.get("format") in ("avro", "parquet"):
        settings = {"path": write("rows"), **settings}
    assert reason in why_spark(InputSettings.parse(settings))
    with pytest.raises(NeedsSpark, match=reason):
        read(**settings)


def test_the_size_is_that_of_the_partition(write, tmp_path):
    write("a\n1\n", "day=1/t.csv")
    write("a\n1\n2\n", "day=2/t.csv")
    settings = InputSettings.parse({"path": tmp_path, "partition": "day=2"})
    assert (why_spark(settings), input_bytes(settings)) == (None, 6)


@pytest.mark.parametrize("batch_values", [1, 3, 6], ids=["one row", "two rows", "all three rows"])
@pytest.mark.parametrize(
    ("name", "writer"), [("t.sas7bdat", "write_sas7bdat"), ("t.xpt", "write_xport"), ("t.dta", "write_dta")]
)
def test_sas_and_stata(read, tmp_path, monkeypatch, name, writer, batch_values):
    pyreadstat = pytest.importorskip("pyreadstat")
    if not hasattr(pyreadstat, writer):
        pytest.skip("this pyreadstat cannot write such a file")
    monkeypatch.setattr(typed_files, "_SAS_FIRST_ROWS", 1)
    monkeypatch.setattr(typed_files, "_SAS_BATCH_VALUES", batch_values)
    day = dt.date(2024, 1, 31)
    frame = pd.DataFrame({"debt": [1.5, None, 3], "job": ["a", "", "ç"], "day": [None, None, day]})
    getattr(pyreadstat, writer)(frame, tmp_path / name)
    assert rows(read(tmp_path / name)) == [(1.5, "a", None), (None, None, None), (3, "ç", day)]


def test_sas_mistakes(read, write, monkeypatch):
    pytest.importorskip("pyreadstat")
    with pytest.raises(DataError, match=r"cannot be read as \.sas7bdat"):
        read(write("a,b\n" * 100, "t.sas7bdat"))
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(SettingsError, match=r'pip install "\.\[sas\]"'):
        read(write("rows", "t.dta"))


def test_mistakes(read, write):
    with pytest.raises(SettingsError, match="No input is set"):
        read()
    with pytest.raises(DataError, match=r"damaged or not parquet.*input\.format"):
        read(write("a,b\n1,2\n", "export"))
    with pytest.raises(SettingsError, match=r"names of its own.*features\.include"):
        read(write('{"a": 1, "b": 2}', "t.json"), columns=["a"])
    with pytest.raises(SettingsError, match=r"takes no input\.options"):
        read(write("rows", "t.xlsx"), options={"header": False})


def test_json_lines(read, write):
    path = write(
        '{"z": 1, "day": "2024-01-31", "grade": 1, "tags": ["a"]}\n\n{"z": "NA", "grade": 1.5}\n', "t.jsonl"
    )
    table = read(path, ColumnUses(typed={"grade": "text"}, learns_from=lambda column: True))
    assert table.names == ["z", "day", "grade", "tags"]
    assert rows(table) == [(1, dt.date(2024, 1, 31), "1", ["a"]), (None, None, "1.5", None)]


def test_json_types_hold_every_part_of_a_large_file(read, write, large):
    first = '{"n": 1, "any": 1, "more": {"b": 1}}\n' * 3
    path = write(
        first + '{"n": 2.5, "any": true, "more": {"a": [null]}, "id": 99999999999999999999}', "t.json"
    )
    assert rows(read(path, ColumnUses()))[2:] == [
        (1.0, "1", {"a": None, "b": 1}, None),
        (2.5, "true", {"a": [None], "b": None}, "99999999999999999999"),
    ]


def test_a_json_array(read, write):
    assert rows(read(write('[\n{"a":\n1},\n{"a": 2}]', "t.json"))) == [(1,), (2,)]


def test_json_mistakes(read, write):
    with pytest.raises(DataError, match=r"'oops' stand among its numbers"):
        read(write('{"a": 1}\n{"a": 2}\n{"a": "oops"}\n', "t.json"))
    with pytest.raises(DataError, match=r"Line 2 .* is not a JSON object"):
        read(write('{"a": 1}\n{"a": \n', "t.json"))


def test_a_workbook(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Loans"],
        [],
        ["code", "amount", "day", "ok"],
        ["007", 1.234, dt.date(2024, 1, 31), True],
        [],
        [120, "5", None, False],
    ]:
        book.active.append(row)
    book.create_sheet("Notes").append(["made by Ann"])
    book.create_sheet("Rates").append(["from", "to"])
    book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(SettingsError, match=r"'Sheet', 'Rates'.*input\.sheet"):
        read(path)
    with pytest.raises(DataError, match=r"input\.skip_rows = 2"):
        read(path, sheet="Sheet")
    assert rows(read(path, sheet="Sheet", skip_rows=2)) == [
        ("007", 1.234, dt.date(2024, 1, 31), True),
        ("120", 5.0, None, False),
    ]


def test_orc_with_a_time_beyond_nanoseconds_is_not_called_damaged(read, tmp_path):
    path = tmp_path / "t.orc"
    pa.orc.write_table(pa.table({"until": [dt.datetime(9999, 12, 31)]}), path)
    with pytest.raises(NeedsSpark, match="after 2261 in 'until'"):
        rows(read(path))
