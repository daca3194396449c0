"""The other ways to get WOE bins, each of which gives the IV by feature, and to score a table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.ml.feature import Bucketizer
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

BINS = 8
MIN_SHARE = 0.05


def bucket_counts(frame: DataFrame, name: str, cuts: Sequence[float] | None) -> np.ndarray:
    """Non-events and events per bucket, or per level, in order with missing last."""
    if cuts is not None:
        splits = [-np.inf, *cuts, np.inf]
        bucketizer = Bucketizer(splits=splits, inputCol=name, outputCol="bucket", handleInvalid="keep")
        frame = bucketizer.transform(frame)
        name = "bucket"
    rows = frame.groupBy(name).agg(F.sum(1 - F.col("y")), F.sum("y")).collect()
    return np.array([row[1:] for row in sorted(rows, key=lambda row: (row[0] is None, row[0]))], float)


def loop(frame: DataFrame, names: Sequence[str]) -> dict[str, float]:
    """The usual snippet: approxQuantile, Bucketizer and groupBy, one feature at a time."""
    ivs = {}
    for name in names:
        cuts = None
        if dict(frame.dtypes)[name] != "string":
            cuts = sorted(set(frame.approxQuantile(name, [k / BINS for k in range(1, BINS)], 0.001)))
        counts = bucket_counts(frame, name, cuts)
        good, bad = (counts / counts.sum(axis=0)).T
        ivs[name] = float(((good - bad) * np.log(good / bad)).sum())
    return ivs


def read(path: str, names: Sequence[str], texts: Sequence[str] = ()) -> pa.Table:
    return pq.read_table(path, columns=[*names, "y"], read_dictionary=texts).unify_dictionaries()


def optbinning(table: pa.Table, names: Sequence[str]) -> dict[str, float]:
    from optbinning import BinningProcess

    rows = table.select([*names, "y"]).to_pandas()
    texts = [name for name in names if rows[name].dtype.kind == "O"]
    process = BinningProcess(
        list(names), categorical_variables=texts, max_n_bins=BINS, min_bin_size=MIN_SHARE
    )
    return dict(process.fit(rows[list(names)], rows.y).summary()[["name", "iv"]].values)


def fastbinning(rows: pa.Table, names: Sequence[str], texts: Sequence[str]) -> dict[str, float]:
    from fastbinning import CategoricalBinning, NumericalBinning

    y = rows["y"].to_numpy()
    ivs = {}
    for name in names:
        if name in texts:
            codes = pc.fill_null(rows[name].combine_chunks().indices, -1).to_numpy()
            bins = CategoricalBinning(BINS, MIN_SHARE, 1.0).fit(codes, y)
        else:
            bins = NumericalBinning(BINS, MIN_SHARE, 1.0).fit(rows[name].cast(pa.float64()).to_numpy(), y)
        ivs[name] = sum(one.iv for one in bins)
    return ivs


def mars_risk(table: pa.Table, names: Sequence[str], texts: Sequence[str]) -> dict[str, float]:
    """Its fast optimal binner, and the pass that gives its bins their WOE."""
    import polars as pl
    from mars.feature import MarsLiteOptBinner

    rows = pl.from_arrow(table, rechunk=False)
    x = rows.select(names)
    y = rows["y"]
    binner = MarsLiteOptBinner(n_bins=BINS, min_bin_size=MIN_SHARE).fit(x, y, cat_features=list(texts))
    return dict(binner.profile_bin_performance(x, y).select("feature", "IV").unique().iter_rows())


def duckdb_scores(path: str, query: str, output: Path) -> None:
    """Runs a query on the table `loans`, with two threads as Spark has."""
    import duckdb

    with duckdb.connect(config={"threads": 2}) as connection:
        connection.read_parquet(f"{path}/*.parquet").create_view("loans")
        connection.sql(query).write_parquet(str(output))


def optbinning_scores(frame: DataFrame, sample: pa.Table, names: list[str]) -> DataFrame:
    """Fits optbinning's scorecard on the sample, and lazily adds its score to the frame."""
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    rows = sample.select([*names, "y"]).to_pandas()
    texts = [name for name in names if rows[name].dtype.kind == "O"]
    process = BinningProcess(names, categorical_variables=texts, max_n_bins=BINS, min_bin_size=MIN_SHARE)
    scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = Scorecard(process, LogisticRegression(), "pdo_odds", scale).fit(rows[names], rows.y)

    @F.pandas_udf("double")
    def score(features: pd.DataFrame) -> pd.Series:
        return pd.Series(card.score(features))

    return frame.withColumn("score", score(F.struct(*names)))
