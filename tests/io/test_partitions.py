"""One partition among many, codes in folders' names, and files that disagree on a type."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileSystem

from tests.io.tables import rows, types
from woe_spark.errors import DataError, SettingsError
from woe_spark.io.files import Files
from woe_spark.values.text_types import ColumnUses


@pytest.fixture
def part(tmp_path):
    def write(folder, save=pq.write_table, name="part.parquet", **columns):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        save(pa.table(columns), tmp_path / folder / name)
        return tmp_path / folder / name

    return write


def test_no_other_partition_is_listed(part, tmp_path, monkeypatch):
    parts = [part(f"region={region}/day={day}", n=[1]) for region in "ab" for day in (1, 2)]
    listed = []
    ls = LocalFileSystem.ls
    monkeypatch.setattr(LocalFileSystem, "ls", lambda fs, path, **k: listed.append(path) or ls(fs, path, **k))
    assert Files(str(tmp_path), {"day": "2"}).uris == [f"file://{one}" for one in parts[1::2]]
    assert {path.removeprefix(str(tmp_path)) for path in listed} == {"", "/region=a/day=2", "/region=b/day=2"}
    with pytest.raises(DataError, match="has no partition day=3; its last is day=2"):
        _ = Files(str(tmp_path), {"day": "3"}).uris


def test_another_days_damage_does_not_block_this_one(read, part, tmp_path):
    part("day=a%20b", n=[1, 2], kind=["x", "y"])
    damaged = part("day=2", n=[3])
    damaged.write_bytes(damaged.read_bytes()[:-20])
    table = read(tmp_path, partition="day=a b")
    assert rows(table) == [(1, "x", "a b"), (2, "y", "a b")]
    assert rows(read(tmp_path, partition=["day=a b", "kind=y"])) == [(2, "y", "a b")]
    with pytest.raises(DataError, match=f"{damaged} is damaged.*--partition day="):
        read(tmp_path)


def test_a_partition_of_other_sources(read, write, tmp_path):
    write("n\n1\n", "csv/day=1/a.csv")
    write("other\n2\n", "csv/day=2/a.csv")
    assert rows(read(tmp_path / "csv", partition="day=1")) == [(1, 1)]
    dated = write("id,day\n0,2025-03-01\n1,2025-03-02\n")
    assert [row[0] for row in rows(read(dated, partition="day=2025-03-02"))] == [1]
    with pytest.raises(SettingsError, match="Give a whole date"):
        read(dated, partition="day=2025-03")
    with pytest.raises(DataError, match=r"input\.partition names 'dya'"):
        read(dated, partition="dya=1")

    table = pa.table({"n": [1, 2], "day": [1, 2]})
    pytest.importorskip("deltalake").write_deltalake(tmp_path / "delta", table, partition_by=["day"])
    one_day = read(tmp_path / "delta", partition="day=2")
    assert (rows(one_day), len(one_day.pieces)) == ([(2, 2)], 1)


@pytest.mark.parametrize("format", ["parquet", "json"])
def test_codes_in_folders_names_stay_text(read, part, write, tmp_path, format):
    for n, code in enumerate(["007", "01", "1"]):
        folder = f"year=2025/branch={code}"
        part(folder, n=[n]) if format == "parquet" else write(f'{{"n": {n}}}', f"{folder}/a.json")
    assert rows(read(tmp_path)) == [(0, 2025, "007"), (1, 2025, "01"), (2, 2025, "1")]
    assert rows(read(tmp_path, ColumnUses(typed={"branch": "text"}), partition="branch=1")) == [
        (2, 2025, "1")
    ]
    assert rows(read(tmp_path, partition="branch=01", types={"branch": "text"})) == [(1, 2025, "01")]
    assert rows(read(tmp_path, ColumnUses(typed={"branch": "number"}), partition="branch=007")) == [
        (0, 2025, 7)
    ]


def test_numbers_are_widened_where_no_value_changes(read, part, tmp_path):
    cents = pa.array([Decimal("0.25")])
    part("day=01", a=[1], b=pa.array([1], pa.int8()), c=cents, d=["x"], e=pa.array([0.7], pa.float32()))
    part("day=2", a=[2.5], b=[2**40], c=[7], d=pa.array([None], pa.float64()), e=[0.7])
    table = read(tmp_path, ColumnUses(typed={"e": "number"}))
    assert rows(table) == [(1, 1, Decimal("0.25"), "x", 0.7, "01"), (2.5, 2**40, 7, None, 0.7, "2")]
    assert types(table)[:3] == ["double", "int64", "decimal128(21, 2)"]

    long = part("day=3", a=[2**53 + 1])
    with pytest.raises(DataError, match=f"{long} has 'a' as int64, and its value {2**53 + 1} would change"):
        rows(read(tmp_path))
    assert len(rows(read(tmp_path, filter="day = '2' AND a > 0"))) == 1


@pytest.mark.parametrize(("name", "save"), [("a.parquet", pq.write_table), ("a.orc", pa.orc.write_table)])
def test_another_clash_names_the_column_the_files_and_remedies_that_work(read, part, tmp_path, name, save):
    numbers = part("day=1", save, name, a=[1])
    texts = part("day=2", save, name, a=["2.5"])
    with pytest.raises(DataError, match=f"'a' different types: .*int64 in {numbers}") as raised:
        read(tmp_path)
    assert all(
        word in str(raised.value) for word in (f"string in {texts}", "input.types", "--partition day=")
    )
    assert rows(read(tmp_path, types={"a": "number"})) == [(1, 1), (2.5, 2)]


def test_an_absent_partition_is_told_with_the_latest(read, tmp_path):
    for day in ("9", "30", "__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / f"day={day}").mkdir()
    with pytest.raises(DataError, match=r"no partition day=31; its last is day=30\."):
        read(tmp_path, partition="day=31")


def test_a_partition_without_files_is_late(read, tmp_path):
    (tmp_path / "day=1/_temporary").mkdir(parents=True)
    with pytest.raises(DataError, match=r"\(day=1\) has no files yet. If the data is late"):
        read(tmp_path, partition="day=1")


def test_a_csv_day_that_lacks_a_column_points_to_the_flag(read, write, tmp_path):
    write("a,b,c\n1,2,3\n", "day=0/part.csv")
    write("a,b\n1,2\n", "day=1/part.csv")
    with pytest.raises(DataError, match=r"only one has 'c'.*pass --partition day=VALUE"):
        read(tmp_path)


def test_a_filter_that_may_keep_any_folder_skips_none(read, part, tmp_path):
    part("day=1", n=[1, 5])
    part("day=2", n=[2])
    assert rows(read(tmp_path, filter="day = 2 OR n = 5")) == [(5, 1), (2, 2)]
    assert rows(read(tmp_path, filter="day = 3")) == []


def test_other_folders_are_left_out_as_by_spark_but_with_a_warning(read, part, tmp_path, caplog):
    part("old", n=[1])
    with pytest.raises(DataError, match="give a glob"):
        read(tmp_path)
    part(".", n=[2])
    assert rows(read(tmp_path)) == [(2,)]
    assert "files in 'old'" in caplog.text


def test_a_folders_number_keeps_its_digits(read, part, tmp_path):
    part("amount=12345678901234.12345678", n=[1])
    assert rows(read(tmp_path)) == [(1, "12345678901234.12345678")]


def test_a_wildcard_passes_over_a_writers_unfinished_files(read, part, tmp_path):
    part("march", n=[1])
    part("_temporary", n=[2])
    assert rows(read(tmp_path / "*")) == rows(read(tmp_path / "*/*.parquet")) == [(1,)]
    assert rows(read(tmp_path / "_temp*")) == [(2,)]
