"""A feature for a continuous or a multiclass target, and the settings that those kinds cannot follow."""

from dataclasses import replace

import numpy as np

from woe_spark.binning.counting.counts import MAX_LEVELS, FeatureCounts
from woe_spark.errors import SettingsError, listing
from woe_spark.settings import FitSettings

from .bin_warnings import rule_warnings
from .class_model import ClassFeature
from .feature import find_bins, merged_feature, needs_stored_levels
from .mean_model import MeanFeature
from .recipe import Recipe
from .target import Target
from .totals import AmountTotals, ClassTotals
from .woe import weight_of_evidence

LEAKAGE_SHARE = 0.9
_FOR_TWO_CLASSES = ("min_bin_events", "woe", "points")
_INAPPLICABLE = {
    "binary": (),
    "continuous": (*_FOR_TWO_CLASSES, "flip_sign"),
    "multiclass": (*_FOR_TWO_CLASSES, "min_rate_gap"),
}


def refuse_inapplicable(target: Target, settings: FitSettings) -> None:
    own = {f"overrides.{name}": rules for name, rules in settings.overrides.items()}
    for place, rules in {"binning": settings.binning, **own}.items():
        refused = [name for name in _INAPPLICABLE[target.kind] if getattr(rules, name, None)]
        refused += ['empty_bin = "worst"'] * (target.kind != "binary" and rules.empty_bin == "worst")
        refused += ["trend"] * (target.kind == "multiclass" and rules.trend not in ("auto", "none"))
        if refused:
            raise SettingsError(f"{place}.{refused[0]} does not apply to a {target.kind} target. Remove it.")
        if target.kind == "binary" and rules.min_rate_gap > 1:
            raise SettingsError(
                f"{place}.min_rate_gap = {rules.min_rate_gap:g}, but rates end at 1. Lower it."
            )


def mean_feature(counts: FeatureCounts, recipe: Recipe, totals: AmountTotals) -> MeanFeature:
    _refuse_stored_levels(counts, recipe)
    bins, tallies, warnings = find_bins(counts, recipe, totals)
    binned, merged = merged_feature(recipe, bins, tallies, totals)
    means, variances = totals.moments(merged)
    feature = MeanFeature(
        **binned.shared_fields,
        weights=tuple(totals.weights(merged).tolist()),
        means=tuple(np.nan_to_num(means, nan=totals.mean).tolist()),
        variances=tuple(np.nan_to_num(variances).tolist()),
    )
    warnings += rule_warnings(feature, recipe, totals, feature.observed_means, "mean")
    if (share := feature.explained_by_bin(totals).sum()) > LEAKAGE_SHARE:
        warnings.append(
            f"Suspected leakage: it explains {share:.0%} of the variance. Check that it is known before the "
            "outcome."
        )
    return replace(feature, warnings=tuple(warnings))


def class_feature(counts: FeatureCounts, recipe: Recipe, totals: ClassTotals, sign: int) -> ClassFeature:
    _refuse_stored_levels(counts, recipe)
    bins, tallies, warnings = find_bins(counts, recipe, totals)
    binned, merged = merged_feature(recipe, bins, tallies, totals)
    by_class, woe = totals.sums_of(merged).T, []
    for position, own in enumerate(by_class):
        rest = np.delete(by_class, position, 0).sum(axis=0)
        woe.append(
            sign * weight_of_evidence(rest, own, totals.against_rest(position), binned.shrinkage) + 0.0
        )
    feature = ClassFeature(
        **binned.shared_fields,
        by_class=tuple(map(tuple, by_class.tolist())),
        woe=tuple(map(tuple, np.array(woe).tolist())),
    )
    warnings += rule_warnings(feature, recipe, totals, np.zeros(len(merged)))
    regular = by_class[:, : feature.bins.regular]
    lacking = (regular[:, regular.any(axis=0)] == 0).any(axis=1)
    if absent := [label for label, lacks in zip(totals.layout.labels, lacking, strict=True) if lacks]:
        warnings.append(f"Some bins have no row of {listing(absent, 5)}, so that WOE is adjusted.")
    return replace(feature, warnings=tuple(warnings))


def _refuse_stored_levels(counts: FeatureCounts, recipe: Recipe) -> None:
    if needs_stored_levels(counts, recipe):
        raise SettingsError(
            f'{counts.name!r} has more than {MAX_LEVELS:,} values, and method = "levels" takes so many only '
            "for a target of two classes. Use another method for it."
        )
