"""The sums behind the errors of a numeric prediction. They are those of binning, on other columns."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.counting.counts import FeatureCounts
from woe_spark.binning.counting.fine import FeaturePlan
from woe_spark.binning.counting.labels import LabelCounter, LabelCounts
from woe_spark.binning.target import Target
from woe_spark.errors import DataError
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.arrow_columns import levels, numbers
from woe_spark.scans.batch import Batch
from woe_spark.scans.scan import Grouping

MAX_SEGMENTS = 200
SEGMENT = "_woe_spark_segment"
_ACTUAL, _PREDICTED, _ERROR, _ABSOLUTE, _SQUARED = (
    f"_woe_spark_{name}" for name in ("actual", "predicted", "error", "absolute", "squared")
)
# So that the square of a squared error cannot overflow.
_MAX_SIZE = 1e49


class ErrorSums(NamedTuple):
    """All but the first are over the rows that have both a target and a prediction."""

    target: LabelCounts
    actual: LabelCounts
    # Predicted less actual.
    error: LabelCounts
    absolute: LabelCounts
    squared: LabelCounts
    actual_by_prediction: FeatureCounts
    error_by_prediction: FeatureCounts
    actual_by_actual: FeatureCounts


@dataclass(frozen=True)
class ErrorCounter(Aggregation[ErrorSums, ErrorSums]):
    target: Target
    prediction: str

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, self.prediction]

    @cached_property
    def _parts(self) -> list[Aggregation[Any, Any]]:
        of = {name: replace(self.target, column=name) for name in (_ACTUAL, _ERROR, _ABSOLUTE, _SQUARED)}
        histograms = ((_PREDICTED, _ACTUAL), (_PREDICTED, _ERROR), (_ACTUAL, _ACTUAL))
        return [
            *map(LabelCounter, (self.target, *of.values())),
            *(FeaturePlan(along, "number", False).counter(of[summed]) for along, summed in histograms),
        ]

    def empty(self) -> ErrorSums:
        return ErrorSums(*(part.empty() for part in self._parts))

    def summarise(self, batch: Batch) -> ErrorSums:
        return self.update(self.empty(), batch)

    def update(self, state: ErrorSums, batch: Batch) -> ErrorSums:
        actual, predicted = (_bounded(batch, name) for name in (self.target.column, self.prediction))
        error = predicted - actual
        columns = {_ACTUAL: np.where(np.isnan(error), np.nan, actual), _PREDICTED: predicted, _ERROR: error}
        columns |= {_ABSOLUTE: np.abs(error), _SQUARED: error**2}
        batch = batch.with_columns({name: pa.array(values) for name, values in columns.items()})
        return ErrorSums(*(part.update(own, batch) for part, own in zip(self._parts, state, strict=True)))

    def add(self, first: ErrorSums, second: ErrorSums) -> ErrorSums:
        return ErrorSums(*(part.add(*both) for part, *both in zip(self._parts, first, second, strict=True)))

    def finish(self, state: ErrorSums) -> ErrorSums:
        return state


def _bounded(batch: Batch, name: str) -> Any:
    values = numbers(batch[name])
    if len(huge := values[np.abs(values) > _MAX_SIZE]):
        raise DataError(f"{name!r} holds {huge[0]:g}, too large to measure errors on. Filter those rows out.")
    return values


@dataclass(frozen=True)
class SegmentNames:
    """The step that adds each row's values of some columns, as one JSON list."""

    columns: Sequence[str]
    adds: ClassVar[Mapping[str, str]] = {SEGMENT: "text"}

    @property
    def grouping(self) -> Grouping:
        refusal = (
            f"evaluate.by = {list(self.columns)} makes more than {MAX_SEGMENTS} segments, the limit for a "
            "continuous target. Use fewer or coarser columns."
        )
        return Grouping(SEGMENT, MAX_SEGMENTS, refusal)

    def __call__(self, batch: Batch) -> Batch:
        codes, coded = np.zeros(batch.size, np.int64), [levels(batch[name]) for name in self.columns]
        for own, texts in coded:
            codes = pc.dictionary_encode(codes * len(texts) + own).indices.to_numpy().astype(np.int64)
        examples = np.unique(codes, return_index=True)[1]
        self.grouping.check(len(examples))
        values = zip(*(texts.take(own[examples]).to_pylist() for own, texts in coded), strict=True)
        return batch.with_columns({SEGMENT: pa.array(map(json.dumps, values), pa.string()).take(codes)})
