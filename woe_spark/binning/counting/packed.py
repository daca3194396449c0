"""Rows as bin numbers, about a byte a feature: what regression, validation and monitoring read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from woe_spark.binning.bins import Bins
from woe_spark.scans.arrays import Integers
from woe_spark.scans.batch import Batch
from woe_spark.scorecard.terms import Binned

# What a card adds to packed rows.
SCORE, PROBABILITY = "_woe_spark_score", "_woe_spark_probability"


def bin_column(feature: str) -> str:
    return f"_woe_spark_bin_{feature}"


def bin_columns(features: Iterable[Binned]) -> list[str]:
    return [bin_column(feature.name) for feature in features]


def packed_bins(batch: Batch, features: Iterable[Binned]) -> list[Integers]:
    """Each feature's bin per row, after any merge."""
    numbers = ((one.bins, batch[bin_column(one.name)].to_numpy()) for one in features)
    return [np.take(bins.bin_of_part, part) if bins.merges else part for bins, part in numbers]


@dataclass(frozen=True)
class BinNumbers:
    """The step that adds each feature's position in `Bins.parts`.

    Those are the bins before any merge, so that missing and special values can still be told apart.
    """

    bins: Mapping[str, Bins]

    @classmethod
    def of(cls, features: Iterable[Binned]) -> "BinNumbers":
        return cls({feature.name: feature.bins.unmerged for feature in features})

    @property
    def columns(self) -> list[str]:
        return list(self.bins)

    @property
    def adds(self) -> dict[str, str]:
        return {bin_column(name): "number" for name in self.bins}

    def __call__(self, batch: Batch) -> Batch:
        return batch.with_columns(
            {
                bin_column(name): pa.array(
                    bins.assign(batch[name], name).astype(np.min_scalar_type(len(bins)))
                )
                for name, bins in self.bins.items()
            }
        )
