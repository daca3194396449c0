"""A card as tables: the points of each bin, and what each feature or pair contributes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from woe_spark.binning.model import Feature
from woe_spark.binning.woe import ratio, weight_of_evidence
from woe_spark.scans.arrays import Flags, Floats
from woe_spark.scans.feature_types import int_if_whole

from .held_values import held_values
from .terms import Pair
from .thin_bins import FEW_ROWS, bin_flag, empty_flag

if TYPE_CHECKING:
    from .card import Card

AGAINST = "against its event rate"
_Z_95 = 1.959964
# Log-odds or a WOE nearer the average than this run neither way.
_CLEARLY = 0.05


@dataclass(frozen=True)
class PointRow:
    feature: str
    bin: str
    kind: str
    lower: float | str
    upper: float | str
    count: float
    event_rate: float
    woe: float
    points: float | None
    reason: str
    flag: str
    reason_code: str = ""
    # The values in the bin that its label does not show.
    holds: str = ""


@dataclass(frozen=True)
class FreePointRow(PointRow):
    """On a card with pairs or jointly fitted points. Those have a 95% interval, and other points NaN."""

    points_low: float = math.nan
    points_high: float = math.nan


@dataclass(frozen=True)
class Contribution:
    """What a feature or a pair does to the training rows' scores."""

    feature: str
    # From its lowest points to its highest.
    points_range: float
    # Its mean distance from its own mean points, as a share of that of all.
    contribution: float
    # Twice the log of its Bayes factor, given the others. Only free points have one.
    evidence: float | None


def point_rows(card: "Card") -> Iterator[PointRow]:
    for position, table in enumerate(card.tables):
        counted = (
            _bins(card, position, table) if isinstance(table, Feature) else _cells(card, position, table)
        )
        rows = zip(counted, card.points[position], card.wordings[position], strict=True)
        held = held_values(table.bins) if isinstance(table, Feature) else [""] * table.term.size
        for index, ((columns, flag), points, reason) in enumerate(rows):
            text, code = (reason.text, reason.code or "") if reason else ("", "")
            row = (table.name, *columns, points, text, flag, code, held[index])
            yield FreePointRow(*row, *_interval(card, position, index)) if card.free else PointRow(*row)


_Counted = tuple[tuple[str, str, float | str, float | str, float, float, float], str]


def _bins(card: "Card", position: int, feature: Feature) -> Iterator[_Counted]:
    against = runs_against(card, position)
    for index, row in enumerate(card.model.bin_rows(feature)):
        columns = row.bin, row.kind, row.lower, row.upper, row.count, row.event_rate, row.woe
        yield columns, bin_flag(feature, index, bool(card.unseen_log_odds)) or AGAINST * bool(against[index])


def _cells(card: "Card", position: int, pair: Pair) -> Iterator[_Counted]:
    non_events, events, model = np.array(pair.non_events), np.array(pair.events), card.model
    woe, rates = model.sign * weight_of_evidence(non_events, events, model.totals), ratio(events, pair.counts)
    when_empty = empty_flag("auto" if card.unseen_log_odds and card.unseen(position).any() else "zero")
    for i, label in enumerate(card.labels[position]):
        flag = FEW_ROWS * bool(pair.thin[i]) if pair.rows[i] else when_empty
        count = int_if_whole(float(pair.counts[i]))
        yield (label, "pair", math.nan, math.nan, count, float(rates[i]), float(woe[i]) + 0.0), flag


def _interval(card: "Card", position: int, index: int) -> tuple[float, float]:
    free = card.free.get(card.terms[position].name)
    value, error = (free.values[index], free.errors[index]) if free else (None, None)
    if value is None or error is None or value != card.log_odds[position][index]:
        return math.nan, math.nan
    factor = card.scaling.factor
    points = card.scaling.neutral(card.intercept.coefficient, len(card.terms)) - factor * value
    return round(points - _Z_95 * factor * error, 4), round(points + _Z_95 * factor * error, 4)


def runs_against(card: "Card", position: int) -> Flags:
    """The bins whose free points are above the feature's average though they are riskier, or the reverse."""
    feature = card.model.features[position]
    if feature.name not in card.free:
        return np.zeros(len(feature.bins), bool)
    risk = _centred(np.array(card.log_odds[position], float), feature.counts)
    safety = _centred(card.model.sign * np.array(feature.woe), feature.counts)
    return (risk * safety > 0) & (np.abs(risk) >= _CLEARLY) & (np.abs(safety) >= _CLEARLY)


def contributions(card: "Card") -> list[Contribution]:
    """The largest first."""
    ranges, spreads = [], []
    for table, points in zip(card.tables, card.points, strict=True):
        values = np.array(points, float)
        ranges.append(int_if_whole(round(float(np.ptp(values[table.counts > 0])), 6)))
        spreads.append(float(np.average(np.abs(_centred(values, table.counts)), weights=table.counts)))
    evidence, total = {name: free.evidence for name, free in card.free.items()}, round(sum(spreads), 9)
    found = (
        Contribution(table.name, width, round(spread / total, 6) if total else 0, evidence.get(table.name))
        for table, width, spread in zip(card.tables, ranges, spreads, strict=True)
    )
    return sorted(found, key=lambda one: -one.contribution)


def _centred(values: Floats, counts: Floats) -> Floats:
    """A bin without rows, which may have no value, is at the mean."""
    filled = counts > 0
    return np.where(filled, values - np.average(values[filled], weights=counts[filled]), 0)
