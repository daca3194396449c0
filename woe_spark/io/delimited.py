"""CSV and its relatives: finds each file's delimiter, header and row of totals, and reads it as text."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.locations import for_people
from woe_spark.values.text_types import ColumnUses, TextTypes, UnreadableColumns, check_types

from .column_types import Scanner, typed_rows
from .dialect import ALIGNED, Dialect, Layout, never_closed
from .files import Files
from .header import Header, Row, find_header, is_blank, is_totals, usual_width
from .rows import HEAD_BYTES, Encoding, Part, Rows, WrongEncoding, compression_of

if TYPE_CHECKING:
    from woe_spark.settings import InputSettings

_DELIMITERS = (",", ";", "\t", "|")
_OPTIONS = ("quote", "escape", "multiline")
# How many rows show the delimiter and the header.
_TELLING_ROWS = 100
_TAIL_BYTES = 2**16
# Excel's way to state the delimiter.
_SEP_LINE = re.compile(r'"?sep=(.)"?[\r\n]')


def read_delimited(files: Files, settings: "InputSettings", uses: ColumnUses, scanner: Scanner) -> Rows:
    """Every row is checked here, in the one scan that finds the columns' types."""
    try:
        return _read(files, settings, uses, scanner, Encoding(settings.encoding))
    except WrongEncoding as wrong:
        message = str(wrong)
    # One message asks for every setting that the file needs. Other complaints would be about garbage.
    with suppress(DataError):
        try:
            _read(files, settings, uses, scanner, Encoding(settings.encoding, "replace"))
        except UnreadableColumns as unreadable:
            message += f"\n{unreadable}"
    raise DataError(message)


@dataclass(frozen=True)
class Head:
    """What the start and the end of one file show."""

    header: Header
    layout: Layout
    # False for a file whose lines end with a carriage return alone.
    has_line_feeds: bool


@dataclass(frozen=True)
class _Decode:
    layouts: Mapping[str, Layout]
    encoding: Encoding

    def __call__(self, part: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return self.layouts[part.uri].batches(part.blocks(self.encoding), columns, is_top=part.start == 0)


def _read(
    files: Files, settings: "InputSettings", uses: ColumnUses, scanner: Scanner, encoding: Encoding
) -> Rows:
    heads = _heads(files, settings, encoding)
    first = next(iter(heads.values()))
    names = first.header.names
    own = {name.lower() for name in names}
    partitions = files.partition_texts(list(heads)) if files.is_folder else {uri: {} for uri in heads}
    keys = [key for key in next(iter(partitions.values())) if key.lower() not in own]
    parts = [
        Part(uri, partition={key: pa.scalar(texts[key], pa.string()) for key in keys})
        for uri, texts in partitions.items()
    ]
    whole = Rows(
        schema=pa.schema([(name, pa.string()) for name in (*names, *keys)]),
        parts=parts,
        decode=_Decode({uri: replace(head.layout, names=names) for uri, head in heads.items()}, encoding),
        size=files.unpacked_size,
        is_lines=encoding.shows_line_ends and all(head.has_line_feeds for head in heads.values()),
    )

    check_types(whole.schema.names, settings, uses)
    semicolons = first.layout.dialect.delimiter == ";"
    types = TextTypes(whole.schema.names, settings, uses, semicolons, first.header.unnamed)
    if asks_for_multiline(settings):
        return typed_rows(whole, types, scanner)
    return files.in_parallel(whole, lambda rows: typed_rows(rows, types, scanner))


def asks_for_multiline(settings: "InputSettings") -> bool:
    return any(
        key.lower() == "multiline" and text.lower() == "true" for key, text in settings.options.items()
    )


def _heads(files: Files, settings: "InputSettings", encoding: Encoding) -> dict[str, Head]:
    """The head of each file that is not empty. They must agree, because fields are matched by position."""
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda uri: read_head(uri, files.sizes[uri], settings, encoding), files.uris)
        heads = {uri: head for uri, head in zip(files.uris, found, strict=True) if head}
    if not heads:
        below = f" below the {settings.skip_rows} that input.skip_rows skips" if settings.skip_rows else ""
        raise DataError(f"{files} is empty: it has no row{below}.")
    first, *others = (head.layout for head in heads.values())
    for other in others:
        if (other.names, other.dialect) != (first.names, first.dialect):
            odd = set(first.names) ^ set(other.names)
            difference = f"only one has {listing(sorted(odd))}" if odd else "their order or delimiter differs"
            raise DataError(
                f"{first.source} and {other.source} do not have the same columns: {difference}. "
                f"Make them agree, or narrow input.path with a glob.{files.narrowing_advice}"
            )
    return heads


def read_head(uri: str, size: int, settings: "InputSettings", encoding: Encoding) -> Head | None:
    """None for a file with no row at all."""
    source = for_people(uri)
    text, is_whole = _first_lines(uri, encoding, settings.skip_rows)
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
            raise never_closed(source, unread)
        return None
    named_by = "input.columns" if settings.columns else "the header"
    layout = Layout(source, dialect, header.names, named_by, ends[header.height])
    has_line_feeds = "\n" in text[:-1] or is_whole

    blocks = [text] if is_whole else Part(uri).blocks(encoding, HEAD_BYTES)
    can_seek = has_line_feeds and encoding.shows_line_ends and not compression_of(uri)
    tail = [text] if is_whole else Part(uri, max(size - _TAIL_BYTES, 0) if can_seek else 0).blocks(encoding)
    last = _last_row(deque(tail, maxlen=2), dialect)
    data = _as_rows(layout.batches(blocks, header.names, is_top=True))
    if len(last) == len(header.names) and is_totals(last, data, source):
        layout = replace(layout, totals=last)
    return Head(header, layout, has_line_feeds)


def _first_lines(uri: str, encoding: Encoding, skip_rows: int) -> tuple[str, bool]:
    """Enough whole lines to hold the header, and whether they are all of the file."""
    text = ""
    for block in Part(uri).blocks(encoding, HEAD_BYTES):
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
        aligned = _fit(Dialect(ALIGNED, quote, escape), text, settings.skip_rows)
        # One column of names, such as "Ann Lee", is not two.
        is_table = aligned.width > 2 or "  " in text
        if is_table and aligned.share > max(fits[best].share, 0.5):
            best = ALIGNED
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
