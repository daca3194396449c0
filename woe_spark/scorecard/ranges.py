"""Puts any number of distinct scores in order, one range of them at a time. Runs on executors.

Each batch is sorted, and sends every range its part, along with the sums of its riskier and of its safer
rows. A range therefore knows where it stands in the whole without waiting for any other, and only what it
makes of its scores reaches the driver.
"""

import pickle
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from woe_spark.binning.target import Target
from woe_spark.results import Figure
from woe_spark.scans.aggregation import KeyedAggregation, KeyedRows, Result, Scannable, State, sum_by_code
from woe_spark.scans.batch import Batch, Floats, Integers

from .auc import AucSums
from .distribution import ScoreColumn, ScoredColumns, ScoreSample, ScoreSampler

ROWS_PER_RANGE = 500_000
MAX_RANGES = 1_024


def range_shares(rows: int, fewest: int = 1) -> Floats:
    """Returns the quantiles of the scores at which to divide that many rows into ranges."""
    ranges = min(max(-(-rows // ROWS_PER_RANGE), fewest), MAX_RANGES)
    return np.arange(1, ranges) / ranges


def range_edges(sampled: Floats, rows: int, fewest: int = 1) -> Floats:
    """Returns edges from some rising safeties. They share out the work, and have no say in the results."""
    if not len(sampled):
        return sampled
    return np.unique(sampled[(range_shares(rows, fewest) * len(sampled)).astype(int)])


def sample_edges(sample: ScoreSample) -> Floats:
    return range_edges(sample.distribution.scores, sample.rows)


class ScoreEntries(NamedTuple):
    """Rows on their way through the sort. The last axis of each array has a place for each entry."""

    safety: Floats
    sums: Floats
    segments: npt.NDArray[np.int16]
    # Further values of each row. Tied rows are added up only if they agree in these too.
    carried: Floats

    @classmethod
    def of(cls, safety: Floats, sums: Floats, carried: Floats | None = None) -> "ScoreEntries":
        """Makes entries that are all in segment 0."""
        carried = np.empty((0, len(safety))) if carried is None else carried
        return cls(safety, sums, np.zeros(len(safety), np.int16), carried)

    def take(self, positions: Integers) -> "ScoreEntries":
        return ScoreEntries._make(values.take(positions, axis=-1) for values in self)

    def between(self, start: int, end: int) -> "ScoreEntries":
        return ScoreEntries._make(values[..., start:end] for values in self)

    def merged(self) -> "ScoreEntries":
        """Orders the entries by segment and then by rising safety, and adds up the ties."""
        order = np.lexsort([*self.carried, self.safety]) if len(self.carried) else np.argsort(self.safety)
        if self.segments.any():
            order = order[np.argsort(self.segments[order], kind="stable")]
        ordered = self.take(order)
        starts = run_starts(ordered.safety, ordered.segments, *ordered.carried)
        if len(starts) == len(order):
            return ordered
        return ordered.take(starts)._replace(sums=np.add.reduceat(ordered.sums, starts, axis=1))


def run_starts(*keys: npt.NDArray[np.generic]) -> Integers:
    """Returns the positions at which any of the keys takes a new value."""
    is_start = np.ones(len(keys[0]), bool)
    is_start[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(is_start)


class ScoreRange(NamedTuple):
    """The merged entries of one range, and where it stands in the whole table."""

    entries: ScoreEntries
    # The sums over all riskier ranges, in a column for each segment.
    riskier: Floats
    # The sums over all safer ranges, in one column for all segments.
    safer: Floats

    @classmethod
    def joined(cls, parts: Sequence["ScoreRange"]) -> "ScoreRange":
        entries, riskier, safer = zip(*parts, strict=True)
        together = ScoreEntries(*(np.concatenate(values, axis=-1) for values in zip(*entries, strict=True)))
        return cls(together.merged(), reduce(np.add, riskier), reduce(np.add, safer))

    @property
    def totals(self) -> Floats:
        """The sums over a whole table of one segment, in one column."""
        return self.riskier + self.entries.sums.sum(axis=1, keepdims=True) + self.safer


class OverRanges(KeyedAggregation[State, Result]):
    """An aggregation that sees all scores in order. Its state for one range must be small."""

    batch_rows = 1_000_000
    # The rising safeties at which the ranges meet.
    edges: Floats

    @abstractmethod
    def entries(self, batch: Batch) -> ScoreEntries:
        """Returns what is sorted of a batch."""

    @abstractmethod
    def summarise_range(self, part: ScoreRange) -> State:
        """Returns the state of a range that has at least one entry."""

    @property
    def segment_count(self) -> int:
        return 1

    def accumulated(self, entries: ScoreEntries) -> list[Floats]:
        """Returns the sums of which a range is told the totals before and after it."""
        return list(entries.sums)

    @property
    def spread(self) -> int:
        return len(self.edges) + 1

    def keyed_rows(self, batch: Batch) -> KeyedRows:
        return self.send(self.entries(batch), self.edges)

    def summarise_keys(self, rows: Iterator[KeyedRows]) -> State:
        return reduce(self.add, map(self.summarise_range, received_ranges(rows)), self.empty())

    def send(self, entries: ScoreEntries, edges: Floats) -> KeyedRows:
        """Returns one keyed row for each range between the edges."""
        entries = entries.merged()
        ranges = len(edges) + 1
        homes = np.searchsorted(edges, entries.safety, "right")
        slots = homes * self.segment_count + entries.segments
        by_slot = [sum_by_code(slots, one, ranges * self.segment_count) for one in self.accumulated(entries)]
        sums = np.reshape(by_slot, (-1, ranges, self.segment_count)).swapaxes(0, 1)
        riskier = _sums_before(sums)
        safer = _sums_before(sums.sum(axis=2, keepdims=True)[::-1])[::-1]

        if self.segment_count > 1:
            entries = entries.take(np.argsort(homes.astype(np.int16), kind="stable"))
        bounds = pairwise([0, *np.cumsum(np.bincount(homes, minlength=ranges))])
        parts = (entries.between(start, end) for start, end in bounds)
        values = [pickle.dumps(part) for part in map(ScoreRange, parts, riskier, safer)]
        return KeyedRows(pa.array(map(str, range(ranges)), pa.string()), pa.array(values, pa.binary()))


def _sums_before(sums: Floats) -> Floats:
    return np.concatenate([np.zeros_like(sums[:1]), np.cumsum(sums[:-1], axis=0)])


def received_ranges(rows: Iterable[KeyedRows]) -> Iterator[ScoreRange]:
    """Yields each range that has entries. Its parts are joined as they come, so that ties take no memory."""
    pairs = (pair for some in rows for pair in zip(some.keys.to_pylist(), some.values, strict=True))
    for _, values in groupby(pairs, itemgetter(0)):
        parts: list[ScoreRange] = []
        waiting = 0
        for _, value in values:
            parts.append(pickle.loads(value.as_buffer()))
            waiting += len(parts[-1].entries.safety)
            if waiting > ROWS_PER_RANGE + 2 * len(parts[0].entries.safety):
                parts = [ScoreRange.joined(parts)]
                waiting = 0
        whole = ScoreRange.joined(parts)
        if len(whole.entries.safety):
            yield whole


def exact_auc(rows: Scannable, target: Target, probability: str) -> Figure:
    """Returns the AUC of a column in which higher is riskier, in one pass, or two if it has many values."""
    scored = ScoredColumns(target, ScoreColumn(probability, higher_is_safer=False))
    sample = rows.result_of(ScoreSampler(scored))
    if sample.is_complete:
        return sample.distribution.auc()[0]
    return rows.result_of(_AucOverRanges(scored, sample_edges(sample))).auc


@dataclass(frozen=True)
class _AucOverRanges(OverRanges[AucSums, AucSums]):
    scored: ScoredColumns
    edges: Floats

    @property
    def columns(self) -> list[str]:
        return self.scored.names

    def empty(self) -> AucSums:
        return AucSums()

    def entries(self, batch: Batch) -> ScoreEntries:
        rows = self.scored.read(batch)
        return ScoreEntries.of(rows.safety, rows.by_class(rows.weights))

    def summarise_range(self, part: ScoreRange) -> AucSums:
        # The error is not asked for, so the weights can stand in for their squares.
        return AucSums.of(part.entries.sums, part.entries.sums, part.riskier, part.totals)
