"""A card with four reasons: from files to files, as Spark's expressions, and one row at a time in Python.

scripts/benchmark scoring [--rows N] [--rounds N] [files] [peers] [growth] [spark] [python]
"""

import argparse
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

import woe_spark as ws
from woe_spark.cli import main

from .harness import SCRATCH, check, drain, race, report, session, table, ten_times
from .peers import duckdb_scores, optbinning_scores

FEATURES = 50
FEW_FEATURES = 9
ROW_FEATURES = 15
SAMPLE_ROWS = 100_000
OUTPUTS = SCRATCH / "scoring"


def card_of(sample: pa.Table, features: int) -> ws.Scorecard:
    """With no selection, so that every feature is on it."""
    return ws.fit_scorecard(sample, ws.fit(sample, target="y", include=sample.column_names[:features]))


def command(name: str, card: ws.Scorecard, path: str, output: str, *flags: str) -> Callable[[], None]:
    """A whole command on the running session, with its staging, checks and record."""
    model = OUTPUTS / f"{output}.json"
    card.save(model)
    line = [name, "--model", str(model), "--input", path, "--output", str(OUTPUTS / output), *flags]

    def run() -> None:
        try:
            with redirect_stdout(StringIO()):
                main([*line, "--engine", "spark"])
        except SystemExit as ended:
            check(not ended.code, f"{name} exited with {ended.code}")

    return run


def check_scores(output: str, card: ws.Scorecard, rows: int) -> None:
    written = ds.dataset(OUTPUTS / output)
    check(written.count_rows() == rows, f"{output} has {written.count_rows():,} rows")
    check(ws.verify(written.head(SAMPLE_ROWS), card)["mismatches"] == 0, f"{output} has other scores")


def files(rows: int, rounds: int) -> None:
    path = table(rows, FEATURES, with_key=True)
    sample = ds.dataset(path).head(SAMPLE_ROWS)
    frame = session().read.parquet(path)
    few = card_of(sample, FEW_FEATURES)
    every = card_of(sample, FEATURES)
    drain(frame)
    seconds, _ = race(
        {
            "read": lambda: drain(frame),
            "copy": lambda: frame.write.parquet(str(OUTPUTS / "copy"), "overwrite"),
            "few": command("score", few, path, "few"),
            "every": command("score", every, path, "every"),
            "keys": command("score", few, path, "keys", "--keys", "id"),
            "all keys": command("score", every, path, "all_keys", "--keys", "id"),
            "transform": command("transform", every, path, "encoded"),
        },
        rounds,
    )
    check_scores("few", few, rows)
    check_scores("every", every, rows)
    read = seconds["read"]
    copy = seconds["copy"]
    report("one read", read, "s")
    report("Spark's copy", copy, "s")
    report(f"score, {FEW_FEATURES} features", seconds["few"] / copy, "copies", at_most=0.5)
    report(f"score, {FEATURES} features", seconds["every"] / copy, "copies", at_most=0.8)
    report(f"score --keys, {FEW_FEATURES} features", seconds["keys"] / read, "reads", at_most=0.8)
    report(f"score --keys, {FEATURES} features", seconds["all keys"] / read, "reads")
    report(f"transform, {FEATURES} features", seconds["transform"] / copy, "copies", at_most=1)


def peers(rows: int, rounds: int) -> None:
    """Each writes every column and the score to Parquet. optbinning has its own bins, and no reasons."""
    path = table(rows, FEATURES, with_key=True)
    sample = ds.dataset(path).head(SAMPLE_ROWS)
    card = card_of(sample, FEW_FEATURES)
    by_optbinning = optbinning_scores(
        session().read.parquet(path), sample, sample.column_names[:FEW_FEATURES]
    )
    query = card.export("sql", dialect="duckdb", table="loans")
    seconds, _ = race(
        {
            "ours": command("score", card, path, "few"),
            "the exported SQL on DuckDB": lambda: duckdb_scores(path, query, OUTPUTS / "duckdb.parquet"),
            "optbinning in a pandas UDF": lambda: by_optbinning.write.parquet(
                str(OUTPUTS / "udf"), "overwrite"
            ),
        },
        rounds,
    )
    check_scores("duckdb.parquet", card, rows)
    theirs = ds.dataset(OUTPUTS / "udf").head(SAMPLE_ROWS)
    ours = card.score(theirs.drop_columns("score"))["score"]
    check(np.corrcoef(ours, theirs["score"])[0, 1] > 0.9, "optbinning's scores are unlike ours")
    own = seconds.pop("ours")
    report(f"score, {FEW_FEATURES} features", own, "s")
    for peer, taken in seconds.items():
        report(f"{peer} takes", taken / own, "x as long")


def growth(rows: int, rounds: int) -> None:
    small = table(rows, FEATURES, with_key=True)
    large = ten_times(small)
    session()
    card = card_of(ds.dataset(small).head(SAMPLE_ROWS), FEW_FEATURES)
    on_small = command("score", card, small, "small", "--keys", "id")
    on_small()
    seconds, _ = race(
        {"small": on_small, "large": command("score", card, large, "large", "--keys", "id")}, rounds
    )
    totals = [pc.sum(ds.dataset(OUTPUTS / name).to_table(["score"])["score"]).as_py() for name in seconds]
    check(totals[1] == 10 * totals[0], f"the scores add up to {totals}")
    report("score --keys on ten times the rows", seconds["large"] / seconds["small"], "x", at_most=11)


def spark(rows: int, rounds: int) -> None:
    path = table(rows, FEATURES)
    sample = ds.dataset(path).head(SAMPLE_ROWS)
    frame = session().read.parquet(path)
    card = card_of(sample, FEATURES)
    drain(frame)
    start = time.perf_counter()
    drain(card.score(frame))
    first = time.perf_counter() - start
    seconds, _ = race({"read": lambda: drain(frame), "score": lambda: drain(card.score(frame))}, rounds)
    found = pa.Table.from_pylist([row.asDict() for row in card.score(frame).take(1_000)])
    check(ws.verify(found, card)["mismatches"] == 0, "Spark scores differently from the memory engine")
    report("one read", seconds["read"], "s")
    report(
        f"score, {FEATURES} features and four reasons", seconds["score"] / seconds["read"], "reads", at_most=3
    )
    report("the same, the first time", first / seconds["read"], "reads")


def python(rows: int, rounds: int) -> None:
    sample = ds.dataset(table(rows, FEATURES)).head(SAMPLE_ROWS)
    card = card_of(sample, ROW_FEATURES)
    exported = {}
    exec(card.export("python"), exported)
    sample = sample.select(range(ROW_FEATURES))[:20_000]
    cases = sample.to_pylist()
    scorers = {"the exported Python file": exported["score"], "card.score(dict)": card.score}
    seconds, results = race({name: lambda f=f: list(map(f, cases)) for name, f in scorers.items()}, rounds)
    for name, answers in results.items():
        scored = pa.Table.from_pylist([row | own for row, own in zip(cases, answers, strict=True)])
        check(ws.verify(scored, card)["mismatches"] == 0, f"{name} scores differently from the memory engine")
        target = 20 if "file" in name else None
        report(
            f"{name}, {ROW_FEATURES} features", seconds[name] / len(cases) * 1e6, "µs a row", at_most=target
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (python, files, peers, growth, spark)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    print(f"{asked.rows:,} rows x {FEATURES} features, median of {asked.rounds} rounds")
    for name in asked.parts:
        parts[name](asked.rows, asked.rounds)
