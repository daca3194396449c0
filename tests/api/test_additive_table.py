"""The additive table of a continuous target, against published values and statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import woe_spark as ws
from tests.api.test_other_targets import LGD, accounts
from tests.tables import partitioned
from woe_spark.binning.target import Target
from woe_spark.engines.local import FrameTable
from woe_spark.errors import DataError, SettingsError
from woe_spark.scorecard.regression import LikelihoodSums, regress

OPTIONS = {"kind": "continuous", "exclude": ["tier"], "split": {"keys": ["id"]}}


def on_x(rows, target, sums, robust=False):
    """The regression on x itself, which is 0, 1 or 2."""
    table = FrameTable(rows).by_class(target)
    values = {"x": np.arange(3.0)}
    return regress(["x"], np.zeros(2), lambda _, at: table.result_of(sums(target, values, at, robust)))


def test_published_values_of_a_fractional_logit():
    target = Target("y", kind="continuous")
    fit = on_x(LGD, target, LikelihoodSums, robust=True)
    assert [*fit.coefficients, *fit.errors] == approx([-1.52867, 1.47765, 0.588962, 0.481321], rel=1e-5)
    assert on_x(LGD, target, LikelihoodSums).errors == approx([1.21719, 1.08818], rel=1e-5)


def test_published_errors_of_events_and_trials():
    groups = pd.DataFrame({"x": [0, 1, 2], "n": [100, 60, 20], "y": [5, 9, 4]})
    assert on_x(groups, Target("y", trials="n"), LikelihoodSums).errors == approx(
        [0.389287, 0.334786], rel=1e-5
    )
    six = pd.DataFrame({"x": [0, 1, 2] * 2, "y": [1] * 3 + [0] * 3, "w": [5, 9, 4, 95, 51, 16]})
    assert on_x(six, Target("y", weight="w"), LikelihoodSums).errors == approx([2.13221, 1.83370], rel=1e-5)


def test_a_linear_table_is_weighted_least_squares_with_robust_errors():
    rows = accounts().assign(w=lambda rows: 1 + rows.id % 3)
    model = ws.fit(rows, "amount", kind="continuous", weight="w", include=["x", "job"])
    table = ws.fit_scorecard(rows, model)
    overall = np.average(rows.amount, weights=rows.w)
    design = sm.add_constant(model.transform(rows, keys=[]) - overall)
    truth = sm.WLS(rows.amount, design, rows.w).fit(cov_type="HC0")
    assert table.coefficients().coefficient.tolist() == approx(truth.params.tolist())
    assert table.coefficients().standard_error.tolist() == approx(truth.bse.tolist())
    assert table.score(rows).prediction.tolist() == approx(truth.fittedvalues.tolist())


def test_a_target_within_0_and_1_gets_a_fractional_logit_and_one_beyond_a_warning():
    rows = accounts().assign(lgd=lambda rows: ((rows.amount - 420) / 160).clip(0, 1))
    options = {"kind": "continuous", "include": ["x", "job"]}
    table = ws.fit_scorecard(rows, ws.fit(rows, "lgd", **options))
    scored = table.score(rows, points=True)
    ours = table.coefficients()
    design = sm.add_constant(scored[["x_points", "job_points"]] / ours.coefficient[1:].to_numpy())
    truth = sm.GLM(rows.lgd, design, sm.families.Binomial()).fit(cov_type="HC0")
    assert [*ours.coefficient, *ours.standard_error] == approx([*truth.params, *truth.bse], rel=1e-6)
    assert scored.prediction.tolist() == approx(truth.fittedvalues.tolist())
    assert table.score({"x": 0.5, "job": None}, reasons=0) == approx(
        table.score(rows[:1].assign(x=0.5, job=None)).iloc[0][["prediction"]].to_dict()
    )
    rows.loc[0, "lgd"] = 1.2
    with pytest.raises(DataError, match=r"hold 1\.2"):
        ws.fit_scorecard(rows, table.model)
    assert (
        "to 1.2, so the table is linear"
        in ws.fit_scorecard(rows, ws.fit(rows, "lgd", **options))._repr_html_()
    )


@pytest.mark.portable
def test_a_run_selects_validates_and_saves(engine, tmp_path):
    rows = accounts().assign(twin=lambda rows: rows.x.round(), job=lambda rows: rows.job.fillna("none"))
    with partitioned(2, batch_rows=1_000):
        result = ws.run(engine(rows), "amount", evaluate={"by": "month"}, **OPTIONS)
    assert result.card.model.features().feature.tolist() == ["x", "job"]
    assert "correlation" in result.card.dropped["twin"] and "explains none" in result.card.dropped["noise"]
    holdout = result.card.score(ws.split(rows, keys=["id"])[1])
    truth = ws.evaluate(holdout, "amount", kind="continuous", prediction="prediction").to_dict()
    for key in ("rmse", "mae", "r2", "gini"):
        assert result.metrics["holdout"][key] == approx(truth[key])
    assert truth["r2"] > 0.45 and len(result.metrics["holdout"]["segments"]) == 3
    assert result.metrics["warnings"] == [] and "R²" in result._repr_html_()
    result.save(tmp_path / "out")
    assert ws.load(tmp_path / "out/scorecard.json") == result.card == ws.run(rows, "amount", **OPTIONS).card
    assert pd.read_csv(tmp_path / "out/features.csv").set_index("feature").selected.sum() == 2
    assert "The card of 2 features has an R²" in (tmp_path / "out/report.html").read_text()


def test_the_reasons_are_the_features_that_raise_the_prediction_most_above_their_mean(tmp_path):
    rows = accounts().assign(w=lambda rows: 1 + rows.id % 3)
    model = ws.fit(rows, "amount", kind="continuous", weight="w", include=["x", "job"])
    ws.fit_scorecard(rows, model, reasons={"x": {"text": "High x", "code": "X"}}).save(tmp_path / "card.json")
    scored = ws.load(tmp_path / "card.json").score(rows, points=True)
    points = scored[["x_points", "job_points"]].set_axis(["High x", "job"], axis=1)
    raised = points - np.average(points, axis=0, weights=rows.w)
    first = raised.idxmax(axis=1).where(raised.max(axis=1) > 0, "")
    second = raised.idxmin(axis=1).where(raised.min(axis=1) > 0, "")
    assert scored.reason_1.fillna("").tolist() == first.tolist() and first.nunique() == 3
    assert scored.reason_2.fillna("").tolist() == second.tolist()
    assert (scored.reason_code_1 == "X").equals(first == "High x")


def test_reasons_do_not_depend_on_the_units_of_the_amount():
    def reasons(unit):
        rows = accounts().assign(amount=lambda rows: rows.amount * unit)
        model = ws.fit(rows, "amount", kind="continuous", include=["x", "job"])
        return ws.fit_scorecard(rows, model).score(rows)[["reason_1", "reason_2"]]

    assert reasons(-1e-14).equals(reasons(-1))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bin_at_the_overall_mean_is_no_reason(sign):
    rows = accounts().dropna(subset="x").assign(amount=lambda rows: rows.amount * sign)
    card = ws.fit_scorecard(
        rows, ws.fit(rows, "amount", kind="continuous", include=["x"], overrides={"x": {"cuts": [0, 1]}})
    )
    assert card.score({"x": None}) == {
        "prediction": approx(rows.amount.mean()),
        **dict.fromkeys(["reason_1", "reason_2", "reason_3", "reason_4"]),
    }


def test_an_offset_moves_only_the_intercept_and_a_later_shift_is_found():
    rows = accounts().assign(amount=lambda rows: rows.amount + 60 * (rows.month == 2))
    options = OPTIONS | {"split": {"keys": ["id"], "date": "month", "holdout_from": 2}}
    plain, moved = (ws.run(rows.assign(amount=rows.amount + by), "amount", **options) for by in (0, 1e10))
    assert moved.card.points().points[1:].tolist() == approx(
        plain.card.points().points[1:].tolist(), abs=1e-4
    )
    assert any("miscalibrated out of time" in warning for warning in moved.metrics["warnings"])
    again = ws.run(rows, "amount", bins=plain.model, split=options["split"])
    assert again.card.points().equals(plain.card.points())


def test_a_leak_that_separates_a_fraction_is_named():
    cured = accounts().month == 0
    rows = accounts()[["id", "x"]].assign(cured=cured, amount=1.0 - cured)
    warnings = ws.run(rows, "amount", kind="continuous", split={"keys": ["id"]}).metrics["warnings"]
    assert "Left out 'cured': it predicts some targets of 0 or 1 perfectly." in warnings
    with pytest.raises(DataError, match="regression on 'cured' does not converge"):
        ws.fit_scorecard(rows, ws.fit(rows.drop(columns="id"), "amount", kind="continuous"))


def test_a_perfect_fit_is_flagged_and_edited_points_are_refused(tmp_path):
    result = ws.run(accounts().assign(amount=lambda rows: rows.month * 10), "amount", **OPTIONS)
    assert result.metrics["holdout"]["r2"] == approx(1) and "leakage" in result.metrics["warnings"][0]
    result.card.save(path := tmp_path / "table.json")
    result.card.save_report(tmp_path / "report.html")
    document = json.loads(path.read_text())
    document["terms"][0]["points"][0] += 1
    path.write_text(json.dumps(document))
    with pytest.raises(DataError, match="not those of its coefficient"):
        ws.load(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scorecard": {"method": "joint"}}, "scorecard.method does not apply to a continuous"),
        ({"scorecard": {"base_score": 500}}, "scorecard.base_score does not apply"),
        ({"scorecard": {"standard_errors": "model"}}, "standard_errors"),
        ({"strategy": {"approval_rate": 0.8}}, r"\[strategy\] does not apply"),
        ({"rejects": {"filter": "month = 2"}}, r"\[rejects\] does not apply"),
        ({"selection": {"min_iv": 0.1}}, "Use selection.min_variance_explained"),
        ({"kind": "multiclass"}, "transform.*MLlib.*evaluate"),
    ],
)
def test_what_does_not_apply_is_refused_by_name(options, message):
    with pytest.raises(SettingsError, match=message):
        ws.run(accounts(300), "amount", **OPTIONS | options)
