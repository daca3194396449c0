"""What a validator should be told about an additive table, and what became of each input column."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from woe_spark.binning.model import MeanFeatureRow, MeanModel
from woe_spark.metrics.figures import Figures
from woe_spark.results import INLINE, plain_data
from woe_spark.scans.samples import HOLDOUT, TRAIN
from woe_spark.scorecard.card import AdditiveTable
from woe_spark.scorecard.tables import CoefficientRow
from woe_spark.validation.drift.other_kinds import MATERIAL_ERROR

from .columns import unbinned_columns
from .findings import feature_findings
from .results import Finding, SampleResult


@dataclass(frozen=True)
class TableColumn:
    """A row of the `features.csv` of `run`."""

    feature: str
    binned: MeanFeatureRow | None = field(default=None, metadata=INLINE)
    holdout_variance_explained: float | None = None
    psi: float | None = None
    selected: bool = False
    # The step that left it out, the figure that decided, and both in words.
    step: str | None = None
    figure: float | None = None
    reason: str | None = None
    term: CoefficientRow | None = field(default=None, metadata=INLINE)


def table_columns(
    columns: Sequence[str],
    split_by: Sequence[str],
    model: MeanModel,
    table: AdditiveTable,
    holdout: SampleResult,
) -> list[TableColumn]:
    """The features, strongest first, and then the columns that were not binned."""
    terms, results = {term.feature: term for term in table.coefficient_rows()[1:]}, []
    for row in model.feature_rows():
        name, drift = row.feature, holdout.features[row.feature]
        explained = plain_data(drift.evidence)["variance_explained"]
        step, figure, reason = table.dropped.get(name, (None, None, None))
        results.append(
            TableColumn(name, row, explained, drift.psi, name in terms, step, figure, reason, terms.get(name))
        )
    unbinned = unbinned_columns(columns, split_by, model)
    return results + [
        TableColumn(name, step=step, reason=reason) for name, (step, reason) in unbinned.items()
    ]


def table_findings(table: AdditiveTable, samples: Mapping[str, SampleResult]) -> Iterator[Finding]:
    """The table as a whole first, then each of its features."""
    yield from map(Finding, table.warnings)
    others = {
        "on the holdout" if name == HOLDOUT else "out of time": one
        for name, one in samples.items()
        if name != TRAIN
    }
    for where, sample in others.items():
        yield from map(Finding, _of_errors(samples[TRAIN].evaluation, sample.evaluation, where))
        if sample.score and sample.score.performance and sample.score.performance.miscalibrated:
            error = sample.evaluation["mean_error"]
            yield Finding(f"The table is miscalibrated {where}: its mean error is {error:+.4g}.")
        if sample.score and sample.score.has_shifted:
            yield Finding(
                f"The prediction has a {sample.score.band} shift {where}: PSI {sample.score.psi:.3f}."
            )
    yield from feature_findings(table.model.features, others)


def _of_errors(train: Figures, other: Figures, where: str) -> Iterator[str]:
    if other["r2"] is None:
        yield f"The target has one value {where}, so those rows cannot validate the table."
    elif other["r2"] <= 0:
        yield f"The table predicts no better than the mean {where}: R² is {other['r2']:.3f}."
    ends = [side["intervals"]["rmse"] for side in (train, other)]
    margin = math.hypot(*((high - low) / 2 for low, high in ends)) if all(ends) else math.inf
    # Training errors are optimistic, so a sound table's are somewhat larger on any other rows.
    if other["rmse"] - margin > (1 + MATERIAL_ERROR) * train["rmse"] + 1e-9 * train["std"]:
        yield (
            f"RMSE rises from {train['rmse']:.4g} in training to {other['rmse']:.4g} {where}, which is more "
            "than sampling explains."
        )
