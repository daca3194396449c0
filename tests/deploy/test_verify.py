"""One HMEQ card on every target, and `verify` on implementations that are right and wrong."""

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import woe_spark as ws
from tests.deploy.subjects import Subject
from tests.deploy.test_parity import TARGETS, assert_same


@pytest.fixture(scope="module")
def hmeq(data):
    rows = pd.read_csv(data / "hmeq.csv")
    result = ws.run(
        rows,
        "BAD",
        scorecard={"pairs": 2, "reasons": {"DEBTINC": {"code": "R01", "text": "Debt is high"}}},
        strategy={"approval_rate": 0.8},
        grades={"count": 5},
    )
    return Subject(result.card, pa.Table.from_pandas(rows).cast(plain_types(rows)))


def plain_types(rows):
    kinds = {"i": pa.int64(), "f": pa.float64()}
    return pa.schema((name, kinds.get(rows[name].dtype.kind, pa.string())) for name in rows)


def scored_by(sql, rows):
    return duckdb.connect().register("loans", rows).execute(sql).df()


@pytest.mark.parametrize("target", TARGETS)
def test_every_row_of_hmeq_gets_the_same_answers(run, target, hmeq):
    expected = hmeq.answers(hmeq.rows)
    assert {"score", "decision", "grade", "reason_4", "reason_code_1"} <= expected.keys()
    assert_same(run(target, hmeq, hmeq.rows), expected)


def test_any_one_sign_changed_in_the_sql_is_caught_and_its_feature_named(hmeq):
    card, cases = hmeq.fitted, hmeq.export("cases")
    sql = card.to_sql("duckdb", "loans")
    assert ws.verify(scored_by(sql, cases), card)["mismatches"] == 0
    lines, tried = sql.splitlines(), set()
    for number, line in enumerate(lines):
        names = [name for name in card.model.features().feature if f"_{name} < " in line]
        if names and names[0] not in tried:
            tried.add(names[0])
            changed = [*lines[:number], line.replace(" < ", " <= ", 1), *lines[number + 1 :]]
            found = ws.verify(scored_by("\n".join(changed), cases), card)
            assert found["mismatches"] > 0
            assert found["suspects"][0]["feature"] == names[0]
            assert found["suspects"][0]["where"].startswith("on the cut")
    assert len(tried) >= 5


def test_missing_taken_for_zero_is_traced_on_real_rows(hmeq):
    rows = hmeq.rows.to_pandas()
    wrong = hmeq.fitted.score(rows.fillna({"DEBTINC": 0})).assign(DEBTINC=rows.DEBTINC)
    found = ws.verify(wrong, hmeq.fitted)
    assert (found["rows"], found["mismatches"]) == (len(rows), rows.DEBTINC.isna().sum())
    assert (found["suspects"][0]["feature"], found["suspects"][0]["bin"]) == ("DEBTINC", "missing")


def test_a_feature_may_be_named_like_a_label_column():
    rows = pd.DataFrame(
        {"age": [20, 60] * 50, "age_bin": ["a", "b", "c", "d"] * 25, "y": [0, 1, 1, 1, 0] * 20}
    )
    model = ws.fit(rows, "y")
    assert ws.verify(model.transform(rows), model)["columns"] == {"age_woe": 0, "age_bin_woe": 0}


def test_a_table_without_answers_is_refused(hmeq):
    with pytest.raises(ws.DataError, match="Score it with the other implementation first"):
        ws.verify(hmeq.rows, hmeq.fitted)


def test_the_cases_of_another_model_are_refused(hmeq):
    scored = hmeq.fitted.score(hmeq.export("cases").to_pandas())
    with pytest.raises(ws.DataError, match="By their MODEL_HASH, these are the cases of another model"):
        ws.verify(scored.drop(columns="model_hash").assign(MODEL_HASH="f" * 64), hmeq.fitted)


def test_cases_whose_features_changed_on_the_way_are_refused(hmeq):
    card, cases = hmeq.fitted, hmeq.export("cases").to_pandas()
    filled_before = card.score(cases.fillna({"DEBTINC": 0}))
    rounded_after = card.score(cases).round({"CLAGE": 12})
    with pytest.raises(ws.DataError, match=f"features of {cases.DEBTINC.isna().sum()} cases have changed"):
        ws.verify(filled_before, card)
    with pytest.raises(ws.DataError, match="Feature CLAGE: just below the cut"):
        ws.verify(rounded_after, card)
    assert ws.verify(filled_before.filter(regex="^(?!expected_)"), card)["mismatches"] == 0


def test_cases_that_were_dropped_get_a_warning(hmeq, caplog):
    scored = hmeq.fitted.score(hmeq.export("cases"))
    ws.verify(scored, hmeq.fitted)
    assert "has only" not in caplog.text
    ws.verify(scored[:100], hmeq.fitted)
    assert f"has only 100 of the {len(scored)} cases" in caplog.text


def test_rounding_is_blamed_on_no_feature_but_a_slip_in_one_bin_is(hmeq, caplog):
    scored = hmeq.fitted.score(hmeq.rows.to_pandas())
    found = ws.verify(scored.astype({"probability": "float32"}), hmeq.fitted)
    assert found["mismatches"] and not found["suspects"] and "raise verify.tolerance" in caplog.text
    slipped = scored.assign(probability=scored.probability + 1e-6 * scored.DEBTINC.isna())
    [suspect] = ws.verify(slipped, hmeq.fitted)["suspects"]
    assert (suspect["feature"], suspect["bin"]) == ("DEBTINC", "missing")
