"""The local engine on streams, and past the bound on what it holds in memory."""

import threading

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.engines import pieces
from woe_spark.engines.local import LocalTable, frame_table
from woe_spark.engines.pieces import HeldPiece
from woe_spark.errors import DataError

ROWS = pa.Table.from_pandas(loans(rows=3000).drop(columns="on"), preserve_index=False)
STREAMS = {
    "lazy": lambda: pl.from_arrow(ROWS).lazy(),
    "duckdb": lambda: duckdb.from_arrow(ROWS),
    "one-shot": lambda: pa.RecordBatchReader.from_batches(ROWS.schema, iter(ROWS.to_batches(700))),
}


def as_arrow(frame):
    return frame.collect().to_arrow() if isinstance(frame, pl.LazyFrame) else frame


@pytest.fixture(scope="module")
def expected():
    return ws.run(ROWS, "y", split={"keys": "id"})


@pytest.mark.parametrize("kind", STREAMS)
def test_a_stream_gives_the_results_of_its_table(expected, monkeypatch, kind):
    monkeypatch.setattr(pieces, "HELD_BYTES", 5_000)
    stream = STREAMS[kind]
    found = ws.run(stream(), "y", split={"keys": "id"})
    pd.testing.assert_frame_equal(found.model.bins(), expected.model.bins())
    assert found.metrics["holdout"]["auc"] == pytest.approx(expected.metrics["holdout"]["auc"], abs=1e-12)

    scored = found.card.score(stream())
    assert isinstance(scored, pl.LazyFrame if kind == "lazy" else pa.Table)
    assert as_arrow(scored).to_pydict()["score"] == expected.card.score(ROWS).to_pydict()["score"]
    for part, same in zip(ws.split(stream(), keys="id"), ws.split(ROWS, keys="id"), strict=True):
        assert as_arrow(part)["id"].equals(same["id"])


def test_a_spent_stream_is_refused(expected):
    stream = STREAMS["one-shot"]()
    assert len(expected.card.score(stream)) == len(ROWS)
    with pytest.raises(DataError, match="has been read already"):
        expected.card.score(stream)
    assert len(expected.card.score(STREAMS["duckdb"]().limit(0))) == 0


def test_keys_that_are_spilled_still_meet(monkeypatch):
    monkeypatch.setattr(pieces, "HELD_BYTES", 2_000)
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"town": random.integers(0, 12, 250_000).astype(str), "y": random.integers(0, 2, 250_000)}
    )
    rows["town"] = "t" + rows.town
    rows["p"] = random.random(len(rows)) + rows.y / 10
    ranks = rows.p.rank()[rows.y == 1]
    auc = (ranks.mean() - (len(ranks) + 1) / 2) / (len(rows) - len(ranks))
    assert ws.evaluate(rows, "y", score="p").to_dict()["auc"] == pytest.approx(auc, abs=1e-12)
    overrides = {"town": {"groups": [[town] for town in sorted(set(rows.town))]}}
    bins = ws.fit(rows, "y", include="town", overrides=overrides).bins()
    assert sorted(bins.events[bins.events > 0]) == sorted(rows.groupby("town").y.sum())


def test_a_failure_stops_the_other_threads(monkeypatch):
    monkeypatch.setattr(pa, "cpu_count", lambda: 2)
    begun = threading.Event()

    class Endless:
        def read(self, columns):
            while True:
                begun.set()
                yield from ROWS.select(columns).to_batches()

    class Broken:
        def read(self, columns):
            begun.wait()
            raise DataError("damaged")

    with pytest.raises(DataError, match="damaged"):
        LocalTable(ROWS.schema, [Endless(), Broken()]).map(["y"], lambda _, batches: sum(1 for _ in batches))


def test_whole_numbers_with_gaps_reach_pandas_unrounded():
    rows = pa.table({"id": [2**60 + 1, None]})
    assert LocalTable(rows.schema, [HeldPiece(rows)]).frame.id[0] == 2**60 + 1


def test_a_single_column_is_no_table():
    assert frame_table(pa.chunked_array([[1]])) is None
    assert frame_table(pd.Series([1])) is None


def test_a_lazy_frame_gets_its_own_types_back(expected):
    size = pl.lit("large").cast(pl.Enum(["small", "large"]))
    query = STREAMS["lazy"]().with_columns(size=size, wide=pl.lit(7, pl.Int128))
    for returned in (expected.card.score(query), ws.split(query, keys="id")[0]):
        assert returned.select("size", "wide").head(1).collect().rows() == [("large", 7)]
        assert returned.collect_schema()["size"] == pl.Enum(["small", "large"])
        assert returned.collect_schema()["wide"] == pl.Int128
