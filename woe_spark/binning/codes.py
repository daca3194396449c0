"""Finds codes among a feature's numbers or dates, such as -9 among scores of 30 to 95."""

import re

import numpy as np

from woe_spark.binning.counting.histogram import Histogram
from woe_spark.binning.counting.outcomes import ROWS
from woe_spark.scans.arrays import Flags
from woe_spark.values.feature_types import FeatureType
from woe_spark.values.value_text import number_text

_LEAST_ROWS = 10
_LEAST_SHARE = 0.001
# The most values at one end that may stand apart together, as -9, -8 and -7 do.
_LARGEST_BLOCK = 5
# How many ordinary values it takes to tell their spacing and their span.
_NEIGHBOURS = 10
# Whole numbers up to this may be scores or ages. Larger ones are taken for amounts.
_HIGHEST_SCORE = 1_000
_USUAL_CODE = re.compile(r"(9+[6-9]|77+|88+)(\.9+)?")


def codes_in(cells: Histogram, feature_type: FeatureType) -> list[float]:
    """The frequent values that stand apart at either end."""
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
    """With `by_sign`, being the only negative values counts as evidence."""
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
        if feature_type == "number" and (is_code := _reads_as_code(block, rest, gap, by_sign)).any():
            return list(block.low[is_code].tolist())
    return []


def _reads_as_code(block: Histogram, rest: Histogram, gap: float, by_sign: bool) -> Flags:
    """A smaller gap will do for a run of nines, or for a negative value where all others are not."""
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
    """The two usual ways to write "no record" among whole numbers: 0 below a score, and -1 below a count."""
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
