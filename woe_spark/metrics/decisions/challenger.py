"""Whether a challenger ranks better than the champion, and whom it would decide differently."""

import math
from dataclasses import dataclass, field

from woe_spark.metrics.figures import ratio
from woe_spark.metrics.placements import ONE_CLASS, placement_error
from woe_spark.metrics.significance import wald
from woe_spark.metrics.verdict import p_text
from woe_spark.results import INTERVAL, Figure, Interval, Undefined, written
from woe_spark.scans.arrays import Floats
from woe_spark.scans.feature_types import int_if_whole

from .paired import PlacementSums

# Without a chosen cut-off, the swap sets are shown at these.
USUAL_APPROVAL_RATES = (0.5, 0.6, 0.7, 0.8, 0.9)
# What sums of fractional weights leave of a standard error of 0.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class SwapSet:
    """Only the challenger approves the rows swapped in, and only the champion those swapped out."""

    cutoff: float
    challenger_cutoff: float
    # As near as ties allow.
    approval_rate: float
    challenger_approval_rate: float
    event_rate: Figure
    challenger_event_rate: Figure
    swapped_in: float
    swapped_in_events: float
    swapped_in_event_rate: Figure
    swapped_out: float
    swapped_out_events: float
    swapped_out_event_rate: Figure

    @classmethod
    def of(cls, cutoff: float, challenger_cutoff: float, weights: Floats) -> "SwapSet":
        """`weights` is by the champion's approval, the challenger's, and the class."""
        approved = weights[1].sum(axis=0), weights[:, 1].sum(axis=0)
        first, second = (float(one.sum() / weights.sum()) for one in approved)
        rate, other_rate = (ratio(one[1], one.sum(), "it approves no row") for one in approved)
        swapped = (*_swapped(weights[0, 1]), *_swapped(weights[1, 0]))
        return cls(
            int_if_whole(cutoff), int_if_whole(challenger_cutoff), first, second, rate, other_rate, *swapped
        )


def _swapped(by_class: Floats) -> tuple[float, float, Figure]:
    rows, events = float(by_class.sum()), float(by_class[1])
    return int_if_whole(rows), int_if_whole(events), ratio(events, rows, "no row is swapped")


@dataclass(frozen=True)
class PairedTest:
    champion: str
    challenger: str
    # Only rows with both scores are compared.
    rows: int
    rows_without_challenger: int
    swaps: tuple[SwapSet, ...]
    champion_auc: Figure
    auc: Figure
    auc_difference: Figure
    se: Figure
    z: Figure
    p_value: Figure
    auc_difference_interval: Interval = field(metadata=INTERVAL)

    @written
    def verdict(self) -> str:
        if isinstance(self.p_value, Undefined) or self.auc_difference_interval is None:
            reason = self.p_value.reason if isinstance(self.p_value, Undefined) else ""
            return f"There is no test of {self.challenger} against {self.champion}: {reason}."
        low, high = self.auc_difference_interval
        how = "better than" if low > 0 else "worse than" if high < 0 else "not clearly better or worse than"
        return (
            f"By the paired DeLong test, {self.challenger} ranks {how} {self.champion}: "
            f"AUC {self.auc:.4f} against {self.champion_auc:.4f}, {p_text(self.p_value)}."
        )


AucFigures = tuple[Figure, Figure, Figure, Figure, Figure, Figure, Interval]


def auc_figures(sums: PlacementSums | None, rows: tuple[int, int], confidence: float) -> AucFigures:
    """The fields of PairedTest from `champion_auc` on. `rows` is by class, and `sums` takes both classes."""
    if sums is None:
        why = ONE_CLASS if any(rows) else Undefined("no row has both scores")
        return (*(why,) * 6, None)
    events = sums.among_events
    auc, difference = min(sums.second / events.weight, 1.0), events.mean
    se = placement_error((sums.among_non_events, events), rows)
    if isinstance(se, Undefined) or se < _ROUNDING:
        alike = (
            "the two rank the rows alike" if abs(difference) < _ROUNDING else "the difference has no variance"
        )
        why = se if isinstance(se, Undefined) else Undefined(alike)
        return auc - difference, auc, difference, se, why, why, None
    z, interval = difference / se, wald(difference, se, confidence, lowest=-1.0)
    return auc - difference, auc, difference, se, z, math.erfc(abs(z) / math.sqrt(2)), interval
