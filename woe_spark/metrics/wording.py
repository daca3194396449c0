"""How the sentences of verdicts write their numbers and name their segments."""

import math
from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from woe_spark.scans.feature_types import int_if_whole

_THRESHOLD_DIGITS = 6
# A card's cut-offs have up to three digits before the point and six after it, and are written in full.
_MOST_EXACT_DIGITS = 10


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def money(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"


def percent(share: float) -> str:
    """Writes whole percents, with decimals only where those would round to none or all."""
    for decimals in range(10):
        text = f"{100 * share:.{decimals}f}"
        if 0 < float(text) < 100:
            return f"{text}%"
    return f"{100 * share:.0f}%"


def short_threshold(score: float, takes_higher: bool) -> float:
    """Rounds a long threshold so that it still takes its own score, with the higher or the lower ones.

    Digits are counted from 0 or from 1, whichever is nearer, as probabilities crowd towards both.
    """
    exact = Decimal(repr(int_if_whole(score)))
    if len(exact.normalize().as_tuple().digits) <= _MOST_EXACT_DIGITS or abs(score) >= 1e9:
        return int_if_whole(score)
    size = min(abs(score), abs(1 - score))
    decimals = max(_THRESHOLD_DIGITS - 1 - math.floor(math.log10(size)), 3)
    rounding = ROUND_FLOOR if takes_higher else ROUND_CEILING
    return int_if_whole(float(exact.quantize(Decimal(10) ** -decimals, rounding)))


def segment_name(values: Mapping[str, str | None]) -> str:
    pairs = values.items()
    return ", ".join(f"{name} is null" if value is None else f"{name} = {value}" for name, value in pairs)
