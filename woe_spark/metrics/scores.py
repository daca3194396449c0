"""Every figure that follows from the order and size of scores. To add one, add a method with `@metric`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from woe_spark.results import HIDDEN, Baseline, Figure, Interval, Undefined, metric, quotient, written
from woe_spark.scans.batch import Floats, Integers
from woe_spark.scans.evidence import effective_rows
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.auc import ONE_CLASS

from .confusion import Confusion
from .labels import Classes
from .ranking import Criteria, Curve, Ranking, best_point
from .significance import ROUNDING, wald

# What each criterion for a threshold is called in sentences and tables.
CRITERIA = {"f": "F-score", "kappa": "kappa", "youden": "Youden's J", "cost": "cost"}


@dataclass(frozen=True)
class GainsBand:
    """The rows whose scores are from `lower` to `upper`, both included. Band 1 is the riskiest."""

    band: int
    lower: float
    upper: float
    count: float
    non_events: float
    events: float
    event_rate: float
    # The band's event rate over that of all rows. Like `gain`, it is None if there are no events.
    lift: float | None
    # The shares of the rows and of the events that lie in this band or a riskier one.
    cumulative_share: float
    gain: float | None
    cumulative_lift: float | None


@dataclass(frozen=True)
class CalibrationBand:
    """A band's events beside those that its probabilities expect."""

    band: int
    count: float
    events: float
    expected_events: float
    mean_probability: float
    event_rate: float
    # The unweighted rows that would test the band's probability as precisely.
    effective_rows: float


@dataclass(frozen=True)
class BestThreshold:
    """The best threshold by one criterion, the criterion's value there, and what it flags."""

    threshold: float
    value: float
    recall: float
    precision: float | None
    flagged_share: float


@dataclass(frozen=True)
class Curves:
    """Parallel lists, from the riskiest score on, that draw the ROC, precision-recall and KS curves."""

    threshold: list[float]
    true_positive_rate: list[float]
    false_positive_rate: list[float]
    precision: list[float]
    flagged_share: list[float]


def _at_random(value: Callable[[float], float]) -> Callable[["ScoreMetrics"], Baseline]:
    return lambda scores: Baseline(value(scores.event_rate), "random order")


def _at_event_rate(value: Callable[[float], float]) -> Callable[["ScoreMetrics"], Baseline]:
    return lambda scores: Baseline(value(scores.event_rate), "always the event rate")


def _entropy(rate: float) -> float:
    return -sum(share * math.log(share) for share in (rate, 1 - rate) if share)


@dataclass(frozen=True, eq=False)
class ScoreMetrics:
    """The figures of a score."""

    ranking: Ranking = field(metadata=HIDDEN)
    criteria: Criteria = field(metadata=HIDDEN)
    # How many rows are non-events, and how many are events.
    class_rows: tuple[int, int] = field(metadata=HIDDEN)
    confidence: float = field(metadata=HIDDEN)

    @property
    def total(self) -> float:
        return sum(self.ranking.totals)

    @written
    def events(self) -> float:
        return int_if_whole(self.ranking.totals.events)

    @written
    def non_events(self) -> float:
        return int_if_whole(self.ranking.totals.non_events)

    @written
    def event_rate(self) -> float:
        return self.events / self.total

    @metric("AUC", baseline=_at_random(lambda _: 0.5), headline=True)
    def auc(self) -> Figure:
        """The chance that an event outranks a non-event, ties counting half."""
        return self.ranking.sums.auc.auc

    @written
    def auc_se(self) -> Figure:
        """DeLong's standard error."""
        return self.ranking.sums.auc.standard_error(self.class_rows)

    @written
    def auc_interval(self) -> Interval:
        return wald(self.auc, self.auc_se, self.confidence, lowest=0.0)

    @metric("Gini", baseline=_at_random(lambda _: 0), headline=True)
    def gini(self) -> Figure:
        """2 * AUC - 1."""
        return self.auc if isinstance(self.auc, Undefined) else 2 * self.auc - 1

    @written
    def gini_interval(self) -> Interval:
        return self.auc_interval and [2 * end - 1 for end in self.auc_interval]

    @metric("KS", baseline=_at_random(lambda _: 0), headline=True)
    def ks(self) -> Figure:
        """The largest gap between the two classes' distributions."""
        return float(self._merits["ks"][self._ks_point]) if self._merits else ONE_CLASS

    @written
    def ks_score(self) -> Figure:
        """The score at which that gap lies."""
        return self._score(self._ks_point) if self._merits else ONE_CLASS

    @metric("Average precision", baseline=_at_random(lambda rate: rate))
    def average_precision(self) -> Figure:
        """The sum of the rise in recall times the precision, over the distinct scores."""
        return quotient(self.ranking.sums.precision, self.events, "the event never occurs")

    @metric("Log loss", ".4f", _at_event_rate(_entropy))
    def log_loss(self) -> float | None:
        """For probabilities: the mean of minus the logarithm of the probability of what happened."""
        return self.ranking.sums.log_loss / self.total if self.criteria.are_probabilities else None

    @metric("Brier score", ".4f", _at_event_rate(lambda rate: rate * (1 - rate)))
    def brier(self) -> float | None:
        """For probabilities: the mean squared difference from the outcome."""
        return self.ranking.sums.brier / self.total if self.criteria.are_probabilities else None

    @written
    def calibration(self) -> tuple[CalibrationBand, ...] | None:
        """For probabilities: the expected events in each band of `gains`."""
        if not self.criteria.are_probabilities:
            return None
        curve = self._curve
        weights = np.array([self._by_band(curve.non_events), self._by_band(curve.events)])
        # Where two ranges meet, rounding can leave a trace of a class that the band lacks.
        weights[weights < ROUNDING * weights.sum(axis=1, keepdims=True)] = 0
        squares = [self._by_band(curve.non_event_squares), self._by_band(curve.event_squares)]
        expected = self._by_band(curve.expected_events)
        evidence = effective_rows(weights, squares, expected / self._by_band(curve.flagged))
        return tuple(
            CalibrationBand(
                one.band, one.count, one.events, due, due / one.count, one.event_rate, int_if_whole(rows)
            )
            for one, due, rows in zip(self.gains, expected.tolist(), evidence.tolist(), strict=True)
        )

    @written
    def best_thresholds(self) -> dict[str, BestThreshold] | Undefined:
        """The best of all distinct scores by each criterion."""
        found = {name: self._best_threshold(name) for name in CRITERIA if name in self._merits}
        return found or ONE_CLASS

    @written
    def gains(self) -> tuple[GainsBand, ...]:
        """Bands of about equal weight, the riskiest first."""
        non_events = self._by_band(self._curve.non_events).tolist()
        events = self._by_band(self._curve.events).tolist()
        return tuple(map(self._gains_band, range(len(events)), non_events, events))

    @written
    def curves(self) -> Curves | Undefined:
        if not self._merits:
            return ONE_CLASS
        curve = self._curve.take(np.union1d(self._curve.outline(self.ranking.totals), [self._ks_point]))
        return Curves(
            threshold=(self.criteria.sign * curve.safety + 0.0).tolist(),
            true_positive_rate=(curve.events / self.events).tolist(),
            false_positive_rate=(curve.non_events / self.non_events).tolist(),
            precision=(curve.events / curve.flagged).tolist(),
            flagged_share=(curve.flagged / self.total).tolist(),
        )

    def confusion(self, threshold: float, classes: Classes) -> Confusion:
        """Returns the matrix at `threshold`, which must be the one in the criteria or one of the best."""
        curve = self._curve
        flagged = self._flagged(threshold, curve.non_events, curve.events)
        matrix = np.column_stack([np.array(self.ranking.totals) - flagged, flagged])
        flagged = self._flagged(threshold, curve.non_event_squares, curve.event_squares)
        passed = np.array([curve.non_event_squares[-1], curve.event_squares[-1]]) - flagged
        squares = np.column_stack([passed.clip(min=0), flagged])
        if classes.labels[0] == classes.event:
            matrix = np.flip(matrix)
            squares = np.flip(squares)
        criteria = self.criteria
        return Confusion(
            classes, matrix, squares, criteria.beta, self.confidence, criteria.costs, criteria.is_chosen
        )

    @property
    def _curve(self) -> Curve:
        return self.ranking.curve

    @cached_property
    def _merits(self) -> dict[str, Floats]:
        """It is empty where only one class occurs."""
        return self._curve.merits(self.ranking.totals, self.criteria)

    @property
    def _ks_point(self) -> int:
        return best_point(self._merits["ks"])

    @cached_property
    def _band_ends(self) -> Integers:
        return self._curve.band_ends(self.ranking.totals, self.criteria.bands)

    def _score(self, point: int) -> float:
        return self.criteria.sign * float(self._curve.safety[point]) + 0.0

    def _by_band(self, cumulative: Floats) -> Floats:
        return np.diff(cumulative[self._band_ends], prepend=0).clip(min=0)

    def _flagged(self, threshold: float, *cumulative: Floats) -> Floats:
        """Returns each of some sums of the curve over the rows that `threshold` flags."""
        points = self._curve.points_up_to(self.criteria.sign * threshold)
        return np.array([sums[points - 1] if points else 0.0 for sums in cumulative])

    def _best_threshold(self, criterion: str) -> BestThreshold:
        point = best_point(self._merits[criterion])
        threshold = self._score(point)
        value = float(self._merits[criterion][point])
        costs = self.criteria.costs if criterion == "cost" else None
        if costs and round(value, 12) <= 0:
            # No threshold saves anything over flagging nobody.
            threshold = math.nextafter(self._score(0), -self.criteria.sign * math.inf)
        non_events, events = self._flagged(threshold, self._curve.non_events, self._curve.events).tolist()
        if costs:
            value = costs.false_positive * non_events + costs.false_negative * (self.events - events)
        flagged = non_events + events
        precision = events / flagged if flagged else None
        return BestThreshold(threshold, value, events / self.events, precision, flagged / self.total)

    def _gains_band(self, position: int, non_events: float, events: float) -> GainsBand:
        curve = self._curve
        first = self._band_ends[position - 1] + 1 if position else 0
        last = self._band_ends[position]
        lower, upper = sorted((self._score(first), self._score(last)))
        rate = events / (events + non_events)
        share = float(curve.non_events[last] + curve.events[last]) / self.total
        gain = float(curve.events[last]) / self.events if self.events else None
        return GainsBand(
            band=position + 1,
            lower=lower,
            upper=upper,
            count=int_if_whole(events + non_events),
            non_events=int_if_whole(non_events),
            events=int_if_whole(events),
            event_rate=rate,
            lift=rate / self.event_rate if self.events else None,
            cumulative_share=share,
            gain=gain,
            cumulative_lift=None if gain is None else gain / share,
        )
