"""Fits a feature whose levels each have their own WOE, in a table that the driver never holds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from woe_spark.binning.counting.counts import MAX_LEVELS, FeatureCounts
from woe_spark.binning.counting.fine import LevelCounter
from woe_spark.binning.counting.layouts import TWO_CLASSES
from woe_spark.binning.counting.stored_levels import LevelRequest, LevelSummary
from woe_spark.errors import DataError, SettingsError

from .feature import assemble
from .model import Feature, StoredLevels
from .recipe import Recipe
from .target import Target
from .woe import Totals

_FLATTERED = "With so many levels, the IV is flattered by chance. Encode out of fold to train on it."


@dataclass
class StoredLevelFitter:
    """Takes one more scan for each such feature, and remembers their tables by name."""

    store_levels: Callable[[LevelRequest], LevelSummary]
    target: Target
    tables: dict[str, Any] = field(default_factory=dict)

    def __call__(self, counts: FeatureCounts, recipe: Recipe, totals: Totals, sign: int) -> Feature:
        _require_storable(counts, recipe)
        special = recipe.special_bins(counts.levels)
        found = self.store_levels(
            LevelRequest(
                LevelCounter(recipe.plan(), self.target),
                totals,
                special=tuple(special.matched),
                min_rows=recipe.min_level_count,
                shrinkage=recipe.rules.shrinkage,
                flip_sign=sign < 0,
            )
        )
        if not found.levels:
            raise SettingsError(f"No level of {counts.name!r} reaches min_level_count. Lower it.")
        plain = counts.in_layout(TWO_CLASSES)
        tallies = [
            found.tally,
            *(sum((plain.levels.get(v, 0) for v in values), np.zeros(3)) for _, values in special.special),
            plain.missing,
            found.rare_tally,
        ]
        bins = replace(special, stored_levels=found.levels)
        feature = assemble(recipe, bins, np.array(tallies), totals, sign, [_FLATTERED])
        # Java's and numpy's logarithms differ in the last bit.
        stored = StoredLevels(
            f"{found.digest % 2**64:016x}", float(f"{found.iv:.12g}"), recipe.min_level_count
        )
        self.tables[counts.name] = found.table
        return replace(feature, stored=stored, ordered=False)


def _require_storable(counts: FeatureCounts, recipe: Recipe) -> None:
    many = f'{counts.name!r} has more than {MAX_LEVELS:,} values, so with method = "levels"'
    whole = counts.type == "number" and all(level.lstrip("-").isdecimal() for level in counts.levels)
    if counts.type != "text" and not whole:
        raise DataError(f"{many} they must be texts or whole numbers. Use another method for it.")
    if recipe.rules.merge_missing is not None or recipe.rules.merge_special:
        raise SettingsError(f"{many} its bins cannot be merged. Remove merge_missing and merge_special.")
    if recipe.rules.woe:
        raise SettingsError(f"{many} its WOE cannot be set by hand. Remove woe.")
