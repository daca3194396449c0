"""A derived column's expression as SQL that means the same in each dialect, Spark's engine included."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from woe_spark.binning.derived import InputBins
from woe_spark.errors import SettingsError
from woe_spark.values.expressions import Call, Constant, Expression, Input, IsIn

from .dialects import SqlSyntax, one_of

_COMPARISONS = ("=", "<", "<=", ">", ">=")
_CONDITIONS = (*_COMPARISONS, "and", "or", "not", "is null", "like")
_PARTS = ("year", "month", "day")
# These give whole numbers, which some engines would divide without a remainder.
_COUNTS = (*_PARTS, "datediff", "length")
_NAN = "NULLIF({0}, CAST('NaN' AS DOUBLE))"

_USUAL: dict[str, str | None] = {
    **{operator: f"({{0}} {operator} {{1}})" for operator in (*_COMPARISONS, "+", "-", "*")},
    "and": "({0} AND {1})",
    "or": "({0} OR {1})",
    "not": "(NOT {0})",
    "is null": "({0} IS NULL)",
    "like": "({0} LIKE {1})",
    "/": "({0} / NULLIF({1}, 0))",
    "negative": "(- {0})",
    "nan as null": _NAN,
    "nullif": "NULLIF({0}, {1})",
    "abs": "ABS({0})",
    "floor": "FLOOR({0})",
    "ln": "CASE WHEN {0} > 0 THEN LN({0}) END",
    "log10": "CASE WHEN {0} > 0 THEN LOG10({0}) END",
    "sqrt": "CASE WHEN {0} >= 0 THEN SQRT({0}) END",
    **{part: f"EXTRACT({part.upper()} FROM {{0}})" for part in _PARTS},
    "date": "CAST({0} AS DATE)",
    "timestamp": "CAST({0} AS TIMESTAMP)",
    "datediff": "({0} - {1})",
    "last_day": "LAST_DAY({0})",
    "lower": "LOWER({0})",
    "upper": "UPPER({0})",
    "trim": "TRIM({0})",
    "length": "LENGTH({0})",
    "concat": "({0} || {1})",
    "substring": "SUBSTR({0}, {1}, {2})",
    "right": "RIGHT({0}, {1})",
    "replace": "REPLACE({0}, {1}, {2})",
}
_BY_UNIT = "DATEDIFF(day, {1}, {0})"
_BASE_FIRST = "CASE WHEN {0} > 0 THEN LOG(10, {0}) END"
# SQLite changes the case of A to Z only. Any other letter fails the query, by way of a bad JSON path.
_ONLY_ASCII = (
    "CASE WHEN {0} GLOB '*[^' || CHAR(1) || '-~]*' "
    "THEN JSON_EXTRACT('{{}}', 'SQLite cannot change the case of ' || {0}) ELSE %s({0}) END"
)
# What each dialect writes otherwise. None is a function that it lacks.
_DIFFERENCES: dict[str, dict[str, str | None]] = {
    "spark": {
        # Its FLOOR gives a 64-bit integer. A larger double is whole already.
        "floor": "CASE WHEN ABS({0}) < 1e18 THEN CAST(FLOOR({0}) AS DOUBLE) ELSE {0} END",
        "datediff": "DATEDIFF({0}, {1})",
    },
    "duckdb": {"trim": "TRIM({0}, ' ')"},
    "postgres": {
        "nan as null": "NULLIF({0}, 'NaN'::FLOAT8)",
        "last_day": "CAST(DATE_TRUNC('month', CAST({0} AS TIMESTAMP)) + INTERVAL '1 month -1 day' AS DATE)",
    },
    "sqlite": {
        "nan as null": "{0}",
        "like": "({0} GLOB {1})",
        **{part: f"STRFTIME('%{code}', {{0}})" for part, code in zip(_PARTS, "Ymd", strict=True)},
        "date": "DATE({0})",
        "timestamp": "STRFTIME('%Y-%m-%d %H:%M:%f', {0})",
        "datediff": "(JULIANDAY({0}) - JULIANDAY({1}))",
        "last_day": "DATE({0}, 'start of month', '+1 month', '-1 day')",
        "lower": _ONLY_ASCII % "LOWER",
        "upper": _ONLY_ASCII % "UPPER",
        "right": "SUBSTR({0}, -{1}, {1})",
    },
    "mysql": {
        "nan as null": "{0}",
        "like": "(CONVERT({0} USING utf8mb4) COLLATE utf8mb4_bin LIKE {1})",
        "timestamp": "CAST({0} AS DATETIME(6))",
        "datediff": "DATEDIFF({0}, {1})",
        "length": "CHAR_LENGTH({0})",
        "concat": "CONCAT({0}, {1})",
    },
    "clickhouse": {
        "nan as null": "IF(isNaN({0}), NULL, {0})",
        "date": "toDate32({0})",
        "timestamp": "toDateTime64({0}, 6, 'UTC')",
        "datediff": "dateDiff('day', {1}, {0})",
        # Its own function knows only the dates from 1970 on.
        "last_day": "addDays(addMonths(addDays({0}, 1 - toDayOfMonth({0})), 1), -1)",
        **{name: f"{name}UTF8({{0}})" for name in ("lower", "upper", "length")},
        "substring": "substringUTF8({0}, {1}, {2})",
        "right": "rightUTF8({0}, {1})",
    },
    "snowflake": {"log10": _BASE_FIRST, "timestamp": "CAST({0} AS TIMESTAMP_NTZ)"},
    "bigquery": {
        "nan as null": "IF(IS_NAN({0}), NULL, {0})",
        "timestamp": "CAST({0} AS DATETIME)",
        "datediff": "DATE_DIFF({0}, {1}, DAY)",
        "trim": "TRIM({0}, ' ')",
    },
    "oracle": {
        "nan as null": "NANVL({0}, NULL)",
        "log10": _BASE_FIRST,
        "date": "TRUNC({0})",
        # These may give empty text, which it takes for null.
        **dict.fromkeys(("trim", "concat", "substring", "right", "replace")),
    },
    "tsql": {
        "nan as null": "{0}",
        "ln": "CASE WHEN {0} > 0 THEN LOG({0}) END",
        **{part: f"{part.upper()}({{0}})" for part in _PARTS},
        "timestamp": "CAST({0} AS DATETIME2)",
        "datediff": _BY_UNIT,
        "last_day": "EOMONTH({0})",
        # LEN leaves out spaces at the end.
        "length": "(LEN({0} + N'x') - 1)",
        "concat": "({0} + {1})",
        "substring": "SUBSTRING({0}, {1}, {2})",
        "replace": "REPLACE({0} COLLATE Latin1_General_100_BIN2, {1}, {2})",
    },
    "trino": {
        "nan as null": "IF(IS_NAN({0}), NULL, {0})",
        "timestamp": "CAST({0} AS TIMESTAMP(6))",
        "datediff": "DATE_DIFF('day', {1}, {0})",
        "last_day": "LAST_DAY_OF_MONTH({0})",
        "trim": "TRIM({0}, ' ')",
        "right": "REVERSE(SUBSTR(REVERSE({0}), 1, {1}))",
    },
    "redshift": {
        "nan as null": "NULLIF({0}, 'NaN'::FLOAT8)",
        "log10": "CASE WHEN {0} > 0 THEN LOG({0}) END",
        "datediff": _BY_UNIT,
        "substring": "SUBSTRING({0}, {1}, {2})",
    },
}
# How a pattern of LIKE is respelled, where it has to be.
_PATTERNS = {
    "sqlite": str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}),
    "tsql": str.maketrans({"[": "[[]"}),
}


def input_sql(syntax: SqlSyntax, column: str, wanted: Input) -> str:
    """Returns SQL for the twin of `Input.values`. Gaps and unreadable text are found as bins find them."""
    binned = InputBins.of(wanted)
    bins = binned.bins
    value = syntax.reading(column, bins)
    if bins.type == "boolean":
        return syntax.case(value, binned, [*syntax.dialect.booleans, "NULL", "NULL"])
    if bins.type == "number":
        held = syntax.comparable(value, bins)
    elif bins.type == "text":
        held = value
    else:
        held = ExpressionSql(syntax, wanted.name, {}).template(bins.type).format(value)
    return syntax.case(value, binned, binned.results(held, "NULL"))


@dataclass(frozen=True)
class ExpressionSql:
    """Writes the expression of the derived column `name`, given SQL for the value of each input."""

    syntax: SqlSyntax
    name: str
    inputs: Mapping[Input, str]

    def value(self, expression: Expression) -> str:
        """Returns SQL for its value. In a dialect without booleans, a condition is 1, 0 or null."""
        sql = self._written(expression)
        if _is_condition(expression) and self._lacks_booleans:
            return f"CASE WHEN {sql} THEN 1 WHEN NOT {sql} THEN 0 END"
        return sql

    def template(self, function: str) -> str:
        """Returns the SQL of a function, with {0}, {1} and so on for its arguments."""
        found = _DIFFERENCES[self.syntax.key].get(function, _USUAL[function])
        if found is None:
            raise SettingsError(
                f"{self.name!r} is derived with {function}, which means something else in "
                f"{self.syntax.dialect.title}. Compute it in the table, and fit on that."
            )
        return found

    def constant(self, value: Any) -> str:
        if isinstance(value, bool):
            return self.syntax.dialect.booleans[value]
        if not isinstance(value, dt.date):
            return self.syntax.literal(value)
        kind = "timestamp" if isinstance(value, dt.datetime) else "date"
        if self.syntax.key == "oracle":
            return f"{kind.upper()} '{value}'"
        return self.template(kind).format(f"'{value}'")

    @property
    def _lacks_booleans(self) -> bool:
        return self.syntax.dialect.booleans == ("0", "1")

    def _condition(self, expression: Expression) -> str:
        sql = self._written(expression)
        return f"({sql} = 1)" if self._lacks_booleans and not _is_condition(expression) else sql

    def _compared(self, expression: Expression) -> str:
        """Returns its value, with text put beyond the reach of any collation."""
        sql = self.value(expression)
        is_text = expression.feature_type == "text" and not isinstance(expression, Constant)
        return self.syntax.dialect.exact_text.format(sql) if is_text else sql

    def _written(self, expression: Expression) -> str:
        if isinstance(expression, Input):
            return self.inputs[expression]
        if isinstance(expression, Constant):
            return self.constant(expression.value)
        if isinstance(expression, IsIn):
            operand = self._compared(expression.operand)
            # Some engines look a number up by its bits. Adding 0 turns -0 into 0.
            plus_zero = " + 0" if expression.operand.feature_type == "number" else ""
            return f"({one_of(operand + plus_zero, list(map(self.constant, expression.among)))})"
        assert isinstance(expression, Call)
        sql = self._call(expression.function, expression.arguments)
        return self.syntax.dialect.double.format(sql) if expression.function in _COUNTS else sql

    def _call(self, function: str, arguments: Sequence[Expression]) -> str:
        if function in ("and", "or", "not"):
            return self.template(function).format(*map(self._condition, arguments))
        if function in _COMPARISONS:
            return self.template(function).format(*map(self._compared, arguments))
        if function == "like":
            text, pattern = arguments
            assert isinstance(pattern, Constant)
            respelled = pattern.value.translate(_PATTERNS.get(self.syntax.key, {}))
            return self.template(function).format(self._compared(text), self.constant(respelled))
        if function == "case":
            branches = zip(arguments[:-1:2], arguments[1::2], strict=True)
            whens = " ".join(
                f"WHEN {self._condition(test)} THEN {self.value(then)}" for test, then in branches
            )
            return f"CASE {whens} ELSE {self.value(arguments[-1])} END"
        return self._of_values(function, list(map(self.value, arguments)))

    def _of_values(self, function: str, values: Sequence[str]) -> str:
        if function == "coalesce":
            return f"COALESCE({', '.join(values)})"
        if function in ("least", "greatest"):
            name = function.upper()
            if self.syntax.key in ("spark", "duckdb", "postgres"):
                return f"{name}({', '.join(values)})"
            # The others may give null if any value is, so each null is replaced by one of the other values.
            filled = [self._of_values("coalesce", [*values[i:], *values[:i]]) for i in range(len(values))]
            in_sqlite = "MIN" if function == "least" else "MAX"
            return f"{in_sqlite if self.syntax.key == 'sqlite' else name}({', '.join(filled)})"
        if function == "concat":
            return reduce(self.template(function).format, values)
        return self.template(function).format(*values)


def _is_condition(expression: Expression) -> bool:
    if isinstance(expression, Call):
        return expression.function in _CONDITIONS
    return isinstance(expression, IsIn)
