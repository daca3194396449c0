"""The exact search for the best bins: the most evidence, less a charge for what noise could explain.

Evidence and charges are in units of chi-squared, and `noise_guard` scales the charges. At 0 there is nothing
to weigh evidence against, and the search is for the most IV, or the most variance explained.

Boundary i lies before cell i, so a bin is a pair of boundaries (i, j), and a figure for every possible bin is
a square array.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from woe_spark.binning.kinds.kind import EVENT
from woe_spark.findings import Finding
from woe_spark.scans.batch import Flags, Floats, Integers
from woe_spark.scans.evidence import class_rows
from woe_spark.settings import Override

from .kinds import Kind
from .model import feature_finding
from .woe import ratio

_PER_BIN = 3.0
_PER_TREND = {"ascending": 0.0, "descending": 0.0, "peak": 8.0, "valley": 8.0, "none": 8.0}
# With no trend to follow, any bump in the noise could become a bin.
_PER_FREE_BIN = 4.0
# Unless `min_bin_share` is set, a bin under the usual share may stand on overwhelming evidence.
_USUAL_SHARE = 0.05
_SMALLEST_SHARE = 0.005
_PER_SMALL_BIN = 12.0
_PER_LEVEL = 1.25
# Akaike's charge for each class beyond two that a bin has a share of.
_PER_CLASS = 2.0

# The search tries about this many cuts, or one between each two values if those are fewer.
SLICES = 64

# The order in which constraints give way when they cannot all hold, and what each becomes.
_RELAXED = {
    "min_bins": 1,
    "min_rate_gap": 0,
    "min_bin_events": 0,
    "min_bin_share": 0,
    "trend": "none",
    "max_bins": math.inf,
}

_UP, _DOWN = range(2)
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


@dataclass(frozen=True, eq=False)
class OrderedCells:
    """Cells in order, of which the search joins neighbours into bins.

    Attributes:
        tallies: Each cell's tally.
        totals: The totals of the whole table.
        candidates: The inner boundaries that may be cut.
        kept: The boundaries that must be cut.
        sorted_by_rate: Whether the cells are levels lined up by their outcomes, which flatters every cut.
    """

    tallies: Floats
    totals: Kind
    candidates: Integers
    kept: Sequence[int] = ()
    sorted_by_rate: bool = False

    @cached_property
    def rows(self) -> Floats:
        """The weight of each cell, rescaled to a mean weight of 1."""
        return self.totals.sizes(self.tallies)

    @cached_property
    def classes(self) -> Floats:
        """The rescaled weights by class, and then by cell."""
        return self.totals.rescaled(self.totals.class_sums(self.tallies)).T

    @cached_property
    def boundaries(self) -> Integers:
        return np.union1d(self.candidates, [0, *self.kept, len(self.rows)])

    def signed_spans(self, per_cell: Floats) -> Floats:
        """Sums a figure over the cells between each pair of boundaries."""
        running = np.concatenate([[0], np.cumsum(per_cell)])[self.boundaries]
        return running[None, :] - running[:, None]

    def column_spans(self, columns: Floats) -> Floats:
        """Sums each column of a table over the cells between each pair of boundaries."""
        return np.array([self.signed_spans(column) for column in columns.T])

    def spans(self, per_cell: Floats) -> Floats:
        """Sums a count over the cells between each pair of boundaries, without the dust of rounding."""
        return np.maximum(np.round(self.signed_spans(per_cell), 6), 0)

    @property
    def class_spans(self) -> Floats:
        """By class, the rescaled weight of each possible bin."""
        return np.array([self.spans(weights) for weights in self.classes])

    @cached_property
    def evidence_spans(self) -> tuple[Floats, Floats]:
        """By class, each bin's weight and its sum of squared weights, in the class's rows of evidence."""
        units = self.totals.units
        weights = self.totals.class_sums(self.tallies) / units
        squares = self.totals.squares_of(self.tallies)[:, : len(units)] / units**2
        return self.column_spans(weights), self.column_spans(squares)

    @cached_property
    def event_rows(self) -> Floats:
        """The rows of evidence among each bin's events."""
        weights, squares = self.evidence_spans
        return class_rows(weights[EVENT], squares[EVENT])

    @cached_property
    def weight_noise(self) -> Floats | float:
        """How much more than over the table chance moves a bin, for the sampling weights of its own rows.

        If each bin is charged in proportion, a cut costs the design effect of comparing its two sides.
        """
        if not self.totals.is_sampled:
            return 1
        weights, squares = self.evidence_spans
        pooled = np.nan_to_num(ratio(squares.sum(axis=0), weights.sum(axis=0)), nan=1)
        own = np.where(weights > 1e-9, ratio(squares, weights), pooled)
        # The rarer a class, the more of the noise it brings. Its few rows may all be light by chance, though.
        rows = np.array(self.totals.class_weights) / self.totals.units
        by_class = np.average(own, axis=0, weights=1 / rows)
        return np.maximum(pooled, by_class).round(6)

    @property
    def end_noise(self) -> Floats:
        """What the first and the last bin add, by that noise, to the charge for cutting at all."""
        noise = np.broadcast_to(self.weight_noise, (len(self.boundaries),) * 2)
        added = np.zeros(noise.shape)
        added[0, :-1] = noise[0, :-1] - 1
        added[1:, -1] = noise[1:, -1] - 1
        return np.maximum(added, 0)


class Partition(NamedTuple):
    """A way to cut the cells, as positions in `OrderedCells.boundaries`, and what it is worth."""

    gain: float
    boundaries: tuple[int, ...]


# Finds the best partition under the rules, or None if they cannot all hold.
Solver = Callable[[OrderedCells, Override], Partition | None]


def candidate_boundaries(rows: Floats, choose: Callable[[int, int], int], slices: int = SLICES) -> Integers:
    """Returns the inner boundaries worth trying: all of them when few, otherwise one per slice of the rows.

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


def optimal_boundaries(cells: OrderedCells, rules: Override) -> tuple[list[int], list[Finding]]:
    """Returns the inner boundaries of the best bins, and a finding for each constraint that gave way."""
    best, findings = best_feasible(cells, rules, _solve)
    has_given_trend = "trend" in rules.model_fields_set and cells.totals.has_trend
    if has_given_trend and not cells.sorted_by_rate and not best.boundaries:
        free = _solve(cells, rules.model_copy(update={"trend": "auto"}))
        if free and free.boundaries:
            text = f"The {cells.totals.measure} runs against trend = {rules.trend!r}, which leaves one bin."
            findings.append(feature_finding("trend_broken", text))
    return cells.boundaries[list(best.boundaries)].tolist(), findings


def best_feasible(cells: OrderedCells, rules: Override, solve: Solver) -> tuple[Partition, list[Finding]]:
    """Solves under as many of the constraints as can hold, and reports those given up that a user set."""
    best = solve(cells, rules)
    if best is not None:
        return best, []
    given_up = _blocking_constraints(cells, rules, solve)
    best = solve(cells, _relaxed(rules, given_up, cells))
    assert best is not None
    size = f"{len(cells.rows):,} distinct value(s), {cells.rows.sum() / cells.totals.rows:.1%} of the rows"
    if cells.totals.has_events:
        size += f" and {cells.classes[EVENT].sum():,.0f} events"
    others = "the kept cuts and other constraints" if cells.kept else "the other constraints"
    texts = [
        f"{name} = {getattr(rules, name)!r} cannot be met with {others} on {size}. It was not applied."
        for name in given_up
        if name in rules.model_fields_set
    ]
    return best, [feature_finding("constraint_not_met", text) for text in texts]


def _relaxed(rules: Override, names: Sequence[str], cells: OrderedCells) -> Override:
    loosest = _RELAXED | {"max_bins": max(rules.max_bins, len(cells.kept) + 1)}
    return rules.model_copy(update={name: loosest[name] for name in names})


def _blocking_constraints(cells: OrderedCells, rules: Override, solve: Solver) -> list[str]:
    """Finds a set of constraints to give up from which none can be taken back."""
    names = list(_RELAXED)
    for name in reversed(_RELAXED):
        without = [other for other in names if other != name]
        if solve(cells, _relaxed(rules, without, cells)) is not None:
            names = without
    return names


def _solve(cells: OrderedCells, rules: Override) -> Partition | None:
    totals = cells.totals
    found = totals.measure_bins(cells, guarded=bool(rules.noise_guard))
    # Charges are per row, which keeps the gains near 1 like those of IV.
    unit = rules.noise_guard / totals.rows
    gains = found.gains - unit * _bin_charges(cells, found.rows, rules) * found.noise
    # The best of many candidates looks better than it is, which matters most for the first cut.
    first_cut = 1 + (0 if cells.sorted_by_rate else math.log(max(len(cells.boundaries) - 2, 1)))
    gains -= unit * first_cut * cells.end_noise
    gains[~allowed_bins(cells, found.rows, found.events, rules)] = -np.inf
    search = Search(gains, found.rates, rules.max_bins, rules.min_rate_gap / totals.rate_unit)

    bins = np.arange(1, rules.max_bins + 1)
    charges = np.where(bins < rules.min_bins, np.inf, unit * first_cut * (bins > 1))
    free_charges = charges + unit * _PER_FREE_BIN * np.maximum(bins - 2, 0)

    def best_with(trend: str) -> Partition | None:
        return search.best(trend, free_charges if trend == "none" else charges)

    if cells.sorted_by_rate:
        return best_with("ascending")
    if not totals.has_trend:
        return best_with("none")
    if rules.trend != "auto":
        return best_with(rules.trend)
    shaped = [(best_with(trend), charge) for trend, charge in _PER_TREND.items()]
    scored = [(round(best.gain - unit * charge, 12), best) for best, charge in shaped if best is not None]
    return max(scored, key=lambda pair: pair[0])[1] if scored else None


def _bin_charges(cells: OrderedCells, rows: Floats, rules: Override) -> Floats:
    further_classes = max(len(cells.totals.class_weights) - 2, 0)
    charges = np.full(rows.shape, _PER_BIN + _PER_CLASS * further_classes)
    if rules.min_bin_share is None:
        charges += _PER_SMALL_BIN * (rows < _USUAL_SHARE * cells.totals.rows)
    if cells.sorted_by_rate:
        # What it takes to say which levels are in the bin: about what sorting pure noise gains.
        levels = np.maximum(cells.spans(np.ones(len(cells.rows))), 1)
        charges += _PER_LEVEL * levels * np.log(len(cells.rows) / levels)
    return charges


def allowed_bins(cells: OrderedCells, rows: Floats, events: Floats | float, rules: Override) -> Flags:
    """Marks the bins that are large enough and that hold no kept cut."""
    share = _SMALLEST_SHARE if rules.min_bin_share is None else rules.min_bin_share
    kept_before = np.searchsorted(sorted(cells.kept), cells.boundaries, "left")
    kept_up_to = np.searchsorted(sorted(cells.kept), cells.boundaries, "right")
    return (
        (rows > 0)
        & (rows >= share * cells.totals.rows - 1e-6)
        & (events >= rules.min_bin_events - 1e-6)
        & (kept_before[None, :] <= kept_up_to[:, None])
    )


class Search:
    """Finds the best partitions by dynamic programming.

    `gains[i, j]` is the worth of bin (i, j), or -inf if it is barred, and `rates[i, j]` is its event rate. A
    state is the shape so far, the number of bins and the last bin. Sorting the bins that end at a boundary by
    rate makes each step a running maximum, and the whole search takes O(bins x cells^2) array work.
    """

    def __init__(self, gains: Floats, rates: Floats, max_bins: int, min_gap: float) -> None:
        self._rates = np.nan_to_num(rates)
        self._gap = min_gap - _ROUNDING
        self._end = len(gains) - 1
        # best[shape, bins - 1, i, j]
        self._best = np.full((len(SHAPES), min(max_bins, self._end), *gains.shape), -np.inf)
        self._best[:, 0, 0] = gains[0]
        for boundary in range(1, self._end):
            self._extend(boundary, gains[boundary, boundary + 1 :])

    def _extend(self, i: int, gains: Floats) -> None:
        """Fills in every state whose last bin starts at boundary i."""
        order = np.argsort(self._rates[:i, i])
        before = self._rates[order, i]
        after = self._rates[i, i + 1 :]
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
        """Returns the best partition with a trend, charging `charges[k - 1]` for k bins. Fewer win a tie."""
        shapes = [SHAPES.index(shape) for shape in _ENDINGS.get(trend, [trend])]
        finished = self._best[shapes, :, :, self._end]
        gains = finished.max(axis=(0, 2)) - charges[: finished.shape[1]]
        if gains.max() == -np.inf:
            return None
        extra = int(np.argmax(gains >= gains.max() - _ROUNDING))
        shape, start = np.unravel_index(finished[:, extra].argmax(), finished[:, extra].shape)
        return Partition(float(gains[extra]), self._trace(SHAPES[shapes[shape]], extra, int(start)))

    def _trace(self, shape: str, earlier_bins: int, i: int) -> tuple[int, ...]:
        boundaries = []
        j = self._end
        for bins in range(earlier_bins - 1, -1, -1):
            boundaries.append(i)
            before = self._rates[:i, i]
            rate = self._rates[i, j]
            allowed = {_UP: before <= rate - self._gap, _DOWN: before >= rate + self._gap}
            options = [
                (np.where(allowed[direction], self._best[SHAPES.index(source), bins, :i, i], -np.inf), source)
                for source, direction in _STEPS[shape]
            ]
            gains, shape = max(options, key=lambda option: option[0].max())
            j = i
            i = int(gains.argmax())
        return tuple(reversed(boundaries))
