"""Sets the rejects of each sample apart by `rejects.filter`, and checks that the filter found them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np
import pyarrow as pa

from woe_spark.binning.kinds.kind import EVENTS, NON_EVENTS
from woe_spark.errors import DataError, listing
from woe_spark.scans.aggregation import Sum
from woe_spark.scans.batch import Batch, levels
from woe_spark.scans.feature_types import value_text
from woe_spark.scans.samples import SAMPLE
from woe_spark.values.expressions import Expression

if TYPE_CHECKING:
    from collections.abc import Collection

    from woe_spark.binning.counts import LabelCounts
    from woe_spark.scans.feature_types import FeatureType
    from woe_spark.settings import RejectSettings

_SETTING = "rejects.filter"
# Values that the filter names, each after its column.
Listed = frozenset[tuple[str, str | float]]


def rejects_of(sample: str) -> str:
    """Returns the name of the sample that holds another's rejects."""
    return f"{sample}_rejects"


@dataclass(frozen=True)
class UnmatchedValues(Sum[Listed]):
    """The values that a condition lists, and that no row has."""

    condition: Expression

    @property
    def columns(self) -> list[str]:
        return list(self.condition.columns)

    def empty(self) -> Listed:
        return self.condition.listed()

    def summarise(self, batch: Batch) -> Listed:
        return self.condition.unmatched(batch)

    def add(self, first: Listed, second: Listed) -> Listed:
        return first & second


@dataclass(frozen=True)
class RejectsApart:
    """The step that moves the rejects of each sample into one of their own."""

    condition: Expression
    # The sample of all the rows, where no split has given each its own.
    sample: str | None
    adds: ClassVar[Mapping[str, str]] = {SAMPLE: "text"}

    @property
    def columns(self) -> list[str]:
        return list(self.condition.columns) if self.sample else [*self.condition.columns, SAMPLE]

    @property
    def check(self) -> UnmatchedValues:
        """What a scan has to count for `RejectFilter.require_matches`."""
        return UnmatchedValues(self.condition)

    def __call__(self, batch: Batch) -> Batch:
        if self.sample:
            codes = np.zeros(batch.size, np.int64)
            names = [self.sample]
        else:
            codes, texts = levels(batch[SAMPLE])
            names = texts.to_pylist()[:-1]
        codes = np.where(self.condition.holds(batch), codes + len(names), codes)
        samples = pa.DictionaryArray.from_arrays(codes, [*names, *map(rejects_of, names)])
        return batch.with_columns({SAMPLE: samples})


class _TypedTable(Protocol):
    """What the filter needs to know of a table."""

    @property
    def numbers_with_words(self) -> Collection[str]: ...

    def feature_type(self, name: str, /) -> FeatureType | None: ...

    def require_labels(self, name: str, setting: str, /) -> None: ...


@dataclass(frozen=True)
class RejectFilter:
    """The SQL condition that matches the declined applicants. sqlglot is slow, so it is loaded late."""

    text: str

    @classmethod
    def of(cls, settings: RejectSettings | None) -> RejectFilter | None:
        return None if settings is None else cls(settings.filter)

    @property
    def columns(self) -> list[str]:
        from woe_spark.values.sql import names_in

        return names_in(self.text, _SETTING)

    def step(self, table: _TypedTable, sample: str | None) -> RejectsApart:
        """Returns the step for a table that is all one sample, or with None for one that a split divides."""
        from woe_spark.values.derive import feature_condition

        def type_of(name: str) -> FeatureType | None:
            return "text" if name in table.numbers_with_words else table.feature_type(name)

        for name in self.columns:
            table.require_labels(name, _SETTING)
        return RejectsApart(feature_condition(self.text, _SETTING, type_of), sample)

    def require_matches(self, by_sample: Iterable[Listed]) -> None:
        """Refuses a value that no row has, as a mistyped one would leave some rejects among the accepts."""
        unmatched = frozenset.intersection(*by_sample)
        if not unmatched:
            return
        column = min(name for name, _ in unmatched)
        values = sorted(str(value_text(value)) for name, value in unmatched if name == column)
        raise DataError(
            f"{_SETTING} = {self.text!r} names {listing(values)}, which no row has in {column!r}. "
            "Correct or remove it."
        )

    def require_outcomes(self, accepts: LabelCounts, rejects: LabelCounts) -> None:
        """Blames the filter, and not the target, for a class that only the rejects have."""
        for column, name in ((EVENTS, "event"), (NON_EVENTS, "non-event")):
            if rejects.tally[column] and not accepts.tally[column]:
                raise DataError(
                    f"{_SETTING} = {self.text!r} matches every training {name}. "
                    "It should match the applicants who were declined, and so have no outcome."
                )
