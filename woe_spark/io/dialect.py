"""Splits delimited text into Arrow columns, on either engine.

pyarrow parses the text. But it keeps the spaces around a field, takes a delimiter of one byte only, and lets
a quote that is never closed swallow the rows after it. So each block is checked first, and the few that it
would misread or refuse are split by one regular expression.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError
from woe_spark.scans.batch import MAX_CELL_LENGTH, require_short, too_long

from .header import Row, is_blank

# The delimiter of columns that are aligned: any run of spaces and tabs.
ALIGNED = "spaces"

_QUOTE_REMEDY = (
    "Close it, and double any quote inside it. If this file does not quote its fields, "
    'set input.options = { quote = "" }.'
)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    # Empty if fields are not quoted.
    quote: str = '"'
    escape: str = '"'

    def rows(self, text: str, source: str) -> Iterator[tuple[list[str], int]]:
        """Each row of some whole lines, and where it ends. It stops at a row whose quote is still open."""
        row = []
        for field in self._field.finditer(text):
            quoted, bare, line_end = field.groups()
            if quoted is not None:
                row.append(self._unescaped(quoted))
            elif not (self.quote and bare.startswith(self.quote)):
                row.append(bare.rstrip(" \t"))
            elif self._open_field.match(text, field.start(2)):
                return
            elif bare.count(self.quote) % 2 == 0:
                # Such as `"5" nails`, which has swallowed nothing.
                row.append(bare.rstrip(" \t"))
            else:
                problem = f"has a quoted field that is not closed where it ends, at {bare[:60]!r}"
                raise DataError(f"{source} {problem}. {_QUOTE_REMEDY}")
            if line_end:
                yield row, field.end()
                row = []

    def by_arrow(self, text: str, names: Sequence[str], columns: Sequence[str]) -> pa.RecordBatch | None:
        """The columns of some whole lines, or None unless pyarrow is sure to split them as `rows` does."""
        from pyarrow import csv

        content = text.encode()
        has_quotes = bool(self.quote) and self.quote in text
        if not self._is_regular(content, has_quotes):
            return None
        with suppress(pa.ArrowInvalid):
            table = csv.read_csv(
                pa.BufferReader(content),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
                csv.ParseOptions(
                    delimiter=self.delimiter, quote_char=self.quote or False, newlines_in_values=has_quotes
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(columns, pa.string()),
                    include_columns=columns,
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
            arrays = [column.combine_chunks() for column in table.columns]
            if not has_quotes and any(blank in text for blank in self._blanks):
                arrays = [_empty_as_null(pc.ascii_trim(one, self._blanks)) for one in arrays]
            return pa.record_batch(arrays, list(columns))
        return None

    def _is_regular(self, content: bytes, has_quotes: bool) -> bool:
        """Whether no row is blank and, if there are quotes, all are closed and no field is padded."""
        if len(self.delimiter) > 1 or not (self.delimiter + self.quote).isascii():
            return False
        block = pa.array([content], pa.binary())
        delimiter, quote, blanks = map(_as_codes, (self.delimiter, self.quote, self._blanks))
        if _is_found(rf"(?:\A|[\r\n])[{delimiter}{quote}{blanks}]+[\r\n]", block):
            return False
        if not has_quotes:
            return True
        if self.escape != self.quote and self.escape.encode() in content:
            return False
        ends = rf"{delimiter}\r\n"
        quoted = f"{quote}(?:[^{quote}]|{quote}{quote})*{quote}"
        bare = f"[^{ends}{blanks}{quote}](?:[^{ends}]*[^{ends}{blanks}])?"
        return _is_found(rf"\A(?:(?:{quoted}|{bare})?[{ends}])*\z", block)

    @cached_property
    def _blanks(self) -> str:
        """What may pad a field."""
        return " \t".replace(self.delimiter[0], "")

    @cached_property
    def _field(self) -> re.Pattern[str]:
        """Its groups are what stands inside quotes, or else the bare field, and the line end if any."""
        delimiter = "[ \t]" if self.delimiter == ALIGNED else re.escape(self.delimiter)
        bare = rf"[^{delimiter}\r\n]*" if len(self.delimiter) == 1 else rf"(?:(?!{delimiter})[^\r\n])*"
        quote = re.escape(self.quote)
        quoted = f"{quote}({self._inside_quotes}){quote}" if quote else "(?!)()"
        padding = f"[{self._blanks}]*"
        return re.compile(rf"{padding}(?:{quoted}|({bare})){padding}(?:(\r\n?|\n)|{delimiter})", re.DOTALL)

    @cached_property
    def _open_field(self) -> re.Pattern[str]:
        return re.compile(rf"{re.escape(self.quote)}{self._inside_quotes}\Z", re.DOTALL)

    @property
    def _inside_quotes(self) -> str:
        quote, escape = map(re.escape, (self.quote, self.escape))
        ordinary = f"[^{quote}{escape}]*"
        escaped = f"{quote}{quote}" if escape == quote else f"{quote}{quote}|{escape}."
        return f"{ordinary}(?:(?:{escaped}){ordinary})*"

    def _unescaped(self, quoted: str) -> str:
        if self.escape == self.quote:
            return quoted.replace(self.quote * 2, self.quote)
        marks = re.escape(self.quote + self.escape)
        return re.sub(f"[{marks}]([{marks}])", r"\1", quoted)


@dataclass(frozen=True)
class Layout:
    """How one file holds its table."""

    # The file, as messages name it.
    source: str
    dialect: Dialect
    names: tuple[str, ...]
    # Where the names come from, as messages say it.
    named_by: str
    # The number of characters above the data.
    offset: int
    # The last row, if it holds the totals of the others.
    totals: Row | None = None

    def batches(
        self, blocks: Iterable[str], columns: Sequence[str], is_top: bool
    ) -> Iterator[pa.RecordBatch]:
        """The rows of blocks of whole lines, which begin the file if `is_top`. All columns are text."""
        above = self.offset if is_top else 0
        open_row = ""
        for block in blocks:
            text = open_row + block[above:]
            above = max(above - len(block), 0)
            batch, open_row = self._batch(text, columns)
            if len(open_row) > 2 * MAX_CELL_LENGTH:
                raise too_long(self.source)
            for name, column in zip(columns, batch.columns, strict=True):
                require_short(column, name)
            yield batch
        if open_row:
            raise never_closed(self.source, open_row)
        if above:
            raise DataError(f"{self.source} ends within its header. Check that nothing is writing to it.")

    def _batch(self, text: str, columns: Sequence[str]) -> tuple[pa.RecordBatch, str]:
        """The whole rows of the text, and the start of a row that goes on in the next block."""
        if not self._may_hold_totals(text):
            batch = self.dialect.by_arrow(text, self.names, columns)
            if batch is not None:
                return batch, ""
        rows = []
        start = 0
        for row, end in self.dialect.rows(text, self.source):
            if not is_blank(row) and row != self.totals:
                if len(row) != len(self.names):
                    raise self._ragged(text[start:end])
                rows.append(row)
            start = end
        positions = {name: position for position, name in enumerate(self.names)}
        arrays = [pa.array([row[positions[name]] or None for row in rows], pa.string()) for name in columns]
        return pa.record_batch(arrays, list(columns)), text[start:]

    def _may_hold_totals(self, text: str) -> bool:
        # Only a field without a quote or an escape in it is sure to stand in the text as it is.
        marks = {self.dialect.quote, self.dialect.escape}
        return bool(self.totals) and all(cell in text for cell in self.totals or () if marks.isdisjoint(cell))

    def _ragged(self, line: str) -> DataError:
        return DataError(
            f"{self.source} has a row without the {len(self.names)} fields of {self.named_by}: "
            f"{line.strip()[:300]!r}. Correct the file, quoting any value that holds "
            f"{self.dialect.delimiter!r}, or check input.delimiter and input.skip_rows."
        )


def never_closed(source: str, row: str) -> DataError:
    return DataError(
        f"{source} never closes a quote in {row.strip().splitlines()[0][:100]!r}. {_QUOTE_REMEDY}"
    )


def _as_codes(characters: str) -> str:
    return "".join(f"\\x{ord(one):02x}" for one in characters)


def _is_found(pattern: str, block: pa.Array) -> bool:
    """Arrow's engine goes through a block many times faster than Python's, and lets other threads run."""
    return pc.match_substring_regex(block, pattern)[0].as_py()


def _empty_as_null(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(texts, ""), None, texts)
