"""Every command in turn, as a user types it."""

import json

import duckdb
import pandas as pd
import pytest
from pytest import approx

import woe_spark as ws
from tests.api.loans import loans


@pytest.fixture(autouse=True)
def table(command):
    loans().drop(columns="on").to_parquet("loans.parquet")


def read_json(path):
    with open(path) as file:
        return json.load(file)


def test_fit_then_rebin_transform_and_a_card_on_those_bins(command):
    command("fit --input loans.parquet --target y --exclude id --output fit --no-report")
    command("rebin --counts fit/counts.parquet --set overrides.x0.cuts=[0] --output two --no-report")
    command("transform --model two/model.json --input loans.parquet --output encoded")
    bins, encoded = pd.read_csv("two/bins.csv").query("feature == 'x0'"), pd.read_parquet("encoded")
    assert encoded.groupby(encoded.x0 >= 0).x0_woe.mean().tolist() == approx(bins.woe[:2].tolist())

    printed = command("run --input loans.parquet --target y --bins two/model.json --output card --no-report")
    assert pd.read_csv("card/scorecard.csv").query("feature == 'x0'").bin.tolist() == bins.bin.tolist()
    assert "If they saw the holdout" in " ".join(printed.out.split())


@pytest.mark.parametrize("job", ["transform --set transform.keys=id", "score"])
def test_rows_in_bins_that_training_left_empty_are_counted_while_writing(command, job):
    rows = pd.read_parquet("loans.parquet")
    ws.fit_scorecard(rows, ws.fit(rows, "y", exclude="id")).save("card.json")
    rows.assign(x0=rows.x0.mask(rows.index < 600), x1=rows.x1.mask(rows.index < 5)).to_parquet("new.parquet")
    command(f"{job} --model card.json --input new.parquet --output out --set output.record=record.json")
    record = read_json("record.json")
    assert record["rows_in_thin_bins"] == {"x0": 600, "x1": 5}
    [warning] = record["warnings"]
    assert warning.startswith("600 rows (20.0%) fall in bins of 'x0'")
    assert not any("thin" in name for name in pd.read_parquet("out"))


def test_run_then_score_export_evaluate_and_monitor(command):
    command("run --input loans.parquet --target y --set split.keys=id --output card")
    command("score --model card/scorecard.json --input loans.parquet --output scored")
    scored = pd.read_parquet("scored").sort_values("id")

    query = command("export --model card/scorecard.json --dialect duckdb --table loans").out
    in_sql = duckdb.connect().register("loans", pd.read_parquet("loans.parquet")).execute(query).df()
    assert in_sql.sort_values("id").score.tolist() == scored.score.tolist()

    command("evaluate --input scored --target y --score score --higher-is-safer --output eval --no-report")
    command("monitor --model card/scorecard.json --input loans.parquet --output same --no-report")
    watched = read_json("same/monitor.json")
    assert watched["score"]["gini"] == approx(read_json("eval/metrics.json")["gini"])
    assert watched["tripped"] == []

    line = "monitor --model card/scorecard.json --input loans.parquet --filter 'x0 > 0' --max-psi 0.25"
    assert "x0" in command(f"{line} --output shifted --no-report", code=3).out
    assert read_json("shifted/monitor.json")["features"]["x0"]["psi"] > 0.25
