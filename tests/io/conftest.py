import pytest

from woe_spark.io import delimited, read, rows
from woe_spark.settings import InputSettings
from woe_spark.values.text_types import ColumnUses

LEARN = ColumnUses(learns_from=lambda column: True)


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(name="read")
def read_fixture():
    """Reads a path as a fit does, unless given other uses. It starts no JVM unless given a session."""

    def read_path(path=None, uses=LEARN, spark=None, **settings):
        return read.read_table(InputSettings.parse({"path": path, **settings}, "input"), uses, spark)

    return read_path


@pytest.fixture
def large(monkeypatch):
    """Makes a file of more than a few lines count as large: it is cut into parts, and Spark surveys it."""
    monkeypatch.setattr(rows, "PART_BYTES", 40)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 40)
    monkeypatch.setattr(read, "SMALL_BYTES", 40)


@pytest.fixture
def conf(spark):
    """Sets a Spark setting for one test."""
    before = {}

    def conf(key, value):
        before.setdefault(key, spark.conf.get(key, None))
        spark.conf.set(key, value)

    yield conf
    for key, value in before.items():
        spark.conf.unset(key) if value is None else spark.conf.set(key, value)
