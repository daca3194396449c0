"""How rows move between grades, with the tests of the ECB's instructions for reporting validation results."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from woe_spark.results import Figure, Undefined, quotient
from woe_spark.scans.batch import Floats
from woe_spark.scans.feature_types import int_if_whole

from .significance import upper_tail


@dataclass(frozen=True)
class MigrationTest:
    """Whether more of a grade's rows move to another grade than to the next nearer one. A small p says so."""

    grade: str
    to_grade: str
    z: Figure
    p_value: Figure


@dataclass(frozen=True)
class Migration:
    """The matrix of grades, the safest first.

    Attributes:
        grades: The grades of its rows, which are the first card's.
        challenger_grades: The grades of its columns.
        counts: The weight of the rows in each pair of grades.
        same_grade: The share of the rows that keep their grade.
        upper_bandwidth: How far rows move to riskier grades, as a share of the furthest that they could.
        lower_bandwidth: The same for the moves to safer grades.
        tests: One for each entry off the diagonal.
    """

    grades: Sequence[str]
    challenger_grades: Sequence[str]
    counts: Sequence[Sequence[float]]
    same_grade: Figure
    upper_bandwidth: Figure
    lower_bandwidth: Figure
    tests: Sequence[MigrationTest] = ()

    @classmethod
    def of(
        cls,
        grades: Sequence[str],
        challenger_grades: Sequence[str],
        counts: Floats,
        sizes: Floats,
        rows: Floats,
    ) -> "Migration":
        """`sizes` is the weight that began in each grade, and `rows` the independent rows it is worth."""
        listed = [list(map(int_if_whole, row)) for row in counts.tolist()]
        if grades != challenger_grades:
            unlike = Undefined("the cards have different grades")
            return cls(grades, challenger_grades, listed, unlike, unlike, unlike)
        return cls(
            grades,
            grades,
            listed,
            same_grade=float(counts.trace() / sizes.sum()),
            upper_bandwidth=_bandwidth(np.triu(counts, 1), "no row moves to a riskier grade"),
            lower_bandwidth=_bandwidth(np.tril(counts, -1), "no row moves to a safer grade"),
            tests=tuple(_tests(grades, counts, sizes, rows)),
        )


def _bandwidth(moves: Floats, why_undefined: str) -> Figure:
    start, end = np.indices(moves.shape)
    furthest = np.maximum(start, len(moves) - 1 - start)
    return quotient((np.abs(start - end) * moves).sum(), (furthest * moves).sum(), why_undefined)


def _tests(grades: Sequence[str], counts: Floats, sizes: Floats, rows: Floats) -> Iterator[MigrationTest]:
    for start, end in np.ndindex(counts.shape):
        if start == end or not sizes[start]:
            continue
        further = counts[start, end] / sizes[start]
        nearer = counts[start, end - 1 if end > start else end + 1] / sizes[start]
        variance = (nearer + further - (nearer - further) ** 2) / rows[start]
        if variance > 1e-24:
            z = float(nearer - further) / math.sqrt(variance)
            yield MigrationTest(grades[start], grades[end], z, upper_tail(-z))
        else:
            constant = Undefined("the difference has no variance")
            yield MigrationTest(grades[start], grades[end], constant, constant)
