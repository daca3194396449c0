"""How the cost grows with rows, features, tasks and levels, under a 1 GB driver.

scripts/benchmark growth [widths] [rows] [features] [tasks] [levels]
"""

import shutil
import sys
import time

from pyspark.sql import SparkSession

import woe_spark as ws

from .harness import SCRATCH, check, drain, peak_megabytes, race, report, session, table, ten_times


def widths(spark: SparkSession) -> None:
    """Spark compiles up to 100 columns into one method, so the cost can jump on either side of that."""
    for width in (20, 45, 90, 110, 500):
        path = table(60_000_000 // width // 8 * 8, width)
        frame = spark.read.parquet(path)
        model = ws.fit(path, target="y")
        seconds, _ = race(
            {
                "read": lambda f=frame: drain(f),
                "added": lambda f=frame, m=model: drain(m.transform(f)),
                "replaced": lambda f=frame, m=model: drain(m.transform(f, replace=True)),
            },
            rounds=1,
        )
        for how in ("added", "replaced"):
            report(f"WOE of {width} features {how}", seconds[how] / seconds["read"], "reads", at_most=2.5)


def rows(spark: SparkSession) -> None:
    small = table(5_000_000, 50)
    large = ten_times(small)
    seconds, _ = race(
        {"small": lambda: ws.fit(small, target="y"), "large": lambda: ws.fit(large, target="y")}, 1
    )
    report("fit on 50 million rows", seconds["large"], "s")
    report("  over fit on 5 million", seconds["large"] / seconds["small"], "x", at_most=11)


def features(spark: SparkSession) -> None:
    narrow = table(100_000, 100)
    wide = table(100_000, 1000)
    seconds, models = race(
        {"narrow": lambda: ws.fit(narrow, target="y"), "wide": lambda: ws.fit(wide, target="y")}, 2
    )
    report("fit on 100,000 rows x 1,000 features", seconds["wide"], "s")
    report("  over fit on 100 features", seconds["wide"] / seconds["narrow"], "x", at_most=12)
    frame = spark.read.parquet(wide)
    check(ws.fit(frame, target="y") == models["wide"], "the two paths differ on the wide table")
    seconds, _ = race({"transform": lambda: drain(models["wide"].transform(frame))}, 1)
    report("transform of the same", seconds["transform"], "s")


def tasks(spark: SparkSession) -> None:
    """With 2,500 rows a task, each sends some 1,500 cells per numeric feature."""
    path = table(5_000_000, 50)
    frame = spark.read.parquet(path).select(*(f"f{i}" for i in range(10)), "y")
    start = time.perf_counter()
    model = ws.fit(frame.repartition(2000), target="y")
    report("fit of 10 features in 2,000 tasks", time.perf_counter() - start, "s")
    report("  peak of the driver's Python", peak_megabytes(), "MB")
    check(model == ws.fit(frame, target="y"), "2,000 tasks give another model")


def levels(spark: SparkSession, count: int = 5_000_000) -> None:
    path = str(SCRATCH / "merchants")
    saved = SCRATCH / "merchant_model"
    merchant = "concat('m', IF(id % 2 = 0, 0, id DIV 2)) AS merchant"
    spark.range(2 * count).selectExpr(merchant, "pmod(hash(id), 10) = 0 AS y").write.parquet(
        path, "overwrite"
    )
    shutil.rmtree(saved, ignore_errors=True)
    start = time.perf_counter()
    ws.fit(path, target="y", binning={"method": "levels", "shrinkage": 5}).save(saved / "model.json")
    fitted = time.perf_counter()
    model = ws.load(saved / "model.json")
    found = model.transform(path).selectExpr("count(*)", "sum(merchant_woe)").collect()[0]
    report(f"fit and save {model.features().bins[0]:,} levels, one with half the rows", fitted - start, "s")
    report("  transform", time.perf_counter() - fitted, "s")
    report("  peak of the driver's Python", peak_megabytes(), "MB")
    expected = model.mapping(spark).selectExpr("sum(woe * (non_events + events))").collect()[0][0]
    check(found[0] == 2 * count and abs(found[1] / expected - 1) < 1e-6, f"{found} against {expected}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (widths, rows, features, tasks, levels)}
    started = session()
    for name in sys.argv[1:] or parts:
        parts[name](started)
