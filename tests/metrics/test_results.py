"""Metrics reach every output from their one definition, and warnings are findings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

import woe_spark as ws
from woe_spark.metrics import evaluation as ways
from woe_spark.metrics.confusion import Confusion
from woe_spark.metrics.wording import short_threshold
from woe_spark.report.console import as_terminal
from woe_spark.results import metric


def in_terminal(evaluation):
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        console.print(as_terminal(evaluation.document()))
    return " ".join(capture.get().split())


def severities(found):
    return {one["code"]: one["severity"] for one in found["findings"]}


def test_a_metric_defined_once_is_in_every_output(monkeypatch, tmp_path):
    class WithErrorRate(Confusion):
        @metric("Share misclassified", ".2%")
        def error_rate(self):
            return 1 - self.accuracy

    monkeypatch.setattr(ways, "Confusion", WithErrorRate)
    evaluation = ws.evaluate_matrix([[5, 1], [0, 2]])
    evaluation.save_report(tmp_path / "report.html")
    assert evaluation.to_dict()["error_rate"] == 0.125
    assert evaluation.table().set_index("metric").loc["error_rate", "value"] == 0.125
    assert "Share misclassified 12.50%" in in_terminal(evaluation)
    for page in ((tmp_path / "report.html").read_text(), evaluation._repr_html_()):
        assert "Share misclassified" in page and "12.50%" in page


def test_a_cutoff_that_loses_money_is_critical(metrics):
    table = {"y": [0, 0, 0, 1] * 20, "s": [1, 2, 3, 4] * 20}
    losing = metrics(table, strategy={"gain": 1, "loss": 5, "approval_rate": 1})
    assert severities(losing) == {"cutoff_loses_money": "critical"}
    assert losing["warnings"] == [losing["findings"][0]["text"]]
    assert metrics(table, strategy={"gain": 1, "loss": 5})["findings"] == []


def test_a_model_without_skill_is_told_so(metrics):
    assert severities(metrics({"y": [0, 1] * 20, "s": [1, 1, 2, 2] * 10})) == {
        "no_better_than_chance": "warning"
    }
    backwards = metrics({"y": [1.0, 2, 3], "p": [3.0, 2, 1]}, kind="continuous")
    assert severities(backwards) == {"no_better_than_mean": "critical"}


@given(st.floats(-1e12, 1e12), st.booleans())
def test_a_shortened_threshold_still_takes_its_own_score(score, takes_higher):
    shown = short_threshold(score, takes_higher)
    assert shown <= score if takes_higher else shown >= score
    assert shown == pytest.approx(score, rel=1e-5)


def test_a_threshold_is_shown_short_and_stored_whole(evaluation):
    s = np.arange(1, 41) / 43
    found = evaluation({"y": s > 0.5, "s": s}, threshold="youden")
    assert found.threshold == 22 / 43
    assert "where s is at least 0.511627," in in_terminal(found)
    assert short_threshold(512.345678, takes_higher=True) == 512.345678


def test_a_large_matrix_says_what_it_leaves_out(tmp_path):
    evaluation = ws.evaluate_matrix(np.eye(80) * 9 + 1)
    evaluation.save_report(tmp_path / "report.html")
    assert "of the 80 rows are labelled" in (tmp_path / "report.html").read_text()
    assert "The confusion matrix has 80 classes" in in_terminal(evaluation)
