"""Metrics without a table: from a matrix typed by hand, or from the sum of saved ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import reduce
from operator import add

import numpy as np

from woe_spark.binning.target import RowCounts, Target, label_key
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.scans.feature_types import natural
from woe_spark.settings import EvaluateSettings

from .assess import FORMAT_VERSION, heading
from .cells import Segment
from .confusion import SQUARES, Classes, Confusion
from .figures import Figures
from .labels import Naming, distinct_labels


def assess_matrix(settings: EvaluateSettings, event: Sequence[object]) -> Figures:
    """The metrics of `settings.matrix`, whose entries count rows."""
    matrix = settings.matrix or ()
    if not matrix or any(len(row) != len(matrix) for row in matrix):
        raise SettingsError(
            f"evaluate.matrix has rows of lengths {[len(row) for row in matrix]}. "
            "Give one row for each actual class and one column for each predicted class."
        )
    entries = np.array(matrix)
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
    typed = {"labels": labels, "confusion_matrix": entries, "rows": asdict(RowCounts.of(entries.sum(), {}))}
    return {
        **heading(naming.event, settings),
        **_summed([typed], naming, classes, settings),
        "segments": [],
        "warnings": [],
    }


def assess_sum(saved: Mapping[str, Figures], settings: EvaluateSettings, event: Sequence[object]) -> Figures:
    """The metrics of the summed matrices, matched by label. `saved` is keyed by a name for messages."""
    _refuse_unlike(saved)
    parts = list(saved.values())
    first, labels = parts[0], [label for part in parts for label in part["labels"]]
    naming = _naming(labels, event) if event else Naming(Naming.of(labels).names, first["event"])
    keeps_order = "kappa_linear" in first and all(part["labels"] == first["labels"] for part in parts)
    classes = naming.classes(labels, settings.order or (first["labels"] if keeps_order and not event else ()))
    segments: dict[Segment, list[Figures]] = defaultdict(list)
    for part in parts:
        for one in part["segments"]:
            segments[tuple(one["segment"][column] for column in first["by"])].append(one)
    had_scores = any(part["score"] is not None for part in parts)
    return {
        **heading(naming.event, settings),
        **{key: first[key] for key in ("target", "prediction", "weight", "by")},
        **_summed(parts, naming, classes, settings),
        "segments": [
            {
                "segment": dict(zip(first["by"], key, strict=True)),
                **_summed(segments[key], naming, classes, settings),
            }
            for key in sorted(segments, key=lambda segment: [natural(value) for value in segment])
        ],
        "warnings": ["Figures from scores, such as AUC, do not add up and are left out."]
        if had_scores
        else [],
    }


def _naming(labels: Sequence[str], event: Sequence[object]) -> Naming:
    if not event:
        return Naming.of(labels)
    target = Target.of("confusion_matrix", event, (), None)
    if len(set(map(label_key, labels))) > 2 or not set(map(label_key, target.event)) <= set(
        map(label_key, labels)
    ):
        raise SettingsError(
            f"The event {listing(target.event)} must be one of two labels, and the labels are "
            f"{listing(dict.fromkeys(labels))}. Correct it, or name no event."
        )
    return Naming.of(labels, target.resolve(set(labels)))


def _refuse_unlike(saved: Mapping[str, Figures]) -> None:
    if not saved:
        raise SettingsError("There are no metrics to add up. Name at least one metrics.json.")
    for name, part in saved.items():
        if not isinstance(part, Mapping) or part.get("format_version") != FORMAT_VERSION:
            raise DataError(f"{name} is not in the format of this version's evaluate. Name its metrics.json.")
        if "confusion_matrix" not in part:
            raise DataError(f"{name} has no confusion matrix. Evaluate with a prediction or a threshold.")
    for key in ("event", "by", "weight"):
        values = {
            repr(part[key] and label_key(part[key]) if key == "event" else part[key])
            for part in saved.values()
        }
        if len(values) > 1:
            raise DataError(
                f"The saved metrics differ in {key}: {', '.join(sorted(values))}. Add only like ones."
            )


def _summed(
    parts: Sequence[Figures], naming: Naming, classes: Classes, settings: EvaluateSettings
) -> Figures:
    matrix, squares = np.zeros((2, len(classes.labels), len(classes.labels)))
    for part in parts:
        positions = [classes.labels.index(naming(label)) for label in part["labels"]]
        weights = np.array(part["confusion_matrix"], float)
        mean_weight = weights.sum() / part["rows"]["used"]
        np.add.at(matrix, np.ix_(positions, positions), weights)
        np.add.at(squares, np.ix_(positions, positions), part.get(SQUARES, weights * mean_weight))
    rows = reduce(add, (RowCounts(**part["rows"]) for part in parts))
    confusion = Confusion(classes, matrix, squares)
    return {"rows": asdict(rows), **confusion.figures(settings.beta, settings.confidence)}
