"""A scheduler signals only the process that it started, which for spark-submit is the JVM."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pyspark
import pytest

import woe_spark as ws
from tests.api.loans import loans
from tests.conftest import ROOT

pytestmark = pytest.mark.cluster

STALL = "IF(x0 > 100, true, reflect('java.lang.Thread', 'sleep', 600000L) IS NULL)"


def test_sigterm_to_spark_submit_is_on_record_by_the_time_it_exits(tmp_path):
    rows = loans().drop(columns="on")
    rows.to_parquet(tmp_path / "loans.parquet")
    ws.fit(rows, "y", include="x0").save(tmp_path / "model.json")
    job = [Path(pyspark.__file__).parent / "bin/spark-submit", "--master", "local[1]"]
    job += ["--conf", "spark.ui.enabled=false", ROOT / "jobs/transform.py", "--model", "model.json"]
    job += ["--input", "loans.parquet", "--output", "out", "--filter", STALL]
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "PYSPARK_DRIVER_PYTHON": sys.executable}
    with subprocess.Popen(job, cwd=tmp_path, env=environment, start_new_session=True) as submit:
        try:
            deadline = time.monotonic() + 300
            while not list(tmp_path.glob(".out.woe_spark/*/new/_temporary")):
                assert submit.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            submit.terminate()
            assert submit.wait(60) == 143
        finally:
            # As when a container's first process ends.
            with suppress(ProcessLookupError):
                os.killpg(submit.pid, signal.SIGKILL)
    record = json.loads((tmp_path / "_out.run.json").read_text())
    assert (record["status"], "SIGTERM" in record["error"]) == ("failed", True)
    assert not (tmp_path / "out").exists()
