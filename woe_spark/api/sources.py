"""Picks the engine for what a user passes: a Spark DataFrame, a path, or a pandas, Polars or Arrow table."""

import os
from collections.abc import Mapping
from typing import Any

from woe_spark.engines.frames import library_of
from woe_spark.engines.local import FrameTable
from woe_spark.engines.source import MemorySource
from woe_spark.engines.table import Source
from woe_spark.engines.text_types import TEXT_SETTINGS, with_text_typed
from woe_spark.errors import SettingsError
from woe_spark.settings import InputSettings
from woe_spark.storage.levels_file import woe_of_levels
from woe_spark.values.needs import Needs

Options = Mapping[str, Any] | None


def source_of(df: Any, needs: Needs, input: Options = None) -> Source:
    """A path is read with the `[input]` settings on the caller's own session."""
    is_path = isinstance(df, str | os.PathLike)
    if is_path:
        return read_source(InputSettings.parse({**(input or {}), "path": os.fspath(df)}, "input"), needs)
    if others := [key for key in input or () if key not in TEXT_SETTINGS]:
        raise SettingsError(f"input.{others[0]} says how to read a path. Leave it out when passing a table.")
    settings = InputSettings.parse(input, "input")
    if library_of(df):
        return MemorySource(with_text_typed(FrameTable(df), settings, needs), woe_of_levels)
    if not hasattr(type(df), "mapInArrow"):
        remedy = " Call its collect method first." * (type(df).__name__ == "LazyFrame")
        raise SettingsError(
            "Expected a path, or a Spark, pandas, Polars or Arrow table, not "
            f"{type(df).__module__}.{type(df).__name__}.{remedy}"
        )
    # pyspark is imported only for those who use it.
    from woe_spark.engines.spark.source import SparkSource
    from woe_spark.engines.spark.table import SparkTable

    return SparkSource(with_text_typed(SparkTable(df), settings, needs))


def read_source(settings: InputSettings, needs: Needs) -> Source:
    from woe_spark.engines.spark.read import read_table
    from woe_spark.engines.spark.session import active_session
    from woe_spark.engines.spark.source import SparkSource

    return SparkSource(read_table(active_session(), settings, needs))
