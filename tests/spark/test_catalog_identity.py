"""Grants belong to a catalog's entry for a table, as its comment does, so replacing the rows must keep it."""

import pytest

from woe_spark.errors import SettingsError
from woe_spark.io import catalog
from woe_spark.settings import OutputSettings

OUTPUT = OutputSettings(table="granted.scored")


@pytest.fixture
def folder(spark, tmp_path):
    """That of a database whose table has the rows 0 and 1, and a comment."""
    folder = tmp_path / "a b%20c"
    spark.sql(f"CREATE DATABASE granted LOCATION '{folder}'")
    catalog.write_table(spark.range(2), OUTPUT)
    spark.sql("ALTER TABLE granted.scored SET TBLPROPERTIES ('comment' = 'For analysts')")
    yield folder
    spark.sql("DROP DATABASE granted CASCADE")


def stored(spark):
    ids = sorted(row.id for row in spark.table("granted.scored").collect())
    return ids, spark.catalog.getTable("granted.scored").description


@pytest.mark.portable
def test_new_rows_go_into_the_same_table(spark, folder):
    for start in (5, 7):
        catalog.write_table(spark.range(start, start + 2), OUTPUT)
        assert stored(spark) == ([start, start + 1], "For analysts")
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize(("moves", "ids"), [(1, [0, 1]), (2, [5])])
def test_the_table_is_whole_wherever_replacing_stops(spark, folder, monkeypatch, moves, ids):
    move = catalog._move
    left = iter(range(moves))

    def interrupted(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        move(*arguments)

    monkeypatch.setattr(catalog, "_move", interrupted)
    with pytest.raises(KeyboardInterrupt):
        catalog.write_table(spark.range(5, 6), OUTPUT)
    assert stored(spark) == (ids, "For analysts")


@pytest.mark.portable
def test_a_further_column_joins_the_same_table(spark, folder):
    catalog.write_table(spark.range(5, 6).selectExpr("id", "1 AS points"), OUTPUT)
    assert stored(spark) == ([5], "For analysts")
    assert spark.table("granted.scored").first().points == 1


def test_a_table_is_not_made_anew(spark, folder):
    with pytest.raises(SettingsError, match=r"differs from this run in 'id', .* would lose its grants"):
        catalog.write_table(spark.range(1).selectExpr("string(id) AS id"), OUTPUT)
    with pytest.raises(SettingsError, match="stored in another way"):
        catalog.write_table(spark.range(1), OutputSettings(table="granted.scored", format="orc"))
    assert stored(spark) == ([0, 1], "For analysts")
    assert len(list(folder.iterdir())) == 1
