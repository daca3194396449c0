"""The holdout's rows in a draft's bins."""

from dataclasses import dataclass

import numpy as np

from woe_spark.binning.bins import Bins
from woe_spark.binning.counts import FeatureCounts
from woe_spark.binning.feature import tally_bins
from woe_spark.binning.kinds import ROWS
from woe_spark.binning.model import Totals
from woe_spark.binning.woe import information, weight_of_evidence
from woe_spark.scans.arrays import Floats

from .draft import Draft


@dataclass(frozen=True)
class HoldoutBins:
    non_events: Floats
    events: Floats
    woe: Floats
    iv: float
    # By bin, the most rows that may be counted on the wrong side of its edges.
    uncertain_rows: Floats


def holdout_bins(draft: Draft) -> HoldoutBins | None:
    origin = draft.origin
    bins = draft.bins
    if origin.holdout is None or draft.feature.name not in origin.holdout.names:
        return None
    saved = origin.holdout.feature(draft.feature.name)
    counts = saved.as_levels() if bins.cuts is None else saved.as_histogram(np.empty(0))
    if counts is None:
        return None
    totals = origin.holdout.totals
    assert isinstance(totals, Totals), "the editor opens only targets of two classes"
    rows, non_events, events = tally_bins(counts, bins).T[:3]
    woe = np.full(len(bins), np.nan)
    if totals.non_events and totals.events:
        woe = weight_of_evidence(non_events, events, totals)
    with np.errstate(invalid="ignore"):
        iv = float(information(non_events, events, woe, totals).sum())
    shown = np.where(rows > 0, origin.model.sign * woe, np.nan)
    return HoldoutBins(non_events, events, shown, iv, _uncertain_rows(counts, draft))


def _uncertain_rows(counts: FeatureCounts, draft: Draft) -> Floats:
    """The holdout has cells of its own, so a cut that is exact in training may run through one of them."""
    bins: Bins = draft.bins
    rows = np.zeros(len(bins))
    cells = counts.histogram
    if cells is None:
        if counts.tail_levels and (unknown := [i for v, i in bins.listed.items() if v not in counts.levels]):
            rows[[*unknown, bins.other]] = counts.tail[ROWS]
        return rows
    mixed = cells[cells.low < cells.high]
    # Each bin that reaches into a cell holds one of its ends, a special value, or a number at a cut.
    cuts = np.array([*(bins.cuts or ()), *bins.limits])
    inner = [*cuts, *np.nextafter(cuts, np.inf), *np.nextafter(cuts, -np.inf), *draft.recipe.special_numbers]
    points = np.concatenate([mixed.low, mixed.high, inner])
    cell = np.searchsorted(mixed.low, points, "right") - 1
    inside = points <= np.append(mixed.high, np.nan)[cell]
    cell, reached = np.divmod(
        np.unique(cell[inside] * len(bins) + bins.assign_numbers(points[inside])), len(bins)
    )
    shared = np.bincount(cell, minlength=len(mixed))[cell] > 1
    np.add.at(rows, reached[shared], mixed.tallies[cell[shared], ROWS])
    return rows
