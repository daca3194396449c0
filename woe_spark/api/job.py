"""What every job is given, and what it returns: a result that writes its files and describes itself.

A job is a function `<command>_job(job, ...)` that returns a `Result`. A Python function makes the `Job`
from its keywords, and a command makes it from its flags, so the steps are written once for both.
"""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from woe_spark.binning.target import RowCounts
from woe_spark.engines.local import frame_table
from woe_spark.engines.table import Source
from woe_spark.errors import NeedsSpark, SettingsError
from woe_spark.findings import Finding
from woe_spark.io.column_types import TEXT_SETTINGS, with_text_typed
from woe_spark.io.read import read_table
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.settings import InputSettings, Settings, given
from woe_spark.storage.files import write_bytes
from woe_spark.storage.folder import OutputFolder
from woe_spark.storage.publish import Staging, publishing
from woe_spark.storage.record import RunRecord
from woe_spark.values.text_types import ColumnUses

from .cases import CaseBuilder, Cases, with_defaults
from .needs import ModelUses

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from woe_spark.report.document import Report

# One section of the settings, as a Python caller gives it.
Options = Mapping[str, Any] | None
# By name, each source of history: a table, a path, or its settings, in which `data` may be a table.
Sources = Mapping[str, Any] | None


@dataclass(frozen=True)
class Job:
    """One call of a function or a command."""

    settings: Settings
    # Opens the table that some `[input]` settings name, on the engine that the caller has chosen.
    open: Callable[[InputSettings, ColumnUses], Source]
    # Wraps a step, so that a command can show and time it.
    stage: Callable[[str], AbstractContextManager[object]] = nullcontext
    # The table that a Python caller gave, and the sources by name. They are kept out of the settings,
    # because those are shown and stored.
    table: Any = field(default=None, repr=False)
    sources: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls, df: Any = None, /, input: Options = None, history: Sources = None, **sections: Options
    ) -> "Job":
        """The job of a Python call, on a table or a path. Each keyword is a section of the settings."""
        if _is_path(df):
            input = {**(input or {}), "path": os.fspath(df)}
            df = None
        elif df is not None:
            _refuse_path_settings(input or {}, "input")
        described, sources = _sources_apart(history)
        settings = Settings.parse({**sections, "input": input, "history": described})
        for name in sources:
            _refuse_path_settings(settings.history[name].input.model_fields_set, f"history.{name}")
        # Cases and their history must be on one engine, so a table in memory keeps the paths off Spark.
        in_memory = any(table is not None and not _is_on_spark(table) for table in (df, *sources.values()))
        open_path = partial(_open_path, on_spark=not (described and in_memory))
        return cls(with_defaults(settings), open_path, table=df, sources=sources)

    def with_settings(self, settings: Settings) -> "Job":
        """The same job under other settings, such as those that a stored card hands on."""
        return replace(self, settings=settings)

    def read(self, uses: ColumnUses, input: InputSettings | None = None) -> Source:
        """The job's table, or the further one that `input` names, with those built columns that it uses."""
        cases = self.build(ModelUses(**vars(uses)), input)
        cases.log_findings()
        return cases.table

    def build(self, uses: ColumnUses, input: InputSettings | None = None, reused: bool = False) -> Cases:
        """The job's table, and how it was built. Every job gets its rows from here.

        Unless `uses` are those of a model, it has every column that the settings define. On Spark,
        the history features of a table that is `reused` are cached for its later scans.
        """
        settings = self.settings
        open_cases: Callable[[ColumnUses], Source] | None = partial(self.open, input or settings.input)
        if input is None and self.table is not None:
            open_cases = partial(_open_table, self.table, settings.input)
        elif input is None and settings.cases and not settings.input.names_source:
            open_cases = None
        return CaseBuilder(settings, uses, open_cases, self._open_source, self.stage, reused).build()

    def _open_source(self, name: str, uses: ColumnUses) -> Source | None:
        section = self.settings.history.get(name)
        if section and name in self.sources:
            return _open_table(self.sources[name], section.input, uses)
        return self.open(section.input, uses) if section and section.names_source else None


def running_session() -> "SparkSession | None":
    """The caller's SparkSession. There can be none before pyspark is imported, so that is left undone."""
    if "pyspark" in sys.modules:
        from woe_spark.engines.spark.session import active_session

        with suppress(SettingsError):
            return active_session()
    return None


def _sources_apart(history: Sources) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """Returns the settings of the sources, and apart from them the tables that were given."""
    if history is None:
        return None, {}
    if not isinstance(history, Mapping):
        raise SettingsError('history takes a dict of sources by name, as in {"statements": table}.')
    described = {}
    tables = {}
    for name, source in history.items():
        described[name] = dict(source) if isinstance(source, Mapping) else {"data": source}
        data = described[name].pop("data", None)
        if _is_path(data) and "path" not in described[name]:
            described[name]["path"] = os.fspath(data)
        elif data is not None:
            tables[name] = data
    return described, tables


def _refuse_path_settings(keys: Iterable[str], section: str) -> None:
    if unused := sorted(key for key in keys if key not in TEXT_SETTINGS):
        raise SettingsError(f"{section}.{unused[0]} says how to read a path. Leave it out for a table.")


def _is_path(df: Any) -> bool:
    return isinstance(df, str | os.PathLike)


def _is_on_spark(df: Any) -> bool:
    return hasattr(type(df), "mapInArrow")


def _open_path(input: InputSettings, uses: ColumnUses, on_spark: bool) -> Source:
    """Reads on the caller's SparkSession if there is one, and otherwise in this process."""
    if not input.names_source:
        raise _not_a_table(None)
    try:
        return read_table(input, uses, running_session() if on_spark else None)
    except NeedsSpark as error:
        remedy = "Start a SparkSession first: SparkSession.builder.getOrCreate()."
        if not on_spark:
            remedy = "Give the cases and every source as Spark DataFrames or paths."
        raise NeedsSpark(f"{error} {remedy}") from None


def _open_table(df: Any, input: InputSettings, uses: ColumnUses) -> Source:
    if _is_on_spark(df):
        from woe_spark.engines.spark.table import SparkTable

        return with_text_typed(SparkTable(df), input, uses)
    table = frame_table(df)
    if table is None:
        raise _not_a_table(df)
    return with_text_typed(table, input, uses)


def _not_a_table(df: Any) -> SettingsError:
    return SettingsError(
        "Expected a path, or a Spark, pandas, Polars, DuckDB or Arrow table, not "
        f"{type(df).__module__}.{type(df).__name__}."
    )


@dataclass(frozen=True)
class Notes:
    """What a result adds to the run record."""

    rows: RowCounts | None = None
    model_hash: str | None = None
    findings: Sequence[Finding] = ()
    # One sentence for each limit that tripped. Any makes a command exit with 3, after it has published.
    limits_exceeded: Sequence[str] = ()

    def add_to(self, record: RunRecord) -> None:
        record.rows = None if self.rows is None else asdict(self.rows)
        record.model_hash = self.model_hash
        record.warnings += map(str, self.findings)
        record.limits_exceeded += self.limits_exceeded


class Reported(ABC):
    """Whatever has a document has a report and a view in notebooks."""

    @abstractmethod
    def document(self) -> "Report":
        """What a person is shown, in the terminal, the report and a notebook alike."""

    @redacting
    def save_report(self, path: PathLike) -> None:
        """Writes the report as one HTML file, which needs no network to be read.

        Args:
            path: The file to write, on disk or at a URI. An earlier file is replaced.
        """
        from woe_spark.report.page import as_page

        write_bytes(path, as_page(self.document()).encode())

    def _repr_html_(self) -> str:
        from woe_spark.report.page import as_notebook

        return as_notebook(self.document())


class Result(Reported):
    """A command publishes its result's files, records its notes and prints its document."""

    @abstractmethod
    def write_files(self, folder: Staging) -> None:
        """Writes the command's files aside, all but report.html. Raising keeps the previous output."""

    @abstractmethod
    def notes(self) -> Notes:
        """What the run record says of it."""


@dataclass(frozen=True)
class Printed:
    """What a job returns if its command writes to standard output."""

    content: bytes
    model_hash: str


def write_report(document: "Report", folder: Staging, settings: Settings) -> None:
    """Adds report.html, unless `output.report` is off."""
    if settings.output.report:
        from woe_spark.report.page import as_page

        folder.write("report.html", as_page(document))


def publish(
    result: Result, path: PathLike, command: str, settings: Settings, writes_model: bool = True
) -> None:
    """Saves a result from Python: the files of `command`, as safely as it does."""
    record = RunRecord(command=command, settings=given(settings))
    folder = Staging(OutputFolder(path, writes_model=writes_model))
    with publishing(folder, record):
        result.notes().add_to(record)
        result.write_files(folder)
        write_report(result.document(), folder, settings)
