"""The report of `run` as a model's documentation, and its workbook."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pytest import approx

import woe_spark as ws
from tests.api.loans import loans
from tests.report.reading import page_of, printed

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
    assert "Holdout" in page.charts["Counts and outcomes by bin of x2"]
    first = metrics["holdout_features"]["x2"]["bins"][0]
    assert any(row[0] == first["bin"] and f"{first['woe']:.3f}" in row for row in page.rows)


def test_a_hundred_excluded_columns_are_folded(result, folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "unused6 and 93 more" in page and "unused99" not in re.sub("<details.*?</details>", "", page)
    shown = printed(result.document(), width=200)
    assert shown.count("unused") == 4 and "and 96 more" in shown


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


def test_no_sheet_has_two_columns_of_one_title(folder):
    for sheet in openpyxl.load_workbook(folder / "tables.xlsx", read_only=True):
        titles = next(sheet.values)
        assert len(set(titles)) == len(titles), sheet.title


def test_a_notebook_shows_the_decision(result, read):
    text, holdout = read(result._repr_html_()).text, result.metrics["holdout"]
    assert holdout["strategy"]["verdict"] in text and holdout["grades"]["verdict"] in text


def test_a_column_dropped_for_correlation_links_to_the_one_that_displaced_it():
    rows = loans().drop(columns="on")
    rows["twin"] = rows.x0 + np.random.default_rng(0).normal(0, 0.3, len(rows))
    source = page_of(ws.run(rows, "y", split={"keys": "id"})).source
    target = re.search(r'>twin</a> — correlation 0\.\d\d with <a href="#([\w-]+)">x0</a>', source)[1]
    assert f'<section id="{target}">\n<h3>x0</h3>' in source


def test_the_steps_of_selection_account_for_every_column():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 20))).add_prefix("noise")
    rows = loans().drop(columns="on").join(noise)
    done = ws.run(rows, "y", split={"keys": "id"}, binning={"method": "quantile"}, selection={"min_iv": 0})
    page = page_of(done)
    assert int(page.row("No better than chance")[0]) > 0
    assert (
        page.row("High p-value")[1] == page.row("In the card")[1] == str(done.card.points().feature.nunique())
    )


def test_the_comparison_of_groups_is_in_the_conclusion(result, read):
    conclusion = page_of(result).source.partition('id="conclusion"')[2].partition("</section>")[0]
    assert result.metrics["holdout"]["groups"]["verdict"] in read(conclusion).text


def test_a_continuous_card_has_a_workbook(tmp_path):
    rows = loans().drop(columns=["on", "y"])
    rows["amount"] = 100 + 10 * rows.x0 + np.random.default_rng(0).normal(0, 5, len(rows))
    done = ws.run(rows, "amount", kind="continuous", split={"keys": "id"})
    done.save(tmp_path / "out")
    book = pd.read_excel(tmp_path / "out" / "tables.xlsx", None)
    assert book["Card"].Points.tolist() == done.card.points().points.tolist()
    assert (
        book["Bins"].query("Feature == 'x0'")["Holdout count"].sum()
        == done.metrics["holdout"]["rows"]["used"]
    )
    assert {"Summary", "Findings", "Performance", "Coefficients", "Reasons", "Settings"} < book.keys()
