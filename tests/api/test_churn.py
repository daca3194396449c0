"""A capacity, the decisions' labels, Yes and No, and the guide that uses them all."""

import re
import shlex
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import woe_spark as ws
from tests.api.test_folds import ONLY_FOLDS, people
from tests.commands.conftest import command  # noqa: F401
from tests.report.reading import page_of
from woe_spark.errors import DataError, SettingsError

CALLS = {"capacity": 100, "labels": ["keep", "call"]}


@pytest.fixture(scope="module")
def staff():
    rows = people()
    return rows.assign(y=np.where(rows.y, "Yes", "No"))


@pytest.fixture(scope="module")
def result(staff):
    groups = {"by": "team", "reference": {"team": "a"}}
    return ws.run(
        staff, "y", split={"keys": "id"}, strategy=CALLS, evaluate=groups, scorecard={"method": "joint"}
    )


def test_the_list_is_as_long_as_the_capacity_and_ties_allow(staff, result):
    scored = result.card.score(staff)
    next_score = scored.score[scored.decision == "keep"].min()
    assert (scored.decision == "call").sum() <= 100 < (scored.score <= next_score).sum()


def test_the_labels_reach_a_stored_card_and_its_exports(staff, result, tmp_path):
    result.card.save(tmp_path / "card.json")
    card = ws.load(tmp_path / "card.json")
    decisions = result.card.score(staff).decision.tolist()
    assert duckdb.sql(card.to_sql("duckdb", "staff")).df().sort_values("id").decision.tolist() == decisions
    for format in ("python", "pmml", "sas"):
        assert re.search("[\"']call[\"']", card.export(format))
        assert not re.search("[\"']decline[\"']", card.export(format))
    assert set(card.export("cases")["expected_decision"].to_pylist()) == {"keep", "call"}


def test_the_frozen_card_keeps_its_labels_and_its_folds(tmp_path):
    frozen = Path(__file__).parents[1] / "storage/format_3/flagging_scorecard.json"
    card = ws.load(frozen)
    scored = card.score(pd.DataFrame({"x0": [-2, 1, 3]}))
    assert scored.score.tolist() == [538, 481, 443]
    assert scored.decision.tolist() == ["keep", "keep", "call"]
    card.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == frozen.read_bytes()
    assert b'"holdout_folds": 3' in frozen.read_bytes()


def test_no_report_speaks_of_approvals(staff, result):
    monitored = ws.monitor(staff.assign(x0=staff.x0 + 1), result.card)
    assert monitored["score"]["flagged_share"] == approx(1 - monitored["score"]["approval_rate"])
    assert "The share flagged is" in str(monitored["warnings"])
    for shown in (result, result.card, monitored):
        assert re.findall(".{30}(?:approv|declin|applicant).{30}", page_of(shown).text, re.IGNORECASE) == []


def test_the_verdict_counts_the_leavers_that_the_list_reaches(staff):
    result = ws.run(staff, "y", split=ONLY_FOLDS, strategy=CALLS)
    listed = result.out_of_fold().query("decision == 'call'")
    reached = (listed.y == "Yes").sum()
    leavers = (staff.y == "Yes").sum()
    verdict = result.metrics["out_of_fold"]["verdict"]
    assert 90 <= len(listed) <= 100
    assert f"reaches {reached} of the {leavers}" in verdict
    assert f"chance would reach {len(listed) * leavers / len(staff):.1f}" in verdict


def test_out_of_fold_scores_fill_the_capacity_beside_a_holdout_too(staff):
    scored = ws.run(staff, "y", split={"keys": "id", "folds": 2}, strategy={"capacity": 100}).out_of_fold()
    assert set(scored.decision) == {"pass", "flag"}
    next_score = scored.score[scored.decision == "pass"].min()
    assert (scored.decision == "flag").sum() <= 100 < (scored.score <= next_score).sum()


@pytest.mark.parametrize(("capacity", "length"), [(137, 137), (0.0123, 73), (1, 1)])
def test_a_capacity_is_exact_among_many_scores(capacity, length):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"p": rng.random(6000)})
    rows["y"] = rng.random(6000) < rows.p
    found = ws.evaluate(rows, target="y", score="p", strategy={"capacity": capacity}).to_dict()["strategy"]
    assert found["chosen"]["flagged"] == length
    assert found["chosen"]["events_reached"] == rows.nlargest(length, "p").y.sum()


def test_the_riskiest_tie_is_flagged_even_beyond_the_capacity(staff):
    result = ws.run(staff.assign(high=staff.x0 > 0), "y", include="high", strategy={"capacity": 5})
    scored = result.card.score(staff.assign(high=staff.x0 > 0))
    assert (scored.decision == "flag").equals(scored.score == scored.score.min())
    assert f"shared by {(scored.decision == 'flag').sum():,} rows" in str(result.metrics["warnings"])

    rows = pd.DataFrame({"p": np.minimum(np.arange(6000) / 5900, 1), "y": np.arange(6000) % 2})
    found = ws.evaluate(rows, target="y", score="p", strategy={"capacity": 50}).to_dict()
    assert found["strategy"]["chosen"]["flagged"] == 100
    assert "capacity_exceeded" in [finding["code"] for finding in found["findings"]]


def test_a_capacity_for_everyone_gives_no_cutoff(staff):
    metrics = ws.run(staff, "y", strategy={"capacity": 5000}).metrics
    assert "no_cutoff" in [finding["code"] for finding in metrics["findings"]]


@pytest.mark.parametrize(
    "strategy",
    [
        {"capacity": 2.5},
        {"capacity": 5, "cutoff": 1},
        {"labels": ["a", "b"]},
        {"capacity": 5, "labels": ["a", "a"]},
    ],
)
def test_refusals(staff, strategy):
    with pytest.raises(SettingsError, match="strategy"):
        ws.run(staff, "y", strategy=strategy)


def test_a_threshold_of_ours_condemns_no_model(data):
    result = ws.run(data / "ibm_hr_attrition.csv", "Attrition")
    holdout = result.metrics["holdout"]
    assert holdout["accuracy"] < holdout["baselines"]["majority_accuracy"]
    assert "worse than" not in holdout["verdict"] + page_of(result).text


@pytest.mark.parametrize(("yes", "no"), [("Yes", "No"), ("yes", "no"), ("YES", "NO")])
def test_yes_is_the_event(staff, yes, no):
    rows = staff.assign(y=staff.y.map({"Yes": yes, "No": no}))
    assert ws.fit(rows, "y") == ws.fit(rows, "y", event=yes) == ws.fit(rows, "y", non_event=no)
    assert ws.evaluate(rows.assign(said=rows.y), target="y", prediction="said").to_dict()["event"] == yes


@pytest.mark.parametrize("labels", [("Yes", "No", "Maybe"), ("Yes", "yes", "No"), ("Yes", "1", "0")])
def test_other_labels_still_need_an_event(labels):
    with pytest.raises(DataError, match="Say which is the event"):
        ws.fit(pd.DataFrame({"y": labels * 9, "x": range(27)}), "y")


def test_the_guide(data, command, tmp_path, capsys):  # noqa: F811
    guide = (Path(__file__).parents[2] / "docs/churn.md").read_text()
    (tmp_path / "attrition.csv").symlink_to(data / "ibm_hr_attrition.csv")
    names = {}
    printed = ""
    for kind, code in re.findall(r"```(\w+)\n(.*?)```", guide, re.DOTALL):
        if kind == "python":
            exec(code, names)
            printed = capsys.readouterr().out
        elif kind == "toml":
            (tmp_path / "attrition.toml").write_text(code)
        elif kind == "sh":
            command(shlex.split(code)[1:])
        else:
            assert code.split() == printed.split()

    listed = names["to_talk_to"]
    assert len(listed) == 50
    assert set(listed.Attrition) == {"No"}
    written = pd.concat(map(pd.read_csv, (tmp_path / "out/staff").glob("*.csv"))).set_index("EmployeeNumber")
    assert len(written) == 1470
    assert written.probability[listed.EmployeeNumber].tolist() == approx(listed.probability.tolist())
