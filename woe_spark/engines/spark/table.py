"""A Spark table together with what is known about where it came from."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from typing import Any, get_args

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from woe_spark.binning.counters import LevelRequest, LevelSummary
from woe_spark.binning.derived import raw_inputs
from woe_spark.deploy.columns import Scoring, require_distinct
from woe_spark.engines.pieces import FilteredPiece, PartitionValues, Piece, PieceReader, Work, share_out
from woe_spark.engines.table import Cached, Source
from woe_spark.errors import DataError, listing
from woe_spark.scans.batch import Batch
from woe_spark.scans.feature_types import ORDERED_TYPES, FeatureType
from woe_spark.scans.samples import BUCKETS, Folds, Split
from woe_spark.scans.scan import Scan
from woe_spark.values.columns import Parser
from woe_spark.values.expressions import Expression
from woe_spark.values.reading import Reading

from .direct_parquet import NotDirect, ParquetFiles, direct_condition
from .expressions import SparkColumn, parsed_column
from .failures import explained, failure
from .scan import CachedRows, FrameRows, Mapped, SparkRows
from .scoring import with_outputs
from .session import is_remote
from .sql_text import double_literal, quoted, text_literal

_log = logging.getLogger(__name__)
# Few tasks mean little to merge. A Connect server does not tell how many cores it has.
_PIECES_PER_TASK = 16
_MAX_REMOTE_TASKS = 256
_FEATURE_TYPES: list[tuple[type[T.DataType] | tuple[type[T.DataType], ...], FeatureType]] = [
    (T.NumericType, "number"),
    (T.DateType, "date"),
    ((T.TimestampType, T.TimestampNTZType), "timestamp"),
    (T.BooleanType, "boolean"),
    ((T.StringType, T.CharType, T.VarcharType), "text"),
]


@dataclass
class _ArrowCopy:
    """The rows that a first scan turned into Arrow, kept for those that follow."""

    # What later scans read, besides the columns of the first.
    later_columns: Sequence[str]
    rows: CachedRows | None = None


@dataclass(frozen=True)
class SparkTable(SparkRows, Source):
    """A DataFrame as a source. Whatever hands rows back is lazy."""

    frame: DataFrame
    # True while `frame` is its Parquet files and `filters` alone: no reader option or changed column.
    plain_parquet: bool = False
    # Text columns that hold numbers beside words declared special.
    numbers_with_words: frozenset[str] = frozenset()
    # The files by URI, as a catalog lists them, or a Delta table's log at the version that was read.
    live_files: Mapping[str, PartitionValues] | None = None
    version: int | None = None
    # How the reader parsed the columns that were text.
    text_readings: Mapping[str, Reading] = field(default_factory=dict, compare=False)
    # For the columns that `frame` still holds as text or bytes.
    parsers: Mapping[str, Parser] = field(default_factory=dict, compare=False)
    # Set while `frame` is these pieces and `filters` alone. Tasks then read them without the JVM.
    pieces: Sequence[Piece] | None = field(default=None, compare=False)
    # The conditions that `where` has applied, and the frame before the first.
    filters: tuple[str, ...] = ()
    unfiltered: DataFrame | None = field(default=None, compare=False)
    # It holds one copy inside `rescanned`.
    _copies: list[_ArrowCopy] = field(default_factory=list, init=False, compare=False)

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

    def with_parsers(self, parsers: Mapping[str, Parser]) -> "SparkTable":
        with_words = {name for name, parser in parsers.items() if parser.has_special_words}
        return replace(self, parsers=parsers, numbers_with_words=self.numbers_with_words | with_words)

    def column(self, name: str) -> SparkColumn:
        """SQL for the values that a scan finds in the column."""
        stored = SparkColumn(self.fields[name])
        return parsed_column(stored, self.parsers[name]) if name in self.parsers else stored

    def head(self, columns: Sequence[str], rows: int) -> Batch:
        """Collects the first rows. A stream has none."""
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
        """Reads until it finds a row that has a value or the pattern. A stream may always have one."""
        self.require_unambiguous([column])
        stored = self.column(column)
        found = f"NOT ({stored.is_missing})"
        if pattern is not None:
            found = f"{stored.text} RLIKE {text_literal(f'(?i){pattern}')}"
        with explained():
            return self.frame.isStreaming or not self.frame.where(found).isEmpty()

    def changing_columns(self, columns: Sequence[str]) -> list[str]:
        """All the columns are named if only the way that their values are paired changes."""
        is_files = self.plain_parquet or self.pieces is not None
        if (is_files and not self.filters) or not columns:
            return []
        hashed = [*map(quoted, columns), ", ".join(map(quoted, columns))]
        # Half a hash, so that the sum cannot overflow.
        sums = [f"sum(shiftright(xxhash64({one}), 32)) AS c{number}" for number, one in enumerate(hashed)]
        with explained():
            first = self.frame.selectExpr(*sums).collect()[0]
            second = self.frame.selectExpr(*sums).collect()[0]
        if first == second:
            return []
        changing = [name for number, name in enumerate(columns) if first[number] != second[number]]
        return changing or list(columns)

    def require_unambiguous(self, columns: Iterable[str]) -> None:
        require_distinct(columns, self.fields)

    def where(self, condition: str) -> "SparkTable":
        frame = self.frame.where(condition)
        return replace(self, frame=frame, filters=(*self.filters, condition), unfiltered=self.whole_frame)

    @property
    def whole_frame(self) -> DataFrame:
        """The frame without `filters`."""
        return self.frame if self.unfiltered is None else self.unfiltered

    def scored(self, scoring: Scoring) -> DataFrame:
        dropped = self.dropped_by(scoring)
        return self.with_outputs(scoring).drop(*dropped)

    def dropped_by(self, scoring: Scoring) -> list[str]:
        """Checks that the table can be scored, and returns those of its columns that do not stay."""
        self.require_unambiguous(one.name for one in raw_inputs(scoring.rules.features))
        self.require_features(scoring.rules.features)
        return scoring.dropped(self.names)

    def with_outputs(self, scoring: Scoring) -> DataFrame:
        columns = {one.name: self.column(one.name) for one in raw_inputs(scoring.rules.features)}
        return with_outputs(self.frame, columns, scoring)

    def samples(self, rule: Split | Folds) -> list["SparkTable"]:
        self.require_unambiguous(rule.columns)
        sample = self._sample_number(rule)
        return [self.where(f"{sample} = {number}") for number in range(len(rule.samples))]

    def concatenate(self, frames: Sequence[DataFrame]) -> DataFrame:
        return reduce(lambda first, second: first.union(second), frames)

    def _sample_number(self, rule: Split | Folds) -> str:
        """SQL for the position of a row's sample in `rule.samples`. It is the twin of calling the rule."""
        if isinstance(rule, Folds):
            return f"pmod(xxhash64({self._row_hash(rule)}), {rule.count})"
        number = "0"
        if rule.hashed:
            number = f"IF(pmod({self._row_hash(rule)}, {BUCKETS}) < {rule.held_out_buckets}, 1, 0)"
        if rule.date is None:
            return number
        date = self.column(rule.date).number
        return (
            f"CASE WHEN {date} IS NULL OR isnan({date}) THEN {failure(text_literal(rule.undated))} "
            f"WHEN {date} >= {double_literal(rule.start)} THEN {len(rule.samples) - 1} ELSE {number} END"
        )

    def _row_hash(self, rule: Split | Folds) -> str:
        """SQL for the twin of `row_hashes`."""
        parts = []
        for name in rule.hashed:
            column = SparkColumn(self.fields[name])
            if self.feature_type(name) not in ORDERED_TYPES or column.is_text:
                parts.append(f"xxhash64({column.text})")
            else:
                exact = f"xxhash64(nanvl({column.number} + 0.0D, NULL))"
                parts.append(f"IF({column.stored_level} IS NULL, {exact}, xxhash64({column.stored_level}))")
        if rule.seed is not None:
            parts.append(f"{rule.seed}L")
        return f"xxhash64({', '.join(parts)})"

    @contextmanager
    def rescanned(self, later_columns: Sequence[str]) -> Iterator[None]:
        """Turning rows into Arrow is most of a scan on the general path, so the first keeps them on disk."""
        copy = _ArrowCopy([name for name in later_columns if name in self.fields])
        self._copies[:] = [copy] if _is_repeatable(self.frame) else []
        try:
            yield
        finally:
            self._copies.clear()
            # After a failure the session may be gone, and why it failed is the error to report.
            with suppress(Exception):
                if copy.rows is not None:
                    copy.rows.frame.unpersist()

    def map(self, columns: Sequence[str], work: Work, schema: str) -> Mapped:
        self.require_unambiguous(columns)
        try:
            shares = self.shares(columns)
        except NotDirect as reason:
            self._say_once(f"Scanning on the general path: {reason}.")
            return self._converted(columns).map(columns, work, schema)
        is_parquet = self.pieces is None or self.version is not None
        self._say_once(f"Scanning on the direct {'Parquet path' if is_parquet else 'path'}.")
        return Mapped(self.map_shares(shares, columns, work, schema), len(shares))

    def map_shares(
        self, shares: Sequence[Sequence[Piece]], columns: Sequence[str], work: Work, schema: str
    ) -> DataFrame:
        """Lazily runs `work` in one task for each share."""
        numbers = self.frame.sparkSession.range(0, len(shares), 1, len(shares))
        return numbers.mapInArrow(PieceReader(shares, tuple(columns), work), schema)

    def shares(self, columns: Sequence[str]) -> Sequence[Sequence[Piece]]:
        """The pieces that each task reads by itself. Raises NotDirect if only the JVM can read the rows."""
        if self.pieces is None:
            shares = self._files.tasks(columns)
        elif is_remote(self.frame):
            shares = share_out(self.pieces, _MAX_REMOTE_TASKS)
        else:
            cores = self.frame.sparkSession.sparkContext.defaultParallelism
            waves = math.ceil(len(self.pieces) / _PIECES_PER_TASK / cores)
            shares = share_out(self.pieces, cores * waves)
        if self._condition is None:
            return shares
        return [[FilteredPiece(piece, self._condition) for piece in share] for share in shares]

    def _converted(self, columns: Sequence[str]) -> SparkRows:
        """The rows as the JVM turns them into Arrow, or the copy of those if it has the columns."""
        rows = FrameRows(self.frame, self.types)
        for copy in self._copies:
            if copy.rows is None:
                kept = list(dict.fromkeys([*columns, *copy.later_columns]))
                blocks = rows.blocks(Scan(kept=kept)).frame.persist(StorageLevel.DISK_ONLY)
                copy.rows = CachedRows(blocks, {name: self.types[name] for name in kept}, None)
            if copy.rows.types.keys() >= set(columns):
                return copy.rows
        return rows

    @cached_property
    def _condition(self) -> Expression | None:
        return direct_condition(self.whole_frame, self.filters)

    @cached_property
    def _files(self) -> ParquetFiles:
        if not self.plain_parquet:
            raise NotDirect("the source is not a path or a table of Parquet files, read as it is")
        if is_remote(self.frame):
            raise NotDirect("over Spark Connect the client may not see the server's files")
        return ParquetFiles(self.whole_frame, self.live_files, self._condition)

    @cached_property
    def _say_once(self) -> Callable[[str], None]:
        return cache(lambda message: _log.info("%s", message))


def _is_repeatable(frame: DataFrame) -> bool:
    """Whether the plan shows no chance and no clock. A copy would hide that the next run gets other rows."""
    with suppress(Exception):  # Spark Connect and some platforms do not show their plans.
        plan = vars(frame)["_jdf"].queryExecution().analyzed()
        patterns = vars(frame.sparkSession)["_jvm"].org.apache.spark.sql.catalyst.trees.TreePattern
        is_steady = plan.deterministic() and not plan.containsPattern(patterns.CURRENT_LIKE())
        return is_steady and not frame.isStreaming
    return False


def _type_name(data_type: T.DataType) -> str:
    names = (name for classes, name in _FEATURE_TYPES if isinstance(data_type, classes))
    return next(names, data_type.typeName())
