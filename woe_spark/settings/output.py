"""`[transform]`, `[score]`, `[verify]`, `[checks]` and `[output]`: what a job writes, and where."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from woe_spark.errors import SettingsError
from woe_spark.redaction import VARIABLE

from .section import NonNegative, Section, Share, Text, Texts, setting

Strategy = Literal["auto", "expressions", "join"]


class TransformSettings(Section):
    strategy: Strategy = setting(
        "auto", "Whether Spark looks up the WOE by expressions or by a join. `auto` joins for many levels"
    )
    labels: bool = setting(False, "Also add each bin's label, as `<feature>_bin`")
    keys: Texts | None = setting(None, "Keep only these input columns")
    replace: bool = setting(False, "Drop the raw columns of the features that are encoded")


class ScoreSettings(Section):
    prefix: Text = setting("", "Text to put before the name of every added column")
    points: bool = setting(False, "Also add each feature's points, as `<feature>_points`")
    reasons: Annotated[int, Field(ge=0, le=4)] = setting(4, "How many reasons to add, from `reason_1` on")
    keys: Texts | None = setting(None, "Keep only these input columns")
    model_hash: bool = setting(False, "Also add `model_hash`, which says what card scored the row")


class VerifySettings(Section):
    tolerance: NonNegative = setting(1e-9, "The largest difference between numbers that counts as agreement")
    columns: dict[str, Text] = setting({}, "By output, the table's column that holds it under another name")
    keys: Texts = setting((), "Columns that identify a row in the examples")


class CheckSettings(Section):
    min_rows: Annotated[int, Field(ge=0)] | Literal[False] = setting(
        1, "The fewest rows that `score`, `transform` and `monitor` accept"
    )
    max_unknown_rise: Share | Literal[False] = setting(
        0.2,
        "How far a feature's share of missing and unseen values may rise over training's, beyond sampling "
        "error, in `score` and `transform`",
    )
    min_gini: Annotated[float, Field(ge=-1, le=1)] | Literal[False] | None = setting(
        None,
        "The lowest Gini, on the holdout or else in the folds, that `run` publishes, and the lowest on the "
        "new rows that `update` does. Unless this is `false`, or 0 or less, a card that is no better than "
        "chance replaces no earlier card",
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _number_or_false(cls, value: Any, validate: Any) -> Any:
        """Python takes False for 0 and True for 1, but a limit of 0 is not a check switched off."""
        if value is False:
            return False
        if value is True:
            raise ValueError("this takes a number, or false to switch the check off.")
        return validate(value) or 0


class OutputSettings(Section):
    path: Text | None = setting(None, "The folder to write")
    table: Text | None = setting(None, "A table to write in a catalog or a database, in place of `path`")
    format: str = setting(
        "parquet",
        "The format of a written table: `parquet`, `delta`, `orc`, `csv`, `tsv`, `json`, `avro` or `jdbc`. "
        "Unless it is set, a catalog uses its own",
    )
    options: dict[str, Text] = setting({}, "Options for Spark's writer")
    partition_by: Texts = setting(
        (),
        "The columns to partition by, or else those of `input.partition`. A run replaces the partition that "
        "it names, or else those that get rows",
    )
    out_of_fold: Text | None = setting(
        None, "With `split.folds`, a further folder for the rows of `run`, each scored out of fold"
    )
    record: Text | None = setting(None, "A further file that always gets the run record")
    mode: Literal["overwrite", "error"] = setting(
        "overwrite", "Whether an earlier output is replaced, or is an error"
    )
    report: bool = setting(True, "Whether to write `report.html`, and in `run` `tables.xlsx`")


def is_jdbc(format: str | None) -> bool:
    return (format or "").lower() == "jdbc"


def with_environment(options: Mapping[str, str]) -> dict[str, str]:
    """Replaces each ${env:NAME}. Call it where the options are used, and keep the result nowhere."""

    def value(variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            raise SettingsError(f"An option needs the environment variable {variable[1]}. Set it.")
        return os.environ[variable[1]]

    return {key: VARIABLE.sub(value, text) for key, text in options.items()}
