import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import woe_spark as ws
from tests.editor.conftest import OVERRIDES
from tests.editor.user import AWKWARD_NAME, User, saved_sections, table_of
from woe_spark.api.model import fit_in
from woe_spark.editor.origin import Origin
from woe_spark.editor.session import EditSession
from woe_spark.settings import Settings


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_a_run_on_hmeq_with_the_saved_files_gives_the_bins_that_were_on_screen(data, tmp_path):
    hmeq = pd.read_csv(data / "hmeq.csv")
    ws.run(hmeq, "BAD", output={"report": False}).save(tmp_path / "out")
    user = User.at(tmp_path / "out")
    user.do("type_cut", "LOAN", index=0, text="7500")
    user.do("move_levels", "JOB", levels=["Self", "Office"], to="new")
    user.do("declare_special", "YOJ", values=["0"])
    user.do("save", folder=str(edited := tmp_path / "out" / "edited"))

    again = ws.run(hmeq, "BAD", **saved_sections(edited / "settings.toml", edited / "overrides.toml"))
    on_model = ws.run(hmeq, "BAD", bins=edited / "model.json")
    for name in hmeq.columns.drop("BAD"):
        assert user.table(name) == table_of(again.model, name) == table_of(on_model.model, name)
    assert user.labels("LOAN")[0] == "(-inf, 7500)" and "0" in user.labels("YOJ")


def test_saving_shows_the_next_command_and_leaves_the_opened_folder_alone(user, out):
    before = contents(out)
    user.do("move_levels", AWKWARD_NAME, levels=["O'Brien", 'a\\"b'], to="new")
    user.do("save", folder=user.opening["folder"])
    assert user.reply["saved"]["command"] == (
        f"woe-spark run {out}/edited/settings.toml {out}/edited/overrides.toml "
        f"--input TABLE --output {out}/edited/card"
    )
    assert contents(out) == before and not user.reply["unsaved"]
    assert table_of(ws.load("out/edited/model.json"), AWKWARD_NAME) == user.table(AWKWARD_NAME)


@pytest.mark.parametrize("reopened", ["out", "out/edited"])
def test_reopening_continues_from_the_saved_edits(user, reopened):
    user.do("search", "debt", trend="ascending", min_bins=1, max_bins=3)
    edited = user.do("type_cut", "age", text="40")
    user.do("save", folder="out/edited")
    later = User.at(reopened)
    assert later.do("show", "age") == edited and later.do("show", "debt") == user.do("show", "debt")
    assert len(later.do("reset", "age")["cuts"]) == 2 and later.reply["unsaved"] == 1


def test_reopening_holds_the_bins_to_the_trend_of_the_last_search(table, tmp_path):
    cuts = {"debt": {"cuts": []}}
    ws.run(table, "bad", split={"keys": ["id"]}, overrides=cuts, output={"report": False}).save(tmp_path)
    user = User.at(tmp_path)
    user.do("search", "debt", trend="auto", min_bins=1, max_bins=4)
    user.do("type_cut", text="3001")
    edited = user.do("type_cut", text="3010")
    user.do("save", folder=user.opening["folder"])
    assert "does not rise steadily" in edited["warnings"][0]
    assert User.at(tmp_path).do("show", "debt") == edited


def test_the_saved_bins_leave_out_the_defaults(user, out):
    user.do("save", folder="out/edited")
    saved = (out / "edited" / "overrides.toml").read_text()
    assert saved == (out / "overrides.toml").read_text() and "closed" not in saved


def test_a_secret_is_not_saved_and_the_user_is_told_to_fill_it_in(result, tmp_path):
    settings = Settings.parse(
        {"input": {"format": "jdbc", "table": "t", "options": {"password": "swordfish"}}}
    )
    user = User(
        EditSession(Origin.of(replace(fit_in(result.model), settings=settings)), tmp_path, False, None)
    )
    user.do("save", folder=str(tmp_path))
    assert not any(b"swordfish" in content for content in contents(tmp_path).values())
    assert "fill in the options that settings.toml has as (hidden)" in user.reply["saved"]["advice"]


def test_the_opened_folder_is_replaced_only_when_the_user_agrees(user, out):
    before = contents(out)
    user.do("type_cut", "age", text="40")
    user.do("save", folder="out/edited/..")
    assert "scorecard deleted" in user.reply["question"] and contents(out) == before
    user.do("save", folder="out", confirmed=True)
    assert not (out / "scorecard.json").exists() and User.at(out).table("age") == user.table("age")


def test_edits_of_an_earlier_fit_are_neither_continued_nor_replaced_unasked(user, table):
    user.do("type_cut", "age", text="40")
    user.do("save", folder="out/edited")
    ws.run(table[:4_000], "bad", split={"keys": ["id"]}, output={"report": False}).save("out")
    later = User.at("out")
    assert "out/edited holds edits of another fit" in later.opening["notice"]
    assert not later.do("show", "age")["edited"]
    assert "holds an earlier output" in later.attempt("save", folder="out/edited")["question"]


@pytest.mark.parametrize("folder", ["elsewhere", "out/../elsewhere", "out2", "out/link/inner"])
def test_only_the_given_folders_are_written(out, tmp_path, folder):
    (tmp_path / "linked").mkdir()
    (out / "link").symlink_to(tmp_path / "linked")
    user, before = User.at(out, "mine"), sorted(tmp_path.rglob("*"))
    assert "may only save in out or mine" in user.opening["about"]["confinement"]
    assert "may only save in out or mine" in user.attempt("save", folder=folder, confirmed=True)["error"]
    assert sorted(tmp_path.rglob("*")) == before
    assert user.attempt("save", folder="mine")["saved"]["folder"] == "mine"


def test_a_failed_save_keeps_the_edits_and_the_users_files(user, out):
    (out / "notes").mkdir()
    (out / "notes" / "overrides.toml").write_text("mine")
    user.do("type_cut", "age", text="40")
    assert "did not write" in user.attempt("save", folder="out/notes", confirmed=True)["error"]
    assert user.reply["unsaved"] == 1 and contents(out / "notes") == {"overrides.toml": b"mine"}


def test_the_saved_file_undoes_what_the_fits_own_file_had_set(table, tmp_path):
    (base := tmp_path / "base.toml").write_text(
        '[split]\nkeys = ["id"]\n[output]\nreport = false\n'
        '[binning]\nspecial = { refused = [-9] }\nmerge_missing = "nearest"\n'
        "[overrides.debt]\nkeep_cuts = [1000]\n"
    )
    ws.run(table, "bad", **saved_sections(base)).save(tmp_path / "out")
    user = User.at(tmp_path / "out")
    user.do("undeclare_special", "age", label="refused")
    user.do("merge_into", label="missing", into=None)
    user.do("merge_next", "debt", index=0)
    user.do("save", folder=str(edited := tmp_path / "out" / "edited"))
    for first in (base, edited / "settings.toml"):
        again = ws.run(table, "bad", **saved_sections(first, edited / "overrides.toml")).model
        assert all(user.table(name) == table_of(again, name) for name in ("age", "debt", "job"))


@pytest.mark.parametrize("name", ["settings.toml", "overrides.toml"])
@pytest.mark.parametrize("reopens", [False, True])
def test_changes_made_by_hand_are_replaced_only_on_request_and_a_copy_is_kept(user, out, name, reopens):
    user.do("save", folder="out/edited")
    file = out / "edited" / name
    file.write_text(mine := file.read_text() + "# checked with the credit team\n")
    if reopens:
        user = User.at(out)
        assert f"by hand to {name}" in user.opening["notice"]
    user.do("type_cut", "age", text="40")
    assert f"by hand to {name}" in user.attempt("save", folder="out/edited")["question"]
    assert file.read_text() == mine
    user.do("save", folder="out/edited", confirmed=True)
    assert "saved" in user.attempt("save", folder="out/edited")
    assert [copy.read_text() for copy in file.parent.glob("replaced-*")] == [mine]


def test_a_second_editors_saved_work_is_not_replaced_unasked(user, out):
    user.do("save", folder="out/edited")
    second = User.at(out)
    second.do("type_cut", "age", text="40")
    second.do("save", folder="out/edited")
    theirs = contents(out / "edited")
    user.do("merge_next", "job", index=0)
    assert "Another editor" in user.attempt("save", folder="out/edited")["question"]
    assert contents(out / "edited") == theirs


@pytest.mark.portable
def test_the_unsaved_edits_of_two_editors_return_until_they_are_undone(user, out):
    second = User.at(out)
    user.do("type_cut", "opened", text="2024-02-29")
    user.do("set_woe", "job", label="c", text="0.25")
    user.do("choose", choice="drop")
    second.do("write_note", "debt", text="as in the policy")
    later = User.at(out)
    assert "unsaved edits" in later.opening["notice"] and later.opening["choices"] == {"job": "drop"}
    assert [later.table(name) for name in ("opened", "job")] == [user.table("opened"), user.table("job")]
    assert later.do("show", "debt")["note"] == "as in the policy"
    later.do("undo")
    assert not User.at(out).opening["unsaved"]


@pytest.mark.parametrize(("version", "returns"), [(1, True), (2, False)])
def test_frozen_unsaved_edits_return_and_those_of_a_later_release_are_left(tmp_path, version, returns):
    frozen = Path(__file__).parents[1] / "storage" / "format_3"
    for name in ("model.json", "counts.parquet"):
        shutil.copy(frozen / name, tmp_path)
    edits = json.loads((frozen / "unsaved_edits.json").read_text()) | {"format_version": version}
    file = tmp_path / "_editor" / "unsaved-1.json"
    file.parent.mkdir()
    file.write_text(json.dumps(edits))
    user = User.at(tmp_path)
    assert ("[35, 40)" in user.labels("age")) == returns
    assert (user.do("show", "term")["note"] == "as in the policy") == returns
    user.do("type_cut", "age", text="55")
    assert file.exists() != returns


def test_unsaved_edits_are_not_laid_over_another_fit_and_end_with_saving(user, out, table):
    user.do("type_cut", "age", text="40")
    user.do("save", folder="out/edited")
    assert not list(out.rglob("unsaved*"))
    user.do("type_cut", "age", text="45")
    ws.run(table[:2_000], "bad", include=["age"], output={"report": False}).save("out")
    assert not User.at(out).opening["unsaved"]


@pytest.mark.parametrize(("first", "then"), [("out", "out/edited"), ("out/edited", "out")])
def test_unsaved_edits_return_whichever_of_the_two_folders_is_opened(user, first, then):
    user.do("save", folder="out/edited")
    edited = User.at(first).do("type_cut", "age", text="40")
    assert User.at(then).do("show", "age") == edited


def test_a_saved_folder_keeps_its_edits_when_it_is_opened_with_another_output(user):
    edited = user.do("type_cut", "age", text="40")
    user.do("save", folder="out/edited")
    assert User.at("out/edited", "mine").do("show", "age") == edited


def test_edits_open_from_a_record_without_choices_or_digests(user, out):
    edited = user.do("type_cut", "age", text="40")
    user.do("save", folder="out/edited")
    record = json.loads((file := out / "edited" / "_run.json").read_text())
    file.write_text(json.dumps(record | {"arguments": {"edited": record["arguments"]["edited"]}}))
    assert User.at(out).do("show", "age") == edited


def test_the_selection_of_a_later_run_holds_beside_the_saved_choices(user, table):
    user.do("choose", "job", choice="drop")
    user.do("save", folder="out/edited")
    sections = {"split": {"keys": ["id"]}, "overrides": OVERRIDES, "output": {"report": False}}
    ws.run(table, "bad", selection={"drop": ["debt"]}, **sections).save("out")
    assert User.at("out").opening["choices"] == {"debt": "drop", "job": "drop"}


def test_the_user_is_told_when_unsaved_edits_cannot_be_kept(out):
    (out / "_editor").write_text("in the way")
    user = User.at(out)
    assert user.do("type_cut", "age", text="40")["edited"]
    assert "will be lost" in user.reply["recovery_error"]


@pytest.mark.parametrize(("output", "folder"), [(None, "out/second try"), ("mine", "mine")])
def test_edits_saved_under_another_name_are_found_on_reopening(out, output, folder):
    user = User.at(out, output)
    user.do("type_cut", "age", text="40")
    user.do("save", folder=folder)
    later = User.at(out)
    assert later.table("age") == user.table("age") and later.opening["folder"] == folder
    assert "saved" in later.attempt("save", folder=folder)


def test_an_output_that_cannot_be_saved_to_is_refused_before_any_work(out, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine.txt").write_text("mine")
    with pytest.raises(ws.SettingsError, match="did not write"):
        User.at(out, "notes")


def test_counts_that_are_absent_or_of_other_rows_are_refused(out):
    shutil.move(out / "counts.parquet", out / "moved.parquet")
    with pytest.raises(ws.DataError, match=r"no counts\.parquet"):
        User.at(out)
    shutil.copy(out / "holdout_counts.parquet", out / "counts.parquet")
    with pytest.raises(ws.DataError, match="not of one fit"):
        User.at(out)


def test_a_widget_holds_the_edited_model(result, out):
    pytest.importorskip("anywidget")
    for model in (result.model, ws.load(out / "model.json")):
        editor = model.edit()
        view = User(editor._session).do("type_cut", "age", text="40")
        assert editor.model.overrides()["age"]["cuts"] == [30, 40, 50] and view["holdout_iv"]
        assert User(editor.model.edit("again")._session).do("show", "age")["bins"] == view["bins"]
        assert model == result.model


def test_features_are_read_one_by_one_across_row_groups(out, result):
    pq.write_table(pq.read_table(out / "counts.parquet"), out / "counts.parquet", row_group_size=500)
    user = User.at(out)
    for name in result.model.features().feature:
        assert user.table(name) == table_of(result.model, name)


def test_a_feature_whose_counts_are_damaged_is_refused_when_it_is_chosen(out):
    rows = pq.read_table(out / "counts.parquet")
    pq.write_table(rows.slice(1), out / "counts.parquet")
    user = User.at(out)
    reply = user.attempt("show", rows["feature"][0].as_py())
    assert "counts.parquet is damaged" in reply["error"]
    assert reply["feature"] == user.opening["feature"]
