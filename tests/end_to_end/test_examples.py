"""The examples in conf/ and docs/, run as they are written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from pytest import approx

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.cluster


@pytest.fixture
def shell(tmp_path):
    """Runs a script in a scratch folder that looks like the checkout."""
    for name in ("conf", "jobs", "scripts"):
        (tmp_path / name).symlink_to(ROOT / name)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(script):
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    return run


def test_titanic_through_spark_submit(shell, data, tmp_path):
    (tmp_path / "data").symlink_to(data)
    shell("\n".join(re.findall(r"spark-submit .*", (ROOT / "conf" / "titanic.toml").read_text())))
    bins = pd.read_csv(tmp_path / "out/titanic/bins.csv")
    published = [-0.852777, 0.005203, 0.079502, -0.253047, 0.000497, -0.087625, 0.705367, 0.416233]
    assert bins.woe.tolist() == approx(published, abs=5e-7)
    passengers = pd.read_parquet(tmp_path / "out/titanic_woe")
    by_hand = pd.cut(passengers.Age, range(0, 71, 10), labels=False).fillna(7).map(dict(enumerate(published)))
    assert len(passengers) == 891
    assert passengers.Age_woe.tolist() == approx(by_hand.tolist(), abs=5e-7)


def test_the_tutorial(shell, tmp_path):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    printed = shell(
        "".join(code if kind == "sh" else f"python - <<'END'\n{code}END\n" for kind, code in blocks)
    )
    out = tmp_path / "out" / "tutorial"
    assert "monitor exited with 3" in printed
    drift = json.loads((out / "monitor/monitor.json").read_text())
    assert [
        name for name, found in drift["periods"]["2025-12"]["features"].items() if found["psi"] > 0.1
    ] == ["card_utilisation"]
    assert len(drift["tripped"]) == 1
    scored = pd.read_parquet(out / "scored").set_index("loan_id")
    in_sql = duckdb.connect().register("loans", pd.read_parquet(tmp_path / "out/demo/loans.parquet"))
    in_sql = in_sql.execute((out / "card.sql").read_text()).df().set_index("loan_id").loc[scored.index]
    assert in_sql.score.tolist() == scored.score.tolist()
    for page in ("card", "monitor", "rebinned"):
        assert "<svg" in (out / page / "report.html").read_text()
