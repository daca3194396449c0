"""A sparse histogram whose cells depend only on the set of values counted.

It keeps exact values up to a cap, then takes the finest decimal grid that stays within the cap. So there is
no quantile pass, any partitioning gives the same cells, and the histograms of two tables add.

The grids cover all doubles. Resolution 0 keeps one significant digit, and each further resolution adds half
a digit: the steps within a decade run 1, 0.5, 0.1, 0.05 ... Each edge of a grid is an edge of all finer ones.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from woe_spark.binning.kinds.kind import Outcomes
from woe_spark.scans.batch import Flags, Floats, Integers
from woe_spark.values.columns import as_decimals

MAX_CELLS = 4096
FINEST = 28
EXACT = FINEST + 1
# Enough rows to make the cells that most later rows fall in.
_SEED_ROWS = 30_000

# An edge is always computed from the same 15-digit mantissa, so the grids nest despite rounding.
_FIRST_MANTISSA = 10**14
_EXPONENTS = range(-290, 310)
_TIMES = np.array([float(10 ** max(exponent - 14, 0)) for exponent in _EXPONENTS])
_OVER = np.array([float(10 ** max(14 - exponent, 0)) for exponent in _EXPONENTS])
with np.errstate(over="ignore"):
    _DECADES = _FIRST_MANTISSA * _TIMES / _OVER
# Cell 0 holds zero alone, and cell 1 whatever is too small for the first decade.
_FIRST_CELL = 2
_SMALLEST = 5e-324
_LARGEST = np.finfo(np.float64).max

_MAX_SLOTS = 2**15
_MAGNITUDE = 2**63 - 1


def fences_around(values: Sequence[float]) -> Floats:
    """Returns extra edges that give each value a cell of its own, so it can be a cut or a special value."""
    return np.unique(np.concatenate([values, np.nextafter(np.array(values, np.float64), np.inf)]))


@dataclass(frozen=True, eq=False)
class Histogram:
    """Occupied cells in ascending order, each with its smallest and largest value and its tally."""

    resolution: int
    low: Floats
    high: Floats
    tallies: Floats

    @classmethod
    def empty(cls, width: int) -> "Histogram":
        return cls(EXACT, np.empty(0), np.empty(0), np.empty((0, width)))

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, cells: Flags) -> "Histogram":
        return Histogram(self.resolution, self.low[cells], self.high[cells], self.tallies[cells])

    @classmethod
    def merged(cls, parts: Sequence["Histogram"], fences: Floats) -> "Histogram":
        """Joins histograms. A part's cells may be in any order, and may overlap."""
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
        """Returns this histogram with a batch of labelled values added, and the tally of the batch's NaNs.

        A float32 is counted as the decimal that it shows. Few need converting: the cells' ends are rounded.
        """
        if len(self) and len(values):
            ends = (end.astype(values.dtype, copy=False) for end in (self.low, self.high))
            cells = find_cells(*(part.astype(np.float64, copy=False) for part in (values, *ends)))
            tallies = outcomes.tally(cells, len(self) + 2)
            unknown = np.flatnonzero(cells > len(self))
            known = replace(self, tallies=self.tallies + tallies[:-2])
            return known._plus_sorted(values[unknown], outcomes.only(unknown), fences)[0], tallies[-2]
        head = slice(_SEED_ROWS)
        rest = slice(_SEED_ROWS, None)
        seeded, missing = self._plus_sorted(values[head], outcomes.only(head), fences)
        if len(values) <= _SEED_ROWS:
            return seeded, missing
        add = seeded.plus if len(seeded) else seeded._plus_sorted
        grown, more_missing = add(values[rest], outcomes.only(rest), fences)
        return grown, missing + more_missing

    def _plus_sorted(self, values: Floats, outcomes: Outcomes, fences: Floats) -> tuple["Histogram", Floats]:
        """Adds values by sorting them, which is slower than finding their cells but can make new ones."""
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
    """Finds the resolution. The coarsest may exceed the cap, as all doubles fill 11,000 of its cells."""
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


def find_cells(values: Floats, low: Floats, high: Floats) -> Integers:
    """Finds for each value the cell that holds it. NaN gets len(low), and an unknown value one more.

    A table on the leading bits of the double proposes a cell, and the cell's ends confirm it. So a poor
    proposal costs time but never a wrong count. Sorting is several times slower than these few passes on some
    processors, and on all of them once weights have to follow the values.
    """
    ends = np.abs(np.concatenate([low, high]))
    ends = ends[(ends > 0) & (ends < np.inf)].view(np.int64)
    smallest = int(ends.min()) if len(ends) else 1
    largest = int(ends.max(initial=1))
    shift = ((largest - smallest) // min(_MAX_SLOTS, len(values) + 1)).bit_length()
    # On either side of zero, the first slot is for smaller magnitudes and the last for larger ones.
    first = (smallest >> shift) - 1
    last = (largest >> shift) - first + 1

    def slots(numbers: Floats) -> Integers:
        bits = numbers.view(np.int64)
        found = bits & _MAGNITUDE
        found >>= shift
        found -= first
        np.clip(found, 0, last, out=found)
        found ^= bits >> 63
        found += last + 1
        return found

    proposals = np.repeat(
        np.arange(-1, len(low)).clip(0), np.diff(slots(low), prepend=0, append=2 * last + 2)
    )
    # No position is out of range, and clipping is faster than checking that.
    cells = proposals.take(slots(values), mode="clip")
    inside = values >= low.take(cells, mode="clip")
    inside &= values <= high.take(cells, mode="clip")
    others = np.flatnonzero(~inside)
    cells[others] = np.where(np.isnan(values[others]), len(low), len(low) + 1)
    return cells


def _spacing(resolution: int) -> tuple[int, int]:
    """Returns the step of the mantissa, and the number of cells in a decade."""
    step = _FIRST_MANTISSA // 10 ** (resolution // 2) // (1 + resolution % 2)
    return step, 9 * _FIRST_MANTISSA // step


def lower_edges(cells: Integers, resolution: int) -> Floats:
    """Returns the smallest value of each cell of a grid."""
    step, per_decade = _spacing(resolution)
    size = np.abs(cells)
    beyond = np.maximum(size - _FIRST_CELL, 0)
    decade = beyond // per_decade
    offset = beyond - decade * per_decade
    with np.errstate(over="ignore"):
        edges = (_FIRST_MANTISSA + offset * step) * _TIMES[decade] / _OVER[decade]
    # Assigned, because arithmetic on so small a number is many times slower than on any other.
    edges[size == 0] = 0.0
    edges[size == 1] = _SMALLEST
    return np.copysign(edges, cells)


def cells_of(values: Floats, resolution: int) -> Integers:
    """Returns the grid's cell of each value: the last one whose lower edge is not above it."""
    step, per_decade = _spacing(resolution)
    size = np.clip(np.abs(values), _DECADES[0], _LARGEST)
    decade = np.searchsorted(_DECADES, size, "right") - 1
    offset = (size / _TIMES[decade] * _OVER[decade] - _FIRST_MANTISSA) / step
    cells = _FIRST_CELL + decade * per_decade + offset.astype(np.int64)
    cells = np.where(np.abs(values) < _DECADES[0], values != 0, cells)
    cells = np.where(values < 0, -cells - 1, cells)
    # The estimate can be one off beside an edge, so compare with the edges themselves.
    values = np.minimum(values, _LARGEST)
    for _ in range(2):
        too_low = lower_edges(cells + 1, resolution) <= values
        too_high = lower_edges(cells, resolution) > values
        shift = too_low.astype(np.int64) - too_high
        if not shift.any():
            break
        cells += shift
    return cells


def cell_starts(ordered: Floats, resolution: int) -> Integers:
    """Finds where in sorted values a new cell may begin. It looks up the few edges, not each value."""
    zeros = np.searchsorted(ordered, 0.0), np.searchsorted(ordered, 0.0, "right")
    starts = [np.array([0, *zeros])]
    for begin, side in ((0, ordered[: zeros[0]]), (zeros[1], ordered[zeros[1] :])):
        if len(side):
            first, last = cells_of(side[[0, -1]], resolution)
            if last - first < len(side):
                edges = lower_edges(np.arange(first + 1, last + 1), resolution)
                starts.append(begin + np.searchsorted(side, edges))
            else:
                starts.append(begin + run_starts(cells_of(side, resolution)))
    return np.concatenate(starts)


def run_starts(ordered: Floats | Integers) -> Integers:
    """Returns the position of the first of each run of equal values."""
    changes = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=changes[1:])
    return np.flatnonzero(changes)
