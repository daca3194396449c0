"""The simplest cut between two values."""

import math
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from woe_spark.values.feature_types import MICROS_PER_DAY, TIME_TYPES, FeatureType

_TIME_UNITS = ("Y", "M", "D", "h", "m", "s", "ms", "us")


def simplest_cut(below: float, above: float, closed: str, feature_type: FeatureType) -> float:
    """The roundest cut that puts `below` in one bin and `above` in the next."""
    if math.isinf(below) and math.isinf(above):
        return 0.0
    low = max(above - 2 * max(abs(above), 1), -1.7e308) if math.isinf(below) else below
    high = min(below + 2 * max(abs(below), 1), 1.7e308) if math.isinf(above) else above
    options = _round_times(low, high) if feature_type in TIME_TYPES else _round_numbers(low, high)
    for cut in options:
        if low < cut <= high if closed == "left" else low <= cut < high:
            return cut + 0.0
    return high if closed == "left" else low


def _round_numbers(low: float, high: float) -> Iterator[float]:
    """Zero, then the multiples of ... 100, 50, 10, 5, 1 ... on either side of the middle."""
    yield 0.0
    middle = (Decimal(low) + Decimal(high)) / 2
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    for exponent in range(largest, largest - 17, -1):
        for digit, power in ((1, exponent), (5, exponent - 1)):
            steps = middle.scaleb(-power) / digit
            for multiple in sorted({math.floor(steps), math.ceil(steps)}, key=lambda m: (abs(m - steps), m)):
                yield float(f"{multiple * digit}e{power}")


def _round_times(low: float, high: float) -> Iterator[float]:
    """New Year, then the first of a month, midnight and so on, on either side of the middle."""
    middle = np.datetime64(round((low + high) / 2 * MICROS_PER_DAY), "us")
    for unit in _TIME_UNITS:
        start = middle.astype(f"datetime64[{unit}]")
        for moment in (start, start + 1):
            yield float(moment.astype("datetime64[us]").astype(np.int64)) / MICROS_PER_DAY
