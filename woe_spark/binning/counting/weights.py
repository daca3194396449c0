"""Rows that weigh more or less than one, or that stand for several: by frequency, or as trials."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from woe_spark.binning.target import Target
from woe_spark.errors import DataError
from woe_spark.scans.arrays import Flags, Floats, Integers
from woe_spark.scans.arrow_columns import levels, numbers
from woe_spark.scans.batch import Batch

# So that sums with squared weights cannot overflow.
MAX_WEIGHT = 1e50


@dataclass(frozen=True)
class ByClass:
    """The step that makes two rows of one that counts both events and non-events among its trials."""

    events: str
    trials: str
    adds: ClassVar[Mapping[str, str]] = {}

    @property
    def columns(self) -> list[str]:
        return [self.events, self.trials]

    def __call__(self, batch: Batch) -> Batch:
        events, trials = numbers(batch[self.events]), _counts(batch, self.trials, "Trials")
        if (wrong := (events < 0) | (events > trials) | (events > np.floor(events))).any():
            raise DataError(
                f"Target {self.events!r} holds {events[wrong][0]:g} where {self.trials!r} is "
                f"{trials[wrong][0]:g}. With trials, it must be a whole number from 0 to the trials."
            )
        is_mixed = (events > 0) & (events < trials)
        mixed = np.flatnonzero(is_mixed)
        pure = {
            self.events: np.append(events, np.zeros(len(mixed))),
            self.trials: np.append(np.where(is_mixed, events, trials), (trials - events)[mixed]),
        }
        rows = batch.take(np.append(np.arange(batch.size), mixed))
        return rows.with_columns({name: pa.array(values) for name, values in pure.items()})


def target_labels(batch: Batch, target: Target) -> tuple[Integers, pa.Array]:
    """As `levels` gives them. A row of trials is a 1 when it counts events, and otherwise a 0."""
    if target.trials is None:
        return levels(batch[target.column])
    events = numbers(batch[target.column])
    assert not ((events > 0) & (events != numbers(batch[target.trials]))).any(), "Table.by_class comes first"
    return np.where(np.isnan(events), 2, events > 0), pa.array(["0", "1", None], pa.string())


def row_weights(batch: Batch, target: Target) -> tuple[Floats | None, Floats | None]:
    """Each row's whole weight, and the rows that it stands for. None is 1 throughout."""
    repeats = None if target.trials is None else numbers(batch[target.trials])
    if target.weight is None:
        return repeats, repeats
    is_frequency = target.weight_kind == "frequency"
    if is_frequency:
        weights = _counts(batch, target.weight, "Frequency weight")
    else:
        weights = checked_weights(numbers(batch[target.weight]), target.weight)
    weights = weights if repeats is None else weights * repeats
    return weights, weights if is_frequency else repeats


def is_sampled(target: Target) -> bool:
    return target.weight is not None and target.weight_kind == "sampling"


def squared_weights(weights: Floats, repeats: Floats | None) -> Floats:
    """For each row, the sum of the squared weights of the rows that it stands for."""
    return weights * (weights if repeats is None else weights / np.maximum(repeats, 1))


def count_rows(chosen: Flags, repeats: Floats | None) -> int:
    """A row that stands for none counts once, so that it is not left out unreported."""
    return int(chosen.sum() if repeats is None else np.maximum(repeats[chosen], 1).sum())


def checked_weights(weights: Floats, column: str) -> Floats:
    if len(bad := weights[~(np.isfinite(weights) & (weights >= 0))]):
        raise DataError(
            f"Weight column {column!r} holds {_named(bad[0])}. Weights must be finite and not negative: "
            "correct those rows or filter them out."
        )
    if len(huge := weights[weights > MAX_WEIGHT]):
        raise DataError(
            f"Weight column {column!r} holds {huge[0]:g}, beyond the limit of {MAX_WEIGHT:g}. "
            "Divide all weights by a constant."
        )
    return weights


def _counts(batch: Batch, column: str, role: str) -> Floats:
    counts = numbers(batch[column])
    if len(bad := counts[~(np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts)))]):
        raise DataError(
            f"{role} column {column!r} holds {_named(bad[0])}. It counts rows, so it must hold whole "
            "numbers from 0 up: correct those rows or filter them out."
        )
    return counts


def _named(number: float) -> str:
    return "a null or NaN" if np.isnan(number) else f"{number:g}"
