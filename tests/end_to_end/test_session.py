"""How the commands start Spark, which only a process of its own can show."""

import json
import os
import subprocess
import sys

import pytest

from woe_spark.engines.spark import session

SHOW_SETTINGS = """
import json
from woe_spark.engines.spark.session import session

with session("test", "spark.log", catalog=False) as spark:
    assert spark.range(3).mapInArrow(lambda batches: batches, "id long").count() == 3
    print(json.dumps({row.key: row.value for row in spark.sql("SET").collect()}))
"""


def python(code, folder, **variables):
    environment = {key: value for key, value in os.environ.items() if "SPARK" not in key} | variables
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=240)


@pytest.mark.parametrize(("limit", "megabytes"), [(str(2 * 2**30), 1024), ("1000", 512), ("max", 4096)])
def test_the_heap_fits_the_container(tmp_path, monkeypatch, limit, megabytes):
    (tmp_path / "memory.max").write_text(limit + "\n")
    monkeypatch.setattr(session, "_CONTAINER_LIMITS", [tmp_path / "memory.max", tmp_path / "absent"])
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 8 * 2**30}))
    assert session.heap_megabytes() == megabytes


def test_without_java_the_error_says_how_to_install_it(tmp_path):
    last_lines = python(SHOW_SETTINGS, tmp_path, JAVA_HOME=str(tmp_path)).stderr.splitlines()[-3:]
    assert "SettingsError: Spark needs Java 17" in last_lines[0]
    assert " install " in last_lines[1]
    assert "--engine local" in last_lines[2]


@pytest.mark.cluster
def test_defaults_yield_to_the_users_settings_and_spark_stays_quiet(tmp_path):
    (tmp_path / "spark-defaults.conf").write_text(
        "spark.master local[1]\nspark.driver.memory 700m\nspark.sql.session.timeZone Asia/Tokyo\n"
    )
    result = python(SHOW_SETTINGS, tmp_path, SPARK_CONF_DIR=str(tmp_path))
    settings = json.loads(result.stdout)
    assert result.stderr == ""
    assert (settings["spark.master"], settings["spark.driver.memory"]) == ("local[1]", "700m")
    assert settings["spark.sql.session.timeZone"] == "Asia/Tokyo"
