"""What the benchmarks share: a session with default settings, a seeded table and interleaved timing."""

import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

SCRATCH = Path(__file__).parent.parent / "out" / "benchmark"
_FILE_ROWS = 625_000
_LEVELS = (5, 12, 50, 300)
_UNITS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


def session() -> SparkSession:
    """Two cores, a 1 GB driver, and every SQL setting at its default."""
    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master("local[2]").config("spark.driver.memory", "1g")
    return builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()


def table(rows: int, features: int, with_key: bool = False) -> str:
    """The folder of a loan-like table with target y, and perhaps a key id, written on first use.

    Of every five features, one each is normal, a skewed amount, an age, mostly zero, and text with 5 to 300
    levels. Every third has 8% missing, and every seventh is U-shaped in risk.
    """
    folder = SCRATCH / (f"{rows}x{features}-keyed" if with_key else f"{rows}x{features}")
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        files = max(8, rows // _FILE_ROWS)
        for seed in range(files):
            part = _file(rows // files, features, seed)
            if with_key:
                part = part.append_column("id", pa.array(seed * len(part) + np.arange(len(part))))
            pq.write_table(part, folder / f"{seed}.parquet", 250_000)
        (folder / "_SUCCESS").touch()
    return str(folder)


def ten_times(path: str) -> str:
    """The folder of a table that has ten links to each file of another, which saves making it."""
    folder = Path(f"{path}-ten-times")
    if not folder.exists():
        folder.mkdir()
        for number, file in enumerate(10 * sorted(Path(path).glob("*.parquet"))):
            (folder / f"{number}.parquet").hardlink_to(file)
    return str(folder)


def _file(rows: int, features: int, seed: int) -> pa.Table:
    rng = np.random.default_rng([seed, features])
    columns = {}
    log_odds = np.full(rows, -2.6)
    for i in range(features):
        block, kind = divmod(i, 5)
        latent = rng.standard_normal(rows)
        log_odds += (np.abs(latent) - 0.8 if i % 7 == 3 else latent) * 0.45 / (block + 1)
        gaps = rng.random(rows) < 0.08 if i % 3 == 0 else None
        columns[f"f{i}"] = _column(latent, kind, _LEVELS[block % len(_LEVELS)], gaps)
    return pa.table(columns | {"y": (rng.logistic(size=rows) < log_odds).astype(np.int32)})


def _column(latent: np.ndarray, kind: int, levels: int, gaps: np.ndarray | None) -> pa.Array:
    if kind == 4:
        names = pa.array([f"c{code:03d}" for code in np.random.default_rng(levels).permutation(levels)])
        return names.take(pa.array(np.digitize(latent, np.linspace(-3, 3, levels + 1)[1:-1]), mask=gaps))
    shapes = (
        lambda: latent,
        lambda: np.exp(latent + 10).round(2),
        lambda: (latent * 12 + 45).clip(18, 95).astype(np.int32),
        lambda: (np.maximum(latent - 0.5, 0) * 900).round(1),
    )
    return pa.array(shapes[kind](), mask=gaps)


def drain(frame: DataFrame) -> None:
    frame.write.format("noop").mode("overwrite").save()


def race(entrants: Mapping[str, Callable[[], object]], rounds: int = 3) -> tuple[dict, dict]:
    """Median seconds and the last result of each entrant. They take turns, after one untimed round.

    With 0 `rounds`, that first round is the one that is timed.
    """
    seconds: dict[str, list[float]] = {name: [] for name in entrants}
    results = {}
    for _ in range(1 + rounds):
        for name, work in entrants.items():
            start = time.perf_counter()
            results[name] = work()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:] or times) for name, times in seconds.items()}, results


def python(*arguments: object, code: int = 0) -> float:
    """Runs a new Python process, and returns its peak memory in megabytes."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    check(process.returncode == code, f"{arguments} exited with {process.returncode}")
    return usage.ru_maxrss / _UNITS_PER_MEGABYTE


def command(*arguments: object, code: int = 0) -> float:
    """Runs `woe-spark`, and returns its peak memory in megabytes."""
    return python("-m", "woe_spark", *arguments, code=code)


def peak_megabytes() -> float:
    """Of the whole process so far, so run a part alone to see its own."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _UNITS_PER_MEGABYTE


def report(
    what: str, figure: float, unit: str, at_most: float | None = None, at_least: float | None = None
) -> None:
    target = f"at most {at_most:.4g}" if at_most else f"at least {at_least:g}" if at_least else ""
    missed = figure > (at_most or np.inf) or figure < (at_least or -np.inf)
    print(f"{what:<52}{figure:>8.2f} {unit:<11}{target}{', MISSED' if missed else ''}", flush=True)


def check(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"The answers disagree: {what}")
