"""From a feature's fitted curve to a few bins whose log-odds rise, fall or turn once."""

from functools import partial

import numpy as np

from woe_spark.binning.kinds import Binary
from woe_spark.binning.kinds.kind import ROWS
from woe_spark.binning.search import OrderedCells, Partition, Search, allowed_bins, best_feasible
from woe_spark.binning.woe import THIN_ROWS, ratio
from woe_spark.findings import Finding
from woe_spark.scans.batch import Flags, Floats, Integers
from woe_spark.scorecard.slices import Slices
from woe_spark.settings.binning import MAX_BINS, Override

# In units of chi-squared. They are small, since the curve has already been shrunk.
_PER_BIN = 0.25
_PER_TURN = 1.0
_SMALLEST_HALF = 0.03
# A bin must have room for this many rows of the rarer class, unless it holds this share of all rows.
_RARER_ROWS = 5
_AMPLE_SHARE = 0.05


def group_means(groups: Integers, values: Floats, weights: Floats) -> Floats:
    weights = weights + 1e-6
    return np.bincount(groups, weights * values) / np.bincount(groups, weights).clip(1e-300)


def best_groups(
    feature: Slices, curve: Floats, curvature: Floats, totals: Binary
) -> tuple[Integers, list[Finding]]:
    """Groups the slices so that the groups' means lose least of the curve, and says what limits gave way."""
    regular = feature.bins.regular
    groups = np.arange(len(curve))
    if feature.spec is None:
        return feature.own_bins, []
    if not feature.weights[:regular].any():
        return groups, []
    ordered = feature.alone.ordered
    order = np.arange(regular) if ordered else np.argsort(curve[:regular].round(9), kind="stable")
    kept = np.searchsorted(feature.bins.cuts or (), feature.spec.kept_cuts, "right").tolist()
    cells = OrderedCells(feature.tallies[order], totals, np.arange(1, regular), kept, not ordered)
    best, findings = best_feasible(cells, feature.rules, partial(_solve, curve[order], curvature[order]))
    groups[order] = np.searchsorted(best.boundaries, np.arange(regular), "right")
    return groups, findings


def _solve(curve: Floats, curvature: Floats, cells: OrderedCells, rules: Override) -> Partition | None:
    gains, means = _spans(curve, curvature)
    gains[~allowed_bins(cells, cells.spans(cells.rows), cells.event_rows, rules)] = -np.inf
    gains[~_well_filled(cells, rules)] = -np.inf
    # The gap between event rates, as log-odds at the overall rate.
    rate = cells.totals.mean
    search = Search(gains, means, rules.max_bins, rules.min_rate_gap / (rate * (1 - rate)))
    bins = np.arange(1, rules.max_bins + 1)
    charges = np.where(bins < rules.min_bins, np.inf, rules.noise_guard * _PER_BIN * bins)
    return _best(search, "ascending" if cells.sorted_by_rate else rules.trend, charges)


def _well_filled(cells: OrderedCells, rules: Override) -> Flags:
    """Flags the bins that have enough rows not to be thin, or any with rows if `min_bin_share` is set."""
    rows = cells.spans(cells.tallies[:, ROWS])
    totals = cells.totals
    if rules.min_bin_share is not None:
        return rows > 0
    # In a sample, the rarer class may be the commoner one by weight.
    rarer = (np.array(totals.class_weights) / totals.units).min() / totals.rows
    return rows >= max(THIN_ROWS, min(_RARER_ROWS / rarer, _AMPLE_SHARE * totals.rows)) - 1e-6


def shaped(log_odds: Floats, curvature: Floats, trend: str) -> Floats:
    """Returns the nearest log-odds that follow the trend. Ordered bins that break it share their mean."""
    if trend == "none" or len(log_odds) < 2:
        return log_odds
    gains, means = _spans(log_odds, curvature)
    most = min(len(log_odds), MAX_BINS)
    best = _best(Search(gains, means, most, 0), trend, np.zeros(most))
    assert best is not None
    edges = np.array([0, *best.boundaries, len(log_odds)])
    return np.repeat(means[edges[:-1], edges[1:]], np.diff(edges))


def _spans(curve: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    """Returns for the slices between each two edges the chi-squared that their mean keeps, and the mean."""
    curvature = curvature + 1e-6
    weights = np.append(0, np.cumsum(curvature))
    totals = np.append(0, np.cumsum(curvature * curve))
    weight = weights[None, :] - weights[:, None]
    total = totals[None, :] - totals[:, None]
    means = ratio(total, weight)
    return np.where(weight > 0, total * means, -np.inf), means


def _best(search: Search, trend: str, charges: Floats) -> Partition | None:
    turns = {"ascending": 0, "descending": 0, "peak": 1, "valley": 1} if trend == "auto" else {trend: 0}
    found = (search.best(shape, charges + _PER_TURN * turn) for shape, turn in turns.items())
    return max(filter(None, found), key=lambda best: round(best.gain, 7), default=None)


def split_further(feature: Slices, groups: Integers, totals: Binary) -> Integers:
    """Halves the largest groups, up to `max_bins`, to give pairs more cuts to choose from."""
    rules = feature.rules
    regular = feature.bins.regular
    order = np.argsort(groups[:regular], kind="stable")
    shares = np.append(0, np.cumsum(feature.shares[order]))
    cells = OrderedCells(feature.tallies[order], totals, np.arange(1, regular))
    allowed = _well_filled(cells, rules) & (cells.event_rows >= rules.min_bin_events)
    edges = np.flatnonzero(np.diff(groups[order], prepend=-1, append=-1))
    inner = np.arange(1, regular)
    while len(inner) and len(edges) <= rules.max_bins:
        after = np.searchsorted(edges, inner, "right")
        start = edges[after - 1]
        end = edges[after]
        smaller = np.minimum(shares[inner] - shares[start], shares[end] - shares[inner]).round(9)
        smaller[~(allowed[start, inner] & allowed[inner, end])] = 0
        if smaller.max() < max(_SMALLEST_HALF, rules.min_bin_share or 0):
            break
        edges = np.union1d(edges, inner[smaller.argmax()])
    finer = groups.copy()
    finer[order] = np.searchsorted(edges, np.arange(regular), "right") - 1
    return finer
