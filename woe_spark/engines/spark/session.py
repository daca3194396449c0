"""Starts a command's SparkSession, and asks a running one about itself.

Every setting made here is a default, which yields to what the user has set.
"""

import importlib
import logging
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from threading import Event
from typing import Any

import psutil
import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, SparkSession

from woe_spark.errors import SettingsError
from woe_spark.locations import LOCAL, PathLike, for_spark, locate

from .failures import NO_CONNECTOR, explained, reason_of

_SQL_DEFAULTS = {
    # A timestamp must fall in the same bin wherever the job runs.
    "spark.sql.session.timeZone": "UTC",
    # The JVM interprets longer methods, which is slower than going without whole-stage code.
    "spark.sql.codegen.hugeMethodLimit": "8000",
}
# Spark 3 cannot bound a batch by bytes, so there large batches of a wide table would exhaust memory.
_SPARK_4_DEFAULTS = {
    "spark.sql.execution.arrow.maxRecordsPerBatch": "100000",
    "spark.sql.execution.arrow.maxBytesPerBatch": str(64 * 2**20),
}
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Above 32 GB the JVM's pointers double in size.
_MIN_HEAP_MB = 512
_MAX_HEAP_MB = 31 * 1024
# How long the JVM is kept from exiting. Kubernetes and YARN allow about 30 seconds.
_EXIT_SECONDS = 20
_GLOB = re.compile(r"[*?\[\]{}\\]")
_INSTALL_JAVA = {
    "darwin": "brew install --cask temurin@17",
    "win32": "winget install EclipseAdoptium.Temurin.17.JRE",
}


@contextmanager
def session(name: str, log_path: str, catalog: bool) -> Iterator[SparkSession]:
    """The running session as it is, or else a new one that is stopped afterwards.

    A JVM started here writes to `log_path`. `catalog` asks for tables that outlive the session.
    """
    if running := SparkSession.getActiveSession():
        yield running
        return
    with explained():
        is_elsewhere = "SPARK_REMOTE" in os.environ or _databricks()
        spark = _connect() if is_elsewhere else _start(name, log_path, catalog)
    # PySpark prints these errors as JSON before it raises them.
    for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(logger).disabled = True
    try:
        yield spark
    finally:
        # A JVM that has died cannot be stopped, and why it died is the error to report.
        with suppress(Exception):
            spark.stop()


def active_session() -> SparkSession:
    """The caller's session. Library code never starts one."""
    try:
        return SparkSession.active()
    except Exception:
        raise SettingsError(
            "No SparkSession is running. Start one first: SparkSession.builder.getOrCreate()."
        ) from None


def is_remote(frame: DataFrame) -> bool:
    """Whether the frame is reached over Spark Connect, which may be serverless."""
    return ".connect." in type(frame).__module__


def spans_machines(spark: SparkSession) -> bool:
    return not (setting(spark, "spark.master") or "").startswith("local")


def setting(spark: SparkSession, key: str) -> str | None:
    """One of Spark's settings, or None if it is unset or a serverless platform keeps it to itself."""
    try:
        return spark.conf.get(key)
    except Exception:
        return None


def failure_on_executor(spark: SparkSession, attempt: Callable[[], object]) -> str | None:
    """Returns why a task cannot call `attempt`, if so. It may lack the driver's packages or credentials."""

    def task(_: object) -> Iterator[pa.RecordBatch]:
        try:
            attempt()
        except Exception as error:  # Each store has errors of its own.
            yield pa.record_batch([[str(error) or repr(error)]], ["reason"])

    try:
        with explained():
            failures = spark.range(0, 1, 1, 1).mapInArrow(task, "reason string").collect()
    except Exception as error:
        return reason_of(error).rstrip(".")
    return failures[0][0].rstrip(".") if failures else None


def heap_megabytes() -> int:
    """Half of the machine or container, which leaves the rest to the Python workers."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return max(_MIN_HEAP_MB, min(_MAX_HEAP_MB, min(limits) // 2 // 2**20))


def _sql_defaults(version: str) -> dict[str, str]:
    return _SQL_DEFAULTS if version.startswith("3.") else _SQL_DEFAULTS | _SPARK_4_DEFAULTS


def _databricks() -> Any:
    """The session class of databricks-connect, whose pyspark can start no JVM."""
    with suppress(ImportError):
        return importlib.import_module("databricks.connect").DatabricksSession
    return None


def _connect() -> SparkSession:
    spark: SparkSession = (_databricks() or SparkSession).builder.getOrCreate()
    for key, value in _sql_defaults(spark.version).items():
        # Serverless platforms refuse most settings.
        with suppress(pyspark.errors.PySparkException):
            if spark.conf.get(key, None) is None:
                spark.conf.set(key, value)
    return spark


def _start(name: str, log_path: str, catalog: bool) -> SparkSession:
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    # Only once it has a JVM does SparkConf hold what spark-submit and spark-defaults.conf have set.
    pyspark.SparkContext._ensure_initialized(gateway=None if submitted else _launch_jvm(log_path))
    conf = pyspark.SparkConf()
    defaults = _sql_defaults(pyspark.__version__) | {"spark.ui.showConsoleProgress": "false"}
    if catalog:
        defaults["spark.sql.catalogImplementation"] = "hive"
    if not submitted:
        conf.setAppName(name)
    master = conf.get("spark.master") or "local"
    if master.partition("[")[0] == "local":
        # spark-submit's JVM writes to the terminal, and ours to a file.
        defaults |= _local_defaults() | {"spark.log.level": "ERROR" if submitted else "WARN"}
        os.environ.setdefault("PYSPARK_PYTHON", conf.get("spark.pyspark.python") or sys.executable)
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _local_defaults() -> dict[str, str]:
    return {
        "spark.ui.enabled": "false",
        # A laptop's host name often resolves to an address that it no longer has.
        "spark.driver.host": os.environ.get("SPARK_LOCAL_IP", "127.0.0.1"),
        "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
    }


def _launch_jvm(log_path: str) -> Any:
    from pyspark.java_gateway import launch_gateway

    # Spark looks at this variable last, after --driver-memory and spark-defaults.conf.
    os.environ.setdefault("SPARK_DRIVER_MEMORY", f"{heap_megabytes()}m")
    try:
        with open(log_path, "ab") as log:
            return launch_gateway(popen_kwargs={"stdout": log, "stderr": log})
    except Exception as error:
        home = os.environ.get("JAVA_HOME")
        java = shutil.which("java", path=os.path.join(home, "bin") if home else None)
        too_old = "UnsupportedClassVersionError" in Path(log_path).read_text(errors="replace")
        if java and not too_old:
            raise
        install = _INSTALL_JAVA.get(sys.platform, "sudo apt-get install default-jre-headless")
        where = f"JAVA_HOME ({home})" if home else "the PATH"
        raise SettingsError(
            f"Spark needs Java 17 or newer, and {where} has none. Point JAVA_HOME at one, or install it:\n"
            f"  {install}\nOr pass --engine local, which needs no Java and names anything that needs Spark."
        ) from error


def spark_path(path: PathLike) -> str:
    """The path for Spark's writers, and for its readers where it may be a glob."""
    return for_spark(path, serves_s3=locate(path).startswith("s3:") and _serves(locate(path)))


def literal_path(path: PathLike) -> str:
    """The path for Spark's readers, with nothing in it taken as a glob."""
    return _GLOB.sub(r"\\\g<0>", spark_path(path))


def has_connector(path: PathLike) -> bool:
    return locate(path).startswith(LOCAL) or _serves(spark_path(path))


def _serves(uri: str) -> bool:
    return _knows_file_system(SparkSession.active(), "/".join(uri.split("/")[:3]))


@lru_cache(maxsize=64)
def _knows_file_system(spark: SparkSession, root: str) -> bool:
    try:
        if context := vars(spark).get("_jsc"):
            hadoop = vars(spark)["_jvm"].org.apache.hadoop.fs.FileSystem
            hadoop.getFileSystemClass(root.partition(":")[0], context.hadoopConfiguration())
        else:
            # A Connect server shows its file systems only in how it fails to find a file.
            _ = spark.read.format("binaryFile").load(f"{root}/woe_spark-absent").schema
    except Exception as error:
        return not NO_CONNECTOR.search(str(error))
    return True


class _Hook:
    """Runs when the JVM begins to exit, and holds it until the job has recorded its end."""

    def __init__(self) -> None:
        self.ended = Event()

    def run(self) -> None:
        if not self.ended.is_set():
            os.kill(os.getpid(), signal.SIGTERM)
            self.ended.wait(_EXIT_SECONDS)

    class Java:
        implements = ("java.lang.Runnable",)


@contextmanager
def stopping_with_the_jvm() -> Iterator[None]:
    """Passes on a signal to spark-submit, whose JVM would exit without a word to the Python it started.

    A notebook's JVM is already in use, and is left alone.
    """
    hook = _Hook()
    with ExitStack() as undo:
        # A platform that bars these calls can still run the job.
        with suppress(Exception):
            if pyspark.SparkContext._gateway is None:
                undo.enter_context(_registered(hook))
        undo.callback(hook.ended.set)
        yield


@contextmanager
def _registered(hook: _Hook) -> Iterator[None]:
    from pyspark.java_gateway import ensure_callback_server_started

    pyspark.SparkContext._ensure_initialized()
    gateway = pyspark.SparkContext._gateway
    assert gateway is not None
    ensure_callback_server_started(gateway)
    thread = gateway.jvm.java.lang.Thread(hook)
    runtime = gateway.jvm.java.lang.Runtime.getRuntime()
    runtime.addShutdownHook(thread)
    try:
        yield
    finally:
        # This fails once the JVM is exiting.
        with suppress(Exception):
            runtime.removeShutdownHook(thread)
