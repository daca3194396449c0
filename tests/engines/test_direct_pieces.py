"""The files and row groups that Spark's tasks read by themselves. A stand-in gives Spark's listing."""

from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import types as T

from woe_spark.engines.pieces import read_pieces
from woe_spark.engines.spark.direct_parquet import NotDirect, ParquetFiles
from woe_spark.errors import DataError


def write(path, rows, **options):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"id": range(rows)}), path, row_group_size=500, **options)


def planned(folder):
    session = SimpleNamespace(conf={}, sparkContext=SimpleNamespace(defaultParallelism=2))
    frame = SimpleNamespace(
        schema=T.StructType([T.StructField("id", T.LongType())]),
        inputFiles=lambda: [path.as_uri() for path in folder.rglob("*") if path.is_file()],
        sparkSession=session,
    )
    return [piece for share in ParquetFiles(frame).tasks(["id"]) for piece in share]


def ids(pieces):
    return [id for rows in read_pieces(pieces, ["id"]) for id in rows["id"].to_pylist()]


def test_a_summary_file_is_not_read_as_rows(tmp_path):
    footers = []
    write(tmp_path / "rows.parquet", 1000, metadata_collector=footers)
    footers[0].set_file_path("rows.parquet")
    pq.write_metadata(pa.schema({"id": pa.int64()}), tmp_path / "_metadata", footers)
    assert ids(planned(tmp_path)) == list(range(1000))


def test_a_file_beside_the_partitions_is_left_to_spark(tmp_path):
    write(tmp_path / "day=1" / "rows.parquet", 10)
    assert ids(planned(tmp_path)) == list(range(10))
    write(tmp_path / "rows.parquet", 10)
    with pytest.raises(NotDirect, match="outside the partitions"):
        planned(tmp_path)


@pytest.mark.parametrize("rows", [500, 1500])
def test_a_file_replaced_after_planning_is_not_read_in_part(tmp_path, rows):
    write(tmp_path / "rows.parquet", 1000)
    pieces = planned(tmp_path)
    write(tmp_path / "rows.parquet", rows)
    with pytest.raises(DataError, match=r"rows\.parquet is damaged, or was replaced"):
        ids(pieces)


def test_a_damaged_or_deleted_file_is_named(tmp_path):
    path = tmp_path / "rows.parquet"
    write(path, 1000)
    pieces = planned(tmp_path)
    with path.open("r+b") as file:
        file.seek(4)
        file.write(b"\xff" * 300)
    with pytest.raises(DataError, match=r"rows\.parquet is damaged"):
        ids(pieces)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=r"rows\.parquet"):
        ids(pieces)
