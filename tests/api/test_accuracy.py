"""Default bins on held-out rows of the public tables, and on noise."""

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from benchmarks.public_tables import folds, read, regression_gini


@pytest.mark.parametrize(
    ("name", "reached"),
    [
        ("german_credit", 0.5605),
        ("ibm_hr_attrition", 0.6630),
        ("hmeq", 0.8320),
        ("telco_churn", 0.6927),
        ("taiwan_default_two_headers", 0.5404),
        ("bank-full", 0.8092),
    ],
)
def test_default_bins_keep_their_holdout_gini(data, name, reached):
    x, y = read(data, name)
    ginis = []
    for held_out in folds(len(y)):
        model = ws.fit(x.assign(target=y)[~held_out], "target")
        ginis.append(regression_gini(model.transform(x, keys=[]), y, held_out))
    assert np.mean(ginis) > reached - 0.002


def test_noise_gets_few_bins_and_little_iv():
    rng, rows = np.random.default_rng(0), 8000
    numbers = {f"x{i}": rng.normal(size=rows) for i in range(100)}
    levels = {f"c{i}": np.char.add("c", rng.integers(0, 3 + i, rows).astype(str)) for i in range(50)}
    table = pd.DataFrame(numbers | levels).assign(y=rng.random(rows) < 0.15)
    model = ws.fit(table, "y")

    def is_guarded(features):
        return (features.bins == 1).mean() >= 0.88 and features.bins.max() <= 3 and features.iv.max() < 0.035

    assert is_guarded(model.features())
    assert not is_guarded(ws.rebin(model, binning={"noise_guard": 0.75}).features())
