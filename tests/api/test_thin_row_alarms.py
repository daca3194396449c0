import numpy as np
import pandas as pd

import woe_spark as ws


def loans(seed, rows, blank=0.015):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, 20))
    values[rng.random(values.shape) < blank] = np.nan
    return pd.DataFrame(values).add_prefix("x").assign(y=rng.integers(0, 2, rows))


def test_a_model_from_few_rows_warns_of_thin_bins_only_beyond_sampling(caplog):
    model = ws.fit(loans(0, 200), "y", binning={"method": "quantile", "max_bins": 3})
    caplog.clear()
    model.transform(loans(1, 2_000))
    assert caplog.messages == []
    model.transform(loans(1, 2_000, blank=0.2))
    assert len(caplog.messages) == 20
