import numpy as np
import pytest
from pytest import approx

import woe_spark as ws
from tests.api.loans import loans


@pytest.fixture(scope="module")
def card():
    rows = loans().assign(w=np.arange(3000) % 3 / 2)
    return ws.fit_scorecard(rows, ws.fit(rows, "y", weight="w", include=["x0", "x1"]))


@pytest.mark.portable
def test_each_period_has_the_figures_of_its_own_rows(engine, card):
    rows = loans(seed=1).assign(w=np.arange(3000) % 3 / 2)
    found = ws.monitor(engine(rows), card, period="on")
    assert found["rows"] == {"read": 3000, "used": 2000, "left_out": {"zero weight": 1000}}
    assert list(found["periods"]) == ["2024-01", "2024-02", "2024-03", "2024-04"]
    alone = ws.monitor(rows[[day.month == 2 for day in rows.on]], card)
    assert found["periods"]["2024-02"]["features"] == alone["features"]
    assert found["periods"]["2024-02"]["score"]["gini"] == approx(alone["score"]["gini"])
    assert list(ws.monitor(rows, card, period="on", every="year")["periods"]) == ["2024"]


def test_monitor_takes_other_labels_or_none_yet(engine):
    model, rows = ws.fit(loans(), "y", include="x0"), loans(seed=1)
    renamed = engine(rows[["x0"]].assign(outcome=np.where(rows.y, "bad", "good")))
    assert (
        ws.monitor(renamed, model, target="outcome", event="bad")["features"]
        == ws.monitor(rows, model)["features"]
    )
    assert ws.monitor(engine(rows.assign(y=None)), model)["labelled_rows"] == 0
    assert ws.monitor(renamed, model)["warnings"] == []
    assert "lacks the target 'y'" in ws.monitor(renamed, model, target="y")["warnings"][0]
    with pytest.raises(ws.DataError, match="'outcom', which the table lacks"):
        ws.monitor(renamed, model, target="outcom")


@pytest.mark.parametrize("named", [{}, {"target": "y"}])
def test_a_target_in_another_case_is_not_taken_for_absent(card, named):
    with pytest.raises(ws.DataError, match=r"target\.column names 'y'.*Did you mean 'Y'"):
        ws.monitor(loans().rename(columns={"y": "Y"}), card, **named)


def test_a_mistyped_weight_is_named_as_the_weight(card):
    with pytest.raises(ws.DataError, match=r"target\.weight names 'typo'"):
        ws.monitor(loans(), card, weight="typo")


def test_columns_that_differ_only_in_case_are_named(spark, card):
    rows = spark.createDataFrame([(1.0, 2.0, 3.0, 1)], "x0 double, X0 double, x1 double, y int")
    for job in (lambda: ws.fit(rows, "y"), lambda: ws.monitor(rows, card), lambda: card.score(rows)):
        with pytest.raises(ws.DataError, match="'x0', 'X0' differ only in case"):
            job()


def test_five_labelled_rows_give_no_conclusion(card):
    rows = loans(seed=1).sort_values("x0").assign(y=None, w=1)
    rows.iloc[[0, 1, -3, -2, -1], rows.columns.get_loc("y")] = [1, 1, 0, 0, 0]
    found = ws.monitor(rows, card, min_gini=0.3)
    assert (found["labelled_rows"], found["enough_outcomes"], found["tripped"]) == (5, False, [])
    assert found["features"]["x0"]["reversed"] is None
    assert "too few labelled rows" in found["warnings"][0]


def test_the_training_gini_is_that_of_monitoring_the_training_rows(card):
    found = ws.monitor(loans().assign(w=np.arange(3000) % 3 / 2), card)
    assert found["training_gini"] == approx(found["score"]["gini"])


def test_a_card_that_stops_working_is_warned_of_though_nothing_drifts(card):
    rows = loans(seed=1).assign(w=1)
    assert ws.monitor(rows, card, period="on")["warnings"] == []
    (fall,) = ws.monitor(rows.assign(y=rows.y.to_numpy()[::-1]), card)["warnings"]
    assert fall.startswith("Gini falls from ") and " overall, " in fall
    fewer = rows[(rows.y == 0) | (rows.index % 2 == 0)]
    (gap,) = ws.monitor(fewer, card)["warnings"]
    assert gap.startswith("The card is miscalibrated") and f"{fewer.y.mean():.2%} is observed" in gap


def test_a_bad_period_is_named_though_all_rows_together_hide_it(card):
    rows = loans().assign(w=1, week=lambda rows: rows.index // 150)
    rows.loc[rows.week == 7, "y"] = rows.y[rows.week == 7].to_numpy()[::-1]
    found = ws.monitor(rows, card, period="week")
    (fall,) = found.findings
    assert fall.code == "gini_fell" and fall.text.endswith(" in 7, which is more than sampling explains.")


def test_a_gini_limit_on_one_class_does_not_ask_for_the_target(card):
    with pytest.raises(ws.DataError, match="Every labelled row has the same outcome"):
        ws.monitor(loans().assign(y=0), card, min_gini=0.3)
