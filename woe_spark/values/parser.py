"""How one column of text is read, and the reading of it in Arrow."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError
from woe_spark.scans.batch import Batch, arrow_feature_type, is_bytes
from woe_spark.scans.feature_types import FeatureType

from .columns import typed
from .description import BLANKS, NULL_WORDS, Reading
from .spellings import DATE_TRAITS


@dataclass(frozen=True)
class Parser:
    """Where a survey found the column's `kinds` and `traits`, only those cost Spark any work."""

    type: FeatureType
    reading: Reading
    kinds: frozenset[str] | None = None
    traits: Collection[str] = tuple(DATE_TRAITS)
    whole_numbers: bool = False

    @property
    def has_special_words(self) -> bool:
        return self.type == "number" and "special" in (self.kinds or ())

    @property
    def gives_text(self) -> bool:
        """Numbers among special words stay text until they are counted or binned."""
        return self.type == "text" or self.has_special_words

    @property
    def gives_zone(self) -> bool:
        return self.type == "timestamp" and self.kinds is not None and "zone" in self.traits

    @property
    def own_null_words(self) -> list[str]:
        """Those from the settings. In a typed table, the usual ones may be levels."""
        return [word for word in self.reading.missing if word not in NULL_WORDS]

    def parsed(self, column: pa.Array, name: str) -> pa.Array:
        """A column of a typed table as this parser's type."""
        if is_bytes(column.type):
            try:
                column = column.cast(pa.large_string())
            except pa.ArrowInvalid:
                problem = "holds bytes that are not UTF-8 text. Decode it, or exclude it"
                raise DataError(f"Column {name!r} {problem}.") from None
        if arrow_feature_type(column.type) != "text" or (self.gives_text and not self.own_null_words):
            return column
        if self.gives_text:
            texts = column.cast(pa.large_string())
            words = pa.array(self.own_null_words, texts.type)
            return pc.if_else(pc.is_in(pc.ascii_trim(texts, BLANKS), words), None, texts)
        if self.whole_numbers and "long" in (self.kinds or ()):
            problem = "holds, as text, whole numbers too long to be read exactly. Cast it to a 64-bit integer"
            raise DataError(f"Column {name!r} {problem}.")
        values, _ = typed(column, self.type, self.reading, (), name)
        if self.type == "date":
            return values.cast(pa.date32())
        return values.cast(pa.timestamp("us", "UTC")) if self.gives_zone else values


@dataclass(frozen=True)
class Parse:
    """The step that replaces columns of text by their values."""

    parsers: Mapping[str, Parser]

    @property
    def columns(self) -> list[str]:
        return list(self.parsers)

    @property
    def adds(self) -> dict[str, str]:
        return {name: parser.type for name, parser in self.parsers.items()}

    def __call__(self, batch: Batch) -> Batch:
        return batch.with_columns({name: one.parsed(batch[name], name) for name, one in self.parsers.items()})
