"""A threshold in points, as a column of predicted labels. Runs on executors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from woe_spark.binning.bins import SCORE
from woe_spark.binning.target import Target
from woe_spark.scans.batch import Batch, numbers

PREDICTION = "_woe_spark_prediction"


@dataclass(frozen=True)
class EventsAtMost:
    """The step that predicts the event up to a score, as `evaluate` does where higher is safer."""

    points: float
    target: Target
    columns: ClassVar[tuple[str, ...]] = (SCORE,)
    adds: ClassVar[Mapping[str, str]] = {PREDICTION: "text"}

    def __call__(self, batch: Batch) -> Batch:
        labels = pa.array([self.target.non_event[0], self.target.event[0]])
        return batch.with_columns({PREDICTION: labels.take((numbers(batch[SCORE]) <= self.points) * 1)})
