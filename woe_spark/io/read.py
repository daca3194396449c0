"""Reads what `[input]` names as a typed, lazy table, on either engine.

Files are listed once (`files`), and their format's module describes them as `Rows`, which both engines
take. `spark_read` adds what only Spark can read, and the formats that Spark reads faster by itself.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.engines.local import LocalTable
from woe_spark.engines.pieces import FilteredPiece, HeldPiece
from woe_spark.engines.table import Source
from woe_spark.errors import NeedsSpark, SettingsError
from woe_spark.locations import filesystem, locate
from woe_spark.scans.batch import Batch, Flags
from woe_spark.settings import InputSettings
from woe_spark.settings.output import is_jdbc, with_environment
from woe_spark.values.text_types import ColumnUses

from .column_types import Scanner, with_declared_types, with_text_typed
from .delimited import read_delimited
from .files import Files, format_named
from .json_lines import read_json
from .partitions import NULL_FOLDER
from .rows import Part, Rows
from .spark_types import as_in_spark
from .table_logs import read_snapshot
from .typed_files import SAS_FORMATS, Format, Orc, Parquet, Sas, TypedFiles
from .workbook import read_workbook

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from .spark_read import SparkReader

_TEXT_READERS = {"csv": read_delimited, "json": read_json, "xlsx": read_workbook}
_OUR_FORMATS = (*_TEXT_READERS, "parquet", "orc", "delta", *SAS_FORMATS)
# Python reaches these only through a JVM or a web service.
_SPARKS_STORES = ("hdfs", "viewfs", "dbfs")
# Up to this size the driver surveys files in less time than a Spark job takes to start.
SMALL_BYTES = 2**22
_TIMES = {"date": r"\d{4}-\d\d-\d\d$", "timestamp": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d"}


def read_table(settings: InputSettings, uses: ColumnUses, spark: "SparkSession | None" = None) -> Source:
    """The table that `settings` describes, with its text typed as `uses` asks.

    Without a session it is read in this process, or else NeedsSpark says why it cannot be.
    """
    settings.require_source()
    if not is_jdbc(settings.format):
        settings = settings.model_copy(update={"options": with_environment(settings.options)})
    files = _files(settings)
    if settings.columns and not (files and _format(files, settings) in ("csv", "xlsx")):
        raise SettingsError(
            "input.columns names the columns of a CSV file or a sheet that has no header, and this input has "
            "names of its own. Remove the setting. To choose columns, use features.include or --keys."
        )
    if spark is not None:
        from .spark_read import SparkReader

        table = _on_spark(SparkReader(spark, settings, uses), files)
    elif reason := _why_spark(settings, files):
        raise NeedsSpark(f"This needs Spark, because {reason}.")
    else:
        assert files is not None
        table = _locally(files, settings, uses)
    return with_text_typed(table, settings, uses)


def why_spark(settings: InputSettings) -> str | None:
    """Why only Spark can read the source, as a clause, or None. It lists files, but reads no rows."""
    settings.require_source()
    return _why_spark(settings, _files(settings))


def input_bytes(settings: InputSettings) -> int:
    """About the size of the files that would be read in this process, with compressed text unpacked."""
    files = _files(settings)
    assert files is not None
    if _format(files, settings) == "delta":
        return read_snapshot(files.path, with_environment(settings.options), files.partition).size
    return files.unpacked_size


def _files(settings: InputSettings) -> Files | None:
    if settings.path is None or is_jdbc(settings.format):
        return None
    return Files(settings.path, settings.partition)


def _format(files: Files, settings: InputSettings) -> str:
    return format_named(settings.format) if settings.format else files.format()


def _why_spark(settings: InputSettings, files: Files | None) -> str | None:
    if is_jdbc(settings.format):
        return "the input is a database"
    if settings.table is not None:
        return "the input is a catalog table"
    if settings.query is not None:
        return "the input is a query"
    if files is None:
        _require_no_file(settings)
        return f"the input's format is {settings.format!r}"
    scheme = locate(files.path).partition(":")[0]
    if scheme in _SPARKS_STORES:
        return f"the input is on {scheme}"
    try:
        filesystem(files.path)
        format = _format(files, settings)
        if format == "delta" and files.is_delta:
            read_snapshot(files.path, with_environment(settings.options))
        elif format in _OUR_FORMATS:
            _ = files.sizes
    except NeedsSpark as error:
        return f"the Delta table needs Spark's source ({str(error).rstrip('.')})"
    except (SettingsError, OSError) as error:
        return f"Python cannot list the input ({str(error).rstrip('.')})"
    if format not in _OUR_FORMATS:
        return f"the input's format is {format!r}"
    return "input.options are for Spark's reader" if _has_spark_options(settings, format) else None


def _has_spark_options(settings: InputSettings, format: str) -> bool:
    keys = {key.lower() for key in settings.options}
    if format == "json":
        return bool(keys - {"multiline"})
    return bool(keys) and format in ("parquet", "orc")


def _require_no_file(settings: InputSettings) -> None:
    if settings.format and format_named(settings.format) in _OUR_FORMATS:
        raise SettingsError(f"input.format = {settings.format!r} needs a file. Pass --input PATH.")


def _locally(files: Files, settings: InputSettings, uses: ColumnUses) -> Source:
    format = _format(files, settings)
    table = _local_table(_rows(files, format, settings, uses, _local_table))
    unlisted = _unlisted(files, format)
    _check_partition(table, unlisted)
    for name, text in unlisted.items():
        table = replace(table, pieces=[FilteredPiece(one, _InPartition(name, text)) for one in table.pieces])
    return table.where(settings.filter) if settings.filter else table


def _on_spark(reader: "SparkReader", files: Files | None) -> Source:
    settings = reader.settings
    unlisted: Mapping[str, str] = settings.partition
    if files is None:
        if settings.table is None and settings.query is None:
            _require_no_file(settings)
        table = reader.named()
    else:
        format = "delta" if not settings.format and reader.finds_delta(files) else _format(files, settings)
        is_sparks = format not in (*_TEXT_READERS, *SAS_FORMATS) or _has_spark_options(settings, format)
        by_spark = reader.by_itself(files, format) if is_sparks else None

        def scanner(rows: Rows) -> Source:
            return _local_table(rows) if rows.size <= SMALL_BYTES else reader.table(rows)

        table = by_spark or reader.table(_rows(files, format, settings, reader.uses, scanner))
        unlisted = _unlisted(files, format)
    _check_partition(table, unlisted)
    return reader.filtered(table, unlisted)


def _local_table(rows: Rows) -> LocalTable:
    return LocalTable(rows.schema, rows.pieces, rows.readings, rows.numbers_with_words, rows.version)


def _rows(files: Files, format: str, settings: InputSettings, uses: ColumnUses, scanner: Scanner) -> Rows:
    if settings.options and format in ("xlsx", *SAS_FORMATS):
        raise SettingsError(f"A .{format} file takes no input.options. Remove them.")
    if format in _TEXT_READERS:
        rows = _TEXT_READERS[format](files, settings, uses, scanner)
    elif format == "delta":
        rows = with_declared_types(_delta_rows(files, settings), settings, uses, scanner)
    else:
        if format == "parquet":
            files.refuse_empty_parts()
        typed = TypedFiles(
            _typed_format(format, settings), files.narrowing_advice, set(settings.types), set(uses.typed)
        )
        stored = typed.rows(files.table_parts({**settings.types, **uses.typed}), files.unpacked_size)
        rows = with_declared_types(stored, settings, uses, scanner)
    return _without_filtered_folders(rows, settings.filter) if settings.filter else rows


def _typed_format(name: str, settings: InputSettings) -> Format:
    if name in SAS_FORMATS:
        return Sas(name, settings.encoding if "encoding" in settings.model_fields_set else None)
    return Orc() if name == "orc" else Parquet()


def _delta_rows(files: Files, settings: InputSettings) -> Rows:
    files.require_delta()
    snapshot = read_snapshot(files.path, settings.options, files.partition)
    types = {field.name: as_in_spark(field.type) for field in snapshot.arrow_schema}
    parts = [
        Part(uri, partition={key: value.cast(types[key]) for key, value in values.items()})
        for uri, values in snapshot.files.items()
    ]
    return replace(TypedFiles(Parquet(), types=types).rows(parts, snapshot.size), version=snapshot.version)


def _without_filtered_folders(rows: Rows, condition: str) -> Rows:
    """Leaves out the files of partitions that the filter rules out, as Spark's own readers do."""
    partition = rows.parts[0].partition if rows.parts else {}
    # A time would be compared in UTC here, which need not be the zone of a Spark session.
    keys = [key for key in partition if not pa.types.is_timestamp(rows.schema.field(key).type)]
    conditions = _conditions_on(condition, keys) if keys else []
    if not conditions:
        return rows
    values = {key: rows.convert(pa.array([part.partition[key] for part in rows.parts]), key) for key in keys}
    folders = pa.table(values | {"woe_spark_part": range(len(rows.parts))})
    kept = LocalTable(folders.schema, [HeldPiece(folders)])
    for one in conditions:
        with suppress(SettingsError):
            kept = kept.where(one)
    return replace(rows, parts=[rows.parts[at] for at in kept.to_arrow()["woe_spark_part"].to_pylist()])


def _conditions_on(condition: str, columns: Sequence[str]) -> list[str]:
    """Those of the parts that AND joins in a condition which name these columns and no other."""
    import sqlglot
    from sqlglot import exp

    # Spark's settings decide what these mean.
    if "\\" in condition or "${" in condition:
        return []
    try:
        tree = sqlglot.parse_one(condition, dialect="spark").unnest()
    except sqlglot.errors.SqlglotError:
        return []
    found = []
    for part in tree.flatten() if isinstance(tree, exp.And) else [tree]:
        named = {column.name.lower() for column in part.find_all(exp.Column)}
        if named and named <= set(map(str.lower, columns)):
            found.append(part.sql("spark"))
    return found


def _unlisted(files: Files, format: str) -> Mapping[str, str]:
    """The part of `input.partition` that is left to a filter. Only another format knows its own folders."""
    is_listed = format != "delta" and format in (*_OUR_FORMATS, "avro")
    return files.unlisted_partition if is_listed else files.partition


def _check_partition(table: Source, partition: Mapping[str, str]) -> None:
    table.require(partition, "input.partition")
    for name, text in partition.items():
        kind = table.type_of(name)
        # Spark would take a month for its first day, and a day for its first moment.
        if kind in _TIMES and text != NULL_FOLDER and not re.match(_TIMES[kind], text):
            raise SettingsError(
                f"input.partition has {name}={text}, but that column is a {kind}. Give a whole {kind}, "
                "or choose a range with --filter."
            )


@dataclass(frozen=True)
class _InPartition:
    """Holds for the rows whose column has the value that a folder's name would spell as `text`."""

    column: str
    text: str

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def holds(self, batch: Batch) -> Flags:
        values = batch[self.column]
        if self.text == NULL_FOLDER:
            return values.is_null().to_numpy(zero_copy_only=False)
        stored = getattr(values.type, "value_type", values.type)
        # A time without an offset is in UTC, as on the commands' Spark.
        for text in (self.text, f"{self.text}Z"):
            with suppress(pa.ArrowInvalid):
                is_equal = pc.equal(values, pa.scalar(text).cast(stored))
                return is_equal.fill_null(False).to_numpy(zero_copy_only=False)
        return np.zeros(batch.size, bool)
