"""Applies the rules to Arrow columns with numpy. It runs on the executors too."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.bins import Binned
from woe_spark.binning.derived import raw_inputs, with_derived_values
from woe_spark.errors import DataError, SettingsError
from woe_spark.locations import filesystem
from woe_spark.scans.batch import Integers, arrow_feature_type, is_empty
from woe_spark.scans.feature_types import TIME_TYPES
from woe_spark.scorecard.terms import Term, empty_bin_message
from woe_spark.values.columns import holds_text, trimmed_levels
from woe_spark.values.reading import is_utc, require_utc, require_zone_in_text

from .columns import require_readable
from .rules import Banding, Lookup, NthReason, Ranking, Rules, Total

# The `level` and `woe` of each feature that has stored levels.
StoredLevels = Mapping[str, pa.Table]


def outputs_of_values(
    rules: Rules, values: Mapping[str, pa.Array], levels: StoredLevels
) -> dict[str, pa.Array]:
    """Returns the added columns, from the features' `raw_inputs`, whose types have been checked."""
    values = with_derived_values(rules.features, values)
    added = outputs_of_bins(rules, find_bins(rules.features, values))
    for name, output in rules.outputs.items():
        if isinstance(output, Lookup) and output.stored:
            feature = rules.features[output.term.axes[0].feature]
            stored = _stored(feature, values[feature.name], levels[feature.name], output.stored)
            added[name] = pc.coalesce(stored, added[name])
    return added


def stored_levels(levels: Mapping[str, Any]) -> StoredLevels:
    """Brings each feature's stored levels into memory."""
    tables = {}
    for name, source in levels.items():
        if isinstance(source, str):
            import pyarrow.dataset as ds

            fs, path = filesystem(source)
            tables[name] = ds.dataset(path, filesystem=fs, format="parquet").to_table(["level", "woe"])
        elif isinstance(source, pa.Table):
            tables[name] = source
        else:
            raise SettingsError(f"The levels of {name!r} are in Spark. Save and load the model first.")
    return tables


def _stored(feature: Binned, values: pa.Array, levels: pa.Table, column: str) -> pa.Array:
    """Returns each row's entry in a column of the stored levels, or null where its level is not there."""
    codes, texts = trimmed_levels(values, feature.bins.reading, feature.name)
    # The rows' few levels are hashed, rather than the table's many.
    found = levels.filter(pc.is_in(levels["level"], texts.drop_null()))
    positions = pc.index_in(texts, found["level"].combine_chunks())
    return found[column].combine_chunks().take(positions).take(codes)


def readable_columns(
    features: Sequence[Binned], columns: Mapping[str, pa.Array | pa.ChunkedArray]
) -> dict[str, pa.Array]:
    """Each raw input in one piece, or an error that lists those that are absent or of a wrong type."""
    features = raw_inputs(features)
    arrays = {}
    types = dict.fromkeys(columns, "")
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
    def entries(term: Term) -> Integers:
        return term.entries(bins)

    added: dict[str, pa.Array] = {}
    largest = _largest(_keys(rules.ranking, entries), rules.ranks, len(bins[0])) if rules.ranks else []
    for name, output in rules.outputs.items():
        if isinstance(output, NthReason):
            added[name] = _texts(output.values, largest[output.rank] % rules.ranking.modulus)
        elif isinstance(output, Banding):
            added[name] = _texts(output.values, np.searchsorted(output.cuts, added[output.total], "right"))
        elif isinstance(output, Total):
            added[name] = _total(output, entries, len(bins[0]))
        elif output.type is str:
            added[name] = _texts(output.values, entries(output.term))
        else:
            added[name] = pa.array(_numbers(output, entries(output.term)))
    return added


def _total(output: Total, entries: Callable[[Term], Integers], rows: int) -> pa.Array:
    total = np.full(rows, output.start)
    for part in output.parts:
        total = total + _numbers(part, entries(part.term))
    if output.bounds:
        total = total.clip(*output.bounds)
    with np.errstate(over="ignore"):
        return pa.array(1 / (1 + np.exp(-total)) if output.link == "logistic" else total)


def _numbers(lookup: Lookup, entries: Integers) -> Any:
    if None in lookup.values and np.take([value is None for value in lookup.values], entries).any():
        raise DataError(empty_bin_message(lookup.term.name))
    known = [0 if value is None else value for value in lookup.values]
    return np.array(known, np.int64 if lookup.type is int else np.float64).take(entries)


def _texts(texts: Sequence[Any], positions: Any) -> pa.Array:
    return pa.array(texts, pa.string()).take(positions)


def _keys(ranking: Ranking, entries: Callable[[Term], Integers]) -> Iterator[Integers]:
    def whole(lookup: Lookup) -> Integers:
        return np.array(lookup.values, np.int64).take(entries(lookup.term))

    yield from map(whole, ranking.keys)
    for reason in ranking.shared:
        yield sum(map(whole, reason.sizes)) + reduce(np.maximum, map(whole, reason.leads))


def _largest(keys: Iterable[Integers], count: int, rows: int) -> list[Integers]:
    """Each row's `count` largest keys, in order."""
    largest = [np.zeros(rows, np.int64) for _ in range(count)]
    for key in keys:
        for rank, held in enumerate(largest):
            largest[rank] = np.maximum(held, key)
            key = np.minimum(held, key)
    return largest


def zone_of(column_type: pa.DataType) -> str | None:
    return getattr(getattr(column_type, "value_type", column_type), "tz", None)


def local_zone(column_type: pa.DataType) -> str:
    """Returns the time zone that a column in memory is likely to be in.

    That is its own, or else the Spark session's, in which `toPandas` leaves times, or else the machine's.
    """
    own = zone_of(column_type)
    if own and not is_utc(own):
        return own
    spark = "pyspark.sql" in sys.modules and sys.modules["pyspark.sql"].SparkSession.getActiveSession()
    if spark:
        return str(spark.conf.get("spark.sql.session.timeZone"))
    return own or (time.tzname[-1] if time.timezone or time.daylight else "UTC")


def require_fitted_zone(feature: Binned, column: pa.Array) -> None:
    """Fails where the column's times would be binned in another zone than training's were."""
    if feature.bins.type not in TIME_TYPES or is_empty(column):
        return
    fitted = feature.bins.reading
    if arrow_feature_type(column.type) != "text":
        if bool(zone_of(column.type)) != fitted.zoned:
            require_utc(feature.name, fitted, local_zone(column.type))
    elif feature.bins.type == "timestamp":
        require_zone_in_text(feature.name, fitted, local_zone(column.type), partial(holds_text, column))
