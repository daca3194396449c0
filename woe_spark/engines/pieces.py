"""Pieces of a table that a thread or a Spark task can read by itself, as Arrow batches.

This runs on the executors, so it needs only pyarrow, and s3fs for files on S3.
"""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from threading import Lock
from typing import IO, Any, Protocol

import numpy as np
import pyarrow as pa

from woe_spark.errors import DataError, SettingsError
from woe_spark.locations import LOCAL, filesystem, for_people
from woe_spark.scans.aggregation import BATCH_ROWS
from woe_spark.scans.batch import Batch, Flags
from woe_spark.scans.scan import Scan

# What one task does with its batches.
Work = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]
# The value of each partition column, which the file itself lacks.
PartitionValues = Mapping[str, pa.Scalar]

# The Arrow types that hold just what Spark's do, by Spark's names.
SPARK_TYPES = {
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
}
BLOCKS = pa.schema({"grouping": pa.string(), "block": pa.binary()})
# Spark 3 sends Python 10,000 values at once whatever their size, so a block is cached in chunks of this size.
# Any other size ends a block. Arrow pads a block to a multiple of 8, so a whole one cannot have this size.
_CHUNK_BYTES = 2**14 + 1
# The bytes of rows that one spool keeps in memory.
HELD_BYTES = 128 * 2**20
_MAX_BATCH_ROWS = 2**17
_MAX_BATCH_VALUES = 16_000_000


class Piece(Protocol):
    """Some of a table's rows, such as a file or a row group. It is read once for each scan."""

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yields batches of these columns, in this order. Text may be dictionary-encoded."""


class Condition(Protocol):
    """Picks rows by the values of some columns."""

    @property
    def columns(self) -> Sequence[str]: ...

    def holds(self, batch: Batch) -> Flags: ...


def read_pieces(pieces: Iterable[Piece], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    for piece in pieces:
        yield from piece.read(columns)


def share_out(pieces: Sequence[Piece], tasks: int) -> list[Sequence[Piece]]:
    """Divides the pieces, in order, between at most so many tasks. There is always at least one task."""
    tasks = max(1, min(tasks, len(pieces)))
    bounds = [len(pieces) * task // tasks for task in range(tasks + 1)]
    return [pieces[start:end] for start, end in pairwise(bounds)]


@dataclass(frozen=True)
class HeldPiece:
    """Rows that are in memory."""

    rows: pa.Table
    batch_rows: int = BATCH_ROWS

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return iter(self.rows.select(columns).to_batches(self.batch_rows))


@dataclass(frozen=True)
class FilteredPiece:
    """The rows of another piece for which a condition holds."""

    piece: Piece
    condition: Condition

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        needed = list(dict.fromkeys([*columns, *self.condition.columns]))
        for rows in self.piece.read(needed):
            kept = self.condition.holds(Batch.of(rows, needed))
            wanted = rows.select(columns)
            if kept.any():
                yield wanted if kept.all() else wanted.filter(kept)


@dataclass(frozen=True)
class ParquetPiece:
    """Some row groups of a Parquet file."""

    uri: str
    row_groups: tuple[int, ...]
    partition: PartitionValues
    # The type of each column of times. Files differ in their units, and INT96 does not state its zone.
    times: Mapping[str, pa.DataType]
    # The file's `layout_of` when its row groups were chosen.
    layout: int

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        try:
            yield from self._batches(columns)
        except pa.ArrowInvalid as error:
            raise self._changed() from error
        except OSError as error:
            # A failure of the disk or the network has a number or a class of its own.
            if type(error) is not OSError or error.errno:
                raise
            raise self._changed() from error

    def _changed(self) -> DataError:
        return DataError(
            f"The input's file {for_people(self.uri)} is damaged, or was replaced during the job. "
            "Restore it, or run again."
        )

    def _batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        size = min(_MAX_BATCH_ROWS, _MAX_BATCH_VALUES // len(columns))
        stored = [name for name in columns if name not in self.partition]
        with open_parquet(self.uri, dictionaries=stored, coerce_int96_timestamp_unit="us") as file:
            if layout_of(file.metadata) != self.layout:
                raise self._changed()
            for group in self.row_groups:
                for rows in file.iter_batches(size, [group], stored, use_threads=False):
                    yield pa.record_batch([self._column(rows, name) for name in columns], list(columns))

    def _column(self, rows: pa.RecordBatch, name: str) -> pa.Array:
        if name in self.partition:
            return pa.repeat(self.partition[name], rows.num_rows)
        return rows[name].cast(self.times[name]) if name in self.times else rows[name]


def layout_of(footer: Any) -> int:
    """Returns a hash of the sizes of a file's row groups, which tells it from a later file of its name."""
    groups = map(footer.row_group, range(footer.num_row_groups))
    return hash(tuple((group.num_rows, group.total_byte_size) for group in groups))


@contextmanager
def open_parquet(uri: str, dictionaries: Sequence[str] = (), **options: Any) -> Iterator[Any]:
    """Opens a `ParquetFile` that checks its pages. A store is asked for just the columns read, all at once.

    Those of the columns `dictionaries` that hold text stay dictionary-encoded, which is quicker to count.
    """
    import pyarrow.parquet as pq

    is_local = uri.startswith(LOCAL)
    if is_local:
        stream = pa.OSFile(uri.removeprefix(LOCAL))
    else:
        fs, name = filesystem(uri)
        stream = fs.open(name, "rb", cache_type="none")
    with stream:
        if dictionaries:
            footer = pq.ParquetFile(stream)
            texts = {field.name for field in footer.schema_arrow if "string" in str(field.type).split("_")}
            options["read_dictionary"] = [name for name in dictionaries if name in texts]
            options["metadata"] = footer.metadata
        yield pq.ParquetFile(stream, pre_buffer=not is_local, page_checksum_verification=True, **options)


def has_old_calendar(footer: Any) -> bool:
    """Says whether Spark wrote a Parquet file's early dates and times in the calendar of Spark 2."""
    notes = footer.metadata or {}
    by_spark = b"org.apache.spark.sql.parquet.row.metadata" in notes
    version = notes.get(b"org.apache.spark.version", b"2" if by_spark else b"4")
    is_old = version < (b"3.1" if has_int96(footer) else b"3")
    return is_old or any(key.startswith(b"org.apache.spark.legacy") for key in notes)


def has_int96(footer: Any) -> bool:
    return any(column.physical_type == "INT96" for column in footer.schema)


def open_and_close(uri: str) -> None:
    """Fails unless this process can read a Parquet file."""
    with open_parquet(uri):
        pass


@dataclass(frozen=True)
class PieceReader:
    """The function of a Spark task that is sent the numbers of its shares of the pieces, and no rows."""

    shares: Sequence[Sequence[Piece]]
    columns: tuple[str, ...]
    work: Work

    def __call__(self, share_numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        numbers = [number for batch in share_numbers for number in batch.column(0).to_pylist()]
        pieces = [piece for number in numbers for piece in self.shares[number]]
        return self.work(read_pieces(pieces, self.columns))


def to_block(rows: pa.RecordBatch) -> pa.Buffer:
    """Returns a batch as one binary value, the form in which both engines put rows aside."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_batch(rows)
    return sink.getvalue()


def from_block(block: pa.Buffer | bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(block).read_next_batch()


def write_blocks(scan: Scan, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yields the scan's kept columns as rows of BLOCKS, for Spark to cache."""
    for group, rows in scan.copy(batches):
        block = to_block(rows)
        offsets = np.array([*range(0, block.size + 1, _CHUNK_BYTES), block.size], np.int32)
        chunks = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), block])
        yield pa.record_batch([pa.repeat(pa.scalar(group, pa.string()), len(chunks)), chunks], schema=BLOCKS)


def read_blocks(
    columns: Sequence[str], work: Work, cached: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Runs `work` on the batches that `write_blocks` put aside."""
    return work(from_block(block).select(columns) for block in _whole_blocks(cached))


def _whole_blocks(cached: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    chunks = []
    for chunk in (value.as_buffer() for rows in cached for value in rows["block"]):
        chunks.append(chunk)
        if chunk.size != _CHUNK_BYTES:
            yield b"".join(chunks)
            chunks = []


@dataclass(frozen=True)
class Aside:
    """A batch that a spool has put aside."""

    rows: Callable[[], pa.RecordBatch]

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        yield self.rows().select(columns)


class Spool:
    """Puts batches aside: the first in memory and, if it `spills`, the rest in a temporary file.

    Threads may share it. The file has no name, so it is gone once its batches are, even after a kill.
    """

    def __init__(self, spills: bool = True) -> None:
        self.bytes = 0
        self._spills = spills
        self._lock = Lock()
        self._file: IO[bytes] | None = None

    def put(self, rows: pa.RecordBatch) -> Aside:
        if not self._spills:
            return Aside(lambda: rows)
        with self._lock:
            self.bytes += rows.nbytes
            if self.bytes <= HELD_BYTES:
                return Aside(lambda: rows)
        block = to_block(rows)
        try:
            return Aside(partial(self._read, self._append(block), block.size))
        except OSError as error:
            raise SettingsError(
                f"Cannot put rows aside in {for_people(tempfile.gettempdir())}: {error.strerror}. "
                "Make room there, or point TMPDIR at a larger disk."
            ) from None

    def _append(self, block: pa.Buffer) -> int:
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="woe_spark_")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset = self._file.seek(0, 2)
            self._file.write(block)
            self._file.flush()
            return offset

    def _read(self, offset: int, size: int) -> pa.RecordBatch:
        assert self._file is not None
        with self._lock:
            self._file.seek(offset)
            block = self._file.read(size)
        return from_block(block)
