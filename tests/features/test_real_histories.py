"""The settings in conf/ on their public tables. The expected counts were computed with pandas."""

import json
import shlex

import pandas as pd
import pytest

from tests.conftest import ROOT
from woe_spark.cli import main

ENGINES = ["local", pytest.param("spark", marks=pytest.mark.cluster)]
CDNOW = ROOT / "conf" / "cdnow.toml"
CREDIT = ROOT / "conf" / "credit_approval.toml"
BY_HAND = """
[history.purchases]
auto = false
features = { recency = "time_since()", frequency = "count(*)", spend = "sum(dollar_value)" }
"""


@pytest.fixture
def command(request, data, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(data)
    (tmp_path / "by_hand.toml").write_text(BY_HAND)
    monkeypatch.chdir(tmp_path)

    def call(line, engine="local", code=0):
        if engine == "spark":
            request.getfixturevalue("spark")
        with pytest.raises(SystemExit) as ended:
            main([*shlex.split(line), "--engine", engine])
        assert ended.value.code == code

    return call


@pytest.mark.parametrize("engine", ENGINES)
def test_outcomes_vintages_and_roll_rates_of_credit_records(command, engine, tmp_path):
    accounts = CREDIT.read_text().partition("[derive]")[0].replace('path = "data/application_record.zip"', "")
    (tmp_path / "accounts.toml").write_text(accounts)
    command("build accounts.toml --output table", engine)

    counts = {"event": 415, "indeterminate": 3_252, "non_event": 32_516, "immature": 9_802}
    assert pd.read_parquet("table").outcome.value_counts().to_dict() == counts
    found = json.loads((tmp_path / "table/_outcomes.json").read_text())
    assert found["counts"] == counts
    vintage = {point["age"]: point for point in found["vintages"] if point["vintage"] == "-24"}
    points = [vintage[age] for age in ("3", "6", "12", "24")]
    assert [point["mature"] for point in points] == [894] * 4
    assert [point["events"] + point["indeterminates"] for point in points] == [18, 37, 82, 107]
    assert found["roll_rates"]["counts"][:4] == [
        [25_588, 888, 29, 43, 3_337],
        [898, 327, 21, 23, 169],
        [79, 11, 3, 8, 1],
        [43, 4, 1, 56, 7],
    ]
    assert "Vintage curves" in (tmp_path / "table/_report.html").read_text()


@pytest.mark.parametrize("engine", ENGINES)
def test_purchases_and_churn_at_cdnow(command, engine, tmp_path):
    command(f"build {CDNOW} by_hand.toml --output table", engine)
    table = pd.read_parquet("table")
    assert len(table) == 23_570
    assert table.frequency_3m.sum() == 7_558
    assert (table.frequency_3m > 0).sum() == 4_263
    assert table.spend_3m.sum() == pytest.approx(292_395.37)
    assert (table.outcome == "event").sum() == 17_486
    [source] = json.loads((tmp_path / "table/_run.json").read_text())["inputs"]
    assert source.endswith("CDNOW_master.txt")


def test_an_output_may_not_hold_a_source(command, capsys):
    command(f"build {CDNOW} --set history.purchases.path=out/log.txt --output out", code=2)
    assert "contains the input" in " ".join(capsys.readouterr().err.split())


@pytest.mark.cluster
def test_proposed_features_match_those_chosen_by_hand(command, tmp_path):
    command(f"run {CDNOW} --output auto")
    command(f"run {CDNOW} by_hand.toml --set history.purchases.windows=all --output hand")
    auto, hand = (json.loads((tmp_path / name / "metrics.json").read_text()) for name in ("auto", "hand"))
    assert auto["holdout"]["gini"] > hand["holdout"]["gini"] - 0.01 > 0.5
    assert auto["findings"] == []

    command(f"score {CDNOW} --model auto/scorecard.json --set cases.at=1998-07-01 --output scored")
    assert pd.read_parquet("scored").score.count() == 23_570
    command(f"score {CDNOW} --model auto/scorecard.json --set cases.at=1999-01-01 --output late", code=2)


@pytest.mark.cluster
def test_a_card_from_applications_and_their_twins(command, tmp_path):
    def findings(folder):
        return [
            one["code"] for one in json.loads((tmp_path / folder / "metrics.json").read_text())["findings"]
        ]

    command(f"run {CREDIT} --output card")
    assert "Vintage curves" in (tmp_path / "card/report.html").read_text()
    assert "twins_in_holdout" not in findings("card")
    command(f"run {CREDIT} --set split.keys=ID --output by_id")
    assert "twins_in_holdout" in findings("by_id")
