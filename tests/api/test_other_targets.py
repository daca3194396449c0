"""Bins for continuous and multiclass targets, against published values, pandas and brute force."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import woe_spark as ws
from tests.binning.test_search import TRENDS, follows
from tests.tables import fitted, partitioned
from woe_spark.errors import DataError, SettingsError

KINDS = {"amount": "continuous", "tier": "multiclass"}
LGD = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1, 2, 2], "y": [0, 0.1, 0.2, 0.5, 0.2, 0.6, 0.7, 1]})
BY_LEVEL = {"method": "levels"}


def accounts(size=3_000, seed=0):
    rng = np.random.default_rng(seed)
    x, job = rng.normal(size=size), rng.choice(["clerk", "cook", "nurse", "pilot", None], size)
    signal = x + (job == "cook") - (job == "pilot")
    columns = {"id": np.arange(size), "x": np.where(rng.random(size) < 0.1, np.nan, x), "job": job}
    columns |= {"noise": rng.normal(size=size), "month": np.arange(size) % 3}
    tier = np.take(["low", "mid", "top"], np.digitize(signal + rng.normal(size=size), [-1, 1]))
    return pd.DataFrame(columns).assign(
        amount=(500 + 40 * (signal + rng.normal(size=size))).round(), tier=tier
    )


def fit(rows, target, **options):
    return ws.fit(rows, target, kind=KINDS[target], **{"include": ["x", "job", "noise"]} | options)


def test_published_values_of_a_continuous_target():
    model = ws.fit(LGD, "y", kind="continuous", binning=BY_LEVEL)
    assert model.bins().difference[:3].tolist() == approx([-0.2125, -0.0125, 0.4375])
    assert model.features().mean_abs_difference[0] == approx(0.21875)
    encoded = model.transform(pd.DataFrame({"x": [0, 2, None]})).x_mean
    assert encoded.tolist() == approx([0.2, 0.85, LGD.y.mean()])


def test_published_values_of_a_multiclass_target():
    rows = pd.DataFrame({"x": [0] * 3 + [1] * 3, "y": list("abc") * 2, "n": [30, 15, 5, 10, 20, 20]})
    model = ws.fit(rows, "y", kind="multiclass", weight="n", weight_kind="frequency")
    first = model.transform(rows).loc[0, ["x_woe_a", "x_woe_b", "x_woe_c"]]
    assert first.tolist() == approx([-0.810930, 0.228259, 1.09861], abs=5e-6)
    assert model.features().iv[0] == approx(1.51182, abs=5e-6)


def test_means_intervals_and_variance_explained_are_those_of_the_rows():
    from scipy import stats

    rows = accounts()
    model = fit(rows, "amount")
    encoded = model.transform(rows, labels=True)
    for row in model.bins("x").itertuples():
        amounts = rows.amount[encoded.x_bin == row.bin]
        assert (row.count, row.mean, row.std) == approx((len(amounts), amounts.mean(), amounts.std()))
        assert (row.mean_lower, row.mean_upper) == approx(
            tuple(stats.ttest_1samp(amounts, 0).confidence_interval())
        )
    ranked = model.features()
    assert ranked.feature.tolist() == ["x", "job", "noise"] and ranked.bins[2] == 1
    assert ranked.variance_explained[0] == approx(encoded.x_mean.corr(rows.amount) ** 2)


@pytest.mark.portable
@pytest.mark.parametrize("target", KINDS)
def test_the_model_is_the_same_on_any_partitioning(engine, target):
    # Sorted, so that each batch has other classes, and another range, than the whole.
    rows = accounts().sort_values(target, ignore_index=True)
    whole = fit(rows.sample(frac=1, random_state=0), target)
    with partitioned(3, batch_rows=400):
        assert fit(engine(rows), target) == whole
    encoded = whole.transform(engine(rows), keys=["id"])
    encoded = encoded if isinstance(encoded, pd.DataFrame) else encoded.toPandas()
    pd.testing.assert_frame_equal(encoded, whole.transform(rows, keys=["id"]))


@pytest.mark.parametrize("target", KINDS)
def test_files_and_added_counts_give_the_same_model(target, tmp_path):
    rows = accounts().sort_values(target, ignore_index=True)
    model, paths = fit(rows, target), [tmp_path / "first.parquet", tmp_path / "second.parquet"]
    model.save(tmp_path / "model.json")
    for part, path in zip((rows[:1_500], rows[1_500:]), paths, strict=True):
        fit(part, target).save_counts(path)
    assert ws.load(tmp_path / "model.json") == ws.rebin(paths) == ws.refresh(rows, model) == model
    overrides = {"x": {"cuts": [0], "merge_missing": "nearest"}, "job": {"groups": [["cook", "clerk"]]}}
    assert ws.rebin(paths, overrides=overrides) == fit(rows, target, overrides=overrides)


@pytest.mark.parametrize("target", KINDS)
def test_weights_count_as_rows_and_nulls_are_reported(target):
    rows = accounts(800).assign(n=lambda rows: rows.id % 4)
    rows.loc[[1, 5], target] = None
    grouped = fit(rows, target, weight="n", weight_kind="frequency")
    expanded = fit(rows.loc[rows.index.repeat(rows.n)], target)
    pd.testing.assert_frame_equal(grouped.bins(), expanded.bins())
    assert grouped._model.rows.left_out == {"null target": 2, "zero weight": 200}
    scaled = [fit(rows.assign(n=rows.n * factor), target, weight="n") for factor in (1, 0.37)]
    assert scaled[0].overrides() == scaled[1].overrides()


@pytest.mark.parametrize("offset", [1e12, -1e12])
def test_a_large_offset_changes_neither_bins_nor_spreads(offset):
    rows = accounts().assign(amount=lambda rows: rows.amount / 8)
    with partitioned(2, batch_rows=500):
        plain, moved = fit(rows, "amount"), fit(rows.assign(amount=rows.amount + offset), "amount")
    assert moved.overrides() == plain.overrides()
    assert moved.bins()["std"].tolist() == approx(plain.bins()["std"].tolist(), rel=1e-9, nan_ok=True)


def test_one_huge_amount_spoils_no_other_bin():
    rows = accounts().assign(amount=lambda rows: rows.amount.where(rows.id > 0, 1e15) / 7)
    with partitioned(1, batch_rows=1):
        bins = fit(rows[:60], "amount", include="month", binning=BY_LEVEL).bins()
    truth = rows[:60].groupby("month").amount.agg(["mean", "std"])
    assert bins.loc[:2, ["mean", "std"]].to_numpy() == approx(truth.to_numpy(), rel=1e-9)


@pytest.mark.parametrize("kind", KINDS.values())
def test_noise_is_seldom_cut_however_heavy_the_tail(kind):
    rng = np.random.default_rng(1)
    columns = {f"x{i}": rng.integers(0, 30, 3_000) for i in range(16)}
    columns |= {f"c{i}": rng.choice(list("abcdefghijkl"), 3_000) for i in range(8)}
    y = rng.pareto(1.1, 3_000) if kind == "continuous" else rng.integers(0, 6, 3_000)
    assert (fitted(columns | {"y": y}, kind=kind).features().bins > 1).sum() <= 3


def _partitions(rows, rules):
    for size in range(rules["max_bins"]):
        for cuts in combinations(range(1, rows.x.max() + 1), size):
            parts = [rows.y[rows.x.between(a, b - 1)].to_numpy() for a, b in pairwise([0, *cuts, 99])]
            if min(map(len, parts)) >= rules["min_bin_share"] * len(rows) - 1e-9:
                yield parts


def _small_problem(seed, draw):
    rng = np.random.default_rng(seed)
    x = np.repeat(np.arange(6), rng.integers(2, 12, 6))
    rules = {"max_bins": int(rng.integers(2, 6)), "min_bin_share": rng.choice([0, 0.15]), "noise_guard": 0}
    return pd.DataFrame({"x": x, "y": draw(rng, x)}), rules


@pytest.mark.parametrize("seed", range(20))
def test_the_continuous_search_equals_brute_force(seed):
    rows, rules = _small_problem(seed, lambda rng, x: 100 + 10 * rng.normal(rng.normal(size=6)[x]))
    rules |= {"trend": TRENDS[seed % 5], "min_rate_gap": 4 * (seed % 2)}
    best = max(
        sum(len(part) * (part.mean() - rows.y.mean()) ** 2 for part in parts)
        for parts in _partitions(rows, rules)
        if follows([part.mean() for part in parts], rules["trend"], rules["min_rate_gap"])
    )
    found = ws.fit(rows, "y", kind="continuous", binning=rules).features().variance_explained[0]
    assert found == approx(best / len(rows) / rows.y.var(ddof=0), abs=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_the_multiclass_search_equals_brute_force(seed):
    from woe_spark.binning.kinds import Binary
    from woe_spark.binning.woe import information, weight_of_evidence

    def iv(counts, label):
        own, rest = counts[:, label], counts.sum(axis=1) - counts[:, label]
        totals = Binary.of(rest.sum(), own.sum(), int(counts.sum()))
        return information(rest, own, weight_of_evidence(rest, own, totals), totals).sum()

    rows, rules = _small_problem(seed, lambda rng, x: rng.integers(0, 3, len(x)))
    tables = (
        np.array([np.bincount(p, minlength=3) for p in parts], float) for parts in _partitions(rows, rules)
    )
    best = max(sum(iv(counts, label) for label in range(3)) for counts in tables)
    assert ws.fit(rows, "y", kind="multiclass", binning=rules).features().iv[0] == approx(best, abs=1e-9)


def test_levels_that_favour_different_classes_are_kept_apart():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 24, 6_000)
    y = np.where(rng.random(6_000) < 0.5, level % 4, rng.integers(0, 4, 6_000))
    groups = fitted({"x": level.astype(str), "y": y}, kind="multiclass").overrides()["x"]["groups"]
    assert sorted(sorted({int(level) % 4 for level in group}) for group in groups) == [[0], [1], [2], [3]]


@pytest.mark.parametrize(
    ("kind", "y", "options", "message"),
    [
        ("continuous", [1, 2, np.inf], {}, "holds inf"),
        ("continuous", [0.1] * 3, {}, "0.1 throughout"),
        ("continuous", [np.nan] * 3, {}, "null, or has no weight"),
        ("continuous", list("abc"), {}, "Cast it to a number"),
        ("continuous", [1, 2, 3], {"event": 1}, "target.event needs a target of two classes"),
        ("continuous", [1, 2, 3], {"binning": {"min_bin_events": 1}}, "min_bin_events does not apply"),
        ("continuous", [1, 2, 3], {"overrides": {"x": {"woe": {"missing": 0}}}}, "x.woe does not apply"),
        ("multiclass", [1, 2, 3], {"binning": {"trend": "peak"}}, "trend does not apply"),
        ("multiclass", list("aaa"), {}, "only the class 'a'"),
        ("multiclass", list("aAb"), {}, "differ only in case"),
        ("multiclass", range(21), {}, "more than 20 classes"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(kind, y, options, message):
    with pytest.raises((DataError, SettingsError), match=message):
        ws.fit(pd.DataFrame({"x": range(len(y)), "y": y}), "y", kind=kind, **options)


@pytest.mark.parametrize("kind", KINDS.values())
def test_wine_quality_fits_both_ways_with_a_report(data, kind, tmp_path):
    wine = pd.read_csv(data / "winequality-white.csv", sep=";")
    model = ws.fit(wine, "quality", kind=kind, include=["pH", "alcohol"])
    assert model.features().feature.tolist() == ["alcohol", "pH"]
    assert model.transform(wine, keys=[]).shape == (4_898, 2 if kind == "continuous" else 14)
    model.save_report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("<figure") == 3
    assert "alcohol" in model._repr_html_() and "alcohol" in model.plot("alcohol")._repr_svg_()
