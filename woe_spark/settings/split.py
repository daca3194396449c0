"""`[split]`: which rows are held out, and the folds of cross-validation."""

from typing import Annotated

from pydantic import Field, model_validator

from .input import InputSettings
from .section import Scalar, Section, Text, Texts, setting


class SplitSettings(Section):
    keys: Texts = setting((), "Columns whose hash chooses the holdout. Unset: all but the target and weight")
    holdout_share: Annotated[float, Field(gt=0, lt=1)] = setting(
        0.3, "The share of rows that the hash holds out"
    )
    date: Text | None = setting(None, "A column of dates to split on")
    holdout_from: Scalar = setting(None, "The first date that is held out")
    input: InputSettings | None = setting(None, "A separate holdout table, with the keys of `[input]`")

    @model_validator(mode="after")
    def _one_way(self) -> "SplitSettings":
        if self.input and (self.keys or self.date):
            raise ValueError(
                f"{'keys' if self.keys else 'date'} and input are different ways to split. Keep one."
            )
        if (self.date is None) != (self.holdout_from is None):
            raise ValueError("date and holdout_from go together. Set both.")
        return self
