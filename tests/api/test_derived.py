"""A derived column is a feature in every job, and every scorer starts from the raw columns."""

import datetime as dt
import logging
import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from tests.conftest import ROOT
from woe_spark.errors import DataError

DERIVE = {
    "monthly": "income / 12",
    "burden": "debt / monthly",
    "months": "months_between(applied, opened)",
    "area": "upper(left(zip, 1))",
    "unused": "noise * 2",
}
FEATURES = ["burden", "months", "area", "age"]


@cache
def loans(rows=3_000):
    rng = np.random.default_rng(0)
    months = rng.integers(0, 100, rows)
    table = pd.DataFrame(
        {
            "income": rng.choice([0, np.nan, *range(12_000, 90_000, 1_200)], rows),
            "debt": rng.integers(0, 60, rows) * 100,
            "applied": dt.date(2024, 1, 15),
            "opened": [dt.date(2023 - month // 12, 12 - month % 12, 15) for month in months],
            "zip": rng.choice(["a1", "A2", "b1", "c9", None], rows),
            "age": rng.integers(18, 80, rows),
            "noise": rng.normal(size=rows),
        }
    )
    hand = by_hand(table)
    risk = hand.burden.clip(upper=3).fillna(2) - months / 50 + (hand.area == "A") - table.age / 40
    return table.assign(bad=(rng.logistic(size=rows) < risk - 0.5).astype(int))


def by_hand(table):
    opened = pd.to_datetime(table.opened).dt
    return table.assign(
        burden=table.debt / (table.income / 12).replace(0, np.nan),
        months=(2024 - opened.year) * 12 + 1 - opened.month,
        area=table.zip.str[0].str.upper(),
    )


@cache
def card():
    return ws.fit_scorecard(loans(), ws.fit(loans(), "bad", include=FEATURES, derive=DERIVE))


def raw():
    return loans().drop(columns=["bad", "noise"])


def test_it_is_the_card_of_the_same_columns_made_by_hand():
    made = by_hand(loans())
    expected = ws.fit_scorecard(made, ws.fit(made, "bad", include=FEATURES)).score(made)
    scored = card().score(raw())
    assert list(scored)[: raw().shape[1] + 1] == [*raw(), "score"]
    assert scored.score.tolist() == expected.score.tolist()


def test_a_saved_card_keeps_just_the_definitions_that_it_uses(tmp_path):
    card().save(tmp_path / "card.json")
    text = (tmp_path / "card.json").read_text()
    assert "income / 12" in text
    assert "noise" not in text
    raw().to_csv(tmp_path / "new.csv", index=False)
    loaded = ws.load(tmp_path / "card.json")
    assert loaded.score(tmp_path / "new.csv").score.tolist() == card().score(raw()).score.tolist()
    with pytest.raises(DataError, match="'income' is absent"):
        loaded.score(by_hand(raw()).drop(columns="income"))


def test_the_frozen_card_keeps_its_answers():
    frozen = ws.load(ROOT / "tests/storage/format_3/derived_scorecard.json")
    opened = [dt.date(2022, 1, 15), dt.date(2022, 1, 16), None]
    given = {"income": [12_000, 12_000, 0], "debt": [500, 2_000, 500], "zip": ["a1", "b2", None]}
    rows = pd.DataFrame(given | {"applied": dt.date(2024, 1, 15), "opened": opened, "age": 40})
    bins = frozen.model.transform(rows, labels=True)
    assert bins.burden_bin.tolist() == ["(-inf, 1)", "[2, inf)", "missing"]
    assert bins.months_bin.tolist() == ["[24, inf)", "(-inf, 24)", "missing"]
    assert frozen.score(rows).score.tolist() == [520, 461, 477]


def test_one_row():
    rows = raw().head(40)
    score = pickle.loads(pickle.dumps(card())).score
    assert [score(row)["score"] for row in rows.to_dict("records")] == card().score(rows).score.tolist()


def test_verify_and_monitor_pass_over_a_column_of_the_derived_name():
    made = by_hand(loans())
    miscopied = made.assign(burden=made.debt / made.income * 10)
    same_bins = ws.fit_scorecard(made, ws.fit(made, "bad", include=FEATURES))
    elsewhere = same_bins.score(miscopied)
    differing = (elsewhere.score != card().score(made).score).sum()
    found = ws.verify(elsewhere[[*made, "score"]], card())
    assert found["mismatches"] == differing > 100
    assert found["suspects"][0]["feature"] == "burden"
    assert ws.monitor(miscopied, card()) == ws.monitor(loans(), card())


def test_counts_and_refreshed_models_keep_the_definitions(tmp_path):
    options = {"include": FEATURES, "derive": DERIVE}
    model = ws.fit(loans(), "bad", **options)
    ws.count(loans(), "bad", **options).save(tmp_path / "counts.parquet")
    expected = model.transform(raw(), replace=True)
    assert "age" not in expected
    for other in (ws.rebin(tmp_path / "counts.parquet"), ws.refresh(loans(), model)):
        pd.testing.assert_frame_equal(other.transform(raw(), replace=True), expected)
    changed = ws.count(loans(), "bad", include=FEATURES, derive=DERIVE | {"monthly": "income / 13"})
    with pytest.raises(DataError, match="'burden' is not derived in the same way"):
        ws.rebin([tmp_path / "counts.parquet", changed])


def test_a_derived_target_and_no_row_changes_sample():
    rows = loans().rename(columns={"bad": "dpd"})
    derive = DERIVE | {"bad": "dpd > 0"}
    result = ws.run(rows, "bad", derive=derive, exclude=["dpd", "monthly"], split={"keys": ["noise"]})
    assert "burden" in set(result.model.features().feature)
    holdouts = [ws.run(loans(), "bad", derive=one).metrics["holdout"] for one in ({}, DERIVE)]
    assert holdouts[0]["rows"] == holdouts[1]["rows"]
    assert holdouts[0]["gini"] < holdouts[1]["gini"]


def test_the_definition_wins_over_a_column_of_its_name(caplog):
    model = ws.fit(loans().assign(burden="wrong"), "bad", include=FEATURES, derive=DERIVE)
    assert "own column 'burden' is not used" in caplog.text
    assert model.bins().equals(ws.fit(loans(), "bad", include=FEATURES, derive=DERIVE).bins())


def test_the_report_and_the_exports_show_the_definitions(tmp_path):
    card().save_report(tmp_path / "report.html")
    for text in ((tmp_path / "report.html").read_text(), card().to_sql("duckdb", "loans")):
        assert "debt / monthly" in text
        assert "income / 12" in text


def test_spark_keeps_the_direct_path_and_scores_without_python(spark, tmp_path, caplog, capsys):
    caplog.set_level(logging.INFO, "woe_spark")
    loans().to_parquet(path := tmp_path / "loans.parquet")
    model = ws.fit(path, "bad", include=FEATURES, derive=DERIVE)
    assert "direct Parquet path" in caplog.text
    assert "general path" not in caplog.text
    assert model.bins().equals(ws.fit(loans(), "bad", include=FEATURES, derive=DERIVE).bins())
    scored = card().score(spark.read.parquet(str(path)).selectExpr("*", "'kept' AS burden"))
    scored.explain()
    assert not re.search("Python|Arrow", capsys.readouterr().out)
    expected = card().score(loans().assign(burden="kept"))
    pd.testing.assert_frame_equal(
        scored.toPandas()[["burden", "score"]], expected[["burden", "score"]], False
    )
    assert scored.columns == list(expected)
