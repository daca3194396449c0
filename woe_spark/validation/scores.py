"""Compares a card's scores or predictions in a sample with those of its development."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from woe_spark.binning.bins import SCORE, BinNumbers, bin_columns, packed_bins
from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.counts import LabelCounts
from woe_spark.binning.kinds import Continuous
from woe_spark.binning.model import Feature
from woe_spark.binning.target import Labelled, Target, is_sampled
from woe_spark.binning.woe import gini_and_ks, ratio
from woe_spark.findings import Finding, Severity
from woe_spark.metrics.numeric import ErrorMetrics
from woe_spark.metrics.significance import MATERIAL_GAP, PdError, binomial_p, critical_z, gap_variance
from woe_spark.results import INLINE, OPTIONAL, known
from woe_spark.scans.aggregation import Sum, Together, sum_by_code
from woe_spark.scans.batch import Batch, Floats, numbers
from woe_spark.scans.evidence import class_rows
from woe_spark.scorecard.auc import auc_with_error
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.distribution import OutcomeSums, ScoreDistribution
from woe_spark.scorecard.error_sums import ErrorCounter, ErrorSums
from woe_spark.scorecard.passes import PREDICTION

from .drift import (
    MIN_LABELLED_ROWS,
    Drift,
    FeatureCounter,
    FeatureCounts,
    compare_bins,
    event_outcomes,
    share_rows,
    shift_p,
)

if TYPE_CHECKING:
    from woe_spark.settings import MonitorSettings

# On a large table the slightest mean error is significant, so it must also be this many standard deviations.
MATERIAL_ERROR = 0.05
# A card that keeps less of its Gini than this is unsound, whatever explains the loss.
LEAST_KEPT = 0.75
# From card to card, the optimism strays from its estimate by about this share of it.
_OPTIMISM_ERROR = 0.2
# The approval rate must move by this much or, if that is less, by this share of the rarer decision.
_MATERIAL_APPROVALS = 0.03
_MATERIAL_SHARE_OF_RARER = 0.2
_SOURCES = {
    "holdout": "on the holdout",
    "folds": "in cross-validation",
    "training": "in training",
    "settings": "in development",
}


@dataclass(frozen=True)
class Development:
    """The Gini that a card showed when it was developed, which later rows are held to."""

    source: Literal["holdout", "folds", "training", "settings"]
    gini: float
    gini_se: float | None
    # The part of a training Gini that is put down to fitted noise.
    optimism: float = 0.0

    @classmethod
    def of(cls, card: Card, settings: MonitorSettings) -> Development | None:
        """The settings come first, then the holdout or the folds, then a scorecard's training rows."""
        if settings.development_auc is not None:
            error = settings.development_auc_se
            return cls("settings", 2 * settings.development_auc - 1, None if error is None else 2 * error)
        if card.holdout_gini is not None:
            return cls("folds" if card.holdout_folds else "holdout", card.holdout_gini, card.holdout_gini_se)
        trained = PdError.of(card) if card.has_score else None
        if trained is None:
            return None
        # The error that an older card holds does not allow for sampling weights.
        stored = None if is_sampled(card.model.target) else card.training_gini_se
        error = math.hypot(stored or _gini_error(trained.bands), _OPTIMISM_ERROR * trained.optimism)
        return cls("training", trained.training_gini, error, trained.optimism)

    @property
    def where(self) -> str:
        return _SOURCES[self.source]

    def fall(self, gini: float | None, gini_se: float | None, level: float, where: str) -> Finding | None:
        """Report a sample's Gini if it is materially lower, and by more than sampling explains."""
        if gini is None or gini_se is None:
            return None
        expected = self.gini - self.optimism
        margin = critical_z(level) * math.hypot(gini_se, self.gini_se or 0)
        if expected - gini <= max(margin, MATERIAL_GAP * expected):
            return None
        return Finding(
            "gini_fell",
            Severity.CRITICAL if gini < LEAST_KEPT * self.gini else Severity.WARNING,
            f"Gini falls from {self.gini:.3f} {self.where} to {gini:.3f} {where}, which is more than "
            "sampling explains.",
            action="Look for features that have shifted or lost their strength, and fit the card again "
            "without them or on more recent rows.",
        )


def _gini_error(bands: Feature) -> float:
    """Estimate the standard error of the training Gini from the deciles of the scores."""
    non_events, events = class_rows(np.sum(bands.classes, axis=1), bands.class_squares.sum(axis=1))
    _, error = auc_with_error(np.array(bands.classes), bands.class_squares, (non_events, events))
    return 2 * (known(error) or 0.0)


@dataclass(frozen=True)
class Performance(ABC):
    """How well a card ranks and predicts the labelled rows of a sample."""

    gini: float | None
    gini_se: float | None
    # Whether its predictions are off materially, and by more than the sample and training explain.
    miscalibrated: bool

    @property
    @abstractmethod
    def gap(self) -> str:
        """How far the predictions are off, in words."""

    def miscalibration(self, where: str) -> Finding | None:
        if not self.miscalibrated:
            return None
        return Finding(
            "miscalibrated",
            Severity.WARNING,
            f"The card is miscalibrated {where}: {self.gap}.",
            action="Check that the outcomes are complete and defined as in training. If they are, fit the "
            "card again on recent rows.",
        )


@dataclass(frozen=True)
class EventPerformance(Performance):
    """The performance of a card that predicts an event."""

    ks: float | None
    event_rate: float
    expected_event_rate: float
    # Two-sided, with the error of the card's own PDs.
    calibration_p: float

    @property
    def gap(self) -> str:
        return (
            f"it predicts an event rate of {self.expected_event_rate:.2%}, and {self.event_rate:.2%} is "
            "observed"
        )


@dataclass(frozen=True)
class AmountPerformance(Performance):
    """The performance of a card that predicts an amount."""

    rmse: float
    mae: float
    r2: float | None
    mean_prediction: float
    mean_error: float

    @property
    def gap(self) -> str:
        return f"its mean error is {self.mean_error:+.4g}"


@dataclass(frozen=True)
class Approvals:
    """The share of the scored rows that reach the card's cut-off."""

    approval_rate: float
    # None for a card that does not hold it. Its training deciles then bound it.
    baseline_approval_rate: float | None
    baseline_approval_bounds: tuple[float, float]
    # The G test against the nearer bound.
    approval_p: float
    # Whether it has moved materially, and by more than sampling explains.
    approval_moved: bool
    # The share below the cut-off, for a card that flags rows.
    flagged_share: float | None = field(default=None, metadata=OPTIONAL)

    @property
    def title(self) -> str:
        """What people are shown: the approval rate or, for a card that flags rows, the share flagged."""
        return "Approval rate" if self.flagged_share is None else "Share flagged"

    def shown(self, approval_rate: float) -> float:
        """Return an approval rate as the share that `title` names."""
        return approval_rate if self.flagged_share is None else 1 - approval_rate

    @property
    def baseline_text(self) -> str:
        low, high = sorted(map(self.shown, self.baseline_approval_bounds))
        return f"{low:.1%}" if low == high else f"{low:.1%} to {high:.1%}"

    @property
    def statement(self) -> str:
        return f"The {self.title.lower()} is {self.shown(self.approval_rate):.1%}"


@dataclass(frozen=True)
class ScoreShift:
    """How the level of the scores has moved since training."""

    baseline_mean: float
    # For each feature and pair, its mean points less those in training. The largest move comes first.
    points_shift: Mapping[str, float]
    approvals: Approvals | None = field(metadata=INLINE)


@dataclass(frozen=True)
class ScoreDrift(Drift):
    """The score or prediction in a sample, against the deciles that it had in training."""

    mean: float
    performance: Performance | None = field(metadata=INLINE)
    # Only `monitor` measures it.
    shift: ScoreShift | None = field(default=None, metadata=INLINE)


def compare_scores(card: Card, scores: ScoreDistribution, level: float, drift_level: float) -> ScoreDrift:
    """Compare a scorecard's scores with training. `level` is for its calibration alone."""
    bands = card.score_bands
    assert bands is not None
    by_band = scores.sums.by_code(bands.bins.assign_numbers(scores.scores), len(bands.bins))
    outcomes = event_outcomes(bands, by_band, 1) if by_band.labelled_rows.any() else None
    performance = None
    if outcomes and scores.scored().sums.labelled_rows.any():
        performance = _event_performance(card, scores.scored().sums, level)
        expected = ratio(by_band.expected, by_band.labelled_weights).tolist()
        pairs = zip(outcomes.by_bin, expected, strict=True)
        outcomes = outcomes._replace(by_bin=[{**own, "expected_event_rate": rate} for own, rate in pairs])
    drift = compare_bins(bands, by_band.array[: OutcomeSums.WIDTH].T, outcomes, drift_level)
    return ScoreDrift(**vars(drift), mean=scores.mean, performance=performance)


def _event_performance(card: Card, seen: OutcomeSums, level: float) -> EventPerformance:
    gini, ks = gini_and_ks(seen.non_events, seen.events) if seen.has_both_classes else (None, None)
    auc_error = known(seen.auc()[1])
    observed = float(seen.events.sum() / seen.labelled_weights.sum())
    expected = float(seen.expected.sum() / seen.labelled_weights.sum())
    p_value = _calibration_p(card, seen, observed, expected)
    is_material = abs(observed - expected) > MATERIAL_GAP * min(expected, 1 - expected)
    return EventPerformance(
        gini,
        gini_se=None if auc_error is None else 2 * auc_error,
        miscalibrated=is_material and p_value < level,
        ks=ks,
        event_rate=observed,
        expected_event_rate=expected,
        calibration_p=p_value,
    )


def _calibration_p(card: Card, seen: OutcomeSums, observed: float, expected: float) -> float:
    """Make the binomial test, on as many rows as have the error of the sample and of the PDs together."""
    trained = PdError.of(card)
    assert trained is not None
    variance = gap_variance(seen.classes, seen.class_squares, ratio(seen.expected, seen.labelled_weights))
    variance += trained.variance(expected)
    if variance <= 0:
        return float(observed == expected)
    rows = expected * (1 - expected) / variance
    so_many = binomial_p(rows, rows * observed, expected)
    so_few = binomial_p(rows, rows * (1 - observed), 1 - expected)
    return min(2 * so_many, 2 * so_few, 1.0)


class PredictionCounts(NamedTuple):
    deciles: FeatureCounts
    errors: ErrorSums
    predictions: LabelCounts


@dataclass(frozen=True)
class PredictionCounter(Together[PredictionCounts]):
    """Counts the predictions of the card of a continuous target, and compares them with training."""

    card: Card
    target: Target
    state = PredictionCounts

    @cached_property
    def _bands(self) -> Feature:
        assert self.card.score_bands is not None
        return replace(self.card.score_bands, name=PREDICTION)

    @cached_property
    def parts(self) -> tuple[FeatureCounter, ErrorCounter, LabelCounter]:
        return (
            FeatureCounter(replace(self.card.model, features=(self._bands,)), self.target),
            ErrorCounter(self.target, PREDICTION),
            LabelCounter(replace(self.target, column=PREDICTION)),
        )

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, PREDICTION]

    def summarise(self, batch: Batch) -> PredictionCounts:
        return super().summarise(BinNumbers.of([self._bands])(batch))

    def compare(self, counts: PredictionCounts, level: float, drift_level: float) -> ScoreDrift:
        """As `compare_scores`."""
        drift = self.parts[0].compare(counts.deciles, drift_level)[PREDICTION]
        predicted = counts.predictions.totals
        performance = self._performance(counts.errors, level) if counts.errors.actual.rows.used else None
        mean = predicted.mean if predicted.rows else math.nan
        return ScoreDrift(**vars(drift), mean=mean, performance=performance)

    def _performance(self, sums: ErrorSums, level: float) -> AmountPerformance:
        errors = ErrorMetrics(sums)
        return AmountPerformance(
            known(errors.gini),
            known(errors.gini_se),
            miscalibrated=self._is_miscalibrated(Continuous.cast(sums.error.totals), level),
            rmse=errors.rmse,
            mae=errors.mae,
            r2=known(errors.r2),
            mean_prediction=errors.mean_prediction,
            mean_error=errors.mean_error,
        )

    def _is_miscalibrated(self, errors: Continuous, level: float) -> bool:
        bands = self._bands
        shares = bands.counts / bands.counts.sum()
        residual = shares @ bands.variances
        total = residual + shares @ (bands.means - shares @ bands.means) ** 2
        trained_rows = class_rows(bands.counts.sum(), bands.count_squares.sum())
        # A few rows of a skewed amount tend to miss its tail, and so to understate their own variance.
        variance = max(errors.variance, residual) / (errors.rows * errors.worth) + residual / trained_rows
        margin = max(critical_z(level / 2) * math.sqrt(variance), MATERIAL_ERROR * math.sqrt(total))
        return errors.rows >= MIN_LABELLED_ROWS and abs(errors.mean) > margin


class PointSums(NamedTuple):
    """Weighted sums over the rows that a card scores."""

    # Each term's points.
    points: Floats
    # The weight of the declined rows and of the approved ones, and the same with each weight squared.
    decisions: Floats
    decision_squares: Floats


@dataclass(frozen=True)
class PointCounter(Sum[PointSums]):
    """Sums each term's points and counts the approvals, to tell how far the scores have moved, and why."""

    card: Card
    target: Target

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, SCORE, *bin_columns(self.card.model.features)]

    def empty(self) -> PointSums:
        return PointSums(np.zeros(len(self.card.terms)), np.zeros(2), np.zeros(2))

    def summarise(self, batch: Batch) -> PointSums:
        card = self.card
        bins = packed_bins(batch, card.model.features)
        scores = numbers(batch[SCORE])
        outcomes = Labelled.read(batch, self.target).outcomes
        weights, squares = (
            ~np.isnan(scores) * (1.0 if one is None else one)
            for one in (outcomes.weights, outcomes.squared_weights)
        )
        points = [
            np.bincount(term.entries(bins), weights, len(own)) @ own
            for term, own in zip(card.terms, self.card.own_points, strict=True)
        ]
        approved = scores >= (-math.inf if card.cutoff is None else card.cutoff)
        return PointSums(
            np.array(points), sum_by_code(approved, weights, 2), sum_by_code(approved, squares, 2)
        )

    def compare(self, sums: PointSums, level: float) -> ScoreShift | None:
        """Return None if the card scored no row."""
        card = self.card
        bands = card.score_bands
        if bands is None or not sums.decisions.any():
            return None
        before = card.mean_points
        moves = (sums.points / sums.decisions.sum() - before).round(10) + 0.0
        largest_first = np.argsort(-np.abs(moves), kind="stable")
        mean = before.sum() if card.has_score else np.average(bands.means, weights=bands.counts)
        return ScoreShift(
            float(mean),
            {card.terms[position].name: float(moves[position]) for position in largest_first},
            None if card.cutoff is None else self._approvals(bands, card.cutoff, sums, level),
        )

    def _approvals(self, bands: Feature, cutoff: float, sums: PointSums, level: float) -> Approvals:
        stored = self.card.approval_rate
        low, high = _approval_bounds(bands, cutoff) if stored is None else (stored, stored)
        rate = float(sums.decisions[1] / sums.decisions.sum())
        before = min(max(rate, low), high)
        old = np.array([1 - before, before]) * share_rows(bands.counts, bands.count_squares)
        new = np.array([1 - rate, rate]) * share_rows(sums.decisions, sums.decision_squares)
        p_value = shift_p(old, new)
        material = min(_MATERIAL_APPROVALS, _MATERIAL_SHARE_OF_RARER * min(before, 1 - before))
        has_moved = abs(rate - before) > material and p_value < level
        flagged = 1 - rate if self.card.decision_labels else None
        return Approvals(rate, stored, (low, high), p_value, has_moved, flagged)


def _approval_bounds(bands: Feature, cutoff: float) -> tuple[float, float]:
    """Return the training share of the deciles above the cut-off's own, and with it."""
    shares = bands.counts[: bands.bins.regular] / bands.counts.sum()
    own = int(bands.bins.assign_numbers(np.array([float(cutoff)]))[0])
    return float(shares[own + 1 :].sum()), min(float(shares[own:].sum()), 1.0)
