"""Finds the partitions and row groups in which a filter cannot hold, so that no task reads them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from woe_spark.scans.arrays import Flags
from woe_spark.scans.batch import Batch
from woe_spark.values.expressions import FUNCTIONS, Call, Column, Constant, Expression, IsIn, Widened


class Bounds(NamedTuple):
    """A column's lowest and highest value in each row group, or null where that is unknown."""

    lowest: pa.Array
    highest: pa.Array


def row_group_bounds(footer: Any, field: pa.Field) -> Bounds:
    """Reads a column's bounds from the statistics in a Parquet footer."""
    unknown = pa.nulls(footer.num_row_groups)
    kind = getattr(field.type, "value_type", field.type)
    paths = [column.path for column in footer.schema]
    # The raw statistics of a decimal lack its scale.
    if paths.count(field.name) != 1 or pa.types.is_decimal(kind):
        return Bounds(unknown, unknown)
    groups = map(footer.row_group, range(footer.num_row_groups))
    statistics = (group.column(paths.index(field.name)).statistics for group in groups)
    known = [one if one is not None and one.has_min_max else None for one in statistics]
    # A long text's bound may be cut in the middle of a character.
    with suppress(pa.ArrowException, OverflowError):
        lowest = pa.array([one and one.min_raw for one in known], kind, from_pandas=True)
        highest = pa.array([one and one.max_raw for one in known], kind)
        # Statistics leave out NaN, which Spark puts above every number.
        return Bounds(lowest, unknown if pa.types.is_floating(kind) else highest)
    return Bounds(unknown, unknown)


def may_hold(
    condition: Expression, size: int, exact: Mapping[str, pa.Array], bounds: Mapping[str, Bounds]
) -> Flags:
    """Returns whether a condition may hold in each of `size` sets of rows.

    The columns of `exact` have one value in each set. Nothing is known of those in neither mapping.
    """
    unknown = Bounds(pa.nulls(size), pa.nulls(size))
    lowest = Batch(size, lambda name: exact.get(name, bounds.get(name, unknown).lowest))
    highest = Batch(size, lambda name: exact.get(name, bounds.get(name, unknown).highest))

    def may_be_below(operator: str, left: Expression, right: Expression) -> Flags:
        if not (_keeps_order(left) and _keeps_order(right)):
            return np.ones(size, bool)
        found = FUNCTIONS[operator](left.values(lowest), right.values(highest))
        return found.fill_null(True).to_numpy(zero_copy_only=False)

    def judged(part: Expression) -> Flags:
        if exact.keys() >= set(part.columns):
            return part.holds(lowest)
        match part:
            case Call("and", (left, right)):
                return judged(left) & judged(right)
            case Call("or", (left, right)):
                return judged(left) | judged(right)
            case Call("<" | "<=" as operator, (left, right)):
                return may_be_below(operator, left, right)
            case Call(">" | ">=" as operator, (left, right)):
                return may_be_below(operator.replace(">", "<"), right, left)
            case Call("=", (left, right)):
                return may_be_below("<=", left, right) & may_be_below("<=", right, left)
            case IsIn(operand, among) if among:
                first = Constant(min(among), operand.type)
                last = Constant(max(among), operand.type)
                return may_be_below("<=", first, operand) & may_be_below("<=", operand, last)
        return np.ones(size, bool)

    return judged(condition)


def _keeps_order(operand: Expression) -> bool:
    """Whether it is lowest where its column is."""
    return all(type(part) in (Column, Constant, Widened) for part in operand.walk())
