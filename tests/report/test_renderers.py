"""The four renderers, on documents that are written by hand."""

import io
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
from openpyxl.utils.escape import unescape

from tests.report.reading import Page, printed
from woe_spark.features.outcomes import OutcomeSummary
from woe_spark.findings import Finding, Severity
from woe_spark.report.document import (
    Axis,
    Charts,
    Column,
    Detail,
    Panel,
    Plot,
    Report,
    Section,
    Series,
    Table,
    Text,
    feature_anchor,
    feature_link,
)
from woe_spark.report.drawing import draw_panel, draw_plot
from woe_spark.report.outcomes import build_report
from woe_spark.report.page import as_notebook, as_page
from woe_spark.report.shown_settings import data_name
from woe_spark.report.workbook import as_workbook
from woe_spark.results import Undefined
from woe_spark.settings import Settings, given

AWKWARD = '<i>[red]"x"&amp;'


def report_of(*blocks, **parts):
    return Report(title="Trial", conclusion=["It holds."], blocks=blocks, **parts)


def sheets_of(report):
    book = openpyxl.load_workbook(io.BytesIO(as_workbook(report)))
    return {sheet.title: list(sheet.values) for sheet in book}


def test_each_output_shows_the_blocks_and_columns_that_are_meant_for_it():
    columns = [Column("Name", "name", "text"), Column("Extra", "extra", detail=Detail.OVERVIEW)]
    table = Table(columns, [{"name": "first", "extra": 77}], Detail.SUMMARY, sheet="Names")
    report = report_of(table, Section("Aside", [Text("On the page alone.")]))
    assert "first" in printed(report) and "77" not in printed(report)
    assert Page(as_notebook(report)).row("first") == ["77"] and "Aside" not in as_notebook(report)
    assert "Aside On the page alone." in Page(as_page(report)).text
    assert sheets_of(report)["Names"] == [("Name", "Extra"), ("first", 77)]


def test_users_text_stays_text_in_every_output():
    plot = Plot(AWKWARD, Axis(AWKWARD, labels=[AWKWARD]), Axis(AWKWARD), [Series(AWKWARD, [1], "bars")])
    table = Table([Column(AWKWARD, feature_link, "text")], [AWKWARD], Detail.SUMMARY, sheet="Names")
    report = report_of(
        Section(AWKWARD, [table, Charts(lambda: [plot])], feature_anchor(AWKWARD), marks=[AWKWARD]),
        data=AWKWARD,
        findings=[Finding("odd", Severity.NOTE, AWKWARD, AWKWARD, AWKWARD)],
    )
    for source in (as_page(report), as_notebook(report)):
        assert "<i>" not in source and Page(source).rows == [[AWKWARD], [AWKWARD]]
    assert printed(report).count(AWKWARD) == 5
    assert sheets_of(report)["Names"] == [(AWKWARD,), (AWKWARD,)]


def test_a_terminal_obeys_no_control_code_in_users_text():
    table = Table([Column("Level", str, "text")], ["a\x1b[2Jb"], Detail.SUMMARY)
    shown = printed(report_of(table, findings=[Finding("odd", Severity.NOTE, "Odd.", "a\x1b[2Jb")]))
    assert shown.count("a [2Jb") == 2


def test_the_worst_finding_sets_the_tone_and_comes_first_with_its_action():
    note = Finding("a", Severity.NOTE, "It is small.")
    critical = Finding("b", Severity.CRITICAL, "It loses money.", action="Raise the cut-off.")
    assert 'class="conclusion note"' not in as_page(report_of(findings=[note]))
    report = report_of(findings=[note, critical])
    assert 'class="conclusion critical"' in as_page(report)
    for text in (Page(as_page(report)).text, Page(as_notebook(report)).text, printed(report)):
        assert text.index("It loses money.") < text.index("It holds.")
        assert (
            text.rindex("It loses money.") < text.index("Next: Raise the cut-off.") < text.index("is small")
        )
    assert sheets_of(report)["Findings"][1] == (
        None,
        "It loses money.",
        "critical",
        "Raise the cut-off.",
        "b",
    )


def test_findings_of_one_kind_share_their_action_and_fold():
    shifted = [Finding("shifted", Severity.WARNING, "It moved.", f"x{place}", "Look.") for place in range(12)]
    report = report_of(findings=[shifted[0], Finding("odd", Severity.WARNING, "Odd."), *shifted[1:]])
    for text in (Page(as_page(report)).text, Page(as_notebook(report)).text, printed(report)):
        places = [text.index(part) for part in ("x0", "x9", "2 more of this kind", "for each: Look.", "Odd.")]
        assert places == sorted(places) and text.count("Look.") == 1
    assert "x11: It moved." in Page(as_page(report)).text and "x11" not in printed(report)


def test_a_sheet_wraps_long_text_and_shows_few_digits_under_headings_that_line_up():
    columns = [Column("Name", 0, "text"), Column("WOE", 1, "")]
    rows = [(feature_link("n" * 30), 1 / 3), ("long " * 30, np.inf)]
    sheet = openpyxl.load_workbook(io.BytesIO(as_workbook(report_of(Table(columns, rows, sheet="A")))))["A"]
    assert [cell.alignment.horizontal for cell in sheet[1]] == ["left", "right"]
    assert sheet["B2"].value == 1 / 3 and sheet["B2"].number_format == "0.0000"
    assert sheet["A3"].alignment.wrap_text and sheet["B3"].alignment.horizontal == "right"
    assert [sheet.row_dimensions[row].height for row in (2, 3)] == [None, 30]


def test_a_built_table_accounts_for_cases_without_an_outcome():
    outcome = OutcomeSummary("statements", "12", "max(dpd) > 0", None, "0", {"event": 1, "non_event": 3}, ())
    page = Page(as_page(build_report(10, [], outcome, [], {})))
    assert page.row("None: no as-of time") == ["6", "60.0%"] and "For 6 of them" in page.text


def test_an_undefined_figure_is_a_dash_with_its_reason_or_an_empty_cell():
    columns = [Column("Name", "name", "text"), Column("AUC", "auc", ".3f"), Column("Absent", "absent")]
    rows = [{"name": "a", "auc": Undefined("there are no events")}, {"name": "b", "auc": -0.5}]
    report = report_of(Table(columns, rows, sheet="Figures"))
    page = Page(as_page(report))
    assert page.rows == [["Name", "AUC"], ["a", "–"], ["b", "−0.500"]] and "there are no events" in page.text
    assert sheets_of(report)["Figures"][1:] == [("a", None), ("b", -0.5)]


def test_a_table_that_is_cut_short_says_so_and_is_whole_in_the_workbook():
    table = Table([Column("N", int)], range(100), Detail.SUMMARY, sheet="All", most=40, rest="all.csv")
    report = report_of(table)
    assert "the first 30 of 100 rows. All are in all.csv." in printed(report)
    assert "the first 40 of 100 rows" in as_page(report)
    assert len(sheets_of(report)["All"]) == 101


def test_tables_that_share_a_sheet_are_stacked_and_an_interval_is_two_numbers():
    columns = [Column("Gini", "gini", ".3f"), Column("Ends", "ends", ".1f", interval=True)]
    first = Table(columns[:1], [{"gini": 0.1 + 0.2}], sheet="Figures")
    second = Table(columns, [{"gini": np.float64(0.5), "ends": (0.4, 0.6)}], sheet="Figures")
    assert sheets_of(report_of(first, second))["Figures"] == [
        ("Gini", "Gini, low", "Gini, high"),
        (0.1 + 0.2, None, None),
        (0.5, 0.4, 0.6),
    ]
    assert Page(as_page(report_of(second))).row("0.500") == ["0.4 to 0.6"]


def test_awkward_text_is_no_formula_and_the_bytes_repeat():
    texts = ["=1+1", "#N/A", "-5", "a\x00b\r", "_x0041_"]
    report = report_of(Table([Column("=title", lambda row: row)], [*texts, 0.1, np.nan, -np.inf], sheet="A"))
    column = openpyxl.load_workbook(io.BytesIO(as_workbook(report)))["A"]["A"]
    assert [unescape(cell.value) for cell in column[1:5]] == texts[:4]
    assert [cell.data_type for cell in column[:6]] == ["s"] * 6
    assert [cell.value for cell in column[6:]] == [0.1, None, "-inf"]
    assert as_workbook(report) == as_workbook(report)


def shapes_of(drawing, tag):
    return ElementTree.fromstring(f"<g>{drawing.shapes}</g>").findall(f".//{tag}")


def test_a_point_lies_where_the_ticks_say_and_an_undefined_one_leaves_a_gap():
    series = Series("", [0.2, 0.4, None, 1], "line dots", at=[10, 20, 30, 40])
    drawn = draw_plot(Plot("", Axis(low=0, high=40), Axis(percent=True, low=0, high=1), [series]))
    assert drawn.x.ticks[25] == "10" and drawn.y.ticks[80] == "20%"
    assert shapes_of(drawn, "circle")[0].attrib.items() >= {("cx", "25%"), ("cy", "80%")}
    assert shapes_of(drawn, "path")[0].get("d") == "M25 80L50 60M100 0"


def test_stacked_bars_start_where_the_last_ended():
    panel = Panel(Axis(high=10), [Series("", [2], "bars"), Series("", [3], "bars")], stacked=True)
    outlines = [path.get("d") for path in shapes_of(draw_panel(panel, 1), "path")]
    assert outlines == ["M0 15H20V85H0z", "M20 15H50V85H20z"]


@pytest.mark.parametrize(
    "values", [[1e9 + 0.1, 1e9 + 0.5], [-3e-9, 1e-9], [5, 5], [0], [None], [1, np.inf], [1e15, 1e15 + 0.125]]
)
def test_an_axis_has_ticks_that_differ(values):
    ticks = draw_plot(Plot("", Axis(), Axis(), [Series("", values)])).y.ticks
    assert len(set(ticks.values())) == len(ticks) >= 1


def test_the_terminal_draws_no_chart_and_loads_neither_jinja_nor_matplotlib():
    code = (
        "import sys; import woe_spark.report.run; from woe_spark.report.console import as_terminal;"
        "from woe_spark.report.document import *;"
        "as_terminal(Report(title='', blocks=[Charts(lambda: 1 / 0), Section('', lambda: 1 / 0)]));"
        "sys.exit(bool({'jinja2', 'matplotlib', 'openpyxl'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ({"path": "/home/ann/loans.csv"}, "loans.csv"),
        ({"path": "s3a://id:hunter2@bucket/risk/loans/"}, "loans"),
        ({"path": "https://files.example/loans.csv?sig=hunter2"}, "loans.csv"),
        ({"path": "jdbc:sqlserver://db.example;password=hunter2"}, ""),
        ({"path": "data/loans/year=2025/*.parquet"}, "loans/year=2025/*.parquet"),
        ({"path": "data/loans", "partition": {"day": "2025-03-01"}}, "loans/day=2025-03-01"),
        ({"table": "risk.loans"}, "risk.loans"),
        ({"query": "select 'hunter2'"}, ""),
    ],
)
def test_the_data_is_named_without_its_host_folders_or_secrets(source, name):
    assert data_name(given(Settings.parse({"input": source}))) == name
