"""Puts any number of distinct scores in order, one range at a time. Runs on executors.

Each batch sends every range its rows in that range, with the sums of its safer rows and of all its rows.
A range therefore knows where it stands in the whole without waiting for any other.
"""

import pickle
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from woe_spark.scans.aggregation import KeyedRows
from woe_spark.scans.arrays import Floats, Integers

ROWS_PER_RANGE = 500_000
MAX_RANGES = 1_024


class ScoreRange(NamedTuple):
    """Distinct entries, safest first, each a column of `keys` and of `sums`. The first key is the safety."""

    keys: Floats
    sums: Floats
    # The sums over all safer ranges, and over the whole table.
    safer: Floats
    total: Floats

    @classmethod
    def joined(cls, parts: list["ScoreRange"]) -> "ScoreRange":
        keys, sums, safer, total = zip(*parts, strict=True)
        return cls(*_merged(np.hstack(keys), np.hstack(sums)), np.sum(safer, axis=0), np.sum(total, axis=0))

    @property
    def running(self) -> Floats:
        """The sums over all entries up to each one."""
        return self.safer[:, None] + np.cumsum(self.sums, axis=1)


def send_to_ranges(edges: Floats, keys: Floats, sums: Floats) -> KeyedRows:
    """One keyed row for each range between the rising `edges`."""
    keys, sums = _merged(keys, sums)
    bounds = [0, *np.searchsorted(-keys[0], -edges[::-1], "right").tolist(), keys.shape[1]]
    safer, total, parts = np.zeros(len(sums)), sums.sum(axis=1), []
    for start, end in pairwise(bounds):
        parts.append(pickle.dumps(ScoreRange(keys[:, start:end], sums[:, start:end], safer, total)))
        safer = safer + sums[:, start:end].sum(axis=1)
    return KeyedRows(pa.array(map(str, range(len(parts))), pa.string()), pa.array(parts, pa.binary()))


def received_ranges(rows: Iterable[KeyedRows]) -> Iterator[ScoreRange]:
    """Each range whole. Its parts are joined as they come, so memory follows its distinct entries."""
    pairs = (pair for some in rows for pair in zip(some.keys.to_pylist(), some.values, strict=True))
    for _, values in groupby(pairs, itemgetter(0)):
        parts: list[ScoreRange] = []
        waiting = 0
        for _, value in values:
            parts.append(pickle.loads(value.as_buffer()))
            waiting += parts[-1].keys.shape[1]
            if waiting > ROWS_PER_RANGE + parts[0].keys.shape[1] * 2:
                parts, waiting = [ScoreRange.joined(parts)], 0
        yield ScoreRange.joined(parts)


def first_of_each(keys: Floats) -> Integers:
    """Where each run of equal columns starts."""
    differs = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
    return np.flatnonzero(np.append(True, differs)[: keys.shape[1]])


def _merged(keys: Floats, sums: Floats) -> tuple[Floats, Floats]:
    order = np.argsort(-keys[0]) if len(keys) == 1 else np.lexsort(-keys[::-1])
    starts = first_of_each(keys[:, order])
    return keys[:, order[starts]], np.add.reduceat(sums[:, order], starts, axis=1)
