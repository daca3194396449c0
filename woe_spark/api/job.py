"""What every job is given: its settings, its table and a way to show progress.

A job is a function `<command>_job(job, ...)` that returns a `Result`. A Python function makes the `Job`
from its keywords, and a command makes it from its flags, so the steps are written once for both.
"""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from woe_spark.engines.local import frame_table
from woe_spark.engines.table import Source
from woe_spark.errors import NeedsSpark, SettingsError
from woe_spark.io.column_types import TEXT_SETTINGS, with_text_typed
from woe_spark.io.read import read_table
from woe_spark.settings import InputSettings, Settings
from woe_spark.values.text_types import ColumnUses

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# One section of the settings, as a Python caller gives it.
Options = Mapping[str, Any] | None


@dataclass(frozen=True)
class Job:
    """One call of a function or a command."""

    settings: Settings
    # Opens the table that some `[input]` settings name, on the engine that the caller has chosen.
    open: Callable[[InputSettings, ColumnUses], Source]
    # Wraps a step, so that a command can show and time it.
    stage: Callable[[str], AbstractContextManager[object]] = nullcontext

    @classmethod
    def of(cls, df: Any = None, /, input: Options = None, **sections: Options) -> "Job":
        """The job of a Python call, on a table or a path. Each keyword is a section of the settings."""
        if isinstance(df, str | os.PathLike):
            input = {**(input or {}), "path": os.fspath(df)}
            return cls(Settings.parse({**sections, "input": input}), _open_path)
        if unused := [key for key in input or () if key not in TEXT_SETTINGS]:
            raise SettingsError(f"input.{unused[0]} says how to read a path. Leave it out for a table.")
        settings = Settings.parse({**sections, "input": input})

        def open_table(named: InputSettings, uses: ColumnUses) -> Source:
            if named == settings.input:
                return with_text_typed(_as_source(df), named, uses)
            return _open_path(named, uses)

        return cls(settings, open_table)

    def with_settings(self, settings: Settings) -> "Job":
        """The same job under other settings, such as those that a stored card hands on."""
        return replace(self, settings=settings)

    def read(self, uses: ColumnUses, input: InputSettings | None = None) -> Source:
        """The job's table, or the further one that `input` names. Every job gets its rows from here."""
        return self.open(input or self.settings.input, uses)


def running_session() -> "SparkSession | None":
    """The caller's SparkSession. There can be none before pyspark is imported, so that is left undone."""
    if "pyspark" in sys.modules:
        from woe_spark.engines.spark.session import active_session

        with suppress(SettingsError):
            return active_session()
    return None


def _open_path(input: InputSettings, uses: ColumnUses) -> Source:
    """Reads on the caller's SparkSession if there is one, and otherwise in this process."""
    try:
        return read_table(input, uses, running_session())
    except NeedsSpark as error:
        raise NeedsSpark(f"{error} Start a SparkSession first: SparkSession.builder.getOrCreate().") from None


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
