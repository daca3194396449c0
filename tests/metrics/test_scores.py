import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from sklearn import metrics as sk

from tests.tables import partitioned
from woe_spark.api.job import Job
from woe_spark.binning.target import Target
from woe_spark.errors import DataError
from woe_spark.metrics.ranking import Ranker
from woe_spark.scorecard import ranges
from woe_spark.values.text_types import ColumnUses

pytestmark = pytest.mark.filterwarnings("ignore")

COSTS = {"false_positive_cost": 1, "false_negative_cost": 4}
scores = st.integers(0, 8).map(lambda n: n / 8) | st.floats(0, 1)
row = st.tuples(st.integers(0, 1), scores, st.sampled_from([0.1, 1.0, 2.5]))
rows = st.lists(row, max_size=40).map(lambda rows: [*rows, (0, 0.25, 1.0), (1, 0.5, 1.0)])
# Each batch gives a sample, so small batches divide even a few rows into several ranges.
layouts = st.fixed_dictionaries({"tasks": st.integers(1, 4), "batch_rows": st.integers(2, 9)})


def close(expected):
    return approx(expected, abs=1e-9)


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, one in items for at, leaf in leaves(one, (*path, key)).items()}


def loans(size, seed=0):
    random = np.random.default_rng(seed)
    s = random.beta(2, 6, size).round(4)
    return {"y": random.random(size) < s, "s": s}


@given(rows, layouts)
def test_figures_equal_scikit_learn(metrics, rows, layout):
    y, s, w = map(np.array, zip(*rows, strict=True))
    found = metrics({"y": y, "s": s, "w": w}, **layout)
    json.dumps(found, allow_nan=False)
    auc = sk.roc_auc_score(y, s, sample_weight=w)
    fpr, tpr, _ = sk.roc_curve(y, s, sample_weight=w)
    assert (found["auc"], found["gini"], found["ks"]) == close((auc, 2 * auc - 1, abs(tpr - fpr).max()))
    assert found["average_precision"] == close(sk.average_precision_score(y, s, sample_weight=w))
    assert found["log_loss"] == close(sk.log_loss(y, s, sample_weight=w))
    assert found["brier"] == close(sk.brier_score_loss(y, s, sample_weight=w))


@given(rows, layouts)
def test_delong_equals_brute_force(metrics, rows, layout):
    y, s, w = map(np.array, zip(*rows, strict=True))
    found = metrics({"y": y, "s": s, "w": w}, **layout)
    of_events, of_others = (w[y == label] for label in (1, 0))
    if min(len(of_events), len(of_others)) <= 1:
        assert found["auc_se"] is found["intervals"]["auc"] is None
        return
    wins = (np.sign(s[y == 1][:, None] - s[y == 0]) + 1) / 2
    variance = 0
    for table, own, other in ((wins, of_events, of_others), (wins.T, of_others, of_events)):
        placements = table @ other / other.sum()
        variance += np.var(own / own.mean() * (placements - found["auc"]), ddof=1) / len(own)
    assert found["auc_se"] == close(variance**0.5)
    ends = found["auc"] + stats.norm.ppf([0.025, 0.975]) * variance**0.5
    assert found["intervals"]["auc"] == close(ends.clip(0, 1))


@given(rows, layouts, scores, st.booleans())
def test_thresholds_equal_brute_force(metrics, rows, layout, threshold, safer):
    y, s, w = map(np.array, zip(*rows, strict=True))
    options = {"threshold": threshold, "higher_is_safer": safer, "beta": 2, **COSTS, **layout}
    found = metrics({"y": y, "s": s, "w": w}, **options)

    def at(cut):
        flagged = s <= cut if safer else s >= cut
        tn, fp, fn, tp = np.bincount(2 * y + flagged, w, 4)
        chance = ((tp + fp) * (tp + fn) + (tn + fn) * (tn + fp)) / w.sum() ** 2
        return {
            "matrix": [tn, fp, fn, tp],
            "f": 5 * tp / (5 * tp + 4 * fn + fp),
            "kappa": ((tp + tn) / w.sum() - chance) / (1 - chance),
            "youden": tp / (tp + fn) + tn / (tn + fp) - 1,
            "cost": fp + 4 * fn,
        }

    assert np.ravel(found["confusion_matrix"]) == close(at(threshold)["matrix"])
    assert found["cost"] == close(at(threshold)["cost"])
    assert found["best_thresholds"].keys() == {"f", "kappa", "youden", "cost"}
    for criterion, best in found["best_thresholds"].items():
        values = [at(cut)[criterion] for cut in s]
        optimum = min(*values, 4 * w @ y) if criterion == "cost" else max(values)
        assert best["value"] == close(optimum)
        assert at(best["threshold"])[criterion] == close(optimum)


@given(rows, layouts, st.integers(1, 6))
def test_bands_hold_the_rows_between_their_ends(metrics, rows, layout, bands):
    y, s, w = map(np.array, zip(*rows, strict=True))
    found = metrics({"y": y, "s": s, "w": w}, bands=bands, **layout)
    share = {cut: w[s >= cut].sum() / w.sum() for cut in s}
    ends = {max(cut for cut in s if share[cut] >= k / bands - 1e-10) for k in range(1, bands + 1)}
    assert [band["lower"] for band in found["gains"]] == sorted(ends, reverse=True)
    assert sum(band["count"] for band in found["gains"]) == close(w.sum())
    for band, calibration in zip(found["gains"], found["calibration"], strict=True):
        inside = w * ((band["lower"] <= s) & (s <= band["upper"]))
        assert (band["count"], band["events"]) == close((inside.sum(), inside @ y))
        assert band["lift"] == close(np.average(y, weights=inside) / np.average(y, weights=w))
        assert band["gain"] == close(w @ (y * (s >= band["lower"])) / (w @ y))
        assert calibration["mean_probability"] == close(np.average(s, weights=inside))


def test_tied_scores(metrics):
    found = metrics({"y": [0, 0, 0, 1], "s": [0.5] * 4})
    assert (found["auc"], found["ks"], found["average_precision"]) == (0.5, 0, 0.25)


def test_a_row_of_negligible_weight_makes_no_band_of_its_own(metrics):
    found = metrics({"y": [1, 0, 0], "s": [0.9, 0.5, 0.1], "w": [1, 1, 1e-20]})
    assert [(band["lower"], band["count"]) for band in found["gains"]] == [(0.9, 1), (0.1, 1)]


def test_curves_are_few_true_points(metrics):
    table = loans(20_000)
    found = metrics(table)
    curves = found["curves"]
    fpr, tpr, cuts = sk.roc_curve(table["y"], table["s"], drop_intermediate=False)
    kept = np.isin(cuts, curves["threshold"])
    assert 100 < len(curves["threshold"]) <= 202 < len(cuts)
    assert curves["true_positive_rate"] == close(tpr[kept])
    assert curves["false_positive_rate"] == close(fpr[kept])
    assert max(tpr[kept] - fpr[kept]) == close(found["ks"])
    assert sk.auc(fpr[kept], tpr[kept]) == approx(found["auc"], abs=1e-3)


def test_nothing_depends_on_partitioning(metrics, monkeypatch):
    table = {**loans(5_000), "w": np.full(5_000, 0.1), "g": np.arange(5_000) % 3}
    whole = metrics(table, tasks=1, threshold="kappa", **COSTS)
    monkeypatch.setattr(ranges, "ROWS_PER_RANGE", 200)
    assert leaves(metrics(table, tasks=7, batch_rows=100, threshold="kappa", **COSTS)) == close(leaves(whole))


def test_each_segment_equals_its_own_evaluation(metrics):
    def figures(result, keys):
        """A threshold that was chosen has another verdict than the same one given by hand."""
        found = leaves({key: result[key] for key in keys})
        return {path: value for path, value in found.items() if path[-1] != "verdict"}

    table = {**loans(3_000), "w": np.arange(3_000) % 7 + 0.5, "g": np.arange(3_000) % 11 // 5}
    table["p"] = table["s"] > 0.4
    found = metrics(table, threshold="youden", batch_rows=200)
    assert [one["segment"] for one in found["segments"]] == [{"g": "0"}, {"g": "1"}, {"g": "2"}]
    for one in [*found["segments"], found]:
        inside = table["g"] == int(one["segment"]["g"]) if "segment" in one else slice(None)
        alone = metrics({name: table[name][inside] for name in "yspw"}, threshold=found["threshold"])
        keys = found["segments"][0].keys() - {"segment"}
        assert figures(one, keys) == close(figures(alone, keys))


def test_higher_is_safer_mirrors_the_scores(metrics):
    table = loans(2_000)
    risky = metrics(table)
    safe = metrics({**table, "s": 1 - table["s"]}, higher_is_safer=True)
    for name in ("auc", "auc_se", "ks", "average_precision", "log_loss", "brier", "calibration"):
        assert leaves(safe[name]) == close(leaves(risky[name]))
    points = metrics({**table, "s": 700 - 300 * table["s"]})
    assert "log_loss" not in points
    assert "higher_is_safer = true" in points["findings"][0]["action"]


def test_a_heavy_tie_and_a_narrow_spike_are_spread_over_the_ranges(metrics, monkeypatch):
    random = np.random.default_rng(1)
    spike, outliers = 0.5 + 1e-12 * np.arange(80_000), 10 ** random.uniform(-8, 8, 1_000)
    s = random.permutation(np.concatenate([np.zeros(300_000), spike, outliers]))
    y = random.random(len(s)) < 0.2
    sizes = []
    summarise_range = Ranker.summarise_range

    def watched(self, part):
        sizes.append(len(part.entries.safety))
        return summarise_range(self, part)

    monkeypatch.setattr(Ranker, "summarise_range", watched)
    assert metrics({"y": y, "s": s})["auc"] == close(sk.roc_auc_score(y, s))
    assert max(sizes) < 81_000 / 5


def test_a_table_that_changes_between_scans_is_refused(metrics, monkeypatch):
    keyed_rows = Ranker.keyed_rows
    monkeypatch.setattr(
        Ranker,
        "keyed_rows",
        lambda self, batch: keyed_rows(self, batch.only(np.arange(batch.size) > 3)),
    )
    with pytest.raises(DataError, match="different rows on two scans"):
        metrics(loans(100))


def test_the_auc_alone_is_exact_for_few_scores_and_for_many(monkeypatch):
    monkeypatch.setattr(ranges, "ROWS_PER_RANGE", 700)
    random = np.random.default_rng(0)
    s = random.random(6_000)
    y = random.random(6_000) < s
    w = random.random(6_000)
    for scores in (s, s.round(1)):
        with partitioned(3, 1_000):
            rows = Job.of(pa.table({"y": y, "s": scores, "w": w})).read(ColumnUses())
            found = ranges.exact_auc(rows, Target("y", weight="w"), "s")
        assert found == close(sk.roc_auc_score(y, scores, sample_weight=w))
