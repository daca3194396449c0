"""The event rate over time, and whether the latest rows have had long enough to show their outcome."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.kinds import EVENT, NON_EVENT
from woe_spark.binning.target import Labelled, Target
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch, arrow_feature_type, levels
from woe_spark.scans.evidence import effective_rows
from woe_spark.scans.feature_types import TIME_TYPES, parse_number
from woe_spark.validation.drift.periods import MAX_PERIODS, NO_PERIOD, days_in, in_order, period_of

# Over a century of days.
MAX_VALUES = 40_000
_FEWEST, _MOST = 4, 36
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# Values that sort by time. A month's name, as in 2024-Apr, does not.
_YEAR_FIRST = re.compile(r"\d{4}(?!.*[^\W\d]{3})|-?\d+(\.\d+)?\Z")
# Many runs of periods are tried, so the evidence has to be strong, and the gap large too.
_Z, _RATE_RATIO, _OPEN_GAP = 3.0, 0.75, 0.1
# By day or value: all rows, the rows used, non-events, events and the squared weights of those two.
# None when there are too many.
ByValue = dict[str | None, Floats] | None


@dataclass(frozen=True)
class PeriodRow:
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
    column: str
    # None where each value of the column is a period.
    every: str | None
    table: tuple[PeriodRow, ...]
    # Why there is no table.
    reason: str | None = None


@dataclass(frozen=True)
class PeriodCounter(Aggregation[ByValue, ByValue]):
    target: Target
    column: str
    # For times that have a zone: the one to cut them in.
    zone: str | None = None

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, self.column]

    def empty(self) -> ByValue:
        return {}

    def summarise(self, batch: Batch) -> ByValue:
        column, outcomes = batch[self.column], Labelled.read(batch, self.target).outcomes
        if arrow_feature_type(column.type) in TIME_TYPES:
            column = pa.array(days_in(column, self.zone), from_pandas=True).cast(pa.int32()).cast(pa.date32())
        elif arrow_feature_type(column.type) == "text":
            column = pc.replace_substring_regex(column.cast(pa.string()), f"^({_DAY.pattern})[ T].*", r"\1")
        if len(column.unique()) > MAX_VALUES:
            return None
        codes, texts = levels(column)
        repeats = np.ones(batch.size) if outcomes.repeats is None else np.maximum(outcomes.repeats, 1)
        sums = [np.bincount(codes, rows, len(texts)) for rows in (repeats, repeats * outcomes.used)]
        for weights in (outcomes.weights, outcomes.squared_weights):
            of_classes = (
                np.where(outcomes.classes == one, 1 if weights is None else weights, 0)
                for one in (NON_EVENT, EVENT)
            )
            sums += [np.bincount(codes, own, len(texts)) for own in of_classes]
        table = np.column_stack(sums)
        return _added(pair for pair in zip(texts.to_pylist(), table, strict=True) if pair[1][0])

    def add(self, first: ByValue, second: ByValue) -> ByValue:
        both = None if first is None or second is None else _added([*first.items(), *second.items()])
        return None if both is None or len(both) > MAX_VALUES else both

    def finish(self, state: ByValue) -> ByValue:
        return state


def _added(pairs: Iterable[tuple[str | None, Floats]]) -> dict[str | None, Floats]:
    sums: dict[str | None, Floats] = {}
    for key, more in pairs:
        sums[key] = sums[key] + more if key in sums else more
    return sums


def over_time(column: str, counts: ByValue, every: str | None, order: Sequence[str] = ()) -> OverTime:
    """Dates go by month unless `every` is given, or that makes very few or very many periods."""
    values = [value for value in counts or () if value is not None]
    if not order and not all(map(_YEAR_FIRST.match, values)):
        reason = "its values are not dates or numbers. Convert it or, for a file, set input.types"
        return OverTime(column, None, (), reason)
    days = {value: parse_number(value, "date") for value in values if _DAY.fullmatch(value)}
    dated = {value: day for value, day in days.items() if day is not None}
    if counts and values and len(dated) == len(values):
        every = every or _length(list(dated.values()))
        counts = _added((value and period_of(dated[value], every), sums) for value, sums in counts.items())
    else:
        every = None
    if counts is None or len(counts) > MAX_PERIODS:
        return OverTime(column, every, (), f"it gives more than {MAX_PERIODS:,} periods")
    periods = in_order(counts, order)
    sums = np.reshape([counts[period] for period in periods], (-1, 6)).T
    evidence = effective_rows(sums[2:4], sums[4:], sums[3].sum() / (sums[2:4].sum() or 1)).round(6)
    table = []
    for period, worth in zip(periods, evidence.tolist(), strict=True):
        rows, used, non_events, events = counts[period][:4].tolist()
        rate = events / (non_events + events) if used else None
        table.append(PeriodRow(period or NO_PERIOD, int(rows), int(used), non_events, events, rate, worth))
    return OverTime(column, every, tuple(table))


def _length(days: Sequence[float]) -> str:
    sizes = {every: len({period_of(day, every) for day in days}) for every in ("week", "month", "quarter")}
    if sizes["month"] < _FEWEST <= sizes["week"]:
        return "week"
    return next((every for every in ("month", "quarter") if sizes[every] <= _MOST), "year")


def maturity_warnings(found: OverTime) -> Iterator[str]:
    table = [row for row in found.table if row.period != NO_PERIOD]
    weights = [row.non_events + row.events for row in table]
    fall = _latest_fall([row.events for row in table], weights, [row.effective_rows for row in table])
    if fall and fall[2] < _RATE_RATIO * fall[1]:
        start, before, after = fall
        yield (
            f"From {table[start].period} the event rate is {after:.2%}, against {before:.2%} before. Recent "
            "rows look immature. If they have not had time to show the event, leave them out."
        )
    sizes = [row.rows for row in table]
    fall = _latest_fall([row.used for row in table], sizes, sizes)
    if fall and fall[2] < fall[1] - _OPEN_GAP:
        start, before, after = fall
        yield (
            f"From {table[start].period}, {1 - after:.0%} of the rows have no usable outcome, against "
            f"{1 - before:.0%} before. Recent rows look immature, and those that did end may be untypical."
        )


def _latest_fall(
    hits: Sequence[float], sizes: Sequence[float], rows: Sequence[float]
) -> tuple[int, float, float] | None:
    """The start of the latest periods whose rate is most clearly lower, and the rate before and from it.

    Each period's rate, its hits over its size, is as precise as one from that many `rows`.
    """
    if not 0 < sum(hits) < sum(sizes):
        return None
    rate = sum(hits) / sum(sizes)
    variances = [rate * (1 - rate) * size**2 / (own or 1) for size, own in zip(sizes, rows, strict=True)]
    best = _Z
    found = None
    for start in range(max(len(sizes) // 2, 1), len(sizes)):
        early = sum(sizes[:start])
        late = sum(sizes[start:])
        if early and late:
            before = sum(hits[:start]) / early
            after = sum(hits[start:]) / late
            z = (before - after) / math.sqrt(
                sum(variances[:start]) / early**2 + sum(variances[start:]) / late**2
            )
            if z > best:
                best = z
                found = start, before, after
    return found
