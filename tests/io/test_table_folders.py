"""Only live rows are read, and a damaged part is named."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.io.tables import rows
from woe_spark.errors import DataError
from woe_spark.io.files import Files


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
@pytest.mark.parametrize(
    "path",
    [
        "lake",
        "lake/*",
        "lake/t/data",
        "lake/t/data/day=1",
        "lake/t/*/*/*.parquet",
        "lake/t/data/day={1,2}",
        "lake/t/data/day=1/a.parquet",
    ],
)
def test_a_tables_files_are_not_read_as_plain_parquet(write, tmp_path, log, kind, path):
    write("rows", "lake/t/data/day=1/a.parquet")
    assert len(Files(str(tmp_path / path)).uris) == 1
    write("{}", f"lake/t/{log}")
    with pytest.raises(DataError, match=f"{kind} table {tmp_path}/lake/t, which may hold deleted rows"):
        _ = Files(str(tmp_path / path)).uris


def test_a_folder_merely_named_metadata_is_no_iceberg_table(write, tmp_path):
    write("notes", "metadata/columns.json")
    part = write("rows", "data/a.parquet")
    assert Files(str(tmp_path / "data")).uris == [f"file://{part}"]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_streaming_sink_gives_its_committed_rows(spark, read, write, tmp_path, format):
    write("1\n2\n", "source/a.csv")
    stream = spark.readStream.schema("n long").csv(str(tmp_path / "source")).selectExpr("n", "'x' AS day")
    writer = stream.writeStream.format(format).partitionBy("day").trigger(availableNow=True)
    writer.start(
        str(tmp_path / "sink"), checkpointLocation=str(tmp_path / "state"), header=True
    ).awaitTermination()
    [part] = (tmp_path / "sink/day=x").glob("part-*")
    part.with_name(f"part-leftover.{format}").write_bytes(part.read_bytes())
    for session in (None, spark):
        assert sorted(rows(read(tmp_path / "sink", spark=session))) == [(1, "x"), (2, "x")]
        assert sorted(rows(read(tmp_path / "sink/*/part-*", spark=session))) == [(1,), (2,)]
    part.unlink()
    with pytest.raises(DataError, match=f"has lost its file {part.name}"):
        read(tmp_path / "sink")


@pytest.fixture
def parts(tmp_path):
    """The second of two parts, whose pages have checksums."""
    for name in ("a", "b c"):
        table = pa.table({"n": range(1000)})
        options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
        pq.write_table(table, tmp_path / f"{name}.parquet", **options)
    return tmp_path / "b c.parquet"


DAMAGE = {
    "no bytes": lambda data: b"",
    "truncated": lambda data: data[:-100],
    "page header": lambda data: data[:4] + b"\xff" * 16 + data[20:],
    "one value": lambda data: data[:4000] + b"\x55" + data[4001:],
}


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.portable)])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_part_is_named(request, read, parts, damage, engine):
    parts.write_bytes(DAMAGE[damage](parts.read_bytes()))
    spark = request.getfixturevalue("spark") if engine == "spark" else None
    with pytest.raises(DataError, match=f"^The input's file {parts} (is damaged|has no bytes)") as raised:
        rows(read(parts.parent, spark=spark))
    assert len(str(raised.value)) < 300


def test_marker_files_are_not_damaged_parts(write, parts):
    for name in ("done.txt", "old_$folder$", "_SUCCESS"):
        write("", name)
    Files(str(parts.parent)).refuse_empty_parts()
