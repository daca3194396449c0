"""`counts.parquet`, format version 3: the long table of `core.counting.rows`, and the rest as metadata.

Version 2 kept the values of ids, and of the settings only the sign and which features had special values.
Version 1 also lacks each feature's `reading`, and is for two classes in single rows only.
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tomli_w

from woe_spark.binning.counting.counts import Counts, FeatureCounts
from woe_spark.binning.counting.layouts import TWO_CLASSES, AmountLayout, ClassLayout, Layout
from woe_spark.binning.counting.outcomes import ROWS
from woe_spark.binning.counting.rows import as_rows, by_feature, from_rows, schema_of
from woe_spark.binning.target import RowCounts, Target
from woe_spark.binning.totals import AmountTotals, AnyTotals, ClassTotals
from woe_spark.binning.woe import Totals
from woe_spark.settings import FitSettings
from woe_spark.values.description import Reading

from .files import header, refusing_damage, require_format
from .migration import unrecorded_reading
from .model_file import ReadingEntry

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

VERSION = 3
_KEY = b"woe_spark"
# Small, so that the editor can read one feature without the rest.
_GROUP_ROWS = 65_536
_FORMAT_1_TARGET = ("column", "event", "non_event", "weight")


def counts_to_bytes(counts: Counts) -> bytes:
    parts = [as_rows(index, feature) for index, feature in enumerate(counts.features)]
    table = pa.concat_tables(parts).combine_chunks()
    names = pa.array([feature.name for feature in counts.features]).take(table["feature"])
    notes = header("counts", VERSION) | {
        "target": {
            name: value
            for name, value in asdict(counts.target).items()
            if name in _FORMAT_1_TARGET or value != getattr(Target, name)
        },
        "rows": asdict(counts.rows),
        **_totals_noted(counts.totals),
        "squared_weights": counts.totals.squares,
        "features": [_described(feature) for feature in counts.features],
        "unsupported": counts.unsupported,
        "ids": counts.ids,
        "dates": counts.dates,
        # Unlike JSON, TOML keeps dates and infinities what they are.
        "settings": tomli_w.dumps(counts.settings),
    }
    sink = pa.BufferOutputStream()
    table = table.set_column(0, "feature", names).replace_schema_metadata({_KEY: json.dumps(notes)})
    # The cells' edges seldom repeat within a group, so a dictionary would only make them larger.
    repeating = [name for name in table.column_names if name not in ("low", "high")]
    pq.write_table(
        table, sink, _GROUP_ROWS, use_dictionary=repeating, compression="zstd", write_page_checksum=True
    )
    return sink.getvalue().to_pybytes()


def _totals_noted(totals: AnyTotals) -> dict[str, Any]:
    if isinstance(totals, AmountTotals):
        return {"range": [totals.layout.lowest, totals.layout.highest], "sums": totals.sums}
    if isinstance(totals, ClassTotals):
        return {"classes": dict(zip(totals.layout.labels, totals.by_class, strict=True))}
    return {"non_events": totals.non_events, "events": totals.events}


def _totals_read(notes: dict[str, Any], target: Target, rows: int) -> AnyTotals:
    squares = tuple(notes["squared_weights"])
    if target.kind == "continuous":
        return AmountTotals(AmountLayout(*notes["range"]), tuple(notes["sums"]), rows, squares)
    if target.kind == "multiclass":
        return ClassTotals(
            ClassLayout(tuple(notes["classes"])), tuple(notes["classes"].values()), rows, squares
        )
    return Totals(notes["non_events"], notes["events"], rows, squares)


def _described(feature: FeatureCounts) -> dict[str, Any]:
    return {
        "name": feature.name,
        "type": feature.type,
        "by_level": feature.histogram is None,
        "reading": ReadingEntry.of(feature.reading).model_dump(exclude_defaults=True),
    }


def _blank(described: dict[str, Any], layout: Layout) -> FeatureCounts:
    stored = described.get("reading")
    entry = ReadingEntry.model_validate(unrecorded_reading(described["type"]) if stored is None else stored)
    reading = Reading(**vars(entry))
    return FeatureCounts.blank(described["name"], described["type"], described["by_level"], reading, layout)


def counts_from_bytes(data: bytes, source: str) -> Counts:
    with refusing_damage(source):
        file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        counts = blank_counts(file, source)
        return replace(counts, features=filled(counts.features, file.read(), counts.rows.used))


def blank_counts(file: pq.ParquetFile, source: str) -> Counts:
    """What the metadata says: everything but the features' own counts."""
    notes = json.loads((file.schema_arrow.metadata or {}).get(_KEY, "{}"))
    require_format(notes, {"counts": VERSION}, source)
    rows, target = RowCounts(**notes["rows"]), notes["target"]
    target = Target(**target | {name: tuple(target[name]) for name in ("event", "non_event")})
    totals = _totals_read(notes, target, rows.used)
    layout = TWO_CLASSES if isinstance(totals, Totals) else totals.layout
    layout = layout.with_squares(layout.with_squares(True).names[-1] in file.schema_arrow.names)
    blanks = tuple(_blank(one, layout) for one in notes["features"])
    counts = Counts(target, rows, totals, blanks, notes["unsupported"])
    if notes["format_version"] < 3:
        settings = {"binning": {"flip_sign": True}} if notes["flip_sign"] else {}
        return replace(counts, settings=settings, unstored_special=tuple(notes["with_special"]))
    settings = FitSettings.model_validate(tomllib.loads(notes["settings"])).as_written()
    return replace(counts, ids=tuple(notes["ids"]), dates=tuple(notes["dates"]), settings=settings)


def filled(blanks: Sequence[FeatureCounts], table: pa.Table, rows_used: int) -> tuple[FeatureCounts, ...]:
    """`table` has the file's rows of these features."""
    indexes = pc.index_in(table["feature"], pa.array([blank.name for blank in blanks]))
    table = table.set_column(0, "feature", indexes).cast(schema_of(blanks[0].layout))
    [batch] = table.combine_chunks().to_batches()
    features = tuple(from_rows(blanks[index], rows) for index, rows in by_feature(batch))
    if len(features) != len(blanks) or any(feature.total[ROWS] != rows_used for feature in features):
        raise ValueError("its counts do not add up")
    histograms = (feature.histogram for feature in features if feature.histogram is not None)
    if any((cells.low[1:] < cells.low[:-1]).any() for cells in histograms):
        raise ValueError("its rows are out of order")
    return features
