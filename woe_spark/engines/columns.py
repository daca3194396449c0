"""Drops a table's columns and adds others for good, on either engine. No row is read until it is needed."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from woe_spark.binning.derived import raw_inputs
from woe_spark.deploy.apply import outputs_of_values
from woe_spark.deploy.columns import Scoring
from woe_spark.deploy.rules import Rules
from woe_spark.scans.batch import Batch
from woe_spark.scans.samples import SAMPLE, Folds, Split
from woe_spark.values.expressions import Derive

from .local import LocalSource, NewColumns
from .table import Source

if TYPE_CHECKING:
    from .spark.table import SparkTable

# The types that Spark gives a card's outputs.
_OUTPUT_TYPES = {int: pa.int32(), float: pa.float64(), str: pa.string()}


def without_columns(table: Source, names: Collection[str]) -> Source:
    dropped = [name for name in table.names if name in names]
    if not dropped:
        return table
    if isinstance(table, LocalSource):
        return table.changed(dropped, NewColumns(pa.schema([]), (), lambda _: {}))
    from .spark.sql_text import quoted

    kept = [quoted(name) for name in table.names if name not in dropped]
    return _with_frame(table, table.frame.selectExpr(*kept), dropped)


def with_time(table: Source, name: str, time: pa.Scalar) -> Source:
    """Returns the same rows with a further column, which holds one value."""
    if isinstance(table, LocalSource):
        schema = pa.schema({name: time.type})
        return table.changed((), NewColumns(schema, (), lambda rows: {name: pa.repeat(time, rows.size)}))
    from .spark.sql_text import quoted

    return _with_frame(table, table.frame.selectExpr("*", f"{_literal(time)} AS {quoted(name)}"), ())


def _literal(time: pa.Scalar) -> str:
    """Writes a time in Spark's SQL, such that the session's zone cannot move it."""
    value = time.as_py()
    if pa.types.is_date(time.type):
        return f"DATE'{value}'"
    if pa.types.is_timestamp(time.type):
        return f"TIMESTAMP'{value}'" if time.type.tz else f"TIMESTAMP_NTZ'{value}'"
    return f"{value}L" if isinstance(value, int) else f"{value!r}D"


def with_derived_stored(table: Source, steps: Sequence[Derive]) -> Source:
    """Returns the same rows with these derived columns at the end, in place of any of the same names."""
    schema = pa.schema({step.name: step.derivation.expression.type for step in steps})
    dropped = [name for name in table.names if name in schema.names]

    def values(rows: Batch) -> dict[str, pa.Array]:
        return {step.name: step.derivation.values(rows) for step in steps}

    if isinstance(table, LocalSource):
        inputs = [name for step in steps for name in step.columns]
        return table.changed(dropped, NewColumns(schema, inputs, values))
    from woe_spark.engines.spark.scoring import with_named_columns

    kept = [name for name in table.names if name not in dropped]
    frame = with_named_columns(table.frame, cast("SparkTable", table).column, steps, kept)
    return _with_frame(table, frame, dropped)


def scored_apart(table: Source, split: Split, folds: Folds, scorings: Sequence[Scoring]) -> Source:
    """Scores each fold of the training rows, and then each held-out sample, by a scoring of its own.

    They must all add the same columns. Rows in this process keep their order.
    """
    if not isinstance(table, LocalSource):
        train, *held_out = table.samples(split)
        parts = zip([*train.samples(folds), *held_out], scorings, strict=True)
        frame = table.concatenate([rows.scored(scoring) for rows, scoring in parts])
        from .spark.table import SparkTable

        # Without this, each fold would be written to files of its own.
        return SparkTable(frame.hint("rebalance"))
    rules = [scoring.rules for scoring in scorings]
    schema = pa.schema({name: _OUTPUT_TYPES[rules[0].type_of(name)] for name in rules[0].outputs})
    features = [feature.name for one in rules for feature in raw_inputs(one.features)]
    inputs = [*split.columns, *folds.columns, *features]
    added = NewColumns(schema, inputs, partial(_outputs_apart, split, folds, rules))
    return table.changed(scorings[0].dropped(table.names), added)


def _outputs_apart(split: Split, folds: Folds, rules: Sequence[Rules], rows: Batch) -> dict[str, pa.Array]:
    samples = split(rows)[SAMPLE].indices.to_numpy()
    chosen = np.where(samples == 0, folds(rows)[SAMPLE].indices.to_numpy(), folds.count + samples - 1)
    parts = []
    for number in np.unique(chosen).tolist():
        own = rows.only(chosen == number)
        values = {feature.name: own[feature.name] for feature in raw_inputs(rules[number].features)}
        parts.append(outputs_of_values(rules[number], values, {}))
    places = np.argsort(np.argsort(chosen, kind="stable"))
    return {name: pa.concat_arrays([part[name] for part in parts]).take(places) for name in parts[0]}


def _with_frame(table: Source, frame: Any, dropped: Collection[str]) -> "SparkTable":
    """Returns a table on Spark under a frame with other columns, which tasks can no longer read directly."""
    changed = replace(cast("SparkTable", table), frame=frame, **table.readings_without(dropped))
    return replace(changed, plain_parquet=False, pieces=None, filters=(), unfiltered=None)
