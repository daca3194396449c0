"""Which columns are features: those that `[features]` chooses, less ids, constants and calendar dates.

A column that the settings ask for by name is taken whatever it looks like.
"""

import re
from collections.abc import Collection, Mapping, Sized
from fnmatch import fnmatchcase
from functools import lru_cache

import numpy as np

from woe_spark.binning.kinds.kind import ROWS
from woe_spark.errors import DataError, NoFeatures, SettingsError, listing, suggestion
from woe_spark.scans.batch import Floats
from woe_spark.scans.feature_types import TIME_TYPES
from woe_spark.settings import FeatureSettings, FitSettings, Settings
from woe_spark.values.text_types import names_a_case, names_a_quantity, names_an_id, words_of

from .bins import Bins
from .counts import Counts, FeatureCounts
from .histogram import EXACT, Histogram, cells_of, lower_edges
from .model import Feature, Skip

MAX_FEATURES = 5_000

AN_ID = Skip("id", "an id: it tells cases or people apart")
A_DATE = Skip(
    "calendar_date", "a calendar date: new rows would age out of its bins, so use a number of days or months"
)
_ALL_MISSING = Skip("all_missing", "every value is missing")
_CONSTANT = Skip("constant", "constant: it has one value")

ENOUGH_TO_TELL = 20
_NEARLY_ALL = 0.95
_MANY_VALUES = 100
# Empty cells are not stored, which makes neighbours with fewer rows between them look even.
_FULL_NEIGHBOURS = 10
_EMAIL_OR_UUID = re.compile(r"[^@\s]+@[^@\s]+\.\w+|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.I)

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


def excluded_columns(columns: Collection[str], features: FeatureSettings) -> set[str]:
    """Returns the columns that `exclude` matches. An exact name, there or in `include`, beats a pattern."""
    exact = {entry for entry in features.exclude if entry in columns}
    patterns = [entry for entry in features.exclude if entry not in exact]
    matched = {column for pattern in patterns for column in matching(pattern, columns)}
    return exact | matched.difference(features.include)


def matching(pattern: str, columns: Collection[str]) -> list[str]:
    is_pattern = any(mark in pattern for mark in "*?[")
    return [column for column in columns if fnmatchcase(column, pattern)] if is_pattern else []


def features_among(columns: Collection[str], settings: FitSettings) -> list[str]:
    """Returns the columns to bin, in the table's order."""
    target = settings.target
    others = {target.column, target.weight, target.trials, *excluded_columns(columns, settings.features)}
    included = set(settings.features.include or columns)
    if isinstance(settings, Settings) and settings.derive and target.column:
        telling = _telling_target(target.column, tuple(settings.derive.items()))
        others |= {column for column in columns if column.lower() in telling} - {*settings.features.include}
    return [column for column in columns if column in included and column not in others]


@lru_cache(maxsize=1)
def _telling_target(target: str, definitions: tuple[tuple[str, str], ...]) -> frozenset[str]:
    """Returns, in lower case, the target, the columns that it is derived from, and all derived from those."""
    from woe_spark.values.sql import names_in

    inputs = {name.lower(): {*map(str.lower, names_in(sql, f"derive.{name}"))} for name, sql in definitions}
    telling = {target.lower()}
    for name in reversed(inputs):
        if name in telling:
            telling |= inputs[name]
    for name in inputs:
        if inputs[name] & telling:
            telling.add(name)
    return frozenset(telling)


def chosen_columns(columns: Collection[str], settings: FitSettings) -> list[str]:
    """Returns the features among all of a table's columns. A name that the table lacks is a mistake."""
    include = settings.features.include
    unmatched = [entry for entry in settings.features.exclude if not matching(entry, columns)]
    named = {"features.include": include, "features.exclude": unmatched, "overrides": settings.overrides}
    for setting, names in named.items():
        if absent := [name for name in names if name not in columns]:
            hint = suggestion(absent[0], columns) or " Correct the name or remove it."
            raise DataError(f"{setting} names {listing(absent)}, which the table lacks.{hint}")
    if own := {settings.target.column, settings.target.weight, settings.target.trials} & set(include):
        raise SettingsError(f"features.include names {listing(own)}, the target or its weight. Remove it.")
    chosen = features_among(columns, settings)
    if len(chosen) > MAX_FEATURES:
        raise DataError(
            f"{len(chosen):,} features exceed the limit of {MAX_FEATURES:,}. Use features.include."
        )
    return chosen


def asked_for(settings: FitSettings) -> set[str]:
    """Returns the columns that the settings name as features."""
    return {name for names in _namings(settings) for name in names}


def is_asked_for(column: str, settings: FitSettings) -> bool:
    return any(column in names for names in _namings(settings))


def _namings(settings: FitSettings) -> list[Collection[str]]:
    kept = settings.selection.keep if isinstance(settings, Settings) else ()
    return [settings.overrides, settings.features.include, kept]


def uncounted(counts: Counts) -> dict[str, Skip]:
    """Returns the columns of which the counts keep only the name."""
    unsupported = {name: Skip("unsupported_type", reason) for name, reason in counts.unsupported.items()}
    return unsupported | dict.fromkeys(counts.ids, AN_ID)


def screened(counts: Counts, settings: FitSettings) -> tuple[list[FeatureCounts], dict[str, Skip]]:
    """Returns the features to bin, and the reason for skipping each of the other columns."""
    asked = asked_for(settings)
    skips = uncounted(counts)
    features = []
    for feature in counts.features:
        skip = A_DATE if feature.name in counts.dates else _emptiness(feature)
        if skip and feature.name not in asked:
            skips[feature.name] = skip
        else:
            features.append(feature)
    require_features(features, skips)
    return features, skips


def _emptiness(counts: FeatureCounts) -> Skip | None:
    if counts.distinct == 0:
        return _ALL_MISSING
    return _CONSTANT if counts.distinct == 1 and not counts.missing[ROWS] else None


def require_features(features: Sized, skips: Mapping[str, Skip]) -> None:
    if not len(features):
        reasons = "".join(f" {name!r} is {skip.reason}." for name, skip in list(skips.items())[:5])
        raise NoFeatures(f"No column is left to bin.{reasons} Name the features in features.include.")


def without_ids(counts: Counts, asked: Collection[str]) -> Counts:
    """Removes the values of ids from the counts. The columns that were `asked` for stay whole."""
    return counts.withholding([one.name for one in counts.features if one.name not in asked and is_id(one)])


def is_id(counts: FeatureCounts) -> bool:
    """Says whether a column identifies a case or a person."""
    if counts.type == "text":
        return _is_text_id(counts)
    if counts.type != "number":
        return False
    ranged = counts.as_histogram(np.empty(0))
    if ranged is None:
        return all(level.isdecimal() for level in counts.levels) and _is_text_id(counts)
    cells = ranged.histogram
    assert cells is not None
    # Zero often stands for a number that is not known, and identifies nobody.
    cells = cells[(cells.low != 0) | (cells.high != 0)]
    return bool(cells) and is_number_id(counts.name, cells)


def _is_text_id(counts: FeatureCounts) -> bool:
    rows = counts.present_rows
    if rows >= ENOUGH_TO_TELL / 2 and counts.distinct >= _NEARLY_ALL * rows:
        return True
    personal = sum(bool(_EMAIL_OR_UUID.fullmatch(level)) for level in counts.levels)
    # A few UUIDs on many rows each are the keys of products or branches.
    is_few = counts.distinct < min(_MANY_VALUES, rows / 10)
    is_short_list = is_few and not any("@" in level for level in counts.levels)
    if personal > len(counts.levels) / 2 and not is_short_list:
        return True
    return _is_named_id(counts.name, counts.distinct, rows)


def _is_named_id(name: str, distinct: float, rows: float) -> bool:
    """Judges by name. A person's id may recur, as with several loans, but a branch's then is a feature."""
    if distinct >= max(3, _NEARLY_ALL * rows):
        return names_an_id(name)
    return distinct >= min(_MANY_VALUES, max(10, rows / 5)) and names_a_case(name)


def is_number_id(name: str, cells: Histogram) -> bool:
    """Says whether a column of numbers with these values identifies a case or a person."""
    ends = np.concatenate([cells.low, cells.high])
    if not np.isfinite(ends).all() or (ends % 1).any():
        return False
    rows = cells.tallies[:, ROWS].sum()
    # A cell of several values may hold as many different ones as fit into it.
    distinct = np.minimum(cells.tallies[:, ROWS], cells.high - cells.low + 1).sum()
    if _is_named_id(name, distinct, rows):
        return True
    if rows < ENOUGH_TO_TELL or names_a_quantity(name):
        return False
    is_unique = distinct >= _NEARLY_ALL * rows
    lengths = {len(f"{end:.0f}") for end in (ends[0], ends[-1])}
    is_long_code = ends[0] >= 1e8 and len(lengths) == 1 and (ends % 10).any()
    if is_long_code and (is_unique or distinct >= max(_MANY_VALUES, rows / 10)):
        return True
    return bool(is_unique) and _avoids_repeats(cells, rows, rows - distinct)


def _avoids_repeats(cells: Histogram, rows: float, repeats: float) -> bool:
    """Says whether the values are packed so closely that measured ones would repeat far more often."""
    sizes = cells.tallies[:, ROWS]
    if cells.resolution == EXACT:
        span = cells.high[-1] - cells.low[0] + 1
        by_chance = rows**2 / (2 * span)
    elif repeats <= rows / 100 and _are_too_even(sizes):
        return True
    else:
        # A cell hides its repeats, unless all of its rows have one value.
        at = cells_of(cells.low, cells.resolution)
        widths = lower_edges(at + 1, cells.resolution) - lower_edges(at, cells.resolution)
        by_chance = (widths.clip(1) ** (1 - sizes))[sizes > 1].sum()
    return bool(by_chance >= 7 and repeats <= by_chance / 20)


def _are_too_even(sizes: Floats) -> bool:
    """Says whether neighbouring cells differ less than chance allows, as they do if no value can repeat."""
    both = sizes[1:] + sizes[:-1]
    squares = (np.diff(sizes) ** 2 / both)[both >= _FULL_NEIGHBOURS].clip(max=9)
    # By chance each is about 1, and adds 3 to the variance of their sum.
    return bool(squares.sum() < len(squares) - 4 * np.sqrt(3 * len(squares)))


def is_calendar_date(name: str, bins: Bins) -> bool:
    """Recognises dates, texts such as 2024-03, and numbers such as 20240331 or, by their name, 2024."""
    if bins.type in TIME_TYPES:
        return True
    levels = [level for group in bins.groups for level in group]
    if levels and all(map(_PERIOD.fullmatch, levels)):
        return True
    values = levels or [f"{cut:.0f}" for cut in bins.cuts or ()]
    # An amount may well be cut at a round 20,000,000.
    if all(map(_DAY_IN_DIGITS.fullmatch, values)) and any(int(value) % 100_000 for value in values):
        return True
    words = words_of(name)
    is_named = _OF_A_DATE.search(words) and (words.endswith("date") or not _OF_A_RATE.search(words))
    return bool(is_named and values) and all(map(_IN_DIGITS.fullmatch, values))


def is_unwanted_date(feature: Feature) -> bool:
    return not feature.is_wanted_date and is_calendar_date(feature.name, feature.bins)
