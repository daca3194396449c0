"""What the default bins look like, and how a modeller steers them."""

import datetime as dt
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve

import woe_spark as ws
from tests.tables import counted, fitted
from woe_spark.binning.drawing import simplest_cut
from woe_spark.scans.feature_types import days, time_text


def outcomes(rng, log_odds):
    return (rng.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))).astype(int)


def test_two_peaks_of_risk_are_kept_and_beat_raw_age():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 45, 60_000)
    y = outcomes(rng, -3 + 1.3 * np.exp(-(((age - 22) / 2) ** 2)) + 1.3 * np.exp(-(((age - 32) / 2) ** 2)))
    table = pd.DataFrame({"age": age, "y": y})
    model = fitted(table[:40_000])
    woe = model.transform(pd.DataFrame({"age": [18, 22, 27, 32, 42]})).age_woe
    assert max(woe[1], woe[3]) < min(woe[0], woe[2], woe[4]) - 0.7

    def holdout_auc(x):
        regression = LogisticRegression().fit(x[:40_000], y[:40_000])
        return roc_auc_score(y[40_000:], regression.decision_function(x[40_000:]))

    assert holdout_auc(model.transform(table)[["age_woe"]]) > holdout_auc(table[["age"]]) + 0.03


def test_monotone_features_stay_monotone_and_noise_gets_one_bin():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(40, 8000))
    table = {f"x{i}": column for i, column in enumerate(x)} | {
        "y": outcomes(rng, -2 + 0.4 * x[:10].sum(axis=0))
    }
    table |= {f"c{i}": rng.integers(0, 3 + i, 8000).astype(str) for i in range(20)}
    features = fitted(table).features().set_index("feature")
    signal = [f"x{i}" for i in range(10)]
    assert (features.trend[signal] == "ascending").all()
    assert (features.bins.drop(signal) == 1).mean() >= 0.75


def test_a_small_bin_needs_overwhelming_evidence_unless_a_minimum_is_set():
    strong = counted({0: (4500, 400), 1: (4500, 400), 2: (100, 100)})
    assert fitted(strong).overrides()["x"]["cuts"] == [2]
    assert fitted(strong, binning={"min_bin_share": 0.05}).overrides()["x"]["cuts"] != [2]
    assert fitted(counted({0: (9000, 800), 2: (174, 26)})).overrides()["x"]["cuts"] == []


@pytest.mark.parametrize(
    ("below", "above", "closed", "cut"),
    [
        (3, 4, "left", 4),
        (3, 4, "right", 3),
        (14_873.2, 15_020, "left", 15_000),
        (-3, 8, "left", 0),
        (0.2, 0.30000000000000004, "left", 0.3),
        (-12.7, -12.1, "left", -12.5),
        (7, np.inf, "left", 10),
    ],
)
def test_the_simplest_cut(below, above, closed, cut):
    assert simplest_cut(below, above, closed, "number") == cut


@given(st.floats(allow_nan=False), st.floats(allow_nan=False), st.sampled_from(["left", "right"]))
def test_a_cut_separates_its_neighbours(first, second, closed):
    below, above = sorted([first, second])
    if below < above and max(abs(v) for v in (below, above, 0) if np.isfinite(v)) < 1e308:
        cut = simplest_cut(below, above, closed, "number")
        assert np.isfinite(cut)
        assert below < cut <= above if closed == "left" else below <= cut < above


@pytest.mark.parametrize(
    ("below", "above", "cut"),
    [
        ("2023-11-20", "2024-02-03", "2024-01-01"),
        ("2024-03-20", "2024-04-03", "2024-04-01"),
        ("2024-03-20 10:15:07", "2024-03-20 11:40:00", "2024-03-20 11:00:00"),
    ],
)
def test_the_simplest_moment(below, above, cut):
    assert time_text(simplest_cut(days(below), days(above), "left", "timestamp")) == cut


def test_dates_print_as_dates():
    bins = fitted(counted({dt.date(2024, 2, 20): (80, 20), dt.date(2024, 3, 9): (20, 80)})).bins()
    assert bins.bin.tolist() == ["(-inf, 2024-03-01)", "[2024-03-01, inf)", "missing"]
    assert bins.upper[0] == "2024-03-01"


def test_levels_are_grouped_by_rate_after_rare_ones_are_pooled():
    cells = {"a": (400, 100), "b": (100, 400), "c": (405, 95), "d": (95, 405), "e": (2, 1), "f": (0, 4)}
    bins = fitted(counted(cells)).bins()
    assert dict(zip(bins.bin, bins["count"], strict=True)) == {
        "a | c": 1000,
        "b | d": 1000,
        "missing": 0,
        "other": 7,
    }


def test_ordered_levels_only_join_their_neighbours():
    table = counted({"low": (400, 100), "mid": (100, 400), "high": (400, 100), "odd": (30, 30)})
    model = fitted(table, overrides={"x": {"order": ["low", "mid", "high"]}})
    assert model.bins().bin.tolist() == ["low", "mid", "high", "missing", "other"]
    assert model.features().trend[0] == "peak"
    assert "'odd' not in `order`" in model.features().warnings[0]


@pytest.mark.parametrize(
    ("merge", "labels"),
    [
        ({}, ["(-inf, 2)", "[2, inf)", "-9", "missing"]),
        ({"merge_missing": "nearest"}, ["(-inf, 2)", "[2, inf) | missing", "-9"]),
        ({"merge_missing": "(-inf, 2)", "merge_special": 5}, ["(-inf, 2) | missing", "[2, inf) | -9"]),
        ({"merge_special": {"-9": "missing"}}, ["(-inf, 2)", "[2, inf)", "missing | -9"]),
        ({"merge_special": "nearest"}, ["(-inf, 2) | -9", "[2, inf)", "missing"]),
    ],
)
def test_missing_and_special_values_merge_where_asked(merge, labels):
    table = pd.DataFrame(counted({1: (80, 20), 2: (20, 80), -9: (9, 1), None: (3, 7)}))
    model = fitted(table, overrides={"x": {"special": [-9]} | merge})
    assert model.bins().bin.tolist() == labels
    assert model.features().missing_share[0] == pytest.approx(10 / 220)
    applied = model.transform(table, labels=True).x_bin.value_counts()
    assert applied[labels].tolist() == model.bins()["count"].tolist()
    assert ws.rebin(model, overrides=model.overrides()).bins().equals(model.bins())


def test_an_unmet_constraint_is_named():
    model = fitted(counted({1: (80, 20), 2: (20, 80)}), binning={"min_bins": 3, "min_bin_events": 5})
    assert model.features().warnings[0].startswith("min_bins = 3 cannot be met")
    assert "min_bin_events" not in model.features().warnings[0]


def test_gini_ks_and_standard_error_match_outside_figures():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"x": (x := rng.normal(size=3000)), "y": outcomes(rng, x**2 - 2)})
    model = fitted(table)
    risk = -model.transform(table).x_woe
    false_positives, true_positives, _ = roc_curve(table.y, risk)
    assert model.features().gini[0] == pytest.approx(2 * roc_auc_score(table.y, risk) - 1)
    assert model.features().ks[0] == pytest.approx(max(true_positives - false_positives))
    one = model.bins().query("kind == 'range'").nlargest(1, "count").iloc[0]
    non_events = rng.binomial((table.y == 0).sum(), one.non_event_share, 20_000)
    events = rng.binomial(table.y.sum(), one.event_share, 20_000)
    assert one.woe_se == pytest.approx(np.log(non_events / events).std(), rel=0.03)


@pytest.mark.parametrize("method", ["optimal", "quantile", "uniform"])
def test_scaling_all_weights_changes_no_bin(method):
    rng = np.random.default_rng(3)
    x, w = rng.lognormal(size=9000), rng.uniform(0.1, 3, 9000)
    table = {
        "x": x,
        "c": np.char.add("c", rng.zipf(1.6, 9000).astype(str)),
        "y": outcomes(rng, np.log(x) - 1),
    }
    small, large = (fitted(table | {"w": w * k}, weight="w", binning={"method": method}) for k in (1e-3, 70))
    assert small.overrides() == large.overrides()
    assert small.bins().woe.tolist() == pytest.approx(large.bins().woe.tolist())


@pytest.mark.parametrize(("method", "spread"), [("quantile", "count"), ("uniform", "width")])
def test_quantile_and_uniform_bins_are_even_and_exact_on_many_values(method, spread):
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"x": rng.beta(2, 3, 50_000) * 1000, "y": rng.integers(0, 2, 50_000)})
    model = fitted(table, binning={"method": method, "max_bins": 10}, partitions=3)
    bins = model.bins().query("kind == 'range'").assign(width=lambda bins: bins.upper - bins.lower)
    inner = bins[spread][1:-1]
    assert len(bins) == 10
    assert inner.max() / inner.min() < 1.05
    assert bins["count"].tolist() == np.histogram(table.x, [0, *bins.lower[1:], 1000])[0].tolist()


def test_a_spike_too_narrow_to_cut_is_reported():
    rng = np.random.default_rng(5)
    x = np.append(1234.5 + rng.random(20_000) * 1e-6, 10 ** rng.uniform(-5, 10, 20_000))
    model = fitted({"x": x, "y": rng.integers(0, 2, len(x))})
    assert re.match(r"50% of the rows lie between 12\S+ and 12\S+, too close", model.features().warnings[0])


@pytest.mark.parametrize("weight_of_events", [30, 0.05])
def test_weighting_a_class_makes_no_cut_more_or_less_convincing(weight_of_events):
    rng = np.random.default_rng(6)
    x = rng.integers(0, 30, (12, 10_000))
    table = {f"x{i}": column for i, column in enumerate(x)} | {
        "y": outcomes(rng, -4 + 0.03 * x[:2].sum(axis=0))
    }
    weights = {"w": np.where(table["y"], weight_of_events, 1.0)}
    options = {"binning": {"min_bin_share": 0}}
    weighted = fitted(table | weights, weight="w", **options)
    assert weighted.overrides() == fitted(table, **options).overrides()


def test_settings_that_cannot_work_as_meant_are_pointed_out():
    rising = counted({1: (80, 20), 2: (20, 80), None: (5, 5)})
    model = fitted(rising, binning={"merge_missing": "nearest"}, overrides={"x": {"merge_missing": False}})
    assert model.bins().bin.tolist()[-1] == "missing"
    assert "runs against trend" in fitted(rising, binning={"trend": "descending"}).features().warnings[0]
    levels = counted({"a": (80, 20), "b": (70, 30)})
    assert "no order" in fitted(levels, overrides={"x": {"trend": "peak"}}).features().warnings[0]
