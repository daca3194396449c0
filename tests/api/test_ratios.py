"""`scorecard.ratios` finds what was planted, and nothing else."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from woe_spark.engines.local import LocalSource
from woe_spark.errors import SettingsError

SPLIT = {"date": "day", "holdout_from": 70}
EFFECTS = {
    "ratio": lambda x: 1.5 * (x.debt / x.income > 0.12) + 0.5 * x.c,
    "difference": lambda x: 1.5 * np.tanh(2 * (x.paid - x.billed)) + 0.5 * x.c,
    "additive": lambda x: 0.8 * x.c - 0.6 * x.d + 0.7 * np.log(x.income) + 0.5 * (x.job == "a"),
    "corner": lambda x: 1.5 * ((x.c > 0.3) & (x.d > -0.2)),
    "noise": lambda x: 1.0 * (x.job == "a"),
}


@cache
def table(effect, rows=6_000):
    rng = np.random.default_rng(1)
    size = rng.lognormal(0, 0.7, rows)
    level = rng.normal(0, 3, rows)
    x = pd.DataFrame(
        {
            "loan_id": np.arange(rows),
            "day": rng.integers(0, 100, rows),
            "income": 30_000 * size * rng.lognormal(0, 0.3, rows),
            "debt": 3_000 * size * rng.lognormal(0, 0.3, rows),
            "paid": level + rng.normal(0, 0.5, rows),
            "billed": level + rng.normal(0, 0.5, rows),
            "job": rng.choice(list("abc"), rows),
            **{name: rng.normal(size=rows) for name in "cd"},
        }
    )
    log_odds = EFFECTS[effect](x)
    x["amount"] = log_odds + rng.normal(size=rows)
    return x.assign(bad=(rng.logistic(size=rows) < log_odds - log_odds.mean() - 1).astype(int))


def run(rows, ratios=3, **options):
    options = {"target": "bad", "exclude": ["amount"], "split": SPLIT} | options
    return ws.run(rows, scorecard={"ratios": ratios}, **options)


def added(result):
    return {one["feature"] for one in result.metrics["findings"] if one["code"] == "ratio_added"}


def test_a_planted_ratio_is_found_in_one_more_scan_and_scored_from_raw_columns(monkeypatch):
    rows = table("ratio")
    scanned = []
    read = LocalSource.map

    def counting(self, columns, *arguments):
        scanned.append("income" in columns)
        return read(self, columns, *arguments)

    monkeypatch.setattr(LocalSource, "map", counting)
    without = run(rows, ratios=0)
    scans = sum(scanned)
    result = run(rows)
    assert sum(scanned) - scans == scans + 1
    assert added(result) == {"debt_per_income"}
    assert result.metrics["holdout"]["gini"] > without.metrics["holdout"]["gini"] + 0.05
    assert result.metrics["holdout"]["rows"] == without.metrics["holdout"]["rows"]
    scored = result.card.score(rows, points=True)
    points = scored.debt_per_income_points.groupby(rows.debt / rows.income > 0.12).mean()
    assert points[False] - points[True] > 20


def test_a_planted_difference_is_found_among_included_features():
    result = run(table("difference"), exclude=None, include=["paid", "billed", "c", "d"])
    assert added(result) & {"paid_minus_billed", "billed_minus_paid"} & set(result.model.features().feature)


def test_a_continuous_target():
    assert added(run(table("ratio"), target="amount", kind="continuous", exclude=["bad"])) == {
        "debt_per_income"
    }


@pytest.mark.parametrize("effect", ["noise", "additive", "corner"])
def test_none_is_found_where_the_features_or_a_pair_will_do(effect):
    result = run(table(effect))
    assert not added(result)
    assert "no_ratio_found" in [one["code"] for one in result.metrics["findings"]]


def test_the_outcomes_of_the_holdout_have_no_say():
    rows = table("additive")
    planted = rows.assign(bad=rows.bad.mask(rows.day >= 30, (rows.debt / rows.income > 0.12).astype(int)))
    assert not added(run(planted, split={"date": "day", "holdout_from": 30}))
    assert "debt_per_income" in added(run(planted, split={"date": "day", "holdout_from": 90}))


def test_codes_are_no_amounts_and_dropped_features_are_not_used():
    rows = table("ratio").rename(columns={"income": "net income"})
    rows["net income"] = rows["net income"].mask(rows.index % 20 == 0, -999)
    assert "debt / nullif(`net income`, -999)" in run(rows).card.export("python")
    assert not added(run(rows, selection={"drop": ["debt"]}))


def test_folds_are_refused():
    with pytest.raises(SettingsError, match=r"cannot be used with split\.folds"):
        run(table("ratio"), split={"folds": 3})


def test_spark_finds_the_same(spark):
    rows = table("ratio")
    on_spark = run(spark.createDataFrame(rows).repartition(3))
    assert on_spark.card.export("python") == run(rows).card.export("python")
