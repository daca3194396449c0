"""Runs a scan on Spark: each task summarises its Arrow batches, and one shuffle merges the results."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from woe_spark.binning.counters import LEVEL_TALLIES, LevelRequest, LevelSummary
from woe_spark.engines.pieces import BLOCKS, SPARK_TYPES, Work, read_blocks, write_blocks
from woe_spark.engines.table import Table
from woe_spark.scans.scan import PARTIAL_ROWS, SORT_ORDER, Scan

from .failures import explained
from .sql_text import quoted
from .woe import summarise_levels

# The most states of one aggregation and group that reach the driver, and that meet in one task.
_MAX_COLLECTED = 16
_MAX_MERGED = 64
_TYPE_NAMES = {kind: name for name, kind in SPARK_TYPES.items()}


class Mapped(NamedTuple):
    frame: DataFrame
    # How many tasks compute it, where that is known without running it.
    tasks: int | None


class SparkRows(Table):
    """All that follows from being able to run a function in each task."""

    @abstractmethod
    def map(self, columns: Sequence[str], work: Work, schema: str) -> Mapped:
        """Lazily runs `work` once per task on batches of `columns`, which it must take by position.

        Batches vary in size, text may be dictionary-encoded, and a task may get no batch at all.
        """

    def run(self, scan: Scan) -> dict[str | None, list[Any]]:
        partials, tasks = self.map(scan.columns, scan.summarise, _spark_schema(PARTIAL_ROWS))
        ways = math.ceil((tasks or 1) / _MAX_MERGED)
        if scan.shuffles_twice:
            partials = _merged(partials, scan.rekey, ways, scan.spread, scan.spread)
        if scan.spread > _MAX_COLLECTED or ways > 1:
            # Spark would size the partitions by its own settings, and few would each get too much.
            partitions = max(scan.spread // 2, ways)
            partials = _merged(partials, scan.merge, ways, scan.spread, partitions)
            partials = _merged(partials, scan.merge, 1, 1)
        elif scan.spread or tasks is None or tasks > _MAX_COLLECTED:
            partials = _merged(partials, scan.merge, 1, scan.spread)
        with explained():
            rows = partials.collect()
        collected = pa.RecordBatch.from_pylist([row.asDict() for row in rows], PARTIAL_ROWS)
        return scan.finish([collected] if rows else [])

    def blocks(self, scan: Scan) -> Mapped:
        """The scan's kept columns as rows of BLOCKS, lazily."""
        return self.map(scan.columns, partial(write_blocks, scan), _spark_schema(BLOCKS))

    @contextmanager
    def cache(self, scan: Scan) -> Iterator[Mapping[str | None, Table]]:
        """Where the server refuses to cache, each pass reads the source again."""
        copied = self.blocks(scan).frame
        with suppress(PySparkException):
            copied.persist()
        try:
            with explained():
                homes = copied.select("grouping", F.spark_partition_id()).distinct()
                tasks = homes.groupBy("grouping").count().collect()
            types = self.types_kept_by(scan)
            yield {
                group: CachedRows(copied.where(F.col("grouping").eqNullSafe(group)), types, count)
                for group, count in tasks
            }
        finally:
            with suppress(PySparkException):
                copied.unpersist()

    def sum_levels(self, scan: Scan, request: LevelRequest) -> LevelSummary:
        work = partial(request.tallies, scan)
        return summarise_levels(self.map(scan.columns, work, _spark_schema(LEVEL_TALLIES)).frame, request)


@dataclass(frozen=True)
class FrameRows(SparkRows):
    """The general path, on which the JVM reads the rows and turns them into Arrow."""

    frame: DataFrame
    column_types: Mapping[str, str]

    @property
    def types(self) -> Mapping[str, str]:
        return self.column_types

    def map(self, columns: Sequence[str], work: Work, schema: str) -> Mapped:
        selected = self.frame.selectExpr(*(f"{quoted(name)} AS c{i}" for i, name in enumerate(columns)))
        return Mapped(selected.mapInArrow(work, schema), None)


@dataclass(frozen=True)
class CachedRows(FrameRows):
    """Batches held whole as binary values, which pass between the JVM and Python at the speed of a copy."""

    tasks: int | None

    def map(self, columns: Sequence[str], work: Work, schema: str) -> Mapped:
        read = partial(read_blocks, columns, work)
        return Mapped(self.frame.select("block").mapInArrow(read, schema), self.tasks)


def _merged(
    partials: DataFrame, merge: Work, ways: int, spread: int, partitions: int | None = None
) -> DataFrame:
    """An aggregation's states are shared between `ways` tasks, and its keys between `spread`."""
    of_states = f"pmod(xxhash64(value), {ways})" if ways > 1 else "0"
    share = F.expr(f"IF(key IS NULL, {of_states}, pmod(hash(key), {max(spread, 1)}))")
    by = (*SORT_ORDER[:2], share)
    shuffled = partials.repartition(*by) if partitions is None else partials.repartition(partitions, *by)
    return shuffled.sortWithinPartitions(*SORT_ORDER).mapInArrow(merge, _spark_schema(PARTIAL_ROWS))


def _spark_schema(schema: pa.Schema) -> str:
    return ", ".join(f"{field.name} {_TYPE_NAMES[field.type]}" for field in schema)
