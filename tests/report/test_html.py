import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import woe_spark as ws
from tests.report.reading import page_of
from tests.tables import counted, fitted
from woe_spark.binning.bins import Bins
from woe_spark.binning.model import StoredLevels
from woe_spark.findings import Finding, Severity
from woe_spark.report.model import model_report
from woe_spark.report.page import as_page
from woe_spark.report.parts import Budget

DEBT, REGION = "<b>debt</b>", "地域 $x$"


@pytest.mark.parametrize("kind", ["fit", "run", "evaluate", "monitor"])
def test_the_conclusion_and_findings_lead_and_the_method_closes(pages, kind):
    source = pages[kind].source
    places = [source.index(f'id="{name}"') for name in ("conclusion", "findings", "rows", "method")]
    assert places == sorted(places)
    assert places[1] < source.index("<svg") and source.rindex("</svg>") < places[3]
    assert "script" not in pages[kind].tags


def test_a_result_from_a_path_names_its_data_in_the_heading_the_tab_and_a_notebook(loans, card, tmp_path):
    pq.write_table(pa.table(loans(2)).slice(0, 500), path := tmp_path / "march.parquet")
    fitting = ws.fit(path, "y", include="age")
    judging = [ws.evaluate(path, "y", score="age"), ws.monitor(path, card), ws.compare(path, card, card)]
    for result in (fitting, ws.run(path, "y", include=DEBT), *judging):
        result.save_report(tmp_path / "report.html")
        source = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert "<title>march.parquet: " in source and "<span>march.parquet</span></h1>" in source
        assert "march.parquet" in result._repr_html_()


def test_names_and_levels_show_as_typed(pages, levels):
    page = pages["fit"]
    assert {DEBT, REGION} <= set(page.charts["Features by strength"])
    assert set(levels[:3]) <= set(page.charts[f"Counts and outcomes by bin of {REGION}"])
    assert {DEBT, REGION, *levels} <= {row[0] for row in page.rows}
    assert set(levels[:2]) <= set(pages["evaluate"].charts["Confusion matrix"])


def test_fit_reconciles_rows_and_marks_hand_set_bins_and_skipped_columns(pages, model):
    page = pages["fit"]
    assert [page.row(name) for name in ("Read", "Left out: null target", "Used")] == [
        ["3,000"],
        ["7"],
        ["2,993"],
    ]
    assert "age hand-set bins" in page.text and page.source.count('"mark">hand-set') == 1
    assert "constant" in page.row("currency")[0]
    assert model.notes().model_hash in page.text


def test_a_bin_table_holds_the_figures_worked_by_hand(read):
    model = fitted(counted({"a": (80, 20), "b": (20, 30)}), binning={"method": "levels"})
    page = page_of(model)
    # ln(0.8 / 0.4); sqrt(1/80 - 1/100 + 1/20 - 1/50); 0.4 ln 2
    assert page.row("a") == ["100", "66.7%", "80", "20", "20.00%", "0.693", "0.180", "0.2773", ""]
    assert page.row("missing")[4:] == ["–", "0.000", "–", "0.0000", "empty"]


def test_the_conventions_follow_the_model(read):
    table = counted({"a": (80, 20), "b": (20, 30)}) | {"w": [0.5] * 150}
    model = fitted(table, weight="w", binning={"method": "levels", "flip_sign": True})
    page = page_of(model)
    assert page.row("a")[:6] == ["50", "66.7%", "40", "10", "20.00%", "−0.693"]
    assert "ln(the bin's share of events / its share of non-events), so higher is riskier." in page.text
    assert {"Weight", "WOE (higher is riskier), with 95% interval"} <= set(
        page.charts["Counts and outcomes by bin of x"]
    )


def test_stored_levels_claim_no_single_woe(read):
    model = fitted(counted({"a": (80, 20), None: (20, 30)}), binning={"method": "levels"})._model
    stored = replace(model.features[0], bins=Bins("text", stored_levels=50_000), stored=StoredLevels("", 0.5))
    row = read(as_page(model_report(replace(model, features=(stored,)), {}, ""))).row("50,000 levels")
    assert row[5:] == ["–", "–", "0.5000", "each has its own WOE"]


def test_a_report_is_the_same_each_time(model, pages):
    assert page_of(model).source == pages["fit"].source


def test_the_strongest_features_are_charted_and_all_are_tabulated(model, read, monkeypatch):
    monkeypatch.setattr("woe_spark.report.model.MAX_CHARTS", 1)
    noise = replace(model._model.feature("noise"), findings=())
    copies = (
        replace(noise, name=name, findings=(Finding("odd", Severity.WARNING, "Doubtful.", name),))
        for name in (f"noise {number}" for number in range(40))
    )
    page = read(
        as_page(model_report(replace(model._model, features=(*copies, model._model.feature(DEBT))), {}, ""))
    )
    assert list(page.charts) == ["Features by strength", f"Counts and outcomes by bin of {DEBT}"]
    assert sum(row[0] == "All bins" for row in page.rows) == 41
    assert all(f"noise {number}: Doubtful." in page.text for number in range(40))


def test_a_feature_of_many_bins_shows_its_largest_and_says_so(read):
    cells = {f"level {number}": (1, 1) for number in range(2_000)} | {"the largest": (50, 9)}
    model = fitted(counted(cells), include=["x"], binning={"method": "levels", "min_level_count": 0})
    page = page_of(model)
    assert "the 200 largest of 2,003 bins" in page.text
    assert page.row("the largest")[0] == "59" and page.row("All bins")[0] == "4,059"
    assert "the largest" in page.charts["Counts and outcomes by bin of x"]


@pytest.mark.parametrize("sizes", [[10] * 1_000, [66] * 1_000, [10_000] * 1_000, [10_000]])
def test_the_budget_bounds_rows_and_letters(sizes):
    budget = Budget.of(sizes)
    rows = np.minimum(sizes, budget.bins).sum()
    assert budget.bins >= 10 and rows <= 16_000 and rows * budget.width <= 1_200_000


def test_run_accounts_for_every_column_and_shows_the_card(pages, card):
    page = pages["run"]
    assert page.row("Used") == ["2,993", "2,993", "5,986"]
    assert page.row("Columns read")[1] == "8" and page.row("In the card")[1] == "3"
    assert page.row("Low IV")[:2] == ["1", "3"] and "noise — IV 0.01" in page.row("Low IV")[2]
    for one in card.points().to_dict("records"):
        assert any(row[0] == one["bin"] and row[1:2] == [str(one["points"])] for row in page.rows)
    assert {"ROC", "Precision and recall", "KS", "Calibration", "Gains"} <= set(page.charts)
    assert "There are no findings" in page.text and 'class="conclusion"' in page.source


def test_run_warns_of_a_holdout_that_differs(run_report, loans):
    holdout = loans(2)
    page = run_report(holdout | {DEBT: 1.5 - holdout[DEBT]})
    assert "That is not clearly better than chance." in page.text
    assert 'class="conclusion critical"' in page.source and "Next" in page.text
    assert "Gini falls from 0.5" in page.text and "The score has a large shift" in page.text
    assert f"{DEBT}: Its risk runs against training on the holdout." in page.text


def test_run_with_a_holdout_of_one_class_claims_no_validation(run_report, loans):
    page = run_report(loans(2) | {"y": [0] * 3_000})
    assert "is not validated" in page.text and page.row("Gini")[0] == "–"


def test_figures_stand_beside_their_intervals_and_baselines(evaluate, read):
    y, p = ["stays"] * 110 + ["leaves"] * 11, ["stays"] * 100 + ["leaves"] * 10 + ["stays"] * 10 + ["leaves"]
    page = page_of(evaluate({"y": y, "p": p}, "leaves"))
    assert 'no better than chance and worse than always answering "stays"' in page.text
    assert page.row("Accuracy")[:3] == ["83.5%", "75.8% to 89.0%", "90.9%"]
    assert page.row("Recall") == ["9.1%", "1.6% to 37.7%", "9.1%", "chance"]
    assert list(page.charts) == ["Confusion matrix"] and "100 (90.9%)" in page.charts["Confusion matrix"]


def test_a_constant_score_at_the_event_rate_equals_every_baseline(evaluate, read):
    page = page_of(evaluate({"y": [0, 0, 0, 1] * 5, "s": [0.25] * 20}))
    for title in ("AUC", "Gini", "KS", "Average precision", "Log loss", "Brier score"):
        value, _, baseline, _ = page.row(title)
        assert value == baseline


def test_points_have_no_calibration(evaluate, read):
    metrics = evaluate(
        {"y": [0, 0, 1, 0, 1], "s": [640, 620, 610, 600, 580], "w": [1.5] * 5}, higher_is_safer=True
    )
    page = page_of(metrics)
    assert "ROC" in page.charts and "Calibration" not in page.charts
    assert "A higher score is safer." in page.text and "allow for sampling weights" in page.text


def test_undefined_figures_give_their_reasons(evaluate, read):
    metrics = evaluate({"y": [0] * 4, "p": [0] * 4, "s": [0.1, 0.2, 0.3, 0.4], "g": ["a", "a", "b", None]}, 1)
    page = page_of(metrics)
    assert page.row("AUC")[0] == "–" and metrics.to_dict()["undefined"]["auc"] in page.text
    assert re.search(f"Undefined under [^:]*Gini[^:]*: {metrics.to_dict()['undefined']['gini']}", page.text)
    assert page.row("g is null")[0] == "1" and "ROC" not in page.charts


def test_many_classes_get_a_small_heat_map_and_their_commonest_mistakes(evaluate, read):
    labels = [f"class {number}" for number in range(300)]
    page = page_of(evaluate({"y": labels + labels[:1] * 3, "p": labels + labels[5:6] * 3}))
    assert ["class 0", "class 5", "3", "75.0%"] in page.rows
    assert "Only 30 of the 300 rows are labelled." in page.text and len(page.source) < 500_000


def test_monitor_names_the_feature_that_moved_and_when(pages):
    page = pages["monitor"]
    assert f"A limit is broken. 1 of 3 features has shifted: {DEBT}." in page.text
    assert f"Shares by bin of {DEBT}" in page.charts and "Shares by bin of age" not in page.charts
    _, _, _, _, peak, period, *_ = next(row for row in page.rows if row[0] == DEBT and len(row) > 6)
    assert period == "3" and peak in page.charts["PSI by feature and period"]
    assert {"Gini and KS by period", "Event rate by period"} <= set(page.charts)


def test_monitor_without_periods_labels_or_a_card(model, loans, read):
    new = {name: values for name, values in loans(2).items() if name != "y"}
    page = page_of(ws.monitor(pa.table(new), model))
    assert "No feature has a PSI of 0.1 or more" in page.text and "No limits are set." in page.text
    assert "performance is not measured" in page.text and "Gini" not in page.text


def test_chance_shifts_among_many_small_periods_are_not_the_conclusion(model, loans, read):
    found = ws.monitor(pa.table(loans(2) | {"day": np.arange(3_000) % 60}), model, period="day")
    in_periods = [one for period in found["periods"].values() for one in period["features"].values()]
    assert any(one["band"] != "stable" and one["beyond_sampling"] for one in in_periods)
    assert "No feature has a PSI of 0.1 or more" in page_of(found).text


def test_monitor_warns_of_reversed_risk_and_of_bins_emptied_or_new(model, loans, read):
    new = loans(2)
    changed = {DEBT: -new[DEBT], REGION: np.where(new[REGION] == "東京都", "大阪府", new[REGION])}
    page = page_of(ws.monitor(pa.table(new | changed), model))
    assert f"{DEBT}: Its risk runs against training overall." in page.text
    assert "Empty now, but not in training: 東京都. Empty in training, but not now: other." in page.text
