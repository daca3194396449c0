import json
import subprocess
import sys

import pandas as pd
import pytest


def evaluate(folder, *arguments, output="out"):
    command = [sys.executable, "-m", "woe_spark", "evaluate", *arguments, "--output", output, "--no-report"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def saved(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_the_attrition_example(tmp_path):
    rows = ["leaves,leaves,0.9"] + ["leaves,stays,0.2", "stays,leaves,0.9"] * 10 + ["stays,stays,0.2"] * 100
    lines = ["left,guess,risk,site", *(f"{row},{'ab'[i % 2]}" for i, row in enumerate(rows))]
    (tmp_path / "staff.csv").write_text("\n".join(lines))
    columns = ["--target", "left", "--event", "leaves", "--prediction", "guess", "--score", "risk"]
    done = evaluate(tmp_path, "--input", "staff.csv", *columns, "--threshold", "0.5", "--by", "site")
    assert done.returncode == 0, done.stderr
    assert "83% accuracy" in done.stdout
    assert "9% recall" in done.stdout
    assert ["Kappa", "0.000"] in [line.split()[:2] for line in done.stdout.splitlines()]
    assert 'no better than chance and worse than always answering "stays"' in done.stdout
    metrics = saved(tmp_path / "out")
    assert (metrics["kappa"], metrics["at_threshold"]["kappa"], metrics["auc"]) == (0, 0, 0.5)
    table = pd.read_csv(tmp_path / "out" / "metrics.csv")
    assert table[table["metric"] == "rows_used"]["value"].tolist() == [121, 61, 60]


def test_typed_and_saved_matrices_need_no_spark(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "no-java"))
    labels = ["--set", 'evaluate.labels=["=1+1", "leaves"]', "--event", "leaves"]
    assert evaluate(tmp_path, "--matrix", "[[100, 10], [10, 1]]", *labels, output="a").returncode == 0
    assert (
        evaluate(tmp_path, "--set", "evaluate.matrix=[[1, 2], [3, 4]]", *labels, output="b").returncode == 0
    )
    done = evaluate(tmp_path, "--matrix", "a/metrics.json", "b/metrics.json")
    assert "Starting Spark" not in done.stderr
    assert saved(tmp_path / "out")["confusion_matrix"] == [[101, 12], [13, 5]]
    assert set(pd.read_csv(tmp_path / "out" / "metrics.csv")["class"].dropna()) == {"'=1+1", "leaves"}


@pytest.mark.parametrize(
    ("arguments", "message"), [(["--matrix", "[[1, 2]"], "is malformed"), (["--target", "y"], "--prediction")]
)
def test_mistakes_exit_with_2(tmp_path, arguments, message):
    done = evaluate(tmp_path, *arguments)
    assert done.returncode == 2
    assert message in done.stderr
