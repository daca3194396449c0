import datetime as dt
import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_approx_df_equality
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F
from pytest import approx

import woe_spark as ws
from tests.awkward import OVERRIDES, training_rows
from tests.tables import counted, fitted
from woe_spark.engines.spark.table import SparkTable
from woe_spark.storage.fitted import to_bytes


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=30_000)
    return pa.table(
        {
            "x": pa.array(x, mask=rng.random(30_000) < 0.1),
            "shop": np.char.add("S", rng.integers(0, 14_000, 30_000).astype(str)),
            "c": np.char.add("C", rng.zipf(1.5, 30_000).astype(str)),
            "w": rng.integers(0, 3, 30_000),
            "y": pa.array(rng.random(30_000) < x / (x + 4), mask=rng.random(30_000) < 0.01),
        }
    )


def path_taken(caplog):
    return [record.getMessage() for record in caplog.records if "Scanning" in record.getMessage()]


@pytest.mark.portable
def test_any_partitioning_and_either_path_give_the_same_bytes(spark, parquet, table, tmp_path):
    path = parquet(table, row_group_size=7_000)
    rows = spark.read.parquet(path)
    expected = fitted(table, weight="w")
    expected.save_counts(tmp_path / "expected.parquet")
    for source in (path, rows, rows.repartition(5, "c").sortWithinPartitions("x")):
        model = ws.fit(source, target="y", weight="w")
        model.save_counts(tmp_path / "counts.parquet")
        assert to_bytes(model._model) == to_bytes(expected._model)
        assert (tmp_path / "counts.parquet").read_bytes() == (tmp_path / "expected.parquet").read_bytes()


@pytest.mark.portable
def test_every_type_and_awkward_name_is_counted_alike_on_both_paths(spark, parquet):
    path = parquet(training_rows())
    expected = fitted(training_rows(), overrides=OVERRIDES)
    assert ws.fit(path, target="y", overrides=OVERRIDES) == expected
    assert ws.fit(spark.read.parquet(path), target="y", overrides=OVERRIDES) == expected


def test_the_table_is_scanned_once(spark, frame, table):
    seen = spark.sparkContext.accumulator(0)

    def watch(batches):
        for batch in batches:
            seen.add(batch.num_rows)
            yield batch

    rows = frame(table)
    ws.fit(rows.mapInArrow(watch, rows.schema), target="y", exclude=["shop", "c"])
    assert seen.value == len(table)


def test_words_are_known_by_their_first_rows(frame, table, monkeypatch):
    scans = []
    run = SparkTable.run
    monkeypatch.setattr(SparkTable, "run", lambda self, scan: scans.append(scan) or run(self, scan))
    ws.fit(frame(table), target="y")
    assert len(scans) == 1


def test_the_direct_path_is_taken_only_where_it_gives_the_same_rows(spark, tmp_path, caplog):
    caplog.set_level(logging.INFO, "woe_spark")
    rows = pa.table(counted({1: (8, 2), 2: (2, 8)}))
    folder = tmp_path / "a folder 100%"
    for name in ("k=1/a.parquet", "k=2/a.parquet", "k=2/_hidden.parquet", "k=2/.hidden.parquet"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows, folder / name)
    old = [(dt.date(1500, 1, 1 + x), dt.datetime(2024, 1, 1 + x), x) for x in (0, 1)]
    spark.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY")
    try:
        spark.createDataFrame(old, "day date, moment timestamp, y int").write.parquet(str(tmp_path / "old"))
    finally:
        spark.conf.unset("spark.sql.parquet.datetimeRebaseModeInWrite")
    pq.write_table(rows.set_column(0, "x", rows["x"].cast(pa.uint8())), tmp_path / "unsigned.parquet")
    for path, feature, logged in (
        (folder, "x", "direct Parquet path"),
        (folder, "k", "direct Parquet path"),
        (tmp_path / "old", "day", "legacy calendar"),
        (tmp_path / "old", "moment", "legacy calendar"),
        (tmp_path / "unsigned.parquet", "x", "does not hold 'x' in the type"),
    ):
        caplog.clear()
        options = {"target": "y", "include": feature, "binning": {"method": "levels"}}
        model = ws.fit(path, **options)
        assert logged in path_taken(caplog)[0]
        assert model == ws.fit(spark.read.parquet(str(path)), **options)


@pytest.mark.portable
def test_mistakes_in_the_table_are_short_errors(frame):
    rows = frame({"x": [1, 2], "many": [[1], [2]], "w": [1, -1], "y": [0, 1]})
    with pytest.raises(ws.DataError, match=r"^Weight column 'w' holds -1\. .*filter them out\.$"):
        ws.fit(rows, target="y", weight="w")
    with pytest.raises(ws.DataError, match="Did you mean 'y'"):
        ws.fit(rows, target="Y")
    with pytest.raises(ws.DataError, match="'many' cannot be binned"):
        ws.fit(rows, target="y", include=["many"])
    with pytest.raises(ws.DataError, match="has no rows"):
        ws.fit(rows.where("x > 5"), target="y")
    assert ws.fit(rows, target="y").skipped == {"many": "of an unsupported type, array"}


@settings(max_examples=6)
@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=3, max_size=8),
    st.sampled_from([1, 0.01]),
    st.booleans(),
    st.sampled_from([0, 5]),
)
def test_the_mapping_equals_the_models_own_figures(spark, cells, weight, flip_sign, shrinkage):
    rows = counted(enumerate([(300, 2), (1, 0), (0, 3), *cells]))
    model = fitted(
        rows | {"c": [str(x % 3) for x in rows["x"]], "w": [weight] * len(rows["x"])},
        weight="w",
        binning={"flip_sign": flip_sign, "shrinkage": shrinkage},
        overrides={"x": {"cuts": list(range(1, 12))}},
    )
    mapping = model.mapping(spark).toPandas().set_index(["feature", "bin"]).sort_index()
    own = model.bins().set_index(["feature", "bin"]).sort_index()
    assert mapping.index.equals(own.index)
    for name in mapping.columns.drop("kind"):
        assert mapping[name].astype(float).tolist() == approx(own[name].tolist(), abs=1e-12, nan_ok=True)


@pytest.mark.portable
def test_woe_of_a_table_of_counts(spark):
    schema = "feature string, bin string, non_events int, events int"
    counts = spark.createDataFrame([("x", "a", 10, 0), ("x", "b", 10, 10), ("x", "c", 0, 0)], schema)
    expected = [
        ("a", 0.0, None, 2.3514, 1.1757),
        ("b", 0.5, 1.0, -0.6931, 0.3466),
        ("c", None, None, 0.0, 0.0),
    ]
    names = ["bin", "event_rate", "odds", "woe", "iv"]
    assert_approx_df_equality(
        ws.woe(counts).select(*names).orderBy("bin"),
        spark.createDataFrame(expected, names),
        1e-4,
        ignore_nullable=True,
    )
    with pytest.raises(Exception, match="events holds a null, NaN or negative count"):
        ws.woe(counts.withColumn("events", F.lit(-1))).collect()


def test_refresh_keeps_the_bins_and_recounts_them(frame, table):
    model = fitted(table[:20_000], include=["x", "c"])
    refreshed = ws.refresh(frame(table[20_000:]), model)
    assert refreshed.overrides() == model.overrides()
    assert refreshed.bins("x").events.sum() == table[20_000:]["y"].to_pandas().sum()


def test_a_damaged_page_is_an_error_on_the_direct_path_too(spark, parquet, table):
    path = Path(
        parquet(table.select(["x", "y"]), compression=None, use_dictionary=False, write_page_checksum=True)
    )
    damaged = bytearray(path.read_bytes())
    damaged[20_000:28_000] = bytes(8_000)
    path.write_bytes(damaged)
    with pytest.raises(ws.DataError, match=r"The input's file .*\.parquet is damaged"):
        ws.fit(path, target="y")
