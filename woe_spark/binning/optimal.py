"""Optimal bins: the most evidence under the constraints, less a charge for what noise could explain.

Evidence and charges are in units of chi-squared, and `noise_guard` scales the charges. At 0 there is nothing
to weigh evidence against, and the search is for the most IV, or the most variance explained.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from woe_spark.scans.arrays import Flags, Floats, Integers
from woe_spark.settings import Override

from .cells import AnyCells, Cells
from .search import Partition, Search

_PER_BIN = 3.0
_PER_TREND = {"ascending": 0.0, "descending": 0.0, "peak": 8.0, "valley": 8.0, "none": 8.0}
# With no trend to follow, any bump in the noise could become a bin.
_PER_FREE_BIN = 4.0
# Unless `min_bin_share` is set, a bin under 5% of the rows may stand on overwhelming evidence.
_USUAL_SHARE, _SMALLEST_SHARE, _PER_SMALL_BIN = 0.05, 0.005, 12.0
_PER_LEVEL = 1.25
# Akaike's charge for each further class that a bin has a share of.
_PER_CLASS = 2.0

_SLICES = 64

# The order in which constraints give way when they cannot all hold, and what each becomes.
_RELAXED = {
    "min_bins": 1,
    "min_rate_gap": 0,
    "min_bin_events": 0,
    "min_bin_share": 0,
    "trend": "none",
    "max_bins": math.inf,
}


def candidate_boundaries(rows: Floats, choose: Callable[[int, int], int], slices: int = _SLICES) -> Integers:
    """Inner boundaries worth trying: all of them when few, otherwise one per slice of the rows.

    `choose(first, last)` picks the one within a slice. A heavy cell keeps both of its boundaries.
    """
    if len(rows) <= slices:
        return np.arange(1, len(rows))
    shares = np.cumsum(rows)[:-1] / rows.sum()
    windows = np.array([0, 0.005, 0.01, *np.arange(1, slices) / slices, 0.99, 0.995, 1])
    edges = np.unique(np.searchsorted(shares, windows + 1e-9)) + 1
    chosen = [choose(int(first), int(end) - 1) for first, end in pairwise(edges)]
    heavy = np.flatnonzero(rows >= rows.sum() / slices)
    return np.setdiff1d(np.concatenate([chosen, heavy, heavy + 1]).astype(np.int64), [0, len(rows)])


_Cells = TypeVar("_Cells", bound=AnyCells)
# The best partition under the rules, or None if they cannot all hold.
Solver = Callable[[_Cells, Override], Partition | None]


def optimal_boundaries(cells: AnyCells, rules: Override) -> tuple[list[int], list[str]]:
    """The inner boundaries of the best bins, and a warning for each constraint that had to give way."""
    best, warnings = best_feasible(cells, rules, _solve)
    forced = "trend" in rules.model_fields_set and not cells.sorted_by_rate and not best.boundaries
    if (
        forced
        and cells.has_trend
        and (free := _solve(cells, rules.model_copy(update={"trend": "auto"})))
        and free.boundaries
    ):
        warnings.append(f"The {cells.measure} runs against trend = {rules.trend!r}, which leaves one bin.")
    return cells.boundaries[list(best.boundaries)].tolist(), warnings


def best_feasible(cells: _Cells, rules: Override, solve: Solver[_Cells]) -> tuple[Partition, list[str]]:
    best, given_up = solve(cells, rules), []
    if best is None:
        given_up = _blocking_constraints(cells, rules, solve)
        best = solve(cells, _relaxed(rules, given_up, cells))
    assert best is not None
    size = f"{len(cells.rows):,} distinct value(s), {cells.rows.sum() / cells.totals.rows:.1%} of the rows"
    size += f" and {cells.classes[1].sum():,.0f} events" if isinstance(cells, Cells) else ""
    others = "the kept cuts and other constraints" if cells.kept else "the other constraints"
    warnings = [
        f"{name} = {getattr(rules, name)!r} cannot be met with {others} on {size}. It was not applied."
        for name in given_up
        if name in rules.model_fields_set
    ]
    return best, warnings


def _relaxed(rules: Override, names: Sequence[str], cells: AnyCells) -> Override:
    loosest = _RELAXED | {"max_bins": max(rules.max_bins, len(cells.kept) + 1)}
    return rules.model_copy(update={name: loosest[name] for name in names})


def _blocking_constraints(cells: _Cells, rules: Override, solve: Solver[_Cells]) -> list[str]:
    """A set of constraints to give up from which none can be taken back."""
    names = list(_RELAXED)
    for name in reversed(_RELAXED):
        without = [other for other in names if other != name]
        if solve(cells, _relaxed(rules, without, cells)) is not None:
            names = without
    return names


def _solve(cells: AnyCells, rules: Override) -> Partition | None:
    found = cells.measured(bool(rules.noise_guard))
    # Per row, which keeps the gains near 1 like those of IV.
    unit = rules.noise_guard / cells.totals.rows
    gains = found.gains - unit * _bin_charges(cells, found.rows, rules) * found.noise
    # The best of many candidates looks better than it is, which matters most for the first cut.
    first_cut = 1 + (0 if cells.sorted_by_rate else math.log(max(len(cells.boundaries) - 2, 1)))
    gains -= unit * first_cut * cells.end_noise
    gains[~allowed_bins(cells, found.rows, found.events, rules)] = -np.inf
    search = Search(gains, found.rates, rules.max_bins, rules.min_rate_gap / cells.rate_unit)

    bins = np.arange(1, rules.max_bins + 1)
    charges = np.where(bins < rules.min_bins, np.inf, unit * first_cut * (bins > 1))

    def best_with(trend: str) -> Partition | None:
        return search.best(
            trend, charges + (trend == "none") * unit * _PER_FREE_BIN * np.maximum(bins - 2, 0)
        )

    if cells.sorted_by_rate:
        return best_with("ascending")
    if rules.trend != "auto" or not cells.has_trend:
        return best_with(rules.trend if cells.has_trend else "none")
    shaped = [(best_with(trend), charge) for trend, charge in _PER_TREND.items()]
    scored = [(round(best.gain - unit * charge, 12), best) for best, charge in shaped if best is not None]
    return max(scored, key=lambda pair: pair[0])[1] if scored else None


def _bin_charges(cells: AnyCells, rows: Floats, rules: Override) -> Floats:
    charges = np.full(rows.shape, _PER_BIN + _PER_CLASS * (cells.freedom - 1))
    if rules.min_bin_share is None:
        charges += _PER_SMALL_BIN * (rows < _USUAL_SHARE * cells.totals.rows)
    if cells.sorted_by_rate:
        # What it takes to say which levels are in the bin: about what sorting pure noise gains.
        levels = np.maximum(cells.spans(np.ones(len(cells.rows))), 1)
        charges += _PER_LEVEL * levels * np.log(len(cells.rows) / levels)
    return charges


def allowed_bins(cells: AnyCells, rows: Floats, events: Floats | float, rules: Override) -> Flags:
    share = _SMALLEST_SHARE if rules.min_bin_share is None else rules.min_bin_share
    kept_before = np.searchsorted(sorted(cells.kept), cells.boundaries, "left")
    kept_up_to = np.searchsorted(sorted(cells.kept), cells.boundaries, "right")
    return (
        (rows > 0)
        & (rows >= share * cells.totals.rows - 1e-6)
        & (events >= rules.min_bin_events - 1e-6)
        & (kept_before[None, :] <= kept_up_to[:, None])
    )
