"""CSV and its relatives: finds each file's delimiter, header and row of totals, and reads it as text.

pyarrow parses the text. But it keeps the spaces around a field, takes a delimiter of one byte only, and lets
a quote that is never closed swallow the rows after it. So each block is checked first, and the few that it
would misread or refuse are split by one regular expression.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.locations import for_people
from woe_spark.scans.batch import MAX_CELL_LENGTH, require_short, too_long
from woe_spark.values.text_types import ColumnUses, TextTypes

from .column_types import Scanner, typed_rows
from .files import Files
from .header import Row, find_header, is_blank, is_totals, usual_width
from .rows import HEAD_BYTES, Part, Rows, codec_of, compression_of, shows_line_ends
from .spark_types import empty_as_null

if TYPE_CHECKING:
    from woe_spark.settings import InputSettings

_DELIMITERS = (",", ";", "\t", "|")
# The delimiter of columns that are aligned: any run of spaces and tabs.
_ALIGNED = "spaces"
_OPTIONS = ("quote", "escape", "multiline")
# How many rows show the delimiter and the header.
_TELLING_ROWS = 100
_TAIL_BYTES = 2**16
# Excel's way to state the delimiter.
_SEP_LINE = re.compile(r'"?sep=(.)"?[\r\n]')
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
                arrays = [empty_as_null(pc.ascii_trim(one, self._blanks)) for one in arrays]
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
        delimiter = "[ \t]" if self.delimiter == _ALIGNED else re.escape(self.delimiter)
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
    # Those that were made up for a blank in the header.
    unnamed: frozenset[str] = frozenset()
    # Where the names come from, as messages say it.
    named_by: str = "the header"
    # The number of characters above the data.
    offset: int = 0
    # Whether a line can be found without reading those before it.
    is_lines: bool = True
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
            raise _never_closed(self.source, open_row)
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


def _never_closed(source: str, row: str) -> DataError:
    return DataError(
        f"{source} never closes a quote in {row.strip().splitlines()[0][:100]!r}. {_QUOTE_REMEDY}"
    )


def _as_codes(characters: str) -> str:
    return "".join(f"\\x{ord(one):02x}" for one in characters)


def _is_found(pattern: str, block: pa.Array) -> bool:
    """Arrow's engine goes through a block many times faster than Python's, and lets other threads run."""
    return pc.match_substring_regex(block, pattern)[0].as_py()


def read_delimited(files: Files, settings: "InputSettings", uses: ColumnUses, scanner: Scanner) -> Rows:
    """Every row is checked here, in the one scan that finds the columns' types."""
    layouts = _layouts(files, settings)
    first = next(iter(layouts.values()))
    own = {name.lower() for name in first.names}
    partitions = files.partition_texts(list(layouts)) if files.is_folder else {uri: {} for uri in layouts}
    keys = [key for key in next(iter(partitions.values())) if key.lower() not in own]
    parts = [
        Part(uri, partition={key: pa.scalar(texts[key], pa.string()) for key in keys})
        for uri, texts in partitions.items()
    ]
    whole = Rows(
        schema=pa.schema([(name, pa.string()) for name in (*first.names, *keys)]),
        parts=parts,
        decode=partial(_decoded, layouts, codec_of(settings.encoding)),
        size=files.unpacked_size,
        is_lines=all(layout.is_lines for layout in layouts.values()),
    )
    semicolons = first.dialect.delimiter == ";"
    types = TextTypes(whole.schema.names, settings, uses, semicolons, first.unnamed)
    if asks_for_multiline(settings):
        return typed_rows(whole, types, scanner)
    return whole.in_parallel(files.sizes, lambda rows: typed_rows(rows, types, scanner))


def _decoded(
    layouts: Mapping[str, Layout], codec: str, part: Part, columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    return layouts[part.uri].batches(part.blocks(codec), columns, is_top=part.start == 0)


def asks_for_multiline(settings: "InputSettings") -> bool:
    return any(
        key.lower() == "multiline" and text.lower() == "true" for key, text in settings.options.items()
    )


def _layouts(files: Files, settings: "InputSettings") -> dict[str, Layout]:
    """That of each file that is not empty. They must agree, because fields are matched by position."""
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda uri: find_layout(uri, files.sizes[uri], settings), files.uris)
        layouts = {uri: layout for uri, layout in zip(files.uris, found, strict=True) if layout}
    if not layouts:
        below = f" below the {settings.skip_rows} that input.skip_rows skips" if settings.skip_rows else ""
        raise DataError(f"{files} is empty: it has no row{below}.")
    first, *others = layouts.values()
    for other in others:
        if (other.names, other.dialect) != (first.names, first.dialect):
            odd = set(first.names) ^ set(other.names)
            difference = f"only one has {listing(sorted(odd))}" if odd else "their order or delimiter differs"
            raise DataError(
                f"{first.source} and {other.source} do not have the same columns: {difference}. "
                f"Make them agree, or narrow input.path with a glob.{files.narrowing_advice}"
            )
    return layouts


def find_layout(uri: str, size: int, settings: "InputSettings") -> Layout | None:
    """Returns what the start and the end of a file show, or None if it has no row at all."""
    source = for_people(uri)
    codec = codec_of(settings.encoding)
    text, is_whole = _first_lines(uri, codec, settings.skip_rows)
    if stated := _SEP_LINE.match(text):
        changes = {"delimiter": settings.delimiter or stated[1], "skip_rows": max(settings.skip_rows, 1)}
        settings = settings.model_copy(update=changes)
    dialect = _dialect(text, settings)
    rows = []
    ends = [0]
    filled = 0
    for row, end in dialect.rows(text, source):
        rows.append(row)
        ends.append(end)
        filled += not is_blank(row)
        if filled > settings.skip_rows + _TELLING_ROWS:
            break
    header = find_header(rows, settings, source)
    if header is None:
        if unread := text[ends[-1] :]:
            raise _never_closed(source, unread)
        return None
    named_by = "input.columns" if settings.columns else "the header"
    # Some files end their lines with a carriage return alone.
    is_lines = shows_line_ends(codec) and ("\n" in text[:-1] or is_whole)
    layout = Layout(source, dialect, header.names, header.unnamed, named_by, ends[header.height], is_lines)

    blocks = [text] if is_whole else Part(uri).blocks(codec, HEAD_BYTES)
    can_seek = is_lines and not compression_of(uri)
    tail = [text] if is_whole else Part(uri, max(size - _TAIL_BYTES, 0) if can_seek else 0).blocks(codec)
    last = _last_row(deque(tail, maxlen=2), dialect)
    data = _as_rows(layout.batches(blocks, header.names, is_top=True))
    if len(last) == len(header.names) and is_totals(last, data, source):
        return replace(layout, totals=last)
    return layout


def _first_lines(uri: str, codec: str, skip_rows: int) -> tuple[str, bool]:
    """Enough whole lines to hold the header, and whether they are all of the file."""
    text = ""
    for block in Part(uri).blocks(codec, HEAD_BYTES):
        filled = text.strip()
        if len(text) > HEAD_BYTES // 2 and max(filled.count("\n"), filled.count("\r")) > skip_rows:
            return text, False
        text += block
    return text, True


def _last_row(blocks: Sequence[str], dialect: Dialect) -> Row:
    """The last line that is not blank. Each is split by itself, as the end may begin inside quotes."""
    with suppress(DataError):
        for line in reversed("".join(blocks)[-_TAIL_BYTES:].splitlines()[1:]):
            for row, _ in dialect.rows(f"{line}\n", ""):
                if not is_blank(row):
                    return row
    return []


def _as_rows(batches: Iterator[pa.RecordBatch]) -> Iterator[Row]:
    for batch in batches:
        for start in range(0, len(batch), 1_000):
            columns = (column.fill_null("").to_pylist() for column in batch.slice(start, 1_000).columns)
            yield from zip(*columns, strict=True)


class _Fit(NamedTuple):
    """How well a delimiter explains a text. The greater fit is the better."""

    splits_first_row: bool
    # The share of the rows that have the usual number of fields.
    share: float
    width: int


def _dialect(text: str, settings: "InputSettings") -> Dialect:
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
    if settings.delimiter:
        return Dialect(settings.delimiter.replace("\\t", "\t"), quote, escape)

    fits = {one: _fit(Dialect(one, quote, escape), text, settings.skip_rows) for one in _DELIMITERS}
    best = max(fits, key=fits.__getitem__)
    if not fits[best].splits_first_row:
        aligned = _fit(Dialect(_ALIGNED, quote, escape), text, settings.skip_rows)
        # One column of names, such as "Ann Lee", is not two.
        is_table = aligned.width > 2 or "  " in text
        if is_table and aligned.share > max(fits[best].share, 0.5):
            best = _ALIGNED
    return Dialect(best, quote, escape)


def _fit(dialect: Dialect, text: str, skip_rows: int) -> _Fit:
    rows: list[Row] = []
    # The wrong delimiter makes nonsense of quotes.
    with suppress(DataError):
        filled = (row for row, _ in islice(dialect.rows(text, ""), skip_rows, None) if not is_blank(row))
        rows.extend(islice(filled, _TELLING_ROWS))
    widths = [len(row) for row in rows]
    if max(widths, default=1) == 1:
        return _Fit(False, 0.0, 1)
    width = usual_width([row for row in rows if len(row) > 1])
    share = widths.count(width) / len(widths)
    # Semicolons and the like inside the values of a file with only one column are not delimiters.
    if widths[0] == 1 and share < 0.5 and dialect.delimiter != ",":
        return _Fit(False, -1.0, 1)
    return _Fit(widths[0] == width, share, width)
