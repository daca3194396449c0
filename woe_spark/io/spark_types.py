"""Spark's types, and its way to spell their values, in Arrow. Both engines read and write by these.

A new partition has to share the types of those that are there, so its columns are converted where that
changes no value.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.engines.pieces import SPARK_TYPES
from woe_spark.errors import DataError, NeedsSpark
from woe_spark.scans.batch import is_bytes

from .partitions import is_calendar_part

# A column, as in Spark's JSON for a schema.
Field = dict[str, Any]

MAX_DIGITS = 38
IN_UTC = SPARK_TYPES["timestamp"]

_IN_SPARK = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_string(): pa.string(),
}
_NAMES = {kind: name for name, kind in SPARK_TYPES.items()}
_JSON_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}
_WHOLE = ("tinyint", "smallint", "int", "bigint")
_NUMBERS = (*_WHOLE, "float", "double", "decimal")


def as_in_spark(stored: pa.DataType) -> pa.DataType:
    """The type in which Spark reads such a column. It has fewer types than Arrow, and no dictionaries."""
    types = pa.types
    if isinstance(stored, pa.BaseExtensionType):
        return as_in_spark(stored.storage_type)
    if types.is_dictionary(stored):
        return as_in_spark(stored.value_type)
    if types.is_timestamp(stored):
        return IN_UTC if stored.tz else pa.timestamp("us")
    if types.is_duration(stored):
        return pa.int64()
    if types.is_decimal(stored) and stored.precision <= MAX_DIGITS:
        return pa.decimal128(stored.precision, stored.scale)
    if types.is_struct(stored):
        return pa.struct([(field.name, as_in_spark(field.type)) for field in stored])
    if types.is_map(stored):
        return pa.map_(as_in_spark(stored.key_type), as_in_spark(stored.item_type))
    if types.is_list(stored) or types.is_large_list(stored) or types.is_fixed_size_list(stored):
        return pa.list_(as_in_spark(stored.value_type))
    if str(stored) == "string_view":
        return pa.string()
    return pa.binary() if is_bytes(stored) else _IN_SPARK.get(stored, stored)


def written_type(kind: pa.DataType, column: str) -> pa.DataType:
    """Returns the Arrow type of what Spark would write for a column of this type."""
    # A column without a type has no values either.
    written = pa.string() if kind == pa.null() else as_in_spark(kind)
    try:
        type_name(written)
    except KeyError:
        raise NeedsSpark(
            f"The column {column!r} holds {kind}, which only Spark can write. --keys can leave it out."
        ) from None
    return written


def type_name(kind: pa.DataType) -> str:
    """Returns Spark's name for a written type, as in `DataFrame.dtypes`."""
    if pa.types.is_map(kind):
        return f"map<{type_name(kind.key_type)},{type_name(kind.item_type)}>"
    if pa.types.is_list(kind):
        return f"array<{type_name(kind.value_type)}>"
    if pa.types.is_struct(kind):
        parts = ",".join(f"{field.name}:{type_name(field.type)}" for field in kind)
        return f"struct<{parts}>"
    return f"decimal({kind.precision},{kind.scale})" if pa.types.is_decimal128(kind) else _NAMES[kind]


def type_named(name: str) -> pa.DataType | None:
    """Returns the written type that Spark calls so, or None for a nested one."""
    decimal = re.fullmatch(r"decimal\((\d+),(\d+)\)", name)
    return pa.decimal128(int(decimal[1]), int(decimal[2])) if decimal else SPARK_TYPES.get(name)


def json_field(field: pa.Field) -> Field:
    return {"name": field.name, "type": _json_type(field.type), "nullable": True, "metadata": {}}


def _json_type(kind: pa.DataType) -> Any:
    if pa.types.is_map(kind):
        keys = _json_type(kind.key_type)
        values = _json_type(kind.item_type)
        return {"type": "map", "keyType": keys, "valueType": values, "valueContainsNull": True}
    if pa.types.is_list(kind):
        return {"type": "array", "elementType": _json_type(kind.value_type), "containsNull": True}
    if pa.types.is_struct(kind):
        return {"type": "struct", "fields": [json_field(field) for field in kind]}
    name = type_name(kind)
    return _JSON_NAMES.get(name, name)


def as_text(column: pa.Array, name: str = "") -> pa.Array:
    """Returns a column as Spark's cast writes it in UTC."""
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.string())
    if pa.types.is_nested(column.type):
        raise NeedsSpark(f"Only Spark writes the nested column {name!r} as text.")
    if pa.types.is_floating(column.type):
        return _java_numbers(column)
    if pa.types.is_timestamp(column.type):
        texts = column.cast(pa.timestamp("us")).cast(pa.string())
        return pc.replace_substring_regex(texts, r"\.?0{0,6}$", "", max_replacements=1)
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        raise DataError(f"Column {name!r} holds bytes that are not UTF-8 text. Decode it.") from None


def _java_numbers(values: pa.Array) -> pa.Array:
    """Java writes 1 as 1.0, so it is read back as a double, and uses an exponent outside 0.001 to 1e7."""
    texts = values.cast(pa.string())
    sizes = np.abs(values.fill_null(0).to_numpy())
    is_unusual = ~((sizes >= 1e-3) & (sizes < 1e7)) & (sizes != 0)
    spelled = pc.if_else(pc.match_substring(texts, "."), texts, pc.binary_join_element_wise(texts, "0", "."))
    return respelled(spelled, pa.array(is_unusual), texts, _with_exponent)


def _with_exponent(text: str) -> str:
    number = Decimal(text)
    if not number.is_finite():
        return str(number)
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    sign = "-" if number < 0 else ""
    return f"{sign}{digits[0]}.{digits[1:] or 0}E{number.adjusted()}"


def respelled(texts: pa.Array, rows: pa.Array, values: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    """Replaces the texts of a few rows by what Python makes of their values."""
    spelled = [spell(value) for value in values.filter(rows).to_pylist()]
    return pc.replace_with_mask(texts, rows, pa.array(spelled, pa.string())) if spelled else texts


def empty_as_null(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(texts, ""), None, texts)


@dataclass(frozen=True)
class Conversion:
    """Gives a column the type that the output has for it. Types go by Spark's names."""

    column: str
    source: str
    target: str
    # An "exact" one fails the job if a value would change. A "blank" column has no value to change.
    kind: Literal["exact", "to text", "blank"]
    remedy: str

    @property
    def advice(self) -> str:
        return f"which is its type in the output. Nothing was published. {self.remedy}."

    def applied(self, values: pa.Array) -> pa.Array:
        """Converts an Arrow column. `write_spark` does the same in SQL."""
        target = type_named(self.target)
        if self.kind == "blank":
            return pa.nulls(len(values), target)
        if self.kind == "to text":
            return values.cast(target)
        converted = _exactly(values, target)
        if converted is not None:
            return converted
        # Halving finds the value to name in a few casts.
        while len(values) > 1:
            first = values[: len(values) // 2]
            values = first if _exactly(first, target) is None else values[len(first) :]
        raise DataError(
            f"This run has {self.column!r} as {self.source}, and its value {values[0].as_py()} "
            f"would change as {self.target}, {self.advice}"
        )


def conversions(
    found: Mapping[str, str],
    wanted: Mapping[str, str],
    keys: Collection[str],
    is_blank: Callable[[str], bool],
    remedy: str,
) -> list[Conversion]:
    """Returns how numbers, and columns with no value at all, take the types that a table has for them.

    A folder month=09 is read as text and month=10 as a number, so those follow the table too. `keys` are its
    partition columns.
    """
    needed = []
    for name, source in found.items():
        target = wanted.get(name, source)
        if target == source:
            continue
        is_padded = source == "string" and target in _WHOLE and is_calendar_part(name)
        are_numbers = all(kind.partition("(")[0] in _NUMBERS for kind in (source, target))
        if is_padded or are_numbers:
            needed.append(Conversion(name, source, target, "exact", remedy))
        elif source in _WHOLE and target == "string" and (name in keys or is_calendar_part(name)):
            needed.append(Conversion(name, source, target, "to text", remedy))
        elif is_blank(name):
            needed.append(Conversion(name, source, target, "blank", remedy))
    return needed


def _exactly(values: pa.Array, target: pa.DataType) -> pa.Array | None:
    """Returns numbers as another type, or None if any would not come back the same."""
    try:
        converted = _cast(values, target)
        # Only a calendar's parts come as text, and a month's 03 is 3.
        if values.type == pa.string():
            return converted
        same = pc.equal(_cast(converted, values.type), values)
    except pa.ArrowInvalid:
        return None
    if pa.types.is_floating(values.type) and pa.types.is_floating(target):
        same = pc.or_(same, pc.is_nan(values))
    return converted if pc.all(same, min_count=0).as_py() else None


def _cast(values: pa.Array, target: pa.DataType) -> pa.Array:
    """Takes decimals through their text, as Spark does, so that the double 0.1 is the decimal 0.1."""
    from_decimal = pa.types.is_decimal(values.type)
    if pa.types.is_decimal(target) or (from_decimal and pa.types.is_floating(target)):
        return values.cast(pa.string()).cast(target)
    return values.cast(target, safe=not pa.types.is_floating(target))
