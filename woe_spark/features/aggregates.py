"""Reads a history feature's SQL: aggregates of a source's rows, and arithmetic on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import SettingsError, suggestion
from woe_spark.scans.batch import Batch, arrow_feature_type
from woe_spark.values.expressions import Call, Expression

if TYPE_CHECKING:
    from woe_spark.engines.table import Source

_SYNONYMS = {"avg": "mean", "std": "stddev", "stddev_samp": "stddev"}
# The feature type that each aggregate's argument must have, where any will not do.
_ARGUMENTS = {
    "count": None,
    "sum": "number",
    "mean": "number",
    "min": None,
    "max": None,
    "stddev": "number",
    "first": None,
    "last": None,
    "slope": "number",
    "time_since": "boolean",
    "time_since_first": "boolean",
    "longest_run": "boolean",
}
_OF_ROWS = ("count", "time_since", "time_since_first")
_KEEP_TYPE = ("min", "max", "first", "last")


@dataclass(frozen=True)
class Aggregate:
    """One value from the rows of a window that pass the filter. The function "distinct" counts values."""

    function: str
    argument: Expression | None
    filter: Expression | None

    @property
    def type(self) -> pa.DataType:
        if self.function in _KEEP_TYPE and self.argument is not None:
            return self.argument.type
        return pa.int64() if self.function in ("count", "distinct") else pa.float64()

    @property
    def columns(self) -> list[str]:
        return [name for part in (self.argument, self.filter) if part is not None for name in part.columns]


@dataclass(frozen=True)
class Formula:
    """Aggregates, and the expression that combines them under those names. A lone aggregate has none."""

    aggregates: Mapping[str, Aggregate]
    expression: Expression | None

    @property
    def type(self) -> pa.DataType:
        return (self.expression or next(iter(self.aggregates.values()))).type

    def values(self, aggregated: Mapping[str, pa.Array]) -> pa.Array:
        """Returns the feature, given each of its aggregates."""
        first = next(iter(aggregated.values()))
        if self.expression is None:
            return first
        return self.expression.values(Batch(len(first), aggregated.__getitem__))


def parse_formula(text: str, setting: str, source: "Source") -> Formula:
    """Reads a feature's SQL on a source's columns. Whatever is not understood is refused by name."""
    from sqlglot import exp

    from woe_spark.values.derive import typed_expression
    from woe_spark.values.sql import parse_tree

    aggregates: dict[str, Aggregate] = {}

    def replaced(node: Any) -> Any:
        if isinstance(node, exp.Column):
            raise SettingsError(
                f"{setting} uses {node.name!r} outside an aggregate. Put it in one, such as last or sum."
            )
        if not _is_aggregate(node):
            return node
        aggregate = _aggregate(node, setting, source)
        name = f"{aggregate.function}_{len(aggregates) + 1}"
        aggregates[name] = aggregate
        return exp.column(name)

    outer = parse_tree(text, setting).transform(replaced)
    if not aggregates:
        raise SettingsError(f"{setting} has no aggregate. Use one of {', '.join(_ARGUMENTS)}.")
    if isinstance(outer, exp.Column):
        return Formula(aggregates, None)
    types = {name: str(arrow_feature_type(one.type)) for name, one in aggregates.items()}
    return Formula(aggregates, typed_expression(outer, setting, types))


def _is_aggregate(node: Any) -> bool:
    """A function that sqlglot does not know counts too, so that a misspelled aggregate is named as one."""
    from sqlglot import exp

    if isinstance(node, exp.Anonymous) and _function_name(node) not in _ARGUMENTS:
        return not any(_is_aggregate(part) for argument in node.expressions for part in argument.walk())
    return isinstance(node, exp.AggFunc | exp.Anonymous | exp.Filter | exp.IgnoreNulls)


def _function_name(node: Any) -> str:
    name = (node.name if node.key == "anonymous" else getattr(node, "sql_name", lambda: node.key)()).lower()
    return _SYNONYMS.get(name, name)


def _aggregate(node: Any, setting: str, source: "Source") -> Aggregate:
    from sqlglot import exp

    from woe_spark.values.derive import typed_expression

    written = node.sql("spark")

    def typed(part: Any, wanted: str | None) -> Expression:
        if any(_function_name(inner) in _ARGUMENTS for inner in part.find_all(exp.Func)):
            raise SettingsError(f"{setting} has an aggregate inside another, in {written}. Keep them apart.")
        expression = typed_expression(part, setting, source)
        if wanted not in (None, expression.feature_type):
            needed = "a condition" if wanted == "boolean" else "a number"
            raise SettingsError(
                f"{setting} needs {needed} in {written}, which has a {expression.feature_type}. Correct it."
            )
        return expression

    conditions = []
    if isinstance(node, exp.Filter):
        conditions.append(typed(node.expression.this, "boolean"))
        node = node.this
    skips_missing = isinstance(node, exp.IgnoreNulls)
    call = node.this if skips_missing else node
    function = _function_name(call)
    if function not in _ARGUMENTS:
        hint = suggestion(function, _ARGUMENTS) or f" The aggregates are {', '.join(_ARGUMENTS)}."
        raise SettingsError(f"{setting} uses {function}, which is not an aggregate of history.{hint}")

    parts = [part for part in call.iter_expressions() if not isinstance(part, exp.Star)]
    is_distinct = function == "count" and bool(parts) and isinstance(parts[0], exp.Distinct)
    if is_distinct:
        parts = parts[0].expressions
    if len(parts) > 1 or not (parts or function in _OF_ROWS):
        raise SettingsError(f"{setting} has {written}, but {function} takes one argument.")
    argument = typed(parts[0], _ARGUMENTS[function]) if parts else None

    if argument is not None and skips_missing:
        conditions.append(Call("not", (Call("is null", (argument,)),)))
    if argument is not None and function.startswith("time_since"):
        conditions.append(argument)
        argument = None
    if argument is not None and function == "longest_run":
        argument = Call("coalesce", (argument, typed(exp.false(), "boolean")))
    if argument is not None and is_distinct and isinstance(parts[0], exp.Column):
        argument = _Unrounded(argument, argument.type)
    condition = reduce(lambda first, second: Call("and", (first, second)), conditions) if conditions else None
    return Aggregate("distinct" if is_distinct else function, argument, condition)


@dataclass(frozen=True)
class _Unrounded(Expression):
    """A column whose whole numbers stay as they are stored, since doubles would merge long ids."""

    column: Expression
    type: pa.DataType

    @property
    def parts(self) -> tuple[Expression, ...]:
        return (self.column,)

    def values(self, batch: Batch) -> pa.Array:
        values = self.column.values(batch)
        stored = batch[self.columns[0]]
        is_exact = pa.types.is_integer(stored.type) or pa.types.is_decimal(stored.type)
        return pc.if_else(values.is_valid(), stored, None) if is_exact else values
