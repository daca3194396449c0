"""Times and lengths of time, as windows count them.

Dates and timestamps are whole microseconds since 1970, in UTC if they have a zone. A time that is a number,
such as a month's index, is a double.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from woe_spark.scans.batch import arrow_feature_type, numbers
from woe_spark.scans.feature_types import MICROS_PER_DAY, TIME_TYPES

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
        """Its length in the units of `times_of`, where a month has its average length."""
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


def times_of(column: pa.Array) -> Times:
    """Returns `time_column` as an array in which a missing time is 0."""
    return time_column(column).fill_null(0).to_numpy()


def in_days(times: Times) -> Times:
    """Returns times, or their differences, in days. Times that are numbers keep their own unit."""
    return times if times.dtype.kind == "f" else times / MICROS_PER_DAY
