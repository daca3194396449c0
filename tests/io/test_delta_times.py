"""timestampAsOf finds the version of that time, whatever has happened to the files since."""

import datetime as dt
import json
import os

import pyarrow as pa
import pytest

from woe_spark.errors import DataError
from woe_spark.io.table_logs import read_snapshot

deltalake = pytest.importorskip("deltalake")
pytestmark = pytest.mark.portable


def monthly_table(path, copied, undated=(), key="timestamp"):
    """Versions 0, 1 and 2 are of 1 January, February and March 2024. A copy's files are of today."""
    for version in range(3):
        deltalake.write_deltalake(path, pa.table({"id": [version]}), mode="append")
    for version, commit in enumerate(sorted(path.glob("_delta_log/*.json"))):
        seconds = dt.datetime(2024, version + 1, 1, tzinfo=dt.timezone.utc).timestamp()
        actions = [line for line in commit.read_text().splitlines() if "commitInfo" not in line]
        if version not in undated:
            actions.insert(0, json.dumps({"commitInfo": {"timestamp": 1, key: int(seconds * 1000)}}))
        commit.write_text("\n".join(actions))
        if not copied:
            os.utime(commit, (seconds, seconds))
    return lambda time: read_snapshot(str(path), {"timestampAsOf": time}).version


@pytest.mark.parametrize(
    "log",
    [
        {"copied": False},
        {"copied": True},
        {"copied": True, "key": "inCommitTimestamp"},
        {"copied": False, "undated": (0, 1, 2)},
        {"copied": False, "undated": (1,)},
    ],
)
def test_each_version_is_found_by_its_time(tmp_path, log):
    version_at = monthly_table(tmp_path, **log)
    times = ["2024-01-15", "2024-02-01T08:59:59+09:00", "2024-02-01T00:00:00Z", "2024-02-20", "2025-01-01"]
    assert list(map(version_at, times)) == [0, 0, 1, 1, 2]
    with pytest.raises(DataError, match="no version so old"):
        version_at("2023-12-31")


def test_a_time_that_a_copy_has_lost_is_not_guessed(tmp_path):
    version_at = monthly_table(tmp_path, copied=True, undated=(1,))
    assert version_at("2024-03-02") == 2
    with pytest.raises(DataError, match="does not say when version 1 was made"):
        version_at("2024-02-20")
