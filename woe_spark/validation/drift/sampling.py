"""How far a figure can move by chance between the training rows and new ones."""

import numpy as np

from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import effective_rows

# The chance of a false alarm from one kind of test, of which a job makes about ten. The features share it,
# and so do the periods.
SIGNIFICANCE = 0.005
# A fall in Gini is the costliest fault to miss, and a holdout measures the Gini only roughly.
_FALL_SIGNIFICANCE = 0.02
# On a large table the slightest gap is significant, so it must also be this share of what was expected.
MATERIAL_GAP = 0.1
# The most by which few rows raise the mean of a bin's part in the G statistic.
_MOST_INFLATION = 1 / 6


def share_rows(weights: Floats, squares: Floats) -> float:
    """The unweighted rows that would measure the bins' shares as precisely.

    That is the lesser of Kish's number and Rao and Scott's, which allows for weights that follow the bins.
    """
    total = weights.sum()
    shares = weights[weights > 0] / total
    own = squares[weights > 0] / total**2
    variances = own * (1 - shares) ** 2 + (own.sum() - own) * shares**2
    noise = max(own.sum(), (variances / shares).sum() / max(len(shares) - 1, 1))
    return float(f"{1 / noise:.9g}")


def shift_p(old: Floats, new: Floats) -> float:
    """The G test that two sets of counts by bin have the same shares, with Williams' correction by bin."""
    from scipy.special import chdtrc, rel_entr

    counts = np.array([old, new])[:, old + new > 0]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    inflation = 1 + _MOST_INFLATION / np.maximum(expected.min(axis=0), 1)
    parts = 2 * rel_entr(counts, expected).sum(axis=0) / inflation
    return float(chdtrc(max(len(parts) - 1, 1), max(parts.sum(), 0)))


def excess_p(rows: float, rate: float, expected: float) -> float:
    """The chance of so high a rate among independent rows, by the binomial tail."""
    from scipy.special import betainc

    return float(betainc(rows * rate, rows * (1 - rate) + 1, expected)) if rate > 0 else 1.0


def gap_variance(classes: Floats, squares: Floats, rates: Floats) -> float:
    """Of the observed less the expected event rate, over groups of rows that each have their own rate."""
    weights = classes.sum(axis=0)
    used = weights > 0
    rows = effective_rows(classes[:, used], squares[:, used], rates[used])
    return float((weights[used] / weights.sum()) ** 2 @ (rates[used] * (1 - rates[used]) / rows))


def critical_z(level: float) -> float:
    """One-sided."""
    from scipy.special import ndtri

    return float(-ndtri(level))


def fall_level(level: float) -> float:
    """For the test of a fall in Gini. Only rows that share their `level` with no others get a higher one."""
    return _FALL_SIGNIFICANCE if level == SIGNIFICANCE else level
