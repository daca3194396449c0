"""What an export cannot score rightly fails, and what it can, it reads as training did."""

import sqlite3
from functools import cache

import duckdb
import pyarrow as pa
import pytest

import woe_spark as ws
from tests.deploy import engines, subjects
from tests.deploy.subjects import Subject
from tests.deploy.test_parity import SLOW, assert_same
from tests.tables import counted, fitted

DATABASES = ["duckdb", "sqlite", "postgres", "mysql", "clickhouse", pytest.param("spark_sql", marks=SLOW)]
CELLS = [(80, 20), (50, 50), (20, 80), (10, 30)]


@cache
def card_on(*values, name="x"):
    rows = counted(list(zip(values, CELLS, strict=False)))
    rows = pa.table({name: rows["x"], "y": rows["y"]})
    return ws.fit_scorecard(rows, fitted(rows))


@pytest.mark.parametrize("target", DATABASES)
def test_a_table_that_has_an_output_already_fails_the_query(run, target):
    rows = pa.table({"x": [1.0], "probability": [0.5]})
    with pytest.raises(Exception, match=r"(?i)ambiguous"):
        run(target, Subject(card_on(1.0, 2.0), rows), rows)


@pytest.mark.parametrize("target", DATABASES)
def test_a_name_keeps_its_line_break_and_its_quotes(run, target):
    name = 'two\nlines `a` "b" \\ [c]'
    rows = pa.table({name: ["a\x07\x0b", "b\\'", "c"]})
    subject = Subject(card_on("a\x07\x0b", "b\\'", name=name), rows, {"points": True})
    assert_same(run(target, subject, rows), subject.answers(rows))


@pytest.mark.parametrize("text", ["2,500", "2 500", "2x"])
@pytest.mark.parametrize("target", [*DATABASES, "onnx", "onnx_reference", pytest.param("pmml", marks=SLOW)])
def test_text_among_special_words_is_not_cut_down_to_a_number(run, target, text):
    subject = subjects.special_words(True)
    with pytest.raises(Exception, match=rf"must be|{text}|out of bounds"):
        run(target, subject, pa.table({"x": ["1", text]}))


@pytest.mark.parametrize("target", ["onnx", "onnx_reference"])
def test_onnx_trims_just_what_training_did(run, target):
    rows = pa.table({"x": ["a.b  ", "\t a.b\r\n", "axb", "\u00a0a.b", " ", "c d ", "c  d"]})
    subject = Subject(card_on("a.b", "c d", None), rows)
    assert_same(run(target, subject, rows), subject.answers(rows))


@pytest.mark.parametrize("target", [*DATABASES, "python"])
def test_amounts_are_read_as_in_training(run, target):
    texts = ("$83.70", "$1,200.50", " 5000 ", " ")
    rows = pa.table(counted(list(zip(texts, CELLS, strict=True))))
    model = fitted(rows, overrides={"x": {"cuts": [1000, 1200.6]}})
    subject = Subject(ws.fit_scorecard(rows, model), rows)
    for values in ([*texts, "n/a", None, "-$5"], [83.7, 1200.5, 5000.0, None]):
        rows = pa.table({"x": values})
        assert len(set(subject.answers(rows)["score"])) >= 3
        assert_same(run(target, subject, rows), subject.answers(rows))
    percent = run(target, subject, pa.table({"x": ["83.70%", "83.7"]}))["score"]
    assert percent[0] == percent[1]
    with pytest.raises(Exception, match=r"1,5|exit status|must be"):
        run(target, subject, pa.table({"x": ["1,5"]}))


@pytest.mark.parametrize("target", ["duckdb", "onnx", "python"])
def test_cases_with_words_and_a_decimal_comma_can_be_run(run, target):
    rows = counted(list(zip(["0,25", "1,75", "none"], CELLS, strict=False)))
    model = fitted(rows, overrides={"x": {"cuts": [1.5], "special": ["none"]}})
    cases = model.export("cases")
    assert run(target, Subject(model, cases), cases)["x_woe"] == cases["expected_x_woe"].to_pylist()


@pytest.mark.parametrize(("dialect", "connect"), [("duckdb", duckdb.connect), ("sqlite", sqlite3.connect)])
def test_a_collation_does_not_make_levels_equal(dialect, connect):
    card = card_on("a", "A")
    database = connect(":memory:")
    database.execute("CREATE TABLE loans (x TEXT COLLATE NOCASE)")
    database.execute("INSERT INTO loans VALUES ('a'), ('A')")
    found = engines.fetched(database.execute(card.to_sql(dialect, "loans")))
    assert found["score"] == [card.score({"x": level})["score"] for level in found["x"]]
    assert len(set(found["score"])) == 2


def test_sql_keeps_the_keys_and_names_the_model():
    card = card_on(1.0, 2.0)
    rows = pa.table({"id": [1], "x": [1.0], "score": [0]})
    sql = card.export("sql", dialect="duckdb", table=engines.TABLE, keys=["id"], model_hash=True)
    expected = card.score(rows.drop_columns("score"), keys=["id"], model_hash=True)
    assert_same(engines.in_duckdb(rows, sql), expected.to_pydict())
