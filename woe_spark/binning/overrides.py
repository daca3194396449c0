"""A model's bins as the `[overrides]` that would draw them again, on the same rows or on new ones."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from woe_spark.errors import SettingsError, listing
from woe_spark.scans.feature_types import parse_number, written_cut
from woe_spark.settings import FitSettings, Override, TargetSettings

from .bins import UNLIMITED, Bins
from .model import BinnedModel, Feature
from .screening import features_among, is_unwanted_date, matching
from .target import Target

_log = logging.getLogger(__name__)


def as_overrides(model: BinnedModel) -> dict[str, dict[str, Any]]:
    return {feature.name: feature_override(feature) for feature in model.features}


def without_defaults(
    overrides: Mapping[str, Mapping[str, Any]], settings: FitSettings | None
) -> dict[str, dict[str, Any]]:
    """Drops each default, unless it has to beat `settings`, which the overrides may be laid over."""
    defaults = Override.parse({})
    given = settings or FitSettings.parse({})
    return {
        name: {
            key: value
            for key, value in override.items()
            if any(value != getattr(one, key, value) for one in (defaults, given.binning, given.rules(name)))
        }
        for name, override in overrides.items()
    }


def target_of(model: BinnedModel, given: TargetSettings) -> Target:
    return model.target.but_for(given)


def chosen_bins(model: BinnedModel, given: FitSettings) -> BinnedModel:
    """Returns the model without the features that `[features]` leaves out."""
    if names := features_among(model.names, given):
        return model.only(names)
    raise SettingsError(f"[features] leaves none of the given bins' {listing(model.names)}. Correct it.")


def keeping_bins(model: BinnedModel, given: FitSettings) -> FitSettings:
    """Returns settings that recount the model's bins. Those given choose the target and the features."""
    if unused := sorted(given.model_fields_set & {"binning", "overrides"}):
        _log.warning("The model's bins are kept, so the settings under %s are not used.", ", ".join(unused))
    # These are handed on so that a mistyped one is still refused.
    known = [*model.names, *model.skipped]
    others = [entry for entry in given.features.exclude if entry not in known and not matching(entry, known)]
    model = chosen_bins(model, given)
    return FitSettings.parse(
        {
            "target": asdict(target_of(model, given.target)),
            "features": {"include": model.names, "exclude": others},
            "binning": {"flip_sign": model.flip_sign},
            "overrides": as_overrides(model),
        }
    )


def with_methods_of(earlier: BinnedModel, recounted: BinnedModel) -> BinnedModel:
    """Restores what recounting loses. The bins were given as overrides, but are no more hand-set for that."""
    if changed := sorted(set(earlier.totals.labels) ^ set(recounted.totals.labels)):
        _log.warning(
            "Only one of the model and the new rows has the class %s, so `transform` will add other columns.",
            listing(changed),
        )
    features = []
    for feature in recounted.features:
        before = earlier.feature(feature.name)
        features.append(replace(feature, method=before.method, ordered=before.ordered))
    return replace(recounted, features=tuple(features), skips=earlier.skips)


def feature_override(feature: Feature) -> dict[str, Any]:
    override = bins_override(feature.bins)
    if feature.stored:
        override |= {"min_level_count": feature.stored.min_level_count}
    if feature.shrinkage:
        override["shrinkage"] = feature.shrinkage
    if feature.empty_bin != "auto":
        override["empty_bin"] = feature.empty_bin
    if is_unwanted_date(feature):
        override["use_date"] = False
    hand_set = feature.hand_set
    by_hand = {"woe": dict(hand_set.woe), "points": dict(hand_set.points), "note": hand_set.note}
    return override | {key: value for key, value in by_hand.items() if value}


def bins_override(bins: Bins) -> dict[str, Any]:
    override: dict[str, Any] = {}
    if bins.stored_levels:
        override["method"] = "levels"
    elif bins.cuts is None:
        override["groups"] = [[_value(level, bins) for level in group] for group in bins.groups]
    elif bins.limits == UNLIMITED:
        override |= {"cuts": [written_cut(cut, bins.type) for cut in bins.cuts], "closed": bins.closed}
    else:
        cuts = [written_cut(cut, bins.type) for cut in (bins.limits[0], *bins.cuts, bins.limits[1])]
        override |= {"cuts": cuts, "closed": bins.closed, "outside": "missing"}
    special = [one for one in bins.parts if one.kind == "special"]
    if any(name for name, _ in bins.special):
        override["special"] = {one.label: [_value(value, bins) for value in one.values] for one in special}
    elif special:
        override["special"] = [_value(one.values[0], bins) for one in special]
    for part, into in bins.merges:
        guest = bins.parts[part]
        host = bins.parts[into]
        if guest.kind == "missing":
            override["merge_missing"] = host.label
        else:
            override.setdefault("merge_special", {})[guest.label] = host.label
    return override


def _value(text: str, bins: Bins) -> Any:
    number = parse_number(text, bins.type) if bins.type == "number" else None
    if number is None:
        return text
    return int(text) if text.lstrip("-").isdecimal() else number
