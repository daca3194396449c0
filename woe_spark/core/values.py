"""The kinds of value a feature can hold, and the one way each is written and compared."""

import datetime as dt
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError

Floats = npt.NDArray[np.float64]
Integers = npt.NDArray[np.int64]
Flags = npt.NDArray[np.bool_]

FeatureType = Literal["number", "date", "timestamp", "boolean", "text"]
TIME_TYPES = ("date", "timestamp")
ORDERED_TYPES = ("number", *TIME_TYPES)

# Dates and timestamps are both measured in days since 1970, so that decimal grids fall on midnights.
MICROS_PER_DAY = 86_400_000_000
# Doubles hold every whole number below this, and only some above it.
EXACT_INTEGERS = 2**53


def value_text(value: Any) -> str | None:
    """The canonical text of a value: `41.0` is "41", True is "true", and null and NaN have none."""
    if value is None or value != value:
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | Decimal):
        whole = math.isfinite(value) and value == int(value) and abs(float(value)) < 1e38
        return str(int(value)) if whole else repr(float(value))
    if isinstance(value, dt.date):
        return time_text(days(value))
    return str(value)


def days(moment: dt.date | str) -> float:
    """Days since 1970. A moment with a zone is taken in UTC, and one without as written."""
    if isinstance(moment, str):
        moment = dt.datetime.fromisoformat(moment.replace("Z", "+00:00"))
    if isinstance(moment, dt.datetime) and moment.tzinfo is not None:
        moment = moment.astimezone(dt.timezone.utc).replace(tzinfo=None)
    return float(np.datetime64(moment, "us").astype(np.int64)) / MICROS_PER_DAY


def time_text(day: float) -> str:
    """A day number as a date, with the time of day only where it has one."""
    whole = math.floor(day)
    micros = whole * MICROS_PER_DAY + round((day - whole) * MICROS_PER_DAY)
    text = str(np.datetime64(micros, "us")).replace("T", " ")
    return text.removesuffix(".000000").removesuffix(" 00:00:00")


def number_text(number: float, feature_type: FeatureType) -> str:
    """A point on a feature's scale, written so that `parse_number` gives it back exactly."""
    if feature_type in TIME_TYPES and math.isfinite(number):
        return time_text(number)
    return str(value_text(float(number)))


def plain(number: float) -> float:
    """A whole number as an int, so that it is written without a decimal point."""
    return int(number) if float(number).is_integer() and abs(number) < EXACT_INTEGERS else float(number)


def written_cut(cut: float, feature_type: FeatureType) -> float | str:
    """A cut for JSON or TOML: a number, or text for a date or an infinity. `parse_number` reads it."""
    return plain(cut) if feature_type == "number" and math.isfinite(cut) else number_text(cut, feature_type)


def parse_number(value: Any, feature_type: FeatureType) -> float | None:
    """A setting's value as a point on the feature's scale, or None when it is not one."""
    try:
        if feature_type in TIME_TYPES and value not in ("-inf", "inf", -math.inf, math.inf):
            return days(value) if isinstance(value, dt.date | str) else None
        number = float(value) + 0.0
    except (TypeError, ValueError):
        return None
    return None if math.isnan(number) else number


def natural(label: str | None) -> tuple[bool, float, str]:
    """Sorts numbers by value, then text, then null."""
    number = None if label is None else parse_number(label, "number")
    return label is None, math.inf if number is None else number, label or ""


def level_text(value: Any, feature_type: FeatureType) -> str:
    """A setting's value as a level of the feature."""
    if isinstance(value, str) and feature_type != "text":
        if feature_type == "boolean":
            return value.lower()
        number = parse_number(value, feature_type)
        if number is not None and not value.lstrip("-").isdecimal():
            return number_text(number, feature_type)
    return str(value_text(value))


def arrow_feature_type(arrow_type: pa.DataType) -> FeatureType | None:
    """The feature type of an Arrow column, or None for one that cannot be a feature."""
    types = pa.types
    if types.is_dictionary(arrow_type):
        return arrow_feature_type(arrow_type.value_type)
    if types.is_integer(arrow_type) or types.is_floating(arrow_type) or types.is_decimal(arrow_type):
        return "number"
    if types.is_string(arrow_type) or types.is_large_string(arrow_type):
        return "text"
    if types.is_date(arrow_type):
        return "date"
    if types.is_timestamp(arrow_type):
        return "timestamp"
    return "boolean" if types.is_boolean(arrow_type) else None


def numbers(column: pa.Array) -> Floats:
    """An ordered column as the very doubles that Spark compares, with NaN for missing."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if arrow_feature_type(column.type) in TIME_TYPES:
        zone = getattr(column.type, "tz", None)
        micros = column.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
        return numbers(micros) / MICROS_PER_DAY
    if pa.types.is_decimal(column.type):
        return _decimals(column)
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _decimals(column: pa.Array) -> Floats:
    """Rounds correctly, as Spark does. Arrow's own cast can be one bit off."""
    precision, scale = column.type.precision, column.type.scale
    if precision > 18 or scale < 0 or not pa.types.is_decimal128(column.type):
        return numbers(column.cast(pa.string()))
    unscaled = numbers(column.view(pa.decimal128(precision, 0)).cast(pa.int64()))
    if (np.abs(unscaled) >= EXACT_INTEGERS).any():
        return numbers(column.cast(pa.string()))
    return unscaled / 10.0**scale


def split_words(column: pa.Array, words: Sequence[str], name: str) -> tuple[pa.Array, pa.Array]:
    """A text column of numbers and special `words` as (numbers, words), each null where the other is not."""
    column = column.cast(pa.string())
    is_word = pc.is_in(column, pa.array(words, pa.string()))
    try:
        return pc.if_else(is_word, None, column).cast(pa.float64()), pc.if_else(is_word, column, None)
    except pa.ArrowInvalid as error:
        raise DataError(f"Column {name!r} holds a word that is not special. {error}. Correct it.") from None


def levels(column: pa.Array) -> tuple[Integers, pa.Array]:
    """A code for each row, and the canonical text of each code. The last text is null, for missing."""
    encoded = column if pa.types.is_dictionary(column.type) else pc.dictionary_encode(column)
    distinct = encoded.dictionary
    feature_type = arrow_feature_type(distinct.type)
    if feature_type in TIME_TYPES:
        texts = pa.array([time_text(day) for day in numbers(distinct)], pa.string())
    elif pa.types.is_floating(distinct.type) or getattr(distinct.type, "scale", 0):
        texts = pa.array([value_text(value) for value in numbers(distinct).tolist()], pa.string())
    else:
        texts = distinct.cast(pa.string())
    codes = encoded.indices.cast(pa.int64()).fill_null(len(distinct)).to_numpy()
    return codes, pa.concat_arrays([texts, pa.nulls(1, pa.string())])
