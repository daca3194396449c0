"""Cuts rows into periods, and tells whether the latest ones have had long enough to show their outcome."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.kinds.kind import EVENT, NON_EVENT
from woe_spark.binning.target import Labelled, Target
from woe_spark.errors import DataError
from woe_spark.findings import Finding, Severity
from woe_spark.scans.aggregation import Grouping, Sum, added
from woe_spark.scans.batch import Batch, Floats, arrow_feature_type, levels, numbers
from woe_spark.scans.evidence import effective_rows
from woe_spark.scans.feature_types import TIME_TYPES, natural, parse_number, time_text

if TYPE_CHECKING:
    from woe_spark.settings import MonitorSettings
    from woe_spark.values.reading import Reading

MAX_PERIODS = 1_000
PERIOD = "_woe_spark_period"
NO_PERIOD = "(missing)"
# Over a century of days.
MAX_VALUES = 40_000
# Where nobody chose a length, it is chosen to give about this many periods.
_FEWEST_PERIODS = 4
_MOST_PERIODS = 36
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# Values that sort by time. A month's name, as in 2024-Apr, does not.
_YEAR_FIRST = re.compile(r"\d{4}(?!.*[^\W\d]{3})|-?\d+(\.\d+)?\Z")
# Many runs of periods are tried for immaturity, so the evidence has to be strong, and the gap large too.
_LEAST_Z = 3.0
_RATE_RATIO = 0.75
_OPEN_GAP = 0.1

_Name = TypeVar("_Name", bound=str | None)
# By day or value: all rows, the rows used, non-events, events and the squared weights of those two.
# None when there are too many values.
SumsByValue = dict[str | None, Floats] | None


class Columns(Protocol):
    """What an engine's table knows of its columns without a scan."""

    @property
    def types(self) -> Mapping[str, str]: ...

    def feature_type(self, column: str) -> str | None: ...

    def period_length(self, column: str) -> str | None: ...

    def reading(self, column: str) -> Reading: ...


@dataclass(frozen=True)
class Periods:
    """How a column divides the rows into periods. As a step, it adds each row's period."""

    column: str
    # The length of a date's periods. Without it, each value of the column is a period.
    every: str | None
    # For times that have a zone: the one to cut them in.
    zone: str | None = None
    # The column's own order of its values, where it has one.
    order: Sequence[str] = ()
    adds: ClassVar[Mapping[str, str]] = {PERIOD: "text"}

    @classmethod
    def of(cls, table: Columns, column: str, settings: MonitorSettings, every: str | None = None) -> Periods:
        """`every` is the length to use where neither the settings nor the column give one."""
        reading = table.reading(column)
        every = settings.every or table.period_length(column) or every
        return cls(column, every, settings.time_zone if reading.zoned else None, reading.order)

    @classmethod
    def to_monitor(cls, table: Columns, column: str, settings: MonitorSettings) -> Periods:
        """Dates go by month unless the settings say otherwise, and any other column by its values."""
        column_type = table.feature_type(column)
        if column_type in TIME_TYPES:
            return cls.of(table, column, settings, "month")
        if column_type and not (settings.every or settings.time_zone):
            return cls(column, None, order=table.reading(column).order)
        remedy = "Convert it to a date or, for a file, set input.types."
        if column_type:
            remedy += " Without monitor.every and monitor.time_zone, each value is a period."
        raise DataError(f"monitor.period {column!r} is {table.types[column]}. {remedy}")

    @property
    def columns(self) -> list[str]:
        return [self.column]

    @property
    def grouping(self) -> Grouping:
        too_many = f"{self.column!r} gives more than {MAX_PERIODS:,} periods."
        return Grouping(PERIOD, MAX_PERIODS, f"{too_many} Use a date with a coarser monitor.every.")

    def __call__(self, batch: Batch) -> Batch:
        if self.every is None:
            codes, names = levels(batch[self.column])
        else:
            days, codes = np.unique(self.days(batch), return_inverse=True)
            names = pa.array([period_of(day, self.every) for day in days.tolist()], pa.string())
        distinct = names.fill_null(NO_PERIOD).dictionary_encode()
        occurs = np.bincount(codes, minlength=len(names)) > 0
        self.grouping.check(len(np.unique(distinct.indices.to_numpy()[occurs])))
        return batch.with_columns({PERIOD: distinct.take(codes)})

    def days(self, batch: Batch) -> Floats:
        """Return each row's calendar day, in days since 1970."""
        column = batch[self.column]
        if self.zone is not None:
            instants = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            column = pc.local_timestamp(instants.cast(pa.timestamp("us", self.zone), safe=False))
        return np.floor(numbers(column))

    def in_order(self, names: Iterable[_Name]) -> list[_Name]:
        """Sort periods by the column's own order where it has one, with rows that lack a period last."""
        places: dict[str | None, int] = {name: place for place, name in enumerate(self.order)}
        return sorted(names, key=lambda one: (one == NO_PERIOD, places.get(one, len(places)), natural(one)))


def period_of(day: float, every: str) -> str | None:
    """Name the period of a day. A week goes by its Monday, so that every kind of period sorts as text."""
    if math.isnan(day):
        return None
    date = time_text(day - (day + 3) % 7 if every == "week" else day)
    if every == "quarter":
        return f"{date[:-6]}-Q{(int(date[-5:-3]) + 2) // 3}"
    return {"year": date[:-6], "month": date[:-3]}.get(every, date)


@dataclass(frozen=True)
class PeriodRow:
    """The rows and the outcomes of one period."""

    period: str
    rows: int
    used: int
    # Sums of weights.
    non_events: float
    events: float
    event_rate: float | None
    # The unweighted rows that would measure the event rate as precisely.
    effective_rows: float


@dataclass(frozen=True)
class OverTime:
    """The event rate of a run's input by period."""

    column: str
    # None where each value of the column is a period.
    every: str | None
    table: tuple[PeriodRow, ...]
    # Why there is no table.
    reason: str | None = None


@dataclass(frozen=True)
class PeriodCounter(Sum[SumsByValue]):
    """Counts outcomes by day, since a fitting length of period is known only after the scan."""

    target: Target
    periods: Periods

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, self.periods.column]

    def empty(self) -> SumsByValue:
        return {}

    def summarise(self, batch: Batch) -> SumsByValue:
        column = self._days_or_values(batch)
        if len(column.unique()) > MAX_VALUES:
            return None
        outcomes = Labelled.read(batch, self.target).outcomes
        repeats = np.ones(batch.size) if outcomes.repeats is None else np.maximum(outcomes.repeats, 1)
        terms = [repeats, repeats * outcomes.used]
        for weights in (outcomes.weights, outcomes.squared_weights):
            for one in (NON_EVENT, EVENT):
                terms.append(np.where(outcomes.classes == one, 1 if weights is None else weights, 0))
        codes, texts = levels(column)
        sums = np.column_stack([np.bincount(codes, term, len(texts)) for term in terms])
        return _by_name((text, row) for text, row in zip(texts.to_pylist(), sums, strict=True) if row[0])

    def add(self, first: SumsByValue, second: SumsByValue) -> SumsByValue:
        if first is None or second is None:
            return None
        both = added(first, second)
        return both if len(both) <= MAX_VALUES else None

    def _days_or_values(self, batch: Batch) -> pa.Array:
        column = batch[self.periods.column]
        if arrow_feature_type(column.type) in TIME_TYPES:
            return pa.array(self.periods.days(batch), from_pandas=True).cast(pa.int32()).cast(pa.date32())
        if arrow_feature_type(column.type) == "text":
            return pc.replace_substring_regex(column.cast(pa.string()), f"^({_DAY.pattern})[ T].*", r"\1")
        return column

    def over_time(self, counts: SumsByValue) -> OverTime:
        """Gather the days into periods."""
        column = self.periods.column
        values = [value for value in counts or () if value is not None]
        if not self.periods.order and not all(map(_YEAR_FIRST.match, values)):
            reason = "its values are not dates or numbers. Convert it or, for a file, set input.types"
            return OverTime(column, None, (), reason)

        parsed = {value: parse_number(value, "date") for value in values if _DAY.fullmatch(value)}
        days = {value: day for value, day in parsed.items() if day is not None}
        every = None
        if counts and values and len(days) == len(values):
            every = self.periods.every or _fitting_length(list(days.values()))
            counts = _by_name((value and period_of(days[value], every), row) for value, row in counts.items())
        if counts is None or len(counts) > MAX_PERIODS:
            return OverTime(column, every, (), f"it gives more than {MAX_PERIODS:,} periods")

        names = self.periods.in_order(counts)
        sums = np.reshape([counts[name] for name in names], (-1, 6)).T
        overall_rate = sums[3].sum() / (sums[2:4].sum() or 1)
        evidence = effective_rows(sums[2:4], sums[4:], overall_rate).round(6)
        table = []
        for name, worth in zip(names, evidence.tolist(), strict=True):
            rows, used, non_events, events = counts[name][:4].tolist()
            rate = events / (non_events + events) if used else None
            table.append(PeriodRow(name or NO_PERIOD, int(rows), int(used), non_events, events, rate, worth))
        return OverTime(column, every, tuple(table))


def _by_name(rows: Iterable[tuple[str | None, Floats]]) -> dict[str | None, Floats]:
    sums: dict[str | None, Floats] = {}
    for name, row in rows:
        sums[name] = sums.get(name, 0) + row
    return sums


def _fitting_length(days: Sequence[float]) -> str:
    """Choose months, unless that makes very few or very many periods."""
    sizes = {every: len({period_of(day, every) for day in days}) for every in ("week", "month", "quarter")}
    if sizes["month"] < _FEWEST_PERIODS <= sizes["week"]:
        return "week"
    return next((every for every in ("month", "quarter") if sizes[every] <= _MOST_PERIODS), "year")


def maturity_findings(over_time: OverTime) -> Iterator[Finding]:
    """Warn where the latest periods have clearly fewer events, or clearly fewer outcomes, than the rest."""
    table = [row for row in over_time.table if row.period != NO_PERIOD]
    action = "If they have not had time to show the event, leave them out with input.filter."

    weights = [row.non_events + row.events for row in table]
    fall = _latest_fall([row.events for row in table], weights, [row.effective_rows for row in table])
    if fall and fall.after < _RATE_RATIO * fall.before:
        text = (
            f"From {table[fall.start].period} the event rate is {fall.after:.2%}, against {fall.before:.2%} "
            "before. Recent rows look immature."
        )
        yield Finding("immature_events", Severity.WARNING, text, action=action)

    sizes = [row.rows for row in table]
    fall = _latest_fall([row.used for row in table], sizes, sizes)
    if fall and fall.after < fall.before - _OPEN_GAP:
        text = (
            f"From {table[fall.start].period}, {1 - fall.after:.0%} of the rows have no usable outcome, "
            f"against {1 - fall.before:.0%} before. Recent rows look immature, and those that did end may be "
            "untypical."
        )
        yield Finding("immature_outcomes", Severity.WARNING, text, action=action)


class _Fall(NamedTuple):
    """A rate before the period at position `start`, and from that period on."""

    start: int
    before: float
    after: float


def _latest_fall(hits: Sequence[float], sizes: Sequence[float], rows: Sequence[float]) -> _Fall | None:
    """Find the latest periods whose rate is most clearly lower than that of the earlier ones.

    Each period's rate, its hits over its size, is as precise as one from that many `rows`.
    """
    if not 0 < sum(hits) < sum(sizes):
        return None
    rate = sum(hits) / sum(sizes)
    variances = [rate * (1 - rate) * size**2 / (own or 1) for size, own in zip(sizes, rows, strict=True)]
    best_z = _LEAST_Z
    clearest = None
    for start in range(max(len(sizes) // 2, 1), len(sizes)):
        early = sum(sizes[:start])
        late = sum(sizes[start:])
        if not (early and late):
            continue
        fall = _Fall(start, sum(hits[:start]) / early, sum(hits[start:]) / late)
        error = math.sqrt(sum(variances[:start]) / early**2 + sum(variances[start:]) / late**2)
        z = (fall.before - fall.after) / error
        if z > best_z:
            best_z = z
            clearest = fall
    return clearest
