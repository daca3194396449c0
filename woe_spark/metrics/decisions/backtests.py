"""Tests of a grade's PD against its events. Counts need not be whole. A small p means too low a PD."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy  # It loads each of its slow modules on first use.

from woe_spark.metrics.verdict import p_text
from woe_spark.results import Figure, Undefined, written
from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import tilted
from woe_spark.validation.drift.sampling import MATERIAL_GAP, SIGNIFICANCE

_NEGLIGIBLE = 1e-15
_NO_ERROR = Undefined("the AUC has a standard error of 0")
_FAR = 9.0  # standard deviations


def jeffreys_p(rows: float, events: float, pd: float) -> float:
    return float(scipy.special.betainc(events + 0.5, rows - events + 0.5, pd))


def binomial_p(rows: float, events: float, pd: float) -> float:
    """The chance of that many events or more, were rows independent."""
    return float(scipy.special.betainc(events, rows - events + 1, pd)) if events > 0 else 1.0


def vasicek_p(rows: float, events: float, pd: float, correlation: float, tilt: float = 1) -> float:
    """The same where one normal factor moves every row's PD.

    In a large grade the binomial tail jumps from 1 to 0 over a narrow stretch of the factor. The nodes are
    spent on that stretch alone. The PD is the population's, whose odds are `tilt` times those of the rows.
    """
    if events <= 0 or not correlation or not 0 < pd < 1:
        return binomial_p(rows, events, tilted(pd, 1 / tilt))
    from scipy.special import betainc, betaincinv, ndtr, ndtri

    shape, own, shared = (events, rows - events + 1), math.sqrt(1 - correlation), math.sqrt(correlation)
    certain, impossible = (
        -ndtri(tilted(betaincinv(*shape[::-1], _NEGLIGIBLE), 1 / tilt)),
        ndtri(tilted(betaincinv(*shape, _NEGLIGIBLE), tilt)),
    )
    start, end = np.clip((ndtri(pd) - own * np.array([certain, impossible])) / shared, -_FAR, _FAR)
    nodes, weights = _quadrature()
    factor = start + (end - start) * (nodes + 1) / 2
    tail = betainc(*shape, tilted(ndtr((ndtri(pd) - shared * factor) / own), 1 / tilt))
    density = np.exp(-(factor**2) / 2) / math.sqrt(2 * math.pi)
    return min(float(ndtr(start) + (end - start) / 2 * (weights @ (tail * density))), 1.0)


@cache
def _quadrature() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(128)


def upper_bound(rows: float, events: float, confidence: float, correlation: float, tilt: float = 1) -> float:
    """Pluto and Tasche's bound: the PD at which so few events have a chance of 1 - confidence."""
    if events >= rows:
        return 1.0
    if not correlation:
        return tilted(float(scipy.special.betaincinv(events + 1, rows - events, confidence)), tilt)

    def excess(pd: float) -> float:
        return vasicek_p(rows, events + 1, pd, correlation, tilt) - confidence

    return float(scipy.optimize.brentq(excess, 0, 1, xtol=1e-14))


def hosmer_lemeshow(rows: Floats, events: Floats, pd: Floats, fitted: bool) -> tuple[Figure, Figure]:
    """The statistic and its p-value. PDs `fitted` on these very rows cost two degrees of freedom."""
    variance, freedom = rows * pd * (1 - pd), len(rows) - 2 * fitted
    if not variance.all():
        return (Undefined("a grade has a PD of 0 or 1"),) * 2
    statistic = float(((events - rows * pd) ** 2 / variance).sum())
    too_few = Undefined("the training rows have fewer than three grades")
    return statistic, float(scipy.special.chdtrc(freedom, statistic)) if freedom > 0 else too_few


def spiegelhalter(excess: float, variance: float) -> tuple[Figure, Figure]:
    """z and its two-sided p-value."""
    if variance <= 0:
        return (Undefined("every PD is 0, 0.5 or 1"),) * 2
    z = excess / math.sqrt(variance)
    return z, float(2 * scipy.special.ndtr(-abs(z)))


@dataclass(frozen=True)
class Concentration:
    herfindahl: float
    coefficient_of_variation: float
    # 0 for grades of equal size, 1 for all rows in one.
    index: Figure
    # A small p means more concentrated than at development.
    p_value: Figure

    @classmethod
    def of(cls, sizes: Floats, development: Floats | None) -> "Concentration":
        """Empty grades count."""
        grades, (herfindahl, spread) = len(sizes), _herfindahl(sizes)
        if grades < 2:
            return cls(herfindahl, spread, *(Undefined("there is only one grade"),) * 2)
        p_value: Figure = Undefined("there are no development shares to compare with")
        if development is not None:
            scale = math.sqrt(spread**2 * (0.5 + spread**2) / (grades - 1))
            even = Undefined("the grades are of equal size")
            p_value = (
                float(scipy.special.ndtr((_herfindahl(development)[1] - spread) / scale)) if scale else even
            )
        return cls(herfindahl, spread, 1 + math.log(herfindahl) / math.log(grades), p_value)


def _herfindahl(sizes: Floats) -> tuple[float, float]:
    return float(((sizes / sizes.sum()) ** 2).sum()), float(sizes.std() / sizes.mean())


def log_odds_shift(sizes: Floats, pd: Floats, central_rate: float) -> Figure:
    """What to add to each PD's log-odds so that their mean is the central rate."""

    def excess(shift: float) -> float:
        return float(
            sizes @ scipy.special.expit(scipy.special.logit(pd) + shift) / sizes.sum() - central_rate
        )

    if excess(-1_000) >= 0 or excess(1_000) <= 0:
        return Undefined("PDs of 0 or 1 put the central rate out of reach")
    return float(scipy.optimize.brentq(excess, -1_000, 1_000, xtol=1e-14))


@dataclass(frozen=True)
class AucTest:
    """One-sided: a small p means that the AUC has fallen since development."""

    auc: Figure
    se: Figure
    development_auc: float
    z: Figure
    p_value: Figure
    # The plain test takes the development AUC as exact, and so rejects too often.
    p_value_with_development_error: Figure
    # By the better of the two tests, and by a material share of the Gini.
    has_fallen: bool = False

    @classmethod
    def of(
        cls,
        auc: Figure,
        se: Figure,
        development: float,
        development_se: float | None,
        optimism: float = 0,
        level: float = SIGNIFICANCE,
    ) -> "AucTest":
        """`optimism` is the part of the development AUC that later rows are not expected to show."""
        if isinstance(auc, Undefined) or isinstance(se, Undefined) or not (se or development_se):
            why = next((one for one in (auc, se) if isinstance(one, Undefined)), _NO_ERROR)
            return cls(auc, se, development, why, why, why)
        z = (development - auc) / se if se else _NO_ERROR
        p_value = z if isinstance(z, Undefined) else float(scipy.special.ndtr(-z))
        fall = development - optimism - auc
        with_error = float(scipy.special.ndtr(-fall / math.hypot(se, development_se or 0)))
        has_fallen = with_error < level and fall > MATERIAL_GAP * (development - optimism - 0.5)
        unknown = Undefined("the development AUC has no standard error")
        return cls(
            auc, se, development, z, p_value, unknown if development_se is None else with_error, has_fallen
        )

    @written
    def verdict(self) -> str:
        with_error = self.p_value_with_development_error
        p_value = self.p_value if isinstance(with_error, Undefined) else with_error
        if isinstance(p_value, Undefined):
            return f"The AUC is not tested against development: {p_value.reason}."
        how = "clearly" if self.has_fallen else "not clearly and materially"
        return (
            f"The AUC of {self.auc:.3f} is {how} below the {self.development_auc:.3f} of development, "
            f"{p_text(p_value)}."
        )
