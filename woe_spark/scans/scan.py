"""One pass of any list of aggregations over a table, as the functions that an engine runs.

    batches --summarise--> partial rows --shuffle and sort--> merge --> finish

A partial row holds a pickled state, or one keyed row. Pickles live only inside one job, so nothing stored or
foreign is ever unpickled.
"""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from .aggregation import BATCH_ROWS, Aggregation, Grouping, KeyedAggregation, KeyedRows, Step
from .batch import Batch, large_batches, require_short

PARTIAL_ROWS = pa.schema(
    {"aggregation": pa.int32(), "grouping": pa.string(), "key": pa.string(), "value": pa.binary()}
)
SORT_ORDER = PARTIAL_ROWS.names[:3]
# An aggregation's position in the list, and the group.
_Place = tuple[int, str | None]


@dataclass(frozen=True)
class Scan:
    """What one pass computes: some aggregations, optionally by group, after some steps."""

    aggregations: Sequence[Aggregation[Any, Any]] = ()
    by: Grouping | None = None
    steps: tuple[Step, ...] = ()
    # Columns to copy, when the scan fills a cache.
    kept: Sequence[str] = ()

    @cached_property
    def _plan(self) -> tuple[list[str], list[Step]]:
        """The source's columns to read and the steps to take. What nothing uses is left out."""
        names = [*self.kept, *(name for one in self.aggregations for name in one.columns)]
        names += [self.by.column] if self.by else []
        steps: list[Step] = []
        for step in reversed(self.steps):
            if not step.adds or not step.adds.keys().isdisjoint(names):
                adds = step.adds
                names = [*step.columns, *(name for name in names if name not in adds)]
                steps.insert(0, step)
        return list(dict.fromkeys(names)), steps

    @property
    def columns(self) -> list[str]:
        return self._plan[0]

    @property
    def batch_rows(self) -> int:
        return max((one.batch_rows for one in self.aggregations), default=BATCH_ROWS)

    @property
    def spread(self) -> int:
        """The most tasks that share an aggregation's keys; 0 when there are no keyed rows."""
        return max((one.spread for one in self.aggregations if isinstance(one, KeyedAggregation)), default=0)

    @property
    def shuffles_twice(self) -> bool:
        """Whether the sorted partial rows go through `rekey`, to be shuffled and sorted again."""
        return any(isinstance(one, KeyedAggregation) and one.shuffles_twice for one in self.aggregations)

    def groups(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str | None, Batch]]:
        """Batches of `columns` as the aggregations get them: large, after the steps, and by group."""
        seen = set()
        for rows in large_batches(batches, self.batch_rows):
            batch = Batch.of(rows, self.columns)
            for name in self.columns:
                require_short(batch[name], name)
            for step in self._plan[1]:
                batch = step(batch)
            if not batch.size:
                continue
            for group, part in batch.groups(self.by.column if self.by else None):
                seen.add(group)
                if self.by:
                    self.by.check(len(seen))
                yield group, part

    def summarise(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """One task's partial rows, from batches of `columns`."""
        states: dict[_Place, Any] = {}
        for group, batch in self.groups(batches):
            keyed = []
            for number, one in enumerate(self.aggregations):
                place = number, group
                if isinstance(one, KeyedAggregation):
                    keyed.append(_partial_rows(place, one.keyed_rows(batch)))
                elif place in states:
                    states[place] = one.update(states[place], batch)
                else:
                    states[place] = one.summarise(batch)
            yield from large_batches(keyed, BATCH_ROWS)
        yield from large_batches((_state_row(*pair) for pair in states.items()), BATCH_ROWS)

    def rekey(self, rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """New partial rows, from those in SORT_ORDER."""
        for (place, _), runs in groupby(_runs(rows), itemgetter(0, 1)):
            one = self.aggregations[place[0]]
            parts: Iterator[KeyedRows] = (part for _, _, part in runs)
            if isinstance(one, KeyedAggregation) and one.shuffles_twice:
                parts = one.rekey(parts)
            for part in parts:
                yield _partial_rows(place, part)

    def merge(self, rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """One state for each aggregation and group, from partial rows in SORT_ORDER."""
        return large_batches((_state_row(*pair) for pair in self._states(rows)), BATCH_ROWS)

    def finish(self, rows: Iterable[pa.RecordBatch]) -> dict[str | None, list[Any]]:
        """Each group's results. Keyed rows must come in SORT_ORDER, and states may come in any."""
        states: dict[_Place, Any] = {}
        for place, state in self._states(rows):
            one = self.aggregations[place[0]]
            states[place] = one.add(states[place], state) if place in states else state
        groups = dict.fromkeys(group for _, group in states) if self.by else {None: None}
        if self.by:
            self.by.check(len(groups))
        return {
            group: [
                one.finish(states[number, group] if (number, group) in states else one.empty())
                for number, one in enumerate(self.aggregations)
            ]
            for group in groups
        }

    def _states(self, rows: Iterable[pa.RecordBatch]) -> Iterator[tuple[_Place, Any]]:
        for (place, is_keyed), runs in groupby(_runs(rows), itemgetter(0, 1)):
            one = self.aggregations[place[0]]
            parts = (part for _, _, part in runs)
            if is_keyed and isinstance(one, KeyedAggregation):
                yield place, one.summarise_keys(parts)
            else:
                states = (pickle.loads(value.as_buffer()) for part in parts for value in part.values)
                yield place, reduce(one.add, states)

    def copy(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str | None, pa.RecordBatch]]:
        """Each group's rows of the `kept` columns."""
        for group, batch in self.groups(batches):
            yield group, pa.record_batch([_compact(batch[name]) for name in self.kept], list(self.kept))


def _compact(column: pa.Array) -> pa.Array:
    return column.dictionary_encode() if column.type in (pa.string(), pa.large_string()) else column


def _partial_rows(place: _Place, rows: KeyedRows) -> pa.RecordBatch:
    size = len(rows.keys)
    constants = (
        pa.repeat(pa.scalar(value, kind), size)
        for value, kind in zip(place, PARTIAL_ROWS.types, strict=False)
    )
    return pa.record_batch([*constants, rows.keys, rows.values.cast(pa.binary())], schema=PARTIAL_ROWS)


def _state_row(place: _Place, state: object) -> pa.RecordBatch:
    return _partial_rows(place, KeyedRows(pa.nulls(1, pa.string()), pa.array([pickle.dumps(state)])))


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[_Place, bool, KeyedRows]]:
    """Stretches of rows of one aggregation and group that are all keyed or all states."""
    for batch in batches:
        numbers, groups, keys, values = batch.columns
        is_keyed = keys.is_valid().to_numpy(zero_copy_only=False)
        group_codes = groups.dictionary_encode(null_encoding="encode").indices.to_numpy()
        differs = np.diff([numbers.to_numpy(), group_codes, is_keyed], prepend=-1).any(axis=0)
        for start, end in pairwise([*np.flatnonzero(differs).tolist(), batch.num_rows]):
            place = numbers[start].as_py(), groups[start].as_py()
            yield place, bool(is_keyed[start]), KeyedRows(keys[start:end], values[start:end])
