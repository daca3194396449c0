"""The commands with and without a JVM, each timed as a whole process.

scripts/benchmark engines [--rounds N] [FOLDER], where FOLDER holds the public hmeq.csv
"""

import argparse
from pathlib import Path

import pyarrow.parquet as pq

from .harness import SCRATCH, check, command, python, race, report, table

OUT = SCRATCH / "engines"


def race_run(source: object, rounds: int, *arguments: object) -> tuple[dict, dict]:
    """Seconds and peak megabytes of `run` on each engine, which must give the same card."""

    def run(engine: str) -> float:
        return command("run", "--input", source, "--output", OUT / engine, "--engine", engine, *arguments)

    seconds, megabytes = race({"local": lambda: run("local"), "spark": lambda: run("spark")}, rounds)
    cards = {(OUT / engine / "scorecard.json").read_bytes() for engine in seconds}
    check(len(cards) == 1, "the engines give different cards")
    return seconds, megabytes


def small(folder: str, rounds: int) -> None:
    seconds, _ = race_run(Path(folder, "hmeq.csv"), rounds, "--target", "BAD")
    report("run on HMEQ, with its report", seconds["local"], "s")
    report("the same, over --engine spark", seconds["local"] / seconds["spark"], "x", at_most=1 / 3)


def large(rounds: int) -> None:
    keyed = table(5_000_000, 50, with_key=True)
    seconds, megabytes = race_run(keyed, rounds, "--target", "y", "--set", "split.keys=id")
    report("run on 5 million x 50, local over Spark", seconds["local"] / seconds["spark"], "x", at_most=1)
    report("its peak memory", megabytes["local"], "MB", at_most=2_000)


def score(rounds: int) -> None:
    """With the card that `large` has left."""
    rows = SCRATCH / "thousand.parquet"
    pq.write_table(pq.read_table(Path(table(5_000_000, 50), "0.parquet"))[:1_000], rows)
    card = OUT / "local" / "scorecard.json"
    seconds, _ = race(
        {
            "import": lambda: python("-c", "import pandas, pyarrow"),
            "score": lambda: command("score", "--model", card, "--input", rows, "--output", OUT / "scored"),
        },
        5 * max(rounds, 1),
    )
    ratio = seconds["score"] / seconds["import"]
    report("score on 1,000 rows, over importing pandas", ratio, "x", at_most=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    if asked.folder:
        small(asked.folder, asked.rounds)
    large(asked.rounds)
    score(asked.rounds)
