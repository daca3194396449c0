"""Tallies by key on their way through a shuffle, where each has to bring its layout along."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.scans.aggregation import KeyedRows, keyed_sums, sums_by_key
from woe_spark.scans.arrays import Floats

from .grid import run_starts
from .layouts import Layout

# JSON never holds this byte.
_END_OF_LAYOUT = b"\0"


def keyed_tallies(keys: pa.Array, tallies: Floats, layout: Layout) -> KeyedRows:
    rows = keyed_sums(keys, tallies)
    if type(layout) is Layout:
        return rows
    described = json.dumps(asdict(layout)).encode()
    return KeyedRows(keys, pc.binary_join_element_wise(described, rows.values, _END_OF_LAYOUT))


def tallies_by_key(rows: Iterable[KeyedRows], blank: Layout) -> Iterator[tuple[pa.Array, Floats, Layout]]:
    """Each key once, with its tally and the layout of that, from sorted `keyed_tallies`."""
    if type(blank) is Layout:
        yield from ((*some, blank) for some in sums_by_key(rows, blank.width))
        return
    for keys, values in _whole_keys(rows):
        tallies, layout = _in_one_layout(values, blank)
        codes = keys.dictionary_encode()
        yield codes.dictionary, np.add.reduceat(tallies, run_starts(codes.indices.to_numpy())), layout


def _whole_keys(rows: Iterable[KeyedRows]) -> Iterator[KeyedRows]:
    """The same rows, in stretches that divide no key."""
    keys, values = pa.array([], pa.string()), pa.array([], pa.large_binary())
    for more in rows:
        if last := pc.index(keys, more.keys[0].as_py()).as_py() if len(keys) else 0:
            last = len(keys) if last < 0 else last
            yield KeyedRows(keys[:last], values[:last])
            keys, values = keys[last:], values[last:]
        keys = pa.concat_arrays([keys, more.keys.cast(keys.type)])
        values = pa.concat_arrays([values, more.values.cast(values.type)])
    yield KeyedRows(keys, values)


def _in_one_layout(values: pa.Array, blank: Layout) -> tuple[Floats, Layout]:
    parts = pc.split_pattern(values, _END_OF_LAYOUT, max_splits=1)
    described = pc.list_element(parts, 0).dictionary_encode()
    layouts = [_read(text, blank) for text in described.dictionary.to_pylist()]
    joined = reduce(type(blank).joined, layouts, blank)
    codes = described.indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    sums, tallies = pc.list_element(parts, 1).take(order), np.empty((len(codes), joined.width))
    for layout, (start, end) in zip(layouts, pairwise([*run_starts(codes[order]), len(codes)]), strict=True):
        own = sums[start:end].cast(pa.binary(8 * layout.width))
        flat = np.frombuffer(
            own.buffers()[1], np.float64, layout.width * len(own), own.type.byte_width * own.offset
        )
        tallies[order[start:end]] = layout.convert(flat.reshape(len(own), -1), joined)
    return tallies, joined


def _read(text: bytes, blank: Layout) -> Layout:
    fields: dict[str, Any] = json.loads(text)
    fields |= {name: tuple(one) for name, one in fields.items() if isinstance(one, list)}
    return type(blank)(**fields)
