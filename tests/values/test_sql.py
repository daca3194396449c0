"""A filter in this process keeps the rows that Spark keeps, or is refused."""

import datetime as dt
import pickle
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from woe_spark.engines.local import LocalTable
from woe_spark.engines.pieces import HeldPiece
from woe_spark.errors import DataError, NeedsSpark, SettingsError
from woe_spark.values.sql import ValueList, filtered_columns

NAN = float("nan")
NOON = dt.datetime(2025, 3, 1, 12)
ROWS = pa.table(
    {
        "id": range(5),
        "n": pa.array([-7, 0, 3, 2**31 - 1, None], pa.int32()),
        "long": [2**53, 2**53 + 1, 1, 0, None],
        "x": [-0.0, 0.1, NAN, float("inf"), None],
        "f": pa.array([0.1, 1, NAN, -2, None], pa.float32()),
        "amount": [Decimal("0.10"), Decimal("1.00"), Decimal("-3.25"), Decimal("0.00"), None],
        "Text": pa.array(["a", " a ", "Straße", "O'B\n", None]).dictionary_encode(),
        "flag": [True, False, True, False, None],
        "day": [dt.date(2025, 3, 1), dt.date(2025, 3, 2), dt.date(2024, 12, 31), dt.date(2025, 3, 1), None],
        "at": pa.array(
            [NOON, NOON.replace(hour=0), NOON.replace(day=2), NOON, None], pa.timestamp("us", "UTC")
        ),
        "list": [[1]] * 5,
    }
)
# The ids that Spark keeps, which the last test asks it for.
KEPT = {
    "x > 1e300": [2, 3],
    "x = x AND x <> 0": [1, 2, 3],
    "x IN (0, 0.1)": [0, 1],
    "x <= 0.1 OR isnan(x)": [0, 1, 2],
    "x IS NULL": [4],
    "NOT (x < 1)": [2, 3],
    "f = 0.1": [],
    "f > 0.1": [0, 1, 2],
    "f IN (1, -2)": [1, 3],
    "long = 9007199254740993": [1],
    "long > 9007199254740992.5": [1],
    "amount = x": [],
    "amount IN (0.1, 1)": [0, 1],
    "amount < n": [2, 3],
    "n NOT IN (0, NULL)": [],
    "n IN (0, NULL)": [1],
    "n <=> NULL": [4],
    "x IS DISTINCT FROM f": [0, 1, 3],
    "n NOT BETWEEN -7 AND 2.5": [2, 3],
    "n = '3'": [2],
    "n % 4 = -3": [0],
    "n / 2 = 1.5": [2],
    "try_divide(id, n) IS NULL": [1, 4],
    "abs(n) - 1 = 6": [0],
    "coalesce(n, 0) = 0": [1, 4],
    "text = 'a'": [0],
    "trim(`TEXT`) != 'a'": [2, 3],
    "upper(text) = 'STRASSE' AND length(text) = 6": [2],
    'text LIKE "O\'__"': [3],
    "text NOT LIKE '%a%'": [3],
    "text < 'a'": [1, 2, 3],
    "flag": [0, 2],
    "flag IS NOT TRUE": [1, 3, 4],
    "flag = false OR n IS NULL": [1, 3, 4],
    "(n > 0) = flag": [1, 2],
    "day >= '2025-03-01'": [0, 1, 3],
    "day IN ('2025-03-02', '2024-12-31')": [1, 2],
    "year(day) = 2025 AND day(at) = 1 AND month(at) = 3": [0, 1, 3],
    "at > day": [0, 2, 3],
    "at = DATE '2025-03-01'": [1],
    "at = TIMESTAMP '2025-03-01 12:00:00'": [0, 3],
    "at < '2025-03-01 00:00:01'": [1],
    "true": [0, 1, 2, 3, 4],
}


def kept(condition):
    table = LocalTable(ROWS.schema, [HeldPiece(ROWS, 2)]).where(condition)
    return pickle.loads(pickle.dumps(table)).to_arrow(["id"])["id"].to_pylist()


def test_a_filter_has_sparks_meaning():
    assert {condition: kept(condition) for condition in KEPT} == KEPT


@pytest.mark.parametrize(
    ("condition", "named"),
    [
        ("text = 1", "text = 1"),
        ("n = '1.0'", "n = '1.0'"),
        ("flag = 1", "flag = 1"),
        ("f = n", "f = n"),
        ("day = '2025-3-1'", "day = '2025-3-1'"),
        ("x / n > 1", "x / n"),
        ("n * 0.5 > 1", r"n \* 0.5"),
        ("text = 'O''B'", "doubled quote|CONCAT"),
        ("text = 'a\\tb'", "a backslash"),
        ("text RLIKE 'a'", "RLIKE"),
        ("rand() < 0.5", "RAND"),
        ("day < current_date", "CURRENT_DATE"),
        ("list IS NULL", "'list', a column of list"),
        ("n IN (SELECT 1)", "SELECT"),
        ("n = 1; n = 2", "cannot be read"),
        ("n", "uses n"),
    ],
)
def test_what_may_differ_is_left_to_spark(condition, named):
    with pytest.raises(NeedsSpark, match=named):
        kept(condition)


def test_mistakes_are_named():
    with pytest.raises(SettingsError, match=r"names 'amonut'.*Did you mean 'amount'"):
        kept("amonut > 0")
    with pytest.raises(DataError, match="overflows"):
        kept("n + 1 > 0")


def test_the_values_that_a_filter_lists_are_found():
    assert filtered_columns(
        "Day = 'region' AND NOT (a IN (1, 'x')) AND b <> DATE '2025-03-01' AND c IN (2)"
    ) == {
        "day": None,
        "a": ValueList(frozenset({"1", "x"}), is_wanted=False),
        "b": ValueList(frozenset({"2025-03-01"}), is_wanted=False),
        "c": ValueList(frozenset({"2"}), is_wanted=True),
    }


@pytest.mark.portable
def test_spark_keeps_the_same_rows(spark, tmp_path):
    pq.write_table(ROWS, tmp_path / "rows.parquet")
    truths = spark.read.parquet(str(tmp_path / "rows.parquet")).selectExpr("id", *KEPT).sort("id").collect()
    found = {condition: [row[0] for row in truths if row[i]] for i, condition in enumerate(KEPT, 1)}
    assert found == KEPT
