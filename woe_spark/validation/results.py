"""The results of validating a card."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add

from woe_spark.binning.target import RowCounts
from woe_spark.metrics.figures import Figures
from woe_spark.results import INLINE, OPTIONAL, Document, plain_data
from woe_spark.scans.samples import HOLDOUT, TRAIN
from woe_spark.scorecard.card import HandSetValue
from woe_spark.scorecard.rejects import RejectSummary
from woe_spark.validation.drift.compare import Drift

from .columns import ColumnResult
from .correlations import Correlations
from .data import DataRecord


@dataclass(frozen=True)
class Finding:
    """Something that a validator should be told."""

    text: str
    feature: str | None = None

    def __str__(self) -> str:
        return self.text if self.feature is None else f"{self.feature}: {self.text}"


@dataclass(frozen=True)
class Leaks:
    """Strongest first."""

    suspects: Sequence[str]
    near_copies: Sequence[str]
    # The value of features.exclude that leaves them out, with what it left out before.
    exclude: Sequence[str]
    text: str

    @property
    def advice(self) -> str:
        return "To check, run again with this under [features]:"

    @property
    def line(self) -> str:
        """To paste, so a view must not break it. A list of strings in JSON is one in TOML and Python too."""
        return f"exclude = {json.dumps(list(self.exclude), ensure_ascii=False)}"


@dataclass(frozen=True)
class SampleResult:
    evaluation: Figures
    # Against the training rows, so None and empty for those.
    score: Drift | None
    features: Mapping[str, Drift]
    # About its cut-off, grades and challenger.
    decision_warnings: Sequence[str] = ()
    # Only the training rows have them.
    correlations: Correlations | None = None

    @property
    def rows(self) -> RowCounts:
        return RowCounts(**self.evaluation["rows"])


@dataclass(frozen=True)
class OverrideResult:
    override: HandSetValue = field(metadata=INLINE)
    holdout_gini_cost: float | None


@dataclass(frozen=True)
class Comparison:
    """The card beside simpler ones, on the holdout."""

    # Of the plain WOE card, without pairs, when the card is another and a plain one can be built.
    woe_holdout_gini: float | None = field(default=None, metadata=OPTIONAL)
    overrides: Sequence[OverrideResult] | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class SampleValidation:
    """What `run` finds for any kind of target."""

    # The holdout, in words.
    split: str
    samples: Mapping[str, SampleResult]
    # The rows of features.csv.
    columns: Sequence[object]
    # The one list behind the terminal, metrics.json, the run record and the report.
    findings: Sequence[Finding]
    data: DataRecord
    leaks: Leaks | None = field(default=None, kw_only=True)

    @property
    def rows(self) -> RowCounts:
        return reduce(add, self.data.rows.values())

    def metrics(self) -> Document:
        """The content of metrics.json."""
        score = self.samples[HOLDOUT].score
        metrics: Document = {
            "split": self.split,
            "rows": self.rows,
            "warnings": list(map(str, self.findings)),
            "score_psi": score and score.psi,
        }
        if self.leaks:
            metrics["suspected_leaks"] = plain_data(self.leaks) | {"line": self.leaks.line}
        metrics |= {name: sample.evaluation for name, sample in self.samples.items()}
        for name, sample in self.samples.items():
            if name != TRAIN:
                metrics |= {f"{name}_score": sample.score, f"{name}_features": sample.features}
        return plain_data(metrics | {"data": self.data})


@dataclass(frozen=True)
class Validation(SampleValidation):
    columns: Sequence[ColumnResult]
    rejects: RejectSummary | None
    comparison: Comparison = field(default_factory=Comparison)

    @property
    def correlations(self) -> Correlations:
        found = self.samples[TRAIN].correlations
        assert found is not None
        return found

    def metrics(self) -> Document:
        metrics = super().metrics() | plain_data(self.comparison) | {"correlations": self.correlations}
        return plain_data(metrics | ({"rejects": self.rejects} if self.rejects else {}))
