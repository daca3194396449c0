"""`update`, against statsmodels, and what `monitor` then makes of the new card."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import woe_spark as ws
from tests.conftest import ROOT
from tests.report.reading import page_of

POLICY = {"strategy": {"approval_rate": 0.7}, "grades": {"count": 4}}
JOINT = {"method": "joint", "pairs": [["x0", "x1"]]}


def book(seed, shift=0.0, slope=1.0, drift=0.0, rows=4000):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3, rows))
    x[0] += drift
    job = rng.choice(["office", "sales", "trade"], rows)
    log_odds = shift - 1.5 + slope * (x.sum(axis=0) + 0.4 * x[0] * x[1] + 0.8 * (job == "sales"))
    columns = {"id": np.arange(rows), "x0": x[0], "x1": x[1], "x2": x[2], "job": job}
    return pd.DataFrame(columns).assign(y=1 * (rng.logistic(size=rows) < log_odds))


OLD = book(0)
NEW = book(1, shift=0.8, slope=0.85, drift=0.8)


def built(rows=OLD, **sections):
    return ws.run(rows, "y", split={"keys": "id"}, **POLICY | sections).card


@pytest.fixture(scope="module")
def cards():
    wording = {"reasons": {"x0": {"text": "Too much x0", "code": "A1"}}, "base_score": 700}
    by_hand = {"x0": {"cuts": [0], "points": {"(-inf, 0)": 150}}}
    return {
        "woe": built(scorecard=wording),
        "joint": built(scorecard=JOINT),
        "pairs": built(scorecard={"pairs": JOINT["pairs"]}),
        "by hand": built(overrides=by_hand, scorecard={"whole_points": False}),
    }


def log_odds(card, rows):
    chance = card.score(rows).probability
    return np.log(chance / (1 - chance))


def stored(card, tmp_path):
    card.save(tmp_path / "card.json")
    return json.loads((tmp_path / "card.json").read_text())


@pytest.mark.parametrize("name", ["woe", "joint", "pairs", "by hand"])
def test_the_intercept_and_the_slope_are_those_of_statsmodels(cards, name, tmp_path):
    card = cards[name]
    before = log_odds(card, NEW)
    with_offset = sm.GLM(NEW.y, np.ones(len(NEW)), sm.families.Binomial(), offset=before).fit()
    with_slope = sm.GLM(NEW.y, sm.add_constant(before), sm.families.Binomial()).fit()
    for refit, truth in (("intercept", with_offset), ("slope", with_slope)):
        ws.update(NEW, card, refit=refit).save(tmp_path / "new.json")
        assert ws.load(tmp_path / "new.json").score(NEW).probability.tolist() == approx(list(truth.mu))


@pytest.mark.portable
def test_weighted_rows_and_rows_without_an_outcome(engine, cards):
    rows = NEW.assign(w=1.0 + NEW.id % 3, y=NEW.y.where(NEW.id % 10 > 0))
    known = rows.dropna()
    before = sm.add_constant(log_odds(cards["woe"], known))
    truth = sm.GLM(known.y, before, sm.families.Binomial(), var_weights=known.w).fit()
    new = ws.update(engine(rows), cards["woe"], refit="slope", weight="w")
    assert new.score(known).probability.tolist() == approx(list(truth.mu))


def test_new_points_are_a_regression_on_the_new_woe(engine, cards):
    new = ws.update(engine(NEW), cards["woe"], refit="points")
    refreshed = ws.refresh(NEW, cards["woe"])
    pd.testing.assert_frame_equal(new.model.bins(), refreshed.bins())
    woe = sm.add_constant(refreshed.transform(NEW).filter(like="_woe"))
    truth = sm.GLM(NEW.y, woe, sm.families.Binomial()).fit()
    assert new.coefficients().coefficient.tolist() == approx(truth.params.tolist())


@pytest.mark.parametrize("refit", ["intercept", "slope", "points"])
@pytest.mark.parametrize("name", ["woe", "joint", "pairs"])
def test_all_but_the_points_carries_over_and_monitor_starts_afresh(cards, name, refit, tmp_path):
    card = cards[name]
    old = stored(card, tmp_path)
    parent = hashlib.sha256((tmp_path / "card.json").read_bytes()).hexdigest()
    new = stored(ws.update(NEW, card, refit=refit), tmp_path)
    updated = ws.load(tmp_path / "card.json")
    assert new["parent"] == parent == updated.parent
    assert [new.get(key) for key in ("scaling", "cutoff", "settings")] == [
        old[key] for key in ("scaling", "cutoff", "settings")
    ]
    assert new["grades"]["cuts"] == old["grades"]["cuts"]
    assert [term.keys() for term in new["terms"]] == [term.keys() for term in old["terms"]]
    same = ["feature", "bin", "reason", "reason_code"]
    # In a pair, what training never saw goes with whichever row and column are now the riskiest.
    after, before = (one.points()[same].replace(r" \| missing", "", regex=True) for one in (updated, card))
    assert after.equals(before)

    scored = updated.score(NEW)
    assert new["grades"]["shares"] == approx(scored.grade.value_counts(normalize=True).to_dict())
    assert {"miscalibrated", "approval_rate_moved"} <= {one.code for one in ws.monitor(NEW, card).findings}
    again = ws.monitor(NEW, updated)
    assert max(one["psi"] for one in (again["score"], *again["features"].values())) == approx(0, abs=1e-9)
    assert again["score"]["baseline_mean"] == approx(scored.score.mean())
    assert again["score"]["baseline_approval_rate"] == approx((scored.decision == "approve").mean())
    assert again["baseline_event_rate"] == approx(NEW.y.mean())
    assert ws.monitor(book(3, shift=0.8, slope=0.85, drift=0.8), updated).findings == []
    assert "miscalibrated" in {one.code for one in ws.monitor(OLD, updated).findings}


def test_a_bin_that_the_new_rows_lack_keeps_its_place_unless_the_points_are_refitted(cards, caplog):
    card = cards["woe"]
    rows = NEW[NEW.job != "sales"].assign(x2=NEW.x2.where(NEW.id % 5 > 0))
    everything = pd.concat([NEW, rows], ignore_index=True)
    moves = log_odds(ws.update(rows, card), everything) - log_odds(card, everything)
    assert np.ptp(moves) < 1e-8
    ws.update(rows, card, refit="points")
    assert "No new row is in 'sales'" in caplog.text


def test_a_joint_card_keeps_the_direction_of_its_features(cards):
    points = ws.update(NEW.assign(x2=-NEW.x2), cards["joint"], refit="points").points()
    assert points[(points.feature == "x2") & (points.kind == "range")].points.is_monotonic_decreasing


@pytest.mark.parametrize("refit", ["intercept", "points"])
def test_the_population_is_that_of_the_new_rows_unless_its_rate_is_given(refit, caplog):
    card = built(scorecard={"population_event_rate": 0.02})
    assert ws.update(NEW, card, refit=refit).score(NEW).probability.mean() == approx(NEW.y.mean())
    assert "taken as the population" in caplog.text
    new = ws.update(NEW, card, refit=refit, population_event_rate=0.1)
    weights = np.where(NEW.y, 0.1 / NEW.y.mean(), 0.9 / (1 - NEW.y.mean()))
    assert np.average(new.score(NEW).probability, weights=weights) == approx(0.1, rel=0.1)
    assert ws.monitor(NEW, new)["baseline_event_rate"] == approx(0.1)


@pytest.mark.parametrize("refit", ["intercept", "slope", "points"])
def test_a_range_is_kept_and_the_cutoff_keeps_its_odds(refit):
    card = built(scorecard={"range": [300, 850]})
    new = ws.update(NEW, card, refit=refit)
    by_term = new.points().groupby("feature").points
    ends = (by_term.min().sum(), by_term.max().sum())
    assert 300 <= ends[0] < ends[1] <= 850
    assert new._card.scale == card._card.scale or ends == approx((302, 848), abs=2)

    def odds_at_cutoff(card):
        scored = card.score(NEW)
        return np.polyval(np.polyfit(scored.score, log_odds(card, NEW), 1), card._card.cutoff)

    assert odds_at_cutoff(new) == approx(odds_at_cutoff(card), abs=0.03)


@pytest.mark.parametrize("refit", ["slope", "points"])
def test_a_scale_stays_while_every_score_is_in_its_range(refit):
    card = built(scorecard={"range": [300, 850], "reason_baseline": "best"})
    new = ws.update(book(2, slope=0.4), card, refit=refit)._card
    assert (new.scale, new.cutoff) == (card._card.scale, card._card.cutoff)
    assert new.baselines == tuple(map(max, new.points))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (NEW, {"refit": "bins"}, "is unknown"),
        (NEW, {"checks": {"min_gini": 0.9}}, "checks.min_gini is 0.9"),
        (NEW.drop(columns="y"), {}, "which the table lacks"),
        (NEW.assign(y=0), {}, "None is the event"),
        (NEW.head(15), {}, "needs 10 events"),
        (NEW.head(0), {}, "no rows"),
        (NEW.assign(y=1 - NEW.y), {"refit": "slope"}, "backwards"),
    ],
)
def test_mistakes_are_named(cards, rows, options, message):
    with pytest.raises(ws.WoeSparkError, match=message):
        ws.update(rows, cards["woe"], **options)


def test_only_a_card_with_a_score_is_updated(cards):
    with pytest.raises(ws.SettingsError, match="this is a model"):
        ws.update(NEW, cards["woe"].model)
    with pytest.raises(ws.SettingsError, match="continuous target"):
        ws.update(NEW, ws.fit_scorecard(OLD, ws.fit(OLD, "x0", kind="continuous", include="y")))


@pytest.mark.parametrize("refit", ["intercept", "slope", "points"])
def test_each_segment_is_refitted_on_its_own_rows(refit, tmp_path):
    scorecard = {"range": [300, 850], "reasons": {"x0": "Too much x0"}}
    card = built(segments={"by": "job"}, scorecard=scorecard)
    rows = pd.concat([NEW[NEW.job == "sales"], OLD[OLD.job != "sales"]], ignore_index=True)
    rows.loc[:99, "job"] = "farmer"
    ws.update(rows, card, refit=refit).save(tmp_path / "new.json")
    new = ws.load(tmp_path / "new.json")
    scored = new.score(rows)
    by_job = scored[scored.job != "farmer"].groupby("job")
    assert by_job.probability.mean().tolist() == approx(by_job.y.mean().tolist())
    assert scored.score.between(300, 850).all() and "Too much x0" in set(scored.reason_1)
    again = ws.monitor(rows, new)
    assert again.findings == []
    assert again["score"]["baseline_mean"] == approx(scored.score.mean())
    assert list(again["score"]["points_shift"].values()) == approx(
        [0] * len(again["score"]["points_shift"]), abs=1e-6
    )
    assert "x0" in page_of(ws.compare(rows, card, new)).text


def test_a_segment_without_new_rows_is_named():
    with pytest.raises(ws.DataError, match=r"segment 'sales'.*needs 10 events"):
        ws.update(NEW[NEW.job != "sales"], built(segments={"by": "job"}))


def test_a_derived_feature_is_rebuilt():
    card = built(derive={"total": "x0 + x1 + x2"}, include=["total", "job"])
    new = ws.update(NEW, card, refit="points")
    assert new.score(NEW).probability.mean() == approx(NEW.y.mean())
    assert ws.compare(NEW, card, new).to_dict()["challenger"]["mean_probability"] == approx(NEW.y.mean())
    with pytest.raises(ws.SettingsError, match="different types or definitions"):
        ws.compare(NEW, card, built(derive={"total": "x0 + x1"}, include=["total", "job"]))


def test_the_frozen_updated_card_keeps_its_answers(tmp_path):
    frozen = ROOT / "tests/storage/format_3/updated_scorecard.json"
    card = ws.load(frozen)
    assert stored(card, tmp_path) == json.loads(frozen.read_text())
    scored = card.score(pd.DataFrame({"x0": [-2, 2], "job": ["office", "sales"]}))
    assert scored.score.tolist() == [850, 300]
    assert scored.probability.tolist() == approx([0.139825, 0.679274], abs=1e-6)
    assert ws.monitor(NEW, card)["score"]["psi"] == approx(0, abs=1e-9)


def test_a_history_feature_is_rebuilt():
    def apart(rows):
        statements = rows.melt("id", ["x0", "x1"]).assign(month=1)
        return rows[["id", "x2", "y"]].assign(applied=2), statements

    cases, statements = apart(OLD)
    source = {"keys": "id", "time": "month", "as_of": "applied", "windows": ["all"], "max_gap": False}
    card = built(cases, history={"s": source | {"data": statements, "features": {"total": "sum(value)"}}})
    cases, statements = apart(NEW)
    history = {"s": statements}
    new = ws.update(cases, card, refit="points", history=history)
    assert "total_all" in set(new.points().feature)
    assert new.score(cases, history=history).probability.mean() == approx(NEW.y.mean())
    found = ws.compare(cases, built(include="x2"), new, history=history).to_dict()
    assert found["challenger"]["mean_probability"] == approx(NEW.y.mean())
