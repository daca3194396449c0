"""Applies the rules to Arrow columns in this process."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.deploy.columns import require_readable
from woe_spark.deploy.rules import Banding, Lookup, NthReason, Ranking, Rules, Total
from woe_spark.errors import DataError
from woe_spark.scans.arrays import Integers
from woe_spark.scans.arrow_columns import arrow_feature_type, is_empty
from woe_spark.scorecard.terms import Binned, Term, empty_bin_message
from woe_spark.values.columns import trimmed_levels

from .zones import require_fitted_zone

Columns = Mapping[str, pa.Array | pa.ChunkedArray]
# From a feature's name and some levels to the `level` and `woe` of those that are stored.
FindLevels = Callable[[str, pa.Array], pa.Table]


def apply_rules(rules: Rules, columns: Columns, find_levels: FindLevels | None = None) -> dict[str, pa.Array]:
    """The added columns. `find_levels` is needed only by a model with stored levels."""
    arrays = readable_columns(rules.features, columns)
    added = outputs_of_bins(rules, find_bins(rules.features, arrays))
    for name, output in rules.outputs.items():
        if isinstance(output, Lookup) and output.stored:
            assert find_levels is not None
            feature = rules.features[output.term.axes[0].feature]
            codes, texts = trimmed_levels(arrays[feature.name], feature.bins.reading, feature.name)
            found = find_levels(output.term.name, texts)
            stored = found[output.stored].take(pc.index_in(texts, found["level"].combine_chunks()))
            added[name] = pc.coalesce(stored.combine_chunks().take(codes), added[name])
    return added


def readable_columns(features: Sequence[Binned], columns: Columns) -> dict[str, pa.Array]:
    """Each feature's column in one piece, or an error that lists those that are absent or of a wrong type."""
    arrays, types = {}, dict.fromkeys(columns, "")
    for feature in (one for one in features if one.name in columns):
        array = columns[feature.name]
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        kind = arrow_feature_type(array.type)
        arrays[feature.name] = array
        types[feature.name] = "empty" if is_empty(array) else kind or "an unsupported type"
    require_readable(features, types)
    for feature in features:
        require_fitted_zone(feature, arrays[feature.name])
    return arrays


def find_bins(features: Iterable[Binned], arrays: Mapping[str, pa.Array]) -> list[Integers]:
    return [feature.bins.assign(arrays[feature.name], feature.name) for feature in features]


def outputs_of_bins(rules: Rules, bins: Sequence[Integers]) -> dict[str, pa.Array]:
    """The added columns, from each feature's bin per row."""

    @cache
    def cells(term: Term) -> Integers:
        return term.cells(bins)

    added: dict[str, pa.Array] = {}
    largest = _largest(_keys(rules.ranking, cells), rules.ranks, len(bins[0])) if rules.ranks else []
    for name, output in rules.outputs.items():
        if isinstance(output, NthReason):
            added[name] = _texts(output.values, largest[output.rank] % rules.ranking.modulus)
        elif isinstance(output, Banding):
            added[name] = _texts(output.values, np.searchsorted(output.cuts, added[output.total], "right"))
        elif isinstance(output, Total):
            total = np.full(len(bins[0]), output.start)
            for part in output.parts:
                total = total + _numbers(part, cells(part.term))
            with np.errstate(over="ignore"):
                added[name] = pa.array(1 / (1 + np.exp(-total)) if output.link == "logistic" else total)
        elif output.type is str:
            added[name] = _texts(output.values, cells(output.term))
        else:
            added[name] = pa.array(_numbers(output, cells(output.term)))
    return added


def _numbers(lookup: Lookup, cells: Integers) -> Any:
    if None in lookup.values and np.take([value is None for value in lookup.values], cells).any():
        raise DataError(empty_bin_message(lookup.term.name))
    known = [0 if value is None else value for value in lookup.values]
    return np.array(known, np.int64 if lookup.type is int else np.float64).take(cells)


def _texts(texts: Sequence[Any], positions: Any) -> pa.Array:
    return pa.array(texts, pa.string()).take(positions)


def _keys(ranking: Ranking, cells: Callable[[Term], Integers]) -> Iterator[Integers]:
    def whole(lookup: Lookup) -> Integers:
        return np.array(lookup.values, np.int64).take(cells(lookup.term))

    yield from map(whole, ranking.keys)
    for reason in ranking.shared:
        yield sum(map(whole, reason.sizes)) + reduce(np.maximum, map(whole, reason.leads))


def _largest(keys: Iterable[Integers], count: int, rows: int) -> list[Integers]:
    """Each row's `count` largest keys, in order."""
    largest = [np.zeros(rows, np.int64) for _ in range(count)]
    for key in keys:
        for rank, held in enumerate(largest):
            largest[rank], key = np.maximum(held, key), np.minimum(held, key)
    return largest
