"""What every job is given: its settings, its table and a way to show progress."""

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from woe_spark.engines.table import Source, Table
from woe_spark.errors import SettingsError
from woe_spark.settings import InputSettings, Settings
from woe_spark.values.text_types import ColumnUses

from .sources import read_source, source_of

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Options = Mapping[str, Any] | None


@dataclass(frozen=True)
class Job:
    """One call of a function or a command. The job's steps are the same whichever of the two made it."""

    settings: Settings
    # Opens the table that some `[input]` settings name.
    open: Callable[[InputSettings, ColumnUses], Source] = read_source
    # Wraps a step, so that a command can show and time it.
    stage: Callable[[str], AbstractContextManager[object]] = nullcontext

    @classmethod
    def of(cls, df: Any = None, /, **sections: Options) -> "Job":
        """The job of a Python call, on a table or a path. Each keyword is a section of the settings."""
        settings = Settings.parse(sections)
        return cls(settings, partial(_open, df, sections.get("input"), settings.input))

    def with_settings(self, settings: Settings) -> "Job":
        """The same job under other settings, such as those that a stored card hands on."""
        return replace(self, settings=settings)

    def source(self, needs: ColumnUses) -> Source:
        """The job's rows, for a job that hands them back with more columns."""
        return self.open(self.settings.input, needs)

    def read(self, needs: ColumnUses, input: InputSettings | None = None) -> Table:
        """The job's table, or the further one that `input` names."""
        return self.open(input or self.settings.input, needs)


def _open(df: Any, options: Options, main: InputSettings, input: InputSettings, needs: ColumnUses) -> Source:
    if input == main:
        return source_of(df, needs, options)
    return read_source(input, needs)


def running_session() -> "SparkSession | None":
    """The caller's SparkSession. There can be none before pyspark is imported, so that is left undone."""
    if "pyspark" in sys.modules:
        from woe_spark.engines.spark.session import active_session

        with suppress(SettingsError):
            return active_session()
    return None
