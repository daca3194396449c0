"""A Delta table's live rows at one version: by Spark's Delta source, or else from the files its log lists."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from woe_spark.engines.pieces import PartitionValues
from woe_spark.engines.spark.session import has_connector, literal_path, spark_path
from woe_spark.engines.spark.sql_text import quoted
from woe_spark.engines.spark.table import SparkTable
from woe_spark.engines.whole_files import read_whole_files
from woe_spark.errors import DataError, WoeSparkError

from .delta_log import Snapshot, read_snapshot
from .files import VERIFY_PAGES, Files
from .table_folders import DELTA

NO_SOURCE = re.compile(r"DATA_SOURCE_NOT_FOUND|Failed to find (?:the )?data source")


def is_delta(spark: SparkSession, files: Files) -> bool:
    """Spark looks for the log where Python cannot see the store."""
    return files.has_log(DELTA) or (not files.is_visible and _latest_version(spark, files) is not None)


def read_delta(spark: SparkSession, files: Files, options: Mapping[str, str]) -> SparkTable:
    """It may leave out the files of other partitions than that of `files`, but does not filter the rows."""
    try:
        return _by_source(spark, files, options)
    except Exception as error:
        if not NO_SOURCE.search(str(error)):
            raise
    if not files.has_log(DELTA):
        _ = files.uris  # Says so if the input is absent, out of reach or only part of a table.
        raise DataError(f"The input {files} is no Delta table: it lacks {DELTA}. Correct input.format.")
    snapshot = read_snapshot(files.path, options)
    live = {uri: values for uri, values in snapshot.files.items() if _may_hold(values, files.partition)}
    snapshot = replace(snapshot, files=live)
    schema = T.StructType.fromJson(snapshot.schema)
    by_spark = snapshot.files and has_connector(files.path) and _folders_agree(snapshot)
    frame = _by_parquet_reader(spark, snapshot, schema) if by_spark else _by_tasks(spark, snapshot, schema)
    return SparkTable(frame, plain_parquet=True, live_files=snapshot.files, version=snapshot.version)


def _may_hold(values: PartitionValues, named: Mapping[str, str]) -> bool:
    with suppress(pa.ArrowException):
        keys = (key for key in named if key in values and values[key].is_valid)
        return all(pa.scalar(named[key]).cast(values[key].type) == values[key] for key in keys)
    return True


def _by_source(spark: SparkSession, files: Files, options: Mapping[str, str]) -> SparkTable:
    def load(**pinned: str) -> DataFrame:
        frame = (
            spark.read.format("delta")
            .options(**VERIFY_PAGES | {**options} | pinned)
            .load(spark_path(files.path))
        )
        _ = frame.schema
        return frame

    frame, named = load(), {key.lower(): value for key, value in options.items()}
    if set(named) - {"versionasof"}:
        return SparkTable(frame)
    # Pinned, so that every scan sees the rows of the version on record.
    version = int(named["versionasof"]) if named else _latest_version(spark, files)
    if version is None:
        return SparkTable(frame)
    frame, live_files = frame if named else load(versionAsOf=str(version)), None
    with suppress(WoeSparkError):
        if files.has_log(DELTA):
            live_files = read_snapshot(files.path, {"versionAsOf": str(version)}).files
    return SparkTable(frame, plain_parquet=live_files is not None, live_files=live_files, version=version)


def _latest_version(spark: SparkSession, files: Files) -> int | None:
    with suppress(Exception):  # There is no log, or this platform keeps it to itself.
        commits = spark.read.format("binaryFile").load(f"{literal_path(files.path)}/{DELTA}/*[0-9].json")
        return max(
            int(found[1]) for uri in commits.inputFiles() if (found := re.search(r"/(\d+)\.json$", uri))
        )
    return None


def _folders_agree(snapshot: Snapshot) -> bool:
    """Whether Spark would read the log's partition values from the folders' names, which it need not."""
    for uri, partition in snapshot.files.items():
        if any(pa.types.is_timestamp(value.type) for value in partition.values()):
            return False
        texts = {
            name: value.as_py() if value.is_valid else "__HIVE_DEFAULT_PARTITION__"
            for name, value in partition.items()
        }
        # Spark takes each %XX for a character, not for a byte of UTF-8.
        folders = [unquote(name, "latin-1") for name in uri.removeprefix(f"{snapshot.uri}/").split("/")[:-1]]
        if folders != [f"{name}={text}" for name, text in texts.items()]:
            return False
    return True


def _by_parquet_reader(spark: SparkSession, snapshot: Snapshot, schema: T.StructType) -> DataFrame:
    reader = spark.read.schema(schema).options(**VERIFY_PAGES, basePath=spark_path(snapshot.uri))
    return reader.parquet(*map(literal_path, snapshot.files)).selectExpr(*map(quoted, schema.names))


def _by_tasks(spark: SparkSession, snapshot: Snapshot, schema: T.StructType) -> DataFrame:
    """Needs no connector in Spark, but passes every row through Python."""
    files = list(snapshot.files.items())
    read = partial(read_whole_files, files, snapshot.arrow_schema)
    return spark.range(0, len(files), 1, max(len(files), 1)).mapInArrow(read, schema)
