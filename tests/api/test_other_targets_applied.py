"""Monitoring, out-of-fold encoding and refusals, for continuous and multiclass targets."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import woe_spark as ws
from tests.api.test_other_targets import KINDS, accounts, fit
from tests.report.reading import page_of
from tests.tables import partitioned
from woe_spark.editor.origin import Origin
from woe_spark.errors import SettingsError


def later_accounts():
    """In month 2, x has shifted and runs the other way."""
    rows = accounts(seed=1)
    return rows.assign(x=np.where(rows.month == 2, 1 - rows.x, rows.x))


@pytest.mark.portable
@pytest.mark.parametrize("target", KINDS)
def test_monitoring_gives_the_figures_of_the_same_bins_on_the_new_rows(engine, target):
    model, rows = fit(accounts(), target), later_accounts().sort_values(target)
    with partitioned(2, batch_rows=700):
        found = ws.monitor(engine(rows), model, period="month", max_psi=0.5)
    now = ws.refresh(rows, model)
    old, new = (one.bins("x")["count"] / len(rows) for one in (model, now))
    assert found["features"]["x"]["psi"] == approx(((new - old) * np.log(new / old)).sum())
    strength, figure = ("variance_explained", "mean") if target == "amount" else ("iv", "woe_top")
    assert found["features"]["x"][strength] == approx(now.features().set_index("feature")[strength]["x"])
    assert [one[figure] for one in found["features"]["x"]["bins"]] == approx(now.bins("x")[figure].tolist())
    assert [one["features"]["x"]["reversed"] for one in found["periods"].values()] == [False, False, True]
    assert len(found["tripped"]) == 1 and "in 2" in found["tripped"][0]
    assert "runs against training in 2" in page_of(found).text


@pytest.mark.parametrize("target", KINDS)
def test_rows_without_outcomes_are_monitored_for_drift(target):
    model, rows = fit(accounts(), target), later_accounts()
    found = ws.monitor(rows.drop(columns=target), model, period="month")
    assert found["labelled_rows"] == 0 and "no outcomes" in page_of(found).text
    assert found["features"]["x"]["psi"] == ws.monitor(rows, model)["features"]["x"]["psi"]


def test_a_new_class_shows_in_the_shares():
    rows = accounts(seed=1).replace({"tier": {"top": "vip"}})
    found = ws.monitor(rows, fit(accounts(), "tier"))
    assert (found["share_top"], found["share_vip"]) == (0, approx((rows.tier == "vip").mean()))
    assert len(found["warnings"]) == 1 and "no class 'vip'" in found["warnings"][0]


def test_refreshing_on_other_classes_warns_that_the_columns_change(caplog):
    model = fit(rows := accounts(), "tier")
    ws.refresh(rows, model)
    assert "other columns" not in caplog.text
    ws.refresh(rows[rows.tier != "top"], model)
    assert "the class 'top', so `transform` will add other columns" in caplog.text


def test_a_table_is_monitored_by_the_errors_of_its_predictions():
    table, rows = ws.fit_scorecard(accounts(), fit(accounts(), "amount")), later_accounts()
    rows.loc[:99, "amount"] = None
    found, scored = ws.monitor(rows, table, period="month", min_gini=0.5), table.score(rows)
    truth = ws.evaluate(scored, "amount", kind="continuous", prediction="prediction").to_dict()
    assert [found["score"][key] for key in ("rmse", "r2", "gini")] == approx(
        [truth[k] for k in ("rmse", "r2", "gini")]
    )
    assert found["score"]["mean"] == approx(scored.prediction.mean())
    assert ws.monitor(accounts(), table)["score"]["psi"] == approx(0, abs=1e-12)
    assert "Gini of the score" in found["tripped"][0] and "Its RMSE" in page_of(found).text
    assert "no outcomes" in page_of(ws.monitor(rows.drop(columns="amount"), table)).text


@pytest.mark.parametrize(("target", "column"), [("amount", "x_mean"), ("tier", "x_woe_top")])
def test_out_of_fold_keeps_a_rows_own_target_from_its_encoding(engine, target, column):
    def encoded(rows):
        found = ws.out_of_fold(engine(rows), target, kind=KINDS[target], keys="id", include="x", folds=3)
        return (
            (found if isinstance(found, pd.DataFrame) else found.toPandas())
            .set_index("id")[column]
            .sort_index()
        )

    rows = accounts(600)
    changed = rows.copy()
    changed.loc[0, target] = 0 if target == "amount" else "low" if rows.tier[0] == "top" else "top"
    before, after = encoded(rows), encoded(changed)
    assert before[0] == after[0] and not before.equals(after)


def test_a_class_too_rare_for_every_fold_is_named():
    rows = accounts(600)
    rows.loc[0, "tier"] = "lone"
    with pytest.raises(ws.DataError, match="'lone'"):
        ws.out_of_fold(rows, "tier", kind="multiclass", keys="id", include="x")


@pytest.mark.parametrize("target", KINDS)
def test_what_needs_two_classes_says_so(target):
    model = fit(accounts(300), target)
    uses = [
        lambda: Origin.of(model._fit),
        lambda: model.mapping(None),
        lambda: model.plot("x", "event_rate"),
        lambda: ws.monitor(accounts(300), model, development_auc=0.7),
    ]
    for use in uses:
        with pytest.raises(
            SettingsError, match=f"needs a target of two classes, and '{target}' is {KINDS[target]}"
        ):
            use()
