import datetime as dt

import openpyxl
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from woe_spark.errors import DataError, SettingsError
from woe_spark.values.needs import Needs


def rows(table):
    return [tuple(row) for row in table.frame.collect()]


@pytest.mark.portable
@pytest.mark.parametrize(("extension", "save"), [("parquet", pq.write_table), ("orc", pa.orc.write_table)])
def test_a_column_of_only_some_files_is_kept(read, tmp_path, extension, save):
    save(pa.table({"a": [1]}), tmp_path / f"1.{extension}")
    save(pa.table({"b": ["x"], "a": [2]}), tmp_path / f"2.{extension}")
    table = read(tmp_path)
    assert sorted(table.frame.select("a", "b").collect()) == [(1, None), (2, "x")]
    assert table.plain_parquet == (extension == "parquet")
    save(pa.table({"a": ["x"]}), tmp_path / f"3.{extension}")
    with pytest.raises(DataError, match="different types"):
        read(tmp_path)


def test_parquet_is_plain_only_while_untouched(read, tmp_path):
    path = tmp_path / "t [1].parquet"
    pq.write_table(pa.table({"code": [7], "amount": ["1,5"], "note": ["NA"]}), path)
    assert not read(path, filter="code > 1").plain_parquet
    assert not read(path, options={"datetimeRebaseMode": "LEGACY"}).plain_parquet
    table = read(path, types={"code": "text", "amount": "number"})
    assert (rows(table), table.plain_parquet) == ([("7", 1.5, "NA")], False)


@pytest.mark.portable
def test_tables_and_queries(spark, read):
    spark.range(3).createOrReplaceTempView("read_me")
    assert rows(read(table="read_me", filter="id > 1")) == [(2,)]
    assert rows(read(query="SELECT max(id) FROM read_me")) == [(2,)]
    with pytest.raises(SettingsError, match=r"input\.table = 'absent'.*cannot be found"):
        read(table="absent")
    with pytest.raises(SettingsError, match=r"input\.query.*Syntax error"):
        read(query="SELEC 1")


def test_any_other_spark_source(read, write):
    assert rows(read(write("a;b"), format="text", options={"lineSep": ";"})) == [("a",), ("b",)]


def test_mistakes(read, write):
    with pytest.raises(SettingsError, match="No input is set"):
        read()
    with pytest.raises(DataError, match="needs a reader for 'parket'"):
        read(write("a"), format="parket")
    with pytest.raises(DataError, match=r"damaged or not parquet.*input\.format"):
        read(write("a,b\n1,2\n", "export"))


@pytest.mark.portable
def test_json_lines(read, write):
    path = write(
        '{"z": 1, "day": "2024-01-31", "grade": 1, "tags": ["a"]}\n\n{"z": "NA", "grade": 1.5}\n', "t.jsonl"
    )
    table = read(path, Needs(typed={"grade": "text"}, learns_from=lambda column: True))
    assert table.frame.columns == ["z", "day", "grade", "tags"]
    assert rows(table) == [(1, dt.date(2024, 1, 31), "1", ["a"]), (None, None, "1.5", None)]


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
