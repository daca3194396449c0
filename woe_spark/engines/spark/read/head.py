"""The start of a delimited file, read on the driver for its delimiter and its header."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.locations import for_people
from woe_spark.settings import InputSettings
from woe_spark.values.columns import too_long
from woe_spark.values.description import MAX_CELL_LENGTH

from .encodings import open_text
from .header import Header, Row, find_header, is_blank, usual_width
from .totals import is_totals

# A file up to this size is surveyed on the driver, in less time than a Spark job takes to start.
SMALL_FILE_CHARACTERS = 2**22
# Enough for a header and some rows of a very wide file.
HEAD_CHARACTERS = 2**18

_DELIMITERS = (",", ";", "\t", "|")
_SNIFFED_CHARACTERS = 2**16
_OPTIONS = ("quote", "escape", "multiline")
# Excel's way to state the delimiter.
_SEP_LINE = re.compile(r'"?sep=(.)"?[\r\n]')
_CONTROL = re.compile(r"[\x00-\x09\x0b\x0c\x0e-\x1f]")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escape: str = '"'
    multiline: bool = False

    def reader(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        # Python's reader takes a delimiter of one character and, before 3.11, no NUL.
        delimiter = self.delimiter if len(self.delimiter) == 1 else "\x1f"
        return csv.reader(
            (line.replace(self.delimiter, delimiter).replace("\0", "") for line in lines),
            delimiter=delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=None if self.escape == self.quote else self.escape,
            skipinitialspace=delimiter != " ",
            strict=strict,
        )

    def rows(self, text: str, strict: bool = False) -> list[list[str]]:
        rows: list[list[str]] = []
        try:
            rows.extend(self.reader(io.StringIO(text, newline=""), strict))
        except csv.Error:
            # A field too long for Python ends the head early. Spark then reads the file.
            if strict:
                raise
        return rows


@dataclass(frozen=True)
class Head:
    uri: str
    text: str
    is_whole: bool
    dialect: Dialect
    rows: list[list[str]]
    header: Header
    has_quoted_newline: bool
    # The file's last row, if that holds the totals of the others.
    totals: Row | None = None

    def shortened(self) -> "Head":
        """Without its data, so that the heads of many files fit in memory."""
        return replace(self, text="", is_whole=False, rows=self.rows[: self.header.height])

    @property
    def lines_above(self) -> int:
        """How many rows Spark finds above the data. It passes over empty lines."""
        return sum(len(row) > 1 or not is_blank(row) for row in self.rows[: self.header.height])

    def all_rows(self) -> list[Row] | None:
        """The data, if the file is small and so regular that Spark is sure to split it the same way."""
        dialect, data = self.dialect, self.rows[self.header.height :]
        if not self.is_whole or dialect.escape != dialect.quote or self.has_quoted_newline:
            return None
        if _CONTROL.search(self.text.replace(dialect.delimiter, "")):
            return None
        if any(len(row) != len(self.header.names) and not is_blank(row) for row in data):
            return None
        try:
            dialect.rows(self.text, strict=True)
        except csv.Error:
            return None
        return [row for row in data if row != self.totals]


def read_head(uri: str, settings: InputSettings, limit: int) -> Head | None:
    """None for a file with no row at all."""
    try:
        with open_text(uri, settings.encoding) as file:
            text = file.read(limit)
            is_whole = len(text) < limit
            text = (text + file.readline(2 * MAX_CELL_LENGTH)).removeprefix("\ufeff")
    except (OSError, EOFError, UnicodeError) as error:
        raise DataError(f"{for_people(uri)} cannot be read as {settings.encoding} text: {error}.") from None
    if stated := _SEP_LINE.match(text):
        skipped = max(settings.skip_rows, 1)
        settings = settings.model_copy(
            update={"delimiter": settings.delimiter or stated[1], "skip_rows": skipped}
        )
    dialect = _dialect(text, settings)
    if (
        max(map(len, text.replace("\r", "\n").replace(dialect.delimiter, "\n").split("\n")))
        > MAX_CELL_LENGTH + 2
    ):
        raise too_long(for_people(uri))
    rows = dialect.rows(text)
    header = find_header(rows, settings, for_people(uri))
    has_quoted_newline = any("\n" in cell or "\r" in cell for row in rows for cell in row)
    if header is None:
        return None
    head = Head(uri, text, is_whole, dialect, rows, header, has_quoted_newline)
    return replace(head, totals=_totals(head, settings.encoding))


def _totals(head: Head, encoding: str) -> Row | None:
    def among(ending: list[list[str]], rows: Iterable[Row]) -> Row | None:
        last = next((row for row in reversed(ending) if not is_blank(row)), [])
        data = islice(rows, head.header.height, None)
        is_row = len(last) == len(head.header.names)
        return last if is_row and is_totals(last, data, for_people(head.uri)) else None

    if head.is_whole:
        return among(head.rows, head.rows)
    # Spark will say what is wrong with a damaged file.
    with suppress(csv.Error, OSError, EOFError, UnicodeError), open_text(head.uri, encoding) as file:
        # Each line by itself, as the end may begin inside a quoted field.
        ending = [row for line in _last_lines(head.uri, encoding) for row in head.dialect.rows(line)]
        return among(ending, head.dialect.reader(file))
    return None


def _last_lines(uri: str, encoding: str) -> list[str]:
    with open_text(uri, encoding) as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(max(size - _SNIFFED_CHARACTERS, 0))
        return file.readlines()[1:]


def _dialect(text: str, settings: InputSettings) -> Dialect:
    options = {key.lower(): value for key, value in settings.options.items()}
    if unknown := [key for key in settings.options if key.lower() not in _OPTIONS]:
        raise SettingsError(
            f"input.options for a CSV file takes quote, escape and multiLine, not {listing(unknown)}. Use "
            "input.delimiter, encoding, skip_rows, columns, null_values and types for the rest."
        )
    quote = options.get("quote", '"')
    escape = options.get("escape", quote) or quote
    if len(quote) > 1 or len(escape) > 1:
        raise SettingsError("input.options: quote and escape are one character each.")
    multiline = options.get("multiline", "").lower() == "true"
    delimiters = [settings.delimiter.replace("\\t", "\t")] if settings.delimiter else _DELIMITERS
    choices = [Dialect(delimiter, quote, escape, multiline) for delimiter in delimiters]
    return max(choices, key=lambda dialect: _fit(dialect, text[:_SNIFFED_CHARACTERS], settings.skip_rows))


def _fit(dialect: Dialect, text: str, skip_rows: int) -> tuple[bool, float, int]:
    """How well a delimiter explains the text: it splits the first row, and many rows alike, into many."""
    rows = [row for row in dialect.rows(text)[skip_rows:] if not is_blank(row)]
    widths = [len(row) for row in rows]
    if max(widths, default=1) == 1:
        return False, 0.0, 1
    width = usual_width([row for row in rows if len(row) > 1])
    share = widths.count(width) / len(widths)
    # Commas inside the values of a file with only one column are not delimiters.
    if widths[0] == 1 and share < 0.5 and dialect.delimiter != ",":
        return False, -1.0, 1
    return widths[0] == width, share, width
