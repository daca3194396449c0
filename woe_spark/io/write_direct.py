"""Has Spark's tasks read, score and write files with pyarrow, so that no row passes through the JVM.

Every attempt at a task writes files of its own, aside. The driver takes only those of the attempt whose
answer Spark kept, so a retried or speculative task publishes its rows once.
"""

import json
import pickle
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Protocol

import pyarrow as pa

from woe_spark.deploy.columns import Scoring
from woe_spark.deploy.unusual_rows import UnusualRows
from woe_spark.engines.spark.direct_parquet import NotDirect, arrow_type
from woe_spark.engines.spark.failures import explained, reason_of
from woe_spark.engines.spark.session import is_remote, setting
from woe_spark.engines.spark.table import SparkTable
from woe_spark.errors import SettingsError
from woe_spark.locations import LOCAL
from woe_spark.settings import OutputSettings
from woe_spark.values.reading import is_utc

from .output_types import Field
from .write_formats import knows_option
from .write_local import FilePlan, TaskRows, WriteTask, Written, failures_to_write, write_attempt

# Settings that only Spark's own writer follows, with the values at which they ask for nothing.
_WRITER_SETTINGS = {
    "spark.sql.files.maxRecordsPerFile": ("0",),
    "spark.sql.parquet.writeLegacyFormat": ("false",),
    "spark.sql.parquet.outputTimestampType": ("int96", "timestamp_micros"),
    "spark.sql.parquet.datetimeRebaseModeInWrite": ("exception", "corrected"),
    "spark.sql.parquet.int96RebaseModeInWrite": ("exception", "corrected"),
}


class Attempts(Protocol):
    """Where tasks write, and how their files come to be the table's."""

    @property
    def attempts(self) -> str: ...

    def adopt(self, names: Iterable[str]) -> None: ...


class DirectRows(TaskRows):
    """The scored rows of a table that tasks can read by themselves.

    Making one raises NotDirect or NeedsSpark unless the tasks would write the table that Spark would.
    """

    def __init__(
        self,
        table: SparkTable,
        scoring: Scoring,
        unusual: UnusualRows,
        output: OutputSettings,
        staging: Attempts,
    ) -> None:
        if is_remote(table.frame):
            raise NotDirect("over Spark Connect the client may not see the server's files")
        if scoring.levels:
            raise NotDirect("the model has stored levels, which Spark joins")
        table.dropped_by(scoring)
        super().__init__(table, scoring, unusual, lambda name: arrow_type(table.fields[name]))
        self._table = table
        self._spark = table.frame.sparkSession
        self._staging = staging
        self._shares = table.shares(self._columns)
        self._require_same_values(output)
        self._options = self._writer_options(output)
        self._require_able_executors()

    def _require_same_values(self, output: OutputSettings) -> None:
        stored = dict(self._table.frame.dtypes)
        for name, kind in self.types.items():
            if stored.get(name, kind) != kind:
                raise NotDirect(f"only Spark can write {name!r} as {stored[name]}")
        if output.format == "orc":
            raise NotDirect("Spark's ORC files have a calendar of their own")
        # Parquet keeps a moment as it is. Elsewhere it becomes a day or a text, in the session's zone.
        in_zone = [*self._features, *output.partition_by] if output.format == "parquet" else self._columns
        for name in in_zone:
            if "timestamp" in stored.get(name, "") and not is_utc(self._table.local_zone(name)):
                raise NotDirect(f"{name!r} has times, and the session is not in UTC")

    def _writer_options(self, output: OutputSettings) -> dict[str, str]:
        for key, harmless in _WRITER_SETTINGS.items():
            if str(setting(self._spark, key)).lower() not in harmless:
                raise NotDirect(f"only Spark's writer follows {key}")
        if output.format != "parquet":
            return dict(output.options)
        codec = str(setting(self._spark, "spark.sql.parquet.compression.codec"))
        options = {"compression": codec, **output.options}
        if not knows_option("parquet", "compression", options["compression"]):
            raise NotDirect(f"only Spark's writer compresses with {codec}")
        return options

    def _require_able_executors(self) -> None:
        """The general path needs no Python on the executors, so any failure here leads there."""
        uri = self._staging.attempts
        if not uri.startswith((LOCAL, "s3:", "s3a:")):
            raise NotDirect("the output is neither on a mounted disk nor on S3")
        probe = partial(failures_to_write, FilePlan(uri, "parquet", {}, pa.schema([]), ()))
        try:
            with explained():
                rows = self._spark.range(0, 1, 1, 1).mapInArrow(probe, "reason string").collect()
            reasons = [row[0] for row in rows]
        except Exception as error:
            reasons = [reason_of(error)]
        if reasons:
            raise NotDirect(f"an executor's Python cannot write the output: {reasons[0]}")

    @property
    def fields(self) -> list[Field]:
        """Columns that pass through keep their comments and other metadata."""
        metadata = {name: field.metadata for name, field in self._table.fields.items()}
        return [field | {"metadata": metadata.get(field["name"], {})} for field in super().fields]

    def _run(self, task: WriteTask) -> list[Written]:
        files = task.files
        stored = [field for field in self.fields if field["name"] not in files.partition_by]
        notes = {
            # Without a version, Spark 3 refuses early dates, since it cannot tell their calendar.
            "org.apache.spark.version": self._spark.version,
            "org.apache.spark.sql.parquet.row.metadata": json.dumps({"type": "struct", "fields": stored}),
        }
        schema = files.schema.with_metadata(notes)
        aside = replace(files, uri=self._staging.attempts, options=self._options, schema=schema)
        work = partial(write_attempt, replace(task, files=aside))
        with explained():
            answers = self._table.map_shares(self._shares, task.columns, work, "written binary").collect()
        written: list[Written] = [pickle.loads(row[0]) for row in answers]
        try:
            self._staging.adopt(name for one in written for name in one.files)
        except FileNotFoundError:
            raise SettingsError(
                "Spark wrote to a disk that this process does not see. "
                "Give output.path as a URI that both can reach."
            ) from None
        return written
