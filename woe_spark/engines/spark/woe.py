"""WOE as DataFrame expressions. `core.woe` holds the same formulas for counts that fit the driver."""

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from woe_spark.binning.model import WoeModel
from woe_spark.binning.woe import HALF_ROW, Totals
from woe_spark.engines.table import Table
from woe_spark.errors import DataError, listing

from .failures import failure
from .sql_text import literal_frame, text_literal

_ADDED = ("event_rate", "odds", "non_event_share", "event_share", "woe", "iv")
_TOTALS = ("_all_non_events", "_all_events")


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


def with_woe(counts: DataFrame, totals: Totals, shrinkage: float, flip_sign: bool) -> DataFrame:
    """Adds the figures to some of one feature's bins."""
    known = F.lit(totals.non_events), F.lit(totals.events)
    return counts.select("*", *_figures(*known, totals.mean_weight, F.lit(shrinkage), flip_sign))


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
    non_events, events = F.col("non_events").cast("double"), F.col("events").cast("double")
    padding = F.when((non_events == 0) | (events == 0), HALF_ROW * mean_weight).otherwise(0.0)
    woe = F.log(_ratio(non_events + padding, all_non_events) / _ratio(events + padding, all_events))
    against_its_class = ((events == 0) & (woe < 0)) | ((non_events == 0) & (woe > 0))
    size = (non_events + events) / mean_weight
    woe = F.when(against_its_class, 0.0).otherwise(woe) * F.when(
        size > 0, size / (size + shrinkage)
    ).otherwise(0)
    shares = _ratio(non_events, all_non_events), _ratio(events, all_events)
    figures = (
        _ratio(events, non_events + events),
        _ratio(non_events, events),
        *shares,
        (-woe if flip_sign else woe) + 0.0,
        (shares[0] - shares[1]) * woe + 0.0,
    )
    return [figure.alias(name) for figure, name in zip(figures, _ADDED, strict=True)]


def mapping(spark: SparkSession, model: WoeModel, stored: dict[str, DataFrame]) -> DataFrame:
    """Every bin of the model, and every stored level, with figures computed by `woe_table`."""
    rows = [
        {"feature": feature.name, "bin": one.label, "kind": one.kind, "non_events": n, "events": e}
        | {"shrinkage": feature.shrinkage}
        for feature in model.features
        for one, n, e in list(zip(feature.bins.bins, feature.non_events, feature.events, strict=True))[
            bool(feature.stored) :
        ]
    ]
    schema = "feature string, bin string, kind string, non_events double, events double, shrinkage double"
    counts = literal_frame(spark, rows, schema)
    for name, levels in stored.items():
        shrinkage = F.lit(float(model.feature(name).shrinkage))
        counts = counts.union(
            levels.select(F.lit(name), "level", F.lit("levels"), "non_events", "events", shrinkage)
        )
    return woe_table(counts, model.totals.mean_weight, F.col("shrinkage"), model.flip_sign).drop("shrinkage")
