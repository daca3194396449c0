"""The target that is an amount."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from woe_spark.binning.woe import (
    ratio,
    trend_of,
)
from woe_spark.errors import DataError
from woe_spark.scans.batch import Floats, Integers, numbers

from .kind import (
    ROWS,
    UNLABELLED,
    BinFigures,
    Estimates,
    Kind,
    Measured,
    Outcomes,
    Read,
    Shown,
    Weights,
    suspected_leak,
)

if TYPE_CHECKING:
    from woe_spark.binning.model import BinnedModel, Feature
    from woe_spark.binning.search import OrderedCells
    from woe_spark.binning.target import Target

# Below this, sums of squares cannot overflow.
MAX_AMOUNT = 1e100


@dataclass(frozen=True)
class Continuous(Kind):
    """An amount. A bin's value is its mean, and the gain is the share of the variance that it explains.

    The sums are the weight, and the weighted sums of (amount - centre) and of its square.
    """

    lowest: float = field(default=math.inf, kw_only=True)
    highest: float = field(default=-math.inf, kw_only=True)

    name = "continuous"
    description = "a number"
    jobs = ("scorecard", "evaluate", "monitor")
    holds_labels = False
    measure = "mean"
    strength_name = "variance_explained"
    strength_title = "Variance explained"
    strength_format = ".2%"
    leak_strength = 0.9
    refused_rules = ("min_bin_events", "woe", "points", "flip_sign")
    evaluate_keys = ("prediction", "by", "bands", "confidence")
    stored_totals: ClassVar = {"range": tuple[float, float], "sums": tuple[float, float, float]}
    stored_bin: ClassVar = {"weight": float, "mean": float, "variance": float}
    shown_summary = (Shown("Mean", "mean"), Shown("Std. deviation", "std"))

    @classmethod
    def read(cls, target: "Target", column: pa.Array, rows: Weights) -> Read:
        amounts = numbers(column)
        huge = amounts[np.abs(amounts) > MAX_AMOUNT]
        if len(huge):
            raise DataError(
                f"{target.column!r} holds {huge[0]:g}, beyond the limit of {MAX_AMOUNT:g} on a continuous "
                "target. Correct those rows or filter them out."
            )
        is_null = np.isnan(amounts)
        outcomes = Outcomes(is_null * UNLABELLED, *rows, detail=amounts, layout=cls())
        used = amounts[outcomes.used]
        lowest = float(used.min(initial=np.inf)) + 0.0
        highest = float(used.max(initial=-np.inf)) + 0.0
        outcomes = replace(outcomes, layout=cls(lowest=lowest, highest=highest))
        return outcomes, is_null.astype(np.int64), pa.array(["", None])

    def row_terms(self, outcomes: "Outcomes") -> tuple[Floats, ...]:
        centred = outcomes.values - self.centre
        weighted = centred if outcomes.weights is None else centred * outcomes.weights
        return weighted, weighted * centred

    def tally(self, outcomes: "Outcomes", codes: Integers, size: int) -> Floats:
        rows = np.bincount(codes, outcomes.repeats, size)
        weights = rows if outcomes.weights is None else np.bincount(codes, outcomes.weights, size)
        sums = [np.bincount(codes, terms, size) for terms in outcomes.terms]
        return np.column_stack([rows, weights, *sums]).astype(np.float64)

    @property
    def sum_names(self) -> tuple[str, ...]:
        return ("weight", "sum", "squares")

    @property
    def centre(self) -> float:
        """The point of the range nearest zero.

        It takes out a large offset, no long tail can drag it away, and whole numbers still sum exactly.
        """
        return min(max(0.0, self.lowest), self.highest) if self.lowest <= self.highest else 0.0

    def joined(self, other: "Continuous") -> "Continuous":
        return Continuous(
            lowest=min(self.lowest, other.lowest),
            highest=max(self.highest, other.highest),
            sampled=self.sampled and other.sampled,
        )

    def convert(self, tallies: Floats, into: "Continuous") -> Floats:
        tallies = tallies[..., : into.width]
        shift = self.centre - into.centre
        if not shift:
            return tallies
        moved = tallies.copy()
        moved[..., 2::3] += shift * tallies[..., 1::3]
        moved[..., 3::3] += shift * (tallies[..., 2::3] + moved[..., 2::3])
        return moved

    def sameness(self) -> str | None:
        if self.variance:
            return None
        return f"is {self.mean:g} throughout, so there is nothing to explain. Check it."

    @property
    def class_weights(self) -> tuple[float, ...]:
        return self.sums[:1]

    @property
    def mean(self) -> float:
        return self.centre + self.sums[1] / self.weight

    @property
    def variance(self) -> float:
        return max(self.sums[2] / self.weight - (self.sums[1] / self.weight) ** 2, 0.0)

    @property
    def link(self) -> Literal["logistic", "identity"]:
        return "logistic" if 0 <= self.lowest <= self.highest <= 1 else "identity"

    @property
    def worth(self) -> float:
        return float(self.worths[0])

    def summary(self) -> dict[str, float]:
        return {"mean": self.mean, "std": math.sqrt(self.variance)}

    def moments(self, tallies: Floats) -> tuple[Floats, Floats]:
        """Returns each tally's mean and variance, NaN where it is empty."""
        weight, total, squares = self.sums_of(tallies).T
        offset = ratio(total, weight)
        mean = np.clip(self.centre + offset, self.lowest, self.highest)
        return mean, np.maximum(ratio(squares, weight) - offset**2, 0)

    def standardised(self, tallies: Floats) -> tuple[Floats, Floats]:
        """Returns each tally's rescaled sum of z and of its square, where z has mean 0 and variance 1."""
        weight, total, squares = self.sums_of(tallies).T / self.mean_weight
        offset = self.sums[1] / self.weight
        moved = total - offset * weight
        return moved / math.sqrt(self.variance), (squares - offset * (total + moved)) / self.variance

    def squared_spreads(self, squares: Floats, means: Floats | float) -> Floats:
        """Returns the sum of (weight x distance from the mean) squared, from the columns of `squares_of`."""
        weight, total, second = squares
        offset = means - self.centre
        return np.maximum(second - offset * (2 * total - offset * weight), 0)

    def mean_errors(self, tallies: Floats) -> Floats:
        """Returns the linearised standard error of each tally's mean, NaN for fewer than two rows."""
        spreads = self.squared_spreads(self.squares_of(tallies).T, self.moments(tallies)[0])
        return ratio(np.sqrt(spreads * _bessel(tallies[:, ROWS])), self.weights(tallies))

    def spreads(self, tallies: Floats) -> Floats:
        mean = self.centre + self.outcome_sums(tallies).sum() / self.weights(tallies).sum()
        return self.squared_spreads(self.squares_of(tallies).T, mean)

    def profiles(self, tallies: Floats) -> Floats:
        return ratio(self.standardised(tallies)[0] * self.mean_weight, self.weights(tallies))[:, None]

    def measure_bins(self, cells: "OrderedCells", guarded: bool) -> Measured:
        rows = cells.spans(cells.rows)
        sums, squares = map(cells.signed_spans, self.standardised(cells.tallies))
        means = np.nan_to_num(ratio(sums, rows))
        gains = sums * means / self.rows
        # A few extreme amounts move a mean by chance, and they show in that bin's own variance.
        variances = np.nan_to_num(ratio(squares, rows)) - means**2
        if guarded and self.is_sampled:
            linearised = self._linearised(cells, means)
            # It is 1 unless the weights follow the amounts, as when zeros are undersampled.
            usual = round(linearised[0, -1] / variances[0, -1], 9) if variances[0, -1] > 1e-9 else 1
            gains = gains * self.worth / usual
            variances = linearised / usual
        return Measured(rows, gains, means, noise=np.maximum(variances, cells.weight_noise))

    def _linearised(self, cells: "OrderedCells", means: Floats) -> Floats:
        """Returns the variance of each bin's standardised mean, times its rows of evidence."""
        squares = cells.column_spans(self.squares_of(cells.tallies))
        spreads = self.squared_spreads(squares, self.mean + means * self.rate_unit) / self.variance
        weights, _ = cells.evidence_spans
        return np.nan_to_num(ratio(spreads, weights[0] * self.units[0] ** 2))

    @property
    def rate_unit(self) -> float:
        return math.sqrt(self.variance)

    def figures(self, tallies: Floats, shrinkage: float, sign: int) -> BinFigures:
        """Gives an empty bin the mean of all rows and a variance of 0. Shrinkage waits for `applied`."""
        means, variances = self.moments(tallies)
        means = np.nan_to_num(means, nan=self.mean)
        return BinFigures(self.weights(tallies)[None], means[None], np.nan_to_num(variances).tolist())

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ("mean",)

    def applied(self, feature: "Feature", sign: int) -> list[list[float | None]]:
        means = np.array(feature.means)
        if feature.shrinkage:
            sizes = feature.counts / self.mean_weight
            means = self.mean + (means - self.mean) * sizes / (sizes + feature.shrinkage)
        fails = feature.empty_bin == "error"
        by_bin = zip(means.tolist(), feature.rows, strict=True)
        return [[None if fails and not rows else mean for mean, rows in by_bin]]

    def bin_strengths(self, feature: "Feature", sign: int) -> Floats:
        return feature.counts / self.weight * (np.array(feature.means) - self.mean) ** 2 / self.variance

    def strength(self, feature: "Feature", sign: int) -> float:
        return min(super().strength(feature, sign), 1.0)

    def bin_columns(self, feature: "Feature", sign: int) -> dict[str, Sequence[float]]:
        from scipy.special import stdtrit

        means = feature.observed_means
        bessel = _bessel(np.array(feature.rows, np.float64))
        std = np.sqrt(np.array(feature.variances) * bessel)
        if feature.squares is None:
            errors = ratio(std, np.sqrt(feature.counts / self.mean_weight))
        else:
            spreads = self.squared_spreads(np.array(feature.squares), means)
            errors = ratio(np.sqrt(spreads * bessel), feature.counts)
        margin = stdtrit(feature.evidence - 1, 0.975) * errors
        columns = {
            "mean": means,
            "mean_lower": means - margin,
            "mean_upper": means + margin,
            "std": std,
            "difference": means - self.mean,
            "variance_explained": self.bin_strengths(feature, sign),
            "encoded": np.array(self.applied(feature, sign)[0], np.float64),
        }
        return {name: column.tolist() for name, column in columns.items()}

    def feature_columns(self, feature: "Feature", sign: int) -> dict[str, float | str]:
        distances = np.abs(np.array(feature.means) - self.mean)
        return {
            "variance_explained": self.strength(feature, sign),
            "mean_abs_difference": float(feature.counts @ distances / self.weight),
        }

    def doubts(self, feature: "Feature", sign: int) -> Iterator[tuple[str, str]]:
        share = self.strength(feature, sign)
        if share > self.leak_strength:
            yield suspected_leak(f"it explains {share:.0%} of the variance")

    @staticmethod
    def observed_means(feature: "Feature") -> Floats:
        return np.where(feature.rows, feature.means, np.nan)

    @staticmethod
    def trend(feature: "Feature") -> str | None:
        means = feature.observed_means[: feature.bins.regular]
        # `trend_of` takes tiny steps for ties, which must not depend on the target's units.
        return trend_of((means - feature.means[0]) / (np.ptp(feature.means) or 1))

    def written_totals(self, in_counts: bool) -> dict[str, Any]:
        return {"range": (self.lowest, self.highest), "sums": self.sums}

    @classmethod
    def read_totals(cls, fields: Mapping[str, Any]) -> "Continuous":
        lowest, highest = fields["range"]
        return cls(tuple(fields["sums"]), lowest=lowest, highest=highest)

    @staticmethod
    def written_bins(feature: "Feature") -> list[Iterable[Any]]:
        return [*feature.weights, feature.means, feature.variances]

    def read_bins(self, columns: Floats) -> BinFigures:
        weights, means, variances = columns
        return BinFigures(weights[None], means[None], variances.tolist())

    def shown_bins(self, model: "BinnedModel") -> list[Shown]:
        return [
            Shown("Mean", "mean"),
            Shown("95% from", "mean_lower"),
            Shown("to", "mean_upper"),
            Shown("Std. deviation", "std"),
            *([Shown("Encoded as", "encoded")] if model.is_shrunk else []),
            *self.shown_features(),
            Shown("Holdout mean", "holdout_mean"),
        ]

    def chart(self, feature: "Feature", sign: int) -> Estimates:
        columns = self.bin_columns(feature, sign)
        low = np.array(columns["mean_lower"])
        high = np.array(columns["mean_upper"])
        return Estimates("Mean", "mean", low, high, self.mean)

    def definitions(self, model: "BinnedModel") -> dict[str, str]:
        return {
            "Mean": "Of the target in the bin, with Student's interval. It takes the bins as given, though "
            "they may have been chosen on the same rows, and it is too narrow where a few amounts dominate. "
            "An empty bin is encoded as the mean of all rows.",
            "Variance explained": "Σ share of rows × (the bin's mean − the mean of all rows)², over the "
            "target's variance: the R² of the bins' means.",
        }


def _bessel(rows: Floats) -> Floats:
    """Returns n / (n - 1), which is NaN for fewer than two rows."""
    return ratio(rows, np.maximum(rows - 1, 0))
