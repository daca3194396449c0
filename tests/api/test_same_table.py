"""A table gives one answer, however its values happen to be held."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import woe_spark as ws
from woe_spark.errors import DataError, SettingsError
from woe_spark.scans.samples import row_hashes

ROWS = 1_500


@pytest.fixture(scope="module")
def clean():
    rng = np.random.default_rng(3)
    used = rng.uniform(0, 100, ROWS).round(2)
    grade = rng.integers(0, 4, ROWS)
    risk = 1 / (1 + np.exp(3 - used / 35 - grade / 2))
    return pd.DataFrame(
        {
            "used": np.where(rng.random(ROWS) < 0.02, np.nan, used),
            "grade": np.array(["low", "fair", "good", "top"])[grade],
            "bad": (rng.random(ROWS) < risk).astype(int),
        }
    )


@pytest.fixture(scope="module")
def raw(clean):
    spelled = [" " if np.isnan(value) else f"{value:.2f}%" for value in clean.used]
    return clean.assign(used=spelled, grade=clean.grade.str.encode("utf-8"))


@pytest.fixture(scope="module")
def card(clean):
    return ws.run(clean, "bad").card


def in_pandas(table):
    return table.toPandas() if hasattr(table, "toPandas") else table


def kind_of(table, name, **settings):
    """What the fit took the column for."""
    label = ws.fit(table, "bad", include=[name], **settings).bins(name).bin[0]
    return "ranges" if label.startswith("(-inf") else "levels"


@pytest.mark.portable
def test_spelled_numbers_and_bytes_give_the_card_of_the_clean_table(engine, clean, raw):
    expected = ws.run(clean.reset_index(), "bad", split={"keys": "index"})
    table = engine(raw.reset_index())
    found = ws.run(table, "bad", split={"keys": "index"})
    assert found.metrics["holdout"]["gini"] == pytest.approx(expected.metrics["holdout"]["gini"])
    scored = in_pandas(found.card.score(table))
    assert scored.score.tolist() == expected.card.score(clean).score.tolist()
    assert scored.used.tolist() == raw.used.tolist()


def test_parsing_moves_no_row_of_a_split(engine, clean, raw):
    table = raw.assign(day=pd.date_range("2020-01-01", periods=ROWS).strftime("%d %b %Y"))
    hashes = row_hashes([pa.array(table.day), pa.array(table.used)]).view(np.int64)
    held_out = table[hashes % 1_000_000 < 300_000]
    assert in_pandas(ws.split(engine(table), target="bad")[1]).day.tolist() == held_out.day.tolist()
    for exclude in ([], ["day"]):
        counted = ws.run(engine(table), "bad", exclude=exclude).metrics["holdout"]["rows"]
        assert counted["used"] == len(held_out)


def test_parquet_gives_the_model_of_its_csv(spark, raw, clean, tmp_path):
    raw = raw.assign(grade=clean.grade, since=[f"Jan-{1990 + k % 30}" for k in range(ROWS)])
    raw.to_parquet(tmp_path / "t.parquet")
    raw.to_csv(tmp_path / "t.csv", index=False)
    from_parquet = ws.fit(tmp_path / "t.parquet", "bad", include=["used", "grade", "since"])
    from_csv = ws.fit(tmp_path / "t.csv", "bad", include=["used", "grade", "since"])
    assert from_parquet.bins().equals(from_csv.bins())


def test_out_of_fold_encodes_spelled_numbers(engine, clean, raw):
    found = in_pandas(ws.out_of_fold(engine(raw.reset_index()), "bad", folds=2, keys="index"))
    expected = ws.out_of_fold(clean.reset_index(), "bad", folds=2, keys="index")
    assert found.used_woe.tolist() == pytest.approx(expected.used_woe.tolist())


def test_telcos_total_charges_are_numbers(data):
    table = pd.read_csv(data / "telco_churn.csv")
    model = ws.fit(table, "Churn", event="Yes", include=["TotalCharges"])
    assert model.features().iv[0] == pytest.approx(0.38, abs=0.01)


@pytest.mark.parametrize("gap", ["", " ", "N/A"])
def test_numbers_mixed_with_blanks_are_numbers(clean, gap):
    mixed = clean.assign(used=clean.used.astype(object).where(clean.used.notna(), gap))
    model = ws.fit(mixed, "bad")
    assert model.bins().equals(ws.fit(clean, "bad").bins())
    assert model.transform(mixed).used_woe.equals(model.transform(clean).used_woe)


@pytest.mark.parametrize(
    "values, expected",
    [
        (["1", "2", "3"], "levels"),
        (["1", "2", "3", "4+"], "levels"),
        (["1.1", "1.10", "2.1"], "levels"),
        ([f"{k:03}" for k in range(50)], "levels"),
        ([str(10**17 + k) for k in range(50)], "levels"),
        (["10%", "20%", "30%"], "ranges"),
        ([str(k) for k in range(50)], "ranges"),
        ([f"{k + 1},500" for k in range(50)], "ranges"),
    ],
)
def test_codes_stay_text(clean, values, expected):
    assert kind_of(clean.assign(x=np.resize(values, ROWS)), "x") == expected


def test_a_stray_word_far_down_is_refused_with_remedies_that_work(clean, raw):
    table = raw.assign(used=[*raw.used[:-1], "unknown"])
    with pytest.raises(DataError, match="'unknown' stand among its numbers"):
        ws.fit(table, "bad")
    assert kind_of(table, "used", binning={"special": ["unknown"]}) == "ranges"
    assert kind_of(table, "used", input={"null_values": ["unknown"]}) == "ranges"
    assert kind_of(table, "used", input={"types": {"used": "text"}}) == "levels"
    assert kind_of(table, "used", overrides={"used": {"method": "levels"}}) == "levels"
    with pytest.raises(SettingsError, match="Cast it"):
        ws.fit(clean, "bad", input={"types": {"used": "text"}})


def test_a_column_that_cannot_be_read_gets_a_finding(clean):
    table = clean.assign(photo=[b"\xff\xd8"] * ROWS, tags=[[1]] * ROWS)
    warnings = " ".join(ws.run(table, "bad").metrics["warnings"])
    assert "'photo'" in warnings
    assert "'tags'" in warnings


@pytest.mark.parametrize("nothing", [np.nan, None, pd.NaT])
def test_an_empty_column_suits_any_feature(engine, clean, card, nothing):
    dead = clean.assign(grade=nothing)
    table = engine(dead)
    assert ws.monitor(table, card)["features"]["grade"]["band"] == "large"
    assert ws.verify(engine(card.score(dead)), card)["mismatches"] == 0
    counts = ws.refresh(table, card).bins("grade").set_index("bin")["count"]
    assert counts["missing"] == ROWS
    assert "used" in ws.fit_scorecard(table, card.model, selection={}).model.features().feature.tolist()


@pytest.mark.portable
def test_only_an_empty_column_may_be_of_another_type(engine, clean, card):
    assert ws.monitor(engine(clean.assign(grade=np.nan)), card)["features"]["grade"]["band"] == "large"
    with pytest.raises(DataError, match="'grade' is number, but was fitted as text"):
        ws.monitor(engine(clean.assign(grade=[np.nan] * (ROWS - 1) + [1.0])), card)


@pytest.mark.portable
def test_times_given_as_text_may_not_bring_a_zone(engine, clean):
    times = pd.Series(pd.date_range("2024-01-01", periods=ROWS, freq="h")).astype(str)
    model = ws.fit(clean.assign(at=times), "bad", include=["at"])
    assert len(in_pandas(model.transform(engine(clean.assign(at=times))))) == ROWS
    zoned = engine(clean.assign(at=times + "+09:00"))
    for job in (model.transform, lambda table: ws.monitor(table, model)):
        with pytest.raises(DataError, match="had no zone in training"):
            job(zoned)


def test_times_given_as_text_may_not_lose_their_zone(clean, monkeypatch):
    times = pd.Series(pd.date_range("2024-01-01", periods=ROWS, freq="h")).astype(str)
    model = ws.fit(clean.assign(at=times + "+09:00"), "bad", include=["at"])
    monkeypatch.setattr("woe_spark.engines.local.local_zone", lambda _: "Asia/Tokyo")
    assert len(model.transform(clean.assign(at=times + "Z"))) == ROWS
    with pytest.raises(DataError, match="had a zone in training"):
        model.transform(clean.assign(at=times))


def test_views_are_split_like_plain_text(clean):
    plain = pa.Table.from_pandas(clean.assign(tags=[["a"]] * ROWS))
    viewed = {"grade": pa.string_view(), "tags": pa.list_(pa.string_view())}
    views = pa.table(
        {name: pa.array(plain[name].to_pylist(), viewed.get(name)) for name in plain.schema.names}
    )
    held_out = ws.split(views, target="bad")[1]
    assert held_out.schema == views.schema
    assert held_out.to_pylist() == ws.split(plain, target="bad")[1].to_pylist()
    assert ws.out_of_fold(views, "bad")["grade_woe"] == ws.out_of_fold(plain, "bad")["grade_woe"]


def test_128_bit_integers_are_read(clean):
    narrow = pl.from_pandas(clean).with_columns(whole=pl.col("used").cast(pl.Int64))
    wide = narrow.with_columns(
        pl.col("whole").cast(pl.Int128), key=pl.Series([2**100] * ROWS, dtype=pl.Int128)
    )
    wide = wide.with_columns(keys=pl.concat_list("key"))
    assert ws.fit(wide, "bad", exclude=["key", "keys"]).bins().equals(ws.fit(narrow, "bad").bins())


@pytest.mark.parametrize(
    "values, expected",
    [
        (pd.period_range("2020-11", periods=3, freq="M"), ["2020-11", "2020-12", "2021-01"]),
        (pd.period_range("2020Q4", periods=2, freq="Q"), ["2020-Q4", "2021-Q1"]),
        (pd.Index(["Jan-2020", "Feb-2020", "Apr-2020"]), ["2020-01", "2020-02", "2020-04"]),
        (pd.Categorical(["spring", "autumn"], ["spring", "autumn"], ordered=True), ["spring", "autumn"]),
    ],
)
def test_periods_come_in_their_order(clean, card, values, expected):
    table = clean.assign(when=values.take(np.arange(ROWS) % len(values)))
    periods = ws.monitor(table, card, period="when")["periods"]
    assert [one if isinstance(one, str) else one["period"] for one in periods] == expected


def test_an_ordered_categorical_keeps_its_order(clean):
    order = ["top", "low", "good", "fair"]
    expected = ws.fit(clean, "bad", overrides={"grade": {"order": order}}).bins("grade")
    in_polars = pl.from_pandas(clean).with_columns(pl.col("grade").cast(pl.Enum(order)))
    for table in (clean.assign(grade=pd.Categorical(clean.grade, order, ordered=True)), in_polars):
        model = ws.fit(table, "bad")
        assert model.bins("grade").equals(expected)
        assert ws.rebin(model).bins("grade").equals(expected)


@pytest.mark.parametrize(
    "condition, named",
    [
        ("status IN ('declined', 'refered')", "'refered'"),
        ("status = 'declined' OR status = 'refered'", "'refered'"),
        ("code IN (1, 22)", "'22'"),
    ],
)
def test_a_mistyped_value_in_the_rejects_filter_is_refused(clean, condition, named):
    code = np.resize([0, 0, 0, 0, 1, 2], ROWS)
    table = clean.assign(code=code, status=np.array(["approved", "declined", "referred"])[code])
    with pytest.raises(DataError, match=f"names {named}, which no row has"):
        ws.run(table, "bad", rejects={"filter": condition})
