"""WOE and points that are set by hand."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import logit

import woe_spark as ws
from woe_spark.errors import SettingsError

from .test_joint import FACTOR, book, ranges, run

METHODS = pytest.mark.parametrize("method", ["woe", "joint"])


@METHODS
def test_hand_set_points_stand_and_cost_what_a_run_without_them_gains(method, tmp_path):
    settings = {"method": method, "population_event_rate": 0.1}
    before = run(book(), settings)
    label, points = ranges(before.card, "debt").iloc[-2][["bin", "points"]]
    after = run(book(), settings, overrides={"debt": {"points": {label: points + 60}, "note": "<i>Policy"}})
    assert list(ranges(after.card, "debt").iloc[-2][["points", "flag"]]) == [points + 60, "set by hand"]
    (found,) = after.metrics["overrides"]
    assert found["otherwise"] == pytest.approx(points, abs=1)
    for key, sample in (("gini_cost", "train"), ("holdout_gini_cost", "holdout")):
        lost = before.metrics[sample]["gini"] - after.metrics[sample]["gini"]
        assert lost > 0.005 and found[key] == pytest.approx(lost, abs=2e-4)
    after.card.save(tmp_path / "scorecard.json")
    assert ws.load(tmp_path / "scorecard.json") == after.card
    after.card.save_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;i&gt;Policy" in page and f"{found['gini_cost']:.4f}" in page


def test_the_refit_is_the_best_card_that_has_those_points():
    rows = book()
    model = ws.fit(rows, "y", include=["debt", "age"], overrides={"age": {"points": {"missing": 240}}})
    scored = ws.fit_scorecard(rows, model, whole_points=False).score(rows)
    woe, gaps = model.transform(rows), rows.age.isna()
    # Each feature holds half of the intercept, but for the bin whose points are fixed.
    x = np.column_stack([1 - gaps / 2, woe.debt_woe, woe.age_woe * ~gaps])
    offset = gaps * ((600 - FACTOR * np.log(50)) / 2 - 240) / FACTOR
    truth = sm.GLM(rows.y, x, sm.families.Binomial(), offset=offset).fit()
    assert np.allclose(scored.probability, truth.fittedvalues, atol=5e-4)
    assert np.allclose(scored.score, 600 - FACTOR * (np.log(50) + logit(scored.probability)))


@METHODS
def test_bins_with_the_same_hand_set_woe_get_the_same_points(method):
    by_hand = {"cuts": [30, 50], "woe": {"missing": 0.3, "[30, 50)": 0.3}}
    done = run(book(), {"method": method}, overrides={"age": by_hand})
    points = done.card.points().query("feature == 'age'").set_index("bin").points
    assert points["missing"] == points["[30, 50)"] > points["[50, inf)"]
    found = {one["bin"]: one for one in done.metrics["overrides"]}
    counted = run(book(), {}, overrides={"age": {"cuts": [30, 50]}}).model.bins("age").woe.iloc[-1]
    assert found["missing"]["otherwise"] == counted and found["missing"]["gini_cost"] > 0.005


@METHODS
def test_a_feature_with_hand_set_points_stays_unless_it_is_dropped(method):
    options = {"scorecard": {"method": method}, "overrides": {"noise": {"points": {"missing": 90}}}}
    assert run(book(1500), **options).card.points().query("feature == 'noise'").points.iloc[-1] == 90
    warnings = run(book(1500), selection={"drop": ["noise"]}, **options).metrics["warnings"]
    assert any(text.startswith("noise: It is not on the card") for text in warnings)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ({"[1, 2)": 5}, "but the bins are"),
        ({"missing": 90.5}, "whole points"),
        ({"missing": 9999}, "Stay nearer"),
    ],
)
def test_points_that_cannot_be_meant_are_refused(points, message):
    with pytest.raises(SettingsError, match=message):
        run(book(1000), include=["debt", "age"], overrides={"age": {"points": points}})
