"""Reasons: their wording, their codes and their baselines."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from pytest import approx

import woe_spark as ws
from tests.api.loans import in_pandas, loans
from woe_spark.binning.bins import BinNumbers
from woe_spark.engines.local import FrameTable
from woe_spark.errors import WoeSparkError
from woe_spark.scorecard.passes import CardScores, EntryWeights
from woe_spark.scorecard.reasons import settle_reasons, with_best_baselines, with_mean_baselines, with_wording
from woe_spark.settings import ScorecardSettings

# Each value is its own points.
FIVE = pd.DataFrame(
    [(20, 20, 20), (20, 25, 35), (15, 30, 40), (20, 50, 30), (60, 50, 25)], columns=list("ABC")
).assign(y=[1, 0, 1, 0, 0])
ROWS = loans().drop(columns="on")


def five_applicants(cutoff=80, **settings):
    model = ws.fit(FIVE, "y", binning={"method": "levels"})._fit.model
    points = tuple(tuple(int(one.label) if one.values else 0 for one in f.bins.bins) for f in model.features)
    shell = ws.fit_scorecard(ROWS, ws.fit(ROWS, "y", exclude="id"))._card
    card = replace(shell, model=model, points=points, cutoff=cutoff)
    card = with_best_baselines(with_wording(card, ScorecardSettings.parse(settings)))
    packed = FrameTable(FIVE).derive(BinNumbers.of(model.features))
    if "reason_baseline" not in settings:
        card = with_mean_baselines(card, packed.derive(CardScores(card)).result_of(EntryWeights(card)))
    return settle_reasons(card, [packed])


@pytest.mark.parametrize(
    ("settings", "shortfalls", "reasons"),
    [
        ({"reason_baseline": "cutoff", "reason_band": 5}, [-2.5, 7.5, 17.5], ["C", "B", None]),
        ({}, [7, 15, 10], ["B", "C", "A"]),
        ({"reason_baseline": "best"}, [40, 30, 20], ["A", "B", "C"]),
        ({"reason_baseline": "best", "no_reason": "A"}, [40, 30, 20], ["B", "C", None]),
    ],
)
def test_the_worked_example(settings, shortfalls, reasons):
    card = five_applicants(**settings)
    assert [
        costs[points.index(20)] for costs, points in zip(card.costs, card.points, strict=True)
    ] == shortfalls
    first = ws.Scorecard(card).score({"A": 20, "B": 20, "C": 20})
    assert [first[f"reason_{rank}"] for rank in (1, 2, 3)] == reasons


def test_a_decline_on_a_feature_that_is_never_given_is_warned_of():
    assert not five_applicants(141).findings
    assert not five_applicants(90, no_reason="A").findings
    assert "declined on 'A' alone" in five_applicants(91, no_reason="A").findings[0].text


def test_the_mean_baseline_of_an_oversampled_card_is_that_of_the_population():
    sample = pd.concat([ROWS, *[ROWS[ROWS.y == 1]] * 3], ignore_index=True)
    card = ws.fit_scorecard(sample, ws.fit(sample, "y", exclude="id"), population_event_rate=ROWS.y.mean())
    points = card.score(ROWS, points=True).filter(like="_points")
    assert card._card.baselines == approx(points.mean().tolist())


def test_an_empty_band_is_refused():
    with pytest.raises(WoeSparkError, match="from 86 to 96"):
        five_applicants(86, reason_baseline="cutoff")


def test_codes_and_wording_by_bin_survive_saving(engine, tmp_path):
    rows = ROWS.assign(
        x0=ROWS.x0.mask((ROWS.y == 1) & (ROWS.id % 5 == 0) | (ROWS.id % 50 == 0)), w=ROWS.id % 3
    )
    reasons = {
        "x0": {"code": "R01", "text": "Debt is high", "bins": {"missing": "Debt is unknown"}},
        "x1": {"code": 2},
    }
    scorecard = {"reasons": reasons, "no_reason": "x2", "reason_baseline": "mean"}
    ws.run(engine(rows), "y", weight="w", split={"keys": "id"}, scorecard=scorecard).card.save(
        tmp_path / "c.json"
    )
    train = ws.split(rows, keys="id")[0]
    scored = in_pandas(ws.load(tmp_path / "c.json").score(engine(train), points=True))
    points = scored[["x0_points", "x1_points", "x2_points"]]
    means = points.mul(scored.w, axis=0).sum() / scored.w.sum()
    assert json.loads((tmp_path / "c.json").read_text())["baselines"] == approx(means.tolist())
    lost = (means - points).iloc[:, :2]
    worst = lost.idxmax(axis=1).where(lost.max(axis=1) > 0, "")
    texts = worst.map({"x0_points": "Debt is high", "x1_points": "x1", "": ""})
    texts[(worst == "x0_points") & scored.x0.isna()] = "Debt is unknown"
    assert scored.reason_1.fillna("").tolist() == texts.tolist() and texts.nunique() == 4
    assert scored.reason_code_1.fillna("").equals(worst.map({"x0_points": "R01", "x1_points": "2", "": ""}))
    assert scored.reason_3.isna().all()


@pytest.mark.parametrize(
    ("scorecard", "message"),
    [
        ({"no_reason": "xx0"}, "no_reason names 'xx0'.*Did you mean"),
        ({"reasons": {"x0": {"txt": "a"}}}, r"^scorecard.reasons.x0: unknown setting 'txt'[^\n]*$"),
        ({"reasons": {"x0": {"bins": {"low": "a"}}}}, "names 'low', but the bins are"),
        ({"reason_baseline": "cutoff"}, "needs a cut-off"),
        ({"reason_band": 5}, "only applies"),
    ],
)
def test_mistakes_are_named(scorecard, message):
    with pytest.raises(WoeSparkError, match=message):
        ws.run(ROWS, "y", split={"keys": "id"}, scorecard=scorecard)


def test_a_pair_keeps_its_own_wording_and_gives_no_feature_away():
    def given(**scorecard):
        card = ws.fit_scorecard(ROWS, ws.fit(ROWS, "y", exclude="id"), pairs=[["x0", "x1"]], **scorecard)
        return set(card.points().query("kind == 'pair'").reason)

    assert given(reasons={"x0": "Low"}) == {"x0 x x1"}
    assert given(reasons={"x0 x x1": "Both"}) == given(reasons={"x1 x x0": "Both"}) == {"Both"}
    assert given(no_reason="x1") == given(no_reason="x1 x x0") == {""}
