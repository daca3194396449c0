"""Which partitions a run replaces, in a folder of files and in a Delta table."""

import io
import json
import shutil

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileSystem

from woe_spark.errors import SettingsError
from woe_spark.io.partitions import Scope
from woe_spark.storage.folder import FileLayout, OutputFolder
from woe_spark.storage.publish import Staging
from woe_spark.storage.record import RunRecord

DAY_1, DAY_2 = "day=2025-03-01", "day=2025-03-02"
ONE_DAY = Scope({"day": "2025-03-01"})
ARROW_TYPES = {"long": pa.int64(), "double": pa.float64(), "timestamp_ntz": pa.timestamp("us")}


class Output:
    def __init__(self, path, format):
        self.path = path
        self.format = format

    def staged(self, values, scope=None, **types):
        """`values` has the one row of each partition's folder."""
        keys = tuple(name.partition("=")[0] for name in next(iter(values), f"{DAY_1}/r=").split("/") if name)
        folder = OutputFolder(self.path, FileLayout(self.format, keys), scope=scope)
        own = {"n": "long"} | types
        folder.types = own | {key: "date" if key == "day" else "string" for key in keys}
        folder.fields = [{"name": name, "type": kind} for name, kind in folder.types.items()]
        staging = Staging(folder)
        if self.format == "delta":
            staging = pytest.importorskip("woe_spark.storage.delta_output").DeltaStaging(folder)
        for partition, value in values.items():
            file = io.BytesIO()
            pq.write_table(pa.table({k: pa.array([value], ARROW_TYPES[t]) for k, t in own.items()}), file)
            staging.write(f"{partition}/{value}.parquet".lstrip("/"), file.getvalue())
        return staging

    def publish(self, values, scope=None, **types):
        self.staged(values, scope, **types).publish(RunRecord(command="score"))

    @property
    def delta(self):
        return pytest.importorskip("deltalake").DeltaTable(self.path)

    def values(self):
        files = self.delta.to_pyarrow_dataset() if self.format == "delta" else ds.dataset(self.path)
        return sorted(files.to_table()["n"].to_pylist())


@pytest.fixture(params=["parquet", "delta"])
def out(request, tmp_path):
    return Output(tmp_path / "out put", request.param)


@pytest.fixture
def filled(out):
    out.publish({f"{DAY_1}/r=a b%3Ac": 1, f"{DAY_1}/r=__HIVE_DEFAULT_PARTITION__": 2, f"{DAY_2}/r=a": 3})
    return out


def test_the_named_partition_is_replaced_whole(filled):
    filled.publish({f"{DAY_1}/r=z": 4}, ONE_DAY)
    assert filled.values() == [3, 4]
    filled.publish({}, ONE_DAY)
    assert filled.values() == [3]


def test_the_named_column_need_not_come_first(out):
    out.publish({f"r=a/{DAY_1}": 1, f"r=a/{DAY_2}": 2})
    out.publish({f"r=b/{DAY_1}": 3}, ONE_DAY)
    assert out.values() == [2, 3]


@pytest.mark.parametrize("scope", [Scope(filter="`DAY` = '2025-03-01'", source="other"), Scope()])
def test_a_day_is_not_redone_in_part(filled, scope):
    with pytest.raises(SettingsError, match=f"(?s)r=a b:c.*--partition {DAY_1} "):
        filled.publish({f"{DAY_1}/r=z": 4}, scope)
    assert filled.values() == [1, 2, 3]


@pytest.mark.parametrize(
    "scope",
    [
        Scope(filter="day = '2025-03-01' AND r = 'z'"),
        Scope(filter="r = 'z'"),
        Scope(filter="kind = 'day'", source="another region's file"),
        Scope({"day": "2025-03-01", "r": "z"}),
    ],
)
def test_a_job_for_one_region_leaves_the_others(filled, scope):
    filled.publish({f"{DAY_1}/r=z": 4}, scope)
    filled.publish({f"{DAY_1}/r=z": 5}, scope)
    assert filled.values() == [1, 2, 3, 5]


def test_of_two_overlapping_runs_with_different_types_the_second_is_refused(out):
    first = out.staged({DAY_1: 1})
    second = out.staged({DAY_2: 2}, n="double")
    first.publish(RunRecord(command="score"))
    with pytest.raises(SettingsError, match="holds 'n' as long, but this run has it as double"):
        second.publish(RunRecord(command="score"))
    assert out.values() == [1]

    out.publish({DAY_1: 3, DAY_2: 4}, n="double")
    out.publish({DAY_2: 5}, n="double")
    assert out.values() == [3, 5]


def test_one_partition_does_not_replace_a_table_without_partitions(out):
    out.publish({"": 1})
    out.publish({"": 2})
    with pytest.raises(SettingsError, match=r"partition_by = \[\], which this run would erase"):
        out.publish({DAY_1: 3}, ONE_DAY)
    assert out.values() == [2]


def test_only_the_changed_partition_is_listed(tmp_path, monkeypatch):
    out = Output(tmp_path / "out", "parquet")
    out.publish({f"{DAY_1}/r=a": 1, f"{DAY_2}/r=a": 2})
    listed = []
    ls = LocalFileSystem.ls
    with monkeypatch.context() as patch:
        patch.setattr(
            LocalFileSystem, "ls", lambda fs, path, *a, **k: listed.append(path) or ls(fs, path, *a, **k)
        )
        out.publish({f"{DAY_1}/r=b": 3}, ONE_DAY)
    assert any(DAY_1 in path for path in listed)
    assert not any(DAY_2 in path or path == str(out.path) for path in listed)


def test_a_users_file_below_the_named_partition_stays_and_fails_the_run(tmp_path):
    out = Output(tmp_path / "out", "parquet")
    out.publish({f"{DAY_1}/r=a": 1})
    shutil.copytree(out.path / DAY_1 / "r=a", out.path / DAY_1 / "r=mine")
    with pytest.raises(SettingsError, match="r=mine"):
        out.publish({f"{DAY_1}/r=a": 2}, ONE_DAY)
    assert out.values() == [1, 1]


def test_a_partition_that_was_deleted_by_hand_is_not_stale(tmp_path):
    out = Output(tmp_path / "out", "parquet")
    out.publish({f"{DAY_1}/r=a": 1, f"{DAY_1}/r=b": 2})
    shutil.rmtree(out.path / DAY_1 / "r=a")
    out.publish({f"{DAY_1}/r=b": 3})
    assert out.values() == [3]


def test_a_delta_partition_is_replaced_in_one_commit(tmp_path):
    out = Output(tmp_path / "out", "delta")
    out.publish({f"{DAY_1}/r=a": 1, f"{DAY_1}/r=b": 2, f"{DAY_2}/r=a": 3})
    out.publish({f"{DAY_1}/r=b": 4}, ONE_DAY)
    assert (out.delta.version(), out.values()) == (1, [3, 4])
    assert json.loads((out.path / "_run.json").read_text())["command"] == "score"

    out.delta.vacuum(0, dry_run=False, enforce_retention_duration=False)
    out.publish({f"{DAY_1}/r=b": 5}, ONE_DAY)
    assert out.values() == [3, 5]


@pytest.mark.parametrize("values", [{DAY_1: 3}, {DAY_1: 3, DAY_2: 4}], ids=["one partition", "all"])
def test_a_delta_table_takes_a_new_column_and_keeps_its_properties(tmp_path, values):
    out = Output(tmp_path / "out", "delta")
    out.publish({DAY_1: 1, DAY_2: 4})
    properties = {"delta.logRetentionDuration": "interval 90 days"}
    out.delta.alter.set_table_properties(properties)
    identity = out.delta.metadata().id
    out.publish(values, at="timestamp_ntz")
    assert out.values() == [3, 4]
    assert "at" in [field.name for field in out.delta.schema().fields]
    assert (out.delta.metadata().configuration, out.delta.metadata().id) == (properties, identity)


def test_anothers_delta_table_is_refused(tmp_path):
    out = Output(tmp_path / "out", "delta")
    pytest.importorskip("deltalake").write_deltalake(out.path, pa.table({"n": [1]}))
    with pytest.raises(SettingsError, match="did not write there"):
        out.publish({"": 2})
    assert out.values() == [1]
