"""What a model's documentation says of its data. The counts for it ride on the first scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from woe_spark.binning.target import RowCounts
from woe_spark.results import OPTIONAL
from woe_spark.scans.aggregation import Aggregation

from .fingerprint import RowHashSum
from .left_out import LabelRows, LeftOut, LeftOutLabels, left_out_rows
from .periods import OverTime, PeriodCounter, over_time


@dataclass(frozen=True)
class DataRecord:
    # Of the input's target and candidate features. A separate holdout table is not in it.
    fingerprint: str
    features: int
    # By sample, with the rejects that fell into it.
    rows: Mapping[str, RowCounts]
    left_out: Sequence[LeftOut]
    periods: OverTime | None = field(metadata=OPTIONAL)


@dataclass(frozen=True)
class DataPlan:
    hashes: RowHashSum
    periods: PeriodCounter | None
    every: str | None
    # Of the periods, where their column has one of its own.
    order: Sequence[str] = ()

    @property
    def labels(self) -> LeftOutLabels:
        return LeftOutLabels(self.hashes.target)

    @property
    def aggregations(self) -> list[Aggregation[Any, Any]]:
        return [self.hashes, self.labels, *([self.periods] if self.periods else [])]

    def record(
        self,
        found: Mapping[str, Sequence[Any]],
        rows: Mapping[str, RowCounts],
        separate: Mapping[str, LabelRows],
    ) -> DataRecord:
        """`found` has the results of `aggregations` for each sample of the input, and for its rejects."""
        periods, own = None, {name: results for name, results in found.items() if name in rows}
        if self.periods:
            counts = reduce(self.periods.add, (results[2] for results in own.values()))
            periods = over_time(self.periods.column, counts, self.every, self.order)
        fingerprint = self.hashes.fingerprint(results[0] for results in found.values())
        labels = {name: results[1] for name, results in own.items()} | dict(separate)
        return DataRecord(fingerprint, len(self.hashes.features), rows, left_out_rows(rows, labels), periods)
