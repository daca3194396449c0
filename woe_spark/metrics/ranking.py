"""The second scan of an evaluation, which reduces each range of scores to a few sums. Runs on executors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from woe_spark.binning.kinds.kind import EVENT, UNLABELLED
from woe_spark.binning.target import Target, is_sampled
from woe_spark.scans.aggregation import added
from woe_spark.scans.batch import Batch, Floats, Integers
from woe_spark.scorecard.auc import AucSums
from woe_spark.scorecard.ranges import OverRanges, ScoreEntries, ScoreRange, run_starts

from .confusion import Costs
from .counting import Combination, EvaluatedColumns
from .significance import ROUNDING

# Stands for the whole table among the numbers of the segments.
OVERALL = -1
CURVE_STEPS = 100
# Log loss treats 0 and 1 as this far from certain, as scikit-learn does.
_LEAST_PROBABILITY = np.finfo(np.float64).eps


class ClassWeights(NamedTuple):
    non_events: float
    events: float


@dataclass(frozen=True)
class Criteria:
    """What to look for along the scores."""

    # Turns a score into safety, and back.
    sign: int
    are_probabilities: bool
    bands: int
    beta: float
    costs: Costs | None
    threshold: float | None
    # Whether a criterion chose the threshold, here or on other rows, and not the user.
    is_chosen: bool

    def event_probability(self, safety: Floats) -> Floats:
        if not self.are_probabilities:
            return np.zeros_like(safety)
        return 1 - safety if self.sign > 0 else -safety


class Curve(NamedTuple):
    """Points in order of rising safety, each with the sums of the rows that are no safer."""

    safety: Floats
    non_events: Floats
    events: Floats
    non_event_squares: Floats
    event_squares: Floats
    expected_events: Floats

    @property
    def flagged(self) -> Floats:
        return self.non_events + self.events

    def take(self, points: Integers) -> "Curve":
        return Curve(*(values[points] for values in self))

    def joined(self, other: "Curve") -> "Curve":
        both = Curve(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))
        return both.take(np.argsort(both.safety))

    def points_up_to(self, safety: float) -> int:
        return int(np.count_nonzero(self.safety <= safety))

    def band_ends(self, totals: ClassWeights, bands: int) -> Integers:
        """Returns the last point of each band. Ties stay together, so there may be fewer than `bands`."""
        flagged = self.flagged
        ends = _steps(flagged, sum(totals), bands)
        # Rows too light to move the sum join the band before them.
        return np.append(ends[:-1][flagged[ends[:-1]] < sum(totals)], ends[-1])

    def outline(self, totals: ClassWeights) -> Integers:
        """Returns enough points to draw the curve within 1 / CURVE_STEPS of either class."""
        by_non_events = _steps(self.non_events, totals.non_events, CURVE_STEPS)
        by_events = _steps(self.events, totals.events, CURVE_STEPS)
        return np.unique(np.concatenate([[0], by_non_events, by_events]))

    def merits(self, totals: ClassWeights, criteria: Criteria) -> dict[str, Floats]:
        """Returns how good each point is as a threshold, by each criterion. Higher is better."""
        if not all(totals):
            return {}
        non_events, events = totals
        flagged = self.flagged
        lead = self.events * non_events - self.non_events * events
        youden = lead / (events * non_events)
        merits = {
            "f": (1 + criteria.beta**2) * self.events / (criteria.beta**2 * events + flagged),
            "kappa": 2 * lead / (flagged * non_events + (sum(totals) - flagged) * events),
            "youden": youden,
            "ks": np.abs(youden),
        }
        if costs := criteria.costs:
            saving = costs.false_negative * self.events - costs.false_positive * self.non_events
            merits["cost"] = saving / min(costs.false_negative * events, costs.false_positive * non_events)
        return merits

    def thinned(self, totals: ClassWeights, criteria: Criteria) -> "Curve":
        """Keeps only the points that some figure may rest on.

        A point that matters to the whole curve matters to any part that holds it, so ranges can be thinned
        apart, joined and thinned again.
        """
        ends = self.band_ends(totals, criteria.bands)
        chosen = [best_point(merit) for merit in self.merits(totals, criteria).values()]
        if criteria.threshold is not None:
            chosen.append(self.points_up_to(criteria.sign * criteria.threshold) - 1)
        points = np.concatenate([self.outline(totals), ends, ends + 1, np.array(chosen, np.int64)])
        return self.take(np.unique(points.clip(0, len(self.safety) - 1)))


def best_point(merit: Floats) -> int:
    """Returns the point of highest merit. Of equals, it is the one that flags the fewest rows."""
    return int(np.argmax(merit.round(12)))


def _steps(cumulative: Floats, total: float, steps: int) -> Integers:
    """Returns the first point to reach each of `steps` equal parts of `total`, ending with the last point."""
    marks = (np.arange(1, steps) / steps - ROUNDING) * total
    last = len(cumulative) - 1
    return np.unique(np.append(np.searchsorted(cumulative, marks).clip(max=last), last))


class RankSums(NamedTuple):
    """The sums over all scores that a metric needs. A metric that needs another adds it here."""

    auc: AucSums
    precision: float
    log_loss: float
    brier: float


@dataclass(frozen=True)
class Ranking:
    """What is kept of some ranges of one segment's scores."""

    # The weights of the whole segment, and not only of these ranges.
    totals: ClassWeights
    curve: Curve
    sums: RankSums


Rankings = dict[int, Ranking]


@dataclass(frozen=True)
class Ranker(OverRanges[Rankings, Rankings]):
    """Gives a Ranking for each segment's number, and one under OVERALL."""

    evaluated: EvaluatedColumns
    criteria: Criteria
    # Gives, for a combination in use, the number of its segment and whether its rows are events.
    place: Callable[[Combination], tuple[int, bool] | None]
    # By segment number and under OVERALL. Without `by`, the only segment is number 0.
    totals: Mapping[int, ClassWeights]
    edges: Floats

    @property
    def columns(self) -> list[str]:
        return self.evaluated.names

    @property
    def segment_count(self) -> int:
        return max(self.totals) + 1

    def empty(self) -> Rankings:
        return {}

    def entries(self, batch: Batch) -> ScoreEntries:
        """Sorts each class's weights and, only where they differ from those, its squared weights."""
        rows = self.evaluated.read(batch)
        places = np.array([self.place(one) or (-1, False) for one in rows.combinations], np.int16)
        segments = places[:, 0][rows.codes]
        is_event = places[:, 1][rows.codes]
        classes = np.array([1 - is_event, is_event])
        sums = classes * rows.weights
        if is_sampled(self.evaluated.target):
            sums = np.vstack([sums, classes * rows.squares])
        entries = ScoreEntries.of(rows.safety, sums)._replace(segments=segments)
        return entries if segments.min() >= 0 else entries.take(np.flatnonzero(segments >= 0))

    def accumulated(self, entries: ScoreEntries) -> list[Floats]:
        """Returns the sums of a Curve, in the order of its fields."""
        non_events, events = entries.sums[:2]
        expected = (non_events + events) * self.criteria.event_probability(entries.safety)
        return [non_events, events, *entries.sums[-2:], expected]

    def summarise_range(self, part: ScoreRange) -> Rankings:
        entries = part.entries
        found = {}
        for start, end in pairwise([*run_starts(entries.segments), len(entries.segments)]):
            number = int(entries.segments[start])
            own = entries.between(start, end)
            found[number] = self._ranking(own, part.riskier[:, [number]], self.totals[number])
        if self.evaluated.by:
            pooled = ScoreEntries.of(entries.safety, entries.sums).merged()
            riskier = part.riskier.sum(axis=1, keepdims=True)
            found[OVERALL] = self._ranking(pooled, riskier, self.totals[OVERALL])
        return found

    def _ranking(self, entries: ScoreEntries, riskier: Floats, totals: ClassWeights) -> Ranking:
        weights = entries.sums[:2]
        class_totals = np.array(totals)[:, None]
        running = np.array(self.accumulated(entries))
        running.cumsum(axis=1, out=running)
        running += riskier
        # A class that has nothing left must have exactly 0 left, whatever the rounding.
        is_used_up = class_totals - running[:2] < np.minimum(ROUNDING * class_totals, 0.5)
        running[:2] = np.where(is_used_up, class_totals, running[:2])
        curve = Curve(entries.safety, *running)

        non_events, events = weights
        chances = self.criteria.event_probability(entries.safety)
        sums = RankSums(
            auc=AucSums.of(weights, entries.sums[-2:], riskier[:2], class_totals),
            precision=float(events @ (curve.events / curve.flagged)),
            log_loss=float(events @ _surprise(chances) + non_events @ _surprise(1 - chances)),
            brier=float(events @ (1 - chances) ** 2 + non_events @ chances**2),
        )
        return Ranking(totals, curve.thinned(totals, self.criteria), sums)

    def add(self, first: Rankings, second: Rankings) -> Rankings:
        both = first | second
        for number in first.keys() & second.keys():
            totals = self.totals[number]
            curve = first[number].curve.joined(second[number].curve).thinned(totals, self.criteria)
            both[number] = Ranking(totals, curve, added(first[number].sums, second[number].sums))
        return both

    def finish(self, state: Rankings) -> Rankings:
        return state if self.evaluated.by or not state else state | {OVERALL: state[0]}


def place_by_label(target: Target, one: Combination) -> tuple[int, bool] | None:
    """Serves as a Ranker's `place` before the rows are counted, for a resolved target and no segments."""
    outcome = target.classify(one.actual)
    is_used = outcome != UNLABELLED and one.has_weight and None not in (one.predicted, one.is_probability)
    return (0, outcome == EVENT) if is_used else None


def _surprise(probability: Floats) -> Floats:
    return -np.log(probability.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
