import csv
import json

import pytest

from woe_spark.engines.spark.sql_text import literal_frame
from woe_spark.errors import SettingsError
from woe_spark.io.catalog import check_table, files_behind, table_location, write_table
from woe_spark.io.write_spark import write_files, writer
from woe_spark.locations import for_spark
from woe_spark.settings import OutputSettings
from woe_spark.storage.folder import refuse_overlap

TEXTS = ["  padded ", 'say "hi", twice', "two\nlines", "back\\slash\\", "007", "東京", "#hash"]


@pytest.fixture
def database(spark, tmp_path):
    spark.sql(f"CREATE DATABASE written LOCATION '{tmp_path}/written'")
    yield "written"
    spark.sql("DROP DATABASE written CASCADE")


def days(spark, value, *numbers):
    return literal_frame(spark, [{"day": day, "value": value} for day in numbers], "day: int, value: string")


def failing(frame):
    return frame.where("raise_error(concat('broken ', day)) IS NULL")


def rows(frame):
    return sorted((row.day, row.value) for row in frame.collect())


@pytest.mark.portable
@pytest.mark.parametrize("format", ["csv", "json"])
def test_text_output_keeps_its_values(spark, tmp_path, format):
    frame = literal_frame(spark, [{"text": text} for text in TEXTS], "text: string").selectExpr(
        "text", "0.1D + 0.2D AS number", "TIMESTAMP '2024-01-31 01:02:03.456789' AS at", "int(NULL) AS gap"
    )
    folder = tmp_path / "a b%20#[東京]"
    assert write_files(frame, str(folder), OutputSettings(format=format)) == len(TEXTS)
    with next(folder.glob("part-*")).open(newline="", encoding="utf-8") as file:
        written = list(csv.DictReader(file) if format == "csv" else map(json.loads, file))
    assert [row["text"] for row in written] == TEXTS
    assert float(written[0]["number"]) == 0.1 + 0.2
    assert written[0]["at"].startswith("2024-01-31T01:02:03.456789")
    assert not written[0]["gap"]


def test_an_empty_table_keeps_its_columns(spark, tmp_path):
    assert write_files(days(spark, ""), str(tmp_path / "out"), OutputSettings()) == 0
    assert spark.read.parquet(for_spark(tmp_path / "out")).columns == ["day", "value"]


def test_what_cannot_be_written_is_explained(spark, tmp_path):
    frame = spark.range(1).selectExpr("id", "array(1) AS several")
    with pytest.raises(SettingsError, match=r"as csv.*several"):
        write_files(frame, str(tmp_path / "out"), OutputSettings(format="csv"))


@pytest.mark.portable
@pytest.mark.parametrize(("partition_by", "kept"), [((), []), (("day",), [(1, "old")])])
def test_a_catalog_table_survives_a_failed_run(spark, database, partition_by, kept):
    name = f"{database}.scored"
    output = OutputSettings(table=name, partition_by=partition_by)
    write_table(days(spark, "old", 1, 2), output)
    with pytest.raises(Exception, match="broken"):
        write_table(failing(days(spark, "bad", 2)), output)
    assert rows(spark.table(name)) == [(1, "old"), (2, "old")]

    check_table(spark, output)
    assert write_table(days(spark, "new", 2, 3), output) == 2
    assert rows(spark.table(name)) == [*kept, (2, "new"), (3, "new")]
    listed = spark.sql(f"SHOW TABLES IN {database}").where("NOT isTemporary")
    assert [row.tableName for row in listed.collect()] == ["scored"]


def test_other_tables_and_inputs_are_not_replaced(spark):
    days(spark, "mine", 1).write.saveAsTable("precious")
    with pytest.raises(SettingsError, match="did not write the table precious"):
        check_table(spark, OutputSettings(table="precious"))

    location = table_location(spark, "precious")
    with pytest.raises(SettingsError, match="contains the input"):
        refuse_overlap(location, files_behind(spark.sql("SELECT day FROM precious"), None))
    with pytest.raises(SettingsError, match="lies inside the input"):
        refuse_overlap(f"{location}/new", files_behind(spark.table("precious"), "precious"))


def test_a_catalog_chooses_its_own_format(spark):
    spark.conf.set("spark.sql.sources.default", "orc")
    try:
        for settings, provider in [({}, "orc"), ({"format": "parquet"}, "parquet")]:
            writer(spark.range(1), OutputSettings(table="own", **settings)).saveAsTable("own")
            assert f"USING {provider}" in spark.sql("SHOW CREATE TABLE own").first()[0]
            spark.sql("DROP TABLE own")
    finally:
        spark.conf.unset("spark.sql.sources.default")
