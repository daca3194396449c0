"""Everything that `monitor` finds: overall and by period."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING

from woe_spark.binning.bins import SCORE
from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.counts import LabelCounts
from woe_spark.binning.model import WoeModel
from woe_spark.binning.target import OTHER_LABEL, ZERO_WEIGHT, RowCounts, Target
from woe_spark.metrics.grades import GradeSums, SumsByGrade
from woe_spark.results import INLINE, OPTIONAL, Document, plain_data
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.distribution import card_columns

from .compare import Drift, compare_feature, compare_scores
from .counter import BinCounter, Observed, ScoreCounter, ScoreCounts
from .sampling import SIGNIFICANCE

# Executors import this module for its counter, and have neither scipy nor pydantic.
if TYPE_CHECKING:
    from woe_spark.validation.results import Finding

    from .development import Development
    from .monitored import Backtests


@dataclass(frozen=True)
class Stability:
    """Some new rows against the training rows."""

    rows: RowCounts
    labelled_rows: int
    other_label_rows: int
    event_rate: float | None = field(metadata=OPTIONAL)
    # Whether each class has the rows for a conclusion about performance.
    enough_outcomes: bool
    # These rows' part of the chance of a false alarm, for each kind of test.
    significance: float
    # What the score and each feature have of that.
    subject_significance: float
    features: Mapping[str, Drift]
    score: Drift | None = field(metadata=OPTIONAL)
    backtests: Backtests | None = field(metadata=INLINE)

    @property
    def new_classes(self) -> list[str]:
        """Those of a multiclass target that training did not have."""
        return []

    def is_beyond_sampling(self, drift: Drift) -> bool:
        return drift.p_value < self.subject_significance

    def is_reversed(self, drift: Drift) -> bool:
        p_value = drift.evidence.reversed_p if drift.evidence else None
        return p_value is not None and p_value < self.subject_significance

    def subjects(self) -> Iterator[tuple[str | None, Drift]]:
        """The score's figures, with no name, then each feature's."""
        if self.score is not None:
            yield None, self.score
        yield from self.features.items()


@dataclass(frozen=True)
class Monitoring:
    overall: Stability = field(metadata=INLINE)
    periods: Mapping[str, Stability] | None = field(metadata=OPTIONAL)
    training_gini: float | None
    development: Development | None
    limits: Mapping[str, float]
    tripped: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    # The findings as text.
    warnings: Sequence[str] = ()
    # What could not be judged, through no fault of the rows.
    notes: Sequence[str] = ()

    def slices(self) -> Iterator[tuple[str | None, Stability]]:
        """The overall figures, then each period's."""
        yield None, self.overall
        yield from (self.periods or {}).items()


@dataclass(frozen=True)
class StabilityCounts:
    labels: LabelCounts
    bins: Floats
    scores: ScoreCounts
    grades: SumsByGrade


@dataclass(frozen=True)
class StabilityCounter(Aggregation[StabilityCounts, StabilityCounts]):
    """Counts the labels, the bins of the model's features and, for a card, the scores and grades."""

    model: WoeModel
    card: Card | None
    target: Target

    @property
    def _parts(self) -> tuple[LabelCounter, BinCounter, ScoreCounter]:
        return (
            LabelCounter(self.target),
            BinCounter(self.model.features, self.target),
            ScoreCounter(self.target),
        )

    @property
    def _grades(self) -> GradeSums:
        return GradeSums(card_columns(self.target), SCORE, self.card.grades if self.card else None)

    @property
    def columns(self) -> list[str]:
        _, bins, scores = self._parts
        return [*bins.columns, *(scores.columns if self.card else ())]

    def empty(self) -> StabilityCounts:
        labels, bins, scores = self._parts
        return StabilityCounts(labels.empty(), bins.empty(), scores.empty(), {})

    def summarise(self, batch: Batch) -> StabilityCounts:
        labels, bins, scores = self._parts
        scored = scores.summarise(batch) if self.card else scores.empty()
        graded = self._grades.summarise(batch) if self._grades.scale else {}
        return StabilityCounts(labels.summarise(batch), bins.summarise(batch), scored, graded)

    def add(self, first: StabilityCounts, second: StabilityCounts) -> StabilityCounts:
        labels, _, scores = self._parts
        return StabilityCounts(
            labels.add(first.labels, second.labels),
            first.bins + second.bins,
            scores.add(first.scores, second.scores),
            self._grades.add(first.grades, second.grades),
        )

    def finish(self, state: StabilityCounts) -> StabilityCounts:
        return state

    def total(self, parts: Sequence[StabilityCounts]) -> StabilityCounts:
        return reduce(self.add, parts, self.empty())

    def compare(
        self, counts: StabilityCounts, level: float, development: Development | None
    ) -> Stability | None:
        """None when no row has any weight."""
        from .monitored import Backtests

        by_feature = self._parts[1].finish(counts.bins)
        seen = Observed(*by_feature[self.model.names[0]].T)
        used, labelled = int(seen.rows.sum()), int(seen.labelled_rows.sum())
        if not used:
            return None
        bands = self.card and self.card.score_bands
        subjects = len(self.model.features) + bool(bands)
        each = SIGNIFICANCE / subjects
        return Stability(
            RowCounts.of(used, {ZERO_WEIGHT: counts.labels.rows.read - used}),
            labelled,
            other_label_rows=counts.labels.rows.left_out.get(OTHER_LABEL, 0),
            event_rate=float(seen.events.sum() / (seen.non_events + seen.events).sum()) if labelled else None,
            enough_outcomes=seen.has_enough_outcomes,
            significance=level,
            subject_significance=level / subjects,
            features={
                f.name: compare_feature(f, by_feature[f.name], self.model.sign, each)
                for f in self.model.features
            },
            score=compare_scores(bands, *counts.scores, level, each) if bands else None,
            backtests=Backtests.of(self.card, counts.scores, counts.grades, development, level)
            if self.card and labelled
            else None,
        )


def tidy_rows(found: Monitoring) -> Iterator[Document]:
    """One row per figure. An empty period means overall, and an empty bin the whole feature."""

    def rows(
        period: str | None, subject: str, name: str | None, label: str | None, figures: Document
    ) -> list[Document]:
        place = {"period": period, "subject": subject, "feature": name, "bin": label}
        numeric = {key: value for key, value in figures.items() if isinstance(value, int | float)}
        return [place | {"metric": key, "value": float(value)} for key, value in numeric.items()]

    for period, one in found.slices():
        sizes = {"rows": one.rows.used, "labelled_rows": one.labelled_rows, "event_rate": one.event_rate}
        yield from rows(period, "table", None, None, sizes | getattr(one, "outcomes", {}))
        tests = plain_data(one.backtests) or {}
        yield from rows(period, "auc_test", None, None, tests.get("auc_test", {}))
        if grades := tests.get("grades"):
            for figures in (grades, grades["portfolio"]):
                yield from rows(period, "grades", None, None, figures)
            for figures in grades["table"]:
                yield from rows(period, "grades", None, figures["grade"], figures)
        for name, drift in one.subjects():
            subject, figures = "score" if name is None else "feature", plain_data(drift)
            yield from rows(period, subject, name, None, figures)
            for in_bin in figures["bins"]:
                yield from rows(period, subject, name, in_bin["bin"], in_bin)
