"""What one pass over the rows sums, for a model that adds up tables of log-odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, Protocol

import numpy as np

from woe_spark.scans.arrays import Floats, Integers
from woe_spark.scorecard.card import logistic
from woe_spark.scorecard.terms import Term

# What is also summed for every two entries of different tables. The variance is the sandwich's middle: it
# takes the place of the curvature, and its weights are squared ones.
Crossed = Literal["curvature", "residual", "variance"] | None

# Each row's part is rounded to a multiple of this. Such numbers add exactly, and so in any order.
_GRAIN = 2.0**-26
_ROWS_IN_CACHE = 16_384


@dataclass(frozen=True, eq=False)
class TableLayout:
    """Tables whose entries are laid end to end in one vector."""

    terms: tuple[Term, ...]

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum([0, *(term.size for term in self.terms)]).tolist()
        return [slice(start, end) for start, end in pairwise(ends)]

    @property
    def size(self) -> int:
        return self.spans[-1].stop

    def matrix(self, crossed: Floats, diagonal: Floats) -> Floats:
        """The symmetric matrix over all entries, from its blocks above the diagonal."""
        upper, start = np.zeros((self.size, self.size)), 0
        for i, one in enumerate(self.spans):
            for other in self.spans[i + 1 :]:
                block = upper[one, other]
                block[:] = crossed[start : start + block.size].reshape(block.shape)
                start += block.size
        upper += upper.T
        np.fill_diagonal(upper, diagonal)
        return upper


@dataclass(frozen=True, eq=False)
class EntrySums:
    """The weighted residual y - p and curvature p(1 - p), summed over the rows of each entry."""

    residual: Floats
    curvature: Floats
    crossed: Floats

    def __add__(self, other: "EntrySums") -> "EntrySums":
        return EntrySums(
            self.residual + other.residual,
            self.curvature + other.curvature,
            self.crossed + other.crossed,
        )


class Pass(Protocol):
    """Sums over all training rows at these log-odds, with weights that count as rows of evidence."""

    def __call__(self, layout: TableLayout, log_odds: Floats, crossed: Crossed) -> EntrySums: ...


def sum_entries(
    layout: TableLayout,
    log_odds: Floats,
    crossed: Crossed,
    bins: Sequence[Integers],
    classes: Integers,
    weights: Floats | float,
) -> EntrySums:
    """The sums of a batch, given each feature's bin per row."""
    sizes, weights = [term.size for term in layout.terms], np.broadcast_to(weights, classes.shape)
    crossings = (layout.size**2 - sum(size**2 for size in sizes)) // 2 if crossed else 0
    sums = EntrySums(np.zeros(layout.size), np.zeros(layout.size), np.zeros(crossings))
    for first in range(0, len(classes), _ROWS_IN_CACHE):
        rows = slice(first, first + _ROWS_IN_CACHE)
        # numpy would otherwise widen the numbers at every use.
        wide = [one[rows].astype(np.intp) for one in bins]
        entries, fitted = [term.cells(wide) for term in layout.terms], np.zeros(len(wide[0]))
        for span, entry in zip(layout.spans, entries, strict=True):
            fitted += log_odds[span].take(entry, mode="clip")
        chance = logistic(fitted)
        errors = classes[rows] - chance
        second = errors**2 if crossed == "variance" else chance * (1 - chance)
        residual, curvature = (np.rint(weights[rows] * part / _GRAIN) * _GRAIN for part in (errors, second))
        for span, entry, size in zip(layout.spans, entries, sizes, strict=True):
            sums.residual[span] += np.bincount(entry, residual, size)
            sums.curvature[span] += np.bincount(entry, curvature, size)
        if crossed:
            _add_crossed(sums.crossed, entries, sizes, residual if crossed == "residual" else curvature)
    return sums


def _add_crossed(sums: Floats, entries: list[Integers], sizes: list[int], values: Floats) -> None:
    """Adds the sums for every two tables, laid end to end."""
    both, start = np.empty_like(entries[0]), 0
    for i, one in enumerate(entries):
        scaled = {size: one * size for size in set(sizes[i + 1 :])}
        for other, size in zip(entries[i + 1 :], sizes[i + 1 :], strict=True):
            np.add(scaled[size], other, out=both)
            sums[start : start + sizes[i] * size] += np.bincount(both, values, sizes[i] * size)
            start += sizes[i] * size
