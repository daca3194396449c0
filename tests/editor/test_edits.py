import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import woe_spark as ws
from tests.editor.user import AWKWARD_LEVELS, AWKWARD_NAME, User, table_of
from woe_spark.api.editing import edit_session
from woe_spark.api.model import Model, fit_in
from woe_spark.editor.origin import Origin

AGES = ["(-inf, 30)", "[30, 50)", "[50, inf)", "missing"]


@pytest.fixture(autouse=True)
def in_a_new_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def editing(model):
    return User(edit_session(Origin.of(fit_in(model)), tempfile.mkdtemp(dir=".")))


def counted(rows, feature, cuts):
    """Rows, events and WOE by range and then for missing values, from pandas alone."""
    bins = pd.cut(rows[feature], [-np.inf, *cuts, np.inf], right=False)
    sums = rows.groupby(bins, observed=True, dropna=False).bad.agg(["size", "sum"])
    good, bad = sums["size"] - sums["sum"], sums["sum"]
    return sums["size"].tolist(), bad.tolist(), np.log(good / good.sum() / (bad / bad.sum())).tolist()


def test_the_list_has_every_feature_strongest_first(user, result):
    expected = result.model.features()
    assert [one["name"] for one in user.opening["features"]] == expected.feature.tolist()
    assert [one["iv"] for one in user.opening["features"]] == expected.iv.tolist()
    assert not any(one["edited"] for one in user.opening["features"])


def test_a_typed_cut_gives_the_figures_of_the_rows_on_both_sides(user, samples):
    start = user.do("show", "age")["iv"]
    view = user.do("type_cut", index=1, text="41")
    sides = (view["bins"], [row["holdout"] for row in view["bins"]])
    for rows, shown in zip(samples, sides, strict=True):
        count, events, woe = counted(rows, "age", [30, 41])
        assert [row["count"] for row in shown] == count and [row["events"] for row in shown] == events
        assert [row["woe"] for row in shown] == pytest.approx(woe)
    assert view["edited"] and view["start_iv"] == start != view["iv"] and view["holdout_exact"]
    assert sum(bar["count"] for bar in view["bars"]) == samples[0].age.count()


def test_a_cut_through_a_cell_moves_to_where_the_counts_are_exact_and_says_so(user, samples):
    train = samples[0]
    cells = user.session.fit.counts.features[1].histogram
    mixed = cells[cells.low < cells.high]
    typed = float(mixed.low[9] + mixed.high[9]) / 2
    view = user.do("type_cut", "debt", text=str(typed))
    cuts = [float(cut["text"]) for cut in view["cuts"]]
    assert typed not in cuts and "not exact" in user.reply["notice"]
    assert [row["count"] for row in view["bins"][:-1]] == counted(train, "debt", cuts)[0]


def test_holdout_counts_that_may_be_inexact_are_bounded():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(30_000), "x": rng.normal(size=30_000)})
    rows["bad"] = (rng.logistic(size=30_000) < rows.x).astype(int)
    split = {"keys": ["id"], "holdout_share": 0.9}
    user, holdout = editing(ws.run(rows, "bad", split=split).model), ws.split(rows, **split)[1]
    for cut in ("0.12345", "-0.54321", "1.010101"):
        view = user.do("type_cut", "x", text=cut)
    true = counted(holdout, "x", [float(cut["text"]) for cut in view["cuts"]])[0]
    shown = [row["holdout"] for row in view["bins"][:-1]]
    errors = [abs(row["count"] - count) for row, count in zip(shown, true, strict=True)]
    assert any(errors) and not view["holdout_exact"]
    assert all(error <= row["uncertain_rows"] for error, row in zip(errors, shown, strict=True))


def test_cuts_are_added_stepped_and_removed(user):
    user.do("type_cut", "age", text="40")
    user.do("step_cut", index=0, step=1, fine=True, scale="value")
    user.do("merge_next", index=2)
    assert user.labels("age") == ["(-inf, 31)", "[31, 40)", "[40, inf)", "missing"]
    assert "2024-02-29" in [cut["text"] for cut in user.do("type_cut", "opened", text="2024-02-29")["cuts"]]


def test_a_dragged_cut_stops_at_its_neighbour_and_a_preview_changes_nothing(user):
    far = {"index": 0, "at": 500, "reach": 0.1, "scale": "value"}
    shown = user.send({"do": "place_cut", "feature": "age", "arguments": far, "preview": True})
    assert [cut["text"] for cut in shown["feature"]["cuts"]] == ["49", "50"]
    assert user.labels("age") == AGES and not user.reply["can_undo"]


def test_levels_move_between_groups(user, samples):
    user.do("move_levels", "job", levels=["b", "d"], to=1)
    user.do("move_levels", levels=["c"], to="new")
    user.do("move_levels", levels=["e"], to="other")
    size = samples[0].job.value_counts()
    counts = [size.a, size.b + size.d, size.c, samples[0].job.isna().sum(), size.e]
    assert [row[1] for row in user.table("job")] == counts


def test_a_special_value_leaves_its_range_and_can_return(user, samples):
    special = user.do("declare_special", "age", values=["-9"])["bins"][3]
    assert (special["kind"], special["count"]) == ("special", (samples[0].age == -9).sum())
    assert not user.do("undeclare_special", label=special["own_label"])["edited"]


def test_missing_values_follow_the_bin_that_they_joined(user, samples):
    user.do("merge_into", "age", label="missing", into=2)
    last = user.do("type_cut", text="22")["bins"][-1]
    assert last["guests"] == ["missing"] and last["count"] == (~(samples[0].age < 50)).sum()
    assert user.do("merge_into", label="missing", into=None)["bins"][-1]["label"] == "missing"


def test_a_new_search_is_that_of_rebin(user, result):
    user.do("declare_special", "age", values=["-9"])
    user.do("search", trend="descending", min_bins=4, max_bins=4)
    rules = {"special": [-9], "trend": "descending", "min_bins": 4, "max_bins": 4}
    assert user.table("age") == table_of(ws.rebin(result.model, overrides={"age": rules}), "age")


def test_a_new_search_keeps_the_limits_of_the_fit(table):
    user = editing(ws.fit(table, "bad", include=["debt"], binning={"min_bin_share": 0.3}))
    view = user.do("search", "debt", trend="none", min_bins=1, max_bins=20)
    assert min(row["share"] for row in view["bins"][:-1]) >= 0.3


def test_a_level_made_special_leaves_the_order_that_a_search_follows(table):
    user = editing(ws.fit(table, "bad", include=["job"], overrides={"job": {"order": list("abcde")}}))
    user.do("declare_special", "job", values=["c"])
    user.do("search", trend="none", min_bins=4, max_bins=4)
    assert user.labels("job") == ["a", "b", "d", "e", "c", "missing", "other"]


def test_broken_trends_and_bins_of_few_rows_are_warned_of(user):
    assert not {"trend", "thin"} & set(user.do("show", "debt")["flags"])
    user.do("type_cut", text="3001")
    view = user.do("type_cut", text="3010")
    assert {"trend", "thin"} <= set(view["flags"])
    assert any(text.startswith("Thin") and "[3001, 3010)" in text for text in view["warnings"])
    assert any("does not rise steadily" in text for text in view["warnings"])
    assert "Small, with under 5%" in " ".join(user.do("type_cut", "age", text="31")["warnings"])


def test_a_range_that_a_special_value_empties_is_warned_of(user):
    user.do("type_cut", "age", text="0")
    shown = user.do("declare_special", values=["-9"])
    assert "empty" in shown["flags"]
    assert (
        "Empty, with no rows to give it a WOE: '(-inf, 0)'. Merge it with a neighbour." in shown["warnings"]
    )


def test_several_special_values_are_declared_at_once_for_one_feature_or_all(table):
    rows = table[["age", "job", "bad"]].assign(
        months=np.where(table.id % 9, table.id % 40, -8), flat=table.id % 5
    )
    user = editing(ws.fit(rows, "bad", binning={"special": []}))
    user.do("declare_special", "job", values=["a, b"])
    assert {"a", "b"} <= {row["label"] for row in user.reply["feature"]["bins"] if row["kind"] == "special"}
    user.do("declare_special_in_all", text="-9,-8")
    special = {name: one.get("special") for name, one in Model(user.session.fit).overrides().items()}
    assert special == {"age": [-9], "job": ["a", "b"], "months": [-8], "flat": None}
    user.do("undo")
    assert [one["name"] for one in user.reply["features"] if one["edited"]] == ["job"]


def test_levels_are_put_in_order_and_grouped_as_rebin_would(user, result, out):
    order = list("edcba")
    assert user.do("set_order", "job", levels=order)["order"] == order
    assert user.table("job") == table_of(ws.rebin(result.model, overrides={"job": {"order": order}}), "job")
    assert user.do("merge_next", index=0)["bins"][0]["label"].startswith("e | d")
    user.do("save", folder="out/edited")
    assert User.at(out).do("show", "job")["order"] == order


def test_a_level_that_passes_through_a_group_leaves_its_hand_set_woe(user):
    user.do("set_woe", "job", label="c", text="0.25")
    user.do("move_levels", levels=["a"], to=1)
    assert "set aside" in user.reply["notice"]
    user.do("move_levels", levels=["a"], to=2)
    assert {label: woe for label, _, _, woe in user.table("job")}["c"] == 0.25


def test_finding_a_level_does_not_blank_the_feature_that_undo_shows(user):
    user.do("merge_next", "job", index=0)
    reply = user.send({"do": "undo", "feature": AWKWARD_NAME, "find": "Brien"})
    assert sorted(bar["label"] for bar in reply["feature"]["bars"]) == list("abcde")


def test_undo_redo_and_reset(user):
    user.do("type_cut", "age", text="40")
    user.do("merge_next", "job", index=0)
    assert [user.do("undo")["name"] for _ in range(2)] == ["job", "age"]
    assert user.labels("age") == AGES and not user.reply["can_undo"] and not user.reply["unsaved"]
    assert len(user.do("redo")["cuts"]) == 3
    assert not user.do("reset")["edited"] and not user.reply["can_redo"]
    assert len(user.do("undo")["cuts"]) == 3


@pytest.mark.parametrize(
    ("action", "feature", "arguments", "message"),
    [
        ("type_cut", "age", {"text": "forty"}, "is not a number"),
        ("type_cut", "age", {"text": "inf"}, "is not a number"),
        ("type_cut", "age", {"text": "30"}, "already"),
        ("type_cut", "job", {"text": "1"}, "no such cut"),
        ("type_cut", "opened", {"text": "soon"}, "2025-01-31"),
        ("merge_next", "age", {"index": 2}, "no next one"),
        ("merge_next", "age", {"index": -1}, "index"),
        ("move_levels", "job", {"levels": ["z"], "to": 0}, "no level 'z'"),
        ("search", "age", {"trend": "auto", "min_bins": 5, "max_bins": 2}, "smaller number first"),
        ("search", "age", {"trend": "auto", "min_bins": 1, "max_bins": 99}, "between 1 and 64 bins"),
        ("search", "age", {"trend": "auto", "min_bins": 1, "max_bins": "2.5"}, "that value for max bins"),
        ("set_woe", "age", {"label": "missing", "text": "25"}, "between -20 and 20"),
        ("write_note", "age", {"text": "x" * 10_001}, "Shorten it"),
        ("remove_cut", "age", {"text": "31"}, "no cut at 31"),
        ("declare_special", "age", {"values": ["1,000"]}, "is not a number"),
        ("set_order", "age", {"levels": ["30"]}, "text feature"),
        ("step_cut", "job", {"scale": "value", "index": 0, "step": 1}, "no such cut"),
        ("show", "agee", {}, "no feature 'agee'"),
        ("delete", "age", {}, "cannot be edited by 'delete'"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(user, result, action, feature, arguments, message):
    assert message in user.attempt(action, feature, **arguments)["error"]
    assert Model(user.session.fit) == result.model


def test_an_edit_from_a_window_that_is_behind_is_refused(user):
    user.do("type_cut", "age", text="20")
    reply = user.send({"do": "merge_next", "arguments": {"index": 0}, "revision": 0})
    assert "another window" in reply["error"] and len(reply["feature"]["cuts"]) == 3


def test_a_card_has_no_counts_to_edit(result):
    with pytest.raises(ws.SettingsError, match="Edit the model that it was built on"):
        editing(result.card.model)


def test_stored_levels_are_listed_but_not_edited(tmp_path):
    rows = pd.DataFrame({"shop": [f"s{i // 2}" for i in range(20_100)], "bad": [0, 1, 1] * 6_700})
    user = editing(ws.fit(rows, "bad", overrides={"shop": {"method": "levels"}}))
    assert "10,050 levels" in user.opening["feature"]["fixed"]
    assert "cannot be edited" in user.attempt("merge_next", "shop", index=0)["error"]
    user.do("save", folder=str(tmp_path / "edited"))
    assert User.at(tmp_path / "edited").opening["features"] == user.opening["features"]


def _edits(feature, **actions):
    return st.one_of(
        st.tuples(st.just(action), st.just(feature), st.fixed_dictionaries(arguments))
        for action, arguments in actions.items()
    )


_INDEX, _SCALE = st.integers(0, 4), st.sampled_from(["value", "rank"])
_ANYWHERE = {
    "merge_next": {"index": _INDEX},
    "merge_into": {"label": st.sampled_from(["missing", "-9", "O'Brien"]), "into": st.none() | _INDEX},
    "search": {"trend": st.sampled_from(["auto", "peak"]), "min_bins": st.just(1), "max_bins": _INDEX},
    "undo": {},
}
_OF_RANGES = {
    "place_cut": {
        "scale": _SCALE,
        "at": st.floats(-2, 60),
        "reach": st.just(0.2),
        "index": st.none() | _INDEX,
    },
    "step_cut": {"scale": _SCALE, "index": _INDEX, "step": st.sampled_from([-1, 1]), "fine": st.booleans()},
    "declare_special": {"values": st.sampled_from([["-9"], ["40"], ["2023-05-01"]])},
}
_LEVELS = st.lists(st.sampled_from(AWKWARD_LEVELS), min_size=1, max_size=2)
_OF_LEVELS = {
    "move_levels": {"levels": _LEVELS, "to": _INDEX | st.sampled_from(["new", "other"])},
    "declare_special": {"values": _LEVELS},
}
_SEQUENCES = st.one_of(
    st.lists(_edits(name, **_ANYWHERE, **own), min_size=4, max_size=10)
    for name, own in [
        ("age", _OF_RANGES),
        ("debt", _OF_RANGES),
        ("opened", _OF_RANGES),
        (AWKWARD_NAME, _OF_LEVELS),
    ]
)


@pytest.fixture(
    scope="module", params=[{}, {"closed": "right", "flip_sign": True, "merge_missing": "nearest"}]
)
def binning_and_model(request, table):
    return request.param, ws.fit(table, "bad", exclude=["id"], binning=request.param)


@settings(max_examples=25)
@given(_SEQUENCES)
def test_whatever_is_on_screen_is_what_a_scan_with_its_settings_gives(table, binning_and_model, edits):
    binning, model = binning_and_model
    user, name = editing(model), edits[0][1]
    for action, feature, arguments in edits:
        user.attempt(action, feature, **arguments)
    overrides = {name: user.session.fit.settings.overrides[name]}
    scanned = ws.fit(table, "bad", include=[name], binning=binning, overrides=overrides)
    assert user.table(name) == table_of(scanned, name)
