"""The time zone that a column in memory is likely to be in."""

import sys
import time
from functools import partial

import pyarrow as pa

from woe_spark.scans.arrow_columns import arrow_feature_type, is_empty
from woe_spark.scorecard.terms import Binned
from woe_spark.values.columns import holds_text
from woe_spark.values.feature_types import TIME_TYPES
from woe_spark.values.zones import is_utc, require_utc, require_zone_in_text


def zone_of(column_type: pa.DataType) -> str | None:
    return getattr(getattr(column_type, "value_type", column_type), "tz", None)


def local_zone(column_type: pa.DataType) -> str:
    """Its own; else the Spark session's, in which `toPandas` leaves times; else the machine's."""
    own = zone_of(column_type)
    if own and not is_utc(own):
        return own
    spark = "pyspark.sql" in sys.modules and sys.modules["pyspark.sql"].SparkSession.getActiveSession()
    if spark:
        return str(spark.conf.get("spark.sql.session.timeZone"))
    return own or (time.tzname[-1] if time.timezone or time.daylight else "UTC")


def require_fitted_zone(feature: Binned, column: pa.Array) -> None:
    """Fails where the column's times would be binned in another zone than training's were."""
    if feature.bins.type not in TIME_TYPES or is_empty(column):
        return
    fitted = feature.bins.reading
    if arrow_feature_type(column.type) != "text":
        if bool(zone_of(column.type)) != fitted.zoned:
            require_utc(feature.name, fitted, local_zone(column.type))
    elif feature.bins.type == "timestamp":
        require_zone_in_text(feature.name, fitted, local_zone(column.type), partial(holds_text, column))
