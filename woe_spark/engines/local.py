"""The local engine: threads scan a table's pieces in this process, as Spark's tasks would.

Memory does not grow with the rows. Only a few batches are read at a time, and what a job puts aside goes
through a `Spool`, which moves to a temporary file past a bound.
"""

import logging
import math
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from threading import Event
from typing import Any, TypeVar, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.counters import LEVEL_TALLIES, TALLY, LevelRequest, LevelSummary
from woe_spark.binning.derived import raw_inputs
from woe_spark.binning.woe import information, weight_of_evidence
from woe_spark.deploy.apply import local_zone, outputs_of_values, stored_levels, zone_of
from woe_spark.deploy.columns import Scoring
from woe_spark.deploy.unusual_rows import ROWS, ThinRows
from woe_spark.errors import DataError
from woe_spark.scans.aggregation import BATCH_ROWS
from woe_spark.scans.batch import (
    Batch,
    Flags,
    arrow_feature_type,
    is_bytes,
    is_empty,
    is_float32,
    large_batches,
)
from woe_spark.scans.feature_types import FeatureType
from woe_spark.scans.samples import SAMPLE, Folds, Split, hash_texts, hash_words
from woe_spark.scans.scan import PARTIAL_ROWS, SORT_ORDER, Scan
from woe_spark.values.columns import Parse, Parser, holds_text
from woe_spark.values.reading import Reading

from . import pieces as spooling
from .frames import (
    PANDAS,
    Library,
    category_order,
    holds_periods,
    library_of,
    period_length,
    readable,
    stream_of,
)
from .pieces import Aside, Condition, FilteredPiece, HeldPiece, Piece, Spool, read_pieces, share_out
from .table import NO_TYPE, Cached, Source

_Output = TypeVar("_Output")
_log = logging.getLogger(__name__)

# A second task has to repay the cost of merging its counts.
_MIN_TASK_ROWS = 200_000
_LEVELS_PER_SUM = 2_000_000
# Spark's names, so that a model gives the same reason for skipping a column on either engine.
_OTHER_TYPES = {"null": NO_TYPE, "list": "array", "large_list": "array", "fixed_size_list": "array"}


@dataclass(frozen=True)
class NewColumns:
    """Columns that are computed from some of a table's own, as a scan finds those."""

    schema: pa.Schema
    inputs: Sequence[str]
    compute: Callable[[Batch], Mapping[str, pa.Array]]

    def values(self, rows: Batch) -> Mapping[str, pa.Array]:
        # A table without rows may have no types either.
        return self.compute(rows) if rows.size else {one.name: pa.nulls(0, one.type) for one in self.schema}


class LocalSource(Source):
    """All that follows from being able to read a table's pieces in this process."""

    # Makes the frames that are handed back.
    library: Library

    @abstractmethod
    def stored_type(self, column: str) -> pa.DataType | None:
        """A column's type before any parser, or None for objects that Arrow cannot hold."""

    @abstractmethod
    def pieces_of(self, columns: Sequence[str], batch_rows: int = BATCH_ROWS) -> Sequence[Piece]:
        """The pieces from which these columns can be read, in the order of the rows."""

    @abstractmethod
    def changed(self, dropped: Sequence[str], added: NewColumns) -> "LocalSource":
        """The same rows, without some columns and with others at the end."""

    @cached_property
    def types(self) -> dict[str, str]:
        return {name: self.type_of(name) for name in self.names}

    def type_of(self, column: str) -> str:
        if column in self.parsers:
            return self.parsers[column].type
        return "number" if column in self.numbers_with_words else _type_name(self.stored_type(column))

    def can_hash(self, column: str) -> bool:
        return _type_name(self.stored_type(column)) in get_args(FeatureType)

    def reading(self, column: str) -> Reading:
        stored = self.stored_type(column)
        if stored is None:
            return Reading()
        parser = self.parsers.get(column)
        reading = parser.reading if parser else self.text_readings.get(column, Reading())
        zoned = zone_of(stored) is not None or bool(parser and parser.gives_zone)
        return replace(reading, float32=is_float32(stored), zoned=zoned, order=self._category_order(column))

    def _category_order(self, column: str) -> tuple[str, ...]:
        if not getattr(self.stored_type(column), "ordered", False):
            return ()
        return category_order(rows[column] for rows in self.batches([column]))

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The stored values of some columns, in the order of the rows."""
        return read_pieces(self.pieces_of(columns), columns)

    def head(self, columns: Sequence[str], rows: int) -> Batch:
        first = []
        found = 0
        for batch in self.batches(columns) if columns else ():
            first.append(batch.slice(0, rows - found))
            found += first[-1].num_rows
            if found == rows:
                break
        return Batch(found, lambda name: _joined([batch[name] for batch in first], self.stored_type(name)))

    def holds(self, column: str, pattern: str | None = None) -> bool:
        """Reads until a batch has a row with a value or, given a pattern, with a text that has it."""
        if self.stored_type(column) is None:
            return True
        for rows in self.batches([column]):
            values = self.parsed(rows[column], column)
            found = not is_empty(values) if pattern is None else holds_text(values, pattern)
            if found:
                return True
        return False

    def parsed(self, values: pa.Array, column: str) -> pa.Array:
        """Stored values as a scan finds them."""
        return self.parsers[column].parsed(values, column) if column in self.parsers else values

    def map(
        self,
        columns: Sequence[str],
        work: Callable[[int, Iterator[pa.RecordBatch]], _Output],
        batch_rows: int = BATCH_ROWS,
    ) -> list[_Output]:
        """Calls `work` in each thread with its number and its batches, and returns the results in order."""
        shares = share_out(self.pieces_of(columns, batch_rows), pa.cpu_count())
        if len(shares) == 1:
            return [work(0, read_pieces(shares[0], columns))]
        ended = Event()

        def run(number: int) -> _Output:
            return work(number, takewhile(lambda _: not ended.is_set(), read_pieces(shares[number], columns)))

        with ThreadPoolExecutor(len(shares)) as pool:
            try:
                tasks = [pool.submit(run, number) for number in range(len(shares))]
                # A failure is raised here, so no result of a task that was cut short is ever returned.
                for task in wait(tasks, return_when=FIRST_EXCEPTION).done:
                    task.result()
                return [task.result() for task in tasks]
            finally:
                ended.set()

    def run(self, scan: Scan) -> dict[str | None, list[Any]]:
        scan = self.parsing(scan)
        spool = Spool()
        by_task = self.map(
            scan.columns, lambda _, batches: list(map(spool.put, scan.summarise(batches))), scan.batch_rows
        )
        partials = [piece for pieces in by_task for piece in pieces]
        if not scan.spread:
            return scan.finish(read_pieces(partials, PARTIAL_ROWS.names))
        if scan.shuffles_twice:
            shares = _shuffled(partials, spool.bytes)
            spool = Spool()
            partials = [spool.put(rows) for share in shares for rows in scan.rekey(share)]
        return scan.finish(rows for share in _shuffled(partials, spool.bytes) for rows in scan.merge(share))

    def cache(self, scan: Scan) -> Cached:
        scan = self.parsing(scan)
        spool = Spool()
        schemas = {}

        def copy(_: int, batches: Iterator[pa.RecordBatch]) -> list[tuple[str | None, Aside]]:
            copied = []
            for group, rows in scan.copy(batches):
                schemas[group] = rows.schema
                copied.append((group, spool.put(rows)))
            return copied

        by_group = defaultdict(list)
        for copied in self.map(scan.columns, copy):
            for group, piece in copied:
                by_group[group].append(piece)
        return nullcontext({group: LocalTable(schemas[group], pieces) for group, pieces in by_group.items()})

    def sum_levels(self, scan: Scan, request: LevelRequest) -> LevelSummary:
        scan = self.parsing(scan)
        by_task = self.map(scan.columns, lambda _, batches: _level_sums(request.tallies(scan, batches)))
        sums = _level_sums(rows for table in by_task for rows in table.to_batches())
        return _summarise_levels(sums, request)

    def concatenate(self, frames: Sequence[Any]) -> Any:
        return self.library.concatenate(frames)


@dataclass(frozen=True, eq=False)
class LocalTable(LocalSource):
    """A table that is streamed from its pieces, again for each scan. Its times are in UTC, as a command's."""

    schema: pa.Schema
    pieces: Sequence[Piece]
    text_readings: Mapping[str, Reading] = field(default_factory=dict)
    numbers_with_words: frozenset[str] = frozenset()
    # The version of a Delta table.
    version: int | None = None
    parsers: Mapping[str, Parser] = field(default_factory=dict)
    library: Library = PANDAS

    @cached_property
    def names(self) -> list[str]:
        return self.schema.names

    def stored_type(self, column: str) -> pa.DataType:
        if len(self.schema.get_all_field_indices(column)) > 1:
            raise _repeated(column)
        return self.schema.field(column).type

    def pieces_of(self, columns: Sequence[str], batch_rows: int = BATCH_ROWS) -> Sequence[Piece]:
        return self.pieces

    def with_parsers(self, parsers: Mapping[str, Parser]) -> "LocalTable":
        with_words = {name for name, parser in parsers.items() if parser.has_special_words}
        return replace(self, parsers=parsers, numbers_with_words=self.numbers_with_words | with_words)

    def where(self, condition: str, setting: str = "input.filter") -> "LocalTable":
        """The rows that meet a condition in Spark's SQL. Raises NeedsSpark if its meaning is in doubt."""
        from woe_spark.values.sql import spark_condition

        parsed = spark_condition(condition, setting, self.schema)
        return self._only(parsed)

    def samples(self, rule: Split | Folds) -> list["LocalTable"]:
        parse = self.parse_step(rule.columns)
        return [self._only(_InSample(rule, number, parse)) for number in range(len(rule.samples))]

    def _only(self, condition: Condition) -> "LocalTable":
        return replace(self, pieces=[FilteredPiece(piece, condition) for piece in self.pieces])

    def changed(self, dropped: Sequence[str], added: NewColumns) -> "LocalTable":
        kept = [one for one in self.schema if one.name not in dropped]
        parse = self.parse_step(added.inputs)
        pieces = [_ExtendedPiece(piece, added, parse, self.names[0]) for piece in self.pieces]
        schema = pa.schema([*kept, *added.schema])
        return replace(self, schema=schema, pieces=pieces, **self.readings_without(dropped))

    def concatenate(self, frames: Sequence[Any]) -> Any:
        return self.library.renumbered(super().concatenate(frames))

    def to_arrow(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Reads all the rows into memory."""
        names = self.names if columns is None else list(columns)
        schema = pa.schema({name: self.stored_type(name) for name in names})

        def collect(_: int, batches: Iterator[pa.RecordBatch]) -> list[pa.Table]:
            return [pa.Table.from_batches([rows]).cast(schema) for rows in batches]

        parts = [part for by_task in self.map(names, collect) for part in by_task]
        return pa.concat_tables(parts) if parts else schema.empty_table()

    @cached_property
    def frame(self) -> Any:
        return self.library.from_arrow(self.to_arrow())

    def scored(self, scoring: Scoring) -> Any:
        self.require_features(scoring.rules.features)
        dropped = scoring.dropped(self.names)
        features = {one.name for one in raw_inputs(scoring.rules.features)}
        rows = self.to_arrow([name for name in self.names if name in features or name not in dropped])
        added = _added_columns(
            scoring, {name: self.parsed(rows[name].combine_chunks(), name) for name in features}
        )
        kept = {name: rows[name] for name in self.names if name not in dropped}
        return self.library.from_arrow(pa.table(kept | added))


@dataclass(frozen=True)
class _ExtendedPiece:
    """The rows of another piece, with more columns."""

    piece: Piece
    added: NewColumns
    parse: Parse
    # A column to count the rows by, when no other is read.
    counted: str

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        new = [one for one in self.added.schema if one.name in columns]
        if not new:
            yield from self.piece.read(columns)
            return
        own = [name for name in columns if name not in self.added.schema.names]
        stored = list(dict.fromkeys([*own, *self.added.inputs])) or [self.counted]
        for rows in self.piece.read(stored):
            batch = Batch.of(rows, stored)
            values = self.added.values(self.parse(batch))
            extended = batch.with_columns({one.name: values[one.name].cast(one.type) for one in new})
            yield pa.record_batch([extended[name] for name in columns], list(columns))


@dataclass(frozen=True)
class _InSample:
    """Holds for the rows that a rule sends to its sample of this number."""

    rule: Split | Folds
    number: int
    parse: Parse

    @property
    def columns(self) -> Sequence[str]:
        return self.rule.columns

    def holds(self, batch: Batch) -> Flags:
        return self.rule(self.parse(batch))[SAMPLE].indices.to_numpy() == self.number


class FrameTable(LocalSource):
    """A pandas, Polars or Arrow table in memory. A column is converted to Arrow when it is first needed."""

    def __init__(self, frame: Any, parsers: Mapping[str, Parser] | None = None) -> None:
        library = library_of(frame)
        assert library is not None
        self.frame = frame
        self.library = library
        self.parsers = parsers or {}
        self.numbers_with_words = frozenset(
            name for name, parser in self.parsers.items() if parser.has_special_words
        )
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._repeated = {name for name, times in Counter(self.names).items() if times > 1}
        self._converted: dict[str, pa.ChunkedArray | None] = {}
        # Columns of periods or of mixed values, which no other engine would hash alike.
        self._rewritten: set[str] = set()

    @cached_property
    def names(self) -> list[str]:
        return self.library.names(self.frame)

    def with_parsers(self, parsers: Mapping[str, Parser]) -> "FrameTable":
        parsed = FrameTable(self.frame, parsers)
        parsed._converted = self._converted
        parsed._rewritten = self._rewritten
        return parsed

    def _converted_column(self, name: str) -> pa.ChunkedArray | None:
        if name in self._repeated:
            raise _repeated(name)
        if name not in self._converted:
            column = self.library.column(self.frame, self._positions[name])
            if column is None or holds_periods(column.type):
                self._rewritten.add(name)
            if column is None:
                column = self.library.mixed(self.frame, self._positions[name])
            self._converted[name] = None if column is None else readable(column)
        return self._converted[name]

    def _stored(self, name: str) -> pa.ChunkedArray:
        column = self._converted_column(name)
        if column is None:
            raise DataError(f"Column {name!r} holds objects of mixed types. Cast it to text or a number.")
        return column

    def stored_type(self, column: str) -> pa.DataType | None:
        values = self._converted_column(column)
        return None if values is None else values.type

    def pieces_of(self, columns: Sequence[str], batch_rows: int = BATCH_ROWS) -> Sequence[Piece]:
        rows = pa.table([self._stored(name) for name in columns], list(columns))
        tasks = max(1, min(pa.cpu_count(), len(rows) // _MIN_TASK_ROWS))
        starts = [len(rows) * task // tasks for task in range(tasks + 1)]
        return [HeldPiece(rows[starts[task] : starts[task + 1]], batch_rows) for task in range(tasks)]

    def can_hash(self, column: str) -> bool:
        return super().can_hash(column) and column not in self._rewritten

    def period_length(self, column: str) -> str | None:
        stored = self.library.column(self.frame, self._positions[column])
        return None if stored is None else period_length(stored.type)

    def local_zone(self, column: str) -> str:
        return local_zone(self.stored_type(column) or pa.null())

    def samples(self, rule: Split | Folds) -> list["FrameTable"]:
        numbers = rule(self._rows)[SAMPLE].indices.to_numpy()
        frames = [self.library.only(self.frame, numbers == number) for number in range(len(rule.samples))]
        return [FrameTable(frame, self.parsers) for frame in frames]

    def scored(self, scoring: Scoring) -> Any:
        names = [one.name for one in raw_inputs(scoring.rules.features) if one.name in self._positions]
        values = {name: self._values(name) for name in names}
        self.require_features(scoring.rules.features)
        dropped = scoring.dropped(self.names)
        return self.library.changed(self.frame, dropped, _added_columns(scoring, values))

    def changed(self, dropped: Sequence[str], added: NewColumns) -> "FrameTable":
        frame = self.library.changed(self.frame, dropped, added.values(self._rows))
        return FrameTable(frame, self.readings_without(dropped)["parsers"])

    @property
    def _rows(self) -> Batch:
        return Batch(len(self.frame), self._values, lambda name: self._stored(name).combine_chunks())

    def _values(self, name: str) -> pa.Array:
        return self.parsed(self._stored(name).combine_chunks(), name)


def frame_table(frame: Any) -> LocalSource | None:
    """Returns the table of a frame in memory or of a stream of batches, or None for anything else.

    A stream is read here, once, and put aside. So it may be one that cannot be read again, or a query whose
    rows would differ the next time.
    """
    if library_of(frame):
        return FrameTable(frame)
    stream = stream_of(frame)
    if stream is None:
        return None
    schema = _readable_table(stream.schema.empty_table()).schema
    spool = Spool()
    pieces = []
    for batch in stream.batches:
        rows = _readable_table(pa.Table.from_batches([batch]))
        if rows.schema.types != schema.types:
            raise DataError("A column's type changes from one batch to the next. Cast it to a narrower type.")
        pieces += [spool.put(part) for part in rows.to_batches(BATCH_ROWS)]
    return LocalTable(schema, pieces, library=stream.library)


def _readable_table(rows: pa.Table) -> pa.Table:
    return pa.table([readable(column) for column in rows.columns], rows.schema.names)


def _repeated(name: str) -> DataError:
    return DataError(f"The table has several columns named {name!r}. Rename them.")


def _joined(parts: Sequence[pa.Array], kind: pa.DataType) -> pa.Array:
    """Joins parts of a column, of which some may be dictionary-encoded and others not."""
    return pa.chunked_array([part.cast(kind) for part in parts], kind).combine_chunks()


def _type_name(kind: pa.DataType | None) -> str:
    if kind is None:
        return "mixed"
    if is_bytes(kind):
        return "binary"
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    name = getattr(values, "extension_name", str(values)).partition("<")[0]
    return arrow_feature_type(kind) or _OTHER_TYPES.get(name, name.removeprefix("large_"))


def _shuffled(partials: Sequence[Piece], size: int) -> Iterator[list[pa.RecordBatch]]:
    """Yields partial rows of `size` bytes in shares that fit in memory, each sorted and with whole keys."""
    count = math.ceil(size / spooling.HELD_BYTES)
    shares: list[Sequence[Piece]] = [partials]
    if count > 1:
        spool = Spool()
        by_hash: list[list[Piece]] = [[] for _ in range(count)]
        for rows in large_batches(read_pieces(partials, PARTIAL_ROWS.names), BATCH_ROWS):
            homes = hash_texts(rows["key"]) % np.uint64(count)
            for home in np.unique(homes).tolist():
                by_hash[home].append(spool.put(rows.filter(homes == home)))
        shares = list(by_hash)
    for share in shares:
        rows = pa.Table.from_batches(read_pieces(share, PARTIAL_ROWS.names), PARTIAL_ROWS)
        # One key's rows may come to more than the 2 GB of a binary array.
        rows = rows.set_column(3, "value", rows["value"].cast(pa.large_binary()))
        yield rows.sort_by([(name, "ascending") for name in SORT_ORDER]).to_batches()


def _added_columns(scoring: Scoring, values: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """Applies the rules to whole columns, and warns if many rows fall in bins that training barely filled."""
    thin = ThinRows(scoring.segmented or scoring.model)
    added = outputs_of_values(thin.added_to(scoring.rules), values, stored_levels(scoring.levels))
    sums = {name: pc.sum(added.pop(name), min_count=0).as_py() for name in thin.counted}
    sums[ROWS] = max(map(len, values.values()), default=0)
    for warning in thin.warnings(sums):
        _log.warning("%s", warning)
    return added


def _level_sums(tallies: Iterable[pa.RecordBatch]) -> pa.Table:
    """Adds up the tallies by level as they come, so that memory follows the levels and not the rows."""
    sums = LEVEL_TALLIES.empty_table()
    distinct = 0
    for rows in tallies:
        sums = pa.concat_tables([sums, pa.Table.from_batches([rows])])
        if len(sums) > 2 * distinct + _LEVELS_PER_SUM:
            sums = _by_level(sums)
            distinct = len(sums)
    return _by_level(sums)


def _by_level(tallies: pa.Table) -> pa.Table:
    sums = tallies.group_by("level", use_threads=False).aggregate([(name, "sum") for name in TALLY])
    return pa.table([sums["level"], *(sums[f"{name}_sum"] for name in TALLY)], schema=LEVEL_TALLIES)


def _summarise_levels(sums: pa.Table, request: LevelRequest) -> LevelSummary:
    special = pa.array(request.special, pa.string())
    every = sums.filter(pc.and_not(sums["level"].is_valid(), pc.is_in(sums["level"], special)))
    tallies = np.column_stack([every[name].to_numpy() for name in TALLY])
    rare = tallies[:, 0] < request.min_rows

    rows, non_events, events = tallies[~rare].T
    woe = weight_of_evidence(non_events, events, request.totals, request.shrinkage)
    iv = information(non_events, events, woe, request.totals)
    woe = (-woe if request.flip_sign else woe) + 0.0
    kept = every.filter(~rare).append_column("woe", [woe]).append_column("iv", [iv])

    # The digest equals Spark's xxhash64(level, rows, float(events), float(woe)).
    hashes = hash_words(rows.copy().view(np.uint64), hash_texts(kept["level"].combine_chunks()))
    for values in (events, woe):
        hashes = hash_words(values.astype(np.float32).view(np.uint32), hashes)
    digest = int(np.bitwise_xor.reduce(hashes))
    return LevelSummary(
        kept, len(kept), tallies[~rare].sum(axis=0), tallies[rare].sum(axis=0), math.fsum(iv), digest
    )
