"""A card as tables: the points of each entry, the coefficients, and what each term contributes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from woe_spark.binning.bins import UNLIMITED, Bins
from woe_spark.binning.kinds import Binary
from woe_spark.binning.model import Feature
from woe_spark.binning.woe import ratio, weight_of_evidence
from woe_spark.scans.batch import Flags, Floats
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.values.reading import NULL_WORDS

from .card import Card
from .caution import WHEN_EMPTY
from .terms import Pair

# The flags of an entry.
BY_HAND = "set by hand"
FEW_ROWS = "few training rows"
AGAINST = "against its event rate"

INTERCEPT = "(intercept)"
_Z_95 = 1.959964
# Log-odds or a WOE nearer the average than this run neither way.
_CLEARLY = 0.05


@dataclass(frozen=True)
class _Entry:
    """The columns that begin a row of `scorecard.csv`. `feature` is the name of the term."""

    feature: str
    bin: str
    kind: str
    lower: float | str
    upper: float | str
    count: float


@dataclass(frozen=True)
class PointRow(_Entry):
    """An entry of a card with a score. `holds` has the values in the bin that its label does not show."""

    event_rate: float
    woe: float
    points: float | None
    reason: str
    flag: str
    reason_code: str
    holds: str


@dataclass(frozen=True)
class FreePointRow(PointRow):
    """An entry of a card with pairs or jointly fitted points. Those have a 95% interval, and others NaN."""

    points_low: float
    points_high: float


@dataclass(frozen=True)
class SegmentPointRow(FreePointRow):
    """An entry of one segment's card."""

    segment: str


@dataclass(frozen=True)
class MeanPointRow(_Entry):
    """A bin, or the intercept, of the card of a continuous target."""

    mean: float
    points: float | None
    flag: str
    holds: str = ""
    reason: str = ""
    reason_code: str = ""


@dataclass(frozen=True)
class CoefficientRow:
    feature: str
    coefficient: float
    standard_error: float | None
    p_value: float | None


@dataclass(frozen=True)
class Contribution:
    """What a term does to the training rows' scores.

    Attributes:
        feature: The name of the term.
        points_range: From its lowest points to its highest.
        contribution: Its mean distance from its own mean points, as a share of that of all terms.
        evidence: Twice the log of its Bayes factor, given the others. Only free points have one.
    """

    feature: str
    points_range: float
    contribution: float
    evidence: float | None


_Row = TypeVar("_Row", CoefficientRow, Contribution)


def point_rows(card: Card) -> list[PointRow] | list[MeanPointRow]:
    """Returns the card as a person could apply it by hand."""
    return _score_rows(card) if card.has_score else list(_mean_rows(card))


def _score_rows(card: Card) -> list[PointRow]:
    """Returns the `point_rows` of a card that has a score."""
    if card.segments:
        no_interval: dict[str, Any] = {"points_low": math.nan, "points_high": math.nan}
        return [
            SegmentPointRow(**no_interval | vars(row), segment=segment.name)
            for segment in card.segments
            for row in _score_rows(segment.card)
        ]
    rows: list[PointRow] = []
    for position, table in enumerate(card.tables):
        own = (
            _pair_rows(card, position, table) if isinstance(table, Pair) else _bin_rows(card, position, table)
        )
        for index, row in enumerate(own):
            if card.free:
                low, high = _interval(card, position, index)
                rows.append(FreePointRow(**vars(row), points_low=low, points_high=high))
            else:
                rows.append(row)
    return rows


def _bin_rows(card: Card, position: int, feature: Feature) -> Iterator[PointRow]:
    against = _runs_against(card, position)
    held = held_values(feature.bins)
    rates = feature.event_rates.tolist()
    for index, place in enumerate(feature.places()):
        reason, code = _reason(card, position, index)
        flag = _bin_flag(card, feature, index)
        if not flag and against[index]:
            flag = AGAINST
        points = card.points[position][index]
        yield PointRow(*place, rates[index], feature.woe[index], points, reason, flag, code, held[index])


def _pair_rows(card: Card, position: int, pair: Pair) -> Iterator[PointRow]:
    events = np.array(pair.events)
    totals = Binary.cast(card.model.totals)
    woe = (card.model.sign * weight_of_evidence(np.array(pair.non_events), events, totals) + 0.0).tolist()
    rates = ratio(events, pair.counts).tolist()
    takes_lowest = card.unseen_log_odds and card.unseen(position).any()
    flags = np.where(pair.thin, FEW_ROWS, "").tolist()
    for index, label in enumerate(card.labels[position]):
        place = (pair.name, label, "pair", math.nan, math.nan, int_if_whole(float(pair.counts[index])))
        reason, code = _reason(card, position, index)
        flag = flags[index] if pair.rows[index] else _empty_flag("auto" if takes_lowest else "zero")
        yield PointRow(*place, rates[index], woe[index], card.points[position][index], reason, flag, code, "")


def _mean_rows(card: Card) -> Iterator[MeanPointRow]:
    totals = card.model.totals
    intercept = card.intercept.coefficient
    yield MeanPointRow(INTERCEPT, "", "", math.nan, math.nan, totals.weight, totals.mean, intercept, "")
    for position, feature in enumerate(card.model.features):
        held = held_values(feature.bins)
        means = feature.observed_means.tolist()
        for index, place in enumerate(feature.places()):
            points = card.points[position][index]
            flag = _bin_flag(card, feature, index)
            yield MeanPointRow(
                *place, means[index], points, flag, held[index], *_reason(card, position, index)
            )


def _reason(card: Card, position: int, index: int) -> tuple[str, str]:
    """Returns an entry's reason and its code, each empty if it has none."""
    wording = card.wordings[position][index]
    return ("", "") if wording is None else (wording.text, wording.code or "")


def _bin_flag(card: Card, feature: Feature, index: int) -> str:
    if index in feature.hand_set_points or index in feature.hand_set_woe:
        return BY_HAND
    if feature.rows[index]:
        return FEW_ROWS if feature.thin[index] else ""
    is_neutral = feature.empty_bin == "auto" and not card.unseen_log_odds
    return _empty_flag("zero" if is_neutral else feature.empty_bin)


def _empty_flag(empty_bin: str) -> str:
    return f"no training rows: {WHEN_EMPTY[empty_bin]}"


def held_values(bins: Bins) -> list[str]:
    """Returns by bin the values of a named special group, and those that the settings count as missing."""

    def as_label(values: tuple[str, ...]) -> str:
        return Bins("text", groups=(values,)).parts[0].label

    held: list[list[str]] = [[] for _ in bins.bins]
    for part, (name, values) in enumerate(bins.special, bins.regular):
        if name and name != as_label(values):
            held[bins.bin_of_part[part]].append(as_label(values))
    if words := tuple(one for one in bins.reading.missing if one and one not in NULL_WORDS):
        held[bins.missing].append(as_label(words))
    if ends := tuple(filter(math.isfinite, bins.limits)):
        ranges = replace(bins, cuts=ends, limits=UNLIMITED).parts
        beyond = zip(bins.limits, (ranges[0], ranges[len(ends)]), strict=True)
        held[bins.missing] += [one.label for end, one in beyond if math.isfinite(end)]
    return [" | ".join(own) for own in held]


def _interval(card: Card, position: int, index: int) -> tuple[float, float]:
    """Returns the 95% interval of an entry's points, if they are free and are those that were fitted."""
    free = card.free.get(card.terms[position].name)
    if free is None:
        return math.nan, math.nan
    log_odds = free.values[index]
    error = free.errors[index]
    if log_odds is None or error is None or log_odds != card.effects[position][index]:
        return math.nan, math.nan
    points = card.neutral_points - card.scale.factor * log_odds
    margin = _Z_95 * card.scale.factor * error
    return round(points - margin, 4), round(points + margin, 4)


def _runs_against(card: Card, position: int) -> Flags:
    """Flags the bins whose free points are above the feature's mean though riskier, or the reverse."""
    feature = card.model.features[position]
    if feature.name not in card.free:
        return np.zeros(len(feature.bins), bool)
    risk = _centred(np.array(card.effects[position], float), feature.counts)
    safety = _centred(card.model.sign * np.array(feature.woe), feature.counts)
    return (risk * safety > 0) & (np.abs(risk) >= _CLEARLY) & (np.abs(safety) >= _CLEARLY)


def coefficient_rows(card: Card) -> list[CoefficientRow]:
    """Returns the intercept, and the coefficient of each feature that has one."""
    if card.segments:
        return _by_segment(card, coefficient_rows)
    terms = zip((INTERCEPT, *card.model.names), (card.intercept, *card.estimates), strict=True)
    return [CoefficientRow(name, *estimate) for name, estimate in terms if estimate]


def contributions(card: Card) -> list[Contribution]:
    """Returns what each term contributes, the largest first. Each segment's shares add up to 1."""
    if card.segments:
        return _by_segment(card, contributions)
    points = [np.array(by_entry, float) for by_entry in card.points]
    spreads = [
        float(np.average(np.abs(_centred(values, table.counts)), weights=table.counts))
        for table, values in zip(card.tables, points, strict=True)
    ]
    # Equal points of a score leave a spread of rounding errors. An amount's points can be of any size.
    total = round(sum(spreads), 9) if card.has_score else sum(spreads)
    found = []
    for table, values, spread in zip(card.tables, points, spreads, strict=True):
        width = float(np.ptp(values[table.counts > 0]))
        if card.has_score:
            width = int_if_whole(round(width, 6))
        share = round(spread / total, 6) if total else 0
        evidence = card.free[table.name].evidence if table.name in card.free else None
        found.append(Contribution(table.name, width, share, evidence))
    return sorted(found, key=lambda one: -one.contribution)


def _by_segment(card: Card, rows_of: Callable[[Card], list[_Row]]) -> list[_Row]:
    return [
        replace(row, feature=segment.title(row.feature))
        for segment in card.segments
        for row in rows_of(segment.card)
    ]


def _centred(values: Floats, counts: Floats) -> Floats:
    """Takes off the weighted mean. A bin without rows, which may have no value, is at the mean."""
    filled = counts > 0
    return np.where(filled, values - np.average(values[filled], weights=counts[filled]), 0)
