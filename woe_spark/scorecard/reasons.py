"""A card's reasons: their wording, the points that they are measured from, and the fallback of a decline.

A reason is a term that raises a row's prediction above that of its baseline. With a score, the prediction is
the chance of an event, so a reason is a term on which the row loses points.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from woe_spark.binning.model import Feature
from woe_spark.errors import DataError, SettingsError, listing, suggestion
from woe_spark.findings import Finding, Severity
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.batch import Flags, Floats

from .card import ByEntry, Card
from .passes import CardScores, EntryWeights
from .segments import SegmentedCard, naming_segment
from .terms import Pair, ReasonRules, Shortfalls, Term, Wording, pair_name, trusted_entries

if TYPE_CHECKING:
    from woe_spark.settings import ScorecardSettings
    from woe_spark.settings.scorecard import Reason

# For a row that loses points only on features that are never given.
OTHER_FACTORS = Wording("Other factors")


def check_reasons(settings: ScorecardSettings, columns: Collection[str], has_cutoff: bool) -> None:
    """Refuses the mistakes that show before any row is read."""
    for setting in ("reasons", "no_reason"):
        if absent := [name for name in getattr(settings, setting) if not _is_term(name, columns)]:
            hint = suggestion(absent[0], columns) or " Remove it."
            raise SettingsError(f"scorecard.{setting} names {listing(absent)}, not a feature.{hint}")
    if settings.reason_baseline == "cutoff" and not has_cutoff:
        raise SettingsError(
            'scorecard.reason_baseline = "cutoff" needs a cut-off. Have run choose one under [strategy].'
        )


def _is_term(name: str, columns: Collection[str]) -> bool:
    sides = ((name[:at], name[at + 3 :]) for at in range(len(name)) if name.startswith(" x ", at))
    return name in columns or any(first in columns and second in columns for first, second in sides)


def spellings(card: Card, term: Term) -> list[str]:
    """Returns the names that settings may give a term. Which of a pair comes first is up to the search."""
    features = card.features_of(term)
    return [term.name] if len(features) == 1 else [term.name, pair_name(features[1], features[0])]


# Wording


def with_wording(card: Card, settings: ScorecardSettings) -> Card:
    """Words each term's reason. A pair does not take its features' wording, which may not hold for it."""
    texts = []
    codes = {}
    by_entry = {}
    never_given = []
    for term, table, labels in zip(card.terms, card.tables, card.labels, strict=True):
        names = spellings(card, term)
        reason = settings.reason_for(next((name for name in names if name in settings.reasons), term.name))
        texts.append(reason.text or term.name)
        if reason.code is not None:
            codes[term.name] = reason.code
        if own := _for_empty_entries(table, labels, reason.code) | _given_by_bin(term.name, reason, labels):
            by_entry[term.name] = own
        # A pair would give its features away.
        if {*names, *card.features_of(term)} & set(settings.no_reason):
            never_given.append(term.name)
    band = settings.reason_band
    if band is None and settings.reason_baseline == "cutoff":
        band = card.scale.points_to_double / 2
    rules = ReasonRules(
        codes,
        by_entry,
        tuple(never_given),
        settings.reason_baseline,
        band,
        summed=True,
        fallback=True,
    )
    return replace(card, reasons=tuple(texts), reason_rules=rules)


def _for_empty_entries(table: Feature | Pair, labels: Sequence[str], code: str | None) -> dict[str, Wording]:
    """Words what training never saw, of which the term's own text, such as "Income is low", may be untrue."""
    found = {}
    for index in np.flatnonzero(np.array(table.rows) == 0).tolist():
        is_missing = isinstance(table, Feature) and index == table.bins.missing
        what = "is missing, which was" if is_missing else "has a value that was"
        found[labels[index]] = Wording(f"{table.name} {what} not seen in training", code)
    return found


def _given_by_bin(name: str, reason: Reason, labels: Sequence[str]) -> dict[str, Wording]:
    if absent := [label for label in reason.bins if label not in labels]:
        raise SettingsError(
            f"scorecard.reasons.{name}.bins names {listing(absent)}, but the bins are {listing(labels, 20)}. "
            "Name one of them, or fix the bins with cuts or groups."
        )
    found = {}
    for label, given in reason.bins.items():
        if isinstance(given, str):
            found[label] = Wording(given, reason.code)
        else:
            found[label] = Wording(given.text, given.code or reason.code)
    return found


# Baselines


def with_best_baselines(card: Card) -> Card:
    """Measures each term's reasons from its best well-filled range or level."""
    best = max if card.has_score else min
    baselines = []
    for table, points in zip(card.tables, card.points, strict=True):
        ordinary = [points[index] for index in np.flatnonzero(_ordinary(table))]
        baselines.append(best(one for one in ordinary if one is not None))
    return replace(card, baselines=tuple(baselines))


def _ordinary(table: Feature | Pair) -> Flags:
    """Flags the well-filled ranges or levels; failing those any well-filled entry, or any with rows."""
    trusted = trusted_entries(table)
    regular = trusted & ~table.thin
    if isinstance(table, Feature):
        regular[table.bins.regular :] = False
    return regular if regular.any() else trusted


def with_mean_baselines(card: Card, weights: Sequence[Floats]) -> Card:
    """Measures each term's reasons from its mean points, under these `EntryWeights`."""

    def mean(points: ByEntry, weights: Floats) -> float:
        values = np.array(points, float)[weights > 0]
        # From the lowest, so that rows which all have the same points have exactly that mean.
        above = np.average(values - values.min(), weights=weights[weights > 0])
        if card.has_score or not above:
            return float(values.min() + round(above, 10))
        # An amount's points can be of any size. Their mean is often 0, and rounding errors must not move it.
        digits = 10 - math.floor(math.log10(np.ptp(values)))
        return round(float(values.min() + above), digits) + 0.0

    return replace(card, baselines=tuple(map(mean, card.points, weights)))


def _with_cutoff_baselines(card: Card, applicants: Sequence[Scannable]) -> Card:
    """Measures reasons from the mean points of the packed rows that score just above the cut-off."""
    if card.cutoff is None:
        raise DataError('No cut-off was chosen, and reason_baseline = "cutoff" needs one. Check [strategy].')
    if isinstance(card, SegmentedCard):
        segments = []
        for segment in card.segments:
            rows = [card.fitted_rows(segment, one) for one in applicants]
            with naming_segment(segment.name):
                own = _with_cutoff_baselines(replace(segment.card, cutoff=card.cutoff), rows)
            segments.append(replace(segment, card=replace(own, cutoff=None)))
        return replace(card, segments=tuple(segments))
    counter = EntryWeights(card, card.cutoff, card.cutoff + (card.reason_rules.band or 0))
    weights = reduce(counter.add, [rows.derive(CardScores(card)).result_of(counter) for rows in applicants])
    if not weights[0].any():
        raise DataError(
            f"No training row scores from {counter.lowest:g} to {counter.highest:g}. "
            "Widen scorecard.reason_band."
        )
    return with_mean_baselines(card, weights)


# What is ranked


def shortfalls(card: Card) -> list[Shortfalls]:
    """Returns by term what each entry loses against the baseline. A card without reasons has none."""
    if not card.has_reasons:
        return []
    return list(map(Shortfalls, card.terms, card.costs, card.wordings))


def fallbacks(card: Card) -> list[Shortfalls]:
    """Returns by term the reasons of a declined row that falls short of no baseline.

    Such a row is told the term on which it is furthest below that term's highest points.
    """
    if card.cutoff is None or not card.reason_rules.fallback:
        return []
    if card.segments:
        return _fallbacks_by_segment(card, card.cutoff)
    points = [np.array(own, float) for own in card.points]
    losses = [np.nanmax(own) - own for own in points]
    worded = [np.array([one is not None for one in own]) for own in card.wordings]
    silent = [~(own & (np.array(costs, float) > 0)) for own, costs in zip(worded, card.costs, strict=True)]
    exposed = _in_a_silent_decline(points, silent, card.cutoff)
    named = [entries & own & (lost > 0) for entries, own, lost in zip(exposed, worded, losses, strict=True)]
    still_silent = [entries & ~own for entries, own in zip(silent, named, strict=True)]
    still_exposed = _in_a_silent_decline(points, still_silent, card.cutoff)
    found = []
    for position, term in enumerate(card.terms):
        reasons: list[Wording | None] = [None] * term.size
        for entry in np.flatnonzero(named[position]):
            reasons[entry] = card.wordings[position][entry]
        for entry in np.flatnonzero(still_exposed[position] & ~worded[position]):
            reasons[entry] = OTHER_FACTORS
        found.append(Shortfalls(term, np.where(named[position], losses[position], 0).tolist(), reasons))
    return found


def _fallbacks_by_segment(card: Card, cutoff: float) -> list[Shortfalls]:
    """Where even a segment's highest score is declined, a row that has it is told of other factors."""
    cards = [replace(segment.card, cutoff=cutoff) for segment in card.segments]
    highest = [sum(np.nanmax(np.array(points, float)) for points in own.points) for own in cards]
    reasons = [OTHER_FACTORS if score < cutoff else None for score in highest]
    found = [Shortfalls(card.terms[0], [0] * len(cards), reasons)]
    for term, own in zip(card.terms[1:], chain.from_iterable(map(fallbacks, cards)), strict=True):
        elsewhere = [None] * own.term.size
        found.append(Shortfalls(term, [*own.points, *elsewhere], [*own.reasons, *elsewhere]))
    return found


def _in_a_silent_decline(points: Sequence[Floats], silent: Sequence[Flags], cutoff: float) -> list[Flags]:
    """Flags the entries in which a row can be declined while all its entries are `silent`."""
    possible = [entries & ~np.isnan(own) for own, entries in zip(points, silent, strict=True)]
    if not all(entries.any() for entries in possible):
        return [np.zeros_like(entries) for entries in possible]
    lowest = [own[entries].min() for own, entries in zip(points, possible, strict=True)]
    room = cutoff - sum(lowest)
    if not all(float(one).is_integer() for one in lowest):
        # Fractional points are added in another order here, which must not hide a row just below the cut-off.
        room += 1e-9
    return [entries & (own - low < room) for own, entries, low in zip(points, possible, lowest, strict=True)]


def _findings(card: Card) -> Iterator[Finding]:
    given = [
        (term.name, wording)
        for term, costs, wordings in shortfalls(card)
        for cost, wording in zip(costs, wordings, strict=True)
        if wording and cost and cost > 0
    ]
    uncoded = list(dict.fromkeys(name for name, wording in given if wording.code is None))
    if uncoded and any(wording.code is not None for _, wording in given):
        text = f"The reasons of {listing(uncoded)} have no code, though others do."
        yield Finding("reason_without_code", Severity.WARNING, text, action="Set scorecard.reasons.")
    if hidden := [one.term.name for one in fallbacks(card) if OTHER_FACTORS in one.reasons]:
        text = f"A row can be declined on {listing(hidden)} alone, so its reason is {OTHER_FACTORS.text!r}."
        yield Finding("decline_without_reason", Severity.WARNING, text, action="Check scorecard.no_reason.")


def settle_reasons(card: Card, applicants: Sequence[Scannable]) -> Card:
    """Adds what has to wait for the cut-off. `applicants` are the packed training rows, rejects included."""
    if card.reason_rules.baseline == "cutoff":
        card = _with_cutoff_baselines(card, applicants)
    return replace(card, findings=(*card.findings, *_findings(card)))
