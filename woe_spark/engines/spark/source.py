"""Adds columns to a Spark DataFrame, or divides its rows. All of it is lazy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from woe_spark.binning.models import AnyModel
from woe_spark.scans.samples import Folds, Split
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.settings import ScoreSettings, TransformSettings

from .encode import encode, score
from .paths import spark_path
from .split import sample_number
from .table import SparkTable
from .thin_rows import ObservedThinRows


@dataclass(frozen=True)
class SparkSource:
    table: SparkTable
    # Only for a frame that is about to be written: a lazy one has nothing to report.
    observed: ObservedThinRows | None = None

    @property
    def frame(self) -> DataFrame:
        return self.table.frame

    def encode(self, model: AnyModel, levels: Mapping[str, Any], settings: TransformSettings) -> DataFrame:
        self.table.require_unambiguous(model.names)
        return encode(
            self.table, model, level_frames(self.frame.sparkSession, levels), settings, self.observed
        )

    def score(self, card: AnyCard, settings: ScoreSettings, model_hash: str = "") -> DataFrame:
        self.table.require_unambiguous(card.model.names)
        return score(self.table, card, settings, self.observed, model_hash)

    def samples(self, rule: Split | Folds) -> list["SparkSource"]:
        self.table.require_unambiguous(rule.columns)
        number = sample_number(self.table, rule)
        return [SparkSource(self.table.where(f"{number} = {k}")) for k in range(len(rule.samples))]

    def concatenate(self, frames: Sequence[DataFrame]) -> DataFrame:
        return reduce(lambda first, second: first.union(second), frames)


def level_frames(spark: SparkSession, levels: Mapping[str, Any]) -> dict[str, DataFrame]:
    """Each feature's stored levels as a DataFrame, wherever they are."""

    def as_frame(source: Any) -> DataFrame:
        if isinstance(source, str):
            return spark.read.parquet(spark_path(source))
        return spark.createDataFrame(source.to_pandas()) if isinstance(source, pa.Table) else source

    return {name: as_frame(source) for name, source in levels.items()}
