"""Sends rows to samples or folds by their values alone, so that any engine sends them the same way.

The hash is Spark's `xxhash64`, on whole columns. The xxhash package hashes one value per call, and executors
have only numpy and pyarrow.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError

from .aggregation import Aggregation
from .batch import Batch, Floats, arrow_feature_type, numbers
from .feature_types import EXACT_INTEGERS

SAMPLE = "_woe_spark_sample"
FOLD = "_woe_spark_fold"
ROW_HASH = "_woe_spark_row_hash"
TRAIN = "train"
HOLDOUT = "holdout"
OUT_OF_TIME = "out_of_time"
# The training rows, each scored by a card that never saw it.
OUT_OF_FOLD = "out_of_fold"
BUCKETS = 1_000_000
LARGE_BLOCK = 0.01
# A few columns spread a sample's hashes well enough, and hashing all would take longer than reading them.
_HASHED_COLUMNS = 4

Hashes = npt.NDArray[np.uint64]

_SEED = 42
_PRIMES = (0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5)
_P1, _P2, _P3, _P4, _P5 = map(np.uint64, _PRIMES)
_LANE_STARTS = [(_SEED + more) % 2**64 for more in (_PRIMES[0] + _PRIMES[1], _PRIMES[1], 0, -_PRIMES[0])]


@dataclass(frozen=True)
class Split:
    """Adds each row's sample. Rows from `start` on go to the last sample, and the hash divides the rest."""

    hashed: tuple[str, ...] = ()
    held_out_buckets: int = 0
    date: str | None = None
    start: float = 0
    seed: int | None = None

    @property
    def samples(self) -> tuple[str, ...]:
        if self.hashed and self.date:
            return TRAIN, HOLDOUT, OUT_OF_TIME
        return (TRAIN, HOLDOUT) if self.date or self.held_out_buckets else (TRAIN,)

    @property
    def columns(self) -> list[str]:
        return [*self.hashed, *([] if self.date is None else [self.date])]

    @property
    def adds(self) -> dict[str, str]:
        return {SAMPLE: "text"} | ({ROW_HASH: "number"} if self.hashed else {})

    @property
    def undated(self) -> str:
        return f"A row has no {self.date!r} to split by. Leave such rows out with input.filter."

    def __call__(self, batch: Batch) -> Batch:
        sample = np.zeros(batch.size, np.int8)
        added = {}
        if self.hashed:
            hashes = row_hashes([batch.stored(name) for name in self.hashed], self.seed).view(np.int64)
            sample[hashes % BUCKETS < self.held_out_buckets] = 1
            added[ROW_HASH] = pa.array(hashes)
        if self.date is not None:
            dates = stored_numbers(batch[self.date])
            if np.isnan(dates).any():
                raise DataError(self.undated)
            sample[dates >= self.start] = len(self.samples) - 1
        return batch.with_columns(added | {SAMPLE: pa.DictionaryArray.from_arrays(sample, self.samples)})


@dataclass(frozen=True)
class Folds:
    """Adds each row's fold, from "1" up, as its sample or in another column."""

    hashed: tuple[str, ...]
    count: int
    seed: int | None = None
    column: str = SAMPLE

    @property
    def adds(self) -> Mapping[str, str]:
        return {self.column: "text"}

    @property
    def samples(self) -> tuple[str, ...]:
        return tuple(map(str, range(1, self.count + 1)))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.hashed

    def __call__(self, batch: Batch) -> Batch:
        hashes = row_hashes([batch.stored(name) for name in self.hashed], self.seed)
        # Hashed once more, so that folds owe nothing to a split on the same keys.
        hashes = hash_words(hashes, seeds(batch.size))
        folds = pa.DictionaryArray.from_arrays(hashes.view(np.int64) % self.count, self.samples)
        return batch.with_columns({self.column: folds})


@dataclass(frozen=True)
class AlsoInFolds:
    """Repeats each training row with its fold as its sample, so that one scan counts it in both.

    The folds' counts would add up to the training rows', but not exactly for a feature with very many levels.
    """

    adds: ClassVar[Mapping[str, str]] = {SAMPLE: "text"}
    columns: ClassVar[Sequence[str]] = (SAMPLE, FOLD)

    def __call__(self, batch: Batch) -> Batch:
        samples = batch[SAMPLE].cast(pa.string())
        train = np.flatnonzero(pc.equal(samples, TRAIN).to_numpy(zero_copy_only=False))
        names = pa.concat_arrays([samples, batch[FOLD].take(train).cast(pa.string())])
        return batch.take(np.append(np.arange(batch.size), train)).with_columns({SAMPLE: names})


@dataclass(frozen=True)
class FrequentHashes(Aggregation[Counter[int], Counter[int]]):
    """Finds the blocks of rows that share a hash, by Misra and Gries's method.

    Each count falls short by at most 1 / _KEPT of the rows. With `only`, it counts those hashes exactly.
    """

    only: tuple[int, ...] | None = None
    # The rows of the table in which `only` were found.
    rows: int = 0
    _KEPT: ClassVar[int] = 1_000

    @property
    def columns(self) -> list[str]:
        return [ROW_HASH]

    @classmethod
    def of_large_blocks(cls, found: Counter[int], rows: int) -> "FrequentHashes":
        """The exact count of each hash in `found` that may hold over LARGE_BLOCK of the rows."""
        return cls(
            tuple(one for one, size in found.items() if size + rows / cls._KEPT > LARGE_BLOCK * rows), rows
        )

    def empty(self) -> Counter[int]:
        return Counter()

    def summarise(self, batch: Batch) -> Counter[int]:
        hashes = batch[ROW_HASH].to_numpy()
        hashes = hashes if self.only is None else hashes[np.isin(hashes, self.only)]
        values, sizes = np.unique(hashes, return_counts=True)
        if len(sizes) > self._KEPT:
            sizes -= np.partition(sizes, -self._KEPT)[-self._KEPT]
        return Counter(dict(zip(values[sizes > 0].tolist(), sizes[sizes > 0].tolist(), strict=True)))

    def add(self, first: Counter[int], second: Counter[int]) -> Counter[int]:
        both = first + second
        floor = both.most_common(self._KEPT)[-1][1] if len(both) > self._KEPT else 0
        return both - Counter(dict.fromkeys(both, floor))

    def finish(self, state: Counter[int]) -> Counter[int]:
        return state


def row_hashes(columns: Sequence[pa.Array], seed: int | None = None) -> Hashes:
    """A hash of each row's values that ignores the width of their types. No release may change it."""
    hashes = seeds(len(columns[0]))
    for column in columns:
        hashes = hash_words(_value_hashes(column), hashes)
    return hashes if seed is None else hash_words(np.full(len(hashes), seed, np.uint64), hashes)


def seeds(size: int) -> Hashes:
    return np.full(size, _SEED, np.uint64)


def _value_hashes(column: pa.Array) -> Hashes:
    """Whole numbers go by their digits, as long ids differ by less than a double can tell."""
    if pa.types.is_dictionary(column.type):
        distinct = np.append(_value_hashes(column.dictionary), seeds(1))
        return distinct[column.indices.cast(pa.int64()).fill_null(len(column.dictionary)).to_numpy()]
    is_whole = pa.types.is_integer(column.type) or getattr(column.type, "scale", None) == 0
    if is_whole or arrow_feature_type(column.type) in ("text", "boolean"):
        return hash_texts(column.cast(pa.large_string()))
    values = stored_numbers(column) + 0.0
    hashes = np.where(np.isnan(values), seeds(1), hash_words(values.view(np.uint64), seeds(len(values))))
    whole = (np.abs(values) < EXACT_INTEGERS) & (values == np.floor(values))
    hashes[whole] = hash_texts(pa.array(values[whole].astype(np.int64)).cast(pa.large_string()))
    return hashes


def stored_numbers(column: pa.Array) -> Floats:
    """Returns a column as Spark casts it to doubles, where a float widens exactly."""
    return numbers(column.cast(pa.float64()) if pa.types.is_floating(column.type) else column)


def hash_words(words: npt.NDArray[np.unsignedinteger], seed: Hashes) -> Hashes:
    """Hashes values of 8 bytes, or of 4."""
    absorb = _absorb_8 if words.itemsize == 8 else _absorb_4
    return _avalanche(absorb(seed + _P5 + np.uint64(words.itemsize), words.astype(np.uint64, copy=False)))


def hash_texts(texts: pa.Array) -> Hashes:
    """Hashes the UTF-8 bytes of texts. A null leaves the seed as it is."""
    if not len(texts):
        return seeds(0)
    _, offsets, data = texts.cast(pa.large_string()).buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.cast(pa.large_string()).offset)
    content = b"" if data is None else data[bounds[0] : bounds[-1]].to_pybytes()
    # The eight bytes that start at each position.
    words: Hashes = np.ndarray(len(content) + 1, "<u8", content + bytes(8), strides=(1,))
    at = bounds[:-1] - bounds[0]
    ends = bounds[1:] - bounds[0]
    lengths = ends - at
    hashes = seeds(len(texts)) + _P5

    long = np.flatnonzero(lengths >= 32)
    lanes = np.tile(np.array(_LANE_STARTS, np.uint64)[:, None], len(long))
    active = np.arange(len(long))
    while len(active):
        rows = long[active]
        lanes[:, active] = _round(lanes[:, active], words[at[rows] + 8 * np.arange(4)[:, None]])
        at[rows] += 32
        active = active[ends[rows] - at[rows] >= 32]
    merged = _rotate(lanes[0], 1) + _rotate(lanes[1], 7) + _rotate(lanes[2], 12) + _rotate(lanes[3], 18)
    for lane in lanes:
        merged = (merged ^ _round(np.zeros_like(lane), lane)) * _P1 + _P4
    hashes[long] = merged

    hashes += lengths.astype(np.uint64)
    for size, absorb in ((8, _absorb_8), (4, _absorb_4), (1, _absorb_1)):
        while len(rows := np.flatnonzero(ends - at >= size)):
            hashes[rows] = absorb(hashes[rows], words[at[rows]] & np.uint64(256**size - 1))
            at[rows] += size
    return np.where(texts.is_valid().to_numpy(zero_copy_only=False), _avalanche(hashes), seeds(1))


def _rotate(values: Hashes, bits: int) -> Hashes:
    return (values << np.uint64(bits)) | (values >> np.uint64(64 - bits))


def _round(lane: Hashes, word: Hashes) -> Hashes:
    return _rotate(lane + word * _P2, 31) * _P1


def _absorb_8(hashes: Hashes, word: Hashes) -> Hashes:
    return _rotate(hashes ^ (_rotate(word * _P2, 31) * _P1), 27) * _P1 + _P4


def _absorb_4(hashes: Hashes, word: Hashes) -> Hashes:
    return _rotate(hashes ^ (word * _P1), 23) * _P2 + _P3


def _absorb_1(hashes: Hashes, byte: Hashes) -> Hashes:
    return _rotate(hashes ^ (byte * _P5), 11) * _P1


def _avalanche(hashes: Hashes) -> Hashes:
    hashes = (hashes ^ (hashes >> np.uint64(33))) * _P2
    hashes = (hashes ^ (hashes >> np.uint64(29))) * _P3
    return hashes ^ (hashes >> np.uint64(32))


@dataclass(frozen=True)
class RowSample(Aggregation[list[pa.Table], pa.Table]):
    """Brings some columns of about `share` of the rows to the driver. The caller bounds their number."""

    kept: Sequence[str]
    share: float

    @property
    def columns(self) -> Sequence[str]:
        return self.kept

    def empty(self) -> list[pa.Table]:
        return []

    def summarise(self, batch: Batch) -> list[pa.Table]:
        if self.share < 1:
            values = row_hashes([batch[name] for name in self.kept[:_HASHED_COLUMNS]])
            # With its position in the hash, a row is not taken or left together with all its copies.
            hashes = hash_words(np.arange(batch.size, dtype=np.uint64), values)
            batch = batch.only(hashes % np.uint64(BUCKETS) < self.share * BUCKETS)
        return [pa.table({name: _decoded(batch[name]) for name in self.kept})]

    def add(self, first: list[pa.Table], second: list[pa.Table]) -> list[pa.Table]:
        return first + second

    def finish(self, state: list[pa.Table]) -> pa.Table:
        return pa.concat_tables(state, promote_options="permissive")


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
