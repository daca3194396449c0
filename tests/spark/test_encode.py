"""Spark against pandas, which tests/deploy holds to the other engines."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

import woe_spark as ws
from tests.awkward import OVERRIDES, as_pandas, probe_rows, training_rows
from tests.tables import counted, fitted, fitted_card
from woe_spark.engines.spark.sql_text import quoted


@pytest.fixture(scope="module")
def model():
    return fitted(training_rows(), overrides=OVERRIDES)


@pytest.fixture
def new_york(spark):
    """A zone in which one of the probes' times does not exist."""
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    yield
    spark.conf.set("spark.sql.session.timeZone", before)


def assert_as_in_pandas(found, expected):
    assert found.columns == expected.columns.tolist()
    added = [name for name in found.columns if name not in probe_rows().column_names]
    rows = found.orderBy("row").selectExpr(*map(quoted, added)).collect()
    pd.testing.assert_frame_equal(pd.DataFrame(rows, columns=added), expected[added], rtol=1e-12, atol=1e-12)


def plan_of(frame, capsys):
    frame.explain()
    return capsys.readouterr().out


@pytest.mark.portable
@pytest.mark.parametrize("strategy", ["expressions", "join"])
def test_both_strategies_give_every_row_its_bins_woe(frame, model, strategy, new_york, capsys):
    encoded = model.transform(frame(probe_rows()), strategy=strategy, labels=True)
    plan = plan_of(encoded, capsys)
    assert ("BroadcastHashJoin" in plan) == (strategy == "join")
    assert not any(word in plan for word in ("Python", "Arrow", "ExistingRDD", "hashpartitioning"))
    assert_as_in_pandas(encoded, model.transform(as_pandas(probe_rows()), labels=True))


@pytest.mark.portable
def test_scores_are_the_same_from_spark_its_sql_and_pandas(spark, frame, model, capsys):
    card = fitted_card(training_rows(), model, reasons={"flag": "It's ${odd}; \\ 100%"})
    probes, expected = frame(probe_rows()), card.score(as_pandas(probe_rows()), points=True)
    scored = card.score(probes, points=True)
    assert "Python" not in plan_of(scored, capsys)
    assert_as_in_pandas(scored, expected)
    probes.createOrReplaceTempView("probes")
    assert_as_in_pandas(spark.sql(card.to_sql("spark", "probes", points=True)), expected)
    assert_as_in_pandas(spark.sql(model.to_sql("spark", "probes")), model.transform(as_pandas(probe_rows())))


def test_instants_are_binned_in_utc_whatever_the_session(frame, new_york):
    midnight = dt.datetime(2024, 1, 1, tzinfo=dt.timezone.utc)
    rows = frame(counted({midnight - dt.timedelta(microseconds=1): (8, 2), midnight: (2, 8)}))
    model = ws.fit(rows, target="y")
    assert model.bins().bin[1] == "[2024-01-01, inf)"
    assert dict(model.transform(rows, labels=True).groupBy("x_bin").sum("y").collect()) == {
        "(-inf, 2024-01-01)": 2,
        "[2024-01-01, inf)": 8,
    }


@pytest.mark.parametrize("strategy", ["expressions", "join"])
def test_numeric_types_are_interchangeable_also_as_levels(frame, strategy):
    model = fitted(counted({41: (8, 2), 2**60: (2, 8), 7: (1, 1)}), binning={"method": "levels"})
    rows = frame({"x": [41, 8]})
    for numeric in ("tinyint", "float", "double", "decimal(9,0)", "decimal(9,3)"):
        encoded = model.transform(rows.select(F.col("x").cast(numeric)), strategy=strategy, labels=True)
        assert sorted(row.x_bin for row in encoded.collect()) == ["41", "other"]


def test_large_level_sets_are_joined_by_default(frame, capsys):
    table = counted({f"level {i}": (1 + i % 3, 1) for i in range(100)})
    model, rows = fitted(table, binning={"method": "levels"}), frame(table)
    assert "BroadcastHashJoin" in plan_of(model.transform(rows), capsys)
    assert_df_equality(
        model.transform(rows),
        model.transform(rows, strategy="expressions"),
        ignore_nullable=True,
        ignore_row_order=True,
    )


def test_a_collation_does_not_merge_levels(spark, frame):
    if spark.version < "4":
        pytest.skip("collations came with Spark 4")
    rows = frame(counted({"a": (8, 2), "A": (2, 8)})).selectExpr("x COLLATE UTF8_LCASE AS x", "y")
    model = ws.fit(rows, target="y")
    for strategy in ("expressions", "join"):
        assert dict(
            model.transform(rows, strategy=strategy, labels=True).groupBy("x_bin").sum("y").collect()
        ) == {"a": 2, "A": 8}


def test_columns_can_be_replaced_or_cut_down_to_keys(frame):
    model, rows = fitted(counted({1: (8, 2), 2: (2, 8)})), frame({"id": [1], "x": [1], "z": [1]})
    assert model.transform(rows, replace=True).columns == ["id", "z", "x_woe"]
    assert model.transform(rows, keys=["id"], labels=True).columns == ["id", "x_woe", "x_bin"]


def test_unreadable_columns_and_collisions_fail_before_any_work(frame):
    model = fitted({"x": [1, 2], "c": ["1", "2"], "y": [0, 1]})
    with pytest.raises(ws.DataError, match=r"(?s)'x' is absent.*'c' is number, but was fitted as text"):
        model.transform(frame({"c": [1]}))
    with pytest.raises(ws.DataError, match="already has 'x_woe'"):
        model.transform(frame({"x": [1], "c": ["1"], "X_woe": [0]}))


@pytest.mark.parametrize("strategy", ["expressions", "join"])
def test_an_empty_bin_can_fail_the_job(frame, strategy):
    model = fitted(counted({1: (8, 2), 2: (2, 8)}), binning={"empty_bin": "error"})
    assert model.transform(frame({"x": [1, 2]}), strategy=strategy).collect()[0].x_woe == pytest.approx(
        np.log(4)
    )
    with pytest.raises(Exception, match="had no rows in training"):
        model.transform(frame({"x": pa.array([1, None])}), strategy=strategy).collect()


def test_special_words_among_numbers_from_file_to_woe(spark, tmp_path):
    table = pd.DataFrame(counted({"1": (8, 2), "2.5": (2, 8), "n.k.": (3, 1), None: (1, 3)}))
    table.to_csv(tmp_path / "hours.csv", index=False)
    model = ws.fit(tmp_path / "hours.csv", target="y", binning={"special": ["n.k."]})
    assert dict(model.bins()[["bin", "events"]].values) == {
        "(-inf, 2)": 2,
        "[2, inf)": 8,
        "n.k.": 1,
        "missing": 3,
    }
    encoded = model.transform(tmp_path / "hours.csv")
    assert sorted(row.x_woe for row in encoded.collect()) == sorted(model.transform(table).x_woe)
    with pytest.raises(Exception, match="Column 'x' holds 'huh', which is not a number"):
        model.transform(spark.createDataFrame([("huh",)], "x string")).collect()


def assert_compiled_and_equal(spark, found, expected):
    """The JVM interprets a method of over 8,000 bytes, which takes ten times as long."""
    debug = spark._jvm.org.apache.spark.sql.execution.debug.package
    stages = debug.codegenStringSeq(found._jdf.queryExecution().executedPlan())
    assert 0 < max(stages.apply(i)._3().maxMethodCodeSize() for i in range(stages.size())) <= 8000
    pd.testing.assert_frame_equal(pd.DataFrame(found.collect(), columns=found.columns), expected)


def wide_table(width, text=False):
    rng = np.random.default_rng(0)
    values = rng.choice(list("abcd"), (400, width)) if text else rng.normal(size=(400, width))
    return pd.DataFrame(values).add_prefix("x").assign(y=rng.integers(2, size=400))


@pytest.mark.parametrize(
    ("width", "text", "replace"),
    [(30, False, False), (45, False, False), (70, False, True), (15, True, False), (48, True, False)],
)
def test_wide_selects_stay_within_what_the_jvm_compiles(spark, frame, width, text, replace):
    table = wide_table(width, text)
    model = fitted(table, binning={"method": "quantile"})
    encoded = model.transform(frame(table), replace=replace)
    assert_compiled_and_equal(spark, encoded, model.transform(table, replace=replace))


@pytest.mark.parametrize(("width", "options"), [(20, {}), (40, {"reasons": 0}), (28, {"points": True})])
def test_cards_stay_within_what_the_jvm_compiles(spark, frame, width, options):
    table = wide_table(width)
    card = ws.fit_scorecard(table, fitted(table, binning={"method": "quantile"}))
    assert_compiled_and_equal(spark, card.score(frame(table), **options), card.score(table, **options))
