"""Brings a hashed share of the rows to the driver. The caller bounds their number by choosing the share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .aggregation import Aggregation
from .batch import Batch
from .samples import BUCKETS, hash_words, row_hashes

# A few columns spread the hashes well enough, and hashing them all would take longer than reading them.
_HASHED_COLUMNS = 4


@dataclass(frozen=True)
class RowSample(Aggregation[list[pa.Table], pa.Table]):
    """Collects some columns of about `share` of the rows."""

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
