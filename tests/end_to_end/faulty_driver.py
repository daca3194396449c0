"""A spark-submit job that fits and writes a table while one task fails, or takes its executor along."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from pyspark import TaskContext
from pyspark.sql import SparkSession

import woe_spark as ws
from woe_spark.cli import main
from woe_spark.engines.spark.table import SparkTable
from woe_spark.io.write_spark import write_files
from woe_spark.settings import OutputSettings


def fail():
    raise RuntimeError("this task fails once")


def kill_executor():
    # This worker's parent is PySpark's daemon, and that one's is the executor.
    executor = int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1])
    assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
    os.kill(executor, signal.SIGKILL)
    os._exit(1)


def struck(frame, fault, name):
    """The same rows, but `fault` strikes once: after the last task has handed on all of its own."""
    marker = Path(f"{name}.struck").absolute()
    last = frame.rdd.getNumPartitions() - 1

    def hand_on(batches):
        yield from batches
        if TaskContext.get().partitionId() == last and not marker.exists():
            marker.touch()
            fault()

    return frame.mapInArrow(hand_on, frame.schema)


spark = SparkSession.builder.getOrCreate()
loans = spark.read.parquet(sys.argv[1])
for name, frame in [
    ("calm", loans),
    ("failed", struck(loans, fail, "failed")),
    ("killed", struck(loans, kill_executor, "killed")),
]:
    ws.fit(frame, target="bad").save(f"{name}.json")
rows = write_files(struck(loans, fail, "written"), "written", OutputSettings())
Path("rows.txt").write_text(str(rows))


# The direct path: the fault strikes once a task has written all of its files, before it can answer.
def score(output, fault=None):
    marker = Path(f"{output}.struck").absolute()

    def map_shares(table, shares, columns, work, schema):
        def strike(batches):
            answer = list(work(batches))
            if fault and TaskContext.get().partitionId() == 0 and not marker.exists():
                marker.touch()
                fault()
            yield from answer

        return calm_map_shares(table, shares, columns, strike, schema)

    SparkTable.map_shares = map_shares
    with suppress(SystemExit):
        main(["transform", "--model", "calm.json", "--input", "awkward", "--output", output])


calm_map_shares = SparkTable.map_shares
awkward = loans.selectExpr(
    "*",
    "named_struct('at', timestamp_seconds(id), 'tags', array(grade, NULL)) AS nested",
    "CAST(debt AS decimal(30, 10)) AS amount",
    "date_add(DATE'1582-09-01', CAST(id AS int)) AS day",
)
spark.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED")
awkward.write.parquet("awkward")
score("direct_failed", fail)
score("direct_killed", kill_executor)
expected = ws.load("calm.json").transform(spark.read.parquet("awkward"))
for output in ("direct_failed", "direct_killed"):
    found = spark.read.parquet(output)
    assert found.dtypes == expected.dtypes
    assert found.exceptAll(expected).isEmpty() and expected.exceptAll(found).isEmpty()
spark.stop()
