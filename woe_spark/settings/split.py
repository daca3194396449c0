"""`[split]`: which rows are held out, and the folds of cross-validation."""

from typing import Annotated

from pydantic import Field, model_validator

from .input import InputSettings
from .section import Scalar, Section, Text, Texts, setting


class SplitSettings(Section):
    keys: Texts = setting((), "Columns whose hash chooses the holdout. Unset: all but the target and weight")
    holdout_share: Annotated[float, Field(ge=0, lt=1)] = setting(
        0.3, "The share of rows that the hash holds out. With `folds` it may be 0"
    )
    folds: Annotated[int, Field(ge=2, le=20)] | None = setting(
        None, "Cross-validate: repeat the whole fit in this many folds of the training rows"
    )
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = setting(
        None, "Each number gives another hashed holdout, and other folds"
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
        if not (self.has_holdout or self.folds):
            raise ValueError("holdout_share = 0 leaves no rows to test the card on. Set folds, such as to 5.")
        if self.seed is not None and not (self.folds or self.hashes_holdout):
            raise ValueError("seed changes a hash, and this split has none. Set keys or folds, or remove it.")
        return self

    @property
    def has_holdout(self) -> bool:
        return bool(self.holdout_share or self.date or self.input)

    @property
    def hashes_holdout(self) -> bool:
        """Whether a hash holds some rows out, as it does unless only a date or a separate table does."""
        return self.holdout_share > 0 and self.input is None and (self.date is None or bool(self.keys))
