"""Brings the many Arrow types that hold text and periods down to the few that are scanned."""

import pyarrow as pa

from woe_spark.scans.arrow_columns import arrow_feature_type
from woe_spark.values.description import BLANKS

# By the first letter of pandas' name for a frequency.
_PERIOD_LENGTHS = {
    "D": "day",
    "B": "day",
    "W": "week",
    "M": "month",
    "Q": "quarter",
    "Y": "year",
    "A": "year",
}


def readable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Periods become their first moments, and views become plain text or bytes."""
    if _is_period(column.type):
        starts = pa.chunked_array([pa.array(column.to_pandas().dt.start_time)])
        return starts.cast(pa.date32()) if period_length(column.type) else starts
    is_encoded = pa.types.is_dictionary(column.type)
    values = column.type.value_type if is_encoded else column.type
    if _is_period(values):
        return readable(pa.chunked_array([chunk.dictionary_decode() for chunk in column.chunks], values))
    # Few of Arrow's functions take views.
    plain = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(values))
    if plain is None:
        return column
    return column.cast(
        pa.dictionary(column.type.index_type, plain, column.type.ordered) if is_encoded else plain
    )


def period_length(arrow_type: pa.DataType) -> str | None:
    """None for other types, and for periods shorter than a day."""
    values = getattr(arrow_type, "value_type", arrow_type)
    return _PERIOD_LENGTHS.get(values.freq.lstrip("0123456789")[0]) if _is_period(values) else None


def category_order(column: pa.ChunkedArray) -> tuple[str, ...]:
    """The levels of ordered, categorical text."""
    is_ordered = getattr(column.type, "ordered", False) and arrow_feature_type(column.type) == "text"
    if not is_ordered:
        return ()
    categories = (text for chunk in column.chunks for text in chunk.dictionary.drop_null().to_pylist())
    return tuple(dict.fromkeys(text.strip(BLANKS) for text in categories))


def holds_periods(arrow_type: pa.DataType) -> bool:
    return _is_period(getattr(arrow_type, "value_type", arrow_type))


def _is_period(arrow_type: pa.DataType) -> bool:
    return getattr(arrow_type, "extension_name", None) == "pandas.period"
