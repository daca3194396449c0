"""Accepts and rejects by band of the accepts' score, which parcelling and re-weighting rest on."""

from dataclasses import dataclass

import numpy as np

from woe_spark.scans.arrays import Floats, Integers
from woe_spark.validation.drift.counter import SUMS, ScoreCounts

# Scores are counted to a tenth of a point, with this allowance.
_ROUNDING = 1e-7


def weights_of(counts: ScoreCounts, *sums: str) -> Floats:
    """By score; of all the rows, unless some of SUMS are named."""
    return counts.sums[:, [SUMS.index(name) for name in sums or ("non_events", "events", "unlabelled")]].sum(
        1
    )


@dataclass(frozen=True, eq=False)
class Bands:
    """The riskiest first. Each has accepts with an outcome, and tied scores share one."""

    lowest: Floats
    accepts: Floats
    events: Floats
    # Those who score below every accept are apart, as no accept is like them.
    rejects: Floats
    rejects_below: float

    @classmethod
    def of(cls, accepts: ScoreCounts, rejects: ScoreCounts, most: int) -> "Bands":
        weights, declined = weights_of(accepts), weights_of(rejects)
        middles = np.round((np.cumsum(weights) - weights / 2) / weights.sum() * most, 9)
        starts = np.flatnonzero(np.diff(np.floor(middles), prepend=-1))
        lowest = accepts.scores[starts]
        below, *by_band = np.bincount(
            np.searchsorted(lowest, rejects.scores, "right"), declined, len(starts) + 1
        )
        sums = (np.add.reduceat(one, starts) for one in (weights, weights_of(accepts, "events")))
        return cls(lowest, next(sums), next(sums), np.array(by_band), float(below))

    def index(self, scores: Floats) -> Integers:
        return np.searchsorted(self.lowest[1:], scores + _ROUNDING, "right")

    def parcelled_rates(self, factor: float) -> Floats:
        return np.minimum(factor * self.events / self.accepts, 1)

    @property
    def inverse_acceptance(self) -> Floats:
        return 1 + self.rejects / self.accepts
