"""Runs each export where it is meant to run. A database is asked for the table "the loans"."""

import json
import os
import pickle
import sqlite3
import subprocess
import sys
import uuid
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

TABLE = "the loans"
SQL_TYPES = {
    "double": "double precision",
    "float": "real",
    "decimal128(9, 2)": "numeric(9, 2)",
    "int64": "bigint",
    "int32": "int",
    "string": "text",
    "bool": "boolean",
    "date32[day]": "date",
    "timestamp[us]": "timestamp",
}


def fetched(cursor):
    rows = cursor.fetchall()
    return {column[0]: [row[i] for row in rows] for i, column in enumerate(cursor.description)}


def create(table, quote='"', **types):
    def quoted(name):
        return quote + name.replace(quote, quote * 2) + quote

    columns = ", ".join(f"{quoted(f.name)} {(SQL_TYPES | types)[str(f.type)]}" for f in table.schema)
    return f"CREATE TEMPORARY TABLE {quoted(TABLE)} ({columns})"


def rows_of(table, stored=lambda value: value):
    return [[stored(value) for value in row.values()] for row in table.to_pylist()]


def as_doubles(column):
    """The type that an export states for numbers, for dates where it has none, and for booleans."""
    if pa.types.is_temporal(column.type):
        return pc.divide(
            column.cast(pa.timestamp("us")).cast(pa.int64()).cast(pa.float64(), safe=False), 864e8
        )
    return (column if column.type == pa.bool_() else column.cast(pa.string())).cast(pa.float64())


def as_seen(table):
    """For a target that states that it needs no 4-byte floats."""
    columns = [as_doubles(column) if column.type == pa.float32() else column for column in table.columns]
    return pa.table(columns, table.column_names)


def dsn(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} names no server")


def in_duckdb(table, sql):
    import duckdb

    return fetched(duckdb.connect().register(TABLE, table).execute(sql))


def in_sqlite(table, sql):
    connection = sqlite3.connect(":memory:")
    connection.execute(create(table))
    rows = rows_of(table, lambda value: value if isinstance(value, int | float | str | None) else str(value))
    connection.executemany(f'INSERT INTO "{TABLE}" VALUES ({", ".join("?" * table.num_columns)})', rows)
    return fetched(connection.execute(sql))


def in_postgres(table, sql):
    import psycopg

    with psycopg.connect(dsn("TEST_POSTGRES_DSN")) as connection, connection.cursor() as cursor:
        cursor.execute(create(table))
        with cursor.copy(f'COPY "{TABLE}" FROM STDIN') as copy:
            for row in rows_of(table):
                copy.write_row(row)
        return fetched(cursor.execute(sql))


def in_mysql(table, sql):
    def stored(value):
        """It has neither NaN nor infinity."""
        if not isinstance(value, float):
            return value
        return None if value != value else max(min(value, sys.float_info.max), -sys.float_info.max)

    server = urlsplit(dsn("TEST_MYSQL_DSN"))
    login = {"user": server.username, "password": server.password or "", "database": server.path[1:]}
    with pytest.importorskip("pymysql").connect(
        host=server.hostname, port=server.port, **login
    ) as connection:
        cursor = connection.cursor()
        # The default collation, which ignores case and trailing spaces.
        cursor.execute(create(table, "`", **{"timestamp[us]": "datetime(6)"}) + " CHARSET utf8mb4")
        marks = ", ".join(["%s"] * table.num_columns)
        cursor.executemany(f"INSERT INTO `{TABLE}` VALUES ({marks})", rows_of(table, stored))
        cursor.execute(sql)
        return fetched(cursor)


def in_clickhouse(table, sql, folder):
    pq.write_table(table, folder / "rows.parquet")
    session = pytest.importorskip("chdb.session").Session()
    try:
        session.query("SET date_time_overflow_behavior = 'ignore', session_timezone = 'UTC'")
        session.query(
            f"CREATE TABLE \"{TABLE}\" ENGINE = Memory AS SELECT * FROM file('{folder}/rows.parquet')"
        )
        return session.query(sql, "ArrowTable").to_pydict()
    finally:
        session.close()


def in_spark(table, apply, spark, folder):
    pq.write_table(table, path := folder / f"{uuid.uuid4()}.parquet")
    frame = apply(spark.read.parquet(str(path)))
    return dict(zip(frame.columns, map(list, zip(*frame.collect(), strict=True)), strict=True))


def in_spark_sql(table, sql, spark, folder):
    def apply(frame):
        frame.createOrReplaceTempView(f"`{TABLE}`")
        return spark.sql(sql)

    return in_spark(table, apply, spark, folder)


def in_onnx(table, graph, reference=False):
    session = pytest.importorskip("onnxruntime").InferenceSession(graph)
    pytest.importorskip("onnx.checker").check_model(graph, full_check=True)
    given = {
        one.name: table[one.name].fill_null("")
        if one.type == "tensor(string)"
        else as_doubles(table[one.name])
        for one in session.get_inputs()
    }
    runtime = pytest.importorskip("onnx.reference").ReferenceEvaluator(graph) if reference else session
    found = runtime.run(None, {name: column.to_numpy() for name, column in given.items()})
    names = [one.name for one in session.get_outputs()]
    return {
        name: [None if v == "" else v for v in own.tolist()] for name, own in zip(names, found, strict=True)
    }


def by_column(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def in_bare_python(table, source, folder):
    """In an interpreter that sees no installed package."""
    (folder / "exported.py").write_text(source, "utf-8")
    program = (
        "import json, pickle, sys; sys.path.insert(0, '.'); from exported import score;"
        "print(json.dumps([score(row) for row in pickle.load(sys.stdin.buffer)]))"
    )
    rows = pickle.dumps(table.to_pylist())
    return by_column(
        json.loads(subprocess.check_output([sys.executable, "-IS", "-c", program], input=rows, cwd=folder))
    )


def in_jpmml(table, document):
    """Starts Java, so call it in a process of its own."""
    from jpmml_evaluator import JavaError, make_evaluator

    evaluator = make_evaluator(document.encode()).verify()
    kinds = {one.getName(): one.getDataType().lower() for one in evaluator.getInputFields()}
    given = {
        name: as_doubles(table[name]) if kind == "double" else table[name].cast(pa.string())
        for name, kind in kinds.items()
    }
    try:
        found = [evaluator.evaluate(row, nan_as_missing=False) for row in pa.table(given).to_pylist()]
    except JavaError as error:
        # Java's own error cannot be sent to another process.
        raise ValueError(str(error)) from None
    return final_outputs(found, document)


def in_pypmml(table, document):
    model = pytest.importorskip("pypmml").Model.fromString(document)
    given = {
        one.name: as_doubles(table[one.name])
        if one.dataType == "double"
        else table[one.name].cast(pa.string())
        for one in model.inputFields
    }
    found = map(model.predict, pa.table(given).to_pylist())
    names = model.outputNames
    return final_outputs([{name: row[name] for name in names} for row in found], document)


def final_outputs(found, document):
    outputs = ElementTree.fromstring(document.encode()).findall(".//{*}OutputField")
    final = {one.get("name") for one in outputs if one.get("isFinalResult") != "false"}
    return {name: values for name, values in by_column(found).items() if name in final}
