"""A card with four reasons: on Spark beside one read of the table, and one row at a time in Python.

scripts/benchmark scoring [--rows N] [--rounds N] [spark] [python]
"""

import argparse
import time

import pyarrow as pa
import pyarrow.dataset as ds

import woe_spark as ws

from .harness import check, drain, race, report, session, table

FEATURES = 50
ROW_FEATURES = 15
SAMPLE_ROWS = 100_000


def card_of(sample: pa.Table, features: int) -> ws.Scorecard:
    """With no selection, so that every feature is on it."""
    return ws.fit_scorecard(sample, ws.fit(sample, target="y", include=sample.column_names[:features]))


def spark(path: str, rounds: int) -> None:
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
        f"score, {FEATURES} features and four reasons", seconds["score"] / seconds["read"], "reads", at_most=2
    )
    report("the same, the first time", first / seconds["read"], "reads")


def python(path: str, rounds: int) -> None:
    sample = ds.dataset(path).head(SAMPLE_ROWS)
    card = card_of(sample, ROW_FEATURES)
    exported = {}
    exec(card.export("python"), exported)
    sample = sample.select(range(ROW_FEATURES))[:20_000]
    rows = sample.to_pylist()
    scorers = {"the exported Python file": exported["score"], "card.score(dict)": card.score}
    seconds, results = race({name: lambda f=f: list(map(f, rows)) for name, f in scorers.items()}, rounds)
    for name, answers in results.items():
        scored = pa.Table.from_pylist([row | own for row, own in zip(rows, answers, strict=True)])
        check(ws.verify(scored, card)["mismatches"] == 0, f"{name} scores differently from the memory engine")
        target = 20 if "file" in name else None
        report(
            f"{name}, {ROW_FEATURES} features", seconds[name] / len(rows) * 1e6, "µs a row", at_most=target
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (python, spark)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    print(f"{asked.rows:,} rows x {FEATURES} features, median of {asked.rounds} rounds")
    for name in asked.parts:
        parts[name](table(asked.rows, FEATURES), asked.rounds)
