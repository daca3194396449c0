"""The settings that a card stores, and hands on to a card that is built on its bins."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import chosen_bins
from woe_spark.errors import SettingsError
from woe_spark.settings import ScorecardSettings, Settings
from woe_spark.settings.section import laid_over

from .card import Card, Scaling
from .fitter import scaling_of
from .reasons import spellings

# Settings by section, as in a TOML file.
Sections = Mapping[str, Any]

_STORED = {"selection", "scorecard", "strategy", "grades"}


def to_store(settings: Settings) -> Sections:
    """Returns the settings that shape a card beyond its bins, and differ from their defaults."""
    sections = settings.model_dump(mode="json", include={*_STORED, "segments"}, exclude_defaults=True)
    return {name: section for name, section in sections.items() if section}


def handed_on(fitted: BinnedModel | Card) -> Sections:
    """Returns the settings that a card on these bins takes over. A model has those of the card it came from.

    Only the wording of a card's own terms goes with them, since a later table need have no other columns.
    """
    if not isinstance(fitted, Card):
        return fitted.card_settings
    fitted.require_whole("a fit on its bins")
    if "scorecard" not in fitted.settings:
        return fitted.settings
    terms = {name for term in fitted.terms for name in spellings(fitted, term)}
    scorecard = _naming_only(terms, fitted.settings["scorecard"], "no_reason")
    # The ratios that were found are among its features, and given bins are not searched again.
    scorecard.pop("ratios", None)
    if "reasons" in scorecard:
        scorecard["reasons"] = {name: one for name, one in scorecard["reasons"].items() if name in terms}
    return {**fitted.settings, "scorecard": scorecard}


def carried_over(earlier: Sections, settings: Settings, bins: BinnedModel) -> Settings:
    """Lays `settings` over an earlier card's key by key. A given strategy or grades replaces the whole."""
    if not earlier:
        return settings
    features = chosen_bins(bins, settings).names
    given = settings.model_dump(mode="json", include=_STORED, exclude_unset=True)
    scorecard = dict(earlier.get("scorecard", {}))
    if given.get("scorecard", {}).get("reason_baseline", "cutoff") != "cutoff":
        scorecard.pop("reason_band", None)
    if isinstance(scorecard.get("pairs"), list):
        scorecard["pairs"] = [pair for pair in scorecard["pairs"] if set(pair) <= set(features)]
    selection = _naming_only(features, earlier.get("selection", {}), "keep", "drop")
    kept = {name: section for name, section in earlier.items() if name not in given}
    kept |= {"scorecard": scorecard, "selection": selection}

    before = ScorecardSettings.parse(scorecard, "scorecard")
    after = ScorecardSettings.parse(
        laid_over(scorecard, given.get("scorecard", {}), ["scorecard"]), "scorecard"
    )
    merged = laid_over(_on_scale(kept, before, after), given)
    parsed = Settings.parse({name: section for name, section in merged.items() if section or name in given})
    return settings.model_copy(update={name: getattr(parsed, name) for name in parsed.model_fields_set})


def _naming_only(names: Collection[str], section: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Returns the section with only these names left in the lists under `keys`."""
    lists = {key: [name for name in section[key] if name in names] for key in keys if key in section}
    return {**section, **lists}


def _on_scale(sections: Sections, before: ScorecardSettings, after: ScorecardSettings) -> Sections:
    """Moves a cut-off and the grades' cuts to a new scale, as they stand for odds."""
    old = scaling_of(before)
    new = scaling_of(after)
    if replace(old, whole_points=new.whole_points) == new:
        return sections
    if old.range or new.range:
        if "cutoff" in sections.get("strategy", {}) or "cuts" in sections.get("grades", {}):
            raise SettingsError(
                "The earlier card's strategy.cutoff or grades.cuts cannot be moved to or from the scale of "
                "scorecard.range. Give [strategy] and [grades] again."
            )
        return sections
    moved = with_edges(sections, lambda score: round(at_same_odds(score, old, new), 2))
    if before.reason_band is None:
        return moved
    stretch = new.points_to_double / old.points_to_double
    return laid_over(moved, {"scorecard": {"reason_band": stretch * before.reason_band}})


def at_same_odds(score: float, old: Scaling, new: Scaling) -> float:
    """Returns the score on the new scale that stands for the odds of this one on the old."""
    base = new.base_score + new.points_to_double * math.log2(old.base_odds / new.base_odds)
    return base + new.points_to_double / old.points_to_double * (score - old.base_score)


def with_edges(sections: Sections, moved: Callable[[float], float]) -> Sections:
    """Returns the settings with the cut-off and the grades' cuts that they give in points moved."""
    changes: dict[str, Any] = {}
    if "cutoff" in sections.get("strategy", {}):
        changes["strategy"] = {"cutoff": moved(sections["strategy"]["cutoff"])}
    if "cuts" in sections.get("grades", {}):
        changes["grades"] = {"cuts": list(map(moved, sections["grades"]["cuts"]))}
    return laid_over(sections, changes)
