"""Seeded tables whose true probabilities are known, in the shapes that lenders' features take."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

TEST_ROWS = 10_000
# Of a normal variable z that underlies the feature, and a threshold t.
SHAPES = (
    lambda z, t: z,
    lambda z, t: z,
    lambda z, t: np.tanh(1.5 * (z - t)),
    lambda z, t: np.maximum(z - t, 0),
    lambda z, t: np.exp(0.7 * z.clip(max=2.5)),
    lambda z, t: np.abs(z - t / 2),
    lambda z, t: (z - t) ** 2,
    lambda z, t: 1.0 * (z > t),
    lambda z, t: 0.3 * z + 2.0 * (z > 1.9),
    lambda z, t: z + 0.7 * np.sin(2.5 * z + t),
)


def simulate(seed: int, rows: int, pairs: int = 0, signal: float = 1) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training rows with target y, and test rows with their true probability p.

    The seed decides the number of features (10 to 35, correlated, a fifth to two thirds of them idle), their
    kinds, the event rate (5% to 35%) and how well the truth separates the classes.
    """
    rng = np.random.default_rng([seed, rows])
    size = rows + TEST_ROWS
    count = rng.integers(10, 36)
    idle = rng.uniform(0.2, 0.67)
    factors = rng.standard_normal((4, size))
    columns = {}
    latents = []
    log_odds = np.zeros(size)
    for i in range(count):
        loading = rng.choice([0, 0.3, 0.6, 0.9])
        z = loading * factors[i % 4] + np.sqrt(1 - loading**2) * rng.standard_normal(size)
        columns[f"f{i}"], z, effect = _feature(rng, z)
        latents.append(z)
        if i < 3 or rng.random() > idle:
            log_odds += rng.choice([-1, 1]) * rng.lognormal(0, 0.7) * _standard(effect)
    log_odds = _standard(log_odds)
    for _ in range(pairs):
        a, b = (latents[i] for i in rng.choice(count, 2, replace=False))
        effect = (a * b, (a > 0.5) * b, 1.0 * (a > 0) * (b > 0.5))[rng.integers(3)]
        log_odds += rng.choice([-1, 1]) * rng.uniform(0.1, 0.35) * _standard(effect)
    log_odds *= signal * rng.uniform(0.9, 2.2)
    rate = rng.uniform(0.05, 0.35)
    p = expit(log_odds + brentq(lambda shift: expit(log_odds + shift).mean() - rate, -20, 20))
    table = pd.DataFrame(columns)
    return table[:rows].assign(y=1 * (rng.random(rows) < p[:rows])), table[rows:].assign(p=p[rows:])


def _feature(rng: np.random.Generator, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its values, the variable that they reveal, and its effect on the log-odds."""
    kind = rng.choice(["amount", "amount", "count", "mostly zero", "levels", "flag"])
    if kind == "levels":
        levels = rng.choice([3, 5, 10, 30])
        codes = np.digitize(z, np.sort(rng.standard_normal(levels - 1)))
        effects = rng.standard_normal(levels)[codes]
        return np.array([f"c{code}" for code in rng.permutation(levels)], object)[codes], effects, effects
    if kind == "flag":
        flag = 1.0 * (z > rng.uniform(0, 1.5))
        return flag, _standard(flag), flag
    z = {"amount": z, "count": np.round(z * 1.5).clip(-2) / 1.5, "mostly zero": z.clip(0)}[kind]
    values = np.round(z * 1.5 + 2) if kind == "count" else np.round(1000 * np.expm1(z))
    effect = _standard(SHAPES[rng.integers(len(SHAPES))](z, rng.uniform(-0.5, 1)))
    if rng.random() < 0.3:
        gaps = rng.random(len(z)) < rng.uniform(0.02, 0.25)
        values[gaps] = np.nan
        effect[gaps] = rng.standard_normal()
        z = np.where(gaps, 0, z)
    return values, z, effect


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def expected_gini(predicted: np.ndarray, p: np.ndarray) -> float:
    """The Gini of the predictions if each row were an event with its true probability."""
    ties = np.unique(predicted, return_inverse=True)[1]
    events = np.bincount(ties, p) / p.sum()
    non_events = np.bincount(ties, 1 - p) / (1 - p).sum()
    return float(2 * events @ (np.cumsum(non_events) - non_events / 2) - 1)
