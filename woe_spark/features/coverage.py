"""Checks that a source belongs to the cases and reaches their as-of times, from one scan of each.

Without these checks a wrong key or a late file would give features that look valid: everyone is inactive.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError, FailedCheck, SettingsError
from woe_spark.findings import Finding, Severity
from woe_spark.scans.aggregation import Sum
from woe_spark.scans.batch import Batch
from woe_spark.scans.feature_types import MICROS_PER_DAY, TIME_TYPES, parse_number, time_text
from woe_spark.scans.samples import Hashes
from woe_spark.values.reading import is_utc

from .definitions import History, HistoryFeature
from .times import Span, Times, have_keys, in_days, key_column, key_hashes, time_column

if TYPE_CHECKING:
    from woe_spark.engines.table import Table

_SAMPLED_KEYS = 1_000
# So few cases may well all be new, with no history.
_MIN_JUDGED_KEYS = 10
_LATEST_TIMES = 32
_LONGEST_QUIET = 31 * MICROS_PER_DAY


def _no_hashes() -> Hashes:
    return np.empty(0, np.uint64)


@dataclass(frozen=True)
class Extent:
    """The keys and the times of a table."""

    rows: int = 0
    # The rows that have no time.
    untimed: int = 0
    # Its first and last times, or nothing if it has none.
    ends: Sequence[float] = ()
    # Its last few distinct days, or times that are numbers.
    latest: Sequence[float] = ()
    # The smallest hashes of its keys, which are a sample that any order of the rows would give.
    sample: Hashes = field(default_factory=_no_hashes)
    # Those of another table's sample that it has.
    found: Hashes = field(default_factory=_no_hashes)


@dataclass(frozen=True, eq=False)
class _Survey(Sum[Extent]):
    keys: tuple[str, ...]
    time: str | None = None
    sought: Hashes = field(default_factory=_no_hashes)

    @property
    def columns(self) -> list[str]:
        return [*self.keys, self.time] if self.time else list(self.keys)

    def empty(self) -> Extent:
        return Extent()

    def summarise(self, batch: Batch) -> Extent:
        return self.update(Extent(), batch)

    def update(self, state: Extent, batch: Batch) -> Extent:
        keys = [key_column(batch[name]) for name in self.keys]
        hashes = key_hashes(keys)[have_keys(keys)]
        found = np.intersect1d(hashes[hashes <= self.sought.max(initial=0)], self.sought)
        if len(state.sample) == _SAMPLED_KEYS:
            hashes = hashes[hashes < state.sample[-1]]
        column = time_column(batch[self.time]) if self.time else pa.nulls(batch.size, pa.float64())
        times = np.sort(pc.unique(column).drop_null().to_numpy())
        days = times if times.dtype.kind == "f" else times - times % MICROS_PER_DAY
        ends = [*times[:1].tolist(), *times[-1:].tolist()]
        latest = np.unique(days)[-_LATEST_TIMES:].tolist()
        return self.add(state, Extent(batch.size, column.null_count, ends, latest, hashes, found))

    def add(self, first: Extent, second: Extent) -> Extent:
        ends = sorted([*first.ends, *second.ends])
        return Extent(
            rows=first.rows + second.rows,
            untimed=first.untimed + second.untimed,
            ends=ends[:1] + ends[-1:],
            latest=sorted({*first.latest, *second.latest})[-_LATEST_TIMES:],
            sample=np.union1d(first.sample, second.sample)[:_SAMPLED_KEYS],
            found=np.union1d(first.found, second.found),
        )


@dataclass(frozen=True)
class Coverage:
    """How a source meets the cases. Times are as `time_column` gives them, or None where a table has none."""

    rows: int
    cases: int
    # The source's first and last times, and the first time that it does not cover.
    first: float | None
    last: float | None
    end: float | None
    first_as_of: float | None
    last_as_of: float | None


def no_rows(history: History) -> FailedCheck:
    return FailedCheck(f"The source {history.setting} has no rows.", "Give one that is complete.")


def count_keys(table: "Table", keys: Sequence[str]) -> int:
    """Returns the number of distinct keys, or 1,000 if there are more."""
    return len(table.result_of(_Survey(tuple(keys))).sample)


def measure_coverage(
    history: History, cases: "Table", source: "Table", is_lookup: bool, until: object = None
) -> Coverage:
    """Surveys both tables, and fails if their keys hardly match or the source ends well before the cases.

    `is_lookup` says that the features only look up values, which stay valid however old they are.
    `until` is the last time that the source covers, if that is not the time of its latest row.
    """
    of_cases = cases.result_of(_Survey(history.case_keys, history.as_of))
    of_source = source.result_of(_Survey(history.source_keys, history.time, of_cases.sample))
    if of_source.untimed:
        raise DataError(
            f"{history.setting} has no {history.time!r} in {of_source.untimed:,} of its {of_source.rows:,} "
            f"rows, so they fall in no window. Correct them, or leave them out with {history.setting}.filter."
        )
    matched = len(of_source.found) / max(len(of_cases.sample), 1)
    if matched < history.min_match and len(of_cases.sample) >= _MIN_JUDGED_KEYS:
        if not of_source.rows:
            raise no_rows(history)
        # A source of rare events has few of the cases' keys, but the cases have many of its keys.
        found = cases.result_of(_Survey(history.case_keys, history.as_of, of_source.sample)).found
        if len(found) / max(len(of_source.sample), 1) < history.min_match:
            raise DataError(
                f"The keys of {history.setting} hardly ever match: it has {matched:.1%} of the cases' "
                f"{', '.join(history.case_keys)} in its {of_source.rows:,} rows. Check that both tables "
                "write the keys alike, with the same leading zeros and spaces. "
                f"If so few cases have a history, set {history.setting}.min_match = 0."
            )
    first, last = of_source.ends or (None, None)
    first_as_of, last_as_of = of_cases.ends or (None, None)
    end = _end(of_source, until, is_number=source.type_of(history.time) == "number")
    if history.max_gap is not False and last_as_of is not None:
        needs = _times_needed(history, np.array([last_as_of]), is_lookup, None if until is None else end)
        _require_current(history, of_source, needs)
    return Coverage(of_source.rows, of_cases.rows, first, last, end, first_as_of, last_as_of)


def _end(source: Extent, until: object, is_number: bool) -> float | None:
    """Returns the first time past the source. A date covers its whole day, and a whole number its period."""
    step = 1 if is_number else MICROS_PER_DAY
    times = list(source.ends)
    if until is not None:
        found = parse_number(until, "number" if is_number else "timestamp")
        if found is None:
            wanted = "a number" if is_number else "a date or a timestamp, such as 2025-12-31"
            raise SettingsError(f"outcome.until is {until}. Give {wanted}, as the source's times are.")
        times = [*times, found] if is_number else [round(found * MICROS_PER_DAY)]
    if not times:
        return None
    return times[-1] + (0 if any(time % step for time in times) else step)


def _times_needed(
    history: History, as_of: Times, is_lookup: bool, stated_end: float | None
) -> dict[HistoryFeature, float]:
    """Returns how far each feature needs the source to reach, for a case with this as-of time.

    An outcome needs nothing unless `outcome.until` states an end, since the source's own makes it immature.
    """
    needs = {}
    for feature in history.features:
        if feature.after and stated_end is not None:
            needs[feature] = min(Span.parse(feature.window).added_to(as_of)[0], stated_end)
        elif not feature.after and (history.max_gap or not is_lookup):
            needs[feature] = Span.parse(history.delay or "0").added_to(as_of, -1)[0]
    return needs


def _require_current(history: History, source: Extent, needs: Mapping[HistoryFeature, float]) -> None:
    if not needs:
        return
    if not source.ends:
        raise no_rows(history)
    needed = np.array([max(needs.values())])
    if history.max_gap:
        earliest_end = Span.parse(history.max_gap).added_to(needed, -1)
    else:
        earliest_end = needed - _usual_gap(source, [Span.parse(one.window) for one in needs])
    last = np.array(source.ends[-1:])
    if last[0] < earliest_end[0]:
        raise FailedCheck(
            f"The source {history.setting} ends at {_shown(last)}, but the cases need its rows up to "
            f"{_shown(needed)}, so they would look inactive.",
            f"Give a source that is up to date. If this one is, set {history.setting}.max_gap to a longer "
            "time, or to false.",
        )


def starts_late(history: History, coverage: Coverage) -> list[Finding]:
    """Reports cases whose whole outcome window lies before the source's first row."""
    if coverage.first is None or coverage.first_as_of is None:
        return []
    as_of = np.array([coverage.first_as_of])
    windows = [Span.parse(feature.window) for feature in history.features if feature.after]
    if all(window.added_to(as_of)[0] > coverage.first for window in windows):
        return []
    text = (
        f"The source {history.setting} starts at {_shown(np.array([coverage.first]))}, but the cases start "
        f"at {_shown(as_of)}, so the earliest get their outcome from no rows at all."
    )
    action = "Give a source that reaches back as far, or leave those cases out with input.filter."
    return [Finding("history_starts_late", Severity.CRITICAL, text, action=action)]


def _usual_gap(source: Extent, windows: Sequence[Span]) -> float:
    """Returns how long a source that is up to date may have had no rows.

    That is half as long again as its longest recent pause, or a small part of the windows if that is more.
    """
    first, last = source.ends
    pause = np.diff(source.latest).max(initial=0)
    limit = (last - first) / 10 if isinstance(last, float) else _LONGEST_QUIET
    return float(max(1.5 * pause, min(limit, *(window.size / 2 for window in windows))))


def _shown(times: Times) -> str:
    return f"{times[0]:.15g}" if times.dtype.kind == "f" else time_text(float(in_days(times)[0]))


def key_kinds(table: "Table", keys: Sequence[str]) -> list[str]:
    """Returns the keys' types, with one name for those that can be compared."""
    return ["time" if table.type_of(name) in TIME_TYPES else table.type_of(name) for name in keys]


def require_comparable(history: History, cases: "Table", source: "Table") -> None:
    """Fails unless the two tables' keys can be compared, and their times with each other and the windows."""
    setting = history.setting
    for case_key, source_key in history.keys:
        kinds = {*key_kinds(cases, [case_key]), *key_kinds(source, [source_key])} - {"void"}
        if len(kinds) > 1 or not kinds <= {"number", "text", "time", "boolean"}:
            raise DataError(
                f"{setting}.keys compares the cases' {case_key!r}, which is {cases.type_of(case_key)}, with "
                f"the source's {source_key!r}, which is {source.type_of(source_key)}. Make both text or "
                f"both numbers, for a file with input.types or {setting}.types."
            )
    kinds = {*key_kinds(cases, [history.as_of])} - {"void"} | {*key_kinds(source, [history.time])}
    if kinds not in ({"time"}, {"number"}):
        raise DataError(
            f"{setting} compares the cases' {history.as_of!r}, which is {cases.type_of(history.as_of)}, "
            f"with the source's {history.time!r}, which is {source.type_of(history.time)}. Make both dates "
            f"or timestamps, or both numbers, for a file with input.types or {setting}.types."
        )
    for text in (history.delay, history.max_gap, *(feature.window for feature in history.features)):
        if text:
            require_unit(history, text, is_number=kinds == {"number"})
    for table, column, other in (
        (cases, history.as_of, source.reading(history.time)),
        (source, history.time, cases.reading(history.as_of)),
    ):
        if table.reading(column).zoned and not other.zoned and not is_utc(zone := table.local_zone(column)):
            raise DataError(
                f"In {setting}, {column!r} is in the time zone {zone}, and the time that it is compared with "
                "has none, so later rows could reach a feature. Give both a zone, or neither."
            )


def require_unit(history: History, text: str, is_number: bool) -> None:
    """Fails unless a length has a unit just where the source's times have one."""
    span = Span.parse(text)
    if is_number and span.unit:
        raise SettingsError(
            f"{history.setting} has the length {text}, but {history.time!r} is a number. Give lengths as "
            f'numbers or, if it holds dates, set {history.setting}.types = {{ {history.time} = "date" }}.'
        )
    if not (is_number or span.unit or span.is_all or span.count == 0):
        raise SettingsError(
            f"{history.setting} has the length {text}, but {history.time!r} is not a number. "
            f'Add h, d, w, m or y, as in "{text}d".'
        )
