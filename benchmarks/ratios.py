"""Simulates the search of `scorecard.ratios` on seeded tables, with and without something to find.

python benchmarks/ratios.py --rows 2000 20000 --seeds 20
"""

import argparse
import time

import numpy as np

from woe_spark.scorecard.ratios import SampledRows, find_ratios

FEATURES = 20
# The log-odds of each kind of table, from its columns, and whether a and b are to be combined.
KINDS = {
    "noise": (lambda x: 0 * x["a"], False),
    "additive": (lambda x: 0.8 * x["c"] - 0.6 * x["d"] + 0.7 * np.log(x["a"]) + (x["e"] > 0.4), False),
    "two opposite lines": (lambda x: 1.2 * x["c"] - 1.2 * x["d"], False),
    "a step in one feature": (lambda x: 2.0 * (x["a"] > 3.3) + 0.5 * x["c"], False),
    "a corner of two": (lambda x: 1.5 * ((x["c"] > 0.3) & (x["d"] > -0.2)), False),
    "a loss that is mostly zero": (lambda x: 1.2 * (x["loss"] == 0) * (x["c"] > 0), False),
    "a ratio": (lambda x: 1.5 * np.log(x["a"] / x["b"]) + 0.5 * x["c"], True),
    "a step in a ratio": (lambda x: 1.2 * (x["a"] / x["b"] > 1.2) + 0.5 * x["c"], True),
    "a valley in a ratio": (lambda x: 2.0 * np.abs(np.log(x["a"] / x["b"])) + 0.5 * x["c"], True),
    "a difference": (lambda x: 1.5 * np.tanh(3 * (x["a"] - x["b"])) + 0.5 * x["c"], True),
}


def columns(rows: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Returns features among which a and b are amounts that share a customer's size."""
    size = rng.normal(0, 0.7, rows)
    found = {name: np.exp(size + rng.normal(0, 0.35, rows)) for name in ("a", "b", "other_amount")}
    found["loss"] = rng.lognormal(size=rows) * (rng.random(rows) < 0.3)
    names = ["c", "d", "e", *(f"x{number}" for number in range(FEATURES - 7))]
    return found | {name: rng.normal(size=rows) for name in names}


def search(kind: str, rows: int, seed: int) -> list[set[str]]:
    rng = np.random.default_rng(seed)
    values = columns(rows, rng)
    log_odds = KINDS[kind][0](values)
    events = rng.random(rows) < 1 / (1 + np.exp(1.7 + log_odds.mean() - log_odds))
    ones = np.ones(rows)
    sample = SampledRows(np.arange(rows, dtype=np.uint64), events * 1.0, ones, ones, np.empty((0, rows)))
    return [{ratio.first, ratio.second} for ratio in find_ratios(sample, True, values, [], [], most=5)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    print("| Table | Rows | Found the planted one | Found another | CPU seconds |\n|---|---|---|---|---|")
    for kind, (_, is_planted) in KINDS.items():
        for rows in options.rows:
            start = time.process_time()
            found = [search(kind, rows, seed) for seed in range(options.seeds)]
            seconds = (time.process_time() - start) / options.seeds
            planted = [{"a", "b"}] if is_planted else []
            hits = sum(any(pair in planted for pair in pairs) for pairs in found) if is_planted else ""
            wrong = sum(any(pair not in planted for pair in pairs) for pairs in found)
            print(f"| {kind} | {rows:,} | {hits} | {wrong} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
