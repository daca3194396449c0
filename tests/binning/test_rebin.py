import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from tests.tables import fitted
from woe_spark.storage.fitted import to_bytes


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    rows = 30_000
    x = rng.lognormal(3, 1, rows)
    return pd.DataFrame(
        {
            "x": np.where(rng.random(rows) < 0.05, 12.3456, x),
            "grows": rng.integers(0, np.linspace(100, 9000, rows).astype(int)),
            "few": rng.integers(0, 5, rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 3e7, rows), unit="s"),
            "c": pd.Series(np.char.add("c", rng.zipf(1.5, rows).astype(str))).where(rng.random(rows) < 0.9),
            "id": [f"id{i}" for i in range(rows)],
            "y": (rng.random(rows) < x / (x + 100)).astype(int),
        }
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"binning": {"method": "quantile", "closed": "right"}},
        {"overrides": {"x": {"special": [12.3456], "keep_cuts": [20.001]}, "few": {"method": "levels"}}},
    ],
)
def test_the_counts_of_two_months_give_the_bytes_of_a_fit_on_both(table, options, tmp_path):
    paths = [tmp_path / "january.parquet", tmp_path / "february.parquet"]
    for path, month in zip(paths, (table[:8000], table[8000:]), strict=True):
        fitted(month, **options).save_counts(path)
    both = fitted(table.sample(frac=1, random_state=0), partitions=5, **options)
    assert to_bytes(ws.rebin(paths, **options)._model) == to_bytes(both._model)


def test_rebin_equals_a_fit_with_the_new_settings(table):
    first = fitted(table, overrides={"x": {"cuts": [7.7777]}})
    options = {
        "binning": {"max_bins": 3},
        "overrides": {"few": {"groups": [[0, 1], [4]]}, "grows": {"cuts": [500]}},
    }
    rebinned = ws.rebin(first, **options)
    options["overrides"]["x"] = {"cuts": [7.7777]}
    assert rebinned == fitted(table, **options)


def test_a_cut_inside_a_cell_is_refused_with_cuts_that_work(table):
    model = fitted(table)
    with pytest.raises(ws.DataError, match=r"cannot resolve the cut 20.0123 exactly. Use 20 or 20.05"):
        ws.rebin(model, overrides={"x": {"cuts": [20.0123]}})
    assert (
        ws.rebin(model, overrides={"x": {"cuts": [20.05]}}).bins("x")["count"][0] == (table.x < 20.05).sum()
    )
    with pytest.raises(ws.DataError, match=r"mix the special value 12\.3456"):
        ws.rebin(model, binning={"special": [12.3456]})
    with pytest.raises(ws.DataError, match="'x' has too many distinct values"):
        ws.rebin(model, overrides={"x": {"method": "levels"}})


def test_a_feature_with_too_many_levels_to_add_is_named(table):
    shops = table.assign(shop=np.char.add("c", (np.arange(len(table)) // 2).astype(str)))
    model = fitted(shops, include=["x", "shop"])
    with pytest.raises(ws.DataError, match="'shop' has more than 10,000 levels"):
        ws.rebin([model, model])
    assert "shop" not in ws.rebin([model, model], exclude=["shop"]).features().feature.tolist()


def test_counts_of_different_targets_do_not_add(table):
    with pytest.raises(ws.DataError, match="Another target needs a new fit"):
        ws.rebin([fitted(table[:500]), fitted(table[:500], event=0)])


def test_overrides_draw_the_same_bins_and_kept_bins_take_new_woe(table):
    special = {"flags": [12.3456], "none": -1}
    model = fitted(table[:3000], overrides={"x": {"special": special, "merge_missing": 1}})
    assert ws.rebin(model, overrides=model.overrides()).bins().equals(model.bins())

    newer = table[3000:6000]
    refreshed = ws.refresh(newer, model)
    assert refreshed.bins().bin.equals(model.bins().bin)
    assert set(refreshed.features().method) == {"optimal"}
    events = model.transform(newer, labels=True).groupby("x_bin").y.sum()
    assert refreshed.bins("x").set_index("bin").events[events.index].tolist() == events.tolist()
