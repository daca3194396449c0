"""Cross-validation, held to runs on the same rows and to scikit-learn's figures."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import woe_spark as ws
from tests.report.reading import page_of
from woe_spark.api.job import Job
from woe_spark.api.run import run_job
from woe_spark.engines.local import FrameTable
from woe_spark.errors import DataError, SettingsError

ONLY_FOLDS = {"keys": "id", "folds": 3, "holdout_share": 0}
LOOSE = {"binning": {"method": "quantile"}, "selection": {"min_iv": 0, "max_p_value": 1}}


def people(size=1500, signal=1.0, seed=0, columns=3):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({f"x{i}": rng.normal(size=size).round(2) for i in range(columns)})
    rows["team"] = rng.choice(["a", "b", "c", None], size)
    risk = signal * (rows.x0 + 0.5 * rows.x1 + (rows.team == "a")) - 1
    return rows.assign(id=range(size), y=(risk + rng.logistic(size=size) > 0).astype(int))


@pytest.fixture(scope="module")
def rows():
    return people()


@pytest.fixture(scope="module")
def result(rows):
    return ws.run(rows, "y", split=ONLY_FOLDS, grades={"count": 3}, strategy={"approval_rate": 0.8})


def codes(result):
    return [finding["code"] for finding in result.metrics["findings"]]


@pytest.mark.parametrize(
    "settings",
    [{}, {"scorecard": {"method": "joint"}}, {"kind": "continuous"}],
    ids=["woe", "joint", "amount"],
)
def test_a_fold_is_scored_by_the_card_of_a_run_without_it(rows, settings):
    scored = ws.run(rows, "y", split=ONLY_FOLDS, **settings).out_of_fold()
    own = scored[scored.fold == "2"]
    alone = ws.run(rows.drop(own.index), "y", split=ONLY_FOLDS | {"folds": 2}, **settings)
    pd.testing.assert_frame_equal(own.drop(columns="fold"), alone.card.score(rows.loc[own.index]))


def test_rejects_weights_and_a_range_are_repeated_in_each_fold(rows):
    rows = rows.assign(declined=rows.id % 7 == 0, weight=1 + rows.id % 3)
    settings = {"weight": "weight", "rejects": {"filter": "declined"}}
    scored = ws.run(rows, "y", split=ONLY_FOLDS, scorecard={"range": [300, 850]}, **settings).out_of_fold()
    own = scored[scored.fold == "2"]
    alone = ws.run(rows.drop(own.index), "y", split=ONLY_FOLDS | {"folds": 2}, **settings)
    assert own.probability.tolist() == approx(alone.card.score(rows.loc[own.index]).probability.tolist())
    # On one scale, the score is the same straight line in the log-odds for every fold.
    # Out-of-fold scores stop at the ends of the range.
    assert scored.score.between(300, 850).all()
    inside = scored[scored.score.between(300, 850, inclusive="neither")]
    assert len(inside) > 0.95 * len(scored)
    assert np.corrcoef(inside.score, np.log(1 / inside.probability - 1))[0, 1] > 0.9999


def test_the_gini_is_the_mean_of_the_folds(result):
    ginis = [2 * roc_auc_score(one.y, one.probability) - 1 for _, one in result.out_of_fold().groupby("fold")]
    found = result.metrics["cross_validation"]
    assert [fold["gini"] for fold in found["folds"]] == approx(ginis)
    assert found["gini"] == approx(np.mean(ginis))
    low, high = found["intervals"]["gini"]
    assert low < found["gini"] < high < low + 0.25
    assert found["chosen"]["x0"] == 3


def test_the_folds_stand_in_for_the_holdout(rows, result, tmp_path):
    metrics = result.metrics
    scored = result.out_of_fold()
    assert "holdout" not in metrics
    assert metrics["train"]["rows"]["used"] == len(rows)
    assert (
        metrics["out_of_fold"]["strategy"]["chosen"]["events"] == scored.y[scored.decision == "approve"].sum()
    )
    by_grade = {row["grade"]: row["events"] for row in metrics["out_of_fold"]["grades"]["table"]}
    assert by_grade == scored.groupby("grade").y.sum().to_dict()
    assert "How often each feature was chosen" in page_of(result).text

    result.save(tmp_path)
    stored = json.loads((tmp_path / "scorecard.json").read_text())
    assert stored["holdout_gini"] == approx(metrics["cross_validation"]["gini"])
    shuffled = rows.assign(y=rows.y.to_numpy()[::-1])
    assert "in cross-validation" in str(
        ws.monitor(shuffled, ws.load(tmp_path / "scorecard.json"))["warnings"]
    )

    strict = ws.run(rows, "y", split=ONLY_FOLDS, checks={"min_gini": 0.9})
    with pytest.raises(DataError, match="cross-validated Gini"):
        strict.save(tmp_path)


def test_folds_beside_a_holdout_change_neither_the_card_nor_the_scans(rows, monkeypatch):
    scans = []
    real = FrameTable.map
    monkeypatch.setattr(FrameTable, "map", lambda *given: scans.append(1) or real(*given))
    without = ws.run(rows, "y", split={"keys": "id"})
    before = len(scans)
    beside = ws.run(rows, "y", split={"keys": "id", "folds": 3})
    assert len(scans) == 2 * before
    assert beside.card == without.card
    assert beside.metrics["holdout"] == without.metrics["holdout"]
    scored = beside.out_of_fold()
    _, holdout = ws.split(rows, keys="id")
    assert scored.score[scored.fold == "holdout"].tolist() == without.card.score(holdout).score.tolist()


def test_folds_go_with_dates_and_with_a_separate_holdout(rows, tmp_path):
    by_date = ws.run(rows, "y", split={"date": "id", "holdout_from": 1000, "folds": 2}).metrics
    rows[1000:].to_parquet(tmp_path / "later.parquet")
    apart = {"input": {"path": tmp_path / "later.parquet"}, "folds": 2}
    by_table = ws.run(rows[:1000], "y", exclude="id", split=apart).metrics
    assert by_date["cross_validation"]["rows"]["used"] == 1000
    assert by_date["cross_validation"] == by_table["cross_validation"]


@pytest.mark.parametrize("kind", ["pandas", "arrow", "polars", "lazy", "file"])
def test_scored_rows_keep_their_order(rows, kind, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    arrow = pa.Table.from_pandas(rows)
    frames = {
        "pandas": rows,
        "arrow": arrow,
        "polars": pl.from_arrow(arrow),
        "lazy": pl.from_arrow(arrow).lazy(),
    }
    scored = ws.run(frames.get(kind, tmp_path / "rows.csv"), "y", split={"folds": 2}).out_of_fold()
    scored = scored.collect() if kind == "lazy" else scored
    assert np.array_equal(scored["id"], rows.id)
    assert kind != "file" or scored.index.equals(rows.index)


def test_the_written_scores_are_one_file_in_the_order_of_the_rows(rows, tmp_path):
    output = {"out_of_fold": tmp_path / "scored", "format": "csv", "report": False}
    split = {"keys": "id", "folds": 2}
    job = Job.of(pa.table(rows).to_reader(), target={"column": "y"}, split=split, output=output)
    run_job(job).save(tmp_path / "card")
    [file] = (tmp_path / "scored").glob("*.csv")
    columns = ["id", "fold", "score"]
    expected = ws.run(rows, "y", split=split).out_of_fold()
    assert pd.read_csv(file)[columns].to_numpy().tolist() == expected[columns].to_numpy().tolist()


def test_pure_noise_has_a_gini_near_zero():
    metrics = ws.run(people(6000, signal=0, columns=25), "y", split=ONLY_FOLDS, **LOOSE).metrics
    low, high = metrics["cross_validation"]["intervals"]["gini"]
    assert metrics["train"]["gini"] > 0.15
    assert abs(metrics["cross_validation"]["gini"]) < 0.05
    assert low < 0 < high
    assert "no_better_than_chance" in [finding["code"] for finding in metrics["findings"]]


@pytest.mark.parametrize(
    "settings", [{}, {"scorecard": {"method": "joint"}}, {"kind": "continuous"}], ids=str
)
def test_pure_noise_on_default_settings_gives_an_empty_card(settings, tmp_path):
    result = ws.run(people(signal=0), "y", split=ONLY_FOLDS, **settings)
    found = result.metrics["cross_validation"]
    low, high = found["intervals"]["gini"]
    assert abs(found["gini"]) < 0.05
    assert low < -0.05 < 0.05 < high
    assert "empty_card" in codes(result)
    assert "the card of 0 features" in page_of(result).text
    result.save(tmp_path)
    assert ws.load(tmp_path / "scorecard.json") == result.card


def test_the_outcomes_of_a_fold_reach_nothing_of_its_card(rows):
    split = {"keys": "id", "folds": 2}
    # The holdout has no -2, which shows only in bins that part it from -1.
    is_held = rows.id.isin(ws.split(rows, keys="id")[1].id)
    level = np.where(rows.x0 > 0, 1, np.where(is_held, -1, -1 - rows.id % 2))
    rows = rows.assign(x2=level).drop(columns="x0")
    before = ws.run(rows, "y", split=split).out_of_fold()
    own = before.fold == "1"
    # These outcomes make the final bins do so.
    changed = rows.assign(y=np.where(own & (level < 0), level == -1, rows.y))
    after = ws.run(changed, "y", split=split).out_of_fold()
    assert after.probability[own].tolist() == before.probability[own].tolist()


@pytest.mark.parametrize("kind", ["binary", "continuous"])
def test_a_fold_that_selects_nothing_counts_as_chance(rows, result, kind):
    own = result.out_of_fold().fold == "1"
    # Only the first fold has any signal, so the card that never sees it finds none.
    lucky = rows.assign(flag=np.where(own, rows.y, rows.id % 2))
    found = ws.run(lucky, "y", include="flag", kind=kind, split=ONLY_FOLDS)
    first = found.metrics["cross_validation"]["folds"][0]
    assert first["features"] == []
    assert first["gini"] == approx(0)
    assert "folds_without_features" in codes(found)
    scored = found.out_of_fold()
    predictions = scored["probability" if kind == "binary" else "prediction"][scored.fold == "1"]
    assert predictions.tolist() == approx([rows.y[~own].mean()] * own.sum())


def test_a_seed_gives_another_split(rows):
    held = [set(ws.split(rows, keys="id", seed=seed)[1].id) for seed in (None, 0, 1, 1)]
    assert held[2] == held[3]
    for first, second in ((0, 1), (0, 2), (1, 2)):
        assert len(held[first] & held[second]) / len(rows) == approx(0.3**2, abs=0.03)


def test_a_small_holdout_is_named(rows, result):
    findings = {one["code"]: one for one in ws.run(rows[:600], "y").metrics["findings"]}
    small = findings["holdout_too_small"]
    assert "split.folds" in small["text"] + small["action"]
    assert "holdout_too_small" not in codes(result) + codes(ws.run(rows, "y"))


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"holdout_share": 0}, "Set folds"),
        ({"date": "id", "holdout_from": 9, "seed": 1}, "seed changes a hash"),
        ({"keys": "team", "folds": 10, "holdout_share": 0}, "Lower split.folds"),
    ],
)
def test_refusals(rows, split, message):
    with pytest.raises((SettingsError, DataError), match=message):
        ws.run(rows, "y", split=split)
