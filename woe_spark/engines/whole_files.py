"""Reads Parquet files as one table inside Spark's tasks, where Spark's own reader cannot."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from .pieces import PartitionValues, open_parquet


def read_whole_files(
    files: Sequence[tuple[str, PartitionValues]], schema: pa.Schema, numbers: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """The rows of the files at the positions `numbers`. A column that is newer than a file is null in it."""
    for uri, partition in (files[n] for batch in numbers for n in batch.column(0).to_pylist()):
        with open_parquet(uri, coerce_int96_timestamp_unit="us") as file:
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(row_groups=[group], use_threads=False):
                    yield _completed(batch, partition, schema)


def _completed(batch: pa.RecordBatch, partition: PartitionValues, schema: pa.Schema) -> pa.RecordBatch:
    columns = dict(zip(map(str.lower, batch.schema.names), batch.columns, strict=True))
    columns |= {name.lower(): pa.repeat(value, len(batch)) for name, value in partition.items()}
    typed = [columns.get(field.name.lower(), pa.nulls(len(batch))).cast(field.type) for field in schema]
    return pa.record_batch(typed, schema=schema)
