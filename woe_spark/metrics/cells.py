"""The first scan: counts rows by everything but the size of their score. Runs on executors."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.kinds import squared_weights
from woe_spark.binning.target import Target, row_weights, target_labels
from woe_spark.constants import WeightKind
from woe_spark.errors import DataError
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.arrays import Floats, Integers
from woe_spark.scans.batch import Batch, levels, numbers

MAX_CLASSES = 1_000
MAX_SEGMENTS = 2_000
MAX_CELLS = 2_000_000
TOO_MANY_CELLS = (
    f"Classes and segments make more than {MAX_CELLS:,} cells of confusion matrices. "
    "Use fewer or coarser columns in evaluate.by."
)
# A prime, so that the sample does not fall in step with rows that repeat in a pattern.
_SAMPLE_EVERY = 101
# Enough sampled scores to place the most ranges that there can be.
_MAX_SAMPLE = 2**16

Segment = tuple[str | None, ...]


class Cell(NamedTuple):
    """What the rows that are counted together have in common."""

    actual: str | None
    predicted: str | None  # "" when there is no prediction column
    score: str | None  # "probability" from 0 to 1, else "other"; None for a null
    weight: str | None  # "zero" or "positive"
    segment: Segment


class Count(NamedTuple):
    rows: int = 0
    weight: float = 0.0
    # The sum of the squared weights.
    squares: float = 0.0

    def plus(self, other: "Count") -> "Count":
        return Count(self.rows + other.rows, self.weight + other.weight, self.squares + other.squares)


@dataclass(frozen=True)
class CellRows:
    """A batch in numpy. Row i lies in `cells[codes[i]]`."""

    cells: list[Cell]
    codes: Integers
    scores: Floats
    weights: Floats
    # The rows that each stands for, with trials or frequency weights.
    repeats: Floats | None = None

    @property
    def squares(self) -> Floats:
        return squared_weights(self.weights, self.repeats)


@dataclass(frozen=True)
class Columns:
    """The columns that an evaluation reads."""

    target: str
    prediction: str | None
    score: str | None
    weight: str | None
    by: tuple[str, ...]
    weight_kind: WeightKind = "sampling"
    trials: str | None = None

    @property
    def names(self) -> list[str]:
        named = (self.target, self.prediction, self.score, self.weight, self.trials, *self.by)
        return list(dict.fromkeys(name for name in named if name is not None))

    @property
    def is_sampled(self) -> bool:
        return self.weight is not None and self.weight_kind == "sampling"

    def segment(self, values: Segment) -> dict[str, str | None]:
        return dict(zip(self.by, values, strict=True))

    def read(self, batch: Batch) -> CellRows:
        return batch.shared(self, lambda: self._read(batch))

    def _read(self, batch: Batch) -> CellRows:
        size = batch.size
        scores = np.zeros(size) if self.score is None else numbers(batch[self.score])
        target = Target(self.target, weight=self.weight, weight_kind=self.weight_kind, trials=self.trials)
        (actual, labels), (weights, repeats) = target_labels(batch, target), row_weights(batch, target)
        weights = np.ones(size) if weights is None else weights
        if np.isinf(scores).any():
            raise DataError(f"Score {self.score!r} has an infinite value. Cap it or filter those rows out.")
        score_kinds = np.where(np.isnan(scores), 2, (scores < 0) | (scores > 1))
        cells, codes = _combinations(
            (actual, labels.to_pylist()),
            (np.zeros(size, np.int64), [""]) if self.prediction is None else _levels(batch[self.prediction]),
            (score_kinds, ["probability", "other", None]),
            ((weights > 0).astype(np.int64), ["zero", "positive"]),
            *(_levels(batch[name]) for name in self.by),
        )
        return CellRows(cells, codes, scores, weights, repeats)

    def refuse_too_many(self, cells: Iterable[Cell]) -> None:
        """Tasks call this as they go, so a wrong column fails on its first batch."""
        actual, predicted, _, _, segments = ({*values} - {None} for values in zip(*cells, strict=True))
        if len(predicted) > MAX_CLASSES:
            raise self.not_classes(f"more than {MAX_CLASSES:,} distinct values, the limit on classes")
        if len(actual) > MAX_CLASSES:
            raise DataError(
                f"Target {self.target!r} has more than {MAX_CLASSES:,} distinct values, the limit on "
                "classes. Name a column of class labels."
            )
        if len(segments) > MAX_SEGMENTS:
            raise DataError(
                f"evaluate.by = {list(self.by)} makes more than {MAX_SEGMENTS:,} segments. "
                "Use fewer or coarser columns, such as a month in place of a timestamp."
            )

    def not_classes(self, symptom: str) -> DataError:
        return DataError(
            f"Prediction {self.prediction!r} has {symptom}. "
            "If it is a score or a probability, pass it as --score (score= in Python)."
        )


@dataclass(frozen=True, eq=False)
class CellCounts:
    counts: dict[Cell, Count]
    # Rising scores, each standing for `stride` sampled ones. They only share out the work of ranking.
    sample: Floats
    stride: int = 1

    def thinned(self, stride: int) -> Floats:
        return self.sample[:: stride // self.stride]


@dataclass(frozen=True)
class CellCounter(Aggregation[CellCounts, CellCounts]):
    roles: Columns

    @property
    def columns(self) -> list[str]:
        return self.roles.names

    def empty(self) -> CellCounts:
        return CellCounts({}, np.empty(0))

    def summarise(self, batch: Batch) -> CellCounts:
        rows = self.roles.read(batch)
        self.roles.refuse_too_many(rows.cells)
        sizes = np.bincount(rows.codes, None if rows.repeats is None else np.maximum(rows.repeats, 1))
        sums = (np.bincount(rows.codes, values).tolist() for values in (rows.weights, rows.squares))
        counts = map(Count, sizes.astype(np.int64).tolist(), *sums)
        # Ties travel as one entry, so a heavy one is sampled once and does not use up the ranges.
        picked = rows.scores[::_SAMPLE_EVERY]
        return CellCounts(dict(zip(rows.cells, counts, strict=True)), np.unique(picked[~np.isnan(picked)]))

    def add(self, first: CellCounts, second: CellCounts) -> CellCounts:
        counts = dict(first.counts)
        for cell, count in second.counts.items():
            counts[cell] = counts.get(cell, Count()).plus(count)
        if len(counts) > MAX_CELLS:
            raise DataError(TOO_MANY_CELLS)
        if len(counts) > len(first.counts):
            self.roles.refuse_too_many(counts)
        stride = max(first.stride, second.stride) * (
            1 + (len(first.sample) + len(second.sample) > _MAX_SAMPLE)
        )
        return CellCounts(counts, np.sort(np.append(first.thinned(stride), second.thinned(stride))), stride)

    def finish(self, state: CellCounts) -> CellCounts:
        return state


_Coded = tuple[Integers, list[str | None]]


def _levels(column: pa.Array) -> _Coded:
    codes, texts = levels(column)
    return codes, texts.to_pylist()


def _combinations(*parts: _Coded) -> tuple[list[Cell], Integers]:
    """The cells that occur among coded columns, and each row's cell."""
    codes = np.zeros(len(parts[0][0]), np.int64)
    for part, texts in parts:
        if part.any():
            # Renumbering after each column keeps the combined code from overflowing.
            codes = pc.dictionary_encode(codes * len(texts) + part).indices.to_numpy().astype(np.int64)
    examples = np.zeros(codes.max(initial=-1) + 1, np.int64)
    examples[codes] = np.arange(len(codes))
    values = zip(*([texts[code] for code in part[examples].tolist()] for part, texts in parts), strict=True)
    return [Cell._make((*row[:4], row[4:])) for row in values], codes
