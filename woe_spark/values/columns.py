"""Applies a reading to an Arrow column. Text is handled once for each distinct value.

A float32 stands for the shortest decimal that rounds to it, which is the number that its user sees.
That keeps the order of the values, so bins move their few cuts instead of converting every row.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError
from woe_spark.scans.batch import (
    Batch,
    Floats,
    Integers,
    arrow_feature_type,
    is_bytes,
    is_float32,
    levels,
    numbers,
    require_short,
)
from woe_spark.scans.feature_types import ORDERED_TYPES, FeatureType, number_text, value_text

from .parsing import parse, respelled
from .reading import BLANKS, NULL_WORDS, Reading
from .spellings import DATE_TRAITS, MISSING, PLAIN_NUMBERS, matches

# Bins read numbers among special words again, and with a decimal comma they would take 1.234 for 1234.
MARK_POINT = (r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\1e0")
DASH_DATE = (r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")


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


@dataclass(frozen=True)
class Parser:
    """How one column of text is read. `engines.spark.expressions` does the same in Spark's SQL."""

    type: FeatureType
    reading: Reading
    # What a survey found in the column. Only those spellings cost any work.
    kinds: frozenset[str] | None = None
    traits: Collection[str] = tuple(DATE_TRAITS)
    whole_numbers: bool = False
    # The words that are declared special, which are neither numbers nor missing.
    special: Collection[str] = ()
    # Whether numbers that stay text, among those words, need `MARK_POINT`.
    marks_points: bool = False
    # Whether dates are written as 19970131, and so need `DASH_DATE`.
    dashes_dates: bool = False

    @property
    def has_special_words(self) -> bool:
        return self.type == "number" and "special" in (self.kinds or ())

    @property
    def gives_text(self) -> bool:
        """Numbers among special words stay text until they are counted or binned."""
        return self.type == "text" or self.has_special_words

    @property
    def gives_zone(self) -> bool:
        return self.type == "timestamp" and self.kinds is not None and "zone" in self.traits

    @property
    def own_null_words(self) -> list[str]:
        """The words for missing that the settings add. In a typed table, the usual ones may be levels."""
        return [word for word in self.reading.missing if word not in NULL_WORDS]

    @property
    def null_words(self) -> set[str]:
        return {"", *self.reading.missing} - set(self.special)

    @property
    def _may_be_cast(self) -> bool:
        """Whether a cast is worth trying, as it usually is. Where it succeeds, the numbers are right."""
        if self.type != "number" or self.kinds is None or self.traits or self.reading.decimal == ",":
            return False
        return self.kinds - MISSING <= PLAIN_NUMBERS | {"whole", "scientific", "point"}

    @property
    def arrow_type(self) -> pa.DataType:
        """The type of a converted column."""
        if self.gives_text:
            return pa.string()
        if self.type == "timestamp":
            return pa.timestamp("us", "UTC" if self.gives_zone else None)
        if self.type == "number":
            return pa.int64() if self.whole_numbers else pa.float64()
        return pa.date32() if self.type == "date" else pa.bool_()

    def converted(self, column: pa.Array, name: str) -> pa.Array:
        """A surveyed column of a file, as the values that the table then holds."""
        column = column.cast(pa.string())
        if self._may_be_cast and "gap" not in (self.kinds or ()):
            # Spaces around a number, or a quoted blank, take the longer way.
            with suppress(pa.ArrowInvalid):
                return column.cast(self.arrow_type)
        texts = pc.ascii_trim(column, " ")
        texts = pc.if_else(_is_among(texts, self.null_words), None, texts)
        if self.type == "text":
            return texts
        if self._may_be_cast:
            with suppress(pa.ArrowInvalid):
                return texts.cast(self.arrow_type)
        encoded = texts.dictionary_encode()
        return self._values(encoded.dictionary, name).take(encoded.indices)

    def _values(self, texts: pa.Array, name: str) -> pa.Array:
        if self.has_special_words:
            is_word = _is_among(texts, self.special)
            numbers = respelled(pc.if_else(is_word, None, texts), self.type, self.reading, name)
            if self.marks_points:
                numbers = pc.replace_substring_regex(numbers, *MARK_POINT)
            return pc.if_else(is_word, texts, numbers)
        if self.dashes_dates:
            texts = pc.replace_substring_regex(texts, *DASH_DATE)
        # Whole numbers must not pass through doubles, which would round the long ones.
        read = respelled if self.whole_numbers else parse
        return read(texts, self.type, self.reading, name).cast(self.arrow_type)

    def parsed(self, column: pa.Array, name: str) -> pa.Array:
        """A column of a typed table, as a scan finds it. The table keeps its text."""
        if is_bytes(column.type):
            try:
                column = column.cast(pa.large_string())
            except pa.ArrowInvalid:
                problem = "holds bytes that are not UTF-8 text. Decode it, or exclude it"
                raise DataError(f"Column {name!r} {problem}.") from None
        if arrow_feature_type(column.type) != "text" or (self.gives_text and not self.own_null_words):
            return column
        if self.gives_text:
            texts = column.cast(pa.large_string())
            return pc.if_else(_is_among(pc.ascii_trim(texts, BLANKS), self.own_null_words), None, texts)
        if self.whole_numbers and "long" in (self.kinds or ()):
            problem = "holds, as text, whole numbers too long to be read exactly. Cast it to a 64-bit integer"
            raise DataError(f"Column {name!r} {problem}.")
        if self.dashes_dates:
            column = pc.replace_substring_regex(pc.ascii_trim(column.cast(pa.string()), BLANKS), *DASH_DATE)
        values, _ = typed(column, self.type, self.reading, (), name)
        if self.type == "date":
            return values.cast(pa.date32())
        return values.cast(pa.timestamp("us", "UTC")) if self.gives_zone else values


@dataclass(frozen=True)
class Parse:
    """The step that replaces columns of text by their values."""

    parsers: Mapping[str, Parser]

    @property
    def columns(self) -> list[str]:
        return list(self.parsers)

    @property
    def adds(self) -> dict[str, str]:
        return {name: parser.type for name, parser in self.parsers.items()}

    def __call__(self, batch: Batch) -> Batch:
        return batch.with_columns({name: one.parsed(batch[name], name) for name, one in self.parsers.items()})


def _is_among(texts: pa.Array, words: Collection[str]) -> pa.Array:
    return pc.is_in(texts, pa.array(list(words), texts.type))
