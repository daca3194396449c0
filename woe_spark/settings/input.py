"""`[input]` and `[split]`: where a table is, how to read it, and which of its rows are held out."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from woe_spark.errors import SettingsError

from .section import Scalar, Section, Text, Texts, setting, several

ColumnType = Literal["text", "number", "integer", "double", "boolean", "date", "timestamp"]


def _column_type(name: Any) -> Any:
    """Takes Spark's names for the types too."""
    aliases = {"string": "text", "int": "integer", "bigint": "integer", "long": "integer", "float": "double"}
    return aliases.get(name.lower(), name.lower()) if isinstance(name, str) else name


def _partition(given: Any) -> Any:
    """Takes "day=1", "day=1/region=north" and lists of those, as well as a table."""
    if not isinstance(given, str | list | tuple):
        return given
    named: dict[str, str] = {}
    for text in several(given):
        for pair in re.split(r"/(?=[^/=]+=)", str(text).rstrip("/")):
            column, _, value = pair.partition("=")
            if not column or not value or column in named:
                raise ValueError(f"{text!r} is malformed. Name each column once, as in day=2025-03-01.")
            named[column] = value
    return named


class InputSettings(Section):
    path: Text | None = setting(None, "A file, a folder or a glob to read")
    table: Text | None = setting(None, "A table in Spark's catalog, or in the database with `jdbc`")
    query: str | None = setting(None, "A query in Spark's SQL, or in the database's with `jdbc`")
    filter: str | None = setting(None, "Read only the rows that meet this condition in Spark's SQL")
    partition: Annotated[dict[str, Text], BeforeValidator(_partition)] = setting(
        {}, "Read only this partition, such as `day=2025-03-01`, and replace just it in a written table"
    )
    format: str | None = setting(
        None, "Such as `csv`, `parquet`, `delta` or `jdbc`. Unset, it goes by the files' extension"
    )
    options: dict[str, Text] = setting(
        {}, "Options of Spark's reader. A CSV file takes `quote`, `escape` and `multiLine`"
    )
    encoding: Text = setting("utf-8", "The encoding of text files, which is never guessed")
    delimiter: str | None = setting(
        None, "The text between fields, or `spaces` for aligned columns. Unset, it is found"
    )
    decimal: Literal[".", ","] | None = setting(None, "The decimal mark. Unset, the numbers must show it")
    thousands: Literal[",", ".", " ", "'"] | None = setting(
        None, "The thousands separator. A comma or a point implies the other as the decimal mark"
    )
    date_order: Literal["dmy", "mdy"] | None = setting(
        None, "Whether the day or the month comes first. Unset, the dates must show it"
    )
    skip_rows: Annotated[int, Field(ge=0)] = setting(
        0, "The rows above each file's header. Setting it turns off the check for a misplaced header"
    )
    sheet: Text | None = setting(None, "The sheet of a workbook. Unset, it is the only one with a table")
    columns: Texts = setting((), "The names of the columns, for a file without a header")
    null_values: Texts = setting((), "More words that mean missing, in every column")
    types: dict[str, Annotated[ColumnType, BeforeValidator(_column_type)]] = setting(
        {}, "The types of these columns, in place of those inferred or stored"
    )

    @property
    def decimal_mark(self) -> Literal[".", ","] | None:
        """As it is set, or as `thousands` implies."""
        return self.decimal or ("," if self.thousands == "." else "." if self.thousands == "," else None)

    @property
    def names_source(self) -> bool:
        """Whether they say where a table is. One such as JDBC is named by its format and options alone."""
        return bool(self.path or self.table or self.query or self.format)

    def require_source(self) -> None:
        if not self.names_source:
            raise SettingsError(
                "No input is set. Pass --input PATH or set input.path, input.table or input.query."
            )

    @model_validator(mode="after")
    def _one_source(self) -> "InputSettings":
        given = [name for name in ("path", "table", "query") if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} are both set. Keep one.")
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError(f"decimal and thousands are both {self.decimal!r}. Correct one.")
        return self


class SplitSettings(Section):
    keys: Texts = setting(
        (), "Columns whose hash chooses the holdout and the folds. Unset, all but the target's are hashed"
    )
    holdout_share: Annotated[float, Field(ge=0, lt=1)] = setting(
        0.3, "The share of rows that the hash holds out. With `folds` it may be 0"
    )
    folds: Annotated[int, Field(ge=2, le=20)] | None = setting(
        None, "Cross-validate: repeat the whole fit in this many folds of the training rows"
    )
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = setting(
        None, "Each number gives another hashed holdout, and other folds"
    )
    date: Text | None = setting(None, "A column of dates or numbers, by which the latest rows are held out")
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
