"""No bin earns more than its own rows support, however nearly its feature separates."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import logit

import woe_spark as ws

NEARLY_SEPARATED = {(1, 0): (41, 0), (3, 0): (259, 76), (3, 1): (100, 5), (None, 1): (32, 8)}
# The bin of a = 1 has events, but too few to hold back a coefficient that the large bins pull on.
OUTWEIGHED = {(1, 0): (4100, 3), (3, 0): (25900, 7600), (3, 1): (10000, 500), (None, 1): (3200, 800)}


def table_of(cells):
    rows = [(*key, y) for key, (n, e) in cells.items() for y in [0] * n + [1] * e]
    return pd.DataFrame(rows, columns=["a", "b", "y"])


def run_on_all(rows, **settings):
    both = pd.concat([rows.assign(copy=0), rows.assign(copy=1)])
    return ws.run(both, "y", split={"date": "copy", "holdout_from": 1}, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"binning": {"flip_sign": True}},
        {"scorecard": {"method": "joint"}},
        {"scorecard": {"pairs": [["a", "b"]]}},
        {"overrides": {"b": {"cuts": [1], "points": {"[1, inf)": 290}}}},
    ],
)
@pytest.mark.parametrize("cells", [NEARLY_SEPARATED, OUTWEIGHED])
def test_a_bin_is_no_safer_than_its_own_rows_say(cells, settings):
    rows = table_of(cells)
    scored = run_on_all(rows, **settings).card.score(rows)
    expected_events = scored.probability[rows.a == 1].sum()
    assert max(cells[1, 0][1], 0.5) / 3.1 < expected_events < 8
    assert scored.probability.mean() == pytest.approx(rows.y.mean(), abs=1e-4)


def test_a_bin_is_no_riskier_either(engine):
    rows = table_of({key: counts[::-1] for key, counts in NEARLY_SEPARATED.items()})
    card = ws.fit_scorecard(engine(rows), ws.fit(rows, "y"))
    assert 0.95 < card.score(rows).probability[0] < 0.996
    assert "'a' is held back" in card._card.findings[0].text


def test_the_rest_of_the_card_is_the_best_fit_around_a_held_coefficient():
    rows = table_of(NEARLY_SEPARATED)
    card = run_on_all(rows).card
    intercept, a, b = card.coefficients().coefficient
    woe = card.model.transform(rows)
    truth = sm.GLM(rows.y, sm.add_constant(woe.b_woe), sm.families.Binomial(), offset=a * woe.a_woe).fit()
    assert [intercept, b] == pytest.approx(truth.params.tolist(), abs=1e-7)
    points = card.points().query("feature == 'a'").points
    assert 60 < points.iloc[0] - points.iloc[1] < 120


def test_a_large_coefficient_that_every_bin_supports_is_that_of_statsmodels():
    rows = table_of({(0, 0): (900, 10), (0, 1): (50, 20), (1, 0): (50, 20), (1, 1): (10, 100)})
    model = ws.fit(rows, "y", overrides={"a": {"cuts": [1], "woe": {"(-inf, 1)": 0.2, "[1, inf)": -0.4}}})
    truth = sm.Logit(rows.y, sm.add_constant(model.transform(rows, keys=[]))).fit(disp=0)
    assert truth.params.a_woe < -5
    assert ws.fit_scorecard(rows, model).coefficients().coefficient.tolist() == pytest.approx(
        truth.params.tolist()
    )


@pytest.mark.parametrize("method", ["fuzzy", "reweighting"])
def test_reject_inference_does_not_let_the_coefficient_go_again(method):
    accepts = table_of(NEARLY_SEPARATED)
    rows = pd.concat([accepts, accepts[accepts.a == 3][::10].assign(y=np.nan)])
    card = run_on_all(rows, rejects={"filter": "y IS NULL", "method": method}).card
    assert card.score(accepts).probability.min() > 0.003


def test_a_fractional_logit_is_held_too():
    rows = table_of(NEARLY_SEPARATED).assign(y=lambda rows: 0.9 * rows.y)
    table = ws.fit_scorecard(rows, ws.fit(rows, "y", kind="continuous"))
    assert logit(table.score(rows).prediction.min()) > -7
