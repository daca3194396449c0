"""The aggregations behind `fit`: each feature's fine counts, as a histogram or by level."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.target import Target
from woe_spark.scans.aggregation import Aggregation, KeyedAggregation, KeyedRows
from woe_spark.scans.arrays import Floats, Integers
from woe_spark.scans.arrow_columns import levels
from woe_spark.scans.batch import Batch
from woe_spark.values.columns import read_levels, read_numbers, typed
from woe_spark.values.description import Reading
from woe_spark.values.feature_types import FeatureType

from .counts import MAX_LEVELS, FeatureCounts, most_frequent
from .histogram import fences_around
from .keyed_tallies import keyed_tallies, tallies_by_key
from .layouts import BLANK, Layout
from .outcomes import ROWS, Outcomes, used_rows
from .weights import is_sampled

# A key is never null, so each level's has this mark in front, and the empty key is for missing values.
_LEVEL_MARK = "="


@dataclass(frozen=True)
class FeaturePlan:
    """How to count one feature."""

    name: str
    type: FeatureType
    by_level: bool
    # Numbers that need a cell of their own: hand-set cuts and special values.
    exact_numbers: tuple[float, ...] = ()
    # Levels that must be kept however rare, or special words among numbers.
    exact_levels: tuple[str, ...] = ()
    reading: Reading = field(default_factory=Reading)
    # Levels to count as missing, because the bins being recounted take them so.
    missing_levels: tuple[str, ...] = ()

    @cached_property
    def fences(self) -> Floats:
        return fences_around(self.exact_numbers)

    def counter(self, target: Target) -> "FeatureCounter":
        return LevelCounter(self, target) if self.by_level else NumberCounter(self, target)


@dataclass(frozen=True)
class FeatureCounter(Aggregation[FeatureCounts, FeatureCounts]):
    plan: FeaturePlan
    target: Target

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, self.plan.name]

    @property
    def blank_layout(self) -> Layout:
        return BLANK[self.target.kind].with_squares(is_sampled(self.target))

    def empty(self) -> FeatureCounts:
        return self._blank(self.blank_layout)

    def _blank(self, layout: Layout) -> FeatureCounts:
        return FeatureCounts.blank(
            self.plan.name, self.plan.type, self.plan.by_level, self.plan.reading, layout
        )

    def add(self, first: FeatureCounts, second: FeatureCounts) -> FeatureCounts:
        return first.plus(second, self.plan.fences, self.plan.exact_levels)

    def finish(self, state: FeatureCounts) -> FeatureCounts:
        return state

    def _read(self, batch: Batch) -> tuple[pa.Array, Outcomes]:
        rows, outcomes = used_rows(batch, self.target)
        layout = outcomes.layout.with_squares(is_sampled(self.target))
        return rows[self.plan.name], batch.shared((self.target, layout), lambda: outcomes.in_layout(layout))


class NumberCounter(FeatureCounter):
    def summarise(self, batch: Batch) -> FeatureCounts:
        return self.update(self.empty(), batch)

    def update(self, state: FeatureCounts, batch: Batch) -> FeatureCounts:
        """Most values fall in cells that earlier batches made, which saves sorting them."""
        plan, (column, own) = self.plan, self._read(batch)
        layout = state.layout.joined(own.layout)
        state, outcomes = (
            state.in_layout(layout),
            batch.shared((self.target, layout), lambda: own.in_layout(layout)),
        )
        column, words = typed(column, plan.type, plan.reading, plan.exact_levels, plan.name)
        if words is not None:
            is_word = words.is_valid().to_numpy(zero_copy_only=False)
            texts, tallies = tally_levels(*levels(words.drop_null()), outcomes.only(is_word))
            state = self.add(
                state, replace(self._blank(layout), levels=dict(zip(texts.to_pylist(), tallies, strict=True)))
            )
            column, outcomes = column.filter(pa.array(~is_word)), outcomes.only(~is_word)
        assert state.histogram is not None
        values = read_numbers(column, plan.type, plan.reading)
        histogram, missing = state.histogram.plus(values, outcomes, plan.fences)
        return replace(state, histogram=histogram, missing=state.missing + missing)


class LevelCounter(FeatureCounter, KeyedAggregation[FeatureCounts, FeatureCounts]):
    """Counts every level exactly. Only the most frequent reach the driver."""

    def level_tallies(self, batch: Batch) -> tuple[pa.Array, Floats]:
        plan, (column, outcomes) = self.plan, self._read(batch)
        codes, texts = read_levels(column, plan.type, plan.reading, plan.name)
        if plan.missing_levels:
            texts = pc.if_else(pc.is_in(texts, pa.array(plan.missing_levels)), None, texts)
        return tally_levels(codes, texts, outcomes)

    def keyed_rows(self, batch: Batch) -> KeyedRows:
        texts, tallies = self.level_tallies(batch)
        keys = pc.utf8_replace_slice(texts, 0, 0, _LEVEL_MARK).fill_null("")
        return keyed_tallies(keys, tallies, self._read(batch)[1].layout)

    def summarise_keys(self, rows: Iterator[KeyedRows]) -> FeatureCounts:
        return reduce(self.add, (self._counts(*some) for some in tallies_by_key(rows, self.blank_layout)))

    def _counts(self, keys: pa.Array, tallies: Floats, layout: Layout) -> FeatureCounts:
        """Does the bulk of `most_frequent` in numpy, as Python would be slow on millions of levels."""
        texts = pc.utf8_slice_codeunits(keys, 1)
        is_level = pc.starts_with(keys, _LEVEL_MARK).to_numpy(zero_copy_only=False)
        wanted = pc.is_in(texts, pa.array(self.plan.exact_levels, pa.string())).to_numpy(zero_copy_only=False)
        # The keys come sorted, so a stable sort leaves ties in the order of the alphabet.
        others = np.flatnonzero(is_level & ~wanted)
        tail = others[np.argsort(-tallies[others, ROWS], kind="stable")[MAX_LEVELS:]]
        kept = np.setdiff1d(np.flatnonzero(is_level), tail, assume_unique=True)
        counts = replace(
            self._blank(layout),
            levels=dict(zip(texts.take(kept).to_pylist(), tallies[kept], strict=True)),
            missing=tallies[~is_level].sum(axis=0),
            tail=tallies[tail].sum(axis=0),
            tail_levels=len(tail),
        )
        return most_frequent(counts, self.plan.exact_levels)


def tally_levels(codes: Integers, texts: pa.Array, outcomes: Outcomes) -> tuple[pa.Array, Floats]:
    """The levels that occur, with null for missing, and their tallies. Trimming may make a level recur."""
    tallies = outcomes.tally(codes, len(texts))
    occupied = np.flatnonzero(tallies[:, ROWS])
    return texts.take(occupied), tallies[occupied]
