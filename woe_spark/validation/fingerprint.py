"""A short digest of a table's rows, the same in any order, on any partitioning and on either engine."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from woe_spark.binning.target import Labelled, Target
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.batch import Batch, arrow_feature_type, levels, numbers
from woe_spark.scans.feature_types import ORDERED_TYPES
from woe_spark.scans.samples import Hashes, hash_texts, hash_words, seeds

_ODD, _HALF = np.uint64(0x9E3779B185EBCA87), np.uint64(32)


@dataclass(frozen=True)
class RowHashSum(Aggregation[int, int]):
    """It shows that data has changed, not that nobody meant to hide a change: the hash is not cryptographic.

    The split's hash goes through the digits of whole numbers, which is too slow for every column.
    """

    target: Target
    features: Sequence[str]

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *sorted(self.features)]

    def empty(self) -> int:
        return 0

    def summarise(self, batch: Batch) -> int:
        hashes = seeds(batch.size)
        for name in self.columns:
            if name == self.target.column and self.target.holds_labels:
                # A label is the same whether it was stored as a number or read as text.
                labelled = Labelled.read(batch, self.target)
                hashes ^= hash_texts(labelled.labels)[labelled.codes]
            else:
                hashes ^= _words(batch[name])
            hashes *= _ODD
            hashes ^= hashes >> _HALF
        return int(hash_words(hashes, seeds(batch.size)).sum())

    def add(self, first: int, second: int) -> int:
        return (first + second) % 2**64

    def finish(self, state: int) -> int:
        return state

    def fingerprint(self, sums: Iterable[int]) -> str:
        """Of the rows behind all these sums, and the names of the columns."""
        return hashlib.sha256(json.dumps([self.columns, sum(sums) % 2**64]).encode()).hexdigest()[:16]


def _words(column: pa.Array) -> Hashes:
    if arrow_feature_type(column.type) not in ORDERED_TYPES:
        codes, texts = levels(column)
        return hash_texts(texts)[codes]
    # Zero has two spellings and NaN has many.
    values = numbers(column) + 0.0
    values[np.isnan(values)] = np.nan
    return values.view(np.uint64)
