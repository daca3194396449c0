"""Some rows of a table as aggregations see them, and Arrow columns as the numbers and levels they count."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError

from .feature_types import EXACT_INTEGERS, MICROS_PER_DAY, TIME_TYPES, FeatureType, time_text, value_text

Floats = npt.NDArray[np.float64]
Integers = npt.NDArray[np.int64]
Flags = npt.NDArray[np.bool_]


_Value = TypeVar("_Value")
_Columns = Callable[[str], pa.Array]
MAX_CELL_LENGTH = 1_000_000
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


def arrow_feature_type(arrow_type: pa.DataType) -> FeatureType | None:
    """The feature type of an Arrow column, or None for one that cannot be a feature."""
    types = pa.types
    if types.is_dictionary(arrow_type):
        return arrow_feature_type(arrow_type.value_type)
    if types.is_integer(arrow_type) or types.is_floating(arrow_type) or types.is_decimal(arrow_type):
        return "number"
    if types.is_string(arrow_type) or types.is_large_string(arrow_type):
        return "text"
    if types.is_date(arrow_type):
        return "date"
    if types.is_timestamp(arrow_type):
        return "timestamp"
    return "boolean" if types.is_boolean(arrow_type) else None


def is_float32(arrow_type: pa.DataType) -> bool:
    return bool(getattr(arrow_type, "value_type", arrow_type) == pa.float32())


def is_bytes(arrow_type: pa.DataType) -> bool:
    values = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    return str(values).partition("[")[0] in ("binary", "large_binary", "binary_view", "fixed_size_binary")


def is_empty(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether every value is null or NaN, in which case the type means nothing."""
    if pa.types.is_floating(column.type):
        return bool(np.isnan(column.to_numpy(zero_copy_only=False)).all())
    return bool(column.null_count == len(column))


def numbers(column: pa.Array) -> Floats:
    """An ordered column as the very doubles that Spark compares, with NaN for missing."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if arrow_feature_type(column.type) in TIME_TYPES:
        zone = getattr(column.type, "tz", None)
        micros = column.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
        return numbers(micros) / MICROS_PER_DAY
    if pa.types.is_decimal(column.type):
        return _decimals(column)
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _decimals(column: pa.Array) -> Floats:
    """Rounds correctly, as Spark does. Arrow's own cast can be one bit off."""
    precision = column.type.precision
    scale = column.type.scale
    if precision > 18 or scale < 0 or not pa.types.is_decimal128(column.type):
        return numbers(column.cast(pa.string()))
    unscaled = numbers(column.view(pa.decimal128(precision, 0)).cast(pa.int64()))
    if (np.abs(unscaled) >= EXACT_INTEGERS).any():
        return numbers(column.cast(pa.string()))
    return unscaled / 10.0**scale


def levels(column: pa.Array) -> tuple[Integers, pa.Array]:
    """A code for each row, and the canonical text of each code. The last text is null, for missing."""
    encoded = column if pa.types.is_dictionary(column.type) else pc.dictionary_encode(column)
    distinct = encoded.dictionary
    feature_type = arrow_feature_type(distinct.type)
    if feature_type in TIME_TYPES:
        texts = pa.array([time_text(day) for day in numbers(distinct)], pa.string())
    elif pa.types.is_floating(distinct.type) or getattr(distinct.type, "scale", 0):
        texts = pa.array([value_text(value) for value in numbers(distinct).tolist()], pa.string())
    else:
        texts = distinct.cast(pa.string())
    codes = encoded.indices.cast(pa.int64()).fill_null(len(distinct)).to_numpy()
    return codes, pa.concat_arrays([texts, pa.nulls(1, pa.string())])


def too_long(where: str) -> DataError:
    return DataError(
        f"{where} has a cell of more than {MAX_CELL_LENGTH:,} characters, which is the limit. Shorten it; "
        "in a text file, look for a quote that is never closed."
    )


def require_short(column: pa.Array, name: str) -> None:
    """Refuses a text that is too long to be a level."""
    if arrow_feature_type(column.type) != "text" or column.nbytes <= MAX_CELL_LENGTH:
        return
    texts = getattr(column, "dictionary", column)
    # Bytes are much quicker to count than characters, and never fewer.
    lengths = (pc.binary_length, pc.utf8_length)
    if all((pc.max(length(texts)).as_py() or 0) > MAX_CELL_LENGTH for length in lengths):
        raise too_long(f"Column {name!r}")
