"""Groups of levels for a feature that is binned by level."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from woe_spark.binning.counting.counts import FeatureCounts
from woe_spark.binning.counting.outcomes import ROWS
from woe_spark.errors import listing
from woe_spark.scans.arrays import Floats
from woe_spark.values.feature_types import ORDERED_TYPES
from woe_spark.values.value_text import parse_number

from .bins import Bins
from .cells import cells_of
from .level_order import by_likeness
from .optimal import candidate_boundaries, optimal_boundaries
from .order_hint import order_hint
from .recipe import Recipe
from .totals import AnyTotals


def level_bins(
    counts: FeatureCounts, recipe: Recipe, special: Bins, totals: AnyTotals
) -> tuple[Bins, list[str]]:
    """Adds groups of levels to the `special` bins. Also returns warnings."""
    sizes = zip(counts.levels, counts.level_tallies[:, ROWS], strict=True)
    weights = {level: size for level, size in sizes if level not in special.listed}
    if recipe.groups is not None:
        absent = [level for group in recipe.groups for level in group if not weights.get(level)]
        warnings = [f"No row has the listed level(s) {listing(absent)}."] if absent else []
        return replace(special, groups=recipe.groups), warnings

    unordered = [level for level in weights if level not in recipe.order] if recipe.order else []
    warnings = [f"{listing(unordered)} not in `order`, so counted as other."] if unordered else []
    frequent = [level for level, size in weights.items() if size >= recipe.min_level_count - 1e-6]
    if recipe.type == "text" and not recipe.order and recipe.rules.method == "optimal":
        warnings += order_hint(weights)
    levels = list(recipe.order) or _in_natural_order(frequent, recipe)
    if recipe.rules.method != "optimal":
        return replace(special, groups=tuple((level,) for level in levels)), warnings
    nothing = np.zeros(counts.layout.width)
    tallies = np.array([counts.levels.get(level, nothing) for level in levels]).reshape(-1, len(nothing))
    groups, unmet = _optimal_groups(levels, tallies, recipe, totals)
    return replace(special, groups=groups), warnings + unmet


def _in_natural_order(levels: list[str], recipe: Recipe) -> list[str]:
    if recipe.type in ORDERED_TYPES:
        return sorted(levels, key=lambda level: (parse_number(level, recipe.type), level))
    return sorted(levels)


def _optimal_groups(
    levels: list[str], tallies: Floats, recipe: Recipe, totals: AnyTotals
) -> tuple[tuple[tuple[str, ...], ...], list[str]]:
    if not totals.sizes(tallies).any():
        return (), []
    if not recipe.order:
        order = by_likeness(tallies, totals)
        levels, tallies = [levels[position] for position in order], tallies[order]
    candidates = candidate_boundaries(totals.sizes(tallies), lambda first, last: (first + last) // 2)
    cells = cells_of(tallies, totals, candidates, sorted_by_rate=not recipe.order)
    boundaries, warnings = optimal_boundaries(cells, recipe.rules)
    groups = [levels[start:end] for start, end in pairwise([0, *boundaries, len(levels)])]
    return tuple(tuple(group if recipe.order else sorted(group)) for group in groups), warnings
