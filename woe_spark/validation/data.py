"""What a card's documentation says of its data. The counts for it ride on the first scan of `run`."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.kinds import UNLABELLED
from woe_spark.binning.target import NULL_TARGET, OTHER_LABEL, ZERO_WEIGHT, Labelled, RowCounts, Target
from woe_spark.errors import suggestion
from woe_spark.findings import Finding, Severity
from woe_spark.results import OPTIONAL
from woe_spark.scans.aggregation import Scannable, Sum
from woe_spark.scans.batch import Batch, arrow_feature_type, levels, numbers
from woe_spark.scans.feature_types import ORDERED_TYPES
from woe_spark.scans.samples import Hashes, hash_texts, hash_words, seeds
from woe_spark.scorecard.reject_filter import rejects_of

from .periods import Columns, OverTime, PeriodCounter, Periods, SumsByValue, maturity_findings

if TYPE_CHECKING:
    from woe_spark.settings import Settings

MAX_LABELS = 50
REJECTED = "rejected applicant"
_MULTIPLIER = np.uint64(0x9E3779B185EBCA87)
_HALF_WORD = np.uint64(32)

# Rows by the reason that they were left out, and by their label.
LabelRows = Counter[tuple[str, str]]


@dataclass(frozen=True)
class LeftOut:
    """Rows that were left out for one reason."""

    reason: str
    # None for a null target, for rejects, and for the labels beyond the first MAX_LABELS.
    label: str | None
    # By sample.
    rows: dict[str, int]


@dataclass(frozen=True)
class DataRecord:
    """The data that a card was built and validated on."""

    # Of the input's target and candidate features. A separate holdout table is not in it.
    fingerprint: str
    features: int
    # By sample, with the rejects that fell into it.
    rows: Mapping[str, RowCounts]
    left_out: Sequence[LeftOut]
    periods: OverTime | None = field(metadata=OPTIONAL)


@dataclass(frozen=True)
class RowHashSum(Sum[int]):
    """Sums a hash of each row, which is the same in any order, on any partitioning and on either engine.

    It shows that data has changed, not that nobody meant to hide a change: the hash is not cryptographic.
    The split's hash goes through the digits of whole numbers, which is too slow for every column.
    """

    target: Target
    features: Sequence[str]

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *sorted(self.features)]

    def empty(self) -> int:
        return 0

    def summarise(self, batch: Batch) -> int:
        hashes = seeds(batch.size)
        for name in self.columns:
            if name == self.target.column and self.target.holds_labels:
                # A label is the same whether it was stored as a number or read as text.
                labelled = Labelled.read(batch, self.target)
                hashes ^= hash_texts(labelled.labels)[labelled.codes]
            else:
                hashes ^= _words(batch[name])
            hashes *= _MULTIPLIER
            hashes ^= hashes >> _HALF_WORD
        return int(hash_words(hashes, seeds(batch.size)).sum())

    def add(self, first: int, second: int) -> int:
        return (first + second) % 2**64

    def fingerprint(self, sums: Iterable[int]) -> str:
        """Return a short digest of the rows behind all these sums, and of the names of the columns."""
        return hashlib.sha256(json.dumps([self.columns, sum(sums) % 2**64]).encode()).hexdigest()[:16]


def _words(column: pa.Array) -> Hashes:
    if arrow_feature_type(column.type) not in ORDERED_TYPES:
        codes, texts = levels(column)
        return hash_texts(texts)[codes]
    # Zero has two spellings and NaN has many.
    values = numbers(column) + 0.0
    values[np.isnan(values)] = np.nan
    return values.view(np.uint64)


@dataclass(frozen=True)
class LeftOutLabels(Sum[LabelRows]):
    """Keeps the labels that sort first, whose counts are then exact however the rows are divided."""

    target: Target

    @property
    def columns(self) -> list[str]:
        return self.target.columns

    def empty(self) -> LabelRows:
        return Counter()

    def summarise(self, batch: Batch) -> LabelRows:
        labelled = Labelled.read(batch, self.target)
        outcomes = labelled.outcomes
        found = self.empty()
        if outcomes.all_used:
            return found
        repeats = 1 if outcomes.repeats is None else np.maximum(outcomes.repeats, 1)
        counts = np.bincount(labelled.codes, ~outcomes.used * repeats, len(labelled.labels))
        for label, count in zip(labelled.labels.to_pylist(), counts.tolist(), strict=True):
            if count and label is not None:
                reason = OTHER_LABEL if self.target.classify(label) == UNLABELLED else ZERO_WEIGHT
                found[reason, label] += int(count)
        return self.add(found, self.empty())

    def add(self, first: LabelRows, second: LabelRows) -> LabelRows:
        return Counter(dict(sorted((first + second).items())[:MAX_LABELS]))


class DataCounts(NamedTuple):
    """What `DataCounter` finds in one sample."""

    row_hashes: int
    left_out: LabelRows
    periods: SumsByValue


@dataclass(frozen=True)
class DataCounter(Sum[DataCounts]):
    """Counts all that a `DataRecord` needs."""

    hashes: RowHashSum
    labels: LeftOutLabels
    periods: PeriodCounter | None

    @classmethod
    def of(cls, table: Columns, target: Target, features: Sequence[str], settings: Settings) -> DataCounter:
        """One file serves every command, so the table need not have the column that monitoring goes by."""
        named = (settings.split.date, settings.monitor.period)
        dates = [name for name in named if name and name in table.types and table.feature_type(name)]
        periods = None
        if dates and target.has_events:
            periods = PeriodCounter(target, Periods.of(table, dates[0], settings.monitor))
        return cls(RowHashSum(target, features), LeftOutLabels(target), periods)

    @property
    def columns(self) -> list[str]:
        return [*self.hashes.columns, *(self.periods.periods.columns if self.periods else ())]

    def empty(self) -> DataCounts:
        return DataCounts(0, Counter(), {})

    def summarise(self, batch: Batch) -> DataCounts:
        periods = self.periods.summarise(batch) if self.periods else {}
        return DataCounts(self.hashes.summarise(batch), self.labels.summarise(batch), periods)

    def add(self, first: DataCounts, second: DataCounts) -> DataCounts:
        return DataCounts(
            self.hashes.add(first.row_hashes, second.row_hashes),
            self.labels.add(first.left_out, second.left_out),
            self.periods.add(first.periods, second.periods) if self.periods else {},
        )


@dataclass(frozen=True)
class CountedInput:
    """What the first scan of `run` learned of its input."""

    counter: DataCounter
    # By sample, and for the rejects of each. The first scan does not read a separate holdout table.
    counts: Mapping[str, DataCounts]
    # All the columns of the input.
    columns: Sequence[str]
    # The holdout, in words.
    split: str
    # The columns that tell rejects from accepts.
    reject_columns: Sequence[str] = ()

    def record(self, rows: Mapping[str, RowCounts], packed: Mapping[str, Scannable]) -> DataRecord:
        """Describe the data, given each sample's counts of rows and its packed rows."""
        counter = self.counter
        rows = dict(rows)
        labels = {}
        for name in rows:
            if name in self.counts:
                labels[name] = self.counts[name].left_out
            else:
                labels[name] = packed[name].result_of(counter.labels) if rows[name].left_out else Counter()
            if rejects := packed.get(rejects_of(name)):
                declined = rejects.result_of(LabelCounter(counter.hashes.target)).rows.read
                rows[name] += RowCounts.of(0, {REJECTED: declined})

        over_time = None
        if counter.periods:
            by_sample = (counts.periods for name, counts in self.counts.items() if name in rows)
            over_time = counter.periods.over_time(reduce(counter.periods.add, by_sample))
        fingerprint = counter.hashes.fingerprint(counts.row_hashes for counts in self.counts.values())
        return DataRecord(fingerprint, len(counter.hashes.features), rows, _left_out(rows, labels), over_time)

    def findings(self, record: DataRecord, settings: Settings) -> Iterator[Finding]:
        """An absent period is reported only where it looks mistyped, as only later tables may have it."""
        if record.periods:
            yield from maturity_findings(record.periods)
        period = settings.monitor.period
        if not period or settings.split.date or period in self.columns:
            return
        if hint := suggestion(period, self.columns):
            text = f"monitor.period names {period!r}, which the table lacks, so maturity is not checked."
            yield Finding("period_absent", Severity.NOTE, text + hint, action="Correct monitor.period.")


def _left_out(rows: Mapping[str, RowCounts], labels: Mapping[str, LabelRows]) -> list[LeftOut]:
    """List the rows that were left out by reason and label. Both arguments are by sample."""
    listed = sorted({key for counts in labels.values() for key in counts})[:MAX_LABELS]
    found = []
    for reason in (NULL_TARGET, OTHER_LABEL, ZERO_WEIGHT, REJECTED):
        by_label = [
            LeftOut(reason, label, {name: labels[name][reason, label] for name in rows})
            for why, label in listed
            if why == reason
        ]
        rest = {
            name: counts.left_out.get(reason, 0) - sum(one.rows[name] for one in by_label)
            for name, counts in rows.items()
        }
        found += by_label
        if any(rest.values()):
            found.append(LeftOut(reason, None, rest))
    return found
