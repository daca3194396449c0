"""Decides whether tasks may read a table's Parquet files themselves, and shares out the row groups.

Whatever could make pyarrow see other rows than Spark sends the scan down the general path.
"""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from woe_spark.engines.pieces import ParquetPiece, PartitionValues, failures_to_open, open_parquet
from woe_spark.locations import LOCAL, for_people, locate

from .session import setting

_VALUES_PER_TASK = 250_000_000
_SAME_VALUES = {
    "boolean": ["bool"],
    "tinyint": ["int8"],
    "smallint": ["int16"],
    "int": ["int32"],
    "bigint": ["int64"],
    "float": ["float"],
    "double": ["double"],
    "string": ["string", "large_string", "string_view"],
    "date": ["date32[day]"],
    "timestamp": ["timestamp[us, tz=UTC]", "timestamp[ms, tz=UTC]"],
    "timestamp_ntz": ["timestamp[us]", "timestamp[ms]"],
}
# The types whose folder names Arrow reads as Spark does.
_PARTITION_TYPES = {
    "string": pa.string(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "date": pa.date32(),
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class NotDirect(Exception):
    """Says why the scan has to take the general path."""


@dataclass(frozen=True)
class _File:
    uri: str
    schema: pa.Schema
    row_group_sizes: list[int]
    has_old_calendar: bool

    @classmethod
    def open(cls, uri: str) -> "_File":
        try:
            with open_parquet(uri) as file:
                footer = file.metadata
                schema = file.schema_arrow
        except Exception as error:  # Each store has errors of its own.
            raise NotDirect(f"pyarrow cannot open {for_people(uri)}: {str(error).rstrip('.')}") from None
        notes = footer.metadata or {}
        by_spark = b"org.apache.spark.sql.parquet.row.metadata" in notes
        version = notes.get(b"org.apache.spark.version", b"2" if by_spark else b"3")
        sizes = [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]
        return cls(uri, schema, sizes, version < b"3" or b"org.apache.spark.legacyDateTime" in notes)

    def named_partition(self, fields: Sequence[T.StructField]) -> PartitionValues:
        """The values in folders' names."""
        folders = (part.partition("=") for part in self.uri.split("/")[:-1] if "=" in part)
        named = {unquote(name).lower(): unquote(value) for name, _, value in folders}
        found = [field for field in fields if field.name.lower() in named]
        for field in found:
            if field.name in self.schema.names:
                raise NotDirect(f"{field.name!r} is both in the files and in their folders' names")
        return {field.name: _partition_value(named[field.name.lower()], field) for field in found}

    def check(self, fields: Sequence[T.StructField], partition: PartitionValues, rebased: bool) -> None:
        """The file and its partition must hold each field as Spark would read it."""
        for field in fields:
            position = self.schema.get_field_index(field.name)
            if field.name in partition:
                stored = partition[field.name].type
                if pa.types.is_timestamp(stored) or not _same_values(field, stored):
                    raise NotDirect(f"only Spark can read the partition column {field.name!r}")
                continue
            stored = self.schema.field(position).type if position >= 0 else pa.null()
            if not _same_values(field, stored):
                kind = field.dataType.simpleString()
                raise NotDirect(f"{for_people(self.uri)} does not hold {field.name!r} as {kind}")
            if pa.types.is_temporal(stored) and (rebased or self.has_old_calendar):
                raise NotDirect(f"Spark may shift {field.name!r} from the legacy calendar")


@dataclass(frozen=True)
class ParquetFiles:
    """The files of a DataFrame that is exactly its Parquet files. Their footers are read once."""

    frame: DataFrame
    # What a table's log lists. Otherwise Spark's own listing settles globs and hidden files.
    live_files: Mapping[str, PartitionValues] | None = None

    @cached_property
    def _files(self) -> list[_File]:
        uris = sorted(self.live_files or (locate(unquote(uri)) for uri in self.frame.inputFiles()))
        if not all(uri.startswith((LOCAL, "s3:", "s3a:")) for uri in uris):
            raise NotDirect("the files are neither on a mounted disk nor on S3")
        with ThreadPoolExecutor(8) as pool:
            files = list(pool.map(_File.open, uris))
        if uris and not uris[0].startswith(LOCAL):
            task = self.frame.sparkSession.range(0, 1, 1, 1)
            if failures := task.mapInArrow(partial(failures_to_open, uris[0]), "reason string").collect():
                raise NotDirect(f"an executor's Python cannot read them: {failures[0][0].rstrip('.')}")
        return files

    def tasks(self, fields: Sequence[T.StructField]) -> tuple[tuple[ParquetPiece, ...], ...]:
        """Runs of row groups of about equal size, in whole waves of tasks. Few tasks mean little to merge."""
        spark = self.frame.sparkSession
        partitions = {}
        rebased = str(setting(spark, "spark.sql.parquet.datetimeRebaseModeInRead")).upper() == "LEGACY"
        for file in self._files:
            partitions[file.uri] = (
                self.live_files[file.uri] if self.live_files else file.named_partition(fields)
            )
            file.check(fields, partitions[file.uri], rebased)
        groups = [(f.uri, i, rows) for f in self._files for i, rows in enumerate(f.row_group_sizes) if rows]
        if not groups:
            raise NotDirect("the files hold no rows")
        total = sum(rows for _, _, rows in groups)
        cores = spark.sparkContext.defaultParallelism
        count = cores * math.ceil(total * len(fields) / _VALUES_PER_TASK / cores)
        tasks: list[list[tuple[str, int]]] = [[] for _ in range(count)]
        done = 0
        for uri, index, rows in groups:
            tasks[(done + rows // 2) * count // total].append((uri, index))
            done += rows
        return tuple(
            tuple(
                ParquetPiece(uri, tuple(index for _, index in run), partitions[uri])
                for uri, run in groupby(task, lambda one: one[0])
            )
            for task in tasks
            if task
        )


def _partition_value(text: str, field: T.StructField) -> pa.Scalar:
    kind = field.dataType.simpleString()
    try:
        return pa.scalar(None if text == _NULL_PARTITION else text, pa.string()).cast(_PARTITION_TYPES[kind])
    except (KeyError, pa.ArrowException):
        raise NotDirect(f"only Spark can read the partition {field.name}={text} as {kind}") from None


def _same_values(field: T.StructField, stored: pa.DataType) -> bool:
    """INT96 timestamps show as nanoseconds, so they fail here like unsigned and widened types."""
    if "__CHAR_VARCHAR_TYPE_STRING" in field.metadata:
        return False
    if isinstance(field.dataType, T.DecimalType):
        return stored == pa.decimal128(field.dataType.precision, field.dataType.scale)
    values = stored.value_type if pa.types.is_dictionary(stored) else stored
    return str(values) in _SAME_VALUES.get(field.dataType.simpleString(), ())
