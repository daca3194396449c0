"""One writer for both engines. The local one needs no JVM, and must write the table that Spark writes."""

import csv
import datetime as dt
import json
import pickle
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.deploy.columns import Scoring
from woe_spark.engines.local import LocalTable
from woe_spark.engines.pieces import HeldPiece
from woe_spark.errors import DataError, NeedsSpark, SettingsError
from woe_spark.io import write_local
from woe_spark.settings import Settings
from woe_spark.storage.publish import publishing
from woe_spark.storage.record import RunRecord
from woe_spark.storage.table_output import table_output

TEXTS = ["  padded ", 'say "hi", twice', "two\nlines", "back\\slash\\", "007", "東京\t", "", None]
DOUBLES = [1.0, 0.1 + 0.2, -0.0, 1e7, -1.5e-4, float("nan"), float("-inf"), None]
MOMENTS = [
    dt.datetime(2024, 1, 31, 1, 2, 3, 456789),
    dt.datetime(2020, 10, 10),
    None,
    dt.datetime(1999, 1, 1),
]
FLAT = pa.table(
    {
        "id": pa.array(range(8), pa.int32()),
        "x0": np.linspace(-1, 1, 8),
        "text": TEXTS,
        "double": DOUBLES,
        "float": pa.array([0.1, 2.0, None, 2.5e8] * 2, pa.float32()),
        "long": [2**60 + 1, None] * 4,
        "amount": [Decimal("1.50"), None] * 4,
        "flag": [True, False, None, True] * 2,
        "date": [dt.date(2025, 3, 1), None] * 4,
        "zoned": pa.array(MOMENTS * 2, pa.timestamp("us", "UTC")),
        "zoneless": MOMENTS * 2,
    }
)
NESTED = (
    FLAT.append_column("list", [[[1, None], [], None, [3]] * 2])
    .append_column("struct", [[{"a": 'x"', "b": [1.0]}, None] * 4])
    .append_column(
        "map", pa.array([[("k", 1)], None, [], [("a", None)]] * 2, pa.map_(pa.string(), pa.int32()))
    )
    .append_column("bytes", [[b"\x00\xff", None] * 4])
)


@pytest.fixture(scope="module")
def card():
    rows = loans(rows=1200)
    return ws.fit_scorecard(rows, ws.fit(rows, "y", include=["x0"]))


@pytest.fixture
def write(card, tmp_path, monkeypatch):
    """Scores a source, or an Arrow table in two pieces, into a folder. Returns the run record."""
    monkeypatch.chdir(tmp_path)

    def call(source, path="out", checks=None, **output):
        if isinstance(source, pa.Table):
            half = len(source) // 2
            source = LocalTable(source.schema, [HeldPiece(source[:half], 3), HeldPiece(source[half:], 1000)])
        settings = Settings.parse({"output": {"path": path, **output}, "checks": checks})
        record = RunRecord(command="score")
        table = table_output(settings, [])
        with publishing(table, record):
            table.write(source, Scoring.of_card(card._card, settings.score), record)
        return record

    return call


def days(*numbers, **columns):
    return pa.table({"day": pa.array(numbers, pa.int32()), "x0": [0.5] * len(numbers), **columns})


def parts(folder):
    return sorted(Path(folder).rglob("part-*"))


def test_parquet_keeps_every_value_and_adds_the_cards(card, write):
    assert write(NESTED).rows["used"] == 8
    found = pq.read_table("out")
    assert repr(found.select(NESTED.schema.names).to_pylist()) == repr(
        NESTED.cast(found.select(NESTED.schema.names).schema).to_pylist()
    )
    assert found["score"].to_pylist() == card.score(FLAT)["score"].to_pylist()


@pytest.mark.parametrize("format", ["csv", "json"])
def test_text_is_read_back_by_pythons_own_parsers(write, format):
    write(FLAT, format=format)
    rows = []
    for part in parts("out"):
        with part.open(newline="", encoding="utf-8") as file:
            rows += csv.DictReader(file) if format == "csv" else map(json.loads, file)
    assert [row["text"] or "" for row in rows] == [text or "" for text in TEXTS]
    assert [repr(float(row["double"])) for row in rows[:-1]] == [repr(value) for value in DOUBLES[:-1]]
    assert rows[0]["zoned"] == "2024-01-31T01:02:03.456789Z"


@pytest.mark.parametrize("format", ["parquet", "delta"])
def test_a_run_replaces_its_partitions_and_takes_their_types(write, format):
    def stored():
        if format == "delta":
            return (
                pytest.importorskip("deltalake")
                .DeltaTable("out")
                .to_pyarrow_dataset()
                .to_table()
                .sort_by("n")
            )
        return pq.read_table("out").sort_by("n")

    if format == "delta":
        pytest.importorskip("deltalake")
    output = {"partition_by": "day", "format": format}
    write(days(1, 2, 2, n=[1, 2, 3], note=["a", "b", "c"]), **output)
    write(days(2, 3, n=[4.0, 5.0], note=pa.nulls(2, pa.float64())), **output)
    with pytest.raises(DataError, match=r"its value 6\.5 would change as bigint"):
        write(days(1, 1, 1, n=[6.0, 6.0, 6.5], note=["d"] * 3), **output)
    with pytest.raises(SettingsError, match="holds 'note' as string"):
        write(days(1, n=[6], note=[7]), **output)
    assert stored().select(["day", "n", "note"]).to_pydict() == {
        "day": [1, 2, 3],
        "n": [1, 4, 5],
        "note": ["a", None, None],
    }


def test_more_partitions_than_open_files_lose_no_row(write, monkeypatch):
    monkeypatch.setattr(write_local, "_GATHERED_BYTES", 1)
    monkeypatch.setattr(write_local, "_MAX_OPEN_FILES", 1)
    write(days(*[1, 2, 3, 4, 5] * 8, id=range(40)), partition_by="day")
    found = pq.read_table("out").sort_by("id")
    assert found["day"].to_pylist() == [1, 2, 3, 4, 5] * 8


def test_one_dead_day_is_named_from_a_single_read(write):
    rows = days(*np.repeat(range(1, 11), 100))
    rows = rows.set_column(1, "x0", [[0.5] * 900 + [None] * 100])
    reads = []

    class Counted(HeldPiece):
        def read(self, columns):
            reads.append(columns)
            return super().read(columns)

    with pytest.raises(DataError, match="'x0' in day=10: 100 of 100 rows"):
        write(LocalTable(rows.schema, [Counted(rows)]), partition_by="day")
    assert len(reads) == 1
    assert not parts(".")


@pytest.mark.parametrize("format", ["parquet", "orc", "csv"])
def test_an_empty_table_keeps_its_columns(write, format):
    write(days(1)[:0], format=format, checks={"min_rows": 0})
    [part] = parts("out")
    assert list(getattr(pd, f"read_{format}")(part).columns)[:3] == ["day", "x0", "score"]


def test_what_cannot_be_written_is_named(write):
    with pytest.raises(SettingsError, match=r"as csv.*'list'"):
        write(NESTED, format="csv")
    with pytest.raises(DataError, match="partition_by names 'idd'"):
        write(FLAT, partition_by="idd")
    with pytest.raises(NeedsSpark, match="'avro'"):
        write(FLAT, format="avro")
    with pytest.raises(NeedsSpark, match="'list' to ORC"):
        write(NESTED, format="orc")
    with pytest.raises(NeedsSpark, match="'nullValue'"):
        write(FLAT, format="csv", options={"nullValue": "NA"})
    with pytest.raises(DataError, match="'at' cannot be written as timestamp"):
        write(days(1, at=pa.array([1], pa.timestamp("ns"))))


def test_a_task_can_be_sent_to_another_process(write, monkeypatch):
    run = LocalTable.map
    monkeypatch.setattr(
        LocalTable, "map", lambda table, columns, task: run(table, columns, pickle.loads(pickle.dumps(task)))
    )
    assert write(FLAT, partition_by="flag").rows["used"] == 8


@pytest.fixture
def by_both(spark, write):
    """Writes the same rows to `local` and to `spark`."""
    from woe_spark.engines.spark.table import SparkTable

    def call(rows, **output):
        pq.write_table(rows, "input.parquet")
        write(SparkTable(spark.read.parquet(str(Path("input.parquet").absolute()))), "spark", **output)
        write(rows, "local", **output)
        manifests = [json.loads(Path(name, "_manifest.json").read_text()) for name in ("local", "spark")]
        assert list(manifests[0]["types"].items()) == list(manifests[1]["types"].items())

    return call


@pytest.mark.parametrize(("format", "rows"), [("parquet", NESTED), ("orc", FLAT)])
def test_spark_reads_the_same_table_from_either_engine(spark, by_both, format, rows):
    by_both(rows, format=format)
    ours, theirs = (spark.read.load(str(Path(name).absolute()), format) for name in ("local", "spark"))
    assert ours.dtypes == theirs.dtypes
    # The engines' exponentials may differ in the last bit.
    assert repr(ours.drop("probability").sort("id").collect()) == repr(
        theirs.drop("probability").sort("id").collect()
    )


@pytest.mark.parametrize(("format", "rows"), [("csv", FLAT), ("json", NESTED)])
def test_text_has_sparks_lines(by_both, format, rows):
    def lines(folder):
        text = "".join(part.read_text() for part in parts(folder))
        return set(re.sub(r"(0\.\d{10})\d+", r"\1", text).splitlines())

    by_both(rows, format=format)
    assert lines("local") == lines("spark")


def test_folders_have_sparks_names(by_both):
    def folders(name):
        return {part.parent.relative_to(name) for part in parts(name)}

    by_both(FLAT, partition_by=["text", "double", "amount", "flag", "date", "zoned", "zoneless"])
    assert folders("local") == folders("spark")
