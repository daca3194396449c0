"""Spark gives the very bits that the local engine gives, however the rows are divided."""

import gc

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import StorageLevel
from pyspark.sql import functions as F

from tests.features.generated import assert_cdnow, built, cdnow, history, tables
from woe_spark.engines.history import with_history
from woe_spark.engines.spark.table import SparkTable
from woe_spark.features import join
from woe_spark.features.coverage import measure_coverage


def stored(spark, rows, path):
    pq.write_table(rows, path, row_group_size=1_000 if len(rows) < 10_000 else None)
    return SparkTable(spark.read.parquet(str(path)), plain_parquet=True)


def test_both_engines_agree_on_any_partitioning(spark, tmp_path, monkeypatch):
    cases, events = tables(seed=6)
    cases = cases.append_column("a.list", [[[number] for number in range(len(cases))]])
    cases = cases.append_column("zoned", cases["as_of"].cast(pa.timestamp("us", "UTC")))
    cases = cases.append_column("text", cases["account"].cast(pa.string()))
    definition = history(delay="5d", windows=["1m", "all"])
    expected = built(cases, events, definition)
    monkeypatch.setattr(join, "BUCKET_ROWS", 1_000)
    scattered = SparkTable(stored(spark, events, tmp_path / "events").frame.repartition(3))
    table, _ = with_history(stored(spark, cases, tmp_path / "cases"), scattered, definition)

    found = table.frame.withColumn("zoned", F.expr("unix_micros(zoned)")).collect()
    for row, wanted in zip(sorted(found), expected.to_pylist(), strict=True):
        assert row.asDict() == wanted | {"zoned": wanted["zoned"].timestamp() * 10**6}

    rescanned = measure_coverage(history(as_of="began_all"), table, scattered, is_lookup=False)
    assert rescanned.cases == len(cases)

    cached = table.built.rows.frame
    assert cached.storageLevel != StorageLevel.NONE
    del table
    gc.collect()
    assert cached.storageLevel == StorageLevel.NONE


def test_cdnow(spark, data, tmp_path):
    cases, purchases, definition = cdnow(data / "CDNOW_master.txt")
    table, _ = with_history(
        stored(spark, cases, tmp_path / "cases"),
        stored(spark, purchases, tmp_path / "purchases"),
        definition,
        False,
    )
    assert_cdnow(pa.Table.from_pylist([row.asDict() for row in table.frame.collect()]))
