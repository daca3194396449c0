"""Gives a fitted card its reasons: their wording, and the points that shortfalls are measured from."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from woe_spark.errors import DataError, SettingsError, listing, suggestion
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.arrays import Floats

from .card import Card
from .design import CellWeights
from .fallback import OTHER_FACTORS, fallbacks
from .terms import Pair, ReasonRules, Wording, pair_name

if TYPE_CHECKING:
    from woe_spark.settings import ScorecardSettings
    from woe_spark.settings.scorecard import Reason


def check_reasons(settings: ScorecardSettings, columns: Collection[str], has_cutoff: bool) -> None:
    """The mistakes that show before any row is read."""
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


def with_reasons(
    card: Card, settings: ScorecardSettings, applicants: Sequence[Scannable], counted: bool = False
) -> Card:
    """`applicants` are packed rows, with or without an outcome. Only a mean baseline reads them.

    `counted` says that validation has left the means of the first of them in `card.baselines`.
    """
    features = {term.name: [card.model.names[axis.feature] for axis in term.axes] for term in card.terms}
    # Which of a pair's features comes first is up to the search.
    spellings = {
        name: [name, pair_name(*own[::-1])] if len(own) == 2 else [name] for name, own in features.items()
    }
    given = {
        name: settings.reason_for(next((one for one in own if one in settings.reasons), name))
        for name, own in spellings.items()
    }
    by_bin = {
        name: _for_empty_bins(card, position, one.code) | _by_bin(name, one, card.labels[position])
        for position, (name, one) in enumerate(given.items())
    }
    rules = ReasonRules(
        codes={name: one.code for name, one in given.items() if one.code is not None},
        bins={name: own for name, own in by_bin.items() if own},
        # A pair would give its features away.
        never_given=tuple(
            name for name in given if not {*spellings[name], *features[name]}.isdisjoint(settings.no_reason)
        ),
        baseline=settings.reason_baseline,
        band=settings.band,
        summed=True,
        fallback=True,
    )
    # A pair does not take its features' wording: "Income is low" may be untrue of the cell that falls short.
    texts = tuple(one.text or name for name, one in given.items())
    card = replace(card, reasons=texts, reason_rules=rules)
    has_means = counted and len(applicants) == 1
    if rules.baseline == "cutoff" or (rules.baseline == "mean" and not has_means):
        card = with_mean_baselines(card, _weights(card, applicants))
    return replace(card, warnings=(*card.warnings, *_warnings(card)))


def _for_empty_bins(card: Card, position: int, code: str | None) -> dict[str, Wording]:
    """The term's own wording, such as "Income is low", may be untrue of what training never saw."""
    table = card.tables[position]
    found = {}
    for index in np.flatnonzero(np.array(table.rows) == 0):
        is_missing = not isinstance(table, Pair) and index == table.bins.missing
        what = "is missing, which was" if is_missing else "has a value that was"
        found[card.labels[position][index]] = Wording(f"{table.name} {what} not seen in training", code)
    return found


def _by_bin(name: str, reason: Reason, labels: list[str]) -> dict[str, Wording]:
    from woe_spark.settings.scorecard import BinReason

    if absent := [label for label in reason.bins if label not in labels]:
        raise SettingsError(
            f"scorecard.reasons.{name}.bins names {listing(absent)}, but the bins are {listing(labels, 20)}. "
            "Name one of them, or fix the bins with cuts or groups."
        )
    own = {label: BinReason(text=one) if isinstance(one, str) else one for label, one in reason.bins.items()}
    return {label: Wording(one.text, one.code or reason.code) for label, one in own.items()}


def _weights(card: Card, applicants: Sequence[Scannable]) -> Floats:
    """The weight in each cell of the rows that the baseline is the mean of."""
    lowest, highest = -np.inf, np.inf
    if card.reason_rules.band is not None:
        if card.cutoff is None:
            raise DataError(
                'No cut-off was chosen, and reason_baseline = "cutoff" needs one. Check [strategy].'
            )
        lowest, highest = card.cutoff, card.cutoff + card.reason_rules.band
    counter = CellWeights(card, lowest, highest)
    weights = sum((rows.result_of(counter) for rows in applicants), counter.empty())
    if not weights.any():
        raise DataError(
            f"No training row scores from {lowest:g} to {highest:g}. Widen scorecard.reason_band."
        )
    return weights


def with_mean_baselines(card: Card, weights: Floats) -> Card:
    """`weights` are the result of CellWeights."""
    return replace(card, baselines=tuple(map(_mean, card.points, CellWeights(card).by_term(weights))))


def _mean(points: Sequence[float | None], weights: Floats) -> float:
    values = np.array(points, float)[weights > 0]
    # From the lowest, so that rows which all have the same points have exactly that mean.
    return float(values.min() + round(np.average(values - values.min(), weights=weights[weights > 0]), 10))


def _warnings(card: Card) -> Iterator[str]:
    given = {
        term.name: [one for cost, one in zip(costs, wordings, strict=True) if one and (cost or 0) > 0]
        for term, costs, wordings in zip(card.terms, card.costs, card.wordings, strict=True)
    }
    uncoded = [name for name, own in given.items() if any(one.code is None for one in own)]
    if uncoded and any(one.code is not None for own in given.values() for one in own):
        yield f"The reasons of {listing(uncoded)} have no code, though others do. Set scorecard.reasons."
    if hidden := [one.term.name for one in fallbacks(card) if OTHER_FACTORS in one.reasons]:
        yield (
            f"A row can be declined on {listing(hidden)} alone, so its reason is {OTHER_FACTORS.text!r}. "
            "Check scorecard.no_reason."
        )
