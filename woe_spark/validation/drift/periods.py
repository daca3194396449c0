"""Cuts dates into the periods that are compared one by one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch, levels, numbers
from woe_spark.scans.feature_types import natural, time_text
from woe_spark.scans.scan import Grouping

MAX_PERIODS = 1_000
PERIOD, NO_PERIOD = "_woe_spark_period", "(missing)"
_Name = TypeVar("_Name", bound=str | None)


@dataclass(frozen=True)
class Periods:
    """The step that adds each row's period. Without `every`, each value of the column is a period."""

    column: str
    every: str | None
    # For times that have a zone: the one to cut them in.
    zone: str | None = None
    adds: ClassVar[Mapping[str, str]] = {PERIOD: "text"}

    @property
    def columns(self) -> list[str]:
        return [self.column]

    @property
    def grouping(self) -> Grouping:
        remedy = "Use a date with a coarser monitor.every."
        return Grouping(
            PERIOD, MAX_PERIODS, f"{self.column!r} gives more than {MAX_PERIODS:,} periods. {remedy}"
        )

    def __call__(self, batch: Batch) -> Batch:
        if self.every is None:
            codes, names = levels(batch[self.column])
        else:
            days, codes = np.unique(days_in(batch[self.column], self.zone), return_inverse=True)
            names = pa.array([period_of(day, self.every) for day in days.tolist()], pa.string())
        distinct = names.fill_null(NO_PERIOD).dictionary_encode()
        self.grouping.check(
            len(np.unique(distinct.indices.to_numpy()[np.bincount(codes, minlength=len(names)) > 0]))
        )
        return batch.with_columns({PERIOD: distinct.take(codes)})


def days_in(column: pa.Array, zone: str | None) -> Floats:
    """Each row's calendar day, in days since 1970. With a zone, the column holds instants."""
    if zone is not None:
        instants = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        column = pc.local_timestamp(instants.cast(pa.timestamp("us", zone), safe=False))
    return np.floor(numbers(column))


def in_order(periods: Iterable[_Name], order: Sequence[str]) -> list[_Name]:
    """By the column's own `order` where it has one, and with the rows that lack a period last."""
    places: dict[str | None, int] = {name: place for place, name in enumerate(order)}
    return sorted(periods, key=lambda one: (one == NO_PERIOD, places.get(one, len(places)), natural(one)))


def period_of(day: float, every: str) -> str | None:
    """A week goes by its Monday, so that every kind of period sorts as text."""
    if day != day:
        return None
    date = time_text(day - (day + 3) % 7 if every == "week" else day)
    if every == "quarter":
        return f"{date[:-6]}-Q{(int(date[-5:-3]) + 2) // 3}"
    return {"year": date[:-6], "month": date[:-3]}.get(every, date)
