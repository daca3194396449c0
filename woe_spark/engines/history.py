"""Adds a source's history features to the cases, on the engine that holds them.

In this process the blocks go through spools, so memory does not grow with a file's rows.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa

from woe_spark.errors import SettingsError, listing
from woe_spark.features.aggregates import parse_formula
from woe_spark.features.coverage import Coverage, key_kinds, measure_coverage, require_comparable
from woe_spark.features.definitions import History
from woe_spark.features.join import Blocks, Join, bucket_count
from woe_spark.features.times import ALL
from woe_spark.scans.aggregation import BATCH_ROWS
from woe_spark.scans.batch import Batch, large_batches
from woe_spark.values.parser import Parse

from .local import FrameTable, LocalSource, LocalTable
from .pieces import HeldPiece, Piece, Spool, read_pieces
from .table import Source

_Result = TypeVar("_Result")
# A case's position is its task's number times this, plus the cases before it in that task.
_TASK_STRIDE = 2**40
_POSITION = "_woe_spark_position"


def with_history(
    cases: Source, source: Source, history: History, reused: bool = True, until: object = None
) -> tuple[Source, Coverage]:
    """Returns the cases with the history's features as further columns, and how the source covers them.

    Both tables are surveyed and checked at once. On Spark the features are built lazily, and with `reused`
    they are cached for as long as the returned table lives. `until` is `outcome.until`.
    """
    setting = history.setting
    if isinstance(cases, LocalSource) != isinstance(source, LocalSource):
        raise SettingsError(
            f"Only one of the cases and {setting} is on Spark. Give both as Spark DataFrames or paths, "
            "or both as tables in memory."
        )
    cases.require(history.case_columns, setting)
    source.require([*history.source_keys, history.time], setting)
    _require_new_names(history, cases)
    keyed_cases, keyed_source = _with_comparable_keys(history, cases, source)
    require_comparable(history, keyed_cases, keyed_source)

    formulas = {}
    for feature in history.features:
        if feature.expression not in formulas:
            place = f"{setting}.features.{feature.name.removesuffix(f'_{feature.window}')}"
            formulas[feature.expression] = parse_formula(feature.expression, place, keyed_source)
    is_lookup = all(
        feature.window == ALL and aggregate.function in ("first", "last")
        for feature in history.features
        for aggregate in formulas[feature.expression].aggregates.values()
        if not feature.after
    )
    coverage = measure_coverage(history, keyed_cases, keyed_source, is_lookup, until)
    if not history.features:
        return cases, coverage

    join = Join(
        history=history,
        formulas=formulas,
        coverage=coverage,
        time_type=pa.float64() if source.type_of(history.time) == "number" else pa.int64(),
        parse_rows=Parse({}),
        parse_cases=_parse(keyed_cases, history.case_columns),
        buckets=bucket_count(coverage, len(cases.names) + len(history.features)),
    )
    join = replace(join, parse_rows=_parse(keyed_source, join.row_columns))
    if not isinstance(source, LocalSource):
        from .spark.history import joined_on_spark

        return joined_on_spark(join, cases, source, reused), coverage
    if isinstance(cases, FrameTable):
        return _joined_in_memory(join, cases, source), coverage
    assert isinstance(cases, LocalTable)
    return _joined_in_spools(join, cases, source), coverage


def _require_new_names(history: History, cases: Source) -> None:
    """Spark takes names that differ only in case for the same."""
    times = Counter(name.lower() for name in (*cases.names, *history.names))
    if taken := [name for name in history.names if times[name.lower()] > 1]:
        raise SettingsError(
            f"{history.setting} would add {listing(dict.fromkeys(taken))}, but that name is taken. "
            "Rename the feature, or drop the cases' column."
        )


def _with_comparable_keys(history: History, cases: Source, source: Source) -> tuple[Source, Source]:
    """Keys that both tables store alike are compared as they are, even if one's text looks like numbers."""

    def as_stored(table: Source, keys: Sequence[str]) -> Source:
        return table.with_parsers({name: one for name, one in table.parsers.items() if name not in keys})

    if {*history.case_keys}.isdisjoint(cases.parsers) and {*history.source_keys}.isdisjoint(source.parsers):
        return cases, source
    stored_cases = as_stored(cases, history.case_keys)
    stored_source = as_stored(source, history.source_keys)
    kinds = key_kinds(stored_cases, history.case_keys)
    if "binary" not in kinds and kinds == key_kinds(stored_source, history.source_keys):
        return stored_cases, stored_source
    return cases, source


def _parse(table: Source, columns: Sequence[str]) -> Parse:
    return Parse({name: table.parsers[name] for name in columns if name in table.parsers})


@dataclass(frozen=True)
class _Aside:
    """A block that has been put aside."""

    piece: Piece
    names: Sequence[str]

    def read(self) -> Iterator[pa.RecordBatch]:
        return self.piece.read(self.names)


def _keeper(table: LocalSource) -> Callable[[pa.RecordBatch], _Aside]:
    """Returns what puts a table's blocks aside. Those of a frame stay in memory, as the frame does."""
    spool = Spool()

    def keep(rows: pa.RecordBatch) -> _Aside:
        if isinstance(table, FrameTable):
            return _Aside(HeldPiece(pa.Table.from_batches([rows]), rows.num_rows), rows.schema.names)
        return _Aside(spool.put(rows), rows.schema.names)

    return keep


def _by_bucket(
    table: LocalSource, columns: Sequence[str], cut: Callable[[int, Iterator[pa.RecordBatch]], Blocks]
) -> dict[int, list[_Aside]]:
    """Reads a table in threads, and returns each bucket's blocks in the order of the rows."""
    keep = _keeper(table)
    by_task = table.map(
        columns, lambda task, batches: [(one, keep(rows)) for one, rows in cut(task, batches)]
    )
    buckets = defaultdict(list)
    for blocks in by_task:
        for bucket, block in blocks:
            buckets[bucket].append(block)
    return buckets


def _build(
    join: Join,
    cases: LocalSource,
    source: LocalSource,
    columns: Sequence[str],
    on_cases: Callable[[int, pa.RecordBatch], object],
    on_features: Callable[[pa.RecordBatch], _Result],
) -> list[_Result]:
    """Builds the features of each bucket, and returns what `on_features` makes of them.

    They come after a first column with their cases' positions, which rise. `on_cases` gets each batch of
    the cases' `columns` with the position of its first row.
    """

    def numbered(task: int, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Batch, list[pa.Array]]]:
        position = task * _TASK_STRIDE
        for rows in large_batches(batches, BATCH_ROWS):
            on_cases(position, rows)
            yield Batch.of(rows, columns), [pa.array(position + np.arange(rows.num_rows))]
            position += rows.num_rows

    case_blocks = _by_bucket(cases, columns, lambda task, batches: join.case_blocks(numbered(task, batches)))
    row_blocks = _by_bucket(source, join.row_columns, lambda _, batches: join.row_blocks(batches))

    def build(bucket: int) -> _Result:
        rows = [rows for block in row_blocks.pop(bucket, ()) for rows in block.read()]
        features = join.features(rows, [rows for block in case_blocks.pop(bucket) for rows in block.read()])
        return on_features(pa.record_batch(features, [_POSITION, *join.history.names]))

    return _in_threads(build, list(case_blocks))


def _in_threads(work: Callable[..., _Result], tasks: Iterable[object]) -> list[_Result]:
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(work, tasks))


def _joined_in_memory(join: Join, cases: FrameTable, source: LocalSource) -> FrameTable:
    built = _build(join, cases, source, join.history.case_columns, lambda *_: None, lambda rows: rows)
    if built:
        features = pa.Table.from_batches(built)
        order = np.argsort(features[_POSITION].to_numpy(), kind="stable")
        columns = _in_threads(lambda name: features[name].combine_chunks().take(order), join.history.names)
    else:
        columns = [pa.nulls(0, kind) for kind in join.schema.types]
    added = dict(zip(join.history.names, columns, strict=True))
    return FrameTable(cases.library.changed(cases.frame, [], added), cases.parsers)


def _joined_in_spools(join: Join, cases: LocalTable, source: LocalSource) -> LocalTable:
    """Puts each batch of cases aside whole, and beside it its share of every bucket's features."""
    spool = Spool()
    batches: dict[int, _WithFeatures] = {}

    def keep_cases(position: int, rows: pa.RecordBatch) -> None:
        batches[position] = _WithFeatures(spool.put(rows), [], frozenset(join.history.names))

    def keep_features(features: pa.RecordBatch) -> None:
        firsts = sorted(batches)
        bounds = [*np.searchsorted(features[_POSITION].to_numpy(), firsts).tolist(), features.num_rows]
        for first, (start, end) in zip(firsts, pairwise(bounds), strict=True):
            if start < end:
                batches[first].features.append(spool.put(features.slice(start, end - start)))

    _build(join, cases, source, cases.names, keep_cases, keep_features)
    schema = pa.schema([*cases.schema, *join.schema])
    return replace(cases, schema=schema, pieces=[batches[first] for first in sorted(batches)])


@dataclass(frozen=True)
class _WithFeatures:
    """One batch of cases, and the parts of its features, which are put back in order when they are read."""

    cases: Piece
    features: list[Piece]
    added: frozenset[str]

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        found: dict[str, pa.Array] = {}
        if own := [name for name in columns if name not in self.added]:
            (rows,) = self.cases.read(own)
            found |= zip(own, rows.columns, strict=True)
        if added := [name for name in columns if name in self.added]:
            parts = pa.Table.from_batches(read_pieces(self.features, [_POSITION, *added]))
            order = np.argsort(parts[_POSITION].to_numpy(), kind="stable")
            found |= {name: parts[name].combine_chunks().take(order) for name in added}
        yield pa.record_batch([found[name] for name in columns], list(columns))
