"""A Spark table together with what is known about where it came from."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, get_args

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from woe_spark.binning.counting.stored_levels import LevelRequest, LevelSummary
from woe_spark.deploy.columns import require_distinct
from woe_spark.engines.row_groups import Partition, RowGroupReader, Work
from woe_spark.engines.table import Cached, TypedTable
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.scans.batch import Batch
from woe_spark.scans.scan import Scan
from woe_spark.values.description import Reading
from woe_spark.values.feature_types import FeatureType
from woe_spark.values.parser import Parser

from .direct_parquet import NotDirect, ParquetFiles
from .expressions import SparkColumn
from .failures import explained
from .parsed_column import parsed_column
from .scan import Mapped, SparkRows
from .sql_text import quoted, text_literal
from .steadiness import changing_columns
from .stored_levels import is_remote

_log = logging.getLogger(__name__)
_FEATURE_TYPES: list[tuple[type[T.DataType] | tuple[type[T.DataType], ...], FeatureType]] = [
    (T.NumericType, "number"),
    (T.DateType, "date"),
    ((T.TimestampType, T.TimestampNTZType), "timestamp"),
    (T.BooleanType, "boolean"),
    ((T.StringType, T.CharType, T.VarcharType), "text"),
]


@dataclass(frozen=True)
class SparkTable(SparkRows, TypedTable):
    frame: DataFrame
    # True while `frame` is exactly its Parquet files: no filter, reader option or changed column.
    plain_parquet: bool = False
    # Text columns that hold plainly written numbers beside words declared special.
    numbers_with_words: frozenset[str] = frozenset()
    # A Delta table's files by URI, as its log lists them at the version that was read.
    live_files: Mapping[str, Partition] | None = None
    version: int | None = None
    # How the reader parsed the columns that were text.
    text_readings: Mapping[str, Reading] = field(default_factory=dict, compare=False)
    # For the columns that `frame` still holds as text or bytes.
    parsers: Mapping[str, Parser] = field(default_factory=dict, compare=False)

    @cached_property
    def fields(self) -> dict[str, T.StructField]:
        fields = self.frame.schema.fields
        by_name = {field.name: field for field in fields}
        if len(by_name) < len(fields):
            twice = {field.name for field in fields if by_name[field.name] is not field}
            raise DataError(f"The table has several columns named {listing(sorted(twice))}. Rename them.")
        return by_name

    @cached_property
    def types(self) -> dict[str, str]:
        types = {name: _type_name(field.dataType) for name, field in self.fields.items()}
        types |= {name: parser.type for name, parser in self.parsers.items()}
        return types | dict.fromkeys(self.numbers_with_words, "number")

    @property
    def names(self) -> list[str]:
        return list(self.fields)

    @property
    def unparsed(self) -> list[str]:
        return [name for name in self.fields if name not in self.text_readings]

    def with_parsers(self, parsers: Mapping[str, Parser]) -> "SparkTable":
        with_words = {name for name, parser in parsers.items() if parser.has_special_words}
        return replace(self, parsers=parsers, numbers_with_words=self.numbers_with_words | with_words)

    def column(self, name: str) -> SparkColumn:
        """SQL for the values that a scan finds in the column."""
        stored = SparkColumn(self.fields[name])
        return parsed_column(stored, self.parsers[name]) if name in self.parsers else stored

    def head(self, columns: Sequence[str], rows: int) -> Batch:
        """A stream has no first rows."""
        self.require_unambiguous(columns)
        with explained():
            first = [] if self.frame.isStreaming else self.frame.selectExpr(*map(quoted, columns)).take(rows)
        positions = {name: position for position, name in enumerate(columns)}
        return Batch(len(first), lambda name: pa.array([row[positions[name]] for row in first]))

    def can_hash(self, column: str) -> bool:
        return _type_name(self.fields[column].dataType) in get_args(FeatureType)

    def run(self, scan: Scan) -> dict[str | None, list[Any]]:
        return super().run(self.parsing(scan))

    def cache(self, scan: Scan) -> Cached:  # type: ignore[override]
        return super().cache(self.parsing(scan))

    def sum_levels(self, scan: Scan, request: LevelRequest) -> LevelSummary:
        return super().sum_levels(self.parsing(scan), request)

    def reading(self, column: str) -> Reading:
        stored = self.column(column).field.dataType
        parser = self.parsers.get(column)
        return replace(
            parser.reading if parser else self.text_readings.get(column, Reading()),
            float32=isinstance(stored, T.FloatType),
            zoned=isinstance(stored, T.TimestampType),
        )

    def local_zone(self, column: str) -> str:
        return str(self.frame.sparkSession.conf.get("spark.sql.session.timeZone"))

    def holds(self, column: str, pattern: str | None = None) -> bool:
        """It stops at the first such row. Of a stream, nothing can be known beforehand."""
        self.require_unambiguous([column])
        stored = self.column(column)
        found = f"NOT ({stored.is_missing})"
        if pattern is not None:
            found = f"{stored.text} RLIKE {text_literal(f'(?i){pattern}')}"
        with explained():
            return self.frame.isStreaming or not self.frame.where(found).isEmpty()

    def changing_columns(self, columns: Sequence[str]) -> list[str]:
        return [] if self.plain_parquet or not columns else changing_columns(self.frame, columns)

    def require_unambiguous(self, columns: Iterable[str]) -> None:
        require_distinct(columns, self.fields)

    def where(self, condition: str) -> "SparkTable":
        return replace(self, frame=self.frame.where(condition), plain_parquet=False)

    def map(self, columns: Sequence[str], work: Work, schema: str) -> Mapped:
        self.require_unambiguous(columns)
        try:
            tasks = self._files.tasks([self.fields[name] for name in columns])
        except NotDirect as reason:
            self._say_once(f"Scanning on the general path: {reason}.")
            selected = self.frame.selectExpr(*(f"{quoted(name)} AS c{i}" for i, name in enumerate(columns)))
            return Mapped(selected.mapInArrow(work, schema), None)
        self._say_once("Scanning on the direct Parquet path.")
        texts = tuple(name for name in columns if _type_name(self.fields[name].dataType) == "text")
        reader = RowGroupReader(tasks, tuple(columns), texts, work)
        numbers = self.frame.sparkSession.range(0, len(tasks), 1, len(tasks))
        return Mapped(numbers.mapInArrow(reader, schema), len(tasks))

    @cached_property
    def _files(self) -> ParquetFiles:
        if not self.plain_parquet:
            raise NotDirect("the source is not a Parquet path read whole and as it is")
        if is_remote(self.frame):
            raise NotDirect("over Spark Connect the client may not see the server's files")
        return ParquetFiles(self.frame, self.live_files)

    @cached_property
    def _say_once(self) -> Callable[[str], None]:
        return cache(lambda message: _log.info("%s", message))


def _type_name(data_type: T.DataType) -> str:
    return next(
        (name for classes, name in _FEATURE_TYPES if isinstance(data_type, classes)), data_type.typeName()
    )


def active_session() -> SparkSession:
    """The caller's session. Library code never starts one."""
    try:
        return SparkSession.active()
    except Exception:
        raise SettingsError(
            "No SparkSession is running. Start one first: SparkSession.builder.getOrCreate()."
        ) from None
