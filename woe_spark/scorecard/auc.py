"""The AUC and DeLong's standard error, from sums that add. Runs on executors.

A row's placement is the share of the other class that it is rightly ranked against, ties counting half. The
AUC is the mean placement of either class, and its variance is the sum of the variances of those two means.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from woe_spark.results import Figure, Undefined
from woe_spark.scans.batch import Floats

ONE_CLASS = Undefined("only one class occurs")


@dataclass(frozen=True)
class Moments:
    """Some values' weight, weighted sum and squared deviations, which add without cancellation (Chan)."""

    weight: float = 0
    total: float = 0
    spread: float = 0

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Moments":
        weight = float(weights.sum())
        if not weight:
            return cls()
        total = float(weights @ values)
        return cls(weight, total, float(weights @ (values - total / weight) ** 2))

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        between = (self.mean - other.mean) ** 2 * self.weight * (other.weight / weight)
        return Moments(weight, self.total + other.total, self.spread + other.spread + between)

    @property
    def mean(self) -> float:
        return self.total / self.weight


@dataclass(frozen=True)
class MeanSums:
    """What a weighted mean and its linearised variance need."""

    by_weight: Moments = Moments()
    by_square: Moments = Moments()

    @classmethod
    def of(cls, values: Floats, weights: Floats, squares: Floats) -> "MeanSums":
        return cls(Moments.of(values, weights), Moments.of(values, squares))

    def __add__(self, other: "MeanSums") -> "MeanSums":
        return MeanSums(self.by_weight + other.by_weight, self.by_square + other.by_square)

    @property
    def weight(self) -> float:
        return self.by_weight.weight

    @property
    def mean(self) -> float:
        return self.by_weight.mean

    @property
    def squared_spread(self) -> float:
        """The sum of the squares of weight times distance from the mean."""
        squares = self.by_square
        return squares.spread + squares.weight * (squares.mean - self.mean) ** 2

    def variance(self, rows: float) -> float:
        """Returns the variance of the mean, which must be of more than one row."""
        return self.squared_spread / self.weight**2 * rows / (rows - 1)


def placements(weights: Floats, riskier: Floats, totals: Floats) -> Floats:
    """Returns the placement of a non-event and of an event at each of some scores, the riskiest first.

    Each argument has a row for the non-events and one for the events: their weight at each of these scores,
    in a single column at all riskier ones, and in a single column at all scores.
    """
    non_events, events = _riskier_weights(weights, riskier) / np.where(totals > 0, totals, 1)
    return np.array([events, 1 - non_events])


def _riskier_weights(weights: Floats, riskier: Floats) -> Floats:
    return riskier + np.cumsum(weights, axis=1) - weights / 2


@dataclass(frozen=True)
class PlacementSums:
    """The sums of each class's placements, or of the differences between its placements by two scores."""

    non_events: MeanSums = MeanSums()
    events: MeanSums = MeanSums()

    @classmethod
    def of(cls, placed: Floats, weights: Floats, squares: Floats) -> "PlacementSums":
        return cls(*map(MeanSums.of, placed, weights, squares))

    def standard_error(self, rows: Sequence[float]) -> Figure:
        """Returns DeLong's standard error, given the number of rows of each class."""
        classes = (self.non_events, self.events)
        if min(rows) <= 1:
            return Undefined("it takes more than one row of each class")
        if not all(one.by_square.weight for one in classes):
            return Undefined("the weights are too small to square")
        return math.sqrt(sum(map(MeanSums.variance, classes, rows)))


@dataclass(frozen=True)
class AucSums:
    """What some scores add to the AUC of all scores, and to its error."""

    placements: PlacementSums = PlacementSums()
    # The weight of the pairs of an event and a non-event that are in the right order. Unlike shares, counts
    # add exactly, so the AUC does not depend on the partitioning.
    ordered_pairs: float = 0

    @classmethod
    def of(cls, weights: Floats, squares: Floats, riskier: Floats, totals: Floats) -> "AucSums":
        """Takes the arguments of `placements`, and the squared weights at each score."""
        placed = placements(weights, riskier, totals)
        ordered_pairs = float(weights[0] @ _riskier_weights(weights[1:], riskier[1:])[0])
        return cls(PlacementSums.of(placed, weights, squares), ordered_pairs)

    @property
    def class_weights(self) -> tuple[float, float]:
        return self.placements.non_events.weight, self.placements.events.weight

    @property
    def auc(self) -> Figure:
        pairs = math.prod(self.class_weights)
        return min(self.ordered_pairs / pairs, 1.0) if pairs else ONE_CLASS

    def standard_error(self, rows: Sequence[float]) -> Figure:
        """Returns the error of the AUC, given the number of rows of each class."""
        return ONE_CLASS if isinstance(self.auc, Undefined) else self.placements.standard_error(rows)


def auc_with_error(weights: Floats, squares: Floats, rows: Sequence[float]) -> tuple[Figure, Figure]:
    """Returns the AUC and its standard error, from each class's sums at all scores, the riskiest first."""
    sums = AucSums.of(weights, squares, np.zeros((2, 1)), weights.sum(axis=1, keepdims=True))
    return sums.auc, sums.standard_error(rows)
