"""One feature's bins, counts, WOE and warnings."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from woe_spark.binning.counting.counts import MAX_LEVELS, FeatureCounts
from woe_spark.binning.counting.outcomes import ROWS, sum_by
from woe_spark.errors import DataError, listing
from woe_spark.scans.arrays import Floats
from woe_spark.settings import Override
from woe_spark.values.feature_types import ORDERED_TYPES

from .bin_warnings import bin_warnings, code_warnings
from .bins import Bins
from .groups import level_bins
from .merges import with_merges
from .model import HAND_SET, BinnedFeature, Feature, Judgement
from .ranges import range_bins
from .recipe import RARE_LEVEL, Recipe
from .screening import is_calendar_date
from .totals import AnyTotals
from .woe import Totals, information, weight_of_evidence


def needs_stored_levels(counts: FeatureCounts, recipe: Recipe) -> bool:
    """Whether each level is to have its own WOE, and they are more than the counts keep."""
    return (
        bool(counts.tail_levels) and recipe.rules.method == "levels" and not (recipe.groups or recipe.order)
    )


def fit_feature(counts: FeatureCounts, recipe: Recipe, totals: Totals, sign: int) -> Feature:
    bins, tallies, warnings = find_bins(counts, recipe, totals)
    return assemble(recipe, bins, tallies, totals, sign, warnings)


def find_bins(counts: FeatureCounts, recipe: Recipe, totals: AnyTotals) -> tuple[Bins, Floats, list[str]]:
    """The bins before any merge, their tallies, and warnings."""
    counts = in_needed_form(counts, recipe)
    special = recipe.special_bins(counts.levels)
    if counts.histogram is None:
        bins, warnings = level_bins(counts, recipe, special, totals)
        _require_listed_levels_kept(counts, bins)
    else:
        bins, warnings = range_bins(counts.histogram, recipe, special, totals)
    warnings += code_warnings(recipe)
    return bins, tally_bins(counts, bins), warnings


def in_needed_form(counts: FeatureCounts, recipe: Recipe) -> FeatureCounts:
    needs_rare_levels = recipe.min_level_count < RARE_LEVEL and not recipe.listed_levels
    if counts.withholds_levels and (needs_rare_levels or needs_stored_levels(counts, recipe)):
        raise DataError(
            f"The counts keep no level of {counts.name!r} with under {RARE_LEVEL} rows, as such levels may "
            "identify people. Run fit with these settings."
        )
    converted = counts.as_levels() if recipe.by_level else counts.as_histogram(recipe.plan().fences)
    if converted is None or needs_stored_levels(converted, recipe):
        raise DataError(
            f"{counts.name!r} has too many distinct values for the saved counts to bin it "
            f"{'by level' if recipe.by_level else 'into ranges'}. Run fit with these settings, or exclude it."
        )
    if counts.histogram is not None and (words := counts.levels.keys() - recipe.special_words):
        raise DataError(
            f"{counts.name!r} holds {listing(sorted(words))} among its numbers. Declare it special."
        )
    return converted


def _require_listed_levels_kept(counts: FeatureCounts, bins: Bins) -> None:
    unknown = [level for level in bins.listed if level not in counts.levels]
    if counts.tail_levels and unknown:
        most = "" if counts.withholds_levels else f"{MAX_LEVELS:,} "
        raise DataError(
            f"The saved counts keep only the {most}most frequent levels of {counts.name!r}, and "
            f"not {listing(unknown)}. Run fit with these settings."
        )


def tally_bins(counts: FeatureCounts, bins: Bins) -> Floats:
    """Puts the fine counts into the bins by the same rule that later puts rows into them."""
    codes = [bins.assign_levels(pa.array(counts.levels, pa.string())), np.array([bins.missing, bins.other])]
    tallies = [counts.level_tallies, np.array([counts.missing, counts.tail])]
    if counts.histogram is not None:
        codes.append(bins.assign_numbers(counts.histogram.low))
        tallies.append(counts.histogram.tallies)
    return sum_by(np.concatenate(codes), np.concatenate(tallies), len(bins))


def merged_feature(
    recipe: Recipe, unmerged: Bins, tallies: Floats, totals: AnyTotals
) -> tuple[BinnedFeature, Floats]:
    """What a feature has for any kind of target, and the tallies of its bins once they are merged."""
    rules, bins = recipe.rules, with_merges(unmerged, tallies, recipe, totals)
    merged, weights = bins.merge(tallies), totals.weights(tallies)
    method = "levels" if bins.cuts is None and rules.method != "optimal" else rules.method
    feature = BinnedFeature(
        recipe.name,
        HAND_SET if recipe.hand_set else method,
        bins,
        rows=tuple(merged[:, ROWS].astype(np.int64).tolist()),
        missing_share=bins.share("missing", weights),
        special_share=bins.share("special", weights),
        ordered=bool(recipe.order) or (recipe.type in ORDERED_TYPES and recipe.groups is None),
        shrinkage=rules.shrinkage,
        empty_bin=rules.empty_bin,
        judgement=judgement_of(rules),
        squares=tuple(map(tuple, totals.squares_of(merged).T.tolist())) if totals.is_sampled else None,
    )
    return replace(feature, is_wanted_date=recipe.is_wanted and is_calendar_date(feature)), merged


def assemble(
    recipe: Recipe, unmerged: Bins, tallies: Floats, totals: Totals, sign: int, warnings: list[str]
) -> Feature:
    """The feature, from its bins before any merge and their tallies."""
    binned, merged = merged_feature(recipe, unmerged, tallies, totals)
    rules, (non_events, events) = recipe.rules, totals.sums_of(merged).T
    woe = weight_of_evidence(non_events, events, totals, rules.shrinkage)
    feature = Feature(
        **binned.shared_fields,
        non_events=tuple(non_events.tolist()),
        events=tuple(events.tolist()),
        woe=tuple((sign * woe + 0.0).tolist()),
    )
    iv = float(information(non_events, events, woe, totals).sum())
    feature = replace(feature, warnings=(*warnings, *bin_warnings(feature, recipe, totals, iv)))
    return with_judgement(feature, judgement_of(rules))


def judgement_of(rules: Override) -> Judgement:
    return Judgement(tuple(sorted(rules.woe.items())), tuple(sorted(rules.points.items())), rules.note)


def with_judgement(feature: Feature, judgement: Judgement) -> Feature:
    feature = replace(feature, judgement=judgement)
    return replace(feature, woe=tuple(feature.hand_set_woe.get(*pair) for pair in enumerate(feature.woe)))
