import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa
import pytest

from tests.deploy import engines


@pytest.fixture(scope="session")
def java():
    pytest.importorskip("jpmml_evaluator")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture
def run(request, tmp_path):
    """Applies a subject to a table on a target. Returns the columns that this adds."""

    def run(target, subject, table):
        if target == "pmml":
            return (
                request.getfixturevalue("java")
                .submit(engines.in_jpmml, table, subject.export("pmml"))
                .result()
            )
        if target == "pypmml":
            return engines.in_pypmml(table, subject.export("pmml"))
        if target in ("onnx", "onnx_reference"):
            pytest.importorskip("onnx")
            return engines.in_onnx(table, subject.export("onnx"), reference=target != "onnx")
        if target == "python":
            return engines.in_bare_python(table, subject.export("python"), tmp_path)
        table = table.add_column(0, "#", pa.array(range(len(table))))
        found = in_database(target, subject, table)
        assert list(found)[: table.num_columns] == table.column_names
        assert len(found["#"]) == len(table)
        order = sorted(range(len(table)), key=found["#"].__getitem__)
        return {name: [found[name][i] for i in order] for name in list(found)[table.num_columns :]}

    def in_database(target, subject, table):
        if target == "spark":
            return engines.in_spark(table, subject.apply, request.getfixturevalue("spark"), tmp_path)
        sql = subject.export("sql", dialect=target.removesuffix("_sql"), table=engines.TABLE)
        if target == "spark_sql":
            return engines.in_spark_sql(table, sql, request.getfixturevalue("spark"), tmp_path)
        if target == "clickhouse":
            return engines.in_clickhouse(table, sql, tmp_path)
        return getattr(engines, f"in_{target}")(table, sql)

    return run
