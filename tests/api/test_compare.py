"""`compare`, against pandas, scikit-learn and worked values."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import woe_spark as ws
from tests.api.test_update import NEW, built
from tests.report.reading import page_of
from woe_spark.metrics.comparison import Migration

GRADES = {"cuts": [490, 520, 550]}


@pytest.fixture(scope="module")
def cards():
    challenger = built(grades=GRADES, exclude="job", overrides={"x0": {"cuts": [-1, 0, 1]}})
    return built(grades=GRADES, exclude="x2"), challenger


@pytest.mark.portable
def test_every_figure_is_that_of_the_scored_rows(engine, cards):
    rows = NEW.assign(w=1.0 + NEW.id % 3, y=NEW.y.where(NEW.id % 10 > 0))
    found = ws.compare(engine(rows), *cards, weight="w").to_dict()
    old, new = (card.score(rows) for card in cards)
    assert (found["rows"], found["labelled_rows"]) == (4000, 3600)
    assert found["mean_change"] == approx(np.average(new.score - old.score, weights=rows.w))
    assert found["change_std"] ** 2 == approx(np.cov(new.score - old.score, aweights=rows.w, bias=True))
    for name, scored in (("champion", old), ("challenger", new)):
        assert found[name]["mean_probability"] == approx(np.average(scored.probability, weights=rows.w))
        assert found[name]["approval_rate"] == approx(
            np.average(scored.decision == "approve", weights=rows.w)
        )
    for name, gains, loses in (("swapped_in", new, old), ("swapped_out", old, new)):
        swapped = rows[(gains.decision == "approve") & (loses.decision == "decline")]
        assert found["swaps"][name] == swapped.w.sum()
        known = swapped.dropna()
        assert found["swaps"][f"{name}_event_rate"] == approx(np.average(known.y, weights=known.w))

    matrix = pd.crosstab(old.grade, new.grade, rows.w, aggfunc="sum").fillna(0)
    assert found["migration"]["grades"] == list("ABCD")
    assert found["migration"]["counts"] == matrix.to_numpy().tolist()
    known = rows.y.notna()
    aucs = [
        roc_auc_score(rows.y[known], one.probability[known], sample_weight=rows.w[known])
        for one in (old, new)
    ]
    assert [found["paired_test"]["champion_auc"], found["paired_test"]["auc"]] == approx(aucs)


def test_what_changed(cards):
    features = {one["feature"]: one for one in ws.compare(NEW, *cards).to_dict()["features"]}
    changes = {name: one["change"] for name, one in features.items()}
    assert changes == {"x0": "bins", "x1": "points", "job": "removed", "x2": "added"}
    for key, card in zip(("points", "challenger_points"), cards, strict=True):
        listed = {one["bin"]: one[key] for one in features["x0"]["bins"] if one[key] is not None}
        assert listed == card.points().query("feature == 'x0'").set_index("bin").points.to_dict()


def test_rows_without_outcomes_have_all_but_the_test(cards, tmp_path):
    with_outcomes = ws.compare(NEW, *cards).to_dict()
    result = ws.compare(NEW.drop(columns="y"), *cards)
    result.save(tmp_path / "diff")
    found = json.loads((tmp_path / "diff/comparison.json").read_text())
    assert found["paired_test"] is None and found["swaps"]["swapped_in_event_rate"] is None
    assert all(found[key] == with_outcomes[key] for key in ("champion", "challenger", "migration"))
    assert "No row has an outcome" in page_of(result).text


def test_cards_with_other_grades_scales_or_no_cutoff(cards):
    other = built(grades={"cuts": [700]}, scorecard={"base_score": 800}, strategy=None, include="x1")
    result = ws.compare(NEW, cards[0], other)
    found = result.to_dict()
    assert np.shape(found["migration"]["counts"]) == (4, 2) and found["migration"]["upper_bandwidth"] is None
    assert found["swaps"] is None
    assert {one.code for one in result.findings} == {"different_scales", "challenger_worse"}
    reverse = ws.compare(NEW, other, cards[0])
    assert len(reverse.to_dict()["paired_test"]["swaps"]) > 1
    assert "ranks better than" in page_of(reverse).text


def test_cards_of_other_events_are_refused_or_pointed_out(cards):
    with pytest.raises(ws.SettingsError, match="opposite ways"):
        ws.compare(NEW, cards[0], built(event=0, include="x0"))
    rows = NEW.assign(good=1 - NEW.y)
    other = ws.run(rows, "good", include="x0").card
    assert "different_targets" in [one.code for one in ws.compare(rows, cards[0], other).findings]


def test_the_worked_values_of_a_migration():
    counts = np.array([[80.0, 15, 3], [10, 70, 14], [8, 5, 77]])
    for sizes, z in ((np.full(3, 100.0), -0.834946), (counts.sum(axis=1), -0.835269)):
        found = Migration.of("ABC", "ABC", counts, sizes, sizes)
        assert (found.upper_bandwidth, found.lower_bandwidth) == approx((0.7, 0.861111), rel=1e-6)
        [test] = [one for one in found.tests if (one.grade, one.to_grade) == ("C", "A")]
        assert test.z == approx(z, rel=1e-6)
        assert test.p_value == approx(0.201874, abs=1e-6 if sizes[2] == 100 else 1e-3)


def test_a_card_against_itself(cards):
    found = ws.compare(NEW, cards[0], cards[0]).to_dict()
    assert {one["change"] for one in found["features"]} == {"none"}
    assert found["migration"]["same_grade"] == 1 and found["migration"]["upper_bandwidth"] is None
    assert {one["z"] for one in found["migration"]["tests"]} == {None}
    assert found["paired_test"]["p_value"] is None


def test_a_column_that_one_card_derives_is_not_taken_for_the_input_of_the_other():
    rows = NEW.assign(ratio=NEW.x1)
    derives = built(derive={"ratio": "x0 / 2"}, include=["ratio"])
    reads = built(rows, derive={"doubled": "ratio * 2"}, include=["doubled"])
    for pair in ((derives, reads), (reads, derives)):
        with pytest.raises(ws.SettingsError, match="'ratio' different types or definitions"):
            ws.compare(rows, *pair)
