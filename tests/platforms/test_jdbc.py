"""Against a real PostgreSQL server, whose driver is on SPARK_DIST_CLASSPATH."""

import os
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.io.database import read_jdbc
from woe_spark.settings import InputSettings

DSN = os.environ.get("TEST_POSTGRES_DSN", "")
SERVER = urlsplit(DSN)
OPTIONS = {
    "url": f"jdbc:postgresql://{SERVER.hostname}:{SERVER.port}{SERVER.path}",
    "user": SERVER.username,
    "password": "${env:LOANS_PASSWORD}",
}
ROWS = loans(rows=1200).assign(id=range(1200), grade=["A", "B's", None] * 400)

pytestmark = pytest.mark.skipif(
    not DSN or "postgresql" not in os.environ.get("SPARK_DIST_CLASSPATH", ""),
    reason="TEST_POSTGRES_DSN is not set, or the driver is not on SPARK_DIST_CLASSPATH",
)


@pytest.fixture
def database(monkeypatch):
    """A connection, and a new schema that holds the table `loans`."""
    import psycopg

    monkeypatch.setenv("LOANS_PASSWORD", SERVER.password or "")
    schema, numbers = f"woe_{uuid.uuid4().hex[:8]}", "x0 float8, x1 float8, x2 float8, id int"
    with psycopg.connect(DSN, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}")
        connection.execute(f'CREATE TABLE loans ({numbers}, "on" date, y int, grade text)')
        with connection.cursor().copy("COPY loans FROM STDIN") as copy:
            for row in ROWS.itertuples(index=False):
                copy.write_row(row)
        yield connection, schema
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


def flags(section, table, **more):
    options = " ".join(f"--set '{section}.options.{key}={value}'" for key, value in (OPTIONS | more).items())
    return f"--{section}-format jdbc --{section}-table {table} {options}"


@pytest.mark.portable
def test_fit_from_a_table_and_score_into_another(command, read_json, database):
    connection, schema = database
    source = flags("input", f"{schema}.loans", partitionColumn="id", numPartitions=2)
    command(f"fit {source} --target y --exclude id --output fit --no-report")
    assert ws.load("fit/model.json").bins().equals(ws.fit(ROWS, target="y", exclude=["id"]).bins())
    record = Path("fit/_run.json").read_text() + Path(read_json("fit/_run.json")["log"]).read_text()
    assert not SERVER.password or SERVER.password not in record

    card = ws.run(ROWS, target="y", split={"keys": ["id"]}).card
    card.save("card.json")
    score = f"score --model card.json {source} {flags('output', f'{schema}.scored')}"
    if os.environ.get("TEST_SPARK_CONNECT"):
        assert "Spark Connect cannot run the transaction" in command(score, code=2)
        return

    def stored():
        return [score for (score,) in connection.execute("SELECT score FROM kept ORDER BY id")]

    command(f"{score} --filter 'id < 600'")
    connection.execute("CREATE VIEW kept AS SELECT id, score FROM scored")
    expected = card.score(ROWS).score.tolist()
    assert stored() == expected[:600]

    connection.execute("ALTER TABLE scored ADD CONSTRAINT few CHECK (id < 1000)")
    assert 'violates check constraint "few"' in command(score, code=2)
    assert stored() == expected[:600]

    connection.execute("ALTER TABLE scored DROP CONSTRAINT few")
    command(f"{score} --partition-by grade --filter 'grade IS NULL'")
    assert stored() == pd.Series(expected)[(ROWS.id < 600) | ROWS.grade.isna()].tolist()
    tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema])
    assert sorted(tables) == [("loans",), ("scored",)]


@pytest.mark.parametrize("column", ["ID", "on"])
def test_a_query_is_shared_out_between_connections(spark, database, column):
    connection, schema = database
    connection.execute('UPDATE loans SET id = NULL, "on" = NULL WHERE id < 10')
    options = OPTIONS | {"partitionColumn": column, "numPartitions": "3"}
    frame = read_jdbc(spark, InputSettings(query=f"SELECT * FROM {schema}.loans;", options=options))
    sizes = frame.selectExpr("spark_partition_id() AS task").groupBy("task").count().toPandas()["count"]
    assert (len(sizes), sizes.sum()) == (3, len(ROWS))


def test_mistakes_are_explained_without_the_password(command, database, monkeypatch):
    connection, schema = database
    ws.fit(ROWS, target="y", include=["x0"]).save("model.json")
    transform = f"transform --model model.json {flags('input', f'{schema}.loans')}"
    assert "is no earlier output" in command(f"{transform} {flags('output', f'{schema}.loans')}", code=2)
    assert connection.execute("SELECT count(*) FROM loans").fetchone() == (len(ROWS),)

    assert '"absent" does not exist' in command(f"{transform} --input-table absent --output out", code=2)
    if SERVER.password:
        monkeypatch.setenv("LOANS_PASSWORD", "mistyped-secret")
        printed = command(f"{transform} --output out", code=2)
        assert "password authentication failed" in printed and "mistyped-secret" not in printed
    monkeypatch.delenv("LOANS_PASSWORD")
    assert "needs the environment variable LOANS_PASSWORD" in command(f"{transform} --output out", code=2)
