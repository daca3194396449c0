"""Surveys the columns that Spark read as text, and gives them their types."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame

from woe_spark.engines.spark.sql_text import quoted
from woe_spark.engines.spark.table import SparkTable
from woe_spark.engines.spark.text_parsing import TextParser
from woe_spark.values.survey import Profile, Survey
from woe_spark.values.text_types import TextTypes, check_types, is_used

__all__ = ["TextColumns", "check_types", "is_used"]


class TextColumns(TextTypes):
    # From each name to the SQL for its text.
    cells: Mapping[str, str]

    def survey_rows(self, rows: Sequence[Sequence[str | None]]) -> list[Profile]:
        """For rows that the driver already holds, which saves starting a job."""
        columns = list(zip(*rows, strict=True)) or [()] * len(self.cells)
        return [
            one.of(pa.array(cells, pa.string()))
            for one, cells in zip(self.surveys.values(), columns, strict=True)
        ]

    def survey_frame(self, frame: DataFrame, also: Sequence[str] = ()) -> list[Profile]:
        """In one scan, with a profile for each of the expressions `also` at the end."""
        more = {f"woe_spark_check_{number}": sql for number, sql in enumerate(also)}
        texts = frame.selectExpr(
            *(f"{sql} AS {quoted(name)}" for name, sql in {**self.cells, **more}.items())
        )
        return SparkTable(texts).aggregate([*self.surveys.values(), *map(Survey, more)])

    def parsers(  # type: ignore[override]
        self, profiles: Sequence[Profile]
    ) -> dict[str, TextParser]:
        return {name: TextParser(**vars(parser)) for name, parser in super().parsers(profiles).items()}

    def typed(
        self, frame: DataFrame, profiles: Sequence[Profile], order: Sequence[str] | None = None
    ) -> SparkTable:
        """`frame` with these columns parsed. `order` lists them among any others to keep."""
        parsers = self.parsers(profiles)
        values = {}
        for (name, cell), profile in zip(self.cells.items(), profiles, strict=False):
            if parser := parsers.get(name):
                marks = (parser.reading.decimal, self.needs.readings.get(name, parser.reading).decimal)
                values[name] = parser.typed(cell, name, self.surveys[name].special, mark_points="," in marks)
            elif name not in self.unnamed or profile.kinds - {"empty"}:
                values[name] = cell
        check_types(order or list(self.cells), self.settings, self.needs)
        return SparkTable(
            frame.selectExpr(
                *(f"{values.get(name, quoted(name))} AS {quoted(name)}" for name in order or values)
            ),
            numbers_with_words=frozenset(
                name for name, parser in parsers.items() if parser.has_special_words
            ),
            text_readings={name: parser.reading for name, parser in parsers.items()},
        )
