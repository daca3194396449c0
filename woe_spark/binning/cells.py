"""Ordered cells to be joined into bins, and what each possible bin is worth, for each kind of target."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from woe_spark.scans.arrays import Floats, Integers
from woe_spark.scans.evidence import class_rows

from .totals import AmountTotals, AnyTotals, ClassTotals
from .woe import Totals, Weighted, information, ratio, weight_of_evidence


class Measured(NamedTuple):
    """For the bin between each pair of boundaries."""

    rows: Floats
    # Chi-squared per row when guarding against noise, and otherwise the plain aim of the search.
    gains: Floats
    # What a trend is of.
    rates: Floats
    events: Floats | float = 0
    # How much more than usual chance can add to the gain.
    noise: Floats | float = 1


_Totals = TypeVar("_Totals", bound=Weighted)


@dataclass(frozen=True, eq=False)
class OrderedCells(ABC, Generic[_Totals]):
    tallies: Floats
    totals: _Totals
    candidates: Integers
    kept: Sequence[int] = ()
    # Levels lined up by their own outcomes, which flatters every split between them.
    sorted_by_rate: bool = False

    measure: ClassVar[str] = "event rate"
    has_trend: ClassVar[bool] = True

    @cached_property
    def rows(self) -> Floats:
        """Of each cell, with weights rescaled to a mean of 1."""
        return self.totals.sizes(self.tallies)

    @abstractmethod
    def measured(self, guarded: bool) -> Measured: ...

    @property
    def freedom(self) -> int:
        """The numbers that each bin estimates."""
        return 1

    @property
    def rate_unit(self) -> float:
        """A measured rate of 1, in the target's units."""
        return 1

    @cached_property
    def boundaries(self) -> Integers:
        return np.union1d(self.candidates, [0, *self.kept, len(self.rows)])

    def signed_spans(self, per_cell: Floats) -> Floats:
        """The sum over the cells between each pair of boundaries."""
        running = np.concatenate([[0], np.cumsum(per_cell)])[self.boundaries]
        return running[None, :] - running[:, None]

    def each_spans(self, columns: Floats) -> Floats:
        """The same for each column."""
        return np.array([self.signed_spans(column) for column in columns.T])

    def spans(self, per_cell: Floats) -> Floats:
        """The same for counts, without the dust of rounding."""
        return np.maximum(np.round(self.signed_spans(per_cell), 6), 0)

    @cached_property
    def _evidence_spans(self) -> tuple[Floats, Floats]:
        """By class, each bin's weight and its sum of squared weights, in the class's rows of evidence."""
        units = self.totals.units
        weights = self.totals.sums_of(self.tallies)[:, : len(units)] / units
        squares = self.totals.squares_of(self.tallies)[:, : len(units)] / units**2
        return self.each_spans(weights), self.each_spans(squares)

    @cached_property
    def weight_noise(self) -> Floats | float:
        """How much more than over the table chance moves a bin, for the sampling weights of its own rows.

        If each bin is charged in proportion, a cut costs the design effect of comparing its two sides.
        """
        if not self.totals.is_sampled:
            return 1
        weights, squares = self._evidence_spans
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


AnyCells = OrderedCells[Any]


class Cells(OrderedCells[Totals]):
    """Of two classes."""

    @cached_property
    def classes(self) -> Floats:
        """The non-events, and the events, of each cell."""
        return self.totals.rescaled(self.totals.sums_of(self.tallies)).T

    @cached_property
    def event_rows(self) -> Floats:
        """The rows of evidence among each bin's events."""
        weights, squares = self._evidence_spans
        return class_rows(weights[1], squares[1])

    def measured(self, guarded: bool) -> Measured:
        (non_events, events), totals = map(self.spans, self.classes), self.totals
        if guarded:
            gains = (
                _evidence(np.array([non_events * totals.worths[0], events * totals.worths[1]])) / totals.rows
            )
        else:
            gains = _information(non_events, events, totals)
        rows = non_events + events
        return Measured(rows, gains, ratio(events, rows), self.event_rows, self.weight_noise)


class ClassCells(OrderedCells[ClassTotals]):
    """Of several classes. Unguarded, the search is for the largest sum of their IVs against the rest."""

    has_trend = False

    @property
    def freedom(self) -> int:
        return len(self.totals.by_class) - 1

    def measured(self, guarded: bool) -> Measured:
        totals = self.totals
        by_class = np.array([self.spans(one) for one in totals.rescaled(totals.sums_of(self.tallies)).T])
        rows = by_class.sum(axis=0)
        if guarded:
            gains = _evidence(by_class * totals.worths[:, None, None]) / totals.rows
        else:
            ivs = [_information(rows - own, own, totals.against_rest(k)) for k, own in enumerate(by_class)]
            gains = np.sum(ivs, axis=0)
        return Measured(rows, gains, np.zeros(rows.shape), noise=self.weight_noise)


class AmountCells(OrderedCells[AmountTotals]):
    """Of a continuous target. The gain is the share of its variance that a bin explains."""

    measure = "mean"

    @property
    def rate_unit(self) -> float:
        return math.sqrt(self.totals.variance)

    def measured(self, guarded: bool) -> Measured:
        totals, rows = self.totals, self.spans(self.rows)
        sums, squares = map(self.signed_spans, totals.standardised(self.tallies))
        means = np.nan_to_num(ratio(sums, rows))
        gains = sums * means / totals.rows
        # A few extreme amounts move a mean by chance, and they show in that bin's own variance.
        variances = np.nan_to_num(ratio(squares, rows)) - means**2
        if guarded and totals.is_sampled:
            linearised = self._linearised(means)
            # It is 1 unless the weights follow the amounts, as when zeros are undersampled.
            usual = round(linearised[0, -1] / variances[0, -1], 9) if variances[0, -1] > 1e-9 else 1
            gains = gains * totals.worth / usual
            variances = linearised / usual
        return Measured(rows, gains, means, noise=np.maximum(variances, self.weight_noise))

    def _linearised(self, means: Floats) -> Floats:
        """The variance of each bin's standardised mean, times its rows of evidence."""
        totals = self.totals
        squares = self.each_spans(totals.squares_of(self.tallies))
        spreads = totals.squared_spreads(squares, totals.mean + means * self.rate_unit) / totals.variance
        return np.nan_to_num(ratio(spreads, self._evidence_spans[0][0] * totals.units[0] ** 2))


def cells_of(
    tallies: Floats,
    totals: AnyTotals,
    candidates: Integers,
    kept: Sequence[int] = (),
    sorted_by_rate: bool = False,
) -> AnyCells:
    if isinstance(totals, AmountTotals):
        return AmountCells(tallies, totals, candidates, kept, sorted_by_rate)
    if isinstance(totals, ClassTotals):
        return ClassCells(tallies, totals, candidates, kept, sorted_by_rate)
    return Cells(tallies, totals, candidates, kept, sorted_by_rate)


def _evidence(by_class: Floats) -> Floats:
    """Twice a bin's log-likelihood. IV would overrate chance differences among the safest rows."""
    rows = np.maximum(by_class.sum(axis=0), 1e-300)
    return 2 * (by_class * np.log(np.maximum(by_class / rows, 1e-300))).sum(axis=0)


def _information(non_events: Floats, events: Floats, totals: Totals) -> Floats:
    totals = totals.in_rows
    return information(non_events, events, weight_of_evidence(non_events, events, totals), totals)
