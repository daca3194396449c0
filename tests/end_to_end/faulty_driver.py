"""A spark-submit job that fits and writes a table while one task fails, or takes its executor along."""

import os
import signal
import sys
from pathlib import Path

from pyspark import TaskContext
from pyspark.sql import SparkSession

import woe_spark as ws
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
spark.stop()
