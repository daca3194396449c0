"""Fills in what the files of earlier versions lack, unless a field's default says it already."""

import math
from dataclasses import asdict, replace

from woe_spark.scorecard.card import Card, logit
from woe_spark.values.reading import BLANKS

from .model_file import Fields


def migrate(document: Fields) -> None:
    """Changes the document of a model or a card in place. Bins of version 1 in a later card stay exact."""
    features = document.get("model", document)["features"]
    bands = [document[name] for name in ("score_bands", "prediction_bands") if name in document]
    is_first = document["format_version"] == 1
    for feature in (*features, *bands):
        feature.setdefault("reading", _reading(feature) if is_first else unrecorded_reading(feature["type"]))
    if "score_bands" in document and "baselines" not in document:
        document["baselines"] = list(map(_best_points, document["terms"], features))


def unrecorded_reading(feature_type: str) -> Fields:
    """Version 1 took text as it stood, and did not note whether it had float32 values or zones."""
    if feature_type == "text":
        return {"blanks": "", "missing": ()}
    if feature_type == "boolean":
        return {}
    return {"float32": None} if feature_type == "number" else {"zoned": None}


def _reading(feature: Fields) -> Fields:
    """Text is trimmed where that cannot move a value of training to another bin."""
    groups = [*feature.get("groups", ()), *(one["values"] for one in feature.get("special", ()))]
    levels = [level for group in groups for level in group]
    trimmed = {level.strip(BLANKS) for level in levels}
    clashes = len(trimmed) < len(levels) or any(level.isspace() for level in levels)
    # The file does not name the levels in `other`, nor those that are stored beside it.
    has_unlisted = feature["bins"][-1]["rows"] or "stored" in feature
    # When the bins are counted again a merge goes by a label, which trimming would change.
    if feature["type"] != "text" or clashes or has_unlisted or "merges" in feature:
        return unrecorded_reading(feature["type"])
    return {"missing": ()}


def _best_points(term: Fields, feature: Fields) -> float:
    by_bin = zip(term["points"], feature["bins"], strict=False)
    return max(points for points, one in by_bin if one["rows"] and points is not None)


def with_settings_read_off(card: Card) -> Card:
    """Gives a card of format 1 or 2, which stored no settings, those that it shows."""
    rules = card.reason_rules
    scorecard = asdict(card.scale) | {
        "method": card.method,
        "pairs": [card.features_of(pair.term) for pair in card.pairs] or 0,
        "reasons": _wording(card),
        "no_reason": list(rules.never_given),
    }
    del scorecard["range"]
    if rules.baseline == "cutoff":
        scorecard |= {"reason_baseline": "cutoff", "reason_band": rules.band}
    if card.correction:
        odds = math.exp(logit(card.model.totals.mean) + card.correction)
        scorecard["population_event_rate"] = round(odds / (1 + odds), 8)
    sections = {"scorecard": scorecard}
    if card.cutoff is not None:
        sections["strategy"] = {"cutoff": card.cutoff}
    if card.grades and card.grades.cuts:
        grades = card.grades
        sections["grades"] = {"names": list(grades.names), "pd": grades.pd, "correlation": grades.correlation}
        # Two cuts can meet only where a master scale made them, and it does so again.
        if len(set(grades.cuts)) == len(grades.cuts):
            sections["grades"]["cuts"] = list(grades.cuts)
    return replace(card, settings=sections)


def _wording(card: Card) -> Fields:
    rules = card.reason_rules
    found = {}
    for term, text in zip(card.terms, card.reasons, strict=True):
        bins = {label: one._asdict() for label, one in rules.bins.get(term.name, {}).items()}
        if text != term.name or bins or term.name in rules.codes:
            found[term.name] = {"text": text, "code": rules.codes.get(term.name), "bins": bins}
    return found
