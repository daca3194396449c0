"""Makes grades, by hand, by search or from a master scale, and sums the rows of each."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from woe_spark.constants import MAX_GRADES
from woe_spark.errors import DataError
from woe_spark.scans.aggregation import Sum, added
from woe_spark.scans.batch import Batch, Flags, Floats, numbers
from woe_spark.scans.evidence import unit_weights
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.card import GradeScale
from woe_spark.scorecard.distribution import ScoredColumns, ScoreDistribution, ScoreSums

from .counting import coded
from .significance import critical_z
from .strategy import percentile_cutoffs

if TYPE_CHECKING:
    from woe_spark.settings import GradeSettings

# The level of the one-sided test by which each found grade is riskier than the one before.
_NEIGHBOURS_LEVEL = 0.05

# The fields of ScoreSums over each grade's rows that have an outcome, and under None for no grade.
SumsByGrade = dict[str | None, Floats]


def banded_scale(settings: GradeSettings, scores: ScoreDistribution, higher_is_safer: bool) -> GradeScale:
    """Makes the grades of `cuts`, or finds `count`. Fewer than were asked for take the safest names."""
    cuts = list(settings.cuts)
    if settings.count is not None:
        found = find_cuts(scores.labelled(), settings.count, settings.min_share)
        # A cut-off's own score is on its safe side, and a cut's is on its upper side.
        cuts = found[::-1] if higher_is_safer else [math.nextafter(-cut, math.inf) for cut in found]
    # Executors import this module, and have no pydantic.
    from woe_spark.settings.evaluate import default_grade_names

    to_safest = -1 if higher_is_safer else 1
    names = settings.names[::to_safest] or default_grade_names(len(cuts) + 1)
    return _scale(cuts, names[: len(cuts) + 1][::to_safest], settings)


def master_scale(settings: GradeSettings, score_of: Callable[[float], float]) -> GradeScale:
    """Gives each PD the grade whose own is nearest by ratio. `score_of` gives the cut for a PD."""
    names = sorted(settings.pd, key=settings.pd.__getitem__, reverse=score_of(0.01) > score_of(0.99))
    cuts = [score_of(math.sqrt(settings.pd[one] * settings.pd[other])) for one, other in pairwise(names)]
    return _scale(cuts, tuple(names), settings)


def _scale(cuts: list[float], names: tuple[str, ...], settings: GradeSettings) -> GradeScale:
    pd = {name: settings.pd[name] for name in names if name in settings.pd}
    return GradeScale(
        tuple(map(int_if_whole, cuts)), names, pd, settings.correlation, settings.development_shares
    )


def find_cuts(scores: ScoreDistribution, count: int, min_share: float) -> list[float]:
    """Returns the cut-offs, the strictest first, of the most grades up to `count` that clearly differ.

    Among such grades it finds those of highest likelihood, by dynamic programming over the percentiles.
    """
    bands = scores.at_cutoffs(percentile_cutoffs(scores))
    likelihood, differ = _candidate_grades(bands.approved, min_share)
    # best[j, k] is the likelihood of the best grades that end with the one from j to k.
    best = np.where(np.arange(len(likelihood))[:, None] == 0, likelihood, -np.inf)
    earlier_starts = []
    most_cuts = start = 0
    for cuts in range(1, count):
        options = np.where(differ, best[:, :, None], -np.inf)
        earlier_starts.append(options.argmax(axis=0))
        best = (options.max(axis=0) + likelihood).round(6)
        if np.isfinite(best[:, -1]).any():
            start = int(best[:, -1].argmax())
            most_cuts = cuts
    found = []
    end = len(likelihood) - 1
    for starts in reversed(earlier_starts[:most_cuts]):
        found.append(float(bands.cutoffs[start - 1]))
        earlier = starts[start, end]
        end = start
        start = earlier
    return found[::-1]


def _candidate_grades(approved: ScoreSums, min_share: float) -> tuple[Floats, Flags]:
    """Returns the likelihood of a grade from edge i to j, and whether one from j to k is clearly riskier."""

    def spans(running: Floats) -> Floats:
        ends = np.append(0, running)
        return (ends - ends[:, None]).clip(min=0)

    mean_weight = approved.weights[-1] / approved.rows[-1]
    rows = np.round(spans(approved.weights) / mean_weight, 6)
    events = np.round(spans(approved.events) / mean_weight, 6)
    weights = [spans(one) for one in approved.classes]
    squares = [spans(one) for one in approved.class_squares]
    units = unit_weights(weights, squares) / mean_weight
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = events / rows
        likelihood = np.nan_to_num(events * np.log(rate)) + np.nan_to_num((rows - events) * np.log1p(-rate))
        likelihood[(rows == 0) | (rows < min_share * rows[0, -1] - 1e-6)] = -np.inf
        pooled = rate[:, None, :]
        of_non_events, of_events = (one[:, :, None] + one for one in units / rows)
        error = np.sqrt(pooled * (1 - pooled) * (pooled * of_non_events + (1 - pooled) * of_events))
        return likelihood, (rate - rate[:, :, None]) / error > critical_z(_NEIGHBOURS_LEVEL)


def sums_by_grade(scores: ScoreDistribution, sign: int, scale: GradeScale) -> SumsByGrade:
    """Grades a distribution that has every safety, which `sign` turns into the score that the scale cuts."""
    codes = np.searchsorted(scale.cuts, sign * scores.scores, "right")
    return _named(scale.names, scores.sums.by_code(codes, len(scale.names)))


def _named(names: Sequence[str | None], sums: ScoreSums) -> SumsByGrade:
    found: SumsByGrade = {}
    columns = sums.labelled().array.T
    for position in np.flatnonzero(sums.labelled_rows).tolist():
        # A name can come more than once, as null and NaN do.
        found[names[position]] = found.get(names[position], 0) + columns[position]
    return found


@dataclass(frozen=True)
class GradeSums(Sum[SumsByGrade]):
    """Sums the rows of each grade."""

    scored: ScoredColumns
    # It holds the grades or, with a scale, the score to cut.
    column: str
    scale: GradeScale | None

    @property
    def columns(self) -> list[str]:
        return [*self.scored.names, self.column]

    def empty(self) -> SumsByGrade:
        return {}

    def summarise(self, batch: Batch) -> SumsByGrade:
        rows = self.scored.read(batch)
        if self.scale is None:
            codes, names = coded(rows.batch[self.column])
        else:
            codes = np.searchsorted(self.scale.cuts, numbers(rows.batch[self.column]), "right")
            names = self.scale.names
        return self._bounded(_named(names, rows.sums(codes, len(names))))

    def add(self, first: SumsByGrade, second: SumsByGrade) -> SumsByGrade:
        return self._bounded(added(first, second))

    def _bounded(self, sums: SumsByGrade) -> SumsByGrade:
        if len(sums.keys() - {None}) > MAX_GRADES:
            raise DataError(
                f"grades.column names {self.column!r}, which has more than {MAX_GRADES} distinct values. "
                "To grade a score, set grades.cuts or grades.count instead."
            )
        return sums
