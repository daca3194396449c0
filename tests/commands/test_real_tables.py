"""The commands on public tables, as a user types them, with no Java."""

import json
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score


@pytest.fixture
def on_table(command, data):
    def call(name, file, target, event, *flags):
        source = ["--input", str(data / f"{file}.csv"), "--target", target, "--event", event]
        return command([name, *source, "--output", "out", "--no-report", *flags]).out, Path("out")

    return call


SKIP_TITLE = ["--set", "input.skip_rows=1"]
TOKYO = ["--encoding", "cp932", "--set", "binning.special=不明"]
BERLIN = ["--encoding", "cp1252", "--set", "input.null_values=Hellersdorfer Promenade"]
IBM_NOTES = [
    "Skipped Over18",
    "Skipped EmployeeCount",
    "Skipped StandardHours",
    "Skipped EmployeeNumber",
]


@pytest.mark.parametrize(
    ("arguments", "among_the_strongest", "pointed_out"),
    [
        (["ibm_hr_attrition", "Attrition", "Yes"], "OverTime", IBM_NOTES),
        (["german_credit", "creditability", "bad"], "status_of_existing_checking_account", []),
        (["hmeq", "BAD", "1"], "DEBTINC", []),
        (["telco_churn", "Churn", "Yes"], "Contract", ["Skipped customerID an id"]),
        (["titanic_train", "Survived", "1"], "Sex", ["Skipped Name", "Skipped PassengerId"]),
        (["bank-full", "y", "yes"], "duration", ["Suspected leakage"]),
        (["breast_cancer", "target", "1"], "worst perimeter", []),
        (
            ["taiwan_default_two_headers", "default payment next month", "1", *SKIP_TITLE],
            "PAY_0",
            ["Skipped ID"],
        ),
        (["berlin_accidents_2019", "IstRad", "1", *BERLIN], "UTYP1", ["Skipped UJAHR"]),
        (["tokyo_2021_car_breakins_cp932", "現金被害の有無", "あり", *TOKYO], "発生場所", ["Skipped 罪名"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) and value else "",
)
def test_fit_ranks_features_and_points_out_ids_and_constants(
    on_table, arguments, among_the_strongest, pointed_out
):
    printed, out = on_table("fit", *arguments)
    assert among_the_strongest in pd.read_csv(out / "features.csv").feature[:4].tolist()
    summary, _, table = printed.partition("Skipped column")
    skipped = [f"Skipped {' '.join(line.split())}" for line in table.splitlines()]
    assert [note for note in pointed_out if note not in " ".join([summary, *skipped, table])] == []


@pytest.mark.parametrize(
    ("arguments", "gini"),
    [(["hmeq", "BAD", "1"], 0.8217), (["german_credit", "creditability", "bad"], 0.5387)],
    ids=["hmeq", "german"],
)
def test_run_needs_only_the_target_and_accounts_for_every_column(on_table, data, arguments, gini):
    _, out = on_table("run", *arguments)
    assert json.loads((out / "metrics.json").read_text())["holdout"]["gini"] == approx(gini, abs=0.002)
    columns = pd.read_csv(out / "features.csv")
    assert sorted(columns.feature) == sorted(pd.read_csv(data / f"{arguments[0]}.csv").columns)
    assert columns.step.notna().equals(~columns.selected)
    assert set(pd.read_csv(out / "scorecard.csv").feature) == set(columns.feature[columns.selected])


def test_a_card_scores_and_monitors_the_table_that_it_came_from(on_table, command, data):
    on_table("run", "hmeq", "BAD", "1")
    applied = f"--model out/scorecard.json --input {data}/hmeq.csv"
    command(f"score {applied} --output scored")
    command(f"monitor {applied} --max-psi 0.01 --output drift")
    scored = pd.read_parquet("scored")
    assert len(scored) == 5_960
    gini = 2 * roc_auc_score(scored.BAD.astype(int), -scored.score) - 1
    assert json.loads(Path("drift/monitor.json").read_text())["score"]["gini"] == approx(gini)
