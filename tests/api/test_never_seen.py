"""What a card does with values that training never saw."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import woe_spark as ws

from .loans import in_pandas, loans

ROWS = loans().drop(columns="on").assign(x2=lambda rows: np.where(rows.x2 > 0, "rent", "own"))
BLANK = pd.DataFrame({"x0": [np.nan, -99, 0], "x1": [np.nan, 0, 0], "x2": [None, "own", "boat"]})


def run(rows=ROWS, **settings):
    given = {"strategy": {"approval_rate": 0.9}, "overrides": {"x0": {"special": [-99]}}} | settings
    return ws.run(rows, "y", split={"keys": "id"}, **given)


def lowest(card):
    return card.points().query("count > 0 and flag != 'few training rows'").groupby("feature").points.min()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"binning": {"flip_sign": True}},
        {"scorecard": {"method": "joint"}},
        {"scorecard": {"pairs": [["x0", "x2"]]}},
        {"rejects": {"filter": "x1 > 1.5"}},
    ],
    ids=["woe", "flipped", "joint", "pair", "rejects"],
)
def test_a_blank_row_gets_the_lowest_points_and_is_declined(engine, settings, tmp_path):
    scorecard = settings.get("scorecard", {}) | {"whole_points": False}
    run(**settings | {"scorecard": scorecard}).card.save(tmp_path / "card.json")
    card = ws.load(tmp_path / "card.json")
    scored = in_pandas(card.score(engine(BLANK), points=True))
    least = lowest(card)
    assert scored.score[0] == pytest.approx(least.sum()) and scored.decision[0] == "decline"
    assert (scored.x0_points[1], scored.x2_points[2]) == (least.x0, least.x2)
    from_odds = 600 + 20 * (-logit(scored.probability) - np.log(50)) / np.log(2)
    assert scored.score.tolist() == pytest.approx(from_odds.tolist())


def test_the_reason_says_so_under_the_features_code():
    reasons = {"x0": {"text": "Debt is high", "code": "R1"}, "x1": {"bins": {"missing": "Age is unknown"}}}
    result = run(scorecard={"reasons": reasons})
    scored = result.card.score(BLANK)
    assert set(scored.loc[0, ["reason_1", "reason_2", "reason_3"]]) == {
        "x0 is missing, which was not seen in training",
        "Age is unknown",
        "x2 is missing, which was not seen in training",
    }
    assert scored.reason_1[1] == "x0 has a value that was not seen in training"
    assert scored.reason_code_1[1] == "R1"
    assert scored.reason_1[2] == "x2 has a value that was not seen in training"
    assert result.model.transform(BLANK).loc[0, ["x0_woe", "x1_woe", "x2_woe"]].tolist() == [0, 0, 0]


def test_an_empty_cell_of_a_pair_gets_the_pairs_lowest_points():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 3, (2, 6000))
    y = rng.random(6000) < expit(2 - a - b + np.where(a == b, -1.5, 0.5))
    rows = pd.DataFrame({"a": a, "b": b, "y": y, "id": range(6000)}).query("a + b < 4")
    card = run(
        rows, overrides={"a": {"cuts": [1, 2]}, "b": {"cuts": [1, 2]}}, scorecard={"pairs": [["a", "b"]]}
    ).card
    scored = card.score(pd.DataFrame({"a": [2], "b": [2]}), points=True)
    cells = card.points().query("kind == 'pair'")
    assert cells["count"].min() == 0 and cells.points.nunique() > 2
    assert scored["a x b_points"][0] == lowest(card)["a x b"]
    assert "a x b has a value that was not seen in training" in scored.loc[0].tolist()


def test_what_the_user_chose_stands():
    overrides = {"x0": {"empty_bin": "zero"}, "x1": {"woe": {"missing": 0}}}
    card = run(overrides=overrides).card
    scored = card.score(BLANK, points=True)
    neutral = (600 - 20 * (np.log(50) + card.coefficients().coefficient[0]) / np.log(2)) / 3
    assert scored.x0_points[0] == scored.x1_points[0] == round(neutral)
    assert scored.x2_points[0] == lowest(card).x2


def test_an_additive_table_gives_a_blank_row_no_points():
    rows = ROWS.assign(y=100 + 10 * ROWS.x0 + 5 * ROWS.x1)
    table = ws.run(rows, "y", kind="continuous", split={"keys": "id"}).card
    assert table.score(BLANK).prediction[0] == table.points().points[0] == pytest.approx(100, abs=1)
