"""A table's totals for a continuous or a multiclass target, as `woe.Totals` has them for two classes."""

import math
from dataclasses import dataclass, field

import numpy as np

from woe_spark.scans.arrays import Floats

from .counting.layouts import AmountLayout, ClassLayout
from .woe import Totals, Weighted, ratio


@dataclass(frozen=True)
class ClassTotals(Weighted):
    layout: ClassLayout
    by_class: tuple[float, ...]
    rows: int
    squares: tuple[float, ...] | None = field(default=None, compare=False)

    @property
    def class_weights(self) -> tuple[float, ...]:
        return self.by_class

    def against_rest(self, position: int) -> Totals:
        rest = math.fsum(weight for other, weight in enumerate(self.by_class) if other != position)
        return Totals(rest, self.by_class[position], self.rows)

    def profiles(self, tallies: Floats) -> Floats:
        return ratio(self.sums_of(tallies), self.weights(tallies)[:, None])


@dataclass(frozen=True)
class AmountTotals(Weighted):
    layout: AmountLayout
    # The weight, and the weighted sums of (amount - centre) and of its square.
    sums: tuple[float, ...]
    rows: int
    # The sum of squared weights, as a tuple of one.
    squares: tuple[float, ...] | None = field(default=None, compare=False)

    @property
    def class_weights(self) -> tuple[float, ...]:
        return self.sums[:1]

    @property
    def mean(self) -> float:
        return self.layout.centre + self.sums[1] / self.weight

    @property
    def variance(self) -> float:
        return max(self.sums[2] / self.weight - (self.sums[1] / self.weight) ** 2, 0.0)

    @property
    def is_fraction(self) -> bool:
        return 0 <= self.layout.lowest <= self.layout.highest <= 1

    @property
    def worth(self) -> float:
        return float(self.worths[0])

    def sums_of(self, tallies: Floats) -> Floats:
        return tallies[:, 1:4]

    def weights(self, tallies: Floats) -> Floats:
        return tallies[:, 1]

    def sizes(self, tallies: Floats) -> Floats:
        return self.rescaled(tallies[:, 1])

    def standardised(self, tallies: Floats) -> tuple[Floats, Floats]:
        """Each tally's sum of z and of its square, where z has mean 0 and variance 1, in rescaled rows."""
        weight, total, squares = self.sums_of(tallies).T / self.mean_weight
        offset = self.sums[1] / self.weight
        moved = total - offset * weight
        return moved / math.sqrt(self.variance), (squares - offset * (total + moved)) / self.variance

    def squared_spreads(self, squares: Floats, means: Floats | float) -> Floats:
        """The sum of (weight x distance from the mean) squared, from the columns of `squares_of`."""
        weight, total, second = squares
        offset = means - self.layout.centre
        return np.maximum(second - offset * (2 * total - offset * weight), 0)

    def mean_errors(self, tallies: Floats) -> Floats:
        """The linearised standard error of each tally's mean; NaN for fewer than two rows."""
        rows = tallies[:, 0]
        spreads = self.squared_spreads(self.squares_of(tallies).T, self.moments(tallies)[0])
        return ratio(np.sqrt(spreads * ratio(rows, np.maximum(rows - 1, 0))), self.weights(tallies))

    def profiles(self, tallies: Floats) -> Floats:
        return ratio(self.standardised(tallies)[0] * self.mean_weight, tallies[:, 1])[:, None]

    def moments(self, tallies: Floats) -> tuple[Floats, Floats]:
        """Each tally's mean and variance; NaN where it is empty."""
        weight, total, squares = self.sums_of(tallies).T
        offset = ratio(total, weight)
        mean = np.clip(self.layout.centre + offset, self.layout.lowest, self.layout.highest)
        return mean, np.maximum(ratio(squares, weight) - offset**2, 0)


AnyTotals = Totals | ClassTotals | AmountTotals


def two_class_totals(totals: AnyTotals) -> Totals:
    """For code that other kinds of target never reach."""
    assert isinstance(totals, Totals)
    return totals
