"""The settings that a card stores, and hands on to a card that is built on its bins."""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from woe_spark.binning.fit import Fit
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import chosen_bins
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.scorecard.terms import pair_name
from woe_spark.settings import ScorecardSettings, Settings
from woe_spark.settings.layers import laid_over

# By section, as in a TOML file.
Sections = Mapping[str, Any]

_STORED = {"selection", "scorecard", "strategy", "grades"}


def to_store(settings: Settings) -> Sections:
    """Those that shape a card beyond its bins, and differ from their defaults."""
    sections = settings.model_dump(mode="json", include=_STORED, exclude_defaults=True)
    return {name: section for name, section in sections.items() if section}


def handed_on(card: Fit | AnyCard) -> Sections:
    """A card's settings, with wording only for its own terms, since a later table need have no others."""
    if isinstance(card, Fit):
        return {}
    sections = dict(card.settings)
    if isinstance(card, Card) and not sections:
        sections = dict(to_store(Settings.parse(_read_off(card))))
    if not isinstance(card, Card):
        return sections
    terms = {*card.model.names, *(pair_name(*names[::way]) for names in _pairs(card) for way in (1, -1))}
    scorecard = dict(sections.get("scorecard", {}))
    if "reasons" in scorecard:
        scorecard["reasons"] = {name: one for name, one in scorecard["reasons"].items() if name in terms}
    return sections | {"scorecard": _naming_only(terms, scorecard, "no_reason")}


def carried_over(earlier: Sections, settings: Settings, bins: BinnedModel) -> Settings:
    """`settings` over an earlier card's: key by key, but a given strategy or grades replaces the whole."""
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
    after = ScorecardSettings.parse(laid_over(scorecard, given.get("scorecard", {})), "scorecard")
    merged = laid_over(_on_scale(kept, before, after), given)
    parsed = Settings.parse({name: section for name, section in merged.items() if section or name in given})
    return settings.model_copy(update={name: getattr(parsed, name) for name in parsed.model_fields_set})


def _naming_only(names: Collection[str], section: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    lists = {key: [name for name in section[key] if name in names] for key in keys if key in section}
    return {**section, **lists}


def _on_scale(sections: Sections, before: ScorecardSettings, after: ScorecardSettings) -> Sections:
    """A cut-off and the grades' cuts stand for odds, so they move with the scale."""
    stretch = after.points_to_double / before.points_to_double
    base = after.base_score + after.points_to_double * math.log2(before.base_odds / after.base_odds)
    if stretch == 1 and base == before.base_score:
        return sections

    def moved(score: float) -> float:
        return round(base + stretch * (score - before.base_score), 2)

    changes: dict[str, Any] = {}
    if "cutoff" in sections.get("strategy", {}):
        changes["strategy"] = {"cutoff": moved(sections["strategy"]["cutoff"])}
    if "cuts" in sections.get("grades", {}):
        changes["grades"] = {"cuts": list(map(moved, sections["grades"]["cuts"]))}
    if before.reason_band is not None:
        changes["scorecard"] = {"reason_band": stretch * before.reason_band}
    return laid_over(sections, changes)


def _pairs(card: Card) -> list[list[str]]:
    return [[card.model.names[axis.feature] for axis in pair.term.axes] for pair in card.pairs]


def _read_off(card: Card) -> Sections:
    """What a card shows of its settings, for the formats that did not store them."""
    rules, totals = card.reason_rules, card.model.totals
    scorecard = asdict(card.scaling) | {"method": card.method, "pairs": _pairs(card) or 0}
    scorecard |= {"reasons": _wording(card), "no_reason": rules.never_given}
    if rules.baseline == "cutoff":
        scorecard |= {"reason_baseline": "cutoff", "reason_band": rules.band}
    if card.correction:
        odds = math.exp(card.correction) * totals.events / totals.non_events
        scorecard["population_event_rate"] = round(odds / (1 + odds), 8)
    sections: dict[str, Any] = {"scorecard": scorecard}
    if card.cutoff is not None:
        sections["strategy"] = {"cutoff": card.cutoff}
    if card.grades and card.grades.cuts:
        scale = card.grades
        sections["grades"] = {"names": scale.names, "pd": scale.pd, "correlation": scale.correlation}
        # Two cuts can meet only where a master scale made them, and it does so again.
        if len(set(scale.cuts)) == len(scale.cuts):
            sections["grades"]["cuts"] = scale.cuts
    return sections


def _wording(card: Card) -> dict[str, Any]:
    rules, found = card.reason_rules, {}
    for term, text in zip(card.terms, card.reasons, strict=True):
        by_bin = rules.bins.get(term.name, {})
        bins = {label: {"text": one.text, "code": one.code} for label, one in by_bin.items()}
        if text != term.name or bins or term.name in rules.codes:
            found[term.name] = {"text": text, "code": rules.codes.get(term.name), "bins": bins}
    return found
