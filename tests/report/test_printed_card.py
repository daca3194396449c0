"""Applying the card as it is printed gives the card's own decisions."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from tests.api.loans import loans
from tests.report.reading import printed

ROWS = loans().drop(columns="on").assign(x1=lambda rows: rows.x1.mask(rows.id % 9 == 0, -77))
X1 = {"special": {"no record": [-77, -88]}, "cuts": [-3, -0.1 - 0.2, 1, 3], "outside": "missing"}


@pytest.fixture(scope="module")
def result():
    return ws.run(
        ROWS,
        "y",
        split={"keys": "id"},
        overrides={"x1": X1},
        scorecard={"whole_points": False, "pairs": [["x0", "x2"]]},
        strategy={"approval_rate": 0.7},
        grades={"count": 3},
    )


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    result.save(path := tmp_path_factory.mktemp("printed") / "out")
    return path


@pytest.fixture(params=["report", "notebook"])
def page(request, result, folder):
    if request.param == "notebook":
        return result.card._repr_html_()
    return (folder / "report.html").read_text(encoding="utf-8")


def test_the_printed_points_cut_off_and_grades_give_every_decision(result, page):
    shown = {float(text): Decimal(text) for text in re.findall(r"<(?:td class=.strong.|b)>(\d+\.\d+)<", page)}
    cutoff = Decimal(re.search(r"A score of (\S+) or more", page)[1])
    lowest, *higher = re.search(
        r"The grade is (\w) below \S+, (\w) from (\S+), (\w) from (\S+)\.", page
    ).groups()
    scored = result.card.score(ROWS, points=True)
    sums = scored.filter(like="_points").apply(lambda row: sum(shown[one] for one in row), axis=1)
    assert ((sums >= cutoff) == (scored.decision == "approve")).all()
    grades = np.select([sums >= Decimal(higher[3]), sums >= Decimal(higher[1])], higher[2::-2], lowest)
    assert (grades == scored.grade).all()


def test_the_terminal_prints_the_whole_cut_off(result):
    shown = printed(result.document())
    card = result.card._card
    for edge in card.grades.cuts:
        assert f" {edge} " in shown
    assert shown.count(f" {card.cutoff} ") >= 2


def test_a_page_says_which_values_a_bin_holds(page):
    assert "no record, which holds -77 | -88" in page
    assert "missing, which holds (-inf, -3) | [3, inf)" in page


def test_the_csv_file_and_the_workbook_hold_the_whole_card(result, folder):
    points = result.card.points()
    in_csv = pd.read_csv(folder / "scorecard.csv", float_precision="round_trip")
    in_book = pd.read_excel(folder / "tables.xlsx", "Card").rename(columns=str.lower)
    for table in (in_csv, in_book):
        assert table.points.tolist() == points.points.tolist()
        assert -0.1 - 0.2 in table.upper.tolist()
        assert table.query("bin == 'no record'").holds.item().lstrip("'") == "-77 | -88"


def test_a_list_of_levels_is_whole_or_says_where_the_rest_is():
    levels = [f"branch number {number:04}" for number in range(700)]
    rows = pd.DataFrame({"x": levels * 4, "y": [0] * 1400 + [1] * 800 + [0] * 600})
    model = ws.fit(rows, "y", overrides={"x": {"groups": [levels[:100], levels[100:]]}})
    page = ws.fit_scorecard(rows, model)._repr_html_()
    assert " | ".join(levels[:100]) in page
    assert levels[-1] not in page and "… (the rest is in scorecard.csv and card.points())" in page
