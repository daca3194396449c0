"""All that the figures need from a range of ordered scores, small and able to add. Runs on executors.

Scores are handled as risks: the score itself, or its negative where higher is safer.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from woe_spark.scans.arrays import Floats, Integers

CURVE_STEPS = 100
# Sums of fractional weights differ in their last digits from one partitioning to the next. Shares this close
# count as equal, so that those digits never decide a band's edge or a tie between thresholds.
ROUNDING = 1e-10
# Log loss treats 0 and 1 as this far from certain, as scikit-learn does.
_LEAST_PROBABILITY = np.finfo(np.float64).eps


class ClassWeights(NamedTuple):
    events: float
    non_events: float


@dataclass(frozen=True)
class Criteria:
    """What to look for along the scores."""

    higher_is_safer: bool
    probabilities: bool
    bands: int
    beta: float
    costs: tuple[float, float] | None  # of a false positive and of a false negative
    threshold: float | None

    @property
    def sign(self) -> int:
        """Turns a score into a risk, and back."""
        return -1 if self.higher_is_safer else 1

    def event_probability(self, risk: Floats) -> Floats:
        if not self.probabilities:
            return np.zeros_like(risk)
        return 1 + risk if self.higher_is_safer else risk


class Curve(NamedTuple):
    """Points in order of falling risk, each with the weight of the rows at least that risky."""

    risk: Floats
    events: Floats
    non_events: Floats
    expected_events: Floats
    # With each weight squared.
    event_squares: Floats
    non_event_squares: Floats

    def take(self, points: Integers) -> "Curve":
        return Curve(*(values[points] for values in self))

    def joined(self, other: "Curve") -> "Curve":
        both = Curve(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))
        return both.take(np.argsort(-both.risk))

    def reaching(self, risk: float) -> int:
        """How many points are at least that risky."""
        return int(np.count_nonzero(self.risk >= risk))

    def band_ends(self, totals: ClassWeights, bands: int) -> Integers:
        """The last point of each band. Ties stay together, so there may be fewer bands than asked for."""
        flagged = self.events + self.non_events
        ends = _steps(flagged, sum(totals), bands)
        # Rows too light to move the sum join the band before them.
        return np.append(ends[:-1][flagged[ends[:-1]] < sum(totals)], ends[-1])

    def outline(self, totals: ClassWeights) -> Integers:
        """Enough points to draw the curve within 1 / CURVE_STEPS of either class."""
        by_class = [
            _steps(self.events, totals.events, CURVE_STEPS),
            _steps(self.non_events, totals.non_events, CURVE_STEPS),
        ]
        return np.unique(np.concatenate([[0], *by_class]))

    def merits(self, totals: ClassWeights, rules: Criteria) -> dict[str, Floats]:
        """How good each point is as a threshold, by each criterion. Higher is better."""
        if not all(totals):
            return {}
        tp, fp, (events, non_events) = self.events, self.non_events, totals
        flagged, rows, lead = tp + fp, events + non_events, tp * non_events - fp * events
        youden = lead / (events * non_events)
        merits = {
            "f": (1 + rules.beta**2) * tp / (rules.beta**2 * events + flagged),
            "kappa": 2 * lead / (flagged * non_events + (rows - flagged) * events),
            "youden": youden,
            "ks": np.abs(youden),
        }
        if rules.costs:
            per_fp, per_fn = rules.costs
            merits["cost"] = (per_fn * tp - per_fp * fp) / min(per_fn * events, per_fp * non_events)
        return merits

    def thinned(self, totals: ClassWeights, rules: Criteria) -> "Curve":
        """Only the points that some figure may rest on.

        A point that matters to the whole curve matters to any part that holds it, so ranges can be thinned
        apart, joined and thinned again.
        """
        ends = self.band_ends(totals, rules.bands)
        chosen = [best(merit) for merit in self.merits(totals, rules).values()]
        if rules.threshold is not None:
            chosen.append(self.reaching(rules.sign * rules.threshold) - 1)
        points = np.concatenate([self.outline(totals), ends, ends + 1, np.array(chosen, np.int64)])
        return self.take(np.unique(points.clip(0, len(self.risk) - 1)))


def best(merit: Floats) -> int:
    """The point of highest merit. Of equals, the one that flags the fewest rows."""
    return int(np.argmax(merit.round(12)))


def _steps(cumulative: Floats, total: float, steps: int) -> Integers:
    """The first point to reach each of `steps` equal parts of `total`, ending with the last point."""
    marks = (np.arange(1, steps) / steps - ROUNDING) * total
    last = len(cumulative) - 1
    return np.unique(np.append(np.searchsorted(cumulative, marks).clip(max=last), last))


@dataclass(frozen=True)
class Moments:
    """Some values' weight, weighted sum and squared deviations, which add without cancellation (Chan)."""

    weight: float
    total: float
    spread: float

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Moments":
        weight, total = float(weights.sum()), float(weights @ values)
        return cls(weight, total, float(weights @ (values - total / weight) ** 2) if weight else 0.0)

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        gap = self.total / self.weight - other.total / other.weight
        between = gap**2 * self.weight * other.weight / weight
        return Moments(weight, self.total + other.total, self.spread + other.spread + between)


@dataclass(frozen=True)
class MeanSums:
    """What a weighted mean and its linearised variance need."""

    by_weight: Moments = Moments(0, 0, 0)
    by_square: Moments = Moments(0, 0, 0)

    @classmethod
    def of(cls, values: Floats, weights: Floats, squares: Floats) -> "MeanSums":
        return cls(Moments.of(values, weights), Moments.of(values, squares))

    def __add__(self, other: "MeanSums") -> "MeanSums":
        return MeanSums(self.by_weight + other.by_weight, self.by_square + other.by_square)

    def __neg__(self) -> "MeanSums":
        return self.times(-1)

    def times(self, factor: float) -> "MeanSums":
        """The sums of the values multiplied by `factor`."""
        both = self.by_weight, self.by_square
        return MeanSums(*(Moments(one.weight, one.total * factor, one.spread * factor**2) for one in both))

    @property
    def weight(self) -> float:
        return self.by_weight.weight

    @property
    def mean(self) -> float:
        return self.by_weight.total / self.weight

    @property
    def squared_spread(self) -> float:
        """The sum of (weight x distance from the mean) squared."""
        squares = self.by_square
        return squares.spread + squares.weight * (squares.total / squares.weight - self.mean) ** 2

    def variance(self, rows: float) -> float:
        """Of the mean, which must be of more than one row."""
        return self.squared_spread / self.weight**2 * rows / (rows - 1)


@dataclass(frozen=True)
class RankSums:
    totals: ClassWeights  # of the whole segment, not only of the range
    curve: Curve
    # DeLong's placements: the weight of the other class that each row is rightly ranked against.
    # Unlike shares, counts add exactly, so the AUC does not depend on the partitioning.
    event_placements: MeanSums
    non_event_placements: MeanSums
    precision_sum: float
    log_loss_sum: float
    brier_sum: float

    @classmethod
    def of(
        cls,
        risk: Floats,
        events: Floats,
        non_events: Floats,
        squares: Floats,
        riskier: Floats,
        totals: ClassWeights,
        rules: Criteria,
    ) -> "RankSums":
        """Sums up distinct, falling risks. `riskier` is where the curve stands as the range begins.

        `squares` has the squared weights of the events, and those of the non-events.
        """
        probability = rules.event_probability(risk)
        curve = Curve(
            risk,
            _running(events, riskier[0], totals.events),
            _running(non_events, riskier[1], totals.non_events),
            riskier[2] + np.cumsum((events + non_events) * probability),
            *(riskier[3:, None] + np.cumsum(squares, axis=1)),
        )
        safer_non_events = totals.non_events - curve.non_events + non_events / 2
        return cls(
            totals,
            curve.thinned(totals, rules),
            MeanSums.of(safer_non_events, events, squares[0]),
            MeanSums.of(curve.events - events / 2, non_events, squares[1]),
            float(events @ (curve.events / (curve.events + curve.non_events))),
            float(events @ _surprise(probability) + non_events @ _surprise(1 - probability)),
            float(events @ (1 - probability) ** 2 + non_events @ probability**2),
        )

    def joined(self, other: "RankSums", rules: Criteria) -> "RankSums":
        return RankSums(
            self.totals,
            self.curve.joined(other.curve).thinned(self.totals, rules),
            self.event_placements + other.event_placements,
            self.non_event_placements + other.non_event_placements,
            self.precision_sum + other.precision_sum,
            self.log_loss_sum + other.log_loss_sum,
            self.brier_sum + other.brier_sum,
        )


def _running(weights: Floats, start: float, total: float) -> Floats:
    """A running sum that ends on `total` exactly, so that a class with nothing left has 0 left."""
    running = start + np.cumsum(weights)
    return np.where(total - running < min(ROUNDING * total, 0.5), total, running)


def _surprise(probability: Floats) -> Floats:
    return -np.log(probability.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
