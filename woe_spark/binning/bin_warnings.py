"""What a modeller should be told about a feature's bins."""

from collections.abc import Iterator

import numpy as np

from woe_spark.errors import listing
from woe_spark.scans.arrays import Floats
from woe_spark.values.value_text import number_text

from .model import BinnedFeature, Feature
from .recipe import Recipe
from .woe import Weighted

LEAKAGE_IV = 1.5
_ALSO_FOLLOWS = {"peak": ("ascending", "descending"), "valley": ("ascending", "descending")}


def rule_warnings(
    feature: BinnedFeature, recipe: Recipe, totals: Weighted, rates: Floats, measure: str = "event rate"
) -> Iterator[str]:
    """Where the bins do not do as the settings say. `rates` has each bin's `measure`."""
    # The search explains any constraint that it could not keep, but a later merge can break a trend.
    if feature.method != "optimal":
        yield from _broken_limits(feature, recipe, totals, rates)
    if feature.method != "optimal" or feature.bins.merges:
        yield from _broken_trend(feature, recipe.rules.trend, measure)
    if "trend" in recipe.own and not feature.ordered:
        yield "Its levels have no order, so trend does not apply. Set `order`."


def code_warnings(recipe: Recipe) -> Iterator[str]:
    if not recipe.codes:
        return
    codes = ", ".join(number_text(code, recipe.type) for code in recipe.codes)
    found = f"Looks like a code, being frequent and apart from the other values: {codes}."
    if recipe.hand_set:
        yield f"{found} The hand-set cuts pool it with them. List it in `special` for a bin of its own."
    else:
        yield f"{found} It has a special bin of its own. Set special = [] if it is a real value."


def bin_warnings(feature: Feature, recipe: Recipe, totals: Weighted, iv: float) -> Iterator[str]:
    yield from rule_warnings(feature, recipe, totals, feature.event_rates)
    # In a thin bin, chance explains it.
    filled = (i for i, thin in enumerate(feature.thin) if not thin)
    one_class = [feature.bins.bins[i].label for i in filled if feature.flag(i) == "one class"]
    if one_class:
        yield f"Only one class in {listing((label[:40] for label in one_class), 3)}, so its WOE is adjusted."
    if iv > LEAKAGE_IV:
        yield f"Suspected leakage: IV {iv:.2f} is unusually high. Check that it is known before the outcome."


def _broken_trend(feature: BinnedFeature, wanted: str, measure: str) -> Iterator[str]:
    fine = (None, "flat", wanted, *_ALSO_FOLLOWS.get(wanted, ()))
    if wanted not in ("auto", "none") and feature.trend not in fine:
        yield f"The {measure} does not follow trend = {wanted!r}."


def _broken_limits(feature: BinnedFeature, recipe: Recipe, totals: Weighted, rates: Floats) -> Iterator[str]:
    rules, regular = recipe.rules, feature.bins.regular
    rates = rates[:regular]
    events = feature.class_evidence[1] if isinstance(feature, Feature) else feature.evidence
    broken = {
        "min_bins": regular < rules.min_bins,
        "max_bins": regular > rules.max_bins,
        "min_bin_share": (feature.counts[:regular] / feature.counts.sum() < (rules.min_bin_share or 0)).any(),
        "min_bin_events": (events[:regular] < rules.min_bin_events).any(),
        "min_rate_gap": feature.ordered and (np.abs(np.diff(rates)) < rules.min_rate_gap - 1e-12).any(),
    }
    for name, is_broken in broken.items():
        if is_broken and name in rules.model_fields_set:
            yield f"The bins break {name} = {getattr(rules, name)!r}."
