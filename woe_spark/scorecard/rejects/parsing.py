"""Reads `rejects.filter`. It is evaluated in the scan, not by Spark, so that both engines agree."""

from collections.abc import Callable, Sequence
from typing import Any

import sqlglot
from sqlglot import exp

from woe_spark.errors import SettingsError
from woe_spark.scans.feature_types import EXACT_INTEGERS, ORDERED_TYPES, FeatureType, level_text, parse_number
from woe_spark.values.description import BLANKS

from .condition import ColumnTest, Combination, Condition

_ORDERS: dict[type, Any] = {
    exp.LT: "less",
    exp.LTE: "less_equal",
    exp.GT: "greater",
    exp.GTE: "greater_equal",
}
_REMEDY = (
    "Compare a column with a value by =, <>, <, <=, >, >=, IN, BETWEEN or IS NULL, joined by AND, OR and NOT."
)


def filter_columns(text: str) -> list[str]:
    return list(dict.fromkeys(column.name for column in _tree(text).find_all(exp.Column)))


def parse_filter(text: str, type_of: Callable[[str], FeatureType | None]) -> Condition:
    def compare(column: Any, test: Any, literals: Sequence[Any]) -> ColumnTest:
        if not isinstance(column, exp.Column) or column.table:
            raise _unsupported(column)
        name, kind, values = column.name, type_of(column.name) or "text", list(map(_value, literals))
        if kind not in ORDERED_TYPES:
            if test not in ("isin", "isnull"):
                raise SettingsError(f"rejects.filter orders {name!r}, which is {kind}. Use = or IN.")
            return ColumnTest(
                name, test, tuple(level_text(value, kind).strip(BLANKS) for value in values), True
            )
        points = [parse_number(value, kind) for value in values]
        exact = tuple(point for point in points if point is not None and abs(point) < EXACT_INTEGERS)
        if len(exact) < len(points):
            raise SettingsError(
                f"rejects.filter compares {name!r}, a {kind}, with {values}. Give one, of up to 15 digits."
            )
        return ColumnTest(name, test, exact, False)

    def read(node: Any) -> Condition:
        if isinstance(node, exp.Paren):
            return read(node.this)
        if isinstance(node, exp.Not):
            return Combination("not", (read(node.this),))
        if isinstance(node, exp.And | exp.Or):
            return Combination("and" if isinstance(node, exp.And) else "or", tuple(map(read, node.flatten())))
        if isinstance(node, exp.Column):
            return compare(node, "isin", [exp.true()])
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            is_null = compare(node.this, "isnull", [])
            return Combination("not", (is_null,)) if node.args.get("negate") else is_null
        if isinstance(node, exp.In) and node.expressions:
            return compare(node.this, "isin", node.expressions)
        if isinstance(node, exp.EQ | exp.NEQ):
            equal = compare(node.this, "isin", [node.expression])
            return equal if isinstance(node, exp.EQ) else Combination("not", (equal,))
        if isinstance(node, exp.Between):
            ends = ("greater_equal", node.args["low"]), ("less_equal", node.args["high"])
            return Combination("and", tuple(compare(node.this, test, [end]) for test, end in ends))
        if type(node) in _ORDERS:
            return compare(node.this, _ORDERS[type(node)], [node.expression])
        raise _unsupported(node)

    return read(_tree(text))


def _tree(text: str) -> Any:
    try:
        return sqlglot.parse_one(text, read="spark")
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise SettingsError(f"rejects.filter = {text!r} is not a condition. {_REMEDY}") from None


def _value(node: Any) -> Any:
    if isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
        return _value(node.this)
    if isinstance(node, exp.Boolean) or (isinstance(node, exp.Literal) and node.is_string):
        return node.this
    if node.is_number:
        return node.to_py()
    raise _unsupported(node)


def _unsupported(node: Any) -> SettingsError:
    return SettingsError(f"rejects.filter cannot use {node.sql('spark')}. {_REMEDY}")
