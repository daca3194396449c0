import datetime as dt
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from woe_spark.cli import main
from woe_spark.editor.origin import Origin

BINNING = {"flip_sign": True, "max_bins": 3, "special": {"refused": [3, 4], "zero": 0}}
OVERRIDES = {
    "age": {"cuts": [30, 50, math.inf], "special": [44], "woe": {"[30, 50)": 0.25}},
    "job": {"groups": [["a", "b"], ["c"]]},
    "day": {"cuts": [dt.date(2024, 3, 1)]},
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(18, 80, 2000), "debts": rng.integers(0, 30, 2000)})
    table["job"] = rng.choice(list("abc"), 2000)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 200, 2000), "D")
    return table.assign(y=(rng.random(2000) < table.debts / 40) * 1)


@pytest.fixture(scope="module")
def counts(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("fit") / "counts.parquet"
    ws.fit(table, "y", binning=BINNING, overrides=OVERRIDES).save_counts(path)
    return path


@pytest.mark.parametrize(
    ("name", "given", "kept"),
    [
        ("debts", {"cuts": [10]}, {}),
        ("age", {"shrinkage": 5}, OVERRIDES["age"]),
        ("age", {"woe": {}}, OVERRIDES["age"]),
        ("age", {"cuts": [40]}, {"special": [44]}),
        ("age", {"max_bins": 2}, {"special": [44]}),
        ("job", {"order": ["c", "b", "a"]}, {}),
    ],
)
def test_one_override_changes_nothing_else(table, counts, name, given, kept):
    expected = ws.fit(table, "y", binning=BINNING, overrides=OVERRIDES | {name: kept | given})
    assert ws.rebin(counts, overrides={name: given}) == expected


def test_a_key_of_binning_is_replaced_alone_and_lasts(table, counts):
    expected = ws.fit(table, "y", binning=BINNING | {"flip_sign": False}, overrides=OVERRIDES)
    assert ws.rebin(ws.rebin(counts, binning={"flip_sign": False})) == expected


def test_the_choice_of_features_lasts_until_it_is_replaced(counts):
    narrow = ws.rebin(ws.rebin(counts, exclude="d*"))
    assert set(narrow.features().feature) == {"age", "job"}
    assert ws.rebin(narrow, exclude=[]) == ws.rebin(counts)
    assert ws.rebin(narrow, include="debts").features().feature.tolist() == ["debts"]


def test_counts_with_opposed_settings_need_to_be_told(table):
    halves = [ws.fit(table[i::2], "y", binning={"special": [i]}) for i in (0, 1)]
    with pytest.raises(ws.SettingsError, match=r"different binning\.special"):
        ws.rebin(halves)
    assert ws.rebin(halves, binning={"special": [1]}) == ws.fit(table, "y", binning={"special": [1]})


def test_the_command_carries_them_to_its_model_report_and_editor(counts, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["rebin", "--counts", str(counts), "--max-bins", "2", "--output", str(tmp_path)])
    assert ws.load(tmp_path / "model.json") == ws.rebin(counts, binning={"max_bins": 2})
    assert "overrides.age.cuts" in (tmp_path / "report.html").read_text()
    assert Origin.read(tmp_path).overrides["age"]["special"] == [44]


def test_counts_that_stored_no_special_values_say_so(caplog):
    ws.rebin(Path(__file__).parents[1] / "storage" / "format_2" / "counts.parquet")
    assert "lack the special values of 'use'" in caplog.text


def test_an_ordered_categorical_keeps_its_order_in_the_counts(table, tmp_path):
    order = ["none", "low", "fair", "high", "dire"]
    graded = table.assign(debts=pd.cut(table.debts, 5, labels=order))
    ws.fit(graded, "y").save_counts(tmp_path / "counts.parquet")
    model = ws.rebin(tmp_path / "counts.parquet")
    assert " | ".join(model.bins("debts").query("kind == 'levels'").bin) == " | ".join(order)
    assert model.features().set_index("feature").trend["debts"] == "ascending"
