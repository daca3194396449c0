"""Derived columns as Spark SQL, so that adding them is lazy and puts no Python in the plan."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from woe_spark.binning.derived import InputBins, expression_inputs
from woe_spark.deploy.dialects import SqlSyntax
from woe_spark.deploy.expression_sql import ExpressionSql
from woe_spark.values.expressions import Derivation, Derive, Input

from .expressions import SparkColumn, literal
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
    # Text is parsed in a step of its own, so that this is done once.
    parsed = {one: _parsed(column(one.name), one) for one in raw}
    typed = {one: SparkColumn(T.StructField(f"{values[one]}_typed", parsed[one][1])) for one in raw}
    working = [*values.values(), *(one.field.name for one in typed.values())]
    frame = frame.selectExpr("*", *(f"{parsed[one][0]} AS {typed[one].column}" for one in raw))
    frame = frame.selectExpr("*", *(f"{_value(typed[one], one)} AS {values[one]}" for one in raw))
    added: dict[str, SparkColumn] = {}
    # Each select is analysed with all before it, so there is a new one only where a definition needs it.
    waiting: dict[str, str] = {}
    for number, (name, derivation) in enumerate(derived.items()):
        if any(one.name in waiting for one in derivation.inputs):
            frame = frame.selectExpr("*", *waiting.values())
            waiting = {}
        values |= {one: added[one.name].column for one in derivation.inputs if one.reading.derivation}
        sql = _SparkSql(SqlSyntax("spark"), name, values).value(derivation.expression)
        kind = _TYPES[derivation.expression.feature_type]
        added[name] = SparkColumn(T.StructField(f"_woe_spark_derived_{number}", kind))
        waiting[name] = f"CAST({sql} AS {kind.simpleString()}) AS {added[name].column}"
    return frame.selectExpr("*", *waiting.values()).drop(*working), added


def with_named_columns(
    frame: DataFrame, column: Callable[[str], SparkColumn], steps: Sequence[Derive], kept: Sequence[str]
) -> DataFrame:
    """Returns the `kept` columns, followed by the derived ones under their own names."""
    derived = {name: one for step in steps for name, one in step.derivation.needed_for(step.name).items()}
    frame, added = with_derived_columns(frame, column, derived)
    named = [f"{added[step.name].column} AS {quoted(step.name)}" for step in steps]
    return frame.selectExpr(*map(quoted, kept), *named)


def _parsed(column: SparkColumn, wanted: Input) -> tuple[str, T.DataType]:
    return column.converted(InputBins.of(wanted).bins) or (column.column, column.field.dataType)


def _value(column: SparkColumn, wanted: Input) -> str:
    """Returns SQL for the twin of `Input.values`."""
    binned = InputBins.of(wanted)
    bins = binned.bins
    null = f"CAST(NULL AS {_TYPES[bins.type].simpleString()})"
    if not isinstance(column.field.dataType, _READABLE[bins.type]):
        # Only a column without any value can be of another type.
        return null
    value = _as_held(column, bins.type)
    return value if bins.type == "boolean" else column.case(bins, binned.results(value, null))


def _as_held(column: SparkColumn, kind: str) -> str:
    stored = column.field.dataType
    if isinstance(stored, T.FloatType):
        return _shortest_decimal(column.column)
    if isinstance(stored, T.TimestampType):
        return f"({_EPOCH} + INTERVAL '0.000001' SECOND * unix_micros({column.column}))"
    return f"CAST({column.column} AS {_TYPES[kind].simpleString()})"


def _shortest_decimal(value: str) -> str:
    """Before version 19, Java prints a large float32 with more digits than it needs."""
    rounded = [
        f"CAST(format_string('%.{digits}e', CAST({value} AS DOUBLE)) AS DOUBLE)" for digits in (5, 6, 7)
    ]
    whens = " ".join(f"WHEN CAST({one} AS FLOAT) = {value} THEN {one}" for one in rounded)
    printed = f"CAST(CAST({value} AS STRING) AS DOUBLE)"
    return f"CASE WHEN abs({value}) NOT BETWEEN 1e7 AND 1e39 THEN {printed} {whens} ELSE {printed} END"
