"""Counts every level of one feature, for Spark to sum and keep."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from woe_spark.core.target import Target

from .fine import count_levels
from .outcomes import Labelled, large_batches


@dataclass(frozen=True)
class LevelCounter:
    target: Target

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """From batches of the target's columns and then the feature."""
        for batch in large_batches(batches):
            outcomes = Labelled.read(batch, self.target).outcomes
            column = batch.columns[-1].filter(pa.array(outcomes.used))
            yield count_levels(0, column, outcomes.only(outcomes.used))
