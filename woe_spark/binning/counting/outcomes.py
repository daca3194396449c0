"""The outcome and weight of each row in a batch, and their sums."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from woe_spark.binning.target import EVENT, NON_EVENT, UNLABELLED, RowCounts, Target, class_name
from woe_spark.errors import DataError
from woe_spark.scans.arrays import Flags, Floats, Integers
from woe_spark.scans.arrow_columns import numbers
from woe_spark.scans.batch import Batch

from .layouts import TWO_CLASSES, AmountLayout, ClassLayout, Layout
from .weights import count_rows, row_weights, squared_weights, target_labels

# The columns of a tally of two classes. Non-events and events are sums of weights; rows are plain counts.
ROWS, NON_EVENTS, EVENTS = range(3)

NULL_TARGET, OTHER_LABEL, ZERO_WEIGHT = "null target", "neither event nor non-event", "zero weight"
# So that sums of squares cannot overflow.
MAX_AMOUNT = 1e100


@dataclass(frozen=True)
class Outcomes:
    classes: Integers
    # Of each row in all, with its repeats.
    weights: Floats | None = None
    # The rows that each stands for, with trials or frequency weights. Those always come with `weights`.
    repeats: Floats | None = None
    layout: Layout = TWO_CLASSES

    @property
    def only_counts(self) -> bool:
        """Whether a tally follows from the number of rows and of events alone."""
        return self.weights is None and self.layout == TWO_CLASSES

    def in_layout(self, layout: Any) -> "Outcomes":
        """The same rows, to be tallied in a layout that their own was joined into."""
        return self if layout == self.layout else replace(self, layout=layout)

    @property
    def rows(self) -> int:
        return len(self.classes) if self.repeats is None else int(self.repeats.sum())

    @cached_property
    def squared_weights(self) -> Floats | None:
        """The sum of the squared weights of the rows that each stands for."""
        if self.weights is None:
            return None
        return squared_weights(self.weights, self.repeats)

    @cached_property
    def used(self) -> Flags:
        labelled = self.classes != UNLABELLED
        return labelled if self.weights is None else labelled & (self.weights > 0)

    @cached_property
    def all_used(self) -> bool:
        return bool(self.used.all())

    @cached_property
    def event_rows(self) -> Integers:
        return np.flatnonzero(self.classes == EVENT)

    def only(self, rows: Flags | Integers | slice) -> "Outcomes":
        arrays = {one.name: getattr(self, one.name) for one in fields(self)}
        chosen: dict[str, Any] = {name: v[rows] for name, v in arrays.items() if isinstance(v, np.ndarray)}
        return replace(self, **chosen)

    @cached_property
    def squared(self) -> "Outcomes":
        """The same rows with each weight squared."""
        return replace(self, weights=self.squared_weights, layout=self.layout.with_squares(False))

    def tally(self, codes: Integers, size: int) -> Floats:
        """The columns of the layout, for each code below `size`."""
        sums = self._sums(codes, size)
        return np.hstack([sums, self.squared.tally(codes, size)[:, 1:]]) if self.layout.sampled else sums

    def _sums(self, codes: Integers, size: int) -> Floats:
        slots = codes * 3
        slots += self.classes
        rows = np.bincount(slots, self.repeats, 3 * size).reshape(size, 3)
        sums = rows if self.weights is None else np.bincount(slots, self.weights, 3 * size).reshape(size, 3)
        return np.column_stack([rows.sum(axis=1), sums[:, NON_EVENT], sums[:, EVENT]]).astype(np.float64)


@dataclass(frozen=True, kw_only=True)
class ClassOutcomes(Outcomes):
    """Of a multiclass target. `classes` only tells which rows have a label, and `tally` takes no others."""

    layout: ClassLayout
    # Each row's position among the layout's labels.
    members: Integers

    def in_layout(self, layout: ClassLayout) -> Outcomes:
        if layout == self.layout or not self.layout.labels:
            return replace(self, layout=layout)
        positions = np.array([layout.labels.index(label) for label in self.layout.labels])
        return replace(self, layout=layout, members=positions[self.members])

    def _sums(self, codes: Integers, size: int) -> Floats:
        width = len(self.layout.labels)
        slots = codes * width
        slots += self.members
        sums = np.bincount(slots, self.weights, width * size).reshape(size, width)
        rows = sums.sum(axis=1) if self.weights is None else np.bincount(codes, self.repeats, size)
        return np.column_stack([rows, sums]).astype(np.float64)


@dataclass(frozen=True, kw_only=True)
class AmountOutcomes(Outcomes):
    """Of a continuous target. `classes` only tells which rows have one, and `tally` takes no others."""

    layout: AmountLayout
    amounts: Floats

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        centred = self.amounts - self.layout.centre
        weighted = centred if self.weights is None else centred * self.weights
        return weighted, weighted * centred

    def _sums(self, codes: Integers, size: int) -> Floats:
        rows = np.bincount(codes, self.repeats, size)
        weights = rows if self.weights is None else np.bincount(codes, self.weights, size)
        sums = (np.bincount(codes, terms, size) for terms in self._terms)
        return np.column_stack([rows, weights, *sums]).astype(np.float64)


def amount_outcomes(amounts: Floats, weights: Floats | None, repeats: Floats | None, column: str) -> Outcomes:
    if len(huge := amounts[np.abs(amounts) > MAX_AMOUNT]):
        raise DataError(
            f"{column!r} holds {huge[0]:g}, beyond the limit of {MAX_AMOUNT:g} on a continuous target. "
            "Correct those rows or filter them out."
        )
    classes = np.isnan(amounts) * UNLABELLED
    used = amounts[Outcomes(classes, weights).used]
    layout = AmountLayout(float(used.min(initial=np.inf)) + 0.0, float(used.max(initial=-np.inf)) + 0.0)
    return AmountOutcomes(classes, weights, repeats, layout=layout, amounts=amounts)


def _class_outcomes(
    codes: Integers, labels: pa.Array, weights: Floats | None, repeats: Floats | None
) -> Outcomes:
    classes = labels.is_null().to_numpy(zero_copy_only=False)[codes] * UNLABELLED
    occurring = np.flatnonzero(np.bincount(codes[Outcomes(classes, weights).used]))
    names = [class_name(label) for label in labels.take(occurring).to_pylist()]
    layout, positions = ClassLayout.of(set(names)), np.zeros(len(labels), np.int64)
    positions[occurring] = [layout.labels.index(name) for name in names]
    return ClassOutcomes(classes, weights, repeats, layout=layout, members=positions[codes])


@dataclass(frozen=True)
class Labelled:
    """A batch's target. Row i has the label `labels[codes[i]]`, which is empty for an amount."""

    outcomes: Outcomes
    codes: Integers
    labels: pa.Array

    @classmethod
    def read(cls, batch: Batch, target: Target) -> "Labelled":
        def read() -> Labelled:
            if target.kind == "continuous":
                amounts = numbers(batch[target.column])
                outcomes = amount_outcomes(amounts, *row_weights(batch, target), target.column)
                return cls(outcomes, np.isnan(amounts) * 1, pa.array(["", None]))
            codes, labels = target_labels(batch, target)
            if target.kind == "multiclass":
                return cls(_class_outcomes(codes, labels, *row_weights(batch, target)), codes, labels)
            classes = np.array([target.classify(label) for label in labels.to_pylist()])[codes]
            return cls(Outcomes(classes, *row_weights(batch, target)), codes, labels)

        return batch.shared(("labelled", target), read)

    def row_counts(self) -> RowCounts:
        outcomes = self.outcomes
        has_label = self.labels.is_valid().to_numpy(zero_copy_only=False)[self.codes]
        unlabelled = outcomes.classes == UNLABELLED
        reasons = {
            NULL_TARGET: ~has_label,
            OTHER_LABEL: unlabelled & has_label,
            ZERO_WEIGHT: ~outcomes.used & ~unlabelled,
        }
        left_out = {why: count_rows(rows, outcomes.repeats) for why, rows in reasons.items()}
        return RowCounts.of(count_rows(outcomes.used, outcomes.repeats), left_out)


def used_rows(batch: Batch, target: Target) -> tuple[Batch, Outcomes]:
    """The rows that a model learns from, and their outcomes."""

    outcomes = Labelled.read(batch, target).outcomes
    if outcomes.all_used:
        return batch, outcomes
    return batch.only(outcomes.used), batch.shared(("used", target), lambda: outcomes.only(outcomes.used))


@dataclass(frozen=True)
class UsedRows:
    """The step that keeps only the rows that a model would learn from."""

    target: Target
    adds: ClassVar[Mapping[str, str]] = {}

    @property
    def columns(self) -> list[str]:
        return self.target.columns

    def __call__(self, batch: Batch) -> Batch:
        return batch.only(Labelled.read(batch, self.target).outcomes.used)


def sum_by(codes: Integers, tallies: Floats, size: int) -> Floats:
    """Adds up the tallies that share a code."""
    return np.column_stack([np.bincount(codes, column, size) for column in tallies.T]).astype(np.float64)
