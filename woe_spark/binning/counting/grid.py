"""Nested decimal grids over all doubles.

Resolution 0 keeps one significant digit, and each further resolution adds half a digit: the steps within a
decade run 1, 0.5, 0.1, 0.05 ... Every edge of a grid is an edge of all finer ones.
"""

import numpy as np

from woe_spark.scans.arrays import Floats, Integers

FINEST = 28

# An edge is always computed from the same 15-digit mantissa, so the grids nest despite rounding.
_FIRST_MANTISSA = 10**14
_EXPONENTS = range(-290, 310)
_TIMES = np.array([float(10 ** max(exponent - 14, 0)) for exponent in _EXPONENTS])
_OVER = np.array([float(10 ** max(14 - exponent, 0)) for exponent in _EXPONENTS])
with np.errstate(over="ignore"):
    _DECADES = _FIRST_MANTISSA * _TIMES / _OVER
# Cell 0 holds zero alone, and cell 1 whatever is too small for the first decade.
_FIRST_CELL = 2
_SMALLEST, _LARGEST = 5e-324, np.finfo(np.float64).max


def _spacing(resolution: int) -> tuple[int, int]:
    """The mantissa step, and the cells in a decade."""
    step = _FIRST_MANTISSA // 10 ** (resolution // 2) // (1 + resolution % 2)
    return step, 9 * _FIRST_MANTISSA // step


def lower_edges(cells: Integers, resolution: int) -> Floats:
    """The smallest value of each cell."""
    step, per_decade = _spacing(resolution)
    size = np.abs(cells)
    beyond = np.maximum(size - _FIRST_CELL, 0)
    decade = beyond // per_decade
    offset = beyond - decade * per_decade
    with np.errstate(over="ignore"):
        edges = (_FIRST_MANTISSA + offset * step) * _TIMES[decade] / _OVER[decade]
    # Assigned, because arithmetic on so small a number is many times slower than on any other.
    edges[size == 0], edges[size == 1] = 0.0, _SMALLEST
    return np.copysign(edges, cells)


def cells_of(values: Floats, resolution: int) -> Integers:
    """The cell of each value: the last one whose lower edge is not above it."""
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
        shift = (lower_edges(cells + 1, resolution) <= values) * 1 - (lower_edges(cells, resolution) > values)
        if not shift.any():
            break
        cells += shift
    return cells


def cell_starts(ordered: Floats, resolution: int) -> Integers:
    """Positions in sorted values at which a new cell may begin. Looks up the few edges, not each value."""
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
    """The position of the first of each run of equal values."""
    changes = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=changes[1:])
    return np.flatnonzero(changes)
