"""The product as it is deployed: packaged, submitted to separate executors, and killed at work."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyspark
import pytest

import woe_spark as ws

pytestmark = pytest.mark.cluster

ROOT = Path(__file__).parents[2]
ROWS, FILES = 60_000, 6
TIMEOUT = 600
ENVIRONMENT = {key: value for key, value in os.environ.items() if "SPARK" not in key} | {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_SUBMIT_OPTS": os.environ["SPARK_SUBMIT_OPTS"],
    "UV_SYSTEM_CERTS": "true",
}


def call(*command, cwd=None, **variables):
    result = subprocess.run(
        command, cwd=cwd, env=ENVIRONMENT | variables, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert result.returncode == 0, (result.stdout + result.stderr)[-6000:]
    return result


def environment_with(folder, *requirements):
    call("uv", "venv", "--python", sys.executable, folder, cwd=folder.parent)
    call("uv", "pip", "install", "--python", folder, *requirements, cwd=folder.parent)
    return folder / "bin"


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    random = np.random.default_rng(7)
    table = pd.DataFrame(
        {"id": range(ROWS), "debt": random.normal(size=ROWS), "grade": random.choice(list("ABC"), ROWS)}
    )
    table["bad"] = (random.logistic(size=ROWS) + table.debt + (table.grade == "C") > 2).astype(int)
    table["guess"] = (table.debt > 1).astype(int)
    folder = tmp_path_factory.mktemp("loans")
    for part in range(FILES):
        table[part::FILES].to_parquet(folder / f"{part}.parquet", index=False)
    return folder


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(ROOT / "scripts" / "package", folder)
    return folder


@pytest.fixture(scope="module")
def submit(tmp_path_factory, dist):
    """spark-submit to two executors whose Python has numpy and pyarrow, and nothing else."""
    folder = tmp_path_factory.mktemp("cluster")
    bare = environment_with(folder / "bare", f"numpy=={np.__version__}", f"pyarrow=={pa.__version__}")
    # Executors keep their files under SPARK_HOME, so they get one of their own.
    home = folder / "spark"
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    settings = ["spark.ui.enabled=false", "spark.log.level=WARN", f"spark.sql.files.minPartitionNum={FILES}"]
    settings.append(f"spark.executor.extraJavaOptions={os.environ['SPARK_SUBMIT_OPTS']}")
    options = ["--master", "local-cluster[2,1,1024]", "--py-files", dist / "woe_spark.zip"]
    options += [word for setting in settings for word in ("--conf", setting)]
    variables = {
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_DRIVER_PYTHON": sys.executable,
        "PYSPARK_PYTHON": str(bare / "python"),
    }
    return lambda *job, cwd: call(home / "bin" / "spark-submit", *options, *job, cwd=cwd, **variables)


def assert_exact(model_path, loans):
    table, bins = pd.read_parquet(loans), ws.load(model_path).bins()
    ranges = bins[(bins.feature == "debt") & (bins.kind == "range")]
    assert len(ranges) > 2
    for row in ranges.fillna({"lower": -np.inf, "upper": np.inf}).to_dict("records"):
        inside = table.bad[(table.debt >= row["lower"]) & (table.debt < row["upper"])]
        assert (row["count"], row["events"]) == (len(inside), inside.sum())
    assert set(bins.groupby("feature")["count"].sum()) == {ROWS}


def test_executors_need_only_the_zip(submit, dist, loans, tmp_path):
    submit(dist / "jobs" / "fit.py", "--input", loans, "--target", "bad", "--output", "out", cwd=tmp_path)
    assert_exact(tmp_path / "out" / "model.json", loans)
    assert json.loads((tmp_path / "out" / "_run.json").read_text())["rows"]["used"] == ROWS


def test_counts_are_exact_when_a_task_fails_or_an_executor_dies(submit, loans, tmp_path):
    result = submit(Path(__file__).with_name("faulty_driver.py"), loans, cwd=tmp_path)
    faults = {"failed", "killed", "written", "direct_failed", "direct_killed"}
    assert {path.stem for path in tmp_path.glob("*.struck")} == faults
    assert "Lost executor" in result.stderr
    assert_exact(tmp_path / "calm.json", loans)
    assert len({(tmp_path / f"{name}.json").read_bytes() for name in ("calm", "failed", "killed")}) == 1
    assert int((tmp_path / "rows.txt").read_text()) == ROWS
    assert sorted(pd.read_parquet(tmp_path / "written").id) == list(range(ROWS))
    assert json.loads((tmp_path / "direct_killed" / "_run.json").read_text())["rows"]["used"] == ROWS


def test_a_driver_killed_while_it_writes_leaves_the_old_output_whole(loans, tmp_path):
    def snapshot():
        return {path.name: path.read_bytes() for path in (tmp_path / "encoded").iterdir()}

    command = [sys.executable, "-m", "woe_spark"]
    call(*command, "fit", "--input", loans, "--target", "bad", "--output", "out", "--no-report", cwd=tmp_path)
    transform = [*command, "transform", "--model", "out/model.json", "--input", loans, "--output", "encoded"]
    transform += ["--engine", "spark"]
    call(*transform, "--filter", "id < 100", cwd=tmp_path)
    before = snapshot()

    # The last row never arrives, so the kill finds the write begun and unfinished.
    stall = f"IF(id < {ROWS - 1}, true, reflect('java.lang.Thread', 'sleep', {TIMEOUT}000L) IS NULL)"
    with subprocess.Popen(
        [*transform, "--filter", stall], cwd=tmp_path, env=ENVIRONMENT, start_new_session=True
    ) as driver:
        deadline = time.monotonic() + TIMEOUT
        while not any(
            name.startswith("part-")
            for _, _, names in os.walk(tmp_path / ".encoded.woe_spark")
            for name in names
        ):
            assert driver.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        os.killpg(driver.pid, signal.SIGKILL)
    assert snapshot() == before
    assert json.loads((tmp_path / "_encoded.run.json").read_text())["status"] == "running"

    call(*transform, cwd=tmp_path)
    assert sorted(pd.read_parquet(tmp_path / "encoded").id) == list(range(ROWS))
    assert {path.name for path in tmp_path.iterdir()} == {"out", "encoded"}


@pytest.mark.parametrize(("source", "engine"), [("wheel", "spark"), ("git", "local")])
def test_the_installed_command_runs_the_main_job_quietly(source, engine, dist, loans, tmp_path):
    """With the newest dependencies that a plain install brings, not the locked ones."""
    requirement = next(dist.glob("*.whl")) if source == "wheel" else f"woe_spark @ git+{ROOT.as_uri()}"
    command = environment_with(tmp_path / "venv", requirement) / "woe-spark"
    for line in [
        f"fit --input {loans} --target bad --exclude id guess --output out",
        f"transform --model out/model.json --input {loans} --output out/encoded",
        "evaluate --input out/encoded --target bad --prediction guess --output evaluation",
    ]:
        result = call(command, *line.split(), "--engine", engine, cwd=tmp_path)
        assert all(" INFO " in row or " WARNING " in row for row in result.stderr.splitlines()), result.stderr
        # Python's warnings go to the log. In a notebook they would show at every call.
        log = json.loads((tmp_path / line.split()[-1] / "_run.json").read_text())["log"]
        assert "Warning:" not in Path(log).read_text()

    assert_exact(tmp_path / "out" / "model.json", loans)
    encoded = pd.read_parquet(tmp_path / "out" / "encoded")
    assert (len(encoded), encoded.grade_woe.isna().sum()) == (ROWS, 0)
    metrics = json.loads((tmp_path / "evaluation" / "metrics.json").read_text())
    assert metrics["accuracy"] == pytest.approx((encoded.bad == encoded.guess).mean())
    assert (tmp_path / "out" / "report.html").stat().st_size > 1_000
