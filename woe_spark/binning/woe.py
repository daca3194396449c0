"""Weight of Evidence and the figures that follow from the counts of two classes in each bin."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from woe_spark.scans.batch import Flags, Floats
from woe_spark.scans.evidence import class_rows, unit_weights

if TYPE_CHECKING:
    from .kinds import Binary

# The SAS rule for a bin with one class, and the stand-in for an empty count in PSI.
HALF_ROW = 0.5
# A small bin is thin below this many rows, or this many of the rarer class, both found and expected.
THIN_ROWS = 30
_THIN_CLASS_ROWS = 5
# A bin is small below this share of the rows.
SMALL_SHARE = 0.05

_STRENGTHS = ((0.02, "useless"), (0.1, "weak"), (0.3, "medium"), (0.5, "strong"))


def weight_of_evidence(non_events: Floats, events: Floats, totals: "Binary", shrinkage: float = 0) -> Floats:
    """Returns ln(share of non-events / share of events), times n / (n + shrinkage) for a bin of n rows.

    A bin with one class gets half a row more of each. Where that would point against its only class, and
    in an empty bin, the WOE is 0.
    """
    padding = np.where((non_events == 0) | (events == 0), HALF_ROW * totals.mean_weight, 0.0)
    woe = np.log(((non_events + padding) / totals.non_events) / ((events + padding) / totals.events))
    woe = np.where(((events == 0) & (woe < 0)) | ((non_events == 0) & (woe > 0)), 0.0, woe)
    if shrinkage:
        size = (non_events + events) / totals.mean_weight
        woe = woe * size / (size + shrinkage)
    return woe


def information(non_events: Floats, events: Floats, woe: Floats, totals: "Binary") -> Floats:
    """Returns each bin's part of the IV, from WOE of the default sign."""
    return (non_events / totals.non_events - events / totals.events) * woe + 0.0


def woe_error(weights: Floats, squares: Floats) -> Floats:
    """Each bin's linearised standard error, which is sqrt(1/n - 1/N + 1/e - 1/E) without sampling weights.

    The arguments are by class and then by bin. An empty bin has NaN.
    """
    units = unit_weights(weights, squares)
    padded = weights + HALF_ROW * units * (weights == 0).any(axis=0)
    total = weights.sum(axis=1, keepdims=True)
    variance = units / padded - (2 * units - squares.sum(axis=1, keepdims=True) / total) / total
    return np.where(weights.any(axis=0), np.sqrt(np.maximum(variance, 0).sum(axis=0)), np.nan)


def thin_among(rows: Floats, non_events: Floats, events: Floats, squares: ArrayLike | None = None) -> Flags:
    """Marks the bins that have rows, but too few for their WOE to be trusted.

    With the `squares` of sampling weights, by class and then by bin, only rows of evidence count.
    """
    if squares is not None:
        non_events, events = class_rows([non_events, events], squares)
        rows = non_events + events
    counts = non_events + events
    rarer = min(non_events, events, key=np.sum)
    rate = np.maximum(np.nan_to_num(ratio(rarer, counts)), rarer.sum() / counts.sum())
    few = (rows < THIN_ROWS) | (rows * rate < _THIN_CLASS_ROWS)
    return few & (rows > 0) & (rows < SMALL_SHARE * rows.sum())


def ratio(above: Floats, below: Floats | float) -> Floats:
    """Divides, and gives NaN where the divisor is 0."""
    return above / np.where(np.asarray(below) == 0, np.nan, below)


def gini_and_ks(non_events: Floats, events: Floats) -> tuple[float, float]:
    """Returns the Gini and the KS of groups of tied rows, which come riskiest first."""
    non_event_share = non_events / non_events.sum()
    event_share = events / events.sum()
    auc = non_event_share @ (np.cumsum(event_share) - event_share / 2)
    return float(2 * auc - 1), float(np.abs(np.cumsum(event_share - non_event_share)).max())


def strength(iv: float) -> str:
    """Names the customary band that an IV falls in."""
    return next((name for below, name in _STRENGTHS if iv < below), "very strong")


def trend_of(rates: Floats) -> str:
    """Names the shape of the rates along ordered bins. Empty bins (NaN) and ties are passed over."""
    steps = np.diff(rates[~np.isnan(rates)])
    directions = np.sign(steps[np.abs(steps) > 1e-12]).tolist()
    turns = tuple(way for i, way in enumerate(directions) if i == 0 or way != directions[i - 1])
    shapes = {(): "flat", (1,): "ascending", (-1,): "descending", (1, -1): "peak", (-1, 1): "valley"}
    return shapes.get(turns, "none")
