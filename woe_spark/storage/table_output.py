"""Where `score` and `transform` write: a folder, a catalog's table or a database's, from either engine.

Each kind writes the rows aside, has them pass `[checks]`, and only then lets them replace the previous ones.
"""

import hashlib
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING

from woe_spark.deploy.columns import Scoring
from woe_spark.deploy.unusual_rows import Sums, UnusualRows, check_unknown
from woe_spark.engines.local import LocalSource
from woe_spark.engines.table import Source
from woe_spark.errors import DataError, NeedsSpark, SettingsError, listing, suggestion
from woe_spark.io.partitions import Scope, label, tells_time
from woe_spark.io.spark_types import conversions
from woe_spark.io.write_formats import ENDINGS, knows_option
from woe_spark.io.write_local import LocalRows, TaskRows
from woe_spark.locations import locate
from woe_spark.settings import InputSettings, OutputSettings, Settings
from woe_spark.settings.output import is_jdbc
from woe_spark.validation.checks import check_rows

from .files import writable
from .folder import TYPE_REMEDY, FileLayout, OutputFolder, refuse_overlap
from .publish import Staging
from .record import RunRecord

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from woe_spark.engines.spark.table import SparkTable
    from woe_spark.io.write_spark import SparkRows

_log = logging.getLogger(__name__)

# Is told the number of rows before they replace any, and raises to keep the previous output.
_Approve = Callable[[int], None]
# Formats that are nothing but files, so that moving the files publishes the table. Delta's need a commit too.
_FILE_FORMATS = ("parquet", "delta", "orc", "csv", "tsv", "json", "jsonl", "avro")
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded")
_NEW_TABLE_REMEDY = "Correct the input, or write all partitions to a new table"


def why_spark(output: OutputSettings) -> str | None:
    """Names what only Spark can write, or returns None if the local engine can write this output."""
    if output.table:
        return "output.table names a table that only Spark can write."
    format = _files_format(output)
    if format not in ENDINGS:
        return f"Only Spark can write output.format = {output.format!r}."
    if unknown := [key for key, value in output.options.items() if not knows_option(format, key, value)]:
        return f"output.options has {listing(unknown)}, which only Spark's writer follows."
    return None


def table_output(settings: Settings, inputs: Sequence[str]) -> "TableOutput":
    """Returns the output that `[output]` describes. It must keep clear of the URIs `inputs`."""
    return NamedOutput(settings, inputs) if settings.output.table else FolderOutput(settings, inputs)


class TableOutput(ABC):
    """A table to be written. Its calls come in the order `begin`, `write`, and `publish` or `abandon`."""

    def __init__(self, settings: Settings, inputs: Sequence[str]) -> None:
        self._settings = settings
        self._inputs = inputs
        self._output = _partitioned(settings.output, settings.input)
        self._scope = _scope_of(settings.input)
        # Whether the session needs a catalog whose tables outlive it.
        self.in_catalog = bool(settings.output.table) and not is_jdbc(settings.output.format)

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return f"the table {self._output.table}"

    def begin(self, record: RunRecord) -> None:  # noqa: B027
        """Refuses an unsafe output, before any work."""

    def check_with(self, spark: "SparkSession") -> None:  # noqa: B027
        """Makes the checks that need a session, before any rows are read."""

    def publish(self, record: RunRecord) -> None:  # noqa: B027
        """Puts the files in place. A catalog or a database has taken the rows in `write` already."""

    def abandon(self, record: RunRecord) -> None:  # noqa: B027
        """Clears away what a failed run wrote."""

    def write_beside(self, name: str, content: bytes) -> None:  # noqa: B027
        """Adds a file that is no part of the table. Only a folder has a place for one."""

    def write(self, source: Source, scoring: Scoring, record: RunRecord) -> int:
        """Scores the source and writes its rows, if they pass the checks. Returns their number.

        A folder takes several calls, whose rows add up.
        """
        keys = self._output.partition_by
        scoring = scoring.keeping(key for key in keys if key in source.names)
        unusual = UnusualRows(scoring.segmented or scoring.model)
        rows = self._scored_rows(source, scoring, unusual)
        if absent := [key for key in keys if key not in rows.types]:
            hint = suggestion(absent[0], rows.types)
            raise DataError(f"output.partition_by names {listing(absent)}, which the output lacks.{hint}")
        return self._write(source, rows, partial(self._check, rows, unusual, record))

    @abstractmethod
    def _write(self, source: Source, rows: "TaskRows | SparkRows", approve: _Approve) -> int: ...

    @abstractmethod
    def _location(self, spark: "SparkSession") -> str | None:
        """The URI of the files that would be replaced."""

    def _scored_rows(self, source: Source, scoring: Scoring, unusual: UnusualRows) -> "TaskRows | SparkRows":
        if isinstance(source, LocalSource):
            if reason := why_spark(self._output):
                raise NeedsSpark(reason)
            return LocalRows(source, scoring, unusual)
        from woe_spark.engines.spark.table import SparkTable
        from woe_spark.io.catalog import files_behind
        from woe_spark.io.write_spark import SparkRows

        assert isinstance(source, SparkTable)
        input = self._settings.input
        if input.path is None and (location := self._location(source.frame.sparkSession)):
            table = None if is_jdbc(input.format) else input.table
            refuse_overlap(location, files_behind(source.frame, table))
        return self._direct_rows(source, scoring, unusual) or SparkRows(source, scoring, unusual)

    def _direct_rows(self, table: "SparkTable", scoring: Scoring, unusual: UnusualRows) -> TaskRows | None:
        """The rows as Spark's tasks write them by themselves, where they can."""
        return None

    def _conform(
        self, source: Source, rows: "TaskRows | SparkRows", types: Mapping[str, str], remedy: str
    ) -> None:
        """Gives a new partition's numbers the `types` of the others, unless the user has set theirs."""

        def is_blank(column: str) -> bool:
            return column in source.names and not source.holds(column)

        if keys := self._output.partition_by:
            wanted = {name: kind for name, kind in types.items() if name not in self._settings.input.types}
            rows.convert(conversions(rows.types, wanted, keys, is_blank, remedy))

    def _check(
        self, rows: "TaskRows | SparkRows", unusual: UnusualRows, record: RunRecord, written: int
    ) -> None:
        checks = self._settings.checks
        record.rows = {"read": written, "used": written, "left_out": {}}
        check_rows(written, checks)
        if not written:
            _log.warning("The input has no rows, so the output has none either.")
            return
        sums = rows.sums(written)
        record.rows_in_thin_bins = unusual.thin.by_feature(sums)
        check_unknown(unusual.unknown.columns, sums, checks, partial(self._periods, rows))
        for warning in unusual.thin.warnings(sums):
            _log.warning("%s", warning)
            record.warnings.append(warning)

    def _periods(self, rows: "TaskRows | SparkRows") -> dict[str, Sums]:
        """Returns the sums by those partition columns that tell the time and that the run did not name."""
        unnamed = [key for key in self._output.partition_by if key not in self._scope.named]
        times = [key for key in unnamed if tells_time(key, rows.types[key])]
        return {label(period): sums for period, sums in rows.sums_by(times).items()} if times else {}


class FolderOutput(TableOutput):
    """Files in a folder, which are staged and then published whole, or as one commit of a Delta table."""

    def __init__(self, settings: Settings, inputs: Sequence[str]) -> None:
        super().__init__(settings, inputs)
        output = self._output
        if not output.path:
            raise SettingsError("No output is set. Pass --output FOLDER or set output.path.")
        layout = FileLayout(output.format.lower(), output.partition_by)
        if layout.format not in _FILE_FORMATS:
            raise SettingsError(
                f"output.format = {output.format!r} cannot be written to a folder. "
                f"Use one of {listing(_FILE_FORMATS)}, or write to output.table."
            )
        refuse_overlap(locate(output.path), inputs)
        self._folder = OutputFolder(output.path, layout, output.mode == "overwrite", self._scope)
        self._staging = _delta_staging(self._folder) if layout.format == "delta" else Staging(self._folder)
        self._files_output = output.model_copy(update={"format": _files_format(output)})

    @property
    def name(self) -> str:
        return self._folder.name

    def begin(self, record: RunRecord) -> None:
        self._staging.begin(record)

    def _location(self, spark: "SparkSession") -> str:
        return self._folder.uri

    def publish(self, record: RunRecord) -> None:
        self._staging.publish(record)

    def abandon(self, record: RunRecord) -> None:
        self._staging.abandon(record)

    def write_beside(self, name: str, content: bytes) -> None:
        self._staging.write(name, content)

    def _direct_rows(self, table: "SparkTable", scoring: Scoring, unusual: UnusualRows) -> TaskRows | None:
        from woe_spark.engines.spark.direct_parquet import NotDirect
        from woe_spark.io.write_spark import DirectRows

        try:
            if reason := why_spark(self._output):
                raise NotDirect(reason)
            staging = self._staging
            rows = DirectRows(table, scoring, unusual, self._files_output, staging.attempts, staging.adopt)
        except (NotDirect, NeedsSpark) as reason:
            _log.info("Writing on the general path: %s.", str(reason).rstrip("."))
            return None
        _log.info("Writing on the direct path.")
        return rows

    def _write(self, source: Source, rows: "TaskRows | SparkRows", approve: _Approve) -> int:
        folder = self._folder
        earlier = folder.manifest()
        self._conform(source, rows, earlier.binding_types, TYPE_REMEDY)
        if earlier.table and earlier.table.is_positional:
            known = [name for name in earlier.types if name in rows.types]
            rows.reorder(list(dict.fromkeys([*known, *rows.types])))
        folder.types = rows.types
        folder.fields = rows.fields
        written = self._write_files(rows)
        if written and not self._staging.files():
            raise SettingsError(
                f"Spark wrote to a disk that this process does not see at {self._output.path}. "
                "Give output.path as a URI that both can reach."
            )
        approve(written)
        return written

    def _write_files(self, rows: "TaskRows | SparkRows") -> int:
        try:
            with writable(self._folder.uri):
                return rows.write_files(self._staging.location(), self._files_output)
        except Exception as error:
            # Of a full disk, Spark passes on only the words.
            full = _DISK_FULL.search(str(error))
            if not full or isinstance(rows, LocalRows):
                raise
            problem = f"cannot be written: {full[0]}"
            raise self._folder.refusal(problem, "Make room there and in spark.local.dir") from None


class NamedOutput(TableOutput):
    """A table in a catalog or a database. Only Spark can write one."""

    @property
    def _store(self) -> ModuleType:
        """Both have `check_table`, `existing_rows` and `write_table`."""
        from woe_spark.io import catalog, database

        return catalog if self.in_catalog else database

    def check_with(self, spark: "SparkSession") -> None:
        keys = self._output.partition_by
        if self.in_catalog and set(keys[: len(self._scope.named)]) != set(self._scope.named):
            raise SettingsError(
                f"A catalog's partitions are named from the top down, and these are {list(keys)}. "
                f"Name {keys[0]!r} too in --partition, or put the named columns first."
            )
        self._store.check_table(spark, self._output)
        if location := self._location(spark):
            refuse_overlap(location, self._inputs)

    def _location(self, spark: "SparkSession") -> str | None:
        return self._store.table_location(spark, self._output.table) if self.in_catalog else None

    def _write(self, source: Source, rows: "TaskRows | SparkRows", approve: _Approve) -> int:
        from woe_spark.io.write_spark import partitions_in

        assert not isinstance(rows, TaskRows)
        keys = self._output.partition_by
        scope = self._scope
        spark = rows.frame.sparkSession
        # The table may have changed hands since the session began.
        self.check_with(spark)
        existing = self._store.existing_rows(spark, self._output) if keys else None
        if existing is not None:
            self._conform(source, rows, dict(existing.dtypes), _NEW_TABLE_REMEDY)

        def approve_aside(count: int, written: "DataFrame") -> None:
            approve(count)
            if existing is not None and not scope.named and 0 < len(scope.filtered(keys)) < len(keys):
                scope.refuse_stale(partitions_in(existing, keys), partitions_in(written, keys), {})

        return self._store.write_table(rows.frame, self._output, approve_aside, scope.named)


def _files_format(output: OutputSettings) -> str:
    format = output.format.lower()
    return "parquet" if format == "delta" else format


def _scope_of(input: InputSettings) -> Scope:
    named = repr((input.path and locate(input.path), input.table, input.query))
    return Scope(input.partition, input.filter, hashlib.sha256(named.encode()).hexdigest()[:12])


def _partitioned(output: OutputSettings, input: InputSettings) -> OutputSettings:
    """The output of a run on one partition is partitioned by that partition's columns."""
    keys = output.partition_by or tuple(input.partition)
    if absent := [key for key in input.partition if key not in keys]:
        raise SettingsError(
            f"--partition names {listing(absent)}, which output.partition_by lacks, so the run would replace "
            "more than it read. Add it to --partition-by."
        )
    return output.model_copy(update={"partition_by": keys})


def _delta_staging(folder: OutputFolder) -> Staging:
    try:
        from .delta_output import DeltaStaging
    except ImportError:
        raise SettingsError(
            'output.format = "delta" needs the package deltalake. Run: pip install ".[delta]"'
        ) from None
    return DeltaStaging(folder)
