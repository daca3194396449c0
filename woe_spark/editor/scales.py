"""The chart's axis for a feature with ranges. Bar i lies between positions i and i + 1."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from woe_spark.binning.drawing import CellAxis, simplest_cut
from woe_spark.binning.kinds.kind import EVENTS, NON_EVENTS
from woe_spark.errors import DataError
from woe_spark.scans.batch import Floats, Integers

ScaleName = Literal["value", "rank"]
BARS = 50
_TICKS = 8
# This share of the rows at either end goes into one bar, so that outliers do not squeeze the rest.
_TAIL = 0.005


def exact_cut(axis: CellAxis, cut: float) -> float:
    """The cut itself, or the nearest that runs through no cell of the counts."""
    if not axis.splits_a_cell(cut):
        return cut
    if not (options := axis.nearest_cuts(cut)):
        raise DataError(f"The counts are not exact near {axis.text(cut)}. Run fit again with this cut.")
    return min(options, key=lambda option: abs(option - cut))


@dataclass(frozen=True)
class RankScale:
    """Bars of about equal rows, or one for each value where those are few."""

    axis: CellAxis
    # The boundary before each bar, and after the last.
    boundaries: Integers

    def position(self, cut: float) -> float:
        return float(np.interp(self.axis.boundary(cut), self.boundaries, np.arange(len(self.boundaries))))

    def cut_near(self, at: float, reach: float) -> float:
        ends = np.interp([at - reach, at + reach], np.arange(len(self.boundaries)), self.boundaries)
        first, last = np.clip(np.round(ends), 1, len(self.axis.cells) - 1).astype(int)
        return exact_cut(self.axis, self.axis.cut(first, last))

    def ticks(self) -> list[tuple[float, float]]:
        """Each tick's position and value."""
        bars = len(self.boundaries) - 1
        cells = self.axis.cells
        if bars == len(cells):
            return [(bar + 0.5, float(cells.low[bar])) for bar in range(bars)]
        places = np.linspace(0, bars, _TICKS + 1)[1:-1]
        return [(self.position(cut), cut) for cut in sorted({self.cut_near(at, 1.5) for at in places})]


@dataclass(frozen=True)
class ValueScale:
    """Bars of one round width, but for the two at the ends."""

    axis: CellAxis
    edges: Floats

    @property
    def boundaries(self) -> Integers:
        return np.array([0, *map(self.axis.boundary, self.edges[1:-1]), len(self.axis.cells)])

    def position(self, cut: float) -> float:
        return float(np.interp(cut, self.edges, np.arange(len(self.edges))))

    def cut_near(self, at: float, reach: float) -> float:
        axis = self.axis
        low, high = np.interp([at - reach, at + reach], np.arange(len(self.edges)), self.edges).tolist()
        cut = simplest_cut(low, high, "left", axis.spec.type) if low < high else low
        boundary = axis.boundary(cut)
        inner = min(max(boundary, 1), len(axis.cells) - 1)
        # A cut of 30.5 between whole numbers, or noon between dates, would only be harder to read.
        plainest = axis.cut(inner)
        if inner != boundary or (plainest.is_integer() and not cut.is_integer()):
            cut = plainest
        return exact_cut(axis, cut)

    def ticks(self) -> list[tuple[float, float]]:
        first = self.edges[1]
        last = self.edges[-2]
        if self.axis.spec.type == "number":
            values = _round_steps(first, last, _TICKS)
        else:
            places = np.linspace(0, len(self.edges) - 1, _TICKS - 1)[1:-1]
            values = np.unique([self.cut_near(at, 3) for at in places])
        return [(self.position(value), value) for value in values.tolist() if first <= value <= last]


def scale_of(axis: CellAxis, name: ScaleName) -> RankScale | ValueScale:
    cells = axis.cells
    if len(cells) <= BARS:
        return RankScale(axis, np.arange(len(cells) + 1))
    weights = cells.tallies[:, NON_EVENTS] + cells.tallies[:, EVENTS]
    shares = np.cumsum(weights) / weights.sum()
    lowest = cells.low[np.isfinite(cells.low)][0]
    highest = cells.high[np.isfinite(cells.high)][-1]
    first, last = np.clip(cells.low[np.searchsorted(shares, [_TAIL, 1 - _TAIL])], lowest, highest).tolist()
    if name == "value" and 1e-300 < last - first < math.inf:
        steps = _round_steps(first, last, BARS * 1.3)
        inner = np.unique(steps[(steps > lowest) & (steps <= highest)])
        if len(inner) > _TICKS:
            return ValueScale(axis, np.array([lowest, *inner, max(highest, 2 * inner[-1] - inner[-2])]))
    ends = np.searchsorted(shares, np.arange(1, BARS) / BARS)
    # A heavy cell gets a bar to itself.
    heavy = np.flatnonzero(weights > weights.sum() / BARS)
    return RankScale(axis, np.unique([0, *(ends + 1), *heavy, *(heavy + 1), len(cells)]))


def _round_steps(first: float, last: float, at_most: float) -> Floats:
    """The multiples of 1, 2 or 5 times a power of ten that span the two."""
    power = math.floor(math.log10((last - first) / at_most))
    digit = next(digit for digit in (1, 2, 5, 10) if digit * 10.0**power * at_most >= last - first)
    step = digit * 10.0**power
    multiples = range(math.floor(first / step), math.ceil(last / step) + 1)
    return np.array([float(f"{multiple * digit}e{power}") for multiple in multiples])
