"""A sparse histogram whose cells depend only on the set of values counted.

It keeps exact values up to a cap, then takes the finest decimal grid that stays within the cap. So there is
no quantile pass, any partitioning gives the same cells, and the histograms of two tables add.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from woe_spark.scans.arrays import Flags, Floats, Integers
from woe_spark.values.float32 import as_decimals

from .finder import find_cells
from .grid import FINEST, cell_starts, cells_of, run_starts
from .outcomes import Outcomes

MAX_CELLS = 4096
EXACT = FINEST + 1
# Enough rows to make the cells that most later rows fall in.
_SEED_ROWS = 30_000


def fences_around(values: Sequence[float]) -> Floats:
    """Extra cell edges that give each value a cell of its own, so it can be a cut or a special value."""
    return np.unique(np.concatenate([values, np.nextafter(np.array(values, np.float64), np.inf)]))


@dataclass(frozen=True, eq=False)
class Histogram:
    """Occupied cells in ascending order, each with its smallest and largest value and its tally."""

    resolution: int
    low: Floats
    high: Floats
    tallies: Floats

    @classmethod
    def empty(cls, width: int = 3) -> "Histogram":
        return cls(EXACT, np.empty(0), np.empty(0), np.empty((0, width)))

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, cells: Flags) -> "Histogram":
        return Histogram(self.resolution, self.low[cells], self.high[cells], self.tallies[cells])

    @classmethod
    def merged(cls, parts: Sequence["Histogram"], fences: Floats) -> "Histogram":
        """The histogram of all the parts' values. A part's cells may be in any order, and may overlap."""
        order = np.argsort(np.concatenate([part.low for part in parts]), kind="stable")
        low = np.concatenate([part.low for part in parts])[order]
        high = np.concatenate([part.high for part in parts])[order]
        tallies = np.concatenate([part.tallies for part in parts])[order]
        resolution = min(part.resolution for part in parts)
        if not len(low):
            return cls.empty(tallies.shape[1])
        starts = _starts(low, resolution)
        if len(starts) > MAX_CELLS:
            resolution = _finest_within_cap(low[starts], resolution)
            starts = _starts(low, resolution)
        starts = _fenced(starts, low, fences)
        return cls(
            resolution, low[starts], np.maximum.reduceat(high, starts), np.add.reduceat(tallies, starts)
        )

    def plus(self, values: Floats, outcomes: Outcomes, fences: Floats) -> tuple["Histogram", Floats]:
        """This histogram with a batch of labelled values added, and the tally of the batch's NaNs.

        A float32 is counted as the decimal that it shows. Few need converting: the cells' ends are rounded.
        """
        if len(self) and len(values):
            ends = (end.astype(values.dtype, copy=False) for end in (self.low, self.high))
            cells = find_cells(*(part.astype(np.float64, copy=False) for part in (values, *ends)))
            tallies, unknown = outcomes.tally(cells, len(self) + 2), np.flatnonzero(cells > len(self))
            known = replace(self, tallies=self.tallies + tallies[:-2])
            return known._plus_sorted(values[unknown], outcomes.only(unknown), fences)[0], tallies[-2]
        head, rest = slice(_SEED_ROWS), slice(_SEED_ROWS, None)
        seeded, missing = self._plus_sorted(values[head], outcomes.only(head), fences)
        if len(values) <= _SEED_ROWS:
            return seeded, missing
        add = seeded.plus if len(seeded) else seeded._plus_sorted
        grown, more_missing = add(values[rest], outcomes.only(rest), fences)
        return grown, missing + more_missing

    def _plus_sorted(self, values: Floats, outcomes: Outcomes, fences: Floats) -> tuple["Histogram", Floats]:
        """The way that can make new cells."""
        if not len(values):
            return self, np.zeros(outcomes.layout.width)
        values = as_decimals(values) if values.dtype == np.float32 else values
        order = None if outcomes.only_counts else np.argsort(values)
        ordered = np.sort(values) if order is None else values[order]
        ordered = ordered[: np.searchsorted(ordered, np.nan)]
        resolution, starts = _batch_cells(ordered, self.resolution)
        starts = _fenced(starts, ordered, fences)
        low = ordered[starts] + 0.0  # -0.0 becomes 0.0
        bounds = np.concatenate([starts, [len(ordered), len(values)]])
        rows = np.diff(bounds)
        if order is None:
            event_values = np.sort(values[outcomes.event_rows])
            events = np.diff(np.searchsorted(event_values, np.append(low, np.nan)), append=len(event_values))
            tallies = np.column_stack([rows, rows - events, events]).astype(np.float64)
        else:
            codes = np.empty(len(values), np.int64)
            codes[order] = np.repeat(np.arange(len(rows)), rows)
            tallies = outcomes.tally(codes, len(rows))
        batch = Histogram(resolution, low, ordered[bounds[1:-1] - 1] + 0.0, tallies[:-1])
        return Histogram.merged([self, batch], fences), tallies[-1]


def _starts(ordered: Floats, resolution: int) -> Integers:
    return run_starts(ordered if resolution == EXACT else cells_of(ordered, resolution))


def _fenced(starts: Integers, ordered: Floats, fences: Floats) -> Integers:
    is_start = np.zeros(len(ordered) + 1, bool)
    is_start[starts] = True
    is_start[np.searchsorted(ordered, fences)] = True
    return np.flatnonzero(is_start[:-1])


def _finest_within_cap(ordered: Floats, too_fine: int) -> int:
    """The coarsest grid is accepted even beyond the cap; all doubles fill only 11,000 of its cells."""
    first_over = bisect_left(range(too_fine), True, key=lambda r: len(_starts(ordered, r)) > MAX_CELLS)
    return max(first_over - 1, 0)


def _batch_cells(ordered: Floats, resolution: int) -> tuple[int, Integers]:
    if resolution == EXACT:
        starts = run_starts(ordered)
        if len(starts) <= 2 * MAX_CELLS:
            return EXACT, starts
        # Some of the values never need a coarser grid than all of them, so this loses nothing.
        resolution = _finest_within_cap(ordered[starts[:: len(starts) // (2 * MAX_CELLS)]], EXACT)
    return resolution, cell_starts(ordered, resolution)
