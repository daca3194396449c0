"""The exports that cannot be run here are parsed, and held to their systems' documented limits."""

import re
from functools import cache
from typing import ClassVar
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
import sqlglot
from sqlglot import exp
from sqlglot.dialects import Oracle

import woe_spark as ws
from tests.deploy import engines
from tests.deploy.subjects import SUBJECTS, Subject
from tests.deploy.test_parity import SLOW, assert_same
from tests.tables import counted, fitted
from woe_spark.deploy.dialects import DIALECTS, NAME_BREAK, SqlSyntax

UNRUN = [name for name, dialect in DIALECTS.items() if not dialect.tested]


@cache
def plain_card():
    """On a text and a number that share a reason."""
    rows = pa.table(counted({"a": (80, 20), "b'": (20, 80), None: (5, 9)}))
    rows = rows.append_column("n", pa.array(np.arange(len(rows)) % 7 / 2))
    model = fitted(rows, overrides={"n": {"cuts": [1, 2.5]}})
    return Subject(ws.fit_scorecard(rows, model, reasons={"x": "Debt", "n": "Debt"}), rows)


class OracleWithDoubles(Oracle):
    """Oracle writes a BINARY_DOUBLE as 0.5d, which sqlglot does not know."""

    class Tokenizer(Oracle.Tokenizer):
        NUMERIC_LITERALS: ClassVar = {"D": "DOUBLE"}


def parsed(sql, dialect):
    [query] = sqlglot.parse(sql, OracleWithDoubles if dialect == "oracle" else dialect)
    assert isinstance(query, exp.Select)
    return query


@pytest.mark.parametrize("dialect", UNRUN)
@pytest.mark.parametrize("name", ["labels", "special_words", "graded_card", "summed_reasons", "classes"])
def test_the_query_parses_and_names_every_column(name, dialect):
    subject = SUBJECTS[name](True)
    query = parsed(subject.export("sql", dialect=dialect, table="risk.loans"), dialect)
    last = query.ctes[-1].this if query.ctes else query
    assert last.named_selects == ["*", *subject.answers(subject.rows)]
    # BigQuery has no name with a point, so sqlglot takes it for two.
    read = {".".join(part.name for part in column.parts) for column in query.find_all(exp.Column)}
    assert read >= {f"t.{name}" for name in subject.rows.column_names if name != "row"}


@pytest.mark.parametrize("dialect", UNRUN)
def test_the_query_translated_to_duckdb_gives_the_same_scores(dialect):
    subject = plain_card()
    query = parsed(subject.fitted.to_sql(dialect, engines.TABLE), dialect)
    # DuckDB knows neither these collations, nor Oracle's table of one row, nor + between texts.
    for collated in list(query.find_all(exp.Collate)):
        collated.replace(collated.this)
    sql = re.sub(r"(?i) FROM dual\b", "", query.sql("duckdb", comments=False))
    sql = sql.replace("INNER JOIN LATERAL", "CROSS JOIN LATERAL")
    # sqlglot takes SQL Server's FLOAT for 4 bytes, and leaves Oracle's IS NAN.
    sql = sql.replace("AS REAL", "AS DOUBLE").replace(" IS NAN", " = 'NaN'")
    sql = re.sub(r" \+ (?=N'|NCHAR)", " || ", sql).replace("NCHAR(", "CHR(")
    found = engines.in_duckdb(subject.rows, sql)
    expected = subject.answers(subject.rows)
    for name in ("score", "reason_1", "reason_2"):
        assert sorted(found[name], key=str) == sorted(expected[name], key=str)


@pytest.mark.parametrize(
    ("dialect", "name", "text"),
    [
        ("bigquery", r"`a\`\\\x0a`", r"'\'\\\x07'"),
        ("snowflake", '"a`\\\n"', r"'\'\\\x07'"),
        ("redshift", '"a`\\\n"', "'''' || CHR(92) || CHR(7)"),
        ("tsql", "[a`\\\n]", "N'''' + NCHAR(92) + NCHAR(7)"),
    ],
)
def test_names_and_texts_are_escaped_as_the_system_reads_them(dialect, name, text):
    syntax = SqlSyntax(dialect)
    assert syntax.name("a`\\\n").replace(NAME_BREAK, "\n") == name
    assert syntax.text("'\\\x07") == text


def test_redshift_excludes_after_the_whole_select_list():
    assert re.search(
        r"\nSELECT\n  \* EXCLUDE \([^()]+\)\nFROM ", plain_card().fitted.to_sql("redshift", "loans")
    )


def test_sql_server_collates_only_unicode():
    collated = list(parsed(plain_card().fitted.to_sql("tsql", "loans"), "tsql").find_all(exp.Collate))
    assert {one.this.to.sql("tsql") for one in collated} == {"NVARCHAR(MAX)"}


def test_many_levels_stay_within_oracle_and_onnx(run):
    levels = [f"東京 {number}" for number in range(2100)] + ["long " * 700 + "level"]
    rows = {"x": [*levels, "b", "b"], "y": [0] * len(levels) + [1, 0]}
    rows["y"][0] = 1
    model = fitted(rows, overrides={"x": {"groups": [levels, ["b"]]}})
    sql = model.to_sql("oracle", "loans")
    sizes = [len(one.expressions) for one in parsed(sql, "oracle").find_all(exp.In)]
    assert max(sizes) == 1000
    assert all(0 < len(line.strip().encode()) < 2499 for line in sql.split("\n"))
    subject = Subject(model, pa.table({"x": [*levels[::50], "b", "c"]}))
    for target in ("duckdb", "onnx"):
        assert_same(run(target, subject, subject.rows), subject.answers(subject.rows))


@cache
def wide_card():
    rng = np.random.default_rng(0)
    rows = pa.table({name: rng.integers(0, 2, 1500) for name in (*(f"x{i}" for i in range(105)), "y")})
    model = fitted(rows, binning={"method": "levels"})
    card = ws.fit_scorecard(rows, model, reasons={f"x{i}": "Debt" for i in range(100)})
    return Subject(card, rows.drop_columns("y")[:5])


def test_pmml_of_many_terms_is_shallow_enough_for_java():
    def depth(element):
        return 1 + max(map(depth, element), default=0)

    document = ElementTree.fromstring(wide_card().export("pmml").encode())
    assert len(document.findall(".//{*}Characteristic")) > 100
    assert depth(document) < 100


@pytest.mark.parametrize("target", ["sqlite", "python", pytest.param("pmml", marks=SLOW)])
def test_many_terms_add_up(run, target):
    subject = wide_card()
    assert_same(run(target, subject, subject.rows), subject.answers(subject.rows))


def test_sas_stops_before_it_reads_a_table_with_the_wrong_columns():
    card = plain_card().fitted
    checks, scoring = card.export("sas", table="work.loans").split("set work.loans;")
    stops = re.findall(r"if (.*) then do;\s+putlog 'ERROR: .*';\s+abort cancel;", checks)
    for name in card.model.features().feature:
        position = f"varnum(_ws_table, '{name}')"
        assert f"not {position}" in stops
        assert f"vartype(_ws_table, {position}) ne '{'C' if name == 'x' else 'N'}'" in stops
    assert "varnum(_ws_table, 'score')" in stops
    # The DATA step has neither of SQL's words for these.
    assert "GREATEST" not in scoring and "CASE" not in scoring
    assert "max(" in scoring


@pytest.mark.parametrize("name", SUBJECTS)
def test_sas_is_balanced_and_sets_every_column(name):
    subject = SUBJECTS[name](True)
    code = re.sub(r"(?s)/\*.*?\*/|'(?:[^']|'')*'", "", subject.export("sas"))
    statements = [statement.strip() for statement in code.split(";")]
    assert all(statement.count("(") == statement.count(")") for statement in statements)
    assert statements.count("end") == sum(one == "select" or one.endswith(" do") for one in statements)
    assigned = [one for one in statements if re.match(r"(?!_ws_)\w+ = ", one)]
    assert len(assigned) == len(subject.answers(subject.rows))
