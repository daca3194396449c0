import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import woe_spark as ws
from tests.tables import counted, fitted, fitted_card, monitored


def loans(seed, rows=5000, shift=0.0, slope=1.0):
    rng = np.random.default_rng(seed)
    x, c = rng.normal(shift, 1, rows), rng.choice(["a", "b", "c"], rows)
    return pd.DataFrame(
        {"x": x, "c": c, "y": (rng.random(rows) < 1 / (1 + np.exp(1.5 - slope * x - (c == "a")))) * 1}
    )


@pytest.fixture(scope="module")
def card():
    return fitted_card(loans(0), fitted(loans(0)))


def test_an_emptied_bin_gives_a_finite_flagged_psi():
    model = fitted(counted({1: (40, 10), 2: (10, 40)}))
    found = monitored({"x": [1] * 100}, model)["features"]["x"]
    assert found["psi"] == approx(2.6261, abs=5e-5)
    assert [one["flag"] for one in found["bins"]] == ["", "emptied", ""]
    assert "iv" not in found


def test_psi_equals_its_formula_and_the_training_rows_have_none(card):
    new = loans(1, shift=0.4)
    old_share, new_share = (
        card.model.transform(rows, labels=True).x_bin.value_counts(normalize=True) for rows in (loans(0), new)
    )
    found = monitored(new, card)
    assert found["features"]["x"]["psi"] == approx(
        ((new_share - old_share) * np.log(new_share / old_share)).sum()
    )
    assert (found["features"]["x"]["band"], found["features"]["x"]["beyond_sampling"]) == ("moderate", True)
    same = monitored(loans(0), card)
    assert [same["score"]["psi"], same["features"]["c"]["psi"]] == approx([0, 0])
    assert same["features"]["x"]["iv"] == approx(card.model.features().iv[0])


def test_sampling_noise_is_rarely_taken_for_drift(card):
    found = [monitored(loans(seed, 300), card)["features"]["c"] for seed in range(1, 101)]
    assert sum(one["beyond_sampling"] for one in found) <= 4
    assert np.mean([one["p_value"] for one in found]) == approx(0.5, abs=0.12)


def test_rows_that_turn_missing_special_or_unseen_are_drift_even_when_merged():
    rules = {"special": [-9], "merge_missing": 0}
    model = fitted(loans(0), overrides={"x": rules})
    new = loans(1, 1000)
    new.loc[:99, "x"], new.loc[100:299, "x"], new.loc[:299, "c"] = np.nan, -9, "new"
    found = monitored(new, model)["features"]
    assert (found["x"]["missing_share"], found["x"]["special_share"], found["c"]["unseen_share"]) == (
        0.1,
        0.2,
        0.3,
    )
    assert found["c"]["band"] == found["x"]["band"] == "large"


def test_periods_show_performance_reversals_and_tripped_limits(card, tmp_path):
    months = {"2025-01": loans(1), "2025-02": loans(2, shift=1), "2025-03": loans(3, slope=-1)}
    new = pd.concat(rows.assign(on=dt.date.fromisoformat(f"{month}-17")) for month, rows in months.items())
    found = monitored(new, card, period="on", every="month", max_psi=0.25, min_gini=0.2)
    assert list(found["periods"]) == list(months)
    for month, rows in months.items():
        scored, score = card.score(rows), found["periods"][month]["score"]
        assert score["gini"] == approx(2 * roc_auc_score(rows.y, -scored.score) - 1)
        assert score["expected_event_rate"] == approx(scored.probability.mean())
    assert [period["features"]["x"]["reversed"] for period in found["periods"].values()] == [
        False,
        False,
        True,
    ]
    assert [limit.split(" breaks")[0] for limit in found["tripped"]] == [
        "PSI of the score",
        "PSI of 'x'",
        "Gini of the score",
    ]
    assert json.loads(json.dumps(found, allow_nan=False)) == found
    found.save(tmp_path / "out")
    tidy = pd.read_csv(tmp_path / "out/monitor.csv", float_precision="round_trip")
    assert not tidy.drop(columns="value").duplicated().any()
    row = tidy.query("period == '2025-02' and feature == 'x' and metric == 'psi' and bin.isna()")
    assert row.value.tolist() == [found["periods"]["2025-02"]["features"]["x"]["psi"]]


@pytest.mark.parametrize(
    ("every", "periods"),
    [
        ("day", ["2024-12-29", "2024-12-30", "2025-01-05"]),
        ("week", ["2024-12-23", "2024-12-30"]),
        ("quarter", ["2024-Q4", "2025-Q1"]),
    ],
)
def test_dates_are_cut_into_periods(card, every, periods):
    on = pd.to_datetime(["2024-12-29 23:59", "2024-12-30 00:00", "2025-01-05 12:00", None])
    found = monitored(loans(1, 4).assign(on=on), card, period="on", every=every)
    assert list(found["periods"]) == [*periods, "(missing)"]


def test_weights_count_like_repeated_rows():
    model = fitted(loans(0).assign(w=1.0), weight="w")
    new = loans(1, shift=0.3).assign(w=np.arange(5000) % 3)
    weighted = monitored(new, model)
    repeated = monitored(new.loc[new.index.repeat(new.w)].drop(columns="w"), model)
    assert weighted["features"]["x"]["psi"] == approx(repeated["features"]["x"]["psi"])
    assert weighted["rows"] == {"read": 5000, "used": 3333, "left_out": {"zero weight": 1667}}


def test_a_limit_that_cannot_be_checked_is_an_error(card):
    with pytest.raises(ws.DataError, match="min_gini needs rows of both classes"):
        monitored(loans(1).drop(columns="y"), card, min_gini=0.3)


def test_unknown_labels_and_an_absent_weight_do_not_pass_in_silence():
    def named(rows, event="Bad"):
        return rows.assign(y=rows.y.map({0: "Good", 1: event}))

    model = fitted(named(loans(0)).assign(w=2.0), event="Bad", weight="w")
    with pytest.raises(ws.DataError, match="'bad' differs from 'Bad' only in case"):
        monitored(named(loans(1), "bad"), model)
    found = monitored(named(loans(1), "Late"), model)
    others, no_events = found["warnings"]
    assert "too few labelled rows" in no_events
    assert others.startswith(f"{loans(1).y.sum():,} rows have a label other than 'Bad', 'Good'")
    assert "lacks the weight 'w'" in found["notes"][-1]


def test_a_period_named_like_the_missing_one_loses_no_rows(card):
    found = monitored(loans(1, 300).assign(p=[None, "(missing)", "a"] * 100), card, period="p")
    assert found["rows"]["read"] == 300
    assert {name: one["rows"]["read"] for name, one in found["periods"].items()} == {
        "a": 100,
        "(missing)": 200,
    }
