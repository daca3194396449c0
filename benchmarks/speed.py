"""The main jobs beside their peers and beside one read of the table.

scripts/benchmark speed [--rows N] [--rounds N] [fit] [memory] [run] [transform] [evaluate]
"""

import argparse

import numpy as np
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.sql import SparkSession

import woe_spark as ws

from . import peers
from .harness import SCRATCH, check, drain, race, report, session, table

FEATURES = 50
CORES = 2
# The slow peers get one or two features of each kind, and their time is scaled up to all of them.
LOOP_FEATURES = 10
OPTBINNING_FEATURES = 5
EVERY_ROW = {"filter": "f2 >= 18 OR f2 IS NULL"}


def fit(spark: SparkSession, path: str, rounds: int) -> None:
    frame = spark.read.parquet(path)
    names = frame.columns[:-1]
    texts = [name for name, kind in frame.dtypes if kind == "string"]
    few = names[:OPTBINNING_FEATURES]
    seconds, results = race(
        {
            "read": lambda: drain(frame),
            "path": lambda: ws.fit(path, target="y"),
            "filter": lambda: ws.fit(path, target="y", input=EVERY_ROW),
            "frame": lambda: ws.fit(frame, target="y"),
            "fastbinning": lambda: peers.fastbinning(peers.read(path, names, texts), names, texts),
            "loop": lambda: peers.loop(frame, names[:LOOP_FEATURES]),
            "optbinning": lambda: peers.optbinning(peers.read(path, few), few),
        },
        rounds,
    )
    model = results["path"]
    check(model == results["frame"] == results["filter"], "the paths give different models")
    for name in names[:4]:
        ours = model.bins(name).query("count > 0")[["non_events", "events"]].to_numpy()
        theirs = peers.bucket_counts(frame, name, model.overrides()[name]["cuts"])
        check(np.array_equal(ours, theirs), f"Bucketizer counts the bins of {name} differently")
    _compare_ivs(model, {peer: results[peer] for peer in ("loop", "optbinning", "fastbinning")})

    ours = seconds["path"]
    report("one read", seconds["read"], "s")
    report("fit on a Parquet path", ours / seconds["read"], "reads", at_most=0.7)
    report("  with a filter that keeps every row", seconds["filter"] / ours, "x as long", at_most=1.15)
    report("fit on a DataFrame", seconds["frame"] / seconds["read"], "reads", at_most=4)
    report("fastbinning takes", seconds["fastbinning"] / ours, "x as long", at_least=1)
    report("the loop takes", seconds["loop"] * FEATURES / LOOP_FEATURES / ours, "x as long", at_least=8)
    report("optbinning on both cores takes", _scaled(seconds["optbinning"]) / ours, "x as long", at_least=10)


def memory(spark: SparkSession, path: str, rounds: int) -> None:
    """Everyone gets the same Arrow table, already in memory."""
    types = spark.read.parquet(path).drop("y").dtypes
    names = [name for name, _ in types]
    texts = [name for name, kind in types if kind == "string"]
    rows = peers.read(path, names, texts)
    seconds, results = race(
        {
            "ours": lambda: ws.fit(rows, target="y"),
            "fastbinning": lambda: peers.fastbinning(rows, names, texts),
            "mars-risk": lambda: peers.mars_risk(rows, names, texts),
            "optbinning": lambda: peers.optbinning(rows, names[:OPTBINNING_FEATURES]),
        },
        rounds,
    )
    model = results.pop("ours")
    ours = seconds["ours"]
    check(model == ws.fit(path, target="y"), "the two engines give different models")
    _compare_ivs(model, results)
    report("fit on an Arrow table", ours, "s")
    for peer in ("fastbinning", "mars-risk"):
        report(f"{peer} takes", seconds[peer] / ours, "x as long", at_least=1)
    report("optbinning on both cores takes", _scaled(seconds["optbinning"]) / ours, "x as long", at_least=20)


def _scaled(optbinning_seconds: float) -> float:
    return optbinning_seconds * FEATURES / OPTBINNING_FEATURES / CORES


def _compare_ivs(model: ws.Model, others: dict[str, dict[str, float]]) -> None:
    ivs = model.features().set_index("feature").iv
    for peer, theirs in others.items():
        share = ivs[list(theirs)].sum() / sum(theirs.values())
        # fastbinning 0.0.3 leaves a numeric feature in one bin when events are rare, so it sets no ceiling.
        ceiling = np.inf if peer == "fastbinning" else 1.25
        check(0.97 < share < ceiling, f"our IV is {share:.2f} times that of {peer}")
        report(f"our IV over that of {peer}", share, "x")


def run(spark: SparkSession, path: str, rounds: int) -> None:
    keyed = table(spark.read.parquet(path).count(), FEATURES, with_key=True)
    frame = spark.read.parquet(keyed)
    options = {"target": "y", "split": {"keys": ["id"]}}
    seconds, results = race(
        {
            "read": lambda: drain(spark.read.parquet(path)),
            "path": lambda: ws.run(keyed, **options),
            "filter": lambda: ws.run(keyed, input=EVERY_ROW, **options),
            "frame": lambda: ws.run(frame, **options),
        },
        rounds,
    )
    for other in ("filter", "frame"):
        check(
            results["path"].card.points().equals(results[other].card.points()), f"the {other}'s card differs"
        )
    report("one read", seconds["read"], "s")
    report("run on a Parquet path", seconds["path"] / seconds["read"], "reads", at_most=6)
    report(
        "  with a filter that keeps every row", seconds["filter"] / seconds["path"], "x as long", at_most=1.15
    )
    report("run on a DataFrame", seconds["frame"] / seconds["read"], "reads", at_most=6)


def transform(spark: SparkSession, path: str, rounds: int) -> None:
    frame = spark.read.parquet(path)
    model = ws.fit(path, target="y")
    copy = str(SCRATCH / "copy")
    encoded = str(SCRATCH / "encoded")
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
    report("transform", seconds["transform"] / seconds["read"], "reads", at_most=2)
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
    parts = {part.__name__: part for part in (fit, memory, run, transform, evaluate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    folder = table(asked.rows, FEATURES)
    spark = session()
    print(
        f"{asked.rows:,} rows x {FEATURES} features, Spark {spark.version}, median of {asked.rounds} rounds"
    )
    # A cold read would flatter every ratio.
    drain(spark.read.parquet(folder))
    for name in asked.parts:
        parts[name](spark, folder, asked.rounds)
