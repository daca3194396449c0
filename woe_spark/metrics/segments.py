"""What the first scan tells: the classes, the rows left out, and each segment's counts."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from woe_spark.binning.kinds import UNLABELLED
from woe_spark.binning.target import NULL_TARGET, OTHER_LABEL, ZERO_WEIGHT, RowCounts, Target
from woe_spark.errors import DataError, listing
from woe_spark.scans.feature_types import natural

from .cells import Cell, Columns, Count, Segment
from .confusion import Classes, Confusion
from .labels import Naming, refuse_mismatch
from .ranking import ClassWeights


@dataclass(frozen=True)
class Group:
    """A segment, or the whole table."""

    cells: dict[Cell, Count]  # those in use, with labels replaced by the names of their classes
    rows: RowCounts

    def totals(self, event: str | None) -> ClassWeights:
        events = sum(count.weight for cell, count in self.cells.items() if cell.actual == event)
        non_events = sum(count.weight for cell, count in self.cells.items() if cell.actual != event)
        return ClassWeights(float(events), float(non_events))

    def class_rows(self, event: str | None) -> tuple[int, int]:
        """How many rows are non-events, and how many are events."""
        events = sum(count.rows for cell, count in self.cells.items() if cell.actual == event)
        return self.rows.used - events, events

    def confusion(self, classes: Classes) -> Confusion:
        position: dict[str | None, int] = {label: index for index, label in enumerate(classes.labels)}
        matrix, squares = np.zeros((2, len(position), len(position)))
        for cell, count in self.cells.items():
            matrix[position[cell.actual], position[cell.predicted]] += count.weight
            squares[position[cell.actual], position[cell.predicted]] += count.squares
        return Confusion(classes, matrix, squares)


@dataclass(frozen=True)
class Segments:
    naming: Naming
    # Each cell in use, as scanned, and the same cell with its classes named.
    used: dict[Cell, Cell]
    overall: Group
    segments: dict[Segment, Group]
    warnings: list[str]

    @classmethod
    def of(cls, counts: Mapping[Cell, Count], columns: Columns, target: Target) -> "Segments":
        if not counts:
            raise DataError("The table has no rows. Check the input and its filter.")
        columns.refuse_too_many(counts)
        resolved = _two_class_target(counts, columns, target)
        reasons = _reasons_left_out(counts, resolved)
        cells = [cell for cell in counts if cell not in reasons]
        if not cells:
            rows = _group(counts, {}, reasons).rows
            why = ", ".join(f"{number:,} for {reason}" for reason, number in rows.left_out.items())
            raise DataError(f"No row can be evaluated; left out: {why}. Check the columns and the labels.")

        actual = sorted({str(cell.actual) for cell in cells})
        predicted = sorted({str(cell.predicted) for cell in cells}) if columns.prediction is not None else []
        if predicted:
            declared = (*resolved.event, *resolved.non_event) if resolved else ()
            refuse_mismatch(columns, {*actual, *declared}, predicted)
        naming = Naming.of([*actual, *predicted], resolved)
        name = cache(naming)
        used = {
            cell: cell._replace(actual=name(cell.actual), predicted=name(cell.predicted)) for cell in cells
        }

        by_segment: dict[Segment, dict[Cell, Count]] = defaultdict(dict)
        for cell, count in counts.items():
            by_segment[cell.segment][cell] = count
        order = sorted(by_segment, key=lambda segment: [natural(value) for value in segment])
        groups = {segment: _group(by_segment[segment], used, reasons) for segment in order}
        segments = {segment: group for segment, group in groups.items() if group.cells}

        warnings = _label_warnings(naming, actual, predicted, resolved)
        if empty := [segment_name(columns.segment(segment)) for segment in groups if segment not in segments]:
            warnings.append(f"These segments have no usable row, and no figures: {listing(empty)}.")
        return cls(naming, used, _group(counts, used, reasons), segments, warnings)


def segment_name(values: Mapping[str, str | None]) -> str:
    pairs = values.items()
    return ", ".join(
        f"{column} is null" if value is None else f"{column} = {value}" for column, value in pairs
    )


def _two_class_target(counts: Mapping[Cell, Count], columns: Columns, target: Target) -> Target | None:
    """The target with its event checked, or None when every label is a class of its own."""
    if columns.score is None and not target.event and not target.non_event:
        return None
    try:
        return target.resolve({cell.actual for cell in counts if cell.actual is not None})
    except DataError as error:
        if columns.score is not None:
            raise
        raise DataError(f"{error} To evaluate every label as a class, name no event.") from None


def _reasons_left_out(counts: Mapping[Cell, Count], target: Target | None) -> dict[Cell, str]:
    labels = {cell.actual for cell in counts}
    unlabelled = {label for label in labels if target and target.classify(label) == UNLABELLED}
    reasons = {}
    for cell in counts:
        faults = {
            NULL_TARGET: cell.actual is None,
            OTHER_LABEL: cell.actual in unlabelled,
            ZERO_WEIGHT: cell.weight == "zero",
            "null prediction": cell.predicted is None,
            "null score": cell.score is None,
        }
        if any(faults.values()):
            reasons[cell] = next(reason for reason, applies in faults.items() if applies)
    return reasons


def _group(counts: Mapping[Cell, Count], used: Mapping[Cell, Cell], reasons: Mapping[Cell, str]) -> Group:
    cells: dict[Cell, Count] = {}
    left_out: Counter[str] = Counter()
    for cell, count in counts.items():
        if cell in reasons:
            left_out[reasons[cell]] += count.rows
        else:
            cells[used[cell]] = cells.get(used[cell], Count()).plus(count)
    return Group(cells, RowCounts.of(sum(count.rows for count in cells.values()), left_out))


def _label_warnings(
    naming: Naming, actual: list[str], predicted: list[str], target: Target | None
) -> list[str]:
    occurring, warnings = set(map(naming, actual)), []
    if target and naming.event not in occurring:
        warnings.append(f"The rows used have the labels {listing(actual)}. {target.absent_event(actual)}")
    if unknown := sorted(set(map(naming, predicted)) - occurring, key=natural):
        warnings.append(f"Predicted, but never the target: {listing(unknown)}. Check the spelling.")
    return warnings
