"""Sums over two scores of the same rows: DeLong's placements, and swap sets. Runs on executors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from woe_spark.binning.target import is_sampled
from woe_spark.metrics.placements import placements
from woe_spark.metrics.ranking import MeanSums
from woe_spark.scans.aggregation import Aggregation, KeyedAggregation, KeyedRows
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch

from .bands import ScoreSample
from .ordering import ScoreRange, first_of_each, received_ranges, send_to_ranges
from .scored import OutcomeSums, ScoreColumn, ScoredColumns


def _placements(part: ScoreRange) -> Floats:
    """Those of each entry. The range's first sums are the weights of non-events and of events."""
    starts = first_of_each(part.keys[:1])
    found = placements(np.add.reduceat(part.sums[:2], starts, axis=1), part.safer[:2], part.total[:2])
    return np.repeat(found, np.diff(starts, append=part.keys.shape[1]), axis=1)


class PlacementSums(NamedTuple):
    # Of a row's placement by the second score less that by the first.
    among_non_events: MeanSums
    among_events: MeanSums
    # Of the events' placements by the second score.
    second: float

    def exchanged(self) -> "PlacementSums":
        """With the two scores in each other's place."""
        first = self.second - self.among_events.by_weight.total
        return PlacementSums(-self.among_non_events, -self.among_events, first)


@dataclass(frozen=True)
class PairedPlacements(KeyedAggregation[PlacementSums, PlacementSums]):
    """Each row carries its placement by the first score into a shuffle by the second.

    That placement is looked up where the first score has few values, and otherwise takes a shuffle of its
    own. Both classes must occur.
    """

    scored: ScoredColumns
    scores: tuple[ScoreColumn, ScoreColumn]
    samples: tuple[ScoreSample, ScoreSample]
    batch_rows = 1_000_000

    @property
    def columns(self) -> list[str]:
        return [*self.scored.names, *(score.name for score in self.scores)]

    @property
    def spread(self) -> int:
        return max(len(sample.range_edges) for sample in self.samples) + 1

    @property
    def shuffles_twice(self) -> bool:
        return not self.samples[0].is_complete

    def empty(self) -> PlacementSums:
        return PlacementSums(MeanSums(), MeanSums(), 0)

    def keyed_rows(self, batch: Batch) -> KeyedRows:
        rows, sample = self.scored.read(batch), self.samples[0]
        first, second = (one.safety(rows.batch) for one in self.scores)
        # Without sampling weights the squares are the weights, and need not be shuffled.
        sums = rows.by_class
        if is_sampled(self.scored.target):
            sums = np.vstack([sums, rows.squares_by_class])
        if self.shuffles_twice:
            return send_to_ranges(sample.range_edges, np.array([first, second]), sums)
        weights = OutcomeSums(*sample.sums[::-1].T).classes
        known = placements(weights, np.zeros(2), weights.sum(axis=1))[:, ::-1]
        return self._by_second(second, known[:, np.searchsorted(sample.values, first)], sums)

    def rekey(self, rows: Iterator[KeyedRows]) -> Iterator[KeyedRows]:
        return (self._by_second(part.keys[1], _placements(part), part.sums) for part in received_ranges(rows))

    def _by_second(self, second: Floats, by_first: Floats, weights: Floats) -> KeyedRows:
        return send_to_ranges(self.samples[1].range_edges, np.vstack([second, by_first]), weights)

    def summarise_keys(self, rows: Iterator[KeyedRows]) -> PlacementSums:
        found = self.empty()
        for part in received_ranges(rows):
            second = _placements(part)
            among_non_events, among_events = map(
                MeanSums.of, second - part.keys[1:], part.sums[:2], part.sums[-2:]
            )
            found = self.add(
                found, PlacementSums(among_non_events, among_events, float(part.sums[1] @ second[1]))
            )
        return found

    def add(self, first: PlacementSums, second: PlacementSums) -> PlacementSums:
        return PlacementSums(
            first.among_non_events + second.among_non_events,
            first.among_events + second.among_events,
            first.second + second.second,
        )

    def finish(self, state: PlacementSums) -> PlacementSums:
        return state


@dataclass(frozen=True)
class SwapSums(Aggregation[Floats, Floats]):
    """Weights by pair of cut-offs, the first score's approval (0 or 1), the second's, and the class."""

    scored: ScoredColumns
    other: ScoreColumn
    cutoffs: tuple[tuple[float, float], ...]

    @property
    def columns(self) -> list[str]:
        return [*self.scored.names, self.other.name]

    def empty(self) -> Floats:
        return np.zeros((len(self.cutoffs), 2, 2, 2))

    def summarise(self, batch: Batch) -> Floats:
        rows = self.scored.read(batch)
        other = self.other.safety(rows.batch)
        cells = (4 * (rows.safety >= one) + 2 * (other >= two) + rows.is_event for one, two in self.cutoffs)
        sums = np.array([np.bincount(codes, rows.weights, 8) for codes in cells], np.float64)
        return sums.reshape(-1, 2, 2, 2)

    def add(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def finish(self, state: Floats) -> Floats:
        return state
