"""`--engine`: whether a command's rows go through Spark or through this process, and why."""

import glob
import logging
import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from woe_spark.api.job import running_session
from woe_spark.engines.table import Source
from woe_spark.errors import DataError, NeedsSpark, SettingsError
from woe_spark.io import read
from woe_spark.locations import LOCAL, for_people, locate
from woe_spark.settings import InputSettings, OutputSettings
from woe_spark.settings.output import is_jdbc
from woe_spark.storage.folder import refuse_overlap, wider_glob
from woe_spark.storage.record import RunRecord
from woe_spark.storage.table_output import TableOutput, why_spark
from woe_spark.values.text_types import ColumnUses

from .terminal import Terminal

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_log = logging.getLogger(__name__)

# `run` keeps about a byte for each row and feature, which this holds to a few gigabytes.
MAX_LOCAL_BYTES = 2 * 10**9

_MASTER_ARGUMENT = re.compile(r"--master|--remote|spark\.(master|remote)\b")
_MASTER_PROPERTY = re.compile(r"^\s*spark\.(master|remote)[\s=:]", re.MULTILINE)
_Done = TypeVar("_Done")


@dataclass
class Engine:
    """Opens a command's tables. It chooses when the first is asked for, and starts Spark only if need be."""

    # The value of --engine.
    asked: str
    inputs: Sequence[InputSettings]
    output: OutputSettings
    # None for a command that writes no table.
    table_output: TableOutput | None
    # It gets the choice and its reason.
    record: RunRecord
    terminal: Terminal
    stage: Callable[[str], AbstractContextManager[object]]
    # A SparkSession that is started here is stopped with these.
    resources: ExitStack
    _spark: "SparkSession | None" = field(default=None, init=False)

    def run(self, work: Callable[[], _Done]) -> _Done:
        """Does the work. Some things that need Spark show only on the way, and then it starts again there."""
        try:
            done = self._explained(work)
        except NeedsSpark as error:
            if self.record.engine == "spark":
                raise
            if self.asked == "local":
                raise SettingsError(f"{_sentence(str(error))} Use --engine spark or auto.") from None
            self._settle("spark", str(error))
            if self.table_output:
                # Spark would add its rows to those that were written so far.
                self.table_output.abandon(self.record)
            done = self._explained(work)
        if self.record.engine is None:
            self.record.engine = "local"
            self.record.engine_reason = "The command reads no table."
        return done

    def open(self, input: InputSettings, uses: ColumnUses) -> Source:
        """The table that `input` names."""
        if self.record.engine is None:
            for one in self.inputs:
                _require_input(one)
            self._settle(*self._choose())
        if self.record.engine == "spark" and self._spark is None:
            self._spark = self._start_spark()
        with self.stage("Reading"):
            table = read.read_table(input, uses, self._spark)
            if input.path is None:
                self._refuse_output_among_files(table, input)
            elif table.version is not None:
                self.record.input_versions[locate(input.path)] = table.version
        return table

    def _choose(self) -> tuple[Literal["spark", "local"], str]:
        if self.asked == "spark":
            return "spark", "--engine asks for it"
        if self.asked == "auto" and (reason := _why_spark_is_expected()):
            return "spark", reason
        if self.table_output and (reason := why_spark(self.output)):
            raise NeedsSpark(reason)
        for input in self.inputs:
            if reason := read.why_spark(input):
                raise NeedsSpark(f"This needs Spark, because {reason}.")
        if self.asked == "local":
            return "local", "--engine asks for it"
        size = sum(map(read.input_bytes, self.inputs))
        if size > MAX_LOCAL_BYTES:
            return "spark", f"The input has {_megabytes(size)}, which is over {_megabytes(MAX_LOCAL_BYTES)}"
        return "local", f"The input has only {_megabytes(size)}, and nothing calls for Spark"

    def _settle(self, engine: Literal["spark", "local"], reason: str) -> None:
        self.record.engine = engine
        self.record.engine_reason = _sentence(reason)
        self.terminal.note(f"The engine is {engine}. {self.record.engine_reason}")

    def _start_spark(self) -> "SparkSession":
        with self.stage("Starting Spark"):
            from woe_spark.engines.spark.session import session, spans_machines

            writes_to_catalog = bool(self.table_output and self.table_output.in_catalog)
            uses_catalog = writes_to_catalog or any(map(_is_in_catalog, self.inputs))
            started = session(f"woe-spark {self.record.command}", self.terminal.log_path, uses_catalog)
            spark = self.resources.enter_context(started)
            self.record.versions["spark"] = spark.version
            if self.table_output:
                self.table_output.check_with(spark)
            folder = None if self.table_output and self.output.table else self.output.path
            if folder and locate(folder).startswith(LOCAL) and spans_machines(spark):
                warning = "%s is a local path, so every Spark machine must mount it. Or give a URI."
                _log.warning(warning, for_people(folder))
        return spark

    def _explained(self, work: Callable[[], _Done]) -> _Done:
        """The user's mistakes that surface inside Spark's jobs become short errors."""
        try:
            return work()
        except Exception:
            if self.record.engine != "spark" or self._spark is None:
                raise
            from woe_spark.engines.spark.failures import explained

            with explained():
                raise

    def _refuse_output_among_files(self, table: Source, input: InputSettings) -> None:
        """Only Spark knows the files behind a catalog table or a query. A written table checks for itself."""
        if self.output.path and not self.table_output:
            from woe_spark.io.catalog import files_behind

            name = input.table if _is_in_catalog(input) else None
            refuse_overlap(locate(self.output.path), files_behind(table.frame, name))


def _require_input(input: InputSettings) -> None:
    """Catches the commonest mistakes, which are not worth waiting for a JVM."""
    input.require_source()
    if input.path and locate(input.path).startswith(LOCAL) and "SPARK_REMOTE" not in os.environ:
        path = for_people(input.path)
        if not os.path.exists(path) and not glob.glob(wider_glob(path)):
            raise DataError(f"There is no file at {path}. Check --input, or the path in the settings.")


def _is_in_catalog(input: InputSettings) -> bool:
    return bool(input.table or input.query) and not is_jdbc(input.format)


def _why_spark_is_expected() -> str | None:
    """What shows that the user has pointed this job at a Spark. It is found without importing pyspark."""
    if running_session():
        return "A SparkSession is running in this process"
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        return "spark-submit started the job"
    if "SPARK_REMOTE" in os.environ:
        return "SPARK_REMOTE names a Spark Connect server"
    if "DATABRICKS_RUNTIME_VERSION" in os.environ or _has_databricks_connect():
        return "This Python is set up for Databricks"
    if os.environ.get("MASTER"):
        return "MASTER names a master"
    if _MASTER_ARGUMENT.search(os.environ.get("PYSPARK_SUBMIT_ARGS", "")):
        return "PYSPARK_SUBMIT_ARGS names a master"
    if _MASTER_PROPERTY.search(_spark_defaults()):
        return "spark-defaults.conf names a master"
    return None


def _has_databricks_connect() -> bool:
    return bool(find_spec("databricks") and find_spec("databricks.connect"))


def _spark_defaults() -> str:
    """The text of the spark-defaults.conf that Spark would read, if there is one."""
    package = find_spec("pyspark")
    installed = Path(package.origin).parent if package and package.origin else "."
    home = Path(os.environ.get("SPARK_HOME") or installed)
    folder = Path(os.environ.get("SPARK_CONF_DIR") or home / "conf")
    with suppress(OSError):
        return (folder / "spark-defaults.conf").read_text(errors="replace")
    return ""


def _megabytes(size: int) -> str:
    return f"{max(size / 10**6, 0.1):,.1f} MB"


def _sentence(text: str) -> str:
    return text.rstrip(".") + "."
