"""Which rows are events, which are non-events, and which are left out."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from woe_spark.constants import TargetKind, WeightKind
from woe_spark.errors import DataError, SettingsError, listing, suggestion
from woe_spark.values.value_text import value_text

if TYPE_CHECKING:
    from woe_spark.settings import TargetSettings

NON_EVENT, EVENT, UNLABELLED = 0, 1, 2

_OTHER_KINDS = 'To keep all its values, set target.kind = "continuous" or "multiclass", or target.trials.'
_TRAILING_ZEROS = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")


def label_key(label: str) -> str:
    """What makes two labels the same class: 1, 1.0, "1" and true all are."""
    whole = _TRAILING_ZEROS.fullmatch(label)
    return whole[1] if whole else {"true": "1", "false": "0"}.get(label.lower(), label)


def class_name(label: str) -> str:
    """A class of a multiclass target. 1, 1.0 and "1" are one class, but true keeps its name."""
    whole = _TRAILING_ZEROS.fullmatch(label)
    return whole[1] if whole else label


@dataclass(frozen=True)
class RowCounts:
    """Rows read = rows used + rows left out, by reason."""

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
    kind: TargetKind = "binary"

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
        if not target.event and "1" in _keys(target.non_event):
            raise SettingsError(
                f"target.non_event lists {listing(target.non_event)}, but 1 or true is the event by default. "
                "Say which label is the event with --event or target.event."
            )
        return target

    @classmethod
    def given(cls, settings: "TargetSettings") -> "Target":
        target = cls.of(settings.column, settings.event, settings.non_event, settings.weight)
        target = replace(target, weight_kind=settings.weight_kind, trials=settings.trials, kind=settings.kind)
        target._check()
        return target

    def _check(self) -> None:
        if self.weight_kind == "frequency" and self.weight is None:
            raise SettingsError('target.weight_kind = "frequency" needs a column. Set target.weight.')
        for setting in ("event", "non_event", "trials"):
            if getattr(self, setting):
                self.require_two_classes(f"target.{setting}")
        if self.trials and (_keys(self.event) - {"1"} or _keys(self.non_event) - {"0"}):
            raise SettingsError("With target.trials, the target counts events. Remove event and non_event.")
        if self.trials and self.trials in (self.column, self.weight):
            raise SettingsError(f"target.trials names {self.trials!r}, the target or its weight. Correct it.")

    def but_for(self, given: "TargetSettings") -> "Target":
        """This target, with what the settings say. Other labels for the event void both classes."""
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
    def holds_labels(self) -> bool:
        """Otherwise the column holds numbers: amounts, or counts of events."""
        return self.kind != "continuous" and self.trials is None

    @property
    def number_columns(self) -> list[str]:
        return self.columns[self.holds_labels :]

    @property
    def is_grouped(self) -> bool:
        """Whether a row of the table may stand for several."""
        return self.trials is not None or (self.weight_kind == "frequency" and self.weight is not None)

    def require_two_classes(self, what: str) -> None:
        if self.kind != "binary":
            raise SettingsError(f"{what} needs a target of two classes, and {self.column!r} is {self.kind}.")

    def refuse_trials_in(self, columns: Collection[str | None], setting: str) -> None:
        if self.trials is not None and self.trials in columns:
            raise SettingsError(f"{setting} names the trials, {self.trials!r}. Use a copy of that column.")

    def classify(self, label: str | None) -> int:
        """EVENT, NON_EVENT or UNLABELLED. Without `non_event`, only `resolve` can vouch for the answer."""
        if label is None:
            return UNLABELLED
        key = label_key(label)
        if key in _keys(self.event or ("1",)):
            return EVENT
        return NON_EVENT if not self.non_event or key in _keys(self.non_event) else UNLABELLED

    def resolve(self, seen: Iterable[str]) -> "Target":
        """Checks the labels that occur, and returns the target with both classes spelled out."""
        if self.kind != "binary":
            return self
        labels = sorted(seen)
        found = f"Target {self.column!r} has the labels {listing(labels)}."
        kinds = f" {_OTHER_KINDS}" * (len(_keys(labels)) > 2)
        if not self.event and not self.non_event and not _keys(labels) <= {"0", "1"}:
            raise DataError(f"{found} Say which is the event with --event or target.event.{kinds}")
        self._refuse_other_spellings(labels, found)
        others = [label for label in labels if self.classify(label) == NON_EVENT]
        if not self.non_event and len(_keys(others)) > 1:
            if len(others) == len(labels):
                raise DataError(f"{found} {self.absent_event(labels)}")
            remedy = "List the non-events in target.non_event; rows that are neither are then left out."
            raise DataError(" ".join([found, *self.absent_labels(labels), remedy]) + kinds)
        return replace(self, event=self.event or ("1",), non_event=self.non_event or tuple(others[:1]))

    def absent_labels(self, seen: Collection[str]) -> list[str]:
        """A warning for each listed label that is not `seen`. Only training rows should have them all."""
        occurring, listed = _keys(seen), _keys((*self.event, *self.non_event))
        unlisted = [label for label in seen if label_key(label) not in listed]
        return [
            f"target.{setting} lists {label!r}, which no row of {self.column!r} has."
            + (suggestion(label, unlisted) or suggestion(label, seen) or f" It has {listing(sorted(seen))}.")
            for setting, labels in (("event", self.event), ("non_event", self.non_event))
            for label in labels
            if label_key(label) not in occurring
        ]

    def absent_event(self, labels: Iterable[str]) -> str:
        """The remedy when no row is an event."""
        event = self.event or ("1",)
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
