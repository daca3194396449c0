"""The table of a feature's stored levels, whose counts and WOE stay in Spark."""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from woe_spark.binning.counting.rows import TALLY
from woe_spark.binning.counting.stored_levels import LevelRequest, LevelSummary

from .failures import explained
from .woe import with_woe


def summarise_levels(partials: DataFrame, request: LevelRequest) -> LevelSummary:
    every = partials.groupBy("level").agg(*_sums())
    every = every.where(F.col("level").isNotNull() & ~F.col("level").isin(list(request.special)))
    every = with_woe(every, request.totals, request.shrinkage, request.flip_sign)
    rare = F.col("rows") < request.min_rows
    with explained():
        # Unlike `cache`, a checkpoint can never be served to a later fit on changed files.
        every = every if is_remote(every) else every.localCheckpoint()
        found = {row[0]: row.asDict() for row in every.groupBy(rare).agg(*_summary()).collect()}
    kept, others = found.get(False, {}), found.get(True, {})
    return LevelSummary(
        every.where(~rare).select("level", *TALLY, "woe", "iv"),
        kept.get("levels", 0),
        tally=np.array([kept.get(name, 0.0) for name in TALLY]),
        rare_tally=np.array([others.get(name, 0.0) for name in TALLY]),
        iv=kept.get("iv", 0.0),
        digest=kept.get("digest", 0),
    )


def is_remote(frame: DataFrame) -> bool:
    """Over Spark Connect, which may be serverless."""
    return ".connect." in type(frame).__module__


def _sums() -> list[Column]:
    return [F.sum(name).alias(name) for name in TALLY]


def _summary() -> list[Column]:
    """Sums that do not depend on the order of the rows."""
    return [
        F.expr("count(*) AS levels"),
        F.expr("CAST(sum(CAST(iv AS DECIMAL(28, 20))) AS DOUBLE) AS iv"),
        F.expr("bit_xor(xxhash64(level, rows, CAST(events AS FLOAT), CAST(woe AS FLOAT))) AS digest"),
        *_sums(),
    ]
