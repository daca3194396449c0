"""A model of a continuous target: the mean of each bin."""

import math
from dataclasses import dataclass

import numpy as np

from woe_spark.scans.arrays import Floats

from .model import BinnedFeature, BinnedModel, PlacedRow
from .totals import AmountTotals
from .woe import ratio, trend_of


@dataclass(frozen=True)
class MeanFeature(BinnedFeature):
    weights: tuple[float, ...]
    # An empty bin has the mean of all rows, and a variance of 0.
    means: tuple[float, ...]
    variances: tuple[float, ...]

    @property
    def counts(self) -> Floats:
        return np.array(self.weights)

    @property
    def count_squares(self) -> Floats:
        return super().count_squares if self.squares is None else np.array(self.squares[0])

    @property
    def observed_means(self) -> Floats:
        return np.where(self.rows, self.means, np.nan)

    @property
    def trend(self) -> str | None:
        means = self.observed_means[: self.bins.regular]
        # `trend_of` takes tiny steps for ties, which must not depend on the target's units.
        return trend_of((means - self.means[0]) / (np.ptp(self.means) or 1)) if self.ordered else None

    def explained_by_bin(self, totals: AmountTotals) -> Floats:
        return self.counts / totals.weight * (np.array(self.means) - totals.mean) ** 2 / totals.variance


@dataclass(frozen=True)
class MeanBinRow(PlacedRow):
    """A row of the bin table. An undefined figure is NaN."""

    mean: float
    # Student's 95% interval.
    mean_lower: float
    mean_upper: float
    std: float
    # From the mean of all rows.
    difference: float
    variance_explained: float
    # What `transform` gives a row in the bin.
    encoded: float
    flag: str


@dataclass(frozen=True)
class MeanFeatureRow:
    feature: str
    variance_explained: float
    mean_abs_difference: float
    type: str
    method: str
    bins: int
    trend: str | None
    missing_share: float
    warnings: str


@dataclass(frozen=True)
class MeanModel(BinnedModel[AmountTotals, MeanFeature]):
    def applied_means(self, feature: MeanFeature) -> list[float | None]:
        """What a row in each bin is given. None fails the job."""
        means, overall = np.array(feature.means), self.totals.mean
        if feature.shrinkage:
            sizes = feature.counts / self.totals.mean_weight
            means = overall + (means - overall) * sizes / (sizes + feature.shrinkage)
        fails = feature.empty_bin == "error"
        return [
            None if fails and not n else mean for mean, n in zip(means.tolist(), feature.rows, strict=True)
        ]

    def encodings(self, position: int) -> dict[str, list[float | None]]:
        return {"mean": self.applied_means(self.features[position])}

    def variance_explained(self, feature: MeanFeature) -> float:
        return min(math.fsum(feature.explained_by_bin(self.totals)), 1.0)

    def bin_rows(self, feature: MeanFeature) -> list[MeanBinRow]:
        from scipy.special import stdtrit

        means, rows = feature.observed_means, np.array(feature.rows, np.float64)
        spread = np.sqrt(np.array(feature.variances) * ratio(rows, np.maximum(rows - 1, 0)))
        errors = ratio(spread, np.sqrt(feature.counts / self.totals.mean_weight))
        if feature.squares is not None:
            spreads = self.totals.squared_spreads(np.array(feature.squares), means)
            errors = ratio(np.sqrt(spreads * ratio(rows, np.maximum(rows - 1, 0))), feature.counts)
        margin = stdtrit(feature.evidence - 1, 0.975) * errors
        figures = (
            *(means, means - margin, means + margin, spread, means - self.totals.mean),
            feature.explained_by_bin(self.totals),
            np.array(self.applied_means(feature), np.float64),
        )
        flags = [{0: "empty", 1: "one row"}.get(count, "") for count in feature.rows]
        table = zip(feature.places(), *(column.tolist() for column in figures), flags, strict=True)
        return [MeanBinRow(*place, *row) for place, *row in table]

    def feature_rows(self) -> list[MeanFeatureRow]:
        """Strongest first."""
        rows = (
            MeanFeatureRow(
                one.name,
                self.variance_explained(one),
                float(one.counts @ np.abs(np.array(one.means) - self.totals.mean) / self.totals.weight),
                one.bins.type,
                one.method,
                one.bins.regular,
                one.trend,
                one.missing_share,
                " ".join(one.warnings),
            )
            for one in self.features
        )
        return sorted(rows, key=lambda row: (-row.variance_explained, row.feature))
