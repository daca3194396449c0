"""The exact sums between cut-offs. The aggregations run on executors."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from woe_spark.metrics.ranking import ROUNDING
from woe_spark.scans.aggregation import Aggregation, sum_by_code
from woe_spark.scans.arrays import Floats, Integers
from woe_spark.scans.batch import Batch
from woe_spark.scans.samples import hash_words, seeds

from . import ordering
from .scored import OutcomeSums, ScoredColumns

PERCENTILES = tuple(step / 100 for step in range(1, 101))
SAMPLE_SIZE = 4_096


def first_reaching(approval_rates: Floats, wanted: Floats | tuple[float, ...]) -> Integers:
    """For each wanted rate, the strictest cut-off that approves at least that much, or else the last."""
    return np.searchsorted(approval_rates, np.asarray(wanted) - ROUNDING).clip(max=len(approval_rates) - 1)


@dataclass(frozen=True)
class ScoreBands:
    """Strictest first: each cut-off, and the rows that it approves beyond those of the one before."""

    cutoffs: Floats
    sums: OutcomeSums

    @cached_property
    def approved(self) -> OutcomeSums:
        return OutcomeSums(*np.cumsum(self.sums, axis=1))

    @property
    def approval_rates(self) -> Floats:
        return self.approved.weight / self.approved.weight[-1]

    def only(self, kept: Integers) -> "ScoreBands":
        """With the cut-offs at these rising positions. The rows of the others go to the next that is kept."""
        sums = np.array(self.sums)[:, : kept[-1] + 1]
        return ScoreBands(
            self.cutoffs[kept], OutcomeSums(*np.add.reduceat(sums, [0, *kept[:-1] + 1], axis=1))
        )

    @cached_property
    def occupied(self) -> "ScoreBands":
        return self.only(np.flatnonzero(self.sums.rows))

    def at_percentiles(self) -> Integers:
        return np.union1d(first_reaching(self.approval_rates, PERCENTILES), [len(self.cutoffs) - 1])


@dataclass(frozen=True)
class BandSums(Aggregation[Floats, ScoreBands]):
    scored: ScoredColumns
    # Distinct safeties, rising. A last band, whose cut-off is minus infinity, takes the rows below them all.
    cutoffs: Floats

    @property
    def columns(self) -> list[str]:
        return self.scored.names

    def empty(self) -> Floats:
        return np.zeros((len(OutcomeSums._fields), len(self.cutoffs) + 1))

    def summarise(self, batch: Batch) -> Floats:
        rows = self.scored.read(batch)
        return rows.sums(np.searchsorted(self.cutoffs, rows.safety, "right"), len(self.cutoffs) + 1)

    def add(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def finish(self, state: Floats) -> ScoreBands:
        return ScoreBands(np.append(self.cutoffs[::-1], -np.inf), OutcomeSums(*state[:, ::-1]))


class ScoreSample(NamedTuple):
    """Distinct safeties, rising, each with a row of OutcomeSums, out of so many rows."""

    values: Floats
    sums: Floats
    rows: int

    @property
    def is_complete(self) -> bool:
        return len(self.values) < SAMPLE_SIZE

    @property
    def range_edges(self) -> Floats:
        """They balance the work and have no say in the results."""
        ranges = min(-(-self.rows // ordering.ROWS_PER_RANGE), ordering.MAX_RANGES)
        return np.unique(self.values[np.arange(1, ranges) * len(self.values) // max(ranges, 1)])

    def bands(self, also: Floats | tuple[float, ...] = ()) -> ScoreBands:
        """Of a complete sample: a band for each score, and an empty one for each further cut-off."""
        cutoffs = np.union1d(self.values, also)
        sums = sum_by_code(np.searchsorted(cutoffs, self.values), self.sums, len(cutoffs))
        return ScoreBands(cutoffs[::-1], OutcomeSums(*sums[::-1].T))


@dataclass(frozen=True)
class DistinctScores(Aggregation[ScoreSample, ScoreSample]):
    """The distinct scores of least hash: all where they are few, as points are, else a fair sample."""

    scored: ScoredColumns

    @property
    def columns(self) -> list[str]:
        return self.scored.names

    def empty(self) -> ScoreSample:
        return ScoreSample(np.empty(0), np.empty((0, len(OutcomeSums._fields))), 0)

    def summarise(self, batch: Batch) -> ScoreSample:
        rows = self.scored.read(batch)
        encoded = pc.dictionary_encode(rows.safety)
        values, codes = encoded.dictionary.to_numpy(), encoded.indices.to_numpy().astype(np.intp)
        return _least_hashes(ScoreSample(values, rows.sums(codes, len(values)).T, len(codes)))

    def add(self, first: ScoreSample, second: ScoreSample) -> ScoreSample:
        values, codes = np.unique(np.append(first.values, second.values), return_inverse=True)
        sums = sum_by_code(codes, np.concatenate([first.sums, second.sums]), len(values))
        return _least_hashes(ScoreSample(values, sums, first.rows + second.rows))

    def finish(self, state: ScoreSample) -> ScoreSample:
        return state


def _least_hashes(sample: ScoreSample) -> ScoreSample:
    values, kept = sample.values, np.arange(len(sample.values))
    if len(values) > SAMPLE_SIZE:
        hashes = hash_words(values.view(np.uint64), seeds(len(values)))
        kept = np.argpartition(hashes, SAMPLE_SIZE)[:SAMPLE_SIZE]
    kept = kept[np.argsort(values[kept])]
    return ScoreSample(values[kept], sample.sums[kept], sample.rows)
