"""Every target that can run here gives the answers of the memory engine, which are those of the cases."""

import pyarrow as pa
import pytest

import woe_spark as ws
from tests.deploy.engines import as_seen
from tests.deploy.subjects import SUBJECTS
from woe_spark.deploy.columns import card_rules
from woe_spark.settings import ScoreSettings

SLOW = pytest.mark.cluster
TARGETS = [
    *("duckdb", "sqlite", "postgres", "mysql", "clickhouse", "python", "onnx"),
    *(pytest.param(target, marks=SLOW) for target in ("pmml", "spark", "spark_sql")),
]


def assert_same(found, expected):
    """To the last bit, but for the exponential function, which differs between libraries."""
    assert list(found) == list(expected)
    for name, values in expected.items():
        is_exponential = "probability" in name and "reason" not in name
        assert found[name] == (pytest.approx(values, rel=1e-13) if is_exponential else values), name


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", SUBJECTS)
def test_the_cases_and_awkward_rows_get_the_same_answers(run, target, name):
    subject = SUBJECTS[name](target in ("onnx", "pmml"))
    cases = subject.export("cases")
    stated = {
        c.removeprefix("expected_"): cases[c].to_pylist() for c in cases.column_names if "expected_" in c
    }
    assert stated == subject.answers(cases)
    assert_same(run(target, subject, cases), stated)
    rows = as_seen(subject.rows) if target in ("mysql", "python", "onnx", "pmml") else subject.rows
    assert_same(run(target, subject, rows), subject.answers(rows))


@pytest.mark.parametrize("target", ["onnx_reference", pytest.param("pypmml", marks=SLOW)])
@pytest.mark.parametrize("name", ["special_words", "undated_card", "strict_card"])
def test_a_second_runtime_reads_the_format_alike(run, target, name):
    subject = SUBJECTS[name](True)
    rows = as_seen(subject.rows)
    assert_same(run(target, subject, rows), subject.answers(rows))


@SLOW
def test_pypmml_gives_no_answer_where_it_cannot_read_a_value(run):
    dated = SUBJECTS["card"](True)
    with pytest.raises(Exception, match="key not found"):
        run("pypmml", dated, as_seen(dated.rows)[:5])
    assert run("pypmml", SUBJECTS["special_words"](True), pa.table({"x": ["2,500"]})) == {"x_woe": [None]}


def reasons_of(subject):
    """Each row's, as a list."""
    answers = subject.answers(subject.rows)
    ranks = (answers[f"reason_{rank}"] for rank in (1, 2, 3, 4))
    return [list(filter(None, row)) for row in zip(*ranks, strict=True)]


def test_the_subjects_have_shared_reasons_and_rows_declined_above_the_mean():
    for reasons in reasons_of(SUBJECTS["summed_reasons"](False)):
        assert reasons.count("Debt") <= 1
        assert sum(reason.startswith("Why") for reason in reasons) <= 1
    strict = SUBJECTS["strict_card"](False)
    decided = zip(strict.answers(strict.rows)["decision"], reasons_of(strict), strict=True)
    assert all(reasons for decision, reasons in decided if decision == "decline")
    for name, has in (("summed_reasons", "shared"), ("strict_card", "fallbacks")):
        assert getattr(card_rules(SUBJECTS[name](False).fitted._card, ScoreSettings()).ranking, has)


@pytest.mark.parametrize("name", SUBJECTS)
def test_verify_accepts_the_cases_with_their_own_answers(name, caplog):
    subject = SUBJECTS[name](False)
    cases = subject.export("cases")
    for column in (one for one in cases.column_names if one.startswith("expected_")):
        cases = cases.append_column(column.removeprefix("expected_"), cases[column])
    assert ws.verify(cases, subject.fitted, prefix=subject.options.get("prefix", ""))["mismatches"] == 0
    assert "has only" not in caplog.text
