"""CSV and its relatives. Spark reads every field as text; the types are ours to find."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from woe_spark.engines.spark.session import literal_path, spark_path
from woe_spark.engines.spark.sql_text import quoted, text_literal
from woe_spark.engines.spark.table import SparkTable
from woe_spark.engines.spark.text_parsing import is_among
from woe_spark.errors import DataError, listing
from woe_spark.locations import for_people
from woe_spark.settings import InputSettings
from woe_spark.values.columns import too_long
from woe_spark.values.description import MAX_CELL_LENGTH
from woe_spark.values.needs import Needs
from woe_spark.values.survey import Profile

from . import head
from .columns import TextColumns
from .encodings import UNDECODABLE, first_undecodable, java_charset, open_text
from .files import Files
from .head import Head, read_head
from .header import is_blank

_RAGGED = "woe_spark_ragged"
_QUOTE_REMEDY = (
    "Close it, and double any quote inside it. If this file does not quote its fields, "
    'set input.options = { quote = "" }.'
)


def read_delimited(spark: SparkSession, files: Files, settings: InputSettings, needs: Needs) -> SparkTable:
    charset = java_charset(spark, settings.encoding)
    try:
        heads = _heads(files, settings)
    except DataError as error:
        # A complaint about garbage would hide the cause.
        garbled = UNDECODABLE in str(error)
        raise DataError((garbled and first_undecodable(files.uris, settings.encoding)) or error) from None
    # A wide encoding's line ends cannot be found without decoding it.
    is_wide = charset.startswith(("UTF-16", "UTF-32"))
    multiline = is_wide or heads[0].dialect.multiline or any(one.has_quoted_newline for one in heads)
    return _Source(spark, files, heads, settings, needs, charset, multiline).read()


def _heads(files: Files, settings: InputSettings) -> list[Head]:
    """The head of each file that is not empty. They must agree, because Spark matches fields by position."""
    limit = head.SMALL_FILE_CHARACTERS if len(files.uris) == 1 else head.HEAD_CHARACTERS

    def first_rows(uri: str) -> Head | None:
        found = read_head(uri, settings, limit)
        return found.shortened() if found and len(files.uris) > 1 else found

    with ThreadPoolExecutor(8) as pool:
        heads = [one for one in pool.map(first_rows, files.uris) if one]
    if not heads:
        below = f" below the {settings.skip_rows} that input.skip_rows skips" if settings.skip_rows else ""
        raise DataError(f"{files} is empty: it has no row{below}.")
    first = heads[0]
    for other in heads[1:]:
        if (other.header.names, other.dialect) != (first.header.names, first.dialect):
            odd = set(first.header.names) ^ set(other.header.names)
            difference = f"only one has {listing(sorted(odd))}" if odd else "their order or delimiter differs"
            raise DataError(
                f"{for_people(first.uri)} and {for_people(other.uri)} do not have the same columns: "
                f"{difference}. Make them agree, or narrow input.path with a glob.{files.narrowing_advice}"
            )
    return heads


@dataclass(frozen=True)
class _Source:
    spark: SparkSession
    files: Files
    heads: Sequence[Head]
    settings: InputSettings
    needs: Needs
    charset: str
    # Lets quoted fields span lines. Spark then reads each file in one task, so it is off until needed.
    multiline: bool

    @cached_property
    def fields(self) -> list[str]:
        """Spark's names for the file's fields. The real ones may be anything, and come last."""
        return [f"woe_spark_{position}" for position in range(len(self.heads[0].header.names))]

    @cached_property
    def partitions(self) -> list[str]:
        own = {name.lower() for name in self.heads[0].header.names}
        return [name for name in self.files.partition_columns if name.lower() not in own]

    @cached_property
    def columns(self) -> TextColumns:
        header, dialect = self.heads[0].header, self.heads[0].dialect
        cells = dict(zip(header.names, self.fields, strict=True))
        if header.height == 0 and self.multiline:
            # Spark drops a byte-order mark only when it reads by lines.
            cells[header.names[0]] = f"nullif(ltrim({text_literal(chr(0xFEFF))}, {self.fields[0]}), '')"
        cells |= {name: quoted(name) for name in self.partitions}
        return TextColumns(cells, self.settings, self.needs, dialect.delimiter == ";", header.unnamed)

    @property
    def row_text(self) -> str:
        return f"trim(concat_ws('', {', '.join(self.fields)}))"

    def read(self) -> SparkTable:
        rows = None if self.partitions else self.heads[0].all_rows()
        if rows is None:
            return self._read_with_spark()
        profiles = self.columns.survey_rows([row for row in rows if not is_blank(row)])
        has_blanks = any(row and is_blank(row) for row in rows)
        return self._typed(profiles, has_blanks, garbled=UNDECODABLE in self.heads[0].text)

    def _read_with_spark(self) -> SparkTable:
        # Each check is surveyed as one more column, which is empty in the rows that pass it.
        checks = [
            f"IF({self.row_text} = '', 'x', NULL)",
            f"IF(contains({self.row_text}, '{UNDECODABLE}'), 'x', NULL)",
            f"IF({self.row_text} = '', NULL, left({_RAGGED}, 300))",
            f"IF({self._has_open_quote()}, left({self.fields[-1]}, 60), NULL)",
        ]
        try:
            profiles = self.columns.survey_frame(self._data(_RAGGED), checks)
        except Exception as error:
            if re.search("maximum number of characters|MALFORMED_CSV_RECORD", str(error)):
                raise too_long(str(self.files)) from None
            if "Unescaped quote" not in str(error):
                raise
            problem = "has a quoted field that is not closed where it ends"
            raise DataError(f"{self.files} {problem}. {_QUOTE_REMEDY}") from None
        blank, undecoded, ragged, open_quote = (one.examples(one.kinds - {"empty"}) for one in profiles[-4:])
        if (ragged or open_quote) and not self.multiline:
            # Either may be a quoted line break further down than the head.
            return replace(self, multiline=True)._read_with_spark()
        garbled = bool(undecoded) or UNDECODABLE in "".join(self.columns.cells)
        if ragged:
            self._refuse_wrong_encoding(garbled)
            raise DataError(
                self._ragged(profiles[-2].count(profiles[-2].kinds - {"empty"}), ragged[0].strip())
            )
        if open_quote and any(map(self._has_odd_quotes, self.files.uris)):
            raise DataError(
                f"{self.files} never closes the quote at {open_quote[0].strip()!r}. {_QUOTE_REMEDY}"
            )
        return self._typed(profiles, bool(blank), garbled)

    def _has_open_quote(self) -> str:
        """SQL for the trace of a quote left open in the last field, where it makes no row ragged."""
        dialect = self.heads[0].dialect
        if not dialect.quote:
            return "false"
        if not self.multiline:
            return f"endswith({self.fields[-1]}, {text_literal(dialect.quote)})"
        # It would have swallowed the rows after it, and so end in a line with a whole row's delimiters.
        row = rf"\n(?>[^\n]*?{re.escape(dialect.delimiter)}){{{len(self.fields) - 1}}}[^\n]*\s*\z"
        return f"{self.fields[-1]} RLIKE {text_literal(row)}"

    def _has_odd_quotes(self, uri: str) -> bool:
        with open_text(uri, self.settings.encoding) as file:
            return sum(line.count(self.heads[0].dialect.quote) for line in file) % 2 == 1

    def _ragged(self, rows: int, example: str) -> str:
        named_by = "input.columns" if self.settings.columns else "the header"
        return (
            f"{self.files} has {rows:,} {'row' if rows == 1 else 'rows'} without the {len(self.fields)} "
            f"fields of {named_by}, such as {example!r}. Correct the file, quoting any value that holds "
            f"{self.heads[0].dialect.delimiter!r}, or check input.delimiter and input.skip_rows."
        )

    def _refuse_wrong_encoding(self, garbled: bool, also: str = "") -> None:
        if garbled and (message := first_undecodable(self.files.uris, self.settings.encoding)):
            raise DataError(f"{message}\n{also}".strip()) from None

    def _typed(self, profiles: Sequence[Profile], has_blanks: bool, garbled: bool) -> SparkTable:
        frame = self._data()
        if has_blanks:
            # Only when needed, because the filter makes Spark parse every column.
            frame = frame.where(f"{self.row_text} != ''")
        try:
            table = self.columns.typed(frame, profiles)
        except DataError as error:
            # One message asks for every setting that the file needs.
            self._refuse_wrong_encoding(garbled, also=str(error))
            raise
        self._refuse_wrong_encoding(garbled)
        return table

    def _data(self, *extra: str) -> DataFrame:
        """The files' rows without those of totals."""
        frame = self._frame(*extra)
        totals = {"\x1f".join(cell.strip(" \t") for cell in one.totals) for one in self.heads if one.totals}
        if not totals:
            return frame
        cells = ", ".join(f"nvl(trim({field}), '')" for field in self.fields)
        row = f"concat_ws(chr(31), {cells})"
        return frame.where(f"NOT ({is_among(row, totals)})")

    def _frame(self, *extra: str) -> DataFrame:
        """The rows under the files' headers, as text."""
        dialect = self.heads[0].dialect
        names = [*self.fields, *extra, *self.files.partition_columns]
        reader = self.spark.read.schema(T.StructType([T.StructField(name, T.StringType()) for name in names]))
        reader = reader.options(
            sep=dialect.delimiter.replace("\\", "\\\\"),
            quote=dialect.quote,
            escape=dialect.escape,
            encoding=self.charset,
            multiLine=self.multiline,
            ignoreLeadingWhiteSpace=True,
            ignoreTrailingWhiteSpace=True,
            unescapedQuoteHandling="RAISE_ERROR" if self.multiline else "STOP_AT_DELIMITER",
            columnNameOfCorruptRecord=_RAGGED,
            maxCharsPerColumn=MAX_CELL_LENGTH,
            maxColumns=len(names) + 20_000,
        )
        if self.files.partition_columns:
            reader = reader.option("basePath", spark_path(self.files.path))
        heights = {one.header.height for one in self.heads}
        if heights == {0} or (heights == {1} and not self.settings.columns):
            return reader.csv([literal_path(one.uri) for one in self.heads], header=heights == {1})
        # Spark cannot skip rows. It numbers a single file's from 0, leaving out the empty lines.
        frames = [
            reader.csv(literal_path(one.uri)).where(f"monotonically_increasing_id() >= {one.lines_above}")
            for one in self.heads
        ]
        return reduce(lambda above, below: above.union(below), frames)
