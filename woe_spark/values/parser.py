"""How one column of text is read, and the reading of it in Arrow."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError
from woe_spark.scans.batch import Batch, arrow_feature_type, is_bytes
from woe_spark.scans.feature_types import FeatureType

from .columns import typed
from .parsing import parse, respelled
from .reading import BLANKS, NULL_WORDS, Reading
from .spellings import DATE_TRAITS, MISSING, PLAIN_NUMBERS

# Bins read numbers among special words again, and with a decimal comma they would take 1.234 for 1234.
MARK_POINT = (r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\1e0")
DASH_DATE = (r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")


@dataclass(frozen=True)
class Parser:
    """How one column of text is read. `engines.spark.text_parsing` does the same in Spark's SQL."""

    type: FeatureType
    reading: Reading
    # What a survey found in the column. Only those spellings cost any work.
    kinds: frozenset[str] | None = None
    traits: Collection[str] = tuple(DATE_TRAITS)
    whole_numbers: bool = False
    # The words that are declared special, which are neither numbers nor missing.
    special: Collection[str] = ()
    # Whether numbers that stay text, among those words, need `MARK_POINT`.
    marks_points: bool = False
    # Whether dates are written as 19970131, and so need `DASH_DATE`.
    dashes_dates: bool = False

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
        """The words for missing that the settings add. In a typed table, the usual ones may be levels."""
        return [word for word in self.reading.missing if word not in NULL_WORDS]

    @property
    def null_words(self) -> set[str]:
        return {"", *self.reading.missing} - set(self.special)

    @property
    def _may_be_cast(self) -> bool:
        """Whether a cast is worth trying, as it usually is. Where it succeeds, the numbers are right."""
        if self.type != "number" or self.kinds is None or self.traits or self.reading.decimal == ",":
            return False
        return self.kinds - MISSING <= PLAIN_NUMBERS | {"whole", "scientific", "point"}

    @property
    def arrow_type(self) -> pa.DataType:
        """The type of a converted column."""
        if self.gives_text:
            return pa.string()
        if self.type == "timestamp":
            return pa.timestamp("us", "UTC" if self.gives_zone else None)
        if self.type == "number":
            return pa.int64() if self.whole_numbers else pa.float64()
        return pa.date32() if self.type == "date" else pa.bool_()

    def converted(self, column: pa.Array, name: str) -> pa.Array:
        """A surveyed column of a file, as the values that the table then holds."""
        column = column.cast(pa.string())
        if self._may_be_cast and "gap" not in (self.kinds or ()):
            # Spaces around a number, or a quoted blank, take the longer way.
            with suppress(pa.ArrowInvalid):
                return column.cast(self.arrow_type)
        texts = pc.ascii_trim(column, " ")
        texts = pc.if_else(_is_among(texts, self.null_words), None, texts)
        if self.type == "text":
            return texts
        if self._may_be_cast:
            with suppress(pa.ArrowInvalid):
                return texts.cast(self.arrow_type)
        encoded = texts.dictionary_encode()
        return self._values(encoded.dictionary, name).take(encoded.indices)

    def _values(self, texts: pa.Array, name: str) -> pa.Array:
        if self.has_special_words:
            is_word = _is_among(texts, self.special)
            numbers = respelled(pc.if_else(is_word, None, texts), self.type, self.reading, name)
            if self.marks_points:
                numbers = pc.replace_substring_regex(numbers, *MARK_POINT)
            return pc.if_else(is_word, texts, numbers)
        if self.dashes_dates:
            texts = pc.replace_substring_regex(texts, *DASH_DATE)
        # Whole numbers must not pass through doubles, which would round the long ones.
        read = respelled if self.whole_numbers else parse
        return read(texts, self.type, self.reading, name).cast(self.arrow_type)

    def parsed(self, column: pa.Array, name: str) -> pa.Array:
        """A column of a typed table, as a scan finds it. The table keeps its text."""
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
            return pc.if_else(_is_among(pc.ascii_trim(texts, BLANKS), self.own_null_words), None, texts)
        if self.whole_numbers and "long" in (self.kinds or ()):
            problem = "holds, as text, whole numbers too long to be read exactly. Cast it to a 64-bit integer"
            raise DataError(f"Column {name!r} {problem}.")
        if self.dashes_dates:
            column = pc.replace_substring_regex(pc.ascii_trim(column.cast(pa.string()), BLANKS), *DASH_DATE)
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


def _is_among(texts: pa.Array, words: Collection[str]) -> pa.Array:
    return pc.is_in(texts, pa.array(list(words), texts.type))
