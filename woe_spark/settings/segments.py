"""`[segments]`: how the rows are divided among cards of their own."""

from typing import Annotated

from pydantic import Field, model_validator

from .section import Section, Text, setting

# The segment of the rows that meet none of the conditions.
REST = "rest"
# The derived column that holds the name of the first condition that a row meets.
WHERE = "segments.where"


class SegmentSettings(Section):
    by: Text | None = setting(None, "A column, each of whose values is a segment with a card of its own")
    where: dict[Text, str] = setting(
        {}, 'SQL conditions by name: `{ thin = "accounts < 3" }`. The first that holds decides; else `rest`'
    )
    min_class_rows: Annotated[int, Field(ge=1)] = setting(
        50, "A segment with fewer training events, or non-events, is scored by the card of all rows"
    )

    @property
    def column(self) -> str:
        """The column whose values are the segments."""
        return WHERE if self.by is None else self.by

    @model_validator(mode="after")
    def _one_way(self) -> "SegmentSettings":
        if (self.by is None) == (not self.where):
            raise ValueError("by and where are the two ways to define segments. Set one.")
        if REST in self.where:
            raise ValueError(f"{REST!r} is the segment of the rows that meet no condition. Use another name.")
        return self
