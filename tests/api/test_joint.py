"""Jointly fitted cards, on rows whose true log-odds are known."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import woe_spark as ws
from tests.tables import partitioned
from woe_spark.binning.woe import trend_of
from woe_spark.errors import SettingsError
from woe_spark.scorecard.joint import curves

from .loans import in_pandas

JOINT = {"method": "joint"}
FACTOR = 20 / np.log(2)


def book(rows=4000, seed=0):
    """`masked` lowers the risk, but follows `debt` closely enough to look as if it raised it."""
    rng = np.random.default_rng(seed)
    debt, age, noise, own = rng.normal(size=(4, rows))
    masked = 0.8 * debt + 0.6 * own
    job = rng.choice(list("abcd"), rows)
    gaps = rng.random(rows) < 0.1
    log_odds = 1.6 * debt - 0.7 * masked + np.where(gaps, 1.5, 0.8 * np.abs(age)) + 0.8 * (job == "b") - 2
    columns = {"debt": debt, "masked": masked, "age": np.where(gaps, np.nan, 40 + 10 * age), "noise": noise}
    y = 1 * (rng.random(rows) < expit(log_odds))
    return pd.DataFrame(columns).round(2).assign(job=job, id=np.arange(rows), y=y)


def run(rows, scorecard=JOINT, **options):
    return ws.run(rows, "y", split={"keys": ["id"]}, scorecard=scorecard, **options)


def ranges(card, name):
    return card.points().query("feature == @name and kind == 'range'")


@pytest.fixture(scope="module")
def result():
    return run(book())


def test_it_finds_the_true_shapes_and_leaves_noise_out_with_its_figure(result):
    shapes = {
        name: trend_of(ranges(result.card, name).points.to_numpy()) for name in ("debt", "masked", "age")
    }
    assert shapes == {"debt": "descending", "masked": "ascending", "age": "peak"}
    assert list(result.card.dropped) == ["noise"] and "evidence -" in result.card.dropped["noise"]
    points = result.card.points()
    assert (points.points == points.points.round()).all()
    against = points[points.flag == "against its event rate"]
    # A bin at the average of its feature may fall on either side of it.
    assert set(against[against.woe.abs() > 0.1].feature) == {"masked"}
    assert result.card.coefficients().p_value.isna().all()
    assert result.card.contributions().feature[0] == "debt"


def test_the_gain_is_against_the_real_woe_card(result):
    plain = run(book(), {}).metrics
    assert result.metrics["woe_holdout_gini"] == pytest.approx(plain["holdout"]["gini"], abs=1e-9)
    assert result.metrics["holdout"]["gini"] > plain["holdout"]["gini"]
    assert "woe_holdout_gini" not in plain


def test_the_cards_counts_and_figures_are_those_of_its_own_bins(result):
    train, holdout = map(result.card.score, ws.split(book(), keys=["id"]))
    assert result.metrics["holdout"]["auc"] == pytest.approx(roc_auc_score(holdout.y, holdout.probability))
    assert train.probability.mean() == pytest.approx(train.y.mean(), abs=1e-4)
    bins = ranges(result.card, "age")
    found = train.y.groupby(pd.cut(train.age, [*bins.lower, np.inf], right=False), observed=False)
    assert list(bins["count"]) == list(found.size()) and np.allclose(bins.event_rate, found.mean())
    assert len(result.metrics["holdout_features"]["age"]["bins"]) == len(bins) + 1
    assert result.model.overrides()["age"] == result.card.model.overrides()["age"]


def test_the_holdouts_target_plays_no_part(result):
    train, holdout = ws.split(book(), keys=["id"])
    assert run(pd.concat([train, holdout.assign(y=1 - holdout.y)])).card == result.card


@pytest.mark.portable
def test_the_same_rows_give_the_same_card_in_any_order_and_on_either_engine(engine, result):
    shuffled = engine(book().sample(frac=1, random_state=1))
    with partitioned(3):
        card = run(shuffled).card
    assert card.points().equals(result.card.points())
    assert list(in_pandas(card.score(shuffled)).sort_values("id").score) == list(card.score(book()).score)


def test_weights_count_by_their_share_and_frequencies_as_rows(result):
    rows = book()
    scaled = run(rows.assign(w=0.01), weight="w").card.points()
    assert scaled[["bin", "points"]].equals(result.card.points()[["bin", "points"]])
    rows["w"] = 1 + rows.id % 3
    counted = run(rows, weight="w", weight_kind="frequency").card.points()
    repeated = run(rows.loc[rows.index.repeat(rows.w)].drop(columns="w")).card.points()
    assert counted[["bin", "points"]].equals(repeated[["bin", "points"]])


def test_it_obeys_the_limits_on_bins_and_features():
    rows = book().assign(age=lambda rows: rows.age.mask(rows.id % 20 == 0, -9))
    overrides = {
        "age": {"special": [-9], "keep_cuts": [41.5], "trend": "descending"},
        "masked": {"cuts": [-1, 0, 1]},
        "job": {"groups": [["a", "b"], ["c", "d"]]},
    }
    limits = {"binning": {"max_bins": 4, "min_bin_share": 0.15}, "selection": {"keep": ["noise", "age"]}}
    card = run(rows, overrides=overrides, **limits).card
    debt = ranges(card, "debt")
    age = ranges(card, "age")
    labels = card.points().groupby("feature").bin
    assert len(debt) == 4 and debt["count"].min() >= 0.15 * debt["count"].sum()
    assert 41.5 in set(age.lower) and age.points.is_monotonic_increasing
    assert list(labels.get_group("age"))[-2:] == ["-9", "missing"] and "noise" in labels.groups
    assert list(ranges(card, "masked").upper) == [-1, 0, 1, np.inf]
    assert list(labels.get_group("job"))[:2] == ["a | b", "c | d"]
    capped = run(rows, selection={"max_features": 2, "drop": ["age"]}).card
    assert len(capped.contributions()) == 2 and "debt" not in capped.dropped and "age" in capped.dropped


def test_limits_on_plain_woe_apply_only_when_they_are_set():
    done = run(book(), selection={"max_correlation": 0.5, "max_p_value": 0.01})
    assert done.card.dropped["masked"].startswith("correlation")
    assert any("max_p_value does not apply" in text for text in done.metrics["warnings"])


def test_on_given_bins_and_many_rows_points_and_intervals_are_those_of_statsmodels():
    rows = book(30_000)
    model = ws.fit(
        rows, "y", include=["debt", "masked"], overrides={n: {"cuts": [0]} for n in ("debt", "masked")}
    )
    card = ws.fit_scorecard(rows, model, method="joint", whole_points=False)
    truth = sm.Logit(rows.y, sm.add_constant(1.0 * (rows[["debt", "masked"]] >= 0))).fit(disp=0)
    for name in ("debt", "masked"):
        bins = ranges(card, name)
        assert bins.points.diff().iloc[1] == pytest.approx(-FACTOR * truth.params[name], abs=0.3)
        # Each of two bins is measured from their mean, so their errors add up to that of the difference.
        errors = (bins.points_high - bins.points_low) / (2 * 1.96 * FACTOR)
        assert errors.sum() == pytest.approx(truth.bse[name], rel=0.05)


def test_pure_noise_gives_an_empty_card_that_says_so(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(2000, 12))).add_prefix("x")
    done = run(rows.assign(id=rows.index, y=rng.integers(2, size=2000)), JOINT | {"pairs": 5})
    assert done.card.score(rows).score.nunique() == 1 and len(done.card.dropped) == 12
    assert any("the card is empty" in text for text in done.metrics["warnings"])
    done.card.save(tmp_path / "scorecard.json")
    assert ws.load(tmp_path / "scorecard.json") == done.card


def test_a_leak_and_twins_end_in_a_finite_card_and_a_warning():
    rows = book(1500)
    done = run(rows.assign(leak=rows.y, twin=rows.debt))
    assert done.metrics["holdout"]["gini"] == 1 and np.isfinite(done.card.points().points).all()
    assert any("leakage" in text for text in done.metrics["warnings"])


@pytest.mark.parametrize("treatment", ["zero", "worst", "error"])
def test_a_bin_without_training_rows_follows_empty_bin(treatment):
    card = run(book(1500), include=["debt", "job"], binning={"empty_bin": treatment}).card
    bins = ranges(card, "debt")
    missing = card.points().query("feature == 'debt'").points.iloc[-1]
    expected = {
        "zero": np.average(bins.points, weights=bins["count"]),
        "worst": bins.points.min(),
        "error": np.nan,
    }
    assert missing == pytest.approx(expected[treatment], abs=1, nan_ok=True)


def test_a_population_rate_shifts_every_rows_log_odds_alike(result):
    train, _ = ws.split(book(), keys=["id"])
    shifted = run(book(), JOINT | {"population_event_rate": 0.02}).card.score(train).probability
    gaps = logit(shifted) - logit(result.card.score(train).probability)
    assert np.allclose(gaps, logit(0.02) - logit(train.y.mean()))


def test_beyond_the_limit_features_are_screened_or_refused(monkeypatch):
    monkeypatch.setattr(curves, "MAX_FEATURES", 3)
    rows = book().assign(twin=lambda rows: rows.debt)
    dropped = run(rows).card.dropped
    assert {"twin", "noise"} <= {name for name, why in dropped.items() if "among the features fitted" in why}
    with pytest.raises(SettingsError, match="exceed the limit of 3"):
        ws.fit_scorecard(rows, ws.fit(rows, "y", exclude=["id"]), method="joint")
