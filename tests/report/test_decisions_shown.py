"""Cut-offs, grades, challengers and groups in reports and in the terminal."""

import pandas as pd
import pytest

import woe_spark as ws
from tests.api.test_decisions import PD_OF_SCORE, SAFER, expand
from tests.report.reading import Page, printed
from woe_spark.report.page import as_page

MARKUP = "<i>[red]F$x$"


@pytest.fixture(scope="module")
def evaluation():
    cells = (3, 3, 39, 1), (3, 2, 8, 2), (2, 3, 9, 1), (2, 2, 21, 4), (1, 1, 8, 7)
    rows = expand(["champion", "<i>new"], *cells).assign(sex=[MARKUP, "M"] * 50)
    settings = {"challenger": "<i>new", "by": "sex", "reference": {"sex": "M"}, "probability": "p"}
    settings |= {"strategy": {"gain": 1, "loss": 5}, "grades": {"cuts": [2, 3], "names": [MARKUP, "B", "A"]}}
    return ws.evaluate(rows.assign(p=rows.champion.map(PD_OF_SCORE)), "y", **SAFER, **settings)


def test_the_report_has_the_worked_figures_and_names_as_typed(evaluation):
    source = as_page(evaluation.document())
    page = Page(source)
    assert page.text.index("Approving scores of at least 2") < page.text.index("The score ranks")
    assert ["2", "85", "85.0%", "8", "9.41%", "14.29%", "37", "38.5", "chosen, best"] in page.rows
    assert page.row(MARKUP)[2:7] == ["15", "15.0%", "7", "46.67%", "40.00%"]
    assert evaluation.to_dict()["challenger"]["verdict"] in page.text
    assert page.row(f"sex = {MARKUP}")[0] == "50"
    assert "<i>new" not in source and MARKUP not in source and MARKUP in page.charts["Size by grade"]


def test_the_terminal_starts_with_the_decision(evaluation):
    text = " ".join(printed(evaluation.document()).split())
    assert MARKUP in text and text.startswith("Approving scores of at least 2")
    assert "The profit is 37, against 10 for approving all." in text
    assert text.index(evaluation.to_dict()["groups"]["verdict"]) < text.index("rows used")


def test_monitoring_names_the_period_whose_grades_fail(loans):
    card = ws.run(pd.DataFrame(loans(1)), "y", exclude="month", grades={"count": 3}).card
    later = pd.DataFrame(loans(2))
    later.loc[later.month == 3, "y"] = 1
    page = Page(as_page(ws.monitor(later, card, period="month").document()))
    assert [row[-1] for row in page.rows if row[0] == "3"][-1] == "A, B, C"
    assert "Undefined under AUC, Fall, p, With both errors, p: only one class occurs" in page.text


def test_the_terminal_sets_each_periods_approvals_and_mean_score_against_development(model, loans):
    before = pd.DataFrame(loans(1))
    card = ws.fit_scorecard(before, model, selection=True, strategy={"approval_rate": 0.9})
    later = pd.DataFrame(loans(2, drift=1.2)).drop(columns="y")
    text = printed(ws.monitor(later, card, period="month").document())
    lines = {line.split()[0]: line.split() for line in text.splitlines() if line.strip()}
    for period, rows in (("Development", before.dropna()), ("3", later[later.month == 3])):
        scored = card.score(rows)
        assert f"{(scored.decision == 'approve').mean():.1%}" in lines[period]
        assert f"{scored.score.mean():.1f}" in lines[period]
    assert "mostly through '<b>debt</b>'" in " ".join(text.split())
