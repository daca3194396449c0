"""What Spark's tasks do to build history features. It runs on the executors, so it needs only pyarrow."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from woe_spark.features.join import Blocks, Join
from woe_spark.scans.aggregation import BATCH_ROWS
from woe_spark.scans.batch import Batch, large_batches
from woe_spark.scans.scan import Scan

from .pieces import from_block, to_block, write_blocks

BUCKET_BLOCKS = "bucket int, is_case boolean, block binary"


@dataclass(frozen=True)
class HistoryTasks:
    """The cases take all their columns through the shuffle, so nothing has to be joined back to them."""

    join: Join
    case_names: tuple[str, ...]
    # The cases' columns and then the features, in the types that Spark expects.
    schema: pa.Schema

    def cut_rows(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return _shuffled_rows(self.join.row_blocks(batches), is_case=False)

    def cut_cases(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        large = large_batches(batches, BATCH_ROWS)
        cases = ((Batch.of(rows, self.case_names), self._typed(rows.columns)) for rows in large)
        return _shuffled_rows(self.join.case_blocks(cases), is_case=True)

    def build(self, shuffled: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yields the cases with their features, from all the blocks of some buckets."""
        row_blocks: dict[int, list[pa.RecordBatch]] = defaultdict(list)
        case_blocks: dict[int, list[pa.RecordBatch]] = defaultdict(list)
        for batch in shuffled:
            for bucket, is_case, block in zip(*batch.columns, strict=True):
                blocks = case_blocks if is_case.as_py() else row_blocks
                blocks[bucket.as_py()].append(from_block(block.as_buffer()))
        for bucket, cases in case_blocks.items():
            columns = self.join.features(row_blocks.pop(bucket, []), cases)
            yield from pa.table(self._typed(columns), self.schema.names).to_batches(BATCH_ROWS)

    def build_blocks(self, shuffled: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yields what `build` does, as blocks for Spark to cache."""
        return write_blocks(Scan(kept=self.schema.names), self.build(shuffled))

    def for_spark(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yields cached batches in the types that Spark expects."""
        return (pa.record_batch(self._typed(rows.columns), self.schema.names) for rows in batches)

    def _typed(self, columns: list[pa.Array]) -> list[pa.Array]:
        return list(map(_as_type, columns, self.schema.types))


def _as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """A nested column, or one of a type that only Spark knows, goes back as it came."""
    if kind != pa.null() and not pa.types.is_nested(kind):
        return column.cast(kind)
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _shuffled_rows(blocks: Blocks, is_case: bool) -> Iterator[pa.RecordBatch]:
    for bucket, rows in blocks:
        columns = [pa.array([bucket], pa.int32()), [is_case], [to_block(rows).to_pybytes()]]
        yield pa.record_batch(columns, ["bucket", "is_case", "block"])
