"""Counts as a long Arrow table, the form in which `counts.parquet` stores them.

A row is a histogram cell (`low` is set), a level (`level` is set), the tail of infrequent levels
(`tail_levels` is positive) or otherwise the missing values.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from woe_spark.scans.arrays import Floats
from woe_spark.scans.arrow_columns import numbers

from .counts import FeatureCounts
from .grid import run_starts
from .histogram import EXACT, Histogram
from .layouts import TWO_CLASSES, Layout
from .outcomes import ROWS

KEYS = {
    "feature": pa.int32(),
    "resolution": pa.int32(),
    "low": pa.float64(),
    "high": pa.float64(),
    "level": pa.string(),
}
TALLY = TWO_CLASSES.names


def schema_of(layout: Layout) -> pa.Schema:
    return pa.schema(KEYS | dict.fromkeys((*layout.names, "tail_levels"), pa.float64()))


def by_feature(batch: pa.RecordBatch) -> Iterator[tuple[int, pa.RecordBatch]]:
    indexes = batch["feature"].to_numpy()
    order = np.argsort(indexes, kind="stable")
    batch, indexes = batch.take(order), indexes[order]
    bounds = [*run_starts(indexes), len(indexes)]
    for start, end in pairwise(bounds):
        yield int(indexes[start]), batch.slice(start, end - start)


def from_rows(blank: FeatureCounts, rows: pa.RecordBatch) -> FeatureCounts:
    """The counts in one feature's rows. `blank` gives the name, the type and the way of counting."""
    tallies = np.column_stack([numbers(rows[name]) for name in blank.layout.names])
    low, tail_levels = numbers(rows["low"]), numbers(rows["tail_levels"])
    is_cell, is_tail = ~np.isnan(low), tail_levels > 0
    is_level = rows["level"].is_valid().to_numpy(zero_copy_only=False)
    resolution = int(numbers(rows["resolution"])[is_cell].min(initial=EXACT))
    cells = Histogram(resolution, low, numbers(rows["high"]), tallies)[is_cell]
    return replace(
        blank,
        histogram=None if blank.histogram is None else cells,
        levels=dict(zip(rows["level"].drop_null().to_pylist(), tallies[is_level], strict=True)),
        missing=tallies[~(is_cell | is_level | is_tail)].sum(axis=0),
        tail=tallies[is_tail].sum(axis=0),
        tail_levels=int(tail_levels.sum()),
    )


def as_rows(index: int, counts: FeatureCounts) -> pa.Table:
    """The reverse of `from_rows`."""
    schema, cells = schema_of(counts.layout), counts.histogram or Histogram.empty(counts.layout.width)

    def rows(tallies: Floats, **columns: Any) -> pa.RecordBatch:
        size = len(tallies)
        given = {"feature": np.full(size, index, np.int32), "tail_levels": np.zeros(size)}
        given |= dict(zip(counts.layout.names, tallies.T, strict=True)) | columns
        arrays = [
            pa.array(given[f.name], f.type) if f.name in given else pa.nulls(size, f.type) for f in schema
        ]
        return pa.record_batch(arrays, schema=schema)

    resolution = np.full(len(cells), cells.resolution, np.int32)
    # Where levels are withheld, a tally of zero says that a level is not among them.
    occupied = np.flatnonzero((counts.level_tallies[:, ROWS] > 0) | counts.withholds_levels)
    parts = [
        rows(cells.tallies, resolution=resolution, low=cells.low, high=cells.high),
        rows(counts.level_tallies[occupied], level=pa.array(counts.levels, pa.string()).take(occupied)),
        rows(counts.missing[None]),
    ]
    if counts.tail_levels:
        parts.append(rows(counts.tail[None], tail_levels=[counts.tail_levels]))
    return pa.Table.from_batches(parts)
