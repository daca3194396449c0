"""The times and the keys that link a source's rows to cases, in the form in which they are compared.

Equal keys match, whatever the width of their types.
Dates and timestamps are whole microseconds since 1970, in UTC if they have a zone. A time that is a number,
such as a month's index, is a double.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from woe_spark.errors import DataError
from woe_spark.scans.batch import Flags, Integers, arrow_feature_type, numbers
from woe_spark.scans.feature_types import (
    EXACT_INTEGERS,
    MICROS_PER_DAY,
    TIME_TYPES,
    FeatureType,
    int_if_whole,
)
from woe_spark.scans.samples import Hashes, hash_texts, hash_words, seeds

Times = npt.NDArray[Any]

ALL = "all"
_MICROS = {"h": MICROS_PER_DAY // 24, "d": MICROS_PER_DAY, "w": 7 * MICROS_PER_DAY}
_MONTHS = {"m": 1, "y": 12}
_MICROS_PER_MONTH = 30.44 * MICROS_PER_DAY


@dataclass(frozen=True)
class Span:
    """A length of time, such as three calendar months."""

    count: float
    # One of h, d, w, m and y. It is empty where time is a number, and for all time.
    unit: str

    @classmethod
    def parse(cls, text: str) -> "Span":
        """Reads a length that the settings have accepted: "3m", "12" or "all"."""
        if text == ALL:
            return cls(math.inf, "")
        count = text.rstrip("hdwmy")
        return cls(float(count), text.removeprefix(count))

    @property
    def is_all(self) -> bool:
        return self.count == math.inf

    @property
    def size(self) -> float:
        """Its length in the units of `time_column`, where a month has its average length."""
        if self.unit in _MONTHS:
            return self.count * _MONTHS[self.unit] * _MICROS_PER_MONTH
        return self.count * _MICROS.get(self.unit, 1)

    def added_to(self, times: Times, sign: int = 1) -> Times:
        """Returns the times moved forwards by this length, or backwards if `sign` is -1."""
        if self.is_all:
            far = math.inf if times.dtype.kind == "f" else np.iinfo(np.int64).max
            return np.full_like(times, sign * far)
        if self.unit in _MONTHS:
            return _months_later(times, sign * int(self.count) * _MONTHS[self.unit])
        if self.unit:
            return times + sign * int(self.count) * _MICROS[self.unit]
        return times + sign * self.count if self.count else times

    def before(self, time: pa.Scalar) -> float:
        """Returns the time that lies this long before another, as a number or as days since 1970."""
        return float(in_days(self.added_to(time_column(pa.repeat(time, 1)).to_numpy(), -1))[0])


def _months_later(times: Times, months: int) -> Times:
    """Keeps the time of day and the day of the month, or takes the last day of a month that is too short."""
    days, time_of_day = np.divmod(times, MICROS_PER_DAY)
    dates = days.astype("datetime64[D]")
    month = dates.astype("datetime64[M]")
    same_day = (month + months).astype("datetime64[D]") + (dates - month)
    last_day = (month + months + 1).astype("datetime64[D]") - 1
    return np.minimum(same_day, last_day).astype(np.int64) * MICROS_PER_DAY + time_of_day


def time_column(column: pa.Array) -> pa.Array:
    """Returns a column of times as whole microseconds or as doubles, with null for missing."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if arrow_feature_type(column.type) in TIME_TYPES:
        zone = getattr(column.type, "tz", None)
        return column.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    return pa.array(numbers(column) + 0.0, from_pandas=True)


def time_value(time: float, time_type: FeatureType | None, zoned: bool | None) -> pa.Scalar:
    """Returns a number, or days since 1970, as a value of the same kind as a source's times."""
    if time_type == "number":
        return pa.scalar(int_if_whole(time))
    if time_type == "date" and float(time).is_integer():
        return pa.scalar(int(time), pa.date32())
    return pa.scalar(round(time * MICROS_PER_DAY), pa.timestamp("us", "UTC" if zoned else None))


def in_days(times: Times) -> Times:
    """Returns times, or their differences, in days. Times that are numbers keep their own unit."""
    return times if times.dtype.kind == "f" else times / MICROS_PER_DAY


def decoded(column: pa.Array) -> pa.Array:
    """Returns a column in a type that is the same in every batch, and of which a slice is small."""
    if arrow_feature_type(column.type) == "text":
        return column.cast(pa.large_string())
    if pa.types.is_dictionary(column.type):
        return decoded(column.dictionary_decode())
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return column


def key_column(column: pa.Array) -> pa.Array:
    """Returns a key in the form in which it is compared."""
    if arrow_feature_type(column.type) in TIME_TYPES or pa.types.is_floating(column.type):
        return time_column(column)
    return decoded(column)


def have_keys(keys: Sequence[pa.Array]) -> Flags:
    """Returns whether each row has all of its keys. As in SQL, a missing key matches nothing."""
    return np.logical_and.reduce([key.is_valid().to_numpy(zero_copy_only=False) for key in keys])


def key_hashes(keys: Sequence[pa.Array]) -> Hashes:
    """Hashes each row of some `key_column`s. Numbers go by their doubles, which is quicker than by digits."""
    hashes = seeds(len(keys[0]))
    for key in keys:
        words = hash_texts(key) if key.type == pa.large_string() else numbers(key).view(np.uint64)
        hashes = hash_words(words, hashes)
    return hashes


def key_codes(of_rows: Sequence[pa.Array], of_cases: Sequence[pa.Array]) -> tuple[Integers, Integers]:
    """Numbers the distinct keys, and returns the number of each row and of each case."""
    codes = None
    for pair in zip(of_rows, of_cases, strict=True):
        encoded = pa.concat_arrays(_alike(pair)).dictionary_encode(null_encoding="encode")
        more = encoded.indices.to_numpy().astype(np.int64)
        if codes is not None:
            more = np.unique(codes * len(encoded.dictionary) + more, return_inverse=True)[1]
        codes = more
    assert codes is not None
    return codes[: len(of_rows[0])], codes[len(of_rows[0]) :]


def _alike(keys: Sequence[pa.Array]) -> Sequence[pa.Array]:
    """Brings both tables' values of a key to one type, in which no two values merge."""
    types = {key.type for key in keys if key.null_count < len(key)} or {pa.int64()}
    if len(types) == 1:
        (kind,) = types
        return [key if key.type == kind else pa.nulls(len(key), kind) for key in keys]
    if all(map(pa.types.is_signed_integer, types)):
        return [key.cast(pa.int64()) for key in keys]
    if all(pa.types.is_integer(kind) or getattr(kind, "scale", None) == 0 for kind in types):
        return [key.cast(pa.large_string()) for key in keys]
    doubles = [numbers(key) for key in keys]
    if any((np.abs(values) >= EXACT_INTEGERS).any() for values in doubles):
        raise DataError(
            "A history's key has over 15 digits and is a fraction in one of the tables, so different keys "
            "could match. Store it as a whole number or as text in both."
        )
    return [pa.array(values, from_pandas=True) for values in doubles]
