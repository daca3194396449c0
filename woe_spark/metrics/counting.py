"""The first scan of an evaluation, which counts rows by everything but the size of their score.

From those counts follow the classes, the rows that are left out, and each segment's confusion matrix.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.kinds.kind import UNLABELLED, squared_weights
from woe_spark.binning.target import (
    NULL_TARGET,
    OTHER_LABEL,
    ZERO_WEIGHT,
    RowCounts,
    Target,
    row_weights,
    target_labels,
)
from woe_spark.errors import DataError, NoRows, listing, suggestion
from woe_spark.findings import Finding, Severity
from woe_spark.scans.aggregation import Sum
from woe_spark.scans.batch import Batch, Floats, Integers, is_float32, levels, numbers
from woe_spark.scans.feature_types import natural
from woe_spark.scorecard.distribution import ScoreColumn
from woe_spark.values.columns import as_decimals

from .labels import Classes, Naming, not_classes, refuse_mismatch
from .wording import segment_name

MAX_CLASSES = 1_000
MAX_SEGMENTS = 2_000
MAX_ENTRIES = 2_000_000
TOO_MANY_ENTRIES = (
    f"Classes and segments make more than {MAX_ENTRIES:,} entries of confusion matrices. "
    "Use fewer or coarser columns in evaluate.by."
)
NULL_PREDICTION = "null prediction"
PREDICTED_CLASS = "_woe_spark_predicted_class"
# A prime, so that the sample does not fall in step with rows that repeat in a pattern.
_SAMPLE_EVERY = 101
# Enough sampled scores to place the most ranges that there can be.
_MAX_SAMPLE = 2**16

# A value of each column in `evaluate.by`.
Segment = tuple[str | None, ...]
# A code for each row, and the value of each code.
Coded = tuple[Integers, Sequence[Any]]


@dataclass(frozen=True)
class AsDecimals:
    """The step that reads float32 columns as the numbers that they show, so a cut-off of 0.1 approves 0.1."""

    columns: tuple[str, ...]

    @property
    def adds(self) -> dict[str, str]:
        return dict.fromkeys(self.columns, "number")

    def __call__(self, batch: Batch) -> Batch:
        narrow = (name for name in self.columns if is_float32(batch[name].type))
        return batch.with_columns({name: pa.array(as_decimals(numbers(batch[name]))) for name in narrow})


@dataclass(frozen=True)
class EventsAtMost:
    """The step that predicts the event up to a score, as a threshold does where higher is safer."""

    score: str
    threshold: float
    target: Target
    adds: ClassVar[Mapping[str, str]] = {PREDICTED_CLASS: "text"}

    @property
    def columns(self) -> list[str]:
        return [self.score]

    def __call__(self, batch: Batch) -> Batch:
        labels = pa.array([self.target.non_event[0], self.target.event[0]])
        is_flagged = numbers(batch[self.score]) <= self.threshold
        return batch.with_columns({PREDICTED_CLASS: labels.take(is_flagged.astype(np.int8))})


class Combination(NamedTuple):
    """What the rows that are counted together have in common."""

    actual: str | None
    # Without a column of predictions, this is the empty text.
    predicted: str | None
    # Whether the score is from 0 to 1, or None if it is null.
    is_probability: bool | None
    has_weight: bool
    segment: Segment


class Count(NamedTuple):
    rows: int
    weight: float
    # The sum of the squared weights.
    squares: float


@dataclass(frozen=True)
class EvaluatedRows:
    """A batch in numpy. Row i has the combination `combinations[codes[i]]`."""

    combinations: list[Combination]
    codes: Integers
    safety: Floats
    weights: Floats
    # The rows that each stands for, with trials or frequency weights.
    repeats: Floats | None

    @property
    def squares(self) -> Floats:
        return squared_weights(self.weights, self.repeats)


@dataclass(frozen=True)
class EvaluatedColumns:
    """The columns that an evaluation of classes reads."""

    target: Target
    prediction: str | None
    score: ScoreColumn | None
    by: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        named = (*self.target.columns, self.prediction, self.score.name if self.score else None, *self.by)
        return list(dict.fromkeys(name for name in named if name is not None))

    def read(self, batch: Batch) -> EvaluatedRows:
        return batch.shared(self, lambda: self._read(batch))

    def _read(self, batch: Batch) -> EvaluatedRows:
        actual, labels = target_labels(batch, self.target)
        weights, repeats = row_weights(batch, self.target)
        weights = np.ones(batch.size) if weights is None else weights
        safety = self.score.safety(batch) if self.score else np.zeros(batch.size)
        scores = self.score.sign * safety if self.score else safety
        no_prediction = np.zeros(batch.size, np.int64), [""]
        found, codes = combinations(
            (actual, labels.to_pylist()),
            no_prediction if self.prediction is None else coded(batch[self.prediction]),
            (np.where(np.isnan(scores), 2, (scores < 0) | (scores > 1)), [True, False, None]),
            ((weights == 0).astype(np.int64), [True, False]),
            *(coded(batch[name]) for name in self.by),
        )
        named = [Combination._make((*values[:4], values[4:])) for values in found]
        return EvaluatedRows(named, codes, safety, weights, repeats)

    def refuse_too_many(self, found: Iterable[Combination]) -> None:
        """Checks the limits. Tasks call this as they go, so a wrong column fails on its first batch."""
        actual, predicted, _, _, segments = ({*values} - {None} for values in zip(*found, strict=True))
        if len(predicted) > MAX_CLASSES:
            symptom = f"more than {MAX_CLASSES:,} distinct values, the limit on classes"
            raise not_classes(self.prediction, symptom)
        if len(actual) > MAX_CLASSES:
            raise DataError(
                f"Target {self.target.column!r} has more than {MAX_CLASSES:,} distinct values, the limit on "
                "classes. Name a column of class labels."
            )
        if len(segments) > MAX_SEGMENTS:
            raise DataError(
                f"evaluate.by = {list(self.by)} makes more than {MAX_SEGMENTS:,} segments. "
                "Use fewer or coarser columns, such as a month in place of a timestamp."
            )


def coded(column: pa.Array) -> Coded:
    codes, texts = levels(column)
    return codes, texts.to_pylist()


def combinations(*columns: Coded) -> tuple[list[tuple[Any, ...]], Integers]:
    """Returns the combinations of values that occur in some columns, and each row's position among them."""
    codes = np.zeros(len(columns[0][0]), np.int64)
    for own, values in columns:
        if own.any():
            # Renumbering after each column keeps the combined code from overflowing.
            codes = pc.dictionary_encode(codes * len(values) + own).indices.to_numpy().astype(np.int64)
    examples = np.zeros(codes.max(initial=-1) + 1, np.int64)
    examples[codes] = np.arange(len(codes))
    by_column = ([values[code] for code in own[examples].tolist()] for own, values in columns)
    return list(zip(*by_column, strict=True)), codes


@dataclass(frozen=True, eq=False)
class CombinationCounts:
    counts: dict[Combination, Count]
    # Rising safeties, each standing for `stride` sampled ones. They only share out the work of ranking.
    sample: Floats
    stride: int = 1

    def thinned(self, stride: int) -> Floats:
        return self.sample[:: stride // self.stride]


@dataclass(frozen=True)
class CombinationCounter(Sum[CombinationCounts]):
    evaluated: EvaluatedColumns

    @property
    def columns(self) -> list[str]:
        return self.evaluated.names

    def empty(self) -> CombinationCounts:
        return CombinationCounts({}, np.empty(0))

    def summarise(self, batch: Batch) -> CombinationCounts:
        rows = self.evaluated.read(batch)
        self.evaluated.refuse_too_many(rows.combinations)
        sizes = np.bincount(rows.codes, None if rows.repeats is None else np.maximum(rows.repeats, 1))
        weights = np.bincount(rows.codes, rows.weights)
        squares = np.bincount(rows.codes, rows.squares)
        counts = map(Count, sizes.astype(np.int64).tolist(), weights.tolist(), squares.tolist())
        # Ties travel as one entry, so a heavy one is sampled once and does not use up the ranges.
        picked = rows.safety[::_SAMPLE_EVERY]
        sample = np.unique(picked[~np.isnan(picked)])
        return CombinationCounts(dict(zip(rows.combinations, counts, strict=True)), sample)

    def add(self, first: CombinationCounts, second: CombinationCounts) -> CombinationCounts:
        counts = dict(first.counts)
        for combination, count in second.counts.items():
            _add_count(counts, combination, count)
        if len(counts) > MAX_ENTRIES:
            raise DataError(TOO_MANY_ENTRIES)
        if len(counts) > len(first.counts):
            self.evaluated.refuse_too_many(counts)
        stride = max(first.stride, second.stride)
        if len(first.sample) + len(second.sample) > _MAX_SAMPLE:
            stride *= 2
        sample = np.sort(np.append(first.thinned(stride), second.thinned(stride)))
        return CombinationCounts(counts, sample, stride)


def _add_count(counts: dict[Combination, Count], combination: Combination, count: Count) -> None:
    rows, weight, squares = counts.get(combination, (0, 0.0, 0.0))
    counts[combination] = Count(rows + count.rows, weight + count.weight, squares + count.squares)


@dataclass(frozen=True)
class SegmentCounts:
    """The counts of a segment, or of the whole table."""

    # The combinations in use, with the names of their classes in place of their labels.
    counts: dict[Combination, Count]
    rows: RowCounts

    def by_class(self, event: str | None) -> tuple[Count, Count]:
        """Returns the count of the non-events and that of the events."""
        sums = np.zeros((2, len(Count._fields)))
        for combination, count in self.counts.items():
            sums[int(combination.actual == event)] += count
        non_events, events = (Count(int(rows), weight, squares) for rows, weight, squares in sums.tolist())
        return non_events, events

    def matrices(self, classes: Classes) -> tuple[Floats, Floats]:
        """Returns the confusion matrix of the weights, and that of their squares."""
        position: dict[str | None, int] = {label: index for index, label in enumerate(classes.labels)}
        weights, squares = np.zeros((2, len(position), len(position)))
        for combination, count in self.counts.items():
            entry = position[combination.actual], position[combination.predicted]
            weights[entry] += count.weight
            squares[entry] += count.squares
        return weights, squares


@dataclass(frozen=True)
class TableCounts:
    """What the first scan tells."""

    naming: Naming
    # Each combination in use as it was scanned, and the same with its classes named.
    used: dict[Combination, Combination]
    overall: SegmentCounts
    # Those that have a row in use, in order. Without `by` there is one, whose key is empty.
    segments: dict[Segment, SegmentCounts]
    findings: list[Finding]

    @classmethod
    def of(cls, counts: Mapping[Combination, Count], columns: EvaluatedColumns) -> "TableCounts":
        if not counts:
            raise NoRows
        columns.refuse_too_many(counts)
        target = _two_class_target(counts, columns)
        reasons = _reasons_left_out(counts, target)
        in_use = [one for one in counts if one not in reasons]
        if not in_use:
            raise no_usable_row(_segment_counts(counts, {}, reasons).rows)

        actual = sorted({str(one.actual) for one in in_use})
        predicted = []
        if columns.prediction is not None:
            predicted = sorted({str(one.predicted) for one in in_use})
            declared = (*target.event, *target.non_event) if target else ()
            refuse_mismatch(columns.target.column, {*actual, *declared}, columns.prediction, predicted)
        naming = Naming.of([*actual, *predicted], target)
        name = cache(naming)
        used = {one: one._replace(actual=name(one.actual), predicted=name(one.predicted)) for one in in_use}

        by_segment: dict[Segment, dict[Combination, Count]] = defaultdict(dict)
        for combination, count in counts.items():
            by_segment[combination.segment][combination] = count
        every = {key: _segment_counts(by_segment[key], used, reasons) for key in in_order(by_segment)}
        segments = {key: one for key, one in every.items() if one.counts}
        findings = [
            *_label_findings(naming, actual, predicted, target),
            *empty_segment_findings(columns.by, [key for key in every if key not in segments]),
        ]
        return cls(naming, used, _segment_counts(counts, used, reasons), segments, findings)


def in_order(segments: Iterable[Segment]) -> list[Segment]:
    return sorted(segments, key=lambda segment: [natural(value) for value in segment])


def no_usable_row(rows: RowCounts) -> DataError:
    why = ", ".join(f"{count:,} for {reason}" for reason, count in rows.left_out.items())
    return DataError(f"No row can be evaluated; left out: {why}. Check the columns and the labels.")


def empty_segment_findings(by: Sequence[str], empty: Sequence[Segment]) -> list[Finding]:
    if not empty:
        return []
    names = [segment_name(dict(zip(by, segment, strict=True))) for segment in empty]
    text = f"These segments have no usable row, and no figures: {listing(names)}."
    return [Finding("empty_segments", Severity.NOTE, text)]


def _two_class_target(counts: Mapping[Combination, Count], columns: EvaluatedColumns) -> Target | None:
    """Returns the target with its event checked, or None when every label is a class of its own."""
    target = columns.target
    if columns.score is None and not target.event and not target.non_event:
        return None
    try:
        return target.resolve({one.actual for one in counts if one.actual is not None})
    except DataError as error:
        if columns.score is not None:
            raise
        raise DataError(f"{error} To evaluate every label as a class, name no event.") from None


def _reasons_left_out(counts: Mapping[Combination, Count], target: Target | None) -> dict[Combination, str]:
    labels = {one.actual for one in counts}
    unlabelled = {label for label in labels if target and target.classify(label) == UNLABELLED}
    reasons = {}
    for one in counts:
        faults = {
            NULL_TARGET: one.actual is None,
            OTHER_LABEL: one.actual in unlabelled,
            ZERO_WEIGHT: not one.has_weight,
            NULL_PREDICTION: one.predicted is None,
            "null score": one.is_probability is None,
        }
        if any(faults.values()):
            reasons[one] = next(reason for reason, applies in faults.items() if applies)
    return reasons


def _segment_counts(
    counts: Mapping[Combination, Count],
    used: Mapping[Combination, Combination],
    reasons: Mapping[Combination, str],
) -> SegmentCounts:
    named: dict[Combination, Count] = {}
    left_out: Counter[str] = Counter()
    for combination, count in counts.items():
        if combination in reasons:
            left_out[reasons[combination]] += count.rows
        else:
            _add_count(named, used[combination], count)
    return SegmentCounts(named, RowCounts.of(sum(count.rows for count in named.values()), left_out))


def _label_findings(
    naming: Naming, actual: list[str], predicted: list[str], target: Target | None
) -> list[Finding]:
    occurring = set(map(naming, actual))
    findings = []
    if target and naming.event not in occurring:
        text = f"The rows used have the labels {listing(actual)}, but not the event {listing(target.event)}."
        action = f"Correct target.event.{suggestion(target.event[0], actual)}"
        findings.append(Finding("event_absent", Severity.WARNING, text, action=action))
    if unknown := sorted(set(map(naming, predicted)) - occurring, key=natural):
        text = f"Predicted, but never the target: {listing(unknown)}."
        findings.append(
            Finding("unknown_predicted_class", Severity.WARNING, text, action="Check the spelling.")
        )
    return findings
