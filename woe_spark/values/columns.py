"""Applies a reading to an Arrow column. Text is handled once for each distinct value.

A float32 stands for the shortest decimal that rounds to it, which is the number that its user sees.
That keeps the order of the values, so bins move their few cuts instead of converting every row.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError
from woe_spark.scans.batch import (
    Floats,
    Integers,
    arrow_feature_type,
    is_float32,
    levels,
    numbers,
    require_short,
)
from woe_spark.scans.feature_types import ORDERED_TYPES, FeatureType, number_text, value_text

from .parsing import parse
from .reading import BLANKS, NULL_WORDS, Reading
from .spellings import matches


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


def as_decimals(values: npt.ArrayLike) -> Floats:
    """0.7 for the float32 that widens to 0.699999988079071."""
    narrow = pa.array(np.asarray(values, np.float32))
    return narrow.cast(pa.string()).cast(pa.float64()).to_numpy()


def widened(number: float) -> float:
    """The nearest float32, as a double."""
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def spellings_of(number: float) -> set[float]:
    """The doubles that stand for `number` where any of them may be a widened float32."""
    wide = widened(number)
    return {number, wide} if as_decimals([wide])[0] == number else {number} - {wide}


def moved_cut(cut: float, closed: str) -> float:
    """The nearest cut that has each widened float32 on the same side as its decimal."""
    if closed == "right":
        return 0.0 - moved_cut(-cut, "left")
    nearest = np.float32(widened(cut))
    with np.errstate(over="ignore"):
        down, up = np.nextafter(nearest, np.array([-np.inf, np.inf], np.float32))
    is_above = as_decimals([nearest])[0] >= cut
    below = down if is_above else nearest
    above = nearest if is_above else up
    return min(max(cut, math.nextafter(float(below), math.inf)), float(above))
