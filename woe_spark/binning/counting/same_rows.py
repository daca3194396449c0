"""Counts packed rows, to show that they are the rows that an earlier scan counted."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from woe_spark.binning.bins import Bins
from woe_spark.binning.target import Target
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch

from .outcomes import used_rows
from .packed import bin_column

# A mean that Spark computes anew differs in its last digit, which can tip a rare row over a cut.
_TOLERATED_SHARE = 1e-4


@dataclass(frozen=True, eq=False)
class MovedFeatures(Aggregation[list[Floats], list[str]]):
    """Finds the features whose rows per bin are no longer those that were counted."""

    target: Target
    # By feature, its bins and the rows that each had.
    counted: Mapping[str, tuple[Bins, Floats]]

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *map(bin_column, self.counted)]

    def empty(self) -> list[Floats]:
        return [np.zeros(len(bins.parts)) for bins, _ in self.counted.values()]

    def summarise(self, batch: Batch) -> list[Floats]:
        rows, outcomes = used_rows(batch, self.target)
        return [
            np.bincount(rows[bin_column(name)].to_numpy(), outcomes.repeats, len(bins.parts)).astype(float)
            for name, (bins, _) in self.counted.items()
        ]

    def add(self, first: list[Floats], second: list[Floats]) -> list[Floats]:
        return list(map(np.add, first, second))

    def finish(self, state: list[Floats]) -> list[str]:
        moved = []
        for (name, (bins, before)), by_part in zip(self.counted.items(), state, strict=True):
            now = np.bincount(bins.bin_of_part, by_part, len(bins))
            if np.abs(now - before).sum() > _TOLERATED_SHARE * before.sum():
                moved.append(name)
        return moved
