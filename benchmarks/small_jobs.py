"""The cost of jobs too small to need Spark, each in a new process, and of the search alone.

scripts/benchmark small_jobs [FOLDER], where FOLDER holds the public hmeq.csv
"""

import sys

import pyarrow.csv
import pyarrow.parquet as pq

import woe_spark as ws

from . import public_tables
from .harness import SCRATCH, command, python, race, report, table

COUNT = """
import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.config("spark.ui.enabled", "false").getOrCreate()
spark.read.csv(sys.argv[1], header=True).count()
"""
RUN = """
import sys, pandas, woe_spark
woe_spark.run(pandas.read_pickle(sys.argv[1]), "y")
"""


if __name__ == "__main__":
    small = SCRATCH / "small.csv"
    out = SCRATCH / "small"
    counts = SCRATCH / "fitted" / "counts.parquet"
    pyarrow.csv.write_csv(pq.read_table(table(1000, 20)), small)
    command("fit", "--input", table(5_000_000, 50), "--target", "y", "--output", counts.parent, "--no-report")
    quick = ("--target", "y", "--no-report")
    seconds, _ = race(
        {
            "help": lambda: command("--help"),
            "mistake": lambda: command("fit", "--set", "binning.max_bin=3", code=2),
            "rebin": lambda: command("rebin", "--counts", counts, "--output", out, "--no-report"),
            "search": lambda: ws.rebin(counts),
            "count": lambda: python("-c", COUNT, small),
            "fit": lambda: command("fit", "--input", small, "--output", out, "--engine", "spark", *quick),
        }
    )
    report("--help", seconds["help"], "s", at_most=1)
    report("a mistake in the settings", seconds["mistake"], "s", at_most=1)
    report("woe-spark rebin of 50 features", seconds["rebin"], "s", at_most=3)
    report("the search, with all else that rebin does", 1000 * seconds["search"] / 50, "ms each", at_most=50)
    report(
        "fit on Spark, over starting it to count 1,000 rows",
        seconds["fit"] / seconds["count"],
        "x",
        at_most=1.5,
    )
    for folder in sys.argv[1:]:
        x, y = public_tables.read(folder, "hmeq")
        x.assign(y=y).to_pickle(SCRATCH / "hmeq.pickle")
        seconds, _ = race({"run": lambda: python("-c", RUN, SCRATCH / "hmeq.pickle")})
        report("ws.run on HMEQ in pandas, with all imports", seconds["run"], "s", at_most=2)
