"""`scorecard.range`: the scale is derived so that every possible score lies inside it."""

import numpy as np
import pytest
from pytest import approx

import woe_spark as ws
from tests.api.loans import loans
from tests.report.reading import page_of

ROWS = loans().drop(columns="on")
SPLIT = {"keys": "id"}


def ends(card):
    by_term = card.points().groupby("feature").points
    return by_term.min().sum(), by_term.max().sum()


@pytest.mark.parametrize(
    ("scorecard", "slack"),
    [
        ({"range": [300, 850]}, 4),
        ({"range": [0, 20]}, 4),
        ({"range": [0, 1], "whole_points": False}, 0.002),
        ({"range": [300, 850], "method": "joint", "pairs": [["x0", "x1"]]}, 5),
    ],
)
def test_the_scores_fill_the_range_and_no_more(scorecard, slack):
    low, high = scorecard["range"]
    lowest, highest = ends(ws.run(ROWS, "y", split=SPLIT, scorecard=scorecard).card)
    assert low <= lowest <= low + slack
    assert high - slack <= highest <= high


def test_the_derived_scale_is_reported_and_gives_the_odds(tmp_path):
    result = ws.run(ROWS, "y", split=SPLIT, scorecard={"range": [300, 850]})
    result.card.save(tmp_path / "card.json")
    scale = ws.load(tmp_path / "card.json")._card.scale
    scored = result.card.score(ROWS)
    odds = 1 / scored.probability - 1
    due = scale.base_score + scale.points_to_double * np.log2(odds / 50)
    assert scored.score.tolist() == approx(due.tolist(), abs=1.5)
    assert scored.probability.equals(ws.run(ROWS, "y", split=SPLIT).card.score(ROWS).probability)
    assert f"{scale.points_to_double:g} points to double the odds are derived" in page_of(result).text


def test_the_range_holds_after_reject_inference():
    rows = ROWS.assign(y=ROWS.y.where(ROWS.x0 + ROWS.x1 < 1.5))
    result = ws.run(rows, "y", split=SPLIT, scorecard={"range": [300, 850]}, rejects={"filter": "y IS NULL"})
    assert ends(result.card) == approx((302, 848), abs=2)


@pytest.mark.parametrize("method", ["woe", "joint"])
def test_an_empty_card_scores_in_the_middle_of_the_range(method):
    noise = ROWS.assign(y=1 * (ROWS.id % 4 == 0))
    split = SPLIT | {"folds": 2, "holdout_share": 0}
    result = ws.run(noise, "y", split=split, scorecard={"range": [0, 100], "method": method})
    assert set(result.card.score(noise).score) == {50}
    assert result.out_of_fold().score.between(0, 100).all()


def test_a_card_hands_its_range_on_unless_a_scale_is_given():
    card = ws.run(ROWS, "y", split=SPLIT, scorecard={"range": [300, 850]}).card
    later = loans(seed=1)
    assert ends(ws.run(later, "y", split=SPLIT, bins=card).card) == approx((302, 848), abs=2)
    rescaled = ws.run(later, "y", split=SPLIT, bins=card, scorecard={"base_score": 600}).card
    assert rescaled._card.scale.points_to_double == 20


def test_a_cutoff_in_points_is_not_carried_to_a_range():
    card = ws.run(ROWS, "y", split=SPLIT, strategy={"cutoff": 520}).card
    with pytest.raises(ws.SettingsError, match="cannot be moved"):
        ws.run(ROWS, "y", split=SPLIT, bins=card, scorecard={"range": [300, 850]})


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"scorecard": {"range": [850, 300]}}, "must rise"),
        ({"scorecard": {"range": [300, 850], "base_score": 600}}, "each set the scale"),
        ({"scorecard": {"range": [0.2, 0.8]}}, "too narrow"),
        ({"scorecard": {"range": [300, 850]}, "overrides": {"x0": {"points": {"missing": 170}}}}, "by hand"),
        ({"scorecard": {"range": [300, 850]}, "kind": "continuous"}, "does not apply"),
    ],
)
def test_mistakes_are_named(sections, message):
    with pytest.raises(ws.SettingsError, match=message):
        ws.run(ROWS, "y", split=SPLIT, **sections)


@pytest.mark.portable
def test_out_of_fold_scores_stay_in_the_range(engine):
    settings = {"include": ["x0"], "scorecard": {"range": [300, 850]}}
    scored = ws.run(engine(ROWS), "y", split=SPLIT | {"folds": 3}, **settings).out_of_fold()
    scores = (scored.toPandas() if hasattr(scored, "toPandas") else scored).score
    assert 300 <= scores.min() < scores.max() <= 850
    assert scores.dtype.kind == "i" and scores.isin([300, 850]).any()
