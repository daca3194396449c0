"""The additive table that predicts a continuous target: an intercept, and points for each bin."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from woe_spark.binning.bins import bin_columns, packed_bins
from woe_spark.binning.model import MeanFeature, MeanModel
from woe_spark.binning.woe import THIN_ROWS
from woe_spark.errors import DataError
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch
from woe_spark.scorecard.card import Card, CoefficientRow, Dropped, Estimate, PerBin, logistic
from woe_spark.scorecard.held_values import held_values
from woe_spark.scorecard.terms import empty_bin_message
from woe_spark.scorecard.thin_bins import bin_flag, untested_bins

Link = Literal["identity", "logistic"]
PREDICTION = "_woe_spark_predicted_amount"


@dataclass(frozen=True)
class TableRow:
    feature: str
    bin: str
    kind: str
    lower: float | str
    upper: float | str
    count: float
    mean: float
    points: float | None
    flag: str
    # The values in the bin that its label does not show.
    holds: str = ""


@dataclass(frozen=True)
class AdditiveTable:
    """The prediction is the intercept plus a row's points, put through the link."""

    # Holds only the table's features.
    model: MeanModel
    link: Link
    intercept: Estimate
    # By feature, the coefficient on its `regressor`.
    estimates: tuple[Estimate, ...]
    points: PerBin
    dropped: dict[str, Dropped]
    warnings: tuple[str, ...] = ()
    # The training predictions in deciles, which is what monitoring compares new ones with.
    bands: MeanFeature | None = None
    training_gini: float | None = None
    # Of the holdout of `run`, which is what monitoring compares later rows with.
    holdout_gini: float | None = field(default=None, compare=False)
    holdout_gini_se: float | None = field(default=None, compare=False)
    # What it was built with, by section and ready for JSON. Format 1 has none.
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return "linear regression" if self.link == "identity" else "fractional logit"

    def point_rows(self) -> list[TableRow]:
        """The table that a person could apply by hand. The intercept comes first."""
        rows, totals = [], self.model.totals
        for feature, points in zip(self.model.features, self.points, strict=True):
            table = enumerate(zip(feature.places(), feature.observed_means.tolist(), points, strict=True))
            held = held_values(feature.bins)
            rows += [
                TableRow(*place, mean, value, bin_flag(feature, i), held[i])
                for i, (place, mean, value) in table
            ]
        start = self.intercept.coefficient
        return [TableRow("(intercept)", "", "", np.nan, np.nan, totals.weight, totals.mean, start, ""), *rows]

    def coefficient_rows(self) -> list[CoefficientRow]:
        terms = zip(("(intercept)", *self.model.names), (self.intercept, *self.estimates), strict=True)
        return [CoefficientRow(name, *estimate) for name, estimate in terms]


AnyCard = Card | AdditiveTable


def regressor(model: MeanModel, feature: MeanFeature, link: Link) -> Floats:
    """Each bin's mean less the overall one, on the scale of the link. NaN for a bin that fails the job."""
    overall = model.totals.mean
    rows = feature.counts / model.totals.mean_weight if feature.squares is None else feature.evidence
    # Rows at the overall mean are added to a thin bin. With even one, a mean of 0 or 1 has finite log-odds.
    added = np.where(untested_bins(feature), THIN_ROWS, link == "logistic")
    gaps = np.array(model.applied_means(feature), np.float64) - overall
    gaps *= rows / np.maximum(rows + added, 1e-300)
    return gaps if link == "identity" else logit(overall + gaps) - logit(np.array(overall))


def logit(means: Floats) -> Floats:
    return np.log(means / (1 - means))


def points_of(model: MeanModel, link: Link, estimates: tuple[Estimate, ...]) -> PerBin:
    pairs = zip(model.features, estimates, strict=True)
    points = (estimate.coefficient * regressor(model, feature, link) + 0.0 for feature, estimate in pairs)
    return tuple(tuple(None if one != one else one for one in own.tolist()) for own in points)


@dataclass(frozen=True)
class Predictions:
    """The step that adds a table's prediction to packed rows. It is NaN in a bin that the table refuses."""

    table: AdditiveTable
    fails_on_refusal: bool = False
    adds: ClassVar[Mapping[str, str]] = {PREDICTION: "number"}

    @cached_property
    def columns(self) -> list[str]:
        return bin_columns(self.table.model.features)

    def __call__(self, batch: Batch) -> Batch:
        table, features = self.table, self.table.model.features
        total = np.full(batch.size, table.intercept.coefficient)
        for feature, points, bins in zip(features, table.points, packed_bins(batch, features), strict=True):
            total += np.array(points, np.float64).take(bins)
            if self.fails_on_refusal and None in points and np.isnan(total).any():
                raise DataError(empty_bin_message(feature.name))
        with np.errstate(invalid="ignore"):
            return batch.with_columns(
                {PREDICTION: pa.array(total if table.link == "identity" else logistic(total))}
            )
