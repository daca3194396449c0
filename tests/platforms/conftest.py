import json
import os
import shlex
import uuid

import pytest

from tests import s3_server
from woe_spark.cli import main
from woe_spark.storage.files import read_bytes


@pytest.fixture
def command(spark, tmp_path, monkeypatch, capsys):
    """Runs a command on the shared SparkSession, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def call(line, code=0):
        with pytest.raises(SystemExit) as ended:
            main([*shlex.split(line), "--engine", "spark"])
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return " ".join((printed.out + printed.err).split())

    return call


@pytest.fixture
def read_json():
    return lambda path: json.loads(read_bytes(path))


@pytest.fixture
def s3():
    if not s3_server.ENDPOINT:
        pytest.skip("TEST_S3_URL is not set")
    fs = pytest.importorskip("s3fs").S3FileSystem(use_listings_cache=False)
    assert fs.s3.meta.endpoint_url == s3_server.ENDPOINT
    return fs


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := f"woe-{uuid.uuid4().hex[:12]}")
    yield f"s3://{name}"
    for key in s3.call_s3("list_objects_v2", Bucket=name).get("Contents", []):
        s3.call_s3("delete_object", Bucket=name, Key=key["Key"])
    s3.call_s3("delete_bucket", Bucket=name)


@pytest.fixture
def connector():
    if not os.environ.get("TEST_S3_CONNECTOR"):
        pytest.skip("TEST_S3_CONNECTOR does not say that Spark has hadoop-aws")
