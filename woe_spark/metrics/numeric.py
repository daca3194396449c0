"""Every figure of a numeric prediction. To add one, add a method with `@metric`."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa

from woe_spark.binning.counts import LabelCounts
from woe_spark.binning.target import NULL_TARGET, ZERO_WEIGHT, RowCounts
from woe_spark.results import HIDDEN, Baseline, Figure, Interval, Undefined, metric, written
from woe_spark.scans.aggregation import Grouping, sum_by_code
from woe_spark.scans.batch import Batch
from woe_spark.scorecard.error_sums import ONE_VALUE, ErrorSums, rank_covariance, totals_of

from .counting import NULL_PREDICTION, coded, combinations
from .significance import interval_z

MAX_NUMERIC_SEGMENTS = 200
_SEGMENT = "_woe_spark_segment"
_THE_MEAN = "always the mean"


@dataclass(frozen=True)
class PredictionBand:
    """The rows whose predictions are from `lower` to `upper`. Band 1 has the highest."""

    band: int
    lower: float
    upper: float
    count: float
    mean_prediction: float
    # The target's mean, and the ends of its interval.
    mean: float
    mean_lower: float
    mean_upper: float
    rmse: float


@dataclass(frozen=True, eq=False)
class ErrorMetrics:
    """How close a prediction comes, how well it ranks and how it is calibrated, on at least one row."""

    sums: ErrorSums = field(metadata=HIDDEN)
    bands: int = field(default=10, metadata=HIDDEN)
    confidence: float = field(default=0.95, metadata=HIDDEN)

    @property
    def rows(self) -> RowCounts:
        with_target = self.sums.target.rows
        used = self.sums.actual.rows.used
        left_out = {why: with_target.left_out.get(why, 0) for why in (NULL_TARGET, ZERO_WEIGHT)}
        return RowCounts.of(used, left_out | {NULL_PREDICTION: with_target.used - used})

    @metric("RMSE", "amount", lambda errors: Baseline(errors.std, _THE_MEAN), headline=True)
    def rmse(self) -> float:
        """The root of the mean squared error."""
        return math.sqrt(totals_of(self.sums.squared).mean)

    @written
    def rmse_interval(self) -> Interval:
        of_squares = self._mean_interval(self.sums.squared, lowest=0)
        return of_squares and [math.sqrt(end) for end in of_squares]

    @metric("MAE", "amount", headline=True)
    def mae(self) -> float:
        """The mean absolute error."""
        return totals_of(self.sums.absolute).mean

    @written
    def mae_interval(self) -> Interval:
        return self._mean_interval(self.sums.absolute, lowest=0)

    @metric("R²", baseline=lambda _: Baseline(0, _THE_MEAN), headline=True)
    def r2(self) -> Figure:
        """1 - the mean squared error / the target's variance."""
        variance = totals_of(self.sums.actual).variance
        return 1 - totals_of(self.sums.squared).mean / variance if variance else ONE_VALUE

    @metric("Gini", baseline=lambda _: Baseline(0, "random order"), headline=True)
    def gini(self) -> Figure:
        """The target's covariance with the prediction's rank, over that with its own rank."""
        return self.sums.gini

    @cached_property
    def gini_se(self) -> Figure:
        """The standard error of the Gini of a prediction that does not rank. A better one has less."""
        if isinstance(self.gini, Undefined):
            return self.gini
        actual = totals_of(self.sums.actual)
        best = rank_covariance(self.sums.actual_by_actual) / actual.weight
        return math.sqrt(actual.variance / (12 * actual.rows * actual.worth)) / best

    @metric("Observed mean", "amount")
    def mean(self) -> float:
        return totals_of(self.sums.actual).mean

    @written
    def std(self) -> float:
        """The target's standard deviation."""
        return math.sqrt(totals_of(self.sums.actual).variance)

    @metric("Mean prediction", "amount")
    def mean_prediction(self) -> float:
        return self.mean + self.mean_error

    @metric("Mean error", "amount", headline=True)
    def mean_error(self) -> float:
        """The mean of the prediction less the target."""
        return totals_of(self.sums.error).mean

    @written
    def mean_error_interval(self) -> Interval:
        return self._mean_interval(self.sums.error, lowest=-math.inf)

    @written
    def calibration(self) -> tuple[PredictionBand, ...]:
        """Bands of about equal weight, the highest predictions first."""
        cells = self.sums.actual_by_prediction.histogram
        errors = self.sums.error_by_prediction.histogram
        assert cells is not None and errors is not None
        weights = cells.tallies[:, 1]
        middles = ((np.cumsum(weights) - weights / 2) / weights.sum()).round(9)
        _, starts, codes = np.unique(np.floor(middles * self.bands), return_index=True, return_inverse=True)

        actual = totals_of(self.sums.actual)
        tallies = sum_by_code(codes, cells.tallies, len(starts))
        means, _ = actual.moments(tallies)
        gaps, spreads = totals_of(self.sums.error).moments(sum_by_code(codes, errors.tallies, len(starts)))
        reach = interval_z(self.confidence) * actual.mean_errors(tallies)
        columns = (
            cells.low[starts],
            np.maximum.reduceat(cells.high, starts),
            tallies[:, 1],
            means + gaps,
            means,
            means - reach,
            means + reach,
            np.sqrt(spreads + gaps**2),
        )
        rows = np.array(columns).T[::-1].tolist()
        return tuple(PredictionBand(number, *row) for number, row in enumerate(rows, 1))

    def _mean_interval(self, counts: LabelCounts, lowest: float) -> Interval:
        totals = totals_of(counts)
        if totals.rows <= 1:
            return None
        error = totals.mean_errors(np.append(counts.tally, counts.squares[1:])[None])[0]
        reach = interval_z(self.confidence) * float(error)
        return [max(totals.mean - reach, lowest), totals.mean + reach]


@dataclass(frozen=True)
class SegmentNames:
    """The step that adds each row's values of some columns as one JSON list, to group the rows by."""

    columns: Sequence[str]
    adds: ClassVar[Mapping[str, str]] = {_SEGMENT: "text"}

    @property
    def grouping(self) -> Grouping:
        refusal = (
            f"evaluate.by = {list(self.columns)} makes more than {MAX_NUMERIC_SEGMENTS} segments, "
            "the limit for a continuous target. Use fewer or coarser columns."
        )
        return Grouping(_SEGMENT, MAX_NUMERIC_SEGMENTS, refusal)

    def __call__(self, batch: Batch) -> Batch:
        segments, codes = combinations(*(coded(batch[name]) for name in self.columns))
        self.grouping.check(len(segments))
        return batch.with_columns({_SEGMENT: pa.array(map(json.dumps, segments), pa.string()).take(codes)})
