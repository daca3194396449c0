"""Picks the engine for what a user passes: a Spark DataFrame, a path, or a pandas, Polars or Arrow table."""

import os
from collections.abc import Mapping
from typing import Any

from woe_spark.engines.local import frame_table
from woe_spark.engines.table import Source
from woe_spark.errors import SettingsError
from woe_spark.io.column_types import TEXT_SETTINGS, with_text_typed
from woe_spark.settings import InputSettings
from woe_spark.values.text_types import ColumnUses

Options = Mapping[str, Any] | None


def source_of(df: Any, needs: ColumnUses, input: Options = None) -> Source:
    """A path is read with the `[input]` settings on the caller's own session."""
    is_path = isinstance(df, str | os.PathLike)
    if is_path:
        return read_source(InputSettings.parse({**(input or {}), "path": os.fspath(df)}, "input"), needs)
    if others := [key for key in input or () if key not in TEXT_SETTINGS]:
        raise SettingsError(f"input.{others[0]} says how to read a path. Leave it out when passing a table.")
    settings = InputSettings.parse(input, "input")
    return with_text_typed(_as_source(df), settings, needs)


def _as_source(df: Any) -> Source:
    if hasattr(type(df), "mapInArrow"):
        from woe_spark.engines.spark.table import SparkTable

        return SparkTable(df)
    table = frame_table(df)
    if table is None:
        raise SettingsError(
            "Expected a path, or a Spark, pandas, Polars, DuckDB or Arrow table, not "
            f"{type(df).__module__}.{type(df).__name__}."
        )
    return table


def read_source(settings: InputSettings, needs: ColumnUses) -> Source:
    from woe_spark.engines.spark.session import active_session
    from woe_spark.io.read import read_table

    return read_table(active_session(), settings, needs)
