import json

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from tests.api.loans import loans
from tests.tables import counted

ONE_OFFS = {"a": (700, 300), "b": (791, 200)} | {f"rare {number}": (1, 0) for number in range(9)}


def run_on_all(rows, **settings):
    """Trains on exactly these rows, with a copy as the holdout."""
    both = pd.concat([rows.assign(copy=0), rows.assign(copy=1)])
    return ws.run(both, "y", split={"date": "copy", "holdout_from": 1}, **settings)


@pytest.mark.parametrize("binning", [{}, {"flip_sign": True}, {"method": "levels"}])
def test_one_off_levels_do_not_give_an_unseen_level_the_top_score(binning):
    rows = pd.DataFrame(counted(ONE_OFFS))
    result = run_on_all(rows, binning=binning)
    a, b, rare, unseen = result.card.score(pd.DataFrame({"x": ["a", "b", "rare 1", "new"]})).score
    # With a bin for each level, `other` is empty. Otherwise it holds the rare levels.
    assert a < rare < b and unseen == (a if binning.get("method") == "levels" else rare)
    assert result.model.bins().equals(ws.fit(rows, "y", binning=binning).bins())
    assert set(result.card.points().query("0 < count < 30").flag) == {"few training rows"}
    assert "Few rows are behind" in result._repr_html_()


@pytest.mark.parametrize(
    "overrides", [{}, {"method": "levels"}, {"woe": {"a": -0.3}}, {"points": {"a": 500}}]
)
def test_a_joint_card_does_not_reward_one_off_levels_either(overrides):
    rows = pd.DataFrame(counted(ONE_OFFS | {f"rarer {number}": (1, 0) for number in range(16)}))
    card = run_on_all(rows, scorecard={"method": "joint"}, overrides={"x": overrides}).card
    a, b, rare, unseen = card.score(pd.DataFrame({"x": ["a", "b", "rare 1", "new"]})).score
    assert a < rare < b and unseen == (a if overrides.get("method") == "levels" else rare)


def test_a_feature_that_rests_on_a_thin_bin_stays_off_a_joint_card():
    rows = loans(rows=3000)[["x0", "y"]]
    rows["flag"] = np.where(rows.index.isin(rows.index[rows.y == 1][:25]), np.nan, 1)
    card = run_on_all(rows.assign(y=1 - rows.y), scorecard={"method": "joint"}).card
    assert "log-odds span only" in card.dropped["flag"]


@pytest.mark.parametrize("method", ["woe", "joint"])
@pytest.mark.parametrize("value", [None, -9])
@pytest.mark.parametrize(("few", "like"), [((6, 0), "empty"), ((0, 6), "worst")])
def test_a_missing_or_special_bin_of_few_rows_is_neutral_or_cautious(method, value, few, like):
    rows = pd.DataFrame(counted({1: (700, 300), 2: (900, 100), value: few}))
    binning = {"special": [-9, -8], "empty_bin": "zero"}
    card = run_on_all(rows, binning=binning, scorecard={"method": method}).card
    thin, worst, empty = card.score(pd.DataFrame({"x": [value, 1, -8]})).score
    assert thin == {"empty": empty, "worst": worst}[like]


def test_a_hundred_rows_are_few_where_events_are_rare():
    rows = pd.DataFrame(counted({1: (9850, 150), 2: (9950, 50), None: (100, 0)}))
    assert run_on_all(rows).card.model.bins().woe.tolist()[-1] == 0


def test_reasons_are_measured_against_the_best_ordinary_bin(tmp_path):
    rows = loans(rows=6000)[["x0", "x1", "y"]]
    rows.loc[rows[rows.y == 0].index[:400], "x1"] = -9
    card = ws.fit_scorecard(rows, ws.fit(rows, "y", binning={"special": [-9]}), reason_baseline="best")
    card.save(tmp_path / "card.json")
    scored = ws.load(tmp_path / "card.json").score(pd.DataFrame({"x0": [-8, 0, -8], "x1": [-8, -8, -9]}))
    assert scored[["reason_1", "reason_2"]].fillna("").values.tolist() == [["", ""], ["x0", ""], ["", ""]]


def test_the_card_and_its_report_say_that_missing_was_never_seen(tmp_path):
    run_on_all(loans()[["x0", "y"]]).save(tmp_path / "out")
    for name in ("scorecard.json", "report.html"):
        assert "Training had no missing values of" in (tmp_path / "out" / name).read_text()
    flags = pd.read_csv(tmp_path / "out/scorecard.csv").flag
    assert flags.iloc[-1] == "no training rows: scored as the lowest well-filled bin"


def test_an_innocent_feature_with_a_large_coefficient_is_not_accused():
    rows = loans(rows=6000)[["x0", "y"]]
    rows["leak"] = np.where((rows.y == 1) & (rows.index < 900), 1, 0)
    model = ws.fit(rows, "y", overrides={"x0": {"shrinkage": 1e6}})
    with pytest.raises(ws.DataError, match="converge: 'leak' separates"):
        ws.fit_scorecard(rows, model)
    assert ws.fit_scorecard(rows, model, selection={"min_iv": 0}).dropped.keys() == {"leak"}


def test_features_that_separate_only_together_are_named_together():
    a, b, c = np.random.default_rng(0).integers(0, 2, (3, 4000))
    rows = pd.DataFrame({"a": a, "b": b, "y": np.where(a == b, a, c)})
    with pytest.raises(ws.DataError, match="together, 'a', 'b' separate"):
        ws.fit_scorecard(rows, ws.fit(rows, "y"))
    assert not [
        text for text in run_on_all(rows).metrics["warnings"] if "Left out" in text and "leak" in text
    ]


def lacking_a_feature(card):
    for part in (card["terms"], card["model"]["features"], card["baselines"]):
        part.pop()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda card: card["terms"][1]["points"].__setitem__(0, 999),
            "of 'x1' has 999 points, but its coefficient gives",
        ),
        (lambda card: card["terms"][1].update(coefficient=-2), "of 'x1' has .* points"),
        (lambda card: card["terms"].pop(), "differ in 'x2'"),
        (lambda card: card["terms"][0]["points"].pop(), "'x0' has .* bins, but points for"),
        (lacking_a_feature, "a feature is lacking"),
    ],
)
def test_a_card_that_contradicts_itself_is_refused(change, message, tmp_path):
    rows, path = loans().drop(columns=["id", "on"]), tmp_path / "scorecard.json"
    ws.fit_scorecard(rows, ws.fit(rows, "y")).save(path)
    card = json.loads(path.read_text())
    change(card)
    path.write_text(json.dumps(card))
    with pytest.raises(ws.DataError, match=message):
        ws.load(path)


def test_scoring_warns_only_when_thin_bins_fill_far_more_than_in_training(caplog):
    rows = pd.DataFrame(counted(ONE_OFFS))
    card = run_on_all(rows).card
    caplog.clear()
    card.score(rows)
    card.score(pd.DataFrame({"x": ["new"]}))
    assert caplog.messages == []
    card.model.transform(rows.replace("a", "A"))
    assert caplog.messages == [
        "1,009 rows (50.4%) fall in bins of 'x' that training never or barely filled, against 0.4% in "
        "training. Check how it is coded, or fit again."
    ]


def test_a_few_heavy_rows_of_one_class_earn_no_more_than_their_number_supports():
    rows = pd.DataFrame(counted({1: (2000, 400), 2: (200, 80), 3: (40, 0)}))
    rows["w"] = np.where(rows.x == 1, 1, 30)
    card = run_on_all(rows, weight="w", overrides={"x": {"cuts": [2, 3]}}).card
    # Half an event against the 40 rows that were seen, not against the 1,200 that they stand for.
    assert card.model.bins().woe[2] == pytest.approx(np.log(40.5 / 0.5 * 2800 / 9200), abs=0.1)
