"""The aggregations that reduce a table to its fine counts. They run on executors."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.kinds.binary import TWO_CLASSES
from woe_spark.binning.kinds.kind import ROWS, Outcomes
from woe_spark.scans.aggregation import Aggregation, KeyedAggregation, KeyedRows, Sum, keyed_sums, sums_by_key
from woe_spark.scans.batch import Batch, Floats, Integers, levels
from woe_spark.scans.feature_types import FeatureType
from woe_spark.scans.scan import Scan
from woe_spark.values.columns import read_levels, read_numbers, typed
from woe_spark.values.reading import Reading

from .bins import Bins, bin_column
from .counts import MAX_LEVELS, FeatureCounts, LabelCounts, most_frequent
from .histogram import fences_around, run_starts
from .kinds import KINDS, Binary, Kind
from .target import Labelled, RowCounts, Target, is_sampled, label_key, used_rows

# A key is never null, so each level's has this mark in front, and the empty key is for missing values.
_LEVEL_MARK = "="
# JSON never holds this byte.
_END_OF_LAYOUT = b"\0"
# A mean that Spark computes anew differs in its last digit, which can tip a rare row over a cut.
_TOLERATED_SHARE = 1e-4

TALLY = TWO_CLASSES.names
LEVEL_TALLIES = pa.schema({"level": pa.string(), **dict.fromkeys(TALLY, pa.float64())})


@dataclass(frozen=True)
class LabelCounter(Sum[LabelCounts]):
    """Counts a target's labels, its totals and the rows that are left out."""

    target: Target

    @property
    def columns(self) -> list[str]:
        return self.target.columns

    def empty(self) -> LabelCounts:
        layout = KINDS[self.target.kind]()
        return LabelCounts([], RowCounts(0, 0), np.zeros(layout.width), np.zeros(layout.width), layout)

    def summarise(self, batch: Batch) -> LabelCounts:
        labelled = Labelled.read(batch, self.target)
        rows, outcomes = used_rows(batch, self.target)
        together = np.zeros(rows.size, np.int64)
        tally = squares = outcomes.tally(together, 1)[0]
        if outcomes.weights is not None:
            squares = outcomes.squared.tally(together, 1)[0]
        labels = labelled.labels.take(np.flatnonzero(np.bincount(labelled.codes))).drop_null().to_pylist()
        return LabelCounts(self._bounded(labels), labelled.row_counts(), tally, squares, outcomes.layout)

    def add(self, first: LabelCounts, second: LabelCounts) -> LabelCounts:
        labels = self._bounded([*first.labels, *second.labels])
        layout = first.layout.joined(second.layout)
        both = (one.layout.convert(np.array([one.tally, one.squares]), layout) for one in (first, second))
        tally, squares = np.add(*both)
        return LabelCounts(labels, first.rows + second.rows, tally, squares, layout)

    def _bounded(self, labels: Iterable[str]) -> list[str]:
        """Limits the labels, of which a wrong column may have millions. The declared ones are always kept."""
        declared = {label_key(label) for label in (*(self.target.event or ("1",)), *self.target.non_event)}
        ordered = sorted(set(labels))
        return ordered[:MAX_LEVELS] + [one for one in ordered[MAX_LEVELS:] if label_key(one) in declared]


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
class FeatureCounter(Sum[FeatureCounts]):
    """Counts one feature."""

    plan: FeaturePlan
    target: Target

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, self.plan.name]

    @property
    def blank_layout(self) -> Kind:
        return KINDS[self.target.kind](sampled=is_sampled(self.target))

    def empty(self) -> FeatureCounts:
        return self._blank(self.blank_layout)

    def add(self, first: FeatureCounts, second: FeatureCounts) -> FeatureCounts:
        return first.plus(second, self.plan.fences, self.plan.exact_levels)

    def _blank(self, layout: Kind) -> FeatureCounts:
        plan = self.plan
        return FeatureCounts.blank(plan.name, plan.type, plan.by_level, plan.reading, layout)

    def _read(self, batch: Batch) -> tuple[pa.Array, Outcomes]:
        rows, outcomes = used_rows(batch, self.target)
        layout = outcomes.layout.with_squares(is_sampled(self.target))
        return rows[self.plan.name], self._in_layout(batch, outcomes, layout)

    def _in_layout(self, batch: Batch, outcomes: Outcomes, layout: Kind) -> Outcomes:
        """Converts the batch's outcomes once for all the features that need this layout."""
        return batch.shared((self.target, layout), lambda: outcomes.in_layout(layout))


class NumberCounter(FeatureCounter):
    """Counts numbers or dates in a histogram, and any special words among them by level."""

    def summarise(self, batch: Batch) -> FeatureCounts:
        return self.update(self.empty(), batch)

    def update(self, state: FeatureCounts, batch: Batch) -> FeatureCounts:
        """Adds a batch. Most values fall in cells that earlier batches made, which saves sorting them."""
        plan = self.plan
        column, outcomes = self._read(batch)
        layout = state.layout.joined(outcomes.layout)
        state = state.in_layout(layout)
        outcomes = self._in_layout(batch, outcomes, layout)
        column, words = typed(column, plan.type, plan.reading, plan.exact_levels, plan.name)
        if words is not None:
            is_word = words.is_valid().to_numpy(zero_copy_only=False)
            texts, tallies = _tally_levels(*levels(words.drop_null()), outcomes.only(is_word))
            by_word = dict(zip(texts.to_pylist(), tallies, strict=True))
            state = self.add(state, replace(self._blank(layout), levels=by_word))
            column = column.filter(pa.array(~is_word))
            outcomes = outcomes.only(~is_word)
        assert state.histogram is not None
        values = read_numbers(column, plan.type, plan.reading)
        histogram, missing = state.histogram.plus(values, outcomes, plan.fences)
        return replace(state, histogram=histogram, missing=state.missing + missing)


class LevelCounter(FeatureCounter, KeyedAggregation[FeatureCounts, FeatureCounts]):
    """Counts every level exactly. Only the most frequent reach the driver."""

    def level_tallies(self, batch: Batch) -> tuple[pa.Array, Floats]:
        plan = self.plan
        column, outcomes = self._read(batch)
        codes, texts = read_levels(column, plan.type, plan.reading, plan.name)
        if plan.missing_levels:
            texts = pc.if_else(pc.is_in(texts, pa.array(plan.missing_levels)), None, texts)
        return _tally_levels(codes, texts, outcomes)

    def keyed_rows(self, batch: Batch) -> KeyedRows:
        texts, tallies = self.level_tallies(batch)
        keys = pc.utf8_replace_slice(texts, 0, 0, _LEVEL_MARK).fill_null("")
        _, outcomes = self._read(batch)
        return _keyed_tallies(keys, tallies, outcomes.layout)

    def summarise_keys(self, rows: Iterator[KeyedRows]) -> FeatureCounts:
        return reduce(self.add, (self._counts(*some) for some in _tallies_by_key(rows, self.blank_layout)))

    def _counts(self, keys: pa.Array, tallies: Floats, layout: Kind) -> FeatureCounts:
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


def _tally_levels(codes: Integers, texts: pa.Array, outcomes: Outcomes) -> tuple[pa.Array, Floats]:
    """Returns the levels that occur, with null for missing, and their tallies. Trimming may repeat one."""
    tallies = outcomes.tally(codes, len(texts))
    occupied = np.flatnonzero(tallies[:, ROWS])
    return texts.take(occupied), tallies[occupied]


def _keyed_tallies(keys: pa.Array, tallies: Floats, layout: Kind) -> KeyedRows:
    """Packs tallies for a shuffle. Each brings its layout along, if batches can differ in that."""
    rows = keyed_sums(keys, tallies)
    if layout.has_fixed_layout:
        return rows
    blank = asdict(type(layout)())
    described = json.dumps({name: value for name, value in asdict(layout).items() if value != blank[name]})
    return KeyedRows(keys, pc.binary_join_element_wise(described.encode(), rows.values, _END_OF_LAYOUT))


def _tallies_by_key(rows: Iterable[KeyedRows], blank: Kind) -> Iterator[tuple[pa.Array, Floats, Kind]]:
    """Yields each key once, with its tally and the layout of that, from sorted `_keyed_tallies`."""
    if blank.has_fixed_layout:
        for keys, tallies in sums_by_key(rows, blank.width):
            yield keys, tallies, blank
        return
    for keys, values in _whole_keys(rows):
        tallies, layout = _in_one_layout(values, blank)
        codes = keys.dictionary_encode()
        yield codes.dictionary, np.add.reduceat(tallies, run_starts(codes.indices.to_numpy())), layout


def _whole_keys(rows: Iterable[KeyedRows]) -> Iterator[KeyedRows]:
    """Yields the same rows, in stretches that divide no key."""
    keys = pa.array([], pa.string())
    values = pa.array([], pa.large_binary())
    for more in rows:
        continued = pc.index(keys, more.keys[0].as_py()).as_py() if len(keys) else -1
        finished = len(keys) if continued < 0 else continued
        if finished:
            yield KeyedRows(keys[:finished], values[:finished])
        keys = pa.concat_arrays([keys[finished:], more.keys.cast(keys.type)])
        values = pa.concat_arrays([values[finished:], more.values.cast(values.type)])
    yield KeyedRows(keys, values)


def _in_one_layout(values: pa.Array, blank: Kind) -> tuple[Floats, Kind]:
    """Unpacks tallies, and converts each from its own layout to the one that joins them all."""
    parts = pc.split_pattern(values, _END_OF_LAYOUT, max_splits=1)
    described = pc.list_element(parts, 0).dictionary_encode()
    layouts = [_described_layout(text, type(blank)) for text in described.dictionary.to_pylist()]
    joined = reduce(type(blank).joined, layouts, blank)
    codes = described.indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    sums = pc.list_element(parts, 1).take(order)
    tallies = np.empty((len(codes), joined.width))
    for layout, (start, end) in zip(layouts, pairwise([*run_starts(codes[order]), len(codes)]), strict=True):
        own = sums[start:end].cast(pa.binary(8 * layout.width))
        offset = own.type.byte_width * own.offset
        flat = np.frombuffer(own.buffers()[1], np.float64, layout.width * len(own), offset)
        tallies[order[start:end]] = layout.convert(flat.reshape(len(own), -1), joined)
    return tallies, joined


def _described_layout(text: bytes, kind: type[Kind]) -> Kind:
    fields: dict[str, Any] = json.loads(text)
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return kind(**fields)


@dataclass(frozen=True)
class LevelRequest:
    """Asks an engine for a table of level, rows, non_events, events, woe and iv.

    It serves a feature with more levels than the driver keeps, whose counts and WOE stay with the engine.
    """

    counter: LevelCounter
    totals: Binary
    # These have bins of their own, and so are left out.
    special: tuple[str, ...]
    # Levels with fewer rows than this are rare, and go to the other bin.
    min_rows: float
    shrinkage: float
    flip_sign: bool

    def tallies(self, scan: Scan, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yields batches of LEVEL_TALLIES for the engine to sum."""
        for _, batch in scan.groups(batches):
            texts, tallies = self.counter.level_tallies(batch)
            yield pa.record_batch([texts, *tallies.T[: len(TALLY)].copy()], schema=LEVEL_TALLIES)


@dataclass(frozen=True, eq=False)
class LevelSummary:
    """An engine's answer to a `LevelRequest`."""

    # A Spark DataFrame or an Arrow table of the levels that are not rare.
    table: Any
    levels: int
    tally: Floats
    rare_tally: Floats
    iv: float
    digest: int


@dataclass(frozen=True, eq=False)
class MovedFeatures(Aggregation[list[Floats], list[str]]):
    """Finds the features whose packed rows per bin are no longer those that an earlier scan counted."""

    target: Target
    # By feature, its bins and the rows that each had.
    counted: Mapping[str, tuple[Bins, Floats]]

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *map(bin_column, self.counted)]

    def empty(self) -> list[Floats]:
        return [np.zeros(len(bins.parts)) for bins, _ in self.counted.values()]

    def summarise(self, batch: Batch) -> list[Floats]:
        rows, outcomes = used_rows(batch, self.target)
        return [
            np.bincount(rows[bin_column(name)].to_numpy(), outcomes.repeats, len(bins.parts)).astype(float)
            for name, (bins, _) in self.counted.items()
        ]

    def finish(self, state: list[Floats]) -> list[str]:
        moved = []
        for (name, (bins, before)), by_part in zip(self.counted.items(), state, strict=True):
            now = np.bincount(bins.bin_of_part, by_part, len(bins))
            if np.abs(now - before).sum() > _TOLERATED_SHARE * before.sum():
                moved.append(name)
        return moved
