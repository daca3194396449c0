"""Reruns into a partitioned table leave no row twice and no column under another's name."""

import json

import pytest

from tests.storage.test_partitions import DAY_1, DAY_2, Output
from woe_spark.errors import SettingsError
from woe_spark.io.partitions import Scope
from woe_spark.storage.folder import OutputFolder

THE_DAY = "day = '2025-03-01'"


@pytest.fixture
def out(tmp_path):
    return Output(tmp_path / "out", "parquet")


def as_released(out, **types):
    """Makes the manifest that of a release that read codes as numbers and noted no sources."""
    path = out.path / "_manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["sources"]
    manifest["types"] |= types
    path.write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    "regions", ["r != 'test'", "`R` <> 'test'", "r IS NOT NULL", "r NOT IN ('test')", "r in ('a', 'b')"]
)
def test_a_filter_that_lets_a_region_in_does_not_leave_its_old_rows(out, regions):
    out.publish({f"{DAY_1}/r=a": 1, f"{DAY_1}/r=b": 2})
    with pytest.raises(SettingsError, match=f"(?s)r=b.*--partition {DAY_1} "):
        out.publish({f"{DAY_1}/r=a": 3}, Scope(filter=f"{THE_DAY} AND {regions}"))
    assert out.values() == [1, 2]


@pytest.mark.parametrize("regions", ["r != 'b c'", "r NOT IN ('x', 'b c')", "r IN ('a', 'c')", "r > 'b'"])
def test_a_region_that_the_filter_keeps_out_stays(out, regions):
    out.publish({f"{DAY_1}/r=a": 1, f"{DAY_1}/r=b c": 2, f"{DAY_2}/r=c": 3})
    out.publish({f"{DAY_1}/r=a": 4}, Scope(filter=f"{THE_DAY} AND {regions}"))
    assert out.values() == [2, 3, 4]


def test_codes_replace_the_folders_that_an_earlier_release_named_without_zeros(out):
    out.publish({"branch=1": 1, "branch=2": 2, "branch=3": 3})
    as_released(out, branch="int")
    out.publish({"branch=04": 4}, Scope({"branch": "04"}))
    with pytest.raises(SettingsError, match="holds 'branch=1', named by a release"):
        out.publish({"branch=01": 5}, Scope({"branch": "01"}))
    out.publish({"branch=01": 5, "branch=002": 6})
    assert out.values() == [3, 4, 5, 6]


def test_codes_that_differ_in_their_zeros_stay_apart(out):
    out.publish({"branch=1": 1})
    as_released(out)
    out.publish({"branch=01": 2})
    assert out.values() == [1, 2]

    as_released(out, branch="int")
    out.publish({"branch=1": 3})
    out.publish({"branch=001": 4})
    assert out.values() == [2, 3, 4]


def test_only_months_that_lack_their_zero_bind_a_new_folders_type(out):
    out.publish({"month=12/branch=1": 1})
    assert list(OutputFolder(out.path).manifest().binding_types) == ["n"]
    out.publish({"month=3/branch=1": 1})
    assert list(OutputFolder(out.path).manifest().binding_types) == ["n", "month"]


def test_a_csv_partition_may_lack_only_the_last_columns(tmp_path):
    out = Output(tmp_path / "out", "csv")
    out.publish({DAY_1: 1}, note="long", score="long")
    with pytest.raises(SettingsError, match="'note' where this run has 'score'"):
        out.publish({DAY_2: 2}, score="long")
    out.publish({DAY_2: 2}, note="long", score="long", later="long")
    out.publish({DAY_2: 3}, note="long", score="long")
    assert out.values() == [1, 3]
    out.publish({DAY_1: 4, DAY_2: 5}, score="long")
    assert out.values() == [4, 5]


@pytest.mark.parametrize(
    ("first", "second", "filter"),
    [
        (f"{DAY_1}/hour=9", f"{DAY_1}/hour=10", None),
        ("r=a/dt=20250301", "r=a/dt=20250302", "r = 'a'"),
        ("r=a/month=2025-03", "r=a/month=2025-04", "r = 'a'"),
        ("r=a/year=2025/month=3", "r=a/year=2025/month=4", "r = 'a'"),
    ],
)
def test_a_new_period_from_the_same_file_is_no_rerun(out, first, second, filter):
    out.publish({first: 1}, Scope(filter=filter))
    out.publish({second: 2}, Scope(filter=filter))
    assert out.values() == [1, 2]


@pytest.mark.parametrize(
    ("old", "new", "filter"),
    [
        ("year=2025/month=3/r=a", "year=2025/month=3/r=b", None),
        ("dt=20250301/r=a", "dt=20250301/r=b", "r != 'test'"),
        (f"{DAY_1}/hour=9", f"{DAY_1}/hour=10", THE_DAY),
        ("r=a/run=1", "r=b/run=1", "run IN (1, 2)"),
    ],
)
def test_rows_that_moved_within_a_period_are_not_published_twice(out, old, new, filter):
    out.publish({old: 1}, Scope(filter=filter))
    with pytest.raises(SettingsError, match=old):
        out.publish({new: 2}, Scope(filter=filter))
    assert out.values() == [1]
