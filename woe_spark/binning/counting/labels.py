"""Counts a target's labels, its totals and the rows that are left out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from woe_spark.binning.target import RowCounts, Target, label_key
from woe_spark.binning.totals import AmountTotals, AnyTotals, ClassTotals
from woe_spark.binning.woe import Totals
from woe_spark.errors import DataError, NoRows, listing
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch

from .counts import MAX_LEVELS
from .layouts import BLANK, TWO_CLASSES, AmountLayout, ClassLayout, Layout
from .outcomes import EVENTS, NON_EVENTS, Labelled, used_rows


@dataclass(frozen=True, eq=False)
class LabelCounts:
    labels: list[str]
    rows: RowCounts
    tally: Floats
    # The same tally, of the squared weights.
    squares: Floats
    layout: Layout = TWO_CLASSES

    @classmethod
    def of(cls, rows: RowCounts, totals: AnyTotals) -> "LabelCounts":
        """The reverse of `totals`, but for the labels."""
        if isinstance(totals, Totals):
            layout, sums = TWO_CLASSES, (totals.non_events, totals.events)
            return cls([], rows, np.array([rows.used, *sums]), np.array([0, *(totals.squares or ())]), layout)
        tally = np.array([rows.used, *(totals.by_class if isinstance(totals, ClassTotals) else totals.sums)])
        squares = np.zeros(len(tally))
        squares[1 : 1 + len(totals.squares or ())] = totals.squares
        return cls([], rows, tally, squares, totals.layout)

    @property
    def totals(self) -> AnyTotals:
        sums, squares = tuple(self.tally.tolist()[1:]), tuple(self.squares.tolist()[1:])
        if isinstance(self.layout, AmountLayout):
            return AmountTotals(self.layout, sums, self.rows.used, squares[:1])
        if isinstance(self.layout, ClassLayout):
            return ClassTotals(self.layout, sums, self.rows.used, squares)
        return Totals(sums[0], sums[1], self.rows.used, squares)

    def require_variety(self, target: Target) -> None:
        """Fails unless there is something to tell apart."""
        layout, name = self.layout, f"Target {target.column!r}"
        if not self.rows.read:
            raise NoRows
        if layout == TWO_CLASSES:
            self._require_both_classes(target)
        elif not self.rows.used:
            raise DataError(f"{name} is null, or has no weight, in every row. Check the input.")
        elif isinstance(totals := self.totals, AmountTotals) and not totals.variance:
            raise DataError(
                f"{name} is {totals.mean:g} throughout, so there is nothing to explain. Check it."
            )
        elif isinstance(layout, ClassLayout):
            if len(layout.labels) < 2:
                raise DataError(f"{name} has only the class {layout.labels[0]!r}. Check the input.")
            folded = [label.strip().casefold() for label in layout.labels]
            if twins := [a for a, b in zip(layout.labels, folded, strict=True) if folded.count(b) > 1]:
                raise DataError(
                    f"{name} has {listing(twins)}, which differ only in case or spaces. Unify them."
                )

    def _require_both_classes(self, target: Target) -> None:
        found = f"Target {target.column!r} has the labels {listing(self.labels) or '(only nulls)'}."
        later = " To add these rows to others later, use `count`." * (len(self.labels) == 1)
        if not self.tally[EVENTS]:
            raise DataError(f"{found} {target.absent_event(self.labels)}{later}")
        if not self.tally[NON_EVENTS]:
            raise DataError(
                f"{found} No row is a non-event, and WOE needs both classes. Check target.non_event.{later}"
            )


@dataclass(frozen=True)
class LabelCounter(Aggregation[LabelCounts, LabelCounts]):
    target: Target

    @property
    def columns(self) -> list[str]:
        return self.target.columns

    def empty(self) -> LabelCounts:
        layout = BLANK[self.target.kind]
        return LabelCounts([], RowCounts(0, 0), np.zeros(layout.width), np.zeros(layout.width), layout)

    def summarise(self, batch: Batch) -> LabelCounts:
        labelled = Labelled.read(batch, self.target)
        rows, outcomes = used_rows(batch, self.target)
        together = np.zeros(rows.size, np.int64)
        tally = squares = outcomes.tally(together, 1)[0]
        if outcomes.weights is not None:
            squares = replace(outcomes, weights=outcomes.squared_weights).tally(together, 1)[0]
        labels = labelled.labels.take(np.flatnonzero(np.bincount(labelled.codes))).drop_null().to_pylist()
        return LabelCounts(self._bounded(labels), labelled.row_counts(), tally, squares, outcomes.layout)

    def add(self, first: LabelCounts, second: LabelCounts) -> LabelCounts:
        labels = self._bounded([*first.labels, *second.labels])
        layout = first.layout.joined(second.layout)
        both = (one.layout.convert(np.array([one.tally, one.squares]), layout) for one in (first, second))
        tally, squares = np.add(*both)
        return LabelCounts(labels, first.rows + second.rows, tally, squares, layout)

    def finish(self, state: LabelCounts) -> LabelCounts:
        return state

    def _bounded(self, labels: Iterable[str]) -> list[str]:
        """A wrong column may have millions. The declared labels are always kept."""
        declared = {label_key(label) for label in (*(self.target.event or ("1",)), *self.target.non_event)}
        ordered = sorted(set(labels))
        return [
            *ordered[:MAX_LEVELS],
            *(label for label in ordered[MAX_LEVELS:] if label_key(label) in declared),
        ]
