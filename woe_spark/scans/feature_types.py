"""The types of value that a feature can hold, the one way that each is written as text, and the way back."""

import datetime as dt
import math
from decimal import Decimal
from typing import Any, Literal

import numpy as np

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


def int_if_whole(number: float) -> float:
    """A whole number as an int, so that it is written without a decimal point."""
    return int(number) if float(number).is_integer() and abs(number) < EXACT_INTEGERS else float(number)


def written_cut(cut: float, feature_type: FeatureType) -> float | str:
    """A cut for JSON or TOML: a number, or text for a date or an infinity. `parse_number` reads it."""
    return (
        int_if_whole(cut)
        if feature_type == "number" and math.isfinite(cut)
        else number_text(cut, feature_type)
    )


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
