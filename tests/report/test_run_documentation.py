"""The report of `run` as a model's documentation, and its workbook."""

import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape
from pytest import approx
from rich.console import Console

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.report.model_summary import run_summary
from woe_spark.storage.workbook import Sheet, as_workbook

FORMULA = "=SUM(<i>A1)"


@pytest.fixture(scope="module")
def result():
    rows = loans().rename(columns={"x0": FORMULA})
    unused = pd.DataFrame(0, rows.index, [f"unused{i}" for i in range(100)])
    rows = rows.assign(
        y=rows.y.mask(rows.index < 12, 9), declined=rows.x1 > 1, sex=np.resize(["F", "M"], 3000)
    )
    return ws.run(
        rows.join(unused),
        "y",
        event=1,
        non_event=0,
        exclude=["on", *unused],
        split={"keys": "id"},
        monitor={"period": "on"},
        rejects={"filter": "declined AND y <> 9"},
        strategy={"gain": 1, "loss": 2},
        grades={"count": 3},
        evaluate={"by": "sex", "reference": {"sex": "M"}},
        scorecard={"reasons": {"x1": {"code": "007", "text": "<i>High"}}, "reason_baseline": "cutoff"},
    )


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    result.save(path := tmp_path_factory.mktemp("documented") / "out")
    return path


def test_the_report_opens_with_the_decision_and_documents_the_run(result, folder, read):
    page, metrics = read((folder / "report.html").read_text(encoding="utf-8")), result.metrics
    assert page.text.index(metrics["holdout"]["strategy"]["verdict"]) < page.text.index("has a Gini of")
    assert "assumes that a reject has 2 times the odds" in page.text and "<i>High" in page.text
    assert metrics["data"]["fingerprint"] in page.text and "Event rate by period" in page.charts
    assert page.row("Left out: neither event nor non-event")[::3] == ["9", "12"]
    assert page.row("Read")[-1] == "3,000"
    assert page.row(f"1. {FORMULA}")[0] == "1.00"
    assert "Holdout" in page.charts["Counts and WOE by bin of x2"]
    first = metrics["holdout_features"]["x2"]["bins"][0]
    assert any(row[0] == first["bin"] and f"{first['woe']:.3f}" in row for row in page.rows)


def test_a_hundred_excluded_columns_are_folded(result, folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "unused6 and 93 more" in page and "unused99" not in re.sub("<details.*?</details>", "", page)
    Console(file=(shown := io.StringIO()), width=200).print(
        run_summary(result._run.card, result._run.validation)
    )
    assert shown.getvalue().count("unused") == 4 and "and 96 more" in shown.getvalue()


def test_the_workbook_holds_the_tables_as_numbers(result, folder):
    book = pd.read_excel(folder / "tables.xlsx", None, dtype=object)
    points, holdout = result.card.points(), result.metrics["holdout"]
    assert (
        book["Card"][["Feature", "Bin", "Points"]].to_numpy().tolist()
        == points[["feature", "bin", "points"]].to_numpy().tolist()
    )
    assert book["Reasons"].Code[1] == "007" and FORMULA in book["Correlations"].columns
    profits = book["Strategy"].query("Sample == 'Holdout'").Profit
    assert profits.tolist() == [row["profit"] for row in holdout["strategy"]["table"]]
    group = book["Groups"].query("Sample == 'Holdout'").iloc[0]
    assert [group["AUC, low"], group["AUC, high"]] == approx(
        holdout["groups"]["table"][0]["intervals"]["auc"]
    )
    assert book["Bins"].query("Feature == 'x2'")["Holdout count"].sum() == holdout["rows"]["used"]
    assert {"Grades", "Periods", "Rows", "VIF", "Reject inference, points"} < book.keys()
    cells = (
        cell for sheet in openpyxl.load_workbook(folder / "tables.xlsx") for row in sheet for cell in row
    )
    assert {cell.data_type for cell in cells} <= {"s", "n", "b"}


def test_awkward_text_stays_text_and_the_bytes_repeat():
    texts = ["=1+1", "#N/A", "-5", "a\x00b\r", "_x0041_"]
    sheets = [Sheet("A", ["=title"], ["General"], [[one] for one in (*texts, 0.1, np.nan, -np.inf)])]
    column = openpyxl.load_workbook(io.BytesIO(content := as_workbook(sheets)))["A"]["A"]
    assert [unescape(cell.value) for cell in column[1:5]] == texts[:4]
    assert [cell.data_type for cell in column[:6]] == ["s"] * 6
    assert [cell.value for cell in column[6:]] == [0.1, None, "-inf"]
    assert content == as_workbook(sheets)


def test_no_sheet_has_two_columns_of_one_title(folder):
    for sheet in openpyxl.load_workbook(folder / "tables.xlsx", read_only=True):
        titles = next(sheet.values)
        assert len(set(titles)) == len(titles), sheet.title


def test_a_notebook_shows_the_decision(result, read):
    text, holdout = read(result._repr_html_()).text, result.metrics["holdout"]
    assert holdout["strategy"]["verdict"] in text and holdout["grades"]["verdict"] in text
