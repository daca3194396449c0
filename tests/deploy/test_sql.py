"""What is particular to one database. test_parity.py has what all must do."""

import sqlite3

import pyarrow as pa
import pytest

import woe_spark as ws
from tests.api.loans import loans
from tests.deploy.engines import TABLE, in_sqlite
from tests.tables import counted, fitted

NUMBERS = counted({0: (8, 2), 2: (2, 8), None: (1, 1)})


def labels_in_sqlite(model, values):
    return in_sqlite(pa.table({"x": values}), model.to_sql("sqlite", TABLE, labels=True))["x_bin"]


def test_an_absent_column_is_an_error_in_sqlite_too():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(pa.table({"z": [1]}), fitted(NUMBERS).to_sql("sqlite", TABLE))


def test_an_unknown_dialect_is_refused():
    with pytest.raises(ws.SettingsError, match="Did you mean 'duckdb'"):
        fitted(NUMBERS).to_sql("duck", "loans")


def test_keys_narrow_the_columns():
    sql = fitted(NUMBERS).to_sql("sqlite", TABLE, keys=["row"])
    assert list(in_sqlite(pa.table({"row": [1], "x": [0]}), sql)) == ["row", "x_woe"]


def test_sqlite_reads_what_its_csv_import_leaves_as_text():
    assert labels_in_sqlite(fitted(NUMBERS), ["", "0"]) == ["missing", "(-inf, 1)"]
    flags = fitted(counted({True: (80, 20), False: (20, 80)}))
    texts = ["true", "TRUE", "False", "1", "0", ""]
    assert labels_in_sqlite(flags, texts) == ["true", "true", "false", "true", "false", "missing"]
    levels = fitted(counted({"a": (80, 20), "b": (20, 80)}))
    assert labels_in_sqlite(levels, ["a", "", "c"]) == ["a", "missing", "other"]


def test_names_that_postgres_would_cut_are_refused():
    long = "é" * 31
    model = fitted({f"{long}aa": NUMBERS["x"], f"{long}ab": NUMBERS["x"], "y": NUMBERS["y"]})
    with pytest.raises(ws.SettingsError, match="longer than the 63 bytes"):
        model.to_sql("postgres", "loans")


def test_sql_grows_in_proportion_to_the_card():
    def length(features):
        rows = loans(features).drop(columns=["id", "on"])
        card = ws.fit_scorecard(rows, fitted(rows, binning={"method": "quantile", "max_bins": 4}))
        return len(card.to_sql("postgres", "loans"))

    assert length(20) < 2.2 * length(10)
