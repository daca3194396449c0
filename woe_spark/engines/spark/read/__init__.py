"""Reads a file, folder, catalog table or query as a typed, lazy table."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrameReader, SparkSession

from woe_spark.engines.spark.failures import damaged_file, explained, reason_of
from woe_spark.engines.spark.table import SparkTable
from woe_spark.engines.text_types import with_text_typed
from woe_spark.errors import DataError, SettingsError, WoeSparkError
from woe_spark.settings import InputSettings
from woe_spark.settings.output import is_jdbc, with_environment
from woe_spark.values.needs import Needs

from .delimited import read_delimited
from .delta import NO_SOURCE, is_delta, read_delta
from .excel import read_excel
from .files import TABLE_FILES, VERIFY_PAGES, Files, format_named
from .jdbc import read_jdbc
from .partitions import in_partition, with_decoded_partitions
from .structured import read_json, with_declared_types
from .widening import read_widened

__all__ = ["read_table"]

_TEXT_READERS = {"csv": read_delimited, "json": read_json, "xlsx": read_excel}
_TYPE_CLASH = r"CANNOT_MERGE_\w+|Failed (?:to merge|merging)"
# Spark's words for mistakes in the input, which it does not raise as an AnalysisException.
_BAD_FILES = {
    r"TIMESTAMP\(NANOS": "has timestamps in nanoseconds, which Spark cannot read. Write microseconds; "
    'in pandas, to_parquet(coerce_timestamps="us")',
    _TYPE_CLASH: "has files that give one column different types. "
    "Rewrite them with one type, or read one partition with --partition",
    NO_SOURCE.pattern: "needs a reader for {format!r}, which this "
    "Spark lacks. Correct input.format, or add the package that provides it",
}
_BAD_FOOTER = re.compile("CANNOT_READ_FILE_FOOTER|not a Parquet file|Could not read footer|Malformed ORC")


def read_table(spark: SparkSession, settings: InputSettings, needs: Needs) -> SparkTable:
    """The table that `settings` describes, with a text file's columns typed as `needs` asks."""
    table = _read(spark, settings, needs)
    if settings.filter:
        with _blamed_on(f"input.filter = {settings.filter!r}"):
            table = _analyse(table.where(settings.filter))
    return with_text_typed(table, settings, needs)


def _read(spark: SparkSession, settings: InputSettings, needs: Needs) -> SparkTable:
    if not is_jdbc(settings.format):
        settings = settings.model_copy(update={"options": with_environment(settings.options)})
        if settings.path is not None:
            return _read_path(spark, settings.path, settings, needs)
    return in_partition(_read_named(spark, settings, needs), settings.partition)


def _read_named(spark: SparkSession, settings: InputSettings, needs: Needs) -> SparkTable:
    """A source that has no path."""
    if is_jdbc(settings.format):
        return with_declared_types(read_jdbc(spark, settings), settings, needs)
    if settings.table is not None:
        with _blamed_on(f"input.table = {settings.table!r}"):
            frame = spark.read.options(**VERIFY_PAGES | settings.options).table(settings.table)
            return _analyse(with_declared_types(frame, settings, needs))
    if settings.query is not None:
        with _blamed_on("input.query"):
            return _analyse(with_declared_types(spark.sql(settings.query), settings, needs))
    settings.require_source()
    format = format_named(str(settings.format))
    if format in _TEXT_READERS or format in ("parquet", "orc"):
        raise SettingsError(f"input.format = {settings.format!r} needs a file. Pass --input PATH.")
    return _load(spark, None, format, settings, needs)


def _read_path(spark: SparkSession, path: str, settings: InputSettings, needs: Needs) -> SparkTable:
    format = format_named(settings.format) if settings.format else None
    if format not in (None, "delta", *_TEXT_READERS, *TABLE_FILES):
        # Only its own reader knows what the folders of another format mean.
        return in_partition(_load(spark, Files(path), str(format), settings, needs), settings.partition)
    files = Files(path, settings.partition, {**settings.types, **needs.typed})
    if format == "delta" or (format is None and is_delta(spark, files)):
        with _blamed_on(f"The input {files}"), explained():
            table = read_delta(spark, files, settings.options)
            if settings.types:
                table = replace(with_declared_types(table.frame, settings, needs), version=table.version)
        return in_partition(table, settings.partition)
    format = format or files.format()
    if format in _TEXT_READERS:
        table = _TEXT_READERS[format](spark, files, settings, needs)
    else:
        table = _load(spark, files, format, settings, needs)
    return in_partition(with_decoded_partitions(table, files), files.unlisted_partition)


def _load(
    spark: SparkSession, files: Files | None, format: str, settings: InputSettings, needs: Needs
) -> SparkTable:
    is_merged = format in ("parquet", "orc")
    # Left alone, Spark takes the columns of one file and drops those that only others have.
    options = {"mergeSchema": "true", **VERIFY_PAGES} if is_merged else {}

    def new_reader() -> DataFrameReader:
        return spark.read.format(format).options(**options).options(**settings.options)

    source = f"The input {files or format}"
    is_plain = format == "parquet" and not settings.options and not settings.types
    if files and format == "parquet":
        files.refuse_empty_parts()
    with _blamed_on(source), explained(), _explained_files(source, files, format):
        try:
            if files and format in TABLE_FILES:
                frame = files.load(new_reader())
            else:
                frame = new_reader().load(files.for_spark if files else None)
            frame = _analyse(SparkTable(frame)).frame
        except Exception as error:
            if not (files and is_merged and re.search(_TYPE_CLASH, str(error)) and files.is_visible):
                raise
            frame = read_widened(new_reader, files, format, settings.types, needs.typed)
            is_plain = False
    return replace(with_declared_types(frame, settings, needs), plain_parquet=is_plain)


@contextmanager
def _explained_files(source: str, files: Files | None, format: str) -> Iterator[None]:
    try:
        yield
    except WoeSparkError:
        raise
    except Exception as error:
        if _BAD_FOOTER.search(str(error)):
            problem = f"is damaged or not {format}. Restore or remove it, or set input.format."
            advice = files.narrowing_advice if files else ""
            raise DataError(f"{damaged_file(error)} {problem}{advice}") from None
        for pattern, problem in _BAD_FILES.items():
            if re.search(pattern, str(error)):
                raise DataError(f"{source} {problem.format(format=format)}.") from None
        raise


def _analyse(table: SparkTable) -> SparkTable:
    """Spark Connect checks a plan only when asked for its schema."""
    _ = table.fields
    return table


@contextmanager
def _blamed_on(setting: str) -> Iterator[None]:
    try:
        yield
    except (AnalysisException, ParseException) as error:
        raise SettingsError(f"{setting} cannot be read: {reason_of(error)}") from None
