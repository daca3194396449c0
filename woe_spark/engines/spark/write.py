"""Writes a table so that reading it back gives the same values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from pyspark.errors import AnalysisException, IllegalArgumentException
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession

from woe_spark.errors import SettingsError
from woe_spark.io.partitions import Partition
from woe_spark.settings import OutputSettings
from woe_spark.settings.output import with_environment

from .failures import reason_of
from .session import literal_path, spark_path
from .sql_text import quoted
from .table import SparkTable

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


def write_files(frame: DataFrame, uri: str, output: OutputSettings) -> int:
    """Writes `frame` to the new folder `uri`, and returns the number of rows that arrived there."""
    with explained_format(output):
        writer(frame, output, _commit_options(uri)).save(spark_path(uri))
    # Counting the files is exact when tasks are retried, which Spark's own counters are not.
    source, options = _source(output)
    reader = frame.sparkSession.read.format(source).options(**options).schema(frame.schema)
    return reader.load(literal_path(uri)).count()


def _commit_options(uri: str) -> dict[str, str]:
    """On S3 a rename is a copy, which Hadoop would make of every part in turn, on the driver.

    This has each task commit its own. Nobody sees a failed job's parts, because `uri` is a staging folder.
    """
    return (
        {"mapreduce.fileoutputcommitter.algorithm.version": "2"} if spark_path(uri).startswith("s3a:") else {}
    )


def writer(frame: DataFrame, output: OutputSettings, defaults: Mapping[str, str] = {}) -> DataFrameWriter:
    SparkTable(frame).require(output.partition_by, "output.partition_by")
    source, options = _source(output)
    configured = frame.write.options(**defaults).options(**options)
    # A catalog has a format of its own, and Unity Catalog's managed tables cannot be Parquet.
    if not output.table or "format" in output.model_fields_set:
        configured = configured.format(source)
    return configured.partitionBy(*output.partition_by) if output.partition_by else configured


def in_order(frame: DataFrame, order: Sequence[str]) -> DataFrame:
    """With the columns that `order` lacks at the end."""
    places = {name: place for place, name in enumerate(order)}
    names = sorted(frame.columns, key=lambda name: places.get(name, len(places)))
    return frame if names == frame.columns else frame.selectExpr(*map(quoted, names))


def partitions_in(frame: DataFrame, keys: Sequence[str]) -> set[Partition]:
    values = frame.selectExpr(*(f"CAST({quoted(key)} AS string)" for key in keys)).distinct().collect()
    return {tuple(zip(keys, row, strict=True)) for row in values}


def database_rows(spark: SparkSession, output: OutputSettings) -> DataFrame | None:
    """The rows of a database's table, lazily, or None if it is absent."""
    options = with_environment(output.options) | {"dbtable": str(output.table)}
    try:
        return spark.read.format("jdbc").options(**options).load()
    except Exception:  # Databases do not agree on the error for an absent table.
        return None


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
