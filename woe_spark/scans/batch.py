"""Some rows of a table, as aggregations and steps see them on either engine."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from .arrays import Flags, Integers
from .arrow_columns import levels

_Value = TypeVar("_Value")
_Columns = Callable[[str], pa.Array]
_BATCH_BYTES = 64 * 2**20


class Batch:
    """Arrow columns by name. Text may be dictionary-encoded."""

    def __init__(self, size: int, column: _Columns, stored: _Columns | None = None) -> None:
        self.size = size
        # The source's own values, before any step parsed them.
        self.stored = stored or column
        self._column = column
        self._remembered: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, rows: pa.RecordBatch, names: Sequence[str]) -> "Batch":
        return cls(rows.num_rows, dict(zip(names, rows.columns, strict=True)).__getitem__)

    def __getitem__(self, name: str) -> pa.Array:
        return self.shared(name, lambda: self._column(name))

    def shared(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        """Work that several aggregations need, done once for the batch."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    def matrix(self, names: Sequence[str]) -> Integers:
        """Columns of whole numbers without nulls, such as bin numbers, as the rows of one array."""
        return self.shared(tuple(names), lambda: self._stacked(names))

    def _stacked(self, names: Sequence[str]) -> Integers:
        return np.stack([self[name].to_numpy() for name in names])

    def with_columns(self, added: Mapping[str, pa.Array]) -> "Batch":
        return Batch(self.size, lambda name: added[name] if name in added else self[name], self.stored)

    def only(self, rows: Flags) -> "Batch":
        return self if rows.all() else _Selection(self, np.flatnonzero(rows))

    def take(self, positions: Integers) -> "Batch":
        return _Selection(self, positions)

    def groups(self, column: str | None) -> Iterator[tuple[str | None, "Batch"]]:
        """The rows of each value of `column`, under the value's canonical text."""
        if column is None:
            yield None, self
            return
        codes, texts = levels(self[column])
        sizes = np.bincount(codes)
        if sizes.max() == self.size:
            yield texts[codes[0]].as_py(), self
            return
        order = np.argsort(codes.astype(np.min_scalar_type(len(texts))), kind="stable")
        used = np.flatnonzero(sizes)
        bounds = pairwise([0, *np.cumsum(sizes[used])])
        for text, (start, end) in zip(texts.take(used).to_pylist(), bounds, strict=True):
            yield text, _Selection(self, order[start:end])


class _Selection(Batch):
    """Copies only the columns that are asked for."""

    def __init__(self, whole: Batch, rows: Integers) -> None:
        positions = pa.array(rows)
        super().__init__(
            len(rows),
            lambda name: whole[name].take(positions),
            lambda name: whole.stored(name).take(positions),
        )
        self._whole = whole
        self._rows = rows

    def _stacked(self, names: Sequence[str]) -> Integers:
        return self._whole.matrix(names).take(self._rows, axis=1)


def large_batches(batches: Iterable[pa.RecordBatch], wanted_rows: int) -> Iterator[pa.RecordBatch]:
    """Joins small batches, since numpy's cost per call dominates Spark's default of 10,000 rows."""
    waiting: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        if 2 * batch.num_rows >= wanted_rows and not waiting:
            yield batch
        elif batch.num_rows:
            waiting.append(batch)
            rows = rows + batch.num_rows
            size = size + batch.nbytes
        if rows >= wanted_rows or size >= _BATCH_BYTES:
            yield from _joined(waiting)
            waiting = []
            rows = 0
            size = 0
    yield from _joined(waiting)


def _joined(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    return batches if len(batches) < 2 else pa.Table.from_batches(batches).combine_chunks().to_batches()
