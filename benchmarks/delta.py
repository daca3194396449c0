"""`fit` on a partitioned Delta table with deleted rows, beside plain Parquet that holds just its live rows.

scripts/benchmark delta [--rows N] [--rounds N]
"""

import argparse
import shutil
from pathlib import Path

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

import woe_spark as ws

from .harness import SCRATCH, check, race, report, session, table

FEATURES = 50
MONTHS = 4


def tables(rows: int) -> tuple[str, str]:
    """The Delta table and the plain folder, written on first use."""
    delta = SCRATCH / f"{rows}-delta"
    plain = SCRATCH / f"{rows}-live"
    if not (plain / "_SUCCESS").exists():
        for folder in (delta, plain):
            shutil.rmtree(folder, ignore_errors=True)
        for number, file in enumerate(sorted(Path(table(rows, FEATURES)).glob("*.parquet"))):
            part = pq.read_table(file)
            month = pa.array(np.full(len(part), number % MONTHS, np.int32))
            deltalake.write_deltalake(
                delta, part.append_column("month", month), mode="append", partition_by="month"
            )
        deltalake.DeltaTable(delta).delete("month = 0 AND f2 < 30")
        plain.mkdir()
        for number, uri in enumerate(deltalake.DeltaTable(delta).file_uris()):
            live = ds.dataset([uri], partitioning="hive", partition_base_dir=str(delta)).to_table()
            pq.write_table(live, plain / f"{number}.parquet", 250_000)
        (plain / "_SUCCESS").touch()
    return str(delta), str(plain)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    (delta, plain) = tables(asked.rows)
    spark = session()
    print(
        f"{asked.rows:,} rows x {FEATURES} features, Spark {spark.version}, median of {asked.rounds} rounds"
    )
    seconds, models = race(
        {"delta": lambda: ws.fit(delta, target="y"), "plain": lambda: ws.fit(plain, target="y")}, asked.rounds
    )
    check(models["delta"] == models["plain"], "the Delta table and its live rows give different models")
    report("fit on plain Parquet", seconds["plain"], "s")
    report("fit on the Delta table takes", seconds["delta"] / seconds["plain"], "x as long", at_most=1.25)
