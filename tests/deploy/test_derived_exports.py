"""Exports of derived features start from the raw columns, or refuse."""

from functools import cache

import numpy as np
import pyarrow as pa
import pytest

import woe_spark as ws
from tests.api.test_derived import card, raw
from tests.deploy.subjects import Subject
from tests.deploy.test_parity import SLOW, TARGETS, assert_same
from woe_spark.errors import SettingsError

ARITHMETIC = {
    "share": "`debt now` / income",
    "capped": "least(share, 2, -spare) - coalesce(spare, 0) * 0.5",
    "size": "greatest(ln(income), sqrt(abs(spare)))",
    "uncoded": "nullif(`debt now`, -1) / nullif(income, spare)",
}


@cache
def arithmetic():
    rng = np.random.default_rng(0)
    columns = {
        name: pa.array(rng.integers(-2, 9, 600) * 0.5, mask=rng.random(600) < 0.1)
        for name in ("debt now", "income", "spare")
    }
    rows = pa.table(columns | {"y": rng.integers(0, 2, 600)})
    cuts = {"share": {"cuts": [0.5, 1]}, "capped": {"cuts": [-2, 0]}, "size": {"cuts": [0.9, 1.3]}}
    cuts |= {"income": {"cuts": [1]}, "uncoded": {"cuts": [0, 1]}}
    model = ws.fit(rows, "y", derive=ARITHMETIC, exclude="debt now", overrides=cuts)
    return Subject(ws.fit_scorecard(rows, model, pairs=[["share", "income"]]), rows, {"points": True})


@cache
def dates_and_text():
    return Subject(card(), pa.table(raw().head(300)).replace_schema_metadata(), {"points": True})


@cache
def spelled():
    """Its inputs are text in training: amounts with a unit, numbers among special words, and flags."""
    rows = pa.table(
        {
            "rate": ["10%", "55.5%", "n/a", "80%"] * 50,
            "count": ["1.5", "ND", "4", "2.25", "0"] * 40,
            "flag": [True, False, None, True] * 50,
            "y": [0, 1, 0] * 66 + [1, 1],
        }
    )
    derive = {"each": "rate / count", "both": "flag AND rate > 20"}
    overrides = {"each": {"cuts": [10, 30]}}
    model = ws.fit(
        rows, "y", derive=derive, include=list(derive), binning={"special": ["ND"]}, overrides=overrides
    )
    return Subject(model, rows)


@pytest.mark.parametrize("target", [*TARGETS, pytest.param("pypmml", marks=SLOW)])
@pytest.mark.parametrize("make", [arithmetic, dates_and_text, spelled])
def test_the_cases_and_the_rows_get_the_same_answers(run, target, make):
    subject = make()
    if target in ("onnx", "pmml", "pypmml") and make is not arithmetic:
        with pytest.raises(SettingsError, match=r"'\w+' is derived as .*, which (ONNX|PMML) cannot express"):
            subject.export(target.removeprefix("py"))
        return
    cases = subject.export("cases")
    stated = {
        c.removeprefix("expected_"): cases[c].to_pylist() for c in cases.column_names if "expected_" in c
    }
    assert stated == subject.answers(cases)
    for rows in (cases, subject.rows):
        assert_same(run(target, subject, rows), subject.answers(rows))


def test_the_cases_have_raw_columns_that_land_on_the_derived_cuts():
    cases = arithmetic().export("cases").to_pandas().set_index("case_purpose")
    assert "share" not in cases
    on_cut = cases.loc["Feature share: on the cut 0.5"]
    assert on_cut["debt now"] / on_cut.income == 0.5
    assert (
        cases.loc["Feature share: just below the cut 0.5"].expected_share_points
        != on_cut.expected_share_points
    )


def test_sas_computes_arithmetic_and_refuses_the_rest():
    step = arithmetic().export("sas")
    assert "_ws_derived_1 = ('debt now'n / ifn(income = 0, ., income));" in step
    assert "lacks share" not in step
    with pytest.raises(SettingsError, match=r"'months' is derived as months_between\(applied, opened\)"):
        card().export("sas")
