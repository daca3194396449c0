"""Spark makes the folds, the seeded holdout and the out-of-fold scores that this process makes."""

import pandas as pd
from pytest import approx

import woe_spark as ws
from tests.api.test_folds import people
from woe_spark.api.job import Job
from woe_spark.api.run import run_job


def test_both_engines_score_out_of_fold_alike(frame, tmp_path):
    rows = people(900, columns=2)
    split = {"keys": "id", "folds": 2, "seed": 7}
    output = {"out_of_fold": tmp_path / "scored", "report": False}
    here = ws.run(rows, "y", split=split)
    there = run_job(Job.of(frame(rows), target={"column": "y"}, split=split, output=output))
    there.save(tmp_path / "card")
    assert there.metrics["cross_validation"]["gini"] == approx(here.metrics["cross_validation"]["gini"])

    assert len(list((tmp_path / "scored").glob("*.parquet"))) == 1
    expected = here.out_of_fold()[["id", "fold", "score"]].to_numpy().tolist()
    for scored in (there.out_of_fold().toPandas(), pd.read_parquet(tmp_path / "scored")):
        assert scored.sort_values("id")[["id", "fold", "score"]].to_numpy().tolist() == expected
