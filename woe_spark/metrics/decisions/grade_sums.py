"""Sums the rows of each grade. Runs on executors."""

from dataclasses import dataclass

import numpy as np

from woe_spark.constants import MAX_GRADES
from woe_spark.errors import DataError
from woe_spark.scans.aggregation import Aggregation, sum_by_code
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch, levels, numbers
from woe_spark.scorecard.card import GradeScale

from .bands import ScoreSample
from .scored import ScoredColumns

SumsByGrade = dict[str | None, Floats]


def graded_scores(sample: ScoreSample, sign: int, scale: GradeScale) -> SumsByGrade:
    """From a complete sample, whose safeties `sign` turns into the scores that the scale cuts."""
    sums = sum_by_code(
        np.searchsorted(scale.cuts, sign * sample.values, "right"), sample.sums, len(scale.names)
    )
    return {name: one for name, one in zip(scale.names, sums, strict=True) if one[0]}


@dataclass(frozen=True)
class GradeSums(Aggregation[SumsByGrade, SumsByGrade]):
    """The fields of OutcomeSums for each grade that has rows, and under None for the rows without a grade."""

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
            codes, texts = levels(rows.batch[self.column])
            names = texts.to_pylist()
        else:
            codes = np.searchsorted(self.scale.cuts, numbers(rows.batch[self.column]), "right")
            names = self.scale.names
        found = self.empty()
        # A text can come more than once, as null and NaN do.
        for name, sums in zip(names, rows.sums(codes, len(names)).T, strict=True):
            found = self.add(found, {name: sums}) if sums[0] else found
        return found

    def add(self, first: SumsByGrade, second: SumsByGrade) -> SumsByGrade:
        both = first | {name: first.get(name, 0) + sums for name, sums in second.items()}
        if len(both.keys() - {None}) > MAX_GRADES:
            raise DataError(
                f"grades.column names {self.column!r}, which has more than {MAX_GRADES} distinct values. "
                "To grade a score, set grades.cuts or grades.count instead."
            )
        return both

    def finish(self, state: SumsByGrade) -> SumsByGrade:
        return state
