"""Fit time for continuous, multiclass and grouped targets, beside that for two classes.

scripts/benchmark targets [--rows N] [--rounds N]
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import woe_spark as ws

from .harness import SCRATCH, check, race, report, session, table

FEATURES = 50
KINDS = {
    "two classes": {"target": "y"},
    "continuous": {"target": "amount", "kind": "continuous"},
    "multiclass, 5 classes": {"target": "tier", "kind": "multiclass"},
    "events and trials": {"target": "events", "trials": "n"},
    "frequency weights": {"target": "y", "weight": "n", "weight_kind": "frequency"},
}


def with_other_targets(source: Path) -> str:
    """A copy of the usual table, with a target of each kind that depends on its features."""
    folder = SCRATCH / f"{source.name}-targets"
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(exist_ok=True)
        for seed, file in enumerate(sorted(source.glob("*.parquet"))):
            rows = pq.read_table(file)
            rng = np.random.default_rng(seed)
            y = rows["y"].to_numpy()
            risk = y + 0.5 * np.log(rows["f1"].to_numpy()) - 5 + rng.standard_normal(len(y))
            trials = rng.integers(1, 20, len(y))
            targets = {
                "amount": np.exp(8 + 0.5 * risk).round(2),
                "tier": np.digitize(risk, [-1, 0, 1, 2]),
                "n": trials,
                "events": rng.binomial(trials, 0.05 + 0.3 * y),
            }
            for name, values in targets.items():
                rows = rows.append_column(name, pa.array(values))
            pq.write_table(rows, folder / file.name, 250_000)
        (folder / "_SUCCESS").touch()
    return str(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    path = with_other_targets(Path(table(asked.rows, FEATURES)))
    spark = session()
    print(
        f"{asked.rows:,} rows x {FEATURES} features, Spark {spark.version}, median of {asked.rounds} rounds"
    )
    names = [f"f{i}" for i in range(FEATURES)]
    fits = {kind: lambda own=own: ws.fit(path, include=names, **own) for kind, own in KINDS.items()}
    seconds, models = race(fits, asked.rounds)
    bins = models["continuous"].bins("f1")
    mean = spark.read.parquet(path).selectExpr("avg(amount)").first()[0]
    check(np.isclose((bins["count"] * bins["mean"]).sum() / bins["count"].sum(), mean), "the mean amount")
    usual = seconds.pop("two classes")
    report("fit on two classes", usual, "s")
    for kind, taken in seconds.items():
        report(f"{kind} takes", taken / usual, "x as long", at_most=1.5)
