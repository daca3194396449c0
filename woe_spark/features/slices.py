"""Aggregates of many slices of one array at once, at a cost that hardly grows with their lengths.

A slice of 13 values is cut into blocks of 1, 4 and 8. The sums of all blocks of one size come from those of
half that size in one step, and every slice then looks up its own. So the order of additions depends only on
the values in the slice, and no other row, case or window can change even the last bit of a result. Prefix
sums would be quicker, but have neither that property nor the precision.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from woe_spark.scans.batch import Flags, Floats, Integers


@dataclass(frozen=True)
class Slices:
    """Ranges of positions, each from its start up to its end. The arrays have a row for each window."""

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
