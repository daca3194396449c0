"""Continuous and multiclass targets on real tables, through the commands."""

import json
from pathlib import Path

import pandas as pd
from pytest import approx


def read_json(path):
    return json.loads(Path(path).read_text())


def test_a_continuous_target_through_the_commands(command, data):
    wine = f"--input '{data / 'winequality-white.csv'}' --delimiter ';'"
    assert "R² of 0.287" in command(f"run {wine} --target quality --kind continuous --output run").out
    assert "linear regression" in Path("run/report.html").read_text()
    command(f"score --model run/scorecard.json {wine} --output scored")
    command(
        "evaluate --input scored --target quality --kind continuous --prediction prediction --output eval"
    )
    command(f"monitor --model run/scorecard.json {wine} --output monitor")
    command("verify --model run/scorecard.json --input scored --output verify")
    scored = pd.read_parquet("scored")
    rmse = ((scored.prediction - scored.quality) ** 2).mean() ** 0.5
    assert read_json("eval/metrics.json")["rmse"] == approx(rmse)
    assert read_json("monitor/monitor.json")["score"]["rmse"] == approx(rmse)


def test_three_classes_through_the_commands(command, data):
    berlin = f"--input '{data / 'berlin_accidents_2019.csv'}' --encoding cp1252 --delimiter ';'"
    target = "--target UKATEGORIE --kind multiclass --include UART IstFuss STRASSE"
    assert "'1', '2', '3'" in command(f"fit {berlin} {target} --output fit").out
    command("rebin --counts fit/counts.parquet --output again --no-report")
    assert read_json("again/model.json") == read_json("fit/model.json")
    command(f"transform --model fit/model.json {berlin} --strategy join --output encoded")
    bins, encoded = pd.read_csv("fit/bins.csv").query("feature == 'UART'"), pd.read_parquet("encoded")
    assert encoded.UART_woe_2.sum() == approx((bins["count"] * bins.woe_2).sum())
    assert "MLlib" in command(f"run {berlin} {target} --output run", code=2).err
