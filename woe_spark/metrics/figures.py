"""The one rule for figures that have no value, and the intervals around those that do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from woe_spark.scans.evidence import tilted

Figures = dict[str, Any]
Interval = list[float] | None


@dataclass(frozen=True)
class Undefined:
    reason: str


Figure = float | Undefined


def ratio(part: float, whole: float, reason: str) -> Figure:
    return float(part / whole) if whole > 0 else Undefined(reason)


def settled(figures: Mapping[str, Any], intervals: Mapping[str, Interval]) -> Figures:
    """Plain data: an undefined figure becomes None, and its reason goes under "undefined"."""
    reasons = {name: value.reason for name, value in figures.items() if isinstance(value, Undefined)}
    return {**figures, **dict.fromkeys(reasons), "intervals": dict(intervals), "undefined": reasons}


def combined(*parts: Figures) -> Figures:
    """Several settled sets of figures as one."""
    pooled = {
        key: {name: value for part in parts for name, value in part[key].items()}
        for key in ("intervals", "undefined")
    }
    return {name: value for part in parts for name, value in part.items() if name not in pooled} | pooled


def wilson(hits: float, trials: float, confidence: float, tilt: float = 1) -> Interval:
    """Wilson's score interval for a share, which stays honest near 0 and 1 and on few trials.

    Under sampling weights, pass the events, rows and tilt of an `evidence.Binomial`.
    """
    if trials <= 0:
        return None
    z = _z(confidence)
    middle = hits + z**2 / 2
    reach = z * math.sqrt(max(hits * (trials - hits), 0) / trials + z**2 / 4)
    return [
        tilted(max(float((middle - reach) / (trials + z**2)), 0.0), tilt),
        tilted(min(float((middle + reach) / (trials + z**2)), 1.0), tilt),
    ]


def wald(estimate: Figure, error: Figure, confidence: float, lowest: float) -> Interval:
    """The normal interval, kept between `lowest` and 1."""
    if isinstance(estimate, Undefined) or isinstance(error, Undefined):
        return None
    reach = _z(confidence) * error
    return [max(estimate - reach, lowest), min(estimate + reach, 1.0)]


def _z(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)
