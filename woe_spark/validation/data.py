"""What a card's documentation says of its data. The counts for it ride on the first scan of `run`."""

from __future__ import annotations

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.counts import Counts, FeatureCounts
from woe_spark.binning.kinds.kind import ROWS, UNLABELLED
from woe_spark.binning.target import NULL_TARGET, OTHER_LABEL, ZERO_WEIGHT, Labelled, RowCounts, Target
from woe_spark.errors import suggestion
from woe_spark.features.definitions import History
from woe_spark.features.outcomes import OutcomeSummary
from woe_spark.findings import Finding, Severity
from woe_spark.results import OPTIONAL
from woe_spark.scans.aggregation import Scannable, Sum, Together, sum_by_key
from woe_spark.scans.batch import Batch, Floats, arrow_feature_type, levels, numbers
from woe_spark.scans.feature_types import ORDERED_TYPES
from woe_spark.scans.samples import HOLDOUT, TRAIN, Hashes, hash_texts, hash_words, seeds
from woe_spark.scorecard.reject_filter import rejects_of
from woe_spark.values.text_types import names_an_id

from .periods import Columns, OverTime, PeriodCounter, Periods, SumsByValue, maturity_findings

if TYPE_CHECKING:
    from woe_spark.settings import Settings

MAX_LABELS = 50
REJECTED = "rejected applicant"
_MULTIPLIER = np.uint64(0x9E3779B185EBCA87)
_HALF_WORD = np.uint64(32)
_SAMPLED_PROFILES = 4_000
_MANY_TWINS = 0.2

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
    # What `[outcome]` made of all the cases, with the vintage curves and roll rates.
    outcome: OutcomeSummary | None = field(default=None, metadata=OPTIONAL)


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
                hashes ^= _words(batch, name)
            _stir(hashes)
        return int(hash_words(hashes, seeds(batch.size)).sum())

    def add(self, first: int, second: int) -> int:
        return (first + second) % 2**64

    def fingerprint(self, sums: Iterable[int]) -> str:
        """Return a short digest of the rows behind all these sums, and of the names of the columns."""
        return hashlib.sha256(json.dumps([self.columns, sum(sums) % 2**64]).encode()).hexdigest()[:16]


def _stir(hashes: Hashes) -> None:
    hashes *= _MULTIPLIER
    hashes ^= hashes >> _HALF_WORD


def _words(batch: Batch, name: str) -> Hashes:
    def read() -> Hashes:
        if arrow_feature_type(batch[name].type) not in ORDERED_TYPES:
            codes, texts = levels(batch[name])
            return hash_texts(texts)[codes]
        # Zero has two spellings and NaN has many.
        values = numbers(batch[name]) + 0.0
        values[np.isnan(values)] = np.nan
        return values.view(np.uint64)

    return batch.shared(("words", name), read)


class Profiles(NamedTuple):
    """The lowest hashes of the rows' features, in rising order, and the rows that have each."""

    hashes: Hashes
    rows: Floats


@dataclass(frozen=True)
class ProfileSampler(Sum[Profiles]):
    """Samples the distinct rows of features by their hash, so that train and holdout draw the same ones."""

    target: Target
    features: Sequence[str]

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *self.features]

    def empty(self) -> Profiles:
        return Profiles(seeds(0), np.empty(0))

    def summarise(self, batch: Batch) -> Profiles:
        hashes = seeds(batch.size)
        for name in sorted(self.features):
            hashes ^= _words(batch, name)
            _stir(hashes)
        used = hashes[Labelled.read(batch, self.target).outcomes.used]
        distinct, rows = np.unique(hash_words(used, seeds(len(used))), return_counts=True)
        return Profiles(distinct[:_SAMPLED_PROFILES].copy(), rows[:_SAMPLED_PROFILES].astype(np.float64))

    def add(self, first: Profiles, second: Profiles) -> Profiles:
        hashes, rows = sum_by_key(np.append(first.hashes, second.hashes), np.append(first.rows, second.rows))
        return Profiles(hashes[:_SAMPLED_PROFILES], rows[:_SAMPLED_PROFILES])


def _twin_share(train: Profiles, holdout: Profiles) -> float:
    """Estimates the share of the held-out rows whose features some training row has too."""
    # Beyond the end of a sample that was cut short, a hash may be absent for that reason alone.
    ends = [one.hashes[-1] for one in (train, holdout) if len(one.hashes) == _SAMPLED_PROFILES]
    rows = holdout.rows * (holdout.hashes <= min(ends)) if ends else holdout.rows
    return float(rows @ np.isin(holdout.hashes, train.hashes) / max(rows.sum(), 1))


def _chance_of_match(feature: FeatureCounts) -> float:
    """Returns at least the chance that two rows have the same value."""
    cells = np.empty(0) if feature.histogram is None else feature.histogram.tallies[:, ROWS]
    rows = np.concatenate([cells, feature.level_tallies[:, ROWS], [feature.missing[ROWS]]])
    in_tail = feature.tail[ROWS] ** 2 / max(feature.tail_levels, 1)
    return float((rows @ rows + in_tail) / feature.total[ROWS] ** 2)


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
    row_hashes: int
    left_out: LabelRows
    periods: SumsByValue
    profiles: Profiles


@dataclass(frozen=True)
class DataCounter(Together[DataCounts]):
    """Counts all that a `DataRecord` needs."""

    hashes: RowHashSum
    labels: LeftOutLabels
    periods: PeriodCounter | None
    profiles: ProfileSampler
    state = DataCounts

    @classmethod
    def of(
        cls,
        table: Columns,
        target: Target,
        features: Sequence[str],
        settings: Settings,
        history: Sequence[History] = (),
    ) -> DataCounter:
        """One file serves every command, so the table need not have the column that monitoring goes by."""
        named = (settings.split.date, settings.monitor.period)
        dates = [name for name in named if name and name in table.types and table.feature_type(name)]
        periods = None
        if dates and target.has_events:
            periods = PeriodCounter(target, Periods.of(table, dates[0], settings.monitor))
        # Different keys with short histories are often alike, and one person's keys have different histories.
        built = {name for source in history for name in source.names}
        own = [name for name in features if name not in built and not names_an_id(name)]
        profiles = ProfileSampler(target, own)
        return cls(RowHashSum(target, features), LeftOutLabels(target), periods, profiles)

    @property
    def parts(self) -> list[Sum[Any] | None]:
        return [self.hashes, self.labels, self.periods, self.profiles]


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
    outcome: OutcomeSummary | None = None

    def twin_findings(self, train: Counts) -> Iterator[Finding]:
        """Reports held-out rows that repeat a training row, unless such features would match by chance."""
        if HOLDOUT not in self.counts:
            return
        share = _twin_share(self.counts[TRAIN].profiles, self.counts[HOLDOUT].profiles)
        compared = (one for one in train.features if one.name in self.counter.profiles.features)
        by_chance = train.rows.used * math.prod(map(_chance_of_match, compared))
        # Features that depend on each other match more often than that product says, hence the wide margin.
        if share >= _MANY_TWINS and by_chance < share / 1_000:
            text = (
                f"About {share:.0%} of the held-out rows have a twin among the training rows, equal in "
                "every feature of their own. If twins are one person, the holdout's figures are optimistic."
            )
            action = "Remove the repeats, or set split.keys to columns that twins share."
            yield Finding("twins_in_holdout", Severity.WARNING, text, action=action)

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
        features = len(counter.hashes.features)
        return DataRecord(fingerprint, features, rows, _left_out(rows, labels), over_time, self.outcome)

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
