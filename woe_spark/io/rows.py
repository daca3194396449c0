"""The rows of some files, cut into parts that any thread or Spark task can read.

Executors import this module and the formats' decoders, so those need only numpy and pyarrow.
"""

import bz2
import codecs
import gzip
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa

from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.locations import LOCAL, filesystem, for_people, is_hidden
from woe_spark.values.columns import Parser
from woe_spark.values.reading import Reading
from woe_spark.values.text_types import UnreadableColumns

COMPRESSIONS = (".gz", ".bz2", ".zip")
# A text file is cut into parts of this size, and a part is decoded in blocks.
PART_BYTES = 2**24
BLOCK_BYTES = 2**22
# Enough for a header and some rows of a very wide file.
HEAD_BYTES = 2**18

_MAX_BATCH_ROWS = 2**17
_LINES_PER_BLOCK = 10_000
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile)


def codec_of(encoding: str) -> str:
    """Python's name for `input.encoding`. A byte order mark is dropped from any file."""
    try:
        "".encode(encoding)
    except LookupError:
        raise SettingsError(
            f'input.encoding = {encoding!r} is not an encoding. Examples are "utf-8", "cp1252" and "cp932".'
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def shows_line_ends(codec: str) -> bool:
    """Whether a line can be found and decoded without the bytes before it, unlike in UTF-16."""
    return "\n".encode(codec) == b"\n" and not codec.startswith(("iso2022", "utf-7", "hz"))


@dataclass(frozen=True)
class Part:
    """A file, or a range of it in the unit of its format: bytes, row groups, stripes or rows."""

    uri: str
    start: int = 0
    end: int | None = None
    # The values of the columns that folders' names or a table's log give.
    partition: Mapping[str, pa.Scalar] = field(default_factory=dict)
    # Where only Spark reaches the store, it hands over the file's bytes, or else the part's unpacked lines.
    content: bytes | None = None
    lines: Iterable[bytes] | None = None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The whole file, unpacked."""
        try:
            with ExitStack() as stack:
                yield stack.enter_context(self._unpacked(stack.enter_context(self.open_packed())))
        except FileNotFoundError:
            raise self.gone() from None
        except _DAMAGE as error:
            reason = str(error).rstrip(".")
            raise DataError(f"{for_people(self.uri)} cannot be read: {reason}. Check the file.") from None

    def open_packed(self) -> IO[bytes]:
        if self.content is not None:
            return io.BytesIO(self.content)
        if self.uri.startswith(LOCAL):
            return open(self.uri.removeprefix(LOCAL), "rb")
        fs, name = filesystem(self.uri)
        return fs.open(name, "rb")

    def probe(self) -> None:
        """Raises if this process cannot read the file."""
        with self.open_packed() as file:
            file.read(1)

    def gone(self) -> DataError:
        return DataError(
            f"The input's file {for_people(self.uri)} was deleted or replaced after it was listed. "
            "Read the input again once nothing is writing to it."
        )

    def blocks(self, codec: str, size: int = BLOCK_BYTES) -> Iterator[str]:
        """The lines that begin in this range of bytes, in blocks that each end with a line end."""
        at_start = self.start == 0
        unfinished = ""
        for text in self._decoded(codec, size):
            if at_start:
                text = text.removeprefix("\ufeff")
                at_start = False
            cut = max(text.rfind("\n"), text.rfind("\r")) + 1
            if cut:
                yield unfinished + text[:cut]
                unfinished = ""
            unfinished += text[cut:]
        if unfinished:
            yield unfinished + "\n"

    def _decoded(self, codec: str, size: int) -> Iterator[str]:
        try:
            yield from codecs.iterdecode(self._chunks(size) if self.lines is None else self.lines, codec)
        except UnicodeError as error:
            near = ""
            if isinstance(error, UnicodeDecodeError):
                near = f" near {error.object[max(error.start - 12, 0) : error.end + 12]!r}"
            raise DataError(
                f"{for_people(self.uri)} is not {codec}{near}. Set input.encoding to the one it was "
                'saved in, such as "cp1252" (Western Windows), "cp932" (Japanese Windows) or "utf-16".'
            ) from None

    def _chunks(self, size: int) -> Iterator[bytes]:
        with self.open() as file:
            if self.start:
                # A line that began earlier belongs to the part before.
                file.seek(self.start - 1)
                file.readline()
            if self.end is None:
                yield from iter(lambda: file.read(size), b"")
                return
            chunk = b"\n"
            while chunk and file.tell() < self.end:
                chunk = file.read(min(size, self.end - file.tell()))
                yield chunk
            if not chunk.endswith(b"\n"):
                yield file.readline()

    def _unpacked(self, file: IO[bytes]) -> Any:
        compression = compression_of(self.uri)
        if compression == ".zip":
            archive = zipfile.ZipFile(file)
            try:
                return archive.open(zipped_name(archive, self.uri))
            except RuntimeError as error:  # It has a password, or a method that Python lacks.
                raise DataError(f"{for_people(self.uri)} cannot be unzipped: {error}. Unzip it.") from None
        if compression == ".gz":
            return gzip.open(file)
        return bz2.open(file) if compression == ".bz2" else file


def compression_of(name: str) -> str | None:
    extension = posixpath.splitext(name)[1].lower()
    return extension if extension in COMPRESSIONS else None


def zipped_name(archive: zipfile.ZipFile, uri: str) -> str:
    """The name of the archive's one file, leaving out folders and what macOS adds."""
    names = [name for name in archive.namelist() if not name.endswith("/") and not is_hidden(name)]
    if len(names) != 1:
        found = listing(names, 5) or "no file"
        raise DataError(f"{for_people(uri)} holds {found}, but only a zip of one file is read. Unzip it.")
    return names[0]


# Reads some of the columns that a part's file itself holds.
Decode = Callable[[Part, Sequence[str]], Iterator[pa.RecordBatch]]
# Changes one column's values. It is given the column's name, for its messages.
Convert = Callable[[pa.Array, str], pa.Array]


@dataclass(frozen=True)
class Rows:
    """A table as files hold it, before an engine takes it."""

    schema: pa.Schema
    parts: Sequence[Part]
    decode: Decode
    # About the bytes of the files, once unpacked.
    size: int = 0
    # Whether the files are lines of text, and whether they may be cut at any line end.
    is_lines: bool = False
    is_divisible: bool = False
    # Whether `decode` holds the rows itself, and opens no file.
    is_held: bool = False
    # What is applied to each column after decoding, in order.
    conversions: Mapping[str, tuple[Convert, ...]] = field(default_factory=dict)
    # How the columns that were text got their types.
    parsers: Mapping[str, Parser] = field(default_factory=dict)
    # The version of a Delta table.
    version: int | None = None

    @property
    def pieces(self) -> list["_Piece"]:
        return [_Piece(self, part) for part in self.parts]

    @property
    def readings(self) -> dict[str, Reading]:
        return {name: parser.reading for name, parser in self.parsers.items()}

    @property
    def numbers_with_words(self) -> frozenset[str]:
        return frozenset(name for name, parser in self.parsers.items() if parser.has_special_words)

    def read(self, part: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        own = [name for name in columns if name not in part.partition]
        # Some column has to be decoded, if only to count the rows.
        own = own or [name for name in self.schema.names if name not in part.partition][:1]
        for decoded in self.decode(part, own):
            for start in range(0, len(decoded), _MAX_BATCH_ROWS):
                batch = decoded.slice(start, _MAX_BATCH_ROWS)
                yield pa.record_batch([self._column(name, batch, part) for name in columns], list(columns))

    def converted(self, changes: Mapping[str, tuple[pa.DataType, Convert]]) -> "Rows":
        """The same rows, in which each of these columns is converted to a new type."""
        fields = [one.with_type(changes[one.name][0]) if one.name in changes else one for one in self.schema]
        conversions = dict(self.conversions)
        for name, (_, convert) in changes.items():
            conversions[name] = (*conversions.get(name, ()), convert)
        return replace(self, schema=pa.schema(fields), conversions=conversions)

    def convert(self, column: pa.Array, name: str) -> pa.Array:
        for convert in self.conversions.get(name, ()):
            column = convert(column, name)
        return column

    def in_parallel(self, sizes: Mapping[str, int], check: Callable[["Rows"], "Rows"]) -> "Rows":
        """Runs `check`, which reads every row, on lines of text that are cut into parts if that is safe.

        A cut inside a quoted field leaves that quote open at the end of its part, which is an error. So
        parts that all pass were all cut between rows. After an error only whole files can show its cause.
        """
        if not self.is_lines or self.size <= PART_BYTES:
            return check(self)
        parts: list[Part] = []
        for whole in self.parts:
            cuts = [] if compression_of(whole.uri) else list(range(PART_BYTES, sizes[whole.uri], PART_BYTES))
            ranges = zip([0, *cuts], [*cuts, None], strict=True)
            parts += (replace(whole, start=start, end=end) for start, end in ranges)
        try:
            return check(replace(self, parts=parts, is_divisible=True))
        except UnreadableColumns:
            raise
        except DataError:
            return check(self)

    def _column(self, name: str, batch: pa.RecordBatch, part: Part) -> pa.Array:
        if name in part.partition:
            return self.convert(pa.repeat(part.partition[name], len(batch)), name)
        return self.convert(batch[name], name)


@dataclass(frozen=True)
class _Piece:
    rows: Rows
    part: Part

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return self.rows.read(self.part, columns)


# What Spark's tasks run to turn `Rows` into a DataFrame


def read_numbered(rows: Rows, numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Reads the parts at the given positions."""
    for batch in numbers:
        for number in batch.column(0).to_pylist():
            yield from _whole_rows(rows, rows.parts[number])


def read_handed(rows: Rows, handed: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Decodes the bytes that Spark has read: rows of a file, the start of its split, and the content."""
    parts = {_name_in_store(part.uri): part for part in rows.parts}
    by_lines = is_handed_by_lines(rows)
    records = (
        row for batch in handed for row in zip(*(one.to_pylist() for one in batch.columns), strict=True)
    )
    for (file, start), run in groupby(records, lambda record: record[:2]):
        part = replace(parts[_name_in_store(unquote(file))], start=start, end=None)
        contents = (content for _, _, content in run)
        if by_lines:
            yield from _whole_rows(rows, replace(part, lines=_joined(contents)))
        else:
            yield from _whole_rows(rows, replace(part, content=next(contents)))


def is_handed_by_lines(rows: Rows) -> bool:
    """Spark cannot unpack a zip."""
    return rows.is_lines and all(compression_of(part.uri) != ".zip" for part in rows.parts)


def _whole_rows(rows: Rows, part: Part) -> Iterator[pa.RecordBatch]:
    for batch in rows.read(part, rows.schema.names):
        # Spark takes no dictionaries.
        yield from pa.Table.from_batches([batch]).cast(rows.schema).to_batches()


def _joined(lines: Iterator[bytes]) -> Iterator[bytes]:
    while some := list(islice(lines, _LINES_PER_BLOCK)):
        yield b"\n".join(some) + b"\n"


def _name_in_store(uri: str) -> str:
    """Spark may spell the scheme and the host in its own way."""
    return re.sub(r"^[\w+.-]+:(//[^/]*)?", "", uri)
