"""A card's cut-off and grades: settled by `run`, stored, applied and monitored."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import woe_spark as ws
from tests.api.loans import loans
from tests.api.test_decisions import assert_alike, column
from woe_spark.engines.local import LocalSource
from woe_spark.errors import WoeSparkError
from woe_spark.scorecard.card import GradeScale


@pytest.fixture(scope="module")
def banded():
    card = ws.fit_scorecard(loans(), ws.fit(loans(), "y", exclude=["id", "on"]))
    return ws.Scorecard(replace(card._card, cutoff=520, grades=GradeScale((500, 540), ("C", "B", "A"))))


def test_a_saved_card_decides_and_grades(banded, tmp_path):
    banded.save(tmp_path / "card.json")
    scored = ws.load(tmp_path / "card.json").score(loans())
    assert (scored.decision == "approve").equals(scored.score >= 520)
    assert scored.grade.tolist() == ["CBA"[(score >= 500) + (score >= 540)] for score in scored.score]


@pytest.mark.parametrize("change", [{"cuts": [540, 500]}, {"names": ["A", "B"]}, {"pd": {"A": 2}}])
def test_damaged_grades_are_refused(banded, tmp_path, change):
    banded.save(path := tmp_path / "card.json")
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"grades": document["grades"] | change}))
    with pytest.raises(WoeSparkError, match="its grades"):
        ws.load(path)


DECIDING = {"strategy": {"gain": 1, "loss": 2, "amount": "amount"}, "grades": {"count": 4}}
COMPARING = {"challenger": "old", "by": "sex", "reference": {"sex": "M"}}


def book(rows=3_000, seed=0):
    frame, rng = loans(rows=rows, seed=seed), np.random.default_rng(seed + 100)
    return frame.assign(
        old=frame.x0 + rng.normal(size=rows),
        sex=np.where(frame.x1 + rng.normal(size=rows) > 0, "F", "M"),
        amount=rng.integers(1, 9, rows),
    )


def run(rows, **settings):
    return ws.run(rows, "y", **{"exclude": ["on", "amount"], "split": {"keys": ["id"]}} | settings)


@pytest.fixture(scope="module")
def decided():
    return run(book(), evaluate=COMPARING, **DECIDING)


def test_run_chooses_on_train_and_reports_what_the_card_then_decides(decided):
    train, holdout = (decided.card.score(part) for part in ws.split(book(), keys=["id"]))
    profits = (train.amount * (1 - 3 * train.y)).groupby(train.score).sum()[::-1].cumsum()
    for name, rows in (("train", train), ("holdout", holdout)):
        found, approved = decided.metrics[name], rows[rows.decision == "approve"]
        chosen = found["strategy"]["chosen"]
        assert (chosen["cutoff"], chosen["approved"]) == (profits.idxmax(), len(approved))
        assert chosen["profit"] == (approved.amount * (1 - 3 * approved.y)).sum()
        by_grade = rows.groupby("grade")
        assert column(found["grades"], "events") == by_grade.y.sum().tolist()
        assert column(found["grades"], "pd") == pytest.approx(by_grade.probability.mean().tolist())
        assert f"at least {chosen['cutoff']} " in found["verdict"]


def test_run_gives_the_figures_of_evaluating_its_scores(decided):
    assert decided.model.features().feature.sort_values().tolist() == ["x0", "x1", "x2"]
    found, holdout = decided.metrics["holdout"], ws.split(book(), keys=["id"])[1]
    scored = decided.card.score(holdout, points=True)
    test = ws.evaluate(scored, "y", score="probability", challenger="old").to_dict()["challenger"]
    assert [found["challenger"][key] for key in ("auc", "se")] == pytest.approx([test["auc"], test["se"]])
    settings = {"by": "sex", "reference": {"sex": "M"}, "probability": "probability", "higher_is_safer": True}
    strategy = {"cutoff": found["strategy"]["chosen"]["cutoff"]}
    other = ws.evaluate(scored, "y", score="score", strategy=strategy, **settings).to_dict()["groups"]
    for key in ("approval_ratio", "standardised_difference", "observed_over_expected", "features"):
        assert_alike(column(found["groups"], key), column(other, key))
    assert found["groups"]["table"][0]["features"][0]["feature"] == "x1"


@pytest.mark.portable
def test_a_joint_card_is_tested_against_the_woe_card_of_the_same_rows(engine, decided):
    joint = run(engine(book()), scorecard={"method": "joint"}, evaluate=COMPARING, **DECIDING)
    found, holdout = joint.metrics["holdout"]["against_woe"], ws.split(book(), keys=["id"])[1]
    old, new = (result.card.score(holdout) for result in (decided, joint))
    both = holdout.assign(old=old.probability, new=new.probability)
    expected = ws.evaluate(both, "y", score="old", challenger="new").to_dict()["challenger"]
    # The scorer's last digit can make or break a tie between two rows.
    for key in ("champion_auc", "auc", "se"):
        assert found[key] == pytest.approx(expected[key], abs=1e-5)
    assert found["auc"] == pytest.approx(joint.metrics["holdout"]["auc"], rel=1e-12)
    (swaps,), approved = found["swaps"], new.decision == "approve"
    assert swaps["swapped_in"] == (approved & (old.score < swaps["cutoff"])).sum() > 0
    assert joint.metrics["woe_holdout_gini"] == pytest.approx(decided.metrics["holdout"]["gini"])
    assert "against_woe" not in joint.metrics["train"]


def test_a_master_scale_becomes_cuts_in_points():
    grades = {"pd": {"A": 0.02, "B": 0.2, "C": 0.6}, "central_rate": 0.2}
    result = run(book(), grades=grades, strategy={"gain": 1, "loss": 5}, scorecard={"whole_points": False})
    scored, found = result.card.score(book()), result.metrics["holdout"]
    nearest = np.abs(np.log(scored.probability.to_numpy()[:, None] / [0.02, 0.2, 0.6])).argmin(axis=1)
    assert scored.grade.tolist() == ["ABC"[place] for place in nearest]
    assert found["strategy"]["break_even_score"] == pytest.approx(533.561, abs=1e-3)
    assert found["grades"]["points_shift"] == pytest.approx(
        -found["grades"]["log_odds_shift"] * 19.8341 / 0.687397, rel=1e-5
    )


@pytest.mark.parametrize("settings", [{}, DECIDING, {"weight": "w", "evaluate": {"threshold": 520}}])
def test_validation_reads_each_row_once(monkeypatch, settings):
    scans, scan = [], LocalSource.run
    monkeypatch.setattr(LocalSource, "run", lambda *args: scans.append(args[1]) or scan(*args))
    rows = book().assign(w=lambda rows: rows.amount / 7)
    rows.loc[::40, "y"] = None
    metrics = run(rows, **settings).metrics
    names = [[type(one).__name__ for one in each.aggregations] for each in scans]
    first = next(place for place, one in enumerate(names) if "TermCorrelations" in one)
    assert len(names[first:]) == 2
    assert metrics["holdout"]["strategy"]["table"][-1]["approval_rate"] == 1


def test_monitor_repeats_the_backtests_by_period(decided):
    later = book(seed=1)
    later.loc[[day.month == 4 for day in later.on], "y"] = np.arange(750) % 2
    found, scored = ws.monitor(later, decided.card, period="on"), decided.card.score(later)
    developed = decided.metrics["holdout"]
    for month, part in scored.groupby([f"2024-0{day.month}" for day in scored.on]):
        period, by_grade = found["periods"][month], part.groupby("grade")
        rows, events, pd = by_grade.size(), by_grade.y.sum(), by_grade.probability.mean()
        truth = stats.beta.cdf(pd, events + 0.5, rows - events + 0.5)
        assert column(period["grades"], "jeffreys_p") == pytest.approx(truth.tolist())
        then = {"development_auc": developed["auc"], "development_auc_se": developed["auc_se"]}
        expected = ws.evaluate(part, "y", score="score", higher_is_safer=True, **then).to_dict()["auc_test"]
        for key in ("auc", "se", "z", "p_value", "p_value_with_development_error"):
            assert period["auc_test"][key] == pytest.approx(expected[key], rel=1e-5)
        assert (period["auc_test"]["p_value"] < 0.001) == (month == "2024-04")
    assert found["grades"]["concentration"]["p_value"] is not None
    assert not {"grades", "auc_test"} & ws.monitor(later.drop(columns="y"), decided.card).keys()


@pytest.mark.portable
def test_every_engine_decides_alike(engine, decided):
    result = run(engine(book()), evaluate=COMPARING, **DECIDING)
    for key in ("strategy", "grades", "challenger", "groups"):
        assert_alike(result.metrics["holdout"][key], decided.metrics["holdout"][key])
    found, expected = (ws.monitor(rows, result.card) for rows in (engine(book(seed=1)), book(seed=1)))
    assert_alike(found["grades"], expected["grades"])


def test_a_reversed_challenger_and_an_unused_limit_are_each_mentioned_once():
    rows = book().assign(old=lambda rows: -rows.y + rows.old / 100)
    result = run(rows, evaluate={"challenger": "old"}, grades={"cuts": [520], "min_share": 0.3})
    warnings = " ".join(result.metrics["warnings"])
    assert warnings.count("runs the other way") == warnings.count("grades.min_share is not used") == 1


def test_grades_that_fail_are_warned_of_wherever_they_are_tested(decided):
    assert not any("PD" in text for text in decided.metrics["warnings"])
    result = run(book(), grades={"cuts": [520], "pd": {"A": 0.01, "B": 0.9}})
    failure = "There are clearly more events than the PD explains in the grade(s) 'A'."
    assert [text for text in result.metrics["warnings"] if "PD" in text] == [f"On the holdout: {failure}"]
    assert ws.monitor(book(seed=1), result.card)["warnings"] == [failure]
    scored = result.card.score(book(seed=1))
    found = ws.evaluate(scored, "y", score="probability", grades={"column": "grade", "pd": {"A": 0.01}})
    assert found.to_dict()["warnings"] == [failure]


def test_a_misspelt_grade_of_the_master_scale_is_named(banded):
    grades = {"column": "grade", "pd": {"a": 0.01, "B": 0.9, "C": 0.99}}
    found = ws.evaluate(banded.score(loans()), "y", score="probability", grades=grades).to_dict()
    assert found["warnings"][0].startswith("grades.pd names 'a', which no row has, and gives no PD for 'A'")
