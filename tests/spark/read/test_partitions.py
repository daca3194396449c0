"""One partition among many, codes in folders' names, and files that disagree on a type."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileSystem

from woe_spark.engines.spark.failures import explained
from woe_spark.engines.spark.read.files import Files
from woe_spark.errors import DataError, SettingsError
from woe_spark.values.needs import Needs


def rows(table):
    with explained():
        return sorted(map(tuple, table.frame.collect()), key=lambda row: row[-1])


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


@pytest.mark.portable
def test_another_days_damage_does_not_block_this_one(read, part, tmp_path):
    part("day=a%20b", n=[1, 2], kind=["x", "y"])
    damaged = part("day=2", n=[3])
    damaged.write_bytes(damaged.read_bytes()[:-20])
    table = read(tmp_path, partition="day=a b")
    assert (sorted(rows(table)), table.plain_parquet) == ([(1, "x", "a b"), (2, "y", "a b")], True)
    assert rows(read(tmp_path, partition=["day=a b", "kind=y"])) == [(2, "y", "a b")]
    with pytest.raises(DataError, match=f"{damaged} is damaged.*--partition day="):
        read(tmp_path)


def test_a_partition_of_other_sources(spark, read, write, tmp_path):
    write("n\n1\n", "csv/day=1/a.csv")
    write("other\n2\n", "csv/day=2/a.csv")
    assert rows(read(tmp_path / "csv", partition="day=1")) == [(1, 1)]
    query = "SELECT id, date_add(DATE'2025-03-01', int(id)) AS day FROM range(3)"
    assert [row[0] for row in rows(read(query=query, partition="day=2025-03-02"))] == [1]
    with pytest.raises(SettingsError, match="Give a whole date"):
        read(query=query, partition="day=2025-03")
    with pytest.raises(DataError, match=r"input\.partition names 'dya'"):
        read(query=query, partition="dya=1")

    table = pa.table({"n": [1, 2], "day": [1, 2]})
    pytest.importorskip("deltalake").write_deltalake(tmp_path / "delta", table, partition_by=["day"])
    one_day = read(tmp_path / "delta", partition="day=2")
    assert (rows(one_day), len(one_day.live_files)) == ([(2, 2)], 1)


@pytest.mark.portable
@pytest.mark.parametrize("format", ["parquet", "json"])
def test_codes_in_folders_names_stay_text(read, part, write, tmp_path, format):
    for n, code in enumerate(["007", "01", "1"]):
        folder = f"year=2025/branch={code}"
        part(folder, n=[n]) if format == "parquet" else write(f'{{"n": {n}}}', f"{folder}/a.json")
    assert rows(read(tmp_path)) == [(0, 2025, "007"), (1, 2025, "01"), (2, 2025, "1")]
    assert rows(read(tmp_path, Needs(typed={"branch": "text"}), partition="branch=1")) == [(2, 2025, "1")]
    assert rows(read(tmp_path, partition="branch=01", types={"branch": "text"})) == [(1, 2025, "01")]
    assert rows(read(tmp_path, Needs(typed={"branch": "number"}), partition="branch=007")) == [(0, 2025, 7)]


@pytest.mark.portable
def test_numbers_are_widened_where_no_value_changes(read, part, tmp_path):
    cents = pa.array([Decimal("0.25")])
    part("day=01", a=[1], b=pa.array([1], pa.int8()), c=cents, d=["x"], e=pa.array([0.7], pa.float32()))
    part("day=2", a=[2.5], b=[2**40], c=[7], d=pa.array([None], pa.float64()), e=[0.7])
    table = read(tmp_path, Needs(typed={"e": "number"}))
    assert rows(table) == [(1, 1, Decimal("0.25"), "x", 0.7, "01"), (2.5, 2**40, 7, None, 0.7, "2")]
    assert [kind for _, kind in table.frame.dtypes[:3]] == ["double", "bigint", "decimal(21,2)"]

    long = part("day=3", a=[2**53 + 1])
    with pytest.raises(DataError, match=f"{long} has 'a' as bigint, and its value {2**53 + 1} would change"):
        rows(read(tmp_path))
    assert len(rows(read(tmp_path, filter="day = '2'"))) == 1


@pytest.mark.parametrize(("name", "save"), [("a.parquet", pq.write_table), ("a.orc", pa.orc.write_table)])
def test_another_clash_names_the_column_the_files_and_remedies_that_work(read, part, tmp_path, name, save):
    numbers = part("day=1", save, name, a=[1])
    texts = part("day=2", save, name, a=["2.5"])
    with pytest.raises(DataError, match=f"'a' different types: .*bigint in {numbers}") as raised:
        read(tmp_path)
    assert all(
        word in str(raised.value) for word in (f"string in {texts}", "input.types", "--partition day=")
    )
    assert rows(read(tmp_path, types={"a": "number"})) == [(1, 1), (2.5, 2)]
