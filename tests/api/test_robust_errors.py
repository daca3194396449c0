"""The sandwich, against worked values and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.scorecard.regression import Likelihood, RowWeights, regress

pytestmark = pytest.mark.filterwarnings("ignore:cov_type not fully supported")
ACCEPTS = pd.DataFrame({"x": [0, 0, 1, 1, 2, 2], "y": [0, 1] * 3, "n": [95, 5, 51, 9, 16, 4]})


def regression(x, y, weights, robust=True):
    design = np.vstack([np.ones(len(y)), x])

    def one_pass(_, b):
        sums = Likelihood.of(design.copy(), y, b @ design, RowWeights(len(y), weights, weights**2), robust)
        return sums.with_mean_weight_one()

    return regress([str(i) for i in range(1, len(design))], np.zeros(len(design)), one_pass)


def test_sampling_weights_give_the_worked_values():
    x, y = (ACCEPTS[name].repeat(ACCEPTS.n).to_numpy() for name in "xy")
    weights = np.array([1.1, 5 / 3, 5])[x]
    assert regression(x, y, weights).coefficients == approx([-2.68908, 0.696965], rel=1e-5)
    assert regression(x, y, weights).errors == approx([0.379351, 0.350584], rel=1e-5)
    assert regression(x, y, weights, robust=False).errors[1] == approx(0.291311, rel=1e-5)


def test_fractions_give_the_worked_values():
    fit = regression([0, 0, 0, 0, 1, 1, 2, 2], np.array([0, 0.1, 0.2, 0.5, 0.2, 0.6, 0.7, 1]), np.ones(8))
    assert [*fit.coefficients, *fit.errors] == approx([-1.52867, 1.47765, 0.588962, 0.481321], rel=1e-5)


@pytest.fixture(scope="module")
def weighted():
    return loans().drop(columns=["id", "on"]).assign(w=np.random.default_rng(1).lognormal(size=3000))


def test_dropping_a_useless_term_updates_the_sandwich(weighted):
    x = weighted[["x0", "x1"]].to_numpy().T
    y = weighted.y.to_numpy()
    w = weighted.w.to_numpy()
    updated = regression([*x, np.arange(3000) % 2], y, w).without("3")
    assert updated.errors == approx(regression(x, y, w).errors, rel=0.02)


def test_a_card_agrees_with_statsmodels_with_no_setting(engine, weighted, tmp_path):
    model = ws.fit(weighted, "y", weight="w")
    ws.fit_scorecard(engine(weighted), model).save(tmp_path / "card.json")
    card = ws.load(tmp_path / "card.json")
    woe = sm.add_constant(model.transform(weighted).filter(like="_woe"))
    truth = sm.GLM(weighted.y, woe, sm.families.Binomial(), var_weights=weighted.w).fit(cov_type="HC0")
    assert card.coefficients().standard_error.tolist() == approx(truth.bse.tolist(), rel=1e-5)
    assert card._card.standard_errors == "robust" and not card._card.findings


def test_frequency_weights_are_rows_and_raise_no_warning():
    rows = ACCEPTS.loc[ACCEPTS.index.repeat(ACCEPTS.n)].assign(n=2.5)
    levels = {"weight": "n", "binning": {"method": "levels"}}
    models = ws.fit(ACCEPTS, "y", weight_kind="frequency", **levels), ws.fit(rows, "y", **levels)
    errors = []
    for table, model in zip((ACCEPTS, rows), models, strict=True):
        assert not ws.fit_scorecard(table, model)._card.findings
        errors.append(ws.fit_scorecard(table, model, standard_errors="robust").coefficients().standard_error)
    assert errors[0].tolist() == approx(errors[1].tolist())


def test_a_joint_card_on_many_rows_has_the_sandwich_of_statsmodels():
    rows = loans(rows=30_000)[["x0", "x1", "y"]]
    rows["w"] = np.where(rows.x0 > 1, 20.0, 1.0) * np.where(rows.y, 1, 3)
    model = ws.fit(rows, "y", weight="w", overrides={"x0": {"cuts": [1]}, "x1": {"cuts": [0]}})
    points = ws.fit_scorecard(rows, model, method="joint", whole_points=False).points()
    x = sm.add_constant(1.0 * (rows[["x0", "x1"]] >= [1, 0]))
    truth = sm.GLM(rows.y, x, sm.families.Binomial(), var_weights=rows.w).fit(cov_type="HC0")
    errors = (points.points_high - points.points_low).groupby(points.feature).sum()
    assert (errors / (2 * 1.96 * 20 / np.log(2))).tolist() == approx(truth.bse[1:].tolist(), rel=0.03)
