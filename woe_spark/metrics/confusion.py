"""Every figure that follows from a confusion matrix. To add one, add a method with `@metric`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from woe_spark.results import (
    HIDDEN,
    Baseline,
    Figure,
    Interval,
    Metric,
    Undefined,
    known,
    metric,
    quotient,
    written,
)
from woe_spark.scans.batch import Floats
from woe_spark.scans.evidence import Binomial
from woe_spark.scans.feature_types import int_if_whole

from .labels import Classes
from .significance import wald, wilson
from .wording import money, percent

_NO_EVENT = Undefined("no class is named as the event; set target.event, or see per_class")
_BETTER = "better than"
_ROUNDING = 1e-12


class Costs(NamedTuple):
    """The cost of each kind of mistake, per unit of weight."""

    false_positive: float
    false_negative: float


class Hits(NamedTuple):
    """One class against the rest."""

    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float

    @property
    def by_class(self) -> Floats:
        """A row for the rest and one for the class, each with those that are predicted as the class first."""
        rest = [self.false_positives, self.true_negatives]
        return np.array([rest, [self.true_positives, self.false_negatives]])

    @property
    def missed_and_found(self) -> Floats:
        return np.array([self.false_negatives, self.true_positives])


def _by_chance(value: Callable[["ClassMetrics"], float]) -> Callable[["ClassMetrics"], Baseline]:
    return lambda one: Baseline(value(one), "chance")


@dataclass(frozen=True)
class ClassMetrics:
    """The figures of one class against the rest."""

    label: str
    hits: Hits = field(metadata=HIDDEN)
    # The same with each weight squared.
    squares: Hits = field(metadata=HIDDEN)
    beta: float = field(metadata=HIDDEN)
    confidence: float = field(metadata=HIDDEN)

    @written
    def actual(self) -> float:
        """The weight of the rows of this class."""
        return int_if_whole(self.hits.true_positives + self.hits.false_negatives)

    @written
    def predicted(self) -> float:
        """The weight of the rows that are predicted to be of it."""
        return int_if_whole(self.hits.true_positives + self.hits.false_positives)

    @property
    def share(self) -> float:
        return self.actual / sum(self.hits)

    @property
    def predicted_share(self) -> float:
        return self.predicted / sum(self.hits)

    @property
    def f1_by_chance(self) -> float:
        return 2 * self.share * self.predicted_share / (self.share + self.predicted_share or 1)

    @metric("Precision", ".1%", _by_chance(lambda one: one.share), headline=True)
    def precision(self) -> Figure:
        """TP / (TP + FP)."""
        return quotient(self.hits.true_positives, self.predicted, f"{self.label!r} is never predicted")

    @written
    def precision_interval(self) -> Interval:
        return _share_interval(self.hits.by_class, self.squares.by_class, self.confidence)

    @metric("Recall", ".1%", _by_chance(lambda one: one.predicted_share), headline=True)
    def recall(self) -> Figure:
        """TP / (TP + FN)."""
        return quotient(self.hits.true_positives, self.actual, f"{self.label!r} never occurs")

    @written
    def recall_interval(self) -> Interval:
        return _share_interval(self.hits.missed_and_found, self.squares.missed_and_found, self.confidence)

    @metric("F1", ".1%", _by_chance(lambda one: one.f1_by_chance), headline=True)
    def f1(self) -> Figure:
        """2TP / (2TP + FP + FN)."""
        return self._f_score(1)

    @metric(lambda one: None if one.beta == 1 else f"F{one.beta:g}", ".1%")
    def f_beta(self) -> Figure:
        """As F1, with recall counting `beta` times as much as precision."""
        return self._f_score(self.beta)

    @metric("Specificity", ".1%", _by_chance(lambda one: 1 - one.predicted_share))
    def specificity(self) -> Figure:
        """TN / (TN + FP)."""
        _, false_positives, _, true_negatives = self.hits
        return quotient(true_negatives, true_negatives + false_positives, f"only {self.label!r} occurs")

    @metric("Negative predictive value", ".1%", _by_chance(lambda one: 1 - one.share))
    def npv(self) -> Figure:
        """TN / (TN + FN)."""
        _, _, false_negatives, true_negatives = self.hits
        return quotient(true_negatives, true_negatives + false_negatives, f"only {self.label!r} is predicted")

    def _f_score(self, beta: float) -> Figure:
        found = (1 + beta**2) * self.hits.true_positives
        missed = self.hits.false_positives + beta**2 * self.hits.false_negatives
        return quotient(found, found + missed, f"{self.label!r} neither occurs nor is predicted")


def _share_interval(weights: Floats, squares: Floats, confidence: float) -> Interval:
    """Returns the interval of the share of hits in the first group, from the misses and hits of each."""
    sample = Binomial.each(weights, squares)[0]
    return wilson(sample.events, sample.rows, confidence, sample.tilt)


def _of_event(name: str) -> Metric[Figure | None]:
    """Repeats a metric of the event's class for the whole matrix."""
    own = getattr(ClassMetrics, name)

    def figure(confusion: "Confusion") -> Figure | None:
        if confusion.event is None:
            return _NO_EVENT if len(confusion.labels) <= 2 else None
        return getattr(confusion.event, name)

    def title(confusion: "Confusion") -> str | None:
        return own.title_in(confusion.event) if confusion.event else None

    def baseline(confusion: "Confusion") -> Baseline:
        return own.baseline(confusion.event)

    return metric(title, own.spec, baseline if own.baseline else None)(figure)


def _mean(name: str, weighted: bool = False) -> Callable[["Confusion"], Figure]:
    return lambda confusion: confusion.mean_over_classes(name, weighted)


def _micro(confusion: "Confusion") -> float:
    """Every mistake is one false positive and one false negative, so pooling the classes gives accuracy."""
    return confusion.accuracy


def _macro_f_title(confusion: "Confusion") -> str | None:
    return None if confusion.beta == 1 else f"Macro F{confusion.beta:g}"


def _majority(confusion: "Confusion") -> Baseline:
    found = confusion.baselines
    return Baseline(found.majority_accuracy, f'always "{found.majority_class}"')


def _even_guess(confusion: "Confusion") -> Baseline:
    return Baseline(1 / np.count_nonzero(confusion.actual), "chance")


def _no_agreement(_: "Confusion") -> Baseline:
    return Baseline(0, "chance")


@dataclass(frozen=True)
class AccuracyBaselines:
    """The accuracy of always answering the commonest class, and of dealing out the predictions at random."""

    majority_class: str
    majority_accuracy: float
    chance_accuracy: float


@dataclass(frozen=True, eq=False)
class Confusion:
    """A confusion matrix and its figures."""

    classes: Classes = field(metadata=HIDDEN)
    # Sums of weights. The rows are the actual classes, and the columns the predicted ones.
    matrix: Floats = field(metadata=HIDDEN)
    squares: Floats = field(metadata=HIDDEN)
    beta: float = field(metadata=HIDDEN)
    confidence: float = field(metadata=HIDDEN)
    costs: Costs | None = field(default=None, metadata=HIDDEN)
    # Whether a criterion chose the threshold. None of them aims at accuracy.
    is_chosen: bool = field(default=False, metadata=HIDDEN)

    @cached_property
    def total(self) -> float:
        return float(self.matrix.sum())

    @cached_property
    def actual(self) -> Floats:
        return self.matrix.sum(axis=1)

    @cached_property
    def predicted(self) -> Floats:
        return self.matrix.sum(axis=0)

    @cached_property
    def event(self) -> ClassMetrics | None:
        """The figures of the event's class, if one is named. It need not occur."""
        label = self.classes.event
        if label is None:
            return None
        if label in self.labels:
            return self.per_class[self.labels.index(label)]
        absent = Hits(0, 0, 0, self.total)
        return ClassMetrics(label, absent, absent, self.beta, self.confidence)

    @written
    def labels(self) -> tuple[str, ...]:
        return self.classes.labels

    @written
    def confusion_matrix(self) -> list[list[float]]:
        return [[int_if_whole(weight) for weight in row] for row in self.matrix.tolist()]

    @written
    def squared_weights(self) -> list[list[float]] | None:
        """Written only under sampling weights, so that the intervals of summed matrices are right too."""
        return None if np.array_equal(self.matrix, self.squares) else self.squares.tolist()

    @metric("Accuracy", ".1%", _majority, headline=True)
    def accuracy(self) -> float:
        """The share of the rows on the diagonal."""
        return min(float(self.matrix.trace()) / self.total, 1.0)

    @written
    def accuracy_interval(self) -> Interval:
        weights, squares = ([_mistakes(one).sum(), one.trace()] for one in (self.matrix, self.squares))
        return _share_interval(np.array(weights), np.array(squares), self.confidence)

    @metric("Balanced accuracy", ".1%", _even_guess)
    def balanced_accuracy(self) -> Figure:
        """The mean recall of the classes that occur."""
        return self.mean_over_classes("recall", weighted=False)

    precision = _of_event("precision")
    recall = _of_event("recall")
    f1 = _of_event("f1")
    f_beta = _of_event("f_beta")
    specificity = _of_event("specificity")
    npv = _of_event("npv")

    @written
    def precision_interval(self) -> Interval:
        return self.event.precision_interval if self.event else None

    @written
    def recall_interval(self) -> Interval:
        return self.event.recall_interval if self.event else None

    macro_precision = written(_mean("precision"))
    macro_recall = written(_mean("recall"))
    macro_f1 = metric("Macro F1", ".1%", headline=True)(_mean("f1"))
    macro_f_beta = metric(_macro_f_title, ".1%")(_mean("f_beta"))
    micro_precision = written(_micro)
    micro_recall = written(_micro)
    micro_f1 = written(_micro)
    micro_f_beta = written(_micro)
    weighted_precision = written(_mean("precision", weighted=True))
    weighted_recall = written(_mean("recall", weighted=True))
    weighted_f1 = metric("Weighted F1", ".1%")(_mean("f1", weighted=True))
    weighted_f_beta = written(_mean("f_beta", weighted=True))

    def mean_over_classes(self, name: str, weighted: bool) -> Figure:
        """Averages a figure over the classes in which it is defined, evenly or by their weight."""
        total = weights = 0.0
        for one in self.per_class:
            value = known(getattr(one, name))
            if value is not None:
                weight = one.actual if weighted else 1
                total += value * weight
                weights += weight
        return quotient(total, weights, "no class that occurs is ever predicted")

    @metric("MCC", baseline=_no_agreement)
    def mcc(self) -> Figure:
        """The Matthews correlation, for any number of classes."""
        differs = 1 - np.eye(len(self.matrix))
        covariance = self.actual @ differs @ self.predicted - self.total * _mistakes(self.matrix).sum()
        scale = math.sqrt((self.actual @ differs @ self.actual) * (self.predicted @ differs @ self.predicted))
        return quotient(covariance, scale, "only one class occurs, or only one is predicted")

    @metric("Kappa", baseline=_no_agreement, headline=True)
    def kappa(self) -> Figure:
        """Cohen's kappa: 1 - disagreement / disagreement by chance."""
        return self._kappa(power=0)

    @written
    def kappa_se(self) -> Figure:
        """The large-sample standard error of Fleiss, Cohen and Everitt (1969)."""
        if isinstance(self.kappa, Undefined):
            return self.kappa
        actual = self.actual / self.total
        predicted = self.predicted / self.total
        agrees = np.eye(len(self.matrix))
        influence = agrees - (predicted[:, None] + actual) * (1 - self.kappa)
        mean = (self.matrix / self.total * influence).sum()
        spread = (self.squares * (influence - mean) ** 2).sum()
        return float(math.sqrt(spread) / self.total / (actual @ (1 - agrees) @ predicted))

    @written
    def kappa_interval(self) -> Interval:
        return wald(self.kappa, self.kappa_se, self.confidence, lowest=-1.0)

    @metric("Kappa, linear weights", baseline=_no_agreement)
    def kappa_linear(self) -> Figure | None:
        """For ordered classes: kappa where a mistake counts by the number of classes that it is off."""
        return self._kappa(power=1) if self.classes.ordered else None

    @metric("Kappa, quadratic weights", baseline=_no_agreement)
    def kappa_quadratic(self) -> Figure | None:
        """For ordered classes: kappa where a mistake counts by the square of that number."""
        return self._kappa(power=2) if self.classes.ordered else None

    def _kappa(self, power: int) -> Figure:
        positions = np.arange(len(self.matrix), dtype=float)
        apart = np.abs(positions[:, None] - positions)
        penalty = np.where(apart > 0, apart**power, 0)
        by_chance = float(self.actual @ penalty @ self.predicted)
        observed = self.total * (penalty * self.matrix).sum()
        return quotient(by_chance - observed, by_chance, "only one class occurs")

    @metric("Cost", ",.2f")
    def cost(self) -> float | None:
        """The total cost of the mistakes, where costs are set."""
        if not (self.costs and self.event):
            return None
        _, false_positives, false_negatives, _ = self.event.hits
        return self.costs.false_positive * false_positives + self.costs.false_negative * false_negatives

    @written
    def per_class(self) -> tuple[ClassMetrics, ...]:
        each = zip(self.labels, _against_rest(self.matrix), _against_rest(self.squares), strict=True)
        return tuple(ClassMetrics(*one, self.beta, self.confidence) for one in each)

    @written
    def baselines(self) -> AccuracyBaselines:
        shares = self.actual / self.total
        majority = int(np.argmax(shares.round(12)))
        by_chance = float(self.actual @ self.predicted / self.total**2)
        return AccuracyBaselines(self.labels[majority], float(shares[majority]), by_chance)

    @written
    def verdict(self) -> str:
        """One sentence on whether the accuracy, or else the cost of the mistakes, is any good."""
        if self.cost is None or not (self.costs and self.event):
            return self._reach_verdict() or self._accuracy_verdict()
        hits = self.event.hits
        for_none = self.costs.false_negative * self.event.actual
        for_all = self.costs.false_positive * (hits.false_positives + hits.true_negatives)
        return (
            f"Its mistakes cost {money(self.cost)}, against {money(for_none)} for flagging none "
            f"and {money(for_all)} for flagging all."
        )

    def _reach_verdict(self) -> str | None:
        """A chosen threshold gives up accuracy to find events, so it is judged by those that it finds."""
        event = self.event
        if not (self.is_chosen and event and 0 < event.share < 1):
            return None
        found = percent(event.hits.true_positives / event.actual)
        flagged = percent(event.predicted_share)
        return (
            f'At the threshold, the model flags {flagged} of the rows and finds {found} of "{event.label}", '
            f"where chance would find {flagged}."
        )

    def _accuracy_verdict(self) -> str:
        """Sets accuracy against chance and the majority class. "Better" takes an interval that agrees."""
        majority = f'always answering "{self.baselines.majority_class}"'
        if isinstance(self.kappa, Undefined) or not (self.kappa_interval and self.accuracy_interval):
            return f"Only one class occurs, so the model is no better than chance or than {majority}."
        # Kappa is the lead over chance agreement, rescaled, so its interval is the test of that lead.
        lowest, highest = self.kappa_interval
        on_chance = _lead(self.kappa, lowest, is_worse=highest < -_ROUNDING)
        floor = self.baselines.majority_accuracy
        lead = self.accuracy - floor
        on_majority = _lead(lead, self.accuracy_interval[0] - floor, is_worse=lead < -_ROUNDING)
        link = "and" if (on_chance == _BETTER) == (on_majority == _BETTER) else "but"
        return (
            f"At {percent(self.accuracy)} accuracy, the model is {on_chance} chance "
            f"{link} {on_majority} {majority}."
        )


def _lead(estimate: float, at_least: float, is_worse: bool) -> str:
    if is_worse:
        return "worse than"
    if estimate <= _ROUNDING:
        return "no better than"
    return _BETTER if at_least > 0 else "not clearly better than"


def _mistakes(matrix: Floats) -> Floats:
    return matrix * (1 - np.eye(len(matrix)))


def _against_rest(matrix: Floats) -> list[Hits]:
    # These are built from sums alone, as differences would leave rounding dust where the count is 0.
    others = 1 - np.eye(len(matrix))
    mistakes = _mistakes(matrix)
    true_negatives = ((others @ matrix) * others).sum(axis=1)
    columns = [matrix.diagonal(), mistakes.sum(axis=0), mistakes.sum(axis=1), true_negatives]
    return [Hits(*row) for row in np.array(columns).T.tolist()]
