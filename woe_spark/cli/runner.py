"""Runs a command: its settings and its engine, the API's job, safe output and the run record.

Nothing is published or shown until the job has returned, so that the record is complete and a summary is
never that of a failed run.
"""

import gc
import os
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from woe_spark.errors import SettingsError, WoeSparkError
from woe_spark.locations import filesystem, for_comparing, locate
from woe_spark.redaction import Redaction
from woe_spark.settings import InputSettings, Settings, given
from woe_spark.storage.files import read_bytes, write_bytes
from woe_spark.storage.folder import OutputFolder, refuse_overlap
from woe_spark.storage.publish import Output, Staging, publishing
from woe_spark.storage.record import RunRecord, is_record

from .commands import Command
from .configuration import load_settings
from .terminal import Terminal

if TYPE_CHECKING:
    from rich.console import RenderableType

    from woe_spark.api.job import Result
    from woe_spark.api.run import RunResult

DONE = 0
FAILED = 1
MISTAKE = 2
LIMIT_EXCEEDED = 3
STOPPED = 128 + signal.SIGTERM


def run_command(
    command: Command, files: list[str], flags: Mapping[str, Any], assignments: list[str], engine: str
) -> int:
    """Runs a command from its settings to its record, and returns the exit code."""
    flagged = {key: value for key, value in flags.items() if "." in key}
    arguments = {key: value for key, value in flags.items() if key not in flagged}
    with Terminal() as terminal:
        try:
            settings = load_settings(files, flagged, assignments)
            terminal.redaction = Redaction([given(settings), arguments])
            with _stoppable():
                record = _Execution(command, settings, arguments, engine, terminal).run()
            return LIMIT_EXCEEDED if record.limits_exceeded else DONE
        except Stopped:
            return STOPPED
        except WoeSparkError as error:
            terminal.mistake(error)
            return MISTAKE
        except Exception as error:
            terminal.crash(error)
            return FAILED


class _Execution:
    """One run of one command."""

    def __init__(
        self, command: Command, settings: Settings, arguments: dict[str, Any], engine: str, terminal: Terminal
    ) -> None:
        if engine not in ("auto", "spark", "local"):
            raise SettingsError(f"--engine {engine} is unknown. Use auto, spark or local.")
        self._command = command
        self._settings = settings
        self._arguments = arguments
        self._asked_engine = engine
        self._terminal = terminal
        self._record = RunRecord(
            command=command.name,
            arguments=arguments,
            settings=given(settings),
            inputs=_input_paths(command, settings, arguments),
            log=terminal.log_path,
        )
        self._record_path = _record_path(command, settings, self._record.inputs)
        # Holds the SparkSession, once one is needed.
        self._resources = ExitStack()

    def run(self) -> RunRecord:
        record = self._record
        try:
            self._save_record()
            output = self._output()
            with self._resources, publishing(output, record), self._stopping_spark_on_failure():
                summary = self._work(output)
            self._save_record()
        except BaseException as error:
            _ignore_stops()
            if record.status != "failed":
                record.fail(error)
            # The first error is the one to report, even when the record cannot be written either.
            with suppress(OSError, SettingsError):
                self._save_record()
            raise
        for part in summary:
            self._terminal.show(part)
        for limit in record.limits_exceeded:
            self._terminal.warn(limit)
        if output.name:
            self._terminal.note(f"Wrote {output.name}")
        return record

    def _output(self) -> Output:
        settings = self._settings
        if self._command.writes == "stdout":
            return _StandardOutput()
        if self._command.writes == "table":
            with _importing():
                from woe_spark.storage.table_output import table_output

            return table_output(settings, self._record.inputs)
        if not settings.output.path:
            raise SettingsError("No output is set. Pass --output FOLDER or set output.path.")
        refuse_overlap(locate(settings.output.path), self._record.inputs)
        may_replace = settings.output.mode == "overwrite"
        writes_model = self._command.writes == "model"
        return Staging(OutputFolder(settings.output.path, may_replace=may_replace, writes_model=writes_model))

    def _work(self, output: Any) -> list["RenderableType"]:
        """Calls the job and writes its result aside. Returns the summary to show."""
        command = self._command
        module, _, name = command.job.partition(".")
        with _importing():
            from woe_spark.api.cases import with_defaults
            from woe_spark.api.job import Job

            from .engine import Engine

            do_job = getattr(import_module(f"woe_spark.api.{module}"), name)
        engine = Engine(
            asked=self._asked_engine,
            inputs=_tables_read(command, self._settings),
            output=self._settings.output,
            table_output=output if command.writes == "table" else None,
            record=self._record,
            terminal=self._terminal,
            stage=self._stage,
            resources=self._resources,
        )
        job = Job(with_defaults(self._settings), engine.open, self._stage)
        return engine.run(lambda: self._write(do_job(job, **self._arguments), output))

    def _write(self, result: Any, output: Any) -> list["RenderableType"]:
        """Writes a `Result`, a `ModellingTable`, `ScoredRows` or what is `Printed`, as the command has it."""
        command = self._command
        if command.writes in ("model", "files"):
            return self._write_files(result, output)
        if command.has_report:
            from woe_spark.report.console import as_terminal

            with self._stage("Writing"):
                return [as_terminal(result.write(output, self._record))]
        self._record.model_hash = result.model_hash
        if command.writes == "stdout":
            output.content = result.content
            return []
        with self._stage("Writing"):
            return [result.summary(output.write(result.source, result.scoring, self._record))]

    def _write_files(self, result: "Result", folder: Staging) -> list["RenderableType"]:
        from woe_spark.api.job import write_report
        from woe_spark.report.console import as_terminal

        result.notes().add_to(self._record)
        with self._stage("Saving"):
            result.write_files(folder)
            document = result.document()
            if self._command.has_report:
                write_report(document, folder, self._settings)
        summary = [as_terminal(document)]
        # Only a card that has passed its checks is logged.
        if self._arguments.get("mlflow"):
            with self._stage("Logging to MLflow"):
                summary.append(f"The card is in MLflow as {cast('RunResult', result).log_to_mlflow()}")
        return summary

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        """Shows and times a step."""
        start = time.perf_counter()
        try:
            with self._terminal.busy(name):
                yield
        finally:
            seconds = time.perf_counter() - start
            self._record.add_stage(name, seconds)
        self._terminal.note(f"{name} took {seconds:.1f} s")

    @contextmanager
    def _stopping_spark_on_failure(self) -> Iterator[None]:
        """Tasks that were still running would write again what is about to be cleared away."""
        try:
            yield
        except BaseException:
            _ignore_stops()
            self._resources.close()
            raise

    def _save_record(self) -> None:
        if self._record_path:
            write_bytes(self._record_path, self._record.to_json())


class _StandardOutput:
    """The output of a command that prints its result."""

    name = ""
    content = b""

    def begin(self, record: RunRecord) -> None: ...

    def publish(self, record: RunRecord) -> None:
        # As bytes, since a terminal's wrapping or encoding would change the levels in it.
        sys.stdout.buffer.write(self.content)

    def abandon(self, record: RunRecord) -> None: ...


@contextmanager
def _importing() -> Iterator[None]:
    """Imports make many objects that all live on, so searching them for garbage only slows the start."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _tables_read(command: Command, settings: Settings) -> list[InputSettings]:
    """One settings file serves every command, but only `run` reads a separate holdout."""
    tables = [] if settings.cases and not settings.input.names_source else [settings.input]
    if command.name == "run" and settings.split.input:
        tables.append(settings.split.input)
    return tables + [source.input for source in settings.history.values() if source.names_source]


def _input_paths(command: Command, settings: Settings, arguments: Mapping[str, Any]) -> list[str]:
    """Every path that the command reads or its settings call an input, as URIs."""
    paths = [table.path for table in _tables_read(command, settings) if table.path]
    for flag in command.flags:
        if flag.is_input and flag.key in arguments:
            value = arguments[flag.key]
            paths += [value] if isinstance(value, str) else value
    # A matrix may be typed out in place of its path.
    typed = [matrix for matrix in arguments.get("matrices", ()) if matrix.startswith("[")]
    return [locate(path) for path in paths if path not in typed]


def _record_path(command: Command, settings: Settings, inputs: list[str]) -> str | None:
    """The file that gets the run record whatever happens, if any. A named table has no folder to hold it."""
    output = settings.output
    path = output.record
    if not path and output.table and command.writes == "table":
        path = f"_{output.table}.run.json"
    if not path:
        return None
    refuse_overlap(locate(path), inputs)
    fs, name = filesystem(path)
    if output.path and for_comparing(path).startswith(f"{for_comparing(output.path)}/"):
        problem = "lies inside the output"
    elif fs.isfile(name) and not is_record(read_bytes(path)):
        problem = "would replace a file that is no run record"
    else:
        return path
    raise SettingsError(f"output.record = {path!r} {problem}. Choose another file.")


class Stopped(KeyboardInterrupt):
    """It is of this kind because Py4J then gives up the call that it is waiting for."""


@contextmanager
def _stoppable() -> Iterator[None]:
    """Schedulers stop a job with SIGTERM. As an exception, it lets the job clean up and record its end."""
    with ExitStack() as undo:
        previous = signal.signal(signal.SIGTERM, _stop)
        undo.callback(signal.signal, signal.SIGTERM, previous)
        if "PYSPARK_GATEWAY_PORT" in os.environ:
            from woe_spark.engines.spark.session import stopping_with_the_jvm

            undo.enter_context(stopping_with_the_jvm())
        yield


def _stop(*_: object) -> None:
    _ignore_stops()
    raise Stopped("The job was stopped by SIGTERM.")


def _ignore_stops() -> None:
    """A job that is already ending must get to write its record."""
    signal.signal(signal.SIGTERM, lambda *_: None)
