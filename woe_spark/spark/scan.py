"""One pass of a numpy function over a table's Arrow batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame

from .sql_text import quoted
from .table import Table

Work = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]


def scan(table: Table, columns: Sequence[str], work: Work, schema: str) -> DataFrame:
    """Lazily runs `work` once per task on batches of `columns`, which it must take by position.

    `work` is pickled to the executors, so it belongs in a `core` module that needs only numpy and pyarrow.
    Batches vary in size, text may be dictionary-encoded, and a task may get no batch at all.
    """
    selected = table.frame.selectExpr(*(f"{quoted(name)} AS c{i}" for i, name in enumerate(columns)))
    return selected.mapInArrow(work, schema)
