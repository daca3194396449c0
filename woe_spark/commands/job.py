"""What every command shares: its settings, Spark, progress, safe output and the run record.

A command is a module with `run(job, ...)`. It returns None, or a sequence with one sentence for each limit
that tripped, which makes the exit code 3; its output is published either way. Nothing is published or shown
until `run` has returned, so that the record is complete and a summary is never that of a failed run.
"""

import importlib
import logging
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from woe_spark.cli.commands import Command
from woe_spark.cli.configuration import load_settings
from woe_spark.cli.terminal import Terminal
from woe_spark.errors import SettingsError, WoeSparkError
from woe_spark.locations import locate
from woe_spark.redaction import Redaction
from woe_spark.settings import InputSettings, Settings, given
from woe_spark.settings.output import is_jdbc
from woe_spark.storage.files import write_bytes
from woe_spark.storage.folder import refuse_overlap
from woe_spark.storage.record import RunRecord

from .destination import DatabaseDestination, Destination, FolderDestination, TableDestination
from .inputs import check_record_path, files_behind, input_paths, partitioned, require_input, scope_of
from .stopping import Stopped, ignore_stops, stoppable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from rich.console import RenderableType

    from woe_spark.binning.target import RowCounts
    from woe_spark.engines.spark.table import SparkTable
    from woe_spark.storage.publish import Staging
    from woe_spark.values.needs import Needs

    from .destination import ObservedThinRows

log = logging.getLogger(__name__)

DONE, FAILED, MISTAKE, LIMIT_EXCEEDED = 0, 1, 2, 3
STOPPED = 128 + signal.SIGTERM


def run_former(command: Command, files: list[str], flags: Mapping[str, Any], assignments: list[str]) -> int:
    """Runs a command from its settings to its record, and returns the exit code."""
    flagged = {key: value for key, value in flags.items() if "." in key}
    arguments = {key: value for key, value in flags.items() if key not in flagged}
    with Terminal() as terminal:
        try:
            job = Job(command, load_settings(files, flagged, assignments), arguments, terminal)
            with stoppable():
                return LIMIT_EXCEEDED if job.execute() else DONE
        except Stopped:
            return STOPPED
        except WoeSparkError as error:
            terminal.mistake(error)
            return MISTAKE
        except Exception as error:
            terminal.crash(error)
            return FAILED


class Job:
    def __init__(self, command: Command, settings: Settings, arguments: dict[str, Any], terminal: Terminal):
        self.settings = settings
        terminal.redaction = Redaction([given(settings), arguments])
        inputs = input_paths(command, settings, arguments)
        self._record = RunRecord(
            command=command.name,
            arguments=arguments,
            settings=given(settings),
            inputs=inputs,
            log=terminal.log_path,
        )
        self._table = settings.output.table if command.writes == "table" else None
        kind = Destination if command.writes == "stdout" else FolderDestination
        if self._table:
            kind = DatabaseDestination if is_jdbc(settings.output.format) else TableDestination
        self._destination = kind(command, settings.output, inputs)
        if command.writes == "table":
            output = partitioned(settings.output, settings.input)
            self._destination = kind(
                command, output, inputs, scope_of(settings.input), (*settings.input.types,)
            )
        self._terminal = terminal
        self._results: list[RenderableType] = []
        self._resources = ExitStack()

    @cached_property
    def spark(self) -> "SparkSession":
        """Starts Spark the first time it is asked for."""
        with self.stage("Starting Spark"):
            from woe_spark.engines.spark.session import session

            sources = [self.settings.input, self.settings.split.input or self.settings.input]
            catalog = isinstance(self._destination, TableDestination) or any(map(_in_catalog, sources))
            started = session(f"woe-spark {self._record.command}", self._terminal.log_path, catalog)
            spark = self._resources.enter_context(started)
            self._record.versions["spark"] = spark.version
            self._destination.check_with(spark)
        return spark

    def read(self, needs: "Needs", input: InputSettings | None = None) -> "SparkTable":
        """The table that `input` names; by default, that of the `[input]` settings."""
        source = input or self.settings.input
        require_input(source)
        spark = self.spark
        with self.stage("Reading"):
            from woe_spark.engines.spark.read import read_table

            table = read_table(spark, source, needs)
            if source.path is None and (output := self._destination.location(spark)):
                refuse_overlap(
                    output, files_behind(table.frame, source.table if _in_catalog(source) else None)
                )
            if source.path and table.version is not None:
                self._record.input_versions[locate(source.path)] = table.version
        self._destination.is_blank = lambda column: column in table.types and not table.holds(column)
        return table

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Shows and times a step, and explains the mistakes that surface in its Spark jobs."""
        start = time.perf_counter()
        try:
            with self._terminal.busy(name):
                yield
        except Exception:
            if "spark" not in vars(self):
                raise
            from woe_spark.engines.spark.failures import explained

            with explained():
                raise
        finally:
            seconds = time.perf_counter() - start
            self._record.add_stage(name, seconds)
        self._terminal.note(f"{name} took {seconds:.1f} s")

    @property
    def output(self) -> "Staging":
        """The folder aside in which to write the output."""
        assert isinstance(self._destination, FolderDestination), "this command has no output folder"
        return self._destination.staging

    def kept_columns(self, keys: tuple[str, ...] | None, table: "SparkTable") -> tuple[str, ...] | None:
        """The input columns to keep: `keys`, and those that the output is partitioned by."""
        partitions = (name for name in self._destination.output.partition_by if name in table.types)
        return None if keys is None else (*keys, *partitions)

    def write_table(self, frame: "DataFrame", observed: "ObservedThinRows") -> int:
        """Writes `frame` as `[output]` says, if it passes `[checks]`, and returns its number of rows."""
        with self.stage("Writing"):
            return self._destination.write(frame, partial(self._check, observed))

    def _check(self, observed: "ObservedThinRows", rows: int) -> None:
        from woe_spark.deploy.unusual_rows import check_unknown
        from woe_spark.validation.checks import check_rows

        from .destination import check_periods

        record = self._record
        record.rows = {"read": rows, "used": rows, "left_out": {}}
        check_rows(rows, self.settings.checks)
        if not rows:
            log.warning("The input has no rows, so the output has none either.")
            return
        sums = observed.sums(rows)
        record.rows_in_thin_bins = observed.thin.by_feature(sums)
        unknown = observed.unknown.by_feature(sums)
        check_unknown(unknown, rows, self.settings.checks)
        named = self.settings.input.partition
        keys = [key for key in self._destination.output.partition_by if key not in named]
        check_periods(unknown, rows, self.settings.checks, partial(observed.by_period, keys))
        for warning in observed.thin.warnings(record.rows_in_thin_bins, rows):
            log.warning("%s", warning)
            record.warnings.append(warning)

    def note(
        self, rows: "RowCounts | None" = None, model_hash: str | None = None, warnings: Sequence[str] = ()
    ) -> None:
        """Adds to the run record."""
        self._record.rows = self._record.rows if rows is None else asdict(rows)
        self._record.warnings += warnings
        self._record.model_hash = model_hash or self._record.model_hash

    def show(self, result: "RenderableType") -> None:
        """Adds to the summary on standard output."""
        self._results.append(result)

    def execute(self) -> Sequence[str]:
        """Returns the limits that tripped."""
        record, destination, output = self._record, self._destination, self.settings.output
        if record_path := output.record or (self._table and f"_{self._table}.run.json"):
            check_record_path(record_path, output.path, record.inputs)

        def save_record() -> None:
            if record_path:
                write_bytes(record_path, record.to_json())

        try:
            with self._resources:
                save_record()
                destination.open(record)
                run = importlib.import_module(f"woe_spark.commands.{record.command}").run
                record.limits_exceeded = list(run(self, **record.arguments) or ())
                record.finish()
                destination.publish(record)
                save_record()
        except BaseException as error:
            ignore_stops()
            record.fail(error)
            # The first error is the one to report, even when the record cannot be written either.
            with suppress(OSError, SettingsError):
                destination.abandon(record)
            with suppress(OSError, SettingsError):
                save_record()
            raise
        for result in self._results:
            self._terminal.show(result)
        for limit in record.limits_exceeded:
            log.warning("%s", limit)
        if destination.name:
            self._terminal.note(f"Wrote {destination.name}")
        return record.limits_exceeded


def _in_catalog(source: InputSettings) -> bool:
    return bool(source.table or source.query) and not is_jdbc(source.format)
