"""How each group's scores and approvals differ from those of a reference group."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import add
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from woe_spark.metrics.figures import ratio
from woe_spark.metrics.ranking import MeanSums
from woe_spark.metrics.significance import wilson
from woe_spark.results import INTERVAL, Figure, Interval, Undefined
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch, numbers
from woe_spark.scans.evidence import Binomial
from woe_spark.scans.feature_types import int_if_whole

from .scored import OutcomeSums, ScoredColumns

Segment = tuple[str | None, ...]
_NO_CUTOFF = Undefined("no cut-off is chosen; see [strategy]")


class GroupTotals(NamedTuple):
    scores: MeanSums
    # The fields of OutcomeSums, each for the declined rows and for the approved.
    by_decision: Floats
    # The weighted sum of each column of points.
    points: Floats

    @property
    def outcomes(self) -> OutcomeSums:
        return OutcomeSums(*self.by_decision.sum(axis=1, keepdims=True))

    @property
    def approval_rate(self) -> float:
        declined, approved = OutcomeSums(*self.by_decision).weight
        return float(approved / (declined + approved))

    def plus(self, other: "GroupTotals") -> "GroupTotals":
        return GroupTotals(*map(add, self, other))


ByGroup = dict[Segment, GroupTotals]


@dataclass(frozen=True)
class GroupSums(Aggregation[ByGroup, ByGroup]):
    scored: ScoredColumns
    by: tuple[str, ...]
    cutoff: float | None
    points: tuple[str, ...]

    @property
    def columns(self) -> list[str]:
        return [*self.scored.names, *self.by, *self.points]

    def empty(self) -> ByGroup:
        return {}

    def summarise(self, batch: Batch) -> ByGroup:
        used, found = self.scored.read(batch).batch, self.empty()
        for segment, part in _segments(used, self.by) if used.size else ():
            rows = self.scored.read(part)
            approved = rows.safety >= (math.inf if self.cutoff is None else self.cutoff)
            scores = MeanSums.of(self.scored.score.sign * rows.safety, rows.weights, rows.squares)
            points = np.array([numbers(part[name]) @ rows.weights for name in self.points])
            _add_to(found, segment, GroupTotals(scores, rows.sums(approved * 1, 2), points))
        return found

    def add(self, first: ByGroup, second: ByGroup) -> ByGroup:
        both = dict(first)
        for segment, totals in second.items():
            _add_to(both, segment, totals)
        return both

    def finish(self, state: ByGroup) -> ByGroup:
        return state


def _add_to(groups: ByGroup, segment: Segment, more: GroupTotals) -> None:
    before = groups.get(segment)
    groups[segment] = before.plus(more) if before else more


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
    group: dict[str, str | None]
    is_reference: bool
    rows: float
    mean_score: float
    approval_rate: Figure
    auc: Figure
    auc_interval: Interval = field(metadata=INTERVAL)
    observed_over_expected: Figure
    observed_over_expected_interval: Interval = field(metadata=INTERVAL)
    # The rest is against the reference.
    approval_ratio: Figure
    approval_ratio_interval: Interval = field(metadata=INTERVAL)
    score_difference: Figure
    # Over the pooled standard deviation, with no correction for small samples.
    standardised_difference: Figure
    standardised_difference_interval: Interval = field(metadata=INTERVAL)
    # Those that widen the gap most come first.
    features: tuple[PointsGap, ...] | Undefined


@dataclass(frozen=True)
class GroupComparison:
    reference: dict[str, str]
    table: tuple[GroupRow, ...]


def compare_groups(
    asked: GroupSums,
    totals: ByGroup,
    reference: dict[str, str],
    aucs: Mapping[Segment, tuple[Figure, Interval]],
    features: Sequence[str],
    confidence: float,
) -> GroupComparison:
    """`aucs` has the segments in order. Each is set against the one that has the values of `reference`, and
    its own in the other columns.
    """
    z, rows = NormalDist().inv_cdf((1 + confidence) / 2), []
    outcomes = OutcomeSums(*np.hstack([totals[segment].outcomes for segment in aucs]))
    pooling = outcomes.pooling(outcomes.expected / outcomes.weight).tolist()
    samples = map(Binomial.times, Binomial.each(outcomes.classes, outcomes.squares), pooling)
    for (segment, auc), sample in zip(aucs.items(), samples, strict=True):
        values = dict(zip(asked.by, segment, strict=True))
        own, base = totals[segment], totals.get(tuple({**values, **reference}.values()))
        weight = own.scores.weight
        expected = float(own.outcomes.expected[0])
        calibration = ratio(
            own.outcomes.events[0], expected, "there are no probabilities; set evaluate.probability"
        )
        rates = wilson(sample.events, sample.rows, confidence, sample.tilt) if expected else None
        absent = Undefined("its reference group has no rows")
        gaps: tuple[Figure, Interval, Figure, Figure, Interval, tuple[PointsGap, ...] | Undefined]
        gaps = absent, None, absent, absent, None, absent
        if base:
            gap = own.scores.mean - base.scores.mean
            gaps = (
                *((_NO_CUTOFF, None) if asked.cutoff is None else _approval_ratio(own, base, z)),
                gap,
                *_standardised(gap, own, base, z),
                _by_feature(own, base, features, gap),
            )
        rows.append(
            GroupRow(
                values,
                own is base,
                int_if_whole(weight),
                own.scores.mean,
                _NO_CUTOFF if asked.cutoff is None else own.approval_rate,
                *auc,
                calibration,
                rates and [float(rate * weight / expected) for rate in rates],
                *gaps,
            )
        )
    return GroupComparison(reference, tuple(rows))


def _approval_ratio(own: GroupTotals, base: GroupTotals, z: float) -> tuple[Figure, Interval]:
    """With Katz's interval, which is normal in the logarithm."""
    value = ratio(own.approval_rate, base.approval_rate, "no row of the reference group is approved")
    if isinstance(value, Undefined) or not value or own is base:
        return value, None
    reach = math.exp(z * math.sqrt(_log_rate_variance(own) + _log_rate_variance(base)))
    return value, [value / reach, value * reach]


def _log_rate_variance(group: GroupTotals) -> float:
    sums = OutcomeSums(*group.by_decision)
    errors = np.array([group.approval_rate, 1 - group.approval_rate])
    return float(sums.squares.sum(axis=0) @ errors**2 / sums.weight[1] ** 2)


def _standardised(gap: float, own: GroupTotals, base: GroupTotals, z: float) -> tuple[Figure, Interval]:
    both = own.scores, base.scores
    spread = sum(one.by_weight.spread for one in both)
    freedom = sum(one.weight - one.by_square.weight / one.weight for one in both)
    # What rounding leaves where all the scores of each group are equal.
    dust = 1e-26 * sum(one.weight * one.mean**2 for one in both)
    if freedom <= 0 or spread <= dust:
        return Undefined("the scores do not vary within the groups"), None
    value = gap / math.sqrt(spread / freedom)
    together = own.scores + base.scores
    of_spread = value**2 / 2 * together.by_square.weight / together.weight**2
    reach = z * math.sqrt(sum(_mean_variance(one, dust) for one in both) + of_spread)
    return value, None if own is base else [value - reach, value + reach]


def _mean_variance(scores: MeanSums, dust: float) -> float:
    """Over the variance of the scores themselves: 1 / rows without sampling weights."""
    if scores.by_weight.spread <= dust:
        return scores.by_square.weight / scores.weight**2
    return scores.squared_spread / scores.by_weight.spread / scores.weight


def _by_feature(
    own: GroupTotals, base: GroupTotals, features: Sequence[str], whole: float
) -> tuple[PointsGap, ...] | Undefined:
    if not features:
        return Undefined("the table has no <feature>_points columns")
    gaps = own.points / own.scores.weight - base.points / base.scores.weight
    if not np.isfinite(gaps).all():
        return Undefined("a column of points holds a null")
    if not math.isclose(gaps.sum(), whole, rel_tol=1e-6, abs_tol=1e-6):
        return Undefined("the <feature>_points columns do not add up to the score")
    order = np.argsort(-np.sign(gaps.sum()) * gaps.round(9), kind="stable")
    return () if own is base else tuple(PointsGap(features[i], float(gaps[i])) for i in order)
