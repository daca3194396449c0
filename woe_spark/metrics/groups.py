"""How each group's scores and approvals differ from those of a reference group."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from woe_spark.binning.bins import bin_columns, packed_bins
from woe_spark.binning.target import label_key
from woe_spark.errors import DataError, listing, suggestion
from woe_spark.results import INTERVAL, Figure, Interval, Undefined, quotient, written
from woe_spark.scans.aggregation import Sum, added
from woe_spark.scans.batch import Batch, Floats, numbers
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.auc import MeanSums
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.distribution import ScoredColumns, ScoreSums

from .counting import Segment
from .scores import ScoreMetrics
from .significance import interval_z, wilson
from .wording import segment_name

_NO_CUTOFF = Undefined("no cut-off is chosen; see [strategy]")
_NO_REFERENCE = Undefined("its reference group has no rows")
_NO_PROBABILITIES = "there are no probabilities; set evaluate.probability"


class GroupTotals(NamedTuple):
    scores: MeanSums
    # The sums of the declined rows, and those of the approved.
    by_decision: ScoreSums
    # The weighted sum of each column of points.
    points: Floats

    @property
    def approval_rate(self) -> float:
        declined, approved = self.by_decision.weights
        return float(approved / (declined + approved))


@dataclass(frozen=True)
class GroupSums(Sum[dict[Segment, GroupTotals]]):
    scored: ScoredColumns
    by: tuple[str, ...]
    cutoff: float | None
    # The column of each feature's points.
    points: Mapping[str, str]

    @property
    def columns(self) -> list[str]:
        return [*self.scored.names, *self.by, *self.points.values()]

    def empty(self) -> dict[Segment, GroupTotals]:
        return {}

    def summarise(self, batch: Batch) -> dict[Segment, GroupTotals]:
        used = self.scored.read(batch).batch
        found = self.empty()
        for segment, part in _segments(used, self.by) if used.size else ():
            rows = self.scored.read(part)
            approved = rows.safety >= (math.inf if self.cutoff is None else self.cutoff)
            totals = GroupTotals(
                scores=MeanSums.of(self.scored.score.sign * rows.safety, rows.all_weights, rows.all_squares),
                by_decision=rows.sums(approved.astype(np.intp), 2),
                points=np.array([numbers(part[name]) @ rows.all_weights for name in self.points.values()]),
            )
            # A segment can come more than once, as null and NaN are both null.
            found[segment] = added(found[segment], totals) if segment in found else totals
        return found


@dataclass(frozen=True)
class TermPoints:
    """The step that adds the points of each term of a card, for the gaps between groups."""

    card: Card

    @property
    def by_term(self) -> dict[str, str]:
        return {term.name: f"_woe_spark_points_{place}" for place, term in enumerate(self.card.terms)}

    @property
    def columns(self) -> list[str]:
        return bin_columns(self.card.model.features)

    @property
    def adds(self) -> dict[str, str]:
        return dict.fromkeys(self.by_term.values(), "number")

    def __call__(self, batch: Batch) -> Batch:
        bins = packed_bins(batch, self.card.model.features)
        terms = zip(self.adds, self.card.terms, self.card.own_points, strict=True)
        return batch.with_columns(
            {name: pa.array(points[term.entries(bins)]) for name, term, points in terms}
        )


def _segments(batch: Batch, by: Sequence[str]) -> Iterator[tuple[Segment, Batch]]:
    if not by:
        yield (), batch
        return
    for value, part in batch.groups(by[0]):
        yield from (((value, *rest), rows) for rest, rows in _segments(part, by[1:]))


@dataclass(frozen=True)
class PointsGap:
    feature: str
    # The group's mean points less the reference's. Over all features they add up to the gap in scores.
    points: float


@dataclass(frozen=True)
class GroupRow:
    """One group's own figures, and then those against its reference."""

    group: dict[str, str | None]
    is_reference: bool
    rows: float
    mean_score: float
    approval_rate: Figure
    auc: Figure
    auc_interval: Interval = field(metadata=INTERVAL)
    observed_over_expected: Figure
    observed_over_expected_interval: Interval = field(metadata=INTERVAL)
    approval_ratio: Figure = _NO_REFERENCE
    approval_ratio_interval: Interval = field(default=None, metadata=INTERVAL)
    score_difference: Figure = _NO_REFERENCE
    standardised_difference: Figure = _NO_REFERENCE
    standardised_difference_interval: Interval = field(default=None, metadata=INTERVAL)
    features: tuple[PointsGap, ...] | Undefined = _NO_REFERENCE

    @property
    def name(self) -> str:
        return segment_name(self.group)


@dataclass(frozen=True)
class GroupComparison:
    reference: dict[str, str]
    table: tuple[GroupRow, ...]

    @written
    def verdict(self) -> str:
        """Names the group that is furthest from its reference, by approvals or else by scores."""
        reference = segment_name(self.reference)
        others = [row for row in self.table if not row.is_reference]
        ratios = {row.name: row.approval_ratio for row in others if isinstance(row.approval_ratio, float)}
        if ratios:
            name = max(ratios, key=lambda name: abs(math.log(ratios[name] or 1e-300)))
            most = f"differs most for {name}, at {ratios[name]:.2f} times the rate"
            return f"Against {reference}, the share that passes the cut-off {most}."
        gaps = {row.name: row.standardised_difference for row in others}
        sizes = {name: abs(gap) for name, gap in gaps.items() if isinstance(gap, float)}
        if sizes:
            name = max(sizes, key=sizes.__getitem__)
            size = f"{gaps[name]:+.2f} standard deviations"
            return f"Against {reference}, scores differ most for {name}, by {size}."
        return f"No group can be compared with {reference}."


def reference_group(
    wanted: Mapping[str, str], by: Sequence[str], segments: Iterable[Segment], must_exist: bool
) -> dict[str, str]:
    """Returns `evaluate.reference` as the rows spell it. A later sample may lack it, but not the first."""
    by_column = dict(zip(by, zip(*segments, strict=True), strict=True))
    reference = {}
    for column, label in wanted.items():
        values = {value for value in by_column[column] if value is not None}
        alike = sorted(value for value in values if label_key(value) == label_key(label))
        if must_exist and not alike:
            hint = suggestion(label, values) or f" It holds {listing(sorted(values))}."
            raise DataError(f"evaluate.reference names {label!r}, which no row used has in {column!r}.{hint}")
        reference[column] = label if label in values or not alike else alike[0]
    return reference


def compare_groups(
    asked: GroupSums,
    totals: Mapping[Segment, GroupTotals],
    reference: dict[str, str],
    segments: Mapping[Segment, ScoreMetrics],
    confidence: float,
) -> GroupComparison:
    """Sets each segment against the one with the values of `reference`, and its own in the other columns."""
    outcomes = ScoreSums(*np.hstack([totals[segment].by_decision.total().array for segment in segments]))
    samples = outcomes.evidence(outcomes.expected / outcomes.labelled_weights)
    rows = []
    for position, (segment, scores) in enumerate(segments.items()):
        values = dict(zip(asked.by, segment, strict=True))
        own = totals[segment]
        base = totals.get(tuple({**values, **reference}.values()))
        labelled = float(outcomes.labelled_weights[position])
        expected = float(outcomes.expected[position])
        sample = samples[position]
        rates = wilson(sample.events, sample.rows, confidence, sample.tilt) if expected else None
        row = GroupRow(
            group=values,
            is_reference=own is base,
            rows=int_if_whole(own.scores.weight),
            mean_score=own.scores.mean,
            approval_rate=_NO_CUTOFF if asked.cutoff is None else own.approval_rate,
            auc=scores.auc,
            auc_interval=scores.auc_interval,
            observed_over_expected=quotient(outcomes.events[position], expected, _NO_PROBABILITIES),
            observed_over_expected_interval=rates and [rate * labelled / expected for rate in rates],
        )
        rows.append(_against(row, own, base, asked, interval_z(confidence)) if base else row)
    return GroupComparison(reference, tuple(rows))


def _against(row: GroupRow, own: GroupTotals, base: GroupTotals, asked: GroupSums, z: float) -> GroupRow:
    ratio, ratio_interval = (_NO_CUTOFF, None) if asked.cutoff is None else _approval_ratio(own, base, z)
    standardised, standardised_interval = _standardised(own.scores, base.scores, z)
    return replace(
        row,
        approval_ratio=ratio,
        approval_ratio_interval=None if row.is_reference else ratio_interval,
        score_difference=own.scores.mean - base.scores.mean,
        standardised_difference=standardised,
        standardised_difference_interval=None if row.is_reference else standardised_interval,
        features=_by_feature(own, base, list(asked.points)),
    )


def _approval_ratio(own: GroupTotals, base: GroupTotals, z: float) -> tuple[Figure, Interval]:
    """Returns the ratio with Katz's interval, which is normal in the logarithm."""
    value = quotient(own.approval_rate, base.approval_rate, "no row of the reference group is approved")
    if isinstance(value, Undefined) or not value:
        return value, None
    reach = math.exp(z * math.sqrt(_log_rate_variance(own) + _log_rate_variance(base)))
    return value, [value / reach, value * reach]


def _log_rate_variance(group: GroupTotals) -> float:
    errors = np.array([group.approval_rate, 1 - group.approval_rate])
    return float(group.by_decision.squares @ errors**2 / group.by_decision.weights[1] ** 2)


def _standardised(own: MeanSums, base: MeanSums, z: float) -> tuple[Figure, Interval]:
    both = (own, base)
    spread = sum(one.by_weight.spread for one in both)
    freedom = sum(one.weight - one.by_square.weight / one.weight for one in both)
    # Rounding leaves up to this much spread where all the scores of each group are equal.
    dust = 1e-26 * sum(one.weight * one.mean**2 for one in both)
    if freedom <= 0 or spread <= dust:
        return Undefined("the scores do not vary within the groups"), None
    value = (own.mean - base.mean) / math.sqrt(spread / freedom)
    together = own + base
    of_spread = value**2 / 2 * together.by_square.weight / together.weight**2
    reach = z * math.sqrt(sum(_mean_variance(one, dust) for one in both) + of_spread)
    return value, [value - reach, value + reach]


def _mean_variance(scores: MeanSums, dust: float) -> float:
    """Returns the mean's variance over that of the scores, which is 1 / rows without sampling weights."""
    if scores.by_weight.spread <= dust:
        return scores.by_square.weight / scores.weight**2
    return scores.squared_spread / scores.by_weight.spread / scores.weight


def _by_feature(
    own: GroupTotals, base: GroupTotals, features: list[str]
) -> tuple[PointsGap, ...] | Undefined:
    if not features:
        return Undefined("the table has no <feature>_points columns")
    gaps = own.points / own.scores.weight - base.points / base.scores.weight
    if not np.isfinite(gaps).all():
        return Undefined("a column of points holds a null")
    if not math.isclose(gaps.sum(), own.scores.mean - base.scores.mean, rel_tol=1e-6, abs_tol=1e-6):
        return Undefined("the <feature>_points columns do not add up to the score")
    order = np.argsort(-np.sign(gaps.sum()) * gaps.round(9), kind="stable")
    return () if own is base else tuple(PointsGap(features[i], float(gaps[i])) for i in order)
