import pytest

from woe_spark.engines.spark.read import head, read_table
from woe_spark.settings import InputSettings
from woe_spark.values.needs import Needs

LEARN = Needs(learns_from=lambda column: True)


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(spark):
    """Reads a path as a fit does, unless given other needs."""

    def read(path=None, needs=LEARN, **settings):
        return read_table(spark, InputSettings.parse({"path": path, **settings}, "input"), needs)

    return read


@pytest.fixture
def large(monkeypatch):
    """Makes any file of more than a few lines count as large, so that Spark surveys it."""
    monkeypatch.setattr(head, "SMALL_FILE_CHARACTERS", 40)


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
