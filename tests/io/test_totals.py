"""A row of totals is left out, and an ordinary last row never is."""

import csv
import gzip

import numpy as np
import pytest

from woe_spark.errors import DataError
from woe_spark.io import delimited
from woe_spark.io.header import is_totals

ROWS = [[f"L{k}", "NS"[k % 2], f"{100 + 7.25 * k:.2f}", str(20 + k), str(int(k % 3 == 0))] for k in range(60)]
AMOUNT, AGE, BAD = "18832.50", "2970", "20"


def text(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\r\n" for row in [["id", "region", "amount", "age", "bad"], *rows])


@pytest.mark.parametrize(
    "last",
    [
        ["Total", "", AMOUNT, AGE, BAD],
        ["", "Grand Total", "$18,832.50", "49.5", ""],
        ["Total", "All", AMOUNT, "49.5", "0.33"],
        ["", "", AMOUNT, "", ""],
        ["", "", "18833", "", ""],
        ["Yhteensä", "", AMOUNT, AGE, BAD],
    ],
)
def test_totals_are_known_by_their_sums(last, caplog):
    assert is_totals(last, [*ROWS, last], "loans.csv")
    assert "The last row of loans.csv holds the totals" in caplog.text


@pytest.mark.parametrize(
    "last",
    [
        ["Total", "N", "250.00", "41", "1"],
        ["Total", "", "250.00", "41", "1"],
        ["L60", "N", AMOUNT, "41", "1"],
        ["L60", "N", "999999999", "41", "0"],
        ["", "", "250.00", "", "1"],
        ["L60", "", "0", "0", "0"],
    ],
)
def test_an_odd_case_is_still_a_case(last):
    assert not is_totals(last, [*ROWS, last], "loans.csv")


def test_no_row_of_a_real_table_passes_for_totals(data):
    for name in ("hmeq.csv", "titanic_train.csv", "telco_churn.csv"):
        with open(data / name, encoding="utf-8") as file:
            rows = list(csv.reader(file))[1:200]
        assert not any(is_totals(rows[end - 1], rows[:end], name) for end in range(1, len(rows)))


def test_sparse_counts_seldom_add_up_by_chance():
    tables = np.random.default_rng(0).poisson(0.3, (500, 12, 4)).astype(str).tolist()
    assert not any(is_totals(rows[-1], rows, "counts.csv") for rows in tables)


def test_a_footer_without_sums_is_refused():
    last = ["Average", "", "313.88", "49.5", ""]
    with pytest.raises(DataError, match=r"looks like a row of totals: 'Average'.*Delete it"):
        is_totals(last, [*ROWS, last], "loans.csv")


@pytest.mark.parametrize("name, encoding", [("t.csv", "utf-8"), ("t.csv.gz", "utf-8"), ("t.csv", "utf-16")])
def test_totals_are_found_beyond_the_head_of_a_file(read, write, monkeypatch, name, encoding):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 500)
    monkeypatch.setattr(delimited, "_TAIL_BYTES", 500)
    last = ["Summe", "", "75.330,00", "", ""]
    rows = [[cell.replace(".", ",") for cell in row] for row in ROWS] * 4
    content = text([*rows, last, [""] * 5], ";").encode(encoding)
    path = write(gzip.compress(content) if name.endswith(".gz") else content, name)
    assert len(read(path, encoding=encoding).to_arrow()) == len(rows)


def test_each_files_totals_are_left_out(read, write):
    content = text([*ROWS, ["Total", "", AMOUNT, AGE, BAD]])
    first = write(content, "loans/a.csv")
    write(content, "loans/b.csv")
    for path, count in ((first, 60), (first.parent, 120)):
        bad = read(path).to_arrow()["bad"].to_pylist()
        assert (len(bad), max(bad)) == (count, 1)
