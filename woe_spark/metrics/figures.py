"""Untyped figures."""  # TEMPORARY

from collections.abc import Mapping
from typing import Any

from woe_spark.results import Figure, Interval, Undefined

Figures = dict[str, Any]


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
