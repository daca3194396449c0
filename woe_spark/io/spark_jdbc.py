"""A database's table or query, read over several connections when the options name a column to split on."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from woe_spark.engines.spark.failures import database_errors, failure
from woe_spark.engines.spark.sql_text import quoted, text_literal
from woe_spark.errors import SettingsError, listing
from woe_spark.settings import InputSettings
from woe_spark.settings.output import with_environment

# Without a fetch size, PostgreSQL's driver holds a task's whole result in memory.
_FETCH_ROWS = 10_000
_CONNECTIONS = 8
_SPLITTING = ("partitioncolumn", "lowerbound", "upperbound", "numpartitions")
_SPARKS_OWN = (*_SPLITTING, "dbtable", "query", "customschema", "prefertimestampntz")
_SPLIT = "woe_spark_split"

Load = Callable[..., DataFrame]


def read_jdbc(spark: SparkSession, settings: InputSettings) -> DataFrame:
    given = with_environment(settings.options)
    # Spark's options ignore case, but a driver's may not.
    own = {key.lower(): value for key, value in given.items() if key.lower() in _SPARKS_OWN}
    shared = {key: value for key, value in given.items() if key.lower() not in _SPARKS_OWN}
    query = settings.query or own.get("query")
    table = settings.table or own.get("dbtable")
    if bool(query) == bool(table):
        raise SettingsError('input.format = "jdbc" needs one of input.table and input.query.')
    source = table or f"({str(query).strip().rstrip(';')}\n) woe_spark"
    url = shared.get("url", "")
    types = [own["customschema"]] if own.get("customschema") else []

    def load(dbtable: str, **more: str) -> DataFrame:
        reader = spark.read.format("jdbc").options(fetchsize=_FETCH_ROWS, customSchema=", ".join(types))
        frame = reader.options(**shared).options(**more, dbtable=dbtable).load()
        _ = frame.schema
        return frame

    splitting = {key: own[key] for key in _SPLITTING if key in own}
    with database_errors("input"):
        whole = load(source)
        as_written = own.get("prefertimestampntz", "true").lower() == "true"
        zoneless = _zoneless(load, source, whole, url) if as_written else []
        # JDBC reads a time in the JVM's zone, which may also skip it. Its text is the same everywhere.
        types += (f"{quoted(column)} string" for column in zoneless)
        if "partitioncolumn" in own:
            column = _resolved(own["partitioncolumn"], whole.columns)
            if "lowerbound" not in own and "upperbound" not in own:
                splitting = _with_bounds(load, source, _name(column, url), splitting)
            if splitting and column in zoneless:
                # Spark does not split on text, so it gets the column once more.
                names = ", ".join(_name(one, url) for one in whole.columns)
                source = f"(SELECT {names}, {_name(column, url)} AS {_name(_SPLIT, url)} FROM {source}) split"
                splitting["partitioncolumn"] = _SPLIT
        frame = load(source, **splitting).drop(_SPLIT)
    return frame.withColumns({column: F.expr(_time(column)) for column in zoneless}) if zoneless else frame


def _zoneless(load: Load, source: str, whole: DataFrame, url: str) -> list[str]:
    """The columns of times that have no zone in the database."""
    times = [column for column, kind in whole.dtypes if kind == "timestamp"]
    if not times:
        return []
    preferred = dict(load(source, preferTimestampNTZ="true").dtypes)
    times = [column for column in times if preferred[column] == "timestamp_ntz"]
    if not times or not url.startswith("jdbc:postgresql"):
        return times
    # Spark 3.5 takes all of PostgreSQL's times for such.
    asked = (f"pg_typeof((SELECT {_name(column, url)} FROM {source} LIMIT 0))::text" for column in times)
    query = ", ".join(f"{kind} AS c{i}" for i, kind in enumerate(asked))
    kinds = load(f"(SELECT {query}) kinds", customSchema="").collect()[0]
    return [
        column for column, kind in zip(times, kinds, strict=True) if kind == "timestamp without time zone"
    ]


def _time(column: str) -> str:
    text = quoted(column)
    message = f"The column {column!r} holds a value that is no time. Convert it in input.query."
    return (
        f"CASE WHEN {text} = 'infinity' THEN TIMESTAMP_NTZ '9999-12-31 23:59:59.999' "
        f"WHEN {text} = '-infinity' THEN TIMESTAMP_NTZ '0001-01-01 00:00:00' "
        f"WHEN {text} IS NOT NULL "
        f"THEN coalesce(try_cast({text} AS timestamp_ntz), {failure(text_literal(message))}) END"
    )


def _with_bounds(load: Load, source: str, name: str, splitting: dict[str, str]) -> dict[str, str]:
    """The bounds only place the splits: rows beyond them, and nulls, go to the outer tasks."""
    ends = load(f"(SELECT min({name}) AS low, max({name}) AS high FROM {source}) ends", customSchema="")
    low, high = ends.collect()[0]
    if low is None:
        return {}
    bounds = {"lowerbound": _bound(low), "upperbound": _bound(high)}
    return {"numpartitions": str(_CONNECTIONS)} | splitting | bounds


def _name(column: str, url: str) -> str:
    mark = "`" if url.startswith(("jdbc:mysql", "jdbc:mariadb")) else '"'
    return mark + column.replace(mark, mark * 2) + mark


def _resolved(name: str, columns: list[str]) -> str:
    for column in sorted(columns, key=lambda column: column != name):
        if column.lower() == name.strip('"`').lower():
            return column
    raise SettingsError(f"input.options.partitionColumn = {name!r} is none of {listing(columns, 20)}.")


def _bound(value: Any) -> str:
    """Spark wants whole numbers, dates or timestamps."""
    return str(math.floor(value) if isinstance(value, int | float | Decimal) else value)
