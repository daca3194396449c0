"""Columns that are left out unless they are asked for by name, and why."""

import re

from woe_spark.binning.counting.counts import FeatureCounts
from woe_spark.binning.counting.outcomes import ROWS
from woe_spark.values.column_names import words_of
from woe_spark.values.feature_types import TIME_TYPES

from .model import BinnedFeature

AN_ID = "an id: it tells cases or people apart"
A_DATE = "a calendar date: new rows would age out of its bins, so use a number of days or months"

_YEAR = r"(19|20)\d\d"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_PERIOD = re.compile(
    rf"{_YEAR}([-/](0?[1-9]|1[0-2])([-/]\d\d?([ T].*)?)?|[- ]?[QHW]\d\d?)"
    rf"|(\d\d?[-/.]){{1,2}}{_YEAR}|Q[1-4][-/ ]?{_YEAR}|(\d\d?[- ]?)?{_MONTH}[-/ ]?({_YEAR}|\d\d)",
    re.I,
)
# A year, a month or a day, as 2024, 202403 or 20240331. A cut need not be a real day.
_IN_DIGITS = re.compile(rf"{_YEAR}(\d\d){{0,2}}")
_DAY_IN_DIGITS = re.compile(rf"{_YEAR}(0\d|1[0-3])\d\d")
_OF_A_DATE = re.compile(
    r"\b(date|dt|d|day|month|period|year|yr|vintage|cohort|yyyymm(dd)?|issued|opened|created|originated)\b"
)
_OF_A_RATE = re.compile(r"\b(per|last|this|amount|amt|income|sales|revenue|spend|total)\b")


def reason_to_skip(counts: FeatureCounts) -> str | None:
    if counts.distinct == 0:
        return "every value is missing"
    return "constant: it has one value" if counts.distinct == 1 and not counts.missing[ROWS] else None


def is_calendar_date(feature: BinnedFeature) -> bool:
    """Whether it holds dates, texts such as 2024-03, or numbers such as 20240331 or, by its name, 2024."""
    bins = feature.bins
    if bins.type in TIME_TYPES:
        return True
    levels = [level for group in bins.groups for level in group]
    if levels and all(map(_PERIOD.fullmatch, levels)):
        return True
    values = levels or [f"{cut:.0f}" for cut in bins.cuts or ()]
    # An amount may well be cut at a round 20,000,000.
    if all(map(_DAY_IN_DIGITS.fullmatch, values)) and any(int(value) % 100_000 for value in values):
        return True
    words = words_of(feature.name)
    is_named = _OF_A_DATE.search(words) and (words.endswith("date") or not _OF_A_RATE.search(words))
    return bool(is_named and values) and all(map(_IN_DIGITS.fullmatch, values))


def is_unwanted_date(feature: BinnedFeature) -> bool:
    return not feature.is_wanted_date and is_calendar_date(feature)
