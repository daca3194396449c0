"""What a feature's own values suggest: codes among its numbers, and the order of its text levels.

A code is a value such as -9 among scores of 30 to 95. Levels have an order if they are amounts, such as
"< 1 year", "2 years" and "10+ years".
"""

import json
import re
from collections.abc import Collection

import numpy as np

from woe_spark.binning.kinds.kind import ROWS
from woe_spark.errors import listing
from woe_spark.scans.batch import Flags
from woe_spark.scans.feature_types import FeatureType, number_text

from .histogram import Histogram

_LEAST_ROWS = 10
_LEAST_SHARE = 0.001
# The most values at one end that may stand apart together, as -9, -8 and -7 do.
_LARGEST_BLOCK = 5
# How many ordinary values it takes to tell their spacing and their span.
_NEIGHBOURS = 10
# Whole numbers up to this may be scores or ages. Larger ones are taken for amounts.
_HIGHEST_SCORE = 1_000
_USUAL_CODE = re.compile(r"(9+[6-9]|77+|88+)(\.9+)?")


# Levels are put in order only if they number between these, and this share of them holds a number.
_FEWEST_LEVELS = 3
_MOST_LEVELS = 30
_NUMBERED_SHARE = 0.75
_NUMBER = re.compile(r"\d{1,3}(,\d{3})+|\d+(\.\d+)?")
_BELOW = re.compile(r"[<≤]|\b(less|under|below|up to)\b", re.IGNORECASE)
_ABOVE = re.compile(r"[>≥]|\b(more|over|above)\b", re.IGNORECASE)
# What tells an amount from a code such as A11.
_AMOUNT = re.compile(
    r"[<>≤≥]|\d\+|^\W?\d[\d,.]*k?\s*(-|–|to)\s*\W?\d|\d\s*(year|yr|month|week|day)", re.IGNORECASE
)
_UNIT = re.compile(r"(?<=\d)\+?\s*(?!to\b|or\b|and\b)([a-z])", re.IGNORECASE)
# The first number then need not be the amount, as in "-5 to 0", "0,5 years" or "1 000+".
_UNCLEAR = re.compile(r"^\D*[-−.]\W?\d|\d,\d\d?\b|\d[ .']\d{3}\b|\d[km]\b", re.IGNORECASE)


def codes_in(cells: Histogram, feature_type: FeatureType) -> list[float]:
    """Finds the frequent values that stand apart at either end."""
    cells = cells[np.isfinite(cells.low) & np.isfinite(cells.high)]
    least_rows = max(_LEAST_ROWS, _LEAST_SHARE * cells.tallies[:, ROWS].sum())
    codes: list[float] = []
    while True:
        mirrored = Histogram(cells.resolution, -cells.high[::-1], -cells.low[::-1], cells.tallies[::-1])
        found = _lowest_codes(cells, feature_type, least_rows, by_sign=True)
        found += [-code for code in _lowest_codes(mirrored, feature_type, least_rows, by_sign=False)]
        if not found and feature_type == "number":
            found = _codes_for_none(cells, least_rows)
        if not found:
            return sorted(codes)
        codes += found
        cells = cells[~np.isin(cells.low, found)]


def _lowest_codes(
    cells: Histogram, feature_type: FeatureType, least_rows: float, by_sign: bool
) -> list[float]:
    """Finds codes at the low end. With `by_sign`, being the only negative values counts as evidence."""
    is_frequent = (cells.low == cells.high) & (cells.tallies[:, ROWS] >= least_rows)
    # Zero is a real amount, however far it is from the others.
    is_frequent &= (cells.low != 0) | (feature_type != "number")
    for size in range(1, min(_LARGEST_BLOCK, len(cells) - 2) + 1):
        in_block = np.arange(len(cells)) < size
        block = cells[in_block & is_frequent]
        rest = cells[~in_block]
        if not block or rest.tallies[:, ROWS].sum() < 2 * _LEAST_ROWS:
            continue
        gap = rest.low[0] - cells.high[size - 1]
        if len(rest) >= _NEIGHBOURS and gap >= 8 * (rest.high[-1] - rest.low[0]):
            return list(block.low.tolist())
        if feature_type == "number":
            is_code = _reads_as_code(block, rest, gap, by_sign)
            if is_code.any():
                return list(block.low[is_code].tolist())
    return []


def _reads_as_code(block: Histogram, rest: Histogram, gap: float, by_sign: bool) -> Flags:
    """Marks the values for which a smaller gap will do: runs of nines, and the only negative values."""
    steps = np.diff(rest.low[: _NEIGHBOURS + 1])
    # A short list of tiers or terms has wide gaps of its own.
    is_scale = len(rest) >= _NEIGHBOURS or (steps == 1).all()
    is_negative = block.low < 0
    if by_sign and rest.low[0] >= 0:
        neighbours = np.median(rest.tallies[:5, ROWS])
        is_spike = len(rest) >= 2 * _NEIGHBOURS and block.tallies[:, ROWS].min() >= 5 * neighbours
        return is_negative & is_negative.all() & is_scale & (is_spike or gap >= 5 * steps.mean())
    is_usual = np.array([bool(_USUAL_CODE.fullmatch(number_text(-value, "number"))) for value in block.low])
    return is_negative & is_usual & is_scale & (gap >= 10 * steps.mean())


def _codes_for_none(cells: Histogram, least_rows: float) -> list[float]:
    """Finds the usual "no record" among whole numbers: 0 below a score, and -1 below a count."""
    values = cells.low
    rows = cells.tallies[:, ROWS]
    if len(cells) <= _NEIGHBOURS / 2 or rows[0] < least_rows or (values % 1).any():
        return []
    if values[0] == 0:
        is_score = len(cells) > 2 * _NEIGHBOURS and values[-1] <= _HIGHEST_SCORE
        stands_apart = values[1] >= max(values[-1] / 6, 10 * np.median(np.diff(values)))
        return [0.0] if is_score and stands_apart else []
    # A real -1 would be the end of a slope, where a count starts at its peak.
    is_count = values[:3].tolist() == [-1, 0, 1] and rows[1] >= max(2 * rows[0], rows[2:].max())
    return [-1.0] if is_count else []


def clear_order(levels: Collection[str]) -> list[str]:
    """Returns the levels in order if they are all unambiguous amounts of one unit, and otherwise none."""
    order = _amounts_in_order(levels)
    units = {unit.lower() for level in order for unit in _UNIT.findall(level)}
    if len(order) < len(levels) or len(units) > 1 or any(map(_UNCLEAR.search, order)):
        return []
    # Ranges follow one another, whereas codes such as 12-345 and 14-020 do not.
    numbers = [float(found[0].replace(",", "")) for level in order for found in _NUMBER.finditer(level)]
    return order if numbers == sorted(numbers) else []


def order_hint(levels: Collection[str]) -> list[str]:
    """Suggests an order for levels whose order only the user can complete."""
    order = _amounts_in_order(levels)
    if not order or clear_order(levels):
        return []
    rest = sorted(set(levels) - set(order))
    remedy = f"order = {json.dumps(order, ensure_ascii=False)} in its overrides"
    if rest:
        remedy += f", and place {listing(rest)} or declare it special"
    return [f"Its levels look ordered, but are binned as if they were not. Check and set {remedy}."]


def _amounts_in_order(levels: Collection[str]) -> list[str]:
    if len(levels) > _MOST_LEVELS:
        return []
    places = {level: place for level in levels if (place := _place(level))}
    if (
        len(places) < max(_FEWEST_LEVELS, _NUMBERED_SHARE * len(levels))
        or len(set(places.values())) < len(places)
        or not any(map(_AMOUNT.search, places))
    ):
        return []
    return sorted(places, key=places.__getitem__)


def _place(level: str) -> tuple[float, int] | None:
    """Returns a level's first number, and -1, 0 or 1 as the level lies below, at or above it."""
    number = _NUMBER.search(level)
    if not number:
        return None
    before = level[: number.start()]
    return float(number[0].replace(",", "")), bool(_ABOVE.search(before)) - bool(_BELOW.search(before))
