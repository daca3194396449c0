"""History features against a range join with conditional aggregates: 15 aggregates over four windows.

scripts/benchmark history [memory] [spark] [dates] [growth] [hot] [featuretools] [--accounts N] [--rounds N]
"""

import argparse
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from woe_spark.engines.history import with_history
from woe_spark.engines.local import frame_table
from woe_spark.features.definitions import History, source_uses
from woe_spark.io.read import read_table
from woe_spark.settings import InputSettings
from woe_spark.settings.features import HistorySettings
from woe_spark.values.text_types import ColumnUses

from .harness import SCRATCH, check, drain, race, report, session

MONTHS = (3, 6, 12, 24)
# Each aggregate, and its filter.
AGGREGATES = {
    "statements": ("count(*)", None),
    "late": ("count(*)", "dpd >= 30"),
    "very_late": ("count(*)", "dpd >= 90"),
    "in_cash": ("count(*)", "channel = 'cash'"),
    "payments": ("count(payment)", None),
    "worst": ("max(dpd)", None),
    "mean_dpd": ("avg(dpd)", None),
    "owed": ("sum(balance)", None),
    "mean_balance": ("avg(balance)", None),
    "least_balance": ("min(balance)", None),
    "most_balance": ("max(balance)", None),
    "balance_spread": ("stddev(balance)", None),
    "paid": ("sum(payment)", None),
    "mean_payment": ("avg(payment)", None),
    "most_payment": ("max(payment)", None),
}
_ACCOUNTS_PER_FILE = 62_500
_LAST_MONTH = np.datetime64("2025-12")
_FEATURETOOLS_ACCOUNTS = 20_000


@dataclass(frozen=True)
class Book:
    """Seeded Parquet tables: 12 to 36 monthly statements an account, in no order, and the cases."""

    accounts: int
    # The as-of dates of each account: four are a quarter apart, and more are a month apart.
    dates: int = 4
    # Whether one account has a tenth of all the statements.
    is_hot: bool = False

    def path(self, table: str) -> Path:
        """Returns the folder of "statements" or "cases", which is written on first use."""
        variant = self.dates if table == "cases" else int(self.is_hot)
        folder = SCRATCH / f"history-{self.accounts}-{table}-{variant}"
        if not (folder / "_SUCCESS").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            files = max(8, self.accounts // _ACCOUNTS_PER_FILE)
            for seed, accounts in enumerate(np.array_split(np.arange(self.accounts), files)):
                rows = self._cases(accounts) if table == "cases" else self._statements(accounts, seed)
                pq.write_table(rows, folder / f"{seed:03}.parquet", 250_000)
            (folder / "_SUCCESS").touch()
        return folder

    def _cases(self, accounts: np.ndarray) -> pa.Table:
        months = _LAST_MONTH - np.arange(self.dates) * (3 if self.dates == 4 else 1)
        as_of = np.tile(months.astype("datetime64[D]"), len(accounts))
        return pa.table({"account": accounts.repeat(self.dates), "as_of": as_of})

    def _statements(self, accounts: np.ndarray, seed: int) -> pa.Table:
        rng = np.random.default_rng(seed)
        ages = rng.integers(12, 37, len(accounts))
        holders, months_ago = np.nonzero(np.arange(36) < ages[:, None])
        size = len(holders)
        risk = rng.normal(size=len(accounts))[holders]
        account = accounts[holders]
        balance = rng.lognormal(7 + 0.3 * risk, 0.6).round(2)
        columns = {
            "account": account,
            "day": (_LAST_MONTH - months_ago).astype("datetime64[D]") + account % 28,
            "balance": balance,
            "payment": pa.array(rng.uniform(0, balance).round(2), mask=rng.random(size) < 0.05),
            "dpd": 30 * rng.normal(risk - 1).clip(0, 6).astype(np.int32),
            "channel": pa.array(["card", "transfer", "cash", "cheque"]).take(rng.integers(0, 4, size)),
        }
        order = rng.permutation(size)
        if self.is_hot:
            columns["account"] = np.where(rng.random(size) < 0.1, 0, account)
        return pa.table(columns).take(order)


def _definition() -> History:
    features = {
        name: f"{call} FILTER (WHERE {condition})" if condition else call
        for name, (call, condition) in AGGREGATES.items()
    }
    windows = [f"{months}m" for months in MONTHS]
    settings = {"keys": "account", "time": "day", "as_of": "as_of", "windows": windows, "features": features}
    return History.of("statements", HistorySettings.parse(settings))


def _range_join() -> str:
    """Returns the SQL that one would write by hand, which DuckDB and Spark both take."""
    columns = [
        f"{call} FILTER (WHERE day >= start_{months} AND {condition or 'true'}) AS {name}_{months}m"
        for name, (call, condition) in AGGREGATES.items()
        for months in MONTHS
    ]
    starts = [f"CAST(as_of - INTERVAL {months} MONTH AS DATE) AS start_{months}" for months in MONTHS]
    return f"""
        SELECT c.account, as_of, {", ".join(columns)}
        FROM (SELECT *, {", ".join(starts)} FROM cases) c LEFT JOIN statements s
        ON c.account = s.account AND day >= start_{MONTHS[-1]} AND day < as_of
        GROUP BY c.account, as_of"""


def _in_memory(cases: pa.Table, statements: pa.Table, definition: History) -> pa.Table:
    return with_history(frame_table(cases), frame_table(statements), definition)[0].frame


_session = cache(session)


def _on_spark(book: Book) -> DataFrame:
    definition = _definition()
    cases = read_table(InputSettings(path=book.path("cases")), ColumnUses(), _session())
    source = read_table(InputSettings(path=book.path("statements")), source_uses(definition), _session())
    return with_history(cases, source, definition, reused=False)[0].frame


def _by_spark_sql(book: Book) -> DataFrame:
    for table in ("cases", "statements"):
        _session().read.parquet(str(book.path(table))).createOrReplaceTempView(table)
    return _session().sql(_range_join())


def _race_on_spark(entrants: dict, rounds: int) -> dict[str, float]:
    """Times functions of books. The JVM is warmed on a small book, on which the answers are compared."""
    _warm_up()
    for _, book in entrants.values():
        book.path("cases")
        book.path("statements")
    timed = {name: lambda one=one: drain(one[0](one[1])) for name, one in entrants.items()}
    return race(timed, rounds)[0]


@cache
def _warm_up() -> None:
    sums = [f"sum({name})" for name in _definition().names]
    ours, theirs = (build(Book(20_000)).selectExpr(*sums).first() for build in (_on_spark, _by_spark_sql))
    check(np.allclose(ours, theirs, rtol=1e-9), "the totals of Spark SQL")


def memory(accounts: int, rounds: int) -> None:
    import duckdb

    book = Book(accounts)
    cases = pq.read_table(book.path("cases"))
    statements = pq.read_table(book.path("statements"))
    database = duckdb.connect(config={"threads": 2})
    database.execute("SET enable_progress_bar = false")
    for table in ("cases", "statements"):
        database.execute(f"CREATE TABLE {table} AS FROM '{book.path(table)}/*.parquet'")
    definition = _definition()
    _in_memory(cases[:4], statements[:4], definition)
    seconds, tables = race(
        {
            "ours": lambda: _in_memory(cases, statements, definition),
            "duckdb": lambda: pa.table(database.sql(_range_join())),
        },
        rounds,
    )
    for name in definition.names:
        ours, theirs = (float(pc.sum(table[name]).as_py()) for table in tables.values())
        check(np.isclose(ours, theirs, rtol=1e-9), name)
    report(f"60 features of {len(cases):,} cases in memory", seconds["ours"], "s")
    report("  DuckDB's range join over that", seconds["duckdb"] / seconds["ours"], "x", at_least=3)


def _against_spark_sql(book: Book, rounds: int, at_least: float) -> None:
    seconds = _race_on_spark({"ours": (_on_spark, book), "sql": (_by_spark_sql, book)}, rounds)
    report(f"60 features on Spark, {book.dates} dates an account", seconds["ours"], "s")
    report("  Spark SQL's range join over that", seconds["sql"] / seconds["ours"], "x", at_least=at_least)


def spark(accounts: int, rounds: int) -> None:
    _against_spark_sql(Book(accounts), rounds, at_least=2)


def dates(accounts: int, rounds: int) -> None:
    _against_spark_sql(Book(accounts, dates=24), rounds, at_least=4)


def _against_usual(what: str, accounts: int, book: Book, rounds: int, at_most: float) -> None:
    seconds = _race_on_spark({"usual": (_on_spark, Book(accounts)), "other": (_on_spark, book)}, rounds)
    report(f"60 features on Spark, {what}", seconds["other"], "s")
    report(f"  over {accounts:,} usual accounts", seconds["other"] / seconds["usual"], "x", at_most=at_most)


def growth(accounts: int, rounds: int) -> None:
    _against_usual("ten times the accounts", accounts, Book(10 * accounts), rounds, at_most=11)


def hot(accounts: int, rounds: int) -> None:
    _against_usual("a tenth of rows on one key", accounts, Book(accounts, is_hot=True), rounds, at_most=2)


def featuretools(accounts: int, rounds: int) -> None:
    """It takes one window a call, and here only the aggregates that have no filter."""
    import featuretools as ft

    book = Book(min(accounts, _FEATURETOOLS_ACCOUNTS))
    cases = pq.read_table(book.path("cases"))
    statements = pq.read_table(book.path("statements"))
    rows = statements.drop_columns("channel").to_pandas(date_as_object=False)
    entities = ft.EntitySet().add_dataframe(rows, "statements", "row", make_index=True, time_index="day")
    entities.normalize_dataframe("statements", "accounts", "account", make_time_index=False)
    columns = entities["statements"].ww
    primitives = {"sum": "Sum", "avg": "Mean", "min": "Min", "max": "Max", "stddev": "Std"}
    wanted = {"statements": ("row", "Count")}
    for name, (call, _) in AGGREGATES.items():
        function, column = call.removesuffix(")").split("(")
        if function in primitives:
            wanted[name] = (column, primitives[function])
    features = [
        ft.Feature(columns[column], parent_dataframe_name="accounts", primitive=getattr(ft.primitives, kind))
        for column, kind in wanted.values()
    ]
    cutoffs = cases.rename_columns(["account", "time"]).to_pandas(date_as_object=False)
    definition = _definition().only([f"{name}_{months}m" for name in wanted for months in MONTHS])

    def theirs() -> list:
        options = {"cutoff_time": cutoffs, "include_cutoff_time": False}
        return [
            ft.calculate_feature_matrix(features, entities, training_window=f"{months} months", **options)
            for months in MONTHS
        ]

    _in_memory(cases[:4], statements[:4], definition)
    entrants = {"ours": lambda: _in_memory(cases, statements, definition), "theirs": theirs}
    seconds, results = race(entrants, rounds)
    owed = results["theirs"][0]["SUM(statements.balance)"].sum()
    check(np.isclose(owed, pc.sum(results["ours"]["owed_3m"]).as_py()), "the total of featuretools")
    report(f"{len(definition.names)} features of {len(cases):,} cases in memory", seconds["ours"], "s")
    report("  featuretools over that", seconds["theirs"] / seconds["ours"], "x")


PARTS = {part.__name__: part for part in (memory, spark, dates, growth, hot, featuretools)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--accounts", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=1, help="With 0, the first round is the timed one.")
    arguments = parser.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments.accounts, arguments.rounds)
