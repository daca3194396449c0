"""The direct path reads and writes the tables that Spark itself does."""

import datetime as dt
import logging
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import woe_spark as ws
from woe_spark.cli import main
from woe_spark.engines.pieces import read_pieces
from woe_spark.engines.spark.direct_parquet import NotDirect
from woe_spark.engines.spark.session import is_remote

pytestmark = pytest.mark.portable

AWKWARD = [
    "id",
    "id / 100 AS x",
    "CAST(id % 2 AS int) AS part",
    "IF(id % 3 = 0, NULL, concat(' 東京', id)) AS `a.b`",
    "CAST(id / 7 AS decimal(5, 2)) AS cents",
    "CAST(id / 7 AS decimal(38, 18)) AS fine",
    "CAST(id AS tinyint) AS tiny",
    "IF(id = 1, float('nan'), float(id / 3)) AS single",
    "X'00ff' AS bytes",
    "date_add(DATE'1582-09-01', CAST(id AS int)) AS old_day",
    "IF(id < 50, TIMESTAMP'0001-01-03 01:02:03.456789', TIMESTAMP'9999-12-30 01:02:03.456789') AS moment",
    "TIMESTAMP_NTZ'1500-03-30 02:30:00.000001' AS zoneless",
    "IF(id % 5 = 0, NULL, named_struct('at', timestamp_micros(id), 'tags', array('a', NULL))) AS nested",
    "IF(id % 4 = 0, NULL, map(id, array(named_struct('day', DATE'1000-01-01')))) AS mapped",
]


@pytest.fixture(autouse=True)
def direct_session(spark, conf, caplog):
    if is_remote(spark.range(0)):
        pytest.skip("Spark Connect takes the general path")
    conf("spark.sql.session.timeZone", "UTC")
    caplog.set_level(logging.INFO, "woe_spark")


@pytest.fixture(scope="module")
def card():
    x = np.linspace(0, 1, 500)
    rows = pa.table({"x": x, "y": np.random.default_rng(0).random(500) < x})
    return ws.fit_scorecard(rows, ws.fit(rows, "y"))


@pytest.fixture
def score(card, tmp_path, monkeypatch, capsys, caplog):
    """Scores the folder `in` into `out`, and returns what was logged."""
    monkeypatch.chdir(tmp_path)
    card.save("card.json")

    def call(*flags):
        caplog.clear()
        with pytest.raises(SystemExit) as ended:
            main(["score", "--model", "card.json", "--input", "in", "--output", "out", *flags])
        printed = capsys.readouterr().err
        assert ended.value.code == 0, printed
        return " ".join((printed + caplog.text).split())

    return call


def as_json(frame):
    """Python could not hold all of these times, and JSON would cut them to milliseconds."""
    times = "yyyy-MM-dd HH:mm:ss.SSSSSS"
    options = f"map('timestampFormat', '{times}', 'timestampNTZFormat', '{times}')"
    return sorted(row[0] for row in frame.selectExpr(f"to_json(struct(*), {options})").collect())


def test_awkward_types_pass_through_as_spark_would_pass_them(spark, conf, card, score, tmp_path):
    rows = spark.range(0, 100, 1, 2).selectExpr(*AWKWARD).withMetadata("id", {"comment": "The key."})
    for kind in ("datetime", "int96"):
        conf(f"spark.sql.parquet.{kind}RebaseModeInWrite", "CORRECTED")
        conf(f"spark.sql.parquet.{kind}RebaseModeInRead", "EXCEPTION")
    rows.write.partitionBy("part").parquet(str(tmp_path / "in"))
    expected = card.score(spark.read.parquet(str(tmp_path / "in")).where("id <> 7"))

    assert "Writing on the direct path" in score("--filter", "id <> 7", "--partition-by", "part")
    found = spark.read.parquet(str(tmp_path / "out")).select(*(f"`{name}`" for name in expected.columns))
    assert found.dtypes == expected.dtypes
    assert found.schema["id"].metadata == {"comment": "The key."}
    # The last bit of a probability may differ between the engines.
    assert as_json(found.drop("probability")) == as_json(expected.drop("probability"))
    assert not list(tmp_path.glob("**/*probe*"))

    assert ws.verify(tmp_path / "out", card)["mismatches"] == 0


def test_what_only_spark_can_write_takes_the_general_path(spark, conf, score, tmp_path):
    conf("spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY")
    rows = spark.range(0, 100, 1, 1).selectExpr("id", "id / 100 AS x", "array(DATE'1000-01-01') AS days")
    rows.write.parquet(str(tmp_path / "in"))
    assert "general path: only Spark's writer follows" in score("--keys", "id")
    conf("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED")
    assert "general path: Spark may shift 'days'" in score()
    assert spark.read.parquet(str(tmp_path / "out")).first().days == [dt.date(1000, 1, 1)]


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    """Two partitions, each with the same four row groups of two rows."""
    folder = tmp_path_factory.mktemp("grouped")
    for part in (0, 1):
        columns = {
            "id": np.arange(8) + 8 * part,
            "x": [-0.0, 1, 2, float("nan"), None, None, 6, 7],
            "text": ["a", "b", "c", "é", "東", None, "y", "z"],
            "day": [dt.date(2025, 1, 1 + day) for day in range(8)],
            "at": pa.array([dt.datetime(2025, 1, 1, hour) for hour in range(8)], pa.timestamp("ms", "UTC")),
            "cents": [Decimal(number) / 100 for number in range(1, 9)],
        }
        (folder / f"part={part}").mkdir()
        pq.write_table(pa.table(columns), folder / f"part={part}" / "rows.parquet", row_group_size=2)
    return folder


def direct_ids(table):
    pieces = [piece for share in table.shares(["id"]) for piece in share]
    return sorted(id for rows in read_pieces(pieces, ["id"]) for id in rows["id"].to_pylist()), pieces


@pytest.mark.parametrize(
    ("condition", "row_groups"),
    [
        ("part = 1", 4),
        ("NOT part IN (1) AND id >= 5", 2),
        ("part = 1 OR 1 > id", 5),
        ("id IN (3, 4) -- and no more", 2),
        ("id < 2.5", 2),
        ("x > 100", 8),
        ("x = 0", 4),
        ("x IS NULL", 8),
        ("text > 'z'", 4),
        ("day BETWEEN '2025-01-02' AND '2025-01-03'", 4),
        ("at >= '2025-01-01 06:00:00'", 2),
        ("cents <= 0.02", 8),
    ],
)
def test_a_filter_keeps_sparks_rows_and_skips_row_groups(spark, conf, read, grouped, condition, row_groups):
    # Spark's own skipping loses NaN and -0.0 in the files of other writers.
    conf("spark.sql.parquet.filterPushdown", "false")
    table = read(grouped, spark=spark, filter=condition)
    ids, pieces = direct_ids(table)
    assert ids == sorted(row.id for row in table.frame.select("id").collect())
    assert sum(len(one.piece.row_groups) for one in pieces) == row_groups


def test_a_filter_in_doubt_takes_the_general_path(spark, conf, read, grouped):
    conf("spark.sql.session.timeZone", "Asia/Tokyo")
    for condition, reason in {
        "at > '2025-01-01 06:00:00'": "not in UTC",
        "id * 2 > 3": "may overflow",
        "rand() < 0.5": "only Spark can evaluate",
    }.items():
        with pytest.raises(NotDirect, match=reason):
            read(grouped, spark=spark, filter=condition).shares(["id"])


def test_a_catalog_table_is_read_where_the_catalog_says(spark, read, grouped):
    spark.sql("CREATE TABLE direct (id bigint, part int) USING parquet PARTITIONED BY (part)")
    try:
        # The folder's name gives another value than the catalog does.
        spark.sql(f"ALTER TABLE direct ADD PARTITION (part = 5) LOCATION '{grouped}/part=1'")
        spark.sql("INSERT INTO direct VALUES (100, 1)")
        assert direct_ids(read(spark=spark, table="direct", filter="part = 5 AND id < 10"))[0] == [8, 9]
        assert direct_ids(read(spark=spark, table="direct", partition="part=1"))[0] == [100]
        spark.sql("CREATE TEMPORARY VIEW masked AS SELECT 0L AS id, part FROM direct")
        spark.sql("CREATE TEMPORARY VIEW restricted AS SELECT * FROM direct WHERE id > 9")
        for view in ("masked", "restricted"):
            with pytest.raises(NotDirect):
                read(spark=spark, table=view).shares(["id"])
    finally:
        spark.catalog.dropTempView("masked")
        spark.catalog.dropTempView("restricted")
        spark.sql("DROP TABLE direct")


def test_run_reads_a_dataframe_once(spark):
    seen = spark.sparkContext.accumulator(0)

    def watch(batches):
        for batch in batches:
            seen.add(batch.num_rows)
            yield batch

    rows = spark.range(0, 4000, 1, 2).selectExpr("id", "id % 97 AS x", "pmod(hash(id), 200) < id % 97 AS y")
    found = ws.run(rows.mapInArrow(watch, rows.schema), "y", split={"keys": ["id"]})
    assert seen.value == 4000
    assert found.card.points().equals(ws.run(rows.toPandas(), "y", split={"keys": ["id"]}).card.points())
