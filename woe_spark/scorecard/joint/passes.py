"""The passes over rows that are packed as cell numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from woe_spark.binning.bins import bin_columns, packed_bins
from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.model import two_class_totals
from woe_spark.binning.target import Target, used_rows
from woe_spark.errors import DataError
from woe_spark.scans.aggregation import Aggregation, Scannable
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch
from woe_spark.scorecard.regression import are_unequal
from woe_spark.scorecard.terms import Binned, Pair, Term

from .sums import Crossed, EntrySums, TableLayout, sum_entries


@dataclass(frozen=True, eq=False)
class TrainingRows:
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
        """Unequal weights carry less evidence: the gradient's variance has to match the information.

        One factor does so only on average, which is enough for a penalty. So they also make the fit `robust`.
        """
        totals = two_class_totals(rows.result_of(LabelCounter(target)).totals)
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
class _EntryCounter(Aggregation[EntrySums, EntrySums]):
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
        nothing = np.empty(0, np.int64)
        return sum_entries(
            self.layout, self.log_odds, self.crossed, [nothing] * len(self.features), nothing, 1
        )

    def summarise(self, batch: Batch) -> EntrySums:
        rows, outcomes = used_rows(batch, self.target)
        weights = self.worth * (1 if outcomes.weights is None else outcomes.weights)
        if self.crossed == "variance":
            weights = self.worth**2 * (1 if outcomes.squared_weights is None else outcomes.squared_weights)
        bins = packed_bins(rows, self.features)
        return sum_entries(self.layout, self.log_odds, self.crossed, bins, outcomes.classes, weights)

    def add(self, first: EntrySums, second: EntrySums) -> EntrySums:
        return first + second

    def finish(self, state: EntrySums) -> EntrySums:
        return state


@dataclass(frozen=True)
class PairCounter(Aggregation[Floats, Pair]):
    """Counts the cells of a pair, on rows packed as the bins of `features`."""

    target: Target
    features: Sequence[Binned]
    term: Term

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *bin_columns(self.features)]

    def empty(self) -> Floats:
        return np.zeros((self.term.size, 3))

    def summarise(self, batch: Batch) -> Floats:
        rows, outcomes = used_rows(batch, self.target)
        return outcomes.tally(self.term.cells(packed_bins(rows, self.features)), self.term.size)

    def add(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def finish(self, state: Floats) -> Pair:
        rows, non_events, events = state.T.tolist()
        return Pair(self.term, tuple(map(int, rows)), tuple(non_events), tuple(events))
