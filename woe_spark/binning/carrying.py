"""Keeps a fit's settings with its counts, and carries them over to a rebin."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from woe_spark.binning.counting.counts import Counts
from woe_spark.errors import SettingsError, listing
from woe_spark.results import Document
from woe_spark.settings import FitSettings
from woe_spark.settings.layers import laid_over

from .choosing import asked_for
from .recipe import Recipe

_log = logging.getLogger(__name__)
_BY_LABEL = ("woe", "points")
_OF_THE_SEARCH = {
    *("method", "trend", "min_bins", "max_bins", "min_bin_share", "min_bin_events", "min_rate_gap"),
    *("min_level_count", "noise_guard"),
}


def noting_settings(counts: Counts, settings: FitSettings, excluded: Collection[str]) -> Counts:
    """The counts with the settings that bin them. `excluded` has the columns that any patterns stood for."""
    noted = settings.as_written()
    asked = asked_for(settings).difference(settings.features.include)
    # An override, even an empty one, goes on asking for its column.
    named = (one.name for one in counts.features if one.name in asked or one.name in settings.overrides)
    noted["overrides"] = {name: noted["overrides"].get(name, {}) for name in named}
    noted["features"] = {"include": list(settings.features.include), "exclude": sorted(excluded)}
    return replace(counts, settings=noted)


def carried_over(parts: Sequence[Counts], given: FitSettings) -> FitSettings:
    """The settings of the counts, with each key that is `given` in place of theirs."""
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
    """A setting of the search asks for a new one, and a number set by hand lasts as long as its bins."""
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
    """No list of `include` means every column. What any of the fits excluded cannot be added."""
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
            recipe = Recipe.for_counts(feature, settings)
            if recipe.hand_set and recipe.codes:
                special = recipe.with_codes_special().special_bins(feature.levels).special
                overrides[feature.name] = overrides[feature.name].model_copy(update={"special": special})
    return settings.model_copy(update={"overrides": overrides})
