"""Makes grades: by hand, by search or from a master scale."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import unit_weights
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.card import GradeScale
from woe_spark.settings.evaluate import GradeSettings, default_grade_names

from .bands import ScoreBands

# One-sided, at 5%.
_NEIGHBOURS_DIFFER_Z = 1.6448536269514722


def banded_scale(settings: GradeSettings, bands: ScoreBands, higher_is_safer: bool) -> GradeScale:
    """From `cuts`, or found by `count`. Fewer grades than were asked for take the safest names."""
    cuts = list(settings.cuts)
    if settings.count is not None:
        found = find_cuts(bands, settings.count, settings.min_share)
        # A cut-off's own score is on its safe side, and a cut's is on its upper side.
        cuts = found[::-1] if higher_is_safer else [math.nextafter(-cut, math.inf) for cut in found]
    to_safest = -1 if higher_is_safer else 1
    names = (settings.names[::to_safest] or default_grade_names(len(cuts) + 1))[: len(cuts) + 1]
    return _scale(cuts, names[::to_safest], settings)


def master_scale(settings: GradeSettings, score_of: Callable[[float], float]) -> GradeScale:
    """Each PD goes to the grade whose own is nearest by ratio. `score_of` gives the cut for a PD."""
    names = sorted(settings.pd, key=settings.pd.__getitem__, reverse=score_of(0.01) > score_of(0.99))
    cuts = [score_of(math.sqrt(settings.pd[one] * settings.pd[other])) for one, other in pairwise(names)]
    return _scale(cuts, tuple(names), settings)


def _scale(cuts: list[float], names: tuple[str, ...], settings: GradeSettings) -> GradeScale:
    pd = {name: settings.pd[name] for name in names if name in settings.pd}
    return GradeScale(
        tuple(map(int_if_whole, cuts)), names, pd, settings.correlation, settings.development_shares
    )


def find_cuts(bands: ScoreBands, count: int, min_share: float) -> list[float]:
    """The cut-offs, strictest first, of the most grades up to `count` that each have a clearly higher event
    rate than the one before. Among those, the grades of highest likelihood, by dynamic programming.
    """
    bands = bands.occupied.only(bands.occupied.at_percentiles())

    def spans(running: Floats) -> Floats:
        """The sum from each boundary to each later one."""
        ends = np.append(0, running)
        return (ends - ends[:, None]).clip(min=0)

    approved = bands.approved
    mean_weight = approved.weight[-1] / approved.rows[-1]
    rows = np.round(spans(approved.weight) / mean_weight, 6)
    events = np.round(spans(approved.events) / mean_weight, 6)
    units = unit_weights(list(map(spans, approved.classes)), list(map(spans, approved.squares))) / mean_weight
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = events / rows
        likelihood = np.nan_to_num(events * np.log(rate)) + np.nan_to_num((rows - events) * np.log1p(-rate))
        likelihood[(rows == 0) | (rows < min_share * rows[0, -1] - 1e-6)] = -np.inf
        # [i, j, k] sets the grade from i to j against that from j to k.
        pooled = rate[:, None, :]
        of_non_events, of_events = (one[:, :, None] + one for one in units / rows)
        error = np.sqrt(pooled * (1 - pooled) * (pooled * of_non_events + (1 - pooled) * of_events))
        differ = (rate - rate[:, :, None]) / error > _NEIGHBOURS_DIFFER_Z

    # best[j, k] is for grades that end with the one from j to k.
    best = np.where(np.arange(len(rows))[:, None] == 0, likelihood, -np.inf)
    earlier, last_start, most = [], 0, 0
    for cuts in range(1, count):
        options = np.where(differ, best[:, :, None], -np.inf)
        earlier.append(options.argmax(axis=0))
        best = (options.max(axis=0) + likelihood).round(6)
        if np.isfinite(best[:, -1]).any():
            last_start, most = int(best[:, -1].argmax()), cuts
    found, start, end = [], last_start, len(rows) - 1
    for starts in reversed(earlier[:most]):
        found.append(float(bands.cutoffs[start - 1]))
        start, end = starts[start, end], start
    return found[::-1]
