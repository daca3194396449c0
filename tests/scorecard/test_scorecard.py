import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from statsmodels.stats.outliers_influence import variance_inflation_factor

import woe_spark as ws
from tests.tables import counted, fitted, fitted_card
from woe_spark.scorecard.regression import LikelihoodSums


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 6000))
    y = (rng.random(6000) < 1 / (1 + np.exp(2 - a - 0.7 * b - 0.4 * c))).astype(int)
    return pd.DataFrame({"a": a, "b": b, "c": np.where(rng.random(6000) < 0.1, np.nan, c), "y": y})


def noise(seed):
    return np.random.default_rng(seed).normal(size=6000)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("flip_sign", [False, True])
def test_the_regression_equals_statsmodels(table, weighted, flip_sign):
    weights = np.exp(noise(1) / 2) / 100 if weighted else np.ones(len(table))
    rows = table.assign(w=weights, d=noise(2))
    binning = {"flip_sign": flip_sign, "method": "quantile"}
    model = fitted(rows, weight="w" if weighted else None, exclude="w", binning=binning)
    card = fitted_card(rows, model)
    x = sm.add_constant(model.transform(rows, keys=[]))
    glm = sm.GLM(rows.y, x, sm.families.Binomial(), var_weights=weights)
    truth = glm.fit(tol=1e-13, cov_type="HC0" if weighted else "nonrobust")
    found = card.coefficients()
    assert found.coefficient.tolist() == approx(truth.params.tolist(), abs=1e-7)
    assert found.standard_error.tolist() == approx(truth.bse.tolist(), abs=1e-7)
    assert found.p_value.tolist() == approx(truth.pvalues.tolist(), abs=1e-6)
    assert card.score(rows).probability.tolist() == approx(truth.fittedvalues.tolist(), abs=1e-7)


def test_published_points():
    rows = pd.DataFrame(counted({1: (8, 2), 2: (2, 8)}))
    model = fitted(rows)
    assert fitted_card(rows, model, whole_points=False).points().points[:2].tolist() == approx(
        [527.1, 447.1], abs=0.05
    )
    assert fitted_card(rows, model).score(rows).score.unique().tolist() == [527, 447]


def test_the_score_is_the_sum_of_the_card_and_reasons_are_the_largest_losses(table):
    card = fitted_card(table, fitted(table), reasons={"a": "A is high"}, reason_baseline="best")
    scored = card.score(table[:300], points=True)
    points = card.points()
    labels = card.model.transform(table[:300], labels=True)
    by_hand = pd.DataFrame(
        {f: labels[f"{f}_bin"].map(p.set_index("bin").points) for f, p in points.groupby("feature")}
    )
    assert scored.score.tolist() == by_hand.sum(axis=1).tolist()
    losses = points[points.kind == "range"].groupby("feature").points.max() - by_hand
    for row, loss in losses.rename(columns={"a": "A is high"}).iterrows():
        worst = loss[loss > 0].sort_values(ascending=False, kind="stable").index.tolist()
        assert scored.loc[row, "reason_1":"reason_4"].dropna().tolist() == worst


def test_oversampled_events_are_corrected_for(table):
    sample = pd.concat([table, *[table[table.y == 1]] * 4], ignore_index=True)
    card = fitted_card(sample, fitted(sample), population_event_rate=table.y.mean())
    assert card.score(table).probability.mean() == approx(table.y.mean(), abs=0.003)


def test_each_step_of_selection_reports_its_figure(table):
    rows = table.assign(
        twin=table.a + 0.2 * noise(1),
        echo=table.a + table.b + 1.5 * noise(2),
        useless=noise(3),
        sparse=np.where(noise(4) > 0.5, table.b, np.nan),
        banned=table.a,
    )
    model = fitted(rows)
    limits = {"drop": "banned", "max_missing_share": 0.5}
    card = fitted_card(rows, model, limits)
    dropped = card._card.dropped
    assert card.model.features().feature.tolist() == ["a", "b", "c"]
    steps = {name: why.step for name, why in dropped.items()}
    assert steps.pop("echo") in ("p_value", "sign")
    assert steps == {
        "banned": "drop",
        "useless": "iv",
        "sparse": "missing",
        "twin": "correlation",
    }
    woe = model.transform(rows)
    assert dropped["twin"].figure == approx(woe.a_woe.corr(woe.twin_woe), abs=1e-6)
    assert card.coefficients().coefficient.tolist() == approx(
        fitted_card(rows, card.model).coefficients().coefficient.tolist(), abs=1e-8
    )


def test_vif_sign_cap_and_keep(table):
    rows = table.assign(both=table.a + table.b + 0.3 * noise(1))
    model = fitted(rows)
    woe = sm.add_constant(model.transform(rows, keys=[])).to_numpy()
    dropped = fitted_card(rows, model, {"max_correlation": 1, "max_vif": 2})._card.dropped
    assert (dropped["both"].step, dropped["both"].figure) == (
        "vif",
        approx(variance_inflation_factor(woe, 4), rel=1e-5),
    )
    assert fitted_card(table, fitted(table), {"max_features": 2, "keep": "c"}).dropped.keys() == {"b"}

    rng = np.random.default_rng(5)
    shadow = table.a + 0.8 * noise(6)
    rows = table[["a"]].assign(
        shadow=shadow, y=(rng.random(6000) < 1 / (1 + np.exp(0.7 * shadow - 2 * table.a))) * 1
    )
    assert fitted_card(rows, fitted(rows), {"max_correlation": 1})._card.dropped["shadow"].step == "sign"


def test_dropping_many_features_needs_few_passes(table, monkeypatch):
    rows = table.assign(**{f"n{i}": noise(10 + i) for i in range(40)})
    passes = []
    finish = LikelihoodSums.finish
    monkeypatch.setattr(LikelihoodSums, "finish", lambda *given: passes.append(1) or finish(*given))
    card = fitted_card(rows, fitted(rows, binning={"method": "quantile"}), {"min_iv": 0})
    assert len(card.dropped) >= 15
    assert len(passes) <= 15


def test_separation_and_collinearity_are_explained(table):
    leaky = table.assign(leak=table.y)
    with pytest.raises(ws.DataError, match="does not converge: 'leak' separates"):
        fitted_card(leaky, fitted(leaky))
    assert fitted_card(leaky, fitted(leaky), {})._card.dropped["leak"].step == "separation"
    stray = table.assign(flag=np.where((table.y == 0) & (table.index < 30), np.nan, 1.0))
    card = fitted_card(stray, fitted(stray))
    assert card.coefficients().coefficient.iloc[-1] == 0
    assert "'flag' is constant, or differs only in a few rows" in card._card.findings[0].text
    doubled = table.assign(copy=table.b)
    with pytest.raises(ws.DataError, match="'b', 'copy' are collinear"):
        fitted_card(doubled, fitted(doubled))
    assert fitted_card(doubled, fitted(doubled), {}).dropped.keys() == {"copy"}


def test_a_constant_woe_stays_in_the_card_with_no_effect(table):
    rows = table.assign(flat=noise(3))
    term = fitted_card(rows, fitted(rows, overrides={"flat": {"cuts": []}})).coefficients().iloc[-1]
    assert (term.feature, term.coefficient, pd.isna(term.p_value)) == ("flat", 0, True)
