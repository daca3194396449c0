"""Which engine a command chooses, and what it says of its choice. No test here starts a JVM."""

import datetime as dt
import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.errors import SettingsError

FIT = "fit --input loans.parquet --target y --include x0 --output out --no-report --set output.record=r.json"
SCORE = "score --model card.json --input loans.parquet --set output.record=r.json"


@pytest.fixture(autouse=True)
def files(command):
    rows = loans(rows=500).drop(columns="on")
    rows.to_parquet("loans.parquet")
    ws.fit_scorecard(rows, ws.fit(rows, "y", include="x0")).save("card.json")


@pytest.fixture
def chosen(command, monkeypatch):
    """Gives the engine of a command line and its reason. A command that asks for a session ends there."""

    def refuse(*_):
        raise SettingsError("A session was asked for.")

    monkeypatch.setattr("woe_spark.engines.spark.session.session", refuse)

    def call(line):
        done = command(line, code=None)
        record = json.loads(Path("r.json").read_text())
        assert f"The engine is {record['engine']}. {record['engine_reason']}" in done.err
        assert ("A session was asked for" in done.err) == (record["engine"] == "spark")
        assert done.code == (2 if record["engine"] == "spark" else 0)
        return f"{record['engine']}: {record['engine_reason']}"

    return call


def test_a_small_file_is_read_in_this_process_unless_told_otherwise(chosen):
    assert chosen(FIT).startswith("local: The input has only 0.1 MB")
    assert chosen(f"{FIT} --filter 'x0 > -1'").startswith("local: ")
    assert chosen(f"{FIT} --engine spark") == "spark: --engine asks for it."


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SPARK_REMOTE", "sc://localhost"),
        ("MASTER", "local[1]"),
        ("PYSPARK_SUBMIT_ARGS", "--master local[1] pyspark-shell"),
    ],
)
def test_a_master_or_a_server_is_used_unless_told_otherwise(chosen, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    assert chosen(FIT).startswith(f"spark: {variable} names")
    assert chosen(f"{FIT} --engine local").startswith("local: ")


@pytest.mark.parametrize(
    ("line", "engine"), [("spark.master yarn", "spark"), ("# spark.master yarn", "local")]
)
def test_a_master_may_be_set_in_the_defaults_file(chosen, monkeypatch, line, engine):
    Path("spark-defaults.conf").write_text(f"spark.driver.memory 1g\n{line}\n")
    monkeypatch.setenv("SPARK_CONF_DIR", os.getcwd())
    assert chosen(FIT).startswith(engine)


def test_a_submitted_job_is_always_on_the_cluster(chosen, monkeypatch):
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "0")
    # There is no JVM behind that port to be asked to wait.
    monkeypatch.setattr("woe_spark.engines.spark.session.stopping_with_the_jvm", nullcontext)
    assert chosen(FIT) == "spark: spark-submit started the job."


def test_the_size_counts_every_table_that_is_read(chosen, monkeypatch):
    monkeypatch.setattr("woe_spark.cli.engine.MAX_LOCAL_BYTES", os.path.getsize("loans.parquet"))
    with_holdout = f"{FIT} --set split.input.path=loans.parquet"
    assert chosen(with_holdout).startswith("local: ")
    assert "which is over" in chosen(with_holdout.replace("fit", "run"))
    assert chosen(with_holdout.replace("fit", "run") + " --engine local").startswith("local: ")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (FIT.replace("--input loans.parquet", "--input-table loans"), "table"),
        (f"{FIT} --filter 'xxhash64(id) > 0'", "xxhash64"),
        (f"{SCORE} --output-table scored", "output.table"),
        (f"{SCORE} --output out --output-format avro", "avro"),
    ],
)
def test_what_needs_a_jvm_gets_one_or_is_refused_by_name(chosen, command, line, named):
    engine, _, reason = chosen(line).partition(": ")
    assert (engine, named in reason.lower()) == ("spark", True)
    assert f"Error: {reason} Use --engine spark or auto." in command(f"{line} --engine local", code=2).err
    assert not Path("out").exists()


def test_spark_does_not_add_to_the_rows_that_were_written_before_it_was_needed(command, monkeypatch):
    rows = pa.table(pd.read_parquet("loans.parquet"))
    os.mkdir("old")
    for name, day in {"a": dt.date(2025, 1, 1), "b": dt.date(1, 1, 1)}.items():
        dated = rows.append_column("opened", pa.repeat(day, len(rows)))
        notes = {"org.apache.spark.version": "2.4.8"}
        pq.write_table(dated.replace_schema_metadata(notes), f"old/{name}.parquet")

    def count_staged(*_):
        raise SettingsError(f"{len(list(Path().rglob('part-*')))} files are staged.")

    monkeypatch.setattr("woe_spark.engines.spark.session.session", count_staged)
    monkeypatch.setattr("woe_spark.io.write_local._GATHERED_BYTES", 1)
    monkeypatch.setattr("pyarrow.cpu_count", lambda: 1)
    assert (
        "Error: 0 files are staged" in command("score --model card.json --input old --output out", code=2).err
    )


def test_a_command_that_reads_no_table_starts_nothing(command):
    command(FIT)
    command("rebin --counts out/counts.parquet --output again --no-report --engine spark")
    assert json.loads(Path("again/_run.json").read_text())["engine"] == "local"


def test_an_unknown_engine_is_refused(command):
    assert "Use auto, spark or local" in command(f"{FIT} --engine duckdb", code=2).err


def in_new_process(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True)
    lines = done.stderr.splitlines()
    done.imported = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}
    done.said = [line for line in lines if not line.startswith("import time:") and " INFO " not in line]
    return done


def test_scoring_a_small_file_imports_nothing_that_it_does_not_need():
    done = in_new_process("-m", "woe_spark", *SCORE.split(), "--output", "out")
    assert (done.returncode, done.said) == (0, [])
    assert not done.imported & {"pyspark", "scipy", "matplotlib", "sqlglot", "jinja2"}
    expected = ws.load("card.json").score(pd.read_parquet("loans.parquet"))
    assert pd.read_parquet("out").score.tolist() == expected.score.tolist()


def test_without_java_the_message_is_short_and_names_both_remedies():
    done = in_new_process("-m", "woe_spark", *FIT.split(), "--engine", "spark")
    assert (done.returncode, len(done.said) <= 3) == (2, True), done.said
    assert "Spark needs Java" in done.said[0]
    assert "--engine local" in " ".join(done.said)


def test_in_python_a_path_needs_no_session():
    code = """
import pandas as pd, woe_spark as ws
model = ws.fit("loans.parquet", "y", include="x0")
assert model.transform("loans.parquet").equals(model.transform(pd.read_parquet("loans.parquet")))
ws.fit("loans.parquet", "y", input={"filter": "xxhash64(id) > 0"})
"""
    done = in_new_process("-c", code)
    assert "Start a SparkSession first" in done.said[-1], done.said
    assert "pyspark" not in done.imported
