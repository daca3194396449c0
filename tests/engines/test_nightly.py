"""Checks before publishing and one partition at a time, through the commands, on both engines."""

import json
import os
import shlex
import uuid
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.cli import main

SCORE = "score --model card.json --input days"


@pytest.fixture
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = loans(rows=1200).drop(columns="on").assign(id=range(1200), region=np.resize([1, 2], 1200))
    rows["grade"] = np.where(rows.x1 > 0, "high", "low")
    ws.fit_scorecard(rows, ws.fit(rows, "y", include=["x0", "grade"])).save("card.json")
    return rows[["id", "x0", "grade", "region"]][:100]


def pytest_generate_tests(metafunc):
    """Tests run locally, and those marked `portable` on Spark too. The rest do so among the slow tests."""
    slow = pytest.mark.cluster
    on_spark = () if metafunc.definition.get_closest_marker("portable") else slow
    if "output" in metafunc.fixturenames:
        cases = [("local", "folder"), ("local", "delta"), pytest.param("spark", "folder", marks=on_spark)]
        cases += [pytest.param("spark", kind, marks=slow) for kind in ("delta", "catalog", "database")]
        metafunc.parametrize(("command", "output"), cases, indirect=True)
    elif "command" in metafunc.fixturenames:
        metafunc.parametrize("command", ["local", pytest.param("spark", marks=on_spark)], indirect=True)


@pytest.fixture
def command(request, capsys):
    if request.param == "spark":
        request.getfixturevalue("spark")

    def call(line, code=0):
        with pytest.raises(SystemExit) as ended:
            main([*shlex.split(line), "--engine", request.param])
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return " ".join(printed.err.split())

    return call


def deliver(folder, rows):
    """`folder` is a partition, or the number of a day."""
    path = Path("days", f"day=2025-03-0{folder}" if isinstance(folder, int) else folder)
    path.mkdir(parents=True, exist_ok=True)
    rows.to_parquet(path / "part.parquet", index=False)


@pytest.fixture
def output(request):
    """The flags for a kind of output, and a way to read it back."""
    name = f"scored_{uuid.uuid4().hex[:8]}"
    if request.param == "folder":
        yield SimpleNamespace(flags="--output out", read=lambda: pd.read_parquet("out"))
    elif request.param == "delta":
        table = pytest.importorskip("deltalake").DeltaTable
        flags = "--output out --output-format delta"
        yield SimpleNamespace(
            flags=flags, read=lambda: table("out").to_pyarrow_dataset().to_table().to_pandas()
        )
    elif request.param == "catalog":
        spark = request.getfixturevalue("spark")
        yield SimpleNamespace(flags=f"--output-table {name}", read=lambda: spark.table(name).toPandas())
        spark.sql(f"DROP TABLE IF EXISTS {name}")
    else:
        if os.environ.get("TEST_SPARK_CONNECT"):
            pytest.skip("the embedded database needs Spark's JVM")
        spark = request.getfixturevalue("spark")
        url = f"jdbc:derby:memory:{name};create=true"
        spark._jvm.System.setProperty(
            "derby.stream.error.file", str(request.getfixturevalue("tmp_path") / "log")
        )
        flags = f"--output-table {name} --output-format jdbc --set 'output.options.url={url}'"
        yield SimpleNamespace(flags=flags, read=lambda: spark.read.jdbc(url, name).toPandas())


@pytest.mark.portable
def test_bad_nights_leave_the_output_and_a_correction_replaces_its_day(book, command, output, monkeypatch):
    from woe_spark.io.write_spark import SparkRows

    begin = SparkRows.__init__

    def without_a_second_scan(self, *arguments):
        begin(self, *arguments)
        self._flagged = None

    monkeypatch.setattr(SparkRows, "__init__", without_a_second_scan)
    line = f"{SCORE} {output.flags} --partition-by day region --keys id --set score.reasons=0"
    one_day = f"{line} --partition day=2025-03-02"
    deliver(1, book)
    deliver(2, book.assign(id=book.id + 100))
    command(line)

    deliver(2, book[:0])
    assert "has no rows, and checks.min_rows is 1" in command(one_day, code=2)
    deliver(2, book.assign(grade=book.grade.str.upper()))
    assert "'grade': 100 of 100 rows" in command(one_day, code=2)
    # Half the rows have moved to the other region, and the ids have become doubles.
    deliver(2, book.assign(id=book.id + 200.0, region=2))
    assert "--partition day=2025-03-02" in command(f"{line} --filter \"day = '2025-03-02'\"", code=2)
    assert sorted(output.read().id) == list(range(200))

    command(one_day)
    scored = output.read().sort_values("id")
    assert scored.id.tolist() == [*range(100), *range(200, 300)]
    assert scored.score.tolist() == ws.load("card.json").score(book).score.tolist() * 2
    assert (set(scored) & set(book), scored.id.dtype) == ({"id", "region"}, "int64")


@pytest.mark.portable
def test_a_feature_that_one_days_files_lack_is_not_invented(book, command):
    deliver(1, book)
    deliver(2, book.drop(columns=["x0", "grade"]))
    assert "'x0' is absent" in command(f"{SCORE} --output out --partition day=2025-03-02", code=2)
    line = "transform --model card.json --input days --output out --filter \"day = '2025-03-02'\""
    assert "'x0': 100 of 100 rows (100.0%), against 0.0% in training. 'grade'" in command(line, code=2)
    assert not Path("out").exists()
    command(f"{line} --set checks.max_unknown_rise=false")
    assert len(pd.read_parquet("out")) == 100


def test_missing_values_are_told_from_the_rest_of_a_bin_that_they_share(book, command):
    rows = loans().assign(x0=lambda rows: rows.x0.mask(rows.index < 60))
    model = ws.fit(rows, "y", include="x0", overrides={"x0": {"cuts": [0], "merge_missing": "nearest"}})
    assert any("| missing" in label for label in model.bins().bin)
    model.save("model.json")
    line = "transform --model model.json --input days --output out --partition day=2025-03-01"
    for value, code in [(-1.0, 0), (1.0, 0), (np.nan, 2)]:
        deliver(1, book.assign(x0=value))
        command(line, code)


def test_a_value_that_the_outputs_type_cannot_hold_is_refused_with_a_remedy_that_works(book, command):
    line = f"{SCORE} --output out --keys id --set score.model_hash=true"
    deliver(1, book)
    command(f"{line} --partition day=2025-03-01")
    deliver(2, book.assign(id=0.5))
    message = command(f"{line} --partition day=2025-03-02", code=2)
    assert "has 'id' as double, and its value 0.5 would change as bigint" in message
    command(f"{line} --partition-by day --set input.types.id=double")
    command(f"{line} --partition day=2025-03-01")
    scored = pd.read_parquet("out")
    assert sorted(scored.id) == sorted([*range(100), *[0.5] * 100])
    assert set(scored.model_hash) == {json.loads(Path("out/_run.json").read_text())["model_hash"]}


def test_an_empty_input_fails_monitor_and_may_be_allowed_for_score(book, command):
    deliver(1, book)
    command(f"{SCORE} --output out --partition day=2025-03-01")
    deliver(1, book[:0])
    watch = "monitor --model card.json --input days --output watch --partition day=2025-03-01"
    assert "checks.min_rows" in command(watch, code=2)
    command(f"{SCORE} --output out --partition day=2025-03-01 --set checks.min_rows=false")
    assert not list(Path("out").glob("day=*"))


def test_among_stored_levels_only_missing_values_fail_the_check(book, command):
    shops = pd.DataFrame({"shop": [f"s{n % 15_001}" for n in range(30_002)], "y": np.resize([0, 1], 30_002)})
    ws.fit(shops, "y", include="shop", binning={"method": "levels"}).save("model.json")
    assert "15,001 levels" in ws.load("model.json").bins().bin.tolist()
    for value, code in [("s1", 0), ("new", 0), (None, 2)]:
        deliver(1, book.assign(shop=pd.Series(value, book.index, "string")))
        command("transform --model model.json --input days --output out", code)


def test_a_delta_table_keeps_each_type_and_reads_back_as_an_input(book, command):
    table = pytest.importorskip("deltalake").DeltaTable
    moment = pd.Timestamp("2025-03-01 01:02:03.456789")
    rows = book.assign(at=moment, zoned=moment.tz_localize("UTC"), fee=Decimal("1.25"), region="a b:100%")
    rows = rows.astype({"at": "datetime64[us]", "zoned": "datetime64[us, UTC]"}).assign(note=None)
    line = f"{SCORE} --output out --output-format delta --partition-by day region --partition day=2025-03-01"
    # A column with no value takes the type that the table has for it.
    for delivered in (rows.assign(note="text"), rows):
        deliver(1, delivered)
        command(line)
    stored = table("out").to_pyarrow_dataset().to_table().to_pandas()
    assert stored[list(rows)].to_dict("records") == rows.to_dict("records")
    command("monitor --model card.json --input out --partition day=2025-03-01 --output watch --no-report")
    record = json.loads(Path("watch/_run.json").read_text())
    assert (record["rows"]["read"], *record["input_versions"].values()) == (100, 1)


@pytest.mark.parametrize("months", [("12", "01", "01"), ("09", "10", "10")], ids="-".join)
def test_months_with_and_without_a_zero_share_a_table(book, command, output, months):
    for month in months:
        deliver(f"month={month}", book)
        command(f"{SCORE} {output.flags} --partition month={month}")
    counts = output.read()["month"].astype(int).value_counts()
    assert counts.to_dict() == {int(month): 100 for month in months}


def test_an_output_that_names_months_without_their_zero_goes_on_so(book, command):
    deliver("month=03", book)
    command(f"{SCORE} --output out --partition-by month --set input.types.month=integer")
    command(f"{SCORE} --output out --partition-by month")
    command(f"{SCORE} --output out --partition month=03")
    assert [path.name for path in Path("out").glob("month=*")] == ["month=3"]


def test_hours_below_the_day_keep_their_type(book, command):
    deliver("day=1/hour=10", book)
    deliver("day=2/hour=09", book)
    command(f"{SCORE} --output out --partition day=1")
    command(f"{SCORE} --output out --partition day=2")
    assert pd.read_parquet("out")["hour"].value_counts().to_dict() == {9: 100, 10: 100}


def test_csv_partitions_have_their_columns_in_one_order(book, command):
    deliver("day=1", book)
    deliver("day=2", book.iloc[:, ::-1])
    for day in (1, 2):
        command(f"{SCORE} --output out --output-format csv --partition day={day}")
    first, second = (pd.read_csv(next(Path(f"out/day={day}").glob("part-*"))) for day in (1, 2))
    pd.testing.assert_frame_equal(first, second)
    assert sorted(first["id"]) == sorted(book["id"])


def test_one_dead_day_fails_a_backfill_and_a_region_without_the_feature_does_not(book, command):
    for day in range(1, 9):
        deliver(f"day=2025-03-0{day}", book.drop(columns="x0") if day == 4 else book)
    message = command(f"{SCORE} --output out --partition-by day", 2)
    assert "'x0' in day=2025-03-04: 100 of 100 rows" in message
    assert "day=2025-03-05" not in message
    assert not Path("out").exists()

    Path("days/day=2025-03-04/part.parquet").unlink()
    deliver("day=2025-03-04", book.drop(columns="x0").assign(region=3))
    command(f"{SCORE} --output out --partition-by region")
    assert len(pd.read_parquet("out")) == 800
