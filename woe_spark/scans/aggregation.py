"""The one way to sum over a table. These objects are sent to the executors, which have numpy and pyarrow."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar, cast

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from woe_spark.errors import DataError

from .batch import Batch, Floats, levels

State = TypeVar("State")
Result = TypeVar("Result")
BATCH_ROWS = 100_000


class Aggregation(ABC, Generic[State, Result]):
    """Turns a batch into a state, and adds states in any order. A state must not grow with the rows."""

    # Smaller batches are joined up to this size, where memory allows.
    batch_rows: ClassVar[int] = BATCH_ROWS

    @property
    @abstractmethod
    def columns(self) -> Sequence[str]:
        """The columns that it reads."""

    @abstractmethod
    def empty(self) -> State:
        """The state of no rows."""

    @abstractmethod
    def summarise(self, batch: Batch) -> State:
        """The state of one batch, which has at least one row."""

    def add(self, first: State, second: State) -> State:
        """Returns the state of the rows of both. By default the two are added part by part: see `added`."""
        return added(first, second)

    def update(self, state: State, batch: Batch) -> State:
        """Adds a batch to a state. Worth replacing only where the state makes summarising faster."""
        return self.add(state, self.summarise(batch))

    def finish(self, state: State) -> Result:
        """Turns the state of all rows into the result, on the driver. By default the state is the result."""
        return cast(Result, state)


class Sum(Aggregation[State, State]):
    """An aggregation whose result is its state."""


class Together(Sum[State]):
    """Several sums as one. Its state is a named tuple of theirs, which has None for a part that is None."""

    state: ClassVar[Any]

    @property
    @abstractmethod
    def parts(self) -> Sequence[Sum[Any] | None]:
        """A sum for each field of the state."""

    @property
    def columns(self) -> list[str]:
        return [name for part in self.parts if part for name in part.columns]

    def empty(self) -> State:
        return self.state._make(part and part.empty() for part in self.parts)

    def summarise(self, batch: Batch) -> State:
        return self.state._make(part and part.summarise(batch) for part in self.parts)

    def add(self, first: Any, second: Any) -> State:
        states = zip(self.parts, first, second, strict=True)
        return self.state._make(part and part.add(one, other) for part, one, other in states)


def added(first: State, second: State) -> State:
    """Adds two states of the same shape, and changes neither.

    Numbers, arrays and objects that define `+` are added with it. Tuples, lists and dataclasses are added
    part by part, and dicts key by key, a key that only one has being kept. Sets are united.
    """
    return _added(first, second)


def _added(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and not isinstance(first, Counter):
        shared = {key: _added(first[key], second[key]) for key in first.keys() & second.keys()}
        return first | second | shared
    if isinstance(first, set | frozenset):
        return first | second
    addition = getattr(type(first), "__add__", None)
    # The `+` of a tuple or a list would join the two.
    if addition in (tuple.__add__, list.__add__):
        parts = [_added(*pair) for pair in zip(first, second, strict=True)]
        return first._make(parts) if hasattr(first, "_make") else type(first)(parts)
    if addition is None and is_dataclass(first) and not isinstance(first, type):
        names = [field.name for field in fields(first)]
        return replace(first, **{name: _added(getattr(first, name), getattr(second, name)) for name in names})
    return first + second


def sum_by_key(keys: npt.NDArray[Any], values: Floats) -> tuple[npt.NDArray[Any], Floats]:
    """Returns the distinct keys in rising order, and for each the sum of its rows of `values`."""
    distinct, codes = np.unique(keys, return_inverse=True)
    return distinct, sum_by_code(codes, values, len(distinct))


def sum_by_code(codes: npt.NDArray[Any], values: Floats, size: int) -> Floats:
    """Sums the rows of `values` by their code, from 0 up to `size`. The result has a row for each code."""
    if values.ndim == 1:
        return np.bincount(codes, values, size).astype(np.float64, copy=False)
    sums = np.empty((size, values.shape[1]))
    for position, column in enumerate(values.T):
        sums[:, position] = np.bincount(codes, column, size)
    return sums


class KeyedRows(NamedTuple):
    """What some rows add to some keys. The keys are text and never null, and the values are binary."""

    keys: pa.Array
    values: pa.Array


class KeyedAggregation(Aggregation[State, Result]):
    """For sums that grow with the data: the engine brings each key's rows together, away from the driver."""

    @property
    def spread(self) -> int:
        """The most tasks that share the keys between them."""
        return 16

    @property
    def shuffles_twice(self) -> bool:
        """Whether the rows go through `rekey` on their way to `summarise_keys`."""
        return False

    @abstractmethod
    def keyed_rows(self, batch: Batch) -> KeyedRows:
        """What one batch adds to each key."""

    def rekey(self, rows: Iterator[KeyedRows]) -> Iterator[KeyedRows]:
        """Rows under new keys, from all the rows of some keys, which come sorted by key."""
        return rows

    @abstractmethod
    def summarise_keys(self, rows: Iterator[KeyedRows]) -> State:
        """The state of some keys, from all their rows, which come sorted by key."""

    def summarise(self, batch: Batch) -> State:
        return self.empty()


def keyed_sums(keys: pa.Array, sums: Floats) -> KeyedRows:
    """Keyed rows whose values are the rows of `sums`, for `sums_by_key` to add."""
    data = pa.py_buffer(np.ascontiguousarray(sums, np.float64).tobytes())
    values = pa.Array.from_buffers(pa.binary(8 * sums.shape[1]), len(sums), [None, data])
    return KeyedRows(keys, values.cast(pa.binary()))


def sums_by_key(rows: Iterable[KeyedRows], width: int) -> Iterator[tuple[pa.Array, Floats]]:
    """Each key once, with its `width` sums, from sorted `keyed_sums`."""
    keys = pa.array([], pa.string())
    sums = np.empty((0, width))
    for more in rows:
        values = more.values.cast(pa.binary(8 * width))
        flat = np.frombuffer(values.buffers()[1], np.float64, width * len(values), 8 * width * values.offset)
        # The last key may go on in the next rows, so it is held back.
        if len(keys) > 1:
            yield keys[:-1], sums[:-1]
        encoded = pa.concat_arrays([keys[-1:], more.keys.cast(pa.string())]).dictionary_encode()
        starts = np.flatnonzero(np.diff(encoded.indices.to_numpy(), prepend=-1))
        keys = encoded.dictionary
        sums = np.add.reduceat(np.concatenate([sums[-1:], flat.reshape(-1, width)]), starts)
    yield keys, sums


class Step(Protocol):
    """Adds columns to each batch on its way to the aggregations. A step that adds none drops rows."""

    @property
    def columns(self) -> Sequence[str]:
        """The columns that it reads."""

    @property
    def adds(self) -> Mapping[str, str]:
        """The feature type of each added column."""

    def __call__(self, batch: Batch) -> Batch: ...


@dataclass(frozen=True)
class Grouping:
    """Gives each value of a column its own results."""

    column: str
    limit: int = 1_000
    refusal: str = "The rows fall into too many groups."

    def check(self, groups: int) -> None:
        if groups > self.limit:
            raise DataError(self.refusal)


class Scannable(Protocol):
    """Rows, wherever they are. Each result costs one scan."""

    def aggregate(self, aggregations: Sequence[Aggregation[Any, Any]]) -> list[Any]: ...

    def result_of(self, aggregation: Aggregation[Any, Result]) -> Result: ...

    def aggregate_by(
        self, by: Grouping, aggregations: Sequence[Aggregation[Any, Any]]
    ) -> dict[str | None, list[Any]]: ...

    def derive(self, *steps: Step) -> "Scannable": ...


@dataclass(frozen=True)
class Nulls:
    """Adds a column that holds only nulls."""

    column: str
    columns: ClassVar[Sequence[str]] = ()

    @property
    def adds(self) -> dict[str, str]:
        return {self.column: "text"}

    def __call__(self, batch: Batch) -> Batch:
        return batch.with_columns({self.column: pa.nulls(batch.size, pa.string())})


@dataclass(frozen=True)
class Where:
    """Keeps the rows in which a column's canonical text is one of `values`."""

    column: str
    values: tuple[str, ...]
    adds: ClassVar[Mapping[str, str]] = {}

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def __call__(self, batch: Batch) -> Batch:
        codes, texts = levels(batch[self.column])
        return batch.only(np.array([text in self.values for text in texts.to_pylist()])[codes])
