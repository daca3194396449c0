"""Spark reads the same tables as the local engine, and the sources that only it can reach."""

import datetime as dt
import gzip
from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from pyspark.sql.pandas.types import from_arrow_schema

from tests.io.tables import as_csv, rows
from tests.spellings import SETTLED, SPELLINGS
from woe_spark.engines.spark.expressions import TextParser
from woe_spark.engines.spark.sql_text import text_literal
from woe_spark.errors import DataError, SettingsError
from woe_spark.io.spark_read import SparkReader
from woe_spark.values.reading import Reading
from woe_spark.values.text_types import ColumnUses

pytestmark = pytest.mark.portable

FILLER = "".join(f"{number},{number}\n" for number in range(20))
NOON = dt.datetime(2024, 1, 31, 12)


@pytest.fixture
def alike(read, spark, conf):
    """Checks that both engines give a source the same columns, types and rows, and returns Spark's table."""
    conf("spark.sql.session.timeZone", "UTC")

    def comparable(row):
        # Spark hands back a moment in the machine's zone, without saying so.
        return repr([value.timestamp() if isinstance(value, dt.datetime) else value for value in row])

    def alike(*arguments, **settings):
        local = read(*arguments, **settings)
        table = read(*arguments, spark=spark, **settings)
        expected = from_arrow_schema(local.schema, prefer_timestamp_ntz=True)
        assert table.frame.schema.simpleString() == expected.simpleString()
        assert sorted(map(comparable, rows(table))) == sorted(map(comparable, rows(local)))
        return table

    return alike


def test_text_files(alike, write, large):
    alike(write(as_csv({name: cells for name, (cells, _) in SPELLINGS.items()})))
    alike(write("名,n\n①髙～,1\n".encode("cp932")), encoding="cp932")
    alike(write('{"z": 1, "tags": ["a"]}\n' * 3 + '{"z": "NA"}\n', "t.jsonl"), filter="z IS NULL")


def test_a_fault_that_a_task_finds_is_a_short_error(spark, read, write, large):
    with pytest.raises(DataError, match=r"^[^\n]*a row without the 2 fields.*'20,1,2'"):
        read(write(f"a,b\n{FILLER * 20}20,1,2\n{FILLER * 20}"), spark=spark)


def test_spark_hands_over_files_that_an_executor_cannot_open(
    alike, write, large, conf, monkeypatch, tmp_path
):
    monkeypatch.setattr(SparkReader, "_needs_bytes", lambda reader, rows: True)
    conf("spark.sql.files.maxPartitionBytes", "50")
    write(f"\ufeffMarch\r\na,b\r\n{FILLER}", "a b/shop=01/1.csv")
    write(gzip.compress(b"April\n\na,b\n20,20"), "a b/shop=02/1.csv.gz")
    assert alike(tmp_path / "a b", skip_rows=1).pieces is None
    alike(write(f'a,b\n{FILLER}20,"{FILLER}"\n'), ColumnUses())
    alike(write(f"a,b\n{FILLER}".encode("utf-16")), encoding="utf-16")


def test_parquet_has_sparks_types(alike, read, spark, tmp_path):
    columns = {
        "small": pa.array([200], pa.uint8()),
        "huge": pa.array([2**63], pa.uint64()),
        "level": pa.array(["a"]).dictionary_encode(),
        "text": pa.array(["a"], pa.large_string()),
        "zoned": pa.array([NOON], pa.timestamp("ms", "Asia/Tokyo")),
        "local": pa.array([NOON]),
        "cents": pa.array([Decimal("0.25")]),
        "tags": pa.array([[1]], pa.large_list(pa.int32())),
    }
    for folder in (
        "year=2025/rate=0.5/day=2025-03-01/code=007",
        "year=7/rate=2/day=2025-03-02/code=%E6%9D%B1",
    ):
        (tmp_path / folder).mkdir(parents=True)
        pq.write_table(pa.table(columns), tmp_path / folder / "part.parquet")
        columns["later"] = pa.array([1])
    assert alike(tmp_path).plain_parquet
    assert alike(tmp_path, partition="year=7").plain_parquet
    (tmp_path / "_temporary").mkdir()
    pq.write_table(pa.table(columns), tmp_path / "_temporary/part.parquet")
    assert read(tmp_path / "*/*", spark=spark).frame.count() == 2
    assert alike(tmp_path, partition="small=200", filter="day > '2025-03-01'").filters


@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_files_that_spark_wrote(spark, alike, tmp_path, format):
    times = ["TIMESTAMP '2024-01-31 12:00:00' AS zoned", "TIMESTAMP_NTZ '2024-01-31 12:00:00' AS local"]
    spark.range(2).selectExpr("id", "'a' AS text", *times).write.format(format).save(str(tmp_path / "t"))
    alike(tmp_path / "t")


def test_declared_types_and_files_that_disagree(alike, tmp_path):
    doubles = [7.0, 1e7, 1.5e-4, float("inf"), None]
    table = pa.table({"a": doubles, "b": doubles, "at": [NOON] * 5, "c": ["1,5", "NA", " 2", "?", None]})
    pq.write_table(table, tmp_path / "1.parquet")
    uses = ColumnUses(special_words=lambda column: ["?"])
    alike(tmp_path, uses, types={"a": "text", "b": "number", "at": "text", "c": "number"})
    pq.write_table(pa.table({"a": [1]}), tmp_path / "2.parquet")
    assert alike(tmp_path).pieces


def test_tables_and_queries(spark, read):
    spark.range(3).createOrReplaceTempView("read_me")
    assert rows(read(spark=spark, table="read_me", filter="id > 1")) == [(2,)]
    query = "SELECT id, date_add(DATE'2025-03-01', int(id)) AS day FROM read_me"
    assert rows(read(spark=spark, query=query, partition="day=2025-03-02")) == [(1, dt.date(2025, 3, 2))]
    with pytest.raises(SettingsError, match=r"input\.table = 'absent'.*cannot be found"):
        read(spark=spark, table="absent")
    with pytest.raises(SettingsError, match=r"input\.query.*Syntax error"):
        read(spark=spark, query="SELEC 1")
    with pytest.raises(SettingsError, match=r"input\.filter = 'dya > 1'.*dya"):
        read(spark=spark, table="read_me", filter="dya > 1")


def test_any_other_source_and_option(spark, read, write):
    assert rows(read(write("a;b"), spark=spark, format="text", options={"lineSep": ";"})) == [("a",), ("b",)]
    path = write('{"a": 1} // one', "t.json")
    assert rows(read(path, spark=spark, options={"allowComments": True})) == [(1,)]
    with pytest.raises(DataError, match="needs a reader for 'parket'"):
        read(write("a"), spark=spark, format="parket")


def test_without_a_survey_spark_settles_and_refuses_what_arrow_does(spark, conf):
    conf("spark.sql.session.timeZone", "America/New_York")
    values = []
    for cell, kind, reading, _ in SETTLED:
        parser = TextParser(kind, Reading(**reading))
        value = f"try_cast({parser.respelled(text_literal(cell))} AS {parser.spark_type})"
        values.append(value)
        if kind == "timestamp":
            values[-1] = f"convert_timezone('America/New_York', 'UTC', CAST({value} AS timestamp_ntz))"
    assert list(spark.range(1).selectExpr(*values).first()) == [value for *_, value in SETTLED]
