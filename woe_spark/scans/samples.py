"""Sends rows to samples or folds by their values alone, so that any engine sends them the same way."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from woe_spark.errors import DataError

from .aggregation import Aggregation
from .batch import Batch
from .hashing import hash_words, row_hashes, seeds, stored_numbers

SAMPLE = "_woe_spark_sample"
ROW_HASH = "_woe_spark_row_hash"
TRAIN = "train"
HOLDOUT = "holdout"
OUT_OF_TIME = "out_of_time"
BUCKETS = 1_000_000
LARGE_BLOCK = 0.01


@dataclass(frozen=True)
class Split:
    """Adds each row's sample. Rows from `start` on go to the last sample, and the hash divides the rest."""

    hashed: tuple[str, ...] = ()
    held_out_buckets: int = 0
    date: str | None = None
    start: float = 0

    @property
    def samples(self) -> tuple[str, ...]:
        return (TRAIN, HOLDOUT, OUT_OF_TIME) if self.hashed and self.date else (TRAIN, HOLDOUT)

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
            hashes = row_hashes([batch.stored(name) for name in self.hashed]).view(np.int64)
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
    """Adds each row's fold, as its sample."""

    hashed: tuple[str, ...]
    count: int
    adds: ClassVar[Mapping[str, str]] = {SAMPLE: "text"}

    @property
    def samples(self) -> tuple[str, ...]:
        return tuple(map(str, range(self.count)))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.hashed

    def __call__(self, batch: Batch) -> Batch:
        # Hashed once more, so that folds owe nothing to a split on the same keys.
        hashes = hash_words(row_hashes([batch.stored(name) for name in self.hashed]), seeds(batch.size))
        folds = pa.DictionaryArray.from_arrays(hashes.view(np.int64) % self.count, self.samples)
        return batch.with_columns({SAMPLE: folds})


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
