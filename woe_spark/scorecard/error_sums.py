"""The sums behind the errors of a numeric prediction. They are those of binning, on other columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from woe_spark.binning.counters import FeaturePlan, LabelCounter
from woe_spark.binning.counts import FeatureCounts, LabelCounts
from woe_spark.binning.kinds import Continuous
from woe_spark.binning.target import Target
from woe_spark.errors import DataError
from woe_spark.results import Figure, Undefined
from woe_spark.scans.aggregation import Sum, Together
from woe_spark.scans.batch import Batch, Floats, numbers

ONE_VALUE = Undefined("the target has one value")

_ACTUAL = "_woe_spark_actual"
_PREDICTED = "_woe_spark_predicted"
_ERROR = "_woe_spark_error"
_ABSOLUTE = "_woe_spark_absolute"
_SQUARED = "_woe_spark_squared"
# This keeps the square of a squared error from overflowing.
_MAX_SIZE = 1e49


class ErrorSums(NamedTuple):
    """All but the first are over the rows that have both a target and a prediction."""

    target: LabelCounts
    actual: LabelCounts
    # The error is the prediction less the actual value.
    error: LabelCounts
    absolute: LabelCounts
    squared: LabelCounts
    actual_by_prediction: FeatureCounts
    error_by_prediction: FeatureCounts
    actual_by_actual: FeatureCounts

    @property
    def gini(self) -> Figure:
        """The target's covariance with the prediction's rank, over that with its own rank."""
        best = rank_covariance(self.actual_by_actual)
        if not (totals_of(self.actual).variance and best):
            return ONE_VALUE
        return rank_covariance(self.actual_by_prediction) / best


def totals_of(counts: LabelCounts) -> Continuous:
    return Continuous.cast(counts.totals)


def rank_covariance(counts: FeatureCounts) -> float:
    """Sums the amounts times their cell's middle rank less a half. The rows in one cell tie."""
    assert counts.histogram is not None
    _, weights, sums, _ = counts.histogram.tallies.T[:4]
    return float(sums @ ((np.cumsum(weights) - weights / 2) / weights.sum() - 0.5))


@dataclass(frozen=True)
class ErrorCounter(Together[ErrorSums]):
    target: Target
    prediction: str
    state = ErrorSums

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, self.prediction]

    @cached_property
    def parts(self) -> list[Sum[Any]]:
        of = {name: replace(self.target, column=name) for name in (_ACTUAL, _ERROR, _ABSOLUTE, _SQUARED)}
        histograms = ((_PREDICTED, _ACTUAL), (_PREDICTED, _ERROR), (_ACTUAL, _ACTUAL))
        return [
            *map(LabelCounter, (self.target, *of.values())),
            *(FeaturePlan(along, "number", False).counter(of[summed]) for along, summed in histograms),
        ]

    def summarise(self, batch: Batch) -> ErrorSums:
        return self.update(self.empty(), batch)

    def update(self, state: ErrorSums, batch: Batch) -> ErrorSums:
        actual = _bounded(batch, self.target.column)
        predicted = _bounded(batch, self.prediction)
        error = predicted - actual
        columns = {
            _ACTUAL: np.where(np.isnan(error), np.nan, actual),
            _PREDICTED: predicted,
            _ERROR: error,
            _ABSOLUTE: np.abs(error),
            _SQUARED: error**2,
        }
        batch = batch.with_columns({name: pa.array(values) for name, values in columns.items()})
        return ErrorSums(*(part.update(own, batch) for part, own in zip(self.parts, state, strict=True)))


def _bounded(batch: Batch, name: str) -> Floats:
    values = numbers(batch[name])
    huge = values[np.abs(values) > _MAX_SIZE]
    if len(huge):
        raise DataError(f"{name!r} holds {huge[0]:g}, too large to measure errors on. Filter those rows out.")
    return values
