import datetime as dt

import numpy as np
import pandas as pd


def loans(features=3, rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(features, rows))
    return pd.DataFrame({f"x{i}": column for i, column in enumerate(x)}).assign(
        id=2**60 + np.arange(rows),
        on=[dt.date(2024, 1 + i % 4, 1 + i % 28) for i in range(rows)],
        y=(rng.random(rows) < 1 / (1 + np.exp(1 - x[:3].sum(axis=0)))) * 1,
    )


def in_pandas(table):
    return (
        table.toPandas()
        if hasattr(table, "toPandas")
        else table
        if hasattr(table, "iloc")
        else table.to_pandas()
    )
