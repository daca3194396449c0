"""What `run` finds when it validates a card, for any kind of target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

from woe_spark.binning.target import RowCounts
from woe_spark.findings import Finding, findings_json
from woe_spark.metrics.result import Metrics
from woe_spark.results import INLINE, Document, plain_data
from woe_spark.scans.samples import HOLDOUT, OUT_OF_FOLD, TRAIN
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.fitting import Comparison
from woe_spark.scorecard.rejects import RejectSummary
from woe_spark.scorecard.tables import CoefficientRow, Contribution

from .data import DataRecord
from .drift import Drift, OutcomeFigures
from .folds import CrossValidation
from .leaks import Correlations, Leaks
from .scores import ScoreDrift
from .segments import SegmentTests


@dataclass(frozen=True)
class SampleResult:
    """A card on one sample. Drift is measured against the training rows, so those have none."""

    metrics: Metrics
    score: ScoreDrift | None = None
    features: Mapping[str, Drift] = field(default_factory=dict)

    @property
    def rows(self) -> RowCounts:
        return self.metrics.rows


@dataclass(frozen=True)
class ColumnResult:
    """What became of one input column on the way to the card: a row of features.csv."""

    feature: str
    # Its row among the model's features, if it was binned.
    binned: Mapping[str, Any] | None = field(default=None, metadata=INLINE)
    # Its strength on the holdout, as `holdout_iv` or `holdout_variance_explained`.
    holdout: OutcomeFigures = field(default_factory=dict, metadata=INLINE)
    psi: float | None = None
    selected: bool = False
    # The step that left it out, the figure that decided, and both in words.
    step: str | None = None
    figure: float | None = None
    reason: str | None = None
    term: CoefficientRow | None = field(default=None, metadata=INLINE)
    # On a card with free points.
    contribution: Contribution | None = field(default=None, metadata=INLINE)


@dataclass(frozen=True)
class Validation:
    """A card, with the cut-off and the grades that validation gave it, and how it does on each sample."""

    card: Card
    # The holdout, in words.
    split: str
    # Without a holdout, out_of_fold stands in for it.
    samples: Mapping[str, SampleResult]
    # The features, strongest first, and then the columns that were not binned.
    columns: Sequence[ColumnResult]
    findings: Sequence[Finding]
    data: DataRecord
    leaks: Leaks | None
    correlations: Correlations | None
    rejects: RejectSummary | None = None
    # The card beside simpler ones, on the holdout.
    comparison: Comparison = field(default_factory=Comparison)
    segments: SegmentTests | None = None
    cross_validation: CrossValidation | None = None
    # By fold, the card that never saw it, with the final card's cut-off and grades.
    fold_cards: Mapping[str, Card] = field(default_factory=dict)

    @property
    def tested_name(self) -> str:
        """The name of the sample that the card is judged on."""
        return HOLDOUT if HOLDOUT in self.samples else OUT_OF_FOLD

    @property
    def tested(self) -> SampleResult:
        """The holdout or, without one, the training rows as they are scored out of fold."""
        return self.samples[self.tested_name]

    @property
    def ranking(self) -> Metrics | CrossValidation:
        """What gives the Gini that the card is judged by: the holdout or, without one, the folds."""
        if self.cross_validation and HOLDOUT not in self.samples:
            return self.cross_validation
        return self.tested.metrics

    @property
    def rows(self) -> RowCounts:
        return reduce(add, self.data.rows.values())

    def metrics(self) -> Document:
        """Return the content of metrics.json."""
        score = self.tested.score
        content: Document = {"split": self.split, "rows": self.rows, **findings_json(self.findings)}
        content["score_psi"] = score.psi if score else None
        if self.leaks:
            content["suspected_leaks"] = self.leaks
        content |= {name: sample.metrics for name, sample in self.samples.items()}
        for name, sample in self.samples.items():
            if name not in (TRAIN, OUT_OF_FOLD):
                content |= {f"{name}_score": sample.score, f"{name}_features": sample.features}
        content |= {"data": self.data, **plain_data(self.comparison)}
        for name in ("segments", "cross_validation", "correlations", "rejects"):
            if part := getattr(self, name):
                content[name] = part
        return plain_data(content)
