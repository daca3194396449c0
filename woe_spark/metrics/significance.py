"""How far chance can move a figure: intervals, the tests of a PD, and the error in a card's own PDs.

Counts need not be whole. In a test of a PD, a small p means that the PD is too low.
"""

import math
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import TypeVar

import numpy as np

from woe_spark.binning.model import Feature
from woe_spark.binning.woe import gini_and_ks
from woe_spark.results import Figure, Interval, Undefined
from woe_spark.scans.batch import Floats
from woe_spark.scans.evidence import Binomial, class_rows, effective_rows, tilted
from woe_spark.scorecard.card import Card

# The chance of a false alarm from one kind of test, of which a job makes about ten. The features share it,
# and so do the periods.
SIGNIFICANCE = 0.005
# On a large table the slightest gap is significant, so it must also be this share of what was expected.
MATERIAL_GAP = 0.1
# Sums of fractional weights differ in their last digits from one partitioning to the next. Shares this close
# count as equal, so that those digits never decide a band's edge or a tie between thresholds.
ROUNDING = 1e-10
# A bin fits more noise than one free parameter does, where its edges were searched for.
_FREEDOM_PER_BIN = 3
_NEGLIGIBLE = 1e-15
# Vasicek's common factor is followed for this many standard deviations.
_FAR = 9.0

_Rates = TypeVar("_Rates", float, Floats)


def critical_z(level: float) -> float:
    """Returns the z that a one-sided test at this level must exceed."""
    return -NormalDist().inv_cdf(level)


def upper_tail(z: float) -> float:
    """Returns the chance that a standard normal exceeds z, exactly even where that is tiny."""
    return math.erfc(z / math.sqrt(2)) / 2


def interval_z(confidence: float) -> float:
    """Returns the number of standard errors on either side of a normal interval."""
    return NormalDist().inv_cdf((1 + confidence) / 2)


def wilson(hits: float, trials: float, confidence: float, tilt: float = 1) -> Interval:
    """Returns Wilson's score interval for a share, which stays honest near 0 and 1 and on few trials.

    Under sampling weights, pass the events, rows and tilt of an `evidence.Binomial`.
    """
    if trials <= 0:
        return None
    z = interval_z(confidence)
    middle = hits + z**2 / 2
    reach = z * math.sqrt(max(hits * (trials - hits), 0) / trials + z**2 / 4)
    lower = max(float((middle - reach) / (trials + z**2)), 0.0)
    upper = min(float((middle + reach) / (trials + z**2)), 1.0)
    return [tilted(lower, tilt), tilted(upper, tilt)]


def wald(estimate: Figure, error: Figure, confidence: float, lowest: float) -> Interval:
    """Returns the normal interval, kept between `lowest` and 1."""
    if isinstance(estimate, Undefined) or isinstance(error, Undefined):
        return None
    reach = interval_z(confidence) * error
    return [max(estimate - reach, lowest), min(estimate + reach, 1.0)]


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


def gap_variance(classes: Floats, squares: Floats, rates: Floats) -> float:
    """Returns the variance of the observed less the expected event rate, over groups of unequal rates."""
    weights = classes.sum(axis=0)
    used = weights > 0
    rows = effective_rows(classes[:, used], squares[:, used], rates[used])
    return float((weights[used] / weights.sum()) ** 2 @ (rates[used] * (1 - rates[used]) / rows))


def shrunk_pds(pds: _Rates, overall: float, slope: float) -> _Rates:
    """Moves PDs towards the overall one, keeping `slope` of the distance between their log-odds."""
    events = pds**slope * overall ** (1 - slope)
    non_events = (1 - pds) ** slope * (1 - overall) ** (1 - slope)
    return events / (events + non_events)


@dataclass(frozen=True)
class PdError:
    """The error in a card's PDs that comes from its training sample."""

    # The deciles of the training scores.
    bands: Feature
    training_gini: float
    # By how much the training Gini should overstate later ones.
    optimism: float

    @classmethod
    def of(cls, card: Card) -> "PdError | None":
        """Estimates the optimism by van Houwelingen's shrinkage.

        That is the share of the training chi-squared that so many bins would reach on noise alone.
        """
        bands = card.score_bands
        if bands is None:
            return None
        gini = gini_and_ks(*bands.classes)[0] if card.training_gini is None else card.training_gini
        if gini <= 0:
            return cls(bands, gini, 0.0)
        rows = class_rows(np.sum(bands.classes, axis=1), bands.class_squares.sum(axis=1))
        null_variance = float((1 / rows).sum() / 3)
        return cls(bands, gini, min(_card_freedom(card) * null_variance / gini, gini))

    @property
    def slope(self) -> float:
        """The share of the spread of the log-odds that later rows should bear out."""
        return 1 - self.optimism / self.training_gini if self.training_gini > 0 else 1

    def variance(self, pd: float) -> float:
        """Returns the variance of a mean PD over all rows.

        The card's error is one of log-odds, so it shrinks and grows with the rate that is predicted.
        """
        bands = self.bands
        trained = sum(bands.events) / bands.counts.sum()
        at_training = gap_variance(np.array(bands.classes), bands.class_squares, bands.event_rates)
        return float(at_training * (pd * (1 - pd) / (trained * (1 - trained))) ** 2)

    def allowed_for(
        self, sample: Binomial, pd: float, share: float, overall: float
    ) -> tuple[Binomial, float]:
        """Returns the evidence that is left against the PD of a `share` of the rows, and the PD to test.

        Fitted noise puts the PDs of the safest rows too far below the `overall` one.
        """
        if not (0 < pd < 1 and 0 < overall < 1):
            return sample, pd
        pd = max(pd, shrunk_pds(pd, overall, self.slope))
        totals = np.sum(self.bands.classes, axis=1)
        trained_rows = share * float(effective_rows(totals, self.bands.class_squares.sum(axis=1), pd))
        of_training = trained_rows * pd * (1 - pd)
        of_sample = sample.rows * sample.as_sampled(pd) * (1 - sample.as_sampled(pd))
        return sample.times(of_training / (of_training + of_sample)), pd


def _card_freedom(card: Card) -> int:
    """Returns the free parameters that were fitted to a card's rows. An update searches for no bins."""
    if card.segments:
        return sum(1 + _card_freedom(one.card) for one in card.segments if one.levels)
    if card.recounted:
        return 1
    if card.parent:
        return sum(int(np.count_nonzero(table.rows)) - 1 for table in card.tables)
    of_pairs = sum(int(np.count_nonzero(pair.rows)) - 1 for pair in card.pairs)
    return sum(map(_freedom, card.model.features)) + of_pairs


def _freedom(feature: Feature) -> int:
    """Returns the number of free parameters that would fit as much noise as a feature's bins did."""
    bins = int(np.count_nonzero(feature.rows)) - 1
    if feature.bins.cuts and feature.method in ("quantile", "uniform"):
        return bins
    return max(_FREEDOM_PER_BIN * bins, sum(map(len, feature.bins.groups)) - 1)
