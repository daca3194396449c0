"""Which classes the labels in a table stand for, and in what order."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from woe_spark.binning.target import Target, default_event, label_key
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.scans.feature_types import natural, parse_number, value_text

# A numeric prediction is a score if more values than this, and than the target has, are not in the target.
_MAX_UNKNOWN_LABELS = 20


@dataclass(frozen=True)
class Classes:
    """The rows and the columns of a confusion matrix."""

    labels: tuple[str, ...]
    event: str | None = None
    ordered: bool = False


@dataclass(frozen=True)
class Naming:
    """The one name of each class, however its label is spelled."""

    # The name for each `label_key`.
    names: dict[str, str]
    event: str | None
    non_event: str | None = None

    @classmethod
    def of(cls, labels: Sequence[str], target: Target | None = None) -> "Naming":
        """Names each class by its first spelling. A resolved `target` pools its labels into two classes."""
        names = {label_key(label): label for label in reversed(labels)}
        if target is None:
            event = default_event(labels)
            return cls(names, event and names.get(event, event))
        pooled = []
        for group in (target.event, target.non_event):
            name = " or ".join(dict.fromkeys(names.get(label_key(label), label) for label in group))
            names |= dict.fromkeys(map(label_key, group), name)
            pooled.append(name)
        return cls(names, pooled[0], pooled[1] or None)

    def __call__(self, label: str) -> str:
        return self.names.get(label_key(label), label)

    def classes(self, labels: Iterable[str], order: Sequence[Any] = ()) -> Classes:
        """Returns the classes behind `labels`: in the given order, or else by value or by alphabet."""
        names = {self(label) for label in labels}
        if not order:
            is_numeric = len(names) > 2 and None not in map(_number, names)
            return Classes(tuple(sorted(names, key=natural)), self.event, ordered=is_numeric)
        ordered = [self(label) for label in distinct_labels(order, "evaluate.order")]
        if unlisted := names - set(ordered):
            raise SettingsError(f"evaluate.order lacks {listing(sorted(unlisted))}. List every class.")
        return Classes(tuple(dict.fromkeys(ordered)), self.event, ordered=True)

    def two_classes(self) -> Classes:
        """Returns the classes between which a threshold decides."""
        event = str(self.event)
        non_event = self.non_event or {"1": "0", "true": "false", "Yes": "No"}.get(event, f"not {event}")
        return Classes(tuple(sorted((event, non_event), key=natural)), event)


def distinct_labels(values: Sequence[Any], setting: str) -> list[str]:
    """Returns a setting's labels as text, and fails if one comes twice."""
    labels = [str(value_text(value)) for value in values]
    if len(set(map(label_key, labels))) < len(labels):
        raise SettingsError(f"{setting} has a class twice among {listing(labels)}. List each once.")
    return labels


def refuse_mismatch(
    target: str, actual: Collection[str], prediction: str, predicted: Collection[str]
) -> None:
    """Fails when the predictions are clearly not written in the target's classes."""
    known = set(map(label_key, actual))
    unknown = sorted((label for label in predicted if label_key(label) not in known), key=natural)
    spellings = {label.strip().casefold(): label for label in actual}
    for label in unknown:
        if twin := spellings.get(label.strip().casefold()):
            raise DataError(
                f"Prediction {prediction!r} has {label!r} where the target has {twin!r}. "
                "Spell them alike, with input.query if need be."
            )
    numeric_target = {_number(label_key(label)) is not None for label in actual}
    numeric_prediction = {_number(label_key(label)) is not None for label in predicted}
    if numeric_prediction == {True}:
        fractions = [label for label in unknown if _is_fraction(label)]
        if fractions and not any(map(_is_fraction, actual)):
            raise not_classes(prediction, f"fractions such as {fractions[0]}, and the target has none")
        if len(unknown) > max(_MAX_UNKNOWN_LABELS, len(known)):
            raise not_classes(prediction, f"{len(unknown):,} distinct numbers that the target lacks")
    if numeric_target.isdisjoint(numeric_prediction):
        raise DataError(
            f"Prediction {prediction!r} has the labels {listing(unknown)}, but target "
            f"{target!r} has {listing(sorted(actual, key=natural))}. Write both in the same labels."
        )


def not_classes(prediction: str | None, symptom: str) -> DataError:
    return DataError(
        f"Prediction {prediction!r} has {symptom}. "
        "If it is a score or a probability, pass it as --score (score= in Python)."
    )


def _number(label: str) -> float | None:
    return parse_number(label, "number")


def _is_fraction(label: str) -> bool:
    number = _number(label)
    return number is not None and not number.is_integer()
