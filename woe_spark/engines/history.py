"""Adds a source's history features to the cases, or makes cases of its keys, on either engine.

In this process the blocks go through spools, so memory does not grow with a file's rows.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from woe_spark.errors import SettingsError, listing
from woe_spark.features.aggregates import parse_formula
from woe_spark.features.coverage import Coverage, key_kinds, measure_coverage, require_comparable
from woe_spark.features.definitions import History
from woe_spark.features.join import Blocks, Join, aggregated_columns, bucket_count
from woe_spark.features.times import ALL
from woe_spark.scans.aggregation import BATCH_ROWS
from woe_spark.scans.batch import Batch, large_batches, numbers

from .local import FrameTable, LocalSource, LocalTable, NewColumns
from .pieces import Aside, HeldPiece, Spool, read_pieces
from .table import Source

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

    row_columns = [*history.source_keys, history.time, *aggregated_columns(formulas)]
    join = Join(
        history=history,
        formulas=formulas,
        coverage=coverage,
        time_type=pa.float64() if source.type_of(history.time) == "number" else pa.int64(),
        parse_rows=keyed_source.parse_step(row_columns),
        parse_cases=keyed_cases.parse_step(history.case_columns),
        buckets=bucket_count(coverage, len(cases.names) + len(history.features)),
    )
    if isinstance(cases, LocalSource) and isinstance(source, LocalSource):
        return _joined_locally(join, cases, source), coverage
    from .spark.history import joined_on_spark

    return joined_on_spark(join, cases, source, reused), coverage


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


def _joined_locally(join: Join, cases: LocalSource, source: LocalSource) -> LocalSource:
    """Builds the features bucket by bucket, and then brings them back to the batches of their cases."""
    names = join.history.names
    is_frame = isinstance(cases, FrameTable)
    columns = join.history.case_columns if is_frame else cases.names
    spool = Spool(spills=not is_frame)
    # By the position of its first case, each batch of cases and its share of every bucket's features.
    batches: dict[int, Aside] = {}
    shares: dict[int, list[Aside]] = {}

    def numbered(task: int, read: Iterable[pa.RecordBatch]) -> Iterator[tuple[Batch, list[pa.Array]]]:
        position = task * _TASK_STRIDE
        for rows in large_batches(read, BATCH_ROWS):
            batches[position] = spool.put(rows)
            shares[position] = []
            yield Batch.of(rows, columns), [pa.array(position + np.arange(rows.num_rows))]
            position += rows.num_rows

    case_blocks = _by_bucket(cases, columns, lambda task, read: join.case_blocks(numbered(task, read)))
    row_blocks = _by_bucket(source, join.row_columns, lambda _, read: join.row_blocks(read))
    firsts = sorted(batches)

    def build(bucket: int) -> None:
        of_rows = [block.rows() for block in row_blocks.pop(bucket, ())]
        of_cases = [block.rows() for block in case_blocks.pop(bucket)]
        features = pa.record_batch(join.features(of_rows, of_cases), [_POSITION, *names])
        bounds = [*np.searchsorted(features[_POSITION].to_numpy(), firsts).tolist(), features.num_rows]
        for first, (start, end) in zip(firsts, pairwise(bounds), strict=True):
            if start < end:
                shares[first].append(spool.put(features[start:end]))

    joined = Spool(spills=not is_frame)

    def with_features(first: int) -> Aside:
        features = pa.Table.from_batches([share.rows() for share in shares.pop(first)])
        order = np.argsort(features[_POSITION].to_numpy(), kind="stable")
        added = [features[name].combine_chunks().take(order) for name in names]
        return joined.put(pa.record_batch([*batches.pop(first).rows().columns, *added], [*columns, *names]))

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(build, list(case_blocks)))
        pieces = list(pool.map(with_features, firsts))
    if isinstance(cases, LocalTable):
        return replace(cases, schema=pa.schema([*cases.schema, *join.schema]), pieces=pieces)
    parts = list(read_pieces(pieces, names))
    built = pa.Table.from_batches(parts) if parts else join.schema.empty_table()
    return cases.changed((), NewColumns(join.schema, (), lambda _: {name: built[name] for name in names}))


def _by_bucket(
    table: LocalSource, columns: Sequence[str], cut: Callable[[int, Iterator[pa.RecordBatch]], Blocks]
) -> dict[int, list[Aside]]:
    """Reads a table in threads, and returns each bucket's blocks in the order of the rows."""
    spool = Spool(spills=not isinstance(table, FrameTable))
    by_task = table.map(columns, lambda task, read: [(one, spool.put(rows)) for one, rows in cut(task, read)])
    buckets = defaultdict(list)
    for blocks in by_task:
        for bucket, block in blocks:
            buckets[bucket].append(block)
    return buckets


def keys_of(source: Source, history: History, before: float) -> Source:
    """Returns one row for each key that has a row before a time, under the names that the cases use.

    `before` is a number, or for dates and timestamps the days since 1970.
    """
    source.require([*history.source_keys, history.time], history.setting)
    if not isinstance(source, LocalSource):
        from .spark.history import keys_on_spark

        return keys_on_spark(source, history, before)
    types = [source.stored_type(name) for name in history.source_keys]
    values = [getattr(kind, "value_type", kind) for kind in types]
    schema = pa.schema(zip(history.case_keys, values, strict=True))

    def distinct(keys: pa.Table) -> pa.Table:
        return keys.group_by(schema.names, use_threads=False).aggregate([])

    def read(_: int, batches: Iterator[pa.RecordBatch]) -> list[pa.Table]:
        found = []
        for rows in batches:
            is_earlier = numbers(source.parsed(rows[history.time], history.time)) < before
            keys = pa.table([rows[name] for name in history.source_keys], schema.names).cast(schema)
            found.append(distinct(keys.filter(is_earlier).drop_null()))
        return found

    by_task = source.map(list(dict.fromkeys([*history.source_keys, history.time])), read)
    keys = distinct(pa.concat_tables([schema.empty_table(), *(part for parts in by_task for part in parts)]))
    in_order = keys.sort_by([(name, "ascending") for name in schema.names])
    return LocalTable(schema, [HeldPiece(in_order)], library=source.library)
