"""The kinds of value that a feature can hold."""

from typing import Literal

FeatureType = Literal["number", "date", "timestamp", "boolean", "text"]
TIME_TYPES = ("date", "timestamp")
ORDERED_TYPES = ("number", *TIME_TYPES)

# Dates and timestamps are both measured in days since 1970, so that decimal grids fall on midnights.
MICROS_PER_DAY = 86_400_000_000
# Doubles hold every whole number below this, and only some above it.
EXACT_INTEGERS = 2**53
