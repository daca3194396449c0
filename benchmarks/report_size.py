"""The size of report.html, and the time to draw it, at the limits. Needs no Spark.

scripts/benchmark report_size
"""

import time

import numpy as np
import pyarrow as pa

import woe_spark as ws

from .harness import SCRATCH

ROWS = 20_000
rng = np.random.default_rng(7)
events = rng.integers(0, 2, ROWS)


def numbers(features, shift=0.0):
    return {f"feature_{i}": rng.normal(shift, 1, ROWS) + events * rng.random() for i in range(features)}


def measure(case, save):
    start = time.perf_counter()
    page = SCRATCH / "report.html"
    save(page)
    print(f"{case:<52}{page.stat().st_size / 1e6:>6.2f} MB{time.perf_counter() - start:>7.1f} s")


def fit(case, table, **binning):
    model = ws.fit(pa.table({**table, "y": events}), "y", include=list(table), binning=binning)
    measure(f"fit: {case}", model.save_report)
    return model


def monitor(case, model, features, periods):
    table = {**numbers(features, shift=0.6), "y": events, "period": rng.integers(0, periods, ROWS)}
    found = ws.monitor(pa.table(table), model, period="period")
    measure(f"monitor: {case}", found.save_report)


if __name__ == "__main__":
    small = fit("13 features", numbers(13), method="quantile")
    wide = fit("1,000 features of 8 bins", numbers(1_000), method="quantile")
    fit("1,000 features of 64 bins", numbers(1_000), method="quantile", max_bins=64)
    levels = [f"level {number % 10_000}" for number in range(ROWS)]
    fit("one feature with 10,000 level bins", {"x": levels}, method="levels", min_level_count=0)
    monitor("1,000 shifted features, 12 periods", wide, 1_000, 12)
    monitor("13 shifted features, 1,000 periods", small, 13, 1_000)
