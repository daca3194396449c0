"""The second scan: orders all scores exactly, one range of them at a time. Runs on executors.

Each batch is sorted, and sends every range its part, along with the weight that lies in riskier
ranges. A range therefore knows where it starts on the curve without waiting for any other.
"""

import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from woe_spark.scans.aggregation import KeyedAggregation, KeyedRows
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch

from .cells import Cell, CellRows, Columns
from .ranking import ClassWeights, Criteria, RankSums

OVERALL = -1
MAX_RANGES = 1_024

_ROWS_PER_RANGE = 500_000
_MIN_RANGES = 8
_ROWS_PER_SORT = 1_000_000


@dataclass(frozen=True)
class Plan:
    """What the first scan found, as the second needs it."""

    columns: Columns
    rules: Criteria
    # For a cell in use: the number of its segment, and whether its rows are events.
    place: Callable[[Cell], tuple[int, bool] | None]
    # By segment number and under OVERALL. Without `by`, the only segment is number 0.
    totals: Mapping[int, ClassWeights]
    # The risks that separate the ranges, rising. They balance the work and have no say in the results.
    edges: Sequence[float]


class _Tally(NamedTuple):
    """The weight of each class at each risk in each segment."""

    segment: npt.NDArray[np.int16]
    risk: Floats
    events: Floats
    non_events: Floats
    # Under sampling weights, a column of squared weights for the events and one for the non-events.
    sampled: Floats

    @property
    def squares(self) -> Floats:
        return self.sampled.T if self.sampled.shape[1] else np.array([self.events, self.non_events])

    def take(self, entries: Any) -> "_Tally":
        return _Tally(*(values[entries] for values in self))


def range_quantiles(rows: int) -> list[float]:
    """The quantiles of the sampled scores at which to divide that many rows."""
    ranges = min(max(rows // _ROWS_PER_RANGE, _MIN_RANGES), MAX_RANGES)
    return [step / ranges for step in range(1, ranges)]


@dataclass(frozen=True)
class Ranker(KeyedAggregation[dict[int, RankSums], dict[int, RankSums]]):
    """RankSums for each segment, and under OVERALL. The keys are the ranges, of which 0 is the riskiest."""

    plan: Plan
    batch_rows = _ROWS_PER_SORT

    @property
    def columns(self) -> list[str]:
        return self.plan.columns.names

    @property
    def spread(self) -> int:
        return len(self.plan.edges) + 1

    def empty(self) -> dict[int, RankSums]:
        return {}

    def keyed_rows(self, batch: Batch) -> KeyedRows:
        """For each range, its tally and each segment's weight in the riskier ranges."""
        plan, segments = self.plan, max(self.plan.totals) + 1
        tally = _merged([_tally(plan, plan.columns.read(batch))])
        homes = len(plan.edges) - np.searchsorted(plan.edges, tally.risk)
        order = np.argsort(homes.astype(np.int16), kind="stable")
        riskier, values = np.zeros((5, segments)), []
        for start, end in pairwise(np.searchsorted(homes[order], np.arange(self.spread + 1))):
            part = tally.take(order[start:end])
            values.append(pickle.dumps((part, riskier)))
            expected = (part.events + part.non_events) * plan.rules.event_probability(part.risk)
            sums = (part.events, part.non_events, expected, *part.squares)
            riskier = riskier + [np.bincount(part.segment, weights, segments) for weights in sums]
        return KeyedRows(pa.array(map(str, range(self.spread))), pa.array(values))

    def summarise_keys(self, rows: Iterator[KeyedRows]) -> dict[int, RankSums]:
        pairs = (pair for some in rows for pair in zip(some.keys.to_pylist(), some.values, strict=True))
        ranges = (
            (pickle.loads(value.as_buffer()) for _, value in run) for _, run in groupby(pairs, itemgetter(0))
        )
        return reduce(self.add, (self._rank(*_gathered(parts)) for parts in ranges))

    def _rank(self, tally: _Tally, riskier: Floats) -> dict[int, RankSums]:
        def ranked(segment: int, part: _Tally, before: Floats) -> RankSums:
            totals = self.plan.totals[segment]
            return RankSums.of(
                part.risk, part.events, part.non_events, part.squares, before, totals, self.plan.rules
            )

        segments, starts = np.unique(tally.segment, return_index=True)
        found = {
            segment: ranked(segment, tally.take(slice(*ends)), riskier[:, segment])
            for segment, ends in zip(segments.tolist(), pairwise([*starts, None]), strict=True)
        }
        if self.plan.columns.by and found:
            pooled = _merged([tally._replace(segment=np.zeros_like(tally.segment))])
            found[OVERALL] = ranked(OVERALL, pooled, riskier.sum(axis=1))
        return found

    def add(self, first: dict[int, RankSums], second: dict[int, RankSums]) -> dict[int, RankSums]:
        both = first.keys() & second.keys()
        return first | second | {one: first[one].joined(second[one], self.plan.rules) for one in both}

    def finish(self, state: dict[int, RankSums]) -> dict[int, RankSums]:
        return state if self.plan.columns.by or not state else state | {OVERALL: state[0]}


def _tally(plan: Plan, rows: CellRows) -> _Tally:
    places = np.array([plan.place(cell) or (-1, False) for cell in rows.cells], np.int16).reshape(-1, 2)
    segment, is_event = places[:, 0][rows.codes], places[:, 1][rows.codes]
    events = rows.weights * is_event
    squares = np.empty((len(events), 0))
    if plan.columns.is_sampled:
        squares = rows.squares[:, None] * np.column_stack([is_event, 1 - is_event])
    tally = _Tally(segment, plan.rules.sign * rows.scores, events, rows.weights - events, squares)
    return tally.take(segment >= 0)


def _merged(tallies: Sequence[_Tally]) -> _Tally:
    """One tally, ordered by segment and then by falling risk, with ties added together."""
    tally = _Tally(*(np.concatenate(values) for values in zip(*tallies, strict=True)))
    order = np.argsort(-tally.risk)
    if tally.segment.any():
        order = order[np.argsort(tally.segment[order], kind="stable")]
    segment, risk, *sums = tally = tally.take(order)
    differs = (risk[1:] != risk[:-1]) | (segment[1:] != segment[:-1])
    if differs.all():
        return tally
    starts = np.flatnonzero(np.append(True, differs))
    return _Tally(segment[starts], risk[starts], *(np.add.reduceat(values, starts) for values in sums))


def _gathered(parts: Iterator[tuple[_Tally, Floats]]) -> tuple[_Tally, Floats]:
    """Adds up one range's parts as they come, so that memory follows its distinct scores."""
    first, riskier = next(parts)
    tallies, waiting = [first], 0
    for part, more in parts:
        tallies.append(part)
        riskier, waiting = riskier + more, waiting + len(part.risk)
        if waiting >= _ROWS_PER_SORT:
            tallies, waiting = [_merged(tallies)], 0
    return _merged(tallies), riskier
