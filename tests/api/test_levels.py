import numpy as np
import pandas as pd
import pytest
from pytest import approx

import woe_spark as ws
from tests.api.loans import in_pandas, loans


@pytest.mark.portable
def test_stored_levels_are_the_same_on_both_engines(engine, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"shop": rng.integers(0, 15_000, 60_000).astype(str), "y": rng.integers(0, 2, 60_000)}
    )
    options = {"binning": {"method": "levels", "min_level_count": 2}}
    model, in_memory = ws.fit(engine(rows), "y", **options), ws.fit(rows, "y", **options)
    assert model == in_memory
    in_memory.save(tmp_path / "model.json")
    counts = pd.crosstab(rows.shop, rows.y).loc[lambda counts: counts.min(axis=1) > 0]
    woe = np.log(counts[0] / counts[1] * rows.y.sum() / (1 - rows.y).sum())
    for one in (in_memory, ws.load(tmp_path / "model.json")):
        encoded = in_pandas(one.transform(engine(rows[:500]))).query("shop in @woe.index")
        assert encoded.shop_woe.tolist() == approx(woe[encoded.shop].tolist())


def test_each_fold_is_encoded_without_its_own_target(engine):
    rows = loans()[["id", "y"]].assign(level=(np.arange(3000) % 600).astype(str))
    options = {"keys": "id", "folds": 3, "binning": {"method": "levels"}}
    encoded = in_pandas(ws.out_of_fold(engine(rows), "y", **options)).sort_values("id")
    assert encoded.level_woe.tolist() == approx(
        ws.out_of_fold(rows, "y", **options).sort_index().level_woe.tolist()
    )
    assert abs(encoded.level_woe.corr(encoded.y)) < 0.06
