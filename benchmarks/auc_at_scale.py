"""Evaluates 50 million distinct scores under a 1 GB driver, and checks the AUC against its closed form.

scripts/benchmark auc_at_scale [ROWS]
"""

import sys
import tempfile
import time
from fractions import Fraction

from pyspark.sql import DataFrame, SparkSession

import woe_spark as ws

from .harness import peak_megabytes, session

# The scores rise through 10 equal blocks. In block b, the first b + 1 rows of every 20 are events.
BLOCKS = 10
PERIOD = 20
# Multiplying by a prime above the number of rows permutes the ranks, so every file holds every score range.
SCRAMBLE = 2_654_435_761


def scored(spark: SparkSession, rows: int) -> DataFrame:
    return (
        spark.range(0, rows, 1, 16)
        .selectExpr(f"id * {SCRAMBLE} % {rows} AS rank")
        .selectExpr(f"rank % {PERIOD} <= rank DIV {rows // BLOCKS} AS y", f"(rank + 0.5D) / {rows} AS score")
    )


def true_auc(rows: int) -> Fraction:
    """Mann and Whitney's statistic, in whole numbers: the events' ranks are arithmetic series."""
    block = rows // BLOCKS
    series = [
        range(b * block + first, (b + 1) * block, PERIOD) for b in range(BLOCKS) for first in range(b + 1)
    ]
    events = sum(map(len, series))
    rank_sum = sum(len(ranks) * (ranks[0] + ranks[-1]) // 2 for ranks in series)
    return Fraction(rank_sum - events * (events - 1) // 2, events * (rows - events))


def main(rows: int = 50_000_000) -> None:
    if rows % (BLOCKS * PERIOD) or not 0 < rows < SCRAMBLE:
        sys.exit(f"ROWS must be a multiple of {BLOCKS * PERIOD} below {SCRAMBLE:,}.")
    spark = session()
    with tempfile.TemporaryDirectory() as folder:
        scored(spark, rows).write.parquet(f"{folder}/scored")
        start = time.perf_counter()
        found = ws.evaluate(spark.read.parquet(f"{folder}/scored"), target="y", score="score").to_dict()
        seconds = time.perf_counter() - start
    expected = float(true_auc(rows))
    print(f"Spark {spark.version}: {found['rows']['used']:,} rows in {seconds:.1f} s")
    print(f"AUC {found['auc']!r}; closed form {expected!r}")
    print(f"The driver's Python process peaked at {peak_megabytes():.0f} MB")
    if abs(found["auc"] - expected) > 1e-15:
        sys.exit("The AUC is wrong.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
