"""What became of each case after its as-of time, and the figures by which that definition is chosen.

An outcome is one more feature of a source, whose window lies after the as-of time. A vintage curve is the
same feature over shorter and longer windows.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from woe_spark.constants import IMMATURE, INDETERMINATE, OUTCOME, OUTCOMES
from woe_spark.errors import DataError
from woe_spark.results import OPTIONAL
from woe_spark.scans.aggregation import Sum
from woe_spark.scans.batch import Batch, Floats, levels, numbers
from woe_spark.scans.feature_types import FeatureType, int_if_whole, number_text

from .definitions import HistoryFeature
from .times import Span

STATE_BEFORE = "_woe_spark_state_before"
STATE_AFTER = "_woe_spark_state_after"
NO_ROWS = "no rows"

_AGES_IN_WINDOW = 12
_MAX_VINTAGES = 120
_MAX_STATES = 2_000
_MAX_BANDS = 12
_DAYS_PAST_DUE = (1, 30, 60, 90, 120, 150, 180)


def outcome_feature(event: str, indeterminate: str | None, window: str) -> HistoryFeature:
    """Returns the column `outcome`. A case that meets both conditions is an event."""
    conditions = {"event": event, INDETERMINATE: indeterminate}
    branches = " ".join(f"WHEN ({sql}) THEN '{label}'" for label, sql in conditions.items() if sql)
    label = f"CASE {branches} ELSE 'non_event' END"
    return HistoryFeature(OUTCOME, label, window, after=True, immature=IMMATURE)


def ages_of(window: str) -> list[str]:
    """Returns rising windows up to twice this one, so that a curve shows whether it has levelled off."""
    span = Span.parse(window)
    count = span.count * 12 if span.unit == "y" else span.count
    unit = span.unit.replace("y", "m")
    step = math.ceil(count / _AGES_IN_WINDOW) if count.is_integer() else count / _AGES_IN_WINDOW
    shorter = {round(step * steps, 6) for steps in range(1, round(2 * count / step) + 1)} - {count, 0}
    written = {age: f"{int_if_whole(age)}{unit}" for age in shorter} | {count: window}
    return [written[age] for age in sorted(written)]


@dataclass(frozen=True)
class VintagePoint:
    """The cases of one vintage, judged on a window of the length `age`.

    They are `mature` if the source covers that window. The events and the indeterminates are among those.
    """

    vintage: str
    age: str
    cases: int
    mature: int
    events: int
    indeterminates: int


@dataclass(frozen=True)
class RollRates:
    """A source's keys by their worst state in the window before `start`, and in the window from then on.

    `states` run from the best to the worst, and end with "no rows". `counts` has a row for each earlier one.
    """

    state: str
    start: str
    states: Sequence[str]
    counts: Sequence[Sequence[int]]


@dataclass(frozen=True)
class OutcomeSummary:
    """The settings of `[outcome]`, and what they make of the cases."""

    history: str
    window: str
    event: str
    indeterminate: str | None
    until: str
    # The cases of each outcome. Those without an as-of time have none.
    counts: Mapping[str, int]
    vintages: Sequence[VintagePoint]
    roll_rates: RollRates | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class VintageCounter(Sum[dict[float, Floats]]):
    """Counts each outcome at each age, by the start of the vintage."""

    as_of: str
    time_type: FeatureType
    # The column that holds the outcome at each age.
    ages: Mapping[str, str]
    # The length of a vintage: months for dates and timestamps, and otherwise in the time's own unit.
    width: float

    @classmethod
    def of(
        cls, as_of: str, time_type: FeatureType, ages: Mapping[str, str], spread: float
    ) -> "VintageCounter":
        """Chooses the length of a vintage. `spread` runs from the first as-of time to the last."""
        if time_type != "number":
            return cls(as_of, time_type, ages, 1 if spread / Span.parse("1m").size <= _MAX_VINTAGES else 12)
        step = Span.parse(next(iter(ages))).count
        return cls(as_of, time_type, ages, step * max(1, math.ceil(spread / step / _MAX_VINTAGES)))

    @property
    def columns(self) -> list[str]:
        return [self.as_of, *self.ages.values()]

    def empty(self) -> dict[float, Floats]:
        return {}

    def summarise(self, batch: Batch) -> dict[float, Floats]:
        batch = batch.only(np.isfinite(numbers(batch[self.as_of])))
        times = numbers(batch[self.as_of])
        if self.time_type != "number":
            times = np.floor(times).astype("datetime64[D]").astype("datetime64[M]").astype(np.float64)
        starts, vintages = np.unique(np.floor(times / self.width) * self.width, return_inverse=True)
        counts = np.zeros((len(starts), len(self.ages), len(OUTCOMES)))
        for age, column in enumerate(self.ages.values()):
            codes, labels = levels(batch[column])
            outcomes = np.array([OUTCOMES.index(label or IMMATURE) for label in labels.to_pylist()])
            slots = vintages * len(OUTCOMES) + outcomes[codes]
            counts[:, age] = np.bincount(slots, minlength=counts[:, age].size).reshape(-1, len(OUTCOMES))
        return dict(zip(starts.tolist(), counts, strict=True))

    def outcomes_at(self, age: str, counts: Mapping[float, Floats]) -> dict[str, int]:
        """Returns the cases of each outcome, over all vintages."""
        position = list(self.ages).index(age)
        totals = sum((by_age[position] for by_age in counts.values()), np.zeros(len(OUTCOMES)))
        return dict(zip(OUTCOMES, map(int, totals), strict=True))

    def points(self, counts: Mapping[float, Floats]) -> Iterator[VintagePoint]:
        """Yields each vintage at each age that some of its cases have reached."""
        for start in sorted(counts):
            for age, outcomes in zip(self.ages, counts[start].astype(int).tolist(), strict=True):
                events, non_events, indeterminates, immature = outcomes
                if mature := events + non_events + indeterminates:
                    vintage = self._name(start)
                    yield VintagePoint(vintage, age, mature + immature, mature, events, indeterminates)

    def _name(self, start: float) -> str:
        if self.time_type == "number":
            return number_text(round(start, 9), "number")
        month = str(np.datetime64(int(start), "M"))
        return month if self.width == 1 else month[:-3]


class RollCounter(Sum[Counter[tuple[float, float]]]):
    """Counts the keys by their two worst states. Infinity stands for no rows, so that it sorts last."""

    @property
    def columns(self) -> list[str]:
        return [STATE_BEFORE, STATE_AFTER]

    def empty(self) -> Counter[tuple[float, float]]:
        return Counter()

    def summarise(self, batch: Batch) -> Counter[tuple[float, float]]:
        states = np.column_stack([np.nan_to_num(numbers(batch[name]), nan=np.inf) for name in self.columns])
        pairs, keys = np.unique(states[np.isfinite(states).any(axis=1)], axis=0, return_counts=True)
        return self.add(Counter(dict(zip(map(tuple, pairs.tolist()), keys.tolist(), strict=True))), Counter())

    def add(
        self, first: Counter[tuple[float, float]], second: Counter[tuple[float, float]]
    ) -> Counter[tuple[float, float]]:
        both = first + second
        if len({state for pair in both for state in pair}) > _MAX_STATES:
            raise DataError(
                f"outcome.state takes more than {_MAX_STATES:,} values. Put them into bands, as in "
                '"least(floor(dpd / 30), 6)".'
            )
        return both


def roll_rates(state: str, start: str, counts: Mapping[tuple[float, float], int]) -> RollRates:
    """Tabulates what `RollCounter` found. Where there are many states, neighbours are put into bands."""
    pairs = np.array(list(counts)).reshape(-1, 2)
    states = np.unique(pairs[np.isfinite(pairs)])
    firsts = _band_starts(states)
    bands = np.split(states, np.searchsorted(states, firsts[1:])) if len(states) else []
    names = [
        " to ".join(dict.fromkeys(number_text(end, "number") for end in band[[0, -1]])) for band in bands
    ]
    rows, columns = (np.searchsorted(np.append(firsts, np.inf), pairs, "right") - 1).T
    table = np.zeros((len(names) + 1, len(names) + 1), int)
    np.add.at(table, (rows, columns), list(counts.values()))
    return RollRates(state, start, [*names, NO_ROWS], table.tolist())


def _band_starts(states: Floats) -> Floats:
    """Returns the lowest state of each band. Whole numbers that reach 90 are banded as days past due are."""
    if len(states) <= _MAX_BANDS:
        return states
    if states[-1] >= 90 and not (states % 1).any():
        starts = np.searchsorted(states, _DAYS_PAST_DUE)
        return states[np.unique([0, *starts[starts < len(states)]])]
    return states[:: math.ceil(len(states) / _MAX_BANDS)]
