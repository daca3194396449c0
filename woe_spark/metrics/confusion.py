"""Every figure that follows from a confusion matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from woe_spark.results import Figure, Undefined
from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import Binomial
from woe_spark.scans.feature_types import int_if_whole

from .figures import Figures, ratio, settled
from .significance import wald, wilson
from .verdict import verdict

_AVERAGED = ("precision", "recall", "f1", "f_beta")
_OF_THE_EVENT = (*_AVERAGED, "specificity", "npv")
_ONE_CLASS = "only one class occurs"
# Saved only under sampling weights, so that the intervals of summed matrices are right too.
SQUARES = "squared_weights"


@dataclass(frozen=True)
class Classes:
    labels: tuple[str, ...]
    event: str | None = None
    ordered: bool = False


@dataclass(frozen=True)
class Confusion:
    classes: Classes
    matrix: Floats  # of weights; rows are actual and columns predicted
    squares: Floats  # the same, of the squared weights

    @property
    def total(self) -> float:
        return float(self.matrix.sum())

    @property
    def actual(self) -> Floats:
        return self.matrix.sum(axis=1)

    @property
    def predicted(self) -> Floats:
        return self.matrix.sum(axis=0)

    def figures(self, beta: float, confidence: float) -> Figures:
        """The matrix, its figures, their intervals and the verdict, as plain data."""
        right, kappa, kappa_se = float(self.matrix.trace()), self.kappa(), self.kappa_se()
        per_class = self._per_class(beta, confidence)
        of_event, event_intervals = self._of_event(per_class)
        figures = {
            "labels": list(self.classes.labels),
            "confusion_matrix": [[int_if_whole(weight) for weight in row] for row in self.matrix.tolist()],
            **({} if np.array_equal(self.matrix, self.squares) else {SQUARES: self.squares.tolist()}),
            "accuracy": min(right / self.total, 1.0),
            "balanced_accuracy": _mean([one["recall"] for one in per_class]),
            **of_event,
            **_averages(per_class, right / self.total),
            "mcc": self.mcc(),
            "kappa": kappa,
            "kappa_se": kappa_se,
            **(
                {"kappa_linear": self.kappa(1), "kappa_quadratic": self.kappa(2)}
                if self.classes.ordered
                else {}
            ),
            "per_class": per_class,
            "baselines": self._baselines(),
        }
        intervals = {
            "accuracy": _interval(_wrong_and_right(self.matrix), _wrong_and_right(self.squares), confidence),
            "kappa": wald(kappa, kappa_se, confidence, lowest=-1.0),
            **event_intervals,
        }
        found = settled(figures, intervals)
        return {**found, "verdict": verdict(found)}

    def kappa(self, power: int = 0) -> Figure:
        """1 - disagreement / disagreement by chance, where a mistake counts (classes apart) ** power."""
        positions = np.arange(len(self.matrix), dtype=float)
        apart = np.abs(positions[:, None] - positions)
        penalty = np.where(apart > 0, apart**power, 0)
        by_chance = float(self.actual @ penalty @ self.predicted)
        return ratio(by_chance - self.total * (penalty * self.matrix).sum(), by_chance, _ONE_CLASS)

    def kappa_se(self) -> Figure:
        """The large-sample standard error of Fleiss, Cohen and Everitt (1969)."""
        kappa = self.kappa()
        if isinstance(kappa, Undefined):
            return kappa
        shares, actual, predicted = (part / self.total for part in (self.matrix, self.actual, self.predicted))
        agrees = np.eye(len(shares))
        influence = agrees - (predicted[:, None] + actual) * (1 - kappa)
        spread = (self.squares * (influence - (shares * influence).sum()) ** 2).sum()
        return float(math.sqrt(spread) / self.total / (actual @ (1 - agrees) @ predicted))

    def mcc(self) -> Figure:
        differs = 1 - np.eye(len(self.matrix))
        actual, predicted = self.actual, self.predicted
        covariance = actual @ differs @ predicted - self.total * (differs * self.matrix).sum()
        scale = math.sqrt((actual @ differs @ actual) * (predicted @ differs @ predicted))
        return ratio(covariance, scale, "only one class occurs, or only one is predicted")

    def _per_class(self, beta: float, confidence: float) -> list[Figures]:
        each = zip(self.classes.labels, _against_rest(self.matrix), _against_rest(self.squares), strict=True)
        return [self._of_class(*one, beta, confidence) for one in each]

    def _of_class(
        self, label: str, outcome: Floats, squares: Floats, beta: float, confidence: float
    ) -> Figures:
        (fp, tn), (tp, fn) = outcome.tolist()
        absent = f"{label!r} neither occurs nor is predicted"
        figures = {
            "label": label,
            "actual": int_if_whole(tp + fn),
            "predicted": int_if_whole(tp + fp),
            "precision": ratio(tp, tp + fp, f"{label!r} is never predicted"),
            "recall": ratio(tp, tp + fn, f"{label!r} never occurs"),
            "f1": ratio(2 * tp, 2 * tp + fp + fn, absent),
            "f_beta": ratio((1 + beta**2) * tp, (1 + beta**2) * tp + fp + beta**2 * fn, absent),
            "specificity": ratio(tn, tn + fp, f"only {label!r} occurs"),
            "npv": ratio(tn, tn + fn, f"only {label!r} is predicted"),
        }
        intervals = {
            "precision": _interval(outcome, squares, confidence),
            "recall": _interval(outcome[1, ::-1], squares[1, ::-1], confidence),
        }
        return settled(figures, intervals)

    def _of_event(self, per_class: list[Figures]) -> tuple[Figures, Figures]:
        """The event's own figures and intervals, which stand at the top level where there are two classes."""
        event = self.classes.event
        if event is None:
            unnamed = Undefined("no class is named as the event; set target.event, or see per_class")
            return dict.fromkeys(_OF_THE_EVENT if len(per_class) <= 2 else (), unnamed), {}
        own = next((one for one in per_class if one["label"] == event), None)
        absent = np.array([[0, self.total], [0, 0]])
        own = own or self._of_class(event, absent, absent, beta=1, confidence=0.5)
        reasons = {name: Undefined(reason) for name, reason in own["undefined"].items()}
        return {name: reasons.get(name, own[name]) for name in _OF_THE_EVENT}, own["intervals"]

    def _baselines(self) -> Figures:
        shares = self.actual / self.total
        majority = int(np.argmax(shares.round(12)))
        return {
            "majority_class": self.classes.labels[majority],
            "majority_accuracy": float(shares[majority]),
            "chance_accuracy": float(self.actual @ self.predicted / self.total**2),
        }


def _against_rest(matrix: Floats) -> Floats:
    """For each class, [[false positives, true negatives], [true positives, false negatives]]."""
    # Built from sums alone: differences would leave rounding dust where the count is 0.
    others = 1 - np.eye(len(matrix))
    mistakes = matrix * others
    true_negatives = ((others @ matrix) * others).sum(axis=1)
    outcomes = [mistakes.sum(axis=0), true_negatives, matrix.diagonal(), mistakes.sum(axis=1)]
    return np.array(outcomes).T.reshape(-1, 2, 2)


def _wrong_and_right(matrix: Floats) -> Floats:
    return np.array([(matrix * (1 - np.eye(len(matrix)))).sum(), matrix.trace()])


def _interval(weights: Floats, squares: Floats, confidence: float) -> list[float] | None:
    """Of the share of hits in the first group, from the misses and the hits of each."""
    sample = Binomial.each(weights, squares)[0]
    return wilson(sample.events, sample.rows, confidence, sample.tilt)


def _averages(per_class: list[Figures], accuracy: float) -> Figures:
    support = [one["actual"] for one in per_class]
    values = {name: [one[name] for one in per_class] for name in _AVERAGED}
    return {
        **{f"macro_{name}": _mean(values[name]) for name in _AVERAGED},
        # Every mistake is one false positive and one false negative, so pooling the classes gives accuracy.
        **{f"micro_{name}": min(accuracy, 1.0) for name in _AVERAGED},
        **{f"weighted_{name}": _mean(values[name], support) for name in _AVERAGED},
    }


def _mean(values: Sequence[float | None], weights: Sequence[float] | None = None) -> Figure:
    """The mean of the values that are defined."""
    pairs = zip(values, weights or [1] * len(values), strict=True)
    defined = [(value, weight) for value, weight in pairs if value is not None]
    return ratio(
        sum(value * weight for value, weight in defined),
        sum(weight for _, weight in defined),
        "no class that occurs is ever predicted",
    )
