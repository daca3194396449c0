"""Metrics without a table: from a matrix that was typed, or from the sum of saved ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from woe_spark.binning.target import RowCounts, Target, label_key
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.findings import Finding, Severity
from woe_spark.results import Document
from woe_spark.scans.batch import Floats
from woe_spark.settings import EvaluateSettings

from .confusion import Confusion
from .counting import Segment, in_order
from .labels import Classes, Naming, distinct_labels
from .result import FORMAT_VERSION, Heading, Metrics, Performance


@dataclass(frozen=True)
class _Matrix:
    labels: Sequence[str]
    weights: Floats
    squares: Floats
    rows: RowCounts

    @classmethod
    def saved_in(cls, figures: Document) -> "_Matrix":
        rows = RowCounts(**figures["rows"])
        weights = np.array(figures["confusion_matrix"], float)
        squares = figures.get("squared_weights", weights * (weights.sum() / rows.used))
        return cls(figures["labels"], weights, np.array(squares), rows)


def metrics_of_matrix(settings: EvaluateSettings, event: Sequence[object]) -> Metrics:
    """Returns the metrics of `settings.matrix`, whose entries count rows."""
    matrix = settings.matrix or ()
    if not matrix or any(len(row) != len(matrix) for row in matrix):
        raise SettingsError(
            f"evaluate.matrix has rows of lengths {[len(row) for row in matrix]}. "
            "Give one row for each actual class and one column for each predicted class."
        )
    entries = np.array(matrix, float)
    if not entries.any() or (entries % 1).any():
        raise SettingsError("evaluate.matrix must count rows: give whole numbers, not all of them 0.")
    labels = distinct_labels(settings.labels or settings.order or range(len(matrix)), "evaluate.labels")
    if len(labels) != len(matrix):
        raise SettingsError(
            f"evaluate.labels has {len(labels)} labels for {len(matrix)} rows. Give one each."
        )
    naming = _naming(labels, event)
    classes = naming.classes(labels, settings.order)
    if not classes.ordered:
        classes = Classes(tuple(dict.fromkeys(map(naming, labels))), classes.event)
    typed = _Matrix(labels, entries, entries, RowCounts.of(entries.sum(), {}))
    return Metrics.of(Heading.of(settings, naming.event), _summed([typed], naming, classes, settings), {})


def metrics_of_sum(
    saved: Mapping[str, Document], settings: EvaluateSettings, event: Sequence[object]
) -> Metrics:
    """Returns the metrics of the sum of matrices, matched by label. `saved` has each under a name."""
    _refuse_unlike(saved)
    parts = list(saved.values())
    first = parts[0]
    labels = [label for part in parts for label in part["labels"]]
    naming = _naming(labels, event) if event else Naming(Naming.of(labels).names, first["event"])
    keeps_order = not event and "kappa_linear" in first
    keeps_order &= all(part["labels"] == first["labels"] for part in parts)
    classes = naming.classes(labels, settings.order or (first["labels"] if keeps_order else ()))

    by_segment: dict[Segment, list[_Matrix]] = defaultdict(list)
    for part in parts:
        for one in part["segments"]:
            by_segment[tuple(one["segment"][column] for column in first["by"])].append(_Matrix.saved_in(one))
    segments = {key: _summed(by_segment[key], naming, classes, settings) for key in in_order(by_segment)}
    overall = _summed([_Matrix.saved_in(part) for part in parts], naming, classes, settings)

    findings = []
    if any(part["score"] is not None for part in parts):
        text = "Figures from scores, such as AUC, do not add up and are left out."
        findings.append(Finding("scores_left_out", Severity.NOTE, text))
    columns = {key: first[key] for key in ("target", "prediction", "weight")}
    heading = replace(Heading.of(settings, naming.event), by=tuple(first["by"]), **columns)
    return Metrics.of(heading, overall, segments, findings)


def _naming(labels: Sequence[str], event: Sequence[object]) -> Naming:
    if not event:
        return Naming.of(labels)
    target = Target.of("confusion_matrix", event, (), None)
    keys = set(map(label_key, labels))
    if len(keys) > 2 or not keys.issuperset(map(label_key, target.event)):
        raise SettingsError(
            f"The event {listing(target.event)} must be one of two labels, and the labels are "
            f"{listing(dict.fromkeys(labels))}. Correct it, or name no event."
        )
    return Naming.of(labels, target.resolve(set(labels)))


def _refuse_unlike(saved: Mapping[str, Document]) -> None:
    if not saved:
        raise SettingsError("There are no metrics to add up. Name at least one metrics.json.")
    for name, part in saved.items():
        if not isinstance(part, Mapping) or part.get("format_version") != FORMAT_VERSION:
            raise DataError(f"{name} is not in the format of this version's evaluate. Name its metrics.json.")
        if "confusion_matrix" not in part:
            raise DataError(f"{name} has no confusion matrix. Evaluate with a prediction or a threshold.")
    parts = saved.values()
    stated = {
        "event": {repr(part["event"] and label_key(part["event"])) for part in parts},
        "by": {repr(part["by"]) for part in parts},
        "weight": {repr(part["weight"]) for part in parts},
    }
    for key, values in stated.items():
        if len(values) > 1:
            raise DataError(
                f"The saved metrics differ in {key}: {', '.join(sorted(values))}. Add only like ones."
            )


def _summed(
    parts: Sequence[_Matrix], naming: Naming, classes: Classes, settings: EvaluateSettings
) -> Performance:
    weights, squares = np.zeros((2, len(classes.labels), len(classes.labels)))
    for part in parts:
        positions = [classes.labels.index(naming(label)) for label in part.labels]
        np.add.at(weights, np.ix_(positions, positions), part.weights)
        np.add.at(squares, np.ix_(positions, positions), part.squares)
    confusion = Confusion(classes, weights, squares, settings.beta, settings.confidence)
    return Performance(reduce(add, (part.rows for part in parts)), predictions=confusion)
