"""Withholds the rare levels of a column that consists of them, as a customer's code with a few rows does.

Such levels are binned as `other`, so the model is the same without their names.
"""

from dataclasses import replace

from woe_spark.binning.counting.counts import MAX_LEVELS, Counts, FeatureCounts
from woe_spark.binning.counting.outcomes import ROWS
from woe_spark.settings import FitSettings

from .recipe import RARE_LEVEL, Recipe

# More than a list of states or regions has, which are all rare on a small day.
_MANY_LEVELS = 60


def without_rare_levels(counts: Counts, settings: FitSettings, bins_given: bool) -> Counts:
    """A column in `features.include` stays whole, unless that list only repeats the given bins' features."""
    whole = () if bins_given else settings.features.include
    features = (one if one.name in whole else _withheld(one, settings) for one in counts.features)
    return replace(counts, features=tuple(features))


def with_levels_of(train: Counts, other: Counts) -> Counts:
    """Another sample's counts, without the levels that the training counts withhold."""
    kept = {one.name: one.levels for one in train.features if one.withholds_levels}
    features = (one.keeping(kept[one.name]) if one.name in kept else one for one in other.features)
    return replace(other, features=tuple(features))


def _withheld(counts: FeatureCounts, settings: FitSettings) -> FeatureCounts:
    if counts.type != "text" or counts.withholds_levels:
        return counts
    frequent = {level for level, tally in counts.levels.items() if tally[ROWS] >= RARE_LEVEL - 1e-6}
    rare_rows = counts.present_rows - sum(counts.levels[level][ROWS] for level in frequent)
    is_mostly_rare = counts.distinct - len(frequent) >= _MANY_LEVELS and rare_rows > counts.present_rows / 2
    if not is_mostly_rare or len(frequent) >= MAX_LEVELS:
        return counts
    recipe = Recipe.of(counts.name, counts.type, settings, counts.reading)
    if recipe.rules.method == "levels" or recipe.min_level_count < RARE_LEVEL:
        return counts
    words = counts.levels.keys() & recipe.plan().exact_levels
    return counts.keeping({*frequent, *words, *recipe.listed_levels, *recipe.special_bins(words).listed})
