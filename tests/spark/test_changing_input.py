"""Jobs that read a table twice get the same rows both times, or refuse."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

import woe_spark as ws
from woe_spark.api import samples
from woe_spark.engines.local import frame_table

KEYS = {"keys": ["id"]}


def loans(seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=2_000).round(2)
    bad = (random.random(2_000) < 1 / (1 + np.exp(1 - x))).astype(int)
    return pd.DataFrame({"id": np.arange(2_000), "x": x, "bad": bad})


@pytest.fixture
def between_scans(monkeypatch):
    """Takes what to do once the first scan of `run` is over."""

    def install(change):
        bin_counts = samples.bin_counts

        def after_counting(*arguments):
            change()
            return bin_counts(*arguments)

        monkeypatch.setattr(samples, "bin_counts", after_counting)

    return install


@pytest.mark.portable
def test_a_clock_column_is_refused_by_name_unless_keys_make_it_harmless(spark):
    frame = spark.createDataFrame(loans()).withColumn("loaded", F.current_timestamp())
    with pytest.raises(ws.DataError, match=r"values of 'loaded' change each time.* Set split\.keys"):
        ws.run(frame, "bad", exclude=["id", "loaded"])
    with pytest.raises(ws.DataError, match=r"values of 'loaded' change each time.* Set keys"):
        ws.split(frame, target="bad")
    found = ws.run(frame, "bad", exclude=["loaded"], split=KEYS)
    assert found.metrics["holdout"]["gini"] == ws.run(loans(), "bad", split=KEYS).metrics["holdout"]["gini"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"x": loans(1).x}, "the values of 'x' are not the same"),
        ({"bad": loans().bad.to_numpy()[::-1]}, "its rows or their target are not the same"),
        ({"id": loans().id + 1}, "its rows or their target are not the same"),
    ],
)
def test_rows_that_change_between_the_scans_are_refused(monkeypatch, changes, cause):
    pack = samples.Samples.pack

    def pack_other_rows(scans, *arguments):
        scans.table = frame_table(loans().assign(**changes))
        return pack(scans, *arguments)

    monkeypatch.setattr(samples.Samples, "pack", pack_other_rows)
    with pytest.raises(ws.DataError, match=f"changed between the two scans: {cause}"):
        ws.run(loans(), "bad", split=KEYS)


def test_a_file_replaced_between_the_scans_is_refused(spark, tmp_path, between_scans):
    path = tmp_path / "loans.parquet"
    loans().to_parquet(path)
    between_scans(lambda: loans(1).to_parquet(path))
    with pytest.raises(ws.DataError, match=r"changed between the two scans|replaced during the job"):
        ws.run(path, "bad", split=KEYS)


@pytest.mark.portable
def test_a_file_deleted_between_the_scans_is_named(spark, tmp_path, between_scans):
    (folder := tmp_path / "loans").mkdir()
    loans().to_parquet(folder / "part.parquet")
    between_scans(lambda: shutil.rmtree(folder))
    with pytest.raises(ws.DataError, match=r"file .*part\.parquet was deleted or replaced"):
        ws.run(folder, "bad", split=KEYS)


def test_a_stream_is_scored_but_not_fitted_on(spark, tmp_path):
    (folder := tmp_path / "in").mkdir()
    loans().to_parquet(folder / "part.parquet")
    stream = spark.readStream.schema("id long, x double, bad long").parquet(str(folder))
    card = ws.run(loans(), "bad", split=KEYS).card
    for job in (lambda: ws.fit(stream, "bad"), lambda: ws.monitor(stream, card)):
        with pytest.raises(ws.DataError, match="a streaming DataFrame has no end"):
            job()

    writer = card.score(card.model.transform(stream)).writeStream.trigger(availableNow=True)
    writer.start(str(tmp_path / "out"), checkpointLocation=str(tmp_path / "checkpoint")).awaitTermination()
    scored = spark.read.parquet(str(tmp_path / "out")).orderBy("id").toPandas()
    assert scored.score.tolist() == card.score(loans()).score.tolist()
    assert scored.x_woe.tolist() == card.model.transform(loans()).x_woe.tolist()


def test_a_label_that_only_the_holdout_has_is_listed():
    rows = loans().astype({"bad": str})
    rows.loc[ws.split(rows, keys=["id"])[1].index[0], "bad"] = "pending"
    with pytest.raises(ws.DataError, match="has the labels '0', '1', 'pending'"):
        ws.run(rows, "bad", split=KEYS)
