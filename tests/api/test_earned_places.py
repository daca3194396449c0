"""Selection allows for the search for bins, and for the number of features tried."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import woe_spark as ws
from benchmarks.joint import fit_card
from benchmarks.simulated import expected_gini
from woe_spark.scorecard import selection
from woe_spark.scorecard.joint import curves

REAL = [f"x{i}" for i in range(8)]
KINDS = {
    "woe": ("y", {}),
    "joint": ("y", {"scorecard": {"method": "joint"}}),
    "table": ("amount", {"kind": "continuous"}),
}


def book(rows, noise, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, len(REAL)))
    log_odds = x @ np.linspace(0.7, 0.3, len(REAL)) - 2
    idle = np.random.default_rng(seed + 1).normal(size=(noise, rows))
    table = pd.DataFrame(dict(zip(REAL, x.T, strict=True)) | {f"n{i}": one for i, one in enumerate(idle)})
    return table, 1 * (rng.random(rows) < expit(log_odds)), log_odds


def run(kind, table, y, log_odds, **options):
    target, settings = KINDS[kind]
    amount = log_odds + 3 * np.random.default_rng(7).normal(size=len(y))
    rows = table.assign(**{target: {"y": y, "amount": amount}[target]}, id=np.arange(len(y)))
    return ws.run(rows, target, split={"keys": ["id"]}, **settings, **options)


def on_card(result):
    return set(result.card.points().feature)


@pytest.mark.parametrize(
    ("method", "noise"),
    [("woe", 150), *(pytest.param(one, 3000, marks=pytest.mark.cluster) for one in ("woe", "joint"))],
)
def test_columns_of_noise_cost_little(method, noise):
    table, y, _ = book(3000, noise)
    new, _, log_odds = book(5000, noise, seed=5)
    cards = (fit_card(x, y, method=method) for x in (table[REAL], table))
    alone, among = (expected_gini(card.score(new).probability.to_numpy(), expit(log_odds)) for card in cards)
    assert alone - among < 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_a_postcode_of_noise_stays_off_however_well_its_groups_fit(kind):
    table, y, log_odds = book(5000, 0)
    rng = np.random.default_rng(2)
    table["postcode"] = [f"p{i}" for i in rng.integers(200, size=5000)]
    table["region"] = [f"r{i}" for i in (table.pop("x0") * 3).round().clip(-5, 5)]
    result = run(kind, table, y, log_odds, overrides={"postcode": {"min_bins": 4}})
    assert on_card(result) >= {"region", "x1"} and "postcode" not in on_card(result)
    assert ("adds too little" if kind == "joint" else "could be chance") in result.card.dropped["postcode"]
    # Its groups are no more convincing for being given by hand.
    assert "postcode" not in on_card(run(kind, table, y, log_odds, overrides=result.model.overrides()))


def test_the_same_evidence_is_enough_among_few_features_but_not_among_many():
    table, y, log_odds = book(2000, 0)
    # The flag is on for 37% of the events, and 30% of the others.
    place = pd.Series(y).groupby(y).cumcount() % 100
    table = table[["x0"]].assign(flag=1 * (place < np.where(y, 37, 30)))
    idle = pd.DataFrame({f"n{i}": np.random.default_rng(i).integers(2, size=2000) for i in range(200)})
    assert "flag" in fit_card(table, y).model.overrides()
    assert "among 202 feature(s) tried" in fit_card(table.join(idle), y).dropped["flag"]
    lenient = run("woe", table.join(idle), y, log_odds, selection={"max_p_value": 0.5})
    assert "flag" in on_card(lenient)


def test_noise_alone_seldom_gives_a_card():
    cards = 0
    for seed in range(20):
        table, y, _ = book(600, 12, seed)
        try:
            cards += bool(fit_card(table.drop(columns=REAL), y))
        except ws.DataError as error:
            assert "Selection dropped every feature" in str(error)
    assert cards <= 3


@pytest.mark.parametrize("kind", KINDS)
def test_beyond_the_regressions_limit_the_weakest_features_give_way(kind, monkeypatch):
    monkeypatch.setattr(selection, "MAX_CANDIDATES", 2)
    table, y, log_odds = book(3000, 0)
    result = run(kind, table[["x0", "x1", "x6"]], y, log_odds)
    assert result.card.dropped == {"x6": "not among the 2 strongest features"}


def test_noise_that_its_groups_flatter_takes_no_real_features_place_in_the_joint_fit(monkeypatch):
    monkeypatch.setattr(curves, "MAX_FEATURES", 10)
    table, y, _ = book(3000, 0)
    rng = np.random.default_rng(3)
    codes = {f"n{i}": [f"p{code}" for code in rng.integers(60, size=3000)] for i in range(10)}
    rows = table.assign(**codes, y=y, part=0)
    rows = pd.concat([rows, rows.assign(part=1)])
    split = {"date": "part", "holdout_from": 1}
    overrides = {name: {"min_bins": 4} for name in codes}
    result = ws.run(rows, "y", split=split, overrides=overrides, scorecard={"method": "joint"})
    assert on_card(result) == set(REAL)


def test_noise_that_has_left_the_joint_fit_no_longer_hides_weak_features():
    table, y, _ = book(500, 0)
    flags = pd.DataFrame(np.random.default_rng(0).integers(2, size=(500, 100))).add_prefix("n")
    assert set(fit_card(table.join(flags), y, method="joint").points().feature) == set(REAL[:7])
