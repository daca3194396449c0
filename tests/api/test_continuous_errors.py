"""`evaluate` on a continuous target, against scikit-learn and pandas."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics

import woe_spark as ws
from tests.api.test_grouped_rows import figures
from tests.tables import partitioned
from woe_spark.errors import DataError, SettingsError


def predictions(size=2_000):
    rng = np.random.default_rng(0)
    signal, region = rng.normal(size=size), rng.choice(["north", "south", None], size)
    columns = {
        "y": 50 + 9 * (signal + rng.normal(size=size)),
        "p": (51 + 8 * signal).round(1),
        "region": region,
    }
    return pd.DataFrame(columns).assign(w=rng.integers(1, 4, size))


def measured(rows, **options):
    return ws.evaluate(rows, "y", kind="continuous", prediction="p", **options).to_dict()


def gini(rows):
    return rows.y.cov(rows.p.rank()) / rows.y.cov(rows.y.rank())


@pytest.mark.portable
def test_figures_are_those_of_scikit_learn_overall_and_by_segment(engine):
    rows = predictions()
    rows.loc[:2, "y"], rows.loc[2:6, "p"] = None, None
    with partitioned(2, batch_rows=300):
        found = measured(engine(rows), by="region", weight="w", weight_kind="frequency")
    assert found["rows"]["left_out"] == {
        "null prediction": rows.w[3:7].sum(),
        "null target": rows.w[:3].sum(),
    }
    rows = rows[7:].loc[lambda rows: rows.index.repeat(rows.w)]
    assert [one["segment"]["region"] for one in found["segments"]] == ["north", "south", None]
    for ours, own in ((found, rows), (found["segments"][2], rows[rows.region.isna()])):
        assert ours["rmse"] == approx(metrics.mean_squared_error(own.y, own.p) ** 0.5)
        assert ours["mae"] == approx(metrics.mean_absolute_error(own.y, own.p))
        assert ours["r2"] == approx(metrics.r2_score(own.y, own.p))
        assert ours["gini"] == approx(gini(own))
        assert len(ours["calibration"]) == 10
        for band in ours["calibration"]:
            inside = own[own.p.between(band["lower"], band["upper"])]
            truth = len(inside), inside.p.mean(), inside.y.mean(), ((inside.p - inside.y) ** 2).mean() ** 0.5
            assert (band["count"], band["mean_prediction"], band["mean"], band["rmse"]) == approx(truth)


def test_the_gini_of_two_values_is_that_of_two_classes():
    rows = predictions().assign(y=lambda rows: (rows.y > 55) * 1)
    auc = metrics.roc_auc_score(rows.y, rows.p, sample_weight=rows.w)
    assert measured(rows, weight="w")["gini"] == approx(2 * auc - 1)


def test_many_distinct_values_and_an_offset_barely_move_the_figures():
    rows = predictions(30_000).assign(p=lambda rows: rows.p + np.linspace(0, 0.1, len(rows)))
    plain, moved = measured(rows), measured(rows.assign(y=rows.y + 1e9, p=rows.p + 1e9))
    assert plain["gini"] == approx(gini(rows), abs=1e-5)
    assert [moved[key] for key in ("rmse", "r2", "gini")] == approx(
        [plain["rmse"], plain["r2"], gini(rows)], abs=1e-5
    )
    with partitioned(3, batch_rows=4_000):
        assert figures(measured(rows.sort_values("p"))) == approx(figures(plain))


def test_a_constant_target_has_no_r2_and_still_a_report(tmp_path):
    found = ws.evaluate(
        pd.DataFrame({"y": [0.1] * 3, "p": [0.1] * 3}), "y", kind="continuous", prediction="p"
    )
    assert (found.to_dict()["r2"], found.to_dict()["gini"], found.to_dict()["rmse"]) == (None, None, 0)
    found.save_report(tmp_path / "report.html")
    assert "RMSE" in found._repr_html_() and "r2" in found.table().metric.tolist()
    with pytest.raises(DataError, match="confusion matrix"):
        ws.sum_evaluations([found])


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("continuous", {"score": "p"}, "as --prediction"),
        ("multiclass", {"score": "p"}, "predicted class as --prediction"),
        ("continuous", {"prediction": "p", "beta": 2}, "evaluate.beta does not apply"),
        ("continuous", {"prediction": "p", "strategy": {"cutoff": 1}}, r"\[strategy\] does not apply"),
        ("continuous", {"prediction": "region"}, "Cast it to a number"),
        ("continuous", {"prediction": "p", "by": "y"}, "more than 200 segments"),
    ],
)
def test_what_does_not_apply_is_refused(kind, options, message):
    with pytest.raises((DataError, SettingsError), match=message):
        ws.evaluate(predictions(), "y", kind=kind, **options)
