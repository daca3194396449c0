"""Counts that outlive their scan: what they withhold, the settings that they carry, and how they add.

Added counts are those that one scan of all their rows would have given.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from woe_spark.binning.kinds.kind import EVENTS, ROWS
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.results import Document
from woe_spark.scans.batch import Floats
from woe_spark.settings import FitSettings
from woe_spark.settings.section import laid_over
from woe_spark.values.reading import Reading

from .counters import LabelCounter
from .counts import MAX_LEVELS, Counts, FeatureCounts, LabelCounts, most_frequent
from .histogram import Histogram
from .screening import ENOUGH_TO_TELL, asked_for, chosen_columns, matching, without_ids
from .spec import RARE_LEVEL, BinSpec
from .target import Target, label_key

_log = logging.getLogger(__name__)
# More than a list of states or regions has, which are all rare on a small day.
_MANY_LEVELS = 60
_BY_LABEL = ("woe", "points")
_OF_THE_SEARCH = {
    *("method", "trend", "min_bins", "max_bins", "min_bin_share", "min_bin_events", "min_rate_gap"),
    *("min_level_count", "noise_guard"),
}


def without_rare_levels(counts: Counts, settings: FitSettings, bins_given: bool) -> Counts:
    """Withholds the rare levels of a column that consists of them, as a customer's code with a few rows does.

    Such levels are binned as `other`, so the model is the same without their names. A column in
    `features.include` stays whole, unless that list only repeats the given bins' features.
    """
    whole = () if bins_given else settings.features.include
    features = (one if one.name in whole else _withheld(one, settings) for one in counts.features)
    return replace(counts, features=tuple(features))


def with_levels_of(train: Counts, other: Counts) -> Counts:
    """Removes from another sample's counts the levels that the training counts withhold."""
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
    spec = BinSpec.of(counts.name, counts.type, settings, counts.reading)
    if spec.rules.method == "levels" or spec.min_level_count < RARE_LEVEL:
        return counts
    words = counts.levels.keys() & spec.plan().exact_levels
    return counts.keeping({*frequent, *words, *spec.listed_levels, *spec.special_bins(words).listed})


def noting_settings(counts: Counts, settings: FitSettings, excluded: Collection[str]) -> Counts:
    """Notes in the counts the settings that bin them. `excluded` has what any patterns stood for."""
    noted = settings.as_written()
    asked = asked_for(settings).difference(settings.features.include)
    # An override, even an empty one, goes on asking for its column.
    named = (one.name for one in counts.features if one.name in asked or one.name in settings.overrides)
    noted["overrides"] = {name: noted["overrides"].get(name, {}) for name in named}
    noted["features"] = {"include": list(settings.features.include), "exclude": sorted(excluded)}
    return replace(counts, settings=noted)


def settings_of_counts(parts: Sequence[Counts], given: FitSettings) -> FitSettings:
    """Returns the settings of the counts, with each key that is `given` in place of theirs."""
    later = given.as_written()
    each = [_under(part.settings, later) for part in parts]
    binning = _agreed([one["binning"] for one in each], "binning")
    if all(part.unstored_special is not None for part in parts):
        # No code was looked for when these were counted, and they keep their answers.
        binning.setdefault("special", [])
    names = dict.fromkeys(name for one in each for name in one["overrides"])
    overrides = {
        name: _agreed([one["overrides"].get(name, {}) for one in each], f"overrides.{name}") for name in names
    }
    features = _chosen_in_any([one["features"] for one in each])
    carried = FitSettings.parse({"features": features, "binning": binning, "overrides": overrides})
    unstored = {name for part in parts for name in part.unstored_special or ()}
    if lost := sorted(name for name in unstored if not carried.rules(name).special):
        _log.warning("Counts of version 1 or 2 lack the special values of %s. Set them again.", listing(lost))
    return given.model_copy(update={section: getattr(carried, section) for section in later})


def _under(stored: Mapping[str, Document], later: Mapping[str, Document]) -> Document:
    features = dict(stored.get("features", {}))
    included = later["features"].get("include", ())
    features["exclude"] = [name for name in features.get("exclude", ()) if name not in included]
    overrides = {
        name: _still_applying(name, override, later["overrides"].get(name, {}))
        for name, override in stored.get("overrides", {}).items()
    }
    return laid_over({**stored, "features": features, "overrides": overrides}, later)


def _still_applying(name: str, earlier: Document, later: Document) -> Document:
    """Drops what `later` outdates. A search setting ends hand-set bins, and new bins end hand-set values."""
    ended = {key for key in _BY_LABEL if key in later}
    if later.keys() & _OF_THE_SEARCH and not later.keys() & {"cuts", "groups"}:
        ended |= {"cuts", "outside", "groups"}
    if later.keys() & {"cuts", "groups", *_OF_THE_SEARCH}:
        if lost := [key for key in _BY_LABEL if earlier.get(key) and key not in later]:
            _log.warning("The bins of %r are drawn anew, without its hand-set %s.", name, " and ".join(lost))
        ended |= {*_BY_LABEL}
    return {key: value for key, value in earlier.items() if key not in ended}


def _agreed(sections: Sequence[Document], place: str) -> Document:
    agreed: dict[str, Any] = {}
    for section in sections:
        for key, value in section.items():
            if agreed.setdefault(key, value) != value:
                raise SettingsError(
                    f"The counts were made with different {place}.{key}. Set it for their sum."
                )
    if partial := [f"{place}.{key}" for key in agreed if any(key not in section for section in sections)]:
        _log.warning("Only some of the counts were made with %s. It applies to their sum.", listing(partial))
    return agreed


def _chosen_in_any(sections: Sequence[Document]) -> Document:
    """Unites the fits' `[features]`. No `include` means every column; what any excluded cannot be added."""
    lists = {key: [name for one in sections for name in one.get(key, ())] for key in ("include", "exclude")}
    if not all(one.get("include") for one in sections):
        del lists["include"]
    return {key: list(dict.fromkeys(names)) for key, names in lists.items() if names}


def keeping_codes(settings: FitSettings, counts: Counts, parts: Sequence[Counts]) -> FitSettings:
    """Declares special the codes that the fit found in the features which now get hand-set cuts."""
    earlier = (item for part in parts for item in part.settings.get("overrides", {}).items())
    were_cut = {name for name, override in earlier if "cuts" in override}
    overrides = dict(settings.overrides)
    for feature in counts.features:
        if feature.name in overrides and feature.name not in were_cut:
            spec = BinSpec.for_counts(feature, settings)
            if spec.hand_set and spec.codes:
                special = spec.with_codes_special().special_bins(feature.levels).special
                overrides[feature.name] = overrides[feature.name].model_copy(update={"special": special})
    return settings.model_copy(update={"overrides": overrides})


def add_counts(parts: Sequence[Counts], settings: FitSettings) -> Counts:
    """Adds the counts of the columns that the settings choose."""
    target = _one_target(parts, settings)
    whole = _add_totals(parts, target)
    asked = asked_for(settings)
    parts = [without_ids(part, asked) for part in parts]
    if len(parts) > 1:
        parts = [part.withholding([one.name for one in part.features if _is_all_rare(one)]) for part in parts]
    chosen = chosen_columns(known_columns(parts, settings), settings)
    # Counts of earlier formats lack the squared weights of their cells.
    layout = whole.layout.with_squares(all(one.layout.sampled for part in parts for one in part.features))
    by_name = [{one.name: one.in_layout(layout) for one in part.features} for part in parts]
    features = []
    ids = []
    for name in chosen:
        found = [counted[name] for counted in by_name if name in counted]
        if any(name in part.ids for part in parts):
            _require_id_throughout(name, found, asked)
            ids.append(name)
        elif len(found) == len(parts):
            features.append(_add_feature(found, settings))
        elif found:
            raise DataError(f"Only some of the counts have {name!r}. Put it in features.exclude.")
        elif name in settings.features.include:
            raise DataError(f"features.include names {name!r}, which was not counted. Fit again with it.")
    if ids and len(parts) > 1:
        _log.warning(
            "The counts keep no values of %s, taken for ids, so their sum has none. "
            "If one is a feature, count the rows again with it in features.include.",
            listing(ids),
        )
    if len({part.totals for part in parts}) < len(parts):
        _log.warning("Two of the counts have the same totals. If they are the same rows, those count double.")
    unsupported = {name: why for name, why in parts[0].unsupported.items() if name in chosen}
    dates = tuple(one.name for one in features if any(one.name in part.dates for part in parts))
    counts = Counts(target, whole.rows, whole.totals, tuple(features), unsupported, tuple(ids), dates)
    return without_ids(counts, asked)


def _add_totals(parts: Sequence[Counts], target: Target) -> LabelCounts:
    whole = reduce(LabelCounter(target).add, (LabelCounts.of(part.rows, part.totals) for part in parts))
    if target.has_events and not all(whole.totals.class_weights):
        lacking = "a non-event" if whole.tally[EVENTS] else "an event"
        raise DataError(f"No row of the counts is {lacking}, and WOE needs both classes. Add more counts.")
    whole.require_variety(target)
    return whole


def known_columns(parts: Sequence[Counts], settings: FitSettings) -> list[str]:
    """Lists the counts' columns, and those excluded from them, so that the same settings still work."""
    names = [one.name for part in parts for one in part.features]
    for part in parts:
        names += [*part.ids, *part.unsupported, *part.settings.get("features", {}).get("exclude", ())]
    names += [entry for entry in settings.features.exclude if not matching(entry, names)]
    return list(dict.fromkeys(names))


def _is_all_rare(counts: FeatureCounts) -> bool:
    """Says whether all its levels are withheld, so that it adds as an id does."""
    return counts.withholds_levels and not counts.level_tallies.any()


def _require_id_throughout(name: str, counted: Sequence[FeatureCounts], asked: Collection[str]) -> None:
    """Fails if other counts took the column for a feature. A few rows cannot tell, so they go along."""
    if name in asked or any(one.present_rows >= ENOUGH_TO_TELL for one in counted):
        where = "some of the counts" if counted else "the counts"
        raise DataError(
            f"{name!r} was taken for an id in {where}, which keep none of its values. "
            "Put it in features.exclude, or count those rows again with it in features.include."
        )


def _meaning(target: Target) -> tuple[object, ...]:
    labels = {*map(label_key, target.event)}, {*map(label_key, target.non_event)}
    return replace(target, event=(), non_event=()), labels


def _one_target(parts: Sequence[Counts], settings: FitSettings) -> Target:
    """Returns the target that all the counts share. Rows that were all events showed no non-event's label."""
    counted = next((part.target for part in parts if part.target.non_event), parts[0].target)
    for target in (counted.but_for(settings.target), *(part.target for part in parts)):
        if _meaning(replace(target, non_event=target.non_event or counted.non_event)) != _meaning(counted):
            raise DataError(
                f"The counts are for {_describe(counted)}, which differs from {_describe(target)}. "
                "Another target needs a new fit."
            )
    return counted


def _describe(target: Target) -> str:
    if target.trials:
        described = f"among {target.trials!r}"
    elif target.has_events:
        described = f"event {listing(target.event)}, non-event {listing(target.non_event)}"
    else:
        described = target.kind
    if target.weight:
        described += f", weighted by {target.weight!r}"
    if target.weight_kind == "frequency":
        described += " as a frequency"
    return f"{target.column!r} ({described})"


def _add_feature(parts: list[FeatureCounts], settings: FitSettings) -> FeatureCounts:
    # A text file's column that was empty throughout a period has no type of its own.
    filled = [part for part in parts if part.distinct] or parts[:1]
    first = filled[0]
    reading = _shared_reading(filled)
    plan = BinSpec.of(first.name, first.type, settings, reading).plan()
    if len(filled) > 1:
        _require_addable(filled)
    levels: dict[str, Floats] = {}
    for part in filled:
        for level, tally in part.levels.items():
            levels[reading.trim(level)] = levels.get(reading.trim(level), 0) + tally
    histograms = [part.histogram for part in filled if part.histogram is not None]
    nothing = np.zeros(first.layout.width)
    total = replace(
        first,
        reading=reading,
        histogram=Histogram.merged(histograms, _intact(plan.fences, histograms)) if histograms else None,
        levels=levels,
        missing=sum((part.missing for part in parts), nothing),
        tail=sum((part.tail for part in filled), nothing),
        tail_levels=sum(part.tail_levels for part in filled),
    )
    return most_frequent(total, plan.exact_levels)


def _shared_reading(parts: Sequence[FeatureCounts]) -> Reading:
    name = parts[0].name
    types = sorted({part.type for part in parts})
    if len(types) > 1:
        raise DataError(f"{name!r} is {' and '.join(types)} in different counts. Set input.types.")
    derived = [part.reading.derivation for part in parts]
    if len({one and tuple(used.sql for used in one.needed_for(name).values()) for one in derived}) > 1:
        raise DataError(f"{name!r} is not derived in the same way in all the counts. Count them alike.")
    reading = Reading.shared_by([part.reading for part in parts])
    if reading.float32 and any(part.reading.float32 is None for part in parts):
        raise DataError(f"Counts of version 1 hold the float32 {name!r} widened. Fit their rows again.")
    return reading


def _require_addable(parts: Sequence[FeatureCounts]) -> None:
    name = parts[0].name
    if len({part.histogram is None for part in parts}) > 1:
        raise DataError(f"{name!r} was counted by level in only some of the counts. Fit them alike.")
    if any(part.withholds_levels for part in parts):
        raise DataError(
            f"The counts withhold the rare levels of {name!r}, as those may identify people, so they cannot "
            "add exactly. Put it in features.exclude, or count the rows again with it in features.include."
        )
    if any(part.tail_levels for part in parts):
        raise DataError(
            f"{name!r} has more than {MAX_LEVELS:,} levels, too many for its counts to add exactly. "
            "Put it in features.exclude, or fit on all the rows at once."
        )


def _intact(fences: Floats, histograms: list[Histogram]) -> Floats:
    """Returns the fences that run through no saved cell."""
    for cells in histograms:
        fences = fences[np.searchsorted(cells.low, fences) == np.searchsorted(cells.high, fences)]
    return fences
