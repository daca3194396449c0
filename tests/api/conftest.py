"""One suite for both engines. A test takes `engine`, which makes that engine's table from a pandas one."""

import itertools

import pyarrow as pa
import pytest


def pytest_generate_tests(metafunc):
    """Tests run in memory, and those marked `portable` on Spark too. The rest do so among the slow tests."""
    chosen = any(mark.args[0] == "engine" for mark in metafunc.definition.iter_markers("parametrize"))
    if "engine" in metafunc.fixturenames and not chosen:
        quick = metafunc.definition.get_closest_marker("portable")
        on_spark = pytest.param("spark", marks=() if quick else pytest.mark.cluster)
        metafunc.parametrize("engine", ["pandas", on_spark], indirect=True)


@pytest.fixture
def engine(request, tmp_path):
    numbers = itertools.count()

    def on_spark(rows):
        path = str(tmp_path / f"{next(numbers)}.parquet")
        rows.to_parquet(path, index=False, coerce_timestamps="us", row_group_size=1_000)
        return request.getfixturevalue("spark").read.parquet(path)

    def in_polars(rows):
        import polars

        return polars.from_pandas(rows)

    makers = {
        "pandas": lambda rows: rows,
        "arrow": pa.Table.from_pandas,
        "polars": in_polars,
        "spark": on_spark,
    }
    return makers[request.param]
