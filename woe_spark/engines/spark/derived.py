"""Derived columns as Spark SQL, so that adding them is lazy and puts no Python in the plan."""

from collections.abc import Callable, Mapping
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from woe_spark.binning.derived import InputBins, expression_inputs
from woe_spark.deploy.dialects import SqlSyntax
from woe_spark.deploy.expression_sql import ExpressionSql
from woe_spark.values.expressions import Derivation, Input

from .expressions import SparkColumn, literal
from .parsed_column import ComputedColumn
from .sql_text import quoted

# Times are held without a zone, so that the session's has no say.
_TYPES = {
    "number": T.DoubleType(),
    "text": T.StringType(),
    "boolean": T.BooleanType(),
    "date": T.DateType(),
    "timestamp": T.TimestampNTZType(),
}
_TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)
_READABLE: dict[str, Any] = {
    "number": T.NumericType,
    "text": T.StringType,
    "boolean": T.BooleanType,
    "date": _TIMES,
    "timestamp": _TIMES,
}
_EPOCH = "TIMESTAMP_NTZ'1970-01-01 00:00:00'"


class _SparkSql(ExpressionSql):
    """Spark's dialect, written to mean the same under any session's settings."""

    def template(self, function: str) -> str:
        return "CAST({0} AS TIMESTAMP_NTZ)" if function == "timestamp" else super().template(function)

    def constant(self, value: Any) -> str:
        return literal(value) if isinstance(value, str | float) else super().constant(value)


def with_derived_columns(
    frame: DataFrame, column: Callable[[str], SparkColumn], derived: Mapping[str, Derivation]
) -> tuple[DataFrame, dict[str, SparkColumn]]:
    """Adds each derived column under a working name. Returns the frame, and those columns by their own names.

    `column` gives the frame's own columns, and a definition must come after those that it uses.
    """
    raw = expression_inputs(derived.values())
    values = {one: f"_woe_spark_input_{number}" for number, one in enumerate(raw)}
    working = list(values.values())
    frame = frame.selectExpr("*", *(f"{_value(column(one.name), one)} AS {values[one]}" for one in raw))
    added: dict[str, SparkColumn] = {}
    for number, (name, derivation) in enumerate(derived.items()):
        values |= {one: added[one.name].column for one in derivation.inputs if one.reading.derivation}
        sql = _SparkSql(SqlSyntax("spark"), name, values).value(derivation.expression)
        kind = _TYPES[derivation.expression.feature_type]
        added[name] = SparkColumn(T.StructField(f"_woe_spark_derived_{number}", kind))
        frame = frame.selectExpr("*", f"CAST({sql} AS {kind.simpleString()}) AS {added[name].column}")
    return frame.drop(*working), added


def with_named_columns(
    frame: DataFrame, column: Callable[[str], SparkColumn], derived: Mapping[str, Derivation], kept: list[str]
) -> DataFrame:
    """Returns the `kept` columns, followed by the derived ones under their own names."""
    frame, added = with_derived_columns(frame, column, derived)
    return frame.selectExpr(*map(quoted, kept), *(f"{one.column} AS {quoted(name)}" for name, one in added.items()))


def _value(column: SparkColumn, wanted: Input) -> str:
    """Returns SQL for the twin of `Input.values`."""
    bins = InputBins.of(wanted).bins
    null = f"CAST(NULL AS {_TYPES[bins.type].simpleString()})"
    if converted := column.converted(bins):
        sql, kind = converted
        column = ComputedColumn(T.StructField(wanted.name, kind), sql=sql)
    elif not isinstance(column.field.dataType, _READABLE[bins.type]):
        # Only a column without any value can be of another type.
        return null
    value = _as_held(column, bins.type)
    if bins.type == "boolean":
        return value
    held = bins.other if bins.type == "text" else 0
    return column.case(bins, [value if index == held else null for index in range(len(bins))])


def _as_held(column: SparkColumn, kind: str) -> str:
    stored = column.field.dataType
    if isinstance(stored, T.FloatType):
        return _shortest_decimal(column.column)
    if isinstance(stored, T.TimestampType):
        return f"({_EPOCH} + INTERVAL '0.000001' SECOND * unix_micros({column.column}))"
    return f"CAST({column.column} AS {_TYPES[kind].simpleString()})"


def _shortest_decimal(value: str) -> str:
    """Before version 19, Java prints a large float32 with more digits than it needs."""
    rounded = [f"CAST(format_string('%.{digits}e', CAST({value} AS DOUBLE)) AS DOUBLE)" for digits in (5, 6, 7)]
    whens = " ".join(f"WHEN CAST({one} AS FLOAT) = {value} THEN {one}" for one in rounded)
    printed = f"CAST(CAST({value} AS STRING) AS DOUBLE)"
    return f"CASE WHEN abs({value}) < 16777216 THEN {printed} {whens} ELSE {printed} END"
