"""The commands on the shared SparkSession, and that the local engine writes what Spark does."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.cli import main


@pytest.fixture
def command(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loans().drop(columns="on").to_parquet("loans.parquet")

    def call(line, code=0):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line))
        assert ended.value.code == code, capsys.readouterr().err

    return call


def read_json(path):
    with open(path) as file:
        return json.load(file)


@pytest.mark.portable
@pytest.mark.parametrize("job", ["transform --set transform.keys=id", "score"])
def test_rows_in_bins_that_training_left_empty_are_counted_while_writing(command, job):
    rows = pd.read_parquet("loans.parquet")
    ws.fit_scorecard(rows, ws.fit(rows, "y", exclude="id")).save("card.json")
    rows.assign(x0=rows.x0.mask(rows.index < 600), x1=rows.x1.mask(rows.index < 5)).to_parquet("new.parquet")
    command(f"{job} --model card.json --input new.parquet --engine spark --output out")
    record = read_json("out/_run.json")
    assert record["rows_in_thin_bins"] == {"x0": 600, "x1": 5}
    [warning] = record["warnings"]
    assert warning.startswith("600 rows (20.0%) fall in bins of 'x0'")
    assert not any("thin" in name for name in pd.read_parquet("out"))


def files_of(folder):
    """All but the records of the run, which hold its times."""
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.name[0] not in "_."}


def assert_engines_agree(command, source, target):
    for engine in ("spark", "local"):
        on = f"{source} --engine {engine}"
        command(f"run {on} {target} --output {engine}/card")
        command(f"score --model {engine}/card/scorecard.json {on} --output {engine}/scored")
        command(f"monitor --model {engine}/card/scorecard.json {on} --output {engine}/drift")
        assert read_json(f"{engine}/scored/_run.json")["engine"] == engine
    for folder in ("card", "drift"):
        on_spark = files_of(f"spark/{folder}")
        local = files_of(f"local/{folder}")
        assert local.keys() == on_spark.keys()
        assert [name for name in local if local[name] != on_spark[name]] == []
    # Each engine's writer lays out its Parquet files in its own way, so they are compared as tables.
    on_spark = pq.read_table("spark/scored")
    local = pq.read_table("local/scored")
    assert local.schema.types == on_spark.schema.types
    order = [(name, "ascending") for name in local.schema.names]
    on_spark = on_spark.sort_by(order).to_pydict()
    for name, values in local.sort_by(order).to_pydict().items():
        # Each engine has its own exponential, which may differ in the last bit.
        is_rounded = name in ("probability", "prediction")
        assert on_spark[name] == (pytest.approx(values, rel=1e-13) if is_rounded else values), name


@pytest.fixture
def in_utc(spark):
    """As a command sets up a session of its own."""
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    yield
    spark.conf.set("spark.sql.session.timeZone", before)


@pytest.mark.portable
def test_both_engines_write_the_same_files(command):
    assert_engines_agree(command, "--input loans.parquet --filter 'x2 > -2'", "--target y --exclude id")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.cluster)


@pytest.mark.parametrize(
    ("file", "flags", "target"),
    [
        ("hmeq", "", "BAD"),
        slow("titanic_train", "", "Survived"),
        slow("ibm_hr_attrition", "", "Attrition --event Yes"),
        slow("german_credit", "", "creditability --event bad"),
        slow("telco_churn", "", "Churn --event Yes"),
        slow("bank-full", "", "y --event yes"),
        slow("breast_cancer", "", "target"),
        slow("taiwan_default_two_headers", "--set input.skip_rows=1", "'default payment next month'"),
        slow(
            "berlin_accidents_2019",
            "--encoding cp1252 --set 'input.null_values=Hellersdorfer Promenade'",
            "IstRad",
        ),
        slow(
            "tokyo_2021_car_breakins_cp932",
            "--encoding cp932 --set binning.special=不明",
            "現金被害の有無 --event あり",
        ),
        slow("winequality-white", "", "quality --kind continuous"),
    ],
)
def test_both_engines_agree_on_public_tables(command, in_utc, data, file, flags, target):
    assert_engines_agree(command, f"--input {data / file}.csv {flags}", f"--target {target}")
