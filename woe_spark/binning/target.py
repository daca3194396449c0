"""The target and its weights: which rows are events, which are non-events, and which are left out."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from woe_spark.binning.kinds.kind import EVENT, NON_EVENT, UNLABELLED, Outcomes
from woe_spark.binning.kinds.multiclass import class_name
from woe_spark.constants import WeightKind
from woe_spark.errors import DataError, SettingsError, listing, suggestion
from woe_spark.scans.batch import Batch, Flags, Floats, Integers, levels, numbers
from woe_spark.scans.feature_types import value_text

from .kinds import KINDS

if TYPE_CHECKING:
    from woe_spark.settings import TargetSettings

# Why a row is left out.
NULL_TARGET = "null target"
OTHER_LABEL = "neither event nor non-event"
ZERO_WEIGHT = "zero weight"
# Below this, sums with squared weights cannot overflow.
MAX_WEIGHT = 1e50

_OTHER_KINDS = 'To keep all its values, set target.kind = "continuous" or "multiclass", or target.trials.'
# The keys of the labels that are the event unless another is named.
_DEFAULT_EVENTS = frozenset({"1", "Yes", "yes", "YES"})
_YES_FOR_NO = {"No": "Yes", "no": "yes", "NO": "YES"}


def default_event(labels: Collection[str]) -> str | None:
    """Returns the event among labels that speak for themselves: 1 and 0, true and false, or Yes and No."""
    if _keys(labels) <= {"0", "1"}:
        return "1"
    return next((yes for no, yes in _YES_FOR_NO.items() if set(labels) <= {no, yes}), None)


def label_key(label: str) -> str:
    """Returns what two labels of the same class share. 1, 1.0, "1" and true are all the same."""
    return {"true": "1", "false": "0"}.get(label.lower()) or class_name(label)


@dataclass(frozen=True)
class RowCounts:
    """The rows that were read, those that were used, and those left out by reason."""

    read: int
    used: int
    left_out: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, used: int, left_out: Mapping[str, int]) -> "RowCounts":
        reasons = {reason: int(rows) for reason, rows in sorted(left_out.items()) if rows}
        return cls(int(used) + sum(reasons.values()), int(used), reasons)

    def __add__(self, other: "RowCounts") -> "RowCounts":
        reasons = {*self.left_out, *other.left_out}
        left_out = {why: self.left_out.get(why, 0) + other.left_out.get(why, 0) for why in reasons}
        return RowCounts.of(self.used + other.used, left_out)


@dataclass(frozen=True)
class Target:
    """The target column and its labels, as canonical text. Labels left empty are found in the data."""

    column: str
    event: tuple[str, ...] = ()
    non_event: tuple[str, ...] = ()
    weight: str | None = None
    weight_kind: WeightKind = "sampling"
    trials: str | None = None
    kind: str = "binary"

    @classmethod
    def of(
        cls, column: str | None, event: Iterable[Any], non_event: Iterable[Any], weight: str | None
    ) -> "Target":
        if column is None:
            raise SettingsError("No target is set. Pass --target COLUMN or set target.column.")
        target = cls(column, _texts(event), _texts(non_event), weight)
        both = _keys(target.event) & _keys(target.non_event)
        if both:
            raise SettingsError(f"{listing(sorted(both))} is in target.event and target.non_event. Keep one.")
        if not target.event and _DEFAULT_EVENTS & _keys(target.non_event):
            raise SettingsError(
                f"target.non_event lists {listing(target.non_event)}, but 1, true or Yes is the event by "
                "default. Say which label is the event with --event or target.event."
            )
        return target

    @classmethod
    def given(cls, settings: "TargetSettings") -> "Target":
        target = cls.of(settings.column, settings.event, settings.non_event, settings.weight)
        target = replace(target, weight_kind=settings.weight_kind, trials=settings.trials, kind=settings.kind)
        if target.kind not in KINDS:
            hint = suggestion(target.kind, KINDS) or f" Give one of {listing(KINDS)}."
            raise SettingsError(f"target.kind = {target.kind!r} is not a kind of target.{hint}")
        if target.weight_kind == "frequency" and target.weight is None:
            raise SettingsError('target.weight_kind = "frequency" needs a column. Set target.weight.')
        for setting in ("event", "non_event", "trials"):
            if getattr(target, setting):
                target.require_two_classes(f"target.{setting}")
        if target.trials and (_keys(target.event) - {"1"} or _keys(target.non_event) - {"0"}):
            raise SettingsError("With target.trials, the target counts events. Remove event and non_event.")
        if target.trials and target.trials in (target.column, target.weight):
            raise SettingsError(
                f"target.trials names {target.trials!r}, the target or its weight. Correct it."
            )
        return target

    def but_for(self, given: "TargetSettings") -> "Target":
        """Lays the given settings over this target. Other labels for the event void both classes."""
        from woe_spark.settings import TargetSettings

        asked = {name: getattr(given, name) for name in given.model_fields_set if getattr(given, name)}
        if asked.get("kind", self.kind) != self.kind:
            raise SettingsError(f"target.kind = {given.kind!r}, but the model's is {self.kind!r}. Fit again.")
        if given.event and _keys(_texts(given.event)) != _keys(self.event):
            asked.setdefault("non_event", ())
        return Target.given(TargetSettings.parse(vars(self) | asked, "target"))

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.column, self.weight, self.trials) if name is not None]

    @property
    def has_events(self) -> bool:
        return KINDS[self.kind].has_events

    @property
    def holds_labels(self) -> bool:
        """Whether the column holds labels. Otherwise it holds amounts, or counts of events."""
        return KINDS[self.kind].holds_labels and self.trials is None

    @property
    def number_columns(self) -> list[str]:
        return self.columns[1:] if self.holds_labels else self.columns

    @property
    def is_grouped(self) -> bool:
        """Whether a row of the table may stand for several."""
        return self.trials is not None or (self.weight_kind == "frequency" and self.weight is not None)

    def require_two_classes(self, what: str) -> None:
        if not self.has_events:
            raise SettingsError(f"{what} needs a target of two classes, and {self.column!r} is {self.kind}.")

    def require_job(self, job: str, remedy: str) -> None:
        """Refuses a job that has no arithmetic for this kind of target."""
        if job not in KINDS[self.kind].jobs:
            raise SettingsError(f"{self.column!r} is {self.kind}, and {job} takes no such target. {remedy}")

    def refuse_trials_in(self, columns: Collection[str | None], setting: str) -> None:
        if self.trials is not None and self.trials in columns:
            raise SettingsError(f"{setting} names the trials, {self.trials!r}. Use a copy of that column.")

    def classify(self, label: str | None) -> int:
        """Returns EVENT, NON_EVENT or UNLABELLED. Without `non_event`, only `resolve` can vouch for it."""
        if label is None:
            return UNLABELLED
        key = label_key(label)
        if key in (_keys(self.event) or _DEFAULT_EVENTS):
            return EVENT
        return NON_EVENT if not self.non_event or key in _keys(self.non_event) else UNLABELLED

    def resolve(self, seen: Iterable[str]) -> "Target":
        """Checks the labels that occur, and returns the target with both classes spelled out."""
        if not self.has_events:
            return self
        labels = sorted(seen)
        found = f"Target {self.column!r} has the labels {listing(labels)}."
        kinds = f" {_OTHER_KINDS}" if len(_keys(labels)) > 2 else ""
        unnamed = [] if self.event else sorted(_DEFAULT_EVENTS & _keys(labels))
        if len(unnamed) > 1 or not (self.event or self.non_event or default_event(labels)):
            raise DataError(f"{found} Say which is the event with --event or target.event.{kinds}")
        self._refuse_other_spellings(labels, found)
        others = [label for label in labels if self.classify(label) == NON_EVENT]
        if not self.non_event and len(_keys(others)) > 1:
            if len(others) == len(labels):
                raise DataError(f"{found} {self.absent_event(labels)}")
            remedy = "List the non-events in target.non_event; rows that are neither are then left out."
            raise DataError(" ".join([found, *self.absent_labels(labels), remedy]) + kinds)
        event = self.event or tuple(unnamed) or (default_event(labels) or "1",)
        return replace(self, event=event, non_event=self.non_event or tuple(others[:1]))

    def absent_labels(self, seen: Collection[str]) -> list[str]:
        """Warns of each listed label that is not `seen`. Only training rows should have them all."""
        occurring = _keys(seen)
        listed = _keys((*self.event, *self.non_event))
        unlisted = [label for label in seen if label_key(label) not in listed]
        return [
            f"target.{setting} lists {label!r}, which no row of {self.column!r} has."
            + (suggestion(label, unlisted) or suggestion(label, seen) or f" It has {listing(sorted(seen))}.")
            for setting, labels in (("event", self.event), ("non_event", self.non_event))
            for label in labels
            if label_key(label) not in occurring
        ]

    def absent_event(self, labels: Collection[str]) -> str:
        """Says what to do when no row is an event."""
        event = self.event or (default_event(labels) or "1",)
        return f"None is the event {listing(event)}. Correct target.event.{suggestion(event[0], labels)}"

    def _refuse_other_spellings(self, labels: list[str], found: str) -> None:
        declared = (*self.event, *self.non_event)
        spellings = {label.strip().casefold(): label for label in declared}
        for label in labels:
            twin = spellings.get(label.strip().casefold())
            if twin is not None and label_key(label) not in _keys(declared):
                setting = "event" if twin in self.event else "non_event"
                raise DataError(
                    f"{found} {label!r} differs from {twin!r} only in case or spaces. "
                    f"If they mean the same, set target.{setting} = {[twin, label]}."
                )


def _texts(labels: Iterable[Any]) -> tuple[str, ...]:
    return tuple(sorted({str(value_text(label)) for label in labels}))


def _keys(labels: Iterable[str]) -> set[str]:
    return {label_key(label) for label in labels}


@dataclass(frozen=True)
class Labelled:
    """A batch's target. Row i has the label `labels[codes[i]]`, which is empty for an amount."""

    outcomes: Outcomes
    codes: Integers
    labels: pa.Array

    @classmethod
    def read(cls, batch: Batch, target: Target) -> "Labelled":
        """Reads the target once for all the aggregations that share the batch."""

        def read() -> Labelled:
            column = _target_column(batch, target)
            return cls(*KINDS[target.kind].read(target, column, row_weights(batch, target)))

        return batch.shared(("labelled", target), read)

    def row_counts(self) -> RowCounts:
        outcomes = self.outcomes
        has_label = self.labels.is_valid().to_numpy(zero_copy_only=False)[self.codes]
        unlabelled = outcomes.classes == UNLABELLED
        reasons = {
            NULL_TARGET: ~has_label,
            OTHER_LABEL: unlabelled & has_label,
            ZERO_WEIGHT: ~outcomes.used & ~unlabelled,
        }
        left_out = {why: count_rows(rows, outcomes.repeats) for why, rows in reasons.items()}
        return RowCounts.of(count_rows(outcomes.used, outcomes.repeats), left_out)


def used_rows(batch: Batch, target: Target) -> tuple[Batch, Outcomes]:
    """Returns the rows that a model learns from, and their outcomes."""
    outcomes = Labelled.read(batch, target).outcomes
    if outcomes.all_used:
        return batch, outcomes
    return batch.only(outcomes.used), batch.shared(("used", target), lambda: outcomes.only(outcomes.used))


@dataclass(frozen=True)
class UsedRows:
    """The step that keeps only the rows that a model would learn from."""

    target: Target
    adds: ClassVar[Mapping[str, str]] = {}

    @property
    def columns(self) -> list[str]:
        return self.target.columns

    def __call__(self, batch: Batch) -> Batch:
        return batch.only(Labelled.read(batch, self.target).outcomes.used)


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
        events = numbers(batch[self.events])
        trials = _counts(batch, self.trials, "Trials")
        wrong = (events < 0) | (events > trials) | (events > np.floor(events))
        if wrong.any():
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
    """Returns a code for each row's label, and the text of each code. The last text is null."""
    return levels(_target_column(batch, target))


def _target_column(batch: Batch, target: Target) -> pa.Array:
    """Returns the target's column. A row of trials becomes a 1 if it counts events, and otherwise a 0."""
    if target.trials is None:
        return batch[target.column]
    events = numbers(batch[target.column])
    assert not ((events > 0) & (events != numbers(batch[target.trials]))).any(), "Table.by_class comes first"
    codes = pa.array((events > 0).astype(np.int8), mask=np.isnan(events))
    return pa.DictionaryArray.from_arrays(codes, pa.array(["0", "1"]))


def row_weights(batch: Batch, target: Target) -> tuple[Floats | None, Floats | None]:
    """Returns each row's whole weight, and the rows that it stands for. None is 1 throughout."""
    repeats = None if target.trials is None else numbers(batch[target.trials])
    if target.weight is None:
        return repeats, repeats
    is_frequency = target.weight_kind == "frequency"
    if is_frequency:
        weights = _counts(batch, target.weight, "Frequency weight")
    else:
        weights = _sampling_weights(batch, target.weight)
    weights = weights if repeats is None else weights * repeats
    return weights, weights if is_frequency else repeats


def is_sampled(target: Target) -> bool:
    """Says whether the rows have sampling weights."""
    return target.weight is not None and target.weight_kind == "sampling"


def count_rows(chosen: Flags, repeats: Floats | None) -> int:
    """Counts the chosen rows. One that stands for none counts once, so that it is not left out unreported."""
    return int(chosen.sum() if repeats is None else np.maximum(repeats[chosen], 1).sum())


def _sampling_weights(batch: Batch, column: str) -> Floats:
    weights = numbers(batch[column])
    bad = weights[~(np.isfinite(weights) & (weights >= 0))]
    if len(bad):
        raise DataError(
            f"Weight column {column!r} holds {_named(bad[0])}. Weights must be finite and not negative: "
            "correct those rows or filter them out."
        )
    huge = weights[weights > MAX_WEIGHT]
    if len(huge):
        raise DataError(
            f"Weight column {column!r} holds {huge[0]:g}, beyond the limit of {MAX_WEIGHT:g}. "
            "Divide all weights by a constant."
        )
    return weights


def _counts(batch: Batch, column: str, role: str) -> Floats:
    counts = numbers(batch[column])
    bad = counts[~(np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts)))]
    if len(bad):
        raise DataError(
            f"{role} column {column!r} holds {_named(bad[0])}. It counts rows, so it must hold whole "
            "numbers from 0 up: correct those rows or filter them out."
        )
    return counts


def _named(number: float) -> str:
    return "a null or NaN" if np.isnan(number) else f"{number:g}"
