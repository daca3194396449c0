"""Applies a reading to an Arrow column. Text is handled once for each distinct value."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError
from woe_spark.scans.arrays import Floats, Integers
from woe_spark.scans.batch import arrow_feature_type, is_float32, levels, numbers
from woe_spark.scans.feature_types import ORDERED_TYPES, FeatureType, number_text, value_text

from .description import BLANKS, MAX_CELL_LENGTH, NULL_WORDS, Reading
from .float32 import as_decimals
from .parsing import parse
from .spellings import matches


def too_long(where: str) -> DataError:
    return DataError(
        f"{where} has a cell of more than {MAX_CELL_LENGTH:,} characters, which is the limit. Shorten it; "
        "in a text file, look for a quote that is never closed."
    )


def require_short(column: pa.Array, name: str) -> None:
    if arrow_feature_type(column.type) != "text" or column.nbytes <= MAX_CELL_LENGTH:
        return
    texts = getattr(column, "dictionary", column)
    # Bytes are much quicker to count than characters, and never fewer.
    lengths = (pc.binary_length, pc.utf8_length)
    if all((pc.max(length(texts)).as_py() or 0) > MAX_CELL_LENGTH for length in lengths):
        raise too_long(f"Column {name!r}")


def holds_text(column: pa.Array, pattern: str) -> bool:
    """Whether the pattern is found in the text of any row."""
    codes, texts = levels(column)
    return bool(pc.any(matches(texts.take(np.unique(codes)), pattern)).as_py())


def trimmed_levels(column: pa.Array, reading: Reading, name: str) -> tuple[Integers, pa.Array]:
    """As `levels`, but text is trimmed, so several codes may have the same."""
    codes, texts = levels(column)
    require_short(texts, name)
    return codes, pc.ascii_trim(texts, reading.blanks)


def read_levels(
    column: pa.Array, feature_type: FeatureType, reading: Reading, name: str
) -> tuple[Integers, pa.Array]:
    """The levels that are counted: a code for each row, and each code's text, which is null for missing."""
    if feature_type != "text":
        column, _ = typed(column, feature_type, reading, (), name)
    codes, texts = trimmed_levels(column, reading, name)
    if is_float32(column.type) and reading.float32 is not None:
        decimals = as_decimals(numbers(texts)).tolist()
        texts = pa.array([value_text(decimal) for decimal in decimals], pa.string())
    if gaps := [number_text(gap, feature_type) for gap in missing_numbers(feature_type, reading)]:
        texts = pc.if_else(pc.is_in(texts, pa.array(gaps)), None, texts)
    return codes, texts


def read_numbers(column: pa.Array, feature_type: FeatureType, reading: Reading) -> Floats:
    """The values that are counted, with NaN for missing. A float32 stays one, for `Histogram` to convert."""
    values = numbers(column)
    if is_float32(column.type) and reading.float32 is not None:
        values = values.astype(np.float32)
    if gaps := missing_numbers(feature_type, reading):
        values = np.where(np.isin(values, np.array(gaps, values.dtype)), values * np.nan, values)
    return values


def typed(
    column: pa.Array, feature_type: FeatureType, reading: Reading, words: Sequence[str], name: str
) -> tuple[pa.Array, pa.Array | None]:
    """A column as a type other than text, and the special words of a text column, with null elsewhere."""
    found = arrow_feature_type(column.type)
    if (feature_type, found) == ("date", "timestamp"):
        # pandas has no date type of its own, so it holds dates as midnights.
        return column.cast(pa.date32(), safe=False), None
    if found != "text":
        return column, None
    codes, texts = trimmed_levels(column, reading, name)
    is_word = pc.is_in(texts, pa.array(words, pa.string()))
    # A dictionary may keep texts that no row has.
    wanted = pc.and_not(np.bincount(codes, minlength=len(texts)) > 0, is_word)
    values = parse(pc.if_else(wanted, pc.ascii_trim(texts, BLANKS), None), feature_type, reading, name)
    return values.take(codes), pc.if_else(is_word, texts, None).take(codes) if words else None


@lru_cache(maxsize=256)
def missing_numbers(feature_type: FeatureType, reading: Reading) -> tuple[float, ...]:
    """The values that the words for missing spell, such as -999, which is missing in a typed column too."""
    found: set[float] = set()
    for word in set(reading.missing) - set(NULL_WORDS) if feature_type in ORDERED_TYPES else ():
        as_value = Reading(missing=(), decimal=reading.decimal, date_order=reading.date_order)
        try:
            found.update(numbers(parse(pa.array([word]), feature_type, as_value, "")).tolist())
        except DataError:
            continue
    return tuple(sorted(found))
