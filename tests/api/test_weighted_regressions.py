"""Errors and selection under sampling weights, with no setting, on rows whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import woe_spark as ws

FLAGS = {name: {"cuts": [1]} for name in "ab"}
# By the rows' a and y, the chance of being sampled.
DESIGNS = {"by class": lambda a, y: np.where(y, 1, 1 / 30), "by region": lambda a, y: np.where(a, 1, 1 / 20)}


def sample(design, seed, rows=30_000):
    """The log-odds rise by 1.5 with a, and by 1 with b."""
    rng = np.random.default_rng(seed)
    a, b, c = 1 * (rng.random((3, rows)) < [[0.1], [0.5], [0.5]])
    y = 1 * (rng.random(rows) < expit(-4 + 1.5 * a + b))
    chance = DESIGNS[design](a, y)
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": y, "w": 1 / chance})[rng.random(rows) < chance]


def coverage(design, method, samples):
    """Of the 95% intervals for the gap between each flag's two bins."""
    held = []
    for seed in range(samples):
        rows = sample(design, seed).drop(columns="c")
        card = ws.fit_scorecard(rows, ws.fit(rows, "y", weight="w", overrides=FLAGS), method=method)._card
        for i, truth in enumerate((1.5, 1)):
            feature = card.model.features[i]
            log_odds = card.effects[i]
            if method == "joint":
                error = sum(card.free[feature.name].errors[:2])
            else:
                error = card.estimates[i].standard_error * abs(feature.woe[1] - feature.woe[0])
            held.append(abs(log_odds[1] - log_odds[0] - truth) < 1.96 * error)
    return np.mean(held)


@pytest.mark.parametrize("method", ["woe", "joint"])
@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_hold_the_truth_as_often_as_they_say(design, method):
    assert 0.9 <= coverage(design, method, 60) < 0.995


@pytest.mark.parametrize("method", ["woe", "joint"])
def test_weighting_the_non_events_up_keeps_about_the_same_features(method):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 450)
    x = rng.normal(size=(900, 14)) + np.outer(y, np.append(np.linspace(0.6, 0.35, 8), np.zeros(6)))
    rows = pd.DataFrame(x).add_prefix("x").assign(y=y, id=np.arange(900))
    options = {"split": {"keys": ["id"]}, "scorecard": {"method": method}}
    plain = ws.run(rows, "y", **options)
    weighted = ws.run(rows.assign(w=np.where(y, 1, 30)), "y", weight="w", **options)
    real = {f"x{i}" for i in range(8)}
    assert not real & plain.card.dropped.keys()
    assert len(real & weighted.card.dropped.keys()) <= 1 and len(weighted.card.dropped) >= 3


@pytest.mark.parametrize("design", DESIGNS)
def test_heavy_rows_seldom_make_a_feature_or_a_pair_out_of_noise(design):
    found = 0
    for seed in range(20):
        rows = sample(design, seed)
        model = ws.fit(rows, "y", weight="w", overrides=FLAGS | {"c": {"cuts": [1]}})
        card = ws.fit_scorecard(rows, model, method="joint", pairs=3, selection={})
        found += len(set(card.points().feature) - {"a", "b"})
    assert found <= 4
