"""Cuts for a numeric, date or timestamp feature."""

import math
from dataclasses import dataclass, replace

import numpy as np

from woe_spark.binning.counting.histogram import Histogram
from woe_spark.errors import DataError, SettingsError
from woe_spark.scans.arrays import Floats
from woe_spark.values.feature_types import MICROS_PER_DAY
from woe_spark.values.value_text import number_text

from .bins import UNLIMITED, Bins
from .cells import cells_of
from .optimal import candidate_boundaries, optimal_boundaries
from .recipe import Recipe
from .round_cuts import simplest_cut
from .totals import AnyTotals

_HEAVY_CELL = 0.05


@dataclass(frozen=True)
class CellAxis:
    """Converts between cuts and the boundaries of a histogram's cells. Boundary i lies before cell i."""

    cells: Histogram
    recipe: Recipe

    def cut(self, first: int, last: int | None = None) -> float:
        """The simplest cut at a boundary, or anywhere from the first boundary to the last."""
        below, above = self.cells.high[first - 1], self.cells.low[first if last is None else last]
        return simplest_cut(float(below), float(above), self.recipe.rules.closed, self.recipe.type)

    def boundary(self, cut: float) -> int:
        """The boundary at the cut, or just after the cell that it runs through."""
        return int(np.searchsorted(self.cells.low, cut, self.recipe.rules.closed))

    def splits_a_cell(self, cut: float) -> bool:
        after = self.boundary(cut)
        return after != np.searchsorted(self.cells.high, cut, self.recipe.rules.closed)

    def nearest_cuts(self, cut: float) -> list[float]:
        """The cuts that the counts can resolve on either side of the cell that `cut` runs through."""
        after = self.boundary(cut)
        return [self.cut(boundary) for boundary in (after - 1, after) if 0 < boundary < len(self.cells)]

    def roundest(self, first: int, last: int) -> int:
        return self.boundary(self.cut(first, last))

    def text(self, number: float) -> str:
        return number_text(number, self.recipe.type)


def range_bins(cells: Histogram, recipe: Recipe, special: Bins, totals: AnyTotals) -> tuple[Bins, list[str]]:
    """Adds ranges to the `special` bins. Also returns warnings."""
    _require_resolvable(CellAxis(cells, recipe))
    axis = _ordinary(cells, recipe)
    rules = recipe.rules
    warnings: list[str] = []
    if recipe.cuts is not None:
        return _hand_set(recipe.cuts, recipe, special), []
    rows = totals.sizes(axis.cells.tallies)
    if not len(rows):
        cuts = list(recipe.kept_cuts)
    elif rules.method == "quantile":
        cuts = _quantile_cuts(axis, rows)
    elif rules.method == "uniform":
        cuts = _uniform_cuts(axis)
    else:
        cuts, warnings = _optimal_cuts(axis, rows, totals)
    bins = replace(special, cuts=tuple(sorted({*cuts, *recipe.kept_cuts})), closed=rules.closed)
    return bins, warnings + heavy_cell_warnings(cells, recipe, totals)


def candidate_cuts(cells: Histogram, recipe: Recipe, totals: AnyTotals, slices: int) -> list[float]:
    """Round cuts into about that many slices of the rows, with the tails and frequent values set apart."""
    axis = _ordinary(cells, recipe)
    rows = totals.sizes(axis.cells.tallies)
    boundaries = candidate_boundaries(rows, axis.roundest, slices)
    return [axis.cut(at) for at in boundaries if at not in map(axis.boundary, recipe.kept_cuts)]


def _ordinary(cells: Histogram, recipe: Recipe) -> CellAxis:
    """Without the special values."""
    return CellAxis(cells[~np.isin(cells.low, recipe.special_numbers)], recipe)


def _hand_set(cuts: tuple[float, ...], recipe: Recipe, special: Bins) -> Bins:
    limits = UNLIMITED
    if recipe.rules.outside == "missing":
        limits, cuts = (cuts[0], cuts[-1]), cuts[1:-1]
    return replace(
        special, cuts=tuple(filter(math.isfinite, cuts)), closed=recipe.rules.closed, limits=limits
    )


def _require_resolvable(axis: CellAxis) -> None:
    """A fit counts with these values in mind, so only counts saved under other settings can fail here."""
    recipe, cells = axis.recipe, axis.cells
    for cut in filter(math.isfinite, (*(recipe.cuts or ()), *recipe.kept_cuts)):
        if axis.splits_a_cell(cut):
            nearest = " or ".join(map(axis.text, axis.nearest_cuts(cut)))
            raise DataError(
                f"The saved counts of {recipe.name!r} cannot resolve the cut {axis.text(cut)} exactly. "
                f"Use {nearest}, or run fit again with this cut."
            )
    for value in recipe.special_numbers:
        if ((cells.low <= value) & (value <= cells.high) & (cells.low < cells.high)).any():
            raise DataError(
                f"The saved counts of {recipe.name!r} mix the special value {axis.text(value)} with its "
                "neighbours. Run fit again with this special value."
            )


def _quantile_cuts(axis: CellAxis, rows: Floats) -> list[float]:
    if len(rows) < 2:
        return []
    shares = np.cumsum(rows)[:-1] / rows.sum()
    wanted = np.arange(1, axis.recipe.rules.max_bins) / axis.recipe.rules.max_bins
    nearest = np.abs(shares[None, :] - wanted[:, None]).round(9).argmin(axis=1) + 1
    return [axis.cut(boundary) for boundary in np.unique(nearest)]


def _uniform_cuts(axis: CellAxis) -> list[float]:
    """Equal widths. A cut that runs through a cell moves to the cell's edge, so the counts stay exact."""
    ends = np.concatenate([axis.cells.low, axis.cells.high])
    ends = ends[np.isfinite(ends)]
    if len(ends) == 0 or ends.min() == ends.max():
        return []
    cuts, low, high = [], float(ends.min()), float(ends.max())
    for share in np.arange(1, axis.recipe.rules.max_bins) / axis.recipe.rules.max_bins:
        cut = _tidy(float(low * (1 - share) + high * share), low, high, axis.recipe)
        options = axis.nearest_cuts(cut) if axis.splits_a_cell(cut) else [cut]
        cuts += sorted(options, key=lambda option: abs(option - cut))[:1]
    return cuts


def _tidy(cut: float, low: float, high: float, recipe: Recipe) -> float:
    """Removes rounding dust from a number, and takes a date to a whole day and a timestamp to a second."""
    if recipe.type == "number":
        # The dust is as large as the ends' last digits, however near zero the cut is.
        scale = max(abs(low), abs(high))
        short = round(cut, 11 - math.ceil(math.log10(scale)))
        tidy = float(f"{short if abs(short - cut) <= 4 * math.ulp(scale) else cut:.14g}")
        return (tidy if abs(tidy - cut) <= (high - low) / 1000 else cut) + 0.0
    micros = MICROS_PER_DAY if recipe.type == "date" else 1_000_000
    return float(round(cut * MICROS_PER_DAY / micros) * micros) / MICROS_PER_DAY


def _optimal_cuts(axis: CellAxis, rows: Floats, totals: AnyTotals) -> tuple[list[float], list[str]]:
    kept = [axis.boundary(cut) for cut in axis.recipe.kept_cuts]
    if len({0, *kept, len(rows)}) < len(kept) + 2:
        raise SettingsError(
            f"overrides.{axis.recipe.name}.keep_cuts would leave a bin without rows; the values run from "
            f"{axis.text(axis.cells.low[0])} to {axis.text(axis.cells.high[-1])}. Remove a cut, or use cuts."
        )

    candidates = candidate_boundaries(rows, axis.roundest)
    cells = cells_of(axis.cells.tallies, totals, candidates, kept)
    boundaries, warnings = optimal_boundaries(cells, axis.recipe.rules)
    return [axis.cut(boundary) for boundary in boundaries if boundary not in kept], warnings


def heavy_cell_warnings(cells: Histogram, recipe: Recipe, totals: AnyTotals) -> list[str]:
    """Where the counts cannot tell many rows apart, whatever the bins."""
    axis = _ordinary(cells, recipe)
    shares = totals.sizes(axis.cells.tallies) / totals.rows
    mixed = np.where(axis.cells.low < axis.cells.high, shares, 0)
    if mixed.max(initial=0) <= _HEAVY_CELL:
        return []
    cell = mixed.argmax()
    return [
        f"{mixed[cell]:.0%} of the rows lie between {axis.text(axis.cells.low[cell])} and "
        f"{axis.text(axis.cells.high[cell])}, too close together to be cut. Declare sentinels special, "
        "subtract a typical value, or set cuts."
    ]
