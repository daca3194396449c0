"""A pandas, Polars or Arrow table, scanned by threads as Spark's tasks would scan it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar, get_args

import pyarrow as pa

from woe_spark.binning.counting.stored_levels import LevelRequest, LevelSummary
from woe_spark.engines.table import NO_TYPE, Cached, TypedTable
from woe_spark.errors import DataError
from woe_spark.scans.arrow_columns import arrow_feature_type, is_bytes, is_empty, is_float32
from woe_spark.scans.batch import Batch
from woe_spark.scans.scan import PARTIAL_ROWS, SORT_ORDER, Scan
from woe_spark.values.columns import holds_text
from woe_spark.values.description import Reading
from woe_spark.values.feature_types import FeatureType
from woe_spark.values.parser import Parser

from .columns import category_order, holds_periods, period_length, readable
from .frames import library_of
from .levels import summarise_levels
from .zones import local_zone, zone_of

_Output = TypeVar("_Output")
# A second task has to repay the cost of merging its counts.
_MIN_TASK_ROWS = 200_000
# Spark's names, so that a model gives the same reason for skipping a column on either engine.
_OTHER_TYPES = {"null": NO_TYPE, "list": "array", "large_list": "array", "fixed_size_list": "array"}


class MemoryTable(TypedTable):
    def __init__(self, frame: Any, parsers: Mapping[str, Parser] | None = None) -> None:
        library = library_of(frame)
        assert library is not None
        self.frame = frame
        self.library = library
        self.parsers = parsers or {}
        self.numbers_with_words = frozenset(
            name for name, one in self.parsers.items() if one.has_special_words
        )
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._repeated = {name for name, times in Counter(self.names).items() if times > 1}
        self._converted: dict[str, pa.ChunkedArray | None] = {}
        # Columns of periods or of mixed values, which no other engine would hash alike.
        self._rewritten: set[str] = set()

    @cached_property
    def names(self) -> list[str]:
        return self.library.names(self.frame)

    def with_parsers(self, parsers: Mapping[str, Parser]) -> "MemoryTable":
        parsed = MemoryTable(self.frame, parsers)
        parsed._converted = self._converted
        parsed._rewritten = self._rewritten
        return parsed

    def head(self, columns: Sequence[str], rows: int) -> Batch:
        first = pa.table([self.stored(name) for name in columns], list(columns)).slice(0, rows)
        return Batch(len(first), lambda name: first[name].combine_chunks())

    def stored(self, name: str) -> pa.ChunkedArray | None:
        """None for a column of objects that Arrow cannot hold."""
        if name in self._repeated:
            raise DataError(f"The table has several columns named {name!r}. Rename them.")
        if name not in self._converted:
            column = self.library.column(self.frame, self._positions[name])
            if column is None or holds_periods(column.type):
                self._rewritten.add(name)
            if column is None:
                column = self.library.mixed(self.frame, self._positions[name])
            self._converted[name] = None if column is None else readable(column)
        return self._converted[name]

    def column(self, name: str) -> pa.ChunkedArray | None:
        """The values that a scan finds."""
        column = self.stored(name)
        if column is None or name not in self.parsers:
            return column
        return pa.chunked_array([self.parsers[name].parsed(column.combine_chunks(), name)])

    def can_hash(self, column: str) -> bool:
        return _type_name(self.stored(column)) in get_args(FeatureType) and column not in self._rewritten

    @cached_property
    def types(self) -> dict[str, str]:
        return {name: self.type_of(name) for name in self._positions}

    def type_of(self, column: str) -> str:
        return self.parsers[column].type if column in self.parsers else _type_name(self.stored(column))

    def reading(self, column: str) -> Reading:
        values = self.stored(column)
        if values is None:
            return Reading()
        parser = self.parsers.get(column)
        zoned = zone_of(values.type) is not None or bool(parser and parser.gives_zone)
        parsed = parser.reading if parser else Reading()
        return replace(parsed, float32=is_float32(values.type), zoned=zoned, order=category_order(values))

    def holds(self, column: str, pattern: str | None = None) -> bool:
        values = self.column(column)
        if values is None:
            return True
        if pattern is None:
            return not is_empty(values)
        return any(holds_text(chunk, pattern) for chunk in values.chunks)

    def period_length(self, column: str) -> str | None:
        stored = self.library.column(self.frame, self._positions[column])
        return None if stored is None else period_length(stored.type)

    def local_zone(self, column: str) -> str:
        values = self.stored(column)
        return local_zone(pa.null() if values is None else values.type)

    def run(self, scan: Scan) -> dict[str | None, list[Any]]:
        scan = self.parsing(scan)
        partials: Iterable[pa.RecordBatch] = self._map(scan, scan.summarise)
        if scan.shuffles_twice:
            partials = scan.rekey(_in_order(partials))
        return scan.finish(_in_order(partials) if scan.spread else partials)

    def cache(self, scan: Scan) -> Cached:
        scan = self.parsing(scan)
        by_group = defaultdict(list)
        for group, rows in self._map(scan, scan.copy):
            by_group[group].append(rows)
        return nullcontext(
            {group: MemoryTable(pa.Table.from_batches(rows)) for group, rows in by_group.items()}
        )

    def sum_levels(self, scan: Scan, request: LevelRequest) -> LevelSummary:
        scan = self.parsing(scan)
        tallies = self._map(scan, partial(request.tallies, scan))
        return summarise_levels(pa.Table.from_batches(tallies), request)

    def _map(
        self, scan: Scan, work: Callable[[Iterable[pa.RecordBatch]], Iterator[_Output]]
    ) -> list[_Output]:
        rows = pa.table([self.stored(name) for name in scan.columns], scan.columns)
        tasks = _task_count(len(rows))
        bounds = pairwise(len(rows) * task // tasks for task in range(tasks + 1))
        parts = [rows[start:end].to_batches(scan.batch_rows) for start, end in bounds]
        with ThreadPoolExecutor(tasks) as pool:
            return [one for outputs in pool.map(lambda part: list(work(part)), parts) for one in outputs]


def _in_order(partials: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
    rows = pa.Table.from_batches(partials, PARTIAL_ROWS)
    # Keyed rows may come to more than the 2 GB of a plain binary array.
    large = rows.set_column(3, "value", rows["value"].cast(pa.large_binary()))
    return large.sort_by([(name, "ascending") for name in SORT_ORDER]).to_batches()


def _task_count(rows: int) -> int:
    return max(1, min(pa.cpu_count(), rows // _MIN_TASK_ROWS))


def _type_name(column: pa.ChunkedArray | None) -> str:
    if column is None:
        return "mixed"
    if is_bytes(column.type):
        return "binary"
    values = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    name = getattr(values, "extension_name", str(values)).partition("<")[0]
    return arrow_feature_type(column.type) or _OTHER_TYPES.get(name, name.removeprefix("large_"))
