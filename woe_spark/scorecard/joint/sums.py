"""The passes over the rows, for a model that adds up tables of log-odds. They run on the executors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from woe_spark.binning.bins import Binned, Bins, bin_columns, packed_bins
from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.kinds import Binary
from woe_spark.binning.target import Target, used_rows
from woe_spark.errors import DataError
from woe_spark.scans.aggregation import Scannable, Sum
from woe_spark.scans.batch import Batch, Floats, Integers
from woe_spark.scorecard.card import logistic
from woe_spark.scorecard.regression import are_unequal
from woe_spark.scorecard.terms import Term

# What is also summed for every two entries of different tables. The variance is the sandwich's middle: it
# takes the place of the curvature, and its weights are squared ones.
Crossed = Literal["curvature", "residual", "variance"] | None

# Each row's part is rounded to a multiple of this. Such numbers add exactly, and so in any order.
_GRAIN = 2.0**-26
_ROWS_IN_CACHE = 16_384


class PackedFeature(NamedTuple):
    """All that a pass needs of a feature's slices."""

    name: str
    bins: Bins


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
        """Returns the symmetric matrix over all entries, from its blocks above the diagonal."""
        upper = np.zeros((self.size, self.size))
        start = 0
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


# Sums over all training rows at some log-odds, with weights that count as rows of evidence.
Pass = Callable[[TableLayout, Floats, Crossed], EntrySums]


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The packed training rows, and how much evidence their weights carry."""

    rows: Scannable
    target: Target
    event_rate: float
    # The rows of evidence that a unit of weight is worth.
    worth: float
    # Whether errors and evidence come from the sandwich.
    robust: bool
    # What a row of each class typically counts for in the sums.
    row_weights: Floats

    @classmethod
    def of(cls, rows: Scannable, target: Target, robust: bool) -> "TrainingRows":
        """Takes one pass. Unequal weights are scaled until the gradient's variance matches the information.

        One factor does so only on average, which is enough for a penalty. So they also make the fit `robust`.
        """
        totals = Binary.cast(rows.result_of(LabelCounter(target)).totals)
        if not (totals.events and totals.non_events and totals.squares):
            raise DataError("The table lacks one of the model's two classes. A regression needs both.")
        rate = totals.events / (totals.events + totals.non_events)
        variance = totals.squares[0] * rate**2 + totals.squares[1] * (1 - rate) ** 2
        worth = float(f"{totals.events * (1 - rate) / variance:.6g}")
        robust = robust or are_unequal(totals.rows, totals.weight, sum(totals.squares))
        return cls(rows, target, round(rate, 12), worth, robust, worth * totals.units)

    def sums(
        self, features: Sequence[Binned], layout: TableLayout, log_odds: Floats, crossed: Crossed
    ) -> EntrySums:
        return self.rows.result_of(
            _EntryCounter(self.target, self.worth, features, layout, log_odds, crossed)
        )


@dataclass(frozen=True, eq=False)
class _EntryCounter(Sum[EntrySums]):
    target: Target
    worth: float
    features: Sequence[Binned]
    layout: TableLayout
    log_odds: Floats
    crossed: Crossed

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *bin_columns(self.features)]

    def empty(self) -> EntrySums:
        size = self.layout.size
        crossings = (size**2 - sum(term.size**2 for term in self.layout.terms)) // 2 if self.crossed else 0
        return EntrySums(np.zeros(size), np.zeros(size), np.zeros(crossings))

    def summarise(self, batch: Batch) -> EntrySums:
        rows, outcomes = used_rows(batch, self.target)
        if self.crossed == "variance":
            scaled = self.worth**2 * (1 if outcomes.squared_weights is None else outcomes.squared_weights)
        else:
            scaled = self.worth * (1 if outcomes.weights is None else outcomes.weights)
        weights = np.broadcast_to(scaled, rows.size)
        bins = packed_bins(rows, self.features)
        sums = self.empty()
        for first in range(0, rows.size, _ROWS_IN_CACHE):
            block = slice(first, first + _ROWS_IN_CACHE)
            # numpy would otherwise widen the numbers at every use.
            wide = [one[block].astype(np.intp) for one in bins]
            self._add_block(sums, wide, outcomes.classes[block], weights[block])
        return sums

    def _add_block(
        self, sums: EntrySums, bins: Sequence[Integers], classes: Integers, weights: Floats
    ) -> None:
        layout = self.layout
        sizes = [term.size for term in layout.terms]
        entries = [term.entries(bins) for term in layout.terms]
        fitted = np.zeros(len(classes))
        for span, entry in zip(layout.spans, entries, strict=True):
            fitted += self.log_odds[span].take(entry, mode="clip")
        chance = logistic(fitted)
        errors = classes - chance
        second = errors**2 if self.crossed == "variance" else chance * (1 - chance)
        residual = np.rint(weights * errors / _GRAIN) * _GRAIN
        curvature = np.rint(weights * second / _GRAIN) * _GRAIN
        for span, entry, size in zip(layout.spans, entries, sizes, strict=True):
            sums.residual[span] += np.bincount(entry, residual, size)
            sums.curvature[span] += np.bincount(entry, curvature, size)
        if self.crossed:
            _add_crossed(sums.crossed, entries, sizes, residual if self.crossed == "residual" else curvature)


def _add_crossed(sums: Floats, entries: list[Integers], sizes: list[int], values: Floats) -> None:
    """Adds the sums for every two tables, laid end to end."""
    both = np.empty_like(entries[0])
    start = 0
    for i, one in enumerate(entries):
        scaled = {size: one * size for size in set(sizes[i + 1 :])}
        for other, size in zip(entries[i + 1 :], sizes[i + 1 :], strict=True):
            np.add(scaled[size], other, out=both)
            sums[start : start + sizes[i] * size] += np.bincount(both, values, sizes[i] * size)
            start += sizes[i] * size
