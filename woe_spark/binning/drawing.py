"""Draws a feature's bins from its fine counts: cuts or groups of levels, and then any merges."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from woe_spark.binning.kinds.kind import ROWS
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.findings import Finding
from woe_spark.scans.batch import Floats, Integers
from woe_spark.scans.feature_types import (
    MICROS_PER_DAY,
    ORDERED_TYPES,
    TIME_TYPES,
    FeatureType,
    level_text,
    number_text,
    parse_number,
)

from .bins import Bins
from .counts import FeatureCounts
from .hints import order_hint
from .histogram import Histogram
from .kinds import Kind
from .model import feature_finding
from .search import OrderedCells, candidate_boundaries, optimal_boundaries
from .spec import BinSpec

_HEAVY_CELL = 0.05
_TIME_UNITS = ("Y", "M", "D", "h", "m", "s", "ms", "us")
# Enough halvings of the levels to set apart the groups of any usual number of bins.
_DEPTH = 5

_Groups = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class CellAxis:
    """Converts between cuts and the boundaries of a histogram's cells. Boundary i lies before cell i."""

    cells: Histogram
    spec: BinSpec

    def cut(self, first: int, last: int | None = None) -> float:
        """Returns the simplest cut at a boundary, or anywhere from the first boundary to the last."""
        below = self.cells.high[first - 1]
        above = self.cells.low[first if last is None else last]
        return simplest_cut(float(below), float(above), self.spec.rules.closed, self.spec.type)

    def boundary(self, cut: float) -> int:
        """Returns the boundary at the cut, or just after the cell that it runs through."""
        return int(np.searchsorted(self.cells.low, cut, self.spec.rules.closed))

    def splits_a_cell(self, cut: float) -> bool:
        after = self.boundary(cut)
        return after != np.searchsorted(self.cells.high, cut, self.spec.rules.closed)

    def nearest_cuts(self, cut: float) -> list[float]:
        """Returns the cuts that the counts can resolve on either side of the cell that `cut` splits."""
        after = self.boundary(cut)
        return [self.cut(boundary) for boundary in (after - 1, after) if 0 < boundary < len(self.cells)]

    def roundest(self, first: int, last: int) -> int:
        return self.boundary(self.cut(first, last))

    def text(self, number: float) -> str:
        return number_text(number, self.spec.type)


def range_bins(cells: Histogram, spec: BinSpec, special: Bins, totals: Kind) -> tuple[Bins, list[Finding]]:
    """Adds ranges to the `special` bins."""
    _require_resolvable(CellAxis(cells, spec))
    special = replace(special, closed=spec.rules.closed)
    if spec.cuts is not None and spec.rules.outside == "missing":
        return replace(special, cuts=spec.cuts[1:-1], limits=(spec.cuts[0], spec.cuts[-1])), []
    if spec.cuts is not None:
        return replace(special, cuts=tuple(filter(math.isfinite, spec.cuts))), []
    axis = _ordinary(cells, spec)
    rows = totals.sizes(axis.cells.tallies)
    findings: list[Finding] = []
    if not len(rows):
        cuts = []
    elif spec.rules.method == "quantile":
        cuts = _quantile_cuts(axis, rows)
    elif spec.rules.method == "uniform":
        cuts = _uniform_cuts(axis)
    else:
        cuts, findings = _optimal_cuts(axis, rows, totals)
    bins = replace(special, cuts=tuple(sorted({*cuts, *spec.kept_cuts})))
    return bins, findings + heavy_cell_findings(cells, spec, totals)


def candidate_cuts(cells: Histogram, spec: BinSpec, totals: Kind, slices: int) -> list[float]:
    """Returns round cuts into about that many slices, with the tails and frequent values set apart."""
    axis = _ordinary(cells, spec)
    rows = totals.sizes(axis.cells.tallies)
    boundaries = candidate_boundaries(rows, axis.roundest, slices)
    return [axis.cut(at) for at in boundaries if at not in map(axis.boundary, spec.kept_cuts)]


def _ordinary(cells: Histogram, spec: BinSpec) -> CellAxis:
    """Leaves out the cells of special values."""
    return CellAxis(cells[~np.isin(cells.low, spec.special_numbers)], spec)


def _require_resolvable(axis: CellAxis) -> None:
    """Refuses a cut or a special value inside a cell, which only counts saved under other settings have."""
    spec = axis.spec
    cells = axis.cells
    for cut in filter(math.isfinite, (*(spec.cuts or ()), *spec.kept_cuts)):
        if axis.splits_a_cell(cut):
            nearest = " or ".join(map(axis.text, axis.nearest_cuts(cut)))
            raise DataError(
                f"The saved counts of {spec.name!r} cannot resolve the cut {axis.text(cut)} exactly. "
                f"Use {nearest}, or run fit again with this cut."
            )
    for value in spec.special_numbers:
        if ((cells.low <= value) & (value <= cells.high) & (cells.low < cells.high)).any():
            raise DataError(
                f"The saved counts of {spec.name!r} mix the special value {axis.text(value)} with its "
                "neighbours. Run fit again with this special value."
            )


def _quantile_cuts(axis: CellAxis, rows: Floats) -> list[float]:
    if len(rows) < 2:
        return []
    shares = np.cumsum(rows)[:-1] / rows.sum()
    wanted = np.arange(1, axis.spec.rules.max_bins) / axis.spec.rules.max_bins
    nearest = np.abs(shares[None, :] - wanted[:, None]).round(9).argmin(axis=1) + 1
    return [axis.cut(boundary) for boundary in np.unique(nearest)]


def _uniform_cuts(axis: CellAxis) -> list[float]:
    """Cuts into equal widths. A cut that runs through a cell moves to its edge, so the counts stay exact."""
    ends = np.concatenate([axis.cells.low, axis.cells.high])
    ends = ends[np.isfinite(ends)]
    if len(ends) == 0 or ends.min() == ends.max():
        return []
    cuts = []
    low = float(ends.min())
    high = float(ends.max())
    for share in np.arange(1, axis.spec.rules.max_bins) / axis.spec.rules.max_bins:
        cut = _tidy(float(low * (1 - share) + high * share), low, high, axis.spec)
        options = axis.nearest_cuts(cut) if axis.splits_a_cell(cut) else [cut]
        cuts += sorted(options, key=lambda option: abs(option - cut))[:1]
    return cuts


def _tidy(cut: float, low: float, high: float, spec: BinSpec) -> float:
    """Removes rounding dust from a number, and takes a date to a whole day and a timestamp to a second."""
    if spec.type == "number":
        # The dust is as large as the ends' last digits, however near zero the cut is.
        scale = max(abs(low), abs(high))
        short = round(cut, 11 - math.ceil(math.log10(scale)))
        tidy = float(f"{short if abs(short - cut) <= 4 * math.ulp(scale) else cut:.14g}")
        return (tidy if abs(tidy - cut) <= (high - low) / 1000 else cut) + 0.0
    micros = MICROS_PER_DAY if spec.type == "date" else 1_000_000
    return float(round(cut * MICROS_PER_DAY / micros) * micros) / MICROS_PER_DAY


def _optimal_cuts(axis: CellAxis, rows: Floats, totals: Kind) -> tuple[list[float], list[Finding]]:
    kept = [axis.boundary(cut) for cut in axis.spec.kept_cuts]
    if len({0, *kept, len(rows)}) < len(kept) + 2:
        raise SettingsError(
            f"overrides.{axis.spec.name}.keep_cuts would leave a bin without rows; the values run from "
            f"{axis.text(axis.cells.low[0])} to {axis.text(axis.cells.high[-1])}. Remove a cut, or use cuts."
        )
    cells = OrderedCells(axis.cells.tallies, totals, candidate_boundaries(rows, axis.roundest), kept)
    boundaries, findings = optimal_boundaries(cells, axis.spec.rules)
    return [axis.cut(boundary) for boundary in boundaries if boundary not in kept], findings


def heavy_cell_findings(cells: Histogram, spec: BinSpec, totals: Kind) -> list[Finding]:
    """Reports where the counts cannot tell many rows apart, whatever the bins."""
    axis = _ordinary(cells, spec)
    shares = totals.sizes(axis.cells.tallies) / totals.rows
    mixed = np.where(axis.cells.low < axis.cells.high, shares, 0)
    if mixed.max(initial=0) <= _HEAVY_CELL:
        return []
    cell = mixed.argmax()
    text = (
        f"{mixed[cell]:.0%} of the rows lie between {axis.text(axis.cells.low[cell])} and "
        f"{axis.text(axis.cells.high[cell])}, too close together to be cut. Declare sentinels special, "
        "subtract a typical value, or set cuts."
    )
    return [feature_finding("heavy_cell", text)]


def simplest_cut(below: float, above: float, closed: str, feature_type: FeatureType) -> float:
    """Returns the roundest cut that puts `below` in one bin and `above` in the next."""
    if math.isinf(below) and math.isinf(above):
        return 0.0
    low = max(above - 2 * max(abs(above), 1), -1.7e308) if math.isinf(below) else below
    high = min(below + 2 * max(abs(below), 1), 1.7e308) if math.isinf(above) else above
    options = _round_times(low, high) if feature_type in TIME_TYPES else _round_numbers(low, high)
    for cut in options:
        separates = low < cut <= high if closed == "left" else low <= cut < high
        if separates:
            return cut + 0.0
    return high if closed == "left" else low


def _round_numbers(low: float, high: float) -> Iterator[float]:
    """Yields zero, then the multiples of ... 100, 50, 10, 5, 1 ... on either side of the middle."""
    yield 0.0
    middle = (Decimal(low) + Decimal(high)) / 2
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    for exponent in range(largest, largest - 17, -1):
        for digit, power in ((1, exponent), (5, exponent - 1)):
            steps = middle.scaleb(-power) / digit
            for multiple in sorted({math.floor(steps), math.ceil(steps)}, key=lambda m: (abs(m - steps), m)):
                yield float(f"{multiple * digit}e{power}")


def _round_times(low: float, high: float) -> Iterator[float]:
    """Yields New Year, then the first of a month, midnight and so on, on either side of the middle."""
    middle = np.datetime64(round((low + high) / 2 * MICROS_PER_DAY), "us")
    for unit in _TIME_UNITS:
        start = middle.astype(f"datetime64[{unit}]")
        for moment in (start, start + 1):
            yield float(moment.astype("datetime64[us]").astype(np.int64)) / MICROS_PER_DAY


def level_bins(
    counts: FeatureCounts, spec: BinSpec, special: Bins, totals: Kind
) -> tuple[Bins, list[Finding]]:
    """Adds groups of levels to the `special` bins."""
    rows = {level: tally[ROWS] for level, tally in counts.levels.items() if level not in special.listed}
    findings = list(_level_findings(rows, spec))
    if spec.groups is not None:
        return replace(special, groups=spec.groups), findings
    frequent = [level for level, size in rows.items() if size >= spec.min_level_count - 1e-6]
    levels = list(spec.order) or _in_natural_order(frequent, spec)
    if spec.rules.method != "optimal":
        return replace(special, groups=tuple((level,) for level in levels)), findings
    nothing = np.zeros(counts.layout.width)
    tallies = np.array([counts.levels.get(level, nothing) for level in levels]).reshape(-1, len(nothing))
    groups, unmet = _optimal_groups(levels, tallies, spec, totals)
    return replace(special, groups=groups), findings + unmet


def _level_findings(rows: Mapping[str, float], spec: BinSpec) -> Iterator[Finding]:
    """Reports where the levels that occur differ from those that the settings list, or seem to need."""
    if spec.groups is not None:
        if absent := [level for level in spec.listed_levels if not rows.get(level)]:
            yield feature_finding("level_absent", f"No row has the listed level(s) {listing(absent)}.")
    elif spec.order:
        if unlisted := [level for level in rows if level not in spec.order]:
            text = f"{listing(unlisted)} not in `order`, so counted as other."
            yield feature_finding("level_not_in_order", text)
    elif spec.type == "text" and spec.rules.method == "optimal":
        for text in order_hint(rows):
            yield feature_finding("levels_look_ordered", text)


def _in_natural_order(levels: list[str], spec: BinSpec) -> list[str]:
    if spec.type in ORDERED_TYPES:
        return sorted(levels, key=lambda level: (parse_number(level, spec.type), level))
    return sorted(levels)


def _optimal_groups(
    levels: list[str], tallies: Floats, spec: BinSpec, totals: Kind
) -> tuple[_Groups, list[Finding]]:
    if not totals.sizes(tallies).any():
        return (), []
    if not spec.order:
        order = _by_likeness(tallies, totals)
        levels = [levels[position] for position in order]
        tallies = tallies[order]
    candidates = candidate_boundaries(totals.sizes(tallies), lambda first, last: (first + last) // 2)
    cells = OrderedCells(tallies, totals, candidates, sorted_by_rate=not spec.order)
    boundaries, findings = optimal_boundaries(cells, spec.rules)
    groups = [levels[start:end] for start, end in pairwise([0, *boundaries, len(levels)])]
    return tuple(tuple(group if spec.order else sorted(group)) for group in groups), findings


def _by_likeness(tallies: Floats, totals: Kind) -> Integers:
    """Lines up levels so that those with like outcomes are neighbours, as only neighbours are grouped."""
    profiles = totals.sorting_profiles(tallies)
    if profiles.shape[1] == 1:
        return np.argsort(profiles[:, 0].round(9), kind="stable")
    weights = totals.weights(tallies)
    # In these units, squared distances are parts of chi-squared.
    return _along_main_axes(profiles / np.sqrt(np.maximum(weights @ profiles, 1e-300)), weights, _DEPTH)


def _along_main_axes(points: Floats, weights: Floats, depth: int) -> Integers:
    """Orders the shares of three classes or more, which lie on no one line.

    The levels are sorted along their main axis and divided where that explains most, and each side is then
    sorted along its own.
    """
    if len(points) < 3:
        return np.arange(len(points))
    centred = points - weights @ points / weights.sum()
    axis = np.linalg.eigh((centred.T * weights) @ centred)[1][:, -1]
    along = centred @ (axis * np.sign(axis[np.abs(axis).round(6).argmax()]))
    order = np.argsort((along / max(np.abs(along).max(), 1e-300)).round(9), kind="stable")
    if depth == 1:
        return order
    sums = np.cumsum((centred * weights[:, None])[order], axis=0)[:-1]
    before = np.cumsum(weights[order])[:-1]
    after = np.cumsum(weights[order][::-1])[-2::-1]
    explained = (sums**2).sum(axis=1) * (1 / before + 1 / after)
    sides = np.split(order, [1 + int(np.argmax(explained >= explained.max() * (1 - 1e-9)))])
    sorted_sides = []
    for side in sides:
        own = side[_along_main_axes(points[side], weights[side], depth - 1)]
        # Each side keeps running the way of the whole, so that the two meet where they are most alike.
        sorted_sides.append(own[::-1] if along[own[0]] > along[own[-1]] + 1e-12 else own)
    return np.concatenate(sorted_sides)


def with_merges(bins: Bins, tallies: Floats, spec: BinSpec, totals: Kind) -> Bins:
    """Joins missing and special values to other bins, where the settings ask for that."""
    labels = [one.label for one in bins.parts]
    if twice := [label for label, times in Counter(labels).items() if times > 1]:
        raise SettingsError(f"{spec.name!r} would have two bins named {listing(twice)}. Rename the group.")
    asked = spec.rules.merge_special
    missing = bins.missing
    special = labels[bins.regular : missing]
    unknown = asked.keys() - {"*", *special}
    if unknown and "merge_special" in spec.own:
        known = listing(special) or "no special bin"
        raise SettingsError(f"merge_special names {listing(unknown)}, but {spec.name!r} has {known}.")
    wishes = {part: asked.get(labels[part], asked.get("*")) for part in range(bins.regular, missing)}
    wishes[missing] = spec.rules.merge_missing
    rates = totals.profiles(tallies)
    merges = {}
    for part, wish in wishes.items():
        distances = np.abs(rates[: bins.regular] - rates[part]).sum(axis=1).round(9)
        if wish == "nearest" and not np.isnan(distances).all():
            merges[part] = int(np.nanargmin(distances))
        elif wish not in (None, "nearest") and wish is not False:
            merges[part] = _named_bin(wish, bins, spec.name)
    # A special value that joins the missing bin follows it wherever that goes.
    merges = {part: merges.get(into, into) for part, into in merges.items() if into != part}
    if merges.keys() & merges.values():
        raise SettingsError(f"The merges of {spec.name!r} run in a circle or a chain. Name the final bin.")
    return replace(bins, merges=tuple(merges.items()))


def _named_bin(wish: Any, bins: Bins, feature: str) -> int:
    """Finds the bin that is named by its label, or by a value that falls in it."""
    labels = [one.label for one in bins.parts]
    if wish in labels:
        return labels.index(wish)
    text = level_text(wish, bins.type)
    if text in bins.listed:
        return bins.listed[text]
    number = None if bins.cuts is None or wish is True else parse_number(wish, bins.type)
    if number is not None:
        return int(bins.assign_numbers(np.array([number]))[0])
    raise SettingsError(
        f"{feature!r} has no bin {wish!r} to merge into. "
        f'Give "nearest", a value that falls in the bin, or one of {listing(labels)}.'
    )
