"""A card that is built on another's bins takes its settings, unless they are replaced."""

import json

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws

SETTINGS = {
    "scorecard": {
        "base_score": 700,
        "points_to_double": 40,
        "reasons": {"debt": {"text": "Debt is high", "code": "D1"}, "noise": "Never on the card"},
    },
    "strategy": {"cutoff": 520},
    "grades": {"cuts": [480, 560], "names": ["poor", "fair", "good"]},
}


def book(seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(4_000, 4)).round(2), columns=["debt", "age", "late", "noise"])
    risk = -1.5 + rows.debt - 0.7 * rows.age + 0.6 * rows.late
    return rows.assign(bad=(random.random(len(rows)) < 1 / (1 + np.exp(-risk))).astype(int))


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    path = tmp_path_factory.mktemp("card") / "scorecard.json"
    ws.run(book(0), "bad", **SETTINGS).card.save(path)
    return ws.load(path)


def rebuilt(way, card, **sections):
    rows = book(1).drop(columns="noise")
    if way == "run":
        return ws.run(rows, "bad", bins=card, **sections).card
    return ws.fit_scorecard(rows, ws.refresh(rows, card), **sections)


def assert_on_scale(scored, base_score, points_to_double):
    exact = base_score + points_to_double * np.log2((1 / scored.probability - 1) / 50)
    assert np.abs(scored.score - exact).max() <= 2


@pytest.mark.parametrize("way", ["run", "refresh"])
def test_scale_cutoff_grades_and_codes_carry_over(card, way):
    scored = rebuilt(way, card).score(book(2))
    assert_on_scale(scored, 700, 40)
    assert ((scored.decision == "approve") == (scored.score >= 520)).all()
    assert (scored.grade == np.array(["poor", "fair", "good"])[np.digitize(scored.score, [480, 560])]).all()
    assert set(scored.reason_code_1[scored.reason_1 == "Debt is high"]) == {"D1"}


@pytest.mark.parametrize("way", ["run", "refresh"])
def test_a_cutoff_keeps_its_odds_on_another_scale(card, way):
    scored = rebuilt(way, card, scorecard={"base_score": 600, "points_to_double": 20}).score(book(2))
    assert_on_scale(scored, 600, 20)
    assert ((scored.decision == "approve") == (scored.score >= 510)).all()
    assert (scored.grade == np.array(["poor", "fair", "good"])[np.digitize(scored.score, [490, 530])]).all()


@pytest.mark.parametrize("way", ["run", "refresh"])
def test_a_given_strategy_replaces_the_cards(card, way):
    scored = rebuilt(way, card, strategy={"approval_rate": 0.5}).score(book(1))
    assert 0.48 < (scored.decision == "approve").mean() < 0.6
    assert "decision" not in rebuilt(way, card, strategy={}).score(book(1))


def test_a_refreshed_model_keeps_the_cards_settings_in_its_file(card, tmp_path):
    ws.refresh(book(1), card).save(tmp_path / "model.json")
    refitted = ws.fit_scorecard(book(1), ws.load(tmp_path / "model.json"))
    scored = refitted.score(book(2))
    assert_on_scale(scored, 700, 40)
    assert ((scored.decision == "approve") == (scored.score >= 520)).all()
    assert "decision" not in ws.fit_scorecard(book(1), refitted.model).score(book(2))


def test_a_cards_bins_alone_bring_no_settings(card):
    scored = ws.run(book(1), "bad", bins=card.model).card.score(book(2))
    assert_on_scale(scored, 600, 20)
    assert "grade" not in scored


def test_a_joint_card_stays_joint():
    joint = ws.run(book(0), "bad", scorecard={"method": "joint"}).card
    assert rebuilt("run", joint)._card.method == "joint"


def test_a_card_that_stored_no_settings_hands_on_what_it_shows(card, tmp_path):
    card.save(path := tmp_path / "scorecard.json")
    document = json.loads(path.read_text())
    del document["settings"], document["reasons"]["summed"], document["reasons"]["fallback"]
    path.write_text(json.dumps(document))
    older = ws.load(path)
    pd.testing.assert_frame_equal(rebuilt("run", older).score(book(2)), rebuilt("run", card).score(book(2)))


@pytest.mark.parametrize(
    "features", [{"exclude": ["late"]}, {"exclude": ["la*"]}, {"include": ["debt", "age"]}]
)
def test_features_are_chosen_among_given_bins(card, features):
    assert "late" in set(card.points().feature)
    assert set(rebuilt("run", card, **features).points().feature) == {"debt", "age"}


def test_an_excluded_feature_need_not_be_in_the_table(card):
    found = ws.run(book(1).drop(columns="late"), "bad", bins=card, exclude=["late"]).card
    assert set(found.points().feature) == {"debt", "age"}


def test_a_mistyped_exclude_is_refused_with_given_bins(card):
    with pytest.raises(ws.WoeSparkError, match="Did you mean 'late'"):
        rebuilt("run", card, exclude=["laet"])
