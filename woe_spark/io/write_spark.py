"""Scores and writes a table on Spark, so that reading it back gives the same values.

On the general path Spark's own writer does it. On the direct path tasks read, score and write files with
pyarrow, and no row passes through the JVM.
"""

import json
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Thread

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import AnalysisException, IllegalArgumentException
from pyspark.sql import DataFrame, DataFrameWriter, Observation
from pyspark.sql import functions as F

from woe_spark.deploy.columns import Scoring
from woe_spark.deploy.unusual_rows import ROWS, Sums, UnusualRows
from woe_spark.engines.spark.direct_parquet import NotDirect, arrow_type
from woe_spark.engines.spark.failures import explained, failure, reason_of
from woe_spark.engines.spark.session import failure_on_executor, is_remote, literal_path, setting, spark_path
from woe_spark.engines.spark.sql_text import quoted, text_literal
from woe_spark.engines.spark.table import SparkTable
from woe_spark.errors import SettingsError
from woe_spark.locations import LOCAL, file_sizes, filesystem
from woe_spark.settings import OutputSettings
from woe_spark.settings.output import with_environment
from woe_spark.values.reading import is_utc

from .partitions import Partition
from .spark_types import Conversion, Field
from .write_formats import knows_option
from .write_local import FilePlan, TaskRows, WriteTask, Written

_OBSERVATION_SECONDS = 10
# Left to itself, Spark cuts timestamps to milliseconds, trims spaces and escapes quotes with a backslash.
_TIMES = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_CSV = _TIMES | {
    "header": "true",
    "escape": '"',
    "multiLine": "true",
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
}
_JSON = _TIMES | {"ignoreNullFields": "false"}
_TEXT_FORMATS = {
    "csv": ("csv", _CSV),
    "tsv": ("csv", _CSV | {"sep": "\t"}),
    "json": ("json", _JSON),
    "jsonl": ("json", _JSON),
}
# Settings that only Spark's own writer follows, with the values at which they ask for nothing.
_WRITER_SETTINGS = {
    "spark.sql.files.maxRecordsPerFile": ("0",),
    "spark.sql.parquet.writeLegacyFormat": ("false",),
    "spark.sql.parquet.outputTimestampType": ("int96", "timestamp_micros"),
    "spark.sql.parquet.datetimeRebaseModeInWrite": ("exception", "corrected"),
    "spark.sql.parquet.int96RebaseModeInWrite": ("exception", "corrected"),
}


class SparkRows:
    """The scored rows of a DataFrame, on their way to any output. `LocalRows` is its twin."""

    def __init__(self, table: SparkTable, scoring: Scoring, unusual: UnusualRows) -> None:
        dropped = table.dropped_by(scoring)
        self._flagged = table.with_outputs(replace(scoring, rules=unusual.added_to(scoring.rules)))
        sums = [f"count(1) AS {ROWS}", *(f"sum({name}) AS {name}" for name in unusual.columns)]
        self._sums = [F.expr(one) for one in sums]
        self._observation = Observation()
        self.frame = self._flagged.observe(self._observation, *self._sums).drop(*unusual.columns, *dropped)

    @property
    def types(self) -> dict[str, str]:
        """Spark's name for the type of each column, in order."""
        return dict(self.frame.dtypes)

    @property
    def fields(self) -> list[Field]:
        return self.frame.schema.jsonValue()["fields"]

    def convert(self, conversions: Iterable[Conversion]) -> None:
        if casts := {one.column: _converted(one) for one in conversions}:
            columns = (f"{casts.get(name, quoted(name))} AS {quoted(name)}" for name in self.frame.columns)
            self.frame = self.frame.selectExpr(*columns)

    def reorder(self, names: Sequence[str]) -> None:
        self.frame = self.frame.selectExpr(*map(quoted, names))

    def write_files(self, uri: str, output: OutputSettings) -> int:
        return write_files(self.frame, uri, output)

    def sums(self, written: int) -> Sums:
        """The sums of the counted columns, which Spark observed while it wrote that many rows."""
        observed: dict[str, int] = {}

        def wait() -> None:
            # Where nothing was observed, Spark 4 fails an assertion and Spark 3.5 waits for ever.
            with suppress(Exception):
                observed.update(self._observation.get)

        waiting = Thread(target=wait, daemon=True)
        waiting.start()
        waiting.join(_OBSERVATION_SECONDS)
        if observed.get(ROWS) == written:
            return observed
        # Some writers report nothing, and before Spark 4.3 a task that is run again is counted again.
        return self._flagged.select(*self._sums).collect()[0].asDict()

    def sums_by(self, keys: Sequence[str]) -> dict[Partition, Sums]:
        """The sums of the counted columns for each value of some partition columns. It takes a scan."""
        groups = self._flagged.groupBy(*(F.expr(_as_text(key)) for key in keys))
        rows = groups.agg(*self._sums).collect()
        return {tuple(zip(keys, row, strict=False)): row.asDict() for row in rows}


class DirectRows(TaskRows):
    """The scored rows of a table that tasks can read by themselves.

    Making one raises NotDirect or NeedsSpark unless the tasks would write the table that Spark would.
    Every attempt at a task writes files of its own in the folder `attempts`. Only those of the attempt whose
    answer Spark kept go to `adopt`, so a retried or speculative task publishes its rows once.
    """

    def __init__(
        self,
        table: SparkTable,
        scoring: Scoring,
        unusual: UnusualRows,
        output: OutputSettings,
        attempts: str,
        adopt: Callable[[Iterable[str]], None],
    ) -> None:
        if is_remote(table.frame):
            raise NotDirect("over Spark Connect the client may not see the server's files")
        if scoring.levels:
            raise NotDirect("the model has stored levels, which Spark joins")
        table.dropped_by(scoring)
        super().__init__(table, scoring, unusual, lambda name: arrow_type(table.fields[name]))
        self._table = table
        self._spark = table.frame.sparkSession
        self._attempts = attempts
        self._adopt = adopt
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
        if not self._attempts.startswith((LOCAL, "s3:", "s3a:")):
            raise NotDirect("the output is neither on a mounted disk nor on S3")
        plan = FilePlan(self._attempts, "parquet", {}, pa.schema([]), ())
        if reason := failure_on_executor(self._spark, lambda: plan.create("_probe").close()):
            raise NotDirect(f"an executor's Python cannot write the output: {reason}")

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
        aside = replace(task, files=replace(files, uri=self._attempts, options=self._options, schema=schema))

        def work(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            context = TaskContext.get()
            assert context is not None
            yield pa.record_batch([[pickle.dumps(aside(context.partitionId(), batches))]], ["written"])

        with explained():
            answers = self._table.map_shares(self._shares, task.columns, work, "written binary").collect()
        written: list[Written] = [pickle.loads(row[0]) for row in answers]
        try:
            self._adopt(name for one in written for name in one.files)
        except FileNotFoundError:
            raise SettingsError(
                "Spark wrote to a disk that this process does not see. "
                "Give output.path as a URI that both can reach."
            ) from None
        return written


def _as_text(column: str) -> str:
    return f"CAST({quoted(column)} AS string)"


def _converted(conversion: Conversion) -> str:
    """SQL for the twin of `Conversion.applied`."""
    name = conversion.column
    source = conversion.source
    target = conversion.target
    if conversion.kind == "blank":
        return f"CAST(NULL AS {target})"
    if conversion.kind == "to text":
        return _as_text(name)
    cast = f"try_cast({quoted(name)} AS {target})"
    is_same = f"try_cast({cast} AS {source}) <=> {quoted(name)}"
    if source == "string":
        # Only a calendar's parts come as text, and a month's 03 is 3.
        is_same = f"{quoted(name)} IS NULL OR {cast} IS NOT NULL"
    refusal = failure(
        text_literal(f"This run has {name!r} as {source}, and its value "),
        _as_text(name),
        text_literal(f" would change as {target}, {conversion.advice}"),
    )
    return f"IF({is_same}, {cast}, {refusal})"


def write_files(frame: DataFrame, uri: str, output: OutputSettings) -> int:
    """Adds `frame` to the staging folder `uri`, and returns the number of rows that arrived there."""
    # Counting the files is exact when tasks are retried, which Spark's own counters are not.
    source, options = _source(output)
    reader = frame.sparkSession.read.format(source).options(**options).schema(frame.schema)
    earlier = reader.load(literal_path(uri)).count() if file_sizes(*filesystem(uri)) else 0
    # On S3 a rename is a copy, which Hadoop would make of every part in turn, on the driver. This has each
    # task commit its own. Nobody sees a failed job's parts in a staging folder.
    is_s3 = spark_path(uri).startswith("s3a:")
    committer = {"mapreduce.fileoutputcommitter.algorithm.version": "2"} if is_s3 else {}
    with explained_format(output):
        writer(frame, output, committer).save(spark_path(uri), mode="append")
    return reader.load(literal_path(uri)).count() - earlier


def writer(frame: DataFrame, output: OutputSettings, defaults: Mapping[str, str] = {}) -> DataFrameWriter:
    """Returns Spark's writer with the output's format, options and partitions."""
    source, options = _source(output)
    configured = frame.write.options(**defaults).options(**options)
    # A catalog has a format of its own, and Unity Catalog's managed tables cannot be Parquet.
    if not output.table or "format" in output.model_fields_set:
        configured = configured.format(source)
    return configured.partitionBy(*output.partition_by) if output.partition_by else configured


def partitions_in(frame: DataFrame, keys: Sequence[str]) -> set[Partition]:
    values = frame.selectExpr(*map(_as_text, keys)).distinct().collect()
    return {tuple(zip(keys, row, strict=True)) for row in values}


@contextmanager
def explained_format(output: OutputSettings) -> Iterator[None]:
    """Explains a format that is not installed, or cannot hold one of the columns."""
    try:
        yield
    except (AnalysisException, IllegalArgumentException) as error:
        raise SettingsError(
            f"Spark cannot write this table as {output.format}: {reason_of(error)} Change [output]."
        ) from None


def _source(output: OutputSettings) -> tuple[str, dict[str, str]]:
    source, options = _TEXT_FORMATS.get(output.format.lower(), (output.format, {}))
    return source, options | with_environment(output.options)
