"""Has Spark score and write a DataFrame, so that reading it back gives the same values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Thread

from pyspark.errors import AnalysisException, IllegalArgumentException
from pyspark.sql import DataFrame, DataFrameWriter, Observation
from pyspark.sql import functions as F

from woe_spark.deploy.columns import Scoring
from woe_spark.deploy.unusual_rows import ROWS, Sums, UnusualRows
from woe_spark.engines.spark.failures import failure, reason_of
from woe_spark.engines.spark.session import literal_path, spark_path
from woe_spark.engines.spark.sql_text import quoted, text_literal
from woe_spark.engines.spark.table import SparkTable
from woe_spark.errors import SettingsError
from woe_spark.locations import file_sizes, filesystem
from woe_spark.settings import OutputSettings
from woe_spark.settings.output import with_environment

from .output_types import Conversion, Field
from .partitions import Partition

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
        self.frame = with_casts(self.frame, {one.column: _converted(one) for one in conversions})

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


def _as_text(column: str) -> str:
    return f"CAST({quoted(column)} AS string)"


def _converted(conversion: Conversion) -> str:
    """SQL for the twin of `Conversion.applied`."""
    if conversion.kind == "blank":
        return f"CAST(NULL AS {conversion.target})"
    if conversion.kind == "to text":
        return _as_text(conversion.column)
    where = text_literal("This run")
    return exact_cast(conversion.column, conversion.source, conversion.target, where, conversion.advice)


def exact_cast(name: str, source: str, target: str, where: str, remedy: str) -> str:
    """SQL for the column as `target`. `where` is SQL for the place that the message names."""
    column = quoted(name)
    cast = f"try_cast({column} AS {target})"
    is_same = f"try_cast({cast} AS {source}) <=> {column}"
    if source == "string":
        # Only a calendar's parts come as text, and a month's 03 is 3.
        is_same = f"{column} IS NULL OR {cast} IS NOT NULL"
    refusal = failure(
        where,
        text_literal(f" has {name!r} as {source}, and its value "),
        f"CAST({column} AS string)",
        text_literal(f" would change as {target}, {remedy}"),
    )
    return f"IF({is_same}, {cast}, {refusal})"


def with_casts(frame: DataFrame, casts: Mapping[str, str]) -> DataFrame:
    if not casts:
        return frame
    return frame.selectExpr(*(f"{casts.get(name, quoted(name))} AS {quoted(name)}" for name in frame.columns))


def write_files(frame: DataFrame, uri: str, output: OutputSettings) -> int:
    """Adds `frame` to the staging folder `uri`, and returns the number of rows that arrived there."""
    # Counting the files is exact when tasks are retried, which Spark's own counters are not.
    source, options = _source(output)
    reader = frame.sparkSession.read.format(source).options(**options).schema(frame.schema)
    earlier = reader.load(literal_path(uri)).count() if file_sizes(*filesystem(uri)) else 0
    with explained_format(output):
        writer(frame, output, _commit_options(uri)).save(spark_path(uri), mode="append")
    return reader.load(literal_path(uri)).count() - earlier


def _commit_options(uri: str) -> dict[str, str]:
    """On S3 a rename is a copy, which Hadoop would make of every part in turn, on the driver.

    This has each task commit its own. Nobody sees a failed job's parts, because `uri` is a staging folder.
    """
    is_s3 = spark_path(uri).startswith("s3a:")
    return {"mapreduce.fileoutputcommitter.algorithm.version": "2"} if is_s3 else {}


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
