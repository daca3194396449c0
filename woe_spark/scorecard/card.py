"""A fitted scorecard: a frozen value that needs only numpy to be applied."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from woe_spark.binning.model import Feature, WoeModel
from woe_spark.scans.arrays import Flags, Floats, Integers
from woe_spark.scans.feature_types import int_if_whole

from .grade_scale import GradeScale
from .point_rows import PointRow, point_rows
from .terms import Pair, ReasonRules, Term, Wording

_EDGE_STEPS = 1_000_000
PerBin = tuple[tuple[float | None, ...], ...]


class Estimate(NamedTuple):
    """A coefficient of the log-odds of an event. One that was not estimated has no error or p-value."""

    coefficient: float
    standard_error: float | None
    p_value: float | None


class FreeLogOdds(NamedTuple):
    """A term's log-odds where each bin or cell was fitted on its own, not as a coefficient times its WOE."""

    values: tuple[float | None, ...]
    # Their standard errors, where they were estimated.
    errors: tuple[float | None, ...]
    # Twice the log of the Bayes factor for having the term, given the others.
    evidence: float


class Dropped(NamedTuple):
    """Why selection left a feature out."""

    step: str
    figure: float | None
    reason: str


@dataclass(frozen=True)
class HandSet:
    """A bin's WOE or points as set by hand, beside the card that is refitted without this one value."""

    feature: str
    setting: str
    bin: str
    value: float
    otherwise: float | None
    # On the training rows.
    gini_cost: float | None


@dataclass(frozen=True)
class CoefficientRow:
    feature: str
    coefficient: float
    standard_error: float | None
    p_value: float | None


@dataclass(frozen=True)
class Scaling:
    """`base_score` stands for `base_odds` non-events per event."""

    base_score: float
    base_odds: float
    points_to_double: float
    whole_points: bool

    @property
    def factor(self) -> float:
        """Points per unit of log-odds."""
        return self.points_to_double / math.log(2)

    def neutral(self, intercept: float, terms: int) -> float:
        """The points of a bin that leaves the odds as they are."""
        return (self.base_score - self.factor * (math.log(self.base_odds) + intercept)) / terms

    def score_at(self, event_rate: float) -> float:
        return self.base_score + self.points_to_double * math.log2((1 / event_rate - 1) / self.base_odds)

    def points(self, intercept: float, log_odds: PerBin) -> PerBin:
        """Each bin's points. The intercept is spread evenly, so a score is simply their sum."""
        factor, share = self.factor, self.neutral(intercept, len(log_odds))
        finish = round if self.whole_points else float
        return tuple(
            tuple(None if part is None else finish(share - factor * part) for part in parts)
            for parts in log_odds
        )


def _times(estimate: Estimate, woe: Sequence[float | None]) -> tuple[float | None, ...]:
    return tuple(None if one is None else estimate.coefficient * one + 0.0 for one in woe)


@dataclass(frozen=True)
class Card:
    """Its terms are its features, then its pairs. `points`, `reasons` and `baselines` are by term."""

    # Holds only the card's features.
    model: WoeModel
    # Includes `correction`, the shift from the sample's event rate to the population's.
    intercept: Estimate
    correction: float
    # By feature, the coefficient on its WOE; None for one whose log-odds are `free`.
    estimates: tuple[Estimate | None, ...]
    scaling: Scaling
    points: PerBin
    reasons: tuple[str, ...]
    dropped: dict[str, Dropped]
    warnings: tuple[str, ...] = ()
    # The training scores in bands, which is what monitoring compares new scores with.
    score_bands: Feature | None = None
    training_gini: float | None = None
    # The points that each feature's reasons are measured against.
    baselines: tuple[float, ...] = ()
    # How it treats what training barely saw.
    notes: tuple[str, ...] = ()
    # DeLong's standard error of the AUC behind `training_gini`.
    training_auc_se: float | None = None
    # The lowest score that is approved.
    cutoff: float | None = None
    grades: GradeScale | None = None
    pairs: tuple[Pair, ...] = ()
    # By the name of the term: every pair, and every feature that was fitted jointly.
    free: Mapping[str, FreeLogOdds] = field(default_factory=dict)
    standard_errors: Literal["model", "robust"] = "model"
    reason_rules: ReasonRules = field(default_factory=ReasonRules)
    overrides: tuple[HandSet, ...] = ()
    # By term, what the `unseen` bins or cells are given. Formats 1 and 2 leave those neutral.
    unseen_log_odds: tuple[float, ...] = ()
    # Of the holdout of `run`, which is what monitoring compares later rows with.
    holdout_gini: float | None = field(default=None, compare=False)
    holdout_auc_se: float | None = field(default=None, compare=False)
    # What it was built with, by section and ready for JSON. Formats 1 and 2 have none.
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return "joint" if self.free.keys() & set(self.model.names) else "woe"

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        singles = (Term.single(*numbered) for numbered in enumerate(self.model.features))
        return (*singles, *(pair.term for pair in self.pairs))

    @property
    def tables(self) -> tuple[Feature | Pair, ...]:
        """For each term, its name and the training rows by bin or cell."""
        return (*self.model.features, *self.pairs)

    @cached_property
    def labels(self) -> tuple[list[str], ...]:
        """For each term, the label of each bin or cell."""
        of_features = ([one.label for one in feature.bins.bins] for feature in self.model.features)
        return (*of_features, *(pair.labels(self.model.features) for pair in self.pairs))

    @cached_property
    def log_odds(self) -> PerBin:
        """Each bin's or cell's part in the log-odds of an event. Hand-set points decide their own."""
        neutral, parts = self.scaling.neutral(self.intercept.coefficient, len(self.terms)), []
        for feature, estimate in zip(self.model.features, self.estimates, strict=True):
            woe = self.model.applied_woe(feature)
            fitted = self.free[feature.name].values if estimate is None else _times(estimate, woe)
            by_hand = {i: (neutral - p) / self.scaling.factor for i, p in feature.hand_set_points.items()}
            parts.append(tuple(by_hand.get(*numbered) for numbered in enumerate(fitted)))
        parts += [self.free[pair.name].values for pair in self.pairs]
        for position, riskiest in enumerate(self.unseen_log_odds[: len(parts)]):
            cells = zip(parts[position], self.unseen(position), strict=False)
            parts[position] = tuple(riskiest if unseen else value for value, unseen in cells)
        return tuple(parts)

    def unseen(self, position: int) -> Flags:
        """A term's bins or cells that have no training rows, and no value that the user chose."""
        table = self.tables[position]
        empty = np.array(table.rows) == 0
        if isinstance(table, Pair):
            return empty & any(
                self.model.features[one.feature].empty_bin != "zero" for one in table.term.axes
            )
        empty[[*table.hand_set_woe, *table.hand_set_points]] = False
        return empty & (table.empty_bin == "auto")

    @cached_property
    def costs(self) -> PerBin:
        """What each bin loses against its feature's baseline."""
        pairs = zip(self.baselines, self.points, strict=True)
        # Means are inexact, and that must not break a tie.
        settle = (lambda cost: cost) if self.reason_rules.baseline == "best" else partial(round, ndigits=9)
        return tuple(tuple(None if p is None else settle(best - p) for p in points) for best, points in pairs)

    @cached_property
    def wordings(self) -> tuple[list[Wording | None], ...]:
        """The reason for each bin or cell, or None where it is never given."""
        return tuple(
            [self.reason_rules.wording(term.name, text, label) for label in labels]
            for term, text, labels in zip(self.terms, self.reasons, self.labels, strict=True)
        )

    def scores(self, bins: Sequence[Integers]) -> Floats:
        """From each feature's bin per row."""
        return self._sum(self.points, bins)

    def probabilities(self, bins: Sequence[Integers]) -> Floats:
        return logistic(self.intercept.coefficient + self._sum(self.log_odds, bins))

    def _sum(self, values: PerBin, bins: Sequence[Integers]) -> Floats:
        """NaN for a row in a bin that fails the job."""
        terms = zip(self.terms, values, strict=True)
        parts = (np.array(per_cell, np.float64).take(term.cells(bins)) for term, per_cell in terms)
        return sum(parts, np.zeros(len(bins[0])))

    def edge_below(self, score: float) -> float:
        """A cut-off or a grade's edge that a row with this score passes, however its points are added."""
        if self.scaling.whole_points:
            return int_if_whole(score)
        return int_if_whole(math.floor(score * _EDGE_STEPS - 0.01) / _EDGE_STEPS)

    def point_rows(self) -> list[PointRow]:
        """The card that a person could apply by hand."""
        return list(point_rows(self))

    def coefficient_rows(self) -> list[CoefficientRow]:
        terms = zip(("(intercept)", *self.model.names), (self.intercept, *self.estimates), strict=True)
        return [CoefficientRow(name, *estimate) for name, estimate in terms if estimate]


def logistic(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -log_odds))
