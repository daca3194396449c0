"""The exact search for the best partition of ordered cells into bins, by dynamic programming.

Boundary i lies before cell i, so a bin is a pair of boundaries (i, j). A state is the shape so far, the
number of bins and the last bin. Sorting the bins that end at a boundary by event rate makes each step a
running maximum, and the whole search takes O(bins x cells^2) array work.
"""

from typing import NamedTuple

import numpy as np

from woe_spark.scans.arrays import Floats

_UP, _DOWN = 0, 1
# For each shape, the (shape so far, direction of the next step) pairs that lead to it.
_STEPS = {
    "ascending": [("ascending", _UP)],
    "descending": [("descending", _DOWN)],
    "peak": [("ascending", _DOWN), ("peak", _DOWN)],
    "valley": [("descending", _UP), ("valley", _UP)],
    "none": [("none", _UP), ("none", _DOWN)],
}
# A peak that is still rising is filed under "ascending", and likewise a valley.
_ENDINGS = {"peak": ["ascending", "peak"], "valley": ["descending", "valley"]}
SHAPES = list(_STEPS)
_ROUNDING = 1e-12


class Partition(NamedTuple):
    gain: float
    boundaries: tuple[int, ...]


class Search:
    """`gains[i, j]` is the worth of bin (i, j), or -inf if it is barred; `rates[i, j]` is its event rate."""

    def __init__(self, gains: Floats, rates: Floats, max_bins: int, min_gap: float) -> None:
        self._rates, self._gap = np.nan_to_num(rates), min_gap - _ROUNDING
        self._end = len(gains) - 1
        # best[shape, bins - 1, i, j]
        self._best = np.full((len(SHAPES), min(max_bins, self._end), *gains.shape), -np.inf)
        self._best[:, 0, 0] = gains[0]
        for boundary in range(1, self._end):
            self._extend(boundary, gains[boundary, boundary + 1 :])

    def _extend(self, i: int, gains: Floats) -> None:
        """Fills in every state whose last bin starts at boundary i."""
        order = np.argsort(self._rates[:i, i])
        before, after = self._rates[order, i], self._rates[i, i + 1 :]
        ending = self._best[:, :-1, :, i][:, :, order]
        nothing = np.full((*ending.shape[:2], 1), -np.inf)
        among_lowest = np.maximum.accumulate(np.concatenate([nothing, ending], axis=2), axis=2)
        among_highest = np.maximum.accumulate(np.concatenate([nothing, ending[..., ::-1]], axis=2), axis=2)
        reachable = {
            _UP: among_lowest[..., np.searchsorted(before, after - self._gap, "right")],
            _DOWN: among_highest[..., i - np.searchsorted(before, after + self._gap, "left")],
        }
        for shape, steps in enumerate(_STEPS.values()):
            options = [reachable[direction][SHAPES.index(source)] for source, direction in steps]
            self._best[shape, 1:, i, i + 1 :] = np.maximum(options[0], options[-1]) + gains

    def best(self, trend: str, charges: Floats) -> Partition | None:
        """The best partition with that trend, less `charges[k - 1]` for k bins. Ties go to fewer bins."""
        shapes = [SHAPES.index(shape) for shape in _ENDINGS.get(trend, [trend])]
        finished = self._best[shapes, :, :, self._end]
        gains = finished.max(axis=(0, 2)) - charges[: finished.shape[1]]
        if gains.max() == -np.inf:
            return None
        extra = int(np.argmax(gains >= gains.max() - _ROUNDING))
        shape, start = np.unravel_index(finished[:, extra].argmax(), finished[:, extra].shape)
        return Partition(float(gains[extra]), self._trace(SHAPES[shapes[shape]], extra, int(start)))

    def _trace(self, shape: str, earlier_bins: int, i: int) -> tuple[int, ...]:
        boundaries, j = [], self._end
        for bins in range(earlier_bins - 1, -1, -1):
            boundaries.append(i)
            before, rate = self._rates[:i, i], self._rates[i, j]
            allowed = {_UP: before <= rate - self._gap, _DOWN: before >= rate + self._gap}
            options = [
                (np.where(allowed[direction], self._best[SHAPES.index(source), bins, :i, i], -np.inf), source)
                for source, direction in _STEPS[shape]
            ]
            gains, shape = max(options, key=lambda option: option[0].max())
            i, j = int(gains.argmax()), i
        return tuple(reversed(boundaries))
