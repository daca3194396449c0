"""Lets each task read its own Parquet row groups, which skips Spark's conversion of rows to Arrow."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

Work = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]
# A file and some of its row groups.
Piece = tuple[str, tuple[int, ...]]

_MAX_BATCH_ROWS, _MAX_BATCH_VALUES = 2**17, 16_000_000


@dataclass(frozen=True)
class RowGroupReader:
    tasks: tuple[tuple[Piece, ...], ...]
    columns: tuple[str, ...]
    text_columns: tuple[str, ...]
    work: Work

    def __call__(self, task_numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        mine = [number for batch in task_numbers for number in batch.column(0).to_pylist()]
        return self.work(batch for task in mine for piece in self.tasks[task] for batch in self._read(*piece))

    def _read(self, path: str, row_groups: tuple[int, ...]) -> Iterator[pa.RecordBatch]:
        import pyarrow.parquet as pq

        size = min(_MAX_BATCH_ROWS, _MAX_BATCH_VALUES // len(self.columns))
        wanted, names = list(dict.fromkeys(self.columns)), [f"c{i}" for i in range(len(self.columns))]
        options = {
            "read_dictionary": self.text_columns,
            "pre_buffer": False,
            "page_checksum_verification": True,
        }
        with pq.ParquetFile(path, **options) as file:
            for group in row_groups:
                for batch in file.iter_batches(size, [group], wanted, use_threads=False):
                    yield pa.record_batch([batch[name] for name in self.columns], names)
