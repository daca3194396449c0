"""Tells the columns that identify a case or a person, and removes their values from the counts."""

import re
from collections.abc import Collection

import numpy as np

from woe_spark.binning.counting.counts import Counts, FeatureCounts
from woe_spark.binning.counting.grid import cells_of, lower_edges
from woe_spark.binning.counting.histogram import EXACT, Histogram
from woe_spark.binning.counting.outcomes import ROWS
from woe_spark.scans.arrays import Floats
from woe_spark.values.column_names import names_a_case, names_a_quantity, names_an_id

ENOUGH_TO_TELL = 20
_NEARLY_ALL = 0.95
_MANY_VALUES = 100
# Empty cells are not stored, which makes neighbours with fewer rows between them look even.
_FULL_NEIGHBOURS = 10
_EMAIL_OR_UUID = re.compile(r"[^@\s]+@[^@\s]+\.\w+|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.I)


def without_ids(counts: Counts, asked: Collection[str]) -> Counts:
    """The counts with only the names of their ids. The columns that were `asked` for stay whole."""
    return counts.withholding([one.name for one in counts.features if one.name not in asked and is_id(one)])


def is_id(counts: FeatureCounts) -> bool:
    if counts.type == "text":
        return _is_text_id(counts)
    if counts.type != "number":
        return False
    if (ranged := counts.as_histogram(np.empty(0))) is None:
        return all(level.isdecimal() for level in counts.levels) and _is_text_id(counts)
    cells = ranged.histogram or Histogram.empty()
    # Zero often stands for a number that is not known, and identifies nobody.
    cells = cells[(cells.low != 0) | (cells.high != 0)]
    return bool(cells) and _is_number_id(counts.name, cells)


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
    """A person's id may recur, as with several loans. One of a branch or a product then is a feature."""
    if distinct >= max(3, _NEARLY_ALL * rows):
        return names_an_id(name)
    return distinct >= min(_MANY_VALUES, max(10, rows / 5)) and names_a_case(name)


def _is_number_id(name: str, cells: Histogram) -> bool:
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
    """Whether the values are packed so closely that measured ones would have repeated far more often."""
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
    """Whether neighbouring cells differ less than chance allows, as they do if no value can repeat."""
    both = sizes[1:] + sizes[:-1]
    squares = (np.diff(sizes) ** 2 / both)[both >= _FULL_NEIGHBOURS].clip(max=9)
    # By chance each is about 1, and adds 3 to the variance of their sum.
    return bool(squares.sum() < len(squares) - 4 * np.sqrt(3 * len(squares)))
