import itertools

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.fixture(scope="session")
def parquet(tmp_path_factory):
    """Writes a table or a dict of columns as Parquet, and gives the path."""
    folder, numbers = tmp_path_factory.mktemp("tables"), itertools.count()

    def write(table, **options):
        path = str(folder / f"{next(numbers)}.parquet")
        pq.write_table(pa.table(table), path, **options)
        return path

    return write


@pytest.fixture(scope="session")
def frame(spark, parquet):
    """A Spark DataFrame with exactly the types and values of an Arrow table."""
    return lambda table: spark.read.parquet(parquet(table))
