import datetime as dt
import json
import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import confusion_matrix, roc_auc_score

import woe_spark as ws
from tests.api.loans import in_pandas, loans

BY_ID = {"split": {"keys": "id"}}


def saved(fitted, tmp_path):
    fitted.save(tmp_path / "saved.json")
    return (tmp_path / "saved.json").read_bytes()


@pytest.mark.parametrize(
    "engine", ["arrow", "polars", pytest.param("spark", marks=pytest.mark.portable)], indirect=True
)
def test_every_engine_gives_the_same_model_card_and_scores(engine, tmp_path):
    rows = loans().assign(
        job=lambda rows: pd.Categorical(np.where(rows.x0 > 1, None, np.where(rows.y, "a", "b")))
    )
    rows = rows.assign(job=rows.job.sample(frac=1, random_state=0).values, w=np.arange(3000) % 3)
    options = {"weight": "w", "exclude": "on", "evaluate": {"by": "job"}, **BY_ID}
    found, expected = ws.run(engine(rows), "y", **options), ws.run(rows, "y", **options)
    assert saved(found.model, tmp_path) == saved(expected.model, tmp_path)
    pd.testing.assert_frame_equal(found.card.points(), expected.card.points())
    assert found.metrics["holdout_features"] == expected.metrics["holdout_features"]
    ginis = [[one["gini"] for one in run.metrics["holdout"]["segments"]] for run in (found, expected)]
    assert ginis[0] == approx(ginis[1]) and len(ginis[0]) == 3
    scored = in_pandas(found.card.score(engine(rows))).sort_values("id")
    assert scored.score.tolist() == expected.card.score(rows).score.tolist()


def test_the_figures_are_those_of_scoring_the_split_by_hand():
    rows = loans().set_axis(np.arange(3000)[::-1] * 2)
    result, (train, holdout) = ws.run(rows, "y", **BY_ID), ws.split(rows, keys="id")
    pd.testing.assert_frame_equal(result.model.bins(), ws.fit(train, "y", exclude=["id", "on"]).bins())
    scored = result.card.score(holdout)
    assert scored.index.equals(holdout.index)
    assert result.metrics["holdout"]["auc"] == approx(roc_auc_score(scored.y, scored.probability))
    assert result.metrics["holdout"]["threshold"] == result.metrics["train"]["threshold"]
    assert result.metrics["score_psi"] == approx(ws.monitor(holdout, result.card)["score"]["psi"])
    assert result.metrics["warnings"] == []


@pytest.mark.parametrize(("features", "settings"), [(3, {"evaluate": {"by": "on"}}), (30, BY_ID)])
def test_run_computes_a_dataframe_once(spark, tmp_path, features, settings):
    seen = spark.sparkContext.accumulator(0)

    def watch(batches):
        for batch in batches:
            seen.add(batch.num_rows)
            yield batch

    loans(features).to_parquet(tmp_path / "rows.parquet")
    rows = spark.read.parquet(str(tmp_path / "rows.parquet"))
    metrics = ws.run(rows.mapInArrow(watch, rows.schema), "y", **settings).metrics
    # A DataFrame is read once, and both scans take that copy.
    assert seen.value == 3000
    assert metrics["rows"] == {"read": 3000, "used": 3000, "left_out": {}}


def test_a_partitioned_path_is_read_directly_and_the_log_says_so_once(spark, tmp_path, caplog):
    caplog.set_level(logging.INFO, "woe_spark")
    rows = loans().assign(
        region=lambda rows: np.where(rows.x0 > 1, None, np.where(rows.x0 > 0, "a/b c", "東"))
    )
    rows.assign(year=2024 + rows.id % 2).to_parquet(tmp_path / "rows", partition_cols=["region", "year"])
    found = ws.run(tmp_path / "rows", "y", **BY_ID)
    assert [text for text in caplog.messages if "Scanning" in text] == [
        "Scanning on the direct Parquet path."
    ]
    assert found.model == ws.run(rows.assign(year=2024 + rows.id % 2), "y", **BY_ID).model
    general = ws.run(tmp_path / "rows", "y", input={"filter": "id > 0"}, **BY_ID)
    assert general.model == found.model


def test_the_holdouts_target_does_not_reach_the_card(engine):
    rows = loans().rename(columns={"x0": "score"})
    held_out = rows.id.isin(ws.split(rows, keys="id")[1].id)
    honest = ws.run(engine(rows), "y", **BY_ID)
    flipped = ws.run(engine(rows.assign(y=rows.y.mask(held_out, 1 - rows.y))), "y", **BY_ID)
    assert flipped.card == honest.card
    assert flipped.metrics["holdout"]["gini"] == approx(-honest.metrics["holdout"]["gini"])


def test_the_holdout_may_be_a_separate_table(spark, tmp_path):
    loans(seed=1).to_parquet(tmp_path / "later.parquet")
    result = ws.run(loans(), "y", exclude="id", split={"input": {"path": tmp_path / "later.parquet"}})
    scored = result.card.score(loans(seed=1))
    assert result.metrics["train"]["rows"]["used"] == 3000
    assert result.metrics["holdout"]["auc"] == approx(roc_auc_score(scored.y, scored.probability))


def test_given_bins_are_kept_and_counted_on_the_training_rows(engine):
    model = ws.fit(loans(), "y", include=["x0", "x1"], overrides={"x0": {"cuts": [-1, 0.5]}})
    result = ws.run(engine(loans()), "y", bins=model, **BY_ID)
    assert result.model.overrides() == model.overrides()
    assert result.model.bins("x0")["count"].sum() == result.metrics["train"]["rows"]["used"]
    assert "were not found on these training rows" in result.metrics["warnings"][0]
    assert ws.run(loans(), "y", bins=result.model, **BY_ID).metrics["warnings"] == []


def test_the_result_saves_the_commands_files_and_shows_itself(tmp_path):
    result = ws.run(loans(), "y", **BY_ID)
    result.save(tmp_path / "out")
    assert {"model.json", "counts.parquet", "scorecard.csv", "report.html"} < {
        p.name for p in tmp_path.glob("out/*")
    }
    assert json.loads((tmp_path / "out/metrics.json").read_text()) == result.metrics
    assert ws.load(tmp_path / "out/scorecard.json") == result.card
    assert sorted(pd.read_csv(tmp_path / "out/features.csv").feature) == sorted(loans().columns)
    assert f"{result.metrics['holdout']['gini']:.3f}" in result._repr_html_()
    scored = result.card.score(loans())
    for one, title in (
        (result.model, "Binning"),
        (result.card, "Scorecard"),
        (ws.evaluate(scored, "y", score="score"), "Evaluation"),
    ):
        one.save_report(tmp_path / "report.html")
        assert f"<title>{title}" in (tmp_path / "report.html").read_text()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").touch()
    with pytest.raises(ws.SettingsError, match=r"notes\.txt"):
        result.save(tmp_path / "mine")


def test_nothing_in_memory_imports_pyspark():
    program = """
import sys; sys.modules['pyspark'] = None
import woe_spark as ws
from tests.api.loans import loans
rows = loans(); result = ws.run(rows, 'y'); ws.split(rows, keys='id'); ws.monitor(rows, result.card)
card = ws.fit_scorecard(rows, ws.fit(rows, 'y', include='x0')); ws.out_of_fold(rows, 'y', keys='id', folds=2)
print(ws.evaluate(card.score(rows), 'y', score='probability').to_dict()['auc'])
"""
    assert float(subprocess.check_output([sys.executable, "-c", program])) > 0.6


def test_psi_compares_only_the_kind_of_rows_that_training_used(engine):
    rows = loans(rows=6000)
    rows["y"] = np.where(
        rows.x0.between(-0.5, 0.5) & (rows.id % 10 > 0), "open", np.where(rows.y, "bad", "good")
    )
    metrics = ws.run(engine(rows), "y", event="bad", non_event="good", **BY_ID).metrics
    closed = ws.run(rows[rows.y != "open"], "y", event="bad", **BY_ID).metrics
    assert metrics["holdout_features"] == closed["holdout_features"]
    assert metrics["score_psi"] == closed["score_psi"] < 0.02


@pytest.mark.parametrize("code", [-9, -8, -7, -6])
def test_a_block_of_identical_rows_is_a_warning_on_either_side(code):
    rows = loans().drop(columns=["id", "on"])
    rows.loc[:179, ["x0", "x1", "x2"]] = code
    result = ws.run(rows, "y", binning={"special": [code]})
    assert result.metrics["warnings"][0].startswith("180 identical rows (6.0%)")
    assert result.card.dropped == {}
    with pytest.raises(
        ws.DataError, match=r"(?s)Selection dropped every feature.*Warning: 180 identical rows"
    ):
        ws.run(rows, "y", selection={"min_iv": 9})


def test_a_block_of_equal_keys_is_a_warning_too(engine):
    rows = loans().assign(id=lambda rows: rows.index.where(rows.index >= 100, None))
    assert (
        ws.run(engine(rows), "y", **BY_ID)
        .metrics["warnings"][0]
        .startswith("100 rows with the same keys (3.3%)")
    )


def test_one_list_of_findings_tells_of_a_fall_miscalibration_a_leak_and_a_date(tmp_path):
    rows, rng = loans(rows=8000), np.random.default_rng(3)
    late = rows.on >= dt.date(2024, 4, 1)
    rows.loc[late, "y"] = (rng.random(late.sum()) < 0.55 + 0.1 * rows.y[late]) * 1
    rows["leak"] = np.where(late, 0, rows.y) + rng.normal(0, 0.5, 8000)
    rows["opened"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((100 * rows.pop("x2")).round(), "D")
    split = {"keys": "id", "date": "on", "holdout_from": dt.date(2024, 4, 1)}
    result = ws.run(rows, "y", split=split, selection={"keep": ["opened"]})
    result.save(tmp_path / "out")
    warnings, report = result.metrics["warnings"], (tmp_path / "out/report.html").read_text()
    assert json.loads((tmp_path / "out/_run.json").read_text())["warnings"] == warnings
    for start in (
        "Gini falls from",
        "The card is miscalibrated out of time",
        "leak: Suspected leakage",
        "opened: A calendar date",
    ):
        [found] = [text for text in warnings if text.startswith(start)]
        assert found.rpartition(": ")[2] in report
    assert not [text for text in warnings if "on the holdout" in text]


def test_a_threshold_in_points_is_applied_to_points(engine):
    result = ws.run(engine(loans()), "y", evaluate={"threshold": 500}, **BY_ID)
    scored = result.card.score(ws.split(loans(), keys="id")[1])
    assert (
        result.metrics["holdout"]["confusion_matrix"]
        == confusion_matrix(scored.y, scored.score <= 500).tolist()
    )
    assert (result.metrics["holdout"]["threshold"], result.metrics["holdout"]["threshold_unit"]) == (
        500,
        "points",
    )


def test_a_feature_that_shifts_on_the_holdout_is_dropped_with_its_psi():
    rows = loans(rows=6000).drop(columns="id")
    rows["x1"] += 2 * (rows.on >= dt.date(2024, 4, 1))
    result = ws.run(rows, "y", split={"date": "on", "holdout_from": dt.date(2024, 4, 1)})
    psi = result.metrics["holdout_features"]["x1"]["psi"]
    assert result.card.dropped == {"x1": f"PSI {psi:.3f} on the holdout, over 0.25"}


def test_out_of_time_rows_without_outcomes_are_named_as_such():
    rows = loans().assign(y=lambda rows: rows.y.where([day.month < 4 for day in rows.on]))
    with pytest.raises(ws.DataError, match="No out-of-time row has one of the target's labels"):
        ws.run(rows, "y", split={"keys": ["id"], "date": "on", "holdout_from": "2024-04-01"})
