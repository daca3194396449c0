"""Adds saved counts into the counts that one scan of all their rows would have given."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from woe_spark.binning.counting.counts import MAX_LEVELS, Counts, FeatureCounts, most_frequent
from woe_spark.binning.counting.histogram import Histogram
from woe_spark.binning.counting.labels import LabelCounter, LabelCounts
from woe_spark.errors import DataError, listing
from woe_spark.scans.arrays import Floats
from woe_spark.settings import FitSettings
from woe_spark.values.description import Reading

from .choosing import asked_for, chosen_columns, matching
from .identifiers import ENOUGH_TO_TELL, without_ids
from .recipe import Recipe
from .target import Target, label_key
from .woe import Totals

_log = logging.getLogger(__name__)


def add_counts(parts: Sequence[Counts], settings: FitSettings) -> Counts:
    """The sum of the columns that the settings choose."""
    target = _one_target(parts, settings)
    whole = reduce(LabelCounter(target).add, (LabelCounts.of(part.rows, part.totals) for part in parts))
    if isinstance(totals := whole.totals, Totals) and not (totals.events and totals.non_events):
        lacking = "a non-event" if totals.events else "an event"
        raise DataError(f"No row of the counts is {lacking}, and WOE needs both classes. Add more counts.")
    whole.require_variety(target)
    asked = asked_for(settings)
    parts = [without_ids(part, asked) for part in parts]
    if len(parts) > 1:
        parts = [part.withholding([one.name for one in part.features if _is_all_rare(one)]) for part in parts]
    chosen = chosen_columns(known_columns(parts, settings), settings)
    # Counts of earlier formats lack the squared weights of their cells.
    layout = whole.layout.with_squares(all(one.layout.sampled for part in parts for one in part.features))
    by_name = [{one.name: one.in_layout(layout) for one in part.features} for part in parts]
    features, ids = [], []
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


def known_columns(parts: Sequence[Counts], settings: FitSettings) -> list[str]:
    """What a fit excluded is not in its counts, and the same settings must still work on them."""
    names = [one.name for part in parts for one in part.features]
    for part in parts:
        names += [*part.ids, *part.unsupported, *part.settings.get("features", {}).get("exclude", ())]
    names += [entry for entry in settings.features.exclude if not matching(entry, names)]
    return list(dict.fromkeys(names))


def _is_all_rare(counts: FeatureCounts) -> bool:
    """Whether all its levels are withheld, so that it adds as an id does."""
    return counts.withholds_levels and not counts.level_tallies.any()


def _require_id_throughout(name: str, counted: Sequence[FeatureCounts], asked: Collection[str]) -> None:
    """A few rows cannot show that a column is an id, so they go along with the other counts."""
    if name in asked or any(one.present_rows >= ENOUGH_TO_TELL for one in counted):
        raise DataError(
            f"{name!r} was taken for an id in {'some of ' * bool(counted)}the counts, which keep none of its "
            "values. Put it in features.exclude, or count those rows again with it in features.include."
        )


def _meaning(target: Target) -> tuple[object, ...]:
    labels = {*map(label_key, target.event)}, {*map(label_key, target.non_event)}
    return replace(target, event=(), non_event=()), labels


def _one_target(parts: Sequence[Counts], settings: FitSettings) -> Target:
    """Rows that were all events did not show the label of a non-event."""
    counted = next((part.target for part in parts if part.target.non_event), parts[0].target)
    for target in (counted.but_for(settings.target), *(part.target for part in parts)):
        if _meaning(replace(target, non_event=target.non_event or counted.non_event)) != _meaning(counted):
            raise DataError(
                f"The counts are for {_describe(counted)}, which differs from {_describe(target)}. "
                "Another target needs a new fit."
            )
    return counted


def _describe(target: Target) -> str:
    weight = f", weighted by {target.weight!r}" if target.weight else ""
    weight += " as a frequency" * (target.weight_kind == "frequency")
    if target.kind != "binary" or target.trials:
        return f"{target.column!r} ({f'among {target.trials!r}' if target.trials else target.kind}{weight})"
    return f"{target.column!r} (event {listing(target.event)}, non-event {listing(target.non_event)}{weight})"


def _add_feature(parts: list[FeatureCounts], settings: FitSettings) -> FeatureCounts:
    name = parts[0].name
    # A text file's column that was empty throughout a period has no type of its own.
    typed = [part for part in parts if part.distinct] or parts[:1]
    if len(types := {part.type for part in typed}) > 1:
        raise DataError(f"{name!r} is {' and '.join(sorted(types))} in different counts. Set input.types.")
    reading = Reading.shared_by([part.reading for part in typed])
    if reading.float32 and any(part.reading.float32 is None for part in typed):
        raise DataError(f"Counts of version 1 hold the float32 {name!r} widened. Fit their rows again.")
    plan = Recipe.of(name, typed[0].type, settings, reading).plan()
    nothing = np.zeros(typed[0].layout.width)
    total = replace(typed[0], reading=reading, missing=sum((part.missing for part in parts), nothing))
    if len({part.histogram is None for part in typed}) > 1:
        raise DataError(f"{name!r} was counted by level in only some of the counts. Fit them alike.")
    if len(typed) > 1 and any(part.withholds_levels for part in typed):
        raise DataError(
            f"The counts withhold the rare levels of {name!r}, as those may identify people, so they cannot "
            "add exactly. Put it in features.exclude, or count the rows again with it in features.include."
        )
    if len(typed) > 1 and any(part.tail_levels for part in typed):
        raise DataError(
            f"{name!r} has more than {MAX_LEVELS:,} levels, too many for its counts to add exactly. "
            "Put it in features.exclude, or fit on all the rows at once."
        )

    levels: dict[str, Floats] = {}
    for part in typed:
        for level, tally in part.levels.items():
            levels[reading.trim(level)] = levels.get(reading.trim(level), 0) + tally
    histograms = [part.histogram for part in typed if part.histogram is not None]
    total = replace(
        total,
        histogram=Histogram.merged(histograms, _intact(plan.fences, histograms)) if histograms else None,
        levels=levels,
        tail=sum((part.tail for part in typed), nothing),
        tail_levels=sum(part.tail_levels for part in typed),
    )
    return most_frequent(total, plan.exact_levels)


def _intact(fences: Floats, histograms: list[Histogram]) -> Floats:
    """The fences that run through no saved cell."""
    for cells in histograms:
        fences = fences[np.searchsorted(cells.low, fences) == np.searchsorted(cells.high, fences)]
    return fences
