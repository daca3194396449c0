"""The aggregations behind stability: counts per bin and per score, from rows packed as bin numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from woe_spark.binning.bins import PROBABILITY, SCORE, bin_columns
from woe_spark.binning.kinds import EVENT, NON_EVENT, Outcomes
from woe_spark.binning.model import Feature
from woe_spark.binning.target import Labelled, Target
from woe_spark.metrics.former import weighted_auc
from woe_spark.results import Figure
from woe_spark.scans.aggregation import Aggregation, sum_by_code
from woe_spark.scans.arrays import Floats, Integers
from woe_spark.scans.batch import Batch, numbers
from woe_spark.scans.evidence import class_rows

# With fewer rows of either class, chance alone can reverse a trend or halve a Gini.
MIN_CLASS_ROWS = 10
# Small enough to stay in the processor's cache.
_BLOCK_VALUES = 200_000


class Observed(NamedTuple):
    """Sums by bin or by score. All but the rows are weighted."""

    rows: Floats
    labelled_rows: Floats
    non_events: Floats
    events: Floats
    unlabelled: Floats
    # Of the card's probabilities, over the labelled rows.
    expected: Floats
    # Of squared weights, from which sampling errors follow.
    non_event_squares: Floats
    event_squares: Floats
    unlabelled_squares: Floats
    event_rows: Floats

    @property
    def weights(self) -> Floats:
        return self.non_events + self.events + self.unlabelled

    @property
    def squares(self) -> Floats:
        return self.non_event_squares + self.event_squares + self.unlabelled_squares

    @property
    def classes(self) -> Floats:
        return np.array([self.non_events, self.events])

    @property
    def class_squares(self) -> Floats:
        return np.array([self.non_event_squares, self.event_squares])

    @property
    def has_both_classes(self) -> bool:
        return bool(self.non_events.any() and self.events.any())

    @property
    def has_enough_outcomes(self) -> bool:
        rows = class_rows(self.classes.sum(axis=1), self.class_squares.sum(axis=1))
        return bool(rows.min().round(6) >= MIN_CLASS_ROWS)


SUMS = Observed._fields


@dataclass(frozen=True)
class BinCounter(Aggregation[Floats, dict[str, Floats]]):
    """For each feature, a row of SUMS for each of its unmerged bins."""

    features: Sequence[Feature]
    target: Target

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *bin_columns(self.features)]

    @property
    def _starts(self) -> Integers:
        return np.cumsum([0, *(len(feature.bins.parts) for feature in self.features)])

    def empty(self) -> Floats:
        return np.zeros((self._starts[-1], len(SUMS)))

    def summarise(self, batch: Batch) -> Floats:
        """Counts several features in one call when the batch is small, as it is with many periods."""
        outcomes = Labelled.read(batch, self.target).outcomes
        bins, starts = batch.matrix(bin_columns(self.features)), self._starts
        step, sums = max(_BLOCK_VALUES // batch.size, 1), []
        for first in range(0, len(bins), step):
            edges = starts[first : first + step + 1] - starts[first]
            sums.append(_sums(bins[first : first + step] + edges[:-1, None], edges[-1], outcomes))
        return np.concatenate(sums)

    def add(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def finish(self, state: Floats) -> dict[str, Floats]:
        parts = np.split(state, self._starts[1:-1])
        return {feature.name: sums for feature, sums in zip(self.features, parts, strict=True)}


class ScoreCounts(NamedTuple):
    """Rising scores, each with a row of SUMS. NaN, for rows that a card refuses, comes last."""

    scores: Floats
    sums: Floats

    def labelled(self) -> "ScoreCounts":
        """Without the rows that have no outcome."""
        sums = self.sums.copy()
        sums[:, SUMS.index("rows")] = sums[:, SUMS.index("labelled_rows")]
        sums[:, [SUMS.index("unlabelled"), SUMS.index("unlabelled_squares")]] = 0
        return ScoreCounts(self.scores[sums[:, 0] > 0], sums[sums[:, 0] > 0])

    def auc(self) -> tuple[Figure, Figure]:
        """With its standard error, over the rows that have a score."""
        seen = Observed(*self.sums[~np.isnan(self.scores)].T)
        events = seen.event_rows.sum()
        return weighted_auc(seen.classes, seen.class_squares, (seen.labelled_rows.sum() - events, events))


@dataclass(frozen=True)
class ScoreCounter(Aggregation[ScoreCounts, ScoreCounts]):
    """Scores are floored to a tenth of a point, which bounds how many there are to count."""

    target: Target

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, SCORE, PROBABILITY]

    def empty(self) -> ScoreCounts:
        return ScoreCounts(np.empty(0), np.empty((0, len(SUMS))))

    def summarise(self, batch: Batch) -> ScoreCounts:
        scores, codes = np.unique(np.floor(numbers(batch[SCORE]) * 10 + 1e-6) / 10, return_inverse=True)
        outcomes = Labelled.read(batch, self.target).outcomes
        sums = _sums(codes[None], len(scores), outcomes, np.nan_to_num(numbers(batch[PROBABILITY])))
        return ScoreCounts(scores[sums[:, 0] > 0], sums[sums[:, 0] > 0])

    def add(self, first: ScoreCounts, second: ScoreCounts) -> ScoreCounts:
        scores, codes = np.unique(np.append(first.scores, second.scores), return_inverse=True)
        return ScoreCounts(scores, sum_by_code(codes, np.concatenate([first.sums, second.sums]), len(scores)))

    def finish(self, state: ScoreCounts) -> ScoreCounts:
        return state


def _sums(codes: Integers, size: int, outcomes: Outcomes, chances: Floats | None = None) -> Floats:
    """SUMS for each code below `size`. Each row of `codes` has a code for every outcome."""
    slots, weights = (codes * 3 + outcomes.classes).ravel(), outcomes.weights

    def add_up(values: Floats | None) -> Floats:
        repeated = None if values is None else np.tile(values, len(codes))
        return np.bincount(slots, repeated, size * 3).reshape(-1, 3).astype(np.float64)

    repeats = 1 if outcomes.repeats is None else outcomes.repeats
    rows = add_up(None if weights is None else np.sign(weights) * repeats)
    sums = rows if weights is None else add_up(weights)
    expected = 0 * rows if chances is None else add_up(chances if weights is None else chances * weights)
    squares = rows if weights is None else add_up(outcomes.squared_weights)
    labelled = [NON_EVENT, EVENT]
    sizes = rows.sum(1), rows[:, labelled].sum(1)
    return np.column_stack([*sizes, sums, expected[:, labelled].sum(1), squares, rows[:, EVENT]])
