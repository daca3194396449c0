"""What Spark's tasks run to turn `Rows` into a DataFrame. It needs no pyspark."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from urllib.parse import unquote

import pyarrow as pa

from .rows import Part, Rows, compression_of

_LINES_PER_BLOCK = 10_000


def read_numbered(rows: Rows, numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Reads the parts at the given positions."""
    for batch in numbers:
        for number in batch.column(0).to_pylist():
            yield from _read(rows, rows.parts[number])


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
            yield from _read(rows, replace(part, lines=_joined(contents)))
        else:
            yield from _read(rows, replace(part, content=next(contents)))


def is_handed_by_lines(rows: Rows) -> bool:
    """Spark cannot unpack a zip."""
    return rows.is_lines and all(compression_of(part.uri) != ".zip" for part in rows.parts)


def failures(part: Part, _: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yields why a task cannot open the file, if so. It may lack the driver's packages or credentials."""
    try:
        with part.open_packed() as file:
            file.read(1)
    except Exception as error:  # Each store has errors of its own.
        yield pa.record_batch([[str(error)]], ["reason"])


def _read(rows: Rows, part: Part) -> Iterator[pa.RecordBatch]:
    for batch in rows.read(part, rows.schema.names):
        # Spark takes no dictionaries.
        yield from pa.Table.from_batches([batch]).cast(rows.schema).to_batches()


def _joined(lines: Iterator[bytes]) -> Iterator[bytes]:
    while some := list(islice(lines, _LINES_PER_BLOCK)):
        yield b"\n".join(some) + b"\n"


def _name_in_store(uri: str) -> str:
    """Spark may spell the scheme and the host in its own way."""
    return re.sub(r"^[\w+.-]+:(//[^/]*)?", "", uri)
