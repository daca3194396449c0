"""A batch of scored rows in numpy, and what is summed over them. Runs on executors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from woe_spark.binning.kinds import EVENT, squared_weights
from woe_spark.binning.target import Labelled, Target
from woe_spark.binning.woe import ratio
from woe_spark.errors import DataError
from woe_spark.scans.arrays import Flags, Floats, Integers
from woe_spark.scans.batch import Batch, arrow_feature_type, is_float32, levels, numbers
from woe_spark.values.float32 import as_decimals


class ScoreColumn(NamedTuple):
    name: str
    higher_is_safer: bool

    @property
    def sign(self) -> int:
        """Turns a score into safety, and back."""
        return 1 if self.higher_is_safer else -1

    def safety(self, batch: Batch) -> Floats:
        scores = numbers(batch[self.name])
        if np.isinf(scores).any():
            raise DataError(f"Score {self.name!r} has an infinite value. Cap it or filter those rows out.")
        return self.sign * scores + 0.0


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


class OutcomeSums(NamedTuple):
    """One value for each band or grade. All but the counts of rows are weighted."""

    rows: Floats
    non_events: Floats
    events: Floats
    expected: Floats  # the sum of the probabilities
    non_event_amount: Floats
    event_amount: Floats
    expected_amount: Floats
    safety: Floats
    # The two sums of Spiegelhalter's test.
    brier_excess: Floats
    brier_variance: Floats
    event_rows: Floats
    # The sum of (outcome - probability) squared.
    squared_error: Floats
    # These have each weight squared.
    non_event_squares: Floats
    event_squares: Floats
    squared_error_squares: Floats

    @property
    def weight(self) -> Floats:
        return self.non_events + self.events

    @property
    def amount(self) -> Floats:
        return self.non_event_amount + self.event_amount

    @property
    def classes(self) -> Floats:
        return np.array([self.non_events, self.events])

    @property
    def squares(self) -> Floats:
        return np.array([self.non_event_squares, self.event_squares])

    def errors_at(self, pd: Floats) -> tuple[Floats, Floats]:
        """`squared_error` and `squared_error_squares`, were every row's probability `pd`."""
        errors = np.array([pd**2, (1 - pd) ** 2])
        return (self.classes * errors).sum(axis=0), (self.squares * errors).sum(axis=0)

    def pooling(self, pd: Floats) -> Floats:
        """What to multiply the rows of evidence by, in a test of unequal probabilities whose mean is `pd`.

        It is 1 without sampling weights. Heavy non-events of high probability add more noise than `pd` shows.
        """
        errors, squares = self.errors_at(pd)
        factor = ratio(squares, errors) * ratio(self.squared_error, self.squared_error_squares)
        return np.where(factor > 0, factor.round(12), 1)


@dataclass(frozen=True)
class ScoredRows:
    """The rows of a batch that are in use."""

    batch: Batch
    safety: Floats
    is_event: Flags
    weights: Floats
    probabilities: Floats
    amounts: Floats
    # The rows that each stands for, with trials or frequency weights.
    repeats: Floats | None

    @property
    def by_class(self) -> Floats:
        """Each row's weight as a non-event, and as an event."""
        return np.array([self.weights * ~self.is_event, self.weights * self.is_event])

    @property
    def squares(self) -> Floats:
        return squared_weights(self.weights, self.repeats)

    @property
    def squares_by_class(self) -> Floats:
        return np.array([~self.is_event, self.is_event]) * self.squares

    def sums(self, codes: Integers, size: int) -> Floats:
        """The fields of OutcomeSums for each code below `size`, as one array."""
        p, weights, (non_events, events) = self.probabilities, self.weights, self.by_class
        classes = (non_events, events, weights * p)
        tilt = weights * (1 - 2 * p)
        errors = (self.is_event - p) ** 2
        event_rows = self.is_event if self.repeats is None else self.is_event * self.repeats
        parts = (
            *(self.repeats, *classes, *(part * self.amounts for part in classes), weights * self.safety),
            *(tilt * (self.is_event - p), tilt * (1 - 2 * p) * p * (1 - p)),
            *(event_rows, weights * errors, *self.squares_by_class, self.squares * errors),
        )
        return np.array([np.bincount(codes, part, size) for part in parts], np.float64)


@dataclass(frozen=True)
class ScoredColumns:
    """The columns of a scored table. A row is in use if it has a class, a weight and a score."""

    target: Target
    score: ScoreColumn
    # Of the event; where higher is safer, of the non-event.
    probability: ScoreColumn | None = None
    amount: str | None = None
    # Rows with a null in one of these are not used either.
    required: tuple[str, ...] = ()
    # Multiplies the weight of each event, to undo an oversampling.
    event_weight: float = 1

    @property
    def names(self) -> list[str]:
        optional = (self.probability.name if self.probability else None, self.amount)
        given = [name for name in optional if name is not None]
        return [*self.target.columns, self.score.name, *given, *self.required]

    def read(self, batch: Batch) -> ScoredRows:
        return batch.shared(self, lambda: self._read(batch))

    def _read(self, batch: Batch) -> ScoredRows:
        outcomes, safety = Labelled.read(batch, self.target).outcomes, self.score.safety(batch)
        weights = np.ones(batch.size) if outcomes.weights is None else outcomes.weights
        if self.event_weight != 1:
            weights = np.where(outcomes.classes == EVENT, self.event_weight * weights, weights)
        used = outcomes.used & ~np.isnan(safety)
        for name in self.required:
            used &= _is_present(batch[name])
        batch = batch.only(used)
        amounts = np.ones(batch.size) if self.amount is None else _within(batch, self.amount, np.inf)
        probabilities = np.zeros(batch.size)
        if self.probability is not None:
            given = _within(batch, self.probability.name, 1)
            probabilities = 1 - given if self.probability.higher_is_safer else given
        is_event, repeats = outcomes.classes[used] == EVENT, outcomes.only(used).repeats
        return ScoredRows(batch, safety[used], is_event, weights[used], probabilities, amounts, repeats)


def _is_present(column: pa.Array) -> Flags:
    if arrow_feature_type(column.type) == "number":
        return ~np.isnan(numbers(column))
    codes, texts = levels(column)
    return texts.is_valid().to_numpy(zero_copy_only=False)[codes]


def _within(batch: Batch, name: str, most: float) -> Floats:
    values = numbers(batch[name])
    bad = values[~(np.isfinite(values) & (values >= 0) & (values <= most))]
    if len(bad):
        value = "a null or NaN" if np.isnan(bad[0]) else f"{bad[0]:g}"
        rule = "Probabilities must be from 0 to 1" if most == 1 else "Amounts must be finite and not negative"
        raise DataError(f"Column {name!r} holds {value}. {rule}: correct those rows or filter them out.")
    return values
