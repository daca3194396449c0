"""Compares new rows with the baseline that a model or a card holds, overall and by period."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from woe_spark.binning.bins import SCORE, BinNumbers
from woe_spark.binning.kinds import Binary, Kind
from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.binning.target import OTHER_LABEL, ZERO_WEIGHT, RowCounts, Target
from woe_spark.errors import NoRows, SettingsError
from woe_spark.metrics.backtests import AucTest, GradeTests, Grading, backtest_grades
from woe_spark.metrics.grades import GradeSums, SumsByGrade
from woe_spark.metrics.significance import SIGNIFICANCE, PdError
from woe_spark.results import INLINE, OPTIONAL, Undefined
from woe_spark.scans.aggregation import Step, Sum, Together
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.distribution import MIN_CLASS_ROWS, ScoreCounter, ScoreDistribution, card_columns
from woe_spark.scorecard.passes import CardScores
from woe_spark.scorecard.segments import SegmentedCard

from .drift import MIN_LABELLED_ROWS, Drift, FeatureCounter, FeatureCounts, OutcomeFigures, SegmentCounter
from .scores import (
    Development,
    PointCounter,
    PointSums,
    PredictionCounter,
    ScoreDrift,
    compare_scores,
)

if TYPE_CHECKING:
    from woe_spark.settings import MonitorSettings

# A fall in Gini is the costliest fault to miss, and a holdout measures the Gini only roughly.
_FALL_SIGNIFICANCE = 0.02


@dataclass(frozen=True)
class Stability:
    """Some new rows against the training rows. Its fields are the keys of monitor.json."""

    rows: RowCounts
    labelled_rows: int
    other_label_rows: int
    kind: str
    # The event rate, the mean or each class's share, and each as `baseline_...` in training.
    outcomes: OutcomeFigures = field(metadata=INLINE)
    # Whether there are enough labelled rows for a conclusion about ranking.
    enough_outcomes: bool
    # These rows' part of the chance of a false alarm, and what the score and each feature have of that.
    significance: float
    subject_significance: float
    features: Mapping[str, Drift]
    score: ScoreDrift | None = field(metadata=OPTIONAL)
    grades: GradeTests | None = field(metadata=OPTIONAL)
    auc_test: AucTest | None = field(metadata=OPTIONAL)

    def drifts(self) -> dict[str | None, Drift]:
        """Return the score's drift under None, and then each feature's under its name."""
        drifts: dict[str | None, Drift] = {None: self.score} if self.score else {}
        drifts.update(self.features.items())
        return drifts

    def is_beyond_sampling(self, drift: Drift) -> bool:
        return drift.p_value < self.subject_significance

    def has_shifted(self, drift: Drift) -> bool:
        return drift.has_shifted and self.is_beyond_sampling(drift)

    def is_reversed(self, drift: Drift) -> bool:
        p_value = drift.reversal.reversed_p if drift.reversal else None
        return p_value is not None and p_value < self.subject_significance


@dataclass(frozen=True)
class History:
    """The new rows overall and in each period, with what the card showed in development."""

    overall: Stability = field(metadata=INLINE)
    periods: Mapping[str, Stability] | None = field(metadata=OPTIONAL)
    training_gini: float | None
    development: Development | None

    def slices(self) -> dict[str | None, Stability]:
        """Return all the rows under None, and then each period under its name."""
        return dict([(None, self.overall), *(self.periods or {}).items()])

    def subjects(self) -> Iterator[Subject]:
        """Yield the score, and then each feature."""
        slices = self.slices()
        by_period = {period: rows.drifts() for period, rows in slices.items()}
        for name in by_period[None]:
            # A period may have no row of a segment.
            drifts = {period: own[name] for period, own in by_period.items() if name in own}
            yield Subject(name, drifts, slices)


@dataclass(frozen=True)
class Subject:
    """A feature over time, or the score if it has no name. In each mapping, None stands for all the rows."""

    name: str | None
    drifts: Mapping[str | None, Drift]
    slices: Mapping[str | None, Stability]

    @property
    def overall(self) -> Drift:
        return self.drifts[None]

    @cached_property
    def shifts(self) -> list[str | None]:
        """Where its PSI is high, and more than sampling explains."""
        return [period for period, drift in self.drifts.items() if self.slices[period].has_shifted(drift)]

    @cached_property
    def reversals(self) -> list[str | None]:
        """Where its outcomes run against training."""
        return [period for period, drift in self.drifts.items() if self.slices[period].is_reversed(drift)]

    @cached_property
    def worst_period(self) -> str | None:
        """Where it has shifted most. It is None if that is overall, or nowhere."""
        return max(self.shifts, key=lambda period: self.drifts[period].psi, default=None)

    @property
    def worst(self) -> Drift:
        return self.drifts[self.worst_period]


class _Counts(NamedTuple):
    features: FeatureCounts
    segments: dict[str, FeatureCounts]
    scores: Any
    points: PointSums | None
    grades: SumsByGrade | None


@dataclass(frozen=True)
class Baseline(Together[_Counts]):
    """The training counts, as they stand for the population, and the sums of new rows to set against them."""

    model: BinnedModel
    card: Card | None
    development: Development | None
    # By segment, the model of its features. The card of all rows has no baseline for the few that it scores.
    segments: Mapping[str, BinnedModel]
    # That of the new rows, whose columns and labels may differ from the model's.
    target: Target
    state = _Counts

    @classmethod
    def of(cls, model: BinnedModel, card: Card | None, settings: MonitorSettings) -> Baseline:
        if settings.development_auc is not None:
            model.target.require_two_classes("monitor.development_auc")
            if card is None:
                raise SettingsError("monitor.development_auc needs a scorecard. Pass one, or remove it.")
        model = model.only(feature.name for feature in model.features if not feature.stored)
        if not model.features:
            raise SettingsError("Every feature of this model has stored levels, which cannot be monitored.")

        segments = {}
        if model.kind.has_events:
            event_weight = math.exp(card.correction) if card else 1
            model = _of_population(model, event_weight)
            listed = [one for one in card.segments if one.levels] if card else []
            segments = {one.name: _of_population(one.card.baseline_model, event_weight) for one in listed}
            if card and card.score_bands:
                card = replace(card, score_bands=_in_population([card.score_bands], event_weight)[0])
        return cls(model, card, Development.of(card, settings) if card else None, segments, model.target)

    @property
    def steps(self) -> list[Step]:
        """What rows go through before they are summed."""
        return [BinNumbers.of(self.model.features), *([CardScores(self.card)] if self.card else [])]

    @cached_property
    def parts(self) -> list[Sum[Any] | None]:
        card = self.card
        target = self.target
        if card is None or not (card.has_score or card.score_bands):
            return [self._features, self._segments, None, None, None]
        scores = ScoreCounter(target) if card.has_score else PredictionCounter(card, target)
        grades = GradeSums(card_columns(target), SCORE, card.grades) if card.grades else None
        return [self._features, self._segments, scores, PointCounter(card, target), grades]

    @property
    def _features(self) -> FeatureCounter:
        """Over all the rows of a segmented card, only the mix of the segments is compared."""
        model = self.model.only([self.card.by]) if isinstance(self.card, SegmentedCard) else self.model
        return FeatureCounter(model, self.target)

    @property
    def _segments(self) -> SegmentCounter | None:
        counters = {name: FeatureCounter(model, self.target) for name, model in self.segments.items()}
        return SegmentCounter(self.card, counters) if isinstance(self.card, SegmentedCard) else None

    def compare(self, counts: Mapping[str | None, _Counts]) -> History:
        """Compare the sums of new rows, which are by period or else under None."""
        total = reduce(self.add, counts.values(), self.empty())
        self.target.resolve(total.features.labels.labels)
        overall = self._stability(total, SIGNIFICANCE)
        if overall is None:
            raise NoRows
        periods = {}
        for name, own in counts.items():
            if name is not None and (rows := self._stability(own, SIGNIFICANCE / len(counts))):
                periods[name] = rows
        training_gini = self.card.training_gini if self.card else None
        return History(overall, periods or None, training_gini, self.development)

    def _stability(self, counts: _Counts, level: float) -> Stability | None:
        """Return None when no row has any weight."""
        counter = self._features
        labels = counts.features.labels
        seen = counter.totals(counts.features)
        used = int(seen.rows.sum())
        labelled = int(seen.labelled_rows.sum())
        if not used:
            return None

        card = self.card
        models = (counter.model, *self.segments.values())
        subjects = sum(len(model.features) for model in models) + bool(card and card.score_bands)
        features = counter.compare(counts.features, SIGNIFICANCE / subjects)
        if by_segment := self._segments:
            features |= by_segment.compare(counts.segments, SIGNIFICANCE / subjects)
        grades = None
        if card and card.grades and counts.grades:
            grading = Grading.of_scale(card.grades)
            grades = backtest_grades(grading, counts.grades, pd_error=PdError.of(card), level=level)
        has_events = self.model.kind.has_events
        return Stability(
            RowCounts.of(used, {ZERO_WEIGHT: labels.rows.read - used}),
            labelled,
            other_label_rows=labels.rows.left_out.get(OTHER_LABEL, 0),
            kind=self.target.kind,
            outcomes=_outcomes(labels.totals, self.model.totals),
            enough_outcomes=seen.has_enough_outcomes if has_events else labelled >= MIN_LABELLED_ROWS,
            significance=level,
            subject_significance=level / subjects,
            features=features,
            score=self._score(counts, level, SIGNIFICANCE / subjects),
            grades=grades,
            auc_test=self._auc_test(counts.scores, level) if labelled and has_events else None,
        )

    def _score(self, counts: _Counts, level: float, drift_level: float) -> ScoreDrift | None:
        card = self.card
        if not (card and card.score_bands and counts.points):
            return None
        shift = PointCounter(card, self.target).compare(counts.points, level)
        if not card.has_score:
            score = PredictionCounter(card, self.target).compare(counts.scores, level, drift_level)
            return replace(score, shift=shift)
        score = compare_scores(card, counts.scores, level, drift_level)
        if shift is None:
            return score
        # The distribution holds scores to a tenth of a point, and the sums of points are exact.
        return replace(score, shift=shift, mean=shift.baseline_mean + sum(shift.points_shift.values()))

    def _auc_test(self, scores: ScoreDistribution, level: float) -> AucTest | None:
        before = self.development
        if before is None:
            return None
        auc, error = scores.auc()
        if not scores.scored().sums.has_enough_outcomes:
            error = Undefined(f"it takes {MIN_CLASS_ROWS} rows of each class")
        its_auc = round((1 + before.gini) / 2, 12)
        its_error = None if before.gini_se is None else before.gini_se / 2
        return AucTest.of(auc, error, its_auc, its_error, before.optimism / 2, fall_level(level))


def fall_level(level: float) -> float:
    """Return the level for a fall in Gini. It is higher for rows that share their `level` with no others."""
    return _FALL_SIGNIFICANCE if level == SIGNIFICANCE else level


def _outcomes(now: Kind, trained: Kind) -> OutcomeFigures:
    before = trained.summary()
    figures = dict.fromkeys(before, 0.0) | now.summary() if now.rows else {}
    return figures | {f"baseline_{name}": figure for name, figure in before.items()}


def _of_population(model: BinnedModel, event_weight: float) -> BinnedModel:
    trained = Binary.cast(model.totals)
    totals = Binary.of(trained.non_events, event_weight * trained.events, trained.rows)
    return replace(model, totals=totals, features=_in_population(model.features, event_weight))


def _in_population(features: Sequence[Feature], event_weight: float) -> tuple[Feature, ...]:
    """Weight the events back to the population's rate, by the shift that a card's intercept has."""
    features = _with_class_weights(features)
    if event_weight == 1:
        return tuple(features)
    factors = np.array([[1], [event_weight]])
    return tuple(
        replace(one, weights=_frozen(one.classes * factors), squares=_frozen(one.class_squares * factors**2))
        for one in features
    )


def _with_class_weights(features: Sequence[Feature]) -> Sequence[Feature]:
    """Older files hold no squared weights. Where the weight went by class alone, the counts reveal them."""
    rows = np.concatenate([one.rows for one in features])
    classes = np.hstack([np.array(one.classes) for one in features])
    if any(one.squares for one in features) or np.array_equal(rows, classes.sum(axis=0)):
        return features
    rows_per_weight = np.linalg.lstsq(classes.T, rows, rcond=None)[0]
    if rows_per_weight.min() <= 0 or not np.allclose(rows_per_weight @ classes, rows):
        return features
    return [replace(one, squares=_frozen(one.classes / rows_per_weight[:, None])) for one in features]


def _frozen(table: Any) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, table.tolist()))
