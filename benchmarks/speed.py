"""Fit, transform and evaluate beside their peers and beside one read of the table.

scripts/benchmark speed [--rows N] [--rounds N] [fit] [transform] [evaluate]
"""

import argparse

import numpy as np
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.sql import SparkSession

import woe_spark as ws

from . import peers
from .harness import SCRATCH, check, drain, race, report, session, table

FEATURES, CORES = 50, 2
# The slow peers get one or two features of each kind, and their time is scaled up to all of them.
LOOP_FEATURES, OPTBINNING_FEATURES = 10, 5


def fit(spark: SparkSession, path: str, rounds: int) -> None:
    frame = spark.read.parquet(path)
    names, texts = frame.columns[:-1], [name for name, kind in frame.dtypes if kind == "string"]
    seconds, results = race(
        {
            "read": lambda: drain(frame),
            "path": lambda: ws.fit(path, target="y"),
            "frame": lambda: ws.fit(frame, target="y"),
            "fastbinning": lambda: peers.fastbinning(path, names, texts),
            "loop": lambda: peers.loop(frame, names[:LOOP_FEATURES]),
            "optbinning": lambda: peers.optbinning(path, names[:OPTBINNING_FEATURES]),
        },
        rounds,
    )
    model = results["path"]
    check(model == results["frame"], "the two paths give different models")
    for name in names[:4]:
        ours = model.bins(name).query("count > 0")[["non_events", "events"]].to_numpy()
        theirs = peers.bucket_counts(frame, name, model.overrides()[name]["cuts"])
        check(np.array_equal(ours, theirs), f"Bucketizer counts the bins of {name} differently")
    ivs = model.features().set_index("feature").iv
    for peer in ("loop", "optbinning", "fastbinning"):
        share = ivs[list(results[peer])].sum() / sum(results[peer].values())
        # fastbinning 0.0.3 leaves a numeric feature in one bin when events are rare, so it sets no ceiling.
        check(
            0.97 < share < (np.inf if peer == "fastbinning" else 1.25),
            f"our IV is {share:.2f} times that of {peer}",
        )
        report(f"our IV over that of {peer}", share, "x")

    ours = seconds["path"]
    report("one read", seconds["read"], "s")
    report("fit on a Parquet path", ours / seconds["read"], "reads", at_most=1)
    report("fit on a DataFrame", seconds["frame"] / seconds["read"], "reads", at_most=4)
    report("fastbinning takes", seconds["fastbinning"] / ours, "x as long", at_least=1)
    report("the loop takes", seconds["loop"] * FEATURES / LOOP_FEATURES / ours, "x as long", at_least=8)
    scaled = seconds["optbinning"] * FEATURES / OPTBINNING_FEATURES / CORES
    report("optbinning, on both cores, takes", scaled / ours, "x as long", at_least=10)


def transform(spark: SparkSession, path: str, rounds: int) -> None:
    frame, model = spark.read.parquet(path), ws.fit(path, target="y")
    copy, encoded = str(SCRATCH / "copy"), str(SCRATCH / "encoded")
    seconds, _ = race(
        {
            "read": lambda: drain(frame),
            "transform": lambda: drain(model.transform(frame)),
            "copy": lambda: frame.write.parquet(copy, "overwrite"),
            "written": lambda: model.transform(frame, replace=True).write.parquet(encoded, "overwrite"),
        },
        rounds,
    )
    bins = model.bins()
    expected = (bins["count"] * bins.woe).groupby(bins.feature, sort=False).sum()
    found = spark.read.parquet(encoded).drop("y").groupBy().sum().collect()[0]
    check(np.allclose(found, expected, rtol=1e-6), "the WOE columns do not sum to the model's figures")
    report("transform", seconds["transform"] / seconds["read"], "reads", at_most=2.5)
    report("transform written to Parquet", seconds["written"] / seconds["copy"], "copies", at_most=1.25)


def evaluate(spark: SparkSession, path: str, rounds: int) -> None:
    risk = "0.45 * nvl(f0, 0) + 0.45 * (ln(f1) - 10) - 2.4"
    scored = spark.read.parquet(path).selectExpr("y", f"1 / (1 + exp(-({risk}))) AS score")
    scored.write.parquet(str(SCRATCH / "scored"), "overwrite")
    scored = spark.read.parquet(str(SCRATCH / "scored"))
    mllib = BinaryClassificationEvaluator(rawPredictionCol="score", labelCol="y")
    seconds, results = race(
        {
            "ours": lambda: ws.evaluate(scored, target="y", score="score").to_dict()["auc"],
            "mllib": lambda: mllib.evaluate(scored),
        },
        rounds,
    )
    check(abs(results["ours"] - results["mllib"]) < 1e-4, f"the AUCs are {results}")
    report("MLlib's approximate AUC alone takes", seconds["mllib"] / seconds["ours"], "x as long", at_least=3)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fit, transform, evaluate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    folder, spark = table(asked.rows, FEATURES), session()
    print(
        f"{asked.rows:,} rows x {FEATURES} features, Spark {spark.version}, median of {asked.rounds} rounds"
    )
    for name in asked.parts:
        parts[name](spark, folder, asked.rounds)
