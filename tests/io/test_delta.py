import datetime as dt
import json
import sys

import pyarrow as pa
import pytest
from packaging.version import Version

from tests.io import tables
from woe_spark.errors import DataError, NeedsSpark, SettingsError
from woe_spark.io.table_logs import read_snapshot

deltalake = pytest.importorskip("deltalake")

DAY = dt.date(2024, 1, 31)


def rows(table):
    names = [name for name in ("id", "region", "day", "debt", "note") if name in table.names]
    found = (dict(zip(table.names, row, strict=True)) for row in tables.rows(table))
    return sorted(tuple(row[name] for name in names) for row in found)


def delta(path, regions=("007", "a b%20+/=", None), **options):
    """Version 0 has the ids 0 to 5, version 1 deletes two, and version 2 adds one with a new column."""
    loans = pa.table({"id": range(6), "region": list(regions) * 2, "day": [DAY] * 6, "debt": [0.5] * 6})
    deltalake.write_deltalake(path, loans, partition_by=["region", "day"], **options)
    deltalake.DeltaTable(path).delete("id < 2")
    late = pa.table({"id": [6], "region": [regions[0]], "day": [DAY], "debt": [1.5], "note": ["new"]})
    deltalake.write_deltalake(path, late, mode="append", schema_mode="merge")
    return str(path)


def commit(path, *actions):
    """Writes what Spark's Delta source can and deltalake cannot."""
    version = len(list((path / "_delta_log").glob("*.json")))
    (path / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def first_action(path, kind):
    lines = (path / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


@pytest.mark.parametrize(
    "regions", [("007", "a b%20+/=", None), ("東京", "é", None)], ids=["by folders", "by the log"]
)
@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.portable)])
def test_the_live_rows_are_read_at_any_version(request, read, tmp_path, regions, engine):
    spark = request.getfixturevalue("spark") if engine == "spark" else None
    path = delta(tmp_path / "a table", regions)
    first = [(id, regions[id % 3], DAY, 0.5) for id in range(6)]
    table = read(path, spark=spark)
    assert rows(table) == [*((*row, None) for row in first[2:]), (6, regions[0], DAY, 1.5, "new")]
    assert table.version == 2
    if spark:
        assert bool(table.frame.inputFiles()) == (regions[0] == "007")
    assert rows(read(path, spark=spark, options={"versionAsOf": 0})) == first
    deltalake.DeltaTable(path).delete()
    assert rows(read(path, spark=spark, format="delta")) == []


def test_part_of_a_table_is_refused(read, tmp_path):
    path = delta(tmp_path)
    for settings in [{"path": path, "format": "parquet"}, {"path": f"{path}/region=007", "format": "delta"}]:
        with pytest.raises(DataError, match="may hold deleted rows"):
            read(**settings)


@pytest.mark.portable
def test_a_version_by_its_time(tmp_path):
    path = delta(tmp_path)
    assert read_snapshot(path, {"timestampAsOf": "2999-01-01"}).version == 2
    for options in [{"timestampAsOf": "2001-01-01"}, {"versionAsOf": "9"}, {"versionAsOf": "last"}]:
        with pytest.raises(DataError, match=f"cannot be read at {next(iter(options.values()))}"):
            read_snapshot(path, options)
    with pytest.raises(SettingsError, match="just one of"):
        read_snapshot(path, {"readChangeFeed": "true"})


@pytest.mark.portable
def test_deletion_vectors_are_refused_once_they_delete_a_row(tmp_path):
    path = delta(tmp_path)
    live = read_snapshot(path, {}).files
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    commit(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features})
    # Earlier releases do not tell whether a file has a vector.
    if Version(deltalake.__version__) >= Version("1.7"):
        assert read_snapshot(path, {}).files == live
    vector = {
        "storageType": "u",
        "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^",
        "offset": 4,
        "sizeInBytes": 40,
        "cardinality": 1,
    }
    commit(
        tmp_path, {"add": first_action(tmp_path, "add") | {"path": "more.parquet", "deletionVector": vector}}
    )
    with pytest.raises(NeedsSpark, match=r"uses 'deletionVectors'.*io\.delta:delta-spark"):
        read_snapshot(path, {})
    assert read_snapshot(path, {"versionAsOf": "2"}).files == live


@pytest.mark.portable
def test_column_mapping_is_refused(tmp_path):
    path = delta(tmp_path)
    metadata = first_action(tmp_path, "metaData")
    schema = json.loads(metadata["schemaString"])
    for number, field in enumerate(schema["fields"], 1):
        field["metadata"] = {
            "delta.columnMapping.id": number,
            "delta.columnMapping.physicalName": field["name"],
        }
    schema["fields"][-1]["name"] = "renamed"
    metadata |= {"schemaString": json.dumps(schema), "configuration": {"delta.columnMapping.mode": "name"}}
    commit(tmp_path, {"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}}, {"metaData": metadata})
    with pytest.raises(NeedsSpark, match="uses 'columnMapping'"):
        read_snapshot(path, {})


def test_without_a_reader_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(SettingsError, match=r'pip install "\.\[delta\]"'):
        read_snapshot(str(tmp_path), {})
