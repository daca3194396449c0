"""Expressions on a row's columns, evaluated on whole batches. `sql` makes them from text.

They are sent to the executors, so they need only numpy and pyarrow. Types have been settled by the parser:
the arguments of a comparison or of arithmetic always have the same one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError
from woe_spark.scans.arrays import Flags
from woe_spark.scans.batch import Batch, is_float32, numbers

from .columns import as_decimals, trimmed_levels
from .reading import Reading

# A value that an expression names with = or IN, after its column.
Listed = frozenset[tuple[str, Any]]

_BOOLEAN = pa.bool_()


class Expression(ABC):
    """A value for each row. Nulls follow SQL, so a condition may be true, false or null."""

    type: pa.DataType

    @abstractmethod
    def values(self, batch: Batch) -> pa.Array:
        """Returns its value in each row, as `type`."""

    @property
    def parts(self) -> tuple["Expression", ...]:
        return ()

    def walk(self) -> Iterator["Expression"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys(part.name for part in self.walk() if isinstance(part, Column)))

    def holds(self, batch: Batch) -> Flags:
        """Returns whether a condition is true in each row. Null is not true."""
        return self.values(batch).fill_null(False).to_numpy(zero_copy_only=False)

    def listed(self) -> Listed:
        """Returns the values that it looks for in columns."""
        return frozenset((column.name, value) for column, among in self._lists() for value in among)

    def unmatched(self, batch: Batch) -> Listed:
        """Returns those of the listed values that no row of the batch has."""
        absent = set()
        for column, among in self._lists():
            found = pc.is_in(pa.array(among, column.type), column.values(batch)).to_pylist()
            absent |= {
                (column.name, value) for value, is_found in zip(among, found, strict=True) if not is_found
            }
        return frozenset(absent)

    def _lists(self) -> Iterator[tuple["Column", tuple[Any, ...]]]:
        for part in self.walk():
            if isinstance(part, IsIn) and isinstance(part.operand, Column):
                yield part.operand, part.among


@dataclass(frozen=True)
class Column(Expression):
    """A column as it is stored."""

    name: str
    type: pa.DataType

    def values(self, batch: Batch) -> pa.Array:
        column = batch[self.name]
        # Only a time in nanoseconds can lose anything, and Spark's are in microseconds.
        return column.cast(self.type, safe=False)


@dataclass(frozen=True)
class FeatureColumn(Column):
    """A column as bins read it: as trimmed text, or as doubles in which NaN is null."""

    def values(self, batch: Batch) -> pa.Array:
        column = batch[self.name]
        if self.type == pa.string():
            codes, texts = trimmed_levels(column, Reading(), self.name)
            return texts.take(codes)
        found = as_decimals(numbers(column)) if is_float32(column.type) else numbers(column)
        return pa.array(found + 0.0, from_pandas=True)


@dataclass(frozen=True)
class Constant(Expression):
    value: Any
    type: pa.DataType

    def values(self, batch: Batch) -> pa.Array:
        return pa.repeat(pa.scalar(self.value, self.type), batch.size)


@dataclass(frozen=True)
class Widened(Expression):
    """A value as the type in which it meets another."""

    operand: Expression
    type: pa.DataType

    @property
    def parts(self) -> tuple[Expression, ...]:
        return (self.operand,)

    def values(self, batch: Batch) -> pa.Array:
        values = self.operand.values(batch)
        if pa.types.is_decimal(values.type) and self.type == pa.float64():
            return pa.array(numbers(values), from_pandas=True)
        return values.cast(self.type, safe=False)


@dataclass(frozen=True)
class IsIn(Expression):
    """Whether a value is among some constants, none of which is null. It is null for a null value."""

    operand: Expression
    among: tuple[Any, ...]
    type: pa.DataType = _BOOLEAN

    @property
    def parts(self) -> tuple[Expression, ...]:
        return (self.operand,)

    def values(self, batch: Batch) -> pa.Array:
        values = self.operand.values(batch)
        among = pa.array(self.among, values.type)
        if pa.types.is_floating(values.type):
            # Arrow looks values up by their bits, in which -0.0 is not 0.0.
            values = pc.add(values, pa.scalar(0.0, values.type))
            among = pc.add(among, pa.scalar(0.0, values.type))
        return pc.if_else(values.is_valid(), pc.is_in(values, among), None)


@dataclass(frozen=True)
class Call(Expression):
    """One of FUNCTIONS on some arguments."""

    function: str
    arguments: tuple[Expression, ...]
    type: pa.DataType = _BOOLEAN

    @property
    def parts(self) -> tuple[Expression, ...]:
        return self.arguments

    def values(self, batch: Batch) -> pa.Array:
        arguments = [argument.values(batch) for argument in self.arguments]
        return FUNCTIONS[self.function](*arguments).cast(self.type)


def _compare(comparison: Any, left: pa.Array, right: pa.Array) -> pa.Array:
    """Compares as Spark does, where NaN equals NaN and lies above every other number."""
    if not pa.types.is_floating(left.type):
        return comparison(left, right)
    left_is_nan = pc.is_nan(left)
    right_is_nan = pc.is_nan(right)
    has_nan = pc.or_(left_is_nan, right_is_nan)
    return pc.if_else(has_nan, comparison(left_is_nan, right_is_nan), comparison(left, right))


def _null_safe_equal(left: pa.Array, right: pa.Array) -> pa.Array:
    return pc.coalesce(_compare(pc.equal, left, right), pc.and_(left.is_null(), right.is_null()))


def _checked(operation: Any, *arguments: pa.Array) -> pa.Array:
    """Fails on an overflow, as Spark does with ANSI on. With it off, Spark would give a wrong number."""
    try:
        return operation(*arguments)
    except pa.ArrowInvalid:
        raise DataError(
            "A whole number in an expression overflows its type. Multiply by 1e0 to calculate with doubles."
        ) from None


def _divide(above: pa.Array, below: pa.Array) -> pa.Array:
    return pc.divide(above, pc.if_else(pc.equal(below, 0.0), None, below))


def _remainder(above: pa.Array, below: pa.Array) -> pa.Array:
    """Has the sign of `above`, because Arrow's division of whole numbers rounds towards zero."""
    return pc.subtract(above, pc.multiply(pc.divide(above, below), below))


def _recased(change: Callable[[str], str], texts: pa.Array) -> pa.Array:
    """Changes the case in Python, which like Java turns ß into SS. Arrow does not."""
    encoded = texts.dictionary_encode()
    changed = pa.array([change(text) for text in encoded.dictionary.to_pylist()], texts.type)
    return changed.take(encoded.indices)


def _like(texts: pa.Array, patterns: pa.Array) -> pa.Array:
    """The pattern is a constant."""
    return pc.match_like(texts, patterns[0].as_py() if len(patterns) else "")


FUNCTIONS: dict[str, Callable[..., pa.Array]] = {
    "and": pc.and_kleene,
    "or": pc.or_kleene,
    "not": pc.invert,
    "=": partial(_compare, pc.equal),
    "<": partial(_compare, pc.less),
    "<=": partial(_compare, pc.less_equal),
    ">": partial(_compare, pc.greater),
    ">=": partial(_compare, pc.greater_equal),
    "<=>": _null_safe_equal,
    "is null": pc.is_null,
    "isnan": lambda values: pc.is_nan(values).fill_null(False),
    "coalesce": pc.coalesce,
    "+": partial(_checked, pc.add_checked),
    "-": partial(_checked, pc.subtract_checked),
    "*": partial(_checked, pc.multiply_checked),
    "/": _divide,
    "%": _remainder,
    "negative": partial(_checked, pc.negate_checked),
    "abs": partial(_checked, pc.abs_checked),
    "like": _like,
    "lower": partial(_recased, str.lower),
    "upper": partial(_recased, str.upper),
    "trim": lambda texts: pc.ascii_trim(texts, " "),
    "length": pc.utf8_length,
    "year": pc.year,
    "month": pc.month,
    "day": pc.day,
}
