"""An evaluation's figures as table rows, each beside what a model without skill would get."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from woe_spark.metrics.figures import Figures
from woe_spark.metrics.wording import segment_name
from woe_spark.results import Document
from woe_spark.scans.feature_types import int_if_whole

from .formats import interval, show

Titles = dict[str, tuple[str, str]]
Baselines = dict[str, tuple[float, str]]

OF_SCORES: Titles = {
    "auc": ("AUC", ".3f"),
    "gini": ("Gini", ".3f"),
    "ks": ("KS", ".3f"),
    "average_precision": ("Average precision", ".3f"),
    "log_loss": ("Log loss", ".4f"),
    "brier": ("Brier score", ".4f"),
}
_OF_EVENT: Titles = {
    "precision": ("Precision", ".1%"),
    "recall": ("Recall", ".1%"),
    "specificity": ("Specificity", ".1%"),
    "npv": ("Negative predictive value", ".1%"),
    "f1": ("F1", ".1%"),
}
_OF_CLASSES: Titles = {
    "macro_f1": ("Macro F1", ".1%"),
    "weighted_f1": ("Weighted F1", ".1%"),
    "mcc": ("MCC", ".3f"),
    "kappa": ("Kappa", ".3f"),
    "kappa_linear": ("Kappa, linear weights", ".3f"),
    "kappa_quadratic": ("Kappa, quadratic weights", ".3f"),
    "cost": ("Cost", ",.2f"),
}
CRITERIA = {"f": "F", "kappa": "kappa", "youden": "Youden's J", "cost": "cost"}
_MOST_MISTAKES = 15


def score_rows(*sides: Figures) -> list[Document]:
    """With several sides, such as train and holdout, the baselines are the last one's."""
    rate = sides[-1]["event_rate"]
    entropy = -sum(share * math.log(share) for share in (rate, 1 - rate) if share)
    at_random = {"auc": 0.5, "gini": 0, "ks": 0, "average_precision": rate}
    constant = {"log_loss": entropy, "brier": rate * (1 - rate)}
    baselines = _named(at_random, "random order") | _named(constant, "always the event rate")
    return _rows(sides, OF_SCORES, baselines)


def class_rows(heading: Figures, *sides: Figures) -> list[Document]:
    """`heading` holds the event and beta, which the figures at a threshold do not repeat."""
    beta, event = heading["beta"], heading["event"]
    titles = {"accuracy": ("Accuracy", ".1%"), "balanced_accuracy": ("Balanced accuracy", ".1%")}
    titles |= {} if event is None else _OF_EVENT
    if beta != 1:
        name, title = ("macro_f_beta", "Macro F") if event is None else ("f_beta", "F")
        titles[name] = (f"{title}{beta:g}", ".1%")
    return _rows(sides, titles | _OF_CLASSES, _class_baselines(sides[-1], event))


def _class_baselines(figures: Figures, event: str | None) -> Baselines:
    classes, given = figures["per_class"], figures["baselines"]
    chance = dict.fromkeys(("mcc", "kappa", "kappa_linear", "kappa_quadratic"), 0.0)
    chance["balanced_accuracy"] = 1 / sum(one["actual"] > 0 for one in classes)
    total = sum(one["actual"] for one in classes)
    for one in (one for one in classes if one["label"] == event):
        rate, flagged = one["actual"] / total, one["predicted"] / total
        chance |= {"precision": rate, "recall": flagged, "specificity": 1 - flagged, "npv": 1 - rate}
        chance["f1"] = 2 * rate * flagged / (rate + flagged or 1)
    majority = f'always "{given["majority_class"]}"; chance gives {given["chance_accuracy"]:.1%}'
    return _named(chance, "chance") | {"accuracy": (given["majority_accuracy"], majority)}


def _named(values: dict[str, float], name: str) -> Baselines:
    return {figure: (value, name) for figure, value in values.items()}


def _rows(sides: Iterable[Figures], titles: Titles, baselines: Baselines) -> list[Document]:
    return [
        {
            "title": title,
            "sides": [_value(side, name, spec) for side in sides],
            "baseline": show(baselines[name][0], spec) if name in baselines else "",
            "meaning": baselines[name][1] if name in baselines else "",
        }
        for name, (title, spec) in titles.items()
        if any(name in side for side in sides)
    ]


def _value(figures: Figures, name: str, spec: str) -> Document:
    return {
        "value": show(figures.get(name), spec),
        "interval": interval(figures["intervals"].get(name), spec),
        "undefined": figures["undefined"].get(name),
    }


def per_class(figures: Figures) -> list[Document]:
    return [one | _intervals(one, ".1%", "precision", "recall") for one in figures["per_class"]]


def segments(metrics: Figures) -> list[Document]:
    return [
        one
        | {"name": segment_name(one["segment"]), "used": one["rows"]["used"]}
        | _intervals(one, ".3f", "gini", "kappa")
        for one in metrics["segments"]
    ]


def _intervals(figures: Figures, spec: str, *names: str) -> Document:
    return {
        f"{name}_interval": interval(figures["intervals"].get(name), spec)
        for name in names
        if name in figures
    }


def reasons(rows: list[Document], columns: list[tuple[str, str, str]]) -> list[tuple[tuple[str, str], int]]:
    """How many rows have each column undefined for each reason."""
    found = ((title, row["undefined"].get(key)) for title, key, _ in columns for row in rows)
    return list(Counter(pair for pair in found if pair[1]).items())


def bands(figures: Figures) -> list[Document]:
    predicted = {band["band"]: band for band in figures.get("calibration") or ()}
    return [predicted.get(band["band"], {}) | band for band in figures["gains"]]


def best_thresholds(figures: Figures) -> list[Document]:
    found = figures["best_thresholds"] or {}
    return [best | {"criterion": CRITERIA[criterion]} for criterion, best in found.items()]


def threshold_rule(metrics: Figures, chosen_on: str) -> str:
    if metrics.get("threshold_unit") == "points":
        return (
            f"The event is predicted where the score is at most {int_if_whole(metrics['threshold'])} points."
        )
    side = "at most" if metrics["higher_is_safer"] else "at least"
    criterion = metrics["threshold_criterion"]
    chosen = f", the best threshold by {CRITERIA[criterion]} on {chosen_on}" if criterion else ""
    return f"The event is predicted where {metrics['score']} is {side} {int_if_whole(metrics['threshold'])}{chosen}."


def commonest_mistakes(figures: Figures) -> list[Document]:
    matrix, labels = np.array(figures["confusion_matrix"], float), figures["labels"]
    actual = matrix.sum(axis=1)
    np.fill_diagonal(matrix, 0)
    cells = np.unravel_index(np.argsort(-matrix, axis=None, kind="stable")[:_MOST_MISTAKES], matrix.shape)
    return [
        {
            "actual": labels[i],
            "predicted": labels[j],
            "count": matrix[i, j],
            "share": matrix[i, j] / actual[i],
        }
        for i, j in zip(*cells, strict=True)
        if matrix[i, j]
    ]
