"""WOE as DataFrame expressions. `binning.woe` holds the same formulas for counts that fit the driver."""

import numpy as np
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from woe_spark.binning.counters import TALLY, LevelRequest, LevelSummary
from woe_spark.binning.kinds import Binary
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.woe import HALF_ROW
from woe_spark.engines.table import Table
from woe_spark.errors import DataError, listing

from .failures import explained, failure
from .session import is_remote
from .sql_text import literal_frame, text_literal

_ADDED = ("event_rate", "odds", "non_event_share", "event_share", "woe", "iv")
_TOTALS = ("_all_non_events", "_all_events")
# Sums that do not depend on the order of the rows.
_SUMMARY = (
    "count(*) AS levels",
    "CAST(sum(CAST(iv AS DECIMAL(28, 20))) AS DOUBLE) AS iv",
    "bit_xor(xxhash64(level, rows, CAST(events AS FLOAT), CAST(woe AS FLOAT))) AS digest",
)


def require_counts(table: Table) -> None:
    table.require(["feature", "bin"], "ws.woe")
    for name in ("non_events", "events"):
        table.require_number(name, "ws.woe")


def woe_table(counts: DataFrame, mean_weight: float, shrinkage: Column | float, flip_sign: bool) -> DataFrame:
    """Adds the figures to counts per feature and bin. Each feature's own sums are its totals."""
    if taken := [name for name in counts.columns if name.lower() in _ADDED]:
        raise DataError(f"The counts already have {listing(taken)}. Drop or rename those columns.")
    # A window would put all of a feature's levels into one partition.
    totals = counts.groupBy(F.col("feature").alias("_feature")).agg(
        _checked_sum("non_events").alias(_TOTALS[0]), _checked_sum("events").alias(_TOTALS[1])
    )
    joined = counts.join(F.broadcast(totals), F.col("feature").eqNullSafe(F.col("_feature")))
    figures = _figures(F.col(_TOTALS[0]), F.col(_TOTALS[1]), mean_weight, F.lit(shrinkage), flip_sign)
    return joined.select("*", *figures).drop("_feature", *_TOTALS)


def _checked_sum(name: str) -> Column:
    message = text_literal(f"{name} holds a null, NaN or negative count. Correct the counts.")
    number = f"CAST({name} AS DOUBLE)"
    return F.expr(f"sum(IF({number} >= 0 AND {number} < double('inf'), {number}, {failure(message)}))")


def _ratio(above: Column, below: Column) -> Column:
    """Null where undefined, with ANSI on or off."""
    return above / F.when(below != 0, below)


def _figures(
    all_non_events: Column, all_events: Column, mean_weight: float, shrinkage: Column, flip_sign: bool
) -> list[Column]:
    non_events = F.col("non_events").cast("double")
    events = F.col("events").cast("double")
    padding = F.when((non_events == 0) | (events == 0), HALF_ROW * mean_weight).otherwise(0.0)
    woe = F.log(_ratio(non_events + padding, all_non_events) / _ratio(events + padding, all_events))
    against_its_class = ((events == 0) & (woe < 0)) | ((non_events == 0) & (woe > 0))
    size = (non_events + events) / mean_weight
    credibility = F.when(size > 0, size / (size + shrinkage)).otherwise(0)
    woe = F.when(against_its_class, 0.0).otherwise(woe) * credibility
    shares = _ratio(non_events, all_non_events), _ratio(events, all_events)
    figures = (
        _ratio(events, non_events + events),
        _ratio(non_events, events),
        *shares,
        (-woe if flip_sign else woe) + 0.0,
        (shares[0] - shares[1]) * woe + 0.0,
    )
    return [figure.alias(name) for figure, name in zip(figures, _ADDED, strict=True)]


def mapping(spark: SparkSession, model: BinnedModel, stored: dict[str, DataFrame]) -> DataFrame:
    """Every bin of the model, and every stored level, with figures computed by `woe_table`."""
    rows = []
    for feature in model.features:
        # The first bin of a feature with stored levels only stands for them.
        for position in range(1 if feature.stored else 0, len(feature.bins)):
            one = feature.bins.bins[position]
            rows.append(
                {
                    "feature": feature.name,
                    "bin": one.label,
                    "kind": one.kind,
                    "non_events": feature.non_events[position],
                    "events": feature.events[position],
                    "shrinkage": feature.shrinkage,
                }
            )
    schema = "feature string, bin string, kind string, non_events double, events double, shrinkage double"
    counts = literal_frame(spark, rows, schema)
    for name, levels in stored.items():
        shrinkage = F.lit(float(model.feature(name).shrinkage))
        counts = counts.union(
            levels.select(F.lit(name), "level", F.lit("levels"), "non_events", "events", shrinkage)
        )
    mean_weight = Binary.cast(model.totals).mean_weight
    return woe_table(counts, mean_weight, F.col("shrinkage"), model.flip_sign).drop("shrinkage")


def summarise_levels(partials: DataFrame, request: LevelRequest) -> LevelSummary:
    """Sums the tasks' tallies into the table of a feature's stored levels, which stays in Spark."""
    sums = [F.sum(name).alias(name) for name in TALLY]
    every = partials.groupBy("level").agg(*sums)
    every = every.where(F.col("level").isNotNull() & ~F.col("level").isin(list(request.special)))
    totals = request.totals
    known = F.lit(totals.non_events), F.lit(totals.events)
    every = every.select(
        "*", *_figures(*known, totals.mean_weight, F.lit(request.shrinkage), request.flip_sign)
    )
    rare = F.col("rows") < request.min_rows
    with explained():
        # Unlike `cache`, a checkpoint can never be served to a later fit on changed files.
        every = every if is_remote(every) else every.localCheckpoint()
        rows = every.groupBy(rare).agg(*map(F.expr, _SUMMARY), *sums).collect()
    found = {row[0]: row.asDict() for row in rows}
    kept = found.get(False, {})
    others = found.get(True, {})
    return LevelSummary(
        every.where(~rare).select("level", *TALLY, "woe", "iv"),
        kept.get("levels", 0),
        tally=np.array([kept.get(name, 0.0) for name in TALLY]),
        rare_tally=np.array([others.get(name, 0.0) for name in TALLY]),
        iv=kept.get("iv", 0.0),
        digest=kept.get("digest", 0),
    )
