"""Builds history features on Spark, which shuffles whole Arrow blocks as binary values.

Tasks read and cut the rows in Python, so the JVM never converts a source's rows, and sorts nothing.
"""

import math
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema

from woe_spark.engines.history_tasks import BUCKET_BLOCKS, HistoryTasks
from woe_spark.engines.pieces import Work, read_blocks
from woe_spark.engines.table import Source
from woe_spark.features.definitions import History
from woe_spark.features.join import Join

from .direct_parquet import arrow_type
from .scan import CachedRows, Mapped
from .session import is_remote
from .sql_text import double_literal, quoted
from .table import SparkTable

# A task holds all its blocks at once. Several buckets each even out the tasks, which Spark fills by hash.
_BUCKETS_PER_TASK = 6


def keys_on_spark(source: Source, history: History, before: float) -> SparkTable:
    """Returns one row for each key that has a row before a time, lazily."""
    assert isinstance(source, SparkTable)
    conditions = [f"{source.column(history.time).number} < {double_literal(before)}"]
    conditions += [f"{quoted(name)} IS NOT NULL" for name in history.source_keys]
    keys = [f"{quoted(theirs)} AS {quoted(ours)}" for ours, theirs in history.keys]
    return SparkTable(source.frame.where(" AND ".join(conditions)).selectExpr(*keys).distinct())


def joined_on_spark(join: Join, cases: Source, source: Source, reused: bool) -> SparkTable:
    """Returns the cases with their features, lazily."""
    assert isinstance(cases, SparkTable)
    assert isinstance(source, SparkTable)
    added = from_arrow_schema(join.schema, prefer_timestamp_ntz=True)
    schema = T.StructType([*cases.frame.schema.fields, *added.fields])
    tasks = HistoryTasks(join, tuple(cases.names), pa.schema({one.name: arrow_type(one) for one in schema}))

    row_blocks = source.map(join.row_columns, tasks.cut_rows, BUCKET_BLOCKS).frame
    case_blocks = cases.map(cases.names, tasks.cut_cases, BUCKET_BLOCKS).frame
    count = math.ceil(join.buckets / _BUCKETS_PER_TASK)
    if not is_remote(cases.frame):
        count = max(count, min(join.buckets, cases.frame.sparkSession.sparkContext.defaultParallelism))
    shuffled = row_blocks.union(case_blocks).repartition(count, "bucket")

    cache = _Cache(shuffled, count, tasks, schema) if reused else None
    return _WithHistory(
        frame=cache.frame if cache else shuffled.mapInArrow(tasks.build, schema),
        version=cases.version,
        cases=cases,
        built=cache,
        **cases.readings_without(()),
    )


class _Cache:
    """The built table as blocks, which Spark keeps for as long as this object lives."""

    def __init__(self, shuffled: DataFrame, count: int, tasks: HistoryTasks, schema: T.StructType) -> None:
        blocks = shuffled.mapInArrow(tasks.build_blocks, "grouping string, block binary")
        self.rows = CachedRows(blocks, {}, count)
        self.frame = blocks.mapInArrow(partial(read_blocks, schema.names, tasks.for_spark), schema)
        # Where the server refuses to cache, each pass builds the features again.
        with suppress(PySparkException):
            blocks.persist(StorageLevel.DISK_ONLY)
            weakref.finalize(self, _release, blocks).atexit = False


def _release(blocks: DataFrame) -> None:
    # The session may have been stopped, which each version of Spark reports in its own way.
    with suppress(Exception):
        blocks.unpersist()


@dataclass(frozen=True)
class _WithHistory(SparkTable):
    """Cases with their features. While it is exactly the cached blocks, scans read those directly."""

    cases: SparkTable | None = None
    built: _Cache | None = None

    def map(self, columns: Sequence[str], work: Work, schema: str) -> Mapped:
        if self.built is None or self.frame is not self.built.frame:
            return super().map(columns, work, schema)
        return self.built.rows.map(columns, work, schema)

    def changing_columns(self, columns: Sequence[str]) -> list[str]:
        """Asks the cases, which spares building the features twice more."""
        assert self.cases is not None
        return self.cases.changing_columns([name for name in columns if name in self.cases.names])
