"""`counts.parquet`, format version 3: the features' counts as one long table, and the rest as metadata.

A row is a histogram cell (`low` is set), a level (`level` is set), the tail of infrequent levels
(`tail_levels` is positive) or otherwise the missing values.

Version 2 kept the values of ids, and of the settings only the sign and which features had special values.
Version 1 also lacks each feature's `reading`, and is for two classes in single rows only.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tomli_w

from woe_spark.binning.counts import Counts, FeatureCounts
from woe_spark.binning.histogram import EXACT, Histogram, run_starts
from woe_spark.binning.kinds import KINDS, Kind
from woe_spark.binning.kinds.kind import ROWS
from woe_spark.binning.target import RowCounts, Target
from woe_spark.features.definitions import History
from woe_spark.scans.batch import Floats, numbers
from woe_spark.settings import FitSettings

from .files import header, refusing_damage, require_format
from .migration import unrecorded_reading
from .model_file import Entry, ReadingEntry

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

VERSION = 3
_KEY = b"woe_spark"
# Small, so that the editor can read one feature without the rest.
_GROUP_ROWS = 65_536
_FORMAT_1_TARGET = ("column", "event", "non_event", "weight")

_KEY_COLUMNS = {
    "feature": pa.int32(),
    "resolution": pa.int32(),
    "low": pa.float64(),
    "high": pa.float64(),
    "level": pa.string(),
}


class _HistoryEntry(Entry):
    history: tuple[History, ...] = ()


def counts_to_bytes(counts: Counts) -> bytes:
    parts = [_as_rows(index, feature) for index, feature in enumerate(counts.features)]
    table = pa.concat_tables(parts).combine_chunks()
    names = pa.array([feature.name for feature in counts.features]).take(table["feature"])
    notes = header("counts", VERSION) | {
        "target": {
            name: value
            for name, value in asdict(counts.target).items()
            if name in _FORMAT_1_TARGET or value != getattr(Target, name)
        },
        "rows": asdict(counts.rows),
        **counts.totals.written_totals(in_counts=True),
        "squared_weights": counts.totals.squares,
        "features": [_described(feature) for feature in counts.features],
        "unsupported": counts.unsupported,
        "ids": counts.ids,
        "dates": counts.dates,
        # Unlike JSON, TOML keeps dates and infinities what they are.
        "settings": tomli_w.dumps(counts.settings),
        **_HistoryEntry(history=counts.history).written(),
    }
    sink = pa.BufferOutputStream()
    table = table.set_column(0, "feature", names).replace_schema_metadata({_KEY: json.dumps(notes)})
    # The cells' edges seldom repeat within a group, so a dictionary would only make them larger.
    repeating = [name for name in table.column_names if name not in ("low", "high")]
    pq.write_table(
        table, sink, _GROUP_ROWS, use_dictionary=repeating, compression="zstd", write_page_checksum=True
    )
    return sink.getvalue().to_pybytes()


def counts_from_bytes(data: bytes, source: str) -> Counts:
    with refusing_damage(source):
        file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        counts = blank_counts(file, source)
        return replace(counts, features=filled(counts.features, file.read(), counts.rows.used))


def blank_counts(file: pq.ParquetFile, source: str) -> Counts:
    """Reads the metadata, which has everything but the features' own counts."""
    notes = json.loads((file.schema_arrow.metadata or {}).get(_KEY, "{}"))
    require_format(notes, {"counts": VERSION}, source)
    rows = RowCounts(**notes["rows"])
    labels = {name: tuple(notes["target"][name]) for name in ("event", "non_event")}
    target = Target(**notes["target"] | labels)
    totals = KINDS[target.kind].read_totals(notes)
    totals = replace(totals, rows=rows.used, squares=tuple(notes["squared_weights"]))
    has_squares = totals.with_squares(True).names[-1] in file.schema_arrow.names
    blanks = tuple(_blank(one, totals.layout.with_squares(has_squares)) for one in notes["features"])
    counts = Counts(target, rows, totals, blanks, notes["unsupported"])
    if notes["format_version"] < 3:
        settings = {"binning": {"flip_sign": True}} if notes["flip_sign"] else {}
        return replace(counts, settings=settings, unstored_special=tuple(notes["with_special"]))
    settings = FitSettings.model_validate(tomllib.loads(notes["settings"])).as_written()
    history = _HistoryEntry(history=notes.get("history", ())).history
    return replace(
        counts, ids=tuple(notes["ids"]), dates=tuple(notes["dates"]), settings=settings, history=history
    )


def filled(blanks: Sequence[FeatureCounts], table: pa.Table, rows_used: int) -> tuple[FeatureCounts, ...]:
    """Fills in the counts of these features, and checks them. `table` has their rows of the file."""
    indexes = pc.index_in(table["feature"], pa.array([blank.name for blank in blanks]))
    table = table.set_column(0, "feature", indexes).cast(_schema_of(blanks[0].layout))
    [batch] = table.combine_chunks().to_batches()
    features = tuple(_from_rows(blanks[index], rows) for index, rows in _by_feature(batch))
    if len(features) != len(blanks) or any(feature.total[ROWS] != rows_used for feature in features):
        raise ValueError("its counts do not add up")
    histograms = (feature.histogram for feature in features if feature.histogram is not None)
    if any((cells.low[1:] < cells.low[:-1]).any() for cells in histograms):
        raise ValueError("its rows are out of order")
    return features


def _described(feature: FeatureCounts) -> dict[str, Any]:
    return {
        "name": feature.name,
        "type": feature.type,
        "by_level": feature.histogram is None,
        "reading": ReadingEntry.of(feature.reading).model_dump(exclude_defaults=True),
    }


def _blank(described: dict[str, Any], layout: Kind) -> FeatureCounts:
    stored = described.get("reading")
    entry = ReadingEntry.model_validate(unrecorded_reading(described["type"]) if stored is None else stored)
    reading = entry.reading()
    return FeatureCounts.blank(described["name"], described["type"], described["by_level"], reading, layout)


def _schema_of(layout: Kind) -> pa.Schema:
    return pa.schema(_KEY_COLUMNS | dict.fromkeys((*layout.names, "tail_levels"), pa.float64()))


def _as_rows(index: int, counts: FeatureCounts) -> pa.Table:
    """Turns one feature's counts into rows of the table."""
    schema = _schema_of(counts.layout)
    cells = counts.histogram or Histogram.empty(counts.layout.width)

    def rows(tallies: Floats, **columns: Any) -> pa.RecordBatch:
        size = len(tallies)
        given = {"feature": np.full(size, index, np.int32), "tail_levels": np.zeros(size)}
        given |= dict(zip(counts.layout.names, tallies.T, strict=True)) | columns
        arrays = [
            pa.array(given[f.name], f.type) if f.name in given else pa.nulls(size, f.type) for f in schema
        ]
        return pa.record_batch(arrays, schema=schema)

    resolution = np.full(len(cells), cells.resolution, np.int32)
    # Where levels are withheld, a tally of zero says that a level is not among them.
    occupied = np.flatnonzero((counts.level_tallies[:, ROWS] > 0) | counts.withholds_levels)
    parts = [
        rows(cells.tallies, resolution=resolution, low=cells.low, high=cells.high),
        rows(counts.level_tallies[occupied], level=pa.array(counts.levels, pa.string()).take(occupied)),
        rows(counts.missing[None]),
    ]
    if counts.tail_levels:
        parts.append(rows(counts.tail[None], tail_levels=[counts.tail_levels]))
    return pa.Table.from_batches(parts)


def _by_feature(batch: pa.RecordBatch) -> Iterator[tuple[int, pa.RecordBatch]]:
    indexes = batch["feature"].to_numpy()
    order = np.argsort(indexes, kind="stable")
    batch = batch.take(order)
    indexes = indexes[order]
    bounds = [*run_starts(indexes), len(indexes)]
    for start, end in pairwise(bounds):
        yield int(indexes[start]), batch.slice(start, end - start)


def _from_rows(blank: FeatureCounts, rows: pa.RecordBatch) -> FeatureCounts:
    """Reads one feature's counts from its rows. `blank` gives the name, the type and the way of counting."""
    tallies = np.column_stack([numbers(rows[name]) for name in blank.layout.names])
    low = numbers(rows["low"])
    tail_levels = numbers(rows["tail_levels"])
    is_cell = ~np.isnan(low)
    is_tail = tail_levels > 0
    is_level = rows["level"].is_valid().to_numpy(zero_copy_only=False)
    resolution = int(numbers(rows["resolution"])[is_cell].min(initial=EXACT))
    cells = Histogram(resolution, low, numbers(rows["high"]), tallies)[is_cell]
    return replace(
        blank,
        histogram=None if blank.histogram is None else cells,
        levels=dict(zip(rows["level"].drop_null().to_pylist(), tallies[is_level], strict=True)),
        missing=tallies[~(is_cell | is_level | is_tail)].sum(axis=0),
        tail=tallies[is_tail].sum(axis=0),
        tail_levels=int(tail_levels.sum()),
    )
