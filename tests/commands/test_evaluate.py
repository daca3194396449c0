import json

import pandas as pd
import pytest


@pytest.fixture
def evaluate(command):
    def call(*arguments, output="out", code=0):
        return command(["evaluate", *arguments, "--output", output, "--no-report"], code)

    return call


def saved(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_the_attrition_example(evaluate, tmp_path):
    rows = ["leaves,leaves,0.9"] + ["leaves,stays,0.2", "stays,leaves,0.9"] * 10 + ["stays,stays,0.2"] * 100
    lines = ["left,guess,risk,site", *(f"{row},{'ab'[i % 2]}" for i, row in enumerate(rows))]
    (tmp_path / "staff.csv").write_text("\n".join(lines))
    columns = ["--target", "left", "--event", "leaves", "--prediction", "guess", "--score", "risk"]
    done = evaluate("--input", "staff.csv", *columns, "--threshold", "0.5", "--by", "site")
    assert "83% accuracy" in done.out
    assert "9% recall" in done.out
    assert ["Kappa", "0.000"] in [line.split()[:2] for line in done.out.splitlines()]
    assert 'no better than chance and worse than always answering "stays"' in done.out
    metrics = saved(tmp_path / "out")
    assert (metrics["kappa"], metrics["at_threshold"]["kappa"], metrics["auc"]) == (0, 0, 0.5)
    table = pd.read_csv(tmp_path / "out" / "metrics.csv")
    assert table[table["metric"] == "rows_used"]["value"].tolist() == [121, 61, 60]


def test_typed_and_saved_matrices_need_no_table(evaluate, tmp_path):
    labels = ["--set", 'evaluate.labels=["=1+1", "leaves"]', "--event", "leaves"]
    evaluate("--matrix", "[[100, 10], [10, 1]]", *labels, output="a")
    evaluate("--set", "evaluate.matrix=[[1, 2], [3, 4]]", *labels, output="b")
    evaluate("--matrix", "a/metrics.json", "b/metrics.json")
    assert saved(tmp_path / "out")["confusion_matrix"] == [[101, 12], [13, 5]]
    assert set(pd.read_csv(tmp_path / "out" / "metrics.csv")["class"].dropna()) == {"'=1+1", "leaves"}


@pytest.mark.parametrize(
    ("arguments", "message"), [(["--matrix", "[[1, 2]"], "is malformed"), (["--target", "y"], "--prediction")]
)
def test_mistakes_exit_with_2(evaluate, arguments, message):
    assert message in evaluate(*arguments, code=2).err
