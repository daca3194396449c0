"""The formulas that test a PD against its events. Counts need not be whole. A small p means too low a PD."""

import math
from functools import cache

import numpy as np

from woe_spark.results import Figure, Undefined
from woe_spark.scans.batch import Floats
from woe_spark.scans.evidence import tilted

from .significance import upper_tail

_NEGLIGIBLE = 1e-15
# The common factor is followed for this many standard deviations.
_FAR = 9.0


def jeffreys_p(rows: float, events: float, pd: float) -> float:
    from scipy.special import betainc

    return float(betainc(events + 0.5, rows - events + 0.5, pd))


def binomial_p(rows: float, events: float, pd: float) -> float:
    """Returns the chance of that many events or more among independent rows."""
    from scipy.special import betainc

    return float(betainc(events, rows - events + 1, pd)) if events > 0 else 1.0


def vasicek_p(rows: float, events: float, pd: float, correlation: float, tilt: float = 1) -> float:
    """Returns the chance of that many events or more where one normal factor moves every row's PD.

    In a large grade the binomial tail jumps from 1 to 0 over a narrow stretch of the factor. The nodes are
    spent on that stretch alone. The PD is the population's, whose odds are `tilt` times those of the rows.
    """
    from scipy.special import betainc, betaincinv, ndtr, ndtri

    if events <= 0 or not correlation or not 0 < pd < 1:
        return binomial_p(rows, events, tilted(pd, 1 / tilt))
    others = rows - events + 1
    own = math.sqrt(1 - correlation)
    shared = math.sqrt(correlation)
    certain = -ndtri(tilted(betaincinv(others, events, _NEGLIGIBLE), 1 / tilt))
    impossible = ndtri(tilted(betaincinv(events, others, _NEGLIGIBLE), tilt))
    start, end = np.clip((ndtri(pd) - own * np.array([certain, impossible])) / shared, -_FAR, _FAR)
    nodes, weights = _quadrature()
    factor = start + (end - start) * (nodes + 1) / 2
    tail = betainc(events, others, tilted(ndtr((ndtri(pd) - shared * factor) / own), 1 / tilt))
    density = np.exp(-(factor**2) / 2) / math.sqrt(2 * math.pi)
    return min(float(ndtr(start) + (end - start) / 2 * (weights @ (tail * density))), 1.0)


@cache
def _quadrature() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(128)


def upper_bound(rows: float, events: float, confidence: float, correlation: float, tilt: float = 1) -> float:
    """Returns Pluto and Tasche's bound: the PD at which so few events have a chance of 1 - confidence."""
    from scipy.optimize import brentq
    from scipy.special import betaincinv

    if events >= rows:
        return 1.0
    if not correlation:
        return tilted(float(betaincinv(events + 1, rows - events, confidence)), tilt)

    def excess(pd: float) -> float:
        return vasicek_p(rows, events + 1, pd, correlation, tilt) - confidence

    return float(brentq(excess, 0, 1, xtol=1e-14))


def hosmer_lemeshow(rows: Floats, events: Floats, pd: Floats, fitted: bool) -> tuple[Figure, Figure]:
    """Returns the statistic and its p-value. PDs `fitted` on these very rows cost two degrees of freedom."""
    from scipy.special import chdtrc

    variance = rows * pd * (1 - pd)
    if not variance.all():
        why = Undefined("a grade has a PD of 0 or 1")
        return why, why
    statistic = float(((events - rows * pd) ** 2 / variance).sum())
    freedom = len(rows) - 2 if fitted else len(rows)
    if freedom <= 0:
        return statistic, Undefined("the training rows have fewer than three grades")
    return statistic, float(chdtrc(freedom, statistic))


def spiegelhalter(excess: float, variance: float) -> tuple[Figure, Figure]:
    """Returns z and its two-sided p-value."""
    if variance <= 0:
        why = Undefined("every PD is 0, 0.5 or 1")
        return why, why
    z = excess / math.sqrt(variance)
    return z, 2 * upper_tail(abs(z))


def shifted_pd(pd: Floats, shift: float) -> Floats:
    """Adds `shift` to the log-odds of each PD."""
    from scipy.special import expit, logit

    return expit(logit(pd) + shift)


def log_odds_shift(sizes: Floats, pd: Floats, central_rate: float) -> Figure:
    """Returns what to add to each PD's log-odds so that their mean is the central rate."""
    from scipy.optimize import brentq

    def excess(shift: float) -> float:
        return float(sizes @ shifted_pd(pd, shift) / sizes.sum() - central_rate)

    if excess(-1_000) >= 0 or excess(1_000) <= 0:
        return Undefined("PDs of 0 or 1 put the central rate out of reach")
    return float(brentq(excess, -1_000, 1_000, xtol=1e-14))
