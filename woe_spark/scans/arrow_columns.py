"""Arrow columns as the numbers and levels that are counted and compared."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.values.feature_types import EXACT_INTEGERS, MICROS_PER_DAY, TIME_TYPES, FeatureType
from woe_spark.values.value_text import time_text, value_text

from .arrays import Floats, Integers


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


def is_float32(arrow_type: pa.DataType) -> bool:
    return bool(getattr(arrow_type, "value_type", arrow_type) == pa.float32())


def is_bytes(arrow_type: pa.DataType) -> bool:
    values = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    return str(values).partition("[")[0] in ("binary", "large_binary", "binary_view", "fixed_size_binary")


def is_empty(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether every value is null or NaN, in which case the type means nothing."""
    if pa.types.is_floating(column.type):
        return bool(np.isnan(column.to_numpy(zero_copy_only=False)).all())
    return bool(column.null_count == len(column))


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
    precision = column.type.precision
    scale = column.type.scale
    if precision > 18 or scale < 0 or not pa.types.is_decimal128(column.type):
        return numbers(column.cast(pa.string()))
    unscaled = numbers(column.view(pa.decimal128(precision, 0)).cast(pa.int64()))
    if (np.abs(unscaled) >= EXACT_INTEGERS).any():
        return numbers(column.cast(pa.string()))
    return unscaled / 10.0**scale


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
