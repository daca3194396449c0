"""Expressions on a row's columns, evaluated on whole batches. `sql` and `derive` make them from text.

They are sent to the executors, so they need only numpy and pyarrow. Types have been settled by the parser:
the arguments of a comparison or of arithmetic always have the same one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError
from woe_spark.scans.batch import Batch, Flags, arrow_feature_type, is_empty, is_float32, numbers
from woe_spark.scans.feature_types import FeatureType

from .columns import as_decimals, read_numbers, trimmed_levels, typed
from .reading import Reading

# A value that an expression names with = or IN, after its column.
Listed = frozenset[tuple[str, Any]]

_Form = TypeVar("_Form")
_BOOLEAN = pa.bool_()
# The type in which a derived column's expression holds each kind of value. Times with a zone are in UTC.
VALUE_TYPES: dict[FeatureType, pa.DataType] = {
    "number": pa.float64(),
    "text": pa.string(),
    "boolean": _BOOLEAN,
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}


class Expression(ABC):
    """A value for each row. Nulls follow SQL, so a condition may be true, false or null."""

    type: pa.DataType

    @abstractmethod
    def values(self, batch: Batch) -> pa.Array:
        """Returns its value in each row, as `type`."""

    @property
    def feature_type(self) -> FeatureType:
        """The kind of its values. A bare NULL counts as a number."""
        return arrow_feature_type(self.type) or "number"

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

    def written(self, leaf: Callable[["Expression"], _Form], call: Callable[..., _Form]) -> _Form:
        """Builds another form of it: `leaf` of each column and constant, and `call` of each function."""
        return leaf(self)

    def holds(self, batch: Batch) -> Flags:
        """Returns whether a condition is true in each row. Null is not true."""
        return self.values(batch).fill_null(False).to_numpy(zero_copy_only=False)

    def listed(self) -> Listed:
        """Returns the values that a condition looks for."""
        return frozenset((operand.columns[0], value) for operand, among in self._lists() for value in among)

    def unmatched(self, batch: Batch) -> Listed:
        """Returns those of the listed values that no row of the batch has."""
        absent = set()
        for operand, among in self._lists():
            found = operand.values(batch).filter(IsIn(operand, among).values(batch))
            absent |= {(operand.columns[0], value) for value in set(among) - set(found.unique().to_pylist())}
        return frozenset(absent)

    def _lists(self) -> Iterator[tuple["Expression", tuple[Any, ...]]]:
        match self:
            case Call("and" | "or" | "not", conditions):
                for condition in conditions:
                    yield from condition._lists()
            case IsIn(operand, among) if operand.columns:
                yield operand, among
            case Call("=", (operand, Constant(value)) | (Constant(value), operand)):
                if operand.columns and value is not None:
                    yield operand, (value,)


@dataclass(frozen=True)
class Column(Expression):
    """A column as it is stored."""

    name: str
    type: pa.DataType

    def values(self, batch: Batch) -> pa.Array:
        # Only a time in nanoseconds can lose anything, and Spark's are in microseconds.
        return batch[self.name].cast(self.type, safe=False)


@dataclass(frozen=True)
class Input(Column):
    """A column read as it was in training, as one of VALUE_TYPES. It may itself be derived."""

    reading: Reading
    # Special words among its numbers, which count as missing here.
    words: tuple[str, ...] = ()

    def values(self, batch: Batch) -> pa.Array:
        return batch.shared(self, lambda: self._read(batch))

    def _read(self, batch: Batch) -> pa.Array:
        if self.reading.derivation:
            return self.reading.derivation.values(batch)
        column = batch[self.name]
        if is_empty(column):
            return pa.nulls(len(column), self.type)
        if self.feature_type == "text":
            codes, texts = trimmed_levels(column, self.reading, self.name)
            is_gap = pc.is_in(texts, pa.array(self.reading.missing, pa.string()))
            return pc.if_else(is_gap, None, texts).take(codes)
        column, _ = typed(column, self.feature_type, self.reading, self.words, self.name)
        if self.feature_type == "boolean":
            return column.cast(self.type)
        found = read_numbers(column, self.feature_type, self.reading)
        if self.feature_type == "number":
            return pa.array(as_decimals(found) if is_float32(column.type) else found, from_pandas=True)
        return pc.if_else(pc.is_nan(found), None, column.cast(self.type, safe=False))


@dataclass(frozen=True)
class Derivation:
    """The definition of a derived column.

    Attributes:
        sql: The expression as the user wrote it.
        inputs: The columns that it names.
        expression: What `sql` means on those columns.
    """

    sql: str
    inputs: tuple[Input, ...]
    expression: Expression = field(compare=False, repr=False)

    def values(self, batch: Batch) -> pa.Array:
        """Computes the column from the table's own."""
        return batch.shared(self, lambda: self.expression.values(batch))

    @cached_property
    def all_inputs(self) -> tuple[Input, ...]:
        """The columns that it depends on, each after those that it is derived from."""
        found: list[Input] = []
        for one in self.inputs:
            if one.reading.derivation:
                found += one.reading.derivation.all_inputs
            found.append(one)
        return tuple(dict.fromkeys(found))

    @property
    def raw_inputs(self) -> list[Input]:
        """The columns that a table must have."""
        return [one for one in self.all_inputs if not one.reading.derivation]

    def needed_for(self, name: str) -> dict[str, "Derivation"]:
        """Returns the definitions that it uses, in an order to compute them in, and itself as `name`."""
        used = {one.name: one.reading.derivation for one in self.all_inputs if one.reading.derivation}
        return used | {name: self}

    @property
    def constants(self) -> set[Any]:
        """The values that it spells out, with those of the derived columns that it uses."""
        parts = [part for one in self.needed_for("").values() for part in one.expression.walk()]
        values = [part.value for part in parts if isinstance(part, Constant)]
        values += [value for part in parts if isinstance(part, IsIn) for value in part.among]
        return set(values) - {None}


@dataclass(frozen=True)
class Derive:
    """The step that adds a derived column."""

    name: str
    derivation: Derivation

    @property
    def columns(self) -> list[str]:
        return [one.name for one in self.derivation.raw_inputs]

    @property
    def adds(self) -> dict[str, str]:
        return {self.name: self.derivation.expression.feature_type}

    def __call__(self, batch: Batch) -> Batch:
        return batch.with_columns({self.name: self.derivation.values(batch)})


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

    def written(self, leaf: Callable[[Expression], _Form], call: Callable[..., _Form]) -> _Form:
        among = (leaf(Constant(value, self.operand.type)) for value in self.among)
        return call("in", self.operand.written(leaf, call), *among)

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

    def written(self, leaf: Callable[[Expression], _Form], call: Callable[..., _Form]) -> _Form:
        return call(self.function, *(argument.written(leaf, call) for argument in self.arguments))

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


def _case(*arguments: pa.Array) -> pa.Array:
    """Takes each condition followed by its value, and last the value for the other rows."""
    found = arguments[-1]
    for position in reversed(range(0, len(arguments) - 1, 2)):
        found = pc.if_else(arguments[position].fill_null(False), arguments[position + 1], found)
    return found


def _logarithm(function: Any, values: pa.Array) -> pa.Array:
    return function(pc.if_else(pc.greater(values, 0.0), values, None))


def _last_day(dates: pa.Array) -> pa.Array:
    months = dates.to_numpy(zero_copy_only=False).astype("datetime64[M]")
    return pa.array((months + 1).astype("datetime64[D]") - 1, pa.date32(), from_pandas=True)


def _with_constants(function: Any, texts: pa.Array, *constants: pa.Array) -> pa.Array:
    """Calls a function of Arrow's that takes all but its first argument as single values."""
    return function(texts, *(one[0].as_py() for one in constants)) if len(texts) else texts


def _substring(texts: pa.Array, start: int, length: int) -> pa.Array:
    return pc.utf8_slice_codeunits(texts, start - 1, start - 1 + length)


def _right(texts: pa.Array, length: int) -> pa.Array:
    return pc.utf8_reverse(_substring(pc.utf8_reverse(texts), 1, length))


FUNCTIONS: dict[str, Callable[..., pa.Array]] = {
    "and": pc.and_kleene,
    "or": pc.or_kleene,
    "not": pc.invert,
    "=": partial(_compare, pc.equal),
    "<": partial(_compare, pc.less),
    "<=": partial(_compare, pc.less_equal),
    ">": partial(_compare, pc.greater),
    ">=": partial(_compare, pc.greater_equal),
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
    "like": partial(_with_constants, pc.match_like),
    "lower": partial(_recased, str.lower),
    "upper": partial(_recased, str.upper),
    "trim": lambda texts: pc.ascii_trim(texts, " "),
    "length": pc.utf8_length,
    "year": pc.year,
    "month": pc.month,
    "day": pc.day,
    "case": _case,
    "nullif": lambda values, gaps: pc.if_else(pc.equal(values, gaps).fill_null(False), None, values),
    "least": pc.min_element_wise,
    "greatest": pc.max_element_wise,
    "nan as null": lambda values: pc.if_else(pc.is_nan(values), None, values),
    "floor": pc.floor,
    "ln": partial(_logarithm, pc.ln),
    "log10": partial(_logarithm, pc.log10),
    "sqrt": lambda values: pc.sqrt(pc.if_else(pc.less(values, 0.0), None, values)),
    "date": lambda times: times.cast(pa.date32(), safe=False),
    "timestamp": lambda dates: dates.cast(VALUE_TYPES["timestamp"]),
    "datediff": lambda end, start: pc.days_between(start, end),
    "last_day": _last_day,
    "concat": lambda *texts: pc.binary_join_element_wise(*texts, ""),
    "substring": partial(_with_constants, _substring),
    "right": partial(_with_constants, _right),
    "replace": partial(_with_constants, pc.replace_substring),
}
