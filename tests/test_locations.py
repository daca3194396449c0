from pathlib import Path

import pytest

from woe_spark.errors import SettingsError
from woe_spark.locations import filesystem, for_spark, locate


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        ("/a b/50%25 #1/東京/", "file:///a b/50%25 #1/東京"),
        (Path("/a/../b"), "file:///b"),
        ("file:/a", "file:///a"),
        ("file://localhost/a", "file:///a"),
        ("/data/12:30.csv", "file:///data/12:30.csv"),
        ("s3a://bucket/key/", "s3://bucket/key"),
        ("hdfs:///risk/*.csv", "hdfs:///risk/*.csv"),
        ("dbfs:/mnt/risk", "dbfs:/mnt/risk"),
    ],
)
def test_each_place_has_one_spelling(path, uri):
    assert locate(path) == uri
    assert locate(uri) == uri


def test_a_relative_path_is_on_the_local_disk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert for_spark("a::b") == f"file://{tmp_path}/a::b"
    assert filesystem("a::b")[1] == f"{tmp_path}/a::b"


def test_spark_reaches_s3_through_s3a():
    assert for_spark("s3://bucket/key") == "s3a://bucket/key"


def test_an_unknown_scheme_is_a_mistake():
    with pytest.raises(SettingsError, match="fsspec driver"):
        filesystem("nowhere://a/b")
