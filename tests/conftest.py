import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import s3_server

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent

# Nothing leaves the machine: Spark listens on the loopback address, and no S3 client looks for an EC2 role.
os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.update(s3_server.ENVIRONMENT)
# The tests' jobs are too small to repay the JVM's optimising compiler.
os.environ["SPARK_SUBMIT_OPTS"] = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under xdist, one worker takes every test that may start a JVM, and the others take whole files."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("jvm" if may_start_jvm(item) else item.path.stem))


def may_start_jvm(item):
    parameters = getattr(item, "callspec", None)
    return (
        "spark_settings" in item.fixturenames
        or not {"end_to_end", "platforms"}.isdisjoint(item.path.relative_to(ROOT).parts)
        or any(word in getattr(parameters, "id", "") for word in ("spark", "pmml"))
        or "pmml" in item.name
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Hides the shared SparkSession from a test that needs none, and from its fixtures.

    With a session active, a path is read by Spark, so the result would depend on what ran before.
    """
    with pytest.MonkeyPatch.context() as patch:
        if "pyspark.sql" in sys.modules and not may_start_jvm(item):
            session = sys.modules["pyspark.sql"].SparkSession
            patch.setattr(session, "getActiveSession", classmethod(lambda _: None))
            patch.setattr(session, "_instantiatedSession", None)
        return (yield)


@pytest.fixture(scope="session")
def data():
    """The folder of real public tables, which is not part of the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the real tables are not in {folder}")
    return folder


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    offline = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture(scope="session")
def spark_settings(tmp_path_factory):
    os.environ["PYSPARK_PYTHON"] = sys.executable
    return {
        "spark.driver.memory": "2g",
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.ansi.enabled": os.environ.get("TEST_SPARK_ANSI", "true"),
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        **s3_server.SPARK_SETTINGS,
    }


@pytest.fixture(scope="session")
def connect_server(spark_settings):
    """The address of a server that refuses caching and most settings, and the list of what it refused."""
    if not os.environ.get("TEST_SPARK_CONNECT"):
        pytest.skip("TEST_SPARK_CONNECT is not set")
    from tests.refusing_server import refusing_server

    with refusing_server(spark_settings) as server:
        yield server


@pytest.fixture(scope="session")
def spark(request, spark_settings):
    """The one SparkSession. TEST_SPARK_CONNECT=1 and TEST_SPARK_ANSI=true|false vary it."""
    from pyspark.sql import SparkSession

    if os.environ.get("TEST_SPARK_CONNECT"):
        builder = SparkSession.builder.remote(request.getfixturevalue("connect_server")[0])
    else:
        builder = SparkSession.builder.master("local[2]").config(map=spark_settings)
    session = builder.getOrCreate()
    yield session
    session.stop()
