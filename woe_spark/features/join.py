"""Brings each case together with its key's rows, as the functions that an engine runs.

    rows, cases --blocks--> (bucket, block) --the engine groups them by bucket--> features

A bucket holds all the rows and cases of some keys, and is small enough to sort in memory. Rows travel in
whole Arrow blocks, so no engine handles them one by one. This runs on the executors.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.scans.aggregation import BATCH_ROWS
from woe_spark.scans.batch import Batch, arrow_feature_type, large_batches
from woe_spark.values.columns import Parse

from .aggregates import Aggregate, Formula
from .coverage import Coverage
from .definitions import History
from .timeline import Stamps, Timeline, Window
from .times import Span, decoded, have_keys, key_codes, key_column, key_hashes, time_column

Blocks = Iterator[tuple[int, pa.RecordBatch]]

# The rows in a bucket, where a case counts as one row for every few of its columns.
BUCKET_ROWS = 300_000
_COLUMNS_PER_ROW = 10
# Rows are cut into blocks in large batches, so that the blocks are not tiny.
_CUT_ROWS = 2_000_000
_SHARED_LEVELS = 100


def bucket_count(coverage: Coverage, width: int) -> int:
    """Returns how many buckets are needed where the cases, with their features, have `width` columns."""
    rows = coverage.rows + coverage.cases * math.ceil(width / _COLUMNS_PER_ROW)
    return max(1, math.ceil(rows / BUCKET_ROWS))


def aggregated_columns(formulas: Mapping[str, Formula]) -> list[str]:
    aggregates = (one for formula in formulas.values() for one in formula.aggregates.values())
    return list(dict.fromkeys(name for one in aggregates for name in one.columns))


@dataclass(frozen=True)
class Join:
    """How one source's features are built. A block has the keys, then the time, then any other columns."""

    history: History
    # By the text of each feature's expression.
    formulas: Mapping[str, Formula]
    coverage: Coverage
    # That of `time_column`.
    time_type: pa.DataType
    parse_rows: Parse
    parse_cases: Parse
    buckets: int

    @property
    def schema(self) -> pa.Schema:
        """The columns that it adds."""
        return pa.schema({one.name: self.formulas[one.expression].type for one in self.history.features})

    @cached_property
    def _aggregated_columns(self) -> list[str]:
        return aggregated_columns(self.formulas)

    @property
    def row_columns(self) -> list[str]:
        """The source's columns that `row_blocks` takes."""
        return list(dict.fromkeys([*self.history.source_keys, self.history.time, *self._aggregated_columns]))

    def row_blocks(self, batches: Iterable[pa.RecordBatch]) -> Blocks:
        """Cuts batches of `row_columns` into blocks, without the rows that no case can see."""
        return self._cut(map(self._packed_rows, large_batches(batches, BATCH_ROWS)))

    def _packed_rows(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        batch = self.parse_rows(Batch.of(rows, self.row_columns))
        keys = [key_column(batch[name]) for name in self.history.source_keys]
        column = time_column(batch[self.history.time])
        packed = _block([*keys, column, *(_compact(batch[name]) for name in self._aggregated_columns)])
        start, end = self._reach
        times = column.to_numpy()
        is_keyed = have_keys(keys)
        is_seen = is_keyed & (times >= start) & (times < end)
        # Rows out of reach do no harm, and a few are not worth a copy of the rest.
        return packed if is_keyed.all() and is_seen.mean() > 3 / 4 else packed.filter(is_seen)

    @cached_property
    def _reach(self) -> tuple[float, float]:
        """Times that lie around all the windows of all the cases."""
        if self.coverage.last_as_of is None:
            return 0, 0
        as_of = np.array([self.coverage.first_as_of, self.coverage.last_as_of])
        if self.time_type == pa.int64():
            # At the end of a month a later as-of time can have an earlier window, so a margin is left.
            as_of += np.array([-1, 1]) * int(Span.parse("1w").size)
        bounds = np.concatenate([bound for window in self._windows for bound in window.bounds(as_of)])
        return bounds.min(), bounds.max()

    def case_blocks(self, cases: Iterable[tuple[Batch, Sequence[pa.Array]]]) -> Blocks:
        """Cuts cases into blocks. Each batch comes with the columns that are to stay with its cases."""

        def packed(stored: Batch, carried: Sequence[pa.Array]) -> pa.RecordBatch:
            batch = self.parse_cases(stored)
            keys = [key_column(batch[name]) for name in self.history.case_keys]
            return _block([*keys, time_column(batch[self.history.as_of]).cast(self.time_type), *carried])

        return self._cut(packed(*one) for one in cases)

    def _cut(self, packed: Iterable[pa.RecordBatch]) -> Blocks:
        """Within a bucket the rows keep their order."""
        count = self.buckets
        keys = len(self.history.keys)
        hashed = (
            _block([*rows.columns, pa.array(key_hashes(rows.columns[:keys]) % np.uint64(count))])
            for rows in packed
        )
        for rows in large_batches(hashed, min(_CUT_ROWS, count * BATCH_ROWS // 10)):
            homes = rows.columns[-1].to_numpy().astype(np.min_scalar_type(count))
            in_order = _block(rows.columns[:-1]).take(np.argsort(homes, kind="stable"))
            start = 0
            for bucket, size in enumerate(np.bincount(homes).tolist()):
                if size:
                    yield bucket, _block(list(map(_with_own_levels, in_order.slice(start, size).columns)))
                start += size

    def features(
        self, row_blocks: Sequence[pa.RecordBatch], case_blocks: Sequence[pa.RecordBatch]
    ) -> list[pa.Array]:
        """Returns, for all the cases of a bucket, the columns that stayed with them and then the features."""
        keys = len(self.history.keys)
        cases = _columns(case_blocks)
        as_of = cases[keys]
        if row_blocks:
            rows = _columns(row_blocks)
        else:
            rows = [column[:0] for column in cases[: keys + 1]]
            rows += [pa.nulls(0) for _ in self._aggregated_columns]
        row_codes, case_codes = key_codes(rows[:keys], cases[:keys])
        values = dict(zip(self._aggregated_columns, rows[keys + 1 :], strict=True))
        timeline = Timeline(
            Batch(len(row_codes), values.__getitem__),
            Stamps(row_codes, rows[keys].to_numpy()),
            Stamps(case_codes, as_of.fill_null(0).to_numpy()),
        )
        aggregated = {}
        for aggregate, windows in self._windows_by_aggregate.items():
            aggregated[aggregate] = dict(zip(windows, timeline.aggregated(aggregate, windows), strict=True))
        features = []
        for feature, window in zip(self.history.features, self._windows, strict=True):
            formula = self.formulas[feature.expression]
            column = formula.values(
                {name: aggregated[one][window] for name, one in formula.aggregates.items()}
            )
            if feature.immature:
                _, ends = window.bounds(as_of.fill_null(0).to_numpy())
                covered = -math.inf if self.coverage.end is None else self.coverage.end
                column = pc.if_else(ends > covered, pa.scalar(feature.immature, column.type), column)
            features.append(pc.if_else(as_of.is_valid(), column, None) if as_of.null_count else column)
        return cases[keys + 1 :] + features

    @cached_property
    def _windows(self) -> list[Window]:
        """Each feature's window."""
        delay = Span.parse(self.history.delay) if self.history.delay else None
        return [Window(Span.parse(one.window), delay, one.after) for one in self.history.features]

    @cached_property
    def _windows_by_aggregate(self) -> dict[Aggregate, list[Window]]:
        windows: dict[Aggregate, dict[Window, None]] = defaultdict(dict)
        for feature, window in zip(self.history.features, self._windows, strict=True):
            for aggregate in self.formulas[feature.expression].aggregates.values():
                windows[aggregate][window] = None
        return {aggregate: list(distinct) for aggregate, distinct in windows.items()}


def _compact(column: pa.Array) -> pa.Array:
    """Returns text as codes of one type, which are quicker to move and to compare."""
    if arrow_feature_type(column.type) != "text":
        return decoded(column)
    # Arrow cannot join dictionaries that hold a null.
    if not pa.types.is_dictionary(column.type) or column.dictionary.null_count:
        column = decoded(column).dictionary_encode()
    return column.cast(pa.dictionary(pa.int32(), pa.large_string()))


def _with_own_levels(column: pa.Array) -> pa.Array:
    """Keeps a block from carrying the many texts of all the blocks that it was cut from."""
    if pa.types.is_dictionary(column.type) and len(column.dictionary) > _SHARED_LEVELS:
        return column.dictionary_decode().dictionary_encode()
    return column


def _block(columns: Sequence[pa.Array]) -> pa.RecordBatch:
    return pa.record_batch(columns, [f"c{position}" for position in range(len(columns))])


def _columns(blocks: Sequence[pa.RecordBatch]) -> list[pa.Array]:
    return [column.combine_chunks() for column in pa.Table.from_batches(blocks).columns]
