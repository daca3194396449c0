"""The card in the editor, held to what `run` builds."""

import pickle
import shlex
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from tests.editor.user import User, loans
from woe_spark.api.editing import edit_session
from woe_spark.api.model import fit_in
from woe_spark.cli import main
from woe_spark.editor.origin import Origin
from woe_spark.settings import Settings

QUIET = {"split": {"keys": ["id"]}, "output": {"report": False}}


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """A table with a feature of noise, also in the working directory as loans.parquet."""
    monkeypatch.chdir(tmp_path)
    rows = loans(4_000)[["id", "age", "debt", "job", "bad"]]
    rows["noise"] = np.random.default_rng(1).integers(0, 3, len(rows))
    rows.to_parquet("loans.parquet")
    return rows


def opened(**sections):
    ws.run("loans.parquet", "bad", **(QUIET | sections)).save("out")
    return User.at("out")


def points_of(card):
    return {
        name: dict(zip(bins.bin, bins.points, strict=True)) for name, bins in card.points().groupby("feature")
    }


@pytest.mark.parametrize("method", ["woe", "joint"])
def test_the_saved_card_is_that_on_screen_and_that_of_the_command(rows, tmp_path, monkeypatch, method):
    result = ws.run("loans.parquet", "bad", scorecard={"method": method, "base_score": 500}, **QUIET)
    result.save("out")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    user = User.at("../out")
    start = user.card
    assert start["points"] == points_of(result.card) and start["dropped"].keys() == result.card.dropped.keys()
    assert start["gini"] == pytest.approx(
        {name: result.metrics[name]["gini"] for name in ("train", "holdout")}
    )

    user.do("choose", "debt", choice="drop")
    user.do("type_cut", "noise", text="1")
    user.do("choose", choice="keep")
    user.do("type_cut", "age", text="33")
    user.do("merge_next", "job", index=0)
    shown = user.card
    assert (shown["left"], shown["entered"], shown["start_gini"]) == (["debt"], ["noise"], start["gini"])
    saved = user.attempt("save", folder="../out/edited")["saved"]
    assert saved["warning"] is None and saved["card"]["gini"] == pytest.approx(shown["gini"]["holdout"])

    file = tmp_path / "out/edited/card/scorecard.json"
    assert points_of(ws.load(file)) == shown["points"]
    by_editor = file.read_bytes()
    file.unlink()
    with pytest.raises(SystemExit, match="0"):
        main([*shlex.split(saved["command"])[1:], "--set", "output.report=false"])
    assert file.read_bytes() == by_editor
    assert User.at("../out").card == shown


def test_an_edit_is_answered_while_a_refit_runs_and_the_last_one_wins(rows, monkeypatch):
    user = opened()
    start = user.card
    released = threading.Event()
    refit = user.session.card._refit
    monkeypatch.setattr(user.session.card, "_refit", lambda settings: released.wait(60) and refit(settings))
    user.do("choose", "debt", choice="drop")
    user.do("choose", "age", choice="drop")
    assert user.send({"do": "card"})["card"] == start | {"busy": True}
    released.set()
    assert user.card["left"] == ["age", "debt"]


def test_edits_that_leave_no_card_say_so_and_their_bins_are_still_saved(rows):
    user = opened()
    for name in ("age", "debt", "job"):
        user.do("choose", name, choice="drop")
    assert "dropped every feature" in user.card["error"]
    assert "No card was saved" in user.attempt("save", folder="out/edited")["saved"]["warning"]
    user.do("undo")
    assert list(user.card["points"]) == ["job"]


def test_a_card_that_the_user_built_in_the_saved_folder_is_not_replaced_unasked(rows):
    user = opened()
    user.do("save", folder="out/edited")
    ws.run(rows, "bad", scorecard={"base_score": 1}, **QUIET).save("out/edited/card")
    assert "did not save" in user.attempt("save", folder="out/edited")["question"]


def test_a_result_lends_its_table_to_the_editor_but_not_to_a_pickle(rows):
    pytest.importorskip("anywidget")
    rows["weight"] = 1 + rows.id % 3
    rows[3_000:].to_parquet("later.parquet")
    result = ws.run(
        rows[:3_000], "bad", weight="weight", exclude=["id"], split={"input": {"path": "later.parquet"}}
    )
    editor = result.edit()
    user = User(editor._session)
    assert user.card["gini"]["holdout"] == pytest.approx(result.metrics["holdout"]["gini"])
    user.do("choose", "debt", choice="drop")
    assert points_of(editor.card) == user.card["points"] != points_of(result.card)
    assert "out of reach" in User(pickle.loads(pickle.dumps(result)).edit()._session).card["absence"]


def test_derived_and_history_features_and_an_outcome_are_rebuilt_from_another_directory(rows, monkeypatch):
    rows.drop(columns="bad").assign(month=12).to_parquet("loans.parquet")
    late = pd.DataFrame({"id": rows.id, "month": 10, "dpd": 30 * rows.bad * (rows.id % 2) + rows.id % 40})
    pd.concat([late, late.assign(month=14, dpd=90 * rows.bad)]).to_parquet("bills.parquet")
    bills = {"path": "bills.parquet", "keys": ["id"], "time": "month", "as_of": "month"}
    result = ws.run(
        "loans.parquet",
        derive={"burden": "debt / age"},
        history={"bills": bills | {"features": {"worst": "max(dpd)"}}},
        outcome={"history": "bills", "window": 3, "event": "max(dpd) >= 90", "until": 20},
        **QUIET,
    )
    result.save("out")
    monkeypatch.chdir("out")
    user = User.at(".")
    assert user.card["points"] == points_of(result.card)
    user.do("type_cut", "burden", text="100")
    user.do("choose", choice="keep")
    assert user.attempt("save", folder="edited")["saved"]["warning"] is None
    assert points_of(ws.load("edited/card/scorecard.json")) == user.card["points"]
    assert {"burden", "worst_all"} <= user.card["points"].keys()


def test_a_ratio_that_the_run_found_is_edited_like_any_feature(rows):
    rng = np.random.default_rng(0)
    rows["income"] = rng.lognormal(8, 1, len(rows))
    is_balanced = np.abs(np.log(rows.debt / rows.income)) < 0.4
    rows.assign(bad=(rng.logistic(size=len(rows)) < 4 * is_balanced - 2).astype(int)).to_parquet(
        "loans.parquet"
    )
    user = opened(include=["debt", "income"], scorecard={"ratios": 1})
    [ratio] = user.card["points"].keys() - {"debt", "income"}
    assert user.card["points"] == points_of(ws.load("out/scorecard.json"))
    user.do("merge_next", ratio, index=0)
    user.do("save", folder="out/edited")
    assert points_of(ws.load("out/edited/card/scorecard.json")) == user.card["points"]


def test_rows_on_spark_give_the_card_of_the_run(spark, tmp_path):
    pytest.importorskip("anywidget")
    result = ws.run(spark.createDataFrame(loans(2_000)[["id", "age", "opened", "bad"]]), "bad", **QUIET)
    assert User(result.edit(tmp_path)._session).card["points"] == points_of(result.card)


def test_a_large_table_is_sampled_but_the_saved_card_is_of_all_its_rows(rows, monkeypatch):
    monkeypatch.setattr("woe_spark.api.editing.MAX_ROWS", 2_000)
    user = opened()
    whole = ws.load("out/scorecard.json")
    saved = user.attempt("save", folder="out/edited")["saved"]
    assert user.card["share"] == 0.5
    assert 0 < abs(user.card["gini"]["holdout"] - saved["card"]["gini"]) < 0.1
    assert points_of(ws.load("out/edited/card/scorecard.json")) == points_of(whole) != user.card["points"]


def test_an_input_that_has_changed_or_gone_gives_no_card_but_the_bins_are_edited(rows, tmp_path):
    opened().do("save", folder="out/edited")
    for changed, message in [(rows[1:], "rows have changed"), (rows.assign(age=rows.age + 9), "'age'")]:
        changed.to_parquet("loans.parquet")
        assert message in User.at("out").card["absence"]
    (tmp_path / "loans.parquet").unlink()
    user = User.at("out")
    assert "loans.parquet" in user.card["absence"]
    user.do("type_cut", "age", text="33")
    saved = user.attempt("save", folder="out/edited")["saved"]
    assert "card" not in saved and "in that folder is older" in saved["warning"]


@pytest.mark.parametrize(
    ("name", "sections"),
    [
        ("[rejects]", {"rejects": {"filter": "age < 20"}}),
        ("[segments]", {"segments": {"by": "job"}}),
        ("split.folds", {"split": {"folds": 3}}),
    ],
)
def test_what_cannot_be_refitted_is_named(result, tmp_path, name, sections):
    settings = Settings.parse({"input": {"path": "loans.parquet"}, **sections})
    user = User(edit_session(Origin.of(replace(fit_in(result.model), settings=settings)), tmp_path))
    assert name in user.card["absence"] and user.do("type_cut", "age", text="40")["edited"]


def test_a_thin_bin_shows_the_woe_that_the_card_has(rows):
    rows.loc[rows.index[rows.bad == 0][:12], "debt"] = np.nan
    result = ws.run(rows, "bad", **QUIET)
    result.save("out")
    bins = User.at("out").do("show", "debt")["bins"]
    assert [row["card_woe"] for row in bins] == result.card.model.bins("debt").woe.tolist()
    assert bins[-1]["woe"] > bins[-1]["card_woe"] == 0


@pytest.mark.parametrize(("method", "is_small"), [("woe", True), ("joint", False)])
def test_only_a_woe_card_has_a_limit_on_a_bins_share(rows, method, is_small):
    ws.run(rows, "bad", include=["age"], scorecard={"method": method}, **QUIET).save("out")
    assert ("small" in User.at("out").do("type_cut", "age", text="68")["flags"]) == is_small
