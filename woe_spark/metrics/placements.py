"""DeLong's placements: the share of the other class that a row is rightly ranked against. Ties count half."""

import math
from collections.abc import Sequence

import numpy as np

from woe_spark.results import Figure, Undefined
from woe_spark.scans.arrays import Floats

from .ranking import MeanSums

ONE_CLASS = Undefined("only one class occurs")


def placements(weights: Floats, safer: Floats, total: Floats) -> Floats:
    """Those of a non-event and of an event at each distinct score, the safest first.

    Each argument has a row for non-events and one for events. `safer` is the weight before these scores.
    """
    shares = (safer[:, None] + np.cumsum(weights, axis=1) - weights / 2) / total[:, None]
    return np.array([1 - shares[1], shares[0]])


def placement_error(sides: Sequence[MeanSums], rows: Sequence[float]) -> Figure:
    """DeLong's standard error, from the placements and the number of rows of each class."""
    if min(rows) <= 1:
        return Undefined("it takes more than one row of each class")
    if not all(side.by_square.weight for side in sides):
        return Undefined("the weights are too small to square")
    return math.sqrt(sum(map(MeanSums.variance, sides, rows)))


def weighted_auc(weights: Floats, squares: Floats, rows: Sequence[float]) -> tuple[Figure, Figure]:
    """The AUC and its standard error. Each argument has an entry for non-events and one for events.

    The weights and their squares are summed at each distinct score, the riskiest first.
    """
    if not weights.any(axis=1).all():
        return ONE_CLASS, ONE_CLASS
    placed = placements(weights[:, ::-1], np.zeros(2), weights.sum(axis=1))[:, ::-1]
    sides = list(map(MeanSums.of, placed, weights, squares))
    return min(sides[1].mean, 1.0), placement_error(sides, rows)
