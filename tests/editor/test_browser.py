"""The editor on a page of its own, in headless Chromium."""

import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import woe_spark as ws
from tests.editor.screen import Screen, figures_of
from tests.editor.user import AWKWARD_LEVELS, AWKWARD_NAME, User, saved_sections, serving


@pytest.fixture
def screen(browser):
    yield (screen := Screen(browser))
    screen.tab.close()
    assert not screen.complaints
    assert all(url.startswith("http://127.0.0.1:") for url in screen.requests)


@pytest.fixture
def opened(screen, server):
    return screen.open(server.address)


def test_a_run_on_hmeq_gives_the_bins_that_were_on_screen(screen, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hmeq = pd.read_csv(data / "hmeq.csv")
    ws.run(hmeq, "BAD", output={"report": False}).save("out")
    with serving("out") as server:
        before = screen.open(server.address).choose("CLAGE").cuts
        screen.drag_cut(1, -30)
        dragged = screen.cuts
        screen.press("ArrowLeft")
        cuts = screen.cuts
        assert cuts[1] < dragged[1] < before[1] and cuts[2:] == before[2:]

        screen.choose("JOB").drag_level("Mgr", 1)
        screen.editor.get_by_role("button", name="Self").press("ArrowDown")
        groups = screen.settled().groups[:-2]
        assert groups == [{"Office"}, {"Mgr", "ProfExe"}, {"Other", "Sales"}, {"Self"}]

        screen.press("/")
        screen.enter("yoj")
        screen.press("Escape", "s")
        screen.enter("0")

        screen.tab.reload()
        assert screen.settled().text(".unsaved") == ["3 features unsaved"]
        shown = {name: screen.choose(name).figures for name in hmeq.columns.drop("BAD")}
        screen.press("Control+s", "Enter")
        [command] = screen.text("dialog pre")

    program, job, *files = shlex.split(command)[:4]
    assert (program, job) == ("woe-spark", "run")
    model = ws.run(hmeq, "BAD", **saved_sections(*files)).model
    assert {name: figures_of(model, name) for name in shown} == shown
    assert model.bins("CLAGE").upper.tolist()[: len(cuts)] == cuts
    assert model.bins("JOB").bin.tolist()[:4] == [" | ".join(sorted(group)) for group in groups]
    assert model.bins("YOJ").query("kind == 'special'").bin.tolist() == ["0"]


def test_on_the_bank_table_the_saved_card_scores_as_the_screen_said(screen, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = data / "bank-full.csv"
    result = ws.run(path, "y", event="yes", output={"report": False})
    result.save("out")
    with serving("out") as server:
        start = screen.open(server.address).gini
        assert start == round(result.metrics["holdout"]["gini"], 4)
        screen.editor.locator("[data-filter=leak]").click()
        assert screen.text("li .name") == ["duration"]
        dropped = screen.choose("duration").click("Drop").gini
        assert dropped < start - 0.2 and screen.text(".standing") == ["Not on the card: dropped by hand"]
        screen.editor.locator("[data-filter='on card']").click()
        screen.choose("balance").drag_cut(1, 40)
        moved = screen.gini
        assert moved != dropped
        cuts = screen.cuts
        points = screen.text("td.points")
        screen.press("Control+s", "Enter")

    _, holdout = ws.split(path, target="y")
    scored = ws.load("out/edited/card/scorecard.json").score(holdout, points=True)
    assert round(2 * roc_auc_score(scored.y == "yes", scored.probability) - 1, 4) == moved
    rows = np.searchsorted(cuts, scored.balance, "right")
    assert scored.balance_points.tolist() == [
        float(points[row].replace("\N{MINUS SIGN}", "-")) for row in rows
    ]
    assert "duration_points" not in scored


def test_a_second_press_never_replaces_the_opened_folder(opened, out):
    opened.press("Control+s")
    opened.editor.get_by_label("Folder").fill("out")
    opened.press("Enter", "Enter", "Enter")
    opened.editor.get_by_role("button", name="Save", exact=True).dblclick()
    assert "scorecard deleted" in opened.settled().text("[role=alert]")[0]
    assert (out / "scorecard.json").exists()
    assert opened.click("Replace").text("dialog[open] h2") == ["Saved to out"]


def test_merge_removes_the_cut_that_was_beside_it_and_only_that(opened):
    opened.choose("age").press("a")
    opened.enter("60")
    opened.editor.get_by_label("Upper cut of bin 1").fill("65")
    opened.click("Merge bin 2 with the next")
    assert opened.cuts == [60, 65]
    opened.editor.get_by_label("Merge bin 1 with the next").hover()
    for clicks in (1, 2):
        opened.tab.mouse.down(click_count=clicks)
        opened.tab.mouse.up(click_count=clicks)
        opened.settled()
    assert opened.cuts == [65]


def test_a_note_outlives_a_failed_request(opened, out):
    opened.choose("debt").press("n")
    opened.tab.keyboard.type("as in the policy")
    opened.tab.route("**/*", lambda route: route.abort())
    opened.press("Escape")
    assert "does not answer" in opened.text(".status.error span")[0]
    assert opened.editor.get_by_label("Note").input_value() == "as in the policy"
    opened.tab.unroute("**/*")
    opened.complaints.clear()
    opened.press("Control+s", "Enter")
    assert User.at(out).do("show", "debt")["note"] == "as in the policy"


def test_levels_are_ordered_by_keyboard_and_special_values_declared_in_all(opened):
    opened.choose("job").click("Order…")
    opened.editor.locator(".order li").first.focus()
    opened.press("ArrowDown", "ArrowDown")
    assert opened.click("Set the order").text(".level") == list("bcade")
    opened.editor.get_by_label("Special values").fill("-9, -8")
    opened.click("In all").editor.locator("[data-filter=edited]").click()
    assert sorted(opened.text("li .name")) == ["age", "job"]


def test_long_names_are_shown_whole_on_a_small_laptop(screen, table, tmp_path):
    names = [f"bureau_number_of_accounts_opened_in_last_{months}_months_all_lenders" for months in (12, 24)]
    rows = table[["age", "debt", "bad"]].set_axis([*names, "bad"], axis=1)[:1_000]
    ws.run(rows, "bad", output={"report": False}).save(tmp_path)
    screen.tab.set_viewport_size({"width": 1024, "height": 680})
    with serving(tmp_path) as server:
        shown = screen.open(server.address).editor.locator("li .name")
        assert shown.evaluate_all("all => all.map(one => one.scrollWidth <= one.clientWidth)") == [True, True]


def test_cuts_are_edited_undone_and_reset_by_keyboard(opened):
    start = opened.choose("age").figures
    opened.press("a")
    opened.enter("60")
    opened.press("Escape", "c", "Enter")
    opened.enter("25")
    assert opened.cuts == [25, 50, 60]
    opened.press("Escape", "c", "Tab", "Delete")
    assert opened.cuts == [25, 60]
    opened.press("Control+z", "Control+z", "Control+Shift+z")
    assert opened.cuts == [25, 50, 60]

    opened.editor.get_by_label("WOE of missing").focus()
    opened.press("Control+a")
    opened.enter("much")
    assert opened.text(".status.error span") == ["'much' is not a number. Write a WOE like -0.25."]
    opened.press("Control+a")
    opened.enter("-0.25")
    assert opened.figures[-1][-1] == -0.25
    opened.editor.get_by_role("button", name="Reset").press("Enter")
    assert opened.settled().figures == start


def test_the_next_feature_is_shown_from_its_top_with_what_was_refused(opened):
    opened.choose("age").editor.get_by_label("WOE of missing").fill("0,5")
    opened.editor.locator(".feature").evaluate("panel => panel.scrollTop = 50")
    assert "age: '0,5' is not a number" in opened.choose("debt").text(".status.error span")[0]
    assert opened.editor.locator(".feature").evaluate("panel => panel.scrollTop") == 0
    assert not opened.choose("job").text(".status.error span")


def test_a_reload_keeps_a_note_that_is_still_being_typed(opened):
    opened.choose("debt").press("n")
    opened.tab.keyboard.type("as in the policy")
    opened.tab.reload()
    assert opened.settled().choose("debt").editor.get_by_label("Note").input_value() == "as in the policy"


def test_names_and_levels_stay_text(opened):
    opened.choose(AWKWARD_NAME).drag_level(AWKWARD_LEVELS[0], 1)
    opened.editor.get_by_role("button", name='a\\"b').press("ArrowDown")
    assert opened.settled().text(":focus") == ['a\\"b']
    assert AWKWARD_LEVELS[0] in opened.groups[0] | opened.groups[1]
    assert opened.text(".heading h2") == [AWKWARD_NAME]
    assert sorted(opened.text(".level")) == sorted(AWKWARD_LEVELS)
    assert not opened.editor.locator("img, i").count()


@pytest.mark.parametrize("width", [1366, 1024])
def test_nothing_needs_scrolling_sideways_on_a_laptop(opened, width):
    opened.tab.set_viewport_size({"width": width, "height": 680})
    opened.choose("debt")
    parts = opened.tab.locator("body, .feature, .scroll, input.cell")
    assert not any(parts.evaluate_all("all => all.map(one => one.scrollWidth > one.clientWidth)"))
