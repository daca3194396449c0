"""Weight of Evidence and the figures that follow from counts per bin."""

import math
from dataclasses import dataclass, field

import numpy as np

from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import unit_weights

# The SAS rule for a bin with one class, and the stand-in for an empty count in PSI.
HALF_ROW = 0.5

_STRENGTHS = ((0.02, "useless"), (0.1, "weak"), (0.3, "medium"), (0.5, "strong"))


class Weighted:
    """What binning asks of a table's totals, whatever the kind of target. A tally's first column is rows."""

    rows: int
    # The sum of squared weights in each class, which a saved model does without.
    squares: tuple[float, ...] | None

    @property
    def class_weights(self) -> tuple[float, ...]:
        raise NotImplementedError

    @property
    def weight(self) -> float:
        return math.fsum(self.class_weights)

    @property
    def is_sampled(self) -> bool:
        """Whether some row is known to weigh more or less than one."""
        return self.squares is not None and tuple(self.squares) != self.class_weights

    @property
    def units(self) -> Floats:
        """The weight that is worth one row of evidence in each class, by Kish's effective sample size."""
        if self.squares is None:
            return np.full(len(self.class_weights), self.mean_weight)
        return ratio(np.array(self.squares), np.array(self.class_weights))

    @property
    def worths(self) -> Floats:
        """The rows of evidence behind a rescaled row of each class.

        Weighting a class up or down then makes chance differences no more and no less convincing.
        """
        return np.array([float(f"{one:.9g}") for one in self.mean_weight / self.units])

    def sums_of(self, tallies: Floats) -> Floats:
        """Without the rows, and without the sums of squared weights."""
        return tallies[:, 1 : 1 + len(self.class_weights)]

    def squares_of(self, tallies: Floats) -> Floats:
        """The same sums with each weight squared. Tallies that lack them are taken to be like the table."""
        sums = self.sums_of(tallies)
        counted = tallies[:, 1 + sums.shape[1] :]
        return counted if counted.shape[1] else sums * self.units

    @property
    def mean_weight(self) -> float:
        return self.weight / self.rows

    def rescaled(self, sums: Floats) -> Floats:
        """Sums of weights as if the mean weight were 1. Rounding keeps a common factor from tipping a tie."""
        return np.round(sums / self.mean_weight, 6)

    def weights(self, tallies: Floats) -> Floats:
        return self.sums_of(tallies).sum(axis=1)

    def sizes(self, tallies: Floats) -> Floats:
        """Each tally's weight, rescaled."""
        return self.rescaled(self.sums_of(tallies)).sum(axis=1)

    def profiles(self, tallies: Floats) -> Floats:
        """For each tally, a row of the figures by which bins are alike; NaN where it is empty."""
        return ratio(self.sums_of(tallies)[:, 1:], self.weights(tallies)[:, None])


@dataclass(frozen=True)
class Totals(Weighted):
    """A table's weighted non-events and events, and the rows they come from."""

    non_events: float
    events: float
    rows: int
    squares: tuple[float, ...] | None = field(default=None, compare=False)

    @property
    def class_weights(self) -> tuple[float, ...]:
        return self.non_events, self.events

    @property
    def in_rows(self) -> "Totals":
        non_events, events = self.rescaled(np.array([self.non_events, self.events])).tolist()
        return Totals(non_events, events, self.rows)


def _padded(non_events: Floats, events: Floats, totals: Totals) -> tuple[Floats, Floats]:
    padding = np.where((non_events == 0) | (events == 0), HALF_ROW * totals.mean_weight, 0.0)
    return non_events + padding, events + padding


def weight_of_evidence(non_events: Floats, events: Floats, totals: Totals, shrinkage: float = 0) -> Floats:
    """ln(share of non-events / share of events), times n / (n + shrinkage) for a bin of n rows.

    A bin with one class gets half a row more of each. Where that would point against its only class, and
    in an empty bin, the WOE is 0.
    """
    padded_non_events, padded_events = _padded(non_events, events, totals)
    woe = np.log((padded_non_events / totals.non_events) / (padded_events / totals.events))
    woe = np.where(((events == 0) & (woe < 0)) | ((non_events == 0) & (woe > 0)), 0.0, woe)
    if shrinkage:
        size = (non_events + events) / totals.mean_weight
        woe = woe * size / (size + shrinkage)
    return woe


def information(non_events: Floats, events: Floats, woe: Floats, totals: Totals) -> Floats:
    """Each bin's part of the IV, from WOE of the default sign."""
    return (non_events / totals.non_events - events / totals.events) * woe + 0.0


def woe_error(weights: Floats, squares: Floats) -> Floats:
    """Each bin's linearised standard error, which is sqrt(1/n - 1/N + 1/e - 1/E) without sampling weights.

    The arguments are by class and then by bin. An empty bin has NaN.
    """
    units = unit_weights(weights, squares)
    padded = weights + HALF_ROW * units * (weights == 0).any(axis=0)
    total = weights.sum(axis=1, keepdims=True)
    variance = units / padded - (2 * units - squares.sum(axis=1, keepdims=True) / total) / total
    return np.where(weights.any(axis=0), np.sqrt(np.maximum(variance, 0).sum(axis=0)), np.nan)


def ratio(above: Floats, below: Floats | float) -> Floats:
    """NaN where undefined."""
    return above / np.where(np.asarray(below) == 0, np.nan, below)


def gini_and_ks(non_events: Floats, events: Floats) -> tuple[float, float]:
    """For groups of tied rows in order, riskiest first."""
    non_event_share, event_share = non_events / non_events.sum(), events / events.sum()
    auc = non_event_share @ (np.cumsum(event_share) - event_share / 2)
    return float(2 * auc - 1), float(np.abs(np.cumsum(event_share - non_event_share)).max())


def strength(iv: float) -> str:
    return next((name for below, name in _STRENGTHS if iv < below), "very strong")


def trend_of(rates: Floats) -> str:
    """The shape of event rates along ordered bins. Empty bins (NaN) and ties are passed over."""
    steps = np.diff(rates[~np.isnan(rates)])
    directions = np.sign(steps[np.abs(steps) > 1e-12]).tolist()
    turns = tuple(way for i, way in enumerate(directions) if i == 0 or way != directions[i - 1])
    shapes = {(): "flat", (1,): "ascending", (-1,): "descending", (1, -1): "peak", (-1, 1): "valley"}
    return shapes.get(turns, "none")
