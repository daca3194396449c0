"""A condition on a row's columns, and the step that sets the rejects apart by it on either engine."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch, is_float32, levels, numbers
from woe_spark.scans.samples import SAMPLE
from woe_spark.values.columns import trimmed_levels
from woe_spark.values.description import Reading
from woe_spark.values.float32 import as_decimals

# SQL's third truth value lies between false and true, so AND is the minimum and OR the maximum.
_UNKNOWN = 0.5


@dataclass(frozen=True)
class ColumnTest:
    """`test` names a numpy function of the column and `values`, which are all texts or all numbers."""

    column: str
    test: Literal["isin", "less", "less_equal", "greater", "greater_equal", "isnull"]
    values: tuple[str, ...] | tuple[float, ...]
    as_text: bool

    @property
    def columns(self) -> list[str]:
        return [self.column]

    @property
    def tests(self) -> list["ColumnTest"]:
        return [self]

    def truth(self, batch: Batch) -> Floats:
        if self.as_text:
            codes, texts = trimmed_levels(batch[self.column], Reading(), self.column)
            missing = texts.is_null().to_numpy(zero_copy_only=False)[codes]
            holds = np.array([text in self.values for text in texts.to_pylist()])[codes]
        else:
            found = self._numbers(batch)
            missing = np.isnan(found)
            holds = missing if self.test == "isnull" else getattr(np, self.test)(found, self.values)
        return missing * 1.0 if self.test == "isnull" else np.where(missing, _UNKNOWN, holds)

    def unmatched(self, batch: Batch) -> set[Any]:
        """The values that none of these rows has."""
        if self.as_text:
            codes, texts = trimmed_levels(batch[self.column], Reading(), self.column)
            return set(self.values) - set(texts.take(np.unique(codes)).to_pylist())
        return set(np.setdiff1d(self.values, self._numbers(batch)).tolist())

    def _numbers(self, batch: Batch) -> Floats:
        found = numbers(batch[self.column])
        return as_decimals(found) if is_float32(batch[self.column].type) else found


@dataclass(frozen=True)
class Combination:
    operator: Literal["and", "or", "not"]
    parts: tuple["Condition", ...]

    @property
    def columns(self) -> list[str]:
        return [name for part in self.parts for name in part.columns]

    @property
    def tests(self) -> list[ColumnTest]:
        return [test for part in self.parts for test in part.tests]

    def truth(self, batch: Batch) -> Floats:
        truths = np.array([part.truth(batch) for part in self.parts])
        if self.operator == "not":
            return 1 - truths[0]
        return truths.min(axis=0) if self.operator == "and" else truths.max(axis=0)


Condition = ColumnTest | Combination


class Unmatched(frozenset[tuple[str, str | float]]):
    """The listed values that no row has, each after its column."""


@dataclass(frozen=True)
class UnmatchedValues(Aggregation[Unmatched, Unmatched]):
    condition: Condition

    @property
    def columns(self) -> list[str]:
        return self.condition.columns

    @property
    def _lists(self) -> list[ColumnTest]:
        return [test for test in self.condition.tests if test.test == "isin"]

    def empty(self) -> Unmatched:
        return Unmatched((test.column, value) for test in self._lists for value in test.values)

    def summarise(self, batch: Batch) -> Unmatched:
        return Unmatched((test.column, value) for test in self._lists for value in test.unmatched(batch))

    def add(self, first: Unmatched, second: Unmatched) -> Unmatched:
        return Unmatched(first & second)

    def finish(self, state: Unmatched) -> Unmatched:
        return state


def rejects_of(sample: str) -> str:
    return f"{sample}_rejects"


@dataclass(frozen=True)
class RejectsApart:
    """Moves the rejects of each sample into one of their own."""

    condition: Condition
    # The sample of all the rows, where no split has given each its own.
    sample: str | None
    adds: ClassVar[Mapping[str, str]] = {SAMPLE: "text"}

    @property
    def columns(self) -> list[str]:
        return [*self.condition.columns, *([] if self.sample else [SAMPLE])]

    def __call__(self, batch: Batch) -> Batch:
        if self.sample:
            codes, names = np.zeros(batch.size, np.int64), [self.sample]
        else:
            codes, texts = levels(batch[SAMPLE])
            names = texts.to_pylist()[:-1]
        codes = codes + len(names) * (self.condition.truth(batch) == 1)
        samples = pa.DictionaryArray.from_arrays(codes, [*names, *map(rejects_of, names)])
        return batch.with_columns({SAMPLE: samples})
