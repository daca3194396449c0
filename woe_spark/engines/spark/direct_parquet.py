"""Decides whether tasks may read a table's Parquet files themselves, and shares out the row groups.

Those in which a filter cannot hold are left out.
Whatever could make pyarrow see other rows than Spark sends the job down the general path.
"""

import math
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress, groupby
from posixpath import basename, dirname
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from woe_spark.engines.pieces import (
    SPARK_TYPES,
    ParquetPiece,
    PartitionValues,
    Piece,
    has_int96,
    has_old_calendar,
    layout_of,
    open_and_close,
    open_parquet,
)
from woe_spark.errors import SettingsError
from woe_spark.locations import LOCAL, for_people, is_hidden, locate
from woe_spark.scans.batch import Batch, Flags
from woe_spark.values.expressions import FUNCTIONS, Call, Column, Constant, Expression, IsIn, Widened
from woe_spark.values.reading import is_utc

from .session import failure_on_executor, setting

_VALUES_PER_TASK = 250_000_000
_SAME_TYPES = {"large_string": pa.string(), "string_view": pa.string(), "large_binary": pa.binary()}
# The types whose folder names Arrow reads as Spark does.
_PARTITION_TYPES = (pa.string(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float64(), pa.date32())
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_OVERFLOWING = ("+", "-", "*", "negative", "abs")
# Each of these settings, with this value, makes Spark read other times than a file holds.
_SHIFTING_TIMES = {
    "spark.sql.parquet.datetimeRebaseModeInRead": "legacy",
    "spark.sql.parquet.int96RebaseModeInRead": "legacy",
    "spark.sql.parquet.int96TimestampConversion": "true",
}


class NotDirect(Exception):
    """Says why the job has to take the general path."""


def arrow_type(field: T.StructField) -> pa.DataType:
    """Returns the column's type in Arrow, or the null type if its values mean more to Spark than to Arrow."""
    with suppress(KeyError):
        if "__CHAR_VARCHAR_TYPE_STRING" not in field.metadata:
            return _arrow_type(field.dataType)
    return pa.null()


def _arrow_type(kind: T.DataType) -> pa.DataType:
    if isinstance(kind, T.StructType):
        return pa.struct([(field.name, _arrow_type(field.dataType)) for field in kind])
    if isinstance(kind, T.MapType):
        return pa.map_(_arrow_type(kind.keyType), _arrow_type(kind.valueType))
    if isinstance(kind, T.ArrayType):
        return pa.list_(_arrow_type(kind.elementType))
    if isinstance(kind, T.DecimalType):
        return pa.decimal128(kind.precision, kind.scale)
    return SPARK_TYPES[kind.simpleString()]


def direct_condition(frame: DataFrame, conditions: Sequence[str]) -> Expression | None:
    """Returns the filters on a frame as one expression. Raises NotDirect unless it has Spark's meaning."""
    if not conditions:
        return None
    from woe_spark.values.sql import spark_condition

    spark = frame.sparkSession
    schema = pa.schema({field.name: arrow_type(field) for field in frame.schema})
    text = " AND ".join(f"({one}\n)" for one in conditions)
    try:
        condition = spark_condition(text, "the filter", schema)
    except SettingsError as error:
        raise NotDirect(str(error).rstrip(".")) from None
    if any(schema.field(name).type == pa.null() for name in condition.columns):
        raise NotDirect("only Spark can compare a column of the filter")
    if '"' in text and setting(spark, "spark.sql.ansi.doubleQuotedIdentifiers") != "false":
        raise NotDirect("the filter's double quotes may name a column")
    in_utc = is_utc(setting(spark, "spark.sql.session.timeZone") or "unknown")
    for part in condition.walk():
        if pa.types.is_timestamp(part.type) and not in_utc:
            raise NotDirect("the filter has a time, and the session is not in UTC")
        # What an overflow does depends on ANSI mode, and on whether Spark reaches that part of the filter.
        if isinstance(part, Call) and part.function in _OVERFLOWING and pa.types.is_integer(part.type):
            raise NotDirect("the filter calculates with whole numbers, which may overflow")
    return condition


class Bounds(NamedTuple):
    """A column's lowest and highest value in each row group, or null where that is unknown."""

    lowest: pa.Array
    highest: pa.Array


@dataclass(frozen=True)
class _File:
    uri: str
    schema: pa.Schema
    row_group_sizes: list[int]
    layout: int
    # For the columns of the filter.
    bounds: Mapping[str, Bounds]
    has_int96: bool
    has_old_calendar: bool

    @classmethod
    def open(cls, uri: str, bounded: Sequence[str]) -> "_File":
        try:
            with open_parquet(uri) as file:
                footer = file.metadata
                schema = file.schema_arrow
        except Exception as error:  # Each store has errors of its own.
            raise NotDirect(f"pyarrow cannot open {for_people(uri)}: {str(error).rstrip('.')}") from None
        sizes = [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]
        bounds = {one.name: row_group_bounds(footer, one) for one in schema if one.name in bounded}
        return cls(uri, schema, sizes, layout_of(footer), bounds, has_int96(footer), has_old_calendar(footer))

    def check(self, types: Mapping[str, pa.DataType], partition: PartitionValues, shifted: bool) -> None:
        """The file and its partition must hold each column as Spark would read it."""
        for name, wanted in types.items():
            position = self.schema.get_field_index(name)
            if name in partition:
                if position >= 0:
                    raise NotDirect(f"{name!r} is both in the files and in their folders' names")
                if pa.types.is_timestamp(wanted) or not self._holds(partition[name].type, wanted):
                    raise NotDirect(f"only Spark can read the partition column {name!r}")
            elif position < 0 or not self._holds(self.schema.field(position).type, wanted):
                raise NotDirect(f"{for_people(self.uri)} does not hold {name!r} in the type that Spark reads")
            elif (shifted or self.has_old_calendar) and re.search(r"(date32|timestamp)\[", str(wanted)):
                raise NotDirect(f"Spark may shift {name!r} from the legacy calendar")

    def _holds(self, stored: pa.DataType, wanted: pa.DataType) -> bool:
        """Whether Spark reads the stored values unchanged. Unsigned and widened types fail here."""
        types = pa.types
        if types.is_dictionary(stored):
            return self._holds(stored.value_type, wanted)
        if types.is_timestamp(stored) and types.is_timestamp(wanted):
            # INT96, which Spark writes by default, shows as nanoseconds without a zone.
            if stored.unit == "ns":
                return self.has_int96 and bool(wanted.tz)
            return bool(stored.tz) == bool(wanted.tz)
        if types.is_map(stored) and types.is_map(wanted):
            pairs = [(stored.key_type, wanted.key_type), (stored.item_type, wanted.item_type)]
            return all(self._holds(*pair) for pair in pairs)
        if (types.is_list(stored) or types.is_large_list(stored)) and types.is_list(wanted):
            return self._holds(stored.value_type, wanted.value_type)
        if types.is_struct(stored) and types.is_struct(wanted):
            has_names = [one.name for one in stored] == [one.name for one in wanted]
            return has_names and all(self._holds(one.type, wanted[one.name].type) for one in stored)
        return wanted != pa.null() and _SAME_TYPES.get(str(stored), stored) == wanted


@dataclass(frozen=True)
class ParquetFiles:
    """The files of a DataFrame that is exactly its Parquet files. Their footers are read once."""

    frame: DataFrame
    # What a table's log or a catalog lists. Otherwise Spark's own listing settles globs and hidden files.
    live_files: Mapping[str, PartitionValues] | None = None
    # Partitions and row groups in which it cannot hold are left out.
    condition: Expression | None = None

    @cached_property
    def _types(self) -> dict[str, pa.DataType]:
        return {field.name: arrow_type(field) for field in self.frame.schema}

    @cached_property
    def _filtered_by(self) -> list[str]:
        return self.condition.columns if self.condition else []

    @cached_property
    def _files(self) -> list[_File]:
        uris = sorted(self.live_files or self._listed_files())
        if not all(uri.startswith((LOCAL, "s3:", "s3a:")) for uri in uris):
            raise NotDirect("the files are neither on a mounted disk nor on S3")
        uris = list(compress(uris, self._may_hold(uris, {})))
        with ThreadPoolExecutor(8) as pool:
            files = list(pool.map(partial(_File.open, bounded=self._filtered_by), uris))
        if not uris or uris[0].startswith(LOCAL):
            return files
        if reason := failure_on_executor(self.frame.sparkSession, partial(open_and_close, uris[0])):
            raise NotDirect(f"an executor's Python cannot read them: {reason}")
        return files

    def _listed_files(self) -> list[str]:
        """Spark lists files that it does not read: `_metadata`, and those beside the partitions' folders."""
        listed = (locate(unquote(uri)) for uri in self.frame.inputFiles())
        uris = [uri for uri in listed if not is_hidden(basename(uri))]
        if len({dirname(uri).count("=") for uri in uris}) > 1:
            raise NotDirect("some files lie outside the partitions' folders")
        return uris

    def tasks(self, columns: Sequence[str]) -> list[Sequence[Piece]]:
        """Runs of row groups of about equal size, in whole waves of tasks. Few tasks mean little to merge."""
        spark = self.frame.sparkSession
        types = {name: self._types[name] for name in (*columns, *self._filtered_by)}
        shifted = any(str(setting(spark, key)).lower() == value for key, value in _SHIFTING_TIMES.items())
        partitions = {}
        groups = []
        for file in self._files:
            partitions[file.uri] = self._partition(file.uri, list(types))
            file.check(types, partitions[file.uri], shifted)
            kept = self._may_hold([file.uri] * len(file.row_group_sizes), file.bounds)
            groups += [(file.uri, i, rows) for i, rows in enumerate(file.row_group_sizes) if rows and kept[i]]
        if not groups:
            raise NotDirect("the files hold no rows to read")
        total = sum(rows for _, _, rows in groups)
        cores = spark.sparkContext.defaultParallelism
        count = cores * math.ceil(total * len(types) / _VALUES_PER_TASK / cores)
        tasks: list[list[tuple[str, int]]] = [[] for _ in range(count)]
        done = 0
        for uri, index, rows in groups:
            tasks[(done + rows // 2) * count // total].append((uri, index))
            done += rows
        times = {name: kind for name, kind in types.items() if pa.types.is_timestamp(kind)}
        layouts = {file.uri: file.layout for file in self._files}
        return [
            [
                ParquetPiece(uri, tuple(index for _, index in run), partitions[uri], times, layouts[uri])
                for uri, run in groupby(task, lambda one: one[0])
            ]
            for task in tasks
            if task
        ]

    def _may_hold(self, uris: Sequence[str], bounds: Mapping[str, Bounds]) -> Flags:
        """Whether the filter may hold in each file or, given their bounds, in each row group of one."""
        if self.condition is None or not uris:
            return np.ones(len(uris), bool)
        partitions = [self._partition(uri, self._filtered_by) for uri in uris]
        exact = {
            name: pa.array([one[name].as_py() for one in partitions], self._types[name])
            for name in self._filtered_by
            if all(name in one for one in partitions)
        }
        return may_hold(self.condition, len(uris), exact, bounds)

    def _partition(self, uri: str, columns: Sequence[str]) -> PartitionValues:
        """The values that a log, a catalog or the folders' names give a file."""
        if self.live_files:
            return self.live_files[uri]
        folders = (part.partition("=") for part in uri.split("/")[:-1] if "=" in part)
        named = {unquote(name).lower(): unquote(value) for name, _, value in folders}
        texts = {name: named[name.lower()] for name in columns if name.lower() in named}
        return {
            name: partition_value(name, None if text == _NULL_PARTITION else text, self._types[name])
            for name, text in texts.items()
        }


def partition_value(name: str, value: Any, kind: pa.DataType) -> pa.Scalar:
    """Returns a folder's text, or a catalog's value, in its column's type."""
    with suppress(pa.ArrowException):
        if kind in _PARTITION_TYPES:
            return pa.scalar(value).cast(kind) if isinstance(value, str) else pa.scalar(value, kind)
    raise NotDirect(f"only Spark can read the partition {name}={value}")


def row_group_bounds(footer: Any, field: pa.Field) -> Bounds:
    """Reads a column's bounds from the statistics in a Parquet footer."""
    unknown = pa.nulls(footer.num_row_groups)
    kind = getattr(field.type, "value_type", field.type)
    paths = [column.path for column in footer.schema]
    # The raw statistics of a decimal lack its scale.
    if paths.count(field.name) != 1 or pa.types.is_decimal(kind):
        return Bounds(unknown, unknown)
    groups = map(footer.row_group, range(footer.num_row_groups))
    statistics = (group.column(paths.index(field.name)).statistics for group in groups)
    known = [one if one is not None and one.has_min_max else None for one in statistics]
    # A long text's bound may be cut in the middle of a character.
    with suppress(pa.ArrowException, OverflowError):
        lowest = pa.array([one and one.min_raw for one in known], kind, from_pandas=True)
        highest = pa.array([one and one.max_raw for one in known], kind)
        # Statistics leave out NaN, which Spark puts above every number.
        return Bounds(lowest, unknown if pa.types.is_floating(kind) else highest)
    return Bounds(unknown, unknown)


def may_hold(
    condition: Expression, size: int, exact: Mapping[str, pa.Array], bounds: Mapping[str, Bounds]
) -> Flags:
    """Returns whether a condition may hold in each of `size` sets of rows.

    The columns of `exact` have one value in each set. Nothing is known of those in neither mapping.
    """
    unknown = Bounds(pa.nulls(size), pa.nulls(size))
    lowest = Batch(size, lambda name: exact.get(name, bounds.get(name, unknown).lowest))
    highest = Batch(size, lambda name: exact.get(name, bounds.get(name, unknown).highest))

    def may_be_below(operator: str, left: Expression, right: Expression) -> Flags:
        if not (_keeps_order(left) and _keeps_order(right)):
            return np.ones(size, bool)
        found = FUNCTIONS[operator](left.values(lowest), right.values(highest))
        return found.fill_null(True).to_numpy(zero_copy_only=False)

    def judged(part: Expression) -> Flags:
        if exact.keys() >= set(part.columns):
            return part.holds(lowest)
        match part:
            case Call("and", (left, right)):
                return judged(left) & judged(right)
            case Call("or", (left, right)):
                return judged(left) | judged(right)
            case Call("<" | "<=" as operator, (left, right)):
                return may_be_below(operator, left, right)
            case Call(">" | ">=" as operator, (left, right)):
                return may_be_below(operator.replace(">", "<"), right, left)
            case Call("=", (left, right)):
                return may_be_below("<=", left, right) & may_be_below("<=", right, left)
            case IsIn(operand, among) if among:
                first = Constant(min(among), operand.type)
                last = Constant(max(among), operand.type)
                return may_be_below("<=", first, operand) & may_be_below("<=", operand, last)
        return np.ones(size, bool)

    return judged(condition)


def _keeps_order(operand: Expression) -> bool:
    """Whether it is lowest where its column is."""
    return all(type(part) in (Column, Constant, Widened) for part in operand.walk())
