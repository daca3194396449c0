"""JDBC against Derby, which comes with Spark, and against PostgreSQL where there is a server."""

import os
import uuid

import pytest

from tests.platforms import test_jdbc
from woe_spark.engines.spark.sql_text import literal_frame
from woe_spark.errors import DataError
from woe_spark.io import database
from woe_spark.io.database import read_jdbc
from woe_spark.settings import InputSettings, OutputSettings

pytestmark = pytest.mark.skipif(bool(os.environ.get("TEST_SPARK_CONNECT")), reason="it needs Spark's JVM")
POSTGRES = pytest.param("postgres", marks=test_jdbc.pytestmark)
# Clocks in New York skip this hour.
SKIPPED = "2024-03-10 02:30:00"


@pytest.fixture
def output(request, spark, tmp_path, monkeypatch):
    """A new table in the database that the test names, by default Derby."""
    if getattr(request, "param", "derby") == "postgres":
        monkeypatch.setenv("LOANS_PASSWORD", test_jdbc.SERVER.password or "")
        options = test_jdbc.OPTIONS
    else:
        spark._jvm.System.setProperty("derby.stream.error.file", str(tmp_path / "derby.log"))
        options = {"url": "jdbc:derby:memory:tests;create=true"}
    output = OutputSettings(format="jdbc", table=f"t{uuid.uuid4().hex}", options=options)
    yield output
    execute(spark, output, f"DROP TABLE {output.table}")


@pytest.fixture
def jvm_in_new_york(spark):
    zones = spark._jvm.java.util.TimeZone
    before = zones.getDefault()
    zones.setDefault(zones.getTimeZone("America/New_York"))
    yield
    zones.setDefault(before)


def execute(spark, output, statement):
    with database._connected(spark, output) as connection:
        connection.execute(statement)


def read(spark, output, query=None, **options):
    source = {"query": query} if query else {"table": output.table}
    return read_jdbc(spark, InputSettings(**source, options=output.options | options))


def texts(frame, column):
    return sorted((row[0] for row in frame.selectExpr(f"string(`{column}`)").collect()), key=str)


def times(spark, *values):
    frame = literal_frame(spark, [{"when": value} for value in values], "when: string")
    return frame.selectExpr("CAST(`when` AS timestamp_ntz) AS `when`")


@pytest.mark.portable
@pytest.mark.parametrize("output", ["derby", POSTGRES], indirect=True)
def test_times_without_a_zone_are_written_and_read_as_they_are(spark, output, jvm_in_new_york):
    values = ["2024-01-31 23:00:00.123456", "2024-07-01 01:00:00", None]
    database.write_table(times(spark, *values), output)
    as_stored = read(spark, output, f'SELECT CAST("when" AS VARCHAR(30)) AS "text" FROM {output.table}')
    assert [text and text.removesuffix(".0") for text in texts(as_stored, "text")] == values
    frame = read(spark, output, partitionColumn="when", numPartitions="2")
    assert frame.dtypes == [("when", "timestamp_ntz")]
    assert texts(frame, "when") == values
    assert frame.rdd.getNumPartitions() == 2
    assert frame.where("`when` > '2024-07-01 00:59:59'").count() == 1
    assert read(spark, output, preferTimestampNTZ="false").dtypes == [("when", "timestamp")]


@pytest.mark.portable
@pytest.mark.parametrize("output", [POSTGRES], indirect=True)
def test_postgres_keeps_skipped_times_zones_and_infinity(spark, output, jvm_in_new_york):
    database.write_table(times(spark, SKIPPED), output)
    more = """'infinity'::timestamp AS "end", '1970-01-01 09:00:01+09'::timestamptz AS instant"""
    frame = read(spark, output, f"SELECT *, {more} FROM {output.table}")
    [row] = frame.selectExpr("string(`when`)", "year(`end`)", "unix_seconds(instant)").collect()
    assert tuple(row) == (SKIPPED, 9999, 1)


def test_a_time_that_jdbc_would_change_is_refused(spark, output, jvm_in_new_york):
    database.write_table(times(spark, None), output)
    with pytest.raises(DataError, match="'when' holds a time that the JVM's zone skips"):
        database.write_table(times(spark, SKIPPED), output)


def regions(spark, value, *names):
    rows = [{"region": name, "value": value} for name in names]
    return literal_frame(spark, rows, "region: string, value: int")


@pytest.mark.portable
@pytest.mark.parametrize("output", ["derby", POSTGRES], indirect=True)
def test_partitions_of_text_are_replaced(spark, output):
    output = output.model_copy(update={"partition_by": ("region",)})
    database.write_table(regions(spark, 1, "north", "south", None), output)
    assert database.write_table(regions(spark, 2, "south", None), output) == 2
    found = sorted(map(tuple, read(spark, output).collect()), key=str)
    assert found == [("north", 1), ("south", 2), (None, 2)]


def test_rows_that_a_task_sent_twice_are_not_published(spark, output, monkeypatch):
    assert database.write_table(regions(spark, 1, "north", "north"), output) == 2
    append = database._Connection.append
    monkeypatch.setattr(database._Connection, "append", lambda *given: [append(*given), append(*given)])
    with pytest.raises(DataError, match="received 2 rows for 1"):
        database.write_table(regions(spark, 2, "south"), output)
    assert texts(read(spark, output), "region") == ["north", "north"]


@pytest.mark.parametrize("output", [POSTGRES], indirect=True)
def test_a_table_keeps_its_grants(spark, output):
    database.write_table(regions(spark, 1, "north"), output)
    execute(spark, output, f"GRANT SELECT ON {output.table} TO PUBLIC")
    database.write_table(regions(spark, 2, "south"), output)
    granted = read(spark, output, f"SELECT has_table_privilege('public', '{output.table}', 'SELECT')")
    assert granted.first()[0]
