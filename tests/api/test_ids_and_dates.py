import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import woe_spark as ws
from tests.editor.user import User, saved_sections

QUIET = {"output": {"report": False}}


def people(rows, seed=0):
    """Risk rises with time, so that the id and the date would both earn a place."""
    rng = np.random.default_rng(seed)
    serial = np.arange(rows)
    table = pd.DataFrame({"serial": 7_310_000 + serial, "debts": rng.integers(0, 10, rows)})
    table["contact"] = [f"person{i // 3}@example.org" for i in serial]
    table["opened"] = pd.Timestamp("2022-01-01") + pd.to_timedelta(serial * 700 // rows, "D")
    return table.assign(y=(rng.random(rows) < table.debts / 20 + serial / rows / 2) * 1)


@pytest.fixture(scope="module")
def table():
    return people(2000)


def on_card(card):
    return set(card.points().feature)


def test_no_file_of_a_run_or_of_the_editor_holds_an_id(table, tmp_path):
    result = ws.run(table, "y")
    result.save(tmp_path)
    User.at(tmp_path).do("save", folder=str(tmp_path / "edited"))
    assert {"serial", "contact"} <= result.model.skipped.keys()
    files = list(tmp_path.rglob("*counts.parquet"))
    assert len(files) == 4
    for file in files:
        assert set(pq.read_table(file)["feature"].to_pylist()) == {"debts", "opened"}
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert b"@example.org" not in file.read_bytes()


RNG = np.random.default_rng(0)
IDS = [
    ("x", [f"p{i}@example.org" for i in range(6)]),
    ("x", [f"{i // 4:08x}-0000-4000-8000-000000000000" for i in range(200)]),
    ("customer_id", [f"C{i}" for i in range(6)]),
    ("customerID", [f"C{i // 4}" for i in range(200)]),
    ("id", [1093, 17, 52_001, 388, 9120, 64]),
    ("account_no", np.repeat(RNG.integers(1, 10**7, 200), 12)),
    ("x", RNG.integers(10**9, 10**10, 200)),
    ("x", RNG.permutation(5000)[:1000]),
    ("x", RNG.permutation(40_000)[:28_000]),
    ("x", [*range(3000), *range(20)]),
    ("x", np.repeat(np.arange(300) * 7919 + 4 * 10**15, 3)),
    ("x", [*[0] * 100, *range(7_700_900_001, 7_700_990_001, 451)]),
    *(("x", 100_000 + np.random.default_rng(1).permutation(3 * rows)[:rows]) for rows in (7000, 70_000)),
    ("x", np.arange(1, 21_000, 3)),
]
FEATURES = [
    ("x", RNG.lognormal(11, 1, 200).round()),
    ("x", RNG.integers(20_000, 40_000, 100)),
    ("x", RNG.integers(20_000, 40_000, 15_000)),
    ("x", RNG.integers(10**6, 10**6 + 90_000, 60_000)),
    ("annual_income", 20_000 + RNG.permutation(500)),
    ("revenue", RNG.integers(10**8, 10**9, 200)),
    ("paid", RNG.integers(0, 10**6, 200)),
    ("DAYS_ID_PUBLISH", -RNG.permutation(7000)[:60]),
    ("branch_id", RNG.integers(0, 150, 2000)),
    ("loan_number", RNG.integers(1, 9, 200)),
    ("postcode", RNG.integers(0, 900, 2000).astype(str).astype(object) + "A"),
    *(("x", 100_000 + RNG.integers(0, 3 * rows, rows)) for rows in (7000, 70_000)),
    ("x", RNG.lognormal(12, 1, 7000).round()),
]


@pytest.mark.parametrize(
    ("name", "values", "is_id"), [(*one, True) for one in IDS] + [(*one, False) for one in FEATURES]
)
def test_ids_are_told_from_amounts_counts_and_codes(name, values, is_id):
    turns = np.arange(len(values))
    table = pd.DataFrame({name: values, "other": turns % 3, "y": turns % 2})
    assert (name in ws.fit(table, "y", binning={"method": "quantile"}).skipped) == is_id


@pytest.mark.parametrize("name", ["serial", "opened"])
def test_an_id_or_a_date_is_on_the_card_only_when_named(table, name):
    rows = table[[name, "debts", "y"]]
    assert on_card(ws.run(rows, "y", **QUIET).card) == {"debts"}
    for naming in (
        {"include": [name, "debts"]},
        {"selection": {"keep": [name]}},
        {"overrides": {name: {"max_bins": 3}}},
    ):
        result = ws.run(rows, "y", **naming, **QUIET)
        assert on_card(result.card) == {name, "debts"}
        assert name in on_card(ws.run(rows, "y", bins=result.card, **QUIET).card)
        assert name in set(ws.rebin(result.model).features().feature)


@pytest.mark.parametrize("spelling", ["%Y-%m", "%b-%Y", "%Y%m%d", "%Y%m", "%Y"])
def test_a_date_in_text_or_digits_is_left_off_too(table, spelling):
    dates = table.opened.dt.strftime(spelling)
    rows = table[["debts", "y"]].assign(issue_date=dates if "-" in spelling else dates.astype(int))
    assert "calendar date" in ws.run(rows, "y", **QUIET).model.skipped["issue_date"]


def test_a_date_does_not_come_back_by_way_of_the_outputs(table, tmp_path):
    result = ws.run(table, "y", **QUIET)
    result.save(tmp_path)
    assert ws.rebin(tmp_path / "counts.parquet") == result.model
    assert on_card(ws.run(table, "y", **saved_sections(tmp_path / "overrides.toml"), **QUIET).card) == {
        "debts"
    }
    model = ws.fit(table, "y")
    assert "opened" in set(model.features().feature)
    assert on_card(ws.run(table, "y", bins=model, **QUIET).card) == {"debts"}
    assert on_card(ws.fit_scorecard(table, model, selection={})) == {"debts"}


def test_counts_without_the_values_of_an_id_name_it(table, caplog):
    first = ws.fit(table[:1000], "y")
    rest = [ws.fit(table[1000:1990], "y"), ws.fit(table[1990:].assign(y=[0, 1] * 5), "y")]
    assert set(ws.rebin([first, *rest]).skipped) == {"serial", "contact"}
    assert "no values of 'serial', 'contact'" in caplog.text
    with pytest.raises(ws.DataError, match="'contact' was taken for an id in the counts"):
        ws.rebin(first, include=["contact"])
    with pytest.raises(ws.DataError, match="'contact' was taken for an id in some of the counts"):
        ws.rebin([first, ws.fit(table[1000:].assign(contact=["post", "phone"] * 500), "y")])


@pytest.mark.parametrize("name", ["opened", "x"])
def test_a_day_in_digits_is_a_date_under_any_name_but_a_large_amount_is_not(table, name):
    rows = table[["debts", "y"]].assign(**{name: table.opened.dt.strftime("%Y%m%d").astype(int)})
    assert on_card(ws.run(rows, "y", **QUIET).card) == {"debts"}
    rows[name] = np.where(table.index < 1000, 15_000_000, 25_000_000)
    assert "x" in on_card(ws.run(rows.rename(columns={name: "x"}), "y", **QUIET).card)


@pytest.mark.parametrize("include", [None, ["opened", "debts"]])
def test_a_model_remembers_whether_its_date_was_asked_for(table, tmp_path, include):
    rows = table[["opened", "debts", "y"]]
    model = ws.fit(rows, "y", include=include)
    model.save(tmp_path / "model.json")
    model.save_counts(tmp_path / "counts.parquet")
    User.at(tmp_path).do("save", folder=str(tmp_path / "edited"))
    loaded = ws.load(tmp_path / "model.json")
    redrawn = ws.fit(rows, "y", overrides=model.overrides())
    cards = [ws.fit_scorecard(rows, one) for one in (model, loaded, ws.refresh(rows, loaded), redrawn)]
    cards.append(ws.run(rows, "y", bins=loaded, **QUIET).card)
    cards.append(ws.run(rows, "y", **saved_sections(tmp_path / "edited/overrides.toml"), **QUIET).card)
    assert [on_card(card) for card in cards] == [set(include or ["debts"])] * 6
    kept = ws.run(rows, "y", overrides=model.overrides(), selection={"keep": ["opened"]}, **QUIET)
    assert "opened" in on_card(kept.card)


@pytest.fixture(scope="module")
def coded(table):
    """A code with three rows for each customer, under a name that tells nothing, and two common values."""
    codes = np.array([f"K{i // 3:05}" for i in table.index], object)
    codes[1600:] = ["walk-in", "staff"] * 200
    return table[["debts", "y"]].assign(v7=codes)


def stored_levels(file):
    return set(pq.read_table(file).to_pandas().query("feature == 'v7'").level.dropna())


def test_a_repeated_code_is_in_no_counts_and_its_column_is_binned_as_before(coded, tmp_path):
    result = ws.run(coded, "y", **QUIET)
    result.save(tmp_path / "run")
    ws.run(coded, "y", bins=result.model, **QUIET).save(tmp_path / "again")
    ws.count(coded, "y").save(tmp_path / "counts.parquet")
    ws.refresh(coded[:1600], result.model).save_counts(tmp_path / "refreshed_counts.parquet")
    files = list(tmp_path.rglob("*counts.parquet"))
    assert [stored_levels(file) for file in files] == [{"walk-in", "staff"}] * 6
    assert ws.fit(coded, "y").bins().equals(ws.fit(coded, "y", include=["debts", "v7"]).bins())
    assert ws.rebin(tmp_path / "run/counts.parquet") == result.model


def test_what_needs_the_withheld_levels_names_their_column(coded, caplog):
    model = ws.fit(coded, "y")
    for rules in ({"min_level_count": 2}, {"method": "levels"}, {"groups": [["K00001"], ["staff"]]}):
        with pytest.raises(ws.DataError, match=r"'v7'.*Run fit with these settings"):
            ws.rebin(model, overrides={"v7": rules})
        assert "K00001" in "".join(ws.fit(coded, "y", overrides={"v7": rules}).bins("v7").bin)
    halves = [coded[::2], coded[1::2]]
    with pytest.raises(ws.DataError, match="withhold the rare levels of 'v7'"):
        ws.rebin([ws.count(half, "y") for half in halves])
    assert "v7" in ws.rebin([ws.count(half[:800], "y") for half in halves]).skipped
    assert "'v7'" in caplog.text
    named = [ws.count(half, "y", include=["debts", "v7"]) for half in halves]
    assert ws.rebin(named) == model


@pytest.mark.parametrize(("name", "word"), [("loan_id", "A{}"), ("phone", "withheld")])
def test_words_among_the_digits_of_an_id_do_not_stop_the_fit(table, name, word):
    values = [str(7_700_000 + 37 * i) if i % 40 else word.format(i) for i in table.index]
    assert "an id" in ws.fit(table.assign(**{name: values}), "y").skipped[name]
    with pytest.raises(ws.DataError, match="stand among its numbers"):
        ws.fit(table.assign(income=values), "y")


def test_a_date_that_was_asked_for_late_stays_on_the_next_card(table):
    rows = table[["opened", "debts", "y"]]
    card = ws.run(rows, "y", bins=ws.fit(rows, "y"), include=["opened", "debts"], **QUIET).card
    assert "opened" in on_card(ws.fit_scorecard(rows, ws.refresh(rows, card)))


def test_a_refreshed_card_keeps_its_scale_through_a_rebin(table):
    card = ws.run(table, "y", scorecard={"base_score": 900}, **QUIET).card
    model = ws.refresh(table, card)
    scores = [ws.fit_scorecard(table, one).score(table).score for one in (model, ws.rebin(model))]
    assert scores[0].min() > 700
    assert scores[0].equals(scores[1])
