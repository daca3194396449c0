"""Arrow batches as single binary values, the form in which Spark caches them. It runs on the executors."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from woe_spark.scans.scan import Scan

from .row_groups import Work

SCHEMA = pa.schema({"grouping": pa.string(), "block": pa.binary()})


def write(scan: Scan, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for group, rows in scan.copy(batches):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema) as stream:
            stream.write_batch(rows)
        yield pa.record_batch([[group], [sink.getvalue().to_pybytes()]], schema=SCHEMA)


def read(columns: Sequence[str], work: Work, blocks: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    streams = (pa.ipc.open_stream(block.as_buffer()) for batch in blocks for block in batch["block"])
    return work(rows.select(columns) for stream in streams for rows in stream)
