import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from tests.editor.user import User, saved_sections

ROWS = 6000
RNG = np.random.default_rng(0)
SCORES = RNG.integers(30, 96, ROWS)


def with_codes(values, *codes):
    values = np.array(values)
    for position, code in enumerate(codes):
        values[position::17] = code
    return values


def table_of(values):
    return pd.DataFrame({"x": values, "y": np.arange(len(values)) % 2})


def special(model):
    return model.bins("x").query("kind == 'special'").bin.tolist()


@pytest.fixture(scope="module")
def table():
    score = with_codes(SCORES, -9)
    risk = np.where(score < 0, 0.1, (100 - score) / 120)
    rng = np.random.default_rng(1)
    return pd.DataFrame({"x": score, "z": rng.normal(size=ROWS), "y": (rng.random(ROWS) < risk) * 1})


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (SCORES, [-9]),
        (SCORES, [-1, 999]),
        (RNG.poisson(2, ROWS), [-9, -8, -7]),
        (RNG.poisson(1, ROWS), [96, 98]),
        (RNG.integers(300, 851, ROWS), [999]),
        (RNG.integers(0, 400, ROWS), [-1]),
        (RNG.normal(size=ROWS), [-999.9]),
        (RNG.lognormal(8, 1, ROWS), [-2, -1, 9999999]),
        (-RNG.integers(10, 15000, ROWS), [-999999, 365243]),
        (np.datetime64("2020-01-01", "s") + RNG.integers(0, 900, ROWS) * 86400, ["1900-01-01"]),
        (RNG.integers(300, 851, ROWS), [0]),
        (RNG.integers(18, 90, ROWS), [0, 999]),
        (RNG.poisson(0.8, ROWS), [-1]),
    ],
)
def test_each_frequent_code_gets_its_own_bin(values, codes):
    model = ws.fit(table_of(with_codes(values, *codes)), "y")
    assert special(model) == list(map(str, codes))
    assert f"{codes[-1]}. It has a special bin" in model.features().warnings[0]


@pytest.mark.parametrize("rows", [100, 1000, 10_000])
def test_ordinary_values_are_no_codes(rows):
    rng = np.random.default_rng(rows)
    shapes = [
        lambda: rng.lognormal(9, 0.3, rows).round() * (rng.random(rows) < 0.5),
        lambda: rng.poisson(0.5, rows),
        lambda: rng.zipf(2, rows),
        lambda: rng.integers(-2, 9, rows),
        lambda: rng.geometric(0.1, rows) - 2,
        lambda: rng.normal(0, 4, rows).round().clip(-5, 99),
        lambda: rng.lognormal(3, 1.2, rows).round().clip(0, 99),
        lambda: rng.lognormal(5, 1.5, rows).clip(50, 999),
        lambda: rng.lognormal(10, 1, rows).round(-3).clip(1000, 100_000),
        lambda: rng.choice([500, 1000, 2000, 5000, 10_000, 50_000], rows),
        lambda: rng.choice([12, 24, 36, 48, 60, 360], rows),
        lambda: rng.choice([9, 19, 29, 99, 999], rows),
        lambda: rng.choice([0, 30, 60, 90, 120, 150, 180], rows),
        lambda: rng.integers(1, 365, rows) * (rng.random(rows) < 0.3),
        lambda: rng.normal(4, 2, rows).round().clip(-1, 99),
    ]
    table = pd.DataFrame({f"x{i}": shape() for i, shape in enumerate(shapes * 3)})
    model = ws.fit(table.assign(y=np.arange(rows) % 2), "y", binning={"method": "quantile"})
    assert model.bins().query("kind == 'special'").feature.tolist() == []


@pytest.mark.parametrize(
    ("file", "options", "codes"),
    [
        ("application_record.zip", {"nrows": 20_000}, {"DAYS_EMPLOYED": "365243"}),
        ("bank-full.csv", {"sep": ";"}, {"pdays": "-1"}),
        ("taiwan_default_two_headers.csv", {"header": 1}, {}),
        ("hmeq.csv", {}, {}),
        ("german_credit.csv", {}, {}),
        ("ibm_hr_attrition.csv", {}, {}),
    ],
)
def test_the_codes_of_public_tables(data, file, options, codes):
    table = pd.read_csv(data / file, **options).select_dtypes("number")
    model = ws.fit(table.assign(y=np.arange(len(table)) % 2), "y", binning={"method": "quantile"})
    assert dict(model.bins().query("kind == 'special'")[["feature", "bin"]].to_numpy()) == codes


@pytest.mark.parametrize("kind", ["binary", "continuous", "multiclass"])
def test_a_code_has_the_count_of_its_own_rows(table, kind):
    bins = ws.fit(table, "y", kind=kind).bins("x").set_index("bin")
    assert bins["count"]["-9"] == (table.x == -9).sum()


def test_an_empty_list_turns_it_off_and_a_list_for_all_features_does_not(table):
    for off in ({"binning": {"special": []}}, {"overrides": {"x": {"special": []}}}):
        pooled = ws.fit(table, "y", **off)
        assert special(pooled) == special(ws.rebin(pooled)) == special(ws.refresh(table, pooled)) == []
        assert ws.fit(table, "y", overrides=pooled.overrides()).bins().equals(pooled.bins())
    assert special(ws.fit(table, "y", binning={"special": [50]})) == ["50", "-9"]


def test_a_code_survives_rebin_refresh_and_overrides(table):
    model = ws.fit(table, "y")
    cut = ws.rebin(model, overrides={"x": {"cuts": [60]}})
    assert cut.bins("x").bin.tolist() == ["(-inf, 60)", "[60, inf)", "-9", "missing"]
    assert special(ws.rebin(cut, overrides={"x": {"cuts": [70]}})) == ["-9"]
    assert special(ws.rebin(model, binning={"max_bins": 2})) == ["-9"]
    assert special(ws.refresh(table[table.x > 0], model)) == ["-9"]
    assert ws.fit(table, "y", overrides=model.overrides()).bins().equals(model.bins())


def test_given_cuts_are_used_as_they_are(table):
    pooled = ws.fit(table, "y", overrides={"x": {"cuts": [60]}})
    assert special(pooled) == [] and "pool it" in pooled.features().set_index("feature").warnings["x"]
    assert ws.fit(table, "y", overrides={"x": {"keep_cuts": [0]}}).bins("x").bin[0] == "(-inf, 0)"


def test_a_joint_card_keeps_the_code_apart(table):
    result = ws.run(table, "y", scorecard={"method": "joint"}, output={"report": False})
    assert special(result.model) == ["-9"]
    assert any("a code" in warning for warning in result.metrics["warnings"])


def test_the_editor_keeps_a_code_until_it_is_undeclared(table, tmp_path):
    ws.run(table, "y", output={"report": False}).save(out := tmp_path / "out")
    user = User.at(out)
    user.do("search", "x", trend="auto", min_bins=1, max_bins=2)
    assert "-9" in user.labels("x")
    user.do("undeclare_special", "x", label="-9")
    user.do("save", folder=str(edited := out / "edited"))
    saved = ws.load(edited / "model.json")
    assert special(saved) == []
    by_overrides = ws.rebin(out / "counts.parquet", **saved_sections(edited / "overrides.toml"))
    assert by_overrides.bins().equals(saved.bins())
    assert ws.rebin(edited / "counts.parquet").bins().equals(saved.bins())
