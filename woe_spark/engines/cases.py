"""Makes cases out of a source's keys, and gives a table a column of one time, on either engine."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from woe_spark.features.definitions import History
from woe_spark.scans.batch import Batch, numbers
from woe_spark.scans.feature_types import MICROS_PER_DAY, FeatureType, int_if_whole

from .local import FrameTable, LocalSource, LocalTable
from .pieces import HeldPiece, Piece
from .table import Source

if TYPE_CHECKING:
    from .spark.table import SparkTable


def keys_of(source: Source, history: History, before: float) -> Source:
    """Returns one row for each key that has a row before a time, under the names that the cases use.

    `before` is a number, or for dates and timestamps the days since 1970.
    """
    source.require([*history.source_keys, history.time], history.setting)
    if not isinstance(source, LocalSource):
        return _keys_on_spark(cast("SparkTable", source), history, before)
    columns = list(dict.fromkeys([*history.source_keys, history.time]))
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

    parts = [part for by_task in source.map(columns, read) for part in by_task]
    keys = distinct(pa.concat_tables([schema.empty_table(), *parts]))
    in_order = keys.sort_by([(name, "ascending") for name in schema.names])
    return LocalTable(schema, [HeldPiece(in_order)], library=source.library)


def _keys_on_spark(source: "SparkTable", history: History, before: float) -> Source:
    from .spark.sql_text import double_literal, quoted

    conditions = [f"{source.column(history.time).number} < {double_literal(before)}"]
    conditions += [f"{quoted(name)} IS NOT NULL" for name in history.source_keys]
    keys = [f"{quoted(theirs)} AS {quoted(ours)}" for ours, theirs in history.keys]
    return type(source)(source.frame.where(" AND ".join(conditions)).selectExpr(*keys).distinct())


def time_value(time: float, time_type: FeatureType | None, zoned: bool | None) -> pa.Scalar:
    """Returns a number, or days since 1970, as a value of the same kind as a source's times."""
    if time_type == "number":
        return pa.scalar(int_if_whole(time))
    if time_type == "date" and float(time).is_integer():
        return pa.scalar(int(time), pa.date32())
    return pa.scalar(round(time * MICROS_PER_DAY), pa.timestamp("us", "UTC" if zoned else None))


def without_columns(table: Source, names: Collection[str]) -> Source:
    """Returns the same rows without these columns."""
    return _changed(table, [name for name in table.names if name in names], {})


def with_time(table: Source, name: str, time: pa.Scalar) -> Source:
    """Returns the same rows with a further column, which holds one value."""
    return _changed(table, [], {name: time})


def _changed(table: Source, dropped: Sequence[str], added: Mapping[str, pa.Scalar]) -> Source:
    if not dropped and not added:
        return table
    parsers = {name: parser for name, parser in table.parsers.items() if name not in dropped}
    if isinstance(table, FrameTable):
        columns = {name: pa.repeat(value, len(table.frame)) for name, value in added.items()}
        return FrameTable(table.library.changed(table.frame, dropped, columns), parsers)

    stored = cast("LocalTable | SparkTable", table)
    stored = replace(
        stored,
        parsers=parsers,
        text_readings={name: one for name, one in stored.text_readings.items() if name not in dropped},
        numbers_with_words=stored.numbers_with_words.difference(dropped),
    )
    if isinstance(stored, LocalTable):
        kept = [field for field in stored.schema if field.name not in dropped]
        schema = pa.schema([*kept, *((name, value.type) for name, value in added.items())])
        pieces = [_WithValues(piece, added, kept[0].name) for piece in stored.pieces]
        return replace(stored, schema=schema, pieces=pieces)

    from .spark.sql_text import quoted

    selected = [quoted(name) for name in stored.names if name not in dropped]
    selected += [f"{_literal(value)} AS {quoted(name)}" for name, value in added.items()]
    frame = stored.frame.selectExpr(*selected)
    return replace(stored, frame=frame, plain_parquet=False, pieces=None, filters=(), unfiltered=None)


def _literal(time: pa.Scalar) -> str:
    """Writes a time in Spark's SQL, such that the session's zone cannot move it."""
    value = time.as_py()
    if pa.types.is_date(time.type):
        return f"DATE'{value}'"
    if pa.types.is_timestamp(time.type):
        return f"TIMESTAMP'{value}'" if time.type.tz else f"TIMESTAMP_NTZ'{value}'"
    return f"{value}L" if isinstance(value, int) else f"{value!r}D"


@dataclass(frozen=True)
class _WithValues:
    """The rows of another piece, with columns that hold one value each."""

    piece: Piece
    values: Mapping[str, pa.Scalar]
    # A column to count the rows by, when no other of the piece's own is read.
    counted: str

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        own = [name for name in columns if name not in self.values] or [self.counted]
        for rows in self.piece.read(own):
            added = {name: pa.repeat(value, rows.num_rows) for name, value in self.values.items()}
            batch = Batch.of(rows, own).with_columns(added)
            yield pa.record_batch([batch[name] for name in columns], list(columns))
