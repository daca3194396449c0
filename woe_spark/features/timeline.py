"""The kernel of history features, which both engines call on all the rows and cases of some keys.

The rows are sorted once, by key and time. A binary search then finds each window as a slice of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.scans.batch import Batch, Flags, Floats, Integers
from woe_spark.values.expressions import Expression

from .aggregates import Aggregate
from .times import Span, Times, in_days

# These look at a row even if its value is missing.
_KEEP_MISSING = ("first", "last")


@dataclass(frozen=True)
class Slices:
    """Ranges of positions, each from its start up to its end. The arrays have a row for each window.

    A slice of 13 values is cut into blocks of 1, 4 and 8. The sums of all blocks of one size come from those
    of half that size in one step, and every slice then looks up its own. So the order of additions depends
    only on the values in the slice, and no other row, case or window can change even the last bit of a
    result. Prefix sums would be quicker, but have neither that property nor the precision.
    """

    starts: Integers
    ends: Integers

    @cached_property
    def lengths(self) -> Integers:
        return self.ends - self.starts

    def among(self, kept: Flags) -> "Slices":
        """Returns the same slices as positions among the values that are kept."""
        before = np.concatenate([[0], np.cumsum(kept)])
        return Slices(before.take(self.starts), before.take(self.ends))

    def first(self, values: Floats) -> Floats:
        """Returns each slice's first value, or NaN if it is empty."""
        return _padded(values, np.nan).take((self.starts + 1) * (self.lengths > 0))

    def last(self, values: Floats) -> Floats:
        """Returns each slice's last value, or NaN if it is empty."""
        return _padded(values, np.nan).take(self.ends * (self.lengths > 0))

    @cached_property
    def _blocks(self) -> list[Integers]:
        """For each power of two, where each slice's block of that size starts, from 1. It is 0 for none."""
        blocks = []
        position = self.starts + 1
        for level in range(int(self.lengths.max(initial=0)).bit_length()):
            has_block = (self.lengths >> level) & 1
            blocks.append(position * has_block)
            position += has_block << level
        return blocks

    def reduce(self, operation: np.ufunc, values: Floats, neutral: float) -> Floats:
        """Combines each slice's values. An empty slice gives NaN."""
        results = np.where(self.lengths > 0, neutral, np.nan)
        by_block = _padded(values, neutral)
        for level, blocks in enumerate(self._blocks):
            if half := 2**level // 2:
                by_block = operation(by_block[:-half], by_block[half:])
                by_block[0] = neutral
            operation(results, by_block.take(blocks), out=results)
        return results

    def comoment(self, x: Floats, y: Floats) -> Floats:
        """Returns each slice's sum of (x - mean x) * (y - mean y), by Chan's formula for joining blocks."""
        sum_x, sum_y, products = np.zeros((3, *self.starts.shape))
        within = np.zeros(len(x) + 1)
        of_y = None if y is x else self._block_means(y)
        for level, (steps_x, mean_x) in enumerate(self._block_means(x)):
            steps_y, mean_y = next(of_y) if of_y else (steps_x, mean_x)
            if half := 2**level // 2:
                within = within[:-half] + within[half:] + steps_x * steps_y * (half / 2)
                within[0] = 0
            sizes = (self.lengths & 2**level).astype(np.float64)
            total_x = sizes * mean_x
            sum_x += total_x
            sum_y += sizes * mean_y
            products += within.take(self._blocks[level]) + total_x * mean_y
        return products - sum_x * sum_y / self.lengths

    def _block_means(self, values: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Yields for each size of block the steps between the halves' means, and each slice's block's mean.

        That mean is measured from the slice's first value, so equal values have a variance of exactly 0.
        """
        origins = self.first(values)
        means = _padded(values, 0.0)
        steps = np.empty(0)
        for level, blocks in enumerate(self._blocks):
            if half := 2**level // 2:
                steps = means[half:] - means[:-half]
                means = means[:-half] + steps / 2
                means[0] = 0
            yield steps, means.take(blocks) - origins

    def longest_run(self, holds: Flags) -> Floats:
        """Returns the most neighbouring values that hold in each slice, or NaN if it is empty."""
        breaks = np.concatenate([[-1], np.flatnonzero(~holds), [len(holds)]])
        breaks_before = np.concatenate([[0], np.cumsum(~holds)])
        run_so_far = np.arange(len(holds)) - breaks[breaks_before[1:]]
        # The first run may have begun before the slice, so it is measured apart.
        first_break = np.minimum(breaks[breaks_before[self.starts] + 1], self.ends)
        later = Slices(first_break, self.ends).reduce(np.maximum, run_so_far.astype(np.float64), 0.0)
        return np.where(self.lengths > 0, np.fmax(first_break - self.starts, later), np.nan)

    def distinct(self, codes: Integers) -> Integers:
        """Counts each slice's distinct codes, as its length less the repeats that lie wholly inside it."""
        order = sorting_order(codes)
        is_repeat = np.diff(codes[order]) == 0
        earlier = order[:-1][is_repeat]
        later = order[1:][is_repeat]
        counts = self.lengths.copy()
        size = len(codes) + 1
        for starts, ends, count in zip(self.starts, self.ends, counts, strict=True):
            for chain in _rising_chains(starts, ends, size):
                # The slices of a chain that hold one repeat are neighbours, from `enters` up to `leaves`.
                enters = np.cumsum(np.bincount(ends[chain], minlength=size))[later]
                leaves = np.cumsum(np.bincount(starts[chain], minlength=size))[earlier]
                changes = np.bincount(np.minimum(enters, leaves), minlength=len(chain) + 1)
                changes -= np.bincount(leaves, minlength=len(chain) + 1)
                count[chain] -= np.cumsum(changes[:-1])
        return counts


def _rising_chains(starts: Integers, ends: Integers, size: int) -> Iterator[Integers]:
    """Divides slices into sequences in which neither the starts nor the ends ever fall.

    There is nearly always just one. A month before 31 March, 01:00, is earlier than a month before
    30 March, 23:00, so timestamps at the end of a month can need a few.
    """
    left = sorting_order(ends * size + starts)
    while len(left):
        rises = starts[left] == np.maximum.accumulate(starts[left])
        yield left[rises]
        left = left[~rises]


def sorting_order(codes: Integers) -> Integers:
    """Returns the stable order of whole numbers that are not negative.

    Sorting them with their positions in the low bits is several times quicker than `argsort`.
    """
    bits = len(codes).bit_length()
    if int(codes.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(codes, kind="stable")
    packed = (codes.astype(np.int64, copy=False) << bits) | np.arange(len(codes))
    packed.sort()
    return packed & (2**bits - 1)


def _padded(values: Floats, first: float) -> Floats:
    return np.concatenate([[first], values])


@dataclass(frozen=True)
class Window:
    """The times, relative to a case's as-of time, whose rows count."""

    length: Span
    delay: Span | None = None
    after: bool = False

    def bounds(self, as_of: Times) -> tuple[Times, Times]:
        """Returns the first time inside it, and the first time past it."""
        if self.after:
            return as_of, self.length.added_to(as_of)
        end = self.delay.added_to(as_of, -1) if self.delay else as_of
        return self.length.added_to(end, -1), end


class Stamps(NamedTuple):
    """The key and the time of each row or case. Equal keys have equal codes."""

    keys: Integers
    times: Times


@dataclass(frozen=True)
class _Values:
    """A column as doubles that sort as it does, with NaN for missing."""

    numbers: Floats
    # For a column that is not of doubles, its distinct values in order. The numbers are positions in these.
    distinct: pa.Array | None = None

    @classmethod
    def of(cls, column: pa.Array) -> "_Values":
        if pa.types.is_floating(column.type):
            return cls(column.cast(pa.float64()).to_numpy(zero_copy_only=False) + 0.0)
        encoded = column.dictionary_encode()
        order = pc.sort_indices(encoded.dictionary).to_numpy()
        ranks = np.append(np.argsort(order), np.nan)
        return cls(ranks.take(encoded.indices.fill_null(-1).to_numpy()), encoded.dictionary.take(order))

    def column(self, numbers: Floats) -> pa.Array:
        """Turns some of the numbers back into values."""
        if self.distinct is None:
            return _doubles(numbers)
        return self.distinct.take(_doubles(numbers).cast(pa.int64()))


class Timeline:
    """Some keys' rows in the order of time, and the cases that look back on them."""

    def __init__(self, rows: Batch, row_stamps: Stamps, case_stamps: Stamps) -> None:
        self._batch = rows
        self._distinct_times, ranks = _ranked(row_stamps.times)
        # A key and a time as one number, which sorts by both.
        stride = len(self._distinct_times) + 1
        places = row_stamps.keys * stride + ranks
        self._order = sorting_order(places)
        self._places = places.take(self._order)
        self._times = row_stamps.times.take(self._order)

        self._as_of = case_stamps.times
        self._distinct_as_of, ranks = _ranked(case_stamps.times)
        # A binary search is several times quicker for values that come in order.
        self._case_order = sorting_order(case_stamps.keys * len(self._distinct_as_of) + ranks)
        self._as_of_ranks = ranks.take(self._case_order)
        self._case_places = case_stamps.keys.take(self._case_order) * stride

        self._positions: dict[bytes, Integers] = {}
        self._values: dict[Expression, _Values] = {}
        self._selections: dict[object, _Selection] = {}

    def aggregated(self, aggregate: Aggregate, windows: Sequence[Window]) -> list[pa.Array]:
        """Returns a column for each window, with the aggregate's value for each case."""
        rows = self._selection(aggregate, tuple(windows))
        if aggregate.function == "count":
            return list(map(pa.array, rows.slices.lengths))
        if aggregate.function in ("time_since", "time_since_first"):
            return list(map(_doubles, self._time_since(rows, aggregate.function == "time_since")))
        assert aggregate.argument is not None
        values = self._values_of(aggregate.argument)
        if aggregate.function == "distinct":
            _, codes = _ranked(rows.of(values.numbers))
            return list(map(pa.array, rows.slices.distinct(codes)))
        with np.errstate(all="ignore"):
            results = rows.aggregated(aggregate.function, values.numbers)
        return list(map(_doubles if aggregate.function == "longest_run" else values.column, results))

    def _time_since(self, rows: "_Selection", is_last: bool) -> Floats:
        slices = rows.slices
        times = np.append(rows.times, 0).take(slices.ends - 1 if is_last else slices.starts)
        return np.where(slices.lengths > 0, in_days(self._as_of - times), np.nan)

    def _evaluated(self, expression: Expression) -> pa.Array:
        """Where there are no rows, the columns have no types either."""
        return expression.values(self._batch) if self._batch.size else pa.nulls(0, expression.type)

    def _values_of(self, expression: Expression) -> _Values:
        if expression not in self._values:
            values = _Values.of(self._evaluated(expression))
            self._values[expression] = _Values(values.numbers.take(self._order), values.distinct)
        return self._values[expression]

    def _selection(self, aggregate: Aggregate, windows: tuple[Window, ...]) -> "_Selection":
        """Returns the rows that an aggregate sees. Those that see the same rows share the work."""
        condition = aggregate.filter
        needed = None if aggregate.function in _KEEP_MISSING else aggregate.argument
        if needed is not None and not np.isnan(self._values_of(needed).numbers).any():
            needed = None
        key = windows, condition, needed
        if key not in self._selections:
            kept = np.ones(len(self._order), bool)
            if condition is not None:
                holds = self._evaluated(condition).fill_null(False)
                kept &= holds.to_numpy(zero_copy_only=False).take(self._order)
            if needed is not None:
                kept &= ~np.isnan(self._values_of(needed).numbers)
            self._selections[key] = _Selection(self._slices(windows), kept, self._places, self._times)
        return self._selections[key]

    def _slices(self, windows: Sequence[Window]) -> Slices:
        bounds = [window.bounds(self._distinct_as_of) for window in windows]
        starts = np.stack([self._position_of(start) for start, _ in bounds])
        ends = np.stack([self._position_of(end) for _, end in bounds])
        return Slices(starts, ends)

    def _position_of(self, bounds: Times) -> Integers:
        """Returns where each case's rows from a time on begin. `bounds` has that time for each as-of time."""
        ranks = np.searchsorted(self._distinct_times, bounds)
        key = ranks.tobytes()
        if key not in self._positions:
            places = self._case_places + ranks.take(self._as_of_ranks)
            self._positions[key] = np.empty(len(places), np.int64)
            self._positions[key][self._case_order] = np.searchsorted(self._places, places)
        return self._positions[key]


class _Selection:
    """The sorted rows that pass a filter and have a value, and each window as a slice of those."""

    def __init__(self, slices: Slices, kept: Flags, places: Integers, times: Times) -> None:
        self._kept = None if kept.all() else kept
        self._all_places = places
        self._all_times = times
        self.slices = slices if self._kept is None else slices.among(kept)
        self._ordered: dict[int, Floats] = {}

    def of(self, values: npt.NDArray[Any]) -> npt.NDArray[Any]:
        """Returns these rows' values, given those of all the rows."""
        return values if self._kept is None else values.compress(self._kept)

    @cached_property
    def times(self) -> Times:
        return self.of(self._all_times)

    def aggregated(self, function: str, numbers: Floats) -> Floats:
        slices = self.slices
        if function == "min":
            return slices.reduce(np.minimum, self.of(numbers), np.inf)
        if function == "max":
            return slices.reduce(np.maximum, self.of(numbers), -np.inf)
        values = self._in_order(numbers)
        if function == "first":
            return slices.first(values)
        if function == "last":
            return slices.last(values)
        if function == "longest_run":
            return slices.longest_run(values > 0)
        if function == "stddev":
            return np.sqrt(np.maximum(slices.comoment(values, values), 0) / (slices.lengths - 1))
        if function == "slope":
            return slices.comoment(self._days, values) / self._spread_of_days
        sums = slices.reduce(np.add, values, 0.0)
        return sums if function == "sum" else sums / slices.lengths

    @cached_property
    def _days(self) -> Floats:
        return in_days(self.times)

    @cached_property
    def _spread_of_days(self) -> Floats:
        """It is NaN where all of a window's rows have one time, which leaves no slope."""
        spread = self.slices.comoment(self._days, self._days)
        return np.where(spread > 0, spread, np.nan)

    @cached_property
    def _ties(self) -> tuple[Integers, Integers]:
        """The rows that share their key and time with another, and for each a number for that pair."""
        same_as_last = np.diff(self.of(self._all_places), prepend=-1) == 0
        tied = np.flatnonzero(same_as_last | np.roll(same_as_last, -1))
        return tied, np.cumsum(~same_as_last[tied])

    def _in_order(self, numbers: Floats) -> Floats:
        """Returns these rows' values, where those of one key and time rise, with the missing ones first."""
        if id(numbers) not in self._ordered:
            values = self.of(numbers).copy()
            tied, groups = self._ties
            of_tied = values[tied]
            by_value = np.roll(np.argsort(of_tied), np.isnan(of_tied).sum())
            values[tied] = of_tied[by_value[sorting_order(groups[by_value])]]
            self._ordered[id(numbers)] = values
        return self._ordered[id(numbers)]


def _ranked(values: Times) -> tuple[Times, Integers]:
    """Returns the distinct values in order, and each value's position among them."""
    encoded = pa.array(values).dictionary_encode()
    distinct, ranks = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
    return distinct, ranks.take(encoded.indices.to_numpy())


def _doubles(numbers: Floats) -> pa.Array:
    """Returns a column in which NaN is null, much more quickly than `pa.array` does."""
    is_valid = np.packbits(~np.isnan(numbers), bitorder="little")
    return pa.Array.from_buffers(pa.float64(), len(numbers), [pa.py_buffer(is_valid), pa.py_buffer(numbers)])
