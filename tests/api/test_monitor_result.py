"""The approval rate and the shift in points, against scored rows, and the result as an object and a dict."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import woe_spark as ws


def applicants(seed, rows=6000, shift=0.0, slope=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    x[:, 0] += shift
    risk = slope * (x @ [0.9, 0.6, 0.4] + 0.8 * (x[:, 1] > 0) * (x[:, 2] > 0))
    table = pd.DataFrame(x, columns=["debt", "age", "term"])
    return table.assign(y=(rng.random(rows) < 1 / (1 + np.exp(2 - risk))) * 1)


def card_of(rows, **scorecard):
    return ws.fit_scorecard(rows, ws.fit(rows, "y"), strategy={"approval_rate": 0.86}, **scorecard)


def codes(found):
    return [finding.code for finding in found.findings]


@pytest.fixture(scope="module")
def card():
    return card_of(applicants(0))


@pytest.mark.parametrize("scorecard", [{}, {"whole_points": False}, {"method": "joint", "pairs": 1}])
def test_approvals_and_points_are_those_of_the_scored_rows(scorecard):
    card = card_of(applicants(0), **scorecard)
    new = pd.concat([applicants(1).assign(month=1), applicants(2, shift=0.4).assign(month=2)]).drop(
        columns="y"
    )
    found = ws.monitor(new, card, period="month")
    before = card.score(applicants(0), points=True)
    scored = card.score(new, points=True)
    for figures, rows in ((found, scored), (found["periods"]["2"], scored[scored.month == 2])):
        score = figures["score"]
        assert score["approval_rate"] == approx((rows.decision == "approve").mean())
        assert score["baseline_approval_rate"] == approx((before.decision == "approve").mean())
        assert score["mean"] == approx(rows.score.mean())
        assert score["baseline_mean"] == approx(before.score.mean())
        assert next(iter(score["points_shift"])) == "debt"
        assert score["points_shift"]["debt"] == approx(rows.debt_points.mean() - before.debt_points.mean())


def test_a_fall_in_approvals_is_found_and_traced_while_the_score_is_stable(card):
    found = ws.monitor(applicants(1, shift=0.3).drop(columns="y"), card)
    assert found.overall.score.band == "stable"
    (finding,) = [one for one in found.findings if one.code == "approval_rate_moved"]
    assert "mostly through 'debt' (-" in finding.text and "'age'" not in finding.text


def test_a_period_whose_approvals_fall_is_named(card):
    months = [applicants(month, 3000, shift=0.4 * (month == 9)).assign(month=month) for month in range(1, 11)]
    found = ws.monitor(pd.concat(months), card, period="month")
    assert [name for name, one in found["periods"].items() if one["score"]["approval_moved"]] == ["9"]
    assert " in 9, against " in found.findings[codes(found).index("approval_rate_moved")].text


@pytest.mark.parametrize("rows", [50, 20_000])
def test_steady_approvals_seldom_raise_an_alarm(card, rows):
    found = [ws.monitor(applicants(seed, rows), card) for seed in range(1, 21)]
    assert sum("approval_rate_moved" in codes(one) for one in found) <= 1


def test_a_card_without_its_approval_rate_is_held_to_its_deciles(card, tmp_path):
    def without_rate(entry):
        return {key: value for key, value in entry.items() if key != "approval_rate" or "cutoff" not in entry}

    path = tmp_path / "card.json"
    card.save(path)
    path.write_text(json.dumps(json.loads(path.read_text(), object_hook=without_rate)))
    steady = ws.monitor(applicants(1), ws.load(path))
    low, high = steady["score"]["baseline_approval_bounds"]
    assert steady["score"]["baseline_approval_rate"] is None
    assert 0.75 < low < (card.score(applicants(0)).decision == "approve").mean() <= high < 0.95
    assert codes(steady) == []
    assert "approval_rate_moved" in codes(ws.monitor(applicants(1, shift=1.2), ws.load(path)))


def test_an_oversampled_card_is_held_to_the_populations_approvals_and_points():
    everyone = applicants(0, 30_000)
    sample = everyone[(everyone.y == 1) | (everyone.index % 4 == 0)]
    found = ws.monitor(everyone, card_of(sample, population_event_rate=everyone.y.mean()))
    assert found["score"]["baseline_approval_rate"] == approx(found["score"]["approval_rate"], abs=0.01)
    assert found["score"]["baseline_mean"] == approx(found["score"]["mean"], abs=1)
    assert found["baseline_event_rate"] == approx(everyone.y.mean())


def test_a_card_that_has_stopped_ranking_is_critical(card):
    finding = ws.monitor(applicants(1, slope=0.3), card).findings[0]
    assert (finding.code, finding.severity) == ("gini_fell", "critical")
    assert finding.action


def test_the_result_is_a_dict_that_saves_and_shows_itself(card, tmp_path):
    found = ws.monitor(applicants(1, shift=0.5).assign(month=np.arange(6000) % 2), card, period="month")
    assert found.periods["1"].features["debt"].psi == found["periods"]["1"]["features"]["debt"]["psi"]
    assert pickle.loads(pickle.dumps(found)) == json.loads(json.dumps(found)) == found
    found.save(tmp_path / "out")
    assert json.loads((tmp_path / "out/monitor.json").read_text()) == found
    tidy = pd.read_csv(tmp_path / "out/monitor.csv").query("subject == 'score' and period == 1")
    score = found["periods"]["1"]["score"]
    assert tidy[tidy.metric == "approval_rate"].value.tolist() == approx([score["approval_rate"]])
    assert dict(tidy[tidy.metric == "points_shift"][["feature", "value"]].values) == approx(
        score["points_shift"]
    )
    for page in ((tmp_path / "out/report.html").read_text(), found._repr_html_()):
        assert f"{score['approval_rate']:.1%}" in page and "Shift in points" in page


def test_saving_does_not_replace_a_model(card, tmp_path):
    ws.run(applicants(0, 1000), "y").save(tmp_path / "out")
    with pytest.raises(ws.WoeSparkError):
        ws.monitor(applicants(1, 100), card).save(tmp_path / "out")
    assert (tmp_path / "out/scorecard.json").exists()
