"""Finds the cells of values without sorting them.

numpy's sort is several times slower than these few array passes on some processors, and on all of them once
weights have to follow the values.
"""

import numpy as np

from woe_spark.scans.arrays import Floats, Integers

_MAX_SLOTS = 2**15
_MAGNITUDE = 2**63 - 1


def find_cells(values: Floats, low: Floats, high: Floats) -> Integers:
    """For each value a cell i with low[i] <= value <= high[i]; or len(low) for NaN, or one more for unknown.

    A table on the leading bits of the double proposes a cell, and the cell's ends confirm it. So a poor
    proposal costs time but never a wrong count.
    """
    ends = np.abs(np.concatenate([low, high]))
    ends = ends[(ends > 0) & (ends < np.inf)].view(np.int64)
    smallest, largest = (int(ends.min()), int(ends.max())) if len(ends) else (1, 1)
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
